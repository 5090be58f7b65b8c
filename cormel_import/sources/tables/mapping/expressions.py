"""Evaluate a mapping's expressions. Each is a column's name, or SQL that polars runs on each row.

An expression that fails for some rows does not stop the run. Those rows get an error instead, and
are rejected later. `expression_compiler` makes expressions from the mapping's text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from cormel_import.neo4j.bolt.bisection import apply_with_bisection
from cormel_import.sources.tables.mapping.arithmetic import (
    POLARS_ERRORS,
    evaluate_sql,
    find_silent_errors,
    widen_numbers,
)
from cormel_import.sources.tables.mapping.errors import MappingError
from cormel_import.sources.tables.mapping.model import MappingText
from cormel_import.sources.tables.transform.casts import display_rows
from cormel_import.sources.tables.transform.row_errors import (
    CheckedValues,
    first_errors,
    keep_where,
    row_error,
    spread_over_rows,
)
from cormel_import.sources.tables.transform.rows import TypedRows

# polars fails for all rows or for none, so each value that fails costs a search of its own.
MAX_FAILING_VALUES = 2_000
# An input with this suffix holds the times of a zoned column without their zone.
WALL_CLOCK_SUFFIX = ":wall clock"

_ERROR = ":error"


@dataclass(frozen=True)
class Expression:
    """Represents a compiled expression. Without `sql`, it is simply its one input column."""

    # Pairs of a name in `sql` and the column that it means.
    inputs: tuple[tuple[str, str], ...]
    sql: str | None = None
    # The columns that are taken as their file writes them, without conversion to their type.
    raw_columns: frozenset[str] = frozenset()
    # The names in `sql` that it also uses with WALL_CLOCK_SUFFIX.
    wall_clock_inputs: frozenset[str] = frozenset()
    written: MappingText = field(default=MappingText("", ()), compare=False)

    @property
    def columns(self) -> list[str]:
        """Return the columns that the expression reads."""
        return [column for _, column in self.inputs]

    def with_raw_columns(self) -> "Expression":
        """Return the expression with every column taken as its file writes it."""
        return replace(self, raw_columns=frozenset(self.columns))

    def evaluate(self, rows: TypedRows) -> CheckedValues:
        """Return the value for each row, and an error for each row that has no valid one."""
        if self.sql is None:
            (column,) = self.columns
            return rows.raw(column) if self.raw_columns else rows.typed_with_offsets(column)
        frame, errors = self.read_inputs(rows)
        succeeds = None
        try:
            series = evaluate_sql(self.sql, frame)
        except POLARS_ERRORS:
            failures = self._find_failures(self.sql, frame)
            errors.append(failures)
            succeeds = failures.is_null()
            frame = frame.filter(succeeds)
            series = evaluate_sql(self.sql, frame)
        results = [series, *self._silent_errors(self.sql, frame, series)]
        if succeeds is not None:
            results = [spread_over_rows(result, succeeds) for result in results]
        if not self.inputs:
            # A constant was evaluated only once.
            results = [result.new_from_index(0, len(rows)) for result in results]
        series, *silent_errors = results
        return CheckedValues(series, first_errors([*errors, *silent_errors]))

    def read_inputs(self, rows: TypedRows) -> tuple[pl.DataFrame, list[pl.Series | None]]:
        """Return the frame on which `sql` runs, and the errors in converting each input."""
        inputs = {
            name: rows.raw(column) if column in self.raw_columns else rows.typed(column)
            for name, column in self.inputs
        }
        for name, column in self.inputs:
            if name in self.wall_clock_inputs:
                inputs[name + WALL_CLOCK_SUFFIX] = rows.wall_clock(column)
        frame = pl.DataFrame(
            {name: widen_numbers(values.series) for name, values in inputs.items()}
        )
        return frame, [values.errors for values in inputs.values()]

    def _silent_errors(
        self, sql: str, frame: pl.DataFrame, result: pl.Series
    ) -> Iterator[pl.Series]:
        """Yield the row errors for each way in which polars gave a wrong result without failing."""
        for problem, is_wrong in find_silent_errors(sql, frame, result).items():
            summary = f"{self.written.text} {problem}"
            error = pl.lit(summary)
            if frame.width:
                error = row_error(summary, f"{summary} for " + _display_inputs(frame))
            yield keep_where(is_wrong, error)

    def _find_failures(self, sql: str, frame: pl.DataFrame) -> pl.Series:
        """Return an error for each row on which polars fails, by bisecting the distinct inputs."""
        distinct = frame.unique(maintain_order=True)
        failure_count = 0

        def try_rows(indexes: Sequence[int]) -> str | None:
            nonlocal failure_count
            try:
                evaluate_sql(sql, distinct.slice(indexes[0], len(indexes)))
            except POLARS_ERRORS as error:
                if len(indexes) == 1:
                    failure_count += 1
                if failure_count > MAX_FAILING_VALUES:
                    example = _display_inputs(distinct[indexes[0]]).item()
                    raise MappingError(
                        self.written.location,
                        f"{self.written.text} fails for more than {MAX_FAILING_VALUES:,} different "
                        f"values, such as {example}. Correct it, or exclude those rows with "
                        "`where`",
                    ) from None
                return str(error)
            return None

        failing = distinct[
            [index for index, _ in apply_with_bisection(range(len(distinct)), try_rows)]
        ]
        summary = f"{self.written.text} fails"
        errors = row_error(summary, f"{summary} for " + _display_inputs(failing))
        failing = failing.with_columns(errors.alias(_ERROR))
        joined = frame.join(failing, frame.columns, "left", nulls_equal=True, maintain_order="left")
        return joined[_ERROR]


def _display_inputs(inputs: pl.DataFrame) -> pl.Series:
    """Return each row's input values as text for a message."""
    return display_rows(column for column in inputs if not column.name.endswith(WALL_CLOCK_SUFFIX))
