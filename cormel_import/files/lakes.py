"""Recognise Delta, Iceberg and Hudi tables, whose data files are meaningless without their logs."""

import os
import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

from cormel_import.errors import BadFileError
from cormel_import.files.s3.access import AccessDeniedError
from cormel_import.files.s3.mirror import list_folder, mirror_of

_ICEBERG_METADATA = re.compile(r".*\.metadata\.json(\.gz)?")


class LakeFormat(StrEnum):
    """Names a kind of lake table, as a message does."""

    DELTA = "a Delta table"
    ICEBERG = "an Iceberg table"
    HUDI = "a Hudi table"


def refuse_lake_tables(folders: Iterable[Path]) -> None:
    """Raise if one of the folders, whose files are about to be read, is in a lake table."""
    checked: set[Path] = set()
    for folder in set(folders):
        resolved = folder.resolve()
        for candidate in {resolved, *resolved.parents} - checked:
            checked.add(candidate)
            if kind := lake_format(candidate):
                is_under_cwd = Path.cwd() in candidate.parents and not mirror_of(candidate)
                shown = candidate.relative_to(Path.cwd()) if is_under_cwd else candidate
                raise BadFileError(shown, _refusal(kind))


def lake_format(folder: Path) -> LakeFormat | None:
    """Return the kind of lake table whose top folder this is, or None.

    Several callers check the same folders, which may be large. So this looks up three names, and
    never lists the folder.
    """
    mirror = mirror_of(folder)
    has_entry = mirror.has_folder if mirror else os.path.lexists
    # A table that also has a log in a second format, for other readers, is read by its own.
    if has_entry(folder / ".hoodie"):
        return LakeFormat.HUDI
    if has_entry(folder / "_delta_log"):
        return LakeFormat.DELTA
    try:
        is_iceberg = has_entry(folder / "metadata") and iceberg_metadata_files(folder)
    except (OSError, AccessDeniedError):
        # A folder above the input need not be readable.
        return None
    return LakeFormat.ICEBERG if is_iceberg else None


def iceberg_metadata_files(table: Path) -> list[Path]:
    """Return the files that each describe one state of an Iceberg table."""
    return list(filter(is_iceberg_metadata, list_folder(table / "metadata")))


def is_iceberg_metadata(path: Path) -> bool:
    """Return True if a path is named as an Iceberg table's metadata file is."""
    is_named_so = bool(_ICEBERG_METADATA.fullmatch(path.name)) and not path.name.startswith(".")
    return is_named_so and path.parent.name == "metadata"


def _refusal(kind: LakeFormat) -> str:
    if kind == LakeFormat.HUDI:
        return (
            f"is {kind}, which cannot be read: its files also hold rows that were deleted or "
            "changed. Export its current rows to Parquet, and name those"
        )
    return (
        f"is {kind}, whose files also hold rows that were deleted or changed. The `tables` "
        "commands read it if its own folder is named. For other commands, export its current "
        "rows to Parquet, and name those"
    )
