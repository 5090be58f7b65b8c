"""First pass: decode a span, find its distinct segments, and spill their digests to disk."""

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
class Scanned:
    """What the first pass learnt of one batch."""

    span: FileSplit
    spills: dict[str, Spill]


def scan_inputs(
    inputs: TreeInputs, labels: tuple[str, ...], workers: Workers, scratch: Path
) -> list[Scanned]:
    """Every batch of every file, in input order."""
    jobs = [(span, scratch / f"spill-{number}") for number, span in enumerate(inputs.splits())]
    scans = map_splits("scan", partial(scan_span, labels=labels), jobs, inputs, workers)
    return [batch for scan in scans for batch in scan]


def scan_span(job: tuple[FileSplit, Path], labels: tuple[str, ...]) -> list[Scanned]:
    """Spill files are named by adding to the job's path."""
    span, stem = job
    return [
        Scanned(
            batch.split,
            {label: _scan(batch, label, Path(f"{stem}-{number}-{label}")) for label in labels},
        )
        for number, batch in enumerate(read_trees(span, labels))
    ]


def _scan(batch: Batch, label: str, path: Path) -> Spill:
    table = batch.tables[label]
    digests = field_digests(table, np.arange(len(table)))
    add_nested_digests(table, digests)
    if label == T:
        trees = batch.tables[U]
        digests += field_digests(trees, np.arange(len(trees)), ["DcxId"]).take(table.root, axis=0)
    distinct, firsts = _number_distinct(digests)
    if label == H:
        # An H's key covers its own scalar fields alone, so Hs with nested ones can clash.
        own = [name for name in table.columns if "." not in name]
        can_clash = table.nested or len(own) < len(table.columns)
        keys_of_hops = field_digests(table, firsts, own) if can_clash else None
        return write_spill(path, distinct, firsts, digests, keys_of_hops, {})
    if not len(table):
        return write_spill(path, distinct, firsts, digests, digests, {})
    keys = natural_keys(batch, label, firsts)
    _check_length(batch, label, np.diff(keys.offsets), firsts)
    stems, tail_sizes = stem_digests(keys)
    ends = keys.offsets[1:]
    tails = {
        int(i): keys.data[ends[i] - tail_sizes[i] : ends[i]].tobytes().decode()
        for i in np.flatnonzero(tail_sizes)
    }
    return write_spill(path, distinct, firsts, digests, stems, tails)


def _check_length(batch: Batch, label: str, sizes: RowIndexes, rows: RowIndexes) -> None:
    if sizes.max() > MAX_INDEXED_BYTES:
        place = batch.describe_position(batch.tables[label].root[rows[sizes.argmax()]])
        raise BadFileError(
            batch.split.file.path,
            f"is refused: {place} gives a {label} a key of {sizes.max():,} bytes, and the limit "
            f"for a value that Neo4j indexes is {MAX_INDEXED_BYTES:,}",
        )


def _number_distinct(digests: Digests) -> tuple[RowIndexes, RowIndexes]:
    """For each row its number among the distinct digests, and for each of those its first row."""
    slots = np.zeros(2 << len(digests).bit_length(), np.int32)
    distinct, firsts = np.empty(len(digests), np.int64), np.empty(len(digests), np.int64)
    return distinct, firsts[: _probe(digests, slots, distinct, firsts)]


@kernel
def _probe(digests: Any, slots: Any, distinct: Any, firsts: Any) -> int:
    count, mask = 0, u64(len(slots) - 1)
    for row in range(len(digests)):
        slot = digests[row, 0] & mask
        while slots[slot]:
            first = u64(firsts[u64(slots[slot] - 1)])
            if digests[first, 0] == digests[row, 0] and digests[first, 1] == digests[row, 1]:
                break
            slot = (slot + u64(1)) & mask
        else:
            firsts[count] = row
            count += 1
            slots[slot] = count
        distinct[row] = slots[slot] - 1
    return count
