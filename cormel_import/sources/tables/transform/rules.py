"""Compile a mapping's entries into rules.

A *rule* is an entry whose expressions have been compiled against its source's columns. Its
properties go by their escaped names (see `formats.column_names`).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import polars as pl

from cormel_import.formats.column_names import column_for, name_of, typed_column
from cormel_import.graph.schema import TRANSIENT_ID
from cormel_import.sources.tables.inference.scan import ScannedTable
from cormel_import.sources.tables.mapping.column_lookup import find_column
from cormel_import.sources.tables.mapping.errors import MappingError, suggest_name
from cormel_import.sources.tables.mapping.expression_compiler import compile_expression
from cormel_import.sources.tables.mapping.expressions import Expression
from cormel_import.sources.tables.mapping.model import (
    MAX_NAME_CHARACTERS,
    EndSpec,
    IndexSpec,
    MappingText,
    MixedSpec,
    NameSpec,
    NodeEntry,
    PropertySpec,
    RelationshipEntry,
    TableMapping,
    texts_of,
)
from cormel_import.sources.tables.transform.output_values import VECTOR, OutputValue, compile_output
from cormel_import.sources.tables.transform.rows import TypedRows
from cormel_import.sources.tables.transform.scopes import add_stamps
from cormel_import.sources.tables.transform.vectors import VectorRule

# A fixed label or relationship type, or the expression that gives each row's.
CompiledName = str | Expression
OutputChange = Callable[[OutputValue], OutputValue]

_MAX_DISPLAYED_NAME_CHARACTERS = 80


@dataclass(frozen=True)
class IndexRule:
    """Holds an index of a node entry, with the properties that its names mean."""

    spec: IndexSpec
    columns: tuple[str, ...]


@dataclass(frozen=True)
class NodeRule:
    """Represents a compiled node entry. `number` is its index among all the mapping's entries."""

    number: int
    entry: NodeEntry
    where: Expression | None
    # The label within which the key is unique.
    name: CompiledName
    # All the properties, including those that `key` and `indexes` name.
    properties: dict[str, OutputValue]
    extra_labels: list[CompiledName]
    key: list[str]
    indexes: list[IndexRule]
    # The properties of each range index on its label, which limits their joint size.
    size_limited: list[tuple[str, ...]] = field(default_factory=list)
    # For each embedding, how many rows have each length. The prescan counts them.
    vector_lengths: dict[str, dict[int, int]] = field(default_factory=dict)
    # What the vector indexes on its label require.
    vectors: list[VectorRule] = field(default_factory=list)

    @property
    def title(self) -> str:
        """Return what messages call the entry."""
        return _title(self.entry.label) or "(no label)"

    @property
    def outputs(self) -> list[OutputValue]:
        """Return all the values that it gives to the graph."""
        return list(self.properties.values())

    @property
    def names(self) -> list[CompiledName]:
        """Return its label, and then its extra labels."""
        return [self.name, *self.extra_labels]

    def map_outputs(self, change: OutputChange) -> "NodeRule":
        """Return the rule with a change made to each of its outputs."""
        properties = {name: change(output) for name, output in self.properties.items()}
        return replace(self, properties=properties)


@dataclass(frozen=True)
class EndRule:
    """Holds the compiled start or end of a relationship entry."""

    key_values: list[OutputValue]
    # The label, or the group of labels, in which the node is looked up. `plan_graph` sets it.
    target: str = ""
    # The properties that the values are for, unless those are the key. `target` is then a lookup.
    lookup_columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class RelationshipRule:
    """Represents a compiled relationship entry.

    `number` is its index among all the mapping's entries.
    """

    number: int
    entry: RelationshipEntry
    where: Expression | None
    # The relationship type.
    name: CompiledName
    properties: dict[str, OutputValue]
    start: EndRule
    end: EndRule

    @property
    def title(self) -> str:
        """Return what messages call the entry."""
        return _title(self.entry.type)

    @property
    def outputs(self) -> list[OutputValue]:
        """Return all the values that it gives to the graph."""
        return [*self.properties.values(), *self.start.key_values, *self.end.key_values]

    @property
    def names(self) -> list[CompiledName]:
        """Return its type, in a list as `NodeRule.names` does."""
        return [self.name]

    @property
    def ends(self) -> list[tuple[EndSpec, EndRule]]:
        """Return the start and then the end, each as written and as compiled."""
        return [(self.entry.start, self.start), (self.entry.end, self.end)]

    def map_outputs(self, change: OutputChange) -> "RelationshipRule":
        """Return the rule with a change made to each of its outputs."""
        return replace(
            self,
            properties={name: change(output) for name, output in self.properties.items()},
            start=replace(self.start, key_values=list(map(change, self.start.key_values))),
            end=replace(self.end, key_values=list(map(change, self.end.key_values))),
        )


Rule = NodeRule | RelationshipRule


def expressions_of(rule: Rule) -> list[Expression]:
    """List every expression that a rule evaluates on a row."""
    expressions = [part for part in (rule.where, *rule.names) if isinstance(part, Expression)]
    for output in rule.outputs:
        expressions += output.expressions
    return expressions


def used_columns(rules: Iterable[Rule]) -> set[str]:
    """Return the columns that any of these rules reads."""
    expressions = (expression for rule in rules for expression in expressions_of(rule))
    return {column for expression in expressions for column in expression.columns}


def compile_rules(mapping: TableMapping, tables: dict[str, ScannedTable]) -> list[Rule]:
    """Return a rule for each entry, in the order of `mapping.entries`."""
    rules: list[Rule] = []
    for number, entry in enumerate(mapping.entries):
        if isinstance(entry, NodeEntry):
            rules.append(_compile_node(number, entry, tables[entry.source]))
        else:
            rules.append(_compile_relationship(number, entry, tables[entry.source]))
    node_rules = [rule for rule in rules if isinstance(rule, NodeRule)]
    return [
        _mark_vectors(rule, node_rules) if isinstance(rule, NodeRule) else rule for rule in rules
    ]


def _mark_vectors(rule: NodeRule, all_rules: list[NodeRule]) -> NodeRule:
    """Read a property as an embedding if any entry of the same label has a vector index on it."""
    properties = dict(rule.properties)
    same_label = [other for other in all_rules if other.entry.label == rule.entry.label]
    indexes = [index for other in same_label for index in other.indexes]
    for index in indexes:
        column = index.columns[0]
        if index.spec.kind != "vector" or column not in properties:
            continue
        if properties[column].is_key or properties[column].is_point:
            raise MappingError(index.spec.location, "a key or a point is no embedding")
        properties[column] = replace(properties[column], read_as=VECTOR)
    return replace(rule, properties=properties)


def _compile_node(number: int, entry: NodeEntry, table: ScannedTable) -> NodeRule:
    specs: dict[str, PropertySpec]
    if entry.properties is None:
        specs = {column: MappingText(name_of(column), entry.location) for column in table.columns}
    else:
        specs = {column_for(name): spec for name, spec in entry.properties.items()}
    add_stamps(specs, entry)
    key = [_resolve_property(name, specs, entry, table) for name in entry.key]
    if entry.transient_id:
        if entry.properties is None:
            specs.pop(find_column(entry.transient_id.text, specs) or "", None)
        key = [TRANSIENT_ID]
        specs[TRANSIENT_ID] = entry.transient_id
    indexes = [
        IndexRule(
            index, tuple(_resolve_property(name, specs, entry, table) for name in index.properties)
        )
        for index in entry.indexes
    ]
    properties = _compile_properties(specs, table, key)
    extra_labels = [_compile_name(label, table) for label in entry.extra_labels]
    return NodeRule(
        number=number,
        entry=entry,
        where=_compile_where(entry.where, table),
        name=_compile_name(entry.label, table),
        properties=properties,
        extra_labels=extra_labels,
        key=key,
        indexes=indexes,
    )


def _resolve_property(
    name: MappingText, specs: dict[str, PropertySpec], entry: NodeEntry, table: ScannedTable
) -> str:
    """Return the property that a name in `key` or `indexes` means, and see that `specs` has it.

    A column that `properties` omits is added to `specs`.
    """
    as_written = column_for(name.text)
    if match := find_column(name.text, specs):
        if isinstance(specs[match], MixedSpec):
            raise MappingError(
                name.location, f"{name.text} has several types, so an entry cannot index it"
            )
        if entry.properties is None and match != as_written:
            # A file that writes the column in another case must not rename the key.
            specs[as_written] = specs.pop(match)
            return as_written
        return match
    if not find_column(name.text, table.columns):
        hint = suggest_name(name.text, map(name_of, [*specs, *table.columns]))
        raise MappingError(
            name.location,
            f"{name.text} is no property of this entry, nor a column of {entry.source}. {hint}",
        )
    specs[as_written] = name
    return as_written


def _compile_relationship(
    number: int, entry: RelationshipEntry, table: ScannedTable
) -> RelationshipRule:
    specs = {column_for(name): spec for name, spec in entry.properties.items()}
    add_stamps(specs, entry)
    properties = _compile_properties(specs, table, key=[])
    start = _compile_end(entry.start, table)
    end = _compile_end(entry.end, table)
    return RelationshipRule(
        number=number,
        entry=entry,
        where=_compile_where(entry.where, table),
        name=_compile_name(entry.type, table),
        properties=properties,
        start=start,
        end=end,
    )


def _compile_end(end: EndSpec, table: ScannedTable) -> EndRule:
    key_values = [
        compile_output(written, table.source.name, table.columns, is_key=True)
        for written in end.key_values
    ]
    return EndRule(key_values)


def _compile_properties(
    specs: dict[str, PropertySpec], table: ScannedTable, key: list[str]
) -> dict[str, OutputValue]:
    """Compile properties. One of several types gets a `typed_column` for each."""
    properties = {}
    for column, spec in specs.items():
        if isinstance(spec, MixedSpec):
            for number, alternative in enumerate(spec.alternatives):
                typed = typed_column(name_of(column), str(number))
                properties[typed] = _compile_property(column, alternative, table)
        else:
            properties[column] = _compile_property(column, spec, table, is_key=column in key)
    return properties


def _compile_property(
    name: str, spec: PropertySpec, table: ScannedTable, is_key: bool = False
) -> OutputValue:
    if "\0" in name or len(name) > MAX_NAME_CHARACTERS:
        raise MappingError(
            texts_of(spec)[0].location,
            f"Neo4j cannot have a property called {name[:_MAX_DISPLAYED_NAME_CHARACTERS]!r}: "
            "give it a name in `properties`",
        )
    return compile_output(spec, table.source.name, table.columns, is_key)


def _compile_name(name: NameSpec, table: ScannedTable) -> CompiledName:
    """Compile a label or a type. One from a plain column is taken as the file writes it."""
    if not name.is_dynamic:
        return name.written.text
    expression = compile_expression(name.written, table.source.name, table.columns)
    return expression if expression.sql else expression.with_raw_columns()


def _compile_where(written: MappingText | None, table: ScannedTable) -> Expression | None:
    if written is None:
        return None
    expression = compile_expression(written, table.source.name, table.columns)
    dtype = expression.evaluate(TypedRows.null_row(table.columns)).series.dtype
    if dtype not in (pl.Boolean, pl.Null):
        raise MappingError(
            written.location, f"`where` must be true or false for a row, and {written.text} is not"
        )
    return expression


def _title(name: NameSpec) -> str:
    return f"{{from: {name.written.text}}}" if name.is_dynamic else name.written.text
