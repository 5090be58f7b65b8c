"""Find the labels and types that columns gave on earlier days, and give no more.

A sync must remove these *retired* names, although nothing in today's tables mentions them.
"""

from collections.abc import Mapping
from dataclasses import replace

from cormel_import.neo4j.bolt.stored_schema import LabelOrType, StoredGraph
from cormel_import.sources.tables.inference.load_record import SourceRecord, names_from_columns
from cormel_import.sources.tables.transform.prescan import NamesByRule, PossibleNames
from cormel_import.sources.tables.transform.rules import NodeRule, Rule


def add_retired_names(
    rules: list[Rule], names: NamesByRule, records: Mapping[str, SourceRecord], stored: StoredGraph
) -> NamesByRule:
    """Return each rule's names of today, followed by those of its retired ones that are stored."""
    given_today = {owner for rule in rules for owner in owners_of(rule, names)}
    all_names = dict(names)
    for rule in rules:
        record = records.get(rule.entry.source)
        if record is None:
            continue
        is_label = isinstance(rule, NodeRule)
        primary, extra = map(list, names[rule.number])
        if not isinstance(rule.name, str):
            for name in names_from_columns(record, is_label):
                owner = LabelOrType(name, is_label)
                is_retired = owner not in given_today and stored.has_any(owner)
                if is_retired and _has_same_key(rule, name, stored):
                    primary.append(name)
        if not all(isinstance(name, str) for name in rule.names[1:]):
            for name in record.extra_labels:
                owner = LabelOrType(name, is_label=True)
                is_retired = owner not in given_today and stored.has_any(owner)
                if is_retired and name not in (*primary, *extra):
                    extra.append(name)
        all_names[rule.number] = PossibleNames(primary, extra)
    return all_names


def forget_removed_names(
    record: SourceRecord, today: SourceRecord, stored: StoredGraph
) -> SourceRecord:
    """Return a record with only the names that today's files or the database still have."""

    def still_used(names: list[str], todays: list[str], is_label: bool) -> list[str]:
        return [n for n in names if n in todays or stored.has_any(LabelOrType(n, is_label))]

    labels = [LabelOrType(name, is_label=True) for name in record.labels]

    def is_stored(column: str) -> bool:
        return any(stored.types_of(label, stored.match_column([label], column)) for label in labels)

    return replace(
        record,
        labels=still_used(record.labels, today.labels, is_label=True),
        types=still_used(record.types, today.types, is_label=False),
        extra_labels=still_used(record.extra_labels, today.extra_labels, is_label=True),
        columns={
            column: formats
            for column, formats in record.columns.items()
            if column in today.columns or is_stored(column)
        },
    )


def owners_of(rule: Rule, names: NamesByRule) -> list[LabelOrType]:
    """Return the primary labels, or the types, that a rule gives."""
    return [LabelOrType(name, isinstance(rule, NodeRule)) for name in names[rule.number].primary]


def _has_same_key(rule: Rule, name: str, stored: StoredGraph) -> bool:
    """Return False if a stored label has another key, and so comes from another entry."""
    if not isinstance(rule, NodeRule) or name not in stored.labels:
        return True
    return stored.labels[name].key in ([], rule.key)
