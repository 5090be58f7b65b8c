"""Check and unescape JSON's strings, numbers and literals, in kernels.

`position` is an index into `data`, whose text ends at `size` and is followed by padding. A `skip_`
function returns the position after a value, or INVALID, and the value's *kind*.
"""

from typing import Any

import numpy as np

from cormel_import.formats.tabular.flattening import FLOAT_DIGITS
from cormel_import.formats.text.byte_search import first_flagged
from cormel_import.formats.text.json_numbers import (
    MINUS,
    POINT,
    ZERO,
    byte_at,
    skip_sign,
    split_number,
)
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

_NINE = ord("9")
# From this many digits and point on, or this many digits of a negative exponent, a float is long.
_LONG_MANTISSA = 17
_LONG_EXPONENT = 3
# Any exponent above this is as good as infinite.
_MAX_EXPONENT = 1_000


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
def _skip_number(data: Any, position: Any, size: Any) -> Any:
    whole_end, fraction_end, end, is_valid = split_number(data, position, size)
    if not is_valid:
        return INVALID, FLOAT
    start = position + (data[u64(position)] == MINUS)
    if end == whole_end:
        is_minus_zero = start > position and data[u64(start)] == ZERO
        return end, LONG_INTEGER if end - start > FLOAT_DIGITS or is_minus_zero else INTEGER
    kind = LONG_FLOAT if fraction_end - start >= _LONG_MANTISSA else FLOAT
    exponent_start = skip_sign(data, fraction_end + 1, size)
    if end - exponent_start < _LONG_EXPONENT:
        return end, kind
    if data[u64(fraction_end + 1)] == MINUS:
        return end, LONG_FLOAT
    exponent = int(min(_digits_as_float(data, exponent_start, end), _MAX_EXPONENT))
    value = _digits_as_float(data, start, fraction_end)
    for _ in range(max(fraction_end - whole_end - 1, 0), exponent):
        value *= 10
    return (INVALID if value == np.inf else end), kind


@inline
def _digits_as_float(data: Any, start: Any, end: Any) -> Any:
    """Return the number that some digits make, ignoring a point among them."""
    value = 0.0
    for i in range(start, end):
        if data[i] != POINT:
            value = 10 * value + (data[i] - ZERO)
    return value
