"""Read and write *event summaries*: Avro files with one small record for each event."""

import hashlib
import json
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import open_container
from cormel_import.formats.avro.json_records import encode_json
from cormel_import.formats.avro.records import read_records
from cormel_import.formats.avro.schema import COLUMN_KINDS, AvroType, parse_schema
from cormel_import.formats.avro.writer import write_blocks, write_header
from cormel_import.sources.events.event_table import (
    EVENT_FIELDS,
    NO_TRANSACTION,
    build_event_table,
)

_REQUIRED_TYPES = {"DcxId": "string", "TrxNb": "string", "TreeId": "int", "Status": "string"}
_LIST_FIELDS = ("Errors", "Warnings")
_SYNC_MARKER_BYTES = 16


def _avro_field(name: str) -> dict[str, Any]:
    if name in _REQUIRED_TYPES:
        return {"name": name, "type": _REQUIRED_TYPES[name]}
    if name in _LIST_FIELDS:
        return {"name": name, "type": {"type": "array", "items": "string"}, "default": []}
    return {"name": name, "type": ["null", "string"], "default": None}


# The name and the four required fields are those of fum2neo's AppEventSummary.
SCHEMA = {
    "type": "record",
    "namespace": "org.tssg.solas.bb.fum2neo.domain",
    "name": "AppEventSummary",
    "fields": [_avro_field(name) for name in EVENT_FIELDS],
}


def holds_events(schema: AvroType) -> bool:
    """Return True if an Avro schema has a summary's required fields, with compatible types."""
    for name, avro_type in _REQUIRED_TYPES.items():
        if name not in schema.fields:
            return False
        kinds = {COLUMN_KINDS.get(branch.kind) for branch in schema.fields[name].branches()}
        if kinds != {COLUMN_KINDS[avro_type]}:
            return False
    return True


def is_summary_record(value: Any) -> bool:
    """Return True if a JSON value has a summary's required fields."""
    return isinstance(value, dict) and _REQUIRED_TYPES.keys() <= value.keys()


def parse_summary_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return the `EVENT_FIELDS` of a record. Raise ValueError if one has the wrong type."""
    event = {name: record.get(name) for name in EVENT_FIELDS}
    if any(event[name] is None for name in ("DcxId", "TrxNb", "TreeId")):
        event |= {"DcxId": event["DcxId"] or "", "TrxNb": NO_TRANSACTION, "TreeId": 0}
    if type(event["TreeId"]) is not int or abs(event["TreeId"]) >= 1 << 63:
        raise ValueError("TreeId is not an integer")
    for name, value in event.items():
        if name == "TreeId" or value is None:
            continue
        texts = value if name in _LIST_FIELDS and isinstance(value, list) else [value]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(f"{name} is not text")
        if name in _LIST_FIELDS:
            event[name] = texts
    return event


def read_summary(path: Path) -> pl.DataFrame:
    """Read all the events in a summary file."""
    events = []
    for position, record in enumerate(read_records(open_container(path)), 1):
        try:
            events.append(parse_summary_record(record))
        except ValueError as error:
            raise BadFileError(path, f"is malformed: in event {position:,}, {error}") from None
    return build_event_table(path, events)


def write_summary(events: pl.DataFrame, path: Path) -> None:
    """Write the events as a summary file. A missing status is written as empty text."""
    rows = events.select(list(EVENT_FIELDS)).with_columns(pl.col("Status").fill_null(""))
    records = rows.to_dicts()
    # A sync marker that follows from the content makes the file reproducible.
    sync = hashlib.sha256(repr(records).encode()).digest()[:_SYNC_MARKER_BYTES]
    schema_text = json.dumps(SCHEMA)
    schema = parse_schema(schema_text)

    def encode_record(record: dict[str, Any]) -> bytearray:
        encoded = bytearray()
        encode_json(record, schema, encoded)
        return encoded

    with path.open("wb") as stream:
        write_header(stream, schema_text, sync)
        write_blocks(stream, map(encode_record, records), sync)
