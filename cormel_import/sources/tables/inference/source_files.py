"""Find the files that a source's `path` means: files, folders or glob patterns.

A folder named like `year=2024` is a *partition*, and gives the files below it a column.
"""

import glob
import os
import posixpath
import re
from pathlib import Path
from urllib.parse import unquote

from cormel_import.errors import CormelError
from cormel_import.files.input_paths import (
    is_bookkeeping,
    is_date_folder,
    require_regular_file,
    select_files,
)
from cormel_import.files.lakes import refuse_lake_tables
from cormel_import.files.rejects import TABLE_HEADER
from cormel_import.files.s3.mirror import (
    download,
    exists,
    list_folder,
    local_path,
    match_in_mirror,
    mirror_of,
)
from cormel_import.files.s3.urls import shown_path, url_scheme
from cormel_import.formats.tabular.readers import TABLE_EXTENSIONS
from cormel_import.sources.tables.mapping.errors import MappingError, suggest_name
from cormel_import.sources.tables.mapping.model import Source

_REJECTS_FILE_NAME = re.compile(r"rejected-[0-9]+\.csv")
# What Hive and Spark write as the value of a partition of nulls.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# A folder's files with these endings are read only if the source names its format.
_GENERIC_ENDINGS = (".txt", ".dat")
_SORT_DIGITS = 20

# A source's files in reading order, each with the values of its partition columns.
SourceFiles = dict[Path, dict[str, str | None]]


def find_files(
    source: Source, mapping_folder: Path, notices: list[str], skips_empty_files: bool = True
) -> SourceFiles:
    """Return a source's files: in the order of its paths, and within each in natural order.

    Without `skips_empty_files`, a file that has no byte is an error, unless there is a `min_rows`.
    """
    source_files: SourceFiles = {}
    seen = set()
    for written in source.paths:
        base, files = _expand_path(source, written, mapping_folder, notices)
        path = locate_path(source, written, mapping_folder)
        if not files:
            raise MappingError((*source.location, "path"), f"{path} has no file with a table")
        # Spark and Hive leave an empty file for a part without rows.
        filled = [file for file in files if file.stat().st_size] or files
        if len(filled) < len(files):
            if not skips_empty_files and source.min_rows is None:
                empty = next(file for file in files if not file.stat().st_size)
                raise MappingError(
                    (*source.location, "path"),
                    f"{empty} is empty, so its export may have failed. Nothing was written. If "
                    "some of the files may be empty, give the source a `min_rows`",
                )
            notices.append(f"Empty files in {path}: {len(files) - len(filled):,}.")
        for file in sorted(filled, key=_natural_order):
            resolved = file.resolve()
            if resolved not in seen:
                seen.add(resolved)
                source_files[file] = _partition_values(file, base)
    if source.version is not None:
        raise MappingError(
            (*source.location, "version"), "`version` goes with a Delta or Iceberg table"
        )
    return source_files


def locate_path(source: Source, written: str, mapping_folder: Path) -> Path:
    """Return where one of a source's paths leads, which for a URL is into the mirror of S3."""
    expanded = os.path.expanduser(written)  # noqa: PTH111
    try:
        if url_scheme(written):
            return local_path(written)
        if mirror_of(mapping_folder) and not Path(expanded).is_absolute():
            # The mapping itself is in S3.
            url = posixpath.normpath(f"{shown_path(mapping_folder)}/{expanded}")
            return local_path(url if url.startswith("s3:/") else "s3://")
    except CormelError as error:
        raise MappingError((*source.location, "path"), str(error)) from None
    return mapping_folder / expanded


def list_table_files(
    folder: Path, notices: list[str], endings: tuple[str, ...] = TABLE_EXTENSIONS
) -> list[Path]:
    """List the files of tables in a folder and its partitions, less any files of rejected rows.

    If the folder has tables of its own, its dated subfolders are skipped: they may be an archive.
    """
    files = [entry.path for entry in select_files(folder, notices, endings)]
    top_level = _without_rejects([file for file in files if file.parent == folder], notices)
    subfolders = {
        file: file.relative_to(folder).parts[0] for file in files if file.parent != folder
    }
    archived = {
        file: subfolder
        for file, subfolder in subfolders.items()
        if top_level and is_date_folder(subfolder)
    }
    if archived:
        names = ", ".join(
            f"{folder / subfolder}/" for subfolder in dict.fromkeys(archived.values())
        )
        notices.append(f"Skipped: {names}. To read those too, list them in `path`.")
    below = _without_rejects([file for file in subfolders if file not in archived], notices)
    kept = {*top_level, *below}
    return [file for file in files if file in kept]


def _expand_path(
    source: Source, written: str, mapping_folder: Path, notices: list[str]
) -> tuple[Path, list[Path]]:
    """Return the folder below which partitions count, and the files that one path means.

    Raise if a file belongs to a Delta, Iceberg or Hudi table.
    """
    path = locate_path(source, written, mapping_folder)
    is_present = exists(path)
    if path.is_dir():
        endings = (
            (*TABLE_EXTENSIONS, *_GENERIC_ENDINGS)
            if source.read_options.format
            else TABLE_EXTENSIONS
        )
        files = list_table_files(path, notices, endings)
        refuse_lake_tables(_unchecked_folders(path, files))
        return path, files
    if is_present:
        file = require_regular_file(path)
        refuse_lake_tables([file.parent])
        download([file])
        return path.parent, [file]
    if not glob.has_magic(written):
        siblings = _sibling_names(path)
        hint = suggest_name(path.name, siblings) if siblings else ""
        raise MappingError((*source.location, "path"), f"{path} does not exist. {hint}".strip())
    if mirror := mirror_of(path):
        assert mirror.root
        is_beside_mapping = not url_scheme(written) and path.is_relative_to(mapping_folder)
        base = mapping_folder if is_beside_mapping else mirror.root
        matches = [str(match.relative_to(base)) for match in match_in_mirror(path)]
    else:
        base = mapping_folder
        pattern = os.path.expanduser(written)  # noqa: PTH111
        matches = glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207
    files = [base / match for match in matches if not any(map(is_bookkeeping, Path(match).parts))]
    files = [require_regular_file(file) for file in files if not file.is_dir()]
    refuse_lake_tables(file.parent for file in files)
    return base, _without_rejects(files, notices)


def _sibling_names(path: Path) -> list[str]:
    """Return the names beside a path that does not exist, as far as they can be listed."""
    try:
        return [entry.name for entry in list_folder(path.parent) if entry.name[0] != "."]
    except (OSError, CormelError):
        return []


def _without_rejects(files: list[Path], notices: list[str]) -> list[Path]:
    """Download these files if they are in S3, and return those that are not of rejected rows."""
    download(files)
    return [file for file in files if not _is_rejects_file(file, notices)]


def _unchecked_folders(folder: Path, files: list[Path]) -> set[Path]:
    """Return the folders of these files that `select_files` has not checked for lake tables.

    It checks the folder that it lists, and the real folder of each Parquet file.
    """
    checked = {file.parent for file in files if file.suffix == ".parquet" and not file.is_symlink()}
    return {file.parent for file in files} - checked - {folder}


def _is_rejects_file(path: Path, notices: list[str]) -> bool:
    """Return True if an earlier run wrote this file, as it often does in the folder it reads."""
    with path.open("rb") as stream:
        if stream.read(len(TABLE_HEADER)) == TABLE_HEADER:
            return True
    if _REJECTS_FILE_NAME.fullmatch(path.name):
        notices.append(f"Skipped, as it is named like a file of rejected rows: {path}.")
        return True
    return False


def _natural_order(path: Path) -> list[str]:
    """Return a sort key that compares numbers by value, so that `part-2` precedes `part-10`."""
    padded = [
        re.sub(r"[0-9]+", lambda number: number[0].zfill(_SORT_DIGITS), part) for part in path.parts
    ]
    return [*padded, str(path)]


def _partition_values(file: Path, base: Path) -> dict[str, str | None]:
    """Return the column and the value of each partition folder between `base` and a file."""
    folder = file.parent.relative_to(base) if file.is_relative_to(base) else file.parent
    values = {}
    for part in folder.parts:
        if "=" in part[1:]:
            name, value = map(unquote, part.split("=", 1))
            values[name] = None if value == _NULL_PARTITION else value
    return values
