"""Define the parts of a parsed mapping: its sources, and its entries for nodes and relationships.

Expressions are still text here. They are compiled once the sources' columns are known.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.formats.databases.queries import Query
from cormel_import.formats.tabular.chunks import ReadOptions, fold_name
from cormel_import.graph.indexes import DeclaredIndex
from cormel_import.sources.tables.mapping.column_lookup import matching_columns
from cormel_import.sources.tables.mapping.errors import Location

# A label or a type may have no control character: the importer's CSV separates labels with one.
CONTROL_CHARACTER = r"[\x00-\x1f]"
MAX_NAME_CHARACTERS = 1_000


@dataclass(frozen=True)
class MappingText:
    """Holds a name or an expression as the mapping has it, with its location for error messages."""

    text: str
    location: Location = field(compare=False)


@dataclass(frozen=True)
class PointSpec:
    """Holds the two expressions of a property that is a geographic point."""

    latitude: MappingText
    longitude: MappingText


@dataclass(frozen=True)
class TypedTextSpec:
    """Holds a property that is given as text in Neo4j's notation for the type `type_name`."""

    type_name: str
    value: MappingText


@dataclass(frozen=True)
class MixedSpec:
    """Holds a property whose type differs from row to row, with a value for each type."""

    alternatives: tuple[MappingText | TypedTextSpec, ...]


PropertySpec = MappingText | PointSpec | TypedTextSpec | MixedSpec


@dataclass(frozen=True)
class IndexSpec:
    """Holds an item of `indexes`. `kind` and `settings` are those of a `DeclaredIndex`."""

    location: Location
    kind: str
    properties: list[MappingText]
    name: str | None
    settings: dict[str, Any]


@dataclass(frozen=True)
class NameSpec:
    """Holds a label or a relationship type or, if `is_dynamic`, the expression that gives one."""

    written: MappingText
    is_dynamic: bool


@dataclass(frozen=True)
class RowRequirements:
    """Holds what a row must have for an entry to use it, as the texts of the entry's expressions.

    Type inference uses those that are plain columns, to ignore the rows that will be rejected.
    """

    # These must not be empty.
    required: tuple[str, ...]
    # These must fit their declared types. None stands for every column.
    used: tuple[str, ...] | None


@dataclass(frozen=True)
class Source:
    """Holds one table that a mapping reads. Most fields are the source options of the same name."""

    name: str
    paths: list[str]
    read_options: ReadOptions
    decimal: str | None = None
    date_order: str | None = None
    types: dict[str, str] = field(default_factory=dict)
    # The option `split`: the separator of each column of text that holds lists.
    list_separators: dict[str, str] = field(default_factory=dict)
    explode: list[str] = field(default_factory=list)
    row_number: str | None = None
    first_row: int | None = None
    # A sync refuses a source without rows, unless this is 0.
    min_rows: int | None = None
    # The version of a Delta or Iceberg table. None stands for the latest.
    version: str | None = None
    # For a source in a database: that one's name, and the query unless it is a whole table.
    database: str | None = None
    query: Query | None = None
    # One for each entry that reads this source.
    requirements: tuple[RowRequirements, ...] = ()

    @property
    def location(self) -> Location:
        """Return where the mapping defines this source."""
        return ("sources", self.name)

    @property
    def stand_in_path(self) -> Path:
        """Return what messages and the rejects file call a source that has no file."""
        return Path(f"<{self.name}>")

    def may_use(self, column: str) -> bool:
        """Return False only if neither the entries nor the source's options use a column."""
        in_options = [*self.types, *self.list_separators, *self.explode]
        return (
            self.read_options.may_use(column)
            or any(fold_name(column) in fold_name(option) for option in in_options)
            # An expression writes such a name in another way.
            or not column.replace("_", "").isalnum()
        )


# Takes a source and the names of its columns, and raises if the mapping uses others.
ColumnCheck = Callable[[Source, list[str]], None]


@dataclass(frozen=True)
class NodeEntry:
    """Represents an item of `nodes`, which makes a node from each row of a source."""

    location: Location
    source: str
    where: MappingText | None
    # None makes a property of every column.
    properties: dict[str, PropertySpec] | None
    # The key is unique within `label`. The extra labels are the mapping's `labels`.
    label: NameSpec
    extra_labels: list[NameSpec]
    key: list[MappingText]
    indexes: list[IndexSpec]
    duplicates: str
    # The mapping's `id`, which stands in for `key` and is not stored.
    transient_id: MappingText | None = None
    # The value of each property that marks the entry's nodes as this mapping's.
    scope: dict[str, str] = field(default_factory=dict)

    def expressions(self) -> Iterator[MappingText]:
        """Yield each column name or SQL expression that the entry evaluates on a row."""
        properties = self.properties or {}
        yield from _common_expressions(self.where, properties, [self.label, *self.extra_labels])
        indexed = (name for index in self.indexes for name in index.properties)
        defined = {*properties, *self.scope}
        yield from (name for name in (*self.key, *indexed) if name.text not in defined)
        if self.transient_id:
            yield self.transient_id

    def requirements(self) -> RowRequirements:
        """Return what a row must have to give a node."""
        key = (name for name in self.key if name.text not in self.scope)
        key_specs = [*map(self._key_spec, key), self.transient_id]
        required = tuple(spec.text for spec in key_specs if isinstance(spec, MappingText))
        if self.properties is None:
            return RowRequirements(required, used=None)
        return RowRequirements(required, tuple(written.text for written in self.expressions()))

    def _key_spec(self, name: MappingText) -> PropertySpec:
        """Return the first property that a name in `key` matches, or else the name, as a column."""
        properties = self.properties or {}
        matches = matching_columns(name.text, map(column_for, properties))
        return properties[name_of(matches[0])] if matches else name


@dataclass(frozen=True)
class EndSpec:
    """Holds the `start` or the `end` of a relationship entry: how a row identifies a node."""

    location: Location
    # None matches a node of any label.
    label: str | None
    key_values: list[MappingText]
    # The key property that each value is for, if the mapping names them.
    key_names: list[str] | None


@dataclass(frozen=True)
class RelationshipEntry:
    """Holds an item of `relationships`, which makes a relationship from each row of a source."""

    location: Location
    source: str
    where: MappingText | None
    properties: dict[str, PropertySpec]
    type: NameSpec
    start: EndSpec
    end: EndSpec
    # What to do if an end matches no node: "reject", "create" or "skip".
    missing: str
    # Whether equal relationships become one, as `repeats: merge` asks.
    merges_repeats: bool
    # The value of each property that marks the entry's relationships as this mapping's.
    scope: dict[str, str] = field(default_factory=dict)

    def expressions(self) -> Iterator[MappingText]:
        """Yield each column name or SQL expression that the entry evaluates on a row."""
        yield from _common_expressions(self.where, self.properties, [self.type])
        yield from self.start.key_values
        yield from self.end.key_values

    def requirements(self) -> RowRequirements:
        """Return what a row must have to give a relationship."""
        required = tuple(written.text for written in (*self.start.key_values, *self.end.key_values))
        return RowRequirements(required, tuple(written.text for written in self.expressions()))


Entry = NodeEntry | RelationshipEntry


@dataclass(frozen=True)
class TableMapping:
    """Represents a whole mapping.

    `sources` has only those that entries read, in the order of first use.
    """

    sources: dict[str, Source]
    nodes: list[NodeEntry]
    relationships: list[RelationshipEntry]
    # Those at the top of the mapping, which belong to no entry.
    indexes: list[DeclaredIndex] = field(default_factory=list)

    @property
    def entries(self) -> list[Entry]:
        """Return the node entries, and then the relationship entries."""
        return [*self.nodes, *self.relationships]


def _common_expressions(
    where: MappingText | None, properties: dict[str, PropertySpec], names: list[NameSpec]
) -> Iterator[MappingText]:
    """Yield the expressions of the parts that both kinds of entry have."""
    if where:
        yield where
    yield from (name.written for name in names if name.is_dynamic)
    for spec in properties.values():
        yield from texts_of(spec)


def texts_of(spec: PropertySpec) -> list[MappingText]:
    """Return the column names or SQL expressions that make up a property."""
    if isinstance(spec, PointSpec):
        return [spec.latitude, spec.longitude]
    if isinstance(spec, MixedSpec):
        return [text for alternative in spec.alternatives for text in texts_of(alternative)]
    return [spec.value if isinstance(spec, TypedTextSpec) else spec]
