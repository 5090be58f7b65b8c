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
    SpilledTable,
    plan_range_jobs,
    read_range,
    spill_table,
)
from cormel_import.engine.spill import HASHES, SpilledPart, hash_pairs
from cormel_import.graph.schema import RelationshipPattern
from cormel_import.graph.tables import END, START


def relationship_batches(
    parts: list[SpilledPart], scratch: Path
) -> list[RangeJob[RelationshipPattern]]:
    """Spill the parts' relationships by a hash of their ends, and return a job for each batch."""
    spills: dict[RelationshipPattern, list[tuple[int, SpilledTable]]] = defaultdict(list)
    for number, part in enumerate(parts):
        if part.ends:
            rows = part.read().relationships[part.ends.type]
            hashes = hash_pairs(rows[START].to_numpy(), rows[END].to_numpy())
            spilled = spill_table(rows, scratch / f"batch-{number}", hashes)
            spills[part.ends].append((number, spilled))
    return plan_range_jobs(spills, dict.fromkeys(spills, HASHES), scratch / "batch")


def read_batch(batch: RangeJob[RelationshipPattern]) -> pl.DataFrame:
    """Read the relationships of one batch."""
    return pl.concat(read_range(batch), how="diagonal").drop(PART)
