"""Spill frames to temporary Arrow files, from which any range of rows reads back quickly.

Each row gets a 32-bit *sort key*, and the file is ordered by it. If the sort key is a hash of the
row's key, then a range of sort keys is a partition: it has every row of its keys. Many workers can
each write a file, and many others each read one range from all files, which makes a shuffle.

For NumPy records in a fixed number of buckets, `engine.bucket_files` is cheaper to read.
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

from cormel_import.graph.schema import RelationshipPattern
from cormel_import.graph.tables import GraphPart
from cormel_import.jit.words import HASH_MULTIPLIER, u64

HASHES = range(1 << 32)
_SORT_KEY = ":at"


def write_spill(frame: pl.DataFrame, path: Path, sort_keys: NDArray[Any] | None = None) -> Path:
    """Write a frame in the order of its sort keys, and return `path`.

    Rows with equal keys keep their order. Without sort keys, the file can only be read whole.
    """
    if sort_keys is not None:
        frame = frame.with_columns(pl.Series(_SORT_KEY, sort_keys, pl.UInt32))
        if not (sort_keys[1:] >= sort_keys[:-1]).all():
            frame = frame.rechunk()[_stable_order(sort_keys)]
    # Arrow's oldest layout copies the text out. String views would write their whole buffers.
    with path.open("wb") as stream:
        frame.rechunk().write_ipc(
            stream, compat_level=pl.CompatLevel.oldest(), record_batch_size=max(len(frame), 1)
        )
    return path


def _stable_order(sort_keys: NDArray[Any]) -> NDArray[np.uint32]:
    """Return what a stable argsort would, several times faster, by sorting (key, row) words."""
    keys_and_rows = sort_keys.astype(u64) << u64(32) | np.arange(len(sort_keys), dtype=u64)
    return np.sort(keys_and_rows).astype(np.uint32)


def spilled_columns(path: Path) -> list[str]:
    """Return the names of a spill file's columns."""
    return list(_map_spill(path).column_names)


def count_spilled_rows(path: Path) -> int:
    """Return the number of a spill file's rows."""
    return len(_map_spill(path))


def _map_spill(path: Path) -> Any:
    """Return a spill file as an Arrow table, whose values are read only when they are used."""
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def read_spill(path: Path, key_range: range | None = None) -> pl.DataFrame:
    """Read the rows whose sort keys are in `key_range`, or else the whole file."""
    table = _map_spill(path)
    if key_range is not None:
        sort_keys = table[_SORT_KEY].to_numpy()
        start = bisect_left(sort_keys, key_range.start)
        stop = bisect_left(sort_keys, key_range.stop)
        table = table.drop_columns(_SORT_KEY).slice(start, stop - start)
        # A slice of text would keep the whole file's text alive, so it is copied.
        if not all(map(pa.types.is_primitive, table.schema.types)):
            table = table.take(np.arange(stop - start))
    return pl.DataFrame(table)


@dataclass(frozen=True)
class SpilledPart:
    """Represents a graph part on disk, with a spill file for each of its tables."""

    nodes: dict[str, Path]
    relationships: dict[str, Path]
    ends: RelationshipPattern | None

    def read(self) -> GraphPart:
        """Read the graph part back."""
        nodes = {label: read_spill(path) for label, path in self.nodes.items()}
        relationships = {
            type_name: read_spill(path) for type_name, path in self.relationships.items()
        }
        return GraphPart(nodes, relationships, self.ends)


def spill_part(folder: Path, name: str, part: GraphPart) -> SpilledPart:
    """Write a graph part to `folder`. With `folder` bound, this is a `PartWriter`."""

    def spill_tables(tables: dict[str, pl.DataFrame], stem: str) -> dict[str, Path]:
        numbered = enumerate(tables.items())
        return {table: write_spill(rows, folder / f"{stem}-{i}") for i, (table, rows) in numbered}

    nodes = spill_tables(part.nodes, f"n{name}")
    relationships = spill_tables(part.relationships, f"r{name}")
    return SpilledPart(nodes, relationships, part.pattern)


def split_range(numbers: range, steps: int) -> list[range]:
    """Split a range into at most `steps` consecutive ranges of nearly equal length."""
    steps = min(steps, len(numbers))
    bounds = (i * len(numbers) // steps for i in range(steps + 1))
    return [numbers[start:stop] for start, stop in pairwise(bounds)]


def hash_pairs(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.uint32]:
    """Hash each pair of 64-bit ids to a sort key in HASHES."""
    mixed = first.astype(u64) * HASH_MULTIPLIER + second.astype(u64)
    mixed = (mixed ^ mixed >> u64(29)) * u64(0xBF58476D1CE4E5B9)
    return np.asarray(mixed >> u64(32), np.uint32)
