"""Read a batch of a source's splits in the shape that the mapping's expressions see.

Reshaping adds partition columns, flattens records, and applies the source's options `nulls`,
`split`, `explode` and `row_number`. Consecutive splits of the same shape are a *run*, and are
reshaped together.
"""

from collections.abc import Collection, Iterator
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.formats.tabular.chunks import LINE, add_line_numbers, fold_name
from cormel_import.formats.tabular.flattening import flatten
from cormel_import.formats.tabular.readers import reporting_read_errors
from cormel_import.sources.tables.inference.splits import SPLIT, Batch, Split
from cormel_import.sources.tables.mapping.column_lookup import find_column, has_nested_columns
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.model import Source


class ReshapedRows(NamedTuple):
    """Holds the rows of some splits, and how many rows were dropped for an empty `explode` list.

    The frame's last columns are SPLIT, which indexes `splits`, and LINE.
    """

    splits: list[Split]
    frame: pl.DataFrame
    childless: int


def read_batch(batch: Batch, columns: Collection[str] | None) -> ReshapedRows:
    """Read and reshape a batch, with at least those of `columns` that it has. None means all."""
    runs = list(read_runs(batch, columns))
    if len(runs) == 1:
        return runs[0]
    frames = []
    splits_before = 0
    for run in runs:
        frames.append(run.frame.with_columns(run.frame[SPLIT] + splits_before))
        splits_before += len(run.splits)
    # A column has one type in a batch, or else the type Null.
    frame = pl.concat(frames, how="diagonal_relaxed", rechunk=True)
    return ReshapedRows(batch, frame, sum(run.childless for run in runs))


def read_runs(batch: Batch, columns: Collection[str] | None) -> Iterator[ReshapedRows]:
    """Read a batch as `read_batch` does, but yield each run by itself."""
    # The column `a.b` may be a field of the file's column `a`, so each prefix is read too.
    wanted_names = set()
    for name in (*map(name_of, columns or ()), *batch[0].source.explode):
        parts = name.split(".")
        wanted_names |= {fold_name(".".join(parts[:length])) for length in range(1, len(parts) + 1)}

    @cache
    def is_wanted(column: str) -> bool:
        return columns is None or fold_name(name_of(column)) in wanted_names

    def read(split: Split) -> tuple[Split, pl.DataFrame]:
        with reporting_read_errors(split.chunk.file):
            return split, split.chunk.read(is_wanted)

    for _, run in groupby(
        map(read, batch), lambda pair: _shape_of(pair[0], pair[1].columns, pair[1].dtypes)
    ):
        splits, frames = zip(*run, strict=True)
        yield _reshape(list(splits), list(frames))


def empty_runs(batch: Batch) -> Iterator[ReshapedRows]:
    """Yield what `read_runs` would, but without rows, from the schemas that the files declare."""
    for _, run in groupby(batch, _shape_of):
        splits = list(run)
        no_rows = add_line_numbers(pl.DataFrame(schema=splits[0].chunk.schema), 1)
        yield _reshape(splits, [no_rows])


def partition_values(splits: list[Split]) -> dict[str, pl.Series]:
    """Return each partition column of a run, with a value for each split."""
    return {
        column_for(name): pl.Series([split.partitions[name] for split in splits], dtype=pl.String)
        for name in splits[0].partitions
    }


def _shape_of(split: Split, *columns_and_types: Any) -> tuple[Any, ...]:
    """Return all that decides how a split is reshaped and scanned, other than its values."""
    chunk = split.chunk
    file_form = (chunk.schema, chunk.untyped, chunk.has_decimal_points, chunk.separator, chunk.unit)
    return *file_form, list(split.partitions), split.renames, *columns_and_types


def _reshape(splits: list[Split], frames: list[pl.DataFrame]) -> ReshapedRows:
    """Join the frames of a run, and reshape them."""
    first = splits[0]
    source = first.source
    with reporting_read_errors(first.chunk.file):
        frame = pl.concat(frames, rechunk=True) if len(frames) > 1 else frames[0]
        numbers = np.repeat(np.arange(len(frames), dtype=np.uint32), list(map(len, frames)))
        partition_columns = [
            values.gather(numbers).alias(column)
            for column, values in partition_values(splits).items()
            if column not in frame
        ]
        frame = frame.hstack([*partition_columns, pl.Series(SPLIT, numbers)])
        frame, childless = _explode(splits, _normalize(source, frame, exploded=[]))
    if source.row_number:
        numbers = frame[SPLIT].to_numpy()
        rows_before = np.array([split.rows_before for split in splits])
        offsets = rows_before - np.searchsorted(numbers, np.arange(len(splits)))
        row_numbers = offsets[numbers] + np.arange(1, len(frame) + 1)
        frame = frame.with_columns(pl.Series(column_for(source.row_number), row_numbers))
    columns = [column for column in frame if column.name not in (SPLIT, LINE)]
    frame = pl.DataFrame([*columns, frame[SPLIT], frame[LINE]])
    return ReshapedRows(
        splits, frame.rename(first.renames, strict=False) if first.renames else frame, childless
    )


def _explode(splits: list[Split], frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Apply the source's `explode`. Return the rows, and the number that had an empty list."""
    split = splits[0]
    source = split.source
    childless = 0
    for index, name in enumerate(source.explode):
        column = find_column(name, frame.columns)
        # Some writers omit the list around a single record or, in JSON, around a single value.
        if column is None and has_nested_columns(name, frame.columns):
            continue
        if column is None or frame[column].dtype == pl.Null:
            return frame.clear(), childless + len(frame)
        if frame[column].dtype != pl.List:
            if split.is_json:
                _check_no_lists_as_text(splits, name, frame.select(column, SPLIT, LINE))
                continue
            raise MappingError(
                (*source.location, "explode"),
                f"{name} is no list in {split.chunk.file}. For text, give its separator in `split`",
            )
        childless += int((frame[column].list.len().fill_null(0) == 0).sum())
        frame = frame.explode(column, empty_as_null=False, keep_nulls=False)
        frame = _normalize(source, frame, exploded=source.explode[: index + 1])
    return frame, childless


def _check_no_lists_as_text(splits: list[Split], name: str, rows: pl.DataFrame) -> None:
    """Raise if a JSON field's lists became text, because its other values cannot be their items."""
    values = rows.to_series().alias("")
    if values.dtype != pl.String or not values.str.starts_with("[").any():
        return
    lists = rows.filter(
        values.str.starts_with("[") & values.str.json_path_match("$[0]").is_not_null()
    )
    if len(lists):
        _, number, line = lists.row(0)
        raise MappingError(
            (*splits[0].source.location, "explode"),
            f"{name} cannot be exploded: {splits[number].describe_line(line)} has a list for it, "
            "but that is text, or other records have a value that cannot be one of its items. "
            "Write null or [] where a record has no items",
        )


def _normalize(source: Source, frame: pl.DataFrame, exploded: list[str]) -> pl.DataFrame:
    """Flatten records, and apply `nulls` and `split`. Each explode uncovers more to do this to."""
    return _split_lists(source, _replace_nulls(source, flatten(frame)), exploded)


def _replace_nulls(source: Source, frame: pl.DataFrame) -> pl.DataFrame:
    """Replace the texts that the source lists in `nulls` with null."""
    nulls = source.read_options.nulls
    if not nulls:
        return frame
    texts = [pl.col(column.name) for column in frame if column.dtype == pl.String]
    return frame.with_columns(
        pl.when(~text.str.strip_chars().is_in(nulls)).then(text) for text in texts
    )


def _split_lists(source: Source, frame: pl.DataFrame, exploded: list[str]) -> pl.DataFrame:
    """Make lists of the columns that `split` names, unless they already hold exploded items."""
    for name, separator in source.list_separators.items():
        column = find_column(name, frame.columns)
        is_exploded = find_column(name, map(column_for, exploded))
        if column and not is_exploded and not frame[column].dtype.is_nested():
            items = pl.col(column).cast(pl.String).str.split(separator)
            trimmed = items.list.eval(pl.element().str.strip_chars())
            frame = frame.with_columns(trimmed.list.filter(pl.element() != ""))
    return frame
