"""Zipkin's JSON, version 2, as OTLP's. Its rows are not spans: several may make one."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject
from cormel_import.formats.otlp.schema import ERROR
from cormel_import.sources.spans.readers.otlp_json import (
    Pairs,
    from_microseconds,
    hex_id,
    kind_number,
    long_trace_ids,
    on_resource,
    timed,
    with_tags,
)

_LOCAL = {
    "serviceName": "service.name",
    "ipv4": "net.host.ip",
    "ipv6": "net.host.ipv6",
    "port": "net.host.port",
}
_REMOTE = {
    "serviceName": "peer.service",
    "ipv4": "net.peer.ip",
    "ipv6": "net.peer.ipv6",
    "port": "net.peer.port",
}
# A row is compared with at most this many spans of its id, so that time stays linear.
_MOST_COMPARED = 50


@dataclass
class _Fragments:
    """Holds the rows of one span, and all that they say of its side and its endpoint."""

    identity: JsonObject = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)

    def agrees_with(self, identity: JsonObject) -> bool:
        return all(self.identity.get(name, value) == value for name, value in identity.items())


def is_zipkin_row(value: JsonObject) -> bool:
    return "traceId" in value and "id" in value and "spanId" not in value


def checked_row(row: JsonObject) -> JsonObject:
    """With its ids in full. Raises for a row that could not become a span."""
    if "binaryAnnotations" in row or any("endpoint" in a for a in row.get("annotations") or ()):
        raise ValueError("it is of Zipkin's version 1. Ask Zipkin for it under /api/v2")
    if row.get("kind") and kind_number(row["kind"]) is None:
        raise ValueError(f"its kind is {row['kind']!r:.50}")
    ids = {"traceId": hex_id(row["traceId"], 32, "traceId"), "id": hex_id(row["id"], 16, "id")}
    ids |= {"parentId": hex_id(row["parentId"], 16, "parentId")} if row.get("parentId") else {}
    _joined([row := row | ids], None)
    return row


def from_zipkin(rows: Iterable[tuple[int, str]]) -> Iterator[tuple[int, JsonObject]]:
    """Each row is JSON, with its file. Yield `resourceSpans` of a span each, with a file.

    All rows whose trace ids have the same low 64 bits must be among them. A row that comes again
    gives its span again.
    """
    files: dict[str, list[int]] = defaultdict(list)
    for file, text in rows:
        files[text].append(file)
    parsed = {text: json.loads(text) for text in files}
    long_ids = long_trace_ids({row["traceId"] for row in parsed.values()})
    by_id: dict[tuple[str, str], dict[str, JsonObject]] = defaultdict(dict)
    for text, row in parsed.items():
        row["traceId"] = long_ids.get(row["traceId"], row["traceId"])
        by_id[row["traceId"], row["id"]][text] = row
    for same_id in by_id.values():
        spans = [list(same_id)] if len(same_id) == 1 else _group_fragments(same_id)
        firsts = (parsed[texts[0]] for texts in spans)
        client = next((row for row in firsts if _side(row) == "CLIENT"), None)
        for texts in spans:
            span = _joined([parsed[text] for text in texts], client)
            yield from ((file, span) for file in max((files[text] for text in texts), key=len))


def _group_fragments(rows: dict[str, JsonObject]) -> list[list[str]]:
    """Group the rows of one id into spans. Rows are one span unless side or endpoint conflict."""
    identities = {text: _identity(row) for text, row in rows.items()}
    spans: list[_Fragments] = []
    by_identity: dict[str, _Fragments] = {}
    # The rows that say most about which span they are come first.
    for text in sorted(rows, key=lambda t: (not _side(rows[t]), -len(identities[t]), t)):
        identity = identities[text]
        key = json.dumps(identity, sort_keys=True)
        if key not in by_identity:
            span = next((s for s in spans[:_MOST_COMPARED] if s.agrees_with(identity)), None)
            if span is None:
                span = _Fragments()
                spans.append(span)
            span.identity |= identity
            by_identity[key] = span
        by_identity[key].texts.append(text)
    return [span.texts for span in spans]


def _side(row: JsonObject) -> str:
    return str(row.get("kind") or ("SERVER" if row.get("shared") else "")).upper()


def _endpoint(row: JsonObject) -> JsonObject:
    return {name: value for name, value in (row.get("localEndpoint") or {}).items() if value}


def _identity(row: JsonObject) -> JsonObject:
    return _endpoint(row) | ({"side": _side(row)} if _side(row) else {})


def _joined(fragments: list[JsonObject], client: JsonObject | None) -> JsonObject:
    """The times are those of the longest fragment, or else of the earliest."""

    def nanoseconds(row: JsonObject, name: str) -> int | None:
        return from_microseconds(row.get(name), name)

    side = _side(fragments[0])
    endpoint = {name: value for row in fragments for name, value in _endpoint(row).items()}
    rows = sorted(
        fragments,
        key=lambda row: (-(nanoseconds(row, "duration") or 0), nanoseconds(row, "timestamp") or 0),
    )

    def first(name: str) -> Any:
        return next((row[name] for row in rows if row.get(name)), None)

    tags = [pair for row in rows for pair in (row.get("tags") or {}).items()]
    tags += [pair for row in rows for pair in _named(row.get("remoteEndpoint"), _REMOTE)]
    events = {
        (nanoseconds(own, "timestamp") or 0, str(own["value"]))
        for row in rows
        for own in row.get("annotations") or ()
    }
    span = {
        "traceId": first("traceId"),
        "spanId": first("id"),
        # A server with its client's id and parent goes under that client.
        "parentSpanId": client.get("parentId")
        if client and side == "SERVER"
        else first("parentId"),
        "name": str(first("name") or ""),
        "kind": kind_number(side or "internal"),
        **timed(
            from_microseconds(first("timestamp"), "timestamp"), nanoseconds(rows[0], "duration")
        ),
        "events": [{"timeUnixNano": time, "name": name} for time, name in sorted(events)],
    }
    if "error" in (given := dict(tags)):
        message = "" if str(given["error"]).lower() == "true" else str(given["error"])
        span["status"] = {"code": ERROR, "message": message}
    return on_resource(_named(endpoint, _LOCAL), [with_tags(span, tags)])


def _named(endpoint: JsonObject | None, names: dict[str, str]) -> Pairs:
    return [(names.get(name, name), value) for name, value in (endpoint or {}).items() if value]
