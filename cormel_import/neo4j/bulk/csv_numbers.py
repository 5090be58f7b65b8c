"""Format numbers, dates and timestamps as text, for the kernel in `csv_rows`.

Each `put_*` function writes at a raw address, and returns the address after its text. It writes
whole words, so it may overwrite up to eight bytes past that end.

Digits are computed eight at a time, one in each byte of a word. OR-ing such a word with
`_ASCII_ZEROS` turns it into text.
"""

from typing import Any

import numpy as np

from cormel_import.jit.compiler import inline
from cormel_import.jit.words import leading_zeros, store, trailing_zeros, u64

# Between these, 64 bits are enough to find a float's shortest decimal form exactly.
SMALLEST_FLOAT = 1.1e-8
LARGEST_FLOAT = 999_999.0
_ASCII_ZEROS = u64(0x3030303030303030)
# The separators of `YYYY-MM-` and of `HH:MM:SS`, each in its byte.
_DASHES = u64(0x2D00002D00000000)
_COLONS = u64(0x00003A00003A0000)
# The years 1 to 9999, in days since 1970.
FIRST_DAY = -719_162
LAST_DAY = 2_932_896
_POWERS_OF_TEN = 10 ** np.arange(17, dtype=u64)
_POWERS_OF_FIVE = 5 ** np.arange(17, dtype=u64)
# The bits of the Float32 values 1e-8 to 1e7. Positive floats are ordered as their bits are.
_DECADES = np.array([f"1e{power}" for power in range(-8, 8)], np.float32).view(np.int32)


@inline
def _eight_digits(value: Any) -> Any:
    """Return a number below 10^8 as a word of eight digits, the most significant first.

    The number is split into halves, quarters and digits. Each multiplication and shift divides all
    the lanes of the word at once, by 100 and then by 10.
    """
    high = value // u64(10_000)
    fours = high | (value - high * u64(10_000)) << u64(32)
    high = (fours * u64(10_486)) >> u64(20) & u64(0x0000007F0000007F)
    twos = high | (fours - high * u64(100)) << u64(16)
    high = (twos * u64(103)) >> u64(10) & u64(0x000F000F000F000F)
    return high | (twos - high * u64(10)) << u64(8)


@inline
def _put_without_leading_zeros(address: Any, value: Any) -> Any:
    """Write a number below 10^8."""
    digits = _eight_digits(value)
    unused = trailing_zeros(digits | u64(1 << 56)) >> 3
    store(address, (digits | _ASCII_ZEROS) >> u64(8 * unused))
    return address + 8 - unused


@inline
def put_unsigned(address: Any, value: Any) -> Any:
    """Write an unsigned 64-bit integer."""
    if value < u64(10):
        store(address, value | _ASCII_ZEROS)
        return address + 1
    if value < u64(10**8):
        return _put_without_leading_zeros(address, value)
    if value < u64(10**16):
        address = _put_without_leading_zeros(address, value // u64(10**8))
    else:
        address = _put_without_leading_zeros(address, value // u64(10**16))
        store(address, _eight_digits(value // u64(10**8) % u64(10**8)) | _ASCII_ZEROS)
        address += 8
    store(address, _eight_digits(value % u64(10**8)) | _ASCII_ZEROS)
    return address + 8


@inline
def _shortest_decimal(bits: Any) -> Any:
    """Return the shortest decimal form of a positive Float32: its digits, and its decimal places.

    Try six digits, and then more, until the nearest decimal is within half a step of the float. A
    step is the distance to the next float.
    """
    mantissa = u64(bits & 0x7FFFFF | 0x800000)
    exponent = (bits >> 23) - 127
    # 1233 / 4096 approximates log10(2).
    decade = exponent * 1233 >> 12
    decade += bits >= _DECADES[u64(decade + 9)]
    decimals = 5 - decade
    while True:
        step = _POWERS_OF_FIVE[u64(decimals)]
        shift = u64(23 - exponent - decimals)
        scaled = mantissa * step
        unit = u64(1) << shift
        digits = scaled >> shift
        below = scaled & (unit - u64(1))
        above = unit - below
        # At a power of two, the next float down is only half a step away.
        can_round_down = below * u64(4 if mantissa == u64(0x800000) else 2) < step
        can_round_up = above * u64(2) < step
        if can_round_down or can_round_up:
            nearer_up = above < below + (digits & u64(1))
            return digits + u64(can_round_up and (nearer_up or not can_round_down)), decimals
        decimals += 1


@inline
def put_float(address: Any, bits: Any) -> Any:
    """Write a Float32, given as its bits, in its shortest form and without an exponent.

    Its magnitude must be 0, or between SMALLEST_FLOAT and LARGEST_FLOAT.
    """
    store(address, u64(ord("-")))
    address += bits >> 31
    bits = bits & 0x7FFFFFFF
    if bits == 0:
        store(address, u64(0x302E30))  # "0.0"
        return address + 3
    digits, decimals = _shortest_decimal(bits)
    integer_part = u64(bits & 0x7FFFFF | 0x800000) >> u64(150 - (bits >> 23))
    address = put_unsigned(address, integer_part)
    fraction = (digits - integer_part * _POWERS_OF_TEN[u64(decimals)]) * _POWERS_OF_TEN[
        u64(16 - decimals)
    ]
    store(address, u64(ord(".")))
    last_digits = _eight_digits(fraction // u64(10**8))
    store(address + 1, last_digits | _ASCII_ZEROS)
    if fraction % u64(10**8):
        last_digits = _eight_digits(fraction % u64(10**8))
        address += 8
        store(address + 1, last_digits | _ASCII_ZEROS)
    return address + 9 - (leading_zeros(last_digits | u64(1)) >> 3)


@inline
def put_millionths(address: Any, value: Any) -> Any:
    """Write a signed number of millionths as a decimal, without trailing zeros."""
    if value >> u64(63):
        store(address, u64(ord("-")))
        address += 1
        value = u64(0) - value
    address = put_unsigned(address, value // u64(10**6))
    digits = _eight_digits(value % u64(10**6) * u64(100))
    store(address, u64(ord(".")))
    store(address + 1, digits | _ASCII_ZEROS)
    return address + 9 - (leading_zeros(digits | u64(1)) >> 3)


@inline
def put_date(address: Any, bits: Any) -> Any:
    """Write a date, given as 32 bits of days since 1970, as YYYY-MM-DD.

    The calculation counts quarter days, in years that start in March so that leap days come last.
    There are 146,097 days in 400 years, 1,461 in four, and 153 in five months from March on.
    """
    quarters = u64(4) * ((bits + u64(719_468)) & u64(0xFFFFFFFF)) + u64(3)
    century = quarters // u64(146_097)
    quarters = quarters % u64(146_097) | u64(3)
    year = u64(100) * century + quarters // u64(1_461)
    day = quarters % u64(1_461) // u64(4)
    month = (u64(5) * day + u64(461)) // u64(153)
    day -= (u64(153) * month - u64(457)) // u64(5) - u64(1)
    if month > u64(12):
        year += u64(1)
        month -= u64(12)
    digits = _eight_digits(year * u64(10_000) + month * u64(100) + day) | _ASCII_ZEROS
    store(
        address, digits & u64(0xFFFFFFFF) | (digits >> u64(32) & u64(0xFFFF)) << u64(40) | _DASHES
    )
    store(address + 8, digits >> u64(48))
    return address + 10


@inline
def put_timestamp(address: Any, nanoseconds: Any) -> Any:
    """Write a timestamp from 1970 onwards in ISO format, in UTC, with all nine decimals."""
    seconds = nanoseconds // u64(10**9)
    fraction = nanoseconds % u64(10**9)
    address = put_date(address, seconds // u64(86_400))
    clock = seconds % u64(86_400)
    # Each colon first stands as a zero, so the time is a number of eight digits.
    hours = clock // u64(3_600)
    minutes = clock // u64(60) % u64(60)
    digits = _eight_digits(hours * u64(10**6) + minutes * u64(10**3) + clock % u64(60))
    store(address, u64(ord("T")))
    store(address + 1, digits | _ASCII_ZEROS | _COLONS)
    store(address + 9, u64(ord(".")) | (fraction // u64(10**8) | _ASCII_ZEROS) << u64(8))
    store(address + 11, _eight_digits(fraction % u64(10**8)) | _ASCII_ZEROS)
    store(address + 19, u64(ord("Z")))
    return address + 20
