"""Format a frame's rows as the importer reads them: all text quoted, and null as nothing.

This is most of the work of `build-csv`, and a kernel over the frame's Arrow buffers does it about
three times as fast as polars' own writer.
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
    put_moment,
    put_unsigned,
)

_TEXT, _LONG, _FLOAT, _DATE, _MILLIONTHS, _MOMENT = range(6)
_FORMS = {pl.String: _TEXT, pl.Int64: _LONG, pl.Float32: _FLOAT, pl.Date: _DATE}
# The columns of a plan, which has a row per column of the frame; and those of the kernel's state.
_FORM, _VALUES, _VALIDITY, _OFFSET, _BUFFERS = range(5)
_ROW, _LONGEST, _MULTILINE = range(3)

_BUFFER_BYTES = 1 << 19
# More than any number takes, with the word that may be stored past its end.
_CELL_BYTES = 48


@dataclass(frozen=True)
class Written:
    """What the importer must be told: whether a value has a line break, and the longest row."""

    multiline: bool
    longest_row: int


def write_rows(frame: pl.DataFrame, stream: IO[bytes], rows: Any = None) -> Written:
    """Those with these numbers, or else all."""
    rows = np.arange(len(frame)) if rows is None else rows
    # The kernel has only addresses, so these arrays must outlive it.
    forms, columns = zip(*map(_writable, frame), strict=True)
    arrays = [column.to_arrow(compat_level=pl.CompatLevel.newest()) for column in columns]
    plan, text_buffers = np.empty((len(arrays), 5), np.int64), [0]
    for number, array in enumerate(arrays):
        validity, values, *texts = (buffer.address if buffer else 0 for buffer in array.buffers())
        plan[number] = (
            forms[number],
            values,
            validity if array.null_count else 0,
            array.offset,
            len(text_buffers),
        )
        text_buffers += texts
    out, state = new_buffer(_BUFFER_BYTES), np.zeros(3, np.int64)
    while state[_ROW] < len(rows):
        room = len(out) - _CELL_BYTES * (len(plan) + 1)
        size = _format(plan, np.array(text_buffers), rows, out.ctypes.data, room, state)
        stream.write(out.data[:size])
        if not size:
            out = new_buffer(2 * len(out))
    return Written(bool(state[_MULTILINE]), int(state[_LONGEST]))


def new_buffer(size: int) -> Any:
    """The kernel writes by address, so the fuzzer puts guards around this."""
    return np.empty(size, np.uint8)


def _writable(column: pl.Series) -> tuple[int, pl.Series]:
    """A form, and the column for it. What the kernel cannot format becomes text."""
    if column.dtype == pl.Float64 and (millionths := _in_millionths(column)) is not None:
        return _MILLIONTHS, millionths
    if column.dtype == pl.Datetime("ns", "UTC") and (column.to_physical() >= 0).all():
        return _MOMENT, column.to_physical()
    fits = column.dtype in _FORMS
    if column.dtype == pl.Float32:
        size = np.abs(column.fill_null(0).to_numpy())
        fits = bool(((size == 0) | (size > SMALLEST_FLOAT) & (size < LARGEST_FLOAT)).all())
    elif column.dtype == pl.Date:
        fits = bool(column.to_physical().is_between(FIRST_DAY, LAST_DAY).all())
    if fits:
        return _FORMS[type(column.dtype)], column
    if column.dtype == pl.Binary:
        column = column.cast(pl.List(pl.UInt8)).cast(pl.List(pl.Int8), wrap_numerical=True)
    values, dtype = pl.lit(column), column.dtype
    if isinstance(dtype, pl.List):
        text = values.list.eval(as_text(pl.element(), dtype.inner)).list.join(LIST_SEPARATOR)
    else:
        text = as_text(values, dtype)
    return _TEXT, pl.select(text).to_series()


def _in_millionths(column: pl.Series) -> pl.Series | None:
    """Prices and the like, if six decimals give every one of them exactly."""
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
def _is_special(value: Any) -> Any:
    """Nonzero if a byte of the word is a quote, or as low as line breaks are."""
    quotes = value ^ u64(0x2222222222222222)
    low = (value - u64(0x0E0E0E0E0E0E0E0E)) & ~value
    return (low | (quotes - u64(0x0101010101010101)) & ~quotes) & u64(0x8080808080808080)


@inline
def _put_text(
    at: Any, view: Any, size: Any, text_buffers: Any, first_buffer: Any, state: Any
) -> Any:
    store(at, u64(ord('"')))
    at += 1
    if size <= 12:
        source, head, rest = view + 4, load(view + 4), load_half(view + 12)
        store(at, head)
        store(at + 8, rest)
        half = u64(4 * min(size, 8))
        special = _is_special(head) & ((u64(1) << half << half) - u64(1))
        special |= _is_special(rest) & ((u64(1) << u64(8 * max(size - 8, 0))) - u64(1))
    else:
        buffer = text_buffers[u64(first_buffer) + load_half(view + 8)]
        source, special, done = buffer + np.int64(load_half(view + 12)), u64(0), 0
        while done < size:
            # The last word overlaps the one before, so that nothing past the text is read.
            part = min(done, size - 8)
            store(at + part, load(source + part))
            special |= _is_special(load(source + part))
            done += 8
    if special:
        for i in range(size):
            byte = load_byte(source + i)
            store(at, byte | byte << u64(8))
            at += 1 + (byte == u64(ord('"')))
            state[_MULTILINE] |= byte == u64(10) or byte == u64(13)
    else:
        at += size
    store(at, u64(ord('"')))
    return at + 1


@kernel
def _format(plan: Any, text_buffers: Any, rows: Any, out: int, room: int, state: Any) -> int:
    """Write whole rows at `out` while they fit, and return their size.

    Beyond `room`, there must be space for a number in every column.
    """
    at = out
    for row in range(state[_ROW], len(rows)):
        start = at
        if at - out > room:
            break
        for column in range(len(plan)):
            c = u64(column)
            form, values, validity, i = (
                plan[c, _FORM],
                plan[c, _VALUES],
                plan[c, _VALIDITY],
                rows[u64(row)] + plan[c, _OFFSET],
            )
            if not validity or load_byte(validity + (i >> 3)) >> u64(i & 7) & u64(1):
                if form == _LONG:
                    value = load(values + 8 * i)
                    if value >> u64(63):
                        store(at, u64(ord("-")))
                        at, value = at + 1, u64(0) - value
                    at = put_unsigned(at, value)
                elif form == _TEXT:
                    size = np.int64(load_half(values + 16 * i))
                    if at - out + 2 * size > room:
                        return start - out
                    at = _put_text(
                        at, values + 16 * i, size, text_buffers, plan[c, _BUFFERS], state
                    )
                elif form == _DATE:
                    at = put_date(at, load_half(values + 4 * i))
                elif form == _MOMENT:
                    at = put_moment(at, load(values + 8 * i))
                elif form == _MILLIONTHS:
                    at = put_millionths(at, load(values + 8 * i))
                else:
                    at = put_float(at, np.int64(load_half(values + 4 * i)))
            store(at, u64(ord(",")))
            at += 1
        store(at - 1, u64(10))
        state[_ROW], state[_LONGEST] = row + 1, max(state[_LONGEST], at - start)
    return at - out
