"""What a kind of graph holds: its labels and types, their properties, and the rules for repeats."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import polars as pl

# Every node has this property, unique within its label.
KEY = "key"

# Neo4j cannot index a value of more than about 8,160 bytes. The rest is room for a key's suffix.
MAX_INDEXED_BYTES = 8_000


class Repeats(Enum):
    """Which value a property takes when its node or relationship comes again. Null is no value."""

    FIRST = "first"
    LAST = "last"
    # Of those that are as common, the first.
    COMMONEST = "commonest"


@dataclass(frozen=True)
class Property:
    dtype: Any
    repeats: Repeats = Repeats.FIRST


@dataclass(frozen=True)
class Label:
    """`derived` are properties worked out once a node's repeats are merged.

    A property whose name starts with a colon serves only those, and is not in the graph.
    """

    properties: Mapping[str, Property] = field(default_factory=dict)
    indexes: tuple[str, ...] = ()
    derived: Mapping[str, pl.Expr] = field(default_factory=dict)

    @property
    def dtypes(self) -> dict[str, Any]:
        return {name: own.dtype for name, own in self.properties.items()}


@dataclass(frozen=True)
class Type:
    """`ends` has each pair of labels that it may lead from and to."""

    ends: tuple[tuple[str, str], ...]
    properties: Mapping[str, Property] = field(default_factory=dict)

    @property
    def dtypes(self) -> dict[str, Any]:
        return {name: own.dtype for name, own in self.properties.items()}


class Ends(NamedTuple):
    """The relationships of one type between two labels."""

    start: str
    type: str
    end: str


@dataclass(frozen=True)
class GraphSchema:
    """A source that resolves its own repeats need not state properties: its tables have them."""

    labels: Mapping[str, Label]
    types: Mapping[str, Type]

    @property
    def ends(self) -> list[Ends]:
        return [Ends(a, name, b) for name, kind in self.types.items() for a, b in kind.ends]


@dataclass(frozen=True)
class GraphSize:
    """`values` counts the properties of nodes, and `text_bytes` the text in those."""

    nodes: int = 0
    relationships: int = 0
    values: int = 0
    text_bytes: int = 0
