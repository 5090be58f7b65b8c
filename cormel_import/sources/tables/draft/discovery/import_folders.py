"""Find the tables of a folder that was made for `neo4j-admin database import`.

There, a table is a *group*: a file with the header, and any number of files without one. A file
of the importer's arguments, such as `import.args`, says which files belong together and what their
label or type is. Without one, `movies-header.csv` goes with the files whose names start `movies`.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_text
from cormel_import.files.s3.mirror import download, exists, list_folder
from cormel_import.sources.tables.draft.importer_headers import ITEM_SEPARATOR

_HEADER_WORD = re.compile(r"^headers?[-_.]|[-_.]?headers?(?=\.)", re.IGNORECASE)
_ID_FIELD = re.compile(r":(ID|START_ID)\b")
_GROUP_OPTIONS = ("--nodes", "--relationships")


@dataclass(frozen=True)
class ImportGroup:
    """Holds the files of one table."""

    name: str
    header: Path
    data: list[Path]
    # The labels, or the type, that the arguments give all its rows.
    declared_names: list[str] = field(default_factory=list)
    array_delimiter: str = ITEM_SEPARATOR


def find_groups(folder: Path, files: list[Path], encoding: str | None) -> list[ImportGroup]:
    """Return the groups among a folder's own files. Most folders have none."""
    arguments_files = [path for path in list_folder(folder) if path.name.endswith(".args")]
    download(arguments_files)
    listed = [group for path in arguments_files for group in _read_arguments(path)]
    download(file for group in listed for file in (group.header, *group.data))
    return listed or _match_by_name([file for file in files if file.parent == folder], encoding)


def has_rows(header_file: Path, encoding: str | None) -> bool:
    """Return True if a file has more than its header."""
    return len(_first_lines(header_file, encoding)) > 1


def _first_lines(path: Path, encoding: str | None) -> list[str]:
    with open_text(path, encoding) as stream:
        return list(islice(filter(str.strip, stream), 2))


def _has_importer_header(path: Path, encoding: str | None) -> bool:
    return any(map(_ID_FIELD.search, _first_lines(path, encoding)[:1]))


def _match_by_name(files: list[Path], encoding: str | None) -> list[ImportGroup]:
    """Give each file without a header to the header file with the longest name that fits."""
    groups = [
        ImportGroup(_HEADER_WORD.sub("", file.name).partition(".")[0], file, [])
        for file in files
        if _HEADER_WORD.search(file.name)
        and _has_importer_header(file, encoding)
        and not has_rows(file, encoding)
    ]
    for file in files:
        fitting = [group for group in groups if file.name.lower().startswith(group.name.lower())]
        if fitting and not _has_importer_header(file, encoding):
            max(fitting, key=lambda group: len(group.name)).data.append(file)
    return groups


def _read_arguments(path: Path) -> Iterator[ImportGroup]:
    """Yield a group for each `--nodes` and `--relationships` in a file of arguments."""
    try:
        words = iter(shlex.split(path.read_text("utf-8"), comments=True))
    except ValueError as error:
        raise BadFileError(path, f"cannot be read as the importer's arguments: {error}") from None
    values = []
    delimiter = ITEM_SEPARATOR
    for word in words:
        option, equals_sign, value = word.partition("=")
        if option in _GROUP_OPTIONS:
            values.append((option, value if equals_sign else next(words, "")))
        elif option == "--array-delimiter":
            delimiter = _parse_character(value if equals_sign else next(words, ""))
    for option, value in values:
        names, _, file_list = value.rpartition("=")
        header, *data = (file for name in file_list.split(",") for file in _expand(path, name))
        declared = names.split(":") if option == "--nodes" else [names]
        declared = [name for name in declared if name]
        name = declared[0] if declared else _HEADER_WORD.sub("", header.name).partition(".")[0]
        yield ImportGroup(name, header, data, declared, delimiter)


def _expand(arguments_file: Path, name: str) -> list[Path]:
    """Return the files that a name means. For the importer, it may be a regular expression."""
    path = arguments_file.parent / name
    if exists(path) and not path.is_dir():
        return [path]
    try:
        matches = [file for file in list_folder(path.parent) if re.fullmatch(path.name, file.name)]
    except (re.error, OSError):
        matches = []
    if not matches:
        raise BadFileError(arguments_file, f"names {name}, which does not exist")
    return sorted(matches)


def _parse_character(text: str) -> str:
    if code_point := re.fullmatch(r"U\+([0-9A-Fa-f]{4})", text):
        return chr(int(code_point[1], 16))
    return "\t" if text in ("TAB", r"\t") else text
