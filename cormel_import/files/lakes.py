"""Refuse Delta, Iceberg and Hudi tables, whose data files are meaningless without their logs."""

from collections.abc import Iterable
from pathlib import Path

from cormel_import.errors import BadFileError

# What marks the top folder of each kind of table.
_MARKERS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "metadata/*.metadata.json*": "an Iceberg table",
}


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
    for marker, kind in _MARKERS.items():
        try:
            if any(folder.glob(marker)):
                return kind
        except OSError:
            # A folder above the input need not be readable.
            continue
    return None
