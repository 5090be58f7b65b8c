"""Mark kernels, and run their machine code from the cache.

Importing numba takes longer than decoding a whole file, and every worker would pay for it. So numba
is used once, to make an object file; from then on a process only loads that. This rests on
parts of numba that may change. If it fails, numba runs and caches the kernel in its own way.
"""

import ctypes
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from cormel_import.jit.cache import cache_folder

F = TypeVar("F", bound=Callable[..., Any])

# Each argument's dtype and number of dimensions, which is 0 for an integer.
Signature = tuple[tuple[str, int], ...]
ENTRY = "kernel_entry"

parts: list[Callable[..., Any]] = []
_engines: list[Any] = []


class KernelError(Exception):
    """A kernel breaks the rules for kernels."""


def inline(function: F) -> F:
    """A function that only kernels call."""
    parts.append(function)
    return function


def kernel(function: F) -> F:
    """A kernel takes integers and contiguous arrays, and neither allocates nor raises.

    It returns an integer or nothing.

    With NUMBA_BOUNDSCHECK=1, numba runs it itself, and an index out of range raises IndexError.
    """

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if os.environ.get("NUMBA_BOUNDSCHECK") == "1":
            # numba's cache does not tell checked code from unchecked.
            return _by_numba(function, cached=False)(*arguments)
        signature, words = [], []
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                if not argument.flags.c_contiguous:
                    raise TypeError(f"{function.__name__} needs contiguous arrays")
                signature.append((argument.dtype.name, argument.ndim))
                words += [argument.ctypes.data, *argument.shape]
            else:
                signature.append(("int64", 0))
                words.append(argument)
        if entry := _entry(function, tuple(signature)):
            return entry((ctypes.c_int64 * len(words))(*words))
        return _by_numba(function, cached=True)(*arguments)

    return cast(F, call)


def _by_numba(function: Callable[..., Any], cached: bool) -> Any:
    from cormel_import.jit.object_files import dispatcher

    return dispatcher(function, cached)


@cache
def _entry(function: Callable[..., Any], signature: Signature) -> Callable[[Any], int] | None:
    try:
        return _load(function, signature)
    except KernelError:
        raise
    except Exception:
        # A changed numba or llvmlite may raise anything.
        return None


def _load(function: Callable[..., Any], signature: Signature) -> Callable[[Any], int]:
    import llvmlite
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    processor = {
        "cpu": llvm.get_host_cpu_name(),
        "features": llvm.get_host_cpu_features().flatten(),
    }
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        **processor, opt=3, jit=True
    )
    identity = repr((signature, processor, llvmlite.__version__, _sources(function.__module__)))
    name = f"{function.__name__.strip('_')}-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
    path = cache_folder() / "kernels" / name
    code = _read(path)
    if code is None:
        from cormel_import.jit.object_files import object_code

        _write(path, code := object_code(function, signature, machine))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(engine.get_function_address(ENTRY))


def _sources(module: str) -> list[bytes]:
    """All the code that can end up in a kernel: its module's and that of our modules it uses."""
    own = Path(str(sys.modules[module].__file__))
    imported = re.findall(r"^from (cormel_import\S+) import", own.read_text("utf-8"), re.MULTILINE)
    files = {own, *Path(__file__).parent.glob("*.py")}
    files |= {Path(str(sys.modules[name].__file__)) for name in imported}
    return [hashlib.sha256(file.read_bytes()).digest() for file in sorted(files)]


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


def _write(path: Path, code: bytes) -> None:
    """Without a cache that can be written, each process compiles for itself."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(hashlib.sha256(code).digest() + code)
        Path(draft.name).replace(path)
