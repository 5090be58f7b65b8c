"""The files that a source's paths mean, and the columns that their folders' names give them."""

import glob
import os
import re
from pathlib import Path
from urllib.parse import unquote

from cormel_import.files.input_paths import is_bookkeeping, is_dated, list_files, regular_file
from cormel_import.files.lakes import refuse_lake_tables
from cormel_import.files.rejects import TABLE_HEADER
from cormel_import.formats.tabular.readers import ENDINGS
from cormel_import.sources.tables.mapping.errors import Mistake, nearest
from cormel_import.sources.tables.mapping.model import Source

_REJECTS = re.compile(r"rejected-[0-9]+\.csv")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"

# For each file, the columns of the folders above it that are named as `year=2024`.
Files = dict[Path, dict[str, str | None]]


def find_files(source: Source, folder: Path, notices: list[str]) -> Files:
    """In the order of the paths, and within each by name, with numbers by their value."""
    found: Files = {}
    seen = set()
    for given in source.paths:
        base, files = _matches(source, given, folder, notices)
        refuse_lake_tables(file.parent for file in files)
        if not files:
            raise Mistake((*source.at, "path"), f"{folder / given} has no file with a table")
        # Spark and Hive leave an empty file for a part without rows.
        filled = [file for file in files if file.stat().st_size] or files
        if len(filled) < len(files):
            notices.append(f"Empty files in {folder / given}: {len(files) - len(filled):,}.")
        for file in sorted(filled, key=_natural):
            if file.resolve() not in seen:
                seen.add(file.resolve())
                found[file] = _partitions(file, base)
    return found


def tables_in(folder: Path, notices: list[str], endings: tuple[str, ...] = ENDINGS) -> list[Path]:
    """List a folder's tables. Dated subfolders beside tables of its own may be their archive."""
    listed = list_files(folder, notices, endings)
    files = [own.path for own in listed if not _is_rejects_file(own.path, notices)]
    if not any(file.parent == folder for file in files):
        return files
    tops = {file: file.relative_to(folder).parts[0] for file in files if file.parent != folder}
    archives = {file: top for file, top in tops.items() if is_dated(top)}
    if archives:
        names = ", ".join(f"{folder / top}/" for top in dict.fromkeys(archives.values()))
        notices.append(f"Passed over: {names}. To read those too, list them in `path`.")
    return [file for file in files if file not in archives]


def _matches(
    source: Source, given: str, folder: Path, notices: list[str]
) -> tuple[Path, list[Path]]:
    path = folder / os.path.expanduser(given)  # noqa: PTH111
    if path.is_dir():
        return path, tables_in(
            path, notices, (*ENDINGS, ".txt", ".dat") if source.reading.format else ENDINGS
        )
    if path.exists():
        return path.parent, [regular_file(path)]
    if not glob.has_magic(given):
        beside = [own.name for own in sorted(path.parent.glob("[!.]*"))]
        hint = nearest(path.name, beside) if beside else ""
        raise Mistake((*source.at, "path"), f"{path} does not exist. {hint}".strip())
    matches = glob.glob(os.path.expanduser(given), root_dir=folder, recursive=True)  # noqa: PTH111, PTH207
    files = [folder / name for name in matches if not any(map(is_bookkeeping, Path(name).parts))]
    files = [regular_file(file) for file in files if not file.is_dir()]
    return folder, [file for file in files if not _is_rejects_file(file, notices)]


def _is_rejects_file(path: Path, notices: list[str]) -> bool:
    """Tell whether an earlier run wrote this file, as it often does in the folder that it reads."""
    with path.open("rb") as stream:
        if stream.read(len(TABLE_HEADER)) == TABLE_HEADER:
            return True
    if _REJECTS.fullmatch(path.name):
        notices.append(f"Passed over, as it is named like a file of rejected rows: {path}.")
        return True
    return False


def _natural(path: Path) -> list[str]:
    return [re.sub(r"[0-9]+", lambda n: n[0].zfill(20), part) for part in path.parts] + [str(path)]


def _partitions(file: Path, base: Path) -> dict[str, str | None]:
    folders = (
        file.parent.relative_to(base).parts if file.is_relative_to(base) else file.parent.parts
    )
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name[1:])
    return {name: None if value == _NO_PARTITION else value for name, value in pairs}
