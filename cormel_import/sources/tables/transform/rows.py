"""A split's rows, whose columns get their types as they are asked for."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from cormel_import.engine.keyed.parts import ROW
from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT
from cormel_import.formats.tabular.type_inference import (
    SPELLINGS,
    trimmed,
    with_offset,
    without_offset,
)
from cormel_import.graph.tables import exact_double
from cormel_import.graph.values import (
    OFFSET_DATETIME,
    OFFSET_TIME,
    POINT,
    as_json,
    as_text,
    fields_of,
    record_of,
    with_nulls,
)
from cormel_import.sources.tables.inference.column_types import Column
from cormel_import.sources.tables.inference.reshaping import Split, read_split

_WITH_OFFSET = {"offset": "datetime", "offset time": "time"}
_MOST_SHOWN = 80
# It stands between the kind of a fault and its words.
KIND_SEPARATOR = "\x1f"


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
        respelt = {n: replace(columns[n], spelling=s) for n, s in split.spellings.items()}
        return cls(frame.with_row_index(ROW), columns | respelt), childless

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
        if self.frame[name].dtype == pl.Binary and column.dtype == pl.String:
            return _decoded(self.frame[name])
        return conform(self.frame[name], column.dtype)

    def typed(self, name: str) -> Values:
        if name not in self._typed:
            self._typed[name] = self._convert(name)
        return self._typed[name]

    def exact(self, name: str) -> Values:
        """As `typed`, but a time keeps its own offset from UTC, which polars cannot work with."""
        if not (kind := _WITH_OFFSET.get(self.columns[name].spelling or "")):
            return self.typed(name)
        typed = self.typed(name) if self.columns[name].is_forced else self.raw(name)
        text = with_offset(pl.lit(trimmed(self.raw(name).series)))
        exact = pl.when(typed.series.is_not_null()).then(pl.struct(text.alias(kind)))
        return Values(pl.select(exact).to_series(), typed.faults)

    def wall_clock(self, name: str) -> Values:
        """Return a column of zoned times as their own clocks showed them, without a zone."""
        typed = self.typed(name)
        if self.columns[name].spelling != "offset":
            return Values(typed.series.dt.replace_time_zone(None), typed.faults)
        local = without_offset(pl.lit(trimmed(self.raw(name).series)))
        return Values(pl.select(local).to_series(), typed.faults)

    def _convert(self, name: str) -> Values:
        column, raw = self.columns[name], self.raw(name)
        if column.dtype == pl.Null:
            return Values(raw.series.cast(pl.Null))
        if column.spelling is None:
            return raw
        spelling, text = SPELLINGS[column.spelling], pl.lit(raw.series)
        convert = spelling.checked if column.is_forced else spelling.convert
        why = f"which is no {spelling.family}"
        if column.dtype == pl.List:
            lists = pl.select(text.list.eval(spelling.checked(pl.element()))).to_series()
            whole = pl.select(pl.when(~with_nulls(pl.lit(lists))).then(lists)).to_series()
            return Values(lists, _lost(raw.series.alias(name), whole, f"{why} list"))
        # Trimming takes as long as converting, and a value that needs it is null without.
        if column.spelling in ("short", "integer", "whole", "float", "date"):
            typed = pl.select(convert(text)).to_series()
            if typed.null_count() == raw.series.null_count():
                return Values(typed, raw.faults)
        typed = trimmed(raw.series).to_frame("text").select(convert(pl.col("text"))).to_series()
        return Values(typed, first_faults([raw.faults, _lost(raw.series.alias(name), typed, why)]))


def first_faults(faults: Collection[pl.Series | None]) -> pl.Series | None:
    """Return each row's first fault among these, or None if no row has any."""
    found = [fault for fault in faults if fault is not None]
    return pl.select(pl.coalesce(found)).to_series() if found else None


def fault(kind: str, words: pl.Series | pl.Expr) -> pl.Expr:
    """Make a reason that names a row's values. The summary counts such rows by `kind`."""
    return pl.lit(f"{kind}{KIND_SEPARATOR}") + words


def _decoded(values: pl.Series) -> Values:
    """Read bytes as the text that they spell: some writers do not mark their text as such."""
    try:
        return Values(values.cast(pl.String))
    except pl.exceptions.ComputeError:
        texts = [None if value is None else value.decode(errors="replace") for value in values]
    replaced = pl.Series(values.name, texts, pl.String)
    decoded = pl.select(pl.when(replaced.cast(pl.Binary) == values).then(replaced)).to_series()
    return Values(decoded, _lost(values, decoded, "which is not UTF-8 text"))


def conform(series: pl.Series, dtype: Any) -> Values:
    """In the type that `common_type` gave for it and others."""
    if series.dtype == dtype:
        return Values(series)
    converted = pl.select(
        _conformed(pl.lit(series), series.dtype, dtype).alias(series.name)
    ).to_series()
    whole = converted
    if dtype == pl.List and dtype.inner.is_numeric():
        # An item that does not fit has become a null within its list.
        had_nulls = with_nulls(pl.lit(series)) if series.dtype == pl.List else pl.lit(False)
        is_whole = had_nulls | ~with_nulls(pl.lit(converted))
        whole = pl.select(pl.when(is_whole).then(converted)).to_series()
    return Values(converted, _lost(series, whole, "which the type of its other values cannot hold"))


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
    name = name_of(before.name)
    reason = fault(f"{name} has a value {why}", f"{name} is " + shown(before) + f", {why}")
    return pl.select(pl.when(after.is_null() & before.is_not_null()).then(reason)).to_series()


def _conformed(values: pl.Expr, have: Any, want: Any) -> pl.Expr:
    if have in (want, pl.Null):
        return values.cast(want)
    if want == pl.String:
        is_single = not have.is_nested() or have in (OFFSET_DATETIME, OFFSET_TIME, POINT)
        return as_text(values, have) if is_single else as_json(values, have)
    if want == pl.List and have != pl.List:
        single = _conformed(values, have, want.inner)
        return pl.when(values.is_not_null()).then(pl.concat_list(single))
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
