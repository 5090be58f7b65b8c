"""Describe a kind of graph: its labels, relationship types and properties.

A node's *key* is the set of properties that identifies it within its label. Several input rows may
describe the same node or relationship, and each property has a rule for merging their values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from cormel_import.graph.indexes import DeclaredIndex

# The name of the key property, unless a label declares another.
KEY = "key"
# A key that tells nodes apart during one load, and is not stored.
TRANSIENT_ID = ":id"
# This stands in for the label of nodes that have none.
NO_LABEL = ""
# The struct fields of a value whose rule is MergeRule.NEWEST.
WHEN = "when"
VALUE = "value"

# Neo4j cannot index a value of more than about 8,160 bytes. The rest is room for a key's suffix.
MAX_INDEXED_BYTES = 8_000


class MergeRule(Enum):
    """Names the rule that picks a property's value when several rows give one.

    Nulls are ignored.
    """

    FIRST = "first"
    LAST = "last"
    # The first value. A later row with a different value is rejected.
    AGREED = "agreed"
    # The most frequent value. The first one wins a tie.
    MOST_COMMON = "commonest"
    # Each value comes as a struct of WHEN and VALUE. The last one wins a tie.
    NEWEST = "newest"
    SUM = "sum"
    # The values are lists, and the result has each of their distinct items.
    ALL = "all"


@dataclass(frozen=True)
class Property:
    """Represents a property's polars type and merge rule."""

    dtype: Any
    merge_rule: MergeRule = MergeRule.FIRST


@dataclass(frozen=True)
class Scope:
    """Holds the properties that stamp one source's share of a label or a relationship type.

    A node or relationship is *in scope* if it has one of the combinations of values, as text.
    """

    columns: tuple[str, ...]
    combinations: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Label:
    """Holds the definition of a node label.

    `key` has the types of the key properties, and `properties` has all the others. `derived`
    properties are computed after a node's rows are merged. A name made of a colon and a lower-case
    word (`:row`) is for the engine only, and is not written to the graph.
    """

    properties: Mapping[str, Property] = field(default_factory=dict)
    indexes: tuple[str, ...] = ()
    derived: Mapping[str, pl.Expr] = field(default_factory=dict)
    key: Mapping[str, Any] = field(default_factory=lambda: {KEY: pl.String})
    composite_indexes: tuple[tuple[str, ...], ...] = ()
    scope: Scope | None = None

    @property
    def columns(self) -> dict[str, Property]:
        """Return the key properties, followed by the others."""
        return {name: Property(dtype) for name, dtype in self.key.items()} | dict(self.properties)

    @cached_property
    def dtypes(self) -> pl.Schema:
        """Return the polars type of each column."""
        return _dtypes(self.columns)

    @property
    def must_agree(self) -> bool:
        """Return True if rows that contradict a node of this label are rejected."""
        return any(
            definition.merge_rule == MergeRule.AGREED for definition in self.properties.values()
        )


@dataclass(frozen=True)
class RelationshipType:
    """Holds the definition of a relationship type.

    `ends` lists each pair of labels, or groups of labels, that it may lead from and to. If
    `merged`, two nodes have at most one such relationship. Otherwise they have one per row.
    """

    ends: tuple[tuple[str, str], ...]
    properties: Mapping[str, Property] = field(default_factory=dict)
    merged: bool = True
    scope: Scope | None = None

    @cached_property
    def dtypes(self) -> pl.Schema:
        """Return the polars type of each property."""
        return _dtypes(self.properties)


def _dtypes(properties: Mapping[str, Property]) -> pl.Schema:
    return pl.Schema({name: definition.dtype for name, definition in properties.items()})


class RelationshipPattern(NamedTuple):
    """Holds the relationships of one type between two labels: `(:start)-[:type]->(:end)`."""

    start: str
    type: str
    end: str


class Lookup(NamedTuple):
    """Holds the properties, other than the key, by which an end finds a node among some labels."""

    labels: tuple[str, ...]
    columns: tuple[str, ...]


@dataclass(frozen=True)
class GraphSchema:
    """Holds the labels and relationship types of a graph.

    A source that merges its own duplicates need not declare properties: its tables have them.

    `groups` names sets of labels. A relationship end that names a group refers to the one node,
    among those labels, that has the key. An end may also name one of `lookups`.
    """

    labels: Mapping[str, Label]
    types: Mapping[str, RelationshipType]
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # True if some relationships are rejected, instead of creating a node, when an end is missing.
    ends_must_match: bool = False
    lookups: Mapping[str, Lookup] = field(default_factory=dict)
    # The indexes that have names, beside those that the labels list.
    declared_indexes: tuple[DeclaredIndex, ...] = ()

    @property
    def patterns(self) -> list[RelationshipPattern]:
        """Return every pattern that the graph's relationships may have."""
        return [
            RelationshipPattern(start, name, end)
            for name, definition in self.types.items()
            for start, end in definition.ends
        ]

    @property
    def can_reject_rows(self) -> bool:
        """Return True if a row can be rejected because of other rows, or of stored nodes."""
        labels = self.labels.values()
        return self.ends_must_match or any(label.must_agree or label.scope for label in labels)

    def labels_of(self, end: str) -> tuple[str, ...]:
        """Return the labels that a relationship end stands for: a group's, or just itself."""
        if end in self.lookups:
            return self.lookups[end].labels
        return self.groups.get(end, (end,))

    def lookup_columns(self, label: str) -> list[str]:
        """Return the properties of a label that any lookup uses."""
        lookups = (lookup for lookup in self.lookups.values() if label in lookup.labels)
        return list(dict.fromkeys(column for lookup in lookups for column in lookup.columns))

    def key_of(self, end: str) -> Mapping[str, Any]:
        """Return the key properties of a label or group, or the properties of a lookup."""
        label = self.labels[self.labels_of(end)[0]]
        if end in self.lookups:
            return {column: label.dtypes[column] for column in self.lookups[end].columns}
        return label.key


@dataclass(frozen=True)
class StoredLabel:
    """Describes a label in a database: its key columns, and the columns that hold only text."""

    key: list[str]
    text_columns: frozenset[str]
    # The length of the vectors in each column that has a vector index, or holds lists of floats.
    vector_lengths: Mapping[str, int] = field(default_factory=dict)
    # The columns that hold only floats.
    float_columns: frozenset[str] = frozenset()


@dataclass(frozen=True)
class GraphSize:
    """Represents an estimate of a graph's size, for the capacity check.

    `values` counts node property values, and `text_bytes` the text in them. `scratch_bytes` is for
    working files beyond the engine's usual ones. `advice` tells the user how to get a smaller
    graph.
    """

    nodes: int = 0
    relationships: int = 0
    values: int = 0
    text_bytes: int = 0
    relationship_values: int = 0
    scratch_bytes: int = 0
    advice: str = "Try fewer files"
