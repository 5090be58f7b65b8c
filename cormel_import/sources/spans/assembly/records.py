"""Store spans on disk in buckets by trace, and read a range of buckets back.

A span's *record* has metadata of a fixed size, and a *body* in three parts:

1. The span's protobuf, as it was read.
2. The protobuf of extra attributes, such as its scope. Together, the first two parse as one span.
3. Its service's name.

A *spill* is the files that hold one batch of records. A *slice* is an int64 that has an offset in
its high half and a length in its low half.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from cormel_import.engine.bucket_files import gather_records, load_into, save_records
from cormel_import.engine.spill import hash_pairs
from cormel_import.errors import CormelError
from cormel_import.formats.otlp.wire import (
    SIZE_MASK,
    ByteArray,
    Int64Array,
    Messages,
    consecutive_slices,
    gather_slices,
    read_messages,
    view_slices,
)
from cormel_import.jit.words import PADDING

_BUCKET_BITS = 14
BUCKETS = range(1 << _BUCKET_BITS)
# The spans of one step have 32-bit offsets, and a trace is never split.
MAX_STEP_BYTES = 1 << 30

METADATA_DTYPE = np.dtype(
    [
        # The digest of the span's resource.
        ("resource", "u8", 2),
        # The lengths of the body's three parts.
        ("sizes", "u4", 3),
        # The number of the input file, and that of the spill.
        ("file", "u4"),
        ("spill", "u4"),
        # The row of the span's resource and scope among the spill's origins.
        ("origin", "u4"),
        # 1 if the span has the attribute `error` with the value true.
        ("has_error_attribute", "u8"),
    ]
)


@dataclass(frozen=True)
class SpanRecords:
    """Holds the records of some spans in memory. `starts` has each body's offset in `data`."""

    data: ByteArray
    metadata: NDArray[Any]
    starts: Int64Array

    @classmethod
    def from_consecutive_bodies(cls, data: ByteArray, metadata: NDArray[Any]) -> "SpanRecords":
        """Build the records of bodies that lie end to end in `data`."""
        return cls(data, metadata, consecutive_slices(_body_sizes(metadata)) >> 32)

    def __len__(self) -> int:
        return len(self.metadata)

    def take(self, rows: Any) -> "SpanRecords":
        """Return the records at these rows, without copying their bodies."""
        return SpanRecords(self.data, self.metadata.take(rows), self.starts[rows])

    def part_slices(self, first_part: int, stop_part: int) -> Int64Array:
        """Return the slice of each body that covers a range of its parts, counted from 0."""
        sizes = self.metadata["sizes"].T
        offsets = sum(sizes[:first_part], self.starts)
        return np.asarray(offsets << 32 | sum(sizes[first_part:stop_part]), np.int64)

    def spans(self) -> Messages:
        """Parse the spans, with their extra attributes."""
        return read_messages(self.data, self.part_slices(0, 2), "Span")

    def services(self) -> pl.Series:
        """Return the name of each span's service."""
        return view_slices(self.data, self.part_slices(2, 3), pa.string_view())


def trace_buckets(trace_ids: NDArray[np.uint64]) -> Int64Array:
    """Return each trace id's bucket. Ids are hashed, as they may count up or start with a time."""
    hashes = hash_pairs(trace_ids[:, 0], trace_ids[:, 1])
    return np.asarray(hashes >> 32 - _BUCKET_BITS, np.int64)


def pack_records(
    data: ByteArray, part_slices: Int64Array, metadata: NDArray[Any], buckets: Int64Array
) -> SpanRecords:
    """Copy spans into records in bucket order. `part_slices` has three slices for each span."""
    order = np.argsort(buckets.astype(np.uint16), kind="stable")
    metadata["sizes"] = part_slices & SIZE_MASK
    bodies = gather_slices(data, part_slices[order].ravel())
    return SpanRecords.from_consecutive_bodies(bodies, metadata.take(order))


def save_spill(records: SpanRecords, buckets: Int64Array, prefix: Path) -> None:
    """Write records that are in bucket order. `buckets` has their buckets, in any order."""
    records_per_bucket = np.bincount(buckets, minlength=len(BUCKETS))
    bytes_per_bucket = np.bincount(np.sort(buckets), _body_sizes(records.metadata), len(BUCKETS))
    save_records(_metadata_path(prefix), records.metadata, records_per_bucket)
    save_records(_bodies_path(prefix), records.data[:-PADDING], bytes_per_bucket.astype(np.int64))


def load_spills(prefixes: list[Path], buckets: range) -> SpanRecords:
    """Read a range of buckets from all these spills."""
    metadata_paths = list(map(_metadata_path, prefixes))
    metadata, record_counts = gather_records(metadata_paths, METADATA_DTYPE, buckets)
    metadata["spill"] = np.repeat(np.arange(len(prefixes)), record_counts)
    total_bytes = int(metadata["sizes"].sum())
    if total_bytes > MAX_STEP_BYTES:
        raise CormelError(
            f"One trace has more than the limit of {MAX_STEP_BYTES >> 30} GiB of spans."
        )
    data = np.empty(total_bytes + PADDING, np.uint8)
    filled = 0
    for prefix, record_count in zip(prefixes, record_counts, strict=True):
        if record_count:
            filled += load_into(_bodies_path(prefix), buckets, data[filled:])
    return SpanRecords.from_consecutive_bodies(data, metadata)


def _body_sizes(metadata: NDArray[Any]) -> Any:
    return sum(metadata["sizes"].T)


def _metadata_path(prefix: Path) -> Path:
    return Path(f"{prefix}-metadata")


def _bodies_path(prefix: Path) -> Path:
    return Path(f"{prefix}-bodies")
