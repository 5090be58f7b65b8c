"""Small records on disk, in numbered buckets. Each range reads from each part, so it is cheap."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_WORD = 8


def save_records(path: Path, records: NDArray[Any], sizes: NDArray[np.int64]) -> None:
    """`records` are in the order of their buckets, and `sizes` has the number in each."""
    offsets = np.cumsum(np.append(_WORD * (len(sizes) + 1), sizes * records.itemsize))
    with path.open("wb") as stream:
        stream.write(offsets.data)
        stream.write(records.data)


def load_records(path: Path, dtype: np.dtype[Any], buckets: range) -> NDArray[Any]:
    with path.open("rb", buffering=0) as stream:
        offsets = os.pread(stream.fileno(), _WORD * (len(buckets) + 1), _WORD * buckets.start)
        start, stop = np.frombuffer(offsets, np.int64)[[0, -1]].tolist()
        return np.fromfile(stream, dtype, (stop - start) // dtype.itemsize, offset=start)


def joined(some: list[NDArray[Any]]) -> NDArray[Any]:
    """numpy would copy them field by field."""
    return np.concatenate([records.view(np.uint8) for records in some]).view(some[0].dtype)
