"""Skip the values of a text column that can tell type inference nothing new.

A kernel compares each short value with a cache of recent ones, which takes far less time than
finding the distinct values. Some repeats remain, and so do all long values.
"""

from typing import Any

import numpy as np
import polars as pl

from cormel_import.formats.string_views import MAX_INLINE_BYTES, series_to_views
from cormel_import.formats.text.byte_search import flag_equal
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import HASH_MULTIPLIER, u64

# The columns of the frames that this module takes: a value, and the number of its group.
VALUE = "value"
GROUP = "group"

_CACHE_BITS = 13
_ONES = u64(0x0101010101010101)
_LOW_BITS = u64(0x7F7F7F7F7F7F7F7F)
_POINT, _MINUS = map(ord, ".-")


def skip_repeats(rows: pl.DataFrame, by_shape: bool = False) -> pl.DataFrame:
    """Drop most rows whose value, which is not null, an earlier row of the same group has.

    With `by_shape`, numbers such as `-10.5` and `-70.3` count as the same: they differ only in
    digits other than 0, so they fit the same value formats.
    """
    kept = np.empty(len(rows), np.uint32)
    cache = np.full((1 << _CACHE_BITS, 3), np.iinfo(u64).max, u64)
    groups = np.ascontiguousarray(rows[GROUP].to_numpy())
    count = _skip_repeats(series_to_views(rows[VALUE]), groups, int(by_shape), cache, kept)
    return rows[kept[:count]] if count < len(rows) else rows


@inline
def _shape_of(word: Any) -> Any:
    """Return a word of text with 1 in place of each digit but 0, and its number of digits."""
    values = word ^ _ONES * u64(ord("0"))
    # These two have 1 in each byte that is a digit, and in each that is any digit but 0.
    digits = ~((values & _LOW_BITS) + _ONES * u64(0x80 - 10) | values) >> u64(7) & _ONES
    nonzero_digits = ((values & _LOW_BITS) + _LOW_BITS) >> u64(7) & digits
    return word & ~(digits * u64(0x0F)) | nonzero_digits, digits * _ONES >> u64(56)


@kernel
def _skip_repeats(views: Any, groups: Any, by_shape: int, cache: Any, kept: Any) -> int:
    """List the rows to keep in `kept`, and return their number."""
    count = 0
    for i in range(len(views)):
        size = views[i, 0] & u64(0xFFFFFFFF)
        if size <= MAX_INLINE_BYTES:
            head = views[i, 0] >> u64(32)
            tail = views[i, 1]
            if by_shape:
                head_shape, head_digits = _shape_of(head)
                tail_shape, tail_digits = _shape_of(tail)
                has_point = (flag_equal(head, _POINT) | flag_equal(tail, _POINT)) != 0
                has_sign = head & u64(0xFF) == _MINUS
                if head_digits + tail_digits + u64(has_point) + u64(has_sign) == size:
                    head = head_shape
                    tail = tail_shape
            head = head << u64(32) | size
            hashed = (head ^ head >> u64(32) ^ tail * HASH_MULTIPLIER) * HASH_MULTIPLIER
            entry = cache[hashed >> u64(64 - _CACHE_BITS)]
            if entry[0] == head and entry[1] == tail and entry[2] == groups[i]:
                continue
            entry[0] = head
            entry[1] = tail
            entry[2] = groups[i]
        kept[count] = i
        count += 1
    return count
