"""From CorMel files to graph tables: scan, resolve, emit, then share what is shared."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import polars as pl

from cormel_import.engine.spill import HASHES, hash_pairs, read_spill, split_range, write_spill
from cormel_import.engine.workers import Workers
from cormel_import.graph.tables import END, START, GraphPart
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.model import U
from cormel_import.sources.cormel.resolver.emit import emit_batch
from cormel_import.sources.cormel.resolver.resolve import Corrections, resolve
from cormel_import.sources.cormel.resolver.scan import Scanned, scan_inputs
from cormel_import.sources.cormel.resolver.sharing import shared_relationships
from cormel_import.sources.cormel.resolver.statuses import (
    NO_MATCHES,
    all_matches,
    label_nodes,
    message_part,
)
from cormel_import.sources.events.status import Matches, Statuses, statuses

R = TypeVar("R")

LINKS_PER_STEP = 1_000_000


@dataclass(frozen=True)
class Built(Generic[R]):
    """`parts` has what the writer returned for each part of the graph."""

    parts: list[R]
    trees_by_file: dict[Path, int]
    distinct_trees: int
    duplicates_merged: dict[str, int]
    key_clashes: dict[str, int]
    matches: Matches
    statuses: dict[str, dict[str, int]]


@dataclass(frozen=True)
class _Emitted(Generic[R]):
    written: R
    matches: Matches
    # By relationship type: the links still to be shared, and their number.
    links: dict[str, tuple[Path, int]]


def build_graph(
    inputs: TreeInputs,
    labels: tuple[str, ...],
    workers: Workers,
    scratch: Path,
    write: Callable[[str, GraphPart], R],
) -> Built[R]:
    """Hand each part, with a name of its own, to `write`, which runs in the workers.

    The parts depend on the input alone, never on the number of workers.
    """
    batches = scan_inputs(inputs, labels, workers, scratch)
    resolved = resolve(batches, labels, workers)
    events = inputs.events
    verdicts = None if events is None else statuses(events)
    emitted = workers.map(
        "write",
        partial(_emit, verdicts=verdicts, scratch=scratch, write=write),
        [
            (
                f"{number:05}",
                batch,
                {label: resolved[label].corrections[number] for label in labels},
            )
            for number, batch in enumerate(batches)
        ],
        [batch.span.file.path.name for batch in batches],
    )
    parts = [step.written for step in emitted]
    parts += workers.map("share", partial(_share, write=write), _sharing_jobs(emitted))
    matches = all_matches([step.matches for step in emitted])
    if events is not None:
        nodes = sum(label.nodes for label in resolved.values())
        parts.append(write("events", message_part(events, matches, first_id=nodes)))
    trees: Counter[Path] = Counter()
    for batch in batches:
        trees[batch.span.file.path] += batch.spills[U].rows
    return Built(
        parts,
        trees_by_file={file.path: trees[file.path] for file in inputs.trees},
        distinct_trees=resolved[U].key_groups,
        duplicates_merged={label: r.segments - r.nodes for label, r in resolved.items()},
        key_clashes={label: r.clashes for label, r in resolved.items()},
        matches=matches,
        statuses=verdicts.count(matches) if verdicts else {},
    )


def _emit(
    job: tuple[str, Scanned, dict[str, Corrections]],
    verdicts: Statuses | None,
    scratch: Path,
    write: Callable[[str, GraphPart], R],
) -> _Emitted[R]:
    name, scanned, corrections = job
    part, unshared = emit_batch(scanned, corrections)
    matches = label_nodes(part, verdicts) if verdicts else NO_MATCHES
    links = {}
    for kind, frame in unshared.items():
        if len(frame):
            hashes = hash_pairs(frame[START].to_numpy(), frame[END].to_numpy())
            links[kind] = write_spill(frame, scratch / f"links-{name}-{kind}", hashes), len(frame)
    return _Emitted(write(name, part), matches, links)


_SharingJob = tuple[str, str, list[Path], range]


def _sharing_jobs(emitted: list[_Emitted[R]]) -> list[_SharingJob]:
    jobs = []
    for kind in sorted({kind for step in emitted for kind in step.links}):
        spills = [step.links[kind] for step in emitted if kind in step.links]
        steps = sum(count for _, count in spills) // LINKS_PER_STEP + 1
        for number, hashes in enumerate(split_range(HASHES, steps)):
            jobs.append((f"shared-{number:03}", kind, [path for path, _ in spills], hashes))
    return jobs


def _share(job: _SharingJob, write: Callable[[str, GraphPart], R]) -> R:
    name, kind, paths, hashes = job
    relationships = shared_relationships(pl.concat(read_spill(path, hashes) for path in paths))
    return write(name, GraphPart(relationships={kind: relationships}))
