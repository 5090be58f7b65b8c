"""The natural keys of segments: what a node's key is before any suffix."""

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


@dataclass(frozen=True)
class Texts:
    """Text i is data[offsets[i]:offsets[i + 1]]."""

    data: NDArray[np.uint8]
    offsets: RowIndexes

    def series(self) -> pl.Series:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pl.Series(pa.Array.from_buffers(pa.large_string(), len(self.offsets) - 1, buffers))


def natural_keys(batch: Batch, label: str, rows: RowIndexes) -> Texts:
    """For every label but H, whose key is a digest. The data is padded for kernels."""
    table, name, trees = batch.tables[label], SEGMENTS[label].key_field, batch.tables[U]
    if label == T:
        sessions = trees.cells[:, trees.columns["DcxId"].cell][table.root[rows]]
        numbers = table.cells[:, table.columns[name].cell][rows]
        offsets = np.concatenate([[0], (((sessions + numbers) & 0xFFFFFFFF) + 1).cumsum()])
        data = np.empty(offsets[-1] + PADDING, np.uint8)
        _join(batch.data, sessions, numbers, data.ctypes.data)
        return Texts(data, offsets)
    keys = pl.repeat("-", len(rows), eager=True)
    if name in table.columns:
        keys = table.series(name, rows).cast(pl.String).fill_null("-")
    if label == U:
        keys = trees.series("DcxId", rows) + "_" + keys
    _, ends, text = keys.to_arrow(compat_level=pl.CompatLevel.oldest()).buffers()
    data = np.concatenate([np.frombuffer(text, np.uint8), np.zeros(PADDING, np.uint8)])
    return Texts(data, np.frombuffer(ends, np.int64)[: len(rows) + 1])


@inline
def _copy(data: Any, cell: Any, to: Any) -> Any:
    size = cell & 0xFFFFFFFF
    for done in range(0, size, 8):
        store(to + done, read_word(data, (cell >> 32) + done, 8))
    return to + size


@kernel
def _join(data: Any, sessions: Any, numbers: Any, to: int) -> None:
    for i in range(len(sessions)):
        to = _copy(data, sessions[i], to)
        store(to, u64(ord("_")))
        to = _copy(data, numbers[i], to + 1)
