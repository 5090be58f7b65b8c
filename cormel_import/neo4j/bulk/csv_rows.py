"""Format a frame's rows as the importer reads them: all text quoted, and null as nothing.

A kernel does this straight from the frame's Arrow buffers. Its gain over polars' writer is modest:
a whole `build-csv` takes about 6% longer with that, and 9 to 16% more processor time. But the
kernel also finds line breaks and the longest row, which the importer must be told, and it writes
dates without quotes and small floats without exponents.

The kernel is driven by a *plan*, which has a row for each column of the frame. That row gives the
column's *encoding* and the addresses of its buffers.
"""

from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import polars as pl

from cormel_import.formats.text.delimited import LIST_SEPARATOR
from cormel_import.graph.values import as_text
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import (
    load,
    load_byte,
    load_half,
    prefetch,
    store,
    u64,
)
from cormel_import.neo4j.bulk.csv_numbers import (
    FIRST_DAY,
    LARGEST_FLOAT,
    LAST_DAY,
    SMALLEST_FLOAT,
    put_date,
    put_float,
    put_millionths,
    put_timestamp,
    put_unsigned,
)

_TEXT, _LONG, _FLOAT, _DATE, _MILLIONTHS, _TIMESTAMP = range(6)
_ENCODINGS = {pl.String: _TEXT, pl.Int64: _LONG, pl.Float32: _FLOAT, pl.Date: _DATE}
# The columns of the plan. _BUFFERS is the index of the column's first text buffer.
_ENCODING, _VALUES, _VALIDITY, _OFFSET, _BUFFERS = range(5)
# The kernel's state, which carries over from one call to the next.
_ROW, _LONGEST, _MULTILINE = range(3)

_BUFFER_BYTES = 1 << 19
# More than any number takes, with the word that may be stored past its end.
_CELL_BYTES = 48
_PREFETCH_ROWS = 12


@dataclass(frozen=True)
class RowStatistics:
    """Holds what the importer must know: whether a value has a line break, and the longest row."""

    multiline: bool
    longest_row: int


def write_rows(frame: pl.DataFrame, stream: IO[bytes], rows: Any = None) -> RowStatistics:
    """Write the rows whose indexes are in `rows`, or else all rows, to `stream`."""
    rows = np.arange(len(frame)) if rows is None else rows
    # The kernel has only addresses, so these arrays must outlive it.
    encodings, columns = zip(*map(_prepare_column, frame), strict=True)
    arrays = [column.to_arrow(compat_level=pl.CompatLevel.newest()) for column in columns]
    plan = np.empty((len(arrays), 5), np.int64)
    text_buffers = [0]
    for number, array in enumerate(arrays):
        validity, values, *texts = (buffer.address if buffer else 0 for buffer in array.buffers())
        plan[number] = (
            encodings[number],
            values,
            validity if array.null_count else 0,
            array.offset,
            len(text_buffers),
        )
        text_buffers += texts
    out = new_buffer(_BUFFER_BYTES)
    state = np.zeros(3, np.int64)
    while state[_ROW] < len(rows):
        capacity = len(out) - _CELL_BYTES * (len(plan) + 1)
        size = _format_rows(plan, np.array(text_buffers), rows, out.ctypes.data, capacity, state)
        stream.write(out.data[:size])
        if not size:
            # The next row does not fit the buffer.
            out = new_buffer(2 * len(out))
    return RowStatistics(bool(state[_MULTILINE]), int(state[_LONGEST]))


def new_buffer(size: int) -> Any:
    """Allocate an output buffer. The fuzzer replaces this, to put guard pages around the buffer."""
    return np.empty(size, np.uint8)


def _prepare_column(column: pl.Series) -> tuple[int, pl.Series]:
    """Return an encoding and the column in it. What the kernel cannot format becomes text."""
    millionths = _as_millionths(column) if column.dtype == pl.Float64 else None
    if millionths is not None:
        return _MILLIONTHS, millionths
    if column.dtype == pl.Datetime("ns", "UTC") and (column.to_physical() >= 0).all():
        return _TIMESTAMP, column.to_physical()
    is_supported = column.dtype in _ENCODINGS
    if column.dtype == pl.Float32:
        magnitude = np.abs(column.fill_null(0).to_numpy())
        is_supported = bool(
            ((magnitude == 0) | (magnitude > SMALLEST_FLOAT) & (magnitude < LARGEST_FLOAT)).all()
        )
    elif column.dtype == pl.Date:
        is_supported = bool(column.to_physical().is_between(FIRST_DAY, LAST_DAY).all())
    if is_supported:
        return _ENCODINGS[type(column.dtype)], column
    if column.dtype == pl.Binary:
        column = column.cast(pl.List(pl.UInt8)).cast(pl.List(pl.Int8), wrap_numerical=True)
    values = pl.lit(column)
    dtype = column.dtype
    if isinstance(dtype, pl.List):
        text = values.list.eval(as_text(pl.element(), dtype.inner)).list.join(LIST_SEPARATOR)
    else:
        text = as_text(values, dtype)
    return _TEXT, pl.select(text).to_series()


def _as_millionths(column: pl.Series) -> pl.Series | None:
    """Return floats such as prices in millionths, or None unless that is exact for all of them."""
    values = column.fill_null(0).to_numpy()
    if not (np.abs(values) < 1e9).all():
        return None
    scaled = np.rint(values * 1e6).astype(np.int64)
    # Bits are compared, for the sake of -0.0.
    if not np.array_equal((scaled / 1e6).view(np.int64), values.view(np.int64)):
        return None
    return (
        pl.Series(scaled).set(column.is_null(), None) if column.has_nulls() else pl.Series(scaled)
    )


@inline
def _may_need_escaping(value: Any) -> Any:
    """Return nonzero if a byte of the word is a quote, or is as low as the line breaks are."""
    quotes = value ^ u64(0x2222222222222222)
    low = (value - u64(0x0E0E0E0E0E0E0E0E)) & ~value
    return (low | (quotes - u64(0x0101010101010101)) & ~quotes) & u64(0x8080808080808080)


@inline
def _put_text(
    address: Any, view: Any, size: Any, text_buffers: Any, first_buffer: Any, state: Any
) -> Any:
    """Write the string at the Arrow view `view` in quotes, and return the address after it.

    A view holds a string of up to 12 bytes itself, and points into a text buffer for a longer one.
    The text is copied word by word, and copied again byte by byte only if it may need escaping.
    """
    store(address, u64(ord('"')))
    address += 1
    if size <= 12:
        source = view + 4
        head = load(view + 4)
        rest = load_half(view + 12)
        store(address, head)
        store(address + 8, rest)
        half_bits = u64(4 * min(size, 8))
        special = _may_need_escaping(head) & ((u64(1) << half_bits << half_bits) - u64(1))
        special |= _may_need_escaping(rest) & ((u64(1) << u64(8 * max(size - 8, 0))) - u64(1))
    else:
        buffer = text_buffers[u64(first_buffer) + load_half(view + 8)]
        source = buffer + np.int64(load_half(view + 12))
        special = u64(0)
        copied = 0
        while copied < size:
            # The last word overlaps the one before, so that nothing past the text is read.
            offset = min(copied, size - 8)
            store(address + offset, load(source + offset))
            special |= _may_need_escaping(load(source + offset))
            copied += 8
    if special:
        for i in range(size):
            byte = load_byte(source + i)
            # Each byte is written twice, and the second copy is kept only for a quote.
            store(address, byte | byte << u64(8))
            address += 1 + (byte == u64(ord('"')))
            state[_MULTILINE] |= byte == u64(ord("\n")) or byte == u64(ord("\r"))
    else:
        address += size
    store(address, u64(ord('"')))
    return address + 1


@kernel
def _format_rows(
    plan: Any, text_buffers: Any, rows: Any, out: int, capacity: int, state: Any
) -> int:
    """Write whole rows at the address `out` while they fit, and return their size in bytes.

    Beyond `capacity`, the buffer must have space for a number in every column.
    """
    address = out
    for row in range(state[_ROW], len(rows)):
        row_start = address
        if address - out > capacity:
            break
        for column in range(len(plan)):
            plan_row = u64(column)
            encoding = plan[plan_row, _ENCODING]
            values = plan[plan_row, _VALUES]
            validity = plan[plan_row, _VALIDITY]
            i = rows[u64(row)] + plan[plan_row, _OFFSET]
            if not validity or load_byte(validity + (i >> 3)) >> u64(i & 7) & u64(1):
                if encoding == _LONG:
                    value = load(values + 8 * i)
                    if value >> u64(63):
                        store(address, u64(ord("-")))
                        address += 1
                        value = u64(0) - value
                    address = put_unsigned(address, value)
                elif encoding == _TEXT:
                    size = np.int64(load_half(values + 16 * i))
                    if size > 12 and row + _PREFETCH_ROWS < len(rows):
                        later = rows[u64(row + _PREFETCH_ROWS)] + plan[plan_row, _OFFSET]
                        # Its text is probably in the same buffer, and a wrong guess does no harm.
                        number = u64(plan[plan_row, _BUFFERS]) + load_half(values + 16 * i + 8)
                        offset = np.int64(load_half(values + 16 * later + 12))
                        prefetch(text_buffers[number] + offset)
                    if address - out + 2 * size > capacity:
                        return row_start - out
                    address = _put_text(
                        address,
                        values + 16 * i,
                        size,
                        text_buffers,
                        plan[plan_row, _BUFFERS],
                        state,
                    )
                elif encoding == _DATE:
                    address = put_date(address, load_half(values + 4 * i))
                elif encoding == _TIMESTAMP:
                    address = put_timestamp(address, load(values + 8 * i))
                elif encoding == _MILLIONTHS:
                    address = put_millionths(address, load(values + 8 * i))
                else:
                    address = put_float(address, np.int64(load_half(values + 4 * i)))
            store(address, u64(ord(",")))
            address += 1
        # The line break replaces the last comma.
        store(address - 1, u64(ord("\n")))
        state[_ROW] = row + 1
        state[_LONGEST] = max(state[_LONGEST], address - row_start)
    return address - out
