"""One entry's pass over a split's rows: those that it takes, and why it cannot use the others."""

from collections.abc import Callable
from typing import Any

import polars as pl

from cormel_import.engine.keyed.parts import ROW
from cormel_import.formats.tabular.chunks import REASON
from cormel_import.sources.tables.mapping.expressions import Value
from cormel_import.sources.tables.mapping.model import BAD_NAME, MAX_NAME_CHARACTERS
from cormel_import.sources.tables.transform.rows import (
    Rows,
    Values,
    conform,
    fault,
    first_faults,
    shown,
)

_FAULTS = pl.Schema({ROW: pl.UInt32(), REASON: pl.String()})


def is_name(text: pl.Expr) -> pl.Expr:
    is_short = text.str.len_chars().is_between(1, MAX_NAME_CHARACTERS)
    return (is_short & ~text.str.contains(BAD_NAME)).fill_null(False)


class Sieve:
    """`rows` are those that `where` lets through. A row's first fault is the one that counts."""

    def __init__(self, rows: Rows, where: Value | None) -> None:
        self.rows, self.filtered = rows, 0
        self._faults: list[pl.Series | None] = []
        self._refused = [_FAULTS.to_frame()]
        if where:
            keep = self.take(where.of(rows)).cast(pl.Boolean).fill_null(False)
            keep &= self.is_sound()
            self.filtered = len(rows) - int(keep.sum()) - len(refused := self.refused())
            self.rows, self._faults, self._refused = rows.filter(keep), [], [refused]

    def take(self, values: Values, dtype: Any = None) -> pl.Series:
        self._faults.append(values.faults)
        return values.series if dtype is None else self.take(conform(values.series, dtype))

    def refuse(self, is_bad: pl.Series, reason: str | Callable[[], pl.Expr | pl.Series]) -> None:
        if is_bad.any():
            text = pl.lit(reason) if isinstance(reason, str) else reason()
            self._faults.append(pl.select(pl.when(is_bad).then(text)).to_series())

    def names(self, value: Value) -> pl.Series:
        return self.take(value.of(self.rows), pl.String)

    def name_lists(self, value: Value) -> pl.Series:
        """For further labels, of which a row may have none or several."""
        given = self.take(value.of(self.rows))
        lists = (
            given
            if given.dtype == pl.List
            else given.to_frame().select(pl.concat_list(pl.all())).to_series()
        )
        return (
            conform(lists, pl.List(pl.String)).series.list.filter(pl.element() != "").fill_null([])
        )

    def check_names(self, names: pl.Series, kind: str) -> None:
        self.refuse(names.fill_null("") == "", f"it has no {kind}")
        is_bad = pl.select(~is_name(pl.lit(names))).to_series()
        self.refuse(
            is_bad,
            lambda: fault(f"a value cannot be a {kind}", shown(names) + f" cannot be a {kind}"),
        )

    def is_sound(self) -> pl.Series:
        faults = first_faults(self._faults)
        return pl.repeat(True, len(self.rows), eager=True) if faults is None else faults.is_null()

    def excuse(self, keep: pl.Series) -> None:
        """Forget the faults so far of all rows but these."""
        if (faults := first_faults(self._faults)) is not None:
            self._faults = [pl.select(pl.when(keep).then(faults)).to_series()]

    def refused(self) -> pl.DataFrame:
        """ROW and REASON."""
        if (faults := first_faults(self._faults)) is None:
            return pl.concat(self._refused)
        own = pl.DataFrame({ROW: self.rows.frame[ROW], REASON: faults}, _FAULTS).drop_nulls()
        return pl.concat([*self._refused, own])
