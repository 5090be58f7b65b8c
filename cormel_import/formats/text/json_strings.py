"""Read the escapes in JSON's strings, for every kernel that parses JSON.

These functions may read up to twelve bytes from `position`, so the text must end in padding.
"""

from typing import Any

import numpy as np

from cormel_import.formats.text.byte_search import flag_below, flag_equal
from cormel_import.jit.compiler import inline
from cormel_import.jit.words import u64

QUOTE, BACKSLASH, SPACE = map(ord, '"\\ ')
# JSON's three literals, as `read_word` gives them.
TRUE_WORD, FALSE_WORD, NULL_WORD = (
    u64(int.from_bytes(word, "little")) for word in (b"true", b"false", b"null")
)

# Each byte's value as a hex digit, or -1.
HEX_DIGITS = np.full(256, -1, np.int8)
HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
# The byte that each byte stands for after a backslash, or 0 if it may not follow one.
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HIGH_SURROGATES, _LOW_SURROGATES, _AFTER_SURROGATES = 0xD800, 0xDC00, 0xE000


@inline
def flag_string_stops(word: Any) -> Any:
    """Flag the bytes that are not plain text in a string: quotes, backslashes and control bytes."""
    return flag_equal(word, QUOTE) | flag_equal(word, BACKSLASH) | flag_below(word, SPACE)


@inline
def read_escape(data: Any, position: Any) -> Any:
    """Return the position after the escape at `position`, and its code point or else -1."""
    unescaped = np.int64(_UNESCAPED[data[u64(position + 1)]])
    if unescaped:
        return position + 2, unescaped
    first = _read_code_unit(data, position)
    second = _read_code_unit(data, position + 6) if first >= _HIGH_SURROGATES else -1
    if first < _LOW_SURROGATES <= second < _AFTER_SURROGATES:
        return position + 12, 0x10000 + (first - _HIGH_SURROGATES << 10) + second - _LOW_SURROGATES
    return position + 6, first


@inline
def is_surrogate(code_point: Any) -> Any:
    """Return True for half of a surrogate pair, which is no character."""
    return _HIGH_SURROGATES <= code_point < _AFTER_SURROGATES


@inline
def write_utf8(out: Any, out_position: Any, code_point: Any) -> Any:
    """Write a code point as UTF-8, and return the position after it."""
    # Each continuation byte has six bits, and the first byte has the rest.
    continuations = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)
    prefix = 0xFF80 >> continuations & 0xFF if continuations else 0
    out[u64(out_position)] = prefix | code_point >> 6 * continuations
    for i in range(continuations):
        out[u64(out_position + continuations - i)] = 0x80 | code_point >> 6 * i & 0x3F
    return out_position + continuations + 1


@inline
def _read_code_unit(data: Any, position: Any) -> Any:
    r"""Return the value of the `\uXXXX` escape at this position, or -1 if there is none."""
    if data[u64(position)] != BACKSLASH or data[u64(position + 1)] != ord("u"):
        return -1
    code = 0
    for i in range(2, 6):
        digit = HEX_DIGITS[data[u64(position + i)]]
        if digit < 0:
            return -1
        code = code << 4 | digit
    return code
