"""Plan the schema of a mapping's graph: its labels and types, with their keys and properties.

Several rules may make the same label or type. They must agree on its key and on how repeats are
treated, and each property gets a type that holds the values of all of them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for, is_typed_column, name_of
from cormel_import.graph.indexes import DeclaredIndex
from cormel_import.graph.schema import (
    TRANSIENT_ID,
    GraphSchema,
    Label,
    Lookup,
    MergeRule,
    Property,
    RelationshipType,
    StoredLabel,
)
from cormel_import.graph.tables import LABELS
from cormel_import.sources.tables.inference.scan import ScannedTable
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.transform.endpoints import bind_end, find_targets
from cormel_import.sources.tables.transform.index_plan import (
    add_index_limits,
    declare_indexes,
    range_indexes,
)
from cormel_import.sources.tables.transform.prescan import NamesByRule
from cormel_import.sources.tables.transform.rules import NodeRule, RelationshipRule, Rule
from cormel_import.sources.tables.transform.schema_builder import SchemaBuilder
from cormel_import.sources.tables.transform.scopes import (
    check_stamp_types,
    combine_scopes,
    typed_stamps,
)

# The property that counts the rows which `repeats: merge` has merged into one relationship.
MERGE_COUNT = "card"

_REPEATS_BY_DUPLICATES = {
    "reject": MergeRule.AGREED,
    "first": MergeRule.FIRST,
    "last": MergeRule.LAST,
}


def plan_graph(
    rules: list[Rule],
    names: NamesByRule,
    tables: dict[str, ScannedTable],
    stored: Mapping[str, StoredLabel],
    graph_indexes: Sequence[DeclaredIndex] = (),
) -> tuple[GraphSchema, list[Rule]]:
    """Return the schema, and the rules adjusted to it, with a target for each end."""
    node_rules = [rule for rule in rules if isinstance(rule, NodeRule)]
    # A first pass shows which properties become text, which changes how other rules read them.
    labels = _collect_labels(node_rules, names, tables)
    node_rules = [
        _keep_raw_text(rule, [labels[name] for name in names[rule.number].primary], tables)
        for rule in node_rules
    ]
    labels = _collect_labels(node_rules, names, tables)

    unbound_rules = [rule for rule in rules if isinstance(rule, RelationshipRule)]
    _add_labels_defined_by_ends(unbound_rules, node_rules, labels, stored)
    _check_extra_labels(node_rules, names, labels)
    label_groups: dict[str, tuple[str, ...]] = {}
    lookups: dict[str, Lookup] = {}
    relationship_rules = []
    for rule in unbound_rules:
        table = tables[rule.entry.source]
        bound_ends = []
        for spec, end in rule.ends:
            target_names = find_targets(spec, node_rules, names, labels, stored)
            targets = {name: labels[name] for name in target_names}
            for name, builder in targets.items():
                builder.stored = stored.get(name)
            bound = bind_end(spec, end, targets, table, rule.entry.missing == "create")
            bound_ends.append(bound)
            if bound.lookup_columns:
                lookups[bound.target] = Lookup(target_names, bound.lookup_columns)
            elif len(targets) > 1:
                label_groups[bound.target] = target_names
        relationship_rules.append(replace(rule, start=bound_ends[0], end=bound_ends[1]))

    declared_indexes = declare_indexes(labels, graph_indexes, stored)
    node_rules = [
        add_index_limits(rule, [labels[name] for name in names[rule.number].primary])
        for rule in node_rules
    ]
    types = _collect_types(relationship_rules, names, tables)
    for builder in (*labels.values(), *types.values()):
        _check_mixed_properties(builder)
    schema = GraphSchema(
        {name: _build_label(name, builder) for name, builder in labels.items()},
        {name: _build_type(name, builder) for name, builder in types.items()},
        label_groups,
        ends_must_match=any(rule.entry.missing != "create" for rule in relationship_rules),
        lookups=lookups,
        declared_indexes=tuple(declared_indexes),
    )
    return schema, [*node_rules, *relationship_rules]


def _collect_labels(
    rules: list[NodeRule], names: NamesByRule, tables: dict[str, ScannedTable]
) -> dict[str, SchemaBuilder]:
    """Return a builder for each primary label. Raise if two rules disagree about one."""
    labels: dict[str, SchemaBuilder] = {}
    for rule in rules:
        dtypes = _property_types(rule, tables)
        for name in names[rule.number].primary:
            builder = labels.setdefault(name, SchemaBuilder(rule.key))
            if builder.key != rule.key:
                raise MappingError(
                    (*rule.entry.location, "key"),
                    f"an earlier entry gives {name} the key {builder.describe_key()}. "
                    "A label has one key: name its properties alike in `properties`",
                )
            if builder.rules and builder.rules[0].entry.duplicates != rule.entry.duplicates:
                raise MappingError(
                    (*rule.entry.location, "duplicates"),
                    f"all entries of {name} must have the same `duplicates`",
                )
            builder.rules.append(rule)
            for column, dtype in dtypes.items():
                builder.add_property(column, dtype)
    return labels


def _collect_types(
    rules: list[RelationshipRule], names: NamesByRule, tables: dict[str, ScannedTable]
) -> dict[str, SchemaBuilder]:
    """Return a builder for each relationship type. Raise if two rules disagree about one."""
    types: dict[str, SchemaBuilder] = defaultdict(SchemaBuilder)
    for rule in rules:
        location = (*rule.entry.location, "repeats")
        dtypes = _property_types(rule, tables)
        if rule.entry.merges_repeats and MERGE_COUNT in dtypes:
            raise MappingError(
                location,
                f"merging counts the rows in `{MERGE_COUNT}`: give your own property another name",
            )
        for name in names[rule.number].primary:
            builder = types[name]
            builder.rules.append(rule)
            if builder.rules[0].entry.merges_repeats != rule.entry.merges_repeats:
                raise MappingError(location, f"all entries of {name} must have the same `repeats`")
            for column, dtype in dtypes.items():
                builder.add_property(column, dtype)
    return types


def _property_types(rule: Rule, tables: dict[str, ScannedTable]) -> dict[str, Any]:
    columns = tables[rule.entry.source].columns
    return {name: output.dtype(columns) for name, output in rule.properties.items()}


def _keep_raw_text(
    rule: NodeRule, labels: list[SchemaBuilder], tables: dict[str, ScannedTable]
) -> NodeRule:
    """Read a property as raw text if another rule makes it text, so that `1.50` stays `1.50`."""
    columns = tables[rule.entry.source].columns
    properties = dict(rule.properties)
    for name, output in rule.properties.items():
        is_text = any(builder.dtype(name) == pl.String for builder in labels)
        if is_text and output.dtype(columns) != pl.Int64:
            properties[name] = output.as_raw_text(columns)
    return replace(rule, properties=properties)


def _check_mixed_properties(builder: SchemaBuilder) -> None:
    """Raise if one entry gives a property several types, and another gives it just one."""
    mixed = {name_of(column) for column in builder.dtypes if is_typed_column(column)}
    for column in builder.dtypes:
        if not is_typed_column(column) and name_of(column) in mixed:
            raise MappingError(
                builder.rules[-1].entry.location,
                f"{name_of(column)} is a list of values in one entry, so it must be in all",
            )


def _add_labels_defined_by_ends(
    rules: list[RelationshipRule],
    node_rules: list[NodeRule],
    labels: dict[str, SchemaBuilder],
    stored: Mapping[str, StoredLabel],
) -> None:
    """Add the labels that have no node entry, but whose key an end names: `{Tag: {name: tag}}`."""
    for rule in rules:
        for end, _ in rule.ends:
            is_extra_label = any(end.label in node.extra_labels for node in node_rules)
            if end.label and end.key_names and not is_extra_label:
                key = list(map(column_for, end.key_names))
                stored_key = stored[end.label].key if end.label in stored else []
                labels.setdefault(end.label, SchemaBuilder(stored_key or key))


def _check_extra_labels(
    rules: list[NodeRule], names: NamesByRule, labels: dict[str, SchemaBuilder]
) -> None:
    """Raise if an extra label is also the primary label of other nodes, which have a key."""
    for rule in rules:
        primary, extra = names[rule.number]
        for name in extra:
            if name in labels and primary != [name] and labels[name].key != [TRANSIENT_ID]:
                raise MappingError(
                    (*rule.entry.location, "labels"),
                    f"{name} has a key of its own, so it cannot be a further label. Make it this "
                    "entry's `label`, and put the other in `labels`",
                )


def _build_label(label: str, builder: SchemaBuilder) -> Label:
    repeats = MergeRule.FIRST
    if builder.rules:
        repeats = _REPEATS_BY_DUPLICATES[builder.rules[0].entry.duplicates]
    properties = {
        name: Property(builder.dtype(name), repeats)
        for name in builder.dtypes
        if name not in builder.key
    }
    if any(rule.extra_labels for rule in builder.rules):
        properties[LABELS] = Property(pl.List(pl.String), MergeRule.ALL)
    # The key has an index already.
    indexes = [columns for columns in range_indexes(builder) if list(columns) != builder.key]
    key = {name: builder.dtype(name) for name in builder.key}
    scope = combine_scopes(label, [rule.entry for rule in builder.rules])
    # A node that only `missing: create` makes has no row to give it a stamp.
    stamps = typed_stamps(builder.rules[0].entry, builder) if scope else {}
    derived = {column: pl.col(column).fill_null(stamp) for column, stamp in stamps.items()}
    return Label(
        properties,
        indexes=tuple(columns[0] for columns in indexes if len(columns) == 1),
        composite_indexes=tuple(columns for columns in indexes if len(columns) > 1),
        key=key,
        derived=derived,
        scope=scope,
    )


def _build_type(type_name: str, builder: SchemaBuilder) -> RelationshipType:
    properties = {name: Property(builder.dtype(name)) for name in builder.dtypes}
    merges_repeats = builder.rules[0].entry.merges_repeats
    if merges_repeats:
        properties[MERGE_COUNT] = Property(pl.Int64, MergeRule.SUM)
    ends = dict.fromkeys((rule.start.target, rule.end.target) for rule in builder.rules)
    scope = combine_scopes(type_name, [rule.entry for rule in builder.rules])
    check_stamp_types(builder.rules[0].entry, builder)
    return RelationshipType(tuple(ends), properties, merges_repeats, scope)
