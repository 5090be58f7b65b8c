"""Nodes by label and relationships by type, as polars frames."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.formats.column_names import name_of
from cormel_import.graph.schema import Ends

# Nodes are numbered from 0, without gaps, across all labels and all parts of a graph.
ID, START, END = ":ID", ":START_ID", ":END_ID"
# The keys of a relationship's ends, in place of their ids or beside them.
START_KEY, END_KEY = ":START_KEY", ":END_KEY"
# A list of the labels that a node has beside its own.
LABELS = ":LABEL"

# Ends the name of a column whose every value stands for a list of that one value. Most of our
# lists have one element, and a plain column is far cheaper to build and to write.
SINGLETON = "[]"


@dataclass(frozen=True)
class GraphPart:
    """Some of a graph. Columns other than those above are properties, and null means absent.

    A user's name for a property goes through `column_for`. A Float32 stands for the double nearest
    to its shortest decimal form.
    """

    nodes: dict[str, pl.DataFrame] = field(default_factory=dict)
    relationships: dict[str, pl.DataFrame] = field(default_factory=dict)
    # If all its relationships are of one type between two labels.
    ends: Ends | None = None


R = TypeVar("R")
# Takes a graph part, and a name that no other part with a label or type of that name has.
Write = Callable[[str, GraphPart], R]


def key_columns(side: str, count: int) -> list[str]:
    """For a key of so many properties. `side` is START_KEY or END_KEY."""
    return [side, *(f"{side}{n}" for n in range(2, count + 1))]


def without_empty_columns(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop(column.name for column in rows if len(rows) == column.null_count() > 0)


def by_types(rows: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, NDArray[np.int64]]]:
    """The rows in a few groups, in each of which a name has only one `typed_column`.

    A group is the frame with only its columns, and the numbers of its rows.
    """
    by_name = defaultdict(list)
    for column in rows.columns:
        by_name[name_of(column) if column.startswith("%") else None].append(column)
    mixed = [columns for name, columns in by_name.items() if name and len(columns) > 1]
    if not mixed:
        yield rows, np.arange(len(rows))
        return
    given = {column.name: _has_value(column) for column in rows}
    left = np.packbits(np.ones(len(rows), np.bool_), bitorder="little")
    while left.any():
        fits = left.copy()
        for columns in mixed:
            counts = {own: np.bitwise_count(given[own] & fits).sum() for own in columns}
            for other in sorted(counts, key=counts.__getitem__)[:-1]:
                fits &= ~given[other]
        numbers = np.flatnonzero(np.unpackbits(fits, bitorder="little"))
        yield pl.DataFrame([own for own in rows if (given[own.name] & fits).any()]), numbers
        left &= ~fits


def _has_value(column: pl.Series) -> NDArray[np.uint8]:
    """A bit for each row. Reading Arrow's buffer spares a polars query for each column."""
    array = column.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    if not array.null_count:
        return np.packbits(np.ones(len(column), np.bool_), bitorder="little")
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return np.packbits(bits[array.offset :][: len(column)], bitorder="little")


def exact_double(single: pl.Expr) -> pl.Expr:
    return single.cast(pl.String).cast(pl.Float64)


def plain(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its values as the database holds them."""
    return frame.with_columns(exact_double(pl.col(pl.Float32))).select(
        pl.concat_list(name).alias(name.removesuffix(SINGLETON))
        if name.endswith(SINGLETON)
        else pl.col(name)
        for name in frame.columns
    )


def combine(parts: list[GraphPart]) -> GraphPart:
    """One plain table per label and per type. Nodes stay in the order of their ids."""

    def joined(tables: list[dict[str, pl.DataFrame]]) -> dict[str, pl.DataFrame]:
        names = dict.fromkeys(name for table in tables for name in table if len(table[name]))
        return {name: _stacked([plain(t[name]) for t in tables if name in t]) for name in names}

    return GraphPart(joined([p.nodes for p in parts]), joined([p.relationships for p in parts]))


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """A property that is a list in one frame becomes a list in all."""
    lists = {name for frame in frames for name, dtype in frame.schema.items() if dtype == pl.List}

    def widened(frame: pl.DataFrame) -> pl.DataFrame:
        scalars = [name for name in frame.columns if name in lists and frame[name].dtype != pl.List]
        return frame.with_columns(
            pl.when(pl.col(name).is_not_null()).then(pl.concat_list(name)) for name in scalars
        )

    return pl.concat(map(widened, frames), how="diagonal_relaxed")


def count_rows(tables: Iterable[tuple[str, int]], names: Iterable[str]) -> dict[str, int]:
    """The rows in all for each of `names`, which may have no table or several."""
    counts: Counter[str] = Counter()
    for name, rows in tables:
        counts[name] += rows
    return {name: counts[name] for name in names}
