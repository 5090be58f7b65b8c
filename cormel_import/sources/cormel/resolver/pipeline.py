"""Run the resolver's steps, which turn CorMel files into parts of a graph.

1. *Scan* decodes each batch, and spills the digests of its segments to disk.
2. *Resolve* finds repeated segments and key clashes across batches, and numbers the nodes.
3. *Write* decodes each batch again, and writes its nodes and most of its relationships.
4. *Share* writes the relationships between nodes that may be linked in several trees.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import polars as pl

from cormel_import.engine.spill import HASHES, hash_pairs, read_spill, split_range, write_spill
from cormel_import.engine.workers import Workers
from cormel_import.graph.tables import END, START, GraphPart
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.model import U
from cormel_import.sources.cormel.resolver.emit import emit_batch
from cormel_import.sources.cormel.resolver.resolve import Corrections, resolve
from cormel_import.sources.cormel.resolver.scan import ScannedBatch, scan_inputs
from cormel_import.sources.cormel.resolver.sharing import shared_relationships
from cormel_import.sources.cormel.resolver.statuses import (
    NO_MATCHES,
    build_message_part,
    concat_matches,
    label_nodes,
)
from cormel_import.sources.events.status import EventMatches, EventStatuses, compute_statuses

# What the caller's `write` function returns for a part.
PartT = TypeVar("PartT")

LINKS_PER_STEP = 1_000_000


@dataclass(frozen=True)
class BuiltGraph(Generic[PartT]):
    """Holds what `write` returned for each part of the graph, and the counts for the manifest."""

    parts: list[PartT]
    trees_by_file: dict[Path, int]
    distinct_trees: int
    # These two are by label.
    duplicates_merged: dict[str, int]
    key_clashes: dict[str, int]
    matches: EventMatches
    statuses: dict[str, dict[str, int]]


class _WriteJob(NamedTuple):
    part_name: str
    batch: ScannedBatch
    corrections: dict[str, Corrections]


class _LinkSpill(NamedTuple):
    """Holds a file of links for the sharing step, which is bucketed by a hash of their two ends."""

    path: Path
    link_count: int


@dataclass(frozen=True)
class _WrittenBatch(Generic[PartT]):
    part: PartT
    matches: EventMatches
    # By relationship type.
    deferred_links: dict[str, _LinkSpill]


class _SharingJob(NamedTuple):
    part_name: str
    type_name: str
    spill_paths: list[Path]
    hashes: range


def build_graph(
    inputs: TreeInputs,
    labels: tuple[str, ...],
    workers: Workers,
    scratch: Path,
    write: Callable[[str, GraphPart], PartT],
) -> BuiltGraph[PartT]:
    """Build the graph, and pass each part with its name to `write`, which runs in the workers.

    The parts depend on the input alone, never on the number of workers.
    """
    batches = scan_inputs(inputs, labels, workers, scratch)
    resolved = resolve(batches, labels, workers)
    events = inputs.events
    statuses = None if events is None else compute_statuses(events)

    write_jobs = []
    for number, batch in enumerate(batches):
        corrections = {label: resolved[label].corrections[number] for label in labels}
        write_jobs.append(_WriteJob(f"{number:05}", batch, corrections))
    write_batch = partial(_write_batch, statuses=statuses, scratch=scratch, write=write)
    file_names = [batch.split.file.path.name for batch in batches]
    written = workers.map("write", write_batch, write_jobs, file_names)

    parts = [batch.part for batch in written]
    parts += workers.map("share", partial(_write_shared, write=write), _plan_sharing(written))
    matches = concat_matches([batch.matches for batch in written])
    if events is not None:
        node_count = sum(counts.nodes for counts in resolved.values())
        parts.append(write("events", build_message_part(events, matches, first_id=node_count)))

    tree_counts: Counter[Path] = Counter()
    for batch in batches:
        tree_counts[batch.split.file.path] += batch.spills[U].rows
    return BuiltGraph(
        parts,
        trees_by_file={file.path: tree_counts[file.path] for file in inputs.trees},
        distinct_trees=resolved[U].key_groups,
        duplicates_merged={
            label: counts.segments - counts.nodes for label, counts in resolved.items()
        },
        key_clashes={label: counts.clashes for label, counts in resolved.items()},
        matches=matches,
        statuses=statuses.count_matched(matches) if statuses else {},
    )


def _write_batch(
    job: _WriteJob,
    statuses: EventStatuses | None,
    scratch: Path,
    write: Callable[[str, GraphPart], PartT],
) -> _WrittenBatch[PartT]:
    """Write one batch's part, and spill the links that the sharing step must finish."""
    part, deferred_links = emit_batch(job.batch, job.corrections)
    matches = label_nodes(part, statuses) if statuses else NO_MATCHES
    spills = {}
    for type_name, links in deferred_links.items():
        if len(links):
            hashes = hash_pairs(links[START].to_numpy(), links[END].to_numpy())
            path = write_spill(links, scratch / f"links-{job.part_name}-{type_name}", hashes)
            spills[type_name] = _LinkSpill(path, len(links))
    return _WrittenBatch(write(job.part_name, part), matches, spills)


def _plan_sharing(batches: list[_WrittenBatch[PartT]]) -> list[_SharingJob]:
    """Divide each type's deferred links into hash ranges of about LINKS_PER_STEP links."""
    spills_by_type: dict[str, list[_LinkSpill]] = {}
    for batch in batches:
        for type_name, spill in batch.deferred_links.items():
            spills_by_type.setdefault(type_name, []).append(spill)
    jobs = []
    for type_name, spills in sorted(spills_by_type.items()):
        paths = [spill.path for spill in spills]
        step_count = sum(spill.link_count for spill in spills) // LINKS_PER_STEP + 1
        for number, hashes in enumerate(split_range(HASHES, step_count)):
            jobs.append(_SharingJob(f"shared-{number:03}", type_name, paths, hashes))
    return jobs


def _write_shared(job: _SharingJob, write: Callable[[str, GraphPart], PartT]) -> PartT:
    links = pl.concat(read_spill(path, job.hashes) for path in job.spill_paths)
    part = GraphPart(relationships={job.type_name: shared_relationships(links)})
    return write(job.part_name, part)
