"""A value in the type that Neo4j stores it as: its own, or text where that would round."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from cormel_import.formats.tabular.type_inference import SPELLINGS, survives_as_float
from cormel_import.graph.values import (
    OFFSET_DATETIME,
    OFFSET_TIME,
    as_json,
    as_text,
    is_in_calendar,
)
from cormel_import.sources.tables.inference.column_types import Column
from cormel_import.sources.tables.mapping.errors import Mistake
from cormel_import.sources.tables.mapping.expressions import Value, compile_value
from cormel_import.sources.tables.mapping.model import Point, Text
from cormel_import.sources.tables.transform.rows import (
    Rows,
    Values,
    conform,
    fault,
    first_faults,
    shown,
)

_WIDE = (pl.UInt64, pl.Int128, pl.UInt128)
_DATES = (pl.Date, pl.Datetime)
_LIMITS = {"latitude": 90, "longitude": 180}


@dataclass(frozen=True)
class Output:
    """One value, or the two of a point. `fits` is false once a value is known that would round.

    `stored_as` is the type of the values that a database has already, if that is a wider one.
    """

    values: tuple[Value, ...]
    is_key: bool = False
    fits: bool = True
    stored_as: Any = None

    @property
    def columns(self) -> list[str]:
        return [column for value in self.values for column in value.columns]

    @property
    def text(self) -> str:
        return self.values[0].given.text

    def of(self, rows: Rows) -> Values:
        values = self._in_own_type(rows)
        if self.stored_as is None:
            return values
        widened = conform(values.series, self.stored_as)
        return Values(widened.series, first_faults([values.faults, widened.faults]))

    def _in_own_type(self, rows: Rows) -> Values:
        if len(self.values) > 1:
            return _point([value.of(rows) for value in self.values])
        own = self.values[0].of(rows)
        values, dtype, faults = pl.lit(own.series), own.series.dtype, [own.faults]
        if (
            dtype in _DATES
            and (is_beyond := pl.select(~is_in_calendar(values, dtype)).to_series()).any()
        ):
            reason = pl.lit(f"{self.text} is infinity, or as far off")
            faults.append(pl.select(pl.when(is_beyond).then(reason)).to_series())
        return Values(pl.select(self._stored(values, dtype)).to_series(), first_faults(faults))

    def dtype(self, columns: dict[str, Column]) -> Any:
        return self.of(Rows.blank(columns)).series.dtype

    def can_fail(self, columns: dict[str, Column]) -> bool:
        is_column = len(self.values) == 1 and self.values[0].sql is None
        used = (columns[name] for name in self.columns)
        return (
            not is_column
            or self.stored_as is not None
            or any(c.is_forced or c.is_mixed or c.dtype in _DATES for c in used)
        )

    def is_in_doubt(self, columns: dict[str, Column]) -> bool:
        """Whether its type depends on its values."""
        return bool(self.dtype(columns) != replace(self, fits=False).dtype(columns))

    def fits_in(self, rows: Rows) -> bool:
        series = self.values[0].of(rows).series
        series = (
            series.explode(empty_as_null=False) if series.dtype == pl.List else series
        ).drop_nulls()
        if isinstance(series.dtype, pl.Decimal) and series.dtype.scale and not self.is_key:
            return bool(pl.select(survives_as_float(pl.lit(series).cast(pl.String)).all()).item())
        series = series.drop_nans() if series.dtype.is_float() else series
        return bool((series.cast(pl.Int64, strict=False) == series).fill_null(False).all())

    def as_file_has_it(self, columns: dict[str, Column]) -> "Output":
        value, *others = self.values
        if others or value.sql or not columns[value.columns[0]].spelling:
            return self
        return replace(self, values=(replace(value, as_text=frozenset(value.columns)),))

    def _stored(self, values: pl.Expr, dtype: Any) -> pl.Expr:
        if dtype == pl.List and not (dtype.inner.is_nested() or dtype.inner == pl.Binary):
            return values.list.eval(self._stored(pl.element(), dtype.inner))
        if dtype.is_nested() and dtype not in (OFFSET_DATETIME, OFFSET_TIME):
            return as_json(values, dtype)
        if dtype.is_numeric():
            return self._number(values, dtype)
        # The importer takes no bytes for no value.
        if dtype == pl.Binary or (self.is_key and dtype == pl.String):
            return pl.when(values.cast(pl.Binary).bin.size() > 0).then(values)
        return values

    def _number(self, values: pl.Expr, dtype: Any) -> pl.Expr:
        if dtype.is_float():
            if not self.is_key:
                return values.cast(pl.Float32) if dtype == pl.Float16 else values
            # Keys with a gap come as floats from pandas, and the gap as NaN.
            return values.fill_nan(None).cast(pl.Int64 if self.fits else pl.Float64, strict=False)
        is_short = dtype not in _WIDE and getattr(dtype, "precision", 0) <= 15
        has_decimals = bool(getattr(dtype, "scale", 0))
        if has_decimals and self.is_key and not self.fits:
            return as_text(values, dtype).str.strip_chars_end("0").str.strip_chars_end(".")
        if not (self.fits or is_short):
            return as_text(values, dtype)
        if has_decimals and not self.is_key:
            # Only short digits divide exactly.
            return (values if is_short else values.cast(pl.String)).cast(pl.Float64)
        return values.cast(pl.Int64, strict=False)


def compile_output(
    given: Text | Point, source: str, columns: dict[str, Column], is_key: bool = False
) -> Output:
    texts = (given,) if isinstance(given, Text) else (given.latitude, given.longitude)
    output = Output(tuple(compile_value(text, source, columns) for text in texts), is_key)
    if not is_key:
        return output
    if isinstance(given, Point) or output.dtype(columns) == pl.List:
        raise Mistake(texts[0].at, "a key cannot be a list or a point. For a list, `explode` it")
    # 1.1 and 1.10 are one number, but two keys.
    spelling = columns[output.columns[0]].spelling if output.columns else None
    is_fraction = spelling and spelling != "whole" and SPELLINGS[spelling].family == "float"
    return output.as_file_has_it(columns) if is_fraction else output


def _point(parts: list[Values]) -> Values:
    faults, numbers = [own.faults for own in parts], {}
    for (name, limit), own in zip(_LIMITS.items(), parts, strict=True):
        text = own.series.cast(pl.String) if not own.series.dtype.is_nested() else shown(own.series)
        numbers[name] = number = text.cast(pl.Float64, strict=False)
        if (is_bad := text.is_not_null() & ~(number.abs() <= limit).fill_null(False)).any():
            reason = fault(f"a value is no {name}", shown(own.series) + f" is no {name}")
            faults.append(pl.select(pl.when(is_bad).then(reason)).to_series())
    is_whole = pl.all_horizontal(pl.all().is_not_null())
    point = pl.DataFrame(numbers).select(pl.when(is_whole).then(pl.struct(pl.all())))
    return Values(point.to_series(), first_faults(faults))
