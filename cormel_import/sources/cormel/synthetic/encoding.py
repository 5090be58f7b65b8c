"""Turn matrices of tokens into Avro's binary form, with no Python object per segment.

A token is one int64: what to write in its high bits, and how in its low two.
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
# The first branch of a union is written as the number 0.
NULL = 0
NOTHING = _POOLED


def number(values: ArrayLike) -> Tokens:
    return np.asarray(values, np.int64) << 2


def optional_number(values: ArrayLike) -> Tokens:
    return number(values) | _OPTIONAL_NUMBER


def optional_float(values: ArrayLike) -> Tokens:
    return number(np.asarray(values, np.float32).view(np.uint32)) | _OPTIONAL_FLOAT


class Pool:
    """Bytes that tokens refer to, up to 255 at a time."""

    def __init__(self) -> None:
        self.data = bytearray(1)

    def raw(self, values: Iterable[bytes]) -> Tokens:
        tokens = []
        for value in values:
            tokens.append((len(self.data) << 8 | len(value)) << 2 | _POOLED)
            self.data += value
        return np.array(tokens, np.int64)

    def text(self, values: Iterable[str]) -> Tokens:
        return self.raw(map(encode_text, values))

    def optional_text(self, values: Iterable[str]) -> Tokens:
        return self.raw(b"\2" + encode_text(value) for value in values)


def encode_trees(
    pool: Pool, us: Tokens, ts_per_u: Tokens, ts: Tokens, hs_per_t: Tokens, hs: Tokens
) -> Iterator[memoryview]:
    """Each matrix has a row per field. A T's last token goes after its Hs."""
    most = sum(np.where(m & 3 == _POOLED, m >> 2 & 0xFF, 11).sum() for m in (us, ts, hs))
    out, ends = np.empty(most, np.uint8), np.zeros(len(ts_per_u) + 1, np.int64)
    _encode(np.frombuffer(pool.data, np.uint8), us, ts_per_u, ts, hs_per_t, hs, out, ends)
    return (out.data[start:end] for start, end in pairwise(ends.tolist()))


@inline
def _put(pool: Any, tokens: Any, first: Any, stop: Any, row: Any, out: Any, at: Any) -> Any:
    for field in range(first, stop):
        how, value = tokens[field, row] & 3, tokens[field, row] >> 2
        if how == _POOLED:
            for i in range(value & 0xFF):
                out[u64(at + i)] = pool[u64((value >> 8) + i)]
            at += value & 0xFF
            continue
        if how != _NUMBER:
            out[at] = 2
            at += 1
        if how == _OPTIONAL_FLOAT:
            for i in range(4):
                out[at + i] = value >> 8 * i
            at += 4
            continue
        value <<= 1
        while value > 0x7F:
            out[at] = value | 0x80
            value, at = value >> 7, at + 1
        out[at] = value
        at += 1
    return at


@kernel
def _encode(
    pool: Any, us: Any, ts_per_u: Any, ts: Any, hs_per_t: Any, hs: Any, out: Any, ends: Any
) -> None:
    at = t = h = zero = np.int64(0)
    for u in range(len(ts_per_u)):
        at = _put(pool, us, zero, len(us), u, out, at)
        for _ in range(ts_per_u[u]):
            at = _put(pool, ts, zero, len(ts) - 1, t, out, at)
            for _ in range(hs_per_t[t]):
                at = _put(pool, hs, zero, len(hs), h, out, at)
                h += 1
            at = _put(pool, ts, len(ts) - 1, len(ts), t, out, at)
            t += 1
        ends[u + 1] = at
