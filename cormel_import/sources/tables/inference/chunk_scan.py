"""Scan a batch of a source's splits for the type and the value formats of each column.

Rows that will be rejected anyway are ignored, so that they cannot turn a column into text.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.chunks import LINE, fold_name
from cormel_import.formats.tabular.flattening import (
    FLOAT_DIGITS,
    WIDE_INTEGERS,
    common_type,
    type_by_values,
)
from cormel_import.formats.tabular.format_matching import invalid_values, matching_formats
from cormel_import.formats.tabular.repeats import GROUP, VALUE, skip_repeats
from cormel_import.formats.tabular.type_inference import (
    TEMPORAL_FORMATS,
    VALUE_FORMATS,
    normalize_text,
)
from cormel_import.sources.tables.inference.reshaping import (
    ReshapedRows,
    empty_runs,
    partition_values,
    read_runs,
)
from cormel_import.sources.tables.inference.splits import SPLIT, Batch, Split
from cormel_import.sources.tables.mapping.column_lookup import find_column, option_by_column
from cormel_import.sources.tables.mapping.model import Source

# A column with more distinct fractions than this holds measurements, and not version numbers.
_MAX_VERSIONS = 5_000
# A header this short may well recur as data, as the row `b,a` in a table of the columns a and b.
_MIN_HEADER_CHARACTERS = 3


@dataclass(frozen=True)
class ColumnScan:
    """Holds what a scan found in one column: in one split, or in several merged."""

    # Its type in the file. It is Null if the column has no values.
    dtype: Any
    # The value formats that all its values fit.
    formats: frozenset[str] = frozenset()
    # Its distinct values that could be version numbers, or None if there are too many.
    fractions: frozenset[str] | None = frozenset()
    has_mixed_types: bool = False
    # Whether some rows were ignored because a value in them does not fit a declared type.
    has_invalid_rows: bool = False
    # Whether only rows that will be rejected have values in it. They count if no others do.
    is_from_rejected_rows: bool = False

    def merge(self, other: "ColumnScan") -> "ColumnScan":
        """Return the scan of both sets of rows together."""
        if pl.Null in (self.dtype, other.dtype):
            return other if self.dtype == pl.Null else self
        if self.is_from_rejected_rows != other.is_from_rejected_rows:
            return other if self.is_from_rejected_rows else self
        fractions = None
        if self.fractions is not None and other.fractions is not None:
            fractions = self.fractions | other.fractions
            if len(fractions) > _MAX_VERSIONS:
                fractions = None
        return ColumnScan(
            dtype=common_type(self.dtype, other.dtype),
            formats=self.formats & other.formats,
            fractions=fractions,
            has_mixed_types=self.has_mixed_types
            or other.has_mixed_types
            or self.dtype != other.dtype,
            has_invalid_rows=self.has_invalid_rows or other.has_invalid_rows,
            is_from_rejected_rows=self.is_from_rejected_rows,
        )

    def lossless_formats(self) -> frozenset[str]:
        """Return the formats, or just the marker "versions" if `3.1` and `3.10` would merge."""
        fractions = self.fractions or frozenset()
        are_distinct_as_floats = len({text.rstrip("0") for text in fractions}) == len(fractions)
        if are_distinct_as_floats or "float" not in self.formats:
            return self.formats
        return frozenset(["versions"])


class SplitScan(NamedTuple):
    """Holds what a scan found in one split. `rows` is exact only if the source has `row_number`."""

    columns: dict[str, ColumnScan]
    # The types that its columns have in a frame, even if they have no values.
    dtypes: dict[str, Any]
    rows: int


def scan_batch(batch: Batch) -> list[SplitScan]:
    """Scan every column of each split. If a file's schema says enough, none of its rows is read."""
    source = batch[0].source

    def is_schema_enough(split: Split) -> bool:
        needs_values = source.types or source.row_number or split.chunk.untyped
        return split.chunk.schema is not None and not needs_values

    scans = []
    for is_unread, splits in groupby(batch, is_schema_enough):
        for run in empty_runs(list(splits)) if is_unread else read_runs(list(splits), None):
            scans += _scan_run(run, is_unread)
    return scans


def _scan_run(run: ReshapedRows, is_unread: bool) -> list[SplitScan]:
    """Scan splits of the same shape together, and return the scan of each."""
    first = run.splits[0]
    source = first.source
    frame = run.frame
    if first.chunk.separator and source.read_options.header:
        _check_second_header(run)
    declared_types = option_by_column(source.types, frame.columns)
    invalid_rows = _invalid_rows(declared_types, frame)
    usable_rows = _usable_rows(source, frame, invalid_rows)
    split_numbers = frame[SPLIT].alias(GROUP)
    splits_with_invalid_rows = {
        number for mask in invalid_rows.values() for number in split_numbers.filter(mask).unique()
    }
    partitions = partition_values(run.splits)
    columns = frame.get_columns()[:-2]
    scans = {}
    for column in columns:
        name = column.name
        all_rows = pl.DataFrame([column.alias(VALUE), split_numbers])
        if is_unread and name in partitions and name not in (first.chunk.schema or {}):
            rows = partitions[name].to_frame(VALUE).with_row_index(GROUP)
        else:
            rows = _drop_rejected(all_rows, usable_rows, invalid_rows.get(name))
        scans[name] = _scan_column(
            run.splits, name, rows, all_rows, name in declared_types, splits_with_invalid_rows
        )
    dtypes = {column.name: column.dtype for column in columns}
    row_counts = np.bincount(split_numbers.to_numpy(), minlength=len(run.splits)).tolist()
    return [
        SplitScan({name: by_split[number] for name, by_split in scans.items()}, dtypes, rows)
        for number, rows in enumerate(row_counts)
    ]


def _drop_rejected(
    rows: pl.DataFrame, is_usable: pl.Series | None, is_invalid: pl.Series | None
) -> pl.DataFrame:
    """Drop a column's invalid values and, if it is text, the values of rows that no entry uses."""
    if rows[VALUE].dtype == pl.String and is_usable is not None:
        return rows.filter(is_usable if is_invalid is None else is_usable & ~is_invalid)
    return rows if is_invalid is None else rows.filter(~is_invalid)


def _scan_column(
    splits: list[Split],
    name: str,
    rows: pl.DataFrame,
    all_rows: pl.DataFrame,
    has_declared_type: bool,
    splits_with_invalid_rows: set[int],
) -> list[ColumnScan]:
    """Scan a column for each split of a run.

    `rows` has its values, and their splits as groups. `all_rows` also has the rejected rows.
    """
    chunk = splits[0].chunk
    count = len(splits)
    values = rows[VALUE]
    is_untyped = has_declared_type or name in splits[0].untyped
    if values.dtype == pl.List(pl.String) and has_declared_type:
        items = rows.explode(VALUE, empty_as_null=False)
        item_formats = matching_formats(items, count, VALUE_FORMATS)
        return [ColumnScan(values.dtype, formats or frozenset()) for formats in item_formats]
    if values.dtype != pl.String or (chunk.schema is not None and not is_untyped):
        dtype = values.dtype if chunk.schema else type_by_values(values)
        if has_declared_type:
            return [ColumnScan(dtype)] * count
        printed_formats = _formats_when_printed(values, has_schema=bool(chunk.schema))
        return [ColumnScan(dtype, printed_formats)] * count

    # JSON, SQLite and sheets have numbers of their own, so their text can only stand for dates.
    candidates = VALUE_FORMATS if is_untyped else TEMPORAL_FORMATS
    has_decimal_points = chunk.has_decimal_points and name in chunk.untyped
    # These two are computed for all splits, once the first needs them.
    rejected_formats = cache(partial(matching_formats, all_rows, count, candidates))
    fractions = cache(partial(_distinct_fractions, rows, count))
    scans = []
    for number, formats in enumerate(matching_formats(rows, count, candidates)):
        has_invalid_rows = number in splits_with_invalid_rows
        if formats is None:
            # Read as empty, such a key or end would hide why its rows are rejected.
            if has_invalid_rows and not has_declared_type:
                formats = rejected_formats()[number]
            scans.append(
                ColumnScan(pl.Null)
                if formats is None
                else ColumnScan(pl.String, formats, is_from_rejected_rows=True)
            )
            continue
        if has_decimal_points and "short" not in formats:
            formats -= {"comma", "comma groups", "spaced"}
        may_be_versions = "float" in formats and "whole" not in formats and not has_declared_type
        versions = fractions()[number] if may_be_versions else frozenset()
        scans.append(ColumnScan(pl.String, formats, versions, has_invalid_rows=has_invalid_rows))
    return scans


def _formats_when_printed(column: pl.Series, has_schema: bool) -> frozenset[str]:
    """Return the formats that a typed column has as text, which it becomes beside a text file.

    With a schema, only its type counts, as its values may not have been read.
    """
    dtype = column.dtype
    names: tuple[str, ...] = ()
    if dtype.is_integer() and dtype not in WIDE_INTEGERS:
        may_round = dtype == pl.Int64 and (has_schema or type_by_values(column) != dtype)
        names = ("integer",) if may_round else ("integer", "whole", "float")
    elif dtype.is_float() or (isinstance(dtype, pl.Decimal) and dtype.precision <= FLOAT_DIGITS):
        names = ("float",)
    elif isinstance(dtype, pl.Datetime):
        has_nanoseconds = dtype.time_unit == "ns"
        if dtype.time_zone is None:
            names = ("nanoseconds",) if has_nanoseconds else ("datetime",)
        elif dtype.time_zone == "UTC":
            names = ("offset",) if has_nanoseconds else ("utc", "offset")
    elif dtype == pl.Date:
        names = ("date", "datetime")
    elif dtype == pl.Boolean:
        names = ("boolean",)
    return frozenset(names)


def _check_second_header(run: ReshapedRows) -> None:
    """Raise for joined files whose columns come in different orders, which would swap values."""
    frame = run.frame
    columns = [column for column in frame.columns if column in run.splits[0].chunk.untyped]
    names = [name_of(column) for column in columns]
    if len(columns) < 2 or len("".join(names)) < _MIN_HEADER_CHARACTERS or pl.List in frame.dtypes:
        return
    header = sorted(map(fold_name, names))
    starts_with_names = pl.all_horizontal(pl.col(columns[:2]).cast(pl.String).is_in(names))
    for *cells, number, line in (
        frame.select(*columns, SPLIT, LINE).filter(starts_with_names).iter_rows()
    ):
        if sorted(fold_name(str(cell)) for cell in cells) == header:
            raise BadFileError(
                run.splits[number].chunk.file,
                f"has a second header at line {line:,}, with the columns in another order. Save "
                "the rows from there on as a file of their own",
            )


def _invalid_rows(declared_types: dict[str, str], frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Return, for each text column that has any, a mask of the values not of its declared type."""
    masks = {}
    for name, family in declared_types.items():
        column = frame[name]
        if family != "text" and column.dtype == pl.String:
            invalid = invalid_values(column, family)
            if len(invalid):
                masks[name] = normalize_text(column).is_in(invalid.implode()).fill_null(False)
    return masks


def _usable_rows(
    source: Source, frame: pl.DataFrame, invalid_rows: dict[str, pl.Series]
) -> pl.Series | None:
    """Return a mask of the rows that some entry can use, or None if no row needs to be ignored."""
    if not source.requirements:
        return None
    is_usable = pl.repeat(False, len(frame), eager=True)
    for requirements in source.requirements:
        required = _plain_columns(requirements.required, frame)
        used = list(invalid_rows)
        if requirements.used is not None:
            used = _plain_columns(requirements.used, frame)
        flaws = [frame[column].is_null() for column in required if frame[column].has_nulls()]
        flaws += (invalid_rows[column] for column in used if column in invalid_rows)
        if not flaws:
            return pl.repeat(True, len(frame), eager=True) if invalid_rows else None
        is_usable |= ~pl.select(pl.any_horizontal(flaws)).to_series()
    return is_usable


def _plain_columns(expressions: Iterable[str], frame: pl.DataFrame) -> list[str]:
    """Return the columns for those expressions that are just a column's name."""
    columns = (find_column(text, frame.columns) for text in expressions)
    return [column for column in columns if column]


def _distinct_fractions(rows: pl.DataFrame, group_count: int) -> list[frozenset[str] | None]:
    """Return each group's distinct values with more than zeros after a point, or None if many."""
    if group_count == 1 and rows[VALUE].head(2 * _MAX_VERSIONS).n_unique() > _MAX_VERSIONS:
        return [None]
    values = pl.col(VALUE).str.strip_chars()
    groups = (
        skip_repeats(rows.drop_nulls())
        .unique()
        .group_by(GROUP)
        .agg(pl.len(), values.filter(values.str.contains(r"^[0-9]+\.0*[1-9][0-9]*$")))
    )
    fractions: list[frozenset[str] | None] = [None] * group_count
    for group, _, texts in groups.filter(pl.col("len") <= _MAX_VERSIONS).rows():
        fractions[group] = frozenset(texts)
    return fractions
