"""Run the second pass: decode a batch again, and apply its corrections to make graph tables.

A *link* is one occurrence of a child under a parent. Most links are the only one between their two
nodes, and become relationships at once. The others are *deferred* to the sharing step, since other
batches may hold links between the same nodes.
"""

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
from cormel_import.sources.cormel.model import SEGMENTS, H, T, U, cormel_file_name
from cormel_import.sources.cormel.resolver.resolve import Corrections
from cormel_import.sources.cormel.resolver.scan import ScannedBatch
from cormel_import.sources.cormel.resolver.sharing import POSITIONS, unshared_relationships
from cormel_import.sources.cormel.resolver.spill import Spill


@dataclass(frozen=True)
class _NodeAssignment:
    """Says which node each of a batch's rows of one label becomes."""

    spill: Spill
    # For each row: its number among the batch's distinct segments, its node's id, and whether that
    # node occurs more than once in the whole input.
    distinct_numbers: RowIndexes
    ids: RowIndexes
    is_shared: NDArray[np.bool_]
    # The rows that create a node, and the suffixes of keys by position among those rows.
    new_rows: RowIndexes
    suffixes: dict[int, str]


def emit_batch(
    scanned: ScannedBatch, corrections: dict[str, Corrections]
) -> tuple[GraphPart, dict[str, pl.DataFrame]]:
    """Return the batch's new nodes and finished relationships, and its deferred links by type."""
    (batch,) = read_trees(scanned.split, tuple(corrections))
    assignments = {
        label: _assign_nodes(scanned.spills[label], corrections[label]) for label in corrections
    }
    tree_keys = _tree_keys(assignments[U], corrections[U])
    trees = batch.tables[U].frame(np.arange(len(batch)), ["DcxId", "TreeId"])
    tree_properties = trees.with_columns(TreeKey=tree_keys).rename(lambda name: f"Rel_{name}")
    part = GraphPart()
    deferred_links = {}
    for label, assignment in assignments.items():
        if len(assignment.new_rows):
            part.nodes[label] = _build_nodes(batch, label, assignment, tree_keys)
        type_name = SEGMENTS[label].relationship
        if type_name:
            unshared, deferred = _build_links(batch, label, assignments, tree_properties)
            part.relationships[type_name] = unshared_relationships(unshared)
            deferred_links[type_name] = deferred
    return part, deferred_links


def _number_with_exceptions(
    count: int, first: int, exception_positions: RowIndexes, exception_numbers: RowIndexes
) -> RowIndexes:
    """Return `count` numbers that count up from `first`, pausing at each of the exceptions."""
    increments = np.ones(count, np.int64)
    increments[exception_positions] = 0
    numbers: RowIndexes = increments.cumsum() + (first - 1)
    numbers[exception_positions] = exception_numbers
    return numbers


def _assign_nodes(spill: Spill, corrections: Corrections) -> _NodeAssignment:
    distinct_numbers, first_rows = spill.numbering()
    # These two are indexed by distinct number.
    ids = _number_with_exceptions(
        spill.count, corrections.first_id, corrections.repeats, corrections.repeat_ids
    )
    is_shared = np.bincount(distinct_numbers, minlength=spill.count) > 1
    is_shared[corrections.shared] = True
    suffixes = {
        int(ids[number]) - corrections.first_id: suffix
        for number, suffix in corrections.suffixes.items()
    }
    return _NodeAssignment(
        spill=spill,
        distinct_numbers=distinct_numbers,
        ids=ids[distinct_numbers],
        is_shared=is_shared[distinct_numbers],
        new_rows=np.delete(first_rows, corrections.repeats),
        suffixes=suffixes,
    )


def _tree_keys(roots: _NodeAssignment, corrections: Corrections) -> RowIndexes:
    """Return each tree's TreeKey, which is the number of its root's key group, counted from 1."""
    key_groups = _number_with_exceptions(
        roots.spill.count,
        corrections.first_group,
        corrections.later_in_group,
        corrections.later_groups,
    )
    return key_groups[roots.distinct_numbers] + 1


def _build_nodes(
    batch: Batch, label: str, assignment: _NodeAssignment, tree_keys: RowIndexes
) -> pl.DataFrame:
    """Return the nodes that this batch creates for a label, with all their properties."""
    table = batch.tables[label]
    rows = assignment.new_rows
    if label == H:
        keys = as_hex(assignment.spill.key_groups(assignment.distinct_numbers[rows]))
    else:
        keys = natural_keys(batch, label, rows).series()
    if assignment.suffixes:
        positions = list(assignment.suffixes)
        suffixes = pl.Series(list(assignment.suffixes.values()))
        keys = keys.scatter(positions, keys.gather(positions) + suffixes)
    # Neo4j fills its property records in column order, and this order wastes the least of them.
    nodes = pl.DataFrame({ID: assignment.ids[rows], KEY: keys})
    if label in (U, T):
        nodes = nodes.with_columns(CormelFile=pl.lit(cormel_file_name(batch.split.file.path.name)))
    nodes = nodes.with_columns(*table.properties(rows), nodeType=pl.lit(label))
    if label == U:
        shapes = silhouettes(len(batch), batch.tables[T], batch.tables[H])[rows]
        return nodes.with_columns(TreeKey=tree_keys[rows], Silhouette=as_hex(shapes))
    if label == T:
        return nodes.with_columns(batch.tables[U].series("DcxId", table.root[rows]))
    return nodes


def _build_links(
    batch: Batch, label: str, assignments: dict[str, _NodeAssignment], tree_properties: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a link to each row from its parent, in two frames: the unshared and the deferred."""
    table = batch.tables[label]
    children = assignments[label]
    tree_rows = np.ascontiguousarray(table.root)
    # Parents are numbered through the batch's Us, and then through its Ts.
    parents = len(batch) + table.parent
    if label == T:
        parents = np.where(table.depth == 1, tree_rows, parents)
    start_ids = np.concatenate([assignments[U].ids, assignments[T].ids])[parents]
    is_deferred = np.concatenate([assignments[U].is_shared, assignments[T].is_shared])[parents]
    # A parent that occurs once can still hold the same child twice.
    candidates = np.flatnonzero(children.is_shared & ~is_deferred)
    if (np.diff(parents[candidates]) <= 0).any():
        pairs = pl.DataFrame({START: start_ids[candidates], END: children.ids[candidates]})
        is_deferred[candidates] = pairs.is_duplicated().to_numpy()
    columns = {START: start_ids, END: children.ids}
    if label == H:
        columns[POSITIONS] = _positions_among_siblings(parents)

    def take_links(rows: RowIndexes) -> pl.DataFrame:
        links = pl.DataFrame({name: values[rows] for name, values in columns.items()})
        return links.hstack(tree_properties[tree_rows[rows]])

    return take_links(np.flatnonzero(~is_deferred)), take_links(np.flatnonzero(is_deferred))


def _positions_among_siblings(parents: RowIndexes) -> RowIndexes:
    """Return each row's index within its parent. The rows of one parent must be adjacent."""
    rows = np.arange(len(parents))
    is_first_child = np.diff(parents, prepend=-1) != 0
    positions: RowIndexes = rows - np.maximum.accumulate(rows * is_first_child)
    return positions
