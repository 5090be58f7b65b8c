"""Stream a graph to a file as GEXF 1.2, which is Gephi's own format."""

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
    property_title,
    property_types,
)
from cormel_import.drawing.export.xml_rows import Element, Slot, row_elements
from cormel_import.graph.tables import END, ID, START

_VIZ_NAMESPACE = "http://www.gexf.net/1.2draft/viz"
NAMESPACES = {None: "http://www.gexf.net/1.2draft", "viz": _VIZ_NAMESPACE}
_EDGE_ID = ":id"
_Z = ":z"
# The columns that become XML attributes of the node or the edge itself.
_ELEMENT_ATTRIBUTES = {
    ID: "id",
    _EDGE_ID: "id",
    START: "source",
    END: "target",
    NAME: "label",
    WEIGHT: "weight",
}
# The columns that go into a `viz:` child, each with that child's tag and attribute.
_VIZ_ATTRIBUTES = {
    ":r": ("color", "r"),
    ":g": ("color", "g"),
    ":b": ("color", "b"),
    X: ("position", "x"),
    Y: ("position", "y"),
    _Z: ("position", "z"),
    SIZE: ("size", "value"),
}


def write_gexf(graph: ExportGraph, path: Path) -> None:
    """Write the declarations of all properties, then the nodes, and then the edges."""
    with path.open("wb") as stream, etree.xmlfile(stream, encoding="utf-8") as xml:
        xml.write_declaration()
        with (
            xml.element("gexf", nsmap=NAMESPACES, version="1.2"),
            xml.element("graph", defaultedgetype=graph.edge_default),
        ):
            property_ids = {}
            for kind, tables in graph.tables.items():
                declarations, property_ids[kind] = _declare_properties(kind, tables)
                xml.write(declarations, pretty_print=True)
            for kind, tables in graph.tables.items():
                build_template = partial(_build_template, kind, property_ids[kind])
                with xml.element(f"{kind}s"):
                    row_count = 0
                    for table in tables:
                        rows = _to_gexf_styles(kind, table, first_id=row_count)
                        for element in row_elements(rows, build_template):
                            xml.write(element)
                        row_count += len(table)


def _declare_properties(
    kind: ElementKind, tables: list[pl.DataFrame]
) -> tuple[Element, dict[str, str]]:
    """Return the `<attributes>` element, and the id that it gives each property."""
    declarations = etree.Element("attributes", {"class": kind})
    ids = {}
    for number, (name, xml_type) in enumerate(property_types(tables).items()):
        ids[name] = f"{kind[0]}{number}"
        title = property_title(name)
        etree.SubElement(declarations, "attribute", id=ids[name], title=title, type=xml_type)
    return declarations, ids


def _to_gexf_styles(kind: ElementKind, table: pl.DataFrame, first_id: int) -> pl.DataFrame:
    """Convert the style columns to those that GEXF has. Edges are numbered from `first_id`."""
    channels = [values.alias(f":{channel}") for channel, values in colour_channels().items()]
    table = table.with_columns(pl.col(NAME).fill_null(""), *channels)
    if kind == "node":
        # In Gephi, y points up and a size is a radius.
        table = table.with_columns(-pl.col(Y), pl.col(SIZE) / 2, pl.lit(0.0).alias(_Z))
    else:
        table = table.with_row_index(_EDGE_ID, first_id)
    return table.drop(COLOUR, SHAPE, WIDTH, strict=False)


def _build_template(
    kind: ElementKind, property_ids: dict[str, str], columns: list[str]
) -> tuple[Element, list[Slot]]:
    element = etree.Element(kind)
    element.tail = "\n"
    properties = etree.SubElement(element, "attvalues")
    viz_children: dict[str, Element] = {}
    slots = []
    for column in columns:
        if column in _ELEMENT_ATTRIBUTES:
            slots.append(Slot(element, _ELEMENT_ATTRIBUTES[column]))
        elif column in _VIZ_ATTRIBUTES:
            tag, attribute = _VIZ_ATTRIBUTES[column]
            if tag not in viz_children:
                viz_children[tag] = etree.SubElement(
                    element, f"{{{_VIZ_NAMESPACE}}}{tag}", nsmap={"viz": _VIZ_NAMESPACE}
                )
            slots.append(Slot(viz_children[tag], attribute))
        else:
            value = etree.SubElement(properties, "attvalue", {"for": property_ids[column]})
            slots.append(Slot(value, "value"))
    return element, slots
