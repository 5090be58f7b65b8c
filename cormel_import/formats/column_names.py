"""Users' names for columns, in a form that polars and our own columns cannot mistake."""

import re

# polars takes `*` and `^...$` for patterns. Our own columns start with a colon, or end in `[]`.
_MISTAKABLE = re.compile(r"^[:^*%]|\[\]\Z")


def column_for(name: str) -> str:
    return f"%{name}%" if _MISTAKABLE.search(name) else name


def typed_column(name: str, kind: str) -> str:
    """For a name that has one type in some rows and another in others: a column for each."""
    return f"%{name}%{kind}:"


def name_of(column: str) -> str:
    return column[1 : column.rindex("%")] if column.startswith("%") else column
