"""Read what the headers for neo4j-admin and for Gremlin's loaders declare, as `tags:string[]`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

# The columns that give each row's label or type, and what separates several labels or items.
KIND_COLUMNS = ("~label", ":LABEL", ":TYPE")
LIST_SEPARATOR = ";"

_FAMILIES = {
    **dict.fromkeys(("string", "char", "point", "duration"), "text"),
    **dict.fromkeys(("byte", "short", "int", "long"), "integer"),
    **dict.fromkeys(("float", "double"), "float"),
    **dict.fromkeys(("bool", "boolean"), "boolean"),
    # Dates and times come in several forms, which their values tell apart better than this name.
    **dict.fromkeys(("date", "datetime", "localdatetime", "time", "localtime"), None),
}
_ROLES = ("id", "start_id", "end_id", "ignore")
_FIELD = re.compile(
    rf"(?i)(?P<name>.*):(?P<type>{'|'.join([*_FAMILIES, *_ROLES])})"
    r"(?P<list>\[\])?(\((?P<group>[^)]*)\))?(\{.*\})?"
)


@dataclass(frozen=True)
class Field:
    """One column of such a header. `group` names the id space of an id."""

    name: str
    type: str
    is_list: bool
    group: str


def field_of(column: str) -> Field | None:
    """Return what a column's name declares, if it has this form."""
    parts = _FIELD.fullmatch(column)
    if not parts or (parts["type"].lower() in _ROLES and not parts["type"].isupper()):
        return None
    return Field(parts["name"], parts["type"].lower(), bool(parts["list"]), parts["group"] or "")


def column_of_type(columns: Iterable[str], wanted: str) -> tuple[str, Field] | None:
    """Find the first column of a type such as `id` or `start_id`."""
    fields = ((column, field_of(column)) for column in columns)
    return next(
        ((column, field) for column, field in fields if field and field.type == wanted), None
    )


def is_ignored(column: str) -> bool:
    """Tell whether the header says to leave a column out."""
    field = field_of(column)
    return field is not None and field.type == "ignore"


def source_options(columns: Iterable[str]) -> dict[str, Any]:
    """Return the `types` and `split` of a source that has these columns."""
    fields = {column: field for column in columns if (field := field_of(column))}
    options = {
        "types": {
            c: family for c, field in fields.items() if (family := _FAMILIES.get(field.type))
        },
        "split": {column: LIST_SEPARATOR for column, field in fields.items() if field.is_list},
    }
    return {key: value for key, value in options.items() if value}
