"""Find the tables in the files and folders that a user names, and describe each as a source.

Several files are one table if they differ only by a *counter*, which is a number or a date at the
end of their names, or if they are all of a subfolder and have the same columns.
"""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from typing import Any

from cormel_import.errors import CormelError
from cormel_import.files import Paths
from cormel_import.files.input_paths import (
    JSON_EXTENSIONS,
    as_paths,
    extension_of,
    is_bookkeeping,
    require_regular_file,
)
from cormel_import.files.lakes import lake_format, refuse_lake_tables
from cormel_import.files.s3.mirror import download, exists, list_folder, local_path, match_in_mirror
from cormel_import.files.s3.urls import is_s3_url
from cormel_import.formats.lakes.table import find_lake_table
from cormel_import.formats.tabular import readers, workbooks
from cormel_import.formats.tabular.chunks import ReadOptions, SettingNeededError, fold_name
from cormel_import.formats.tabular.declared_keys import DeclaredKeys
from cormel_import.formats.tabular.sqlite.catalog import declared_keys
from cormel_import.progress import Progress
from cormel_import.sources.tables.draft import import_folders, importer_headers
from cormel_import.sources.tables.draft.database_tables import add_database, names_database
from cormel_import.sources.tables.draft.discovered_tables import DiscoveredTables, relative_path
from cormel_import.sources.tables.draft.importer_headers import ITEM_SEPARATOR
from cormel_import.sources.tables.inference.source_files import list_table_files
from cormel_import.sources.tables.source import check_frames

_COUNTER = re.compile(r"[-_. ]*[0-9][-_.0-9T]*$|(?<=^part)-[0-9]{5}.*")
_MULTI_TABLE_FORMATS = ("sqlite", "excel")


@dataclass
class _FileGroup:
    """Holds the files of a folder that are one table.

    `base_names` has their names without counters.
    """

    columns: set[str]
    base_names: set[str] = field(default_factory=set)
    paths: list[Path] = field(default_factory=list)


def discover_tables(
    data: Paths | Mapping[str, Any],
    mapping_folder: Path,
    encoding: str | None,
    table_patterns: Sequence[str],
    progress: Progress,
) -> DiscoveredTables:
    """Find the tables in paths and databases, or in a dictionary of frames.

    `encoding` is for every text file, and `table_patterns` for every database.
    """
    if isinstance(data, Mapping):
        check_frames(data)
        return DiscoveredTables({name: {} for name in data}, dict(data))
    tables = DiscoveredTables(encoding=encoding)
    arguments = [data] if isinstance(data, str | os.PathLike) else list(data)
    for argument in filter(names_database, arguments):
        add_database(tables, os.fspath(argument), table_patterns, mapping_folder, progress)
    if table_patterns and not tables.databases:
        raise CormelError("--table goes with the URL of a database.")
    # Files that the user names, and those directly in a folder that the user names.
    top_level_files: list[Path] = []
    named_files = []
    for path in as_paths(filterfalse(names_database, arguments)):
        if not exists(path):
            raise CormelError(f"{path} does not exist.")
        if lake := find_lake_table(path):
            tables.add_lake(lake, mapping_folder)
            continue
        if not path.is_dir():
            named_files.append(require_regular_file(path))
            top_level_files.append(named_files[-1])
            continue
        all_files = _list_tables(path)
        files = _add_import_groups(tables, path, all_files, mapping_folder)
        is_partitioned = any(file.parent != path for file in files)
        if is_partitioned:
            _add_folder(tables, path, files, mapping_folder, files == all_files)
        else:
            top_level_files += files
        for subfolder, subfolder_files in _walk_subfolders(path, all_files):
            if lake := find_lake_table(subfolder):
                tables.add_lake(lake, mapping_folder)
                continue
            others = _add_import_groups(tables, subfolder, subfolder_files, mapping_folder)
            _add_folder(tables, subfolder, others, mapping_folder, others == subfolder_files)
    top_level_files = list(dict.fromkeys(top_level_files))
    tables.paths.extend(top_level_files)
    # Listing a folder has checked it already.
    refuse_lake_tables(file.parent for file in named_files)
    download(named_files)
    for name, group in _group_top_level_files(tables, top_level_files):
        _add_files(tables, name, group, mapping_folder)
    if not tables.options and tables.paths:
        raise CormelError(f"{tables.paths[0]} has no table with any values.")
    if not tables.options:
        raise CormelError(
            f"The input has no table: no file ends in {', '.join(readers.TABLE_EXTENSIONS)}."
        )
    return tables


def _list_tables(folder: Path) -> list[Path]:
    files = list_table_files(folder, notices=[])
    return [file for file in files if not file.name.endswith(".schema.json")]


def _walk_subfolders(folder: Path, files: list[Path]) -> Iterator[tuple[Path, list[Path]]]:
    """Yield the folders below this one, at any depth, each with its files.

    `files` are this folder's own. Its partitions are skipped, as is what lies below a link. A
    lake table is yielded without its files and subfolders.
    """
    already_listed = {file.relative_to(folder).parts[0] for file in files}
    for entry in list_folder(folder):
        is_hidden = entry.name.startswith(".") or is_bookkeeping(entry.name)
        if entry.is_dir() and not is_hidden and entry.name not in already_listed:
            if lake_format(entry):
                yield entry, []
                continue
            entry_files = _list_tables(entry)
            yield entry, entry_files
            if not entry.is_symlink():
                yield from _walk_subfolders(entry, entry_files)


def _add_import_groups(
    tables: DiscoveredTables, folder: Path, files: list[Path], mapping_folder: Path
) -> list[Path]:
    """Add the tables that a folder has for neo4j-admin, and return its other files."""
    groups = import_folders.find_groups(folder, files, tables.encoding)
    for group in groups:
        header = _column_names(tables, group.header)
        parts: list[dict[str, Any]] = []
        if import_folders.has_rows(group.header, tables.encoding):
            parts.append({"path": relative_path(group.header, mapping_folder)})
        if group.data:
            path = _path_option(group.data, mapping_folder)
            parts.append({"path": path, "header": False, "columns": header})
        for options in parts:
            if tables.encoding:
                options["encoding"] = tables.encoding
            name = _add_single_table(tables, group.name, options, header, group.array_delimiter)
            tables.declared_names[name] = group.declared_names
        tables.paths.extend([group.header, *group.data])
    if any(group.declared_names for group in groups) and (folder / "manifest.json") in files:
        # `build-csv` writes it beside the CSVs.
        tables.paths.append(folder / "manifest.json")
    taken = set(tables.paths) if groups or tables.declared_names else set()
    return [file for file in files if file not in taken]


def _add_folder(
    tables: DiscoveredTables, folder: Path, files: list[Path], mapping_folder: Path, is_whole: bool
) -> None:
    """Add a folder as one table, or as several if its files differ in name and in columns.

    `is_whole` says that the folder has no files of tables besides these.
    """
    tables.paths.extend(files)
    groups = _group_folder_files(tables, files)
    folder_name = folder.resolve().name
    if is_whole and len(groups) == 1 and (len(files) > 1 or not _has_several_tables(files[0])):
        _add_files(tables, folder_name, files, mapping_folder, whole_folder=folder)
        return
    base_names = Counter(_base_name(group.paths[0]) for group in groups)
    for group in groups:
        is_single = len(group.paths) == 1
        name = (
            _name_of_lone_file(group.paths[0], base_names)
            if is_single
            else min(group.base_names) or folder_name
        )
        _add_files(tables, name, group.paths, mapping_folder)


def _group_folder_files(tables: DiscoveredTables, files: list[Path]) -> list[_FileGroup]:
    """Group the files that have the same base name, or else similar columns."""
    groups: list[_FileGroup] = []
    for file in files:
        base_name = _base_name(file)
        group = next((other for other in groups if base_name in other.base_names), None)
        if group is None:
            header = [] if _has_several_tables(file) else _column_names(tables, file)
            columns = set(map(fold_name, header))
            similar = (other for other in groups if _are_similar(file, columns, other.columns))
            group = next(similar, None)
            if group is None:
                group = _FileGroup(columns)
                groups.append(group)
            group.base_names.add(base_name)
        group.paths.append(file)
    return [part for group in groups for part in _split_by_name(group)] if groups[1:] else groups


def _split_by_name(group: _FileGroup) -> list[_FileGroup]:
    """Split a group of a folder that has several tables, where like columns prove little.

    Names with digits are those of parts, as are the names of files in different partitions.
    """
    has_partitions = len({path.parent for path in group.paths}) > 1
    if has_partitions or re.search("[0-9]", "".join(group.base_names)):
        return [group]
    return [
        _FileGroup(
            group.columns, {name}, [path for path in group.paths if _base_name(path) == name]
        )
        for name in sorted(group.base_names)
    ]


def _are_similar(file: Path, columns: set[str], other_columns: set[str]) -> bool:
    # Records in JSON often omit fields, so half of them in common is enough.
    if extension_of(file) in JSON_EXTENSIONS:
        return 2 * len(columns & other_columns) >= len(columns | other_columns)
    return bool(columns) and columns == other_columns


def _has_several_tables(path: Path) -> bool:
    """Return True for a file of a format that can hold several tables."""
    return readers.detect_format(path, ReadOptions()) in _MULTI_TABLE_FORMATS


def _column_names(tables: DiscoveredTables, path: Path) -> list[str]:
    """Return the names of the columns of a file that holds one table."""
    try:
        return readers.sample_columns(path, tables.read_options)
    except SettingNeededError as error:
        return list(error.setting["columns"])


def _group_top_level_files(
    tables: DiscoveredTables, paths: list[Path]
) -> Iterator[tuple[str, list[Path]]]:
    """Yield each table's name and files, which have one folder, base name and set of columns."""
    groups = defaultdict(list)
    for path in paths:
        file_format = readers.detect_format(path, ReadOptions())
        contents: Path | frozenset[str]
        if file_format in _MULTI_TABLE_FORMATS:
            # Such a file is never grouped with another.
            contents = path
        else:
            contents = frozenset(() if file_format == "json" else _column_names(tables, path))
        groups[path.parent, _base_name(path), contents].append(path)
    base_names = Counter(base_name for _, base_name, _ in groups)
    for (parent, base_name, _), group in groups.items():
        first_name = _name_without_endings(group[0])
        if not base_name or first_name.startswith("part-0"):
            yield parent.resolve().name, group
        else:
            yield base_name if len(group) > 1 else _name_of_lone_file(group[0], base_names), group


def _name_of_lone_file(path: Path, base_names: Counter[str]) -> str:
    """Name the table of one file. `person_0_0` is `person`, unless that is another table's too."""
    name = _name_without_endings(path)
    base_name = _base_name(path)
    has_separate_counter = name.removeprefix(base_name)[:1] in ("-", "_", ".", " ")
    return base_name if base_name and has_separate_counter and base_names[base_name] == 1 else name


def _add_files(
    tables: DiscoveredTables,
    name: str,
    files: list[Path],
    mapping_folder: Path,
    whole_folder: Path | None = None,
) -> None:
    """Add the table, or the tables, of these files. `whole_folder` is one that has just them."""
    options: dict[str, Any] = {
        "path": _path_option([whole_folder] if whole_folder else files, mapping_folder)
    }
    first_file = files[0]
    file_format = readers.detect_format(first_file, ReadOptions())
    with readers.reporting_read_errors(first_file, file_format):
        if file_format == "sqlite":
            _add_sqlite_tables(tables, first_file, options)
        elif file_format == "excel":
            sheets = workbooks.filled_sheets(first_file)
            for sheet in sheets:
                tables.add_source(sheet if len(sheets) > 1 else name, options | {"sheet": sheet})
        else:
            if tables.encoding and file_format in ("csv", "json"):
                options["encoding"] = tables.encoding
            header = _column_names(tables, first_file) if file_format == "csv" else []
            _add_single_table(tables, name, options, header)


def _add_sqlite_tables(tables: DiscoveredTables, file: Path, options: dict[str, Any]) -> None:
    """Add every table of an SQLite file, with its declared keys."""
    keys_by_table = declared_keys(file)
    names = {table: tables.add_source(table, options | {"table": table}) for table in keys_by_table}
    tables.add_declared_keys(keys_by_table, names)


def _add_single_table(
    tables: DiscoveredTables,
    name: str,
    options: dict[str, Any],
    header: list[str],
    array_delimiter: str = ITEM_SEPARATOR,
) -> str:
    """Add a table, with what its CSV header shows or declares, and return its name."""
    starts_with_number = header and re.fullmatch(r"-?[0-9.]+", header[0])
    if starts_with_number:
        options["header"] = False
    name = tables.add_source(
        name, options | importer_headers.source_options(header, array_delimiter)
    )
    tables.array_delimiters[name] = array_delimiter
    if id_field := importer_headers.find_field(header, "id"):
        tables.declared_keys[name] = DeclaredKeys([id_field.column], [])
    return name


def _path_option(paths: list[Path], mapping_folder: Path) -> str | list[str]:
    relative = [relative_path(path, mapping_folder) for path in paths]
    if len(relative) == 1:
        return relative[0]
    return _glob_pattern(relative, mapping_folder) or relative


def _glob_pattern(paths: list[str], mapping_folder: Path) -> str | None:
    """Return a pattern that matches exactly these files now, and so will match later ones too."""
    first = Path(paths[0])
    ending = glob.escape(first.name.removeprefix(_name_without_endings(first)))
    prefix = re.sub(r"[0-9][-_.0-9T]*$", "", os.path.commonprefix(paths))  # noqa: RUF071
    by_prefix = f"{glob.escape(prefix)}*{ending}"
    common_folder = os.path.commonpath([Path(path).parent for path in paths])
    by_name = Path(glob.escape(common_folder), "**", f"{glob.escape(_base_name(first))}*{ending}")
    # `Path` leaves only one of a URL's two slashes.
    for pattern in (by_prefix, re.sub("^s3:/", "s3://", str(by_name))):
        if sorted(_match_pattern(pattern, mapping_folder)) == sorted(paths):
            return pattern
    return None


def _match_pattern(pattern: str, mapping_folder: Path) -> list[str]:
    if is_s3_url(pattern):
        matches = match_in_mirror(local_path(pattern))
        return [relative_path(match, mapping_folder) for match in matches]
    return glob.glob(pattern, root_dir=mapping_folder, recursive=True)  # noqa: PTH207


def _name_without_endings(path: Path) -> str:
    return re.sub(r"(\.[A-Za-z][A-Za-z0-9]*)+$", "", path.name) or path.name


def _base_name(path: Path) -> str:
    """Return a file's name without its endings and its counter."""
    return _COUNTER.sub("", _name_without_endings(path))
