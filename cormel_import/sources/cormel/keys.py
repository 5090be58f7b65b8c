"""Build the *natural keys* of segments: a node's key before any suffix is added.

A U's is `DcxId_TreeId`, and a T's is `DcxId_TrxNb`. An A's or an E's is the value of its one field,
or `-` for null. An H's key is a digest, which `digests.py` computes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from cormel_import.formats.avro.decoder import Batch
from cormel_import.formats.avro.table import RowIndexes
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import PADDING, read_word, store, u64
from cormel_import.sources.cormel.model import SEGMENTS, T, U

# The decoder's cell for a text has its offset in the high half, and its length in the low half.
_LENGTH_MASK = 0xFFFFFFFF


@dataclass(frozen=True)
class TextArray:
    """Holds UTF-8 texts for a kernel to read. Text i is `data[offsets[i]:offsets[i + 1]]`."""

    data: NDArray[np.uint8]
    offsets: RowIndexes

    def series(self) -> pl.Series:
        """Return the texts as a polars series."""
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pl.Series(pa.Array.from_buffers(pa.large_string(), len(self.offsets) - 1, buffers))


def natural_keys(batch: Batch, label: str, rows: RowIndexes) -> TextArray:
    """Return the keys of these rows, for any label but H. The data is padded for kernels."""
    if label == T:
        return _transaction_keys(batch, rows)
    table = batch.tables[label]
    key_field = SEGMENTS[label].key_field
    if key_field in table.columns:
        keys = table.series(key_field, rows).cast(pl.String).fill_null("-")
    else:
        keys = pl.repeat("-", len(rows), eager=True)
    if label == U:
        keys = table.series("DcxId", rows) + "_" + keys
    _, offsets, text = keys.to_arrow(compat_level=pl.CompatLevel.oldest()).buffers()
    data = np.concatenate([np.frombuffer(text, np.uint8), np.zeros(PADDING, np.uint8)])
    return TextArray(data, np.frombuffer(offsets, np.int64)[: len(rows) + 1])


def _transaction_keys(batch: Batch, rows: RowIndexes) -> TextArray:
    """Build the keys of Ts straight from the decoder's cells, since Ts are so many."""
    trees = batch.tables[U]
    transactions = batch.tables[T]
    dcx_ids = trees.cells[:, trees.columns["DcxId"].cell][transactions.root[rows]]
    trx_nbs = transactions.cells[:, transactions.columns[SEGMENTS[T].key_field].cell][rows]
    key_sizes = ((dcx_ids + trx_nbs) & _LENGTH_MASK) + len("_")
    offsets = np.concatenate([[0], key_sizes.cumsum()])
    data = np.empty(offsets[-1] + PADDING, np.uint8)
    _join_key_parts(batch.data, dcx_ids, trx_nbs, data.ctypes.data)
    return TextArray(data, offsets)


@inline
def _copy_text(data: Any, cell: Any, address: Any) -> Any:
    """Copy a cell's text in whole words, which may overshoot, and return the address after it."""
    size = cell & _LENGTH_MASK
    for offset in range(0, size, 8):
        store(address + offset, read_word(data, (cell >> 32) + offset, 8))
    return address + size


@kernel
def _join_key_parts(data: Any, dcx_ids: Any, trx_nbs: Any, address: int) -> None:
    """Write `DcxId_TrxNb` for each pair of cells, end to end from `address`."""
    for i in range(len(dcx_ids)):
        address = _copy_text(data, dcx_ids[i], address)
        store(address, u64(ord("_")))
        address = _copy_text(data, trx_nbs[i], address + 1)
