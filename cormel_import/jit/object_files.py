"""Compile a kernel with numba into an object file that needs nothing of numba to run."""

from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import carray, cfunc, njit, types
from numba.extending import register_jitable

from cormel_import.jit import compiler
from cormel_import.jit.compiler import ENTRY, KernelError, Signature
from cormel_import.jit.intrinsics import as_pointer

_OPTIONS = {"error_model": "numpy", "_nrt": False}


@cache
def dispatcher(function: Callable[..., Any], cached: bool = False) -> Any:
    while compiler.parts:
        register_jitable(forceinline=True, **_OPTIONS)(compiler.parts.pop())
    return njit(forceinline=True, cache=cached, **_OPTIONS)(function)


def object_code(function: Callable[..., Any], signature: Signature, machine: Any) -> bytes:
    """The entry point takes the address of words: integers, and each array's address and shape."""
    arguments, at = [], 0
    for dtype, dimensions in signature:
        shape = "".join(f"words[{at + 1 + n}], " for n in range(dimensions))
        array = f"carray(as_pointer(words[{at}]), ({shape}), np.{dtype.replace('bool', 'bool_')})"
        arguments.append(array if dimensions else f"words[{at}]")
        at += 1 + dimensions
    names = {"kernel": dispatcher(function), "carray": carray, "as_pointer": as_pointer, "np": np}
    call = f"kernel({', '.join(arguments)})"
    returns_nothing = function.__annotations__["return"] is None
    entry = eval(f"lambda words: {f'({call}, 0)[1]' if returns_nothing else call}", names)
    compiled = cfunc(types.int64(types.CPointer(types.int64)))(entry)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = ENTRY
    # With only the entry point visible, LLVM drops numba's unreachable error handling.
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != ENTRY:
            symbol.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    outside = [f.name for f in module.functions if f.is_declaration and f.name[:5] != "llvm."]
    if outside:
        raise KernelError(f"{function.__name__} can raise or allocate: it calls {outside}")
    return bytes(machine.emit_object(module))
