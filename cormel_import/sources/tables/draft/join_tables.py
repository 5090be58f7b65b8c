"""Recognise the tables whose rows are relationships.

A table whose rows connect two others is a *join table*. An *edge list* is one whose columns are
called like `source` and `target`.
"""

import polars as pl

from cormel_import.sources.tables.draft import importer_headers, naming
from cormel_import.sources.tables.draft.foreign_keys import ForeignKeyGuess
from cormel_import.sources.tables.draft.graph_plan import ANY_TABLE, NO_TABLE, GraphPlan, JoinEnds
from cormel_import.sources.tables.draft.profiles import TableProfile


def find_ends(plan: GraphPlan, table: str) -> JoinEnds | None:
    """Return the ends of a table of relationships, or None for a table of nodes."""
    return _declared_ends(plan, table) or _guess_ends(plan, table)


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
    foreign_keys = _trusted_foreign_keys(plan, table)
    if len(foreign_keys) != 2 or any(key.target == table for key in foreign_keys):
        return _guess_lone_edge_list(plan, table) if len(plan.profiles) == 1 else None
    profile = plan.profiles[table]
    words = [profile.candidate_words.get(key.columns[0], []) for key in foreign_keys]
    start, end = foreign_keys
    if naming.is_passive(words[0]) and not naming.is_passive(words[1]):
        start, end = end, start
    end_columns = [*start.columns, *end.columns]
    is_edge_list = {naming.edge_side(column_words) for column_words in words} == {"start", "end"}
    has_own_key = _has_own_key(plan, table, end_columns)
    # A row with an empty end gives no relationship, so its other values would be lost.
    has_values = has_own_key or not (is_edge_list or set(plan.columns(table)) == set(end_columns))
    if (has_own_key and not is_edge_list) or (has_values and not profile.is_filled(end_columns)):
        return None
    return JoinEnds(start, end)


def _guess_lone_edge_list(plan: GraphPlan, table: str) -> JoinEnds | None:
    """Return the ends of an edge list whose nodes have no table."""
    profile = plan.profiles[table]
    words = profile.candidate_words
    ends = [_first_column_of_side(profile, side) for side in ("start", "end")]
    first_two = list(words)[:2]
    if len(first_two) == 2 and naming.are_numbered_nodes(*map(words.__getitem__, first_two)):
        columns = first_two
    else:
        # A `start` and an `end` that are times or other numbers describe a range.
        columns = [
            column
            for column in ends
            if column
            and not profile.dtypes[column].is_temporal()
            and (profile.dtypes[column] == pl.String or naming.is_end_of_node(words[column]))
        ]
    if len(columns) < 2:
        return None
    if _has_own_key(plan, table, columns) and (
        plan.keys[table].certainty == "declared" or not profile.is_filled(columns)
    ):
        return None
    reason = "it is called like an end"
    return JoinEnds(*(ForeignKeyGuess([column], NO_TABLE, "likely", reason) for column in columns))


def _has_own_key(plan: GraphPlan, table: str, end_columns: list[str]) -> bool:
    """Return True if a table's rows are things of their own, and not just links."""
    key = plan.keys.get(table)
    if key is None or set(key.columns) == set(end_columns):
        return False
    if key.certainty == "declared":
        return True
    words = plan.profiles[table].candidate_words
    if len(key.columns) > 1:
        return any(naming.is_counter(words[name]) for name in key.columns)
    (column,) = key.columns
    return column not in end_columns and not naming.is_time(words[column])


def _trusted_foreign_keys(plan: GraphPlan, table: str) -> list[ForeignKeyGuess]:
    return [key for key in plan.foreign_keys[table] if key.certainty != "possible"]


def _first_column_of_side(profile: TableProfile, side: str) -> str | None:
    words = profile.candidate_words
    return next((column for column in words if naming.edge_side(words[column]) == side), None)
