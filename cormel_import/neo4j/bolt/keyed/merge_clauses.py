"""Build the Cypher that merges new property values into a stored node or relationship.

The stored node or relationship is always the variable `x`. Throughout, `values` maps each column
to the Cypher expression for its new value.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from cormel_import.formats.column_names import is_typed_column, name_of
from cormel_import.graph.schema import NO_LABEL, MergeRule, Property
from cormel_import.neo4j.bolt.cypher_text import quote_name

_FIRST_VALUE_WINS = (MergeRule.FIRST, MergeRule.AGREED)


def stored_value(column: str) -> str:
    """Return the expression for the stored value of a column's property."""
    return f"x.{quote_name(name_of(column))}"


def values_by_name(values: Mapping[str, str]) -> dict[str, str]:
    """Return the value of each property. One of several types has a column for each."""
    by_name: dict[str, str] = {}
    for column, value in values.items():
        name = name_of(column)
        by_name[name] = f"coalesce({by_name[name]}, {value})" if name in by_name else value
    return by_name


def types_by_name(dtypes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the type of each property, or None for one of several types."""
    return {
        name_of(column): None if is_typed_column(column) else dtype
        for column, dtype in dtypes.items()
    }


def property_map(values: Mapping[str, str], keeps_stored: bool = False) -> str:
    """Return a Cypher map of these properties. With `keeps_stored`, a null gives way to `x`'s."""
    entries = []
    for name, value in values_by_name(values).items():
        quoted = quote_name(name)
        if keeps_stored:
            value = f"coalesce({value}, x.{quoted})"
        entries.append(f"{quoted}: {value}")
    return "{" + ", ".join(entries) + "}"


def label_expression(labels: Iterable[str]) -> str:
    """Return these labels as Cypher writes them after a variable, such as `:A:B`."""
    return "".join(f":{quote_name(label)}" for label in labels if label != NO_LABEL)


def are_equal(stored: str, new: str, dtype: Any) -> str:
    """Return an equality test that also holds for two nulls, two NaNs, or a number and its text."""
    same_text = f"toStringOrNull({stored}) = toStringOrNull({new})"
    if dtype in (pl.List(pl.Float32), pl.List(pl.Float64)):
        has_nan = f"{stored} <> {stored} AND {new} <> {new}"
        same_text = f"CASE WHEN {has_nan} THEN toStringList({stored}) = toStringList({new}) END"
    return (
        f"CASE WHEN {stored} IS NULL OR {new} IS NULL THEN {stored} IS NULL AND {new} IS NULL "
        f"ELSE {stored} = {new} OR coalesce({same_text}, false) END"
    )


def node_update_clauses(
    values: Mapping[str, str], properties: Mapping[str, Property], extra_labels: list[str]
) -> str:
    """Return the clauses that keep only the nodes which the rows change, and update those.

    There must be a value or an extra label.
    """
    assignments = []
    changes = []
    for column, merged in _merge_values(values, properties, adds_up=False).items():
        stored = stored_value(column)
        assignments.append(f"{stored} = {merged}")
        if _rule_of(column, properties) in _FIRST_VALUE_WINS:
            changes.append(f"{stored} IS NULL AND {values[column]} IS NOT NULL")
        else:
            changes.append(f"NOT {are_equal(stored, merged, properties[column].dtype)}")
    if extra_labels:
        labelled = "x" + label_expression(extra_labels)
        assignments.append(labelled)
        changes.append(f"NOT {labelled}")
    is_changed = f"any(change IN [{', '.join(changes)}] WHERE change)"
    return f"WITH x, row WHERE {is_changed} SET {', '.join(assignments)}"


def relationship_merge_clauses(
    values: Mapping[str, str], properties: Mapping[str, Property], adds_up: bool
) -> str:
    """Return what follows a relationship's MERGE."""
    if not values:
        return ""
    merged = _merge_values(values, properties, adds_up)
    assignments = ", ".join(f"{stored_value(column)} = {value}" for column, value in merged.items())
    return f"ON CREATE SET x += {property_map(values)} ON MATCH SET {assignments}"


def _merge_values(
    values: Mapping[str, str], properties: Mapping[str, Property], adds_up: bool
) -> dict[str, str]:
    """Return, by column, the expression that merges the stored value with the new one.

    The stored value counts as the first. How common or recent it was is unknown, so under those
    rules the new value wins. Sums are added only if `adds_up`. Otherwise the input may have been
    appended before, and the larger sum is kept.
    """
    merged = {}
    for column, new in values.items():
        stored = stored_value(column)
        rule = _rule_of(column, properties)
        if rule == MergeRule.SUM and adds_up:
            merged[column] = f"coalesce({stored}, 0) + {new}"
        elif rule == MergeRule.SUM:
            merged[column] = f"CASE WHEN {stored} > {new} THEN {stored} ELSE {new} END"
        elif rule in _FIRST_VALUE_WINS:
            merged[column] = f"coalesce({stored}, {new})"
        else:
            merged[column] = f"coalesce({new}, {stored})"
    return merged


def _rule_of(column: str, properties: Mapping[str, Property]) -> MergeRule:
    """Return a column's merge rule. A derived property has none, and keeps its first value."""
    return properties[column].merge_rule if column in properties else MergeRule.FIRST
