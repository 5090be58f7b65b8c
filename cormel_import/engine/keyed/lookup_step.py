"""Find the relationship ends that name their node by other properties than its key.

Such a property has its final value only once a node's rows are merged, so this step runs after the
nodes are written. Their values are spilled on the way to the writer, and then shuffled twice:

1. By node id, which merges a node's new values with those that the destination already has.
2. By digest, which brings the nodes that have a value together with the ends that mention it.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import polars as pl

from cormel_import.engine.keyed.digests import digest_keys
from cormel_import.engine.keyed.key_table import SEVERAL_NODES
from cormel_import.engine.keyed.mentions import DIGEST_COLUMNS, MENTION_NUMBER, spill_digests
from cormel_import.engine.keyed.ranges import (
    PART,
    RangeJob,
    SpilledTable,
    plan_range_jobs,
    read_range,
    spill_table,
)
from cormel_import.engine.keyed.read_step import StagedPart
from cormel_import.engine.keyed.resolve_step import Resolutions
from cormel_import.engine.spill import HASHES, hash_pairs, read_spill, write_spill
from cormel_import.engine.workers import Workers
from cormel_import.graph.schema import GraphSchema, MergeRule
from cormel_import.graph.tables import ID, STORED_NODE, GraphPart, PartWriter
from cormel_import.graph.values import as_key_text

R = TypeVar("R")
# The spill files of one step, by label or by lookup.
Spills = dict[str, SpilledTable]

_LABEL = ":label"
_IS_STORED = ":is stored"


def write_and_spill_values(
    schema: GraphSchema, write: PartWriter[R], scratch: Path, name: str, part: GraphPart
) -> tuple[R, Spills]:
    """Write a part of nodes, and spill the values by which ends may look for them."""
    spills: Spills = {}
    for label, nodes in part.nodes.items():
        columns = schema.lookup_columns(label)
        if not columns:
            continue
        is_stored = STORED_NODE in nodes
        properties = nodes[STORED_NODE].struct.unnest() if is_stored else nodes
        values = [as_key_text(properties[column]) for column in columns if column in properties]
        if values:
            rows = pl.DataFrame([nodes[ID], *values]).with_columns(
                pl.lit(is_stored).alias(_IS_STORED)
            )
            ids = nodes[ID].to_numpy()
            path = scratch / f"values-{name}-{len(spills)}"
            spills[label] = spill_table(rows, path, hash_pairs(ids, ids))
    return write(name, part), spills


def resolve_lookups(
    schema: GraphSchema,
    parts: list[StagedPart],
    node_values: Sequence[Spills],
    workers: Workers,
    scratch: Path,
) -> list[Path]:
    """Match the ends to nodes. Return spill files of the matches, whose sort key is the part."""
    value_jobs = _plan_jobs(node_values, scratch / "lookup-values")
    if not value_jobs:
        return []
    node_digests = workers.map("resolve", partial(_digest_values, schema), value_jobs)
    # The parts come first, so that the number of a part's spill is that of the part.
    jobs = _plan_jobs([*(part.lookups for part in parts), *node_digests], scratch / "lookups")
    return [path for path in workers.map("resolve", _match_ends, jobs) if path]


def apply_matches(part: StagedPart, matches: list[Path], resolutions: Resolutions) -> None:
    """Set the resolutions of the part's ends for which `resolve_lookups` has found a node."""
    if not part.lookups:
        return
    for path in matches:
        rows = read_spill(path, range(part.number, part.number + 1))
        resolutions.assign(rows[MENTION_NUMBER], rows[ID], rows[_LABEL])


def _plan_jobs(all_spills: Sequence[Spills], stem: Path) -> list[RangeJob[str]]:
    tables = defaultdict(list)
    for number, spills in enumerate(all_spills):
        for name, spilled in spills.items():
            tables[name].append((number, spilled))
    return plan_range_jobs(tables, dict.fromkeys(tables, HASHES), stem)


def _digest_values(schema: GraphSchema, job: RangeJob[str]) -> Spills:
    """Spill the digests of one range of a label's nodes, for each lookup that searches it."""
    label = job.table
    rows = pl.concat(read_range(job), how="diagonal")
    columns = [column for column in schema.lookup_columns(label) if column in rows]
    if rows[_IS_STORED].any():
        rows = _merge_with_stored(schema, label, rows, columns)
    label_number = list(schema.labels).index(label)
    spills: Spills = {}
    for name, lookup in schema.lookups.items():
        if label not in lookup.labels or not set(lookup.columns) <= set(columns):
            continue
        nodes = rows.select(ID, *lookup.columns).drop_nulls()
        if len(nodes):
            table = nodes.select(ID, pl.lit(label_number).alias(_LABEL))
            digests = digest_keys(nodes.drop(ID))
            table = _one_row_per_digest(
                table.hstack(pl.DataFrame(digests, DIGEST_COLUMNS, orient="row"))
            )
            spills[name] = spill_digests(table, Path(f"{job.stem}-{len(spills)}"))
    return spills


def _merge_with_stored(
    schema: GraphSchema, label: str, rows: pl.DataFrame, columns: list[str]
) -> pl.DataFrame:
    """Return each node's values as they will be after an append. A stored one is the first."""
    properties = schema.labels[label].columns
    values = (
        pl.col(column).last(ignore_nulls=True)
        if properties[column].merge_rule == MergeRule.LAST
        else pl.col(column).first(ignore_nulls=True)
        for column in columns
    )
    return rows.sort(_IS_STORED, descending=True).group_by(ID).agg(values)


def _one_row_per_digest(nodes: pl.DataFrame) -> pl.DataFrame:
    """Return each digest with its node, or with SEVERAL_NODES as the id."""
    node_id = pl.when(pl.len() > 1).then(SEVERAL_NODES).otherwise(pl.col(ID).first())
    return nodes.group_by(DIGEST_COLUMNS).agg(node_id.alias(ID), pl.col(_LABEL).first())


def _match_ends(job: RangeJob[str]) -> Path | None:
    """Join the ends and the nodes in one range of digests, and spill the matches by part."""
    rows = pl.concat(read_range(job), how="diagonal")
    if ID not in rows or MENTION_NUMBER not in rows:
        return None
    ends = rows.select(*DIGEST_COLUMNS, MENTION_NUMBER, PART).drop_nulls()
    nodes = _one_row_per_digest(rows.drop_nulls(ID))
    matches = ends.join(nodes, on=DIGEST_COLUMNS)
    parts = matches[PART].to_numpy()
    return write_spill(matches.select(MENTION_NUMBER, ID, _LABEL), job.stem, parts)
