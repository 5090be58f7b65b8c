"""Evaluate SQL, and find the rows whose arithmetic went wrong without an error from polars.

polars lets integers wrap around, and divides by zero to get infinity. To find both, the expression
is evaluated again in a form that has no such weakness, and the results are compared.
"""

import re
from typing import Any

import polars as pl

from cormel_import.graph.tables import exact_double
from cormel_import.sources.tables.mapping import sql_tokens

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)

_CAN_OVERFLOW = re.compile(r"(?i)[-+*]|\b(POW(ER)?|ABS|ARRAY_SUM)\b")


def evaluate_sql(sql: str, frame: pl.DataFrame) -> pl.Series:
    """Return an expression's value for each row. Without columns, it has one value."""
    frame = frame if frame.width else pl.DataFrame({"one": [1]})
    return frame.sql(f"SELECT ({sql}) AS value FROM self").to_series()


def widen_numbers(column: pl.Series) -> pl.Series:
    """Give a number the width that it has in Neo4j, so that arithmetic is done in that."""
    if column.dtype == pl.Float32:
        return pl.select(exact_double(pl.lit(column))).to_series()
    return column.cast(_widen_integer_type(column.dtype, pl.Int64))


def _widen_integer_type(dtype: Any, minimum: Any) -> Any:
    """Return a type whose integers, also within lists, are signed and as wide as `minimum`."""
    if dtype == pl.List:
        return pl.List(_widen_integer_type(dtype.inner, minimum))
    if not dtype.is_integer() or dtype == pl.UInt128:
        return dtype
    return pl.Int128 if dtype in (pl.UInt64, pl.Int128) else minimum


def find_silent_errors(sql: str, frame: pl.DataFrame, result: pl.Series) -> dict[str, pl.Series]:
    """Return a mask of the rows whose `result` is wrong, for each kind of error that occurs."""
    masks = {}
    guarded_sql = sql_tokens.with_guarded_divisors(sql)
    if guarded_sql != sql:
        masks["divides by zero"] = _differing_rows(result, guarded_sql, frame)

    wide_sql = sql_tokens.with_integer_casts(sql, "HUGEINT")
    wide_types = {
        name: _widen_integer_type(dtype, pl.Int128) for name, dtype in frame.schema.items()
    }
    has_integers = wide_types != dict(frame.schema) or wide_sql != sql or result.dtype.is_integer()
    if has_integers and _CAN_OVERFLOW.search(sql):
        wide_frame = frame.cast(pl.Schema(wide_types))
        masks["overflows 64 bits"] = _differing_rows(result, wide_sql, wide_frame)

    if result.dtype.is_float() and all(dtype.is_numeric() for dtype in frame.dtypes):
        # NaN or infinity is an error only if no input was one already.
        is_undefined = ~result.is_finite()
        for column in frame.select(pl.selectors.float()):
            is_undefined &= column.is_finite().fill_null(True)
        masks["gives no number"] = is_undefined.fill_null(False)
    return {problem: mask for problem, mask in masks.items() if mask is not None and mask.any()}


def _differing_rows(result: pl.Series, sql: str, frame: pl.DataFrame) -> pl.Series | None:
    """Mark the rows for which `sql` gives another result. Return None if polars cannot tell."""
    try:
        other = evaluate_sql(sql, frame)
        return result.cast(other.dtype).ne_missing(other)
    except POLARS_ERRORS:
        return None
