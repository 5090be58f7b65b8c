"""Carry an error for each row beside a column of values, so that one bad value stops no run.

*Row errors* are a text series with one item for each row: null if the row is fine, and otherwise
the reason to reject it. None stands for a series of nothing but nulls.
"""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

# In a row error, this separates the summary from the detailed message.
SUMMARY_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class CheckedValues:
    """Represents a value for each row, and the row errors of those whose value cannot be used."""

    series: pl.Series
    errors: pl.Series | None = None


def row_error(summary: str, message: pl.Series | pl.Expr) -> pl.Expr:
    """Return row errors whose `message` quotes a row's values. Rejects are counted by `summary`."""
    return pl.lit(f"{summary}{SUMMARY_SEPARATOR}") + message


def first_errors(errors: Collection[pl.Series | None]) -> pl.Series | None:
    """Return each row's first error among these, or None if no row has any."""
    present = [series for series in errors if series is not None]
    return pl.select(pl.coalesce(present)).to_series() if present else None


def keep_where(condition: pl.Series | pl.Expr, values: pl.Series | pl.Expr) -> pl.Series:
    """Return the values of the rows that meet a condition, with null for the other rows."""
    return pl.select(pl.when(condition).then(values)).to_series()


def spread_over_rows(values: pl.Series, has_value: pl.Series) -> pl.Series:
    """Undo a filter: put the values at the rows where `has_value` is true, and null elsewhere."""
    return values.gather(keep_where(has_value, has_value.cum_sum() - 1))
