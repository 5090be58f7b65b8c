"""The files that a source's paths mean, and the columns that their folders' names give them."""

import glob
import os
import re
from pathlib import Path
from urllib.parse import unquote

from cormel_import.files.listing import is_bookkeeping, list_files
from cormel_import.formats.tabular.files import ENDINGS
from cormel_import.sources.tables.mapping import Source
from cormel_import.sources.tables.mistakes import Mistake, nearest

# What a run of ours sets aside, often in the very folder that it reads.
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
    listed = list_files(folder, notices, endings)
    return [own.path for own in listed if not _REJECTS.fullmatch(own.path.name)]


def _matches(
    source: Source, given: str, folder: Path, notices: list[str]
) -> tuple[Path, list[Path]]:
    path = folder / os.path.expanduser(given)  # noqa: PTH111
    if path.is_dir():
        return path, tables_in(
            path, notices, (*ENDINGS, ".txt", ".dat") if source.reading.format else ENDINGS
        )
    if path.exists():
        return path.parent, [path]
    if not glob.has_magic(given):
        beside = [own.name for own in sorted(path.parent.glob("[!.]*"))]
        hint = nearest(path.name, beside) if beside else ""
        raise Mistake((*source.at, "path"), f"{path} does not exist. {hint}".strip())
    matches = glob.glob(os.path.expanduser(given), root_dir=folder, recursive=True)  # noqa: PTH111, PTH207
    files = [folder / name for name in matches if not any(map(is_bookkeeping, Path(name).parts))]
    return folder, [file for file in files if file.is_file() and not _REJECTS.fullmatch(file.name)]


def _natural(path: Path) -> list[str]:
    return [re.sub(r"[0-9]+", lambda n: n[0].zfill(20), part) for part in path.parts] + [str(path)]


def _partitions(file: Path, base: Path) -> dict[str, str | None]:
    folders = (
        file.parent.relative_to(base).parts if file.is_relative_to(base) else file.parent.parts
    )
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name[1:])
    return {name: None if value == _NO_PARTITION else value for name, value in pairs}
