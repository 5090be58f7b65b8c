"""Small trees and events for tests, and the files that hold them."""

import copy
import json

import fastavro

from cormel_import.sources.cormel.avro.standard_schema import TREE_SCHEMA
from cormel_import.sources.events.summary import SCHEMA as SUMMARY_SCHEMA


def h(name="host", **fields):
    return {"DuName": name, **fields}


def t(number, *children, hops=(), **fields):
    return {
        "TrxNb": number,
        "CausingId": "",
        "HSegments": [*hops],
        "TSegments": [*children],
    } | fields


def u(session, tree_id=1, root=None, **fields):
    return {"DcxId": session, "TreeId": tree_id, "TSegment": root, **fields}


def chain(session, depth):
    root = None
    for level in range(depth, 0, -1):
        root = t("1" + "-1" * (level - 1), *filter(None, [root]), hops=[h(f"host{level}")])
    return u(session, 1, root)


def schema_copy():
    """A schema to change, and its records by letter."""
    schema = copy.deepcopy(TREE_SCHEMA)
    transaction = field(schema, "TSegment")["type"][1]
    return schema, {
        "U": schema,
        "T": transaction,
        "H": field(transaction, "HSegments")["type"]["items"],
        "A": field(transaction, "ASegment")["type"][1],
    }


def field(record, name):
    return next(entry for entry in record["fields"] if entry["name"] == name)


def write_trees(path, trees, schema=TREE_SCHEMA, codec="deflate", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        fastavro.writer(stream, schema, trees, codec=codec, **options)
    return path


def read_avro(path):
    with path.open("rb") as stream:
        return list(fastavro.reader(stream))


def event(session, number, status="KO", errors=(), warnings=(), tree_id=None):
    return {
        "DcxId": session,
        "TrxNb": number,
        "TreeId": int(number.split("-")[0]) if tree_id is None else tree_id,
        "Status": status,
        "Errors": [*errors],
        "Warnings": [*warnings],
    }


def write_summary(path, events):
    return write_trees(path, events, SUMMARY_SCHEMA)


def hit(prefix, status="KO", errors=(), warnings=(), event_id=None, **source):
    messages = {
        "Errors": [{"Error": text} for text in errors],
        "Warnings": [{"Warning": text} for text in warnings],
    }
    return {
        "_index": "fum",
        "_type": "dcsDocument",
        "_id": event_id or f"{prefix} {status}",
        "_source": {"Prefix": prefix, "TransactionStatus": status, "TransactionErrors": messages}
        | source,
    }


def answer(hits, total=None, **rest):
    return {"timed_out": False, "hits": {"total": total or len(hits), "hits": hits}} | rest


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1))
    return path
