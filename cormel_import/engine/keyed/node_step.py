"""The third step: a part writes the nodes that it alone describes, and shared nodes are merged."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import polars as pl

from cormel_import.engine.keyed.merging import agree, merge_part, merge_parts, settled
from cormel_import.engine.keyed.parts import DETAIL, ENTRY, ROW
from cormel_import.engine.keyed.ranges import PART, RangeJob, Spilled, read_range, spill_table
from cormel_import.engine.keyed.read_step import Part
from cormel_import.engine.keyed.resolve_step import Answers, Numbering, answers_for
from cormel_import.engine.spill import read_spill, spill
from cormel_import.graph.schema import GraphSchema, Label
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

_VARIANT = ":variant"


@dataclass(frozen=True)
class Placed:
    """A part's rows of shared nodes, by label."""

    shared: dict[str, Spilled]
    # For labels whose rows must agree: which variant of its node each row is.
    variants: dict[str, Path]
    # The rows that contradict a node which the destination has.
    refused: list[Path]


def place_nodes(
    schema: GraphSchema,
    numbering: Numbering,
    shared_ids: dict[str, range],
    write: Write[R],
    part: Part,
) -> tuple[list[R], Placed]:
    answers = answers_for(part, numbering)
    answers.packed.tofile(part.file("answers"))
    written, placed, shared = [], Placed({}, {}, []), {}
    for n, (label, rows) in enumerate(part.nodes(schema)):
        own = answers[rows[ID]]
        rows, is_shared = rows.with_columns(own.node.alias(ID)), own.is_shared
        if DETAIL in rows:
            is_refused = rows[DETAIL].is_not_null()
            refused = rows.filter(is_refused).select(ID, ROW, ENTRY, DETAIL)
            placed.refused.append(spill(refused, part.file("refused", n)))
            rows, is_shared = rows.filter(~is_refused).drop(DETAIL), is_shared.filter(~is_refused)
        if is_shared.any():
            shared[label] = rows.filter(is_shared)
            rows = rows.filter(~is_shared)
        if len(rows):
            nodes = _finished(schema.labels[label], rows)
            written.append(write(f"{part.number:05}-{n}", GraphPart(nodes={label: nodes})))
    for n, (label, rows) in enumerate(_bare_nodes(schema, part, answers), len(part.described)):
        nodes = _finished(schema.labels[label], rows)
        written.append(write(f"{part.number:05}-{n}", GraphPart(nodes={label: nodes})))
    for n, (label, rows) in enumerate(shared.items()):
        own_label = schema.labels[label]
        if own_label.must_agree:
            rows, variants = _distinct(own_label, rows)
            placed.variants[label] = spill(variants, part.file("variants", n))
        else:
            rows = merge_part(rows, [ID], own_label.columns)
        at = rows[ID].to_numpy() - shared_ids[label].start
        placed.shared[label] = spill_table(rows, part.file("shared", n), at)
    return written, placed


def merge_nodes(
    schema: GraphSchema, write: Write[R], job: RangeJob[str]
) -> tuple[list[R], Path | None]:
    """Return what `write` did, and a spill by part of the variants that contradict their node."""
    label, refused = schema.labels[job.name], None
    if label.must_agree:
        rows, contradicting = agree(read_range(job), label.columns)
        if len(contradicting):
            variants = contradicting.select(_VARIANT, DETAIL)
            refused = spill(variants, job.stem, contradicting[PART].to_numpy())
    else:
        rows = merge_parts(pl.concat(read_range(job)), [ID], label.columns)
    nodes = GraphPart(nodes={job.name: _finished(label, rows.sort(ID))})
    return [write(job.stem.name, nodes)] if len(rows) else [], refused


def refused_rows(part: Part, placed: Placed, spills: dict[str, list[Path]]) -> pl.DataFrame | None:
    """The part's rows that contradict their nodes. `spills` are from `merge_nodes`."""
    found = [read_spill(path) for path in placed.refused]
    for label, path in placed.variants.items():
        if own := [read_spill(s, range(part.number, part.number + 1)) for s in spills[label]]:
            found.append(read_spill(path).join(pl.concat(own), on=_VARIANT).drop(_VARIANT))
    return pl.concat(found) if any(map(len, found)) else None


def _distinct(label: Label, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Equal rows fare alike, so only one of them travels. Return those, and each row's variant."""
    rows = rows.with_row_index(_VARIANT)
    equal = [ID, *(name for name in label.dtypes if name not in label.key)]
    first = rows.select(pl.col(_VARIANT).first().over(equal)).to_series()
    distinct = rows.filter(pl.col(_VARIANT) == first).drop(ROW, ENTRY)
    return distinct, rows.select(ID, ROW, ENTRY, first)


def _bare_nodes(
    schema: GraphSchema, part: Part, answers: Answers
) -> Iterator[tuple[str, pl.DataFrame]]:
    """The nodes that the part's relationships make, by label."""
    found = defaultdict(list)
    for n, (ends, creates) in enumerate(part.links if answers.is_bare.any() else ()):
        rows = read_spill(part.file("links", n))
        for label, end, side in ((ends.start, START, START_KEY), (ends.end, END, END_KEY)):
            if creates and (is_bare := answers[rows[end]].is_bare).any():
                key, bare = schema.labels[label].key, rows.filter(is_bare)
                keys = keys_as(bare.select(key_columns(side, len(key))), key)
                found[label].append(keys.insert_column(0, answers[bare[end]].node.alias(ID)))
    for label, frames in found.items():
        blank = pl.DataFrame(schema={ID: pl.Int64, **schema.labels[label].dtypes})
        rows = pl.concat([blank, *frames], how="diagonal").sort(ID)
        yield label, rows.unique(ID, keep="first", maintain_order=True)


def _finished(label: Label, rows: pl.DataFrame) -> pl.DataFrame:
    rows = settled(rows, label.properties).with_columns(**label.derived)
    return without_empty_columns(rows.select(ID, pl.exclude("^:[a-z].*$", ID)))
