"""Second pass: decode a batch again and, with its corrections, turn it into graph tables."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.formats.avro.decoder import Batch
from cormel_import.formats.avro.table import RowIndexes
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.sources.cormel.avro.segments import read_trees
from cormel_import.sources.cormel.digests import as_hex, silhouettes
from cormel_import.sources.cormel.keys import natural_keys
from cormel_import.sources.cormel.model import SEGMENTS, H, T, U, cormel_file
from cormel_import.sources.cormel.resolver.resolve import Corrections
from cormel_import.sources.cormel.resolver.scan import Scanned
from cormel_import.sources.cormel.resolver.sharing import POSITION, sole_relationships
from cormel_import.sources.cormel.resolver.spill import Spill


@dataclass(frozen=True)
class _Placed:
    """One label's rows in a batch: each row's node, and whether that node occurs more than once."""

    spill: Spill
    distinct: RowIndexes
    ids: RowIndexes
    shared: NDArray[np.bool_]
    # The rows that make new nodes, and the suffixes by position among those.
    new: RowIndexes
    suffixes: dict[int, str]


def emit_batch(
    scanned: Scanned, corrections: dict[str, Corrections]
) -> tuple[GraphPart, dict[str, pl.DataFrame]]:
    """The batch's new nodes and finished relationships; and by type, the links left to share."""
    (batch,) = read_trees(scanned.span, tuple(corrections))
    placed = {label: _place(scanned.spills[label], corrections[label]) for label in corrections}
    tree_keys = _tree_keys(placed[U], corrections[U])
    trees = batch.tables[U].frame(np.arange(len(batch)), ["DcxId", "TreeId"])
    trees = trees.with_columns(TreeKey=tree_keys).rename(lambda name: f"Rel_{name}")
    part, unshared = GraphPart(), {}
    for label in corrections:
        if len(placed[label].new):
            part.nodes[label] = _nodes(batch, label, placed[label], tree_keys)
        if kind := SEGMENTS[label].relationship:
            sole, unshared[kind] = _links(batch, label, placed, trees)
            part.relationships[kind] = sole_relationships(sole)
    return part, unshared


def _count_up(count: int, first: int, skipped: RowIndexes, given: RowIndexes) -> RowIndexes:
    """Numbers from `first` on, except that the positions `skipped` have the `given` ones."""
    steps = np.ones(count, np.int64)
    steps[skipped] = 0
    numbers: RowIndexes = steps.cumsum() + (first - 1)
    numbers[skipped] = given
    return numbers


def _place(spill: Spill, fix: Corrections) -> _Placed:
    distinct, firsts = spill.numbering()
    ids = _count_up(spill.count, fix.first_id, fix.repeats, fix.repeat_ids)
    shared = np.bincount(distinct, minlength=spill.count) > 1
    shared[fix.shared] = True
    suffixes = {int(ids[number]) - fix.first_id: text for number, text in fix.suffixes.items()}
    return _Placed(
        spill, distinct, ids[distinct], shared[distinct], np.delete(firsts, fix.repeats), suffixes
    )


def _tree_keys(trees: _Placed, fix: Corrections) -> RowIndexes:
    key_groups = _count_up(trees.spill.count, fix.first_group, fix.later_in_group, fix.their_groups)
    return key_groups[trees.distinct] + 1


def _nodes(batch: Batch, label: str, placed: _Placed, tree_keys: RowIndexes) -> pl.DataFrame:
    table, rows = batch.tables[label], placed.new
    if label == H:
        keys = as_hex(placed.spill.key_groups(placed.distinct[rows]))
    else:
        keys = natural_keys(batch, label, rows).series()
    if placed.suffixes:
        at = list(placed.suffixes)
        keys = keys.scatter(at, keys.gather(at) + pl.Series(list(placed.suffixes.values())))
    # Neo4j fills its property records in column order, and this order wastes the least of them.
    nodes = pl.DataFrame({ID: placed.ids[rows], KEY: keys})
    if label in (U, T):
        nodes = nodes.with_columns(CormelFile=pl.lit(cormel_file(batch.split.file.path.name)))
    nodes = nodes.with_columns(*table.properties(rows), nodeType=pl.lit(label))
    if label == U:
        shapes = silhouettes(len(batch), batch.tables[T], batch.tables[H])[rows]
        return nodes.with_columns(TreeKey=tree_keys[rows], Silhouette=as_hex(shapes))
    if label == T:
        return nodes.with_columns(batch.tables[U].series("DcxId", table.root[rows]))
    return nodes


def _links(
    batch: Batch, label: str, placed: dict[str, _Placed], trees: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A link per row from its parent: those that no other link can equal, then the rest."""
    table, own = batch.tables[label], placed[label]
    root, parent = np.ascontiguousarray(table.root), len(batch) + table.parent
    if label == T:
        parent = np.where(table.depth == 1, root, parent)
    starts = np.concatenate([placed[U].ids, placed[T].ids])[parent]
    pending = np.concatenate([placed[U].shared, placed[T].shared])[parent]
    # A parent that occurs once can still hold the same child twice.
    suspects = np.flatnonzero(own.shared & ~pending)
    if (np.diff(parent[suspects]) <= 0).any():
        pairs = pl.DataFrame({START: starts[suspects], END: own.ids[suspects]})
        pending[suspects] = pairs.is_duplicated().to_numpy()
    columns = {START: starts, END: own.ids}
    if label == H:
        rows = np.arange(len(table))
        columns[POSITION] = rows - np.maximum.accumulate(rows * (np.diff(parent, prepend=-1) != 0))
    sole, rest = (
        pl.DataFrame({name: values[rows] for name, values in columns.items()}).hstack(
            trees[root[rows]]
        )
        for rows in (np.flatnonzero(~pending), np.flatnonzero(pending))
    )
    return sole, rest
