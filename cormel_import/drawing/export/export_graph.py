"""A graph made ready for GraphML or GEXF: typed, declared properties, and how it all looks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.formats.text.xml_characters import make_xml_safe
from cormel_import.graph.tables import END, ID, START

# Columns that say how to draw. Their names start with a colon, as no property's does.
NAME, X, Y, SIZE, COLOUR, SHAPE = ":name", ":x", ":y", ":size", ":colour", ":shape"
WEIGHT, WIDTH = ":weight", ":width"

# Gephi takes a property of one of these names for part of the drawing, or for a column of its own.
_RESERVED = {
    *("id", "label", "nodelabel", "edgelabel", "timeset", "weight", "color", "size"),
    *("x", "y", "z", "xpos", "ypos", "zpos", "r", "g", "b"),
}
_TYPES: dict[Any, str] = {pl.Int64: "long", pl.Float64: "double", pl.Boolean: "boolean"}


@dataclass(frozen=True)
class Drawn:
    """Plain tables. Nodes have NAME, X, Y (down), SIZE, COLOUR and SHAPE.

    Edges have NAME, COLOUR, WEIGHT and WIDTH, which is 0 for one that must not be seen.
    """

    nodes: list[pl.DataFrame]
    edges: list[pl.DataFrame]
    directed: bool = True


def declared(frames: list[pl.DataFrame]) -> dict[str, str]:
    """The type of each property. One that tables disagree on is text, and so is a list."""
    types: dict[str, str] = {}
    for frame in frames:
        for name, dtype in frame.schema.items():
            if not name.startswith(":"):
                kind = _TYPES.get(dtype, "string")
                types[name] = kind if types.setdefault(name, kind) == kind else "string"
    return types


def title(name: str) -> str:
    return f"data_{name}" if name.lower() in _RESERVED else name


def channels() -> dict[str, pl.Expr]:
    return {
        c: pl.col(COLOUR).str.slice(1 + 2 * i, 2).str.to_integer(base=16)
        for i, c in enumerate("rgb")
    }


def as_texts(frame: pl.DataFrame) -> pl.DataFrame:
    def spelt(name: str, dtype: Any) -> pl.Expr:
        column = pl.col(name)
        if dtype == pl.List:
            return make_xml_safe(column.cast(pl.List(pl.String)).list.join(","))
        if dtype.is_float():
            return column.cast(pl.String).str.replace("inf", "Infinity", literal=True)
        return make_xml_safe(column) if dtype == pl.String else column.cast(pl.String)

    ids = [pl.format("n{}", name).alias(name) for name in (ID, START, END) if name in frame.columns]
    return frame.select(spelt(*column) for column in frame.schema.items()).with_columns(ids)


# A place in an element that a column fills: the element, and an attribute, or None for its text.
Slot = tuple[Any, str | None]
Template = Callable[[list[str]], tuple[Any, list[Slot]]]


def filled(frame: pl.DataFrame, template: Template) -> Iterator[Any]:
    """An element per row. `template` makes one, with a slot for each of the columns it is given.

    Rows with the same nulls share an element, refilled each time: five times as quick as new ones.
    """
    made: dict[str, tuple[Any, list[tuple[int, Any, str | None]]]] = {}
    for part in frame.iter_slices(20_000):
        nulls = part.select(pl.concat_str(pl.all().is_null().cast(pl.UInt8))).to_series()
        for pattern, row in zip(nulls, as_texts(part).rows(), strict=True):
            if pattern not in made:
                present = [i for i, value in enumerate(row) if value is not None]
                element, slots = template([frame.columns[i] for i in present])
                made[pattern] = (
                    element,
                    [(i, *slot) for i, slot in zip(present, slots, strict=True)],
                )
            element, places = made[pattern]
            for column, holder, attribute in places:
                if attribute:
                    holder.set(attribute, row[column])
                else:
                    holder.text = row[column]
            yield element
