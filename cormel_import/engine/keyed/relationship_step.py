"""The last step: a part gives its relationships their ends' ids, and repeated ones are merged."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from cormel_import.engine.keyed.merging import merge_part, merge_parts, settled
from cormel_import.engine.keyed.node_step import Placed, refused_rows
from cormel_import.engine.keyed.parts import DETAIL, ENTRY, ROW, Why, refusals
from cormel_import.engine.keyed.ranges import RangeJob, Spilled, read_range, spill_table
from cormel_import.engine.keyed.read_step import Part
from cormel_import.engine.keyed.resolve_step import NO_NODE, SEVERAL_NODES, Answers
from cormel_import.engine.spill import hash_pairs, read_spill, spill
from cormel_import.graph.schema import Ends, GraphSchema, Property
from cormel_import.graph.tables import (
    END,
    END_KEY,
    ID,
    START,
    START_KEY,
    GraphPart,
    Write,
    key_columns,
    without_empty_columns,
)
from cormel_import.graph.values import keys_as

R = TypeVar("R")

_KEYS = pl.selectors.starts_with(START_KEY, END_KEY)
_SIDES = {"start": START, "end": END}
_START_LABEL, _END_LABEL = ":start label", ":end label"


@dataclass(frozen=True)
class Linked(Generic[R]):
    """`repeating` has the relationships that are still to be merged."""

    written: list[R]
    repeating: list[tuple[Ends, Spilled]]
    refused: Path | None


def link(
    schema: GraphSchema,
    with_keys: bool,
    refused_variants: dict[str, list[Path]],
    write: Write[R],
    job: tuple[Part, Placed],
) -> Linked[R]:
    part, placed = job
    answers = Answers(np.fromfile(part.file("answers"), np.int64))
    refused_nodes = refused_rows(part, placed, refused_variants)
    refused = (
        [] if refused_nodes is None else [refusals(refused_nodes, Why.CONTRADICTS, pl.col(DETAIL))]
    )
    written: list[R] = []
    repeating: list[tuple[Ends, Spilled]] = []
    for n, (named, _) in enumerate(part.links):
        kind, rows = schema.types[named.type], read_spill(part.file("links", n))
        if {named.start, named.end} & schema.groups.keys():
            labels = {_START_LABEL: rows[START], _END_LABEL: rows[END]}
            rows = rows.with_columns(**{c: answers[at].label for c, at in labels.items()})
        rows = rows.with_columns(answers[rows[c]].node.alias(c) for c in (START, END))
        rows = _accepted(rows, refused_nodes, refused).drop(ROW, ENTRY, strict=False)
        if rows.is_empty():
            continue
        needs_labels = with_keys or kind.merged
        for ends, some in _by_labels(schema, named, rows) if needs_labels else [(None, rows)]:
            some = _with_stored_keys(schema, ends, some) if ends and with_keys else some.drop(_KEYS)
            some = some.drop(_START_LABEL, _END_LABEL, strict=False)
            if ends and kind.merged:
                some = merge_part(some, [START, END], _columns(schema, ends, some))
                at = hash_pairs(some[START].to_numpy(), some[END].to_numpy())
                repeating.append((ends, spill_table(some, part.file("linked", len(repeating)), at)))
            else:
                name = f"{part.number:05}-r{len(written)}"
                written.append(write(name, _part(schema, named.type, ends, some)))
    spilled = spill(pl.concat(refused), part.file("refusals")) if refused else None
    return Linked(written, repeating, spilled)


def merge_relationships(schema: GraphSchema, write: Write[R], job: RangeJob[Ends]) -> list[R]:
    rows = pl.concat(read_range(job))
    merged = merge_parts(rows, [START, END], _columns(schema, job.name, rows))
    return (
        [write(job.stem.name, _part(schema, job.name.type, job.name, merged))] if len(rows) else []
    )


def _accepted(
    rows: pl.DataFrame, refused_nodes: pl.DataFrame | None, refused: list[pl.DataFrame]
) -> pl.DataFrame:
    """The other rows are added to `refused`."""
    for side, end in _SIDES.items():
        if (is_loose := rows[end] < 0).any():
            reasons = {NO_NODE: Why.NO_NODE.value, SEVERAL_NODES: Why.SEVERAL_NODES.value}
            why = pl.col(end).replace_strict(reasons)
            refused.append(refusals(rows.filter(is_loose), why, pl.lit(side)))
            rows = rows.filter(~is_loose)
        if refused_nodes is not None:
            own = refused_nodes.select(ROW, pl.col(ID).alias(end))
            orphans = rows.join(own, on=(ROW, end), how="semi")
            refused.append(refusals(orphans, Why.OWN_NODE_REFUSED, pl.lit(side)))
            rows = rows.join(own, on=(ROW, end), how="anti", maintain_order="left")
    return rows


def _by_labels(
    schema: GraphSchema, named: Ends, rows: pl.DataFrame
) -> Iterator[tuple[Ends | None, pl.DataFrame]]:
    """Where an end names a group, its nodes have several labels."""
    if _START_LABEL not in rows:
        yield named, rows
        return
    labels = list(schema.labels)
    for (start, end), some in rows.group_by(_START_LABEL, _END_LABEL, maintain_order=True):
        yield Ends(labels[start], named.type, labels[end]), some


def _with_stored_keys(schema: GraphSchema, ends: Ends, rows: pl.DataFrame) -> pl.DataFrame:
    """An end may have its node's key in another type."""
    for label, side in ((ends.start, START_KEY), (ends.end, END_KEY)):
        key = schema.labels[label].key
        names = key_columns(side, len(key))
        rows = rows.with_columns(
            keys_as(rows.select(names), dict(zip(names, key.values(), strict=True)))
        )
    return rows


def _columns(schema: GraphSchema, ends: Ends, rows: pl.DataFrame) -> dict[str, Property]:
    keys = {name: Property(dtype) for name, dtype in rows.select(_KEYS).schema.items()}
    return keys | dict(schema.types[ends.type].properties)


def _part(schema: GraphSchema, kind: str, ends: Ends | None, rows: pl.DataFrame) -> GraphPart:
    rows = settled(rows, schema.types[kind].properties).select(START, END, pl.exclude(START, END))
    return GraphPart(relationships={kind: without_empty_columns(rows)}, ends=ends)
