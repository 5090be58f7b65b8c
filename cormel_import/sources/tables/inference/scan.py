"""Read every source once, to learn its columns and the type that all their values have.

Workers first cut each file into chunks, and then scan the chunks as splits. The scans are merged
by file, since each file has its own conventions, and then a type is chosen for each column.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cormel_import.engine.workers import Workers
from cormel_import.errors import BadFileError
from cormel_import.formats.column_names import name_of
from cormel_import.formats.tabular import readers
from cormel_import.formats.tabular.chunks import Chunk, ReadOptions, fold_name
from cormel_import.sources.tables.inference.chunk_scan import ColumnScan, SplitScan, scan_batch
from cormel_import.sources.tables.inference.column_types import (
    ChosenFormats,
    ColumnEvidence,
    ColumnType,
    choose_type,
)
from cormel_import.sources.tables.inference.conventions import Observation, collect_clues
from cormel_import.sources.tables.inference.source_files import SourceFiles
from cormel_import.sources.tables.inference.splits import Batch, Split, batch_splits
from cormel_import.sources.tables.mapping.column_lookup import (
    find_column,
    has_nested_columns,
    option_by_column,
)
from cormel_import.sources.tables.mapping.errors import MappingError, suggest_name
from cormel_import.sources.tables.mapping.model import Source

# For each column of a source, the formats by which it is read.
FormatsByColumn = Mapping[str, ChosenFormats]


@dataclass(frozen=True)
class ScannedTable:
    """Represents a source with its splits and the types of its columns."""

    source: Source
    columns: dict[str, ColumnType]
    splits: list[Split]
    chosen_formats: dict[str, ChosenFormats]
    # The number of rows in each split. It is exact only if the source has `row_number`.
    row_counts: list[int]
    # The fields of JSON that only earlier loads had. They are among `columns`, and empty.
    earlier_fields: frozenset[str] = frozenset()

    def without_earlier_fields(self) -> "ScannedTable":
        """Return the table with only the columns that today's files have."""
        today = [name for name in self.columns if name not in self.earlier_fields]
        return replace(
            self,
            columns={name: self.columns[name] for name in today},
            chosen_formats={name: self.chosen_formats[name] for name in today},
            earlier_fields=frozenset(),
        )

    def batches(self) -> list[Batch]:
        """Return the splits as the workers read them."""
        return list(batch_splits(self.splits))


class _OpenTask(NamedTuple):
    """Represents a file for a worker to cut into chunks.

    A relative path starts at `working_directory`.
    """

    file: Path
    options: ReadOptions
    working_directory: Path
    scratch_prefix: Path


def scan_sources(
    sources: Mapping[str, Source],
    files: Mapping[str, SourceFiles],
    streams: Mapping[str, list[Chunk]],
    workers: Workers,
    scratch: Path,
    earlier_formats: Mapping[str, FormatsByColumn] = {},
) -> dict[str, ScannedTable]:
    """Scan each source, which has either files or the chunks of a stream.

    What earlier loads found in a source counts as if their files were read again.
    """
    splits = _make_splits(sources, files, streams, workers, scratch)
    for notice in dict.fromkeys(notice for split in splits for notice in split.chunk.notices):
        workers.progress.notify(notice)
    scans_by_source = defaultdict(list)
    scans_by_batch = workers.map("scan", scan_batch, list(batch_splits(splits)))
    for split, scan in zip(splits, chain.from_iterable(scans_by_batch), strict=True):
        scans_by_source[split.source.name].append((split, scan))
    return {
        name: _infer_table(source, scans_by_source[name], earlier_formats.get(name, {}))
        for name, source in sources.items()
    }


def _make_splits(
    sources: Mapping[str, Source],
    files: Mapping[str, SourceFiles],
    streams: Mapping[str, list[Chunk]],
    workers: Workers,
    scratch: Path,
) -> list[Split]:
    """Return the splits of all sources. Sources that read a file alike share its chunks."""
    reads = dict.fromkeys(
        (file, sources[name].read_options) for name in files for file in files[name]
    )
    tasks = [
        _OpenTask(file, options, Path.cwd(), scratch / f"file-{number}")
        for number, (file, options) in enumerate(reads)
    ]
    results = workers.map("open", _open_file, tasks, [task.file.name for task in tasks])
    chunks_by_read = dict(zip(reads, results, strict=True))
    splits: list[Split] = []
    for name, source in sources.items():
        source_splits = [Split(source, chunk) for chunk in streams.get(name, ())]
        for file, partitions in files.get(name, {}).items():
            file_chunks = chunks_by_read[file, source.read_options]
            source_splits += (Split(source, chunk, partitions) for chunk in file_chunks)
        _check_min_rows(source, sum(split.chunk.rows for split in source_splits))
        splits += source_splits
    return splits


def _check_min_rows(source: Source, rows: int) -> None:
    if source.min_rows and rows < source.min_rows:
        raise MappingError(
            (*source.location, "min_rows"),
            f"{source.name} has too few rows that can be read: {rows:,}, and `min_rows` is "
            f"{source.min_rows:,}",
        )


def _open_file(task: _OpenTask) -> list[Chunk]:
    """Cut a file into chunks, in a worker. The chunks name the file as the user does."""
    # A cluster's worker has a working directory of its own.
    is_local = task.working_directory == Path.cwd()
    path = task.file if is_local else task.working_directory / task.file
    file_chunks = readers.make_chunks(path, task.options, task.scratch_prefix)
    return [replace(chunk, file=task.file) for chunk in file_chunks]


def _infer_table(
    source: Source, scans: list[tuple[Split, SplitScan]], earlier: FormatsByColumn
) -> ScannedTable:
    """Choose the type of each of a source's columns from the scans of its splits."""
    splits, scans_by_file = _merge_by_file(scans, earlier)
    scans_by_column = _group_by_column(scans_by_file, splits)
    earlier_fields = []
    if all(split.is_json for split in splits):
        # A field that only earlier loads had is now empty, as it would be in one load.
        earlier_fields = [name for name in earlier if name not in scans_by_column]
    for name in earlier_fields:
        scans_by_column[name] = {splits[0].chunk.file: ColumnScan(pl.Null)}
    _check_option_columns(source, list(scans_by_column))
    clues_by_file = _clues_by_file(source, scans_by_file, splits)
    earlier_clues = (observation.clues for chosen in earlier.values() for observation in chosen)
    source_clues = frozenset[str]().union(*clues_by_file.values(), *earlier_clues)
    declared_types = option_by_column(source.types, scans_by_column)

    columns = {}
    chosen_formats = {}
    overrides_by_file: dict[Path, dict[str, str]] = defaultdict(dict)
    for name, file_scans in scans_by_column.items():
        merged = reduce(ColumnScan.merge, file_scans.values())
        observations = {
            file: Observation(scan.lossless_formats(), clues_by_file[file])
            for file, scan in file_scans.items()
            if scan.dtype != pl.Null and scan.is_from_rejected_rows == merged.is_from_rejected_rows
        }
        evidence = ColumnEvidence(
            name=name,
            dtype=merged.dtype,
            observations=tuple(dict.fromkeys(observations.values())),
            has_mixed_types=merged.has_mixed_types,
            has_invalid_rows=merged.has_invalid_rows,
            declared_type=declared_types.get(name),
        )
        column_type, chosen = choose_type(source, evidence, earlier.get(name, {}), source_clues)
        columns[name] = column_type
        chosen_formats[name] = chosen
        for file, observation in observations.items():
            file_format = chosen[observation]
            if file_format and not column_type.reads_as(file_format):
                overrides_by_file[file][name] = file_format
    splits = [
        replace(split, format_overrides=overrides_by_file[split.chunk.file]) for split in splits
    ]
    rows = [scan.rows for _, scan in scans]
    return ScannedTable(source, columns, splits, chosen_formats, rows, frozenset(earlier_fields))


def _merge_by_file(
    scans: list[tuple[Split, SplitScan]], earlier: FormatsByColumn
) -> tuple[list[Split], dict[Path, dict[str, ColumnScan]]]:
    """Merge the scans of each file's splits, and give each column the name it first had.

    The splits are returned too, with their `renames` set.
    """
    seen_columns: dict[str, list[str]] = defaultdict(list)
    for column in earlier:
        seen_columns[fold_name(name_of(column))].append(column)
    scans_by_file: dict[Path, dict[str, ColumnScan]] = defaultdict(dict)
    splits = []
    for split, split_scan in scans:
        renames = _match_renamed_columns(split_scan.columns, seen_columns)
        merged = scans_by_file[split.chunk.file]
        for column, scan in split_scan.columns.items():
            name = renames.get(column, column)
            alike = seen_columns[fold_name(name_of(name))]
            if name not in alike:
                alike.append(name)
            merged[name] = merged[name].merge(scan) if name in merged else scan
        dtypes = {renames.get(column, column): dtype for column, dtype in split_scan.dtypes.items()}
        splits.append(replace(split, renames=renames, dtypes=dtypes))
    return splits, scans_by_file


def _match_renamed_columns(
    columns: Collection[str], seen_columns: Mapping[str, list[str]]
) -> dict[str, str]:
    """Map each new column to an absent earlier one that differs only in case or spacing.

    `seen_columns` has the earlier columns by their folded names.
    """
    # Of two columns that match the same earlier one, only the last takes its name.
    new_by_earlier = {}
    for column in columns:
        alike = seen_columns.get(fold_name(name_of(column)), [])
        absent = [earlier for earlier in alike if earlier not in columns]
        if column not in alike and len(absent) == 1:
            new_by_earlier[absent[0]] = column
    return {column: match for match, column in new_by_earlier.items()}


def _group_by_column(
    scans_by_file: dict[Path, dict[str, ColumnScan]], splits: list[Split]
) -> dict[str, dict[Path, ColumnScan]]:
    """Return each column's scan in each file that has it. Raise if there are no columns."""
    scans_by_column: dict[str, dict[Path, ColumnScan]] = defaultdict(dict)
    for file, column_scans in scans_by_file.items():
        for name, scan in column_scans.items():
            scans_by_column[name][file] = scan
    if not scans_by_column:
        raise _no_columns_error(splits)
    return scans_by_column


def _clues_by_file(
    source: Source, scans_by_file: dict[Path, dict[str, ColumnScan]], splits: list[Split]
) -> dict[Path, frozenset[str]]:
    """Return each file's clues to its date order and its decimal mark."""
    separators = {split.chunk.file: split.chunk.separator for split in splits}
    clues = {}
    for file, column_scans in scans_by_file.items():
        formats = (scan.formats for scan in column_scans.values() if not scan.is_from_rejected_rows)
        clues[file] = collect_clues(source, formats, separators[file])
    return clues


def _check_option_columns(source: Source, columns: list[str]) -> None:
    """Raise if `types`, `split` or `explode` names a column that the source does not have."""
    options = {"types": source.types, "split": source.list_separators, "explode": source.explode}
    for option, names in options.items():
        for name in names:
            is_record = option == "explode" and has_nested_columns(name, columns)
            if not (find_column(name, columns) or is_record):
                hint = suggest_name(name, map(name_of, columns))
                raise MappingError(
                    (*source.location, option, name), f"{source.name} has no column {name}. {hint}"
                )


def _no_columns_error(splits: list[Split]) -> BadFileError:
    for split in splits:
        if split.chunk.malformed:
            line, reason, _ = pl.read_parquet(split.chunk.malformed, glob=False).row(0)
            return BadFileError(
                split.chunk.file, f"has no row that can be read: at line {line:,}, {reason}"
            )
    return BadFileError(splits[0].chunk.file, "has no columns")
