"""Read a Delta table with deltalake, whose query engine applies deletion vectors and renames."""

from typing import Any

from deltalake import DeltaTable

from cormel_import.files.s3.urls import shown_path
from cormel_import.formats.lakes.table import LakeTable, NoSuchVersionError, Snapshot

_SCAN_SETTINGS: dict[str, Any] = {
    # One partition gives the rows in the same order every time, and holds only a batch of them.
    "datafusion.execution.target_partitions": 1,
    "datafusion.execution.batch_size": 1 << 16,
}


def open_snapshot(lake: LakeTable, version: str | None) -> Snapshot:
    """Return the table at a version, or at its latest."""
    location = shown_path(lake.path.resolve())
    options = lake.access.object_store_options() if lake.access else None
    table = DeltaTable(location, storage_options=options)
    if version is not None:
        latest = table.version()
        if not (version.isdecimal() and int(version) <= latest):
            raise NoSuchVersionError(
                f"{lake.path} has no version {version}. Its latest is {latest}"
            )
        table.load_as_version(int(version))
    return Snapshot(
        name=f"version {table.version()}",
        columns=[column.name for column in table.schema().fields],
        scan=lambda columns: table.scan(columns, session_config=_SCAN_SETTINGS),
    )
