"""Read today's tables as a first load would, and find what the mapping owns in the database.

A sync takes no types, formats or row numbers from earlier loads. Their record only tells it which
labels, types and columns the tables used to give, since it must remove those.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import ClassVar

from cormel_import.engine.keyed.ownership import OwnedLabel, Ownership
from cormel_import.graph.schema import GraphSchema, StoredLabel
from cormel_import.neo4j.bolt.stored_schema import StoredGraph
from cormel_import.sources.tables.inference.column_types import ChosenFormats
from cormel_import.sources.tables.inference.history import History
from cormel_import.sources.tables.inference.load_record import SourceRecord
from cormel_import.sources.tables.inference.row_numbers import RowOrigin, assign_row_numbers
from cormel_import.sources.tables.inference.scan import FormatsByColumn, ScannedTable
from cormel_import.sources.tables.sync import notes, owned_labels, takeovers
from cormel_import.sources.tables.sync.earlier_names import (
    add_retired_names,
    forget_removed_names,
    owners_of,
)
from cormel_import.sources.tables.sync.source_checks import check_is_whole, check_key
from cormel_import.sources.tables.transform.append_types import TypeAdapter
from cormel_import.sources.tables.transform.prescan import NamesByRule
from cormel_import.sources.tables.transform.rules import NodeRule, Rule


@dataclass
class SyncHistory(History):
    """Holds the earlier loads for a sync, which calls its methods in the order of `History`.

    A source has up to three records. `records` has the stored one. `_todays_records` describes just
    today's files. `_updated_records` has the names of both, and is stored while the sync writes, so
    that a run that is cut short still knows what to remove.
    """

    # The record of a source of another name may be another mapping's, whose data must stay.
    follows_renames: ClassVar[bool] = False
    skips_empty_files: ClassVar[bool] = False

    stored: StoredGraph
    # The labels that `missing: create` alone makes, and those that the mapping's entries give.
    _labels_made_by_ends: set[str] = field(default_factory=set)
    _given_labels: set[str] = field(default_factory=set)
    _source_changes: dict[str, owned_labels.SourceChanges] = field(default_factory=dict)
    _todays_records: dict[str, SourceRecord] = field(default_factory=dict)
    _takeovers: list[takeovers.Takeover] = field(default_factory=list)
    _ownership: Ownership = field(default_factory=lambda: Ownership({}))

    @property
    def stored_labels(self) -> dict[str, StoredLabel]:
        """Return the stored labels of others that ends refer to."""
        named = {end.label for end in owned_labels.ends_of(self.mapping)}
        # A value alone finds one of the mapping's own nodes, if it makes any.
        takes_any = None in named and not self.mapping.nodes
        owned = self._given_labels | self._labels_made_by_ends
        return {
            name: label
            for name, label in self.stored.labels.items()
            if (takes_any or name in named) and name not in owned
        }

    @property
    def earlier_formats(self) -> dict[str, FormatsByColumn]:
        """Return the names of each source's earlier columns, with no formats."""
        return {name: {c: {} for c in record.columns} for name, record in self.records.items()}

    def adapt_table(self, table: ScannedTable, origin: RowOrigin) -> ScannedTable:
        """Return the table with only today's columns, and its rows numbered from the start."""
        name = table.source.name
        table, files = assign_row_numbers(table.without_earlier_fields(), [], origin, all_new=False)
        self._updated_records[name] = SourceRecord(name, [], numbered_files=files)
        return table

    def adapt_rules(
        self, rules: list[Rule], names: NamesByRule, tables: dict[str, ScannedTable]
    ) -> tuple[list[Rule], NamesByRule]:
        """Return the rules with the stored property names, and with their retired names too.

        Raise if a source looks like a failed export.
        """
        all_names = add_retired_names(rules, names, self.records, self.stored)
        for name, table in tables.items():
            table_rules = [rule for rule in rules if rule.entry.source == name]
            owners = (owner for rule in table_rules for owner in owners_of(rule, all_names))
            check_is_whole(table, has_stored_data=any(map(self.stored.has_any, owners)))
            self._update_records(table, table_rules, names, all_names)
        self._find_label_names(rules, all_names)
        adapter = TypeAdapter(self.stored, all_names)
        for rule in rules:
            table = tables[rule.entry.source]
            if isinstance(rule, NodeRule):
                check_key(rule, table, self.records.get(rule.entry.source))
            else:
                adapter.check_created_keys(rule, table, self.stored_labels, has_record=True)
        return [adapter.use_stored_names(rule) for rule in rules], all_names

    def find_ownership(
        self,
        schema: GraphSchema,
        rules: list[Rule],
        names: NamesByRule,
        tables: dict[str, ScannedTable],
    ) -> Ownership:
        """Return the labels that the mapping makes, with the properties that it gives them."""
        labels = {
            name: OwnedLabel(schema.labels[name].key, is_made_by_ends=True)
            for name in sorted(self._labels_made_by_ends)
        }
        node_rules = [rule for rule in rules if isinstance(rule, NodeRule)]
        labels |= owned_labels.describe_given_labels(
            schema, node_rules, names, self._source_changes, self.stored
        )
        self.notices += notes.describe_removals(labels, self.stored)
        for rule in rules:
            table = tables[rule.entry.source]
            for change in notes.find_type_changes(schema, rule, names, table, self.stored):
                self.notices.append(change.note)
                if isinstance(rule, NodeRule) and change.column in rule.key:
                    label = change.owner.name
                    labels[label] = replace(labels[label], has_retyped_key=True)
        self._takeovers = [
            *takeovers.find_other_scopes(rules, names, self.other_records, self.stored),
            *takeovers.find_unloaded_labels(rules, names, self._saved_records, self.stored),
        ]
        refusals = dict.fromkeys(takeover.refusal for takeover in self._takeovers)
        self._ownership = Ownership(labels, takeovers=tuple(refusals))
        return self._ownership

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record the earlier names beside today's until the block has removed them for good."""
        self.other_records = [
            takeovers.without_scopes_of(record, self._takeovers) for record in self.other_records
        ]
        with super().recording():
            yield
        has_rejects = self._ownership.rejected_nodes or self._ownership.rejected_relationships
        if has_rejects and self._updated_records != self._todays_records:
            # What a rejected row keeps may have one of the earlier names.
            synced = StoredGraph(self.stored.session)
            self._updated_records = {
                name: forget_removed_names(record, self._todays_records[name], synced)
                for name, record in self._updated_records.items()
            }
        else:
            self._updated_records = self._todays_records
        self._save_record()

    def _find_label_names(self, rules: list[Rule], names: NamesByRule) -> None:
        """Fill `_given_labels` and `_labels_made_by_ends`."""
        for rule in rules:
            if isinstance(rule, NodeRule):
                self._given_labels.update(*names[rule.number])
        given_by_others = {label for record in self.other_records for label in record.labels}
        self._labels_made_by_ends = owned_labels.find_labels_made_by_ends(
            self.mapping, self._given_labels | given_by_others, self.stored.labels
        )

    def _update_records(
        self, table: ScannedTable, rules: list[Rule], names: NamesByRule, all_names: NamesByRule
    ) -> None:
        """Make a source's two records: of today alone, and of all that may still be stored."""
        source = table.source.name
        today = self._extend_record(self._updated_records[source], table, rules, names)
        self._todays_records[source] = today
        changes = owned_labels.SourceChanges.between(self.records.get(source, today), today)
        self._source_changes[source] = changes
        dropped = dict.fromkeys(changes.dropped_columns, ChosenFormats())
        with_dropped = replace(today, columns=today.columns | dropped)
        self._updated_records[source] = self._extend_record(with_dropped, table, rules, all_names)
