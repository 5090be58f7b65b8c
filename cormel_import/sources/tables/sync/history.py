"""Read today's tables as a first load would, and find what the mapping owns in the database.

A sync takes no types, formats or row numbers from earlier loads. Their record only tells it which
labels, types and columns the tables used to give, since it must remove those.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import polars as pl

from cormel_import.engine.keyed.ownership import OwnedLabel, Ownership
from cormel_import.formats.column_names import column_for, name_of
from cormel_import.graph.schema import GraphSchema, StoredLabel
from cormel_import.neo4j.bolt.stored_schema import EMPTY_LIST, JSON_LIST, LabelOrType, StoredGraph
from cormel_import.sources.tables.inference import load_record
from cormel_import.sources.tables.inference.column_types import ChosenFormats
from cormel_import.sources.tables.inference.history import History
from cormel_import.sources.tables.inference.load_record import SourceRecord
from cormel_import.sources.tables.inference.row_numbers import RowOrigin, assign_row_numbers
from cormel_import.sources.tables.inference.scan import FormatsByColumn, ScannedTable
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.model import EndSpec
from cormel_import.sources.tables.sync.source_checks import check_is_whole
from cormel_import.sources.tables.transform.append_types import TypeAdapter, describe_type
from cormel_import.sources.tables.transform.prescan import NamesByRule, PossibleNames
from cormel_import.sources.tables.transform.rules import NodeRule, RelationshipRule, Rule

# The stored types that text may have.
_TEXT_TYPES = frozenset(["string", JSON_LIST, EMPTY_LIST])


@dataclass
class SyncHistory(History):
    """Serves as the `History` of a sync."""

    stored: StoredGraph
    # The labels that `missing: create` alone makes, and those that the mapping's entries give.
    _labels_made_by_ends: set[str] = field(default_factory=set)
    _given_labels: set[str] = field(default_factory=set)
    # By source, the columns that earlier loads had and today's files lack.
    _dropped_columns: dict[str, list[str]] = field(default_factory=dict)
    # The record of just today's tables, for when nothing of the earlier ones is left.
    _final_records: dict[str, SourceRecord] = field(default_factory=dict)
    _ownership: Ownership = field(default_factory=lambda: Ownership({}))

    @property
    def stored_labels(self) -> dict[str, StoredLabel]:
        """Return the stored labels of others that ends refer to."""
        named = {end.label for end in self._ends}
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

    def number_rows(self, table: ScannedTable, origin: RowOrigin) -> ScannedTable:
        """Return the table with its rows numbered from the start."""
        name = table.source.name
        table, files = assign_row_numbers(table, [], origin, all_new=False)
        self._updated_records[name] = SourceRecord(name, [], numbered_files=files)
        return table

    def adapt_rules(
        self, rules: list[Rule], names: NamesByRule, tables: dict[str, ScannedTable]
    ) -> tuple[list[Rule], NamesByRule]:
        """Return the rules with the stored property names, and with their earlier names too.

        Raise if a source looks like a failed export.
        """
        for entry in self.mapping.nodes:
            if entry.transient_id:
                raise MappingError(
                    (*entry.location, "id"),
                    "a sync finds nodes by their `key`, so this entry needs one in place of `id`",
                )
        all_names = {rule.number: self._with_earlier_names(rule, rules, names) for rule in rules}
        for name, table in tables.items():
            table_rules = [rule for rule in rules if rule.entry.source == name]
            owners = (owner for rule in table_rules for owner in _owners(rule, all_names))
            check_is_whole(table, has_stored_data=any(map(self.stored.has_any, owners)))
            self._update_records(table, table_rules, names, all_names)
        for rule in rules:
            if isinstance(rule, NodeRule):
                self._given_labels.update(*all_names[rule.number])
        self._labels_made_by_ends = set(self._find_labels_made_by_ends())
        adapter = TypeAdapter(self.stored, all_names)
        for rule in rules:
            if isinstance(rule, RelationshipRule):
                table = tables[rule.entry.source]
                adapter.check_created_keys(rule, table, self.stored_labels, has_record=True)
        return [adapter.use_stored_names(rule) for rule in rules], all_names

    def find_ownership(
        self, schema: GraphSchema, rules: list[Rule], names: NamesByRule
    ) -> Ownership:
        """Return the labels that the mapping makes, with the properties that it gives them."""
        labels = {
            name: OwnedLabel(schema.labels[name].key, is_made_by_ends=True)
            for name in sorted(self._labels_made_by_ends)
        }
        for rule in rules:
            if not isinstance(rule, NodeRule):
                continue
            primary, extra = names[rule.number]
            takes_every_column = rule.entry.properties is None
            dropped = self._dropped_columns[rule.entry.source] if takes_every_column else []
            for name in primary:
                earlier = labels.get(name, OwnedLabel({}))
                given = {column: schema.labels[name].dtypes[column] for column in rule.properties}
                dtypes = dict.fromkeys(dropped, pl.Null) | dict(earlier.dtypes) | given
                extra_labels = dict.fromkeys([*earlier.extra_labels, *extra])
                extra_labels.pop(name, None)
                labels[name] = OwnedLabel(dtypes, tuple(extra_labels))
        self._ownership = Ownership(labels)
        self.notices += self._describe_rewrites(schema)
        return self._ownership

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record the earlier names beside today's until the block has removed them for good."""
        with super().recording():
            yield
        # What a rejected row keeps may have one of the earlier names.
        if not (self._ownership.rejected_nodes or self._ownership.rejected_relationships):
            self._updated_records = self._final_records
            self._save_record()

    @property
    def _ends(self) -> list[EndSpec]:
        return [end for entry in self.mapping.relationships for end in (entry.start, entry.end)]

    def _with_earlier_names(
        self, rule: Rule, rules: list[Rule], names: NamesByRule
    ) -> PossibleNames:
        """Add the labels or types that a rule took from a column before, but not today."""
        primary, extra = names[rule.number]
        record = self.records.get(rule.entry.source)
        if record is None:
            return names[rule.number]
        is_label = isinstance(rule, NodeRule)
        alike = (other for other in rules if isinstance(other, NodeRule) == is_label)
        given_today = {name for other in alike for name in names[other.number].primary}

        def are_retired(earlier: list[str], today: set[str]) -> list[str]:
            absent = (name for name in earlier if name not in today)
            return [name for name in absent if self.stored.has_any(LabelOrType(name, is_label))]

        if not isinstance(rule.name, str):
            retired = are_retired(load_record.names_from_columns(record, is_label), given_today)
            primary = [*primary, *(name for name in retired if self._has_key_of(rule, name))]
        if not all(isinstance(name, str) for name in rule.names[1:]):
            extra = [*extra, *are_retired(record.extra_labels, {*given_today, *primary, *extra})]
        return PossibleNames(primary, extra)

    def _has_key_of(self, rule: Rule, name: str) -> bool:
        """Return False if a stored label has another key, and so comes from another entry."""
        if not isinstance(rule, NodeRule) or name not in self.stored.labels:
            return True
        return self.stored.labels[name].key in ([], rule.key)

    def _update_records(
        self, table: ScannedTable, rules: list[Rule], names: NamesByRule, all_names: NamesByRule
    ) -> None:
        """Make a source's two records: of today alone, and of all that may still be stored."""
        source = table.source.name
        self._update_record(table, rules, names)
        self._final_records[source] = self._updated_records[source]
        self._update_record(table, rules, all_names)
        earlier = self.records[source].columns if source in self.records else {}
        dropped = [column for column in earlier if column not in table.columns]
        self._dropped_columns[source] = dropped
        record = self._updated_records[source]
        columns = record.columns | dict.fromkeys(dropped, ChosenFormats())
        self._updated_records[source] = replace(record, columns=columns)

    def _find_labels_made_by_ends(self) -> Iterator[str]:
        """Yield the labels that ends define and create, and that no entry of any mapping gives."""
        others = {label for record in self.other_records for label in record.labels}
        creating = [entry for entry in self.mapping.relationships if entry.missing == "create"]
        for end in (end for entry in creating for end in (entry.start, entry.end)):
            if not (end.label and end.key_names) or end.label in others | self._given_labels:
                continue
            same_label = (other for other in self._ends if other.label == end.label)
            keys = [list(map(column_for, other.key_names or ())) for other in same_label]
            if end.label in self.stored.labels:
                keys.append(self.stored.labels[end.label].key)
            # An end that names other properties shows that these nodes have more than a key.
            if len({frozenset(key) for key in keys if key}) == 1:
                yield end.label

    def _describe_rewrites(self, schema: GraphSchema) -> Iterator[str]:
        """Yield a note for each property that all its nodes lose, or that becomes text in all."""
        owners = {
            LabelOrType(name, True): label.dtypes for name, label in self._ownership.labels.items()
        }
        owners |= {LabelOrType(name, False): kind.dtypes for name, kind in schema.types.items()}
        for owner, dtypes in owners.items():
            for column, stored_types in self.stored.sampled_types(owner).items() if dtypes else ():
                subject = f"{owner.name}.{name_of(column)}"
                if dtypes.get(column) == pl.Null:
                    yield f"{subject} is removed, since today's tables have no such column."
                elif dtypes.get(column) == pl.String and stored_types.isdisjoint(_TEXT_TYPES):
                    yield (
                        f"{subject} is stored as {describe_type(min(stored_types))}, and today's "
                        "values do not read as that, so they replace it. To reject the rows that "
                        "do not fit, give the source `types`."
                    )


def _owners(rule: Rule, names: NamesByRule) -> list[LabelOrType]:
    return [LabelOrType(name, isinstance(rule, NodeRule)) for name in names[rule.number].primary]
