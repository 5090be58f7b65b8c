"""Read every source once, to learn its columns and the type that all their values have."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.errors import BadFileError
from cormel_import.formats.columns import column_for, name_of
from cormel_import.formats.tabular import files
from cormel_import.formats.tabular.pieces import LINE, Piece, Reading
from cormel_import.formats.tabular.shapes import common_type, type_by_values
from cormel_import.formats.tabular.spellings import SPELLINGS, TEMPORAL, spellings_of
from cormel_import.formats.tabular.typed_files import cut_frame
from cormel_import.sources.tables.columns import Column, Seen, choose_types
from cormel_import.sources.tables.finding import Files
from cormel_import.sources.tables.mapping import Source
from cormel_import.sources.tables.mistakes import Mistake, nearest
from cormel_import.sources.tables.shaping import Split, find_column, has_fields, no_rows, read_split


@dataclass(frozen=True)
class Table:
    source: Source
    columns: dict[str, Column]
    splits: list[Split]


def survey(
    sources: Mapping[str, Source],
    found: Mapping[str, Files],
    frames: Mapping[str, Any],
    workers: Workers,
    scratch: Path,
) -> dict[str, Table]:
    """Each source has files in `found`, or else a frame."""
    readings = [(file, sources[name].reading) for name in found for file in found[name]]
    jobs = [
        (*job, Path.cwd(), scratch / f"file-{n}") for n, job in enumerate(dict.fromkeys(readings))
    ]
    cuts = workers.map("open", _cut, jobs, [file.name for file, *_ in jobs])
    pieces = {(file, reading): own for (file, reading, *_), own in zip(jobs, cuts, strict=True)}
    splits: list[Split] = []
    for number, (name, source) in enumerate(sources.items()):
        if name in frames:
            with files.blaming(shown := Path(f"<{name}>")):
                own = cut_frame(shown, frames[name], source.reading, scratch / f"frame-{number}")
                splits += (Split(source, piece) for piece in own)
        for file, constants in found.get(name, {}).items():
            splits += (Split(source, piece, constants) for piece in pieces[file, source.reading])
    for notice in dict.fromkeys(notice for split in splits for notice in split.piece.notices):
        workers.progress.notice(notice)
    looks = defaultdict(list)
    for split, look in zip(splits, workers.map("survey", _look, splits), strict=True):
        looks[split.source.name].append((split, *look))
    return {name: _table(source, looks[name]) for name, source in sources.items()}


def _cut(job: tuple[Path, Reading, Path, Path]) -> list[Piece]:
    """A cluster's worker has a folder of its own, and messages name a file as the user does."""
    file, reading, folder, stem = job
    found = file if folder == Path.cwd() else folder / file
    return [replace(piece, file=file) for piece in files.cut(found, reading, stem)]


def _look(split: Split) -> tuple[dict[str, Seen], int]:
    """What its columns are like, and how many rows it has if `row_number` needs that."""
    source, schema = split.source, split.piece.schema
    is_declared = schema is not None and not (source.types or source.row_number)
    frame = no_rows(split, schema) if is_declared else read_split(split)[0]
    forced = {find_column(name, frame.columns) for name in source.types}
    constants = {column_for(name): value for name, value in split.constants.items()}
    seen = {}
    for column in frame.drop(LINE):
        if is_declared and column.name in constants.keys() - (schema or {}).keys():
            column = pl.Series(column.name, [constants[column.name]], pl.String)
        among = set(SPELLINGS) if column.name in split.untyped | forced else TEMPORAL
        if column.dtype != pl.String or (schema is not None and among is TEMPORAL):
            seen[column.name] = Seen(
                column.dtype if schema else type_by_values(column), frozenset()
            )
        else:
            spellings = spellings_of(column, among)
            seen[column.name] = Seen(pl.Null if spellings is None else pl.String, spellings)
    return seen, len(frame)


def _table(source: Source, looks: list[tuple[Split, dict[str, Seen], int]]) -> Table:
    columns: dict[str, Seen] = {}
    splits, rows_before = [], 0
    for split, seen, rows in looks:
        free = [column for column in columns if column not in seen]
        earlier = {c: find_column(name_of(c), free) for c in seen if c not in columns and free}
        renames = {
            column: known for known, column in {k: c for c, k in earlier.items() if k}.items()
        }
        for column, own in seen.items():
            column = renames.get(column, column)
            columns[column] = _both(columns[column], own) if column in columns else own
        splits.append(replace(split, renames=renames, rows_before=rows_before))
        rows_before += rows
    if not columns:
        _check_readable(splits)
    named = {"types": source.types, "split": source.split, "explode": source.explode}
    for option, names in named.items():
        for name in names:
            if not find_column(name, columns) and not (
                option == "explode" and has_fields(name, columns)
            ):
                hint = nearest(name, map(name_of, columns))
                raise Mistake(
                    (*source.at, option, name), f"{source.name} has no column {name}. {hint}"
                )
    has_commas = any(split.piece.separator == "," for split in splits)
    return Table(source, choose_types(source, columns, has_commas), splits)


def _check_readable(splits: list[Split]) -> None:
    for split in splits:
        if split.piece.malformed:
            line, reason, _ = pl.read_parquet(split.piece.malformed, glob=False).row(0)
            raise BadFileError(
                split.piece.file, f"has no row that can be read: at line {line:,}, {reason}"
            )
    raise BadFileError(splits[0].piece.file, "has no columns")


def _both(first: Seen, second: Seen) -> Seen:
    if pl.Null in (first.dtype, second.dtype):
        return second if first.dtype == pl.Null else first
    spellings = (first.spellings or frozenset()) & (second.spellings or frozenset())
    is_mixed = first.is_mixed or first.dtype != second.dtype
    return Seen(common_type(first.dtype, second.dtype), spellings, is_mixed)
