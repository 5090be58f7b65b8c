"""The files that a user means by the files and folders that they name."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cormel_import.errors import BadFileError, CormelError
from cormel_import.files import Paths
from cormel_import.files.decompression import AVRO_MAGIC
from cormel_import.files.lakes import refuse_lake_tables
from cormel_import.files.outputs import OWN_FOLDER
from cormel_import.progress import Progress

JSON_ENDINGS = (".json", ".jsonl", ".ndjson")

# What Hadoop, Hive and Spark write: parts, folders of them, and bookkeeping beside them.
_PART = re.compile(r"(part(-[mr])?-[0-9]{5}[\w-]*|[0-9]{6}_[0-9]+(_copy_[0-9]+)?)(\.gz|\.zst)?")
_PARTITION = re.compile(r"\w[\w.-]*=.*")
# Exporters and object stores file their output by date, as `2024/01/31/` or `2024-01-31/`.
_DATED = re.compile(r"[0-9]{1,2}|(19|20)[0-9]{2}([-_.T:]?[0-9]{2}){0,5}Z?")
_DESCRIPTOR = re.compile(r"/dev/stdin|/(dev|proc/self)/fd/[0-9]+")
_BOOKKEEPING = re.compile(
    r"_(SUCCESS|temporary|logs|\w*metadata|(started|committed)_\w+)|\..*\.crc|.*_\$folder\$"
)


@dataclass(frozen=True)
class Listed:
    """A file; and whether the user named it, or only its folder."""

    path: Path
    named: bool


def list_files(
    paths: Paths, notices: list[str], endings: tuple[str, ...] | None, by_name: bool = True
) -> list[Listed]:
    """Each file once, by name or else as given.

    A folder gives its files with these endings and its parts, also from partitions (`hour=09/`)
    and dated folders (`2024/01/31/`). Without endings, it gives all its files.
    """
    found: dict[Path, Listed] = {}
    passed_over = []
    for path in as_paths(paths):
        if not path.exists():
            raise CormelError(f"{path} does not exist.")
        if _BOOKKEEPING.fullmatch(path.name):
            continue
        if not path.is_dir():
            found[path.resolve()] = Listed(regular_file(path), named=True)
            continue
        refuse_lake_tables([path])
        for entry in _entries(path, set()):
            if _is_wanted(entry, endings):
                found.setdefault(entry.resolve(), Listed(regular_file(entry), named=False))
            else:
                passed_over.append(entry)
    refuse_lake_tables(path.parent for path in found if path.suffix == ".parquet")
    if left := [path for path in passed_over if path.resolve() not in found]:
        notices.append(
            f"Passed over: {', '.join(f'{p}/' if p.is_dir() else str(p) for p in left)}."
        )
    order = sorted(found, key=lambda real: (found[real].path.name, real)) if by_name else found
    return [found[real] for real in order]


def files_ending(
    paths: Paths, endings: tuple[str, ...], progress: Progress, by_name: bool = True
) -> list[Path]:
    notices: list[str] = []
    files = [listed.path for listed in list_files(paths, notices, endings, by_name)]
    if not files:
        raise CormelError(" ".join([f"The input has no {' or '.join(endings)} file.", *notices]))
    for notice in notices:
        progress.notice(notice)
    return files


def regular_file(path: Path) -> Path:
    """Refuse a pipe or a device: we open each input several times, and in several processes."""
    if _DESCRIPTOR.fullmatch(str(path)) and path.resolve().is_file():
        return path.resolve()
    if _DESCRIPTOR.fullmatch(str(path)) or (path.exists() and not path.is_file()):
        raise BadFileError(
            path,
            "is a pipe or a device, which cannot be read, since each input is read more than "
            "once. Save its content to a file, and name that",
        )
    return path


def is_dated(name: str) -> bool:
    """Tell whether a folder is named for a date or a part of one, as `2024` and `01` are."""
    return bool(_DATED.fullmatch(name))


def is_bookkeeping(name: str) -> bool:
    return name == OWN_FOLDER or bool(_BOOKKEEPING.fullmatch(name))


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(p) for p in paths]


def ending_of(path: Path) -> str:
    """In lower case, and under any `.gz` or `.zst`."""
    return Path(re.sub(r"\.(gz|zstd?)$", "", path.name.lower())).suffix


def _entries(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and (_PARTITION.fullmatch(entry.name) or is_dated(entry.name)):
            if entry.resolve() not in seen:
                yield from _entries(entry, seen)
        elif not is_bookkeeping(entry.name):
            yield entry


def _is_wanted(entry: Path, endings: tuple[str, ...] | None) -> bool:
    if entry.name.startswith(".") or entry.is_dir() or entry.is_socket():
        return False
    if endings is None:
        return not _PART.fullmatch(entry.name) or entry.stat().st_size > 0
    if (ending := ending_of(entry)) in endings:
        # These two have a packing of their own, and are read within another only if asked for.
        is_packed = not entry.name.lower().endswith(ending)
        return not is_packed or ending not in (".avro", ".zip") or f"{ending}.gz" in endings
    if _PART.fullmatch(entry.name):
        # Hive leaves an empty file for a bucket without rows.
        return entry.stat().st_size > 0
    if (
        entry.suffix
        or ".avro" not in endings
        or not entry.is_file()
        or not os.access(entry, os.R_OK)
    ):
        return False
    with entry.open("rb") as stream:
        return stream.read(len(AVRO_MAGIC)) == AVRO_MAGIC
