"""Choose the labels of a drafted node entry whose table has a column of labels.

A cell of that column may hold several labels, but a node's key belongs to just one: its *primary*
label, which is the entry's `label`. The others go into the entry's `labels`.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from cormel_import.formats.text.sql_names import quote_name


@dataclass(frozen=True)
class LabelChoice:
    """Says how a table's nodes get their labels."""

    # A fixed primary label, or `{"from": expression}`.
    label: str | dict[str, str]
    # Whether some rows have several labels, so that the column must be split and go into `labels`.
    has_label_lists: bool = False


def choose_labels(
    label_columns: Mapping[str, str],
    label_lists: Mapping[str, list[list[str]]],
    default_labels: Mapping[str, str],
) -> dict[str, LabelChoice]:
    """Choose the labels of each table that has a column of labels. All arguments go by table."""
    shared = {table: _shared_labels(lists) for table, lists in label_lists.items()}
    # A label that is some table's only choice is primary there, so it must be so everywhere.
    forced_labels = {labels[0] for labels in shared.values() if len(labels) == 1}
    choices = {}
    for table, column in label_columns.items():
        lists = label_lists[table]
        has_label_lists = any(len(labels) > 1 for labels in lists)
        first_labels = {labels[0] for labels in lists if labels}
        label: str | dict[str, str]
        if shared[table]:
            label = min(shared[table], key=lambda name: name not in forced_labels)
        elif not has_label_lists:
            label = {"from": column}
        elif any(first_labels.intersection(labels[1:]) for labels in lists):
            # One label would be primary in some rows and extra in others, which a load refuses.
            label = default_labels[table]
        else:
            label = {"from": f"ARRAY_GET({quote_name(column)}, 1)"}
        choices[table] = LabelChoice(label, has_label_lists)
    return choices


def split_labels(cell: str, separator: str) -> list[str]:
    """Return the labels in a cell."""
    return [label.strip() for label in cell.split(separator) if label.strip()]


def _shared_labels(label_lists: list[list[str]]) -> list[str]:
    """Return the labels that every list has."""
    if not label_lists:
        return []
    return [label for label in label_lists[0] if all(label in labels for labels in label_lists)]
