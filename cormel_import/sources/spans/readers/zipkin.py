"""Translate version 2 of Zipkin's JSON into OTLP's JSON.

A *row* is one object in Zipkin's list. It is not always a whole span: a span may be reported in
several *fragments*, and a client and its server may share one span id. So the rows with one id are
grouped by their *side* (client, server and so on) and local endpoint, and each group is one span.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject
from cormel_import.formats.otlp.schema import ERROR
from cormel_import.sources.spans.readers.otlp_json import (
    SPAN_ID_DIGITS,
    TRACE_ID_DIGITS,
    AttributePairs,
    apply_tags,
    from_microseconds,
    kind_number,
    long_trace_ids,
    parse_hex_id,
    resource_spans,
    time_fields,
)

# OpenTelemetry's attribute for each field of an endpoint.
_LOCAL_ENDPOINT_ATTRIBUTES = {
    "serviceName": "service.name",
    "ipv4": "net.host.ip",
    "ipv6": "net.host.ipv6",
    "port": "net.host.port",
}
_REMOTE_ENDPOINT_ATTRIBUTES = {
    "serviceName": "peer.service",
    "ipv4": "net.peer.ip",
    "ipv6": "net.peer.ipv6",
    "port": "net.peer.port",
}
# A row is compared with at most this many spans of its id, so that time stays linear.
_MAX_COMPARED_SPANS = 50


@dataclass
class _FragmentGroup:
    """Holds the rows of one span as JSON text, and all that they say of its side and endpoint."""

    identity: JsonObject = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)

    def agrees_with(self, identity: JsonObject) -> bool:
        """Return True unless the group has another value for one of these fields."""
        return all(self.identity.get(name, value) == value for name, value in identity.items())


def is_zipkin_row(value: JsonObject) -> bool:
    """Return True if an object has its ids under Zipkin's names."""
    return "traceId" in value and "id" in value and "spanId" not in value


def validate_row(row: JsonObject) -> JsonObject:
    """Return the row with its ids padded to full length. Raise if it could not become a span."""
    annotations = row.get("annotations") or ()
    if "binaryAnnotations" in row or any("endpoint" in annotation for annotation in annotations):
        raise ValueError("it is of Zipkin's version 1. Ask Zipkin for it under /api/v2")
    if row.get("kind") and kind_number(row["kind"]) is None:
        raise ValueError(f"its kind is {row['kind']!r:.50}")
    row = row | {
        "traceId": parse_hex_id(row["traceId"], TRACE_ID_DIGITS, "traceId"),
        "id": parse_hex_id(row["id"], SPAN_ID_DIGITS, "id"),
    }
    if row.get("parentId"):
        row["parentId"] = parse_hex_id(row["parentId"], SPAN_ID_DIGITS, "parentId")
    # A trial conversion raises any other error now, while the row's location is still known.
    _merge_fragments([row], None)
    return row


def from_zipkin(rows: Iterable[tuple[int, str]]) -> Iterator[tuple[int, JsonObject]]:
    """Take file numbers with rows as JSON text, and yield file numbers with one span each.

    A span is an entry of `resourceSpans`. All rows whose trace ids have the same low 64 bits must
    be passed together. A repeated row yields its span again, so that repeats can be counted.
    """
    files_by_text: dict[str, list[int]] = defaultdict(list)
    for file_number, text in rows:
        files_by_text[text].append(file_number)
    row_by_text = {text: json.loads(text) for text in files_by_text}
    long_ids = long_trace_ids({row["traceId"] for row in row_by_text.values()})
    rows_by_id: dict[tuple[str, str], dict[str, JsonObject]] = defaultdict(dict)
    for text, row in row_by_text.items():
        row["traceId"] = long_ids.get(row["traceId"], row["traceId"])
        rows_by_id[row["traceId"], row["id"]][text] = row
    for same_id in rows_by_id.values():
        groups = [list(same_id)] if len(same_id) == 1 else _group_fragments(same_id)
        first_rows = (row_by_text[texts[0]] for texts in groups)
        client = next((row for row in first_rows if _side(row) == "CLIENT"), None)
        for texts in groups:
            span = _merge_fragments([row_by_text[text] for text in texts], client)
            # The span occurs as often as its most repeated fragment.
            for file_number in max((files_by_text[text] for text in texts), key=len):
                yield file_number, span


def _group_fragments(row_by_text: dict[str, JsonObject]) -> list[list[str]]:
    """Group the rows of one id into spans. Rows are one span unless side or endpoint conflict."""
    identities = {text: _identity(row) for text, row in row_by_text.items()}

    def most_specific_first(text: str) -> tuple[bool, int, str]:
        return not _side(row_by_text[text]), -len(identities[text]), text

    groups: list[_FragmentGroup] = []
    group_by_identity: dict[str, _FragmentGroup] = {}
    for text in sorted(row_by_text, key=most_specific_first):
        identity = identities[text]
        key = json.dumps(identity, sort_keys=True)
        if key not in group_by_identity:
            candidates = groups[:_MAX_COMPARED_SPANS]
            group = next((group for group in candidates if group.agrees_with(identity)), None)
            if group is None:
                group = _FragmentGroup()
                groups.append(group)
            group.identity |= identity
            group_by_identity[key] = group
        group_by_identity[key].texts.append(text)
    return [group.texts for group in groups]


def _side(row: JsonObject) -> str:
    """Return the row's kind in upper case, or empty text. Only a server marks its id `shared`."""
    return str(row.get("kind") or ("SERVER" if row.get("shared") else "")).upper()


def _local_endpoint(row: JsonObject) -> JsonObject:
    return {name: value for name, value in (row.get("localEndpoint") or {}).items() if value}


def _identity(row: JsonObject) -> JsonObject:
    """Return the fields that tell which of the spans with its id a row belongs to."""
    side = _side(row)
    return _local_endpoint(row) | ({"side": side} if side else {})


def _merge_fragments(fragments: list[JsonObject], client: JsonObject | None) -> JsonObject:
    """Merge rows into one span. `client` is the client's row with the same id, if there is one.

    The span's times are those of the longest fragment, or else of the earliest.
    """
    side = _side(fragments[0])
    endpoint = {name: value for row in fragments for name, value in _local_endpoint(row).items()}
    rows = sorted(fragments, key=_longest_then_earliest)

    def first_value(name: str) -> Any:
        return next((row[name] for row in rows if row.get(name)), None)

    tags = [pair for row in rows for pair in (row.get("tags") or {}).items()]
    for row in rows:
        tags += _endpoint_attributes(row.get("remoteEndpoint"), _REMOTE_ENDPOINT_ATTRIBUTES)
    events = {
        (_nanoseconds(annotation, "timestamp") or 0, str(annotation["value"]))
        for row in rows
        for annotation in row.get("annotations") or ()
    }
    # A server that has its client's id and parent is later placed under that client.
    parent_id = client.get("parentId") if client and side == "SERVER" else first_value("parentId")
    start = from_microseconds(first_value("timestamp"), "timestamp")
    span = {
        "traceId": first_value("traceId"),
        "spanId": first_value("id"),
        "parentSpanId": parent_id,
        "name": str(first_value("name") or ""),
        "kind": kind_number(side or "internal"),
        **time_fields(start, _nanoseconds(rows[0], "duration")),
        "events": [{"timeUnixNano": time, "name": name} for time, name in sorted(events)],
    }
    tag_values = dict(tags)
    if "error" in tag_values:
        error = str(tag_values["error"])
        span["status"] = {"code": ERROR, "message": "" if error.lower() == "true" else error}
    resource = _endpoint_attributes(endpoint, _LOCAL_ENDPOINT_ATTRIBUTES)
    return resource_spans(resource, [apply_tags(span, tags)])


def _longest_then_earliest(row: JsonObject) -> tuple[int, int]:
    return -(_nanoseconds(row, "duration") or 0), _nanoseconds(row, "timestamp") or 0


def _nanoseconds(owner: JsonObject, name: str) -> int | None:
    return from_microseconds(owner.get(name), name)


def _endpoint_attributes(endpoint: JsonObject | None, names: dict[str, str]) -> AttributePairs:
    return [(names.get(name, name), value) for name, value in (endpoint or {}).items() if value]
