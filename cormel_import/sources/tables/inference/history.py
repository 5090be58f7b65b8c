"""Keep an append consistent with the loads before it, and record it for the loads after it.

An append must give the graph that one load of all the files would give, or stop before it writes.
What earlier loads did is known from the database's schema and from its *load record*.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import polars as pl

from cormel_import.engine.keyed.ownership import Ownership
from cormel_import.formats.column_names import column_for
from cormel_import.graph.schema import GraphSchema, StoredLabel
from cormel_import.neo4j.bolt.load_record import read_load_record, write_load_record
from cormel_import.neo4j.bolt.stored_schema import LabelOrType, StoredGraph
from cormel_import.sources.tables.inference import load_record
from cormel_import.sources.tables.inference.conventions import DATE_ORDERS, Observation
from cormel_import.sources.tables.inference.load_record import SourceRecord
from cormel_import.sources.tables.inference.row_numbers import RowOrigin, assign_row_numbers
from cormel_import.sources.tables.inference.scan import FormatsByColumn, ScannedTable
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.model import TableMapping
from cormel_import.sources.tables.transform.append_types import TypeAdapter, changed_format_error
from cormel_import.sources.tables.transform.prescan import NamesByRule
from cormel_import.sources.tables.transform.rules import (
    NodeRule,
    Rule,
    expressions_of,
    used_columns,
)

# Values in these formats print just as they were written, so reading them as text changes nothing.
CANONICAL_FORMATS = ("short", "integer", "date")


@dataclass
class History:
    """Holds the earlier loads into a database, and the load record that this run will leave.

    A run calls `adapt_table` for each table, then `adapt_rules`, and then `find_ownership`. It
    writes to a running database within `recording`. This is an append's; a sync has a subclass.
    """

    # Whether a source may take the record of one with another name and the same entries.
    follows_renames: ClassVar[bool] = True
    # Whether a file without a byte is skipped beside others, even if the source has no `min_rows`.
    skips_empty_files: ClassVar[bool] = True

    mapping: TableMapping
    # The database that is appended to, or None for a new one.
    stored: StoredGraph | None
    # Whether the user says that no row has been loaded before.
    all_new: bool = False
    # The stored records of this mapping's sources by name, and those of other mappings.
    records: dict[str, SourceRecord] = field(default_factory=dict)
    other_records: list[SourceRecord] = field(default_factory=list)
    # The notes for the user.
    notices: list[str] = field(default_factory=list)
    # All the records that the database has, and this run's.
    _saved_records: list[SourceRecord] = field(default_factory=list)
    _updated_records: dict[str, SourceRecord] = field(default_factory=dict)
    # The stored integer properties that must become floats.
    _properties_to_widen: list[tuple[LabelOrType, str]] = field(default_factory=list)

    @classmethod
    def read(
        cls, mapping: TableMapping, stored: StoredGraph | None = None, all_new: bool = False
    ) -> Self:
        """Read the database's load record, less the sources whose data has been deleted."""
        if stored is None:
            return cls(mapping, None, all_new)
        recorded = load_record.from_json(read_load_record(stored.session))
        live = [record for record in recorded if any(map(stored.has_any, _owners(record)))]
        records = load_record.match_records(mapping, live, cls.follows_renames)
        other_records = [record for record in live if record not in records.values()]
        return cls(mapping, stored, all_new, records, other_records, _saved_records=recorded)

    @property
    def stored_labels(self) -> dict[str, StoredLabel]:
        """Return the stored labels that have nodes and a key."""
        return self.stored.labels if self.stored else {}

    @property
    def earlier_formats(self) -> dict[str, FormatsByColumn]:
        """Return, for each source, the formats by which earlier loads read its columns."""
        return {name: record.columns for name, record in self.records.items()}

    def adapt_table(self, table: ScannedTable, origin: RowOrigin) -> ScannedTable:
        """Return the table with its row numbers continuing from those of earlier loads."""
        name = table.source.name
        earlier = self.records.get(name, SourceRecord(name, []))
        table, files = assign_row_numbers(table, earlier.numbered_files, origin, self.all_new)
        if earlier.name != name:
            # The record may be another mapping's. A later sync must not find its names in this one.
            today = table.without_earlier_fields().columns
            columns = {c: formats for c, formats in earlier.columns.items() if c in today}
            earlier = SourceRecord(name, [], columns=columns)
        self._updated_records[name] = replace(earlier, numbered_files=files)
        return table

    def adapt_rules(
        self, rules: list[Rule], names: NamesByRule, tables: dict[str, ScannedTable]
    ) -> tuple[list[Rule], NamesByRule]:
        """Return the rules, adapted to the stored names and types, and the names that they give."""
        for name, table in tables.items():
            table_rules = [rule for rule in rules if rule.entry.source == name]
            if name in self.records:
                _check_earlier_formats(table, self.records[name].columns, table_rules)
            record = self._extend_record(self._updated_records[name], table, table_rules, names)
            self._updated_records[name] = record
            earlier = self.records.get(name, record)
            if earlier.name != name and not record.covers(earlier):
                self.other_records.append(earlier)
        if self.stored is None:
            return rules, names
        adapter = TypeAdapter(self.stored, names)
        adapted = []
        for rule in rules:
            table = tables[rule.entry.source]
            self._check_row_numbers(rule, table, names)
            adapted.append(adapter.adapt_rule(rule, table, rule.entry.source in self.records))
        self._properties_to_widen = list(adapter.properties_to_widen)
        return adapted, names

    def find_ownership(
        self,
        schema: GraphSchema,
        rules: list[Rule],
        names: NamesByRule,
        tables: dict[str, ScannedTable],
    ) -> Ownership | None:
        """Return what the run may update and delete. A load and an append own nothing."""
        return None

    def new_load_record(self) -> dict[str, Any]:
        """Return, as JSON, the load record that the database is to have after this run."""
        return load_record.to_json([*self.other_records, *self._updated_records.values()])

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Save the record and widen the stored types, before the block writes the graph."""
        self._save_record()
        for owner, name in self._properties_to_widen:
            assert self.stored
            self.stored.convert_to_floats(owner, name)
        yield

    def _save_record(self) -> None:
        """Write the load record, unless the database has the same sources' records in any order."""
        records = [*self.other_records, *self._updated_records.values()]
        is_saved = len(records) == len(self._saved_records) and all(
            record in self._saved_records for record in records
        )
        if self.stored and not is_saved:
            write_load_record(self.stored.session, self.new_load_record())
            self._saved_records = records

    def _extend_record(
        self, record: SourceRecord, table: ScannedTable, rules: list[Rule], names: NamesByRule
    ) -> SourceRecord:
        """Return a source's record with this run's formats, labels and types added."""
        columns = dict(record.columns)
        for name, chosen in table.without_earlier_fields().chosen_formats.items():
            is_text = table.columns[name].dtype == pl.String
            columns[name] = columns.get(name, {}) | (chosen if is_text else {})
        # A label or type that only an entry's own name gave is forgotten with that entry.
        labels = set(load_record.names_from_columns(record, are_labels=True))
        types = set(load_record.names_from_columns(record, are_labels=False))
        extra_labels = set(record.extra_labels)
        scopes = {}
        for rule in rules:
            for name in names[rule.number].primary if rule.entry.scope else ():
                written = load_record.entry_name(name, isinstance(rule, NodeRule))
                scopes[written] = list(rule.entry.scope)
            if isinstance(rule, NodeRule):
                labels.update(names[rule.number].primary)
                fixed = {name for name in rule.extra_labels if isinstance(name, str)}
                extra_labels.update(set(names[rule.number].extra) - fixed)
            else:
                types.update(names[rule.number].primary)
        return replace(
            record,
            entries=load_record.entry_names(self.mapping, table.source.name),
            labels=sorted(labels),
            types=sorted(types),
            columns=columns,
            extra_labels=sorted(extra_labels),
            scopes=scopes,
        )

    def _check_row_numbers(self, rule: Rule, table: ScannedTable, names: NamesByRule) -> None:
        """Raise if, for lack of a record, rows numbered from 1 would overwrite stored nodes."""
        source = table.source
        if not (self.stored and source.row_number and isinstance(rule, NodeRule)):
            return
        is_recorded = source.name in self.records and self.records[source.name].numbered_files
        key_columns = [column for name in rule.key for column in rule.properties[name].columns]
        if is_recorded or source.first_row or key_columns != [column_for(source.row_number)]:
            return
        for label in names[rule.number].primary:
            if highest := self.stored.highest_integer(LabelOrType(label, True), rule.key[0]):
                raise MappingError(
                    (*source.location, "row_number"),
                    f"{label} has nodes up to the number {highest:,}, and the database has no "
                    "record of which files they came from. Nothing was written. If these rows are "
                    f"new, give the source `first_row: {highest + 1}`. If they start with the "
                    "stored rows again, give it `first_row: 1`",
                )


def _owners(record: SourceRecord) -> list[LabelOrType]:
    """Return the labels and the relationship types that a source has filled."""
    labels = [LabelOrType(name, True) for name in record.labels]
    types = [LabelOrType(name, False) for name in record.types]
    return labels + types


def _check_earlier_formats(
    table: ScannedTable, recorded: FormatsByColumn, rules: list[Rule]
) -> None:
    """Raise if this run's files show that the stored values of a column were misread."""
    used = used_columns(rules)
    expressions = (expression for rule in rules for expression in expressions_of(rule))
    used_in_sql = {
        column for expression in expressions if expression.sql for column in expression.columns
    }
    for column, column_type in table.columns.items():
        # A column that is now empty, or has a type in its files, says nothing about earlier text.
        if column not in used or column_type.dtype != pl.String:
            continue
        for observation, old_format in recorded.get(column, {}).items():
            new_format = table.chosen_formats[column].get(observation, old_format)
            if new_format is None:
                # If a stored property would now be text, `TypeAdapter` finds that by its type.
                is_changed = column in used_in_sql and old_format not in (None, *CANONICAL_FORMATS)
            else:
                is_changed = _convention(observation, old_format) != _convention(
                    observation, new_format
                )
            if is_changed:
                raise changed_format_error(table.source, column, old_format, new_format)


def _convention(observation: Observation, value_format: str | None) -> str | None:
    """Name what decides the values that a format gives: a date order, "comma" or "plain"."""
    if value_format is None:
        return None
    if value_format.startswith("comma") and "short" not in observation.formats:
        return "comma"
    return next((order for order in DATE_ORDERS if value_format.startswith(order)), "plain")
