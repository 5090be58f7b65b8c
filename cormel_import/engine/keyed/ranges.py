"""One table's rows, spilled by many parts, and read back a range at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import polars as pl
from numpy.typing import NDArray

from cormel_import.engine.spill import partitions, read_spill, spill

N = TypeVar("N")

BYTES_PER_STEP = 64 << 20
PART, _ORDER = ":part", ":order"


@dataclass(frozen=True)
class Spilled:
    path: Path
    bytes: int


@dataclass(frozen=True)
class RangeJob(Generic[N]):
    """A table's spills, each with its part; a range of their rows' numbers; a name for results."""

    name: N
    spills: list[tuple[int, Path]]
    numbers: range
    stem: Path


def spill_table(rows: pl.DataFrame, path: Path, at: NDArray[Any]) -> Spilled:
    return Spilled(spill(rows.with_row_index(_ORDER), path, at), _size(rows))


def steps_for(size: int) -> int:
    return -(-size // BYTES_PER_STEP)


def range_jobs(
    tables: Mapping[N, list[tuple[int, Spilled]]], numbers: Mapping[N, range], stem: Path
) -> list[RangeJob[N]]:
    jobs: list[RangeJob[N]] = []
    for name, spills in tables.items():
        paths = [(part, spilled.path) for part, spilled in spills]
        for some in partitions(numbers[name], steps_for(sum(s.bytes for _, s in spills))):
            jobs.append(RangeJob(name, paths, some, Path(f"{stem}-{len(jobs):05}")))
    return jobs


def read_range(job: RangeJob[Any]) -> Iterator[pl.DataFrame]:
    """In input order. There are several frames only if one key has far more than its share."""
    frames: list[pl.DataFrame] = []
    size = 0
    for part, path in job.spills:
        if size > 2 * BYTES_PER_STEP:
            yield pl.concat(frames, how="diagonal")
            frames, size = [], 0
        rows = read_spill(path, job.numbers).sort(_ORDER).drop(_ORDER)
        frames.append(rows.with_columns(pl.lit(part, pl.UInt32).alias(PART)))
        size += _size(rows)
    yield pl.concat(frames, how="diagonal")


def _size(rows: pl.DataFrame) -> int:
    """About the memory that it takes, from its values alone: the ranges must not vary by run."""
    return sum(map(_column_size, rows))


def _column_size(column: pl.Series) -> int:
    if column.dtype == pl.List:
        return 16 * len(column) + _column_size(column.explode(empty_as_null=False))
    if column.dtype == pl.Struct:
        return _size(column.struct.unnest())
    if column.dtype in (pl.String, pl.Binary):
        return 16 * len(column) + int(column.cast(pl.Binary).bin.size().cast(pl.Int64).sum())
    return 16 * len(column)
