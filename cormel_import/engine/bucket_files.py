"""Write NumPy records to a file in numbered buckets, and read any range of buckets back.

The keyed engine, the span shuffle and CorMel's resolver all shuffle through these files. Every
reader takes its range from every writer's file, so a read must be cheap: it looks up two offsets
and then reads one block.

A file starts with the byte offset of each bucket and of its own end, as 64-bit integers. The
records follow, bucket by bucket.
"""

import io
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_OFFSET_BYTES = 8


def save_records(path: Path, records: NDArray[Any], sizes: NDArray[np.int64]) -> None:
    """Write records that are sorted by bucket. `sizes` has the number in each bucket."""
    header_bytes = _OFFSET_BYTES * (len(sizes) + 1)
    record_bytes = records.itemsize * math.prod(records.shape[1:])
    offsets = np.cumsum(np.append(header_bytes, sizes * record_bytes))
    with path.open("wb") as stream:
        stream.write(offsets.data)
        stream.write(records.data)


def gather_records(
    paths: Sequence[Path | str], dtype: np.dtype[Any], buckets: range
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Return the records in a range of buckets from all the files, and the number from each."""
    extents = [_find_buckets(path, buckets) for path in paths]
    counts = np.array([len(extent) // dtype.itemsize for extent in extents], np.int64)
    data = np.empty(sum(map(len, extents)), np.uint8)
    position = 0
    for path, extent in zip(paths, extents, strict=True):
        position += _read_extent(path, extent, data[position:])
    return np.frombuffer(data, dtype), counts


def load_records(path: Path, dtype: np.dtype[Any], buckets: range) -> NDArray[Any]:
    """Return the records in a range of buckets."""
    records, _ = gather_records([path], dtype, buckets)
    return records


def load_into(path: Path, buckets: range, out: NDArray[np.uint8]) -> int:
    """Read a range of buckets into the start of `out`, and return the number of bytes read."""
    return _read_extent(path, _find_buckets(path, buckets), out)


def _find_buckets(path: Path | str, buckets: range) -> range:
    """Return the range of bytes that some buckets have in a file."""
    with io.FileIO(path) as file:
        start, stop = (
            int.from_bytes(
                os.pread(file.fileno(), _OFFSET_BYTES, _OFFSET_BYTES * bucket), sys.byteorder
            )
            for bucket in (buckets.start, buckets.stop)
        )
    return range(start, stop)


def _read_extent(path: Path | str, extent: range, out: NDArray[np.uint8]) -> int:
    """Read a range of bytes into the start of `out`, and return their number."""
    if not extent:
        return 0
    with io.BufferedReader(io.FileIO(path)) as stream:
        stream.seek(extent.start)
        return stream.readinto(out[: len(extent)].data)
