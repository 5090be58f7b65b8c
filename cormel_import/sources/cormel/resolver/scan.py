"""Run the first pass: decode each batch, find its distinct segments, and spill their digests.

Each distinct segment gets two digests. One covers all its fields, and finds equal segments. The
other, its *key group*, covers the stem of its key, and finds the segments whose keys may clash.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cormel_import.engine.workers import Workers
from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import FileSplit
from cormel_import.formats.avro.decoder import Batch
from cormel_import.formats.avro.table import RowIndexes
from cormel_import.graph.schema import MAX_INDEXED_BYTES
from cormel_import.jit.compiler import kernel
from cormel_import.jit.words import u64
from cormel_import.sources.cormel.avro.damage import map_splits
from cormel_import.sources.cormel.avro.segments import read_trees
from cormel_import.sources.cormel.digests import (
    Digests,
    add_nested_digests,
    field_digests,
    stem_digests,
)
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.keys import natural_keys
from cormel_import.sources.cormel.model import H, T, U
from cormel_import.sources.cormel.resolver.spill import Spill, write_spill


@dataclass(frozen=True)
class ScannedBatch:
    """Holds the split from which a batch can be decoded again, and its spill for each label."""

    split: FileSplit
    spills: dict[str, Spill]


def scan_inputs(
    inputs: TreeInputs, labels: tuple[str, ...], workers: Workers, scratch: Path
) -> list[ScannedBatch]:
    """Scan every batch of every file, and return them in input order."""
    jobs = [(split, scratch / f"spill-{number}") for number, split in enumerate(inputs.splits())]
    results = map_splits("scan", partial(_scan_split, labels=labels), jobs, inputs, workers)
    return [batch for batches in results for batch in batches]


def _scan_split(job: tuple[FileSplit, Path], labels: tuple[str, ...]) -> list[ScannedBatch]:
    split, spill_prefix = job
    scanned = []
    for number, batch in enumerate(read_trees(split, labels)):
        spills = {
            label: _scan_label(batch, label, Path(f"{spill_prefix}-{number}-{label}"))
            for label in labels
        }
        scanned.append(ScannedBatch(batch.split, spills))
    return scanned


def _scan_label(batch: Batch, label: str, path: Path) -> Spill:
    """Digest the batch's segments of one label, and write their spill to `path`."""
    table = batch.tables[label]
    digests = field_digests(table, np.arange(len(table)))
    add_nested_digests(table, digests)
    if label == T:
        # Ts with equal fields are one node only within a session.
        trees = batch.tables[U]
        digests += field_digests(trees, np.arange(len(trees)), ["DcxId"]).take(table.root, axis=0)
    distinct_numbers, first_rows = _number_distinct(digests)
    key_groups: Digests | None
    tails: dict[int, str] = {}
    if label == H:
        # An H's key covers only its top-level scalar fields, so Hs with nested ones can clash.
        scalar_fields = [name for name in table.columns if "." not in name]
        can_clash = table.nested or len(scalar_fields) < len(table.columns)
        key_groups = field_digests(table, first_rows, scalar_fields) if can_clash else None
    elif len(table):
        key_groups, tails = _digest_keys(batch, label, first_rows)
    else:
        key_groups = digests
    return write_spill(path, distinct_numbers, first_rows, digests, key_groups, tails)


def _digest_keys(batch: Batch, label: str, rows: RowIndexes) -> tuple[Digests, dict[int, str]]:
    """Return the key group of each row, and by index any key's ending that looks like a suffix."""
    keys = natural_keys(batch, label, rows)
    _check_key_sizes(batch, label, np.diff(keys.offsets), rows)
    key_groups, tail_sizes = stem_digests(keys)
    ends = keys.offsets[1:]
    tails = {
        int(i): keys.data[ends[i] - tail_sizes[i] : ends[i]].tobytes().decode()
        for i in np.flatnonzero(tail_sizes)
    }
    return key_groups, tails


def _check_key_sizes(batch: Batch, label: str, sizes: RowIndexes, rows: RowIndexes) -> None:
    if sizes.max() > MAX_INDEXED_BYTES:
        location = batch.describe_position(batch.tables[label].root[rows[sizes.argmax()]])
        raise BadFileError(
            batch.split.file.path,
            f"is refused: {location} gives a {label} a key of {sizes.max():,} bytes, and the limit "
            f"for a value that Neo4j indexes is {MAX_INDEXED_BYTES:,}",
        )


def _number_distinct(digests: Digests) -> tuple[RowIndexes, RowIndexes]:
    """Return each row's number among the distinct digests, and each number's first row."""
    # The hash table's size is a power of two, and it is never more than half full.
    slots = np.zeros(2 << len(digests).bit_length(), np.int32)
    distinct_numbers = np.empty(len(digests), np.int64)
    first_rows = np.empty(len(digests), np.int64)
    distinct_count = _insert_digests(digests, slots, distinct_numbers, first_rows)
    return distinct_numbers, first_rows[:distinct_count]


@kernel
def _insert_digests(digests: Any, slots: Any, distinct_numbers: Any, first_rows: Any) -> int:
    """Fill a hash table by linear probing, and return the number of distinct digests.

    A slot holds a distinct number plus one, or 0 if it is empty.
    """
    count = 0
    mask = u64(len(slots) - 1)
    for row in range(len(digests)):
        slot = digests[row, 0] & mask
        while slots[slot]:
            first = u64(first_rows[u64(slots[slot] - 1)])
            if digests[first, 0] == digests[row, 0] and digests[first, 1] == digests[row, 1]:
                break
            slot = (slot + u64(1)) & mask
        else:
            first_rows[count] = row
            count += 1
            slots[slot] = count
        distinct_numbers[row] = slots[slot] - 1
    return count
