"""The decorators that mark a kernel and its parts."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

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

        import cormel_import.jit.intrinsics  # noqa: F401

        while _unregistered:
            register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
        return njit(cache=True, nogil=True, **_OPTIONS)(function)

    return cast(F, wraps(function)(lambda *arguments: compiled()(*arguments)))


def inline(function: F) -> F:
    """A function that only kernels call."""
    _unregistered.append(function)
    return function
