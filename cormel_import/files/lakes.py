"""Refuse Delta, Iceberg and Hudi tables, whose data files are meaningless without their logs."""

import os
from collections.abc import Iterable
from pathlib import Path

from cormel_import.errors import BadFileError


def refuse_lake_tables(folders: Iterable[Path]) -> None:
    """Raise if one of the folders is a lake table, or lies within one."""
    checked: set[Path] = set()
    for folder in set(folders):
        resolved = folder.resolve()
        for candidate in {resolved, *resolved.parents} - checked:
            checked.add(candidate)
            if kind := _lake_table_kind(candidate):
                is_under_cwd = candidate.is_relative_to(Path.cwd()) and candidate != Path.cwd()
                raise BadFileError(
                    candidate.relative_to(Path.cwd()) if is_under_cwd else candidate,
                    f"is {kind}, which cannot be read yet: its files also hold rows that were "
                    "deleted or changed. Export its current rows to Parquet, and name those",
                )


def _lake_table_kind(folder: Path) -> str | None:
    """Name the kind of lake table whose top folder this is, or return None.

    Several callers check the same folders, which may be large. So this looks up three names, and
    never lists the folder.
    """
    if os.path.lexists(folder / "_delta_log"):
        return "a Delta table"
    if os.path.lexists(folder / ".hoodie"):
        return "a Hudi table"
    try:
        has_iceberg_metadata = any((folder / "metadata").glob("*.metadata.json*"))
    except OSError:
        # A folder above the input need not be readable.
        return None
    return "an Iceberg table" if has_iceberg_metadata else None
