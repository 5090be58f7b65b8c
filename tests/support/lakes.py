"""Write Delta and Iceberg tables, also with the kinds of deletion that their libraries cannot."""

import json
import struct
import uuid
import zlib
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestWriterV2,
)
from pyiceberg.typedef import Record
from pyroaring import BitMap


def people(*ids, **more):
    return pa.table({"id": pa.array(ids, pa.int64()), "x": [f"p{id}" for id in ids], **more})


def delta_with_deletion_vector(folder, features=()):
    """As Databricks writes it: of the ids 0 to 4, 1 and 3 are deleted, and `x` was once `old`."""
    folder = Path(folder)
    (folder / "_delta_log").mkdir(parents=True)
    pq.write_table(people(*range(5)).rename_columns(["col-1", "col-2"]), folder / "a.parquet")
    blob = _deletion_vector([1, 3])
    (folder / f"deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(b"\x01" + blob)

    def metadata(second_name):
        fields = [
            {
                "name": name,
                "type": kind,
                "nullable": True,
                "metadata": {
                    "delta.columnMapping.id": number,
                    "delta.columnMapping.physicalName": f"col-{number}",
                },
            }
            for number, name, kind in ((1, "id", "long"), (2, second_name, "string"))
        ]
        return {
            "id": str(uuid.UUID(int=1)),
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps({"type": "struct", "fields": fields}),
            "partitionColumns": [],
            "configuration": {
                "delta.columnMapping.mode": "name",
                "delta.columnMapping.maxColumnId": "2",
            },
        }

    names = ["deletionVectors", "columnMapping", *features]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": names, "writerFeatures": names}
    file = {"path": "a.parquet", "partitionValues": {}, "dataChange": True, "modificationTime": 0}
    file |= {"size": (folder / "a.parquet").stat().st_size, "stats": '{"numRecords": 5}'}
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    vector |= {"sizeInBytes": len(blob) - 8, "cardinality": 2}
    commits = [
        [{"protocol": protocol}, {"metaData": metadata("old")}, {"add": file}],
        [{"remove": file}, {"add": file | {"deletionVector": vector}}],
        [{"metaData": metadata("x")}],
    ]
    for version, actions in enumerate(commits):
        lines = "".join(f"{json.dumps(action)}\n" for action in actions)
        (folder / "_delta_log" / f"{version:020}.json").write_text(lines)


def iceberg_table(location, schema, **properties):
    """Make an empty table, in a catalog that the product never sees."""
    catalog = SqlCatalog("tests", uri="sqlite://", **properties)
    catalog.create_namespace("shop")
    location = location if "://" in location else Path(location).absolute().as_uri()
    return catalog.create_table("shop.table", schema, location=location)


def add_delete_file(table, content, rows, **details):
    """Commit a file of deletes, as Spark and Flink do. pyiceberg itself only rewrites data."""
    path = f"{table.location()}/data/{uuid.uuid4()}-deletes.parquet"
    with table.io.new_output(path).create() as stream:
        pq.write_table(rows, stream)
    _commit_deletes(table, path, content, FileFormat.PARQUET, len(rows), **details)


def add_deletion_vector(table, data_file, positions):
    """Commit a Puffin file, which is how Iceberg's third format deletes rows."""
    blob = _deletion_vector(positions)
    properties = {"referenced-data-file": data_file, "cardinality": str(len(positions))}
    entry = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
    entry |= {"offset": 4, "length": len(blob), "properties": properties}
    footer = json.dumps({"blobs": [entry]}).encode()
    path = f"{table.location()}/data/{uuid.uuid4()}.puffin"
    with table.io.new_output(path).create() as stream:
        stream.write(
            b"PFA1" + blob + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1"
        )
    _commit_deletes(
        table, path, DataFileContent.POSITION_DELETES, FileFormat.PUFFIN, len(positions)
    )


def _deletion_vector(positions):
    """Delta and Iceberg share this form: a length, a bitmap and a checksum."""
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + BitMap(positions).serialize()
    return struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))


def _commit_deletes(table, path, content, file_format, count, **details):
    file = DataFile.from_args(
        content=content,
        file_path=path,
        file_format=file_format,
        partition=Record(),
        record_count=count,
        file_size_in_bytes=len(table.io.new_input(path)),
        **details,
    )
    file.spec_id = 0
    with (
        patch.object(ManifestWriterV2, "content", lambda _: ManifestContent.DELETES),
        table.transaction() as transaction,
        transaction.update_snapshot().fast_append() as snapshot,
    ):
        snapshot.append_data_file(file)


def position_deletes(pairs):
    columns = (("file_path", pa.string(), 2147483546), ("pos", pa.int64(), 2147483545))
    fields = [
        pa.field(name, kind, False, {"PARQUET:field_id": str(id)}) for name, kind, id in columns
    ]
    return pa.table(list(zip(*sorted(pairs), strict=True)), pa.schema(fields))
