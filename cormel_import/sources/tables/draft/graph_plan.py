"""Decide what each table of a draft becomes: nodes with a label and a key, or relationships.

A table whose rows connect two others is a *join table*, and an *edge list* is one whose columns
are called like `source` and `target`. Both become relationships. Every other table becomes nodes.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from cormel_import.formats.column_names import name_of
from cormel_import.sources.tables.draft import importer_headers, naming
from cormel_import.sources.tables.draft.discovered_tables import DiscoveredTables
from cormel_import.sources.tables.draft.foreign_keys import ForeignKeyGuess, guess_foreign_keys
from cormel_import.sources.tables.draft.importer_headers import (
    ITEM_SEPARATOR,
    LABEL_OR_TYPE_COLUMNS,
)
from cormel_import.sources.tables.draft.key_inference import KeyGuess, guess_key
from cormel_import.sources.tables.draft.labels import LabelChoice, choose_labels, split_labels
from cormel_import.sources.tables.draft.profiles import TableProfile

# In place of a target table: for an end that may be a node of any table, and for an end of a lone
# edge list, whose nodes have no table at all.
ANY_TABLE = "any table"
NO_TABLE = ""

_ROW_NUMBER = "row"


class JoinEnds(NamedTuple):
    """Holds the two ends of a table whose rows are relationships."""

    start: ForeignKeyGuess
    end: ForeignKeyGuess


@dataclass
class GraphPlan:
    """Holds all that is guessed about the tables. Every dictionary goes by a table's name."""

    profiles: dict[str, TableProfile]
    keys: dict[str, KeyGuess]
    foreign_keys: dict[str, list[ForeignKeyGuess]]
    # What an import folder declares, as `DiscoveredTables` has it.
    declared_names: dict[str, list[str]]
    array_delimiters: dict[str, str]
    # A table is in `joins` if it becomes relationships, and in `labels` if it becomes nodes.
    joins: dict[str, JoinEnds] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    # For the node tables that have a column of labels.
    label_choices: dict[str, LabelChoice] = field(default_factory=dict)
    # For the node tables without a key, the name of the column that numbers their rows.
    row_number_columns: dict[str, str] = field(default_factory=dict)

    def columns(self, table: str) -> list[str]:
        """Return the names of a table's columns, less those that its header says to ignore."""
        names = map(name_of, self.profiles[table].table.columns)
        return [name for name in names if not importer_headers.is_ignored(name)]

    def label_or_type_column(self, table: str) -> str | None:
        """Return the column that gives each row's label or type, if the table has one."""
        return next((name for name in self.columns(table) if name in LABEL_OR_TYPE_COLUMNS), None)

    def array_delimiter(self, table: str) -> str:
        """Return what separates the labels in a cell of a table."""
        return self.array_delimiters.get(table, ITEM_SEPARATOR)

    def id_space(self, table: str) -> str | None:
        """Return the id space that a table's header declares for its nodes, if it declares one."""
        id_field = importer_headers.find_field(self.columns(table), "id")
        return id_field.id_space if id_field else None


def guess_keys(profiles: dict[str, TableProfile], discovered: DiscoveredTables) -> GraphPlan:
    """Start a plan with each table's key and foreign keys."""
    declared = discovered.declared_keys
    keys = {}
    for name, profile in profiles.items():
        other_tables = [other for other in profiles if other != name]
        if key := guess_key(profile, declared.get(name), other_tables):
            keys[name] = key
    foreign_keys = {
        name: guess_foreign_keys(profile, declared.get(name), profiles, keys)
        for name, profile in profiles.items()
    }
    return GraphPlan(
        profiles, keys, foreign_keys, discovered.declared_names, discovered.array_delimiters
    )


def assign_roles(plan: GraphPlan) -> None:
    """Complete a plan: find its join tables, and give every other table a label and a key."""
    for table in plan.profiles:
        if ends := _declared_ends(plan, table) or _guess_ends(plan, table):
            plan.joins[table] = ends
    label_columns = {}
    for table in plan.profiles:
        if table in plan.joins:
            continue
        label = naming.label_for(table)
        if declared := plan.declared_names.get(table):
            label = declared[0]
        elif label in plan.labels.values():
            label = f"{label}{len(plan.labels) + 1}"
        plan.labels[table] = label
        if table not in plan.keys:
            _key_by_row_number(plan, table)
        if (column := plan.label_or_type_column(table)) and declared:
            plan.label_choices[table] = LabelChoice(label, has_label_lists=True)
        elif column:
            label_columns[table] = column
    label_lists = {
        table: [
            split_labels(cell, plan.array_delimiter(table))
            for cell in sorted(plan.profiles[table].label_cells)
        ]
        for table in label_columns
    }
    plan.label_choices |= choose_labels(label_columns, label_lists, plan.labels)


def _key_by_row_number(plan: GraphPlan, table: str) -> None:
    clashes = sum(name.casefold().startswith(_ROW_NUMBER) for name in plan.columns(table))
    column = _ROW_NUMBER + "_" * clashes
    plan.row_number_columns[table] = column
    reason = "no columns tell its rows apart, so they are numbered"
    plan.keys[table] = KeyGuess([column], "possible", reason)


def _declared_ends(plan: GraphPlan, table: str) -> JoinEnds | None:
    """Return the ends that a header declares with :START_ID and :END_ID."""
    ends = []
    for role in ("start_id", "end_id"):
        end_field = importer_headers.find_field(plan.columns(table), role)
        if not end_field:
            return None
        candidates = [other for other in plan.keys if plan.id_space(other) == end_field.id_space]
        if not candidates:
            return None
        columns = [end_field.column]
        with_matches = [
            other
            for other in candidates
            if plan.profiles[table].matching_share(
                columns, plan.profiles[other], plan.keys[other].columns
            )
        ]
        targets = with_matches or candidates
        # Several tables of an import folder may have one label.
        kinds = {(plan.declared_names.get(other) or [other])[0] for other in targets}
        target = targets[0] if len(kinds) == 1 else ANY_TABLE
        ends.append(ForeignKeyGuess(columns, target, "declared", "the header says so"))
    return JoinEnds(*ends)


def _guess_ends(plan: GraphPlan, table: str) -> JoinEnds | None:
    """Return the ends of a join table or an edge list, or None if the table is neither."""
    # Nothing can refer to a relationship.
    for other in plan.profiles:
        if other != table and any(
            key.target == table for key in _trusted_foreign_keys(plan, other)
        ):
            return None
    profile = plan.profiles[table]
    start_column = _first_column_of_side(profile, "start")
    end_column = _first_column_of_side(profile, "end")
    foreign_keys = _trusted_foreign_keys(plan, table)
    if len(foreign_keys) == 2 and all(key.target != table for key in foreign_keys):
        start, end = sorted(foreign_keys, key=lambda key: key.columns[0] == end_column)
        is_edge_list = start.columns == [start_column] and end.columns == [end_column]
        has_own_key = _has_own_key(plan, table, [*start.columns, *end.columns])
        return JoinEnds(start, end) if is_edge_list or not has_own_key else None
    is_only_table = len(plan.profiles) == 1
    # A `start` and an `end` that are times describe a period.
    if (
        is_only_table
        and start_column
        and end_column
        and not profile.dtypes[start_column].is_temporal()
    ):
        reason = "it is called like an end"
        return JoinEnds(
            ForeignKeyGuess([start_column], NO_TABLE, "likely", reason),
            ForeignKeyGuess([end_column], NO_TABLE, "likely", reason),
        )
    return None


def _has_own_key(plan: GraphPlan, table: str, end_columns: list[str]) -> bool:
    """Return True if a table's rows are things of their own, and not just links."""
    key = plan.keys.get(table)
    if key is None or set(key.columns) == set(end_columns):
        return False
    profile = plan.profiles[table]
    # A row with an empty end would give nothing.
    if not profile.is_filled(end_columns):
        return True
    if key.certainty == "declared":
        return set(plan.columns(table)) != set(end_columns)
    if len(key.columns) > 1:
        return any(naming.is_counter(profile.candidate_words[name]) for name in key.columns)
    (column,) = key.columns
    return column not in end_columns and not naming.is_time(profile.candidate_words[column])


def _trusted_foreign_keys(plan: GraphPlan, table: str) -> list[ForeignKeyGuess]:
    return [key for key in plan.foreign_keys[table] if key.certainty != "possible"]


def _first_column_of_side(profile: TableProfile, side: str) -> str | None:
    words = profile.candidate_words
    return next((column for column in words if naming.edge_side(words[column]) == side), None)
