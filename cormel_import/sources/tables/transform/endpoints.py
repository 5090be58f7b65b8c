"""Match the ends of relationship entries to labels, and their values to those labels' keys.

An end's *targets* are the labels among whose nodes its key is looked up. An end that names other
properties than the key is a *lookup*.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.graph.schema import TRANSIENT_ID, StoredLabel
from cormel_import.graph.values import KEY_TYPES, POINT, neo4j_type
from cormel_import.sources.tables.inference.scan import ScannedTable
from cormel_import.sources.tables.mapping.column_lookup import find_column
from cormel_import.sources.tables.mapping.errors import MappingError, suggest_name
from cormel_import.sources.tables.mapping.model import EndSpec, TableMapping
from cormel_import.sources.tables.transform.output_values import OutputValue
from cormel_import.sources.tables.transform.prescan import NamesByRule
from cormel_import.sources.tables.transform.rules import EndRule, NodeRule
from cormel_import.sources.tables.transform.schema_builder import SchemaBuilder

# This joins several targets into the name of a group. No label has a control character.
_GROUP_SEPARATOR = "\n"


def check_end_labels(mapping: TableMapping, stored: Mapping[str, StoredLabel]) -> None:
    """Raise if an end names a label that nothing gives, as far as the mapping alone shows."""
    # A label that comes from a column could be any.
    if any(entry.label.is_dynamic for entry in mapping.nodes):
        return
    ends = [end for entry in mapping.relationships for end in (entry.start, entry.end)]
    labels = [
        name.written.text for entry in mapping.nodes for name in (entry.label, *entry.extra_labels)
    ]
    # An end that names its key's properties defines its label.
    labels += (end.label for end in ends if end.label and end.key_names)
    labels += stored
    for end in ends:
        if end.label and end.label not in labels:
            raise _unknown_label_error(end, labels)


def find_targets(
    end: EndSpec,
    rules: list[NodeRule],
    names: NamesByRule,
    labels: dict[str, SchemaBuilder],
    stored: Mapping[str, StoredLabel],
) -> tuple[str, ...]:
    """Return an end's targets. Those that only the database has are added to `labels`."""
    if end.label in labels:
        return (end.label,)
    extra_labels = [name for rule in rules for name in rule.extra_labels if isinstance(name, str)]
    if end.label is None:
        # An `id` means nothing outside its own load, so it must not meet the stored keys.
        has_only_ids = {tuple(builder.key) for builder in labels.values()} == {(TRANSIENT_ID,)}
        keys = {} if has_only_ids else {name: label.key for name, label in stored.items()}
        keys |= {name: builder.key for name, builder in labels.items()}
        targets = [name for name, key in keys.items() if len(key) == len(end.key_values)]
    elif end.label in extra_labels:
        targets = _targets_of_extra_label(end, rules, names, labels, stored)
    else:
        targets = [end.label] if end.label in stored and stored[end.label].key else []
    if not targets:
        raise _unknown_label_error(end, [*labels, *dict.fromkeys(extra_labels), *stored])
    for name in targets:
        if name not in labels:
            labels[name] = SchemaBuilder(stored[name].key)
    return tuple(targets)


def _targets_of_extra_label(
    end: EndSpec,
    rules: list[NodeRule],
    names: NamesByRule,
    labels: dict[str, SchemaBuilder],
    stored: Mapping[str, StoredLabel],
) -> list[str]:
    """Return the primary labels of the nodes that get the end's label as an extra one."""
    giving_rules = [rule for rule in rules if end.label in rule.extra_labels]
    targets = list(
        dict.fromkeys(name for rule in giving_rules for name in names[rule.number].primary)
    )
    for name in targets:
        if any(rule not in giving_rules for rule in labels[name].rules):
            raise MappingError(
                end.location,
                f"only some {name} nodes are {end.label}, and keys go by {name}: name that here",
            )
    # A rule whose label comes from a column may have given other labels in earlier loads.
    dynamic_keys = [rule.key for rule in giving_rules if not isinstance(rule.name, str)]
    earlier = [name for name, label in stored.items() if label.key in dynamic_keys]
    return list(dict.fromkeys([*targets, *earlier]))


def bind_end(
    spec: EndSpec,
    end: EndRule,
    targets: dict[str, SchemaBuilder],
    table: ScannedTable,
    creates_nodes: bool,
) -> EndRule:
    """Return an end with its target set, and its values in the order and form of the key.

    The targets' key types are widened where this end must be able to add to them.
    """
    if spec.key_names and not all(_names_key(spec, label) for label in targets.values()):
        return _bind_lookup(spec, end, targets, table, creates_nodes)
    if creates_nodes and len(targets) > 1:
        raise MappingError(
            spec.location, "`missing: create` needs one label for the nodes that it makes"
        )
    key_values = []
    for index, output in enumerate(_in_key_order(spec, end, targets)):
        # Its few values may look like booleans or fractions, where the key's many are plainly text.
        if all(label.has_text_key(label.key[index]) for label in targets.values()):
            output = output.as_raw_text(table.columns)
        key_values.append(output)
        dtype = output.dtype(table.columns)
        for label in targets.values():
            key_name = label.key[index]
            # This run's nodes may all have numbers, while an end means a stored node with text.
            needs_text = label.stored and label.dtype(key_name) == pl.Int64 and dtype == pl.String
            if creates_nodes or not label.rules or needs_text:
                label.add_property(key_name, dtype)
            _check_comparable(spec, output, dtype, label, key_name)
    return EndRule(key_values, _GROUP_SEPARATOR.join(targets))


def _names_key(spec: EndSpec, label: SchemaBuilder) -> bool:
    return set(map(column_for, spec.key_names or ())) == set(label.key)


def _bind_lookup(
    spec: EndSpec,
    end: EndRule,
    targets: dict[str, SchemaBuilder],
    table: ScannedTable,
    creates_nodes: bool,
) -> EndRule:
    """Return an end that finds its node by other properties than the key."""
    columns = tuple(_find_property(spec, name, targets) for name in spec.key_names or ())
    if len(set(columns)) < len(columns):
        raise MappingError(spec.location, "this names a property twice")
    if creates_nodes:
        name, label = next(iter(targets.items()))
        raise MappingError(
            spec.location,
            f"`missing: create` cannot make a {name} without its key, {label.describe_key()}. "
            "Give the key here, or choose `missing: reject` or `skip`",
        )
    values = []
    for column, output in zip(columns, end.key_values, strict=True):
        if all(label.has_text_key(column) for label in targets.values()):
            output = output.as_raw_text(table.columns)
        are_floats = all(label.has_floats(column) for label in targets.values())
        if are_floats and output.dtype(table.columns) == pl.String:
            # An end keeps `1.50` as text, as a key does, but the property is the number.
            output = replace(output, stored_type=pl.Float64)
        values.append(output)
        dtype = output.dtype(table.columns)
        for label in targets.values():
            if column not in label.dtypes:
                label.add_property(column, dtype)
            if label.dtype(column) in (pl.List, POINT):
                raise MappingError(
                    spec.location, f"{name_of(column)} is a list or a point, which finds no node"
                )
            _check_comparable(spec, output, dtype, label, column)
    for label in targets.values():
        label.lookups.append(columns)
    # The name of a label or of a group never ends in two separators.
    return EndRule(values, repr((tuple(targets), columns)) + 2 * _GROUP_SEPARATOR, columns)


def _find_property(spec: EndSpec, name: str, targets: dict[str, SchemaBuilder]) -> str:
    """Return the property that an end names. Stored nodes may have one that no entry gives."""
    known = dict.fromkeys(column for label in targets.values() for column in label.dtypes)
    if column := find_column(name, known):
        return column
    if any(label.stored for label in targets.values()):
        return column_for(name)
    raise MappingError(
        spec.location,
        f"{spec.label} has no property {name}. {suggest_name(name, map(name_of, known))}",
    )


def _check_comparable(
    spec: EndSpec, output: OutputValue, dtype: Any, label: SchemaBuilder, column: str
) -> None:
    """Raise if an end's values, of type `dtype`, can never equal those of a label's property."""
    wanted = label.dtype(column)
    if wanted in KEY_TYPES or wanted.is_float() or dtype == pl.Null:
        return
    if neo4j_type(dtype) != neo4j_type(wanted):
        role = "key" if column in label.key else "property"
        raise MappingError(
            spec.location,
            f"{output.text} is a {neo4j_type(dtype)}, and the {role} {name_of(column)} a "
            f"{neo4j_type(wanted)}. Convert it, or give its type in `types`",
        )


def _in_key_order(
    spec: EndSpec, end: EndRule, targets: dict[str, SchemaBuilder]
) -> list[OutputValue]:
    """Return an end's values in the order of the key. Raise unless they are exactly the key."""
    key_names = [column_for(name) for name in spec.key_names or ()]
    key_values = end.key_values
    for name, label in targets.items():
        if len(key_values) != len(label.key) or not set(key_names) <= set(label.key):
            raise MappingError(
                spec.location,
                f"the key of {name} is {label.describe_key()}: give a value for just that",
            )
        if key_names:
            key_values = [end.key_values[key_names.index(key_name)] for key_name in label.key]
    return key_values


def _unknown_label_error(end: EndSpec, labels: list[str]) -> MappingError:
    if end.label is None:
        return MappingError(end.location, f"no label has a key of {len(end.key_values)} values")
    return MappingError(
        end.location,
        f"no entry gives the label {end.label}. {suggest_name(end.label, labels)} For a label "
        f"without an entry, name its key's property here, as {{{end.label}: {{id: value}}}}",
    )
