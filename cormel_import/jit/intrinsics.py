"""Implement, as LLVM instructions, the functions that `jit.words` only declares.

Importing this module registers them with numba.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from cormel_import.jit import words

_WORD = ir.IntType(64)


def _define_load(declared: Any, bits: int) -> None:
    """Implement `declared` as an unaligned load of `bits` bits, widened to a word."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], ir.IntType(bits).as_pointer())
        return builder.zext(builder.load(pointer, align=1), _WORD)

    instruction = intrinsic(lambda typing, address: (types.uint64(types.int64), build))
    overload(declared)(lambda address: lambda address: instruction(address))


def _define_count(declared: Any, llvm_name: str) -> None:
    """Implement `declared` as one of LLVM's instructions that count zero bits."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, llvm_name)(arguments[0], ir.IntType(1)(0))

    instruction = intrinsic(lambda typing, value: (types.int64(types.uint64), build))
    overload(declared)(lambda value: lambda value: instruction(value))


def _define_store() -> None:
    """Implement `words.store` as an unaligned store of a word."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[1], builder.inttoptr(arguments[0], _WORD.as_pointer()), align=1)
        return context.get_dummy_value()

    signature = types.none(types.int64, types.uint64)
    instruction = intrinsic(lambda typing, address, value: (signature, build))
    overload(words.store)(lambda address, value: lambda address, value: instruction(address, value))


def _define_prefetch() -> None:
    """Implement `words.prefetch` as LLVM's hint that data will soon be read."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        flag = ir.IntType(32)
        hint_type = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=hint_type)
        # The flags say: for reading, into every level of the cache, as data.
        builder.call(hint, [pointer, flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    instruction = intrinsic(lambda typing, address: (types.none(types.int64), build))
    overload(words.prefetch)(lambda address: lambda address: instruction(address))


_define_load(words.load, 64)
_define_load(words.load_half, 32)
_define_load(words.load_byte, 8)
_define_count(words.leading_zeros, "ctlz")
_define_count(words.trailing_zeros, "cttz")
_define_store()
_define_prefetch()

# Turns an integer address into a pointer, from which `numba.carray` can make an array.
as_pointer = intrinsic(
    lambda typing, address: (
        types.voidptr(types.int64),
        lambda context, builder, signature, arguments: builder.inttoptr(
            arguments[0], ir.IntType(8).as_pointer()
        ),
    )
)
