"""Find the value formats that all the values of a text column fit.

The column may hold the rows of many small files. Each file is a *group* with its own result, but
all are tested together, since a test of a few values takes as long as one of thousands.
"""

import re
from collections.abc import Collection
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from cormel_import.formats.tabular.repeats import GROUP, VALUE, skip_repeats
from cormel_import.formats.tabular.type_inference import (
    TIMESTAMP_TEMPLATES,
    VALUE_FORMATS,
    normalize_text,
)

# So many values are tried first, to rule out most formats cheaply.
_SAMPLE_SIZE = 40
_DAY_AND_SEPARATOR = len("2024-03-01T")
_POSITIONS = {name: position for position, name in enumerate(VALUE_FORMATS)}


def matching_formats(
    rows: pl.DataFrame, group_count: int, candidates: Collection[str]
) -> list[frozenset[str] | None]:
    """Return, for each group, the candidates that all its values fit, or None if it has none.

    `rows` has the columns VALUE and GROUP, and is sorted by group.
    """
    rows = rows.drop_nulls(VALUE) if rows[VALUE].has_nulls() else rows
    starts = np.searchsorted(rows[GROUP].to_numpy(), np.arange(group_count + 1, dtype=np.uint32))
    has_values = starts[1:] > starts[:-1]
    plausible = _plausible_formats(rows[VALUE], starts.tolist(), candidates)
    # Each group has a bit for each format.
    matches = np.zeros(group_count, np.uint64)
    if plausible:
        rows = _skip_repeated_days(skip_repeats(rows, by_shape=True))
        distinct = rows[VALUE].unique()
        normalized = normalize_text(distinct).to_frame(VALUE)
    for name in plausible:
        is_open = has_values & (matches & _as_bits(name) == 0)
        if not is_open.any():
            continue
        value_format = VALUE_FORMATS[name]
        converted = normalized.select(value_format.convert_or_null(pl.col(VALUE))).to_series()
        if converted.has_nulls():
            misfits = distinct.filter(converted.is_null()).implode()
            is_open[rows[GROUP].filter(rows[VALUE].is_in(misfits)).to_numpy()] = False
        matches[is_open] |= _as_bits(name, *value_format.implies)
    return [
        _as_names(bits) if is_filled else None
        for bits, is_filled in zip(matches.tolist(), has_values.tolist(), strict=True)
    ]


def has_format(texts: pl.Series, name: str) -> bool:
    """Return True if there are texts, and all of them fit one format."""
    rows = texts.to_frame(VALUE).with_columns(pl.lit(0, pl.UInt32).alias(GROUP))
    return bool(matching_formats(rows, 1, [name])[0])


def invalid_values(column: pl.Series, family: str) -> pl.Series:
    """Return the distinct values, normalized, that no format of a family can read."""
    values = normalize_text(column.drop_nulls().unique(maintain_order=True)).to_frame("text")
    for value_format in VALUE_FORMATS.values():
        if value_format.family == family and len(values):
            values = values.filter(value_format.convert_or_null(pl.col("text")).is_null())
    return values["text"]


def _skip_repeated_days(rows: pl.DataFrame) -> pl.DataFrame:
    """Of the timestamps that are written as the first one is, keep about one for each day."""
    values = rows[VALUE]
    for template in TIMESTAMP_TEMPLATES:
        if re.match(template, values[0]):
            fits = values.str.contains(template)
            days = rows.filter(fits).with_columns(
                pl.col(VALUE).str.head(_DAY_AND_SEPARATOR), timestamp=VALUE
            )
            kept = skip_repeats(days).select(pl.col("timestamp").alias(VALUE), GROUP)
            return pl.concat([kept, rows.filter(~fits).select(VALUE, GROUP)])
    return rows


def _plausible_formats(
    values: pl.Series, starts: list[int], candidates: Collection[str]
) -> list[str]:
    """List the candidates whose pattern fits the first values of some group."""
    groups = [range(start, end) for start, end in pairwise(starts) if end > start]
    if not groups:
        return []
    sampled_rows = [group[: max(_SAMPLE_SIZE // len(groups), 1)] for group in groups]
    texts = iter(normalize_text(values.gather([row for rows in sampled_rows for row in rows])))
    samples = {frozenset(next(texts) for _ in rows) for rows in sampled_rows}
    return [
        name
        for name in VALUE_FORMATS
        if name in candidates
        and not name.startswith("any ")
        and any(all(map(_pattern(name).fullmatch, sample)) for sample in samples)
    ]


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(VALUE_FORMATS[name].pattern)


def _as_bits(*names: str) -> int:
    return sum(1 << _POSITIONS[name] for name in set(names))


@cache
def _as_names(bits: int) -> frozenset[str]:
    return frozenset(name for name in VALUE_FORMATS if bits & _as_bits(name))
