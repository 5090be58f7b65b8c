"""Hold attributes with a row for each value, so that many rare names take no more room than few.

An attribute's *owner* identifies the span or the resource that has it.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from cormel_import.formats.otlp.attributes import COLUMN, OWNER, VALUE


@dataclass(frozen=True)
class SparseColumns:
    """Holds tables with OWNER, COLUMN and VALUE. The values in each table have one type."""

    tables: list[pl.DataFrame] = field(default_factory=list)

    @classmethod
    def from_dense(cls, columns: Iterable[pl.Series], owners: pl.Series) -> "SparseColumns":
        """Take the values of columns that have a row for each owner."""
        tables = []
        for column in columns:
            table = pl.DataFrame({OWNER: owners, VALUE: column}).drop_nulls(VALUE)
            tables.append(table.select(OWNER, pl.lit(column.name).alias(COLUMN), VALUE))
        return cls(tables)

    @classmethod
    def concat(cls, parts: Iterable["SparseColumns"]) -> "SparseColumns":
        """Join the values of several parts, with one table for each type."""
        tables_by_dtype: dict[Any, list[pl.DataFrame]] = defaultdict(list)
        for table in (table for part in parts for table in part.tables):
            tables_by_dtype[table.schema[VALUE]].append(table)
        return cls([pl.concat(tables) for tables in tables_by_dtype.values()])

    def owned_by(self, new_owners: pl.Series) -> "SparseColumns":
        """Replace each owner, which is a row number, with that row of `new_owners`."""
        return SparseColumns(
            [table.with_columns(new_owners[table[OWNER]].alias(OWNER)) for table in self.tables]
        )

    def by_column(self) -> dict[str, pl.DataFrame]:
        """Return a frame with OWNER and the values for each column, in the order of their names."""
        frames: dict[str, pl.DataFrame] = {}
        for table in SparseColumns.concat([self]).tables:
            parts = table.partition_by(COLUMN, as_dict=True, include_key=False)
            frames |= {column: part.rename({VALUE: column}) for (column,), part in parts.items()}
        return dict(sorted(frames.items()))
