"""Parse JSON's strings and numbers, and the ids within strings, in kernels.

The input is followed by zero bytes, which no token can contain. So each function stops at the end
of the input without checking its length.
"""

from typing import Any

import numpy as np

from cormel_import.formats.text.byte_search import first_flagged
from cormel_import.formats.text.json_numbers import split_number
from cormel_import.formats.text.json_strings import (
    BACKSLASH,
    HEX_DIGITS,
    QUOTE,
    flag_string_stops,
    is_surrogate,
    read_escape,
    write_utf8,
)
from cormel_import.jit.compiler import inline
from cormel_import.jit.words import read_word, u64, write_word

_HIGH_BITS = u64(0x8080808080808080)
_REPLACEMENT_CHARACTER = 0xFFFD
_MAX_U64 = u64(0xFFFFFFFFFFFFFFFF)


_LETTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
# Each byte's value as a digit in either alphabet of base64, or -1.
_BASE64 = np.full(256, -1, np.int8)
_BASE64[list(_LETTERS + b"+/-_")] = [*range(64), 62, 63]


@inline
def skip_space(data: Any, position: Any) -> Any:
    """Return the position after any spaces, line breaks and tabs."""
    byte = data[u64(position)]
    while byte <= 32 and (byte == 32 or byte == 10 or byte == 13 or byte == 9):
        position += 1
        byte = data[u64(position)]
    return position


@inline
def copy_text(data: Any, position: Any, out: Any, out_position: Any) -> Any:
    """Copy a string to `out` without its escapes, starting after its opening quote.

    Return its end in `data`, its end in `out` (or -1 if it is invalid), and whether its raw bytes
    are all ASCII. An unpaired surrogate becomes U+FFFD.
    """
    seen_bits = u64(0)
    while True:
        chunk = read_word(data, position, 8)
        write_word(out, out_position, chunk)
        stops = flag_string_stops(chunk)
        if not stops:
            position += 8
            out_position += 8
            seen_bits = seen_bits | chunk
            continue
        size = first_flagged(stops)
        position += size
        out_position += size
        seen_bits = seen_bits | chunk & (u64(1) << u64(8 * size)) - u64(1)
        if data[u64(position)] == QUOTE:
            return position + 1, out_position, not seen_bits & _HIGH_BITS
        if data[u64(position)] != BACKSLASH:
            return position, -1, True
        escape_end, code = read_escape(data, position)
        if code < 0:
            return position + 1, -1, True
        position = escape_end
        code = _REPLACEMENT_CHARACTER if is_surrogate(code) else code
        out_position = write_utf8(out, out_position, code)


@inline
def skip_number(data: Any, position: Any) -> Any:
    """Return the position after a number, and whether it is a valid one."""
    _, _, end, is_valid = split_number(data, position, len(data))
    return end, is_valid


@inline
def parse_integer(data: Any, position: Any, end: Any) -> Any:
    """Return whether a valid number is an integer of up to 64 bits, and if so its magnitude.

    1.5e3 is an integer. The number is held as `value` times ten to the power of `scale`.
    """
    value = u64(0)
    scale = 0
    is_fraction = False
    position += data[u64(position)] == ord("-")
    while position < end and data[u64(position)] | 32 != ord("e"):
        digit = u64(data[u64(position)]) - u64(ord("0"))
        if data[u64(position)] == ord("."):
            is_fraction = True
        elif value <= (_MAX_U64 - digit) // u64(10):
            value = value * u64(10) + digit
            scale -= is_fraction
        elif digit or not is_fraction:
            return False, value
        position += 1
    exponent = 0
    for i in range(position + 1, end):
        if data[u64(i)] >= ord("0"):
            exponent = min(10 * exponent + data[u64(i)] - ord("0"), 1000)
    scale += -exponent if position < end and data[u64(position + 1)] == ord("-") else exponent
    while value and scale > 0 and value <= _MAX_U64 // u64(10):
        value = value * u64(10)
        scale -= 1
    while value and scale < 0 and not value % u64(10):
        value = value // u64(10)
        scale += 1
    return not (value and scale), value


@inline
def decode_base64(out: Any, position: Any, end: Any) -> Any:
    """Decode base64 in place. Return where the bytes end, or -1 if it is invalid."""
    while end > position and out[u64(end - 1)] == ord("="):
        end -= 1
    out_position = position
    pending = 0
    pending_bits = 0
    for i in range(position, end):
        digit = _BASE64[out[u64(i)]]
        if digit < 0:
            return -1
        pending = (pending << 6 | digit) & 0xFFFF
        pending_bits += 6
        if pending_bits >= 8:
            pending_bits -= 8
            out[u64(out_position)] = pending >> pending_bits & 0xFF
            out_position += 1
    return out_position if pending_bits < 6 else -1


@inline
def _parse_hex_word(data: Any, position: Any, end: Any) -> Any:
    word = u64(0)
    # This turns negative at any byte that is no digit.
    all_digits = np.int64(0)
    for i in range(position, end):
        digit = np.int64(HEX_DIGITS[data[u64(i)]])
        all_digits |= digit
        word = word << u64(4) | u64(digit)
    return all_digits >= 0, word


@inline
def parse_hex(data: Any, position: Any, end: Any) -> Any:
    """Return whether up to 32 bytes are all hex digits, and their value as a high and low word."""
    middle = max(end - 16, position)
    is_high_hex, high = _parse_hex_word(data, position, middle)
    is_low_hex, low = _parse_hex_word(data, middle, end)
    return is_high_hex and is_low_hex, high, low


@inline
def decode_id(out: Any, position: Any, end: Any, size: Any) -> Any:
    """Decode an id of `size` bytes in place, from hex or base64. Return its end, or -1.

    Hex is also valid base64, so the two are told apart by length and padding.
    """
    if end == position:
        return position
    if out[u64(end - 1)] == ord("=") or end - position == (4 * size + 2) // 3:
        end = decode_base64(out, position, end)
        return end if end - position <= size else -1
    if end - position > 2 * size:
        return -1
    is_hex, high, low = parse_hex(out, position, end)
    if not is_hex:
        return -1
    for i in range(size):
        out[u64(position + size - 1 - i)] = (low if i < 8 else high) >> u64(8 * (i & 7)) & u64(0xFF)
    return position + size


def hash_name_in_python(name: str) -> int:
    """Return what the kernels' `hash_name` gives for this name."""
    hashed = 0
    for byte in name.replace("_", "").encode():
        hashed = (hashed * 131 + (byte | 32)) % (1 << 64)
    return hashed - (hashed >> 63 << 64)


@inline
def hash_name(data: Any, position: Any, end: Any) -> Any:
    """Hash a name, ignoring case and underscores: `traceId`, `traceID` and `trace_id` are equal."""
    hashed = u64(0)
    for i in range(position, end):
        if data[u64(i)] != ord("_"):
            hashed = hashed * u64(131) + u64(data[u64(i)] | 32)
    return np.int64(hashed)
