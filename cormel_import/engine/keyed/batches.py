"""A spilled graph's relationships in batches, with all those between two nodes in the same one."""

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
    spills: dict[Ends, list[tuple[int, Spilled]]] = defaultdict(list)
    for number, part in enumerate(parts):
        if part.ends:
            rows = part.read().relationships[part.ends.type]
            at = hash_pairs(rows[START].to_numpy(), rows[END].to_numpy())
            spills[part.ends].append((number, spill_table(rows, scratch / f"batch-{number}", at)))
    return range_jobs(spills, dict.fromkeys(spills, HASHES), scratch / "batch")


def read_batch(batch: RangeJob[Ends]) -> pl.DataFrame:
    return pl.concat(read_range(batch), how="diagonal").drop(PART)
