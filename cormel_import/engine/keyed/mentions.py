"""Define the records that the read step spills for the resolve step, and write them.

A *mention* is one distinct key of one label (or group of labels) in one part. Mentions are numbered
within their part, and are spilled in buckets by digest.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.engine.bucket_files import save_records
from cormel_import.engine.keyed.digests import Digests
from cormel_import.engine.keyed.ranges import SpilledTable, spill_table
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import u64

# A mention is three words: the two of its digest, and then one with its other fields.
MENTION = np.dtype((u64, 3))
# The flags: a relationship may create the node; the destination already has the node.
CREATES = 1
STORED = 2

# The columns of a frame of mentions, which only `lookup_step` needs.
DIGEST_COLUMNS = [":high", ":low"]
MENTION_NUMBER = ":mention"

_BUCKET_BITS = 14
BUCKETS = range(1 << _BUCKET_BITS)


class LabelMentions(NamedTuple):
    """Holds a part's mentions of one label or group. The arrays have an item for each."""

    # It numbers the labels, then the groups of labels, and then the lookups.
    kind: int
    digests: Digests
    # The number of the part's node rows that have the key: 0, 1, or 2 for any more.
    row_counts: NDArray[np.uint8]
    flags: NDArray[np.uint8]


def save_mentions(labels: list[LabelMentions], path: Path) -> None:
    """Write a part's mentions in buckets, with numbers in the order given."""
    sizes = np.zeros(len(BUCKETS), np.int64)
    for label in labels:
        _count_buckets(label.digests, sizes)
    next_positions = sizes.cumsum() - sizes
    records = np.empty(sizes.sum(), MENTION)
    first_number = 0
    for kind, digests, row_counts, flags in labels:
        _place_mentions(kind, first_number, digests, row_counts, flags, next_positions, records)
        first_number += len(digests)
    save_records(path, records, sizes)


def spill_digests(rows: pl.DataFrame, path: Path) -> SpilledTable:
    """Spill a frame that has DIGEST_COLUMNS, so that equal digests are in the same range."""
    return spill_table(rows, path, rows[DIGEST_COLUMNS[0]].to_numpy() >> u64(32))


@inline
def unpack_mention(mention: Any) -> Any:
    """Return a mention's number, kind, row count and flags."""
    word = np.int64(mention[2])
    return word & 0xFFFFFFFF, word >> 32 & 0xFFFF, word >> 48 & 0xFF, word >> 56


@kernel
def count_rows(numbers: Any, row_counts: Any) -> None:
    """Count a row for each of these mentions, up to 2."""
    for number in numbers:
        row_counts[number] = min(row_counts[number] + 1, 2)


@kernel
def _count_buckets(digests: Any, sizes: Any) -> None:
    for i in range(len(digests)):
        sizes[digests[i, 0] >> u64(64 - _BUCKET_BITS)] += 1


@kernel
def _place_mentions(
    kind: int,
    first_number: int,
    digests: Any,
    row_counts: Any,
    flags: Any,
    next_positions: Any,
    records: Any,
) -> None:
    """Write each mention at the next position of its bucket."""
    for i in range(len(digests)):
        bucket = digests[i, 0] >> u64(64 - _BUCKET_BITS)
        mention = records[u64(next_positions[bucket])]
        next_positions[bucket] += 1
        mention[0] = digests[i, 0]
        mention[1] = digests[i, 1]
        mention[2] = (
            first_number + i | kind << 32 | np.int64(row_counts[i]) << 48 | np.int64(flags[i]) << 56
        )
