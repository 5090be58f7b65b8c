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
from cormel_import.engine.spill import HASHES, SpilledPart, hash_pairs, read_spill
from cormel_import.graph.tables import END, END_KEY, START, START_KEY


def relationship_batches(parts: list[SpilledPart], scratch: Path) -> list[RangeJob[str]]:
    """Spill the relationships by a hash of their ends, and return a job for each batch."""
    spills: dict[str, list[tuple[int, SpilledTable]]] = defaultdict(list)
    for number, part in enumerate(parts):
        for i, (type_name, path) in enumerate(part.relationships.items()):
            rows = read_spill(path).drop(pl.selectors.starts_with(START_KEY, END_KEY))
            hashes = hash_pairs(rows[START].to_numpy(), rows[END].to_numpy())
            spilled = spill_table(rows, scratch / f"batch-{number}-{i}", hashes)
            spills[type_name].append((number, spilled))
    return plan_range_jobs(spills, dict.fromkeys(spills, HASHES), scratch / "batch")


def read_batch(batch: RangeJob[str]) -> pl.DataFrame:
    """Read the relationships of one batch."""
    return pl.concat(read_range(batch), how="diagonal").drop(PART)
