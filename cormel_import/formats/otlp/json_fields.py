"""Build the lookup table that tells the JSON transcoder what each name in OTLP's JSON means.

A row of the table is a field of a message, or a name of an enum value. Rows are grouped by message
or enum, and a field's row points to the group of its own type. Row 0 stands for any unknown name.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from cormel_import.formats.otlp.json_tokens import hash_name_in_python
from cormel_import.formats.otlp.schema import ENUMS, MESSAGES, Field, FieldType
from cormel_import.formats.otlp.wire import Int64Array

# The table's columns. An enum value has its number as its TAG. The group of a field's type is the
# rows from GROUP_START up to GROUP_END.
HASH, TAG, TYPE, IS_REPEATED, GROUP_START, GROUP_END, NAME_FLAGS = range(7)

# Two pseudo-types follow those of `FieldType`. A SKIPPED value is only checked. A WRAPPER is an
# object whose members are read as if they belonged to the message around it.
SKIPPED = 12
WRAPPER = 13

# Names that older releases of OTLP, and some tools, use for the same fields.
_ALIASES = {
    "batches": "resourceSpans",
    "instrumentationLibrarySpans": "scopeSpans",
    "instrumentationLibraryLogs": "scopeLogs",
    "instrumentationLibrary": "scope",
}
_WRAPPER_NAMES = ("trace", "result")
_TOP_LEVEL_MESSAGES = ("Traces", "Logs", "Signals")


class FieldTable(NamedTuple):
    """Holds the table, each row's name for errors, and each message's row as a whole value."""

    rows: Int64Array
    names: list[str]
    roots: dict[str, int]


class _Entry(NamedTuple):
    name: str
    tag: int
    type_code: int
    field: Field


def build_field_table(flags_by_name: Mapping[str, int]) -> FieldTable:
    """Build the table from OTLP's schema.

    `flags_by_name` has the flags that a top-level member sets on the value that it is found in.
    """
    groups = _build_groups(flags_by_name)
    group_rows = {}
    start = 0
    for group, entries in groups.items():
        group_rows[group] = range(start, start + len(entries))
        start += len(entries)
    rows = []
    names = []
    for entries in groups.values():
        for name, tag, type_code, field in entries:
            flags = flags_by_name.get(name, 0)
            inner = group_rows[field.type_name]
            rows.append(
                [
                    hash_name_in_python(name),
                    tag,
                    type_code,
                    field.is_repeated,
                    inner.start,
                    inner.stop,
                    flags,
                ]
            )
            names.append(f"list of {field.name}" if field.is_repeated else name)
    roots = dict(zip(MESSAGES, group_rows["roots"], strict=True))
    return FieldTable(np.array(rows, np.int64), names, roots)


def _build_groups(flagged_names: Iterable[str]) -> dict[str, list[_Entry]]:
    """Return the entries of each message and enum, after the unknown name and before the roots."""
    groups = {"": [_skipped("")]}
    for message, fields in MESSAGES.items():
        # If two numbers have the same name, the lower one is written.
        by_name = {
            field.name: _Entry(field.name, number << 3 | field.type.wire_type, field.type, field)
            for number, field in reversed(fields.items())
        }
        aliases = [
            by_name[name]._replace(name=alias)
            for alias, name in _ALIASES.items()
            if name in by_name
        ]
        groups[message] = [*by_name.values(), *aliases]
    for message in _TOP_LEVEL_MESSAGES:
        groups[message] += [_wrapper(name, message) for name in _WRAPPER_NAMES]
        # A name that is no field still needs a row, to carry its flags.
        field_names = {entry.name for entry in groups[message]}
        groups[message] += [_skipped(name) for name in flagged_names if name not in field_names]
    for enum, values in ENUMS.items():
        # A value may be written as SPAN_KIND_SERVER or as `server`.
        groups[enum] = [
            _skipped(prefix + value, tag=number)
            for number, value in enumerate(values)
            for prefix in (enum, "")
        ]
    groups["roots"] = [_wrapper(message, message) for message in MESSAGES]
    return groups


def _skipped(name: str, tag: int = 0) -> _Entry:
    return _Entry(name, tag, SKIPPED, Field("", FieldType.MESSAGE))


def _wrapper(name: str, message: str) -> _Entry:
    return _Entry(name, 0, WRAPPER, Field("", FieldType.MESSAGE, message))
