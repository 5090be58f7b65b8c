"""Run the third step: write the nodes, and merge those that several rows describe.

Each part writes the nodes that it alone describes, and the *bare* nodes that its relationships
create. It spills its rows of *shared* nodes by id, and `merge_shared_nodes` merges them.

If a label's rows must agree, any row may be rejected. Equal rows have the same outcome, so only one
of them, the *variant*, is shuffled. The part later looks up which rows had a rejected variant.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import polars as pl

from cormel_import.engine.keyed.merging import (
    drop_merge_times,
    merge_across_parts,
    merge_agreeing,
    merge_within_part,
)
from cormel_import.engine.keyed.parts import DETAIL, ENTRY, ROW
from cormel_import.engine.keyed.ranges import PART, RangeJob, SpilledTable, read_range, spill_table
from cormel_import.engine.keyed.read_step import StagedPart
from cormel_import.engine.keyed.resolve_step import ResolutionFiles, Resolutions, load_resolutions
from cormel_import.engine.spill import read_spill, write_spill
from cormel_import.graph.schema import GraphSchema, Label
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

_VARIANT = ":variant"
_ENGINE_COLUMNS = "^:[a-z].*$"


@dataclass(frozen=True)
class NodeSpills:
    """Holds the files that a part leaves for later steps after it has written its own nodes."""

    # Its rows of shared nodes, by label.
    shared: dict[str, SpilledTable] = field(default_factory=dict)
    # For labels whose rows must agree: the variant of each row.
    variants: dict[str, Path] = field(default_factory=dict)
    # Its rows that contradict a node which the destination already has.
    rejected: list[Path] = field(default_factory=list)


def write_nodes(
    schema: GraphSchema,
    files: ResolutionFiles,
    shared_ids: dict[str, range],
    write: PartWriter[R],
    part: StagedPart,
) -> tuple[list[R], NodeSpills]:
    """Write a part's own nodes, and spill the rest. Return the results of `write` too."""
    resolutions = load_resolutions(part, files)
    resolutions.encoded.tofile(part.file("resolutions"))
    written = []
    spills = NodeSpills()
    shared_rows = {}

    def write_table(number: int, label: str, rows: pl.DataFrame) -> None:
        nodes = _finalize_nodes(schema.labels[label], rows)
        written.append(write(f"{part.number:05}-{number}", GraphPart(nodes={label: nodes})))

    for i, (label, rows) in enumerate(part.read_nodes(schema)):
        resolved = resolutions[rows[ID]]
        rows = rows.with_columns(resolved.node_id.alias(ID))
        is_shared = resolved.is_shared
        if DETAIL in rows:
            is_rejected = rows[DETAIL].is_not_null()
            rejected = rows.filter(is_rejected).select(ID, ROW, ENTRY, DETAIL)
            spills.rejected.append(write_spill(rejected, part.file("rejected", i)))
            rows = rows.filter(~is_rejected).drop(DETAIL)
            is_shared = is_shared.filter(~is_rejected)
        if is_shared.any():
            shared_rows[label] = rows.filter(is_shared)
            rows = rows.filter(~is_shared)
        if len(rows):
            write_table(i, label, rows)
    for i, (label, rows) in enumerate(_bare_nodes(schema, part, resolutions), len(part.node_rows)):
        write_table(i, label, rows)
    for i, label in enumerate(part.stored_labels):
        stored = read_spill(part.file("stored", i))
        stored = stored.with_columns(resolutions[stored[ID]].node_id.alias(ID))
        written.append(write(f"{part.number:05}-stored-{i}", GraphPart(nodes={label: stored})))
    for i, (label, rows) in enumerate(shared_rows.items()):
        definition = schema.labels[label]
        if definition.must_agree:
            rows, variants = _find_variants(definition, rows)
            spills.variants[label] = write_spill(variants, part.file("variants", i))
        else:
            rows = merge_within_part(rows, [ID], definition.columns)
        sort_keys = rows[ID].to_numpy() - shared_ids[label].start
        spills.shared[label] = spill_table(rows, part.file("shared", i), sort_keys)
    return written, spills


def merge_shared_nodes(
    schema: GraphSchema, write: PartWriter[R], job: RangeJob[str]
) -> tuple[list[R], Path | None]:
    """Merge and write one range of a label's shared nodes.

    Return the results of `write`, and any spill of rejected variants, whose sort key is the part.
    """
    label = schema.labels[job.table]
    rejected_path = None
    if label.must_agree:
        rows, rejected = merge_agreeing(read_range(job), label.columns)
        if len(rejected):
            variants = rejected.select(_VARIANT, DETAIL)
            rejected_path = write_spill(variants, job.stem, rejected[PART].to_numpy())
    else:
        rows = merge_across_parts(pl.concat(read_range(job)), [ID], label.columns)
    nodes = GraphPart(nodes={job.table: _finalize_nodes(label, rows.sort(ID))})
    written = [write(job.stem.name, nodes)] if len(rows) else []
    return written, rejected_path


def read_rejected_nodes(
    part: StagedPart, spills: NodeSpills, rejected_variants: dict[str, list[Path]]
) -> pl.DataFrame | None:
    """Return the part's rows that contradict their nodes, or None if there are none.

    `rejected_variants` has the spills from `merge_shared_nodes`, by label.
    """
    frames = [read_spill(path) for path in spills.rejected]
    this_part = range(part.number, part.number + 1)
    for label, variants_path in spills.variants.items():
        rejected = [read_spill(path, this_part) for path in rejected_variants[label]]
        if rejected:
            rows = read_spill(variants_path).join(pl.concat(rejected), on=_VARIANT)
            frames.append(rows.drop(_VARIANT))
    return pl.concat(frames) if any(map(len, frames)) else None


def _find_variants(label: Label, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the distinct rows, and a table with the variant of every row."""
    rows = rows.with_row_index(_VARIANT)
    compared = [ID, *(name for name in label.dtypes if name not in label.key)]
    # Grouping copies the values. An exploded row comes once for each item, so its repeats skip it.
    is_repeat = pl.all_horizontal(
        pl.col(name).eq_missing(pl.col(name).shift()) for name in compared
    )
    is_new = rows.select(~is_repeat).to_series()
    new_variants = rows.filter(is_new).select(pl.col(_VARIANT).first().over(compared)).to_series()
    variant = new_variants.gather(is_new.cum_sum() - 1)
    distinct = rows.filter(pl.col(_VARIANT) == variant).drop(ROW, ENTRY)
    return distinct, rows.select(ID, ROW, ENTRY, variant)


def _bare_nodes(
    schema: GraphSchema, part: StagedPart, resolutions: Resolutions
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield, by label, the nodes that the part's relationships create from their keys alone."""
    if not resolutions.is_bare.any():
        return
    frames_by_label = defaultdict(list)
    for table in part.relationships:
        if not table.creates_nodes:
            continue
        pattern = table.pattern
        rows = table.read()
        for label, end, side in ((pattern.start, START, START_KEY), (pattern.end, END, END_KEY)):
            is_bare = resolutions[rows[end]].is_bare
            if is_bare.any():
                key = schema.labels[label].key
                creating = rows.filter(is_bare)
                keys = cast_keys(creating.select(key_columns(side, len(key))), key)
                ids = resolutions[creating[end]].node_id.alias(ID)
                frames_by_label[label].append(keys.insert_column(0, ids))
    for label, frames in frames_by_label.items():
        all_columns = pl.DataFrame(schema={ID: pl.Int64, **schema.labels[label].dtypes})
        rows = pl.concat([all_columns, *frames], how="diagonal").sort(ID)
        yield label, rows.unique(ID, keep="first", maintain_order=True)


def _finalize_nodes(label: Label, rows: pl.DataFrame) -> pl.DataFrame:
    """Add the derived properties, and drop the engine's columns and those without values."""
    rows = drop_merge_times(rows, label.properties).with_columns(**label.derived)
    return without_empty_columns(rows.select(ID, pl.exclude(_ENGINE_COLUMNS, ID)))
