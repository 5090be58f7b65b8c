"""Escape users' column names, so that they cannot be mistaken for patterns or internal columns.

Throughout the package, a *name* is what the user wrote, and a *column* is its escaped form in a
polars frame. Most names need no escaping. The others are wrapped in percent signs.
"""

import re

# polars takes `*` and `^...$` for patterns. Internal columns start with a colon, or end in `[]`.
_NEEDS_ESCAPING = re.compile(r"^[:^*%]|\[\]\Z")


def column_for(name: str) -> str:
    """Return the frame column for a user's name."""
    return f"%{name}%" if _NEEDS_ESCAPING.search(name) else name


def typed_column(name: str, kind: str) -> str:
    """Return the frame column for one type of a name whose type differs from row to row."""
    return f"%{name}%{kind}:"


def is_typed_column(column: str) -> bool:
    """Return True for a column that `typed_column` has named."""
    return column.startswith("%") and column.endswith(":")


def name_of(column: str) -> str:
    """Return the user's name for a frame column. This undoes `column_for` and `typed_column`."""
    return column[1 : column.rindex("%")] if column.startswith("%") else column
