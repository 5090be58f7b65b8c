"""Event summaries: Avro files with one small record per event."""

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
from cormel_import.sources.events.table import FIELDS, NO_TRANSACTION, event_table

_REQUIRED = {"DcxId": "string", "TrxNb": "string", "TreeId": "int", "Status": "string"}
_LISTS = ("Errors", "Warnings")

# The name and the four required fields are those of fum2neo's AppEventSummary.
SCHEMA = {
    "type": "record",
    "namespace": "org.tssg.solas.bb.fum2neo.domain",
    "name": "AppEventSummary",
    "fields": [
        {"name": name, "type": _REQUIRED[name]}
        if name in _REQUIRED
        else {"name": name, "type": {"type": "array", "items": "string"}, "default": []}
        if name in _LISTS
        else {"name": name, "type": ["null", "string"], "default": None}
        for name in FIELDS
    ],
}


def holds_events(schema: AvroType) -> bool:
    return all(
        name in schema.fields
        and {COLUMN_KINDS.get(b.kind) for b in schema.fields[name].branches()}
        == {COLUMN_KINDS[kind]}
        for name, kind in _REQUIRED.items()
    )


def is_record(value: Any) -> bool:
    """Whether a JSON value is a summary's record."""
    return isinstance(value, dict) and {"DcxId", "TrxNb", "TreeId", "Status"} <= value.keys()


def event_of_record(record: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError with the cause."""
    event = {name: record.get(name) for name in FIELDS}
    if any(event[name] is None for name in ("DcxId", "TrxNb", "TreeId")):
        event |= {"DcxId": event["DcxId"] or "", "TrxNb": NO_TRANSACTION, "TreeId": 0}
    if type(event["TreeId"]) is not int or abs(event["TreeId"]) >= 1 << 63:
        raise ValueError("TreeId is not an integer")
    for name in FIELDS.keys() - {"TreeId"}:
        value = event[name]
        texts = value if name in _LISTS and isinstance(value, list) else [value]
        if value is not None and not all(isinstance(text, str) for text in texts):
            raise ValueError(f"{name} is not text")
        event[name] = texts if name in _LISTS and value is not None else value
    return event


def read_summary(path: Path) -> pl.DataFrame:
    events = []
    for position, record in enumerate(read_records(open_container(path)), 1):
        try:
            events.append(event_of_record(record))
        except ValueError as error:
            raise BadFileError(path, f"is malformed: in event {position:,}, {error}") from None
    return event_table(path, events)


def write_summary(events: pl.DataFrame, path: Path) -> None:
    records = events.select(list(FIELDS)).with_columns(pl.col("Status").fill_null("")).to_dicts()
    # A sync marker that follows from the content makes the file reproducible.
    sync = hashlib.sha256(repr(records).encode()).digest()[:16]
    schema = parse_schema(text := json.dumps(SCHEMA))

    def encoded(record: dict[str, Any]) -> bytearray:
        encode_json(record, schema, out := bytearray())
        return out

    with path.open("wb") as stream:
        write_header(stream, text, sync)
        write_blocks(stream, map(encoded, records), sync)
