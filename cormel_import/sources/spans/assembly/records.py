"""Spans as they are sorted by trace on disk: the protobuf of each, and a head of fixed size."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from cormel_import.engine.bucket_files import concat_records, load_into, load_records, save_records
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

BUCKETS = range(1 << 14)
# The spans of one step have 32-bit offsets, and a trace is never split.
MAX_STEP_BYTES = 1 << 30

# A span's body has three parts, with these `sizes`: its own protobuf; attributes that say the rest,
# such as its scope; and its service's name. `origin` is a row in the origins of its spill.
HEAD = np.dtype(
    [
        ("resource", "u8", 2),
        ("sizes", "u4", 3),
        ("file", "u4"),
        ("spill", "u4"),
        ("origin", "u4"),
        ("says_error", "u8"),
    ]
)


@dataclass(frozen=True)
class Records:
    """`starts` has the offset of each one's body in `data`."""

    data: ByteArray
    heads: NDArray[Any]
    starts: Int64Array

    @classmethod
    def in_a_row(cls, data: ByteArray, heads: NDArray[Any]) -> "Records":
        return cls(data, heads, consecutive_slices(sum(heads["sizes"].T)) >> 32)

    def __len__(self) -> int:
        return len(self.heads)

    def take(self, rows: Any) -> "Records":
        return Records(self.data, self.heads.take(rows), self.starts[rows])

    def places(self, first: int, stop: int) -> Int64Array:
        """Of these parts of each body."""
        sizes = self.heads["sizes"].T
        return np.asarray(sum(sizes[:first], self.starts) << 32 | sum(sizes[first:stop]), np.int64)

    def spans(self) -> Messages:
        return read_messages(self.data, self.places(0, 2), "Span")

    def services(self) -> pl.Series:
        return view_slices(self.data, self.places(2, 3), pa.string_view())


def bucket_of(trace_ids: NDArray[np.uint64]) -> Int64Array:
    """Ids may be counted up, or have a time in their first bytes."""
    mixed = trace_ids[:, 0] * np.uint64(0x9E3779B97F4A7C15) + trace_ids[:, 1]
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(mixed >> np.uint64(50), np.int64)


def in_buckets(
    data: ByteArray, parts: Int64Array, heads: NDArray[Any], buckets: Int64Array
) -> Records:
    """`parts` has the three places of each span in `data`."""
    order = np.argsort(buckets.astype(np.uint16), kind="stable")
    heads["sizes"] = parts & SIZE_MASK
    return Records.in_a_row(gather_slices(data, parts[order].ravel()), heads.take(order))


def save(records: Records, buckets: Int64Array, stem: Path) -> None:
    """`buckets` has that of each record, in any order."""
    save_records(Path(f"{stem}-heads"), records.heads, np.bincount(buckets, minlength=len(BUCKETS)))
    sizes = np.bincount(np.sort(buckets), sum(records.heads["sizes"].T), len(BUCKETS))
    save_records(Path(f"{stem}-bodies"), records.data[:-PADDING], sizes.astype(np.int64))


def load(stems: list[Path], buckets: range) -> Records:
    some = [load_records(Path(f"{stem}-heads"), HEAD, buckets) for stem in stems]
    heads = concat_records(some)
    heads["spill"] = np.repeat(np.arange(len(some)), [len(own) for own in some])
    if heads["sizes"].sum() > MAX_STEP_BYTES:
        raise CormelError(
            f"One trace has more than the limit of {MAX_STEP_BYTES >> 30} GiB of spans."
        )
    data, at = np.empty(int(heads["sizes"].sum()) + PADDING, np.uint8), 0
    for stem, own in zip(stems, some, strict=True):
        if len(own):
            at += load_into(Path(f"{stem}-bodies"), buckets, data[at:])
    return Records.in_a_row(data, heads)
