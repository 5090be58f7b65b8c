"""GKG files, zipped or plain: their lines, and which of those repeat an earlier record."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_input
from cormel_import.files.rejects import numbered_lines
from cormel_import.sources.feeds.gkg.rows import OLD_COLUMNS, Row, parse_row

_OLD_START = re.compile(rb"(\xef\xbb\xbf)?(DATE|[0-9]{8})\t")
# What zip and gzip make of GKG's text.
_PACKING = 3


@dataclass(frozen=True)
class Split:
    """A file as the user named it and by its full path, and where its bad lines are to go."""

    path: Path
    location: Path
    rejects: Path
    # The lines, counted from 0, whose record id a usable line before them has, in any file.
    repeats: set[int] = field(default_factory=set)


def plan_splits(
    paths: list[Path], damaged: dict[Path, str] | None, workers: Workers, scratch: Path
) -> list[Split]:
    """Check each file. A damaged one stops the run, or goes into `damaged` if that is given.

    A repeated record is passed over whole, with its mentions, so repeats are found before reading.
    """
    splits = [Split(p, p.absolute(), scratch / f"rejects-{n}") for n, p in enumerate(paths)]
    checked = workers.map("check", _record_ids, splits, [path.name for path in paths])
    usable = {}
    for number, outcome in enumerate(checked):
        if isinstance(outcome, pl.Series):
            usable[number] = outcome
        elif damaged is None:
            raise outcome
        else:
            damaged[outcome.path] = outcome.cause
    everything = pl.concat([pl.Series(dtype=pl.Binary), *usable.values()])
    recurring = everything.filter(everything.is_duplicated()).unique().implode()
    doubts = [(splits[n], set(ids.filter(ids.is_in(recurring)))) for n, ids in usable.items()]
    seen = set()
    for (split, _), lines in zip(doubts, workers.map("check", _usable, doubts), strict=True):
        for line, record_id in lines:
            if record_id in seen:
                split.repeats.add(line)
            seen.add(record_id)
    return [split for split, _ in doubts]


def parsed_lines(path: Path, location: Path) -> Iterator[tuple[int, bytes, Row | str]]:
    """Each line, with its row or else the reason why it has none."""
    for number, line in _lines(path, location):
        yield number, line, _parse(line)


def unpacked_size(path: Path) -> int:
    return path.stat().st_size * (_PACKING if path.suffix.lower() in (".zip", ".gz", ".zst") else 1)


def _record_ids(split: Split) -> pl.Series | BadFileError:
    """The first column of every line, if the file is whole and has a usable row."""
    path, ids = split.path, []
    cause: str | None = "it is empty"
    try:
        for number, line in _lines(path, split.location):
            ids.append(_record_id(line))
            if cause is None:
                continue
            if line.count(b"\t") + 1 == OLD_COLUMNS and _OLD_START.match(line):
                return BadFileError(path, "is GKG 1.0, with 11 columns; only 2.1 is read")
            row = _parse(line)
            cause = f"at line {number:,}, {row}" if isinstance(row, str) else None
    except BadFileError as error:
        return BadFileError(path, error.cause)
    if cause:
        return BadFileError(path, f"has no row of GKG 2.1: {cause}")
    return pl.Series(ids, dtype=pl.Binary)


def _usable(job: tuple[Split, set[bytes]]) -> list[tuple[int, bytes]]:
    """The usable lines that have one of these record ids."""
    split, wanted = job
    return [
        (position, record_id)
        for position, (_, line) in enumerate(_lines(split.path, split.location) if wanted else ())
        if (record_id := _record_id(line)) in wanted and isinstance(_parse(line), Row)
    ]


def _record_id(line: bytes) -> bytes:
    return line[:40].removeprefix(b"\xef\xbb\xbf").partition(b"\t")[0]


def _parse(line: bytes) -> Row | str:
    try:
        return parse_row(line)
    except ValueError as error:
        return str(error)


def _lines(path: Path, location: Path) -> Iterator[tuple[int, bytes]]:
    if path.suffix.lower() != ".zip":
        with open_input(location) as stream:
            yield from numbered_lines(path, stream)
        return
    try:
        with zipfile.ZipFile(location) as archive:
            for member in archive.infolist():
                if not member.is_dir() and not member.filename.startswith("__MACOSX/"):
                    with archive.open(member) as stream:
                        yield from numbered_lines(path, stream)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BadFileError(path, f"is not a whole zip file: {error}") from None
