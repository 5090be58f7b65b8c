"""Provide the `kernel` and `inline` decorators, and run kernels from cached machine code.

Importing numba takes longer than decoding a whole file, and every worker would pay for it. So numba
is used once, to make an object file, and later processes only load that file with llvmlite. This
relies on parts of numba that may change. If it fails, numba runs and caches the kernel itself.
"""

import ctypes
import hashlib
import os
import re
import sys
import tempfile
import threading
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
ENTRY_POINT = "kernel_entry"

_CHECKSUM_BYTES = 32

# The `inline` functions that have not been registered with numba yet.
pending_inline_functions: list[Callable[..., Any]] = []
# Machine code is freed with its LLVM engine, so the engines are kept for the life of the process.
_engines: list[Any] = []
# Two threads must not compile or load at once.
_loading_lock = threading.Lock()


class KernelError(Exception):
    """A kernel can raise or allocate, which its standalone machine code cannot do."""


def inline(function: F) -> F:
    """Mark a function that only kernels call, and that is compiled into them."""
    pending_inline_functions.append(function)
    return function


def kernel(function: F) -> F:
    """Mark a function to be compiled to machine code when it is first called.

    A kernel takes integers and contiguous arrays, returns an integer or nothing, and neither
    allocates nor raises.

    With NUMBA_BOUNDSCHECK=1, numba runs it instead, and an index out of range raises IndexError.
    """

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if os.environ.get("NUMBA_BOUNDSCHECK") == "1":
            # numba's cache does not tell checked code from unchecked.
            return _numba_dispatcher(function, cached=False)(*arguments)
        signature = []
        machine_words = []
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                if not argument.flags.c_contiguous:
                    raise TypeError(f"{function.__name__} needs contiguous arrays")
                signature.append((_dtype_name(argument.dtype), argument.ndim))
                machine_words += [argument.ctypes.data, *argument.shape]
            else:
                signature.append(("int64", 0))
                machine_words.append(argument)
        with _loading_lock:
            entry = _try_load(function, tuple(signature))
        if entry:
            return entry((ctypes.c_int64 * len(machine_words))(*machine_words))
        return _numba_dispatcher(function, cached=True)(*arguments)

    return cast(F, call)


@cache
def _dtype_name(dtype: np.dtype[Any]) -> str:
    """Return a dtype's name, which NumPy takes longer to make than a small kernel takes to run."""
    return dtype.name


def _numba_dispatcher(function: Callable[..., Any], cached: bool) -> Any:
    from cormel_import.jit.object_files import numba_dispatcher

    return numba_dispatcher(function, cached)


@cache
def _try_load(function: Callable[..., Any], signature: Signature) -> Callable[[Any], int] | None:
    """Return the kernel's entry point, or None if no standalone code can be made for it."""
    try:
        return _load_entry_point(function, signature)
    except KernelError:
        raise
    except Exception:
        # A changed numba or llvmlite may raise anything.
        return None


def _load_entry_point(function: Callable[..., Any], signature: Signature) -> Callable[[Any], int]:
    """Load the kernel's object file from the cache, compiling it first if it is missing."""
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
    cache_key = repr(
        (signature, processor, llvmlite.__version__, _source_digests(function.__module__))
    )
    name = f"{function.__name__.strip('_')}-{hashlib.sha256(cache_key.encode()).hexdigest()[:24]}"
    path = cache_folder() / "kernels" / name
    code = _read_cached_code(path)
    if code is None:
        from cormel_import.jit.object_files import compile_to_object_code

        code = compile_to_object_code(function, signature, machine)
        _write_cached_code(path, code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(
        engine.get_function_address(ENTRY_POINT)
    )


@cache
def _source_digests(module: str) -> list[bytes]:
    """Hash all code that can end up in a kernel: its module, what that imports, and `jit`.

    An imported module that has `inline` functions brings its own imports too.
    """
    files = set(Path(__file__).parent.glob("*.py"))
    pending = [module]
    while pending:
        name = pending.pop()
        file = Path(str(sys.modules[name].__file__))
        if file not in files:
            files.add(file)
            source = file.read_text("utf-8")
            if name == module or "@inline" in source:
                pending += re.findall(r"^from (cormel_import\S+) import", source, re.MULTILINE)
    return [hashlib.sha256(file.read_bytes()).digest() for file in sorted(files)]


def _read_cached_code(path: Path) -> bytes | None:
    """Return the cached object code, or None if it is missing or fails its checksum."""
    with suppress(OSError):
        content = path.read_bytes()
        code = content[_CHECKSUM_BYTES:]
        if hashlib.sha256(code).digest() == content[:_CHECKSUM_BYTES]:
            return code
    return None


def _write_cached_code(path: Path, code: bytes) -> None:
    """Cache object code behind its checksum. If that fails, each process compiles for itself."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(hashlib.sha256(code).digest() + code)
        Path(draft.name).replace(path)
