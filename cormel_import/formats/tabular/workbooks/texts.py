"""Write a column of cells as text that type inference reads back without loss.

As text, a column keeps its type across files, and despite a row that is rejected later.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, time, timedelta
from decimal import Decimal
from types import NoneType

import polars as pl

from cormel_import.formats.tabular.type_inference import VALUE_FORMATS
from cormel_import.formats.tabular.workbooks.cells import CellValue

# Type inference takes a number with more digits before its point only as an integer.
_LONG_NUMBER = 1e15
_INTEGER_LIMIT = 2.0**63
_NUMBER_OR_BOOLEAN = "|".join(
    VALUE_FORMATS[name].pattern for name in ("integer", "thousands", "comma", "boolean")
)


def column_text(cells: Sequence[CellValue]) -> pl.Series:
    """Return the text of each cell. An empty cell gives null."""
    cell_types = set(map(type, cells)) - {NoneType}
    if cell_types <= {str}:
        return pl.Series(cells, dtype=pl.String).replace("", None)
    if cell_types == {bool}:
        return pl.Series(cells, dtype=pl.Boolean).cast(pl.String)
    if cell_types == {float}:
        numbers = pl.Series(cells, dtype=pl.Float64)
        if (numbers.abs() < _LONG_NUMBER).all():
            return numbers.cast(pl.String).str.strip_suffix(".0").replace("-0", "0")
    if timedelta in cell_types:
        cells = [_since_midnight(cell) if isinstance(cell, time) else cell for cell in cells]
    has_fractions = float in cell_types and any(
        isinstance(cell, float) and cell % 1 for cell in cells
    )
    return pl.Series([cell_text(cell, has_fractions) or None for cell in cells], dtype=pl.String)


def cell_text(cell: CellValue, is_among_fractions: bool = False) -> str:
    """Return one cell's text."""
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return _number_text(cell, is_among_fractions)
    if isinstance(cell, timedelta):
        return _duration_text(cell)
    return "" if cell is None else str(cell)


def may_infer_type(cells: Sequence[CellValue], nulls: Collection[str]) -> bool:
    """Return True unless inference could turn a cell that is stored as text into a number.

    A word among numbers is harmless: it keeps the column text, unless its row is rejected.
    """
    cell_types = set(map(type, cells)) - {NoneType}
    if str not in cell_types or cell_types == {str}:
        return str not in cell_types
    texts = {cell.strip() for cell in cells if isinstance(cell, str)}.difference(nulls)
    looks_typed = pl.Series(list(texts), dtype=pl.String).str.contains(
        f"^(?:{_NUMBER_OR_BOOLEAN})$"
    )
    return not looks_typed.any()


def _number_text(number: float, is_among_fractions: bool) -> str:
    """Write a float in a form that type inference gives the same type as the rest of its column."""
    if abs(number) < _LONG_NUMBER:
        # Adding zero turns -0.0 into 0.0.
        return repr(number + 0.0).removesuffix(".0")
    digits = Decimal(repr(number))
    if abs(number) < _INTEGER_LIMIT and not is_among_fractions:
        return str(int(digits))
    return f"{digits.normalize():e}"


def _duration_text(duration: timedelta) -> str:
    """Write a duration as `PT36H15M00S`."""
    sign = "-" if duration.days < 0 else ""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    minutes, seconds = divmod(rest.seconds, 60)
    fraction = f".{rest.microseconds:06}".rstrip("0").rstrip(".")
    return f"{sign}PT{hours}H{minutes:02}M{seconds:02}{fraction}S"


def _since_midnight(clock: time) -> timedelta:
    return datetime.combine(datetime.min, clock) - datetime.min
