"""Apply an entry's `scope`, which tells its nodes or relationships from those of other mappings.

A *stamp* is one property of a scope, with its value.
"""

import re
from collections.abc import Sequence

import polars as pl

from cormel_import.formats.column_names import column_for
from cormel_import.graph.schema import Scope
from cormel_import.graph.values import as_key_text, cast_keys, neo4j_type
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
from cormel_import.sources.tables.transform.schema_builder import SchemaBuilder

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# Stamps are compared as text, and Neo4j spells only these types as we do.
_STAMP_TYPES = (pl.String, pl.Int64, pl.Date, pl.Boolean)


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


def check_stamp_types(entry: Entry, builder: SchemaBuilder) -> None:
    """Raise if the rows give one of the scope's properties a type that a stamp cannot have."""
    for name in entry.scope:
        dtype = builder.dtype(column_for(name))
        if dtype not in _STAMP_TYPES:
            raise MappingError(
                (*entry.location, "scope", name),
                f"{name} reads as {neo4j_type(dtype)}, but a scope must be text, an integer, "
                f"a date or a boolean. Give the source `types: {{{name}: text}}`",
            )


def typed_stamps(entry: Entry, builder: SchemaBuilder) -> dict[str, pl.Expr]:
    """Return, by column, each of an entry's stamps in the type that its property has."""
    check_stamp_types(entry, builder)
    stamps = {}
    for name, text in entry.scope.items():
        column = column_for(name)
        dtype = builder.dtype(column)
        if dtype == pl.Boolean:
            stamps[column] = pl.lit(text == "true")
        else:
            value = cast_keys(pl.DataFrame({column: [text]}), {column: dtype}).item()
            stamps[column] = pl.lit(value, dtype)
    return stamps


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
