"""The mapping's entries with their values compiled against the columns that the sources have."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.sources.tables.inference.reshaping import find_column
from cormel_import.sources.tables.inference.scan import Table
from cormel_import.sources.tables.mapping.errors import Mistake, nearest
from cormel_import.sources.tables.mapping.expressions import Value, column_value, compile_value
from cormel_import.sources.tables.mapping.model import (
    MAX_NAME_CHARACTERS,
    LinkEntry,
    Name,
    NodeEntry,
    Point,
    TableMapping,
    Text,
)
from cormel_import.sources.tables.transform.rows import Rows
from cormel_import.sources.tables.transform.storage_types import Output, compile_output

Change = Callable[[Output], Output]


@dataclass(frozen=True)
class NodeRule:
    """`number` counts the entries. `properties`, `key` and `indexes` go by the graph's columns."""

    number: int
    entry: NodeEntry
    where: Value | None
    name: str | Value
    properties: dict[str, Output]
    labels: list[str | Value]
    key: list[str]
    indexes: list[str]
    # The properties that any entry of its labels indexes, and whose size is so limited.
    limited: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return _title(self.entry.label)

    @property
    def outputs(self) -> list[Output]:
        return list(self.properties.values())

    @property
    def names(self) -> list[str | Value]:
        return [self.name, *self.labels]

    def changed(self, change: Change) -> "NodeRule":
        return replace(self, properties={n: change(own) for n, own in self.properties.items()})


@dataclass(frozen=True)
class EndRule:
    """`target` is a label or a group of the schema, once there is one."""

    values: list[Output]
    target: str = ""


@dataclass(frozen=True)
class LinkRule:
    number: int
    entry: LinkEntry
    where: Value | None
    name: str | Value
    properties: dict[str, Output]
    start: EndRule
    end: EndRule

    @property
    def title(self) -> str:
        return _title(self.entry.type)

    @property
    def outputs(self) -> list[Output]:
        return [*self.properties.values(), *self.start.values, *self.end.values]

    @property
    def names(self) -> list[str | Value]:
        return [self.name]

    def changed(self, change: Change) -> "LinkRule":
        start, end = (EndRule([*map(change, own.values)]) for own in (self.start, self.end))
        properties = {name: change(own) for name, own in self.properties.items()}
        return replace(self, properties=properties, start=start, end=end)


Rule = NodeRule | LinkRule


def values_of(rule: Rule) -> list[Value]:
    """List every value that a rule takes from a row."""
    values = [value for value in (rule.where, *rule.names) if isinstance(value, Value)]
    return [*values, *(value for output in rule.outputs for value in output.values)]


def columns_of(rule: Rule) -> list[str]:
    return [column for value in values_of(rule) for column in value.columns]


def compile_rules(mapping: TableMapping, tables: dict[str, Table]) -> list[Rule]:
    return [
        _node(number, entry, tables[entry.source])
        if isinstance(entry, NodeEntry)
        else _link(number, entry, tables[entry.source])
        for number, entry in enumerate(mapping.entries)
    ]


def _node(number: int, entry: NodeEntry, table: Table) -> NodeRule:
    given: dict[str, Text | Point] = {column_for(n): v for n, v in (entry.properties or {}).items()}
    if entry.properties is None:
        given = {column: Text(name_of(column), entry.at) for column in table.columns}

    def property_of(name: Text) -> str:
        """A column that `properties` leaves out is taken along."""
        if known := find_column(name.text, given):
            # A file that spells the column in its own way must not rename the key.
            if entry.properties is None and known != column_for(name.text):
                given[known := column_for(name.text)] = given.pop(
                    find_column(name.text, given) or ""
                )
            return known
        if not find_column(name.text, table.columns):
            hint = nearest(name.text, map(name_of, [*given, *table.columns]))
            raise Mistake(
                name.at,
                f"{name.text} is no property of this entry, nor a column of {entry.source}. {hint}",
            )
        given[column_for(name.text)] = name
        return column_for(name.text)

    key, indexes = list(map(property_of, entry.key)), list(map(property_of, entry.indexes))
    properties = {name: _output(name, value, table, name in key) for name, value in given.items()}
    labels = [_name(label, table) for label in entry.labels]
    return NodeRule(
        number,
        entry,
        _where(entry.where, table),
        _name(entry.label, table),
        properties,
        labels,
        key,
        indexes,
    )


def _link(number: int, entry: LinkEntry, table: Table) -> LinkRule:
    properties = {column_for(n): _output(n, value, table) for n, value in entry.properties.items()}
    start, end = (
        EndRule([compile_output(value, entry.source, table.columns, True) for value in own.values])
        for own in (entry.start, entry.end)
    )
    return LinkRule(
        number, entry, _where(entry.where, table), _name(entry.type, table), properties, start, end
    )


def _output(name: str, given: Text | Point, table: Table, is_key: bool = False) -> Output:
    if "\0" in name or len(name) > MAX_NAME_CHARACTERS:
        at = given.at if isinstance(given, Text) else given.latitude.at
        raise Mistake(
            at, f"Neo4j cannot have a property called {name[:80]!r}: give it a name in `properties`"
        )
    return compile_output(given, table.source.name, table.columns, is_key)


def _name(name: Name, table: Table) -> str | Value:
    if not name.is_value:
        return name.given.text
    value = compile_value(name.given, table.source.name, table.columns)
    return (
        value
        if value.sql
        else replace(column_value(value.columns[0], name.given), as_text=frozenset(value.columns))
    )


def _where(given: Text | None, table: Table) -> Value | None:
    if given is None:
        return None
    value = compile_value(given, table.source.name, table.columns)
    if value.of(Rows.blank(table.columns)).series.dtype not in (pl.Boolean, pl.Null):
        raise Mistake(given.at, f"`where` must be true or false for a row, and {given.text} is not")
    return value


def _title(name: Name) -> str:
    return f"{{from: {name.given.text}}}" if name.is_value else name.given.text
