"""Find stored data that a sync would take for its own, although the load record says otherwise."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from cormel_import.formats.column_names import column_for
from cormel_import.neo4j.bolt.stored_schema import LabelOrType, StoredGraph
from cormel_import.sources.tables.inference.load_record import SourceRecord, entry_name
from cormel_import.sources.tables.sync.earlier_names import owners_of
from cormel_import.sources.tables.transform.prescan import NamesByRule
from cormel_import.sources.tables.transform.rules import NodeRule, Rule


class Takeover(NamedTuple):
    """Represents a label or type that has others' data, with the refusal that says so."""

    owner: LabelOrType
    refusal: str


def find_other_scopes(
    rules: list[Rule], names: NamesByRule, others: list[SourceRecord], stored: StoredGraph
) -> Iterator[Takeover]:
    """Yield the labels and types that another mapping has divided by other scope properties."""
    for rule in rules:
        for owner in owners_of(rule, names):
            for record in others:
                stamps = record.scopes.get(entry_name(*owner), [])
                if set(stamps) == rule.entry.scope.keys():
                    continue
                if any(stored.types_of(owner, column_for(stamp)) for stamp in stamps):
                    yield Takeover(
                        owner,
                        f"{owner.name} was loaded with a `scope` on {', '.join(stamps)}, and this "
                        "sync would treat every such scope as its own. Give its entry a `scope` on "
                        "the same properties or, to take them all over, pass --detach.",
                    )


def find_unloaded_labels(
    rules: list[Rule], names: NamesByRule, records: list[SourceRecord], stored: StoredGraph
) -> Iterator[Takeover]:
    """Yield the labels that a column gives today, and whose nodes no recorded load has made."""
    recorded = {label for record in records for label in record.labels}
    for rule in rules:
        if not isinstance(rule, NodeRule) or isinstance(rule.name, str) or rule.entry.scope:
            continue
        for owner in owners_of(rule, names):
            if records and owner.name not in recorded and stored.has_any(owner):
                yield Takeover(
                    owner,
                    f"A row of {rule.entry.source} gives the label {owner.name}, whose stored "
                    "nodes come from no mapping. Leave such rows out with `where` or, to take the "
                    "label over and delete the nodes that no row has, pass --detach.",
                )


def without_scopes_of(record: SourceRecord, takeovers: list[Takeover]) -> SourceRecord:
    """Return another mapping's record as it is to be once these have been taken over."""
    taken = {entry_name(*takeover.owner) for takeover in takeovers}
    scopes = {name: stamps for name, stamps in record.scopes.items() if name not in taken}
    return replace(record, scopes=scopes)
