"""Decide what each table of a draft becomes: nodes with a label and a key, or relationships."""

from collections import defaultdict
from itertools import chain

from cormel_import.sources.tables.draft import naming
from cormel_import.sources.tables.draft.graph_plan import ANY_TABLE, GraphPlan
from cormel_import.sources.tables.draft.join_tables import find_ends
from cormel_import.sources.tables.draft.key_inference import KeyGuess
from cormel_import.sources.tables.draft.labels import LabelChoice, choose_labels, split_labels

_ROW_NUMBER = "row"


def assign_roles(plan: GraphPlan) -> None:
    """Complete a plan: find its join tables, and give every other table a label and a key."""
    for table in plan.profiles:
        if ends := find_ends(plan, table):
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
    plan.uses_import_ids = _needs_import_ids(plan, label_lists)


def _needs_import_ids(plan: GraphPlan, label_lists: dict[str, list[list[str]]]) -> bool:
    """Return True if labels cannot stand for the id spaces of an import folder."""
    spaces_by_label = defaultdict(set)
    for table, label in plan.labels.items():
        if (space := plan.id_space(table)) is not None:
            for name in chain([label], *label_lists.get(table, [])):
                spaces_by_label[name].add(space)
    has_several_spaces = len(set().union(*spaces_by_label.values())) > 1
    has_open_end = any(end.target == ANY_TABLE for ends in plan.joins.values() for end in ends)
    is_label_shared = any(len(spaces) > 1 for spaces in spaces_by_label.values())
    return is_label_shared or (has_several_spaces and has_open_end)


def _key_by_row_number(plan: GraphPlan, table: str) -> None:
    clashes = sum(name.casefold().startswith(_ROW_NUMBER) for name in plan.columns(table))
    column = _ROW_NUMBER + "_" * clashes
    plan.row_number_columns[table] = column
    reason = "no columns tell its rows apart, so they are numbered"
    plan.keys[table] = KeyGuess([column], "possible", reason)
