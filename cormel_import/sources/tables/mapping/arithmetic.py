"""Evaluate SQL, and find the rows whose arithmetic went wrong without an error from polars.

polars lets integers wrap around, and divides by zero to get infinity. To find both, the expression
is evaluated again in a form that has no such fault, and the results are compared.
"""

import re
from typing import Any

import polars as pl

from cormel_import.graph.tables import exact_double
from cormel_import.sources.tables.mapping import sql_tokens

FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)

_CAN_OVERFLOW = re.compile(r"(?i)[-+*]|\b(POW(ER)?|ABS|ARRAY_SUM)\b")


def evaluate(sql: str, frame: pl.DataFrame) -> pl.Series:
    """Return an expression's value for each row. Without columns, it has one value."""
    frame = frame if frame.width else pl.DataFrame({"one": [1]})
    return frame.sql(f"SELECT ({sql}) AS value FROM self").to_series()


def widened(column: pl.Series) -> pl.Series:
    """Give a number the width that it has in Neo4j, so that arithmetic is done in that."""
    if column.dtype == pl.Float32:
        return pl.select(exact_double(pl.lit(column))).to_series()
    return column.cast(_with_integers(column.dtype, pl.Int64))


def _with_integers(dtype: Any, least: Any) -> Any:
    """Return a type whose integers, also within lists, are signed and as wide as `least`."""
    if dtype == pl.List:
        return pl.List(_with_integers(dtype.inner, least))
    if not dtype.is_integer() or dtype == pl.UInt128:
        return dtype
    return pl.Int128 if dtype in (pl.UInt64, pl.Int128) else least


def silent_faults(sql: str, frame: pl.DataFrame, result: pl.Series) -> dict[str, pl.Series]:
    """Mark the rows whose `result` is wrong, by what went wrong."""
    faults = {}
    if (guarded := sql_tokens.with_guarded_divisors(sql)) != sql:
        faults["divides by zero"] = _differences(result, guarded, frame)
    wide = sql_tokens.with_integer_casts(sql, "HUGEINT")
    wide_types = {name: _with_integers(dtype, pl.Int128) for name, dtype in frame.schema.items()}
    has_integers = wide_types != dict(frame.schema) or wide != sql or result.dtype.is_integer()
    if has_integers and _CAN_OVERFLOW.search(sql):
        faults["overflows 64 bits"] = _differences(result, wide, frame.cast(pl.Schema(wide_types)))
    if result.dtype.is_float() and all(dtype.is_numeric() for dtype in frame.dtypes):
        is_undefined = ~result.is_finite()
        for column in frame.select(pl.selectors.float()):
            is_undefined &= column.is_finite().fill_null(True)
        faults["gives no number"] = is_undefined.fill_null(False)
    return {what: rows for what, rows in faults.items() if rows is not None and rows.any()}


def _differences(result: pl.Series, sql: str, frame: pl.DataFrame) -> pl.Series | None:
    """Mark the rows for which `sql` gives another result. Return None if polars cannot tell."""
    try:
        other = evaluate(sql, frame)
        return result.cast(other.dtype).ne_missing(other)
    except FAILURES:
        return None
