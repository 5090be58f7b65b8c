"""The files in which a batch leaves its segments for later steps, in buckets.

A label's spill has an entry per distinct segment: the 128 bits of its key group, those of its
digest unless they are the same, and its number. Equal segments and clashing keys have the same key
group, and so the same bucket. After the entries come each row's distinct number, and each distinct
number's first row.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cormel_import.formats.avro.table import Rows
from cormel_import.jit.compiler import kernel
from cormel_import.jit.words import u64
from cormel_import.sources.cormel.digests import Digests

BUCKETS = 256


@dataclass(frozen=True)
class Extent:
    """Some of one file's entries, each `width` words long."""

    path: Path
    width: int
    start: int
    stop: int


@dataclass(frozen=True)
class Spill:
    path: Path
    rows: int
    width: int
    bucket_starts: Rows
    # For the rare keys that end like a suffix: that ending, by distinct number.
    tails: dict[int, str]

    @property
    def count(self) -> int:
        return int(self.bucket_starts[-1])

    def extent(self, buckets: range) -> Extent:
        start, stop = self.bucket_starts[[buckets.start, buckets.stop]].tolist()
        return Extent(self.path, self.width, start, stop)

    def numbering(self) -> tuple[Rows, Rows]:
        both = np.fromfile(self.path, np.int32, offset=self.count * self.width * 8).astype(np.int64)
        return both[: self.rows], both[self.rows :]

    def key_groups(self, numbers: Rows) -> Digests:
        entries = read_entries([self.extent(range(BUCKETS))], np.zeros(1, np.int64))
        order = np.empty(self.count, np.int64)
        order[entries[:, -1].view(np.int64)] = np.arange(self.count)
        return np.column_stack([entries[:, word][order[numbers]] for word in (0, 1)])


def write_spill(
    path: Path,
    distinct: Rows,
    firsts: Rows,
    digests: Digests,
    key_groups: Digests | None,
    tails: dict[int, str],
) -> Spill:
    """`digests` are by row, and `key_groups` by distinct number."""
    entries = np.empty((len(firsts), 3 if key_groups is None else 5), u64)
    starts = np.zeros(BUCKETS + 2, np.int64)
    key_groups = digests.take(firsts, axis=0) if key_groups is None else key_groups
    _distribute(key_groups, digests, firsts, starts, entries)
    with path.open("wb") as stream:
        for array in (entries, distinct.astype(np.int32), firsts.astype(np.int32)):
            stream.write(array.reshape(-1).data)
    return Spill(path, len(distinct), entries.shape[1], starts[:-1], tails)


def read_entries(extents: list[Extent], first_places: Rows) -> NDArray[np.uint64]:
    """Entries from many batches. Their numbers then count on from each batch's first place."""
    width = max((extent.width for extent in extents), default=3)
    entries = np.empty((sum(extent.stop - extent.start for extent in extents), width), u64)
    done = 0
    for extent, first_place in zip(extents, first_places, strict=True):
        part = entries[done : done + extent.stop - extent.start]
        stored = part if extent.width == width else np.empty((len(part), extent.width), u64)
        with extent.path.open("rb") as stream:
            stream.seek(extent.start * extent.width * 8)
            if stream.readinto(stored.reshape(-1).data) != stored.nbytes:
                raise OSError(f"{extent.path} is shorter than when it was written")
        if stored is not part:
            # In a narrow entry, the key group is the digest.
            part[:] = stored[:, [0, 1, 0, 1, 2]]
        part[:, -1] += u64(first_place)
        done += len(part)
    return entries


@kernel
def _distribute(key_groups: Any, digests: Any, firsts: Any, starts: Any, entries: Any) -> None:
    # A counting sort. starts[b + 1] moves from the start of bucket b to its end.
    last = u64(entries.shape[1] - 1)
    for number in range(len(key_groups)):
        starts[key_groups[number, 1] % u64(BUCKETS) + u64(2)] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for number in range(len(key_groups)):
        bucket, row = key_groups[number, 1] % u64(BUCKETS) + u64(1), u64(firsts[number])
        at = u64(starts[bucket])
        starts[bucket] += 1
        entries[at, 0], entries[at, 1] = key_groups[number, 0], key_groups[number, 1]
        entries[at, last - u64(2)], entries[at, last - u64(1)] = digests[row, 0], digests[row, 1]
        entries[at, last] = number
