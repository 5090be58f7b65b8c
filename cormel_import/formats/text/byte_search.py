"""Search text for a few kinds of byte, eight bytes at a time, in kernels.

A *flag word* has the top bit set in each byte that matches. Above the first match it may have
false ones, so only the first counts.
"""

from typing import Any

from cormel_import.jit.compiler import inline
from cormel_import.jit.words import trailing_zeros, u64

_ONES = u64(0x0101010101010101)
_TOP_BITS = u64(0x8080808080808080)


@inline
def flag_below(word: Any, limit: Any) -> Any:
    """Flag the bytes that are less than `limit`, which is at most 128."""
    return (word - _ONES * u64(limit)) & ~word & _TOP_BITS


@inline
def flag_equal(word: Any, byte: Any) -> Any:
    """Flag the bytes that equal `byte`."""
    return flag_below(word ^ _ONES * u64(byte), 1)


@inline
def first_flagged(flags: Any) -> Any:
    """Return the index of the first flagged byte, or 8 if there is none."""
    return trailing_zeros(flags) >> 3
