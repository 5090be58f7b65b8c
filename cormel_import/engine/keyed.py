"""Turn nodes and relationships that go by keys, in any order, into graph parts with dense ids.

1. **Read.** A part's repeats are merged, and it spills each label's nodes by a hash of their key.
   The ends of its relationships count as nodes, and those stay behind, pointing at their rows.
2. **Resolve.** Each range of hashes is merged across the parts, which numbers its nodes.
3. **Link.** Each part fetches the ids of its rows, and spills its relationships by a hash of both.
4. **Write.** Each range of nodes, and each range of relationships once merged, is a graph part.

A step holds one part or one range, and there are as many ranges as the input needs. A hub has one
row per part in its range, and its relationships are spread over all. The workers decide nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl

from cormel_import.engine.merging import merge_part, merge_parts
from cormel_import.engine.spill import (
    HASHES,
    hash_pairs,
    hash_texts,
    partitions,
    read_spill,
    spill,
)
from cormel_import.engine.workers import Workers
from cormel_import.graph.schema import KEY, Ends, GraphSchema
from cormel_import.graph.tables import END, END_KEY, ID, START, START_KEY, GraphPart

S = TypeVar("S")
R = TypeVar("R")

BYTES_PER_STEP = 64 << 20
_ROW, _PART, _DESCRIBED = ":row", ":part", ":described"


@dataclass(frozen=True)
class KeyedPart:
    """Nodes have KEY, and relationships START_KEY and END_KEY; both may have any properties.

    An end that no part describes becomes a node with its key alone. The engine adds up `counts`.
    """

    nodes: dict[str, pl.DataFrame] = field(default_factory=dict)
    relationships: dict[Ends, pl.DataFrame] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Resolved(Generic[R]):
    """`parts` has what the writer returned for each graph part, those of nodes first."""

    parts: list[R]
    duplicates_merged: dict[str, int]
    counts: Counter[str]


@dataclass(frozen=True)
class _Table:
    """One label's or type's rows in a part. `described` leaves out nodes that are only ends."""

    path: Path
    rows: int
    bytes: int
    described: int = 0


@dataclass(frozen=True)
class _Part:
    tables: dict[str | Ends, _Table]
    counts: Counter[str]


@dataclass(frozen=True)
class _Range:
    """Some of a label's nodes. `answers` has, by part, each spilled row's number among them."""

    label: str
    nodes: Path
    answers: Path
    count: int
    described: int


def resolve_keys(
    schema: GraphSchema,
    splits: Sequence[S],
    read: Callable[[S], Iterable[KeyedPart]],
    workers: Workers,
    scratch: Path,
    write: Callable[[str, GraphPart], R],
    with_keys: bool = False,
) -> Resolved[R]:
    """Input order is that of `splits`. `read` and `write` run in the workers.

    `with_keys` leaves START_KEY and END_KEY beside the ids, and names their labels in the part.
    """
    stems = [scratch / f"keyed-{number}" for number in range(len(splits))]
    reading = partial(_read, schema, read, with_keys)
    parts = [
        p for ps in workers.map("read", reading, [*zip(splits, stems, strict=True)]) for p in ps
    ]

    jobs = _range_jobs(schema.labels, [part.tables for part in parts], scratch / "nodes")
    ranges = workers.map("resolve", partial(_resolve, schema), jobs)
    first_ids = [0, *accumulate(found.count for found in ranges)]
    placed = list(zip(ranges, first_ids, strict=False))
    linked = workers.map("link", partial(_link, placed), list(enumerate(parts)))

    written = workers.map("write", partial(_write_nodes, write), list(enumerate(placed)))
    jobs = _range_jobs(schema.ends, linked, scratch / "relationships")
    written += workers.map("write", partial(_write_relationships, schema, write), jobs)

    merged: Counter[str] = Counter()
    for label in schema.labels:
        merged[label] += sum(p.tables[label].described for p in parts if label in p.tables)
        merged[label] -= sum(found.described for found in ranges if found.label == label)
    return Resolved(written, dict(merged), sum((part.counts for part in parts), Counter()))


def _read(
    schema: GraphSchema,
    read: Callable[[S], Iterable[KeyedPart]],
    with_keys: bool,
    job: tuple[S, Path],
) -> list[_Part]:
    split, stem = job
    return [
        _spill_part(schema, part, with_keys, f"{stem}-{number}")
        for number, part in enumerate(read(split))
    ]


def _spill_part(schema: GraphSchema, part: KeyedPart, with_keys: bool, stem: str) -> _Part:
    relationships = {
        ends: merge_part(rows, [START_KEY, END_KEY], schema.types[ends.type].properties)
        for ends, rows in part.relationships.items()
        if len(rows)
    }
    if unknown := (part.nodes.keys() - schema.labels.keys()) | (relationships.keys() - schema.ends):
        raise ValueError(f"The schema lacks {unknown}.")
    mentions = defaultdict(list, {label: [rows] for label, rows in part.nodes.items() if len(rows)})
    for ends, rows in relationships.items():
        mentions[ends.start].append(rows.select(pl.col(START_KEY).alias(KEY)))
        mentions[ends.end].append(rows.select(pl.col(END_KEY).alias(KEY)))
    tables: dict[str | Ends, _Table] = {}
    keys = {}
    for label, frames in mentions.items():
        described = part.nodes.get(label, pl.DataFrame({KEY: []}))[KEY]
        rows = merge_part(pl.concat(frames, how="diagonal"), [KEY], schema.labels[label].properties)
        if rows[KEY].has_nulls():
            raise ValueError(f"A node of {label} has no key.")
        rows = rows.with_row_index(_ROW)
        # Described nodes come first, so they have the first rows.
        rows = rows.with_columns((pl.col(_ROW) < described.n_unique()).alias(_DESCRIBED))
        keys[label] = rows.select(KEY, _ROW)
        path = spill(rows, Path(f"{stem}-{len(tables)}"), hash_texts(rows[KEY]))
        tables[label] = _Table(path, len(rows), _size(rows), len(described))
    for ends, rows in relationships.items():
        for key, end, label in ((START_KEY, START, ends.start), (END_KEY, END, ends.end)):
            own_rows = keys[label].rename({KEY: key, _ROW: end})
            rows = rows.join(own_rows, on=key, how="left", maintain_order="left")
        rows = rows if with_keys else rows.drop(START_KEY, END_KEY)
        tables[ends] = _Table(spill(rows, Path(f"{stem}-{len(tables)}")), len(rows), _size(rows))
    return _Part(tables, part.counts)


def _size(rows: pl.DataFrame) -> int:
    """About the memory that it takes, from its values alone: the ranges must not vary by run."""
    text = sum(int(column.str.len_bytes().sum()) for column in rows if column.dtype == pl.String)
    return 16 * len(rows) * rows.width + text


_RangeJob = tuple[Any, dict[int, Path], range, Path]


def _range_jobs(
    names: Iterable[str | Ends], parts: list[dict[str | Ends, _Table]], stem: Path
) -> list[_RangeJob]:
    """For each label or type: its spills by part, a range of hashes, and a name for the result."""
    jobs: list[_RangeJob] = []
    for name in names:
        tables = {number: part[name] for number, part in enumerate(parts) if name in part}
        paths = {number: table.path for number, table in tables.items()}
        steps = -(-sum(table.bytes for table in tables.values()) // BYTES_PER_STEP)
        for hashes in partitions(HASHES, steps) if steps else ():
            jobs.append((name, paths, hashes, Path(f"{stem}-{len(jobs):05}")))
    return jobs


def _read_range(paths: dict[int, Path], hashes: range) -> pl.DataFrame:
    """In input order."""
    return pl.concat(
        read_spill(path, hashes).sort(_ROW).with_columns(pl.lit(number).alias(_PART))
        for number, path in paths.items()
    )


def _resolve(schema: GraphSchema, job: _RangeJob) -> _Range:
    label, paths, hashes, stem = job
    rows, own = _read_range(paths, hashes), schema.labels[label]
    nodes = merge_parts(rows, [KEY], own.properties).with_columns(**own.derived)
    numbers = nodes.select(KEY).with_row_index(ID)
    answers = rows.select(KEY, _ROW).join(numbers, on=KEY, how="left", maintain_order="left")
    return _Range(
        label,
        nodes=spill(nodes.select(pl.exclude("^:.*$")), stem),
        answers=spill(answers.drop(KEY), Path(f"{stem}-answers"), rows[_PART].to_numpy()),
        count=len(nodes),
        described=rows.filter(_DESCRIBED)[KEY].n_unique(),
    )


def _link(placed: list[tuple[_Range, int]], job: tuple[int, _Part]) -> dict[str | Ends, _Table]:
    number, part = job
    types = {ends: table for ends, table in part.tables.items() if isinstance(ends, Ends)}
    labels = {label for ends in types for label in (ends.start, ends.end)}
    ids = {label: np.empty(part.tables[label].rows, np.int64) for label in labels}
    for found, first_id in placed:
        if found.label in labels:
            answers = read_spill(found.answers, range(number, number + 1))
            ids[found.label][answers[_ROW].to_numpy()] = answers[ID].cast(pl.Int64) + first_id
    linked: dict[str | Ends, _Table] = {}
    for ends, table in types.items():
        rows = read_spill(table.path).with_row_index(_ROW)
        start, end = ids[ends.start][rows[START].to_numpy()], ids[ends.end][rows[END].to_numpy()]
        rows = rows.with_columns(pl.Series(START, start), pl.Series(END, end))
        path = spill(rows, Path(f"{table.path}-linked"), hash_pairs(start, end))
        linked[ends] = _Table(path, table.rows, table.bytes)
    return linked


def _write_nodes(write: Callable[[str, GraphPart], R], job: tuple[int, tuple[_Range, int]]) -> R:
    number, (found, first_id) = job
    nodes = _without_empty_columns(read_spill(found.nodes))
    ids = pl.int_range(first_id, first_id + len(nodes), dtype=pl.Int64, eager=True).alias(ID)
    return write(f"{number:05}", GraphPart(nodes={found.label: nodes.insert_column(0, ids)}))


def _write_relationships(
    schema: GraphSchema, write: Callable[[str, GraphPart], R], job: _RangeJob
) -> R:
    ends, paths, hashes, stem = job
    rows = _read_range(paths, hashes)
    key = [name for name in (START, END, START_KEY, END_KEY) if name in rows.columns]
    merged = _without_empty_columns(merge_parts(rows, key, schema.types[ends.type].properties))
    name = stem.name.rpartition("-")[2]
    return write(name, GraphPart(relationships={ends.type: merged}, ends=ends))


def _without_empty_columns(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop(column.name for column in rows if len(rows) == column.null_count() > 0)
