"""Hold the rows of one batch, and convert each column to its type when it is first needed.

A batch is one chunk of a source's files, or several small ones. The scan has already inferred the
type of each column, and the value format in which its text is written.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from cormel_import.engine.keyed.parts import ROW
from cormel_import.formats.tabular import chunks
from cormel_import.formats.tabular.type_inference import (
    VALUE_FORMATS,
    normalize_offset,
    normalize_text,
    to_wall_clock,
)
from cormel_import.graph.values import contains_null, null_column
from cormel_import.sources.tables.inference.column_types import ColumnType
from cormel_import.sources.tables.inference.reshaping import read_batch
from cormel_import.sources.tables.inference.splits import Batch
from cormel_import.sources.tables.transform.casts import (
    checked_cast,
    decode_utf8,
    lost_value_errors,
)
from cormel_import.sources.tables.transform.row_errors import (
    CheckedValues,
    first_errors,
    keep_where,
)

# For the formats that keep an offset from UTC, the field of the struct that holds such a value.
_FIELD_BY_OFFSET_FORMAT = {"offset": "datetime", "offset time": "time"}
# These formats give null for text that needs trimming, so they can be tried without it first.
# They are keys of VALUE_FORMATS, where each is described.
_FORMATS_TRIED_UNTRIMMED = ("short", "integer", "whole", "float", "date")


@dataclass(frozen=True)
class TypedRows:
    """Holds the rows of a batch, with the types of its source's columns."""

    # The columns as the file has them, and ROW, which numbers the batch's rows.
    frame: pl.DataFrame
    columns: dict[str, ColumnType]
    # How many of the file's rows were dropped for an empty `explode` list.
    empty_explode_rows: int = 0
    _converted: dict[str, CheckedValues] = field(default_factory=dict)

    @classmethod
    def read(
        cls, batch: Batch, columns: dict[str, ColumnType], wanted: Collection[str] | None
    ) -> "TypedRows":
        """Read the wanted columns of a batch, or all of them if `wanted` is None."""
        _, frame, childless = read_batch(batch, wanted)
        overrides = {
            name: replace(columns[name], value_format=value_format)
            for name, value_format in batch[0].format_overrides.items()
        }
        return cls(frame.with_row_index(ROW), columns | overrides, childless)

    @classmethod
    def null_row(cls, columns: dict[str, ColumnType]) -> "TypedRows":
        """Return one row of nulls, which is enough to find the type of any expression."""
        return cls(pl.DataFrame({ROW: [0]}), columns)

    def __len__(self) -> int:
        return len(self.frame)

    def filter(self, mask: pl.Series) -> "TypedRows":
        """Return the rows for which the mask is true."""
        return TypedRows(self.frame.filter(mask), self.columns, self.empty_explode_rows)

    def text_bytes(self, names: Collection[str]) -> pl.Series:
        """Return the size of each row's text and bytes in some columns."""
        sizes = pl.zeros(len(self), pl.Int64, eager=True)
        for column in self.frame:
            if column.name in names and column.dtype in (pl.String, pl.Binary):
                sizes += column.cast(pl.Binary).bin.size().fill_null(0)
        return sizes

    def slices(self) -> Iterator["TypedRows"]:
        """Yield the rows in slices with about as much text as a chunk has."""
        slice_numbers = self.text_bytes(self.columns).cum_sum() // chunks.BYTES_PER_CHUNK
        start = 0
        for length in slice_numbers.unique_counts():
            empty_explode_rows = 0 if start else self.empty_explode_rows
            yield TypedRows(self.frame.slice(start, length), self.columns, empty_explode_rows)
            start += length

    def raw(self, name: str) -> CheckedValues:
        """Return a column before its value format is applied. An all-null one is a String."""
        dtype = self.columns[name].dtype
        values = self.frame.get_column(name, default=None)
        if values is None or dtype == pl.Null:
            return CheckedValues(
                null_column(name, pl.String if dtype == pl.Null else dtype, len(self))
            )
        if dtype == pl.String and values.dtype == pl.Binary:
            return decode_utf8(values)
        return checked_cast(values, dtype)

    def typed(self, name: str) -> CheckedValues:
        """Return a column in its inferred type. Timestamps with offsets are converted to UTC."""
        if name not in self._converted:
            self._converted[name] = self._convert(name)
        return self._converted[name]

    def typed_with_offsets(self, name: str) -> CheckedValues:
        """Return a column as `typed` does, but with each time's own offset from UTC kept.

        polars has no such type, so these values are text in a struct, and SQL cannot use them.
        """
        column = self.columns[name]
        struct_field = _FIELD_BY_OFFSET_FORMAT.get(column.value_format or "")
        if not struct_field:
            return self.typed(name)
        valid = self.typed(name) if column.format_can_fail else self.raw(name)
        text = normalize_offset(pl.lit(normalize_text(self.raw(name).series)))
        values = keep_where(valid.series.is_not_null(), pl.struct(text.alias(struct_field)))
        return CheckedValues(values, valid.errors)

    def wall_clock(self, name: str) -> CheckedValues:
        """Return a column of zoned times as their own clocks showed them, without a zone."""
        typed = self.typed(name)
        if self.columns[name].value_format != "offset":
            return CheckedValues(typed.series.dt.replace_time_zone(None), typed.errors)
        local = to_wall_clock(pl.lit(normalize_text(self.raw(name).series)))
        return CheckedValues(pl.select(local).to_series(), typed.errors)

    def _convert(self, name: str) -> CheckedValues:
        column = self.columns[name]
        raw = self.raw(name)
        if column.dtype == pl.Null:
            return CheckedValues(raw.series.cast(pl.Null))
        if column.value_format is None:
            return raw
        value_format = VALUE_FORMATS[column.value_format]
        text = pl.lit(raw.series)
        cause = f"which is no {value_format.family}"
        if column.dtype == pl.List:
            lists = pl.select(
                text.list.eval(value_format.convert_or_null(pl.element()))
            ).to_series()
            fully_converted = keep_where(~contains_null(pl.lit(lists)), lists)
            errors = lost_value_errors(raw.series.alias(name), fully_converted, f"{cause} list")
            return CheckedValues(lists, errors)
        convert = value_format.convert_or_null if column.format_can_fail else value_format.convert
        # Trimming takes as long as converting, and most columns do not need it.
        if column.value_format in _FORMATS_TRIED_UNTRIMMED:
            typed = pl.select(convert(text)).to_series()
            if typed.null_count() == raw.series.null_count():
                return CheckedValues(typed, raw.errors)
        trimmed = normalize_text(raw.series).to_frame("text")
        typed = trimmed.select(convert(pl.col("text"))).to_series()
        errors = lost_value_errors(raw.series.alias(name), typed, cause)
        return CheckedValues(typed, first_errors([raw.errors, errors]))
