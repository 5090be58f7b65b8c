"""Find the labels that a mapping owns, and the properties and further labels that it gives them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

import polars as pl

from cormel_import.engine.keyed.ownership import OwnedLabel
from cormel_import.formats.column_names import column_for
from cormel_import.graph.schema import GraphSchema, StoredLabel
from cormel_import.neo4j.bolt.stored_schema import LabelOrType, StoredGraph
from cormel_import.sources.tables.inference.load_record import SourceRecord
from cormel_import.sources.tables.mapping.model import EndSpec, TableMapping
from cormel_import.sources.tables.transform.prescan import NamesByRule
from cormel_import.sources.tables.transform.rules import NodeRule


class SourceChanges(NamedTuple):
    """Holds how a source's files differ from its load record."""

    dropped_columns: Sequence[str]
    new_columns: Sequence[str]
    # The further labels that its columns give for the first time.
    new_labels: Sequence[str]

    @classmethod
    def between(cls, earlier: SourceRecord, today: SourceRecord) -> Self:
        """Compare the stored record with one of just today's files."""
        return cls(
            [column for column in earlier.columns if column not in today.columns],
            [column for column in today.columns if column not in earlier.columns],
            [label for label in today.extra_labels if label not in earlier.extra_labels],
        )


def describe_given_labels(
    schema: GraphSchema,
    rules: list[NodeRule],
    names: NamesByRule,
    changes: Mapping[str, SourceChanges],
    stored: StoredGraph,
) -> dict[str, OwnedLabel]:
    """Return the labels that node entries give. `changes` has those of each source."""
    rules_by_label = defaultdict(list)
    for rule in rules:
        for name in names[rule.number].primary:
            rules_by_label[name].append(rule)
    return {
        name: _describe_label(schema, name, label_rules, names, changes, stored)
        for name, label_rules in rules_by_label.items()
    }


def _describe_label(
    schema: GraphSchema,
    name: str,
    rules: list[NodeRule],
    names: NamesByRule,
    changes: Mapping[str, SourceChanges],
    stored: StoredGraph,
) -> OwnedLabel:
    """Describe one label. A property or an extra label is new only if it is so in every rule."""
    owner = LabelOrType(name, is_label=True)
    dtypes: dict[str, Any] = {}
    extra_labels: dict[str, None] = {}
    known_columns = set(schema.labels[name].key)
    known_labels = set()
    for rule in rules:
        source = changes[rule.entry.source]
        if rule.entry.properties is not None:
            # The mapping names the properties, so other columns may come and go.
            source = source._replace(dropped_columns=(), new_columns=())
        for column in source.dropped_columns:
            stored_column = stored.match_column([owner], column)
            dtypes.setdefault(stored_column, pl.Null)
            known_columns.add(stored_column)
        for column, output in rule.properties.items():
            dtypes[column] = schema.labels[name].dtypes[column]
            if set(output.columns).isdisjoint(source.new_columns):
                known_columns.add(column)
        extra_labels |= dict.fromkeys(names[rule.number].extra)
        known_labels |= set(names[rule.number].extra) - set(source.new_labels)
    extra_labels.pop(name, None)
    new_columns = (column for column in dtypes if column not in known_columns)
    new_labels = (label for label in extra_labels if label not in known_labels)
    return OwnedLabel(
        dtypes,
        tuple(extra_labels),
        new_columns=tuple(column for column in new_columns if stored.types_of(owner, column)),
        new_labels=tuple(label for label in new_labels if stored.has_any(LabelOrType(label, True))),
    )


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
