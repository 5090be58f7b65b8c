"""Turn keyed nodes and relationships, in any order, into graph parts with dense ids.

The input is divided into *splits*, and a source reads each split as one or more *parts*. The steps
are:

- Read (`read_step`): write each part's rows to disk, and spill a digest of each key in them.
- Resolve (`resolve_step`): for one range of digests at a time, find the node of each key.
- Write nodes (`node_step`): each part writes its nodes. Those with several rows are merged.
- Look up (`lookup_step`): find the ends that name a node by other properties than its key.
- Write relationships (`relationship_step`): each part replaces its keys with ids.

Only digests are shuffled. A row stays with its part, unless another row has the same key. A step
holds one part or one range in memory, and there are as many ranges as the input needs. The output
does not depend on the number of workers.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from cormel_import.engine.keyed.lookup_step import resolve_lookups, write_and_spill_values
from cormel_import.engine.keyed.mentions import BUCKETS
from cormel_import.engine.keyed.node_step import NodeSpills, merge_shared_nodes, write_nodes
from cormel_import.engine.keyed.parts import KeyedPart
from cormel_import.engine.keyed.ranges import SpilledTable, count_steps, plan_range_jobs
from cormel_import.engine.keyed.read_step import StagedPart, stage_part
from cormel_import.engine.keyed.relationship_step import (
    RelationshipResults,
    merge_relationships,
    write_relationships,
)
from cormel_import.engine.keyed.resolve_step import (
    MentionFiles,
    ResolutionFiles,
    assign_ids,
    resolve_range,
)
from cormel_import.engine.spill import HASHES, split_range
from cormel_import.engine.workers import Workers
from cormel_import.graph.schema import GraphSchema, RelationshipPattern
from cormel_import.graph.tables import PartWriter

R = TypeVar("R")
SplitReader = Callable[[Any], Iterable[KeyedPart]]
PartReviewer = Callable[[KeyedPart], KeyedPart]

# The memory that the resolve step needs for each key in each part.
_MENTION_BYTES = 64


@dataclass(frozen=True)
class ResolvedGraph(Generic[R]):
    """Holds the result of the keyed engine.

    - `parts` has what the writer returned for each graph part, with those of nodes first.
    - `duplicates` counts, by label, the rows whose key an earlier row already had.
    - `counts` is the sum of the source's counters, which `counts_by_split` has for each split.
    - `rejected` has, by split, spill files in REJECTION_SCHEMA.
    """

    parts: list[R]
    duplicates: dict[str, int]
    counts: Counter[str]
    rejected: dict[int, list[Path]]
    counts_by_split: list[Counter[str]]


def resolve_keys(
    schema: GraphSchema,
    splits: Sequence[Any],
    read: SplitReader,
    workers: Workers,
    scratch: Path,
    write: PartWriter[R],
    with_keys: bool = False,
    review: PartReviewer | None = None,
) -> ResolvedGraph[R]:
    """Read the splits, which are in input order, and pass the resulting graph parts to `write`.

    `read` and `write` run in the workers. With `with_keys`, relationships keep their ends' keys
    beside the ids, and each graph part names its pattern. `review` adds to each part what the
    destination already has; it and `read` then run in this process.
    """
    jobs = [(split, scratch / f"keyed-{i}") for i, split in enumerate(splits)]
    readers = replace(workers, executor=None) if review else workers
    read_step = partial(_read_split, schema, read, review, with_keys)
    parts: list[StagedPart] = []
    split_of_part = []
    split_counts = []
    for split_number, split_parts in enumerate(readers.map("read", read_step, jobs)):
        split_counts.append(sum((part.counts for part in split_parts), Counter[str]()))
        for part in split_parts:
            if part.mention_count:
                parts.append(replace(part, number=len(parts)))
                split_of_part.append(split_number)
    counts = sum(split_counts, Counter[str]())
    if not parts:
        return ResolvedGraph([], dict.fromkeys(schema.labels, 0), counts, {}, split_counts)

    files, shared_ids, duplicate_counts = _resolve(schema, parts, workers, scratch)

    node_writer = partial(write_and_spill_values, schema, write, scratch)
    node_step = partial(write_nodes, schema, files, shared_ids, node_writer)
    node_results = []
    node_spills = []
    for results, spills in workers.map("write nodes", node_step, parts):
        node_results += results
        node_spills.append(spills)
    merged, variants = _merge_nodes(schema, node_spills, shared_ids, workers, scratch, node_writer)
    node_results += merged
    written = [result for result, _ in node_results]
    _delete(map(files.of_range, range(files.range_count)))
    _delete(part.file("nodes", i) for part in parts for i in range(len(part.node_rows)))

    node_values = [values for _, values in node_results]
    matches = resolve_lookups(schema, parts, node_values, workers, scratch)
    relationship_step = partial(write_relationships, schema, with_keys, variants, matches, write)
    part_jobs = list(zip(parts, node_spills, strict=True))
    outcomes = workers.map("write relationships", relationship_step, part_jobs)
    rejections = defaultdict(list)
    for split_number, outcome in zip(split_of_part, outcomes, strict=True):
        written += outcome.written
        if outcome.rejected:
            rejections[split_number].append(outcome.rejected)
    written += _merge_relationships(schema, outcomes, workers, scratch, write)
    return ResolvedGraph(written, duplicate_counts, counts, dict(rejections), split_counts)


def _read_split(
    schema: GraphSchema,
    read: SplitReader,
    review: PartReviewer | None,
    with_keys: bool,
    job: tuple[Any, Path],
) -> list[StagedPart]:
    split, stem = job
    return [
        stage_part(schema, review(part) if review else part, with_keys, Path(f"{stem}-{i}"))
        for i, part in enumerate(read(split))
    ]


def _resolve(
    schema: GraphSchema, parts: list[StagedPart], workers: Workers, scratch: Path
) -> tuple[ResolutionFiles, dict[str, range], dict[str, int]]:
    """Run the resolve step. Return its files, and by label the shared ids and duplicate counts."""
    mention_count = sum(part.mention_count for part in parts)
    bucket_ranges = split_range(BUCKETS, count_steps(_MENTION_BYTES * mention_count))
    files = ResolutionFiles(scratch / "resolutions", len(bucket_ranges))
    mention_files = MentionFiles(
        [str(part.file("mentions")) for part in parts], [part.mention_count for part in parts]
    )
    step = partial(resolve_range, schema, mention_files, files)
    range_counts = workers.map("resolve", step, list(enumerate(bucket_ranges)))
    # A spill that is deleted before the system flushes it never reaches the disk.
    _delete(mention_files.paths)
    # The slots of the parts come first, and then those of each label's shared nodes.
    shared_slots = assign_ids(files, range_counts)[len(parts) :]
    duplicate_counts = {}
    for i, label in enumerate(schema.labels):
        rows = sum(part.node_rows.get(label, 0) for part in parts)
        nodes = sum(int(counts.described_by_label[i]) for counts in range_counts)
        duplicate_counts[label] = rows - nodes
    return files, dict(zip(schema.labels, shared_slots, strict=True)), duplicate_counts


def _merge_nodes(
    schema: GraphSchema,
    node_spills: list[NodeSpills],
    shared_ids: dict[str, range],
    workers: Workers,
    scratch: Path,
    write: PartWriter[R],
) -> tuple[list[R], dict[str, list[Path]]]:
    """Merge the shared nodes. Return the results of `write`, and the rejected variants by label."""
    tables: dict[str, list[tuple[int, SpilledTable]]] = defaultdict(list)
    for part_number, spills in enumerate(node_spills):
        for label, spilled in spills.shared.items():
            tables[label].append((part_number, spilled))
    key_ranges = {label: range(len(ids)) for label, ids in shared_ids.items()}
    written: list[R] = []
    rejected_variants: dict[str, list[Path]] = {label: [] for label in tables}
    if jobs := plan_range_jobs(tables, key_ranges, scratch / "shared"):
        outcomes = workers.map("merge nodes", partial(merge_shared_nodes, schema, write), jobs)
        for job, (results, rejected_path) in zip(jobs, outcomes, strict=True):
            written += results
            if rejected_path:
                rejected_variants[job.table].append(rejected_path)
    return written, rejected_variants


def _merge_relationships(
    schema: GraphSchema,
    outcomes: list[RelationshipResults[R]],
    workers: Workers,
    scratch: Path,
    write: PartWriter[R],
) -> list[R]:
    """Merge the relationships that the parts have spilled, and return the results of `write`."""
    tables: dict[RelationshipPattern, list[tuple[int, SpilledTable]]] = defaultdict(list)
    for part_number, outcome in enumerate(outcomes):
        for pattern, spilled in outcome.to_merge:
            tables[pattern].append((part_number, spilled))
    jobs = plan_range_jobs(tables, dict.fromkeys(tables, HASHES), scratch / "pairs")
    if not jobs:
        return []
    step = partial(merge_relationships, schema, write)
    results_by_job = workers.map("merge relationships", step, jobs)
    return [result for results in results_by_job for result in results]


def _delete(paths: Iterable[Path | str]) -> None:
    for path in paths:
        Path(path).unlink()
