"""Read every source once, to learn its columns and the type that all their values have."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.errors import BadFileError
from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular import readers as files
from cormel_import.formats.tabular.chunks import Chunk, Reading
from cormel_import.sources.tables.inference.chunk_scan import ColumnSurvey, survey_piece
from cormel_import.sources.tables.inference.column_types import Column, Readings, Seen, choose_type
from cormel_import.sources.tables.inference.conventions import Observation, clues_of
from cormel_import.sources.tables.inference.reshaping import (
    Split,
    by_column,
    find_column,
    has_fields,
)
from cormel_import.sources.tables.inference.source_files import Files
from cormel_import.sources.tables.mapping.errors import Mistake, nearest
from cormel_import.sources.tables.mapping.model import Source

# For each column, how the loads before this one read it.
EarlierReadings = Mapping[str, Readings]


@dataclass(frozen=True)
class Table:
    """A source with its columns' types. `row_counts` goes with `splits`, if rows are numbered."""

    source: Source
    columns: dict[str, Column]
    splits: list[Split]
    readings: dict[str, Readings]
    row_counts: list[int]


def survey(
    sources: Mapping[str, Source],
    found: Mapping[str, Files],
    frames: Mapping[str, Any],
    workers: Workers,
    scratch: Path,
    earlier: Mapping[str, EarlierReadings] = {},
) -> dict[str, Table]:
    """Each source has files in `found`, or else a frame.

    What `earlier` loads found in a source counts as if their files were read again.
    """
    readings = [(file, sources[name].reading) for name in found for file in found[name]]
    jobs = [
        (*job, Path.cwd(), scratch / f"file-{n}") for n, job in enumerate(dict.fromkeys(readings))
    ]
    cuts = workers.map("open", _cut, jobs, [file.name for file, *_ in jobs])
    pieces = {(file, reading): own for (file, reading, *_), own in zip(jobs, cuts, strict=True)}
    splits: list[Split] = []
    for number, (name, source) in enumerate(sources.items()):
        if name in frames:
            # Most runs have no frames, and so need not import the Arrow converter.
            from cormel_import.formats.tabular.arrow_tables import cut_frame

            with files.blaming(shown := Path(f"<{name}>")):
                own = cut_frame(shown, frames[name], source.reading, scratch / f"frame-{number}")
                splits += (Split(source, piece) for piece in own)
        for file, constants in found.get(name, {}).items():
            splits += (Split(source, piece, constants) for piece in pieces[file, source.reading])
    for notice in dict.fromkeys(notice for split in splits for notice in split.piece.notices):
        workers.progress.notice(notice)
    looks = defaultdict(list)
    for split, look in zip(splits, workers.map("survey", survey_piece, splits), strict=True):
        looks[split.source.name].append((split, *look))
    return {
        name: _table(source, looks[name], earlier.get(name, {})) for name, source in sources.items()
    }


def _cut(job: tuple[Path, Reading, Path, Path]) -> list[Chunk]:
    """A cluster's worker has a folder of its own, and messages name a file as the user does."""
    file, reading, folder, stem = job
    found = file if folder == Path.cwd() else folder / file
    return [replace(piece, file=file) for piece in files.cut(found, reading, stem)]


def _table(
    source: Source,
    looks: list[tuple[Split, dict[str, ColumnSurvey], int]],
    earlier: EarlierReadings,
) -> Table:
    splits, by_file = _merged_by_file(looks, earlier)
    separators = {split.piece.file: split.piece.separator for split in splits}
    clues = {
        file: clues_of(
            source,
            (one.spellings for one in surveys.values() if not one.is_rejected),
            separators[file],
        )
        for file, surveys in by_file.items()
    }
    file_surveys: dict[str, dict[Path, ColumnSurvey]] = defaultdict(dict)
    for file, surveys in by_file.items():
        for name, column_survey in surveys.items():
            file_surveys[name][file] = column_survey
    if not file_surveys:
        _check_readable(splits)
    if all(split.is_json for split in splits):
        # A field that only earlier days had is empty today, as it would be in one load.
        for name in [name for name in earlier if name not in file_surveys]:
            file_surveys[name][splits[0].piece.file] = ColumnSurvey(pl.Null)
    _check_named_columns(source, list(file_surveys))
    earlier_clues = (one.clues for readings in earlier.values() for one in readings)
    source_clues = frozenset[str]().union(*clues.values(), *earlier_clues)
    types = by_column(source.types, file_surveys)
    columns = {}
    readings = {}
    spellings: dict[Path, dict[str, str]] = defaultdict(dict)
    for name, surveys_by_file in file_surveys.items():
        whole = reduce(ColumnSurvey.joined, surveys_by_file.values())
        observations = {
            file: Observation(column_survey.lossless_spellings(), clues[file])
            for file, column_survey in surveys_by_file.items()
            if column_survey.dtype != pl.Null and column_survey.is_rejected == whole.is_rejected
        }
        distinct = tuple(dict.fromkeys(observations.values()))
        seen = Seen(whole.dtype, distinct, whole.is_mixed, whole.has_misfits, types.get(name))
        known = earlier.get(name, {})
        columns[name], readings[name] = choose_type(source, name, seen, known, source_clues)
        for file, observation in observations.items():
            spelling = readings[name][observation]
            if spelling and spelling != columns[name].spelling:
                spellings[file][name] = spelling
    splits = [replace(split, spellings=spellings[split.piece.file]) for split in splits]
    return Table(source, columns, splits, readings, [rows for _, _, rows in looks])


def _merged_by_file(
    looks: list[tuple[Split, dict[str, ColumnSurvey], int]], earlier: EarlierReadings
) -> tuple[list[Split], dict[Path, dict[str, ColumnSurvey]]]:
    """Give each column the name that its first file has for it, and merge each file's pieces."""
    known = dict.fromkeys(earlier)
    by_file: dict[Path, dict[str, ColumnSurvey]] = defaultdict(dict)
    splits = []
    for split, surveys, _ in looks:
        free = [column for column in known if column not in surveys]
        matches = {c: find_column(name_of(c), free) for c in surveys if c not in known and free}
        # Of two columns that match the same earlier one, only one can take its name.
        takers = {match: column for column, match in matches.items() if match}
        renames = {column: match for match, column in takers.items()}
        merged = by_file[split.piece.file]
        for column, column_survey in surveys.items():
            name = renames.get(column, column)
            known[name] = None
            merged[name] = merged[name].joined(column_survey) if name in merged else column_survey
        splits.append(replace(split, renames=renames))
    return splits, by_file


def _check_named_columns(source: Source, columns: list[str]) -> None:
    named = {"types": source.types, "split": source.split, "explode": source.explode}
    for option, names in named.items():
        for name in names:
            is_record = option == "explode" and has_fields(name, columns)
            if not (find_column(name, columns) or is_record):
                hint = nearest(name, map(name_of, columns))
                raise Mistake(
                    (*source.at, option, name), f"{source.name} has no column {name}. {hint}"
                )


def _check_readable(splits: list[Split]) -> None:
    for split in splits:
        if split.piece.malformed:
            line, reason, _ = pl.read_parquet(split.piece.malformed, glob=False).row(0)
            raise BadFileError(
                split.piece.file, f"has no row that can be read: at line {line:,}, {reason}"
            )
    raise BadFileError(splits[0].piece.file, "has no columns")
