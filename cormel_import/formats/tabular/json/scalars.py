"""Check and unescape JSON's strings, numbers and literals, in kernels.

`position` is an index into `data`, whose text ends at `size` and is followed by padding. A `skip_`
function returns the position after a value, or INVALID, and the value's *kind*.
"""

from typing import Any

import numpy as np

from cormel_import.formats.tabular.byte_search import first_flagged, flag_below, flag_equal
from cormel_import.formats.tabular.flattening import FLOAT_DIGITS
from cormel_import.jit.compiler import inline
from cormel_import.jit.words import read_word, u64

INVALID = -1

# Each kind is one bit, so that an integer can hold a set of kinds. A long number is one that a
# float may change, as it does the integer -0. Escaped text has a backslash.
NULL, BOOLEAN, INTEGER, LONG_INTEGER, FLOAT, LONG_FLOAT = (1 << bit for bit in range(6))
TEXT, ESCAPED_TEXT, OBJECT, LIST = (1 << bit for bit in range(6, 10))

QUOTE, BACKSLASH, SPACE = map(ord, '"\\ ')
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _SMALL_A, _SMALL_E, _SMALL_F, _SMALL_U = map(ord, "-+.09aefu")
_LOWER_CASE_BIT = 0x20
_TRUE, _FALSE, _NULL = (
    u64(int.from_bytes(word, "little")) for word in (b"true", b"false", b"null")
)
# The byte that each byte stands for after a backslash, or 0 if it may not follow one.
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HIGH_SURROGATES, _LOW_SURROGATES, _AFTER_SURROGATES = 0xD800, 0xDC00, 0xE000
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
    if read_word(data, position, min(size - position, 5)) == _FALSE:
        return position + 5, BOOLEAN
    word = read_word(data, position, min(size - position, 4))
    if word == _TRUE:
        return position + 4, BOOLEAN
    return (position + 4 if word == _NULL else INVALID), NULL


@inline
def skip_string(data: Any, position: Any, size: Any) -> Any:
    """Skip a string, starting at its opening quote."""
    kind = TEXT
    position += 1
    while position < size:
        word = read_word(data, position, 8)
        flags = flag_equal(word, QUOTE) | flag_equal(word, BACKSLASH) | flag_below(word, SPACE)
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
        position, _ = _read_escape(data, position, size)
        if position == INVALID:
            break
    return INVALID, kind


@inline
def unescape(data: Any, position: Any, end: Any, out: Any, written: Any) -> Any:
    """Write the text between a valid string's quotes to `out`, and return the new `written`."""
    while position < end:
        character = np.int64(data[u64(position)])
        if character != BACKSLASH:
            out[u64(written)] = character
            position += 1
            written += 1
            continue
        position, character = _read_escape(data, position, end)
        # In UTF-8, each continuation byte has six bits, and the first byte has the rest.
        continuations = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000)
        prefix = 0xF80 >> continuations & 0xFF if continuations else 0
        out[u64(written)] = prefix | character >> 6 * continuations
        for i in range(1, continuations + 1):
            out[u64(written + i)] = 0x80 | character >> 6 * (continuations - i) & 0x3F
        written += 1 + continuations
    return written


@inline
def _read_escape(data: Any, position: Any, size: Any) -> Any:
    """Return the position after an escape, or INVALID, and the character that it stands for.

    Half of a surrogate pair is no character, and so is invalid.
    """
    letter = byte_at(data, position + 1, size)
    if letter != _SMALL_U:
        character = np.int64(_UNESCAPED[letter])
        return (position + 2 if character else INVALID), character
    first = _read_code_unit(data, position, size)
    if not _HIGH_SURROGATES <= first < _AFTER_SURROGATES:
        return (INVALID if first == INVALID else position + 6), first
    second = _read_code_unit(data, position + 6, size)
    is_pair = first < _LOW_SURROGATES <= second < _AFTER_SURROGATES
    character = 0x10000 + (first - _HIGH_SURROGATES << 10) + second - _LOW_SURROGATES
    return (position + 12 if is_pair else INVALID), character


@inline
def _read_code_unit(data: Any, position: Any, size: Any) -> Any:
    """Return the value of a backslash, a `u` and four hex digits, or INVALID."""
    if position + 6 > size or data[position] != BACKSLASH or data[position + 1] != _SMALL_U:
        return INVALID
    value = 0
    for i in range(position + 2, position + 6):
        byte = byte_at(data, i, size)
        if _ZERO <= byte <= _NINE:
            value = 16 * value + byte - _ZERO
        elif _SMALL_A <= byte | _LOWER_CASE_BIT <= _SMALL_F:
            value = 16 * value + (byte | _LOWER_CASE_BIT) - _SMALL_A + 10
        else:
            return INVALID
    return value


@inline
def _skip_digits(data: Any, position: Any, size: Any) -> Any:
    while position < size:
        # With the top bits flipped back, a byte is flagged unless it is a digit.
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
