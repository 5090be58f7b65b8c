"""Choose how to select each column of an SQLite table, so that all its values have one type.

SQLite lets one column hold values of several *storage classes*: integer, real, text and blob. A
*segment* is some of a table's rows, written as the FROM and WHERE clauses that select them.
"""

from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular.flattening import EXACT_AS_FLOAT
from cormel_import.formats.tabular.sqlite.catalog import SqlColumn, SqlTable
from cormel_import.formats.tabular.sqlite.snapshot import Snapshot
from cormel_import.formats.tabular.threads import map_in_threads

_SAMPLES: dict[Any, str] = {pl.Int64: "0", pl.Float64: "0.5", pl.String: "''", pl.Binary: "x'00'"}


@dataclass(frozen=True)
class ColumnPlan:
    """Says how to select a column, and in which type the driver should then give it."""

    dtype: Any
    expression: str
    # A value that does not fit mostly makes the driver give a wider type. This SQL condition is
    # true of those that it would convert silently.
    misfit: str | None = None
    is_boolean: bool = False
    # Whether values of several storage classes are read as text.
    is_mixed: bool = False

    @property
    def sample(self) -> str:
        """Return an SQL literal of its type."""
        return _SAMPLES[self.dtype]


def plan_columns(snapshot: Snapshot, table: SqlTable, segments: list[str]) -> dict[str, ColumnPlan]:
    """Return a plan for each column, which fits its values in these segments."""
    lists = ", ".join(
        f"group_concat(DISTINCT typeof({column.quoted_name}))" for column in table.columns.values()
    )
    classes: dict[str, set[str]] = {name: set() for name in table.columns}
    queries = ((f"SELECT {lists} {segment}",) for segment in segments)
    for row in map_in_threads(snapshot.first_row, queries):
        for name, listed in zip(classes, row, strict=True):
            classes[name] |= set((listed or "null").split(",")) - {"null"}
    return {
        column_for(name): _plan_column(snapshot, column, classes[name], segments)
        for name, column in table.columns.items()
    }


def _plan_column(
    snapshot: Snapshot, column: SqlColumn, classes: set[str], segments: list[str]
) -> ColumnPlan:
    """Choose a column's type by the storage classes that its values have."""
    name = column.quoted_name

    def has_value(condition: str) -> bool:
        queries = (f"SELECT 1 {segment} AND {condition} LIMIT 1" for segment in segments)
        return any(map(snapshot.first_row, queries))

    if classes == {"integer"}:
        is_not_boolean = f"{name} NOT IN (0, 1)"
        if "BOOL" in column.declared_type.upper() and not has_value(is_not_boolean):
            return ColumnPlan(pl.Int64, name, is_not_boolean, is_boolean=True)
        return ColumnPlan(pl.Int64, name)
    if "real" in classes and classes <= {"integer", "real"}:
        is_large = f"{name} NOT BETWEEN -{EXACT_AS_FLOAT} AND {EXACT_AS_FLOAT}"
        would_round = f"({is_large} AND typeof({name}) = 'integer')"
        if "integer" not in classes or not has_value(would_round):
            return ColumnPlan(pl.Float64, name, would_round)
    if not classes:
        return ColumnPlan(pl.String, name, f"{name} NOT NULL")
    # Numbers sort before all text, and blobs after it. The plus keeps values from being converted.
    if classes == {"text"}:
        return ColumnPlan(pl.String, name, f"+{name} < '' COLLATE BINARY")
    if classes == {"blob"}:
        return ColumnPlan(pl.Binary, name, f"+{name} < x''")
    as_text = (
        f"CASE typeof({name}) WHEN 'real' THEN quote({name}) WHEN 'blob' THEN hex({name}) "
        f"ELSE CAST({name} AS TEXT) END"
    )
    return ColumnPlan(pl.String, as_text, is_mixed=True)
