"""Give polars text without copying it, as Arrow string views.

A *view* is two words. It has the text's length, and then either up to 12 bytes of text, or the
first 4 bytes, the number of a buffer and an offset into it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from cormel_import.jit.compiler import inline
from cormel_import.jit.words import read_word, u64

MAX_INLINE_BYTES = 12


@inline
def make_view(data: Any, offset: Any, size: Any, buffer_number: Any) -> Any:
    """Return the two words of the view of some text in `data`, which must end in padding."""
    first_word = u64(size) | read_word(data, offset, size) << u64(32)
    if size > MAX_INLINE_BYTES:
        return first_word, u64(buffer_number) | u64(offset) << u64(32)
    return first_word, read_word(data, offset + 4, size - 4)


@inline
def put_view(view: Any, data: Any, offset: Any, size: Any, buffer_number: Any) -> None:
    """Store a view in an array of two words."""
    view[0], view[1] = make_view(data, offset, size, buffer_number)


def new_views(columns: int, rows: int, allocate: Any = np.empty) -> NDArray[np.uint64]:
    """Allocate the views of some columns, with a few rows to spare."""
    # With a power of two as their length, the columns would compete for the same cache lines.
    views: NDArray[np.uint64] = allocate((columns, rows | 4, 2), u64)
    return views


def views_to_series(
    name: str, views: NDArray[np.uint64], is_valid: NDArray[np.bool_], buffers: Sequence[Any]
) -> pl.Series:
    """Return a text column of these views. It keeps `buffers` alive, which must hold UTF-8."""
    bitmap = None if is_valid.all() else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    arrow_buffers = [bitmap, pa.py_buffer(views), *map(pa.py_buffer, buffers)]
    return pl.Series(name, pa.Array.from_buffers(pa.string_view(), len(views), arrow_buffers))


def series_to_views(texts: pl.Series) -> NDArray[np.uint64]:
    """Return the views of a text column, as a row of two words for each value."""
    array = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    words = np.frombuffer(array.buffers()[1], u64, 2 * (array.offset + len(array)))
    return words.reshape(-1, 2)[array.offset :]
