"""The records of one kind in a batch, and their way into polars through Arrow buffers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from cormel_import.formats.avro.nested import Nested
from cormel_import.formats.avro.program import DEPTH, PARENT, ROOT, Column
from cormel_import.jit.compiler import kernel
from cormel_import.jit.words import u64, word

Rows = NDArray[np.int64]

_ARROW_TYPES = {
    "string": pa.string_view(),
    "bytes": pa.binary_view(),
    "raw": pa.binary_view(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "boolean": pa.int64(),
}


@dataclass(frozen=True)
class NestedValues:
    """The properties that each distinct value of a field gives."""

    field: Nested
    values: list[dict[str, Any]]

    def frame(self) -> pl.DataFrame:
        used = {name for properties in self.values for name in properties}
        schema = {name: dtype for name, dtype in self.field.schema.items() if name in used}
        return pl.DataFrame({n: [v.get(n) for v in self.values] for n in schema}, schema)


@dataclass(frozen=True)
class Table:
    """One row of cells per record, in file order, a parent before its children."""

    columns: dict[str, Column]
    cells: NDArray[np.int64]
    present: NDArray[np.bool_]
    data: NDArray[np.uint8]
    nested: tuple[NestedValues, ...] = ()

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def parent(self) -> Rows:
        """The row of the enclosing record, in that record's table."""
        return self.cells[:, PARENT]

    @property
    def root(self) -> Rows:
        """The number of the top-level record, within the batch."""
        return self.cells[:, ROOT]

    @property
    def depth(self) -> Rows:
        return self.cells[:, DEPTH]

    def take(self, rows: Rows) -> "Table":
        return replace(self, cells=self.cells[rows], present=self.present[rows])

    def frame(self, rows: Rows, names: list[str] | None = None) -> pl.DataFrame:
        """These rows of the named columns, or of all. Text is not copied; bytes become hex."""
        columns = {name: self.columns[name] for name in (self.columns if names is None else names)}
        # Per column: its cell, how many 32-bit words a value takes, and where its values start.
        plan = np.zeros((len(columns), 3), np.int64)
        plan[:, 0] = [column.cell for column in columns.values()]
        plan[:, 1] = [
            {"string": 4, "bytes": 4, "raw": 4, "float": 1}.get(c.kind, 2) for c in columns.values()
        ]
        sizes = plan[:, 1] * (len(rows) + -len(rows) % 4)
        plan[:, 2] = sizes.cumsum() - sizes
        values = np.empty(sizes.sum(), np.uint32)
        valid = np.empty((len(columns), len(rows)), np.bool_)
        _gather(
            self.cells, self.present, self.data, np.ascontiguousarray(rows), plan, values, valid
        )
        bitmaps = np.packbits(valid, axis=1, bitorder="little")
        return pl.DataFrame(
            [
                self._series(name, len(rows), bitmap, values[start : start + size])
                for name, bitmap, start, size in zip(
                    columns, bitmaps, plan[:, 2], sizes, strict=True
                )
            ]
        )

    def properties(self, rows: Rows) -> list[pl.Series]:
        """These rows of every column, and of all that the nested fields give."""
        columns = {column.name: column for column in self.frame(rows)}
        for nested in self.nested:
            for values in nested.frame():
                column = values.gather(self.cells[rows, nested.field.cell])
                # Two record types in one table can both have the field.
                other = columns.get(column.name)
                columns[column.name] = column if other is None else column.fill_null(other)
        return list(columns.values())

    def series(self, name: str, rows: Rows | None = None) -> pl.Series:
        return self.frame(np.arange(len(self)) if rows is None else rows, [name]).to_series()

    def _series(self, name: str, length: int, bitmap: Any, values: Any) -> pl.Series:
        kind = self.columns[name].kind
        buffers = (
            [bitmap, values, self.data] if kind in ("string", "bytes", "raw") else [bitmap, values]
        )
        array = pa.Array.from_buffers(_ARROW_TYPES[kind], length, [*map(pa.py_buffer, buffers)])
        series = pl.Series(name, array)
        if kind == "bytes":
            return series.bin.encode("hex")
        return series.cast(pl.Boolean) if kind == "boolean" else series


@kernel
def _gather(
    cells: Any, present: Any, data: Any, rows: Any, plan: Any, values: Any, valid: Any
) -> None:
    # Stripes of rows stay in the processor's cache while each column is taken from them.
    for first in range(0, len(rows), 256):
        for column in range(len(plan)):
            cell, words = u64(plan[column, 0]), plan[column, 1]
            for i in range(first, min(first + 256, len(rows))):
                row, at = u64(rows[u64(i)]), u64(plan[column, 2] + i * words)
                valid[u64(column), u64(i)] = present[row, cell]
                value = cells[row, cell] if present[row, cell] else 0
                values[at] = value
                if words == 2:
                    values[at + u64(1)] = value >> 32
                elif words == 4:
                    # An Arrow view: length, then 12 bytes of text, or 4 and where the whole is.
                    offset, size = value >> 32, value & 0xFFFFFFFF
                    head = word(data, offset, size)
                    values[at + u64(1)] = head
                    if size <= 12:
                        values[at + u64(2)] = head >> u64(32)
                        values[at + u64(3)] = word(data, offset + 8, size - 8)
                    else:
                        values[at + u64(2)] = 0
                        values[at + u64(3)] = offset


def detached(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its own copy of its text, so that keeping it does not keep a whole batch."""
    return pl.DataFrame(frame.to_arrow(compat_level=pl.CompatLevel.oldest()))
