"""Hold a graph as polars frames: one per node label, and one per relationship type."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.errors import CormelError
from cormel_import.formats.column_names import name_of
from cormel_import.graph.schema import RelationshipPattern

# Nodes are numbered from 0, without gaps, across all labels and all parts of a graph.
ID = ":ID"
START = ":START_ID"
END = ":END_ID"
# The keys of a relationship's ends, in place of their ids or beside them.
START_KEY = ":START_KEY"
END_KEY = ":END_KEY"
# In an append, a table with this column has no properties. It tells what the destination knows of
# the nodes that it has already.
STORED_NODE = ":STORED"
# A list of a node's additional labels.
LABELS = ":LABEL"

# The suffix of a column in which each value stands for a list of that one value. Most of our
# lists have one element, and a plain column is far cheaper to build and to write.
SINGLETON = "[]"


@dataclass(frozen=True)
class GraphPart:
    """Represents a part of a graph, with nodes by label and relationships by type.

    Columns other than the special ones above are properties, and null means absent. A property name
    from a user is turned into a column name by `column_for`. A Float32 stands for the double
    nearest to its shortest decimal form.
    """

    nodes: dict[str, pl.DataFrame] = field(default_factory=dict)
    relationships: dict[str, pl.DataFrame] = field(default_factory=dict)
    # Set if all the relationships are of one type between two labels.
    pattern: RelationshipPattern | None = None


R = TypeVar("R")
# Writes a graph part. The name is unique among the parts that have the same label or type.
PartWriter = Callable[[str, GraphPart], R]


def key_columns(side: str, count: int) -> list[str]:
    """Return the column names for a key of `count` properties. `side` is START_KEY or END_KEY."""
    return [side, *(f"{side}{number}" for number in range(2, count + 1))]


def without_empty_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop the columns that hold only nulls, unless there are no rows."""
    return rows.drop(column.name for column in rows if len(rows) == column.null_count() > 0)


def split_by_column_types(rows: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, NDArray[np.int64]]]:
    """Split rows into a few groups, in each of which every property has a single type.

    A property with values of several types has a `typed_column` for each, but a CSV header can
    name it only once. Each group is yielded as a frame with just its columns (and all the rows),
    and the indexes of the rows that belong to it.
    """
    typed_columns = defaultdict(list)
    for column in rows.columns:
        typed_columns[name_of(column) if column.startswith("%") else None].append(column)
    mixed = [columns for name, columns in typed_columns.items() if name and len(columns) > 1]
    if not mixed:
        yield rows, np.arange(len(rows))
        return
    # Sets of rows are bitmaps.
    has_value = {series.name: _validity_bitmap(series) for series in rows}
    remaining = np.packbits(np.ones(len(rows), np.bool_), bitorder="little")
    while remaining.any():
        group = remaining.copy()
        for columns in mixed:
            # Keep the property's most used column, and defer the rows that use another.
            counts = {name: np.bitwise_count(has_value[name] & group).sum() for name in columns}
            for rarer_column in sorted(counts, key=counts.__getitem__)[:-1]:
                group &= ~has_value[rarer_column]
        if not group.any():
            names = " or ".join(name_of(columns[0]) for columns in mixed)
            raise CormelError(f"The rows of one node or relationship give {names} two types.")
        used_columns = [series for series in rows if (has_value[series.name] & group).any()]
        yield pl.DataFrame(used_columns), np.flatnonzero(np.unpackbits(group, bitorder="little"))
        remaining &= ~group


def _validity_bitmap(column: pl.Series) -> NDArray[np.uint8]:
    """Return a bit for each row, set if it is not null. Arrow's buffer saves a polars query."""
    array = column.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    if not array.null_count:
        return np.packbits(np.ones(len(column), np.bool_), bitorder="little")
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return np.packbits(bits[array.offset :][: len(column)], bitorder="little")


def exact_double(single: pl.Expr) -> pl.Expr:
    """Convert a Float32 to the double nearest to its shortest decimal form, so 0.1 stays 0.1."""
    return single.cast(pl.String).cast(pl.Float64)


def normalize_values(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the frame with values as the database holds them: doubles, and real lists."""
    return frame.with_columns(exact_double(pl.col(pl.Float32))).select(
        pl.concat_list(name).alias(name.removesuffix(SINGLETON))
        if name.endswith(SINGLETON)
        else pl.col(name)
        for name in frame.columns
    )


def combine_parts(parts: list[GraphPart]) -> GraphPart:
    """Combine parts into one normalized table per label and type. Nodes stay in order of id."""
    return GraphPart(
        _combine_by_name([part.nodes for part in parts]),
        _combine_by_name([part.relationships for part in parts]),
    )


def _combine_by_name(parts: list[dict[str, pl.DataFrame]]) -> dict[str, pl.DataFrame]:
    names = dict.fromkeys(name for tables in parts for name in tables if len(tables[name]))
    return {
        name: _concat_tables([normalize_values(tables[name]) for tables in parts if name in tables])
        for name in names
    }


def _concat_tables(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate frames. A property that is a list in one frame becomes a list in all."""
    list_columns = {
        name for frame in frames for name, dtype in frame.schema.items() if dtype == pl.List
    }

    def wrap_scalars(frame: pl.DataFrame) -> pl.DataFrame:
        scalars = [
            name for name in frame.columns if name in list_columns and frame[name].dtype != pl.List
        ]
        return frame.with_columns(
            pl.when(pl.col(name).is_not_null()).then(pl.concat_list(name)) for name in scalars
        )

    return pl.concat(map(wrap_scalars, frames), how="diagonal_relaxed")


def count_rows(tables: Iterable[tuple[str, int]], names: Iterable[str]) -> dict[str, int]:
    """Add up (name, row count) pairs for each of `names`, which may have none or several."""
    counts: Counter[str] = Counter()
    for name, rows in tables:
        counts[name] += rows
    return {name: counts[name] for name in names}
