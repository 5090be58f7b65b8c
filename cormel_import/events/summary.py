"""Event summaries: Avro files with one small record per event."""

import hashlib
from pathlib import Path

import fastavro
import polars as pl

from cormel_import.avro.container import open_container
from cormel_import.avro.program import COLUMN_KINDS
from cormel_import.avro.records import read_records
from cormel_import.avro.schema import Type
from cormel_import.errors import BadFileError
from cormel_import.events.table import FIELDS, event_table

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


def holds_events(schema: Type) -> bool:
    return all(
        name in schema.fields
        and {COLUMN_KINDS.get(b.kind) for b in schema.fields[name].branches()}
        == {COLUMN_KINDS[kind]}
        for name, kind in _REQUIRED.items()
    )


def read_summary(path: Path) -> pl.DataFrame:
    events = []
    for position, record in enumerate(read_records(open_container(path)), 1):
        event = {name: record.get(name) for name in FIELDS}
        if any(event[name] is None for name in ("DcxId", "TrxNb", "TreeId")):
            event |= {"DcxId": event["DcxId"] or "", "TrxNb": "0", "TreeId": 0}
        for name in FIELDS.keys() - {"TreeId"}:
            value = event[name]
            texts = value if name in _LISTS and isinstance(value, list) else [value]
            if value is not None and not all(isinstance(text, str) for text in texts):
                raise BadFileError(path, f"is malformed: {name} of event {position:,} is not text")
            event[name] = texts if name in _LISTS and value is not None else value
        events.append(event)
    return event_table(path, events)


def write_summary(events: pl.DataFrame, path: Path) -> None:
    records = events.select(list(FIELDS)).with_columns(pl.col("Status").fill_null("")).to_dicts()
    # A sync marker that follows from the content makes the file reproducible.
    sync = hashlib.sha256(repr(records).encode()).digest()[:16]
    with path.open("wb") as stream:
        fastavro.writer(stream, SCHEMA, records, codec="deflate", sync_marker=sync)
