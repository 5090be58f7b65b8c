"""Check and unescape JSON's strings, numbers and literals, in kernels.

`position` is an index into `data`, whose text ends at `size` and is followed by padding. A `skip_`
function returns the position after a value, or INVALID, and the value's *kind*.
"""

from typing import Any

import numpy as np

from cormel_import.formats.tabular.flattening import FLOAT_DIGITS
from cormel_import.formats.text.byte_search import first_flagged
from cormel_import.formats.text.json_strings import (
    BACKSLASH,
    FALSE_WORD,
    NULL_WORD,
    QUOTE,
    TRUE_WORD,
    flag_string_stops,
    is_surrogate,
    read_escape,
    write_utf8,
)
from cormel_import.jit.compiler import inline
from cormel_import.jit.words import read_word, u64

INVALID = -1

# Each kind is one bit, so that an integer can hold a set of kinds. A long number is one that a
# float may change, as it does the integer -0. Escaped text has a backslash.
NULL, BOOLEAN, INTEGER, LONG_INTEGER, FLOAT, LONG_FLOAT = (1 << bit for bit in range(6))
TEXT, ESCAPED_TEXT, OBJECT, LIST = (1 << bit for bit in range(6, 10))

_MINUS, _PLUS, _POINT, _ZERO, _NINE, _SMALL_E = map(ord, "-+.09e")
_LOWER_CASE_BIT = 0x20
# From this many digits and point on, or this many digits of a negative exponent, a float is long.
_LONG_MANTISSA = 17
_LONG_EXPONENT = 3
# Any exponent above this is as good as infinite.
_MAX_EXPONENT = 1_000


@inline
def byte_at(data: Any, position: Any, size: Any) -> Any:
    """Return a byte of the text, or 0 past its end."""
    return np.int64(data[u64(position)]) if position < size else 0


@inline
def skip_scalar(data: Any, position: Any, size: Any) -> Any:
    """Skip any value that is not an object or a list."""
    byte = byte_at(data, position, size)
    if byte == QUOTE:
        return skip_string(data, position, size)
    if byte <= _NINE:
        return _skip_number(data, position, size)
    if read_word(data, position, min(size - position, 5)) == FALSE_WORD:
        return position + 5, BOOLEAN
    word = read_word(data, position, min(size - position, 4))
    if word == TRUE_WORD:
        return position + 4, BOOLEAN
    return (position + 4 if word == NULL_WORD else INVALID), NULL


@inline
def skip_string(data: Any, position: Any, size: Any) -> Any:
    """Skip a string, starting at its opening quote. Half of a surrogate pair is invalid."""
    kind = TEXT
    position += 1
    while position < size:
        flags = flag_string_stops(read_word(data, position, 8))
        if not flags:
            position += 8
            continue
        position += first_flagged(flags)
        byte = byte_at(data, position, size)
        if byte == QUOTE:
            return position + 1, kind
        if byte != BACKSLASH:
            break
        kind = ESCAPED_TEXT
        position, code_point = read_escape(data, position)
        if code_point < 0 or is_surrogate(code_point):
            break
    return INVALID, kind


@inline
def unescape(data: Any, position: Any, end: Any, out: Any, written: Any) -> Any:
    """Write the text between a valid string's quotes to `out`, and return the new `written`."""
    while position < end:
        if data[u64(position)] == BACKSLASH:
            position, code_point = read_escape(data, position)
            written = write_utf8(out, written, code_point)
        else:
            out[u64(written)] = data[u64(position)]
            position += 1
            written += 1
    return written


@inline
def _skip_digits(data: Any, position: Any, size: Any) -> Any:
    while position < size:
        # A digit becomes 0 to 9 here, and only such a byte stays below 128 when 118 is added.
        digits = read_word(data, position, 8) ^ u64(0x3030303030303030)
        flags = (digits + u64(0x7676767676767676) | digits) & u64(0x8080808080808080)
        if flags:
            return min(position + first_flagged(flags), size)
        position += 8
    return size


@inline
def _skip_number(data: Any, position: Any, size: Any) -> Any:
    start = position + (byte_at(data, position, size) == _MINUS)
    point = _skip_digits(data, start, size)
    if point == start or (point > start + 1 and data[u64(start)] == _ZERO):
        return INVALID, INTEGER
    end = point
    if byte_at(data, point, size) == _POINT:
        end = _skip_digits(data, point + 1, size)
        if end == point + 1:
            return INVALID, FLOAT
    kind = LONG_FLOAT if end - start >= _LONG_MANTISSA else FLOAT
    if byte_at(data, end, size) | _LOWER_CASE_BIT != _SMALL_E:
        if end == point:
            is_minus_zero = start > position and data[u64(start)] == _ZERO
            kind = LONG_INTEGER if end - start > FLOAT_DIGITS or is_minus_zero else INTEGER
        return end, kind

    sign = byte_at(data, end + 1, size)
    exponent_start = end + 1 + (sign == _MINUS or sign == _PLUS)
    exponent_end = _skip_digits(data, exponent_start, size)
    if exponent_end == exponent_start:
        return INVALID, kind
    if exponent_end - exponent_start >= _LONG_EXPONENT and kind == FLOAT:
        if sign == _MINUS:
            return exponent_end, LONG_FLOAT
        exponent = int(min(_digits_as_float(data, exponent_start, exponent_end), _MAX_EXPONENT))
        value = _digits_as_float(data, start, end)
        for _ in range(max(end - point - 1, 0), exponent):
            value *= 10
        if value == np.inf:
            return INVALID, kind
    return exponent_end, kind


@inline
def _digits_as_float(data: Any, start: Any, end: Any) -> Any:
    """Return the number that some digits make, ignoring a point among them."""
    value = 0.0
    for i in range(start, end):
        if data[i] != _POINT:
            value = 10 * value + (data[i] - _ZERO)
    return value
