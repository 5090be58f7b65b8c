"""Find the labels that a mapping owns, and the properties and further labels that it gives them."""

from collections.abc import Collection, Mapping

import polars as pl

from cormel_import.engine.keyed.ownership import OwnedLabel
from cormel_import.formats.column_names import column_for
from cormel_import.graph.schema import GraphSchema, StoredLabel
from cormel_import.sources.tables.mapping.model import EndSpec, TableMapping
from cormel_import.sources.tables.transform.prescan import NamesByRule
from cormel_import.sources.tables.transform.rules import NodeRule


def describe_given_labels(
    schema: GraphSchema,
    rules: list[NodeRule],
    names: NamesByRule,
    dropped_columns: Mapping[str, list[str]],
) -> dict[str, OwnedLabel]:
    """Return the labels that node entries give.

    `dropped_columns` has, by source, the columns that earlier loads had and today's files lack.
    """
    labels: dict[str, OwnedLabel] = {}
    for rule in rules:
        primary, extra = names[rule.number]
        takes_every_column = rule.entry.properties is None
        dropped = dropped_columns[rule.entry.source] if takes_every_column else []
        for name in primary:
            earlier = labels.get(name, OwnedLabel({}))
            given = {column: schema.labels[name].dtypes[column] for column in rule.properties}
            dtypes = dict.fromkeys(dropped, pl.Null) | dict(earlier.dtypes) | given
            extra_labels = dict.fromkeys([*earlier.extra_labels, *extra])
            extra_labels.pop(name, None)
            labels[name] = OwnedLabel(dtypes, tuple(extra_labels))
    return labels


def find_labels_made_by_ends(
    mapping: TableMapping, given_labels: Collection[str], stored: Mapping[str, StoredLabel]
) -> set[str]:
    """Return the labels that ends define and create, less those that any mapping's entries give."""
    labels = set()
    creating = [entry for entry in mapping.relationships if entry.missing == "create"]
    for end in (end for entry in creating for end in (entry.start, entry.end)):
        if not (end.label and end.key_names) or end.label in given_labels:
            continue
        same_label = (other for other in ends_of(mapping) if other.label == end.label)
        keys = [list(map(column_for, other.key_names or ())) for other in same_label]
        if end.label in stored:
            keys.append(stored[end.label].key)
        # An end that names other properties shows that these nodes have more than a key.
        if len({frozenset(key) for key in keys if key}) == 1:
            labels.add(end.label)
    return labels


def ends_of(mapping: TableMapping) -> list[EndSpec]:
    """Return the start and the end of every relationship entry."""
    return [end for entry in mapping.relationships for end in (entry.start, entry.end)]
