"""Read and write bytes eight at a time, in kernels. A word is a little-endian uint64.

Kernels cast indexes with `u64` because numba then omits its check for negative indexes.

The functions without a body work on raw addresses or bits. They exist only in kernels, and
`jit.intrinsics` implements them.
"""

from typing import Any

import numpy as np

from cormel_import.jit.compiler import inline

# A buffer that `read_word` reads from has this many spare bytes after its last value.
PADDING = 16

u64 = np.uint64

# 2**64 divided by the golden ratio. Multiplying by it spreads a word's bits to the high end.
HASH_MULTIPLIER = u64(0x9E3779B97F4A7C15)


@inline
def read_half_word(data: Any, offset: Any) -> Any:
    """Read four bytes. LLVM turns this into one load, and the indexes can still be checked."""
    i = u64(offset)
    return (
        u64(data[i])
        | u64(data[i + u64(1)]) << u64(8)
        | u64(data[i + u64(2)]) << u64(16)
        | u64(data[i + u64(3)]) << u64(24)
    )


@inline
def read_word(data: Any, offset: Any, size: Any) -> Any:
    """Read up to eight bytes, with zeros in place of those past `size`."""
    value = read_half_word(data, offset) | read_half_word(data, offset + 4) << u64(32)
    # The mask is shifted in two halves, because a single shift by 64 bits is undefined.
    half_bits = u64(4 * min(max(size, 0), 8))
    return value & ((u64(1) << half_bits << half_bits) - u64(1))


@inline
def write_word(out: Any, offset: Any, value: Any) -> None:
    """Write eight bytes. LLVM turns this into one store."""
    for i in range(8):
        out[u64(offset) + u64(i)] = value >> u64(8 * i) & u64(0xFF)


def load(address: Any) -> Any:
    """Return the word at an address."""


def load_half(address: Any) -> Any:
    """Return the four bytes at an address."""


def load_byte(address: Any) -> Any:
    """Return the byte at an address."""


def store(address: Any, value: Any) -> None:
    """Write a word at an address."""


def prefetch(address: Any) -> None:
    """Ask the processor to bring an address into its cache. Any address is safe."""


def leading_zeros(value: Any) -> Any:
    """Count the zero bits at the high end of a word."""


def trailing_zeros(value: Any) -> Any:
    """Count the zero bits at the low end of a word."""
