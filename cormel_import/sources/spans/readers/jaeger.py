"""A trace in Jaeger's JSON, as OTLP's."""

import base64
from collections import defaultdict
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject, as_attributes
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

_PARENTS = ("CHILD_OF", "FOLLOWS_FROM")


def is_jaeger_trace(value: JsonObject) -> bool:
    return isinstance(value.get("spans"), list)


def is_jaeger_span(value: JsonObject) -> bool:
    """Return True for a span that stands alone, as Jaeger stores it in Elasticsearch."""
    return "traceID" in value and "spanID" in value and isinstance(value.get("process"), dict)


def from_jaeger(trace: JsonObject) -> list[JsonObject]:
    """Its `resourceSpans`. A `processID` holds within its trace only."""
    processes, own_processes = trace.get("processes") or {}, []
    written_ids = {span["traceID"] for span in trace["spans"] if "traceID" in span}
    long_ids = long_trace_ids(hex_id(written, 32, "traceID") for written in written_ids)
    spans = defaultdict(list)
    for span in trace["spans"]:
        if span.get("processID") in processes:
            spans[span["processID"]].append(_span(span, long_ids))
        elif span.get("process"):
            own_processes.append(on_resource(_resource(span["process"]), [_span(span, long_ids)]))
        else:
            raise ValueError(f"it has no process {span.get('processID')} for {span['spanID']}")
    return [on_resource(_resource(processes[p]), own) for p, own in spans.items()] + own_processes


def _resource(process: JsonObject) -> Pairs:
    return [("service.name", process["serviceName"]), *_all_tags(process)]


def _all_tags(owner: JsonObject) -> Pairs:
    """Return the `tags` list and the `tag` object, in whose names Jaeger writes a dot as `@`."""
    fields = (owner.get("tag") or {}).items()
    return _tags(owner.get("tags")) + [(name.replace("@", "."), value) for name, value in fields]


def _span(span: JsonObject, long_ids: dict[str, str]) -> JsonObject:
    ids = _context(span, long_ids)
    trace_id = ids["traceId"]
    references = [
        (own.get("refType", _PARENTS[0]), _context(own, long_ids))
        for own in span.get("references") or ()
    ]
    parents = (
        (kind, context)
        for wanted in _PARENTS
        for kind, context in references
        if kind == wanted and context["traceId"] == trace_id
    )
    parent = next(parents, None)
    tags = _all_tags(span)
    kind = kind_number(dict(tags).get("span.kind", "internal"))
    found = {
        **ids,
        "parentSpanId": parent[1]["spanId"] if parent else span.get("parentSpanID") or None,
        "name": span.get("operationName"),
        "kind": kind,
        **timed(max(_signed(span, "startTime") or 0, 0), _signed(span, "duration")),
        "events": [_event(log) for log in span.get("logs") or ()],
        "links": [own[1] for own in references if own != parent],
    }
    return with_tags(found, [tag for tag in tags if kind is None or tag[0] != "span.kind"])


def _signed(span: JsonObject, field: str) -> int | None:
    """In nanoseconds. Jaeger writes what is negative as unsigned, as for a span with no end."""
    time = from_microseconds(span.get(field), field)
    return time - (1000 << 64) if time and time >= 1000 << 63 else time


def _context(given: JsonObject, long_ids: dict[str, str]) -> JsonObject:
    trace_id = hex_id(given["traceID"], 32, "traceID")
    return {
        "traceId": long_ids.get(trace_id, trace_id),
        "spanId": hex_id(given["spanID"], 16, "spanID"),
    }


def _event(log: JsonObject) -> JsonObject:
    fields = _tags(log.get("fields"))
    named = next((own for own in fields if own[0] == "event" and isinstance(own[1], str)), None)
    return {
        "timeUnixNano": from_microseconds(log.get("timestamp"), "timestamp"),
        "name": named and named[1],
        "attributes": as_attributes(own for own in fields if own is not named),
    }


def _tags(tags: list[JsonObject] | None) -> Pairs:
    return [
        (tag["key"], _typed(tag.get("value"), str(tag.get("type")).lower())) for tag in tags or ()
    ]


def _typed(value: Any, kind: str) -> Any:
    """JSON writes a whole double as an integer, and some versions write every value as text."""
    if kind == "float64" and value is not None:
        return float(value)
    if not isinstance(value, str):
        return value
    if kind == "bool":
        return value.lower() == "true"
    return int(value) if kind == "int64" else base64.b64decode(value) if kind == "binary" else value
