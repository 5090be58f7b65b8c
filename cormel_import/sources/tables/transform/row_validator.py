"""Track which of a split's rows one entry can use, and why it rejects the others."""

from collections.abc import Callable

import polars as pl

from cormel_import.engine.keyed.parts import ROW
from cormel_import.formats.tabular.chunks import REASON
from cormel_import.sources.tables.mapping.expressions import Expression
from cormel_import.sources.tables.mapping.model import CONTROL_CHARACTER, MAX_NAME_CHARACTERS
from cormel_import.sources.tables.transform.casts import checked_cast, display_values
from cormel_import.sources.tables.transform.row_errors import (
    CheckedValues,
    first_errors,
    keep_where,
    row_error,
)
from cormel_import.sources.tables.transform.rows import TypedRows

_REJECTED_SCHEMA = pl.Schema({ROW: pl.UInt32(), REASON: pl.String()})


def is_valid_name(text: pl.Expr) -> pl.Expr:
    """Return True for each text that can be a label or a relationship type."""
    has_valid_length = text.str.len_chars().is_between(1, MAX_NAME_CHARACTERS)
    return (has_valid_length & ~text.str.contains(CONTROL_CHARACTER)).fill_null(False)


class RowValidator:
    """Collects row errors while an entry's values are evaluated. A row's first error is reported.

    `rows` are those that pass the entry's `where`, and `filtered_count` counts those that do not.
    A row on which `where` itself fails is in neither: it is rejected.
    """

    def __init__(self, rows: TypedRows, where: Expression | None) -> None:
        self.rows = rows
        self.filtered_count = 0
        self._errors: list[pl.Series | None] = []
        self._rejected_by_where = _REJECTED_SCHEMA.to_frame()
        if where:
            self._apply_filter(where)

    def _apply_filter(self, where: Expression) -> None:
        passes = self.unwrap(where.evaluate(self.rows)).cast(pl.Boolean).fill_null(False)
        passes &= self.is_valid()
        self._rejected_by_where = self.rejected_rows()
        self.filtered_count = len(self.rows) - int(passes.sum()) - len(self._rejected_by_where)
        self.rows = self.rows.filter(passes)
        self._errors = []

    def unwrap(self, values: CheckedValues) -> pl.Series:
        """Record the errors of some values, and return the values."""
        self._errors.append(values.errors)
        return values.series

    def reject(
        self, is_invalid: pl.Series, reason: str | Callable[[], pl.Expr | pl.Series]
    ) -> None:
        """Give an error to the marked rows. A callable `reason` runs only if there are any."""
        if is_invalid.any():
            message = pl.lit(reason) if isinstance(reason, str) else reason()
            self._errors.append(keep_where(is_invalid, message))

    def evaluate_names(self, expression: Expression) -> pl.Series:
        """Return each row's label or relationship type, as text."""
        names = self.unwrap(expression.evaluate(self.rows))
        return self.unwrap(checked_cast(names, pl.String))

    def evaluate_label_lists(self, expression: Expression) -> pl.Series:
        """Return each row's extra labels as a list, since a row may have none or several."""
        labels = self.unwrap(expression.evaluate(self.rows))
        if labels.dtype != pl.List:
            labels = labels.to_frame().select(pl.concat_list(pl.all())).to_series()
        labels = checked_cast(labels, pl.List(pl.String)).series
        return labels.list.filter(pl.element() != "").fill_null([])

    def check_names(self, names: pl.Series, kind: str) -> None:
        """Reject the rows without a usable name. `kind` is "label" or "type"."""
        self.reject(names.fill_null("") == "", f"it has no {kind}")
        is_invalid = pl.select(~is_valid_name(pl.lit(names))).to_series()
        problem = f"cannot be a {kind}"
        self.reject(
            is_invalid,
            lambda: row_error(f"a value {problem}", display_values(names) + f" {problem}"),
        )

    def is_valid(self) -> pl.Series:
        """Return a mask of the rows that have no error so far."""
        errors = first_errors(self._errors)
        return pl.repeat(True, len(self.rows), eager=True) if errors is None else errors.is_null()

    def keep_errors_only_where(self, mask: pl.Series) -> None:
        """Forget the errors so far of the rows for which the mask is false."""
        errors = first_errors(self._errors)
        if errors is not None:
            self._errors = [keep_where(mask, errors)]

    def rejected_rows(self) -> pl.DataFrame:
        """Return ROW and REASON for each rejected row."""
        errors = first_errors(self._errors)
        if errors is None:
            return self._rejected_by_where
        rows = pl.DataFrame({ROW: self.rows.frame[ROW], REASON: errors}, _REJECTED_SCHEMA)
        return pl.concat([self._rejected_by_where, rows.drop_nulls()])
