"""Pick trees out of files by their keys or at random, copying their bytes without building them."""

import hashlib
import random
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.formats.avro.container import FileSplit, open_copy, read_blocks
from cormel_import.formats.avro.decoder import Batch
from cormel_import.formats.avro.table import Rows, detached
from cormel_import.formats.avro.writer import write_blocks, write_header
from cormel_import.graph.tables import ID
from cormel_import.sources.cormel.avro.damage import map_splits
from cormel_import.sources.cormel.avro.segments import read_tree_keys, read_trees
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.model import T, U
from cormel_import.sources.cormel.resolver.statuses import NO_MATCHES, all_matches
from cormel_import.sources.events.status import Matches
from cormel_import.sources.events.table import NAMES_TREE, TRANSACTION, TREE


@dataclass(frozen=True)
class Kept:
    """How many trees each file had, and how many of them were kept.

    `noted` has the values that one field of the U takes in all of them, if that was asked for.
    """

    read: dict[Path, int]
    kept: dict[Path, int]
    noted: list[pl.Series] = field(default_factory=list)


def named_trees(events: pl.DataFrame) -> pl.DataFrame:
    return events.filter(NAMES_TREE).select(TREE).unique()


def keep_matching(
    inputs: TreeInputs,
    wanted: pl.DataFrame,
    workers: Workers,
    scratch: Path,
    note: str | None = None,
) -> Kept:
    """Replace `inputs.trees` by copies with the trees that match a row of `wanted`.

    `wanted` has DcxId, and may have TreeId.
    """
    return _keep(inputs, lambda spans: [wanted] * len(spans), workers, scratch, note)


def keep_sample(
    inputs: TreeInputs, size: int | None, seed: int, workers: Workers, scratch: Path
) -> Kept:
    """Replace `inputs.trees` by copies with `size` trees in all, or with all of them.

    Each tree is as likely to be taken as any other, whichever file it is in.
    """
    if inputs.skip_damaged:
        tree_keys(inputs, workers)

    def choose(spans: list[FileSplit]) -> list[Rows]:
        starts = np.cumsum([0, *workers.map("count", _count, spans)])
        total = int(starts[-1])
        chosen = np.arange(total)
        if size is not None and size < total:
            chosen = np.sort(random.Random(seed).sample(range(total), size))
        parts = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
        return [part - start for part, start in zip(parts, starts[:-1], strict=False)][: len(spans)]

    return _keep(inputs, choose, workers, scratch, None)


def keep_rows(
    inputs: TreeInputs, rows: list[Rows], workers: Workers, scratch: Path, note: str | None = None
) -> Kept:
    """Replace `inputs.trees` by copies with these records of each span."""
    return _keep(inputs, lambda _: rows, workers, scratch, note)


def count_trees(inputs: TreeInputs) -> Kept:
    counts = {file.path: _count(FileSplit(file, file.body, file.size)) for file in inputs.trees}
    return Kept(counts, counts)


def tree_keys(inputs: TreeInputs, workers: Workers) -> pl.DataFrame:
    """DcxId and TreeId of every tree."""
    jobs = [(span, None) for span in inputs.splits()]
    found = map_splits("read keys", _span_keys, jobs, inputs, workers)
    return pl.concat([NO_MATCHES.trees.select(TREE), *found])


def find_matches(inputs: TreeInputs, events: pl.DataFrame, workers: Workers) -> Matches:
    """The Ts and trees that events name, without building the graph; ids and TreeKeys are null."""
    spans = inputs.splits()
    named = events.filter(NAMES_TREE).select(*TRANSACTION, "TreeId")
    return all_matches(workers.map("match", partial(_match, events=named), spans))


def _keep(
    inputs: TreeInputs,
    criteria: Callable[[list[FileSplit]], list[Any]],
    workers: Workers,
    scratch: Path,
    note: str | None,
) -> Kept:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    spans = inputs.splits()
    # With one sync marker for all the copies, they can be joined byte for byte.
    sync = hashlib.sha256(b"".join(file.sync for file in inputs.trees)).digest()[:16]
    jobs = [
        (span, (criterion, folder / f"blocks-{number}"))
        for number, (span, criterion) in enumerate(zip(spans, criteria(spans), strict=True))
    ]
    picked = map_splits("select", partial(_pick, sync=sync, note=note), jobs, inputs, workers)
    none = {file.path: 0 for file in inputs.trees}
    counts = Kept(read=dict(none), kept=dict(none))
    copies = {file.path: folder / f"copy-{number}" for number, file in enumerate(inputs.trees)}
    for file in inputs.trees:
        with copies[file.path].open("wb") as stream:
            write_header(stream, file.schema, sync)
    for source, blocks, read, kept, noted in picked:
        counts.noted.extend(noted)
        counts.read[source] += read
        counts.kept[source] += kept
        with blocks.open("rb") as part, copies[source].open("ab") as stream:
            shutil.copyfileobj(part, stream)
        blocks.unlink()
    inputs.trees = [open_copy(copy, path) for path, copy in copies.items()]
    return counts


def _pick(
    job: tuple[FileSplit, tuple[pl.DataFrame | Rows, Path]], sync: bytes, note: str | None
) -> tuple[Path, Path, int, int, list[pl.Series]]:
    span, (criterion, target) = job
    read = kept = 0
    noted = []

    def records() -> Iterator[bytes]:
        nonlocal read, kept
        for batch in read_tree_keys(span, note):
            if note in batch.tables[U].columns:
                values = batch.tables[U].series(note).drop_nulls().cast(pl.String)
                noted.append(detached(values.unique().to_frame()).to_series())
            if isinstance(criterion, pl.DataFrame):
                keys = _keys(batch).with_row_index()
                rows = (
                    keys.join(criterion, on=criterion.columns, how="semi")["index"]
                    .sort()
                    .to_numpy()
                )
            else:
                rows = criterion[(criterion >= read) & (criterion < read + len(batch))] - read
            read, kept = read + len(batch), kept + len(rows)
            yield from map(batch.encoded, rows)

    with target.open("wb") as stream:
        write_blocks(stream, records(), sync)
    return span.file.path, target, read, kept, noted


def _count(span: FileSplit) -> int:
    return sum(block.count for block in read_blocks(span, inflated=False))


def _keys(batch: Batch) -> pl.DataFrame:
    return batch.tables[U].frame(np.arange(len(batch)), list(TREE))


def _span_keys(job: tuple[FileSplit, None]) -> pl.DataFrame:
    return pl.concat(detached(_keys(batch)) for batch in read_tree_keys(job[0]))


def _match(span: FileSplit, events: pl.DataFrame) -> Matches:
    found = []
    for batch in read_trees(span, (U, T)):
        trees, table = _keys(batch), batch.tables[T]
        transactions = NO_MATCHES.transactions
        if len(table):
            transactions = pl.DataFrame([trees["DcxId"].gather(table.root), table.series("TrxNb")])
        found.append(
            Matches(
                events.join(transactions, on=TRANSACTION, how="semi").select(
                    pl.lit(None, pl.Int64).alias(ID), *TRANSACTION
                ),
                events.join(trees, on=TREE, how="semi").select(
                    *TREE, TreeKey=pl.lit(None, pl.Int64)
                ),
            )
        )
    return all_matches(found)
