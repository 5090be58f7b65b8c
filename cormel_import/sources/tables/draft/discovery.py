"""The tables in the files and folders that a user names, each as a source of a mapping."""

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
    JSON_ENDINGS,
    as_paths,
    ending_of,
    is_bookkeeping,
    regular_file,
)
from cormel_import.files.lakes import refuse_lake_tables
from cormel_import.formats.tabular import readers as files
from cormel_import.formats.tabular import sqlite_tables, workbooks
from cormel_import.formats.tabular.chunks import Reading, SettingNeededError, folded
from cormel_import.formats.tabular.sqlite_tables import Declared
from cormel_import.sources.tables.draft import importer_headers
from cormel_import.sources.tables.inference.source_files import tables_in
from cormel_import.sources.tables.mapping.model import parse_source
from cormel_import.sources.tables.source import check_frames

# What tells the files of one table apart: a number or a date at the end of their names.
_COUNTER = re.compile(r"[-_. ]*[0-9][-_.0-9T]*$|(?<=^part)-[0-9]{5}.*")
_FORMATS_OF_SEVERAL_TABLES = ("sqlite", "excel")


@dataclass(frozen=True)
class Discovered:
    """`options` has each source as a mapping gives it, with paths from the mapping's folder."""

    options: dict[str, dict[str, Any]] = field(default_factory=dict)
    frames: dict[str, Any] = field(default_factory=dict)
    # For the tables of SQLite files; their foreign keys name sources.
    declared: dict[str, Declared] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    encoding: str | None = None

    @property
    def reading(self) -> Reading:
        """Return how a file is read before anything is known of it."""
        return parse_source("", {"encoding": self.encoding or "utf-8"}).reading

    def add(self, name: str, options: dict[str, Any]) -> str:
        name = name or "table"
        own = next(
            n
            for n in (f"{name}_{n}" if n > 1 else name for n in range(1, len(self.options) + 2))
            if n not in self.options
        )
        self.options[own] = options
        return own


@dataclass
class _Table:
    """The files of a folder that are one table. `names` has theirs, without the counters."""

    columns: set[str]
    names: set[str] = field(default_factory=set)
    paths: list[Path] = field(default_factory=list)


def discover(
    data: Paths | Mapping[str, Any], folder: Path, encoding: str | None = None
) -> Discovered:
    """Find the tables. `folder` is the mapping's, and `encoding` that of every text file."""
    if isinstance(data, Mapping):
        check_frames(data)
        return Discovered({name: {} for name in data}, dict(data))
    found = Discovered(encoding=encoding)
    loose: list[Path] = []
    for path in as_paths(data):
        if not path.exists():
            raise CormelError(f"{path} does not exist.")
        if not path.is_dir():
            loose.append(regular_file(path))
            continue
        within = _tables_in(path)
        if all(file.parent == path for file in within):
            loose += within
        else:
            _add_folder(found, path, within, folder)
        for subfolder, its_files in _subfolders(path, within):
            _add_folder(found, subfolder, its_files, folder)
    found.paths.extend(loose := list(dict.fromkeys(loose)))
    refuse_lake_tables(path.parent for path in loose)
    for name, group in _groups(found, loose):
        _add_files(found, name, group, folder)
    if not found.options and found.paths:
        raise CormelError(f"{found.paths[0]} has no table with any values.")
    if not found.options:
        raise CormelError(f"The input has no table: no file ends in {', '.join(files.ENDINGS)}.")
    return found


def _tables_in(folder: Path) -> list[Path]:
    return [file for file in tables_in(folder, []) if not file.name.endswith(".schema.json")]


def _subfolders(folder: Path, within: list[Path]) -> Iterator[tuple[Path, list[Path]]]:
    """Yield the folders below this one, at any depth, each with its files.

    `within` has this folder's own files. Its partitions are left out, as is what lies below a link.
    """
    taken = {file.relative_to(folder).parts[0] for file in within}
    for entry in sorted(folder.iterdir()):
        is_ours = entry.name.startswith(".") or is_bookkeeping(entry.name)
        if entry.is_dir() and not (is_ours or entry.name in taken):
            its_files = _tables_in(entry)
            yield entry, its_files
            if not entry.is_symlink():
                yield from _subfolders(entry, its_files)


def _add_folder(found: Discovered, path: Path, within: list[Path], folder: Path) -> None:
    """Add a folder as one table, or as several if its files are unlike in name and in columns."""
    found.paths.extend(within)
    tables: list[_Table] = []
    for file in within:
        name = _COUNTER.sub("", _stem(file))
        table = next((other for other in tables if name in other.names), None)
        if table is None:
            header = [] if _has_several_tables(file) else _columns(found, file)
            columns = set(map(folded, header))
            alike = (other for other in tables if _are_alike(file, columns, other.columns))
            table = next(alike, None)
            if table is None:
                table = _Table(columns)
                tables.append(table)
            table.names.add(name)
        table.paths.append(file)
    if len(tables) == 1 and (len(within) > 1 or not _has_several_tables(within[0])):
        _add_files(found, path.resolve().name, within, folder, _relative(path, folder))
        return
    for table in tables:
        is_single = len(table.paths) == 1
        name = _stem(table.paths[0]) if is_single else min(table.names) or path.resolve().name
        _add_files(found, name, table.paths, folder)


def _are_alike(file: Path, columns: set[str], others: set[str]) -> bool:
    # Records in JSON often leave fields out.
    if ending_of(file) in JSON_ENDINGS:
        return 2 * len(columns & others) >= len(columns | others)
    return bool(columns) and columns == others


def _has_several_tables(path: Path) -> bool:
    return files.format_of(path, Reading()) in _FORMATS_OF_SEVERAL_TABLES


def _columns(found: Discovered, path: Path) -> list[str]:
    """Return the names of the columns of a file that holds one table."""
    try:
        return files.first_columns(path, found.reading)
    except SettingNeededError as error:
        return list(error.setting["columns"])


def _groups(found: Discovered, paths: list[Path]) -> Iterator[tuple[str, list[Path]]]:
    """Files with the same columns, whose names differ only by a counter, are one table."""
    groups = defaultdict(list)
    for path in paths:
        form = files.format_of(path, Reading())
        columns = (
            path
            if form in _FORMATS_OF_SEVERAL_TABLES
            else frozenset(() if form == "json" else _columns(found, path))
        )
        groups[path.parent, _COUNTER.sub("", _stem(path)), columns].append(path)
    for (parent, name, _), group in groups.items():
        is_part = not name or _stem(group[0]).startswith("part-0")
        yield (
            parent.resolve().name if is_part else name if len(group) > 1 else _stem(group[0]),
            group,
        )


def _add_files(
    found: Discovered, name: str, group: list[Path], folder: Path, whole: str | None = None
) -> None:
    """Add the table, or the tables, of these files. `whole` is a path that gives just them."""
    first, paths = group[0], [_relative(path, folder) for path in group]
    options: dict[str, Any] = {
        "path": whole or (paths[0] if len(paths) == 1 else _pattern(paths, folder) or paths)
    }
    with files.blaming(first, form := files.format_of(first, Reading())):
        if form == "sqlite":
            tables = sqlite_tables.declared(first)
            names = {t.casefold(): found.add(t, options | {"table": t}) for t in tables}
            for table, own in tables.items():
                links = [
                    (a, names[b.casefold()], c)
                    for a, b, c in own.foreign_keys
                    if b.casefold() in names
                ]
                found.declared[names[table.casefold()]] = Declared(own.key, links)
        elif form == "excel":
            for sheet in (sheets := workbooks.filled_sheets(first)):
                found.add(sheet if len(sheets) > 1 else name, options | {"sheet": sheet})
        else:
            columns = _columns(found, first) if form == "csv" else []
            if found.encoding and form in ("csv", "json"):
                options["encoding"] = found.encoding
            if columns and re.fullmatch(r"-?[0-9.]+", columns[0]):
                options["header"] = False
            name = found.add(name, options | importer_headers.source_options(columns))
            if key := importer_headers.column_of_type(columns, "id"):
                found.declared[name] = Declared([key[0]], [])


def _pattern(paths: list[str], folder: Path) -> str | None:
    """One that gives just these files today, and so tomorrow's too."""
    start = re.sub(r"[0-9][-_.0-9T]*$", "", os.path.commonprefix(paths))  # noqa: RUF071
    ending = Path(paths[0]).name.removeprefix(_stem(Path(paths[0])))
    pattern = f"{glob.escape(start)}*{glob.escape(ending)}"
    name = _COUNTER.sub("", _stem(Path(paths[0])))
    top = os.path.commonpath([Path(path).parent for path in paths])
    at_any_depth = str(Path(glob.escape(top), "**", f"{glob.escape(name)}*{glob.escape(ending)}"))
    for candidate in (pattern, at_any_depth):
        if sorted(glob.glob(candidate, root_dir=folder, recursive=True)) == sorted(paths):  # noqa: PTH207
            return candidate
    return None


def _stem(path: Path) -> str:
    return re.sub(r"(\.[A-Za-z][A-Za-z0-9]*)+$", "", path.name) or path.name


def _relative(path: Path, folder: Path) -> str:
    relative = os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
    return str(path.absolute()) if relative.startswith("../../") else re.sub("^~", "./~", relative)
