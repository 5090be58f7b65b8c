"""A split's rows, whose columns get their types as they are asked for."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from cormel_import.engine.keyed.parts import ROW
from cormel_import.formats.columns import name_of
from cormel_import.formats.tabular.shapes import EXACT_AS_FLOAT
from cormel_import.formats.tabular.spellings import SPELLINGS, with_offset
from cormel_import.graph.tables import exact_double
from cormel_import.graph.values import (
    OFFSET_DATETIME,
    OFFSET_TIME,
    POINT,
    as_json,
    as_text,
    fields_of,
    record_of,
)
from cormel_import.sources.tables.columns import Column
from cormel_import.sources.tables.shaping import Split, read_split

_WITH_OFFSET = {"offset": "datetime", "offset time": "time"}
_MOST_SHOWN = 80


@dataclass(frozen=True)
class Values:
    """One for each row. `faults` has the reason for each row that has none that can be used."""

    series: pl.Series
    faults: pl.Series | None = None


@dataclass(frozen=True)
class Rows:
    """`frame` has ROW, which numbers the split's rows."""

    frame: pl.DataFrame
    columns: dict[str, Column]
    _typed: dict[str, Values] = field(default_factory=dict)

    @classmethod
    def read(
        cls, split: Split, columns: dict[str, Column], wanted: Collection[str] | None
    ) -> tuple["Rows", int]:
        """The rows, and how many of the file's had nothing to explode."""
        frame, childless = read_split(split, wanted)
        return cls(frame.with_row_index(ROW), columns), childless

    @classmethod
    def blank(cls, columns: dict[str, Column]) -> "Rows":
        """One row without values: enough to find the type of anything."""
        return cls(pl.DataFrame({ROW: [0]}), columns)

    def __len__(self) -> int:
        return len(self.frame)

    def filter(self, keep: pl.Series) -> "Rows":
        return Rows(self.frame.filter(keep), self.columns)

    def raw(self, name: str) -> Values:
        """As its files have it; a column of text that has no values is still text."""
        column = self.columns[name]
        if name not in self.frame or column.dtype == pl.Null:
            dtype = pl.String if column.dtype == pl.Null else column.dtype
            return Values(pl.repeat(None, len(self), eager=True).cast(dtype))
        return conform(self.frame[name], column.dtype)

    def typed(self, name: str) -> Values:
        if name not in self._typed:
            self._typed[name] = self._convert(name)
        return self._typed[name]

    def exact(self, name: str) -> Values:
        """As `typed`, but a time keeps its own offset from UTC, which polars cannot work with."""
        if not (kind := _WITH_OFFSET.get(self.columns[name].spelling or "")):
            return self.typed(name)
        text = with_offset(pl.lit(self.raw(name).series).str.strip_chars())
        return Values(
            pl.select(pl.when(text.is_not_null()).then(pl.struct(text.alias(kind)))).to_series()
        )

    def _convert(self, name: str) -> Values:
        column, raw = self.columns[name], self.raw(name)
        if column.dtype == pl.Null:
            return Values(raw.series.cast(pl.Null))
        if column.spelling is None:
            return raw
        spelling, text = SPELLINGS[column.spelling], pl.lit(raw.series)
        convert = spelling.checked if column.is_forced else spelling.convert
        # Trimming takes as long as converting, and a value that needs it is null without.
        if column.spelling in ("short", "integer", "whole", "float", "date"):
            typed = pl.select(convert(text)).to_series()
            if typed.null_count() == raw.series.null_count():
                return Values(typed)
        typed = (
            raw.series.str.strip_chars()
            .to_frame("text")
            .select(convert(pl.col("text")))
            .to_series()
        )
        return Values(typed, _lost(raw.series.alias(name), typed, f"which is no {spelling.family}"))


def conform(series: pl.Series, dtype: Any) -> Values:
    """In the type that `common_type` gave for it and others."""
    if series.dtype == dtype:
        return Values(series)
    converted = pl.select(
        _conformed(pl.lit(series), series.dtype, dtype).alias(series.name)
    ).to_series()
    return Values(
        converted, _lost(series, converted, "which the type of its other values cannot hold")
    )


def shown(series: pl.Series) -> pl.Series:
    """For a message: text in quotes, and nothing very long."""
    words = conform(series, pl.String).series
    cut = (
        pl.when(words.str.len_chars() > _MOST_SHOWN)
        .then(words.str.head(_MOST_SHOWN) + "...")
        .otherwise(words)
    )
    return pl.select(
        ("'" + cut + "'" if series.dtype == pl.String else cut).fill_null("nothing")
    ).to_series()


def _lost(before: pl.Series, after: pl.Series, why: str) -> pl.Series | None:
    if after.null_count() == before.null_count():
        return None
    reason = f"{name_of(before.name)} is " + shown(before) + f", {why}"
    return pl.select(pl.when(after.is_null() & before.is_not_null()).then(reason)).to_series()


def _conformed(values: pl.Expr, have: Any, want: Any) -> pl.Expr:
    if have in (want, pl.Null):
        return values.cast(want)
    if want == pl.String:
        is_single = not have.is_nested() or have in (OFFSET_DATETIME, OFFSET_TIME, POINT)
        return as_text(values, have) if is_single else as_json(values, have)
    if want == pl.List:
        return values.list.eval(_conformed(pl.element(), have.inner, want.inner))
    if want == pl.Struct:
        own, types = fields_of(values, have), have.to_schema()
        fields = {
            name: _conformed(own.get(name, pl.lit(None)), types.get(name, pl.Null), dtype)
            for name, dtype in want.to_schema().items()
        }
        return record_of(fields, like=values)
    if have == pl.Float32:
        return exact_double(values)
    if have == pl.Int64 and want == pl.Float64:
        values = pl.when(values.is_between(-EXACT_AS_FLOAT, EXACT_AS_FLOAT)).then(values)
    converted = values.cast(want, strict=False)
    return (
        pl.when(converted.cast(have) == values).then(converted) if have.is_temporal() else converted
    )
