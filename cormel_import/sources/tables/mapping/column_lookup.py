"""Find the column that a name in a mapping means, forgiving differences in case and spacing.

A *name* is what the user wrote, and a *column* is escaped as `formats.column_names` describes.
"""

from collections.abc import Collection, Iterable

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.formats.tabular.chunks import fold_name


def matching_columns(name: str, columns: Iterable[str]) -> list[str]:
    """Return the column with exactly this name, or else all that differ only in case or spacing."""
    candidates = list(columns)
    if column_for(name) in candidates:
        return [column_for(name)]
    return [column for column in candidates if fold_name(name_of(column)) == fold_name(name)]


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """Return the column that a name means, or None if it matches none or several."""
    matches = matching_columns(name, columns)
    return matches[0] if len(matches) == 1 else None


def option_by_column(option: dict[str, str], columns: Collection[str]) -> dict[str, str]:
    """Re-key an option such as `types` by column. Names that match no column are dropped."""
    by_column = {}
    for name, value in option.items():
        if column := find_column(name, columns):
            by_column[column] = value
    return by_column


def has_nested_columns(name: str, columns: Iterable[str]) -> bool:
    """Return True if `name` is a record that was flattened into columns such as `name.field`."""
    return any(fold_name(name_of(column)).startswith(f"{fold_name(name)}.") for column in columns)
