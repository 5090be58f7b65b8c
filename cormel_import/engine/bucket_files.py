"""Write NumPy records to a file in numbered buckets, and read any range of buckets back.

The keyed engine, the span shuffle and CorMel's resolver all shuffle through these files. Every
reader takes its range from every writer's file, so a read must be cheap: it looks up two offsets
and then reads one block.

A file starts with the byte offset of each bucket and of its own end, as 64-bit integers. The
records follow, bucket by bucket.
"""

import os
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_OFFSET_BYTES = 8


def save_records(path: Path, records: NDArray[Any], sizes: NDArray[np.int64]) -> None:
    """Write records that are sorted by bucket. `sizes` has the number in each bucket."""
    header_bytes = _OFFSET_BYTES * (len(sizes) + 1)
    offsets = np.cumsum(np.append(header_bytes, sizes * records.itemsize))
    with path.open("wb") as stream:
        stream.write(offsets.data)
        stream.write(records.data)


def load_records(path: Path, dtype: np.dtype[Any], buckets: range) -> NDArray[Any]:
    """Return the records in a range of buckets."""
    with path.open("rb", buffering=0) as stream:
        return np.fromfile(stream, dtype, _seek_to_buckets(stream, buckets) // dtype.itemsize)


def load_into(path: Path, buckets: range, out: NDArray[np.uint8]) -> int:
    """Read a range of buckets into the start of `out`, and return the number of bytes read."""
    with path.open("rb") as stream:
        return stream.readinto(out[: _seek_to_buckets(stream, buckets)].data)


def _seek_to_buckets(stream: IO[bytes], buckets: range) -> int:
    """Seek to the first of the buckets, and return their total size in bytes."""
    offsets = (
        os.pread(stream.fileno(), _OFFSET_BYTES, _OFFSET_BYTES * bucket)
        for bucket in (buckets.start, buckets.stop)
    )
    start, stop = np.frombuffer(b"".join(offsets), np.int64).tolist()
    stream.seek(start)
    return int(stop - start)


def concat_records(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate arrays of records as bytes. NumPy itself would copy them field by field."""
    return np.concatenate([records.view(np.uint8) for records in arrays]).view(arrays[0].dtype)
