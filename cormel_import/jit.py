"""How kernels are compiled, and the byte access that they share."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# A buffer that `word` reads from has this many spare bytes after its last value.
PADDING = 16

u64 = np.uint64


_OPTIONS = {"error_model": "numpy", "_nrt": False}
_unregistered: list[Callable[..., Any]] = []


def kernel(function: F) -> F:
    """Compile on first call and cache on disk. A kernel allocates nothing: callers pass arrays.

    numba is slow to import, so a process that calls no kernel never imports it.
    """

    @cache
    def compiled() -> Any:
        from numba import njit
        from numba.extending import register_jitable

        while _unregistered:
            register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
        return njit(cache=True, nogil=True, **_OPTIONS)(function)

    return cast(F, wraps(function)(lambda *arguments: compiled()(*arguments)))


def inline(function: F) -> F:
    """A function that only kernels call."""
    _unregistered.append(function)
    return function


@inline
def half_word(data: Any, at: Any) -> Any:
    """Four bytes, little-endian. LLVM makes one load of this; the indexes stay checkable."""
    i = u64(at)
    return (
        u64(data[i])
        | u64(data[i + u64(1)]) << u64(8)
        | u64(data[i + u64(2)]) << u64(16)
        | u64(data[i + u64(3)]) << u64(24)
    )


@inline
def word(data: Any, at: Any, size: Any) -> Any:
    """Up to eight bytes, little-endian, with zeros in place of those past `size`."""
    value = half_word(data, at) | half_word(data, at + 4) << u64(32)
    if size >= 8:
        return value
    return value & ((u64(1) << u64(8 * max(size, 0))) - u64(1))
