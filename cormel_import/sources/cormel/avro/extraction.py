"""Copy some trees out of Avro files as bytes, decoding no more than their keys."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.formats.avro.container import FileSplit, open_copy, read_blocks
from cormel_import.formats.avro.decoder import Batch
from cormel_import.formats.avro.table import RowIndexes, detach_text
from cormel_import.formats.avro.writer import write_blocks, write_header
from cormel_import.graph.tables import ID
from cormel_import.sources.cormel.avro.damage import map_splits
from cormel_import.sources.cormel.avro.segments import read_tree_keys, read_trees
from cormel_import.sources.cormel.inputs import TreeInputs
from cormel_import.sources.cormel.model import T, U
from cormel_import.sources.cormel.resolver.statuses import NO_MATCHES, concat_matches
from cormel_import.sources.events.event_table import NAMES_TREE, TRANSACTION_COLUMNS, TREE_COLUMNS
from cormel_import.sources.events.status import EventMatches

# The trees to copy from a split: a frame of their keys, their record numbers, or None for all.
_Wanted = pl.DataFrame | RowIndexes | None
_SYNC_MARKER_BYTES = 16


@dataclass(frozen=True)
class CopiedTrees:
    """Describes the copies that were made of some tree files."""

    # The same inputs, with a copy in place of each tree file. A copy keeps its original's `path`.
    inputs: TreeInputs
    # For each file, the number of trees that were looked at, and the number that were copied.
    read: dict[Path, int]
    kept: dict[Path, int]
    # The values that the field named by `collect` has in all the roots, copied or not.
    collected: list[pl.Series]


class _CopiedSplit(NamedTuple):
    source: Path
    blocks: Path
    read: int
    kept: int
    collected: list[pl.Series]


def named_trees(events: pl.DataFrame) -> pl.DataFrame:
    """Return the DcxId and TreeId of each tree that the events name."""
    return events.filter(NAMES_TREE).select(TREE_COLUMNS).unique()


def copy_matching(
    inputs: TreeInputs,
    keys: pl.DataFrame,
    workers: Workers,
    scratch: Path,
    collect: str | None = None,
) -> CopiedTrees:
    """Copy the trees that match a row of `keys`, which has DcxId and may have TreeId."""
    return _copy(inputs, dict.fromkeys(inputs.splits(), keys), workers, scratch, collect)


def copy_rows(
    inputs: TreeInputs,
    rows: Mapping[FileSplit, RowIndexes],
    workers: Workers,
    scratch: Path,
    collect: str | None = None,
) -> CopiedTrees:
    """Copy the records with these numbers from each split."""
    wanted = {split: numbers for split, numbers in rows.items() if collect or len(numbers)}
    return _copy(inputs, wanted, workers, scratch, collect)


def copy_all(inputs: TreeInputs, workers: Workers, scratch: Path) -> CopiedTrees:
    """Copy every tree."""
    return _copy(inputs, dict.fromkeys(inputs.splits()), workers, scratch, collect=None)


def count_trees(inputs: TreeInputs, workers: Workers) -> dict[Path, int]:
    """Return the number of trees in each file, from the headers of its blocks."""
    if inputs.skip_damaged:
        # Only decoding finds the damaged files.
        tree_keys(inputs, workers)
    counts = {}
    for file in inputs.trees:
        blocks = read_blocks(FileSplit(file, file.body_start, file.size), decompress=False)
        counts[file.path] = sum(block.count for block in blocks)
    return counts


def tree_keys(inputs: TreeInputs, workers: Workers) -> pl.DataFrame:
    """Return the DcxId and TreeId of every tree."""
    jobs = [(split, None) for split in inputs.splits()]
    frames = map_splits("read keys", _keys_of_split, jobs, inputs, workers)
    return pl.concat([NO_MATCHES.trees.select(TREE_COLUMNS), *frames])


def keys_of_batch(batch: Batch) -> pl.DataFrame:
    """Return the DcxId and TreeId of each tree in a decoded batch."""
    return batch.tables[U].frame(np.arange(len(batch)), list(TREE_COLUMNS))


def find_matches(inputs: TreeInputs, events: pl.DataFrame, workers: Workers) -> EventMatches:
    """Return the transactions and trees that events name. No graph is built, so ids are null."""
    event_keys = events.filter(NAMES_TREE).select(*TRANSACTION_COLUMNS, "TreeId")
    match_split = partial(_match_split, event_keys=event_keys)
    return concat_matches(workers.map("match", match_split, inputs.splits()))


def _copy(
    inputs: TreeInputs,
    wanted: Mapping[FileSplit, _Wanted],
    workers: Workers,
    scratch: Path,
    collect: str | None,
) -> CopiedTrees:
    """Have workers write each split's wanted trees as blocks, and join those for each file."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    # With one sync marker for all the copies, they can later be joined byte for byte.
    all_markers = b"".join(file.sync for file in inputs.trees)
    sync = hashlib.sha256(all_markers).digest()[:_SYNC_MARKER_BYTES]
    jobs = [
        (split, (trees, folder / f"blocks-{number}"))
        for number, (split, trees) in enumerate(wanted.items())
    ]
    copy_split = partial(_copy_split, sync=sync, collect=collect)
    copied_splits = map_splits("select", copy_split, jobs, inputs, workers)

    copy_paths = {}
    for number, file in enumerate(inputs.trees):
        copy_paths[file.path] = folder / f"copy-{number}"
        with copy_paths[file.path].open("wb") as stream:
            write_header(stream, file.schema, sync)
    read = dict.fromkeys(copy_paths, 0)
    kept = dict.fromkeys(copy_paths, 0)
    collected = []
    for copied in copied_splits:
        read[copied.source] += copied.read
        kept[copied.source] += copied.kept
        collected += copied.collected
        with copied.blocks.open("rb") as blocks, copy_paths[copied.source].open("ab") as stream:
            shutil.copyfileobj(blocks, stream)
        copied.blocks.unlink()
    copies = [open_copy(copy_path, path) for path, copy_path in copy_paths.items()]
    return CopiedTrees(replace(inputs, trees=copies), read, kept, collected)


def _copy_split(
    job: tuple[FileSplit, tuple[_Wanted, Path]], sync: bytes, collect: str | None
) -> _CopiedSplit:
    split, (wanted, target) = job
    read = 0
    kept = 0
    collected = []

    def wanted_records() -> Iterator[bytes]:
        nonlocal read, kept
        for batch in read_tree_keys(split, collect):
            if collect in batch.tables[U].columns:
                values = batch.tables[U].series(collect).drop_nulls().cast(pl.String)
                collected.append(detach_text(values.unique().to_frame()).to_series())
            rows = _wanted_rows(batch, wanted, first_record=read)
            read += len(batch)
            kept += len(rows)
            yield from map(batch.encoded, rows)

    with target.open("wb") as stream:
        write_blocks(stream, wanted_records(), sync)
    return _CopiedSplit(split.file.path, target, read, kept, collected)


def _wanted_rows(batch: Batch, wanted: _Wanted, first_record: int) -> RowIndexes:
    """Return the wanted rows of a batch that starts at this record of its split."""
    if wanted is None:
        return np.arange(len(batch))
    if isinstance(wanted, pl.DataFrame):
        keys = keys_of_batch(batch).with_row_index()
        return keys.join(wanted, on=wanted.columns, how="semi")["index"].sort().to_numpy()
    in_batch = (wanted >= first_record) & (wanted < first_record + len(batch))
    return wanted[in_batch] - first_record


def _keys_of_split(job: tuple[FileSplit, None]) -> pl.DataFrame:
    split, _ = job
    return pl.concat(detach_text(keys_of_batch(batch)) for batch in read_tree_keys(split))


def _match_split(split: FileSplit, event_keys: pl.DataFrame) -> EventMatches:
    no_id = pl.lit(None, pl.Int64)
    matches = []
    for batch in read_trees(split, (U, T)):
        trees = keys_of_batch(batch)
        calls = batch.tables[T]
        transactions = NO_MATCHES.transactions
        if len(calls):
            transactions = pl.DataFrame([trees["DcxId"].gather(calls.root), calls.series("TrxNb")])
        matched_transactions = event_keys.join(transactions, on=TRANSACTION_COLUMNS, how="semi")
        matched_trees = event_keys.join(trees, on=TREE_COLUMNS, how="semi")
        matches.append(
            EventMatches(
                matched_transactions.select(no_id.alias(ID), *TRANSACTION_COLUMNS),
                matched_trees.select(*TREE_COLUMNS, TreeKey=no_id),
            )
        )
    return concat_matches(matches)
