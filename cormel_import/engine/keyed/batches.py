"""Regroup a spilled graph's relationships into batches, for an append.

All relationships between the same two nodes land in one batch, so that an append can compare their
number with the number that is stored.
"""

from collections import defaultdict
from pathlib import Path

import polars as pl

from cormel_import.engine.keyed.ranges import (
    PART,
    RangeJob,
    Spilled,
    range_jobs,
    read_range,
    spill_table,
)
from cormel_import.engine.spill import HASHES, SpilledPart, hash_pairs
from cormel_import.graph.schema import Ends
from cormel_import.graph.tables import END, START


def relationship_batches(parts: list[SpilledPart], scratch: Path) -> list[RangeJob[Ends]]:
    """Spill the parts' relationships by a hash of their ends, and return a job for each batch."""
    spills: dict[Ends, list[tuple[int, Spilled]]] = defaultdict(list)
    for number, part in enumerate(parts):
        if part.ends:
            rows = part.read().relationships[part.ends.type]
            hashes = hash_pairs(rows[START].to_numpy(), rows[END].to_numpy())
            spilled = spill_table(rows, scratch / f"batch-{number}", hashes)
            spills[part.ends].append((number, spilled))
    return range_jobs(spills, dict.fromkeys(spills, HASHES), scratch / "batch")


def read_batch(batch: RangeJob[Ends]) -> pl.DataFrame:
    """Read the relationships of one batch."""
    return pl.concat(read_range(batch), how="diagonal").drop(PART)
