"""Find the tables in the files and folders that a user names, and describe each as a source.

Several files are one table if they differ only by a *counter*, which is a number or a date at the
end of their names, or if they share a subfolder and have the same columns.
"""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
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
from cormel_import.files.lakes import refuse_lake_tables
from cormel_import.formats.tabular import readers, workbooks
from cormel_import.formats.tabular.chunks import ReadOptions, SettingNeededError, fold_name
from cormel_import.formats.tabular.sqlite.catalog import DeclaredKeys, declared_keys
from cormel_import.sources.tables.draft import importer_headers
from cormel_import.sources.tables.inference.source_files import list_table_files
from cormel_import.sources.tables.mapping.parser import parse_source
from cormel_import.sources.tables.source import check_frames

_COUNTER = re.compile(r"[-_. ]*[0-9][-_.0-9T]*$|(?<=^part)-[0-9]{5}.*")
_MULTI_TABLE_FORMATS = ("sqlite", "excel")


@dataclass(frozen=True)
class DiscoveredTables:
    """Holds the tables that have been found so far, by their names as sources."""

    # Each source's options as a mapping gives them, with paths relative to the mapping's folder.
    options: dict[str, dict[str, Any]] = field(default_factory=dict)
    frames: dict[str, Any] = field(default_factory=dict)
    # The keys that SQLite files and importer headers declare. Foreign keys name sources.
    declared_keys: dict[str, DeclaredKeys] = field(default_factory=dict)
    # Every file that was looked at.
    paths: list[Path] = field(default_factory=list)
    encoding: str | None = None

    @property
    def read_options(self) -> ReadOptions:
        """Return how a file is read before anything is known of it."""
        return parse_source("", {"encoding": self.encoding or "utf-8"}).read_options

    def add_source(self, name: str, options: dict[str, Any]) -> str:
        """Add a source and return its name, which gets a number if it is taken."""
        base_name = name or "table"
        unique_name = base_name
        number = 1
        while unique_name in self.options:
            number += 1
            unique_name = f"{base_name}_{number}"
        self.options[unique_name] = options
        return unique_name


@dataclass
class _FileGroup:
    """Holds the files of a folder that are one table.

    `base_names` has their names without counters.
    """

    columns: set[str]
    base_names: set[str] = field(default_factory=set)
    paths: list[Path] = field(default_factory=list)


def discover_tables(
    data: Paths | Mapping[str, Any], mapping_folder: Path, encoding: str | None = None
) -> DiscoveredTables:
    """Find the tables in paths, or in a dictionary of frames. `encoding` is for every text file."""
    if isinstance(data, Mapping):
        check_frames(data)
        return DiscoveredTables({name: {} for name in data}, dict(data))
    tables = DiscoveredTables(encoding=encoding)
    # Files that the user names, and those directly in a folder that the user names.
    top_level_files: list[Path] = []
    named_files = []
    for path in as_paths(data):
        if not path.exists():
            raise CormelError(f"{path} does not exist.")
        if not path.is_dir():
            named_files.append(require_regular_file(path))
            top_level_files.append(named_files[-1])
            continue
        files = _list_tables(path)
        is_partitioned = any(file.parent != path for file in files)
        if is_partitioned:
            _add_folder(tables, path, files, mapping_folder)
        else:
            top_level_files += files
        for subfolder, subfolder_files in _walk_subfolders(path, files):
            _add_folder(tables, subfolder, subfolder_files, mapping_folder)
    top_level_files = list(dict.fromkeys(top_level_files))
    tables.paths.extend(top_level_files)
    # Listing a folder has checked it already.
    refuse_lake_tables(file.parent for file in named_files)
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

    `files` are this folder's own. Its partitions are skipped, as is what lies below a link.
    """
    already_listed = {file.relative_to(folder).parts[0] for file in files}
    for entry in sorted(folder.iterdir()):
        is_hidden = entry.name.startswith(".") or is_bookkeeping(entry.name)
        if entry.is_dir() and not is_hidden and entry.name not in already_listed:
            entry_files = _list_tables(entry)
            yield entry, entry_files
            if not entry.is_symlink():
                yield from _walk_subfolders(entry, entry_files)


def _add_folder(
    tables: DiscoveredTables, folder: Path, files: list[Path], mapping_folder: Path
) -> None:
    """Add a folder as one table, or as several if its files differ in name and in columns."""
    tables.paths.extend(files)
    groups = _group_folder_files(tables, files)
    folder_name = folder.resolve().name
    if len(groups) == 1 and (len(files) > 1 or not _has_several_tables(files[0])):
        _add_files(tables, folder_name, files, mapping_folder, whole_folder=folder)
        return
    for group in groups:
        is_single = len(group.paths) == 1
        name = (
            _name_without_endings(group.paths[0])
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
    return groups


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
    for (parent, base_name, _), group in groups.items():
        first_name = _name_without_endings(group[0])
        if not base_name or first_name.startswith("part-0"):
            yield parent.resolve().name, group
        else:
            yield base_name if len(group) > 1 else first_name, group


def _add_files(
    tables: DiscoveredTables,
    name: str,
    files: list[Path],
    mapping_folder: Path,
    whole_folder: Path | None = None,
) -> None:
    """Add the table, or the tables, of these files. `whole_folder` is one that has just them."""
    paths = [_relative_path(file, mapping_folder) for file in files]
    options: dict[str, Any]
    if whole_folder:
        options = {"path": _relative_path(whole_folder, mapping_folder)}
    elif len(paths) == 1:
        options = {"path": paths[0]}
    else:
        options = {"path": _glob_pattern(paths, mapping_folder) or paths}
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
    # SQLite ignores case in the names of tables.
    source_names = {
        table.casefold(): tables.add_source(table, options | {"table": table})
        for table in keys_by_table
    }
    for table, keys in keys_by_table.items():
        foreign_keys = [
            foreign_key._replace(target=source_names[foreign_key.target.casefold()])
            for foreign_key in keys.foreign_keys
            if foreign_key.target.casefold() in source_names
        ]
        source_name = source_names[table.casefold()]
        tables.declared_keys[source_name] = DeclaredKeys(keys.primary_key, foreign_keys)


def _add_single_table(
    tables: DiscoveredTables, name: str, options: dict[str, Any], header: list[str]
) -> None:
    """Add a table, with what its CSV header shows or declares, if it has one."""
    starts_with_number = header and re.fullmatch(r"-?[0-9.]+", header[0])
    if starts_with_number:
        options["header"] = False
    name = tables.add_source(name, options | importer_headers.source_options(header))
    if id_field := importer_headers.find_field(header, "id"):
        tables.declared_keys[name] = DeclaredKeys([id_field.column], [])


def _glob_pattern(paths: list[str], mapping_folder: Path) -> str | None:
    """Return a pattern that matches exactly these files now, and so will match later ones too."""
    first = Path(paths[0])
    ending = glob.escape(first.name.removeprefix(_name_without_endings(first)))
    prefix = re.sub(r"[0-9][-_.0-9T]*$", "", os.path.commonprefix(paths))  # noqa: RUF071
    by_prefix = f"{glob.escape(prefix)}*{ending}"
    common_folder = os.path.commonpath([Path(path).parent for path in paths])
    by_name = Path(glob.escape(common_folder), "**", f"{glob.escape(_base_name(first))}*{ending}")
    for pattern in (by_prefix, str(by_name)):
        matches = glob.glob(pattern, root_dir=mapping_folder, recursive=True)  # noqa: PTH207
        if sorted(matches) == sorted(paths):
            return pattern
    return None


def _name_without_endings(path: Path) -> str:
    return re.sub(r"(\.[A-Za-z][A-Za-z0-9]*)+$", "", path.name) or path.name


def _base_name(path: Path) -> str:
    """Return a file's name without its endings and its counter."""
    return _COUNTER.sub("", _name_without_endings(path))


def _relative_path(path: Path, mapping_folder: Path) -> str:
    """Return a path as the mapping should have it: relative, unless that leads far upwards."""
    relative = os.path.relpath(path.parent.resolve() / path.name, mapping_folder.resolve())
    if relative.startswith("../../"):
        return str(path.absolute())
    # A leading tilde would be taken for a home folder.
    return re.sub("^~", "./~", relative)
