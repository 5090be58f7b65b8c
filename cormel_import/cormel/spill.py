"""The file in which the first pass leaves one batch's segments of one label for the later steps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cormel_import.avro.table import Rows
from cormel_import.cormel.digests import Digests

BUCKETS = 256

# An entry, one per distinct segment. Equal segments and clashing keys have the same family, and
# so the same bucket.
COLUMNS = ("family0", "family1", "digest0", "digest1", "place")
_ENTRY_BYTES = 8 * len(COLUMNS)


@dataclass(frozen=True)
class Spill:
    """The file has the entries by bucket, each row's distinct number, then each one's first row."""

    path: Path
    rows: int
    bucket_starts: NDArray[np.int32]
    # For the rare keys that end like a suffix: that ending, by distinct number.
    tails: dict[int, str]

    @property
    def count(self) -> int:
        return int(self.bucket_starts[-1])

    def numbering(self) -> tuple[Rows, Rows]:
        both = np.fromfile(self.path, np.int32, offset=self.count * _ENTRY_BYTES).astype(np.int64)
        return both[: self.rows], both[self.rows :]

    def extent(self, buckets: range) -> tuple[Path, int, int]:
        """The file, and which of its entries are in these buckets."""
        starts = self.bucket_starts
        return self.path, int(starts[buckets.start]), int(starts[buckets.stop])


def write_spill(
    path: Path,
    distinct: Rows,
    firsts: Rows,
    families: Digests,
    digests: Digests,
    tails: dict[int, str],
) -> Spill:
    buckets = families[:, 1].astype(np.uint8)
    order = np.argsort(buckets, kind="stable")
    entries = np.empty((len(order), len(COLUMNS)), np.uint64)
    entries[:, :2], entries[:, 2:4] = families.take(order, axis=0), digests.take(order, axis=0)
    entries[:, 4] = order
    with path.open("wb") as stream:
        for array in (entries, distinct.astype(np.int32), firsts.astype(np.int32)):
            stream.write(array.reshape(-1).data)
    starts = np.concatenate([[0], np.bincount(buckets, minlength=BUCKETS).cumsum()])
    return Spill(path, len(distinct), starts.astype(np.int32), tails)


def read_entries(extents: list[tuple[Path, int, int]], first_places: Rows) -> NDArray[np.uint64]:
    """Entries from many batches; `place` then counts distinct segments through all batches."""
    entries = np.empty((sum(stop - start for _, start, stop in extents), len(COLUMNS)), np.uint64)
    done = 0
    for (path, start, stop), first_place in zip(extents, first_places, strict=True):
        part = entries[done : done + stop - start]
        with path.open("rb") as stream:
            stream.seek(start * _ENTRY_BYTES)
            if stream.readinto(part.reshape(-1).data) != part.nbytes:
                raise OSError(f"{path} is shorter than when it was written")
        part[:, 4] += np.uint64(first_place)
        done += len(part)
    return entries
