"""Stream a graph as GraphML: plain, as Gephi and NodeXL read it, or with yEd's graphics."""

from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from lxml import etree

from cormel_import.drawing.export import export_graph as x
from cormel_import.drawing.export.export_graph import Drawn, Slot
from cormel_import.graph.tables import END, ID, START

NAMESPACES = {
    None: "http://graphml.graphdrawing.org/xmlns",
    "y": "http://www.yworks.com/xml/graphml",
}
_Y = f"{{{NAMESPACES['y']}}}"
_ENDS = {ID: "id", START: "source", END: "target"}
_RGB = dict.fromkeys("rgb", "int")
_PLAIN = {
    "node": {"label": "string", "x": "float", "y": "float", "size": "float", **_RGB},
    "edge": {"label": "string", "weight": "double", **_RGB},
}


def write_graphml(graph: Drawn, path: Path, for_yed: bool) -> None:
    tables = {"node": graph.nodes, "edge": graph.edges}
    keys: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
    with (
        path.open("wb") as stream,
        etree.xmlfile(stream, encoding="utf-8") as xml,
        xml.write_declaration() or xml.element("graphml", nsmap=NAMESPACES),
    ):
        for kind, frames in tables.items():
            types = x.declared(frames)
            if for_yed:
                xml.write(_key(f"{kind}graphics", kind, {"yfiles.type": f"{kind}graphics"}))
            else:
                types |= {f":{name}": form for name, form in _PLAIN[kind].items()}
            for name, form in types.items():
                keys[kind][name] = f"{kind[0]}{len(keys[kind])}"
                shown = name[1:] if name[0] == ":" else x.title(name)
                xml.write(_key(keys[kind][name], kind, {"attr.name": shown, "attr.type": form}))
        with xml.element(
            "graph", id="G", edgedefault="directed" if graph.directed else "undirected"
        ):
            for kind, frames in tables.items():
                template = partial(_template, kind, keys[kind], for_yed, graph.directed)
                for frame in frames:
                    for element in x.filled(_drawing(kind, frame, for_yed), template):
                        xml.write(element)


def _key(key: str, kind: str, attributes: dict[str, str]) -> Any:
    element = etree.Element("key", {"id": key, "for": kind, **attributes})
    element.tail = "\n"
    return element


def _drawing(kind: str, frame: pl.DataFrame, for_yed: bool) -> pl.DataFrame:
    """The frame with the drawing columns that this dialect has."""
    size, name = pl.col(x.SIZE), pl.col(x.NAME).fill_null("")
    columns: dict[str, pl.Expr] = {"label": name, **x.channels()}
    if for_yed and kind == "node":
        columns = {
            "x": (pl.col(x.X) - size / 2).round(2),
            "y": (pl.col(x.Y) - size / 2).round(2),
            **{"width": size, "height": size, "color": pl.col(x.COLOUR), "type": pl.col(x.SHAPE)},
            # yEd would read such a label as markup; a zero-width space in front prevents it.
            "label": name.str.replace(r"(?i)^(\s*<html)", "\u200b${1}"),
        }
    elif for_yed:
        columns = {"color": pl.col(x.COLOUR), "width": pl.col(x.WIDTH)}
    elif kind == "node":
        columns |= {"x": pl.col(x.X), "y": -pl.col(x.Y), "size": size / 2}
    else:
        columns["weight"] = pl.col(x.WEIGHT)
    kept = [name for name in frame.columns if name in _ENDS or name[0] != ":"]
    return frame.select(*kept, *(column.alias(f":{name}") for name, column in columns.items()))


def _template(
    kind: str, keys: dict[str, str], for_yed: bool, directed: bool, names: list[str]
) -> tuple[Any, list[Slot]]:
    element = etree.Element(kind)
    element.tail = "\n"
    slots: dict[str, Slot] = {name: (element, _ENDS[name]) for name in names if name in _ENDS}
    slots |= {n: (etree.SubElement(element, "data", key=keys[n]), None) for n in names if n in keys}
    if for_yed:
        graphics = etree.SubElement(element, "data", key=f"{kind}graphics")
        slots |= _shape_node(graphics) if kind == "node" else _poly_line(graphics, directed)
    return element, [slots[name] for name in names]


def _shape_node(graphics: Any) -> dict[str, Slot]:
    node = etree.SubElement(graphics, f"{_Y}ShapeNode", nsmap={"y": NAMESPACES["y"]})
    geometry = etree.SubElement(node, f"{_Y}Geometry")
    fill = etree.SubElement(node, f"{_Y}Fill", transparent="false")
    etree.SubElement(node, f"{_Y}BorderStyle", color="#5A6470", type="line", width="1.0")
    label = etree.SubElement(node, f"{_Y}NodeLabel", modelName="sides", modelPosition="e")
    shape = etree.SubElement(node, f"{_Y}Shape")
    slots: dict[str, Slot] = {f":{n}": (geometry, n) for n in ("x", "y", "width", "height")}
    return slots | {":color": (fill, "color"), ":label": (label, None), ":type": (shape, "type")}


def _poly_line(graphics: Any, directed: bool) -> dict[str, Slot]:
    edge = etree.SubElement(graphics, f"{_Y}PolyLineEdge", nsmap={"y": NAMESPACES["y"]})
    etree.SubElement(edge, f"{_Y}Path", dict.fromkeys(("sx", "sy", "tx", "ty"), "0.0"))
    style = etree.SubElement(edge, f"{_Y}LineStyle", type="line")
    etree.SubElement(edge, f"{_Y}Arrows", source="none", target="standard" if directed else "none")
    etree.SubElement(edge, f"{_Y}BendStyle", smoothed="false")
    return {":color": (style, "color"), ":width": (style, "width")}
