"""Turn nodes and relationships that go by keys, in any order, into graph parts with dense ids.

Only digests of keys are shuffled. A row stays with its part, unless another row has the same key.
A step holds one part or one range, and there are as many ranges as the input needs. The workers
decide nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from cormel_import.engine.keyed.node_step import Placed, merge_nodes, place_nodes
from cormel_import.engine.keyed.parts import KeyedPart
from cormel_import.engine.keyed.ranges import Spilled, range_jobs, steps_for
from cormel_import.engine.keyed.read_step import BUCKETS, Part, spill_part
from cormel_import.engine.keyed.relationship_step import link, merge_relationships
from cormel_import.engine.keyed.resolve_step import Numbering, give_ids, resolve
from cormel_import.engine.spill import HASHES, partitions
from cormel_import.engine.workers import Workers
from cormel_import.graph.schema import Ends, GraphSchema
from cormel_import.graph.tables import Write

R = TypeVar("R")
Read = Callable[[Any], Iterable[KeyedPart]]
Review = Callable[[KeyedPart], KeyedPart]

_MENTION_BYTES = 64


@dataclass(frozen=True)
class Resolved(Generic[R]):
    """`parts` has what the writer returned for each graph part, those of nodes first.

    `repeats` counts, by label, the rows that came with a key after its first. `refused` has, by
    split, spills of REFUSALS. `counts` adds up those of `by_split`.
    """

    parts: list[R]
    repeats: dict[str, int]
    counts: Counter[str]
    refused: dict[int, list[Path]]
    by_split: list[Counter[str]]


def resolve_keys(
    schema: GraphSchema,
    splits: Sequence[Any],
    read: Read,
    workers: Workers,
    scratch: Path,
    write: Write[R],
    with_keys: bool = False,
    review: Review | None = None,
) -> Resolved[R]:
    """Input order is that of `splits`. `read` and `write` run in the workers.

    `with_keys` leaves the ends' keys beside their ids, and names their labels in the part. `review`
    adds to each part what the destination has already; it and `read` then run in this process.
    """
    jobs = [(split, scratch / f"keyed-{n}") for n, split in enumerate(splits)]
    readers = replace(workers, executor=None) if review else workers
    read_splits = readers.map("read", partial(_read, schema, read, review, with_keys), jobs)
    everything = [(split, part) for split, parts in enumerate(read_splits) for part in parts]
    by_split = [sum((part.counts for part in own), Counter[str]()) for own in read_splits]
    counts = sum(by_split, Counter[str]())
    split_of = [split for split, part in everything if part.mentions]
    parts = [replace(p, number=n) for n, p in enumerate(p for _, p in everything if p.mentions)]
    if not parts:
        return Resolved([], dict.fromkeys(schema.labels, 0), counts, {}, by_split)

    hashes = partitions(BUCKETS, steps_for(_MENTION_BYTES * sum(part.mentions for part in parts)))
    numbering = Numbering(scratch / "answers", len(hashes))
    ranges = workers.map(
        "resolve", partial(resolve, schema, parts, numbering), [*enumerate(hashes)]
    )
    # A spill that goes before the system writes it out never reaches the disk.
    _delete(part.file("mentions") for part in parts)
    shared_ids = dict(zip(schema.labels, give_ids(numbering, ranges)[len(parts) :], strict=True))
    repeats = {
        label: sum(part.described.get(label, 0) for part in parts) - int(described)
        for label, described in zip(schema.labels, sum(r.described for r in ranges), strict=True)  # type: ignore[arg-type]
    }

    placing = partial(place_nodes, schema, numbering, shared_ids, write)
    results = workers.map("write nodes", placing, parts)
    written, placed = [r for some, _ in results for r in some], [p for _, p in results]
    merged, refused_variants = _merge_nodes(schema, placed, shared_ids, workers, scratch, write)
    _delete(map(numbering.answers, range(numbering.ranges)))
    _delete(part.file("nodes", n) for part in parts for n in range(len(part.described)))

    linking = partial(link, schema, with_keys, refused_variants, write)
    linked = workers.map("write relationships", linking, [*zip(parts, placed, strict=True)])
    written += [*merged, *(r for found in linked for r in found.written)]
    repeating: dict[Ends, list[tuple[int, Spilled]]] = defaultdict(list)
    refused = defaultdict(list)
    for number, found in enumerate(linked):
        for ends, spilled in found.repeating:
            repeating[ends].append((number, spilled))
        if found.refused:
            refused[split_of[number]].append(found.refused)
    if pairs := range_jobs(repeating, dict.fromkeys(repeating, HASHES), scratch / "pairs"):
        merging = partial(merge_relationships, schema, write)
        written += [r for some in workers.map("merge relationships", merging, pairs) for r in some]
    return Resolved(written, repeats, counts, dict(refused), by_split)


def _read(
    schema: GraphSchema, read: Read, review: Review | None, with_keys: bool, job: tuple[Any, Path]
) -> list[Part]:
    split, stem = job
    return [
        spill_part(schema, review(part) if review else part, with_keys, Path(f"{stem}-{n}"))
        for n, part in enumerate(read(split))
    ]


def _merge_nodes(
    schema: GraphSchema,
    placed: list[Placed],
    shared_ids: dict[str, range],
    workers: Workers,
    scratch: Path,
    write: Write[R],
) -> tuple[list[R], dict[str, list[Path]]]:
    """Return what `write` did, and by label the spills of the variants that were refused."""
    tables: dict[str, list[tuple[int, Spilled]]] = defaultdict(list)
    for number, own in enumerate(placed):
        for label, spilled in own.shared.items():
            tables[label].append((number, spilled))
    numbers = {label: range(len(ids)) for label, ids in shared_ids.items()}
    written: list[R] = []
    refused: dict[str, list[Path]] = {label: [] for label in tables}
    if jobs := range_jobs(tables, numbers, scratch / "shared"):
        results = workers.map("merge nodes", partial(merge_nodes, schema, write), jobs)
        for job, (some, variants) in zip(jobs, results, strict=True):
            written += some
            refused[job.name] += [variants] if variants else []
    return written, refused


def _delete(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink()
