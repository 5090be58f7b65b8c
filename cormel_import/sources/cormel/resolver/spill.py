"""Spill the digests of a batch's segments to disk, in buckets, for the resolve step.

A batch has one spill per label, with an *entry* for each distinct segment. An entry is a row of
64-bit words: two for the segment's key group (the digest of its key), two for its own digest, and
one for its *distinct number* within the batch. If the key group is the digest, it is stored once,
and the entry is *narrow*. Equal segments and clashing keys have the same key group, and so the same
bucket.

A second file holds the *numbering*: each row's distinct number, and each number's first row.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cormel_import.engine.bucket_files import load_into, load_records, save_records
from cormel_import.formats.avro.table import RowIndexes
from cormel_import.jit.compiler import kernel
from cormel_import.jit.words import u64
from cormel_import.sources.cormel.digests import Digests

BUCKETS = 256
_NARROW_WORDS = 3
_WIDE_WORDS = 5


@dataclass(frozen=True)
class Extent:
    """Holds a range of buckets in one spill, which holds `count` entries of `width` words each."""

    path: Path
    width: int
    buckets: range
    count: int


@dataclass(frozen=True)
class Spill:
    """Holds the spill of one label in one batch. `bucket_starts` has each bucket's first entry."""

    path: Path
    rows: int
    width: int
    bucket_starts: RowIndexes
    # For the rare keys that end like a suffix: that ending, by distinct number.
    tails: dict[int, str]

    @property
    def count(self) -> int:
        """Return the number of distinct segments."""
        return int(self.bucket_starts[-1])

    def extent(self, buckets: range) -> Extent:
        """Describe a range of buckets, for a worker to pass to `read_entries`."""
        count = self.bucket_starts[buckets.stop] - self.bucket_starts[buckets.start]
        return Extent(self.path, self.width, buckets, int(count))

    def numbering(self) -> tuple[RowIndexes, RowIndexes]:
        """Return each row's distinct number, and each distinct number's first row."""
        both = load_records(_numbering_path(self.path), np.dtype(np.int32), range(2))
        return both[: self.rows].astype(np.int64), both[self.rows :].astype(np.int64)

    def key_groups(self, numbers: RowIndexes) -> Digests:
        """Return the key group of each of these distinct numbers."""
        entries = read_entries([self.extent(range(BUCKETS))], np.zeros(1, np.int64))
        order = np.empty(self.count, np.int64)
        order[entries[:, -1].view(np.int64)] = np.arange(self.count)
        return np.column_stack([entries[:, word][order[numbers]] for word in (0, 1)])


def write_spill(
    path: Path,
    distinct: RowIndexes,
    firsts: RowIndexes,
    digests: Digests,
    key_groups: Digests | None,
    tails: dict[int, str],
) -> Spill:
    """Write a label's entries and numbering.

    `distinct` and `digests` are indexed by row, and `firsts` and `key_groups` by distinct number.
    Without `key_groups`, the entries are narrow.
    """
    width = _NARROW_WORDS if key_groups is None else _WIDE_WORDS
    if key_groups is None:
        key_groups = digests.take(firsts, axis=0)
    entries = np.empty((len(firsts), width), u64)
    cursors = np.zeros(BUCKETS + 2, np.int64)
    _sort_into_buckets(key_groups, digests, firsts, cursors, entries)
    bucket_starts = cursors[:-1]
    save_records(path, entries.reshape(-1), np.diff(bucket_starts) * width)
    numbering = np.concatenate([distinct, firsts], dtype=np.int32)
    save_records(_numbering_path(path), numbering, np.array([len(distinct), len(firsts)]))
    return Spill(path, len(distinct), width, bucket_starts, tails)


def read_entries(extents: list[Extent], first_places: RowIndexes) -> NDArray[np.uint64]:
    """Read entries from many batches into one array.

    Each batch's value in `first_places` is added to its distinct numbers, which makes them unique
    across batches.
    """
    width = max((extent.width for extent in extents), default=_NARROW_WORDS)
    entries = np.empty((sum(extent.count for extent in extents), width), u64)
    filled = 0
    for extent, first_place in zip(extents, first_places, strict=True):
        target = entries[filled : filled + extent.count]
        stored = target if extent.width == width else np.empty((extent.count, extent.width), u64)
        size = load_into(extent.path, extent.buckets, stored.reshape(-1).view(np.uint8))
        if size != stored.nbytes:
            raise OSError(f"{extent.path} is shorter than when it was written")
        if stored is not target:
            # In a narrow entry, the key group is the digest.
            target[:] = stored[:, [0, 1, 0, 1, 2]]
        target[:, -1] += u64(first_place)
        filled += extent.count
    return entries


def _numbering_path(path: Path) -> Path:
    return Path(f"{path}-numbering")


@kernel
def _sort_into_buckets(
    key_groups: Any, digests: Any, firsts: Any, cursors: Any, entries: Any
) -> None:
    """Fill `entries` in bucket order, with a counting sort."""
    # cursors[b + 1] moves from the start of bucket b to its end.
    last = u64(entries.shape[1] - 1)
    for number in range(len(key_groups)):
        cursors[key_groups[number, 1] % u64(BUCKETS) + u64(2)] += 1
    for bucket in range(1, len(cursors)):
        cursors[bucket] += cursors[bucket - 1]
    for number in range(len(key_groups)):
        bucket = key_groups[number, 1] % u64(BUCKETS) + u64(1)
        row = u64(firsts[number])
        position = u64(cursors[bucket])
        cursors[bucket] += 1
        entries[position, 0] = key_groups[number, 0]
        entries[position, 1] = key_groups[number, 1]
        entries[position, last - u64(2)] = digests[row, 0]
        entries[position, last - u64(1)] = digests[row, 1]
        entries[position, last] = number
