"""Compile a kernel with numba into an object file that needs nothing of numba to run."""

from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import carray, cfunc, njit, types
from numba.extending import register_jitable

from cormel_import.jit import compiler
from cormel_import.jit.compiler import ENTRY_POINT, KernelError, Signature
from cormel_import.jit.intrinsics import as_pointer

_OPTIONS = {"error_model": "numpy", "_nrt": False}


@cache
def numba_dispatcher(function: Callable[..., Any], cached: bool = False) -> Any:
    """Return numba's compiled form of a kernel, after registering any new inline functions."""
    while compiler.pending_inline_functions:
        register_jitable(forceinline=True, **_OPTIONS)(compiler.pending_inline_functions.pop())
    return njit(forceinline=True, cache=cached, **_OPTIONS)(function)


def compile_to_object_code(
    function: Callable[..., Any], signature: Signature, machine: Any
) -> bytes:
    """Compile a kernel for one signature, and return the content of its object file."""
    entry = _build_entry_point(function, signature)
    compiled = cfunc(types.int64(types.CPointer(types.int64)))(entry)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = ENTRY_POINT
    # With only the entry point visible, LLVM drops numba's unreachable error handling.
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != ENTRY_POINT:
            symbol.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    external_calls = [
        symbol.name
        for symbol in module.functions
        if symbol.is_declaration and not symbol.name.startswith("llvm.")
    ]
    if external_calls:
        raise KernelError(f"{function.__name__} can raise or allocate: it calls {external_calls}")
    return bytes(machine.emit_object(module))


def _build_entry_point(function: Callable[..., Any], signature: Signature) -> Any:
    """Generate a function that unpacks a kernel's arguments from an array of words, and calls it.

    An integer takes one word. An array takes one for its address and one for each dimension.
    """
    arguments = []
    position = 0
    for dtype, dimensions in signature:
        if dimensions:
            shape = "".join(f"words[{position + 1 + axis}], " for axis in range(dimensions))
            numpy_type = f"np.{dtype.replace('bool', 'bool_')}"
            arguments.append(f"carray(as_pointer(words[{position}]), ({shape}), {numpy_type})")
        else:
            arguments.append(f"words[{position}]")
        position += 1 + dimensions
    call = f"kernel({', '.join(arguments)})"
    if function.__annotations__["return"] is None:
        # The entry point always returns an integer.
        call = f"({call}, 0)[1]"
    names = {
        "kernel": numba_dispatcher(function),
        "carray": carray,
        "as_pointer": as_pointer,
        "np": np,
    }
    return eval(f"lambda words: {call}", names)
