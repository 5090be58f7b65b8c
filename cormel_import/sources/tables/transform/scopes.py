"""Apply an entry's `scope`, which tells its nodes or relationships from those of other mappings.

A *stamp* is one property of a scope, with its value.
"""

import re
from collections.abc import Sequence

import polars as pl

from cormel_import.formats.column_names import column_for
from cormel_import.graph.schema import Scope
from cormel_import.graph.values import as_key_text
from cormel_import.sources.tables.mapping.column_lookup import find_column
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.model import (
    Entry,
    MappingText,
    PropertySpec,
    RelationshipEntry,
)
from cormel_import.sources.tables.transform.casts import display_values
from cormel_import.sources.tables.transform.row_errors import row_error
from cormel_import.sources.tables.transform.row_validator import RowValidator

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def add_stamps(specs: dict[str, PropertySpec], entry: Entry) -> None:
    """Add the scope's properties to an entry's. One that the rows give already is left to them."""
    for name, value in entry.scope.items():
        location = (*entry.location, "scope", name)
        if given := find_column(name, specs):
            if not isinstance(specs[given], MappingText):
                raise MappingError(location, f"{name} is no plain value, so it cannot be a scope")
            specs[column_for(name)] = specs.pop(given)
        else:
            sql_type = "BIGINT" if _INTEGER.fullmatch(value) else "VARCHAR"
            escaped = value.replace("'", "''")
            specs[column_for(name)] = MappingText(f"CAST('{escaped}' AS {sql_type})", location)


def reject_other_scopes(entry: Entry, frame: pl.DataFrame, validator: RowValidator) -> None:
    """Reject the rows that give one of the scope's properties another value, or none."""
    for name, value in entry.scope.items():
        values = frame[column_for(name)]
        is_outside = as_key_text(values).ne_missing(value)
        if is_outside.any():
            shown = display_values(values).fill_null("empty")
            message = f"its {name} is " + shown + f", and the entry's `scope` has {value!r}"
            reason = row_error(f"its {name} is outside the entry's `scope`", message)
            validator.reject(is_outside, pl.select(reason).to_series().clone)


def combine_scopes(name: str, entries: Sequence[Entry]) -> Scope | None:
    """Return the scope of the label or type that these entries make, if they have one."""
    if not entries:
        return None
    first = entries[0]
    for entry in entries:
        location = (*entry.location, "scope")
        if entry.scope.keys() != first.scope.keys():
            raise MappingError(location, f"all entries of {name} need the same `scope` properties")
        is_merged = isinstance(entry, RelationshipEntry) and entry.merges_repeats
        if is_merged and entry.scope != first.scope:
            raise MappingError(location, f"all entries that merge {name} need the same `scope`")
    combinations = dict.fromkeys(tuple(entry.scope.values()) for entry in entries)
    return Scope(tuple(map(column_for, first.scope)), tuple(combinations)) if first.scope else None
