"""Decide which files are one table, and what that table is called.

Several files are one table if they differ only by a *counter*, which is a number or a date at the
end of their names, or if they are all of a subfolder and have the same columns.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cormel_import.files.input_paths import (
    JSON_EXTENSIONS,
    extension_of,
)
from cormel_import.formats.tabular import readers
from cormel_import.formats.tabular.chunks import ReadOptions, SettingNeededError, fold_name
from cormel_import.sources.tables.draft.discovery.discovered_tables import DiscoveredTables

_COUNTER = re.compile(r"[-_. ]*[0-9][-_.0-9T]*$|(?<=^part)-[0-9]{5}.*")
_NAME_OF_PART = re.compile(
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?|(mon|tues|wednes|thurs|fri|satur|sun)day",
    re.IGNORECASE,
)
# A folder with such a name holds several tables, even if they have the same columns.
_NAMES_OF_COLLECTIONS = (
    "nodes",
    "vertices",
    "edges",
    "relationships",
    "rels",
    "tables",
    "lookup",
    "lookups",
    "dimensions",
)
_MULTI_TABLE_FORMATS = ("sqlite", "excel")


@dataclass
class _FileGroup:
    """Holds the files of a folder that are one table.

    `base_names` has their names without counters.
    """

    columns: set[str]
    base_names: set[str] = field(default_factory=set)
    paths: list[Path] = field(default_factory=list)


def group_folder_files(
    tables: DiscoveredTables, folder: Path, files: list[Path]
) -> list[_FileGroup]:
    """Group the files that have the same base name, or else similar columns."""
    groups: list[_FileGroup] = []
    for file in files:
        base_name = name_without_counter(file)
        group = next((other for other in groups if base_name in other.base_names), None)
        if group is None:
            header = [] if has_several_tables(file) else column_names(tables, file)
            columns = set(map(fold_name, header))
            similar = (other for other in groups if _are_similar(file, columns, other.columns))
            group = next(similar, None)
            if group is None:
                group = _FileGroup(columns)
                groups.append(group)
            group.base_names.add(base_name)
        group.paths.append(file)
    if len(groups) == 1 and folder.name.casefold() not in _NAMES_OF_COLLECTIONS:
        return groups
    return [part for group in groups for part in _split_by_name(group)]


def _split_by_name(group: _FileGroup) -> list[_FileGroup]:
    """Split a group of a folder that has several tables, where like columns prove little.

    Names with digits are those of parts, as are the names of files in different partitions.
    """
    has_partitions = len({path.parent for path in group.paths}) > 1
    if has_partitions or re.search("[0-9]", "".join(group.base_names)):
        return [group]
    return [
        _FileGroup(
            group.columns,
            {name},
            [path for path in group.paths if name_without_counter(path) == name],
        )
        for name in sorted(group.base_names)
    ]


def _are_similar(file: Path, columns: set[str], other_columns: set[str]) -> bool:
    # Records in JSON often omit fields, so half of them in common is enough.
    if extension_of(file) in JSON_EXTENSIONS:
        return 2 * len(columns & other_columns) >= len(columns | other_columns)
    return bool(columns) and columns == other_columns


def has_several_tables(path: Path) -> bool:
    """Return True for a file of a format that can hold several tables."""
    return readers.detect_format(path, ReadOptions()) in _MULTI_TABLE_FORMATS


def column_names(tables: DiscoveredTables, path: Path) -> list[str]:
    """Return the names of the columns of a file that holds one table."""
    try:
        return readers.sample_columns(path, tables.read_options)
    except SettingNeededError as error:
        return list(error.setting["columns"])


def group_top_level_files(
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
            contents = frozenset(() if file_format == "json" else column_names(tables, path))
        groups[path.parent, name_without_counter(path), contents].append(path)
    base_names = Counter(base_name for _, base_name, _ in groups)
    for (parent, base_name, _), group in groups.items():
        first_name = name_without_endings(group[0])
        if not base_name or first_name.startswith("part-0"):
            yield parent.resolve().name, group
        else:
            yield base_name if len(group) > 1 else name_of_lone_file(group[0], base_names), group


def name_of_lone_file(path: Path, base_names: Counter[str]) -> str:
    """Name the table of one file. `person_0_0` is `person`, unless that is another table's too."""
    name = name_without_endings(path)
    base_name = name_without_counter(path)
    has_separate_counter = name.removeprefix(base_name)[:1] in ("-", "_", ".", " ")
    return base_name if base_name and has_separate_counter and base_names[base_name] == 1 else name


def name_without_endings(path: Path) -> str:
    """Return a file's name without endings such as `.csv.gz`."""
    return re.sub(r"(\.[A-Za-z][A-Za-z0-9]*)+$", "", path.name) or path.name


def name_without_counter(path: Path) -> str:
    """Return a file's name without its endings and its counter."""
    name = _COUNTER.sub("", name_without_endings(path))
    return "" if _NAME_OF_PART.fullmatch(name) else name
