"""Read a split of a source in the shape that the mapping's expressions see.

A *split* is a worker's unit of input: one chunk of a file, with what its source says about it.
Reshaping adds partition columns, flattens records, and applies the source's options `nulls`,
`split`, `explode` and `row_number`.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from cormel_import.formats.column_names import column_for, name_of
from cormel_import.formats.tabular.chunks import LINE, Chunk, add_line_numbers, fold_name
from cormel_import.formats.tabular.flattening import flatten
from cormel_import.formats.tabular.readers import reporting_read_errors
from cormel_import.sources.tables.mapping.column_lookup import find_column, has_nested_columns
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.model import Source


@dataclass(frozen=True)
class Split:
    """Represents one chunk of a source, with all that a worker needs to read it."""

    source: Source
    chunk: Chunk
    # The columns that the file's folders give it, as `year=2024/` does.
    partitions: dict[str, str | None] = field(default_factory=dict)
    # For columns that earlier files write in another case or spacing, those files' names.
    renames: dict[str, str] = field(default_factory=dict)
    # The number that `row_number` gives the row before its first.
    rows_before: int = 0
    # For columns that its file writes differently from the source's others, their value formats.
    format_overrides: dict[str, str] = field(default_factory=dict)

    @property
    def untyped(self) -> frozenset[str]:
        """Return the columns whose text may stand for values of any type."""
        return self.chunk.untyped | set(map(column_for, self.partitions))

    @property
    def is_json(self) -> bool:
        """Return True if its records name their own fields, with no header or schema."""
        return self.chunk.schema is None and self.chunk.unit == "line" and not self.chunk.separator

    def describe_line(self, line: int) -> str:
        """Name a row for a message, as `orders.csv, line 7`."""
        return f"{self.chunk.file}, {self.chunk.unit} {line:,}"


class ReshapedRows(NamedTuple):
    """Holds a split's rows, and how many rows were dropped for an empty `explode` list."""

    frame: pl.DataFrame
    childless: int


def read_split(split: Split, columns: Collection[str] | None = None) -> ReshapedRows:
    """Read and reshape a split, with at least those of `columns` that it has. None means all."""
    # The column `a.b` may be a field of the file's column `a`, so each prefix is read too.
    wanted_names = set()
    for name in (*map(name_of, columns or ()), *split.source.explode):
        parts = name.split(".")
        wanted_names |= {fold_name(".".join(parts[:length])) for length in range(1, len(parts) + 1)}

    def is_wanted(column: str) -> bool:
        return columns is None or fold_name(name_of(column)) in wanted_names

    with reporting_read_errors(split.chunk.file):
        frame, childless = _reshape(split, split.chunk.read(is_wanted))
    return ReshapedRows(frame.rename(split.renames, strict=False), childless)


def empty_frame(split: Split, schema: Any) -> pl.DataFrame:
    """Return a frame with a split's reshaped columns and no rows, from its file's schema alone."""
    with reporting_read_errors(split.chunk.file):
        return _reshape(split, add_line_numbers(schema.to_frame(), 1)).frame


def _reshape(split: Split, frame: pl.DataFrame) -> ReshapedRows:
    source = split.source
    partition_columns = [
        pl.lit(value, pl.String).alias(column_for(name))
        for name, value in split.partitions.items()
        if column_for(name) not in frame
    ]
    frame = _normalize(source, frame.with_columns(partition_columns), exploded=[])
    childless = 0
    for index, name in enumerate(source.explode):
        column = find_column(name, frame.columns)
        # Some writers omit the list around a single record or, in JSON, around a single value.
        if column is None and has_nested_columns(name, frame.columns):
            continue
        if column is None or frame[column].dtype == pl.Null:
            return ReshapedRows(frame.clear(), childless + len(frame))
        if frame[column].dtype != pl.List:
            if split.is_json:
                continue
            raise MappingError(
                (*source.location, "explode"),
                f"{name} is no list in {split.chunk.file}. For text, give its separator in `split`",
            )
        childless += int((frame[column].list.len().fill_null(0) == 0).sum())
        frame = frame.explode(column, empty_as_null=False, keep_nulls=False)
        frame = _normalize(source, frame, exploded=source.explode[: index + 1])
    if source.row_number:
        first = split.rows_before + 1
        numbers = pl.int_range(first, first + pl.len(), dtype=pl.Int64)
        frame = frame.with_columns(numbers.alias(column_for(source.row_number)))
    return ReshapedRows(frame.select(pl.exclude(LINE), LINE), childless)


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
