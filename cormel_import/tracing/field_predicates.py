"""Ask whether a trace has a value in a field, as `--where` and `--service` do."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.graph.tables import exact_double


@dataclass(frozen=True)
class FieldEquals:
    """Asks whether some node of a trace has a value in a field.

    Without a `field`, the value is the name of a service. The value is `text` as the user typed it.
    """

    field: str | None
    text: str

    def fields(self, service_fields: Sequence[str]) -> Sequence[str]:
        """Return the fields to look in, given those in which the source names services."""
        return [self.field] if self.field else service_fields

    def values(self) -> list[Any]:
        """Return every value that the text may stand for: itself, a boolean or a number."""
        values: list[Any] = [self.text]
        if self.text.lower() in ("true", "false"):
            values.append(self.text.lower() == "true")
        with suppress(ValueError):
            integer = int(self.text)
            if abs(integer) < 1 << 63:
                return [*values, integer]
        with suppress(ValueError):
            number = float(self.text)
            if math.isfinite(number):
                values.append(number)
        return values

    def matches(self, column: pl.Series) -> pl.Series:
        """Return whether each row has the value. A list has it if one of its items does."""
        if isinstance(column.dtype, pl.List):
            return column.list.eval(self._equals(pl.element(), column.dtype.inner)).list.any()
        return pl.select(self._equals(pl.lit(column), column.dtype)).to_series()

    def _equals(self, column: pl.Expr, dtype: Any) -> pl.Expr:
        comparable_types = (int, float) if dtype.is_numeric() else (dtype.to_python(),)
        if dtype == pl.Float32:
            column = exact_double(column)
        for value in self.values():
            if type(value) in comparable_types:
                return column.eq(value)
        # This is false in every row. A literal would have only one row.
        return column.is_null() & False
