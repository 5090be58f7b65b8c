"""Read what CSV headers for neo4j-admin or Gremlin's loaders declare, as in `tags:string[]`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

# The columns that give each row's label or type, and what separates several labels or items.
LABEL_OR_TYPE_COLUMNS = ("~label", ":LABEL", ":TYPE")
ITEM_SEPARATOR = ";"

# The name in a mapping's `types` for each of the importers' types.
_MAPPING_TYPES = {
    **dict.fromkeys(("string", "char", "point", "duration"), "text"),
    **dict.fromkeys(("byte", "short", "int", "long"), "integer"),
    **dict.fromkeys(("float", "double"), "float"),
    **dict.fromkeys(("bool", "boolean"), "boolean"),
    "date": "date",
    # Times come in several forms, which their values tell apart better than this name.
    **dict.fromkeys(("datetime", "localdatetime", "time", "localtime"), None),
}
# A role takes the place of a type, and is recognised only in upper case.
_ROLES = ("id", "start_id", "end_id", "ignore")
_FIELD = re.compile(
    rf"(?i)(?P<name>.*):(?P<type>{'|'.join([*_MAPPING_TYPES, *_ROLES])})"
    r"(?P<list>\[\])?(\((?P<id_space>[^)]*)\))?(\{(?P<options>.*)\})?"
    # The reader numbers a name that comes again, as `:IGNORE` often does.
    r"(_[0-9]+)?"
)


@dataclass(frozen=True)
class HeaderField:
    """Represents one column of such a header.

    For `code:ID(Airport)`, the name is `code` and the type `id`.
    """

    column: str
    name: str
    type: str
    is_list: bool
    # The set of nodes within which an id is unique. It is empty for the global one.
    id_space: str
    # What `{label:Person}` gives.
    label: str | None


def parse_field(column: str) -> HeaderField | None:
    """Return what a column's name declares, or None if it is an ordinary name."""
    parts = _FIELD.fullmatch(column)
    if not parts or (parts["type"].lower() in _ROLES and not parts["type"].isupper()):
        return None
    label = re.search(r"""\blabel\s*:\s*['"]?([^,'"]+)""", parts["options"] or "")
    return HeaderField(
        column,
        parts["name"],
        parts["type"].lower(),
        bool(parts["list"]),
        parts["id_space"] or "",
        label[1] if label else None,
    )


def find_field(columns: Iterable[str], field_type: str) -> HeaderField | None:
    """Return the first field of a type such as `id` or `start_id`."""
    return next((field for field in _parse_fields(columns) if field.type == field_type), None)


def is_ignored(column: str) -> bool:
    """Return True if the header says to skip a column."""
    field = parse_field(column)
    return field is not None and field.type == "ignore"


def source_options(columns: Sequence[str], array_delimiter: str) -> dict[str, dict[str, str]]:
    """Return the options `types` and `split` for a source with these columns, where not empty."""
    types = {}
    if find_field(columns, "id") or find_field(columns, "start_id"):
        # neo4j-admin stores a column without a type as text.
        untyped = (column for column in columns if not parse_field(column) and column[0] != ":")
        types = dict.fromkeys(untyped, "text")
    separators = {}
    for field in _parse_fields(columns):
        if mapping_type := _MAPPING_TYPES.get(field.type):
            types[field.column] = mapping_type
        if field.is_list:
            separators[field.column] = array_delimiter
    options = {"types": types, "split": separators}
    return {key: value for key, value in options.items() if value}


def _parse_fields(columns: Iterable[str]) -> Iterator[HeaderField]:
    return filter(None, map(parse_field, columns))
