"""Find the parts of a JSON number, for every kernel that parses JSON.

These functions may read up to eight bytes past `size`, so the text must end in padding.
"""

from typing import Any

import numpy as np

from cormel_import.formats.text.byte_search import first_flagged
from cormel_import.jit.compiler import inline
from cormel_import.jit.words import read_word, u64

MINUS, PLUS, POINT, ZERO = map(ord, "-+.0")
_SMALL_E = ord("e")
_LOWER_CASE_BIT = 0x20


@inline
def byte_at(data: Any, position: Any, size: Any) -> Any:
    """Return a byte of the text, or 0 past its end."""
    return np.int64(data[u64(position)]) if position < size else 0


@inline
def split_number(data: Any, position: Any, size: Any) -> Any:
    """Return where a number's whole part, its fraction and its exponent end, and if it is valid.

    A part that it lacks ends where the one before it does. A leading zero is the whole part.
    """
    start = position + (byte_at(data, position, size) == MINUS)
    is_zero = byte_at(data, start, size) == ZERO
    whole_end = start + 1 if is_zero else _skip_digits(data, start, size)
    fraction_end = whole_end
    is_valid = whole_end > start
    if is_valid and byte_at(data, whole_end, size) == POINT:
        fraction_end = _skip_digits(data, whole_end + 1, size)
        is_valid = fraction_end > whole_end + 1
    end = fraction_end
    if is_valid and byte_at(data, end, size) | _LOWER_CASE_BIT == _SMALL_E:
        exponent_start = skip_sign(data, end + 1, size)
        end = _skip_digits(data, exponent_start, size)
        is_valid = end > exponent_start
    return whole_end, fraction_end, end, is_valid


@inline
def skip_sign(data: Any, position: Any, size: Any) -> Any:
    """Return the position after any plus or minus."""
    byte = byte_at(data, position, size)
    return position + (byte == MINUS) + (byte == PLUS)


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
