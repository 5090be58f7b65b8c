"""Hash keys to 128-bit digests, which are the same on every machine, and number the digests."""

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


def digest_keys(keys: pl.DataFrame) -> Digests:
    """Return each row's digest, as two words.

    The integer 1, the float 1.0 and the text `1` are the same key.
    """
    digests = np.zeros((len(keys), 2), u64)
    for column in map(as_key, keys):
        if column.has_nulls():
            raise ValueError(f"A key has no {column.name}.")
        if column.dtype == pl.Int64:
            _hash_integers(digests, np.ascontiguousarray(column.to_numpy()))
            continue
        array = column.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        _, offset_buffer, text = array.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64)[array.offset :][: len(keys) + 1]
        data = np.concatenate([np.frombuffer(text or b"", np.uint8), np.zeros(PADDING, np.uint8)])
        _hash_texts(digests, data, offsets)
    return digests


def number_distinct(digests: Digests) -> tuple[Numbers, Numbers]:
    """Give the distinct digests numbers from 0, in order of first appearance.

    Return each row's number, and each number's first row.
    """
    hash_table = np.zeros(2 << len(digests).bit_length(), np.uint32)
    numbers = np.empty(len(digests), np.uint32)
    first_rows = np.empty(len(digests), np.uint32)
    count = _number_distinct(np.ascontiguousarray(digests), hash_table, numbers, first_rows)
    return numbers, first_rows[:count]


@inline
def _hash_integer(digests: Any, i: Any, value: Any) -> None:
    """Mix an integer into the digest of row `i`."""
    h1, h2 = absorb(digests[i, 0], digests[i, 1], u64(value), u64(0))
    # No text has the length -1, so no text has the digest of an integer.
    digests[i, 0], digests[i, 1] = finish(h1, h2, -1)


@inline
def _parse_integer(data: Any, position: Any, end: Any) -> Any:
    """Return whether the text is a 64-bit integer in its canonical form, and if so its value."""
    is_negative = position < end and data[position] == ord("-")
    position += is_negative
    if not 0 < end - position < 20 or (
        data[position] == ord("0") and (is_negative or end - position > 1)
    ):
        return False, u64(0)
    value = u64(0)
    for i in range(position, end):
        digit = u64(data[i]) - u64(ord("0"))
        if digit > u64(9):
            return False, u64(0)
        value = value * u64(10) + digit
    return value < u64(1 << 63) + u64(is_negative), u64(0) - value if is_negative else value


@kernel
def _hash_integers(digests: Any, values: Any) -> None:
    for i in range(len(values)):
        _hash_integer(digests, i, values[i])


@kernel
def _hash_texts(digests: Any, data: Any, offsets: Any) -> None:
    for i in range(len(digests)):
        is_integer, value = _parse_integer(data, offsets[i], offsets[i + 1])
        if is_integer:
            _hash_integer(digests, i, value)
        else:
            size = offsets[i + 1] - offsets[i]
            h1, h2 = absorb_text(digests[i, 0], digests[i, 1], data, offsets[i], size)
            digests[i, 0], digests[i, 1] = finish(h1, h2, size)


@kernel
def _number_distinct(digests: Any, hash_table: Any, numbers: Any, first_rows: Any) -> int:
    """Fill `numbers` and `first_rows`, and return the number of distinct digests.

    `hash_table` uses linear probing. A slot holds a digest's first row plus 1, or 0 if it is free.
    """
    count = 0
    mask = u64(len(hash_table) - 1)
    for i in range(len(digests)):
        h1, h2 = digests[i, 0], digests[i, 1]
        slot = h2 & mask
        while hash_table[slot]:
            first = u64(hash_table[slot] - 1)
            if digests[first, 0] == h1 and digests[first, 1] == h2:
                numbers[i] = numbers[first]
                break
            slot = (slot + u64(1)) & mask
        else:
            hash_table[slot] = i + 1
            numbers[i] = count
            first_rows[count] = i
            count += 1
    return count
