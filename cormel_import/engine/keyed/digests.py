"""Keys as 128-bit digests, which are the same on every machine, and the numbering of those."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.graph.values import as_key
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.murmur import absorb, absorb_text, finish
from cormel_import.jit.words import PADDING, u64

Digests = NDArray[np.uint64]
Numbers = NDArray[np.uint32]


def digest(keys: pl.DataFrame) -> Digests:
    """Two words for each row. The number 1, the float 1.0 and the text `1` are the same key."""
    digests = np.zeros((len(keys), 2), u64)
    for column in map(as_key, keys):
        if column.has_nulls():
            raise ValueError(f"A key has no {column.name}.")
        if column.dtype == pl.Int64:
            _add_numbers(digests, np.ascontiguousarray(column.to_numpy()))
            continue
        array = column.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        _, ends, text = array.buffers()
        offsets = np.frombuffer(ends, np.int64)[array.offset :][: len(keys) + 1]
        data = np.concatenate([np.frombuffer(text or b"", np.uint8), np.zeros(PADDING, np.uint8)])
        _add_texts(digests, data, offsets)
    return digests


def number(digests: Digests) -> tuple[Numbers, Numbers]:
    """Number the distinct ones as they come. Return each row's number, and each number's row."""
    table = np.zeros(2 << len(digests).bit_length(), np.uint32)
    numbers, firsts = np.empty(len(digests), np.uint32), np.empty(len(digests), np.uint32)
    count = _number(np.ascontiguousarray(digests), table, numbers, firsts)
    return numbers, firsts[:count]


@inline
def _add_number(digests: Any, i: Any, value: Any) -> None:
    h1, h2 = absorb(digests[i, 0], digests[i, 1], u64(value), u64(0))
    # No text is as long as this, so no text has a number's digest.
    digests[i, 0], digests[i, 1] = finish(h1, h2, -1)


@inline
def _as_number(data: Any, at: Any, end: Any) -> Any:
    """Whether the text is how a 64-bit integer is written, and if so its value."""
    is_negative = at < end and data[at] == ord("-")
    at += is_negative
    if not 0 < end - at < 20 or (data[at] == ord("0") and (is_negative or end - at > 1)):
        return False, u64(0)
    value = u64(0)
    for i in range(at, end):
        digit = u64(data[i]) - u64(ord("0"))
        if digit > u64(9):
            return False, u64(0)
        value = value * u64(10) + digit
    return value < u64(1 << 63) + u64(is_negative), u64(0) - value if is_negative else value


@kernel
def _add_numbers(digests: Any, values: Any) -> None:
    for i in range(len(values)):
        _add_number(digests, i, values[i])


@kernel
def _add_texts(digests: Any, data: Any, offsets: Any) -> None:
    for i in range(len(digests)):
        is_number, value = _as_number(data, offsets[i], offsets[i + 1])
        if is_number:
            _add_number(digests, i, value)
        else:
            size = offsets[i + 1] - offsets[i]
            h1, h2 = absorb_text(digests[i, 0], digests[i, 1], data, offsets[i], size)
            digests[i, 0], digests[i, 1] = finish(h1, h2, size)


@kernel
def _number(digests: Any, table: Any, numbers: Any, firsts: Any) -> int:
    """`table` is a hash table of the rows that came first, counted from 1."""
    count, mask = 0, u64(len(table) - 1)
    for i in range(len(digests)):
        h1, h2 = digests[i, 0], digests[i, 1]
        slot = h2 & mask
        while table[slot]:
            first = u64(table[slot] - 1)
            if digests[first, 0] == h1 and digests[first, 1] == h2:
                numbers[i] = numbers[first]
                break
            slot = (slot + u64(1)) & mask
        else:
            table[slot], numbers[i], firsts[count] = i + 1, count, i
            count += 1
    return count
