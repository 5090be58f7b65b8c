"""Cast columns without losing a value unnoticed, and format values for messages.

A value that a cast would change becomes null, and its row gets an error (see `row_errors`).
"""

from collections.abc import Iterable
from typing import Any

import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT
from cormel_import.graph.tables import exact_double
from cormel_import.graph.values import (
    OFFSET_DATETIME,
    OFFSET_TIME,
    POINT,
    as_json,
    as_text,
    build_struct,
    contains_null,
    struct_fields,
)
from cormel_import.sources.tables.transform.row_errors import CheckedValues, keep_where, row_error

_MAX_DISPLAYED_CHARACTERS = 80


def checked_cast(series: pl.Series, dtype: Any) -> CheckedValues:
    """Cast a column to the type that `common_type` gave for it and others."""
    if series.dtype == dtype:
        return CheckedValues(series)
    cast = _cast_expression(pl.lit(series), series.dtype, dtype)
    converted = pl.select(cast.alias(series.name)).to_series()
    intact = converted
    if dtype == pl.List and dtype.inner.is_numeric():
        # An item that does not fit has become a null within its list.
        had_nulls = contains_null(pl.lit(series)) if series.dtype == pl.List else pl.lit(False)
        intact = keep_where(had_nulls | ~contains_null(pl.lit(converted)), converted)
    errors = lost_value_errors(series, intact, "which the type of its other values cannot hold")
    return CheckedValues(converted, errors)


def decode_utf8(values: pl.Series) -> CheckedValues:
    """Read bytes as UTF-8 text, since some writers do not mark their text as such."""
    try:
        return CheckedValues(values.cast(pl.String))
    except pl.exceptions.ComputeError:
        texts = [None if value is None else value.decode(errors="replace") for value in values]
    with_replacements = pl.Series(values.name, texts, pl.String)
    decoded = keep_where(with_replacements.cast(pl.Binary) == values, with_replacements)
    return CheckedValues(decoded, lost_value_errors(values, decoded, "which is not UTF-8 text"))


def lost_value_errors(before: pl.Series, after: pl.Series, cause: str) -> pl.Series | None:
    """Return an error for each row whose value a conversion has made null. `cause` ends it."""
    if after.null_count() == before.null_count():
        return None
    name = name_of(before.name)
    message = f"{name} is " + display_values(before) + f", {cause}"
    is_lost = after.is_null() & before.is_not_null()
    return keep_where(is_lost, row_error(f"{name} has a value {cause}", message))


def display_values(series: pl.Series) -> pl.Series:
    """Format values for a message: text in quotes, null as `nothing`, and long values cut short."""
    text = checked_cast(series, pl.String).series
    displayed = (
        pl.when(text.str.len_chars() > _MAX_DISPLAYED_CHARACTERS)
        .then(text.str.head(_MAX_DISPLAYED_CHARACTERS) + "...")
        .otherwise(text)
    )
    if series.dtype == pl.String:
        displayed = "'" + displayed + "'"
    return pl.select(displayed.fill_null("nothing")).to_series()


def display_rows(columns: Iterable[pl.Series]) -> pl.Series:
    """Format each row's values for a message, separated by commas."""
    displayed = [display_values(column) for column in columns]
    return pl.select(pl.concat_str(displayed, separator=", ")).to_series()


def _cast_expression(values: pl.Expr, from_type: Any, to_type: Any) -> pl.Expr:
    """Cast values at any depth of nesting, with null for each one that would change."""
    if from_type in (to_type, pl.Null):
        return values.cast(to_type)
    if to_type == pl.String:
        is_scalar = not from_type.is_nested() or from_type in (OFFSET_DATETIME, OFFSET_TIME, POINT)
        return as_text(values, from_type) if is_scalar else as_json(values, from_type)
    if to_type == pl.List and from_type != pl.List:
        item = _cast_expression(values, from_type, to_type.inner)
        return pl.when(values.is_not_null()).then(pl.concat_list(item))
    if to_type == pl.List:
        return values.list.eval(_cast_expression(pl.element(), from_type.inner, to_type.inner))
    if to_type == pl.Struct:
        old_fields = struct_fields(values, from_type)
        old_types = from_type.to_schema()
        fields = {
            name: _cast_expression(
                old_fields.get(name, pl.lit(None)), old_types.get(name, pl.Null), dtype
            )
            for name, dtype in to_type.to_schema().items()
        }
        return build_struct(fields, like=values)
    if from_type == pl.Float32:
        return exact_double(values)
    if from_type == pl.Int64 and to_type == pl.Float64:
        values = pl.when(values.is_between(-EXACT_AS_FLOAT, EXACT_AS_FLOAT)).then(values)
    converted = values.cast(to_type, strict=False)
    if from_type.is_temporal():
        # A finer unit reaches fewer years, so the value must survive the way back.
        return pl.when(converted.cast(from_type) == values).then(converted)
    return converted
