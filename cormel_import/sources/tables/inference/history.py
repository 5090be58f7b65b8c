"""What a run knows of the loads before it, and what it leaves for the loads after it.

An append must give the graph that one load of all the files would give, or stop before it writes.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for
from cormel_import.graph.schema import StoredLabel
from cormel_import.neo4j.bolt.load_record import read_record, write_record
from cormel_import.neo4j.bolt.stored_schema import Owner, StoredGraph
from cormel_import.sources.tables.inference import load_record as record
from cormel_import.sources.tables.inference.column_types import Readings
from cormel_import.sources.tables.inference.conventions import ORDERS, Observation
from cormel_import.sources.tables.inference.load_record import SourceRecord
from cormel_import.sources.tables.inference.row_numbers import number_rows
from cormel_import.sources.tables.inference.scan import EarlierReadings, Table
from cormel_import.sources.tables.mapping.errors import Mistake
from cormel_import.sources.tables.mapping.model import TableMapping
from cormel_import.sources.tables.transform.prescan import Names
from cormel_import.sources.tables.transform.rules import NodeRule, Rule, columns_of, values_of
from cormel_import.sources.tables.transform.stored_types import TypeMatcher, misread_before

# Values with these spellings are written just as they were read, so text changes nothing in them.
_CANONICAL = ("short", "integer", "date")


@dataclass
class History:
    """`stored` is the database that is appended to, and None for a new one.

    `records` has the record of each source of the mapping, and `others` those of other mappings.
    """

    mapping: TableMapping
    stored: StoredGraph | None
    all_new: bool
    records: dict[str, SourceRecord] = field(default_factory=dict)
    others: list[SourceRecord] = field(default_factory=list)
    _updated: dict[str, SourceRecord] = field(default_factory=dict)
    _widenings: list[tuple[Owner, str]] = field(default_factory=list)

    @classmethod
    def read(cls, mapping: TableMapping, stored: StoredGraph | None, all_new: bool) -> "History":
        """Read the database's record. That of a source whose data has been deleted is dropped."""
        if stored is None:
            return cls(mapping, None, all_new)
        recorded = record.from_json(read_record(stored.session))
        live = [source for source in recorded if any(map(stored.has_any, _owners(source)))]
        records = record.records_for(mapping, live)
        others = [source for source in live if source not in records.values()]
        return cls(mapping, stored, all_new, records, others)

    @property
    def labels(self) -> dict[str, StoredLabel]:
        """Return the stored labels that have nodes and a key."""
        return self.stored.labels if self.stored else {}

    @property
    def readings(self) -> dict[str, EarlierReadings]:
        """Return how each source's columns were read before."""
        return {name: source.columns for name, source in self.records.items()}

    def numbered(self, table: Table, is_frame: bool) -> Table:
        """Return the table with its rows numbered on from the earlier ones."""
        name = table.source.name
        earlier = self.records.get(name, SourceRecord(name, []))
        table, files = number_rows(table, earlier.numbered, is_frame, self.all_new)
        self._updated[name] = replace(earlier, name=name, numbered=files)
        return table

    def fitted(self, rules: list[Rule], names: Names, tables: dict[str, Table]) -> list[Rule]:
        """Return the rules fitted to what is stored, or raise if they cannot be."""
        for name, table in tables.items():
            readers = [rule for rule in rules if rule.entry.source == name]
            if name in self.records:
                _check_readings(table, self.records[name].columns, readers)
            self._update_record(table, readers, names)
        if self.stored is None:
            return rules
        matcher = TypeMatcher(self.stored, names)
        fitted = []
        for rule in rules:
            table = tables[rule.entry.source]
            self._check_row_numbers(rule, table, names)
            fitted.append(matcher.matched(rule, table, rule.entry.source in self.records))
        self._widenings = list(matcher.widenings)
        return fitted

    def as_json(self) -> dict[str, Any]:
        """Return the record that the database is to have after this run."""
        return record.as_json([*self.others, *self._updated.values()])

    def prepare_append(self) -> None:
        """Make an append's first writes. Call it once nothing can stop the append any more."""
        if self.stored:
            write_record(self.stored.session, self.as_json())
            for owner, name in self._widenings:
                self.stored.make_floats(owner, name)

    def _update_record(self, table: Table, rules: list[Rule], names: Names) -> None:
        earlier = self._updated[table.source.name]
        columns = dict(earlier.columns)
        for name, readings in table.readings.items():
            is_text = table.columns[name].dtype == pl.String
            columns[name] = columns.get(name, {}) | (readings if is_text else {})
        labels = set(earlier.labels)
        types = set(earlier.types)
        for rule in rules:
            (labels if isinstance(rule, NodeRule) else types).update(names[rule.number][0])
        entries = record.entries_reading(self.mapping, table.source.name)
        self._updated[table.source.name] = replace(
            earlier, entries=entries, labels=sorted(labels), types=sorted(types), columns=columns
        )

    def _check_row_numbers(self, rule: Rule, table: Table, names: Names) -> None:
        """Without a record, rows that are numbered from 1 again would overwrite stored nodes."""
        source = table.source
        is_recorded = source.name in self.records and self.records[source.name].numbered
        if not (self.stored and source.row_number and isinstance(rule, NodeRule)):
            return
        key_columns = [column for name in rule.key for column in rule.properties[name].columns]
        if is_recorded or source.first_row or key_columns != [column_for(source.row_number)]:
            return
        for label in names[rule.number][0]:
            if highest := self.stored.highest_integer(Owner(label, True), rule.key[0]):
                raise Mistake(
                    (*source.at, "row_number"),
                    f"{label} has nodes up to the number {highest:,}, and the database has no "
                    "record of which files they came from. Nothing was written. If these rows are "
                    f"new, give the source `first_row: {highest + 1}`. If they start with the "
                    "stored rows again, give it `first_row: 1`",
                )


def _owners(source: SourceRecord) -> list[Owner]:
    return [
        *(Owner(name, True) for name in source.labels),
        *(Owner(name, False) for name in source.types),
    ]


def _check_readings(table: Table, recorded: dict[str, Readings], rules: list[Rule]) -> None:
    """Stop if today's files show that the stored values of a column were misread."""
    used = {column for rule in rules for column in columns_of(rule)}
    computed = {
        c for rule in rules for value in values_of(rule) if value.sql for c in value.columns
    }
    # A column that is empty today, or has a type in its files, says nothing about earlier text.
    texts = (name for name, column in table.columns.items() if column.dtype == pl.String)
    for column in filter(used.__contains__, texts):
        for observation, before in recorded.get(column, {}).items():
            now = table.readings[column].get(observation, before)
            if now is None:
                # A stored property that would now be text is found by its type.
                is_changed = column in computed and before not in (None, *_CANONICAL)
            else:
                is_changed = _convention(observation, before) != _convention(observation, now)
            if is_changed:
                raise misread_before(table.source, column, before, now)


def _convention(observation: Observation, spelling: str | None) -> str | None:
    """Name what decides the values that a spelling gives, whatever their type."""
    if spelling is None:
        return None
    if spelling.startswith("comma") and "short" not in observation.spellings:
        return "comma"
    return next((order for order in ORDERS if spelling.startswith(order)), "plain")
