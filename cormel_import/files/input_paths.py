"""Expand the files and folders that a user names into a list of input files.

Folders may have been written by Hadoop, Hive or Spark. Those hold *part files* (`part-00000`),
*partition folders* (`hour=09/`) and *bookkeeping files* (`_SUCCESS`), which hold no data.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cormel_import.errors import BadFileError, CormelError
from cormel_import.files import Paths
from cormel_import.files.decompression import AVRO_MAGIC
from cormel_import.files.lakes import refuse_lake_tables
from cormel_import.files.outputs import STATE_FOLDER
from cormel_import.files.s3.mirror import download, exists, file_size, list_folder, mirror_of
from cormel_import.progress import Progress

JSON_EXTENSIONS = (".json", ".jsonl", ".ndjson")

# A local file of any name is told by its first bytes. In S3, these are not worth a download.
_NEVER_DOWNLOADED = re.compile(
    r"\.(7z|bak|bz2|docx|dump|gexf|gif|graphml|html?|iso|jar|jpe?g|md|mov|mp[34]|orc|pdf|png|pptx"
    r"|rar|sql|svg|tar|tgz|xml|xz|ya?ml|zip)"
)
_PART_FILE = re.compile(
    r"(part(-[mr])?-[0-9]{5}[\w-]*|[0-9]{6}_[0-9]+(_copy_[0-9]+)?)(\.gz|\.zst)?"
)
_PARTITION_FOLDER = re.compile(r"\w[\w.-]*=.*")
# Exporters and object stores file their output by date, as `2024/01/31/` or `2024-01-31/`.
_DATE_FOLDER = re.compile(r"[0-9]{1,2}|(19|20)[0-9]{2}([-_.T:]?[0-9]{2}){0,5}Z?")
_FILE_DESCRIPTOR = re.compile(r"/dev/stdin|/(dev|proc/self)/fd/[0-9]+")
_BOOKKEEPING = re.compile(
    r"_(SUCCESS|temporary|logs|\w*metadata|(started|committed)_\w+)|\..*\.crc|.*_\$folder\$"
    r"|_fetch_(events|traces)\.json"
)


@dataclass(frozen=True)
class InputFile:
    """Holds an input file. `is_explicit` is True if the user named it, and not just its folder."""

    path: Path
    is_explicit: bool


def list_files(
    paths: Paths, notices: list[str], extensions: tuple[str, ...] | None, by_name: bool = True
) -> list[InputFile]:
    """Return each input file once, sorted by name, or else in the order given.

    A folder contributes its part files and its files with these extensions, or all its files if
    `extensions` is None. Partition folders and date folders (`2024/01/31/`) are searched too. A
    message about any other entries is appended to `notices`. Files in S3 are downloaded.
    """
    files = select_files(paths, notices, extensions, by_name)
    download(file.path for file in files)
    return files


def select_files(
    paths: Paths, notices: list[str], extensions: tuple[str, ...] | None, by_name: bool = True
) -> list[InputFile]:
    """Return what `list_files` does, but leave it to the caller to download the files in S3."""
    files_by_real_path: dict[Path, InputFile] = {}
    skipped = []
    for path in as_paths(paths):
        if not exists(path):
            raise CormelError(f"{path} does not exist.")
        if _BOOKKEEPING.fullmatch(path.name):
            continue
        if not path.is_dir():
            files_by_real_path[path.resolve()] = InputFile(
                require_regular_file(path), is_explicit=True
            )
            continue
        refuse_lake_tables([path])
        for entry in _walk(path, set()):
            if _is_input_file(entry, extensions):
                files_by_real_path.setdefault(
                    entry.resolve(), InputFile(require_regular_file(entry), is_explicit=False)
                )
            else:
                skipped.append(entry)
    refuse_lake_tables(path.parent for path in files_by_real_path if path.suffix == ".parquet")
    skipped = [path for path in skipped if path.resolve() not in files_by_real_path]
    if skipped:
        names = ", ".join(f"{path}/" if path.is_dir() else str(path) for path in skipped)
        notices.append(f"Skipped: {names}.")
    real_paths = list(files_by_real_path)
    if by_name:
        real_paths.sort(key=lambda path: (files_by_real_path[path].path.name, path))
    return [files_by_real_path[path] for path in real_paths]


def require_files(
    paths: Paths, extensions: tuple[str, ...], progress: Progress, by_name: bool = True
) -> list[Path]:
    """Return the paths from `list_files`, showing its notices, or raise if there are none."""
    notices: list[str] = []
    files = [file.path for file in list_files(paths, notices, extensions, by_name)]
    if not files:
        raise CormelError(" ".join([f"The input has no {' or '.join(extensions)} file.", *notices]))
    for notice in notices:
        progress.notify(notice)
    return files


def require_regular_file(path: Path) -> Path:
    """Return the path, or raise for a pipe or a device, since inputs are opened several times.

    A descriptor such as /dev/stdin is resolved to its file, so that other processes can open it.
    """
    if _FILE_DESCRIPTOR.fullmatch(str(path)) and path.resolve().is_file():
        return path.resolve()
    if _FILE_DESCRIPTOR.fullmatch(str(path)) or (path.exists() and not path.is_file()):
        raise BadFileError(
            path,
            "is a pipe or a device, which cannot be read, since each input is read more than "
            "once. Save its content to a file, and name that",
        )
    return path


def is_date_folder(name: str) -> bool:
    """Return True if a folder is named for a date or a part of one, as `2024` and `01` are."""
    return bool(_DATE_FOLDER.fullmatch(name))


def is_bookkeeping(name: str) -> bool:
    """Return True for a name such as `_SUCCESS`, which another tool or this one leaves by data."""
    return name == STATE_FOLDER or bool(_BOOKKEEPING.fullmatch(name))


def as_paths(paths: Paths) -> list[Path]:
    """Convert one path, or an iterable of them, to a list."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def extension_of(path: Path) -> str:
    """Return the file's extension in lower case, ignoring a final `.gz` or `.zst`."""
    return Path(re.sub(r"\.(gz|zstd?)$", "", path.name.lower())).suffix


def searched_folders(folder: Path) -> Iterator[Path]:
    """Yield a folder, and each folder below it from which `list_files` would take files."""
    yield folder
    yield from filter(_is_searched, _walk(folder, set(), with_searched_folders=True))


def _walk(folder: Path, seen: set[Path], with_searched_folders: bool = False) -> Iterator[Path]:
    """Yield a folder's entries, and descend into its partition and date folders."""
    seen.add(folder.resolve())
    for entry in list_folder(folder):
        if _is_searched(entry):
            if entry.resolve() not in seen:
                if with_searched_folders:
                    yield entry
                yield from _walk(entry, seen, with_searched_folders)
        elif not is_bookkeeping(entry.name):
            yield entry


def _is_searched(entry: Path) -> bool:
    has_name = _PARTITION_FOLDER.fullmatch(entry.name) or is_date_folder(entry.name)
    return bool(has_name) and entry.is_dir()


def _is_input_file(entry: Path, extensions: tuple[str, ...] | None) -> bool:
    """Return True if an entry of a folder should be read."""
    if entry.name.startswith(".") or entry.is_dir() or entry.is_socket():
        return False
    extension = extension_of(entry)
    if extensions is None:
        if _NEVER_DOWNLOADED.fullmatch(extension) and mirror_of(entry):
            return False
        return not _PART_FILE.fullmatch(entry.name) or file_size(entry) > 0
    if extension in extensions:
        has_compression_suffix = not entry.name.lower().endswith(extension)
        if has_compression_suffix and extension in (".avro", ".zip"):
            # These formats compress themselves, so `.avro.gz` is read only if the caller asks.
            return f"{extension}.gz" in extensions
        return True
    if _PART_FILE.fullmatch(entry.name):
        # Hive leaves an empty file for a bucket without rows.
        return file_size(entry) > 0
    return not entry.suffix and ".avro" in extensions and _starts_like_avro(entry)


def _starts_like_avro(path: Path) -> bool:
    download([path])
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as stream:
        return stream.read(len(AVRO_MAGIC)) == AVRO_MAGIC
