"""Shuffle a table: many parts spill their rows, and each job reads one range from all of them.

The ranges are of sort keys (see `engine.spill`), and are sized to about BYTES_PER_STEP each.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import polars as pl
from numpy.typing import NDArray

from cormel_import.engine.spill import HASHES, read_spill, split_range, write_spill

N = TypeVar("N")

BYTES_PER_STEP = 64 << 20
# The column in which `read_range` gives the number of each row's part.
PART = ":part"
_ORDER = ":order"
_BYTES_PER_VALUE = 16


@dataclass(frozen=True)
class SpilledTable:
    """Holds one part's spill file of a table, with the estimated size of its rows in memory."""

    path: Path
    bytes: int


@dataclass(frozen=True)
class RangeJob(Generic[N]):
    """Represents one range of a table's sort keys, to be read by one worker.

    `spills` has each part's number and file. `stem` is a unique path for the job's results.
    """

    table: N
    spills: list[tuple[int, Path]]
    sort_keys: range
    stem: Path


def spill_table(rows: pl.DataFrame, path: Path, sort_keys: NDArray[Any]) -> SpilledTable:
    """Spill one part's rows by sort key, and record their order so that it can be restored."""
    return SpilledTable(
        write_spill(rows.with_row_index(_ORDER), path, sort_keys), _estimate_bytes(rows)
    )


def count_steps(size: int) -> int:
    """Return how many steps are needed for `size` bytes."""
    return -(-size // BYTES_PER_STEP)


def plan_range_jobs(
    tables: Mapping[N, list[tuple[int, SpilledTable]]], key_ranges: Mapping[N, range], stem: Path
) -> list[RangeJob[N]]:
    """Split each table's range of sort keys into as many jobs as its size needs."""
    jobs: list[RangeJob[N]] = []
    for table, spills in tables.items():
        paths = [(part, spilled.path) for part, spilled in spills]
        steps = count_steps(sum(spilled.bytes for _, spilled in spills))
        for key_range in split_range(key_ranges[table], steps):
            jobs.append(RangeJob(table, paths, key_range, Path(f"{stem}-{len(jobs):05}")))
    return jobs


def read_range(job: RangeJob[Any]) -> Iterator[pl.DataFrame]:
    """Yield a job's rows in input order: in one frame, unless a key has very many rows."""
    frames: list[pl.DataFrame] = []
    size = 0
    for part, path in job.spills:
        if size > 2 * BYTES_PER_STEP:
            yield pl.concat(frames, how="diagonal")
            frames = []
            size = 0
        rows = read_spill(path, job.sort_keys).sort(_ORDER).drop(_ORDER)
        frames.append(rows.with_columns(pl.lit(part, pl.UInt32).alias(PART)))
        size += _estimate_bytes(rows)
    yield pl.concat(frames, how="diagonal")


def read_in_step(*tables: list[SpilledTable]) -> Iterator[list[pl.DataFrame]]:
    """Yield a frame of each table for one range of hashes after another.

    Rows with equal sort keys thus come together. Each table must have a spill, unless none has.
    """
    steps = count_steps(sum(spilled.bytes for table in tables for spilled in table))
    for hashes in split_range(HASHES, steps) if steps else ():
        spills = (list(enumerate(spilled.path for spilled in table)) for table in tables)
        jobs = (RangeJob(None, paths, hashes, Path()) for paths in spills)
        yield [pl.concat(read_range(job), how="diagonal").drop(PART) for job in jobs]


def _estimate_bytes(rows: pl.DataFrame) -> int:
    """Estimate a frame's memory from its values alone, so that every run has the same ranges."""
    return sum(map(_estimate_column_bytes, rows))


def _estimate_column_bytes(column: pl.Series) -> int:
    if column.dtype == pl.Struct:
        return _estimate_bytes(column.struct.unnest())
    size = _BYTES_PER_VALUE * len(column)
    if column.dtype == pl.List:
        size += _estimate_column_bytes(column.explode(empty_as_null=False))
    elif column.dtype in (pl.String, pl.Binary):
        size += int(column.cast(pl.Binary).bin.size().cast(pl.Int64).sum())
    return size
