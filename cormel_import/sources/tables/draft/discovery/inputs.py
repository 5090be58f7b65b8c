"""Find the tables in the files, folders and databases that a user names, as sources."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import Any

from cormel_import.errors import CormelError
from cormel_import.files import Paths
from cormel_import.files.input_paths import (
    as_paths,
    is_bookkeeping,
    require_regular_file,
)
from cormel_import.files.lakes import lake_format, refuse_lake_tables
from cormel_import.files.s3.mirror import download, exists, list_folder
from cormel_import.formats.lakes.table import find_lake_table
from cormel_import.formats.tabular import readers, workbooks
from cormel_import.formats.tabular.chunks import ReadOptions
from cormel_import.formats.tabular.declared_keys import DeclaredKeys
from cormel_import.formats.tabular.sqlite.catalog import declared_keys
from cormel_import.progress import Progress
from cormel_import.sources.tables.draft import importer_headers
from cormel_import.sources.tables.draft.discovery import import_folders
from cormel_import.sources.tables.draft.discovery.database_tables import (
    add_database,
    names_database,
)
from cormel_import.sources.tables.draft.discovery.discovered_tables import (
    DiscoveredTables,
    relative_path,
)
from cormel_import.sources.tables.draft.discovery.file_groups import (
    column_names,
    group_folder_files,
    group_top_level_files,
    has_several_tables,
    name_of_lone_file,
    name_without_counter,
)
from cormel_import.sources.tables.draft.discovery.path_patterns import path_option
from cormel_import.sources.tables.draft.importer_headers import ITEM_SEPARATOR
from cormel_import.sources.tables.inference.source_files import list_table_files
from cormel_import.sources.tables.source import check_frames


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
    for name, group in group_top_level_files(tables, top_level_files):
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
        header = column_names(tables, group.header)
        parts: list[dict[str, Any]] = []
        if import_folders.has_rows(group.header, tables.encoding):
            parts.append({"path": relative_path(group.header, mapping_folder)})
        if group.data:
            path = path_option(group.data, mapping_folder)
            parts.append({"path": path, "header": False, "columns": header})
        for options in parts:
            if tables.encoding:
                options["encoding"] = tables.encoding
            name = _add_single_table(tables, group.name, options, header, group.array_delimiter)
            if group.declared_names:
                tables.declared_names[name] = group.declared_names
        tables.paths.extend([group.header, *group.data])
    if any(group.declared_names for group in groups) and (folder / "manifest.json") in files:
        # `build-csv` writes it beside the CSVs.
        tables.paths.append(folder / "manifest.json")
    # A file of arguments may also name the files of subfolders.
    taken = set(tables.paths) if groups or tables.declared_names else set()
    return [file for file in files if file not in taken]


def _add_folder(
    tables: DiscoveredTables, folder: Path, files: list[Path], mapping_folder: Path, is_whole: bool
) -> None:
    """Add a folder as one table, or as several if its files differ in name and in columns.

    `is_whole` says that the folder has no files of tables besides these.
    """
    tables.paths.extend(files)
    groups = group_folder_files(tables, folder, files)
    folder_name = folder.resolve().name
    if is_whole and len(groups) == 1 and (len(files) > 1 or not has_several_tables(files[0])):
        _add_files(tables, folder_name, files, mapping_folder, whole_folder=folder)
        return
    base_names = Counter(name_without_counter(group.paths[0]) for group in groups)
    for group in groups:
        is_single = len(group.paths) == 1
        name = (
            name_of_lone_file(group.paths[0], base_names)
            if is_single
            else min(group.base_names) or folder_name
        )
        _add_files(tables, name, group.paths, mapping_folder)


def _add_files(
    tables: DiscoveredTables,
    name: str,
    files: list[Path],
    mapping_folder: Path,
    whole_folder: Path | None = None,
) -> None:
    """Add the table, or the tables, of these files. `whole_folder` is one that has just them."""
    options: dict[str, Any] = {
        "path": path_option([whole_folder] if whole_folder else files, mapping_folder)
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
            header = column_names(tables, first_file) if file_format == "csv" else []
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
        if id_field.label:
            tables.declared_names[name] = [id_field.label]
    return name
