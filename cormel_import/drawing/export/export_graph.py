"""Define the styled graph that the GraphML and GEXF writers take, and what both need to write it.

A graph is a list of node tables and a list of edge tables. Their columns are the properties, and
the *style columns* below, whose names start with a colon, as no property's does.
"""

from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

NAME = ":name"
X = ":x"
# It points down.
Y = ":y"
SIZE = ":size"
COLOUR = ":colour"
SHAPE = ":shape"
WEIGHT = ":weight"
# An edge that must not be seen has the width 0.
WIDTH = ":width"

ElementKind = Literal["node", "edge"]

# Gephi takes a property of one of these names for part of the drawing, or for a column of its own.
_RESERVED_NAMES = {
    *("id", "label", "nodelabel", "edgelabel", "timeset", "weight", "color", "size"),
    *("x", "y", "z", "xpos", "ypos", "zpos", "r", "g", "b"),
}
_XML_TYPES: dict[Any, str] = {pl.Int64: "long", pl.Float64: "double", pl.Boolean: "boolean"}


@dataclass(frozen=True)
class ExportGraph:
    """Represents a graph with its properties and its styles."""

    # Each table has ID, NAME, X, Y, SIZE, COLOUR and SHAPE.
    nodes: list[pl.DataFrame]
    # Each table has START, END, NAME, COLOUR, WEIGHT and WIDTH.
    edges: list[pl.DataFrame]
    directed: bool = True

    @property
    def tables(self) -> dict[ElementKind, list[pl.DataFrame]]:
        """Return the tables by the name of their XML element, nodes first."""
        return {"node": self.nodes, "edge": self.edges}

    @property
    def edge_default(self) -> str:
        """Return the word by which both formats say whether edges have a direction."""
        return "directed" if self.directed else "undirected"


def property_types(tables: list[pl.DataFrame]) -> dict[str, str]:
    """Return each property's XML type. Lists, and types that the tables disagree on, are text."""
    types: dict[str, str] = {}
    for table in tables:
        for name, dtype in table.schema.items():
            if is_style_column(name):
                continue
            xml_type = _XML_TYPES.get(dtype, "string")
            types[name] = xml_type if types.get(name, xml_type) == xml_type else "string"
    return types


def is_style_column(column: str) -> bool:
    """Return True if a column is an id or a style, and no property."""
    return column.startswith(":")


def property_title(name: str) -> str:
    """Return the name under which a property is exported, which avoids Gephi's reserved names."""
    return f"data_{name}" if name.lower() in _RESERVED_NAMES else name


def colour_channels() -> dict[str, pl.Expr]:
    """Split COLOUR, which is `#rrggbb`, into the integers `r`, `g` and `b`."""
    return {
        channel: pl.col(COLOUR).str.slice(1 + 2 * i, 2).str.to_integer(base=16)
        for i, channel in enumerate("rgb")
    }
