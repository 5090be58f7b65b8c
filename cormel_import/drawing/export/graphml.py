"""Stream a graph to a file as GraphML, in one of two dialects.

In plain GraphML, as Gephi and NodeXL read it, styles are data fields such as `x` and `size`. yEd
has graphics elements of its own instead. In both, a `<key>` declares each data field.
"""

from functools import partial
from pathlib import Path

import polars as pl
from lxml import etree

from cormel_import.drawing.export.export_graph import (
    COLOUR,
    NAME,
    SHAPE,
    SIZE,
    WEIGHT,
    WIDTH,
    ElementKind,
    ExportGraph,
    X,
    Y,
    colour_channels,
    is_style_column,
    property_title,
    property_types,
)
from cormel_import.drawing.export.xml_rows import Element, Slot, row_elements
from cormel_import.graph.tables import END, ID, START

_YED_NAMESPACE = "http://www.yworks.com/xml/graphml"
NAMESPACES = {None: "http://graphml.graphdrawing.org/xmlns", "y": _YED_NAMESPACE}
_YED = f"{{{_YED_NAMESPACE}}}"
_ID_ATTRIBUTES = {ID: "id", START: "source", END: "target"}
_CHANNEL_TYPES = dict.fromkeys("rgb", "int")
_PLAIN_STYLE_TYPES = {
    "node": {"label": "string", "x": "float", "y": "float", "size": "float", **_CHANNEL_TYPES},
    "edge": {"label": "string", "weight": "double", **_CHANNEL_TYPES},
}


def write_graphml(graph: ExportGraph, path: Path, for_yed: bool) -> None:
    """Write the keys of all data fields, then the nodes, and then the edges."""
    with path.open("wb") as stream, etree.xmlfile(stream, encoding="utf-8") as xml:
        xml.write_declaration()
        with xml.element("graphml", nsmap=NAMESPACES):
            key_ids = {}
            for kind, tables in graph.tables.items():
                keys, key_ids[kind] = _declare_keys(kind, tables, for_yed)
                for key in keys:
                    xml.write(key)
            with xml.element("graph", id="G", edgedefault=graph.edge_default):
                for kind, tables in graph.tables.items():
                    styles = _yed_styles(kind) if for_yed else _plain_styles(kind)
                    build_template = partial(
                        _build_template, kind, key_ids[kind], for_yed, graph.directed
                    )
                    for table in tables:
                        for element in row_elements(_replace_styles(table, styles), build_template):
                            xml.write(element)


def _declare_keys(
    kind: ElementKind, tables: list[pl.DataFrame], for_yed: bool
) -> tuple[list[Element], dict[str, str]]:
    """Return the `<key>` elements, and the id of the key of each column that is a data field."""
    keys = []
    types = property_types(tables)
    if for_yed:
        keys.append(_key_element(f"{kind}graphics", kind, {"yfiles.type": f"{kind}graphics"}))
    else:
        types |= {f":{name}": xml_type for name, xml_type in _PLAIN_STYLE_TYPES[kind].items()}
    ids = {}
    for number, (column, xml_type) in enumerate(types.items()):
        ids[column] = f"{kind[0]}{number}"
        title = column[1:] if is_style_column(column) else property_title(column)
        keys.append(_key_element(ids[column], kind, {"attr.name": title, "attr.type": xml_type}))
    return keys, ids


def _key_element(key_id: str, kind: ElementKind, attributes: dict[str, str]) -> Element:
    element = etree.Element("key", {"id": key_id, "for": kind, **attributes})
    element.tail = "\n"
    return element


def _plain_styles(kind: ElementKind) -> dict[str, pl.Expr]:
    styles = {"label": pl.col(NAME).fill_null(""), **colour_channels()}
    if kind == "edge":
        return styles | {"weight": pl.col(WEIGHT)}
    # In Gephi, y points up and a size is a radius.
    return styles | {"x": pl.col(X), "y": -pl.col(Y), "size": pl.col(SIZE) / 2}


def _yed_styles(kind: ElementKind) -> dict[str, pl.Expr]:
    if kind == "edge":
        return {"color": pl.col(COLOUR), "width": pl.col(WIDTH)}
    size = pl.col(SIZE)
    return {
        # yEd positions a node by its top left corner.
        "x": (pl.col(X) - size / 2).round(2),
        "y": (pl.col(Y) - size / 2).round(2),
        "width": size,
        "height": size,
        "color": pl.col(COLOUR),
        "type": pl.col(SHAPE),
        # yEd would read such a label as markup. A zero-width space in front prevents that.
        "label": pl.col(NAME).fill_null("").str.replace(r"(?i)^(\s*<html)", "\u200b${1}"),
    }


def _replace_styles(table: pl.DataFrame, styles: dict[str, pl.Expr]) -> pl.DataFrame:
    """Keep a table's ids and properties, and add a dialect's styles under names with a colon."""
    kept = [name for name in table.columns if name in _ID_ATTRIBUTES or not is_style_column(name)]
    return table.select(*kept, *(values.alias(f":{name}") for name, values in styles.items()))


def _build_template(
    kind: ElementKind, key_ids: dict[str, str], for_yed: bool, directed: bool, columns: list[str]
) -> tuple[Element, list[Slot]]:
    element = etree.Element(kind)
    element.tail = "\n"
    slots = {}
    for column in columns:
        if column in _ID_ATTRIBUTES:
            slots[column] = Slot(element, _ID_ATTRIBUTES[column])
        elif column in key_ids:
            slots[column] = Slot(etree.SubElement(element, "data", key=key_ids[column]), None)
    if for_yed:
        graphics = etree.SubElement(element, "data", key=f"{kind}graphics")
        slots |= _add_yed_node(graphics) if kind == "node" else _add_yed_edge(graphics, directed)
    return element, [slots[column] for column in columns]


def _add_yed_node(graphics: Element) -> dict[str, Slot]:
    """Add yEd's description of a node, and return the slot of each style column."""
    node = etree.SubElement(graphics, f"{_YED}ShapeNode", nsmap={"y": _YED_NAMESPACE})
    geometry = etree.SubElement(node, f"{_YED}Geometry")
    fill = etree.SubElement(node, f"{_YED}Fill", transparent="false")
    etree.SubElement(node, f"{_YED}BorderStyle", color="#5A6470", type="line", width="1.0")
    label = etree.SubElement(node, f"{_YED}NodeLabel", modelName="sides", modelPosition="e")
    shape = etree.SubElement(node, f"{_YED}Shape")
    return {
        **{f":{name}": Slot(geometry, name) for name in ("x", "y", "width", "height")},
        ":color": Slot(fill, "color"),
        ":label": Slot(label, None),
        ":type": Slot(shape, "type"),
    }


def _add_yed_edge(graphics: Element, directed: bool) -> dict[str, Slot]:
    """Add yEd's description of an edge, and return the slot of each style column."""
    edge = etree.SubElement(graphics, f"{_YED}PolyLineEdge", nsmap={"y": _YED_NAMESPACE})
    etree.SubElement(edge, f"{_YED}Path", dict.fromkeys(("sx", "sy", "tx", "ty"), "0.0"))
    line = etree.SubElement(edge, f"{_YED}LineStyle", type="line")
    arrowhead = "standard" if directed else "none"
    etree.SubElement(edge, f"{_YED}Arrows", source="none", target=arrowhead)
    etree.SubElement(edge, f"{_YED}BendStyle", smoothed="false")
    return {":color": Slot(line, "color"), ":width": Slot(line, "width")}
