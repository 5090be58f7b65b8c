"""The files in which a batch leaves its segments and links for later steps, in buckets.

A label's spill has an entry per distinct segment: the 128 bits of its family, those of its digest
unless they are the same, and its number. Equal segments and clashing keys have the same family, and
so the same bucket. After the entries come each row's distinct number, and each distinct number's
first row.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from cormel_import.formats.avro.table import Rows
from cormel_import.graph.tables import START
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

    def families(self, numbers: Rows) -> Digests:
        entries = read_entries([self.extent(range(BUCKETS))], np.zeros(1, np.int64))
        order = np.empty(self.count, np.int64)
        order[entries[:, -1].view(np.int64)] = np.arange(self.count)
        return np.column_stack([entries[:, word][order[numbers]] for word in (0, 1)])


def write_spill(
    path: Path,
    distinct: Rows,
    firsts: Rows,
    digests: Digests,
    families: Digests | None,
    tails: dict[int, str],
) -> Spill:
    """`digests` are by row, and `families` by distinct number."""
    entries = np.empty((len(firsts), 3 if families is None else 5), u64)
    starts = np.zeros(BUCKETS + 2, np.int64)
    families = digests.take(firsts, axis=0) if families is None else families
    _distribute(families, digests, firsts, starts, entries)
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
            # In a narrow entry, the family is the digest.
            part[:] = stored[:, [0, 1, 0, 1, 2]]
        part[:, -1] += u64(first_place)
        done += len(part)
    return entries


@dataclass(frozen=True)
class LinkFile:
    """Links in buckets by their start, so that all those between two nodes are in one."""

    path: Path
    bucket_starts: list[int]

    def read(self, buckets: range) -> pl.DataFrame:
        start, stop = self.bucket_starts[buckets.start], self.bucket_starts[buckets.stop]
        table = pa.ipc.open_file(pa.memory_map(str(self.path))).read_all()
        return pl.DataFrame(table.take(np.arange(start, stop)))


def spill_links(links: pl.DataFrame, path: Path) -> LinkFile:
    buckets = links[START].to_numpy() % BUCKETS
    ordered = links[np.argsort(buckets, kind="stable")]
    # The oldest layout copies its text out; views would drag the whole batch along.
    with path.open("wb") as stream:
        ordered.write_ipc(stream, compat_level=pl.CompatLevel.oldest())
    return LinkFile(path, [0, *np.bincount(buckets, minlength=BUCKETS).cumsum().tolist()])


def partitions(steps: int) -> list[range]:
    """The buckets, dealt into so many steps."""
    steps = min(steps, BUCKETS)
    return [range(a, b) for a, b in pairwise(i * BUCKETS // steps for i in range(steps + 1))]


@kernel
def _distribute(families: Any, digests: Any, firsts: Any, starts: Any, entries: Any) -> None:
    # A counting sort. starts[b + 1] moves from the start of bucket b to its end.
    last = u64(entries.shape[1] - 1)
    for number in range(len(families)):
        starts[families[number, 1] % u64(BUCKETS) + u64(2)] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for number in range(len(families)):
        bucket, row = families[number, 1] % u64(BUCKETS) + u64(1), u64(firsts[number])
        at = u64(starts[bucket])
        starts[bucket] += 1
        entries[at, 0], entries[at, 1] = families[number, 0], families[number, 1]
        entries[at, last - u64(2)], entries[at, last - u64(1)] = digests[row, 0], digests[row, 1]
        entries[at, last] = number
