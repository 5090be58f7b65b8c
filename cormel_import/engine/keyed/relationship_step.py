"""Run the last step: give relationships the ids of their ends, and write them.

If a type allows only one relationship between two nodes, its rows are spilled by a hash of both ids
instead, and `merge_relationships` merges and writes them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from cormel_import.engine.keyed.key_table import NO_NODE, SEVERAL_NODES
from cormel_import.engine.keyed.lookup_step import apply_matches
from cormel_import.engine.keyed.merging import (
    drop_merge_times,
    merge_across_parts,
    merge_within_part,
)
from cormel_import.engine.keyed.node_step import NodeSpills, read_rejected_nodes
from cormel_import.engine.keyed.parts import DETAIL, ENTRY, ROW, RejectReason, build_rejections
from cormel_import.engine.keyed.ranges import RangeJob, SpilledTable, read_range, spill_table
from cormel_import.engine.keyed.read_step import StagedPart
from cormel_import.engine.keyed.resolve_step import Resolutions
from cormel_import.engine.spill import hash_pairs, write_spill
from cormel_import.graph.schema import GraphSchema, Property, RelationshipPattern
from cormel_import.graph.tables import (
    END,
    END_KEY,
    ID,
    START,
    START_KEY,
    GraphPart,
    PartWriter,
    key_columns,
    without_empty_columns,
)
from cormel_import.graph.values import cast_keys

R = TypeVar("R")

_KEY_COLUMNS = pl.selectors.starts_with(START_KEY, END_KEY)
_SIDES = {"start": START, "end": END}
_START_LABEL = ":start label"
_END_LABEL = ":end label"


@dataclass(frozen=True)
class RelationshipResults(Generic[R]):
    """Holds what became of a part's relationships. `rejected` also covers its rejected nodes."""

    written: list[R]
    to_merge: list[tuple[RelationshipPattern, SpilledTable]]
    rejected: Path | None


def write_relationships(
    schema: GraphSchema,
    with_keys: bool,
    rejected_variants: dict[str, list[Path]],
    lookup_matches: list[Path],
    write: PartWriter[R],
    job: tuple[StagedPart, NodeSpills],
) -> RelationshipResults[R]:
    """Write a part's relationships, or spill them for merging, and record its rejected rows."""
    part, node_spills = job
    resolutions = Resolutions(np.fromfile(part.file("resolutions"), np.int64))
    apply_matches(part, lookup_matches, resolutions)
    rejected_nodes = read_rejected_nodes(part, node_spills, rejected_variants)
    rejections = []
    if rejected_nodes is not None:
        rejections.append(
            build_rejections(rejected_nodes, RejectReason.CONTRADICTS, pl.col(DETAIL))
        )
    written: list[R] = []
    to_merge: list[tuple[RelationshipPattern, SpilledTable]] = []
    for table in part.relationships:
        declared = table.pattern
        rows = _resolve_ends(schema, declared, table.read(), resolutions)
        rows = _reject_unmatched(rows, rejected_nodes, rejections).drop(ROW, ENTRY, strict=False)
        if rows.is_empty():
            continue
        is_merged = schema.types[declared.type].merged
        needs_labels = with_keys or is_merged
        groups = _split_by_labels(schema, declared, rows) if needs_labels else [(None, rows)]
        for pattern, group in groups:
            if pattern and with_keys:
                group = _cast_end_keys(schema, pattern, group)
            else:
                group = group.drop(_KEY_COLUMNS)
            group = group.drop(_START_LABEL, _END_LABEL, strict=False)
            if pattern and is_merged:
                group = merge_within_part(group, [START, END], _merge_rules(schema, pattern, group))
                hashes = hash_pairs(group[START].to_numpy(), group[END].to_numpy())
                path = part.file("to-merge", len(to_merge))
                to_merge.append((pattern, spill_table(group, path, hashes)))
            else:
                graph_part = _build_graph_part(schema, declared.type, pattern, group)
                written.append(write(f"{part.number:05}-r{len(written)}", graph_part))
    rejected = write_spill(pl.concat(rejections), part.file("rejections")) if rejections else None
    return RelationshipResults(written, to_merge, rejected)


def merge_relationships(
    schema: GraphSchema, write: PartWriter[R], job: RangeJob[RelationshipPattern]
) -> list[R]:
    """Merge one range of relationships to one per pair of nodes, and write them."""
    pattern = job.table
    rows = pl.concat(read_range(job))
    if rows.is_empty():
        return []
    merged = merge_across_parts(rows, [START, END], _merge_rules(schema, pattern, rows))
    return [write(job.stem.name, _build_graph_part(schema, pattern.type, pattern, merged))]


def _resolve_ends(
    schema: GraphSchema, declared: RelationshipPattern, rows: pl.DataFrame, resolutions: Resolutions
) -> pl.DataFrame:
    """Return the rows with ids in place of mentions, and with labels if an end is a group."""
    starts = resolutions[rows[START]]
    ends = resolutions[rows[END]]
    if declared.start not in schema.labels or declared.end not in schema.labels:
        rows = rows.with_columns(starts.label.alias(_START_LABEL), ends.label.alias(_END_LABEL))
    return rows.with_columns(starts.node_id.alias(START), ends.node_id.alias(END))


def _reject_unmatched(
    rows: pl.DataFrame, rejected_nodes: pl.DataFrame | None, rejections: list[pl.DataFrame]
) -> pl.DataFrame:
    """Return the rows whose ends are both accepted nodes, and add the others to `rejections`."""
    for side, end in _SIDES.items():
        if (is_unmatched := rows[end] < 0).any():
            reasons = {
                NO_NODE: RejectReason.NO_NODE.value,
                SEVERAL_NODES: RejectReason.SEVERAL_NODES.value,
            }
            reason = pl.col(end).replace_strict(reasons)
            rejections.append(build_rejections(rows.filter(is_unmatched), reason, pl.lit(side)))
            rows = rows.filter(~is_unmatched)
        if rejected_nodes is not None:
            rejected_ends = rejected_nodes.select(ROW, pl.col(ID).alias(end))
            orphans = rows.join(rejected_ends, on=(ROW, end), how="semi")
            rejections.append(build_rejections(orphans, RejectReason.NODE_REJECTED, pl.lit(side)))
            rows = rows.join(rejected_ends, on=(ROW, end), how="anti", maintain_order="left")
    return rows


def _split_by_labels(
    schema: GraphSchema, declared: RelationshipPattern, rows: pl.DataFrame
) -> Iterator[tuple[RelationshipPattern | None, pl.DataFrame]]:
    """Split relationships by the labels of their ends, which vary if an end names a group."""
    if _START_LABEL not in rows:
        yield declared, rows
        return
    labels = list(schema.labels)
    for (start, end), group in rows.group_by(_START_LABEL, _END_LABEL, maintain_order=True):
        yield RelationshipPattern(labels[start], declared.type, labels[end]), group


def _cast_end_keys(
    schema: GraphSchema, pattern: RelationshipPattern, rows: pl.DataFrame
) -> pl.DataFrame:
    """Cast the ends' keys to the types of their nodes' keys, which may differ."""
    for label, side in ((pattern.start, START_KEY), (pattern.end, END_KEY)):
        key = schema.labels[label].key
        names = key_columns(side, len(key))
        rows = rows.with_columns(
            cast_keys(rows.select(names), dict(zip(names, key.values(), strict=True)))
        )
    return rows


def _merge_rules(
    schema: GraphSchema, pattern: RelationshipPattern, rows: pl.DataFrame
) -> dict[str, Property]:
    """Return the type's properties, with any key columns as properties that keep their value."""
    keys = {name: Property(dtype) for name, dtype in rows.select(_KEY_COLUMNS).schema.items()}
    return keys | dict(schema.types[pattern.type].properties)


def _build_graph_part(
    schema: GraphSchema, type_name: str, pattern: RelationshipPattern | None, rows: pl.DataFrame
) -> GraphPart:
    rows = drop_merge_times(rows, schema.types[type_name].properties).select(
        START, END, pl.exclude(START, END)
    )
    return GraphPart(relationships={type_name: without_empty_columns(rows)}, pattern=pattern)
