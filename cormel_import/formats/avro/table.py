"""Hold the decoded records of one kind, and convert them to polars through Arrow buffers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from cormel_import.formats.avro.nested import NestedField
from cormel_import.formats.avro.program import DEPTH, PARENT, ROOT, Column
from cormel_import.formats.string_views import make_view
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import prefetch, u64

RowIndexes = NDArray[np.int64]

_ARROW_TYPES = {
    "string": pa.string_view(),
    "bytes": pa.binary_view(),
    "raw": pa.binary_view(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "boolean": pa.int64(),
}


# These kinds are Arrow views into the batch's data.
_VIEW_KINDS = ("string", "bytes", "raw")
# The columns of a gather plan: a column's cell, its 32-bit words per value, and where it starts.
_CELL, _WORDS, _START = range(3)
_STRIPE_ROWS = 256
_PREFETCH_ROWS = 24
_CACHE_LINE_BYTES = 64


@dataclass(frozen=True)
class NestedValues:
    """Holds the properties of each distinct value of a nested field.

    A row's cell indexes `values`.
    """

    field: NestedField
    values: list[dict[str, Any]]

    def frame(self) -> pl.DataFrame:
        """Return a row for each distinct value, with the properties that any of them has."""
        used = {name for properties in self.values for name in properties}
        schema = {name: dtype for name, dtype in self.field.schema.items() if name in used}
        return pl.DataFrame(
            {name: [properties.get(name) for properties in self.values] for name in schema}, schema
        )


@dataclass(frozen=True)
class Table:
    """Holds the records of one kind in a batch, in file order, with a parent before its children.

    `cells` and `present` have a row for each record. A text cell points into `data`.
    """

    columns: dict[str, Column]
    cells: NDArray[np.int64]
    present: NDArray[np.bool_]
    data: NDArray[np.uint8]
    nested: tuple[NestedValues, ...] = ()

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def parent(self) -> RowIndexes:
        """Return the row of each record's enclosing record, in that record's table."""
        return self.cells[:, PARENT]

    @property
    def root(self) -> RowIndexes:
        """Return the number of each record's top-level record, within the batch."""
        return self.cells[:, ROOT]

    @property
    def depth(self) -> RowIndexes:
        """Return how many records enclose each record."""
        return self.cells[:, DEPTH]

    def take(self, rows: RowIndexes) -> "Table":
        """Return a table of these rows."""
        return replace(self, cells=self.cells[rows], present=self.present[rows])

    def frame(self, rows: RowIndexes, names: list[str] | None = None) -> pl.DataFrame:
        """Return these rows of the named columns, or of all. Bytes become hex.

        Text is not copied, so the frame keeps the whole batch alive (see `detach_text`).
        """
        columns = {name: self.columns[name] for name in (self.columns if names is None else names)}
        plan = np.zeros((len(columns), 3), np.int64)
        plan[:, _CELL] = [column.cell for column in columns.values()]
        plan[:, _WORDS] = [_words_per_value(column.kind) for column in columns.values()]
        # Rounding up to four rows keeps every column aligned to 16 bytes.
        sizes = plan[:, _WORDS] * (len(rows) + -len(rows) % 4)
        plan[:, _START] = sizes.cumsum() - sizes
        values = np.empty(sizes.sum(), np.uint32)
        valid = np.empty((len(columns), len(rows)), np.bool_)
        _gather(
            self.cells, self.present, self.data, np.ascontiguousarray(rows), plan, values, valid
        )
        bitmaps = np.packbits(valid, axis=1, bitorder="little")
        series = []
        for name, bitmap, start, size in zip(columns, bitmaps, plan[:, _START], sizes, strict=True):
            series.append(self._series(name, len(rows), bitmap, values[start : start + size]))
        return pl.DataFrame(series)

    def properties(self, rows: RowIndexes) -> list[pl.Series]:
        """Return these rows of every scalar column, and of every nested field's properties."""
        columns = {column.name: column for column in self.frame(rows)}
        for nested in self.nested:
            for values in nested.frame():
                column = values.gather(self.cells[rows, nested.field.cell])
                # Two record types in one table can both have the field.
                other = columns.get(column.name)
                columns[column.name] = column if other is None else column.fill_null(other)
        return list(columns.values())

    @cached_property
    def whole_frame(self) -> pl.DataFrame:
        """Return all rows of all columns. That is far quicker than taking each column by itself."""
        return self.frame(np.arange(len(self)))

    def series(self, name: str, rows: RowIndexes | None = None) -> pl.Series:
        """Return one column, for these rows or for all."""
        return self.frame(np.arange(len(self)) if rows is None else rows, [name]).to_series()

    def _series(self, name: str, length: int, bitmap: Any, values: Any) -> pl.Series:
        kind = self.columns[name].kind
        buffers = [bitmap, values, self.data] if kind in _VIEW_KINDS else [bitmap, values]
        array = pa.Array.from_buffers(_ARROW_TYPES[kind], length, [*map(pa.py_buffer, buffers)])
        series = pl.Series(name, array)
        if kind == "bytes":
            return series.bin.encode("hex")
        return series.cast(pl.Boolean) if kind == "boolean" else series


def _words_per_value(kind: str) -> int:
    """Return how many 32-bit words a value takes in its Arrow buffer."""
    if kind in _VIEW_KINDS:
        return 4
    return 1 if kind == "float" else 2


@inline
def prefetch_text(cells: Any, data: Any, rows: Any, i: Any, cell: Any) -> None:
    """Prefetch the text of a row that comes soon after `rows[i]`, from this cell onwards.

    The records of one table lie far apart in a batch, so each would otherwise miss the cache.
    """
    if i + _PREFETCH_ROWS < len(rows):
        offset = cells[u64(rows[u64(i + _PREFETCH_ROWS)]), u64(cell)] >> 32
        address = np.int64(data.ctypes.data) + offset
        prefetch(address)
        prefetch(address + _CACHE_LINE_BYTES)


@kernel
def _gather(
    cells: Any, present: Any, data: Any, rows: Any, plan: Any, values: Any, valid: Any
) -> None:
    """Transpose the cells of these rows into one Arrow value buffer per column, within `values`."""
    first_text_column = -1
    for column in range(len(plan)):
        if first_text_column < 0 and plan[column, _WORDS] == 4:
            first_text_column = column
    # Stripes of rows stay in the processor's cache while each column is taken from them.
    for stripe_start in range(0, len(rows), _STRIPE_ROWS):
        for column in range(len(plan)):
            cell = u64(plan[column, _CELL])
            words = plan[column, _WORDS]
            for i in range(stripe_start, min(stripe_start + _STRIPE_ROWS, len(rows))):
                row = u64(rows[u64(i)])
                target = u64(plan[column, _START] + i * words)
                valid[u64(column), u64(i)] = present[row, cell]
                value = cells[row, cell] if present[row, cell] else 0
                if words == 4:
                    if column == first_text_column:
                        prefetch_text(cells, data, rows, i, cell)
                    first, second = make_view(data, value >> 32, value & 0xFFFFFFFF, 0)
                    values[target] = first
                    values[target + u64(1)] = first >> u64(32)
                    values[target + u64(2)] = second
                    values[target + u64(3)] = second >> u64(32)
                else:
                    values[target] = value
                    if words == 2:
                        values[target + u64(1)] = value >> 32


def detach_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the frame with its own copy of its text, so that it does not keep a batch alive."""
    return pl.DataFrame(frame.to_arrow(compat_level=pl.CompatLevel.oldest()))
