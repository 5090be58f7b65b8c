"""Encode matrices of tokens in Avro's binary form, with no Python object for each segment.

A *token* is an int64 that stands for the bytes of one field, or of a piece of one. Its low two bits
are a tag that says how to write it, and the other bits are its value. Text is not in the token
itself: the value then has an offset and a length in a `BytePool`.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cormel_import.formats.avro.writer import encode_text
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import u64

Tokens = NDArray[np.int64]

_NUMBER, _OPTIONAL_NUMBER, _OPTIONAL_FLOAT, _POOLED = range(4)
_TAG_BITS = 2
_TAG_MASK = 3
_LENGTH_BITS = 8
_LENGTH_MASK = 0xFF
# A union's branch number, and a varint of ten bytes.
_MAX_NUMBER_BYTES = 11

# The token for null. The first branch of a union is written as the number 0.
NULL = 0
# The token that writes no bytes at all.
NO_BYTES = _POOLED
# What comes before the value of an optional field: the branch number 1, as a zigzag varint.
NOT_NULL = b"\2"


def number(values: ArrayLike) -> Tokens:
    """Return tokens for integers, which must not be negative."""
    return np.asarray(values, np.int64) << _TAG_BITS


def optional_number(values: ArrayLike) -> Tokens:
    """Return tokens for integers in a nullable field."""
    return number(values) | _OPTIONAL_NUMBER


def optional_float(values: ArrayLike) -> Tokens:
    """Return tokens for 32-bit floats in a nullable field."""
    return number(np.asarray(values, np.float32).view(np.uint32)) | _OPTIONAL_FLOAT


class BytePool:
    """Holds the byte strings that tokens refer to. Each may have up to 255 bytes."""

    def __init__(self) -> None:
        self.data = bytearray(1)

    def raw(self, values: Iterable[bytes]) -> Tokens:
        """Add byte strings that are written as they are, and return their tokens."""
        tokens = []
        for value in values:
            tokens.append((len(self.data) << _LENGTH_BITS | len(value)) << _TAG_BITS | _POOLED)
            self.data += value
        return np.array(tokens, np.int64)

    def text(self, values: Iterable[str]) -> Tokens:
        """Add Avro strings, and return their tokens."""
        return self.raw(map(encode_text, values))

    def optional_text(self, values: Iterable[str]) -> Tokens:
        """Add Avro strings for a nullable field, and return their tokens."""
        return self.raw(NOT_NULL + encode_text(value) for value in values)


def encode_trees(
    pool: BytePool,
    roots: Tokens,
    calls_per_root: Tokens,
    calls: Tokens,
    hops_per_call: Tokens,
    hops: Tokens,
) -> Iterator[memoryview]:
    """Yield the bytes of each tree.

    `roots`, `calls` and `hops` have a row for each field, and a column for each segment in
    depth-first order. A call's last token is written after its hops.
    """
    max_bytes = sum(map(_max_encoded_bytes, (roots, calls, hops)))
    out = np.empty(max_bytes, np.uint8)
    offsets = np.zeros(len(calls_per_root) + 1, np.int64)
    pool_data = np.frombuffer(pool.data, np.uint8)
    _encode_trees(pool_data, roots, calls_per_root, calls, hops_per_call, hops, out, offsets)
    return (out.data[start:end] for start, end in pairwise(offsets.tolist()))


def _max_encoded_bytes(tokens: Tokens) -> int:
    is_pooled = tokens & _TAG_MASK == _POOLED
    return int(np.where(is_pooled, tokens >> _TAG_BITS & _LENGTH_MASK, _MAX_NUMBER_BYTES).sum())


@inline
def _write_fields(
    pool: Any, tokens: Any, first_field: Any, stop_field: Any, segment: Any, out: Any, position: Any
) -> Any:
    """Write a range of one segment's tokens at `position`, and return the position after them."""
    for field in range(first_field, stop_field):
        tag = tokens[field, segment] & _TAG_MASK
        value = tokens[field, segment] >> _TAG_BITS
        if tag == _POOLED:
            for i in range(value & _LENGTH_MASK):
                out[u64(position + i)] = pool[u64((value >> _LENGTH_BITS) + i)]
            position += value & _LENGTH_MASK
            continue
        if tag != _NUMBER:
            # This is NOT_NULL.
            out[position] = 2
            position += 1
        if tag == _OPTIONAL_FLOAT:
            for i in range(4):
                out[position + i] = value >> 8 * i
            position += 4
            continue
        # The zigzag form of a number that is not negative is its double. It is written as a varint.
        value <<= 1
        while value > 0x7F:
            out[position] = value | 0x80
            value = value >> 7
            position = position + 1
        out[position] = value
        position += 1
    return position


@kernel
def _encode_trees(
    pool: Any,
    roots: Any,
    calls_per_root: Any,
    calls: Any,
    hops_per_call: Any,
    hops: Any,
    out: Any,
    offsets: Any,
) -> None:
    """Fill `out` with all the trees, and `offsets` with the end of each."""
    position = call = hop = zero = np.int64(0)
    for root in range(len(calls_per_root)):
        position = _write_fields(pool, roots, zero, len(roots), root, out, position)
        for _ in range(calls_per_root[root]):
            position = _write_fields(pool, calls, zero, len(calls) - 1, call, out, position)
            for _ in range(hops_per_call[call]):
                position = _write_fields(pool, hops, zero, len(hops), hop, out, position)
                hop += 1
            position = _write_fields(pool, calls, len(calls) - 1, len(calls), call, out, position)
            call += 1
        offsets[root + 1] = position
