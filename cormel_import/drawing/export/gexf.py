"""Stream a graph as GEXF 1.2, Gephi's own format."""

from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from lxml import etree

from cormel_import.drawing.export import export_graph as x
from cormel_import.drawing.export.export_graph import Drawn, Slot
from cormel_import.graph.tables import END, ID, START

NAMESPACES = {None: "http://www.gexf.net/1.2draft", "viz": "http://www.gexf.net/1.2draft/viz"}
_OWN = {ID: "id", ":id": "id", START: "source", END: "target", x.NAME: "label", x.WEIGHT: "weight"}
_VIZ = {
    **{f":{c}": ("color", c) for c in "rgb"},
    **{x.X: ("position", "x"), x.Y: ("position", "y"), ":z": ("position", "z")},
    x.SIZE: ("size", "value"),
}


def write_gexf(graph: Drawn, path: Path) -> None:
    tables = {"node": graph.nodes, "edge": graph.edges}
    keys: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
    with (
        path.open("wb") as stream,
        etree.xmlfile(stream, encoding="utf-8") as xml,
        xml.write_declaration() or xml.element("gexf", nsmap=NAMESPACES, version="1.2"),
        xml.element("graph", defaultedgetype="directed" if graph.directed else "undirected"),
    ):
        for kind, frames in tables.items():
            attributes = etree.Element("attributes", {"class": kind})
            for name, form in x.declared(frames).items():
                keys[kind][name] = f"{kind[0]}{len(keys[kind])}"
                etree.SubElement(
                    attributes, "attribute", id=keys[kind][name], title=x.title(name), type=form
                )
            xml.write(attributes, pretty_print=True)
        for kind, frames in tables.items():
            with xml.element(f"{kind}s"):
                first = 0
                for frame in frames:
                    for element in x.filled(
                        _drawing(frame, first), partial(_template, kind, keys[kind])
                    ):
                        xml.write(element)
                    first += len(frame)


def _drawing(frame: pl.DataFrame, first: int) -> pl.DataFrame:
    frame = frame.with_columns(
        pl.col(x.NAME).fill_null(""), *(c.alias(f":{n}") for n, c in x.channels().items())
    )
    if ID in frame.columns:
        frame = frame.with_columns(-pl.col(x.Y), pl.col(x.SIZE) / 2, pl.lit(0.0).alias(":z"))
    else:
        frame = frame.with_row_index(":id", first)
    return frame.drop(x.COLOUR, x.SHAPE, x.WIDTH, strict=False)


def _template(kind: str, keys: dict[str, str], names: list[str]) -> tuple[Any, list[Slot]]:
    element = etree.Element(kind)
    element.tail = "\n"
    values, parts = etree.SubElement(element, "attvalues"), {}
    slots: list[Slot] = []
    for name in names:
        if name in _OWN:
            slots.append((element, _OWN[name]))
        elif name in _VIZ:
            tag, attribute = _VIZ[name]
            if tag not in parts:
                viz = NAMESPACES["viz"]
                parts[tag] = etree.SubElement(element, f"{{{viz}}}{tag}", nsmap={"viz": viz})
            slots.append((parts[tag], attribute))
        else:
            slots.append((etree.SubElement(values, "attvalue", {"for": keys[name]}), "value"))
    return element, slots
