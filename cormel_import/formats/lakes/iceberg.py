"""Read an Iceberg table without its catalog: pyiceberg reads the metadata, and polars the rows."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFileIO, schema_to_pyarrow
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent
from pyiceberg.table import DataScan, StaticTable
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil
from pyiceberg.table.snapshots import Snapshot as IcebergSnapshot

from cormel_import.errors import BadFileError
from cormel_import.files.decompression import open_input
from cormel_import.files.lakes import iceberg_metadata_files
from cormel_import.files.s3.access import S3Access
from cormel_import.files.s3.mirror import download
from cormel_import.files.s3.urls import is_s3_url, parse_s3_url, shown_path
from cormel_import.formats.lakes.table import LakeTable, NoSuchVersionError, Snapshot

# A metadata file is named like `00012-<uuid>.metadata.json`, or like `v12.metadata.json`.
_SEQUENCE_NUMBER = re.compile(r"v?([0-9]+)(-[0-9a-f]{8}-.*|(\.gz)?\.metadata\.json.*)")
# The column of a file of position deletes that names the data file.
_DATA_FILE_FIELD_ID = 2147483546
_NAME_THE_FILE = "Let `path` name the metadata file that the table's catalog names"


def open_snapshot(lake: LakeTable, version: str | None) -> Snapshot:
    """Return the table at a snapshot id, a tag or a branch, or else at its current snapshot."""
    metadata_file = _latest_metadata_file(lake.path) if lake.path.is_dir() else lake.path
    metadata = _read_metadata(metadata_file)
    _check_location(lake, metadata_file.absolute().parents[1], metadata.location)
    table = StaticTable(
        identifier=("lake", "table"),
        metadata=metadata,
        metadata_location=shown_path(metadata_file.resolve()),
        # The table's own properties are left out: they could send the credentials elsewhere.
        io=PyArrowFileIO(_io_properties(lake.access)),
        catalog=NoopCatalog("none"),
    )
    snapshot = table.current_snapshot() if version is None else _find_snapshot(lake, table, version)
    name = f"snapshot {snapshot.snapshot_id}" if snapshot else "its empty start"
    # Without an id, the columns are today's, also if they have changed since the last write.
    snapshot_id = snapshot.snapshot_id if snapshot and version else None
    delete_files = _list_delete_files(table, snapshot) if snapshot else []
    if any(file.content == DataFileContent.EQUALITY_DELETES for file in delete_files):
        raise BadFileError(
            lake.path,
            "is an Iceberg table with equality deletes, which cannot be read. Compact it first, "
            "as Spark's rewrite_data_files does",
        )
    if any(map(_may_span_data_files, delete_files)):
        # polars would hand this table to a reader that holds all its rows at once.
        scan = table.scan(snapshot_id=snapshot_id)
        names = [column.name for column in scan.projection().fields]
        return Snapshot(name, names, partial(_read_file_by_file, scan))
    # Without this, polars warns that it lacks a plugin which only plans the scan faster.
    os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")
    options = lake.access.object_store_options() if lake.access else None
    rows = pl.scan_iceberg(table, snapshot_id=snapshot_id, storage_options=options)
    names = rows.collect_schema().names()
    return Snapshot(name, names, lambda columns: rows.select(pl.selectors.by_name(columns)))


def _read_file_by_file(scan: DataScan, columns: list[str]) -> Any:
    """Return an Arrow stream of the rows, which holds one data file in memory at a time."""
    projection = scan.projection().select(*columns)
    reader = ArrowScan(scan.table_metadata, scan.io, projection, scan.row_filter)
    batches = (batch for task in scan.plan_files() for batch in reader.to_record_batches([task]))
    schema = schema_to_pyarrow(projection)
    return pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for batch in batches))


def _latest_metadata_file(folder: Path) -> Path:
    """Return the metadata file with the highest number, unless another may be the current one."""
    files_by_number: dict[int, list[Path]] = {}
    for file in iceberg_metadata_files(folder):
        match = _SEQUENCE_NUMBER.fullmatch(file.name)
        if not match:
            raise BadFileError(
                folder, f"has {file.name}, whose name does not show its age. {_NAME_THE_FILE}"
            )
        files_by_number.setdefault(int(match[1]), []).append(file)
    latest, *rivals = files_by_number[max(files_by_number)]
    if rivals:
        raise BadFileError(
            folder,
            f"has two latest metadata files, {latest.name} and {rivals[0].name}. {_NAME_THE_FILE}",
        )
    # A table that is dropped and made again counts from 0, beside the files of the old one.
    ends = {latest, *files_by_number[min(files_by_number)]}
    download(ends)
    if len({_read_metadata(file).table_uuid for file in ends}) > 1:
        raise BadFileError(folder, f"has the metadata of several Iceberg tables. {_NAME_THE_FILE}")
    return latest


def _read_metadata(file: Path) -> TableMetadata:
    download([file])
    with open_input(file) as stream:
        return TableMetadataUtil.parse_raw(stream.read().decode())


def _check_location(lake: LakeTable, folder: Path, location: str) -> None:
    """Refuse a table that was moved or copied, since its metadata names the original's files."""
    if is_s3_url(location):
        is_in_place = str(parse_s3_url(location)) == shown_path(folder)
    else:
        path = re.sub("^file:(//)?", "", location)
        is_in_place = any(
            os.path.realpath(spelling) == str(folder.resolve())
            for spelling in (path, unquote(path))
        )
    if not is_in_place:
        raise BadFileError(
            lake.path,
            f"is an Iceberg table that was written at {location}, and its metadata names the "
            "files there. Read it at that place, or rewrite its paths with the tool that made it",
        )


def _find_snapshot(lake: LakeTable, table: StaticTable, version: str) -> IcebergSnapshot:
    snapshot = table.snapshot_by_id(int(version)) if version.isdecimal() else None
    snapshot = snapshot or table.snapshot_by_name(version)
    if snapshot is None:
        latest_ids = [str(other.snapshot_id) for other in table.snapshots()[-3:]]
        known = ", ".join([*table.refs(), *latest_ids]) or "none"
        raise NoSuchVersionError(
            f"{lake.path} has no snapshot, tag or branch {version}. Its names and latest "
            f"snapshots are: {known}"
        )
    return snapshot


def _list_delete_files(table: StaticTable, snapshot: IcebergSnapshot) -> list[DataFile]:
    return [
        entry.data_file
        for manifest in snapshot.manifests(table.io)
        if manifest.content == ManifestContent.DELETES
        for entry in manifest.fetch_manifest_entry(table.io)
    ]


def _may_span_data_files(delete_file: DataFile) -> bool:
    """Return True unless a file of position deletes is known to concern one data file."""
    first = (delete_file.lower_bounds or {}).get(_DATA_FILE_FIELD_ID)
    last = (delete_file.upper_bounds or {}).get(_DATA_FILE_FIELD_ID)
    return delete_file.file_format != FileFormat.PUFFIN and (first is None or first != last)


def _io_properties(access: S3Access | None) -> dict[str, str]:
    if access is None:
        return {}
    properties = {
        "s3.region": access.region,
        "s3.endpoint": access.endpoint,
        "s3.access-key-id": access.key_id,
        "s3.secret-access-key": access.secret,
        "s3.session-token": access.token,
        "s3.anonymous": None if access.key_id else "true",
    }
    return {name: value for name, value in properties.items() if value}
