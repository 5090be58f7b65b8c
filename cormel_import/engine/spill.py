"""Frames on disk, ordered by a number of each row, so that any range of those reads back quickly.

With a hash of the key for that number, a range is a partition: it has every row of its keys.
"""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from cormel_import.graph.schema import Ends
from cormel_import.graph.tables import GraphPart
from cormel_import.jit.words import u64

HASHES = range(1 << 32)
_AT = ":at"


def spill(frame: pl.DataFrame, path: Path, at: NDArray[Any] | None = None) -> Path:
    """Rows with the same number keep their order. Without numbers, the file is read whole."""
    if at is not None and (at[1:] >= at[:-1]).all():
        frame = frame.with_columns(pl.Series(_AT, at, pl.UInt32))
    elif at is not None:
        # Sorting each number with its row behind it is several times as quick as a stable argsort.
        packed = np.sort(at.astype(u64) << u64(32) | np.arange(len(at), dtype=u64))
        frame = frame.rechunk().with_columns(pl.Series(_AT, at, pl.UInt32))[
            packed.astype(np.uint32)
        ]
    # The oldest layout copies its text out; views would drag their whole buffers along.
    with path.open("wb") as stream:
        frame.rechunk().write_ipc(
            stream, compat_level=pl.CompatLevel.oldest(), record_batch_size=max(len(frame), 1)
        )
    return path


def read_spill(path: Path, numbers: range | None = None) -> pl.DataFrame:
    table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    if numbers is not None:
        at = table[_AT].to_numpy()
        start, stop = bisect_left(at, numbers.start), bisect_left(at, numbers.stop)
        table = table.drop_columns(_AT).slice(start, stop - start)
        # A slice of text would bring the whole file's text along.
        if not all(map(pa.types.is_primitive, table.schema.types)):
            table = table.take(np.arange(stop - start))
    return pl.DataFrame(table)


@dataclass(frozen=True)
class SpilledPart:
    nodes: dict[str, Path]
    relationships: dict[str, Path]
    ends: Ends | None

    def read(self) -> GraphPart:
        nodes = {label: read_spill(path) for label, path in self.nodes.items()}
        relationships = {kind: read_spill(path) for kind, path in self.relationships.items()}
        return GraphPart(nodes, relationships, self.ends)


def spill_part(folder: Path, name: str, part: GraphPart) -> SpilledPart:
    def spilled(tables: dict[str, pl.DataFrame], stem: str) -> dict[str, Path]:
        numbered = enumerate(tables.items())
        return {table: spill(rows, folder / f"{stem}-{n}") for n, (table, rows) in numbered}

    nodes, relationships = spilled(part.nodes, f"n{name}"), spilled(part.relationships, f"r{name}")
    return SpilledPart(nodes, relationships, part.ends)


def partitions(numbers: range, steps: int) -> list[range]:
    """The numbers, dealt into so many ranges."""
    steps = min(steps, len(numbers))
    return [numbers[a:b] for a, b in pairwise(i * len(numbers) // steps for i in range(steps + 1))]


def hash_pairs(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.uint32]:
    """A number in HASHES for each pair of ids."""
    mixed = first.astype(u64) * u64(0x9E3779B97F4A7C15) + second.astype(u64)
    mixed = (mixed ^ mixed >> u64(29)) * u64(0xBF58476D1CE4E5B9)
    return np.asarray(mixed >> u64(32), np.uint32)
