"""Format a frame's rows as the importer reads them: all text quoted, and null as nothing.

This is most of the work of `build-csv`, and a kernel over the frame's Arrow buffers does it about
three times as fast as polars' own writer.
"""

from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import polars as pl

from cormel_import.formats.delimited import LIST_SEPARATOR
from cormel_import.graph.values import as_text
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import (
    leading_zeros,
    load,
    load_byte,
    load_half,
    store,
    trailing_zeros,
    u64,
)

_TEXT, _LONG, _FLOAT, _DATE, _MILLIONTHS = range(5)
_FORMS = {pl.String: _TEXT, pl.Int64: _LONG, pl.Float32: _FLOAT, pl.Date: _DATE}
# The columns of a plan, which has a row per column of the frame; and those of the kernel's state.
_FORM, _VALUES, _VALIDITY, _OFFSET, _BUFFERS = range(5)
_ROW, _LONGEST, _MULTILINE = range(3)

_BUFFER_BYTES = 1 << 19
# More than any number takes, with the word that may be stored past its end.
_CELL_BYTES = 48
# Between these, 64 bits are enough to find a float's shortest decimal form exactly.
_SMALLEST_FLOAT, _LARGEST_FLOAT = 1.1e-8, 999_999.0
_ZEROS = u64(0x3030303030303030)
_DASHES = u64(0x2D00002D00000000)
# The years 1 to 9999, in days since 1970.
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
_TENS = 10 ** np.arange(17, dtype=u64)
_FIVES = 5 ** np.arange(17, dtype=u64)
_DECADES = np.array([f"1e{power}" for power in range(-8, 8)], np.float32).view(np.int32)


@dataclass(frozen=True)
class Written:
    """What the importer must be told: whether a value has a line break, and the longest row."""

    multiline: bool
    longest_row: int


def write_rows(frame: pl.DataFrame, stream: IO[bytes]) -> Written:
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
    while state[_ROW] < len(frame):
        room = len(out) - _CELL_BYTES * (len(plan) + 1)
        size = _format(plan, np.array(text_buffers), len(frame), out.ctypes.data, room, state)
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
    fits = column.dtype in _FORMS
    if column.dtype == pl.Float32:
        size = np.abs(column.fill_null(0).to_numpy())
        fits = bool(((size == 0) | (size > _SMALLEST_FLOAT) & (size < _LARGEST_FLOAT)).all())
    elif column.dtype == pl.Date:
        fits = bool(column.to_physical().is_between(_FIRST_DAY, _LAST_DAY).all())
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
def _eight_digits(value: Any) -> Any:
    """A number below 10^8 as a word of eight digits from 0 to 9, the highest first."""
    high = value // u64(10_000)
    fours = high | (value - high * u64(10_000)) << u64(32)
    high = (fours * u64(10_486)) >> u64(20) & u64(0x0000007F0000007F)
    twos = high | (fours - high * u64(100)) << u64(16)
    high = (twos * u64(103)) >> u64(10) & u64(0x000F000F000F000F)
    return high | (twos - high * u64(10)) << u64(8)


@inline
def _put_leading(at: Any, value: Any) -> Any:
    digits = _eight_digits(value)
    unused = trailing_zeros(digits | u64(1 << 56)) >> 3
    store(at, (digits | _ZEROS) >> u64(8 * unused))
    return at + 8 - unused


@inline
def _put_unsigned(at: Any, value: Any) -> Any:
    if value < u64(10):
        store(at, value | _ZEROS)
        return at + 1
    if value < u64(10**8):
        return _put_leading(at, value)
    if value < u64(10**16):
        at = _put_leading(at, value // u64(10**8))
    else:
        at = _put_leading(at, value // u64(10**16))
        store(at, _eight_digits(value // u64(10**8) % u64(10**8)) | _ZEROS)
        at += 8
    store(at, _eight_digits(value % u64(10**8)) | _ZEROS)
    return at + 8


@inline
def _shortest(bits: Any) -> Any:
    """For a positive float's bits: digits, and how many of them are decimals.

    Tries six digits, then more, until the nearest decimal is within half a step of the float.
    """
    mantissa, exponent = u64(bits & 0x7FFFFF | 0x800000), (bits >> 23) - 127
    decade = exponent * 1233 >> 12
    decade += bits >= _DECADES[u64(decade + 9)]
    decimals = 5 - decade
    while True:
        step, shift = _FIVES[u64(decimals)], u64(23 - exponent - decimals)
        scaled, unit = mantissa * step, u64(1) << shift
        digits, below = scaled >> shift, scaled & (unit - u64(1))
        above = unit - below
        # At a power of two, the next float down is only half a step away.
        down = below * u64(4 if mantissa == u64(0x800000) else 2) < step
        up = above * u64(2) < step
        if down or up:
            nearer_up = above < below + (digits & u64(1))
            return digits + u64(up and (nearer_up or not down)), decimals
        decimals += 1


@inline
def _put_float(at: Any, bits: Any) -> Any:
    store(at, u64(ord("-")))
    at, bits = at + (bits >> 31), bits & 0x7FFFFFFF
    if bits == 0:
        store(at, u64(0x302E30))
        return at + 3
    digits, decimals = _shortest(bits)
    whole = u64(bits & 0x7FFFFF | 0x800000) >> u64(150 - (bits >> 23))
    at = _put_unsigned(at, whole)
    fraction = (digits - whole * _TENS[u64(decimals)]) * _TENS[u64(16 - decimals)]
    store(at, u64(ord(".")))
    last = _eight_digits(fraction // u64(10**8))
    store(at + 1, last | _ZEROS)
    if fraction % u64(10**8):
        last, at = _eight_digits(fraction % u64(10**8)), at + 8
        store(at + 1, last | _ZEROS)
    return at + 9 - (leading_zeros(last | u64(1)) >> 3)


@inline
def _put_millionths(at: Any, value: Any) -> Any:
    if value >> u64(63):
        store(at, u64(ord("-")))
        at, value = at + 1, u64(0) - value
    at = _put_unsigned(at, value // u64(10**6))
    digits = _eight_digits(value % u64(10**6) * u64(100))
    store(at, u64(ord(".")))
    store(at + 1, digits | _ZEROS)
    return at + 9 - (leading_zeros(digits | u64(1)) >> 3)


@inline
def _put_date(at: Any, bits: Any) -> Any:
    """From 32 bits of days since 1970. Years count from March, so leap days come last."""
    quarters = u64(4) * ((bits + u64(719_468)) & u64(0xFFFFFFFF)) + u64(3)
    century, quarters = quarters // u64(146_097), quarters % u64(146_097) | u64(3)
    year, day = u64(100) * century + quarters // u64(1_461), quarters % u64(1_461) // u64(4)
    month = (u64(5) * day + u64(461)) // u64(153)
    day -= (u64(153) * month - u64(457)) // u64(5) - u64(1)
    if month > u64(12):
        year, month = year + u64(1), month - u64(12)
    digits = _eight_digits(year * u64(10_000) + month * u64(100) + day) | _ZEROS
    store(at, digits & u64(0xFFFFFFFF) | (digits >> u64(32) & u64(0xFFFF)) << u64(40) | _DASHES)
    store(at + 8, digits >> u64(48))
    return at + 10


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
def _format(plan: Any, text_buffers: Any, rows: int, out: int, room: int, state: Any) -> int:
    """Write whole rows at `out` while they fit, and return their size.

    Beyond `room`, there must be space for a number in every column.
    """
    at = out
    for row in range(state[_ROW], rows):
        start = at
        if at - out > room:
            break
        for column in range(len(plan)):
            c = u64(column)
            form, values, validity, i = (
                plan[c, _FORM],
                plan[c, _VALUES],
                plan[c, _VALIDITY],
                row + plan[c, _OFFSET],
            )
            if not validity or load_byte(validity + (i >> 3)) >> u64(i & 7) & u64(1):
                if form == _LONG:
                    value = load(values + 8 * i)
                    if value >> u64(63):
                        store(at, u64(ord("-")))
                        at, value = at + 1, u64(0) - value
                    at = _put_unsigned(at, value)
                elif form == _TEXT:
                    size = np.int64(load_half(values + 16 * i))
                    if at - out + 2 * size > room:
                        return start - out
                    at = _put_text(
                        at, values + 16 * i, size, text_buffers, plan[c, _BUFFERS], state
                    )
                elif form == _DATE:
                    at = _put_date(at, load_half(values + 4 * i))
                elif form == _MILLIONTHS:
                    at = _put_millionths(at, load(values + 8 * i))
                else:
                    at = _put_float(at, np.int64(load_half(values + 4 * i)))
            store(at, u64(ord(",")))
            at += 1
        store(at - 1, u64(10))
        state[_ROW], state[_LONGEST] = row + 1, max(state[_LONGEST], at - start)
    return at - out
