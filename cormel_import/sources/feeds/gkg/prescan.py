"""Check GKG files before they are read, and find the lines that repeat an earlier record.

A repeat is skipped whole, with its mentions, so repeats must be known before the graph is built.
A line is a repeat if a valid line before it, in any file, has the same record id.

The ids are shuffled through spill files, so memory does not grow with the number of files:

1. Each file's ids are spilled by their hash.
2. Each range of hashes is searched for ids that occur twice. Those lines are *suspects*.
3. Parsing is slow, so only suspects are parsed. The valid ones are spilled by hash again.
4. In each range of hashes, every valid suspect but the first of its id is a repeat.

Suspects and repeats are spilled by their file's number, so that a worker reads only its own.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

import numpy as np
import polars as pl

from cormel_import.engine.spill import HASHES, read_spill, split_range, write_spill
from cormel_import.engine.workers import Workers
from cormel_import.errors import BadFileError
from cormel_import.sources.feeds.gkg.files import GkgFile, record_id_of, try_parse_row
from cormel_import.sources.feeds.gkg.rows import Article

# About this many ids are in memory at a time.
IDS_IN_MEMORY = 500_000
# A line's position is its index among all the lines of its file.
_SPILL_SCHEMA = {"id": pl.Binary, "file": pl.UInt32, "position": pl.Int64}


@dataclass(frozen=True)
class Split:
    """Represents one file, as a worker's unit of input."""

    file: GkgFile
    number: int
    scratch: Path
    # Spill files that mark some lines of all files: first the suspects, and finally the repeats.
    marked_spills: tuple[Path, ...] = ()

    @property
    def rejects_file(self) -> Path:
        """Return the scratch file for this file's rejected lines."""
        return self.scratch / f"rejects-{self.number}"

    def marked_positions(self) -> set[int]:
        """Return the positions of this file's marked lines."""
        this_file = range(self.number, self.number + 1)
        return {
            position
            for path in self.marked_spills
            for position in read_spill(path, this_file)["position"]
        }


@dataclass(frozen=True)
class _SpilledIds:
    paths: list[Path]
    count: int


def plan_splits(
    paths: list[Path], damaged: dict[Path, str] | None, workers: Workers, scratch: Path
) -> list[Split]:
    """Return a split for each sound file, with its repeats marked.

    A damaged file stops the run, or goes into `damaged` with its cause, if that is given.
    """
    candidates = [Split(GkgFile(path, path.absolute()), i, scratch) for i, path in enumerate(paths)]
    outcomes = workers.map("check", _spill_all_ids, candidates, [path.name for path in paths])
    splits = []
    all_ids = []
    for split, outcome in zip(candidates, outcomes, strict=True):
        if isinstance(outcome, _SpilledIds):
            splits.append(split)
            all_ids.append(outcome)
        elif damaged is None:
            raise outcome
        else:
            damaged[outcome.path] = outcome.cause

    suspects = _mark_lines(all_ids, _select_duplicates, scratch / "suspects")
    if not suspects:
        return splits
    with_suspects = [replace(split, marked_spills=suspects) for split in splits]
    valid_suspects = workers.map("check", _spill_valid_suspects, with_suspects)
    repeats = _mark_lines(valid_suspects, _select_repeats, scratch / "repeats")
    return [replace(split, marked_spills=repeats) for split in splits]


def _spill_all_ids(split: Split) -> _SpilledIds | BadFileError:
    """Spill the id of every line. An error is returned, so that other files are still checked."""
    try:
        return _spill_by_hash(enumerate(split.file.record_ids()), split, "ids")
    except BadFileError as error:
        return BadFileError(split.file.path, error.cause)


def _spill_valid_suspects(split: Split) -> _SpilledIds:
    suspects = split.marked_positions()
    lines = split.file.lines() if suspects else iter(())
    valid_suspects = (
        (position, record_id_of(line))
        for position, (_, line) in enumerate(lines)
        if position in suspects and isinstance(try_parse_row(line), Article)
    )
    return _spill_by_hash(valid_suspects, split, "valid-suspects")


def _spill_by_hash(lines: Iterator[tuple[int, bytes]], split: Split, name: str) -> _SpilledIds:
    """Spill the positions and ids of some lines of one file."""
    paths = []
    total = 0
    for batch_number in count():
        batch = list(islice(lines, IDS_IN_MEMORY))
        if not batch:
            break
        rows = [(record_id, split.number, position) for position, record_id in batch]
        hashes = np.array([zlib.crc32(record_id) for _, record_id in batch], np.uint32)
        path = split.scratch / f"{name}-{split.number}-{batch_number}"
        paths.append(write_spill(pl.DataFrame(rows, _SPILL_SCHEMA, orient="row"), path, hashes))
        total += len(batch)
    return _SpilledIds(paths, total)


def _mark_lines(
    spills: list[_SpilledIds], select: Callable[[pl.DataFrame], pl.DataFrame], stem: Path
) -> tuple[Path, ...]:
    """Apply `select` to each range of hashes, and spill the selected lines by file number."""
    paths = [path for spill in spills for path in spill.paths]
    if not paths:
        return ()
    range_count = sum(spill.count for spill in spills) // IDS_IN_MEMORY + 1
    marked_spills = []
    for number, hashes in enumerate(split_range(HASHES, range_count)):
        marked = select(pl.concat(read_spill(path, hashes) for path in paths))
        if len(marked):
            path = stem.with_name(f"{stem.name}-{number}")
            file_numbers = marked["file"].to_numpy()
            marked_spills.append(write_spill(marked.select("position"), path, file_numbers))
    return tuple(marked_spills)


def _select_duplicates(lines: pl.DataFrame) -> pl.DataFrame:
    return lines.filter(pl.col("id").is_duplicated())


def _select_repeats(lines: pl.DataFrame) -> pl.DataFrame:
    return lines.sort("file", "position").filter(~pl.col("id").is_first_distinct())
