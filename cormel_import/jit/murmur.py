"""Compute MurmurHash3 (x64, 128 bits, seed 0) in kernels, over input padded to whole blocks.

As in the reference implementation, `h1` and `h2` are the two words of the hash's state, and `k1`
and `k2` are the two words of a 16-byte block.
"""

from typing import Any

from cormel_import.jit.compiler import inline
from cormel_import.jit.words import read_word, u64

_C1 = u64(0x87C37B91114253D5)
_C2 = u64(0x4CF5AD432745937F)


@inline
def _rotate(value: Any, bits: Any) -> Any:
    return value << u64(bits) | value >> u64(64 - bits)


@inline
def absorb(h1: Any, h2: Any, k1: Any, k2: Any) -> Any:
    """Mix one block into the state, and return the new state."""
    h1 = (_rotate(h1 ^ _rotate(k1 * _C1, 31) * _C2, 27) + h2) * u64(5) + u64(0x52DCE729)
    h2 = (_rotate(h2 ^ _rotate(k2 * _C2, 33) * _C1, 31) + h1) * u64(5) + u64(0x38495AB5)
    return h1, h2


@inline
def absorb_text(h1: Any, h2: Any, data: Any, start: Any, size: Any) -> Any:
    """Mix `size` bytes of `data` into the state, padding the last block with zeros."""
    for offset in range(0, size, 16):
        remaining = size - offset
        h1, h2 = absorb(
            h1,
            h2,
            read_word(data, start + offset, remaining),
            read_word(data, start + offset + 8, remaining - 8),
        )
    return h1, h2


@inline
def _avalanche(value: Any) -> Any:
    value = (value ^ value >> u64(33)) * u64(0xFF51AFD7ED558CCD)
    value = (value ^ value >> u64(33)) * u64(0xC4CEB9FE1A85EC53)
    return value ^ value >> u64(33)


@inline
def finish(h1: Any, h2: Any, length: Any) -> Any:
    """Return the final hash of `length` bytes of input, as two words."""
    h1, h2 = h1 ^ u64(length), h2 ^ u64(length)
    h1, h2 = _avalanche(h1 + h2), _avalanche(h1 + h2 + h2)
    return h1 + h2, h1 + h2 + h2
