"""Read embeddings as lists of floats, and find those that a vector index would leave out."""

from typing import NamedTuple

import polars as pl

from cormel_import.graph.values import contains_null
from cormel_import.sources.tables.transform.casts import display_values
from cormel_import.sources.tables.transform.row_errors import (
    CheckedValues,
    first_errors,
    keep_where,
    row_error,
)

VECTOR_TYPES = (pl.List(pl.Float32), pl.List(pl.Float64))
# JSON and pgvector write square brackets, and PostgreSQL's arrays have braces.
_BRACKETED = r"(?s)^\s*(?:\[(.*)\]|\{(.*)\})\s*$"


class VectorRule(NamedTuple):
    """Holds what a vector index requires of a property. `dimensions` is None if none is known."""

    column: str
    dimensions: int | None
    is_cosine: bool


def to_vectors(values: pl.Series, name: str) -> CheckedValues:
    """Convert lists of numbers, or text such as `[0.1, 0.2]`, to lists of floats."""
    column = pl.col("values")
    frame = values.to_frame("values")
    if values.dtype in VECTOR_TYPES:
        converted = column
    elif values.dtype == pl.String:
        inner = pl.coalesce(column.str.extract(_BRACKETED, group) for group in (1, 2))
        # numpy separates the numbers with spaces alone.
        items = inner.str.strip_chars().str.replace_all(r"\s*,\s*|\s+", ",").str.split(",")
        numbers = items.cast(pl.List(pl.Float64), strict=False)
        is_empty = inner.str.strip_chars() == ""
        converted = pl.when(is_empty).then(pl.lit([], pl.List(pl.Float64))).otherwise(numbers)
    elif isinstance(values.dtype, pl.List) and _holds_numbers(values.dtype.inner):
        converted = column.cast(pl.List(pl.String)).cast(pl.List(pl.Float64), strict=False)
    else:
        converted = pl.repeat(None, pl.len(), dtype=pl.List(pl.Float64))
    vectors = frame.select(converted).to_series()
    has_gap = pl.select(contains_null(pl.lit(vectors))).to_series()
    is_invalid = has_gap | (vectors.is_null() & values.is_not_null())
    if not is_invalid.any():
        return CheckedValues(vectors)
    problem = "is no list of numbers, or has an item that is null"
    quoted = display_values(values.filter(is_invalid))
    shown = pl.repeat(None, len(values), dtype=pl.String, eager=True)
    shown = shown.scatter(is_invalid.arg_true(), quoted)
    reason = row_error(f"{name} {problem}", f"{name} {problem}: " + shown)
    return CheckedValues(keep_where(~is_invalid, vectors), keep_where(is_invalid, reason))


def vector_errors(vectors: pl.Series, rule: VectorRule, name: str) -> pl.Series | None:
    """Return an error for each vector that Neo4j would store, but not index."""
    # The index holds 32-bit floats, in which a very large or small number is infinity or zero.
    singles = vectors.cast(pl.List(pl.Float32))
    lengths = vectors.list.len()
    errors = []
    if rule.dimensions and (lengths != rule.dimensions).any():
        wanted = f"the {rule.dimensions:,} numbers of its index"
        message = f"{name} has a length of " + lengths.cast(pl.String) + f", not {wanted}"
        reason = row_error(f"{name} does not have {wanted}", message)
        errors.append(keep_where(lengths != rule.dimensions, reason))
    problems = {
        "is an empty list": lengths == 0,
        "has NaN, or a number too large for a vector index": singles.list.eval(
            ~pl.element().is_finite()
        ).list.any(),
    }
    if rule.is_cosine:
        is_zero = singles.list.eval(pl.element() == 0).list.all()
        problems["is all zeros, which has no cosine similarity"] = is_zero
    for problem, is_invalid in problems.items():
        if is_invalid.any():
            errors.append(keep_where(is_invalid, pl.lit(f"{name} {problem}")))
    return first_errors(errors)


def _holds_numbers(item_type: object) -> bool:
    if item_type in (pl.String, pl.Null):
        return True
    return isinstance(item_type, pl.DataType) and item_type.is_numeric()
