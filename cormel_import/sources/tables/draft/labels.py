"""Choose the labels of a drafted node entry whose table has a column of labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cormel_import.sources.tables.draft.importer_headers import LIST_SEPARATOR
from cormel_import.sources.tables.mapping.sql_tokens import quoted


@dataclass(frozen=True)
class Labelling:
    """The `label` and `labels` of an entry. `is_split` if some rows have several labels."""

    label: str | dict[str, str]
    further: list[Any]
    is_split: bool


def choose_labels(
    columns: Mapping[str, str], values: Mapping[str, set[str]], table_labels: Mapping[str, str]
) -> dict[str, Labelling]:
    """Give each table the labels that its rows name. `values` has each column's different cells.

    A node's key belongs to one label, so one that all of a table's rows have is taken for that.
    """
    rows = {
        table: [
            [label.strip() for label in cell.split(LIST_SEPARATOR) if label.strip()]
            for cell in sorted(cells)
        ]
        for table, cells in values.items()
    }
    shared = {table: _shared_labels(labels) for table, labels in rows.items()}
    only_choices = {labels[0] for labels in shared.values() if len(labels) == 1}
    chosen = {}
    for table, column in columns.items():
        is_split = any(len(labels) > 1 for labels in rows[table])
        from_column = [{"from": column}] if is_split else []
        firsts = {labels[0] for labels in rows[table] if labels}
        label: str | dict[str, str]
        if shared[table]:
            label = min(shared[table], key=lambda name: name not in only_choices)
        elif not is_split:
            label = {"from": column}
        elif any(firsts.intersection(labels[1:]) for labels in rows[table]):
            label = table_labels[table]
        else:
            label = {"from": f"ARRAY_GET({quoted(column)}, 1)"}
        chosen[table] = Labelling(label, from_column, is_split)
    return chosen


def _shared_labels(rows: list[list[str]]) -> list[str]:
    return [label for label in rows[0] if all(label in row for row in rows)] if rows else []
