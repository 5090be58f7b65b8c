"""Translate a trace in Jaeger's JSON into OTLP's JSON.

Jaeger's *process* is OTLP's resource, its *tags* are attributes, and its *logs* are events. One of
a span's *references* names its parent, and the others become links.
"""

import base64
from collections import defaultdict
from typing import Any, NamedTuple

from cormel_import.formats.otlp.objects import JsonObject, as_attributes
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

# The types of reference that can name a parent, the preferred one first.
_PARENT_REFERENCE_TYPES = ("CHILD_OF", "FOLLOWS_FROM")
# In nanoseconds, this is where a 64-bit count of microseconds wraps around.
_WRAP_AROUND = 1000 << 64


class _Reference(NamedTuple):
    type: str
    # The `traceId` and `spanId` that it refers to.
    ids: JsonObject


def is_jaeger_trace(value: JsonObject) -> bool:
    """Return True for a whole trace, as Jaeger's API and its download button give it."""
    return isinstance(value.get("spans"), list)


def is_jaeger_span(value: JsonObject) -> bool:
    """Return True for a span that stands alone, as Jaeger stores it in Elasticsearch."""
    return "traceID" in value and "spanID" in value and isinstance(value.get("process"), dict)


def from_jaeger(trace: JsonObject) -> list[JsonObject]:
    """Return the trace's `resourceSpans`. A `processID` has a meaning only within its trace."""
    processes = trace.get("processes") or {}
    trace_ids = {span["traceID"] for span in trace["spans"] if "traceID" in span}
    long_ids = long_trace_ids(parse_hex_id(text, TRACE_ID_DIGITS, "traceID") for text in trace_ids)
    spans_by_process = defaultdict(list)
    with_inline_process = []
    for span in trace["spans"]:
        if span.get("processID") in processes:
            spans_by_process[span["processID"]].append(_translate_span(span, long_ids))
        elif span.get("process"):
            resource = _resource_attributes(span["process"])
            with_inline_process.append(resource_spans(resource, [_translate_span(span, long_ids)]))
        else:
            raise ValueError(f"it has no process {span.get('processID')} for {span['spanID']}")
    with_process_id = [
        resource_spans(_resource_attributes(processes[process_id]), spans)
        for process_id, spans in spans_by_process.items()
    ]
    return with_process_id + with_inline_process


def _resource_attributes(process: JsonObject) -> AttributePairs:
    return [("service.name", process["serviceName"]), *_all_tags(process)]


def _translate_span(span: JsonObject, long_ids: dict[str, str]) -> JsonObject:
    ids = _parse_ids(span, long_ids)
    references = [
        _Reference(reference.get("refType", "CHILD_OF"), _parse_ids(reference, long_ids))
        for reference in span.get("references") or ()
    ]
    parent = _find_parent(references, ids["traceId"])
    tags = _all_tags(span)
    kind = kind_number(dict(tags).get("span.kind", "internal"))
    if kind is not None:
        tags = [(name, value) for name, value in tags if name != "span.kind"]
    start = max(_signed_nanoseconds(span, "startTime") or 0, 0)
    translated = {
        **ids,
        "parentSpanId": parent.ids["spanId"] if parent else span.get("parentSpanID") or None,
        "name": span.get("operationName"),
        "kind": kind,
        **time_fields(start, _signed_nanoseconds(span, "duration")),
        "events": [_translate_log(log) for log in span.get("logs") or ()],
        "links": [reference.ids for reference in references if reference != parent],
    }
    return apply_tags(translated, tags)


def _find_parent(references: list[_Reference], trace_id: str) -> _Reference | None:
    for reference_type in _PARENT_REFERENCE_TYPES:
        for reference in references:
            if reference.type == reference_type and reference.ids["traceId"] == trace_id:
                return reference
    return None


def _signed_nanoseconds(span: JsonObject, field: str) -> int | None:
    """Read a time. Jaeger writes a negative one as unsigned, as for a span that never ended."""
    time = from_microseconds(span.get(field), field)
    return time - _WRAP_AROUND if time and time >= _WRAP_AROUND // 2 else time


def _parse_ids(span_or_reference: JsonObject, long_ids: dict[str, str]) -> JsonObject:
    trace_id = parse_hex_id(span_or_reference["traceID"], TRACE_ID_DIGITS, "traceID")
    return {
        "traceId": long_ids.get(trace_id, trace_id),
        "spanId": parse_hex_id(span_or_reference["spanID"], SPAN_ID_DIGITS, "spanID"),
    }


def _translate_log(log: JsonObject) -> JsonObject:
    """Return a span event, whose name is the text of the log's first field called `event`."""
    fields = _tag_pairs(log.get("fields"))
    event_name = None
    for index, (name, value) in enumerate(fields):
        if name == "event" and isinstance(value, str):
            event_name = value
            del fields[index]
            break
    return {
        "timeUnixNano": from_microseconds(log.get("timestamp"), "timestamp"),
        "name": event_name,
        "attributes": as_attributes(fields),
    }


def _all_tags(owner: JsonObject) -> AttributePairs:
    """Return the `tags` list and the `tag` object, in whose names Jaeger writes a dot as `@`."""
    tag_fields = (owner.get("tag") or {}).items()
    from_object = [(name.replace("@", "."), value) for name, value in tag_fields]
    return _tag_pairs(owner.get("tags")) + from_object


def _tag_pairs(tags: list[JsonObject] | None) -> AttributePairs:
    return [
        (tag["key"], _convert_value(tag.get("value"), str(tag.get("type")).lower()))
        for tag in tags or ()
    ]


def _convert_value(value: Any, declared_type: str) -> Any:
    """Give a tag's value its declared type.

    JSON writes a whole double as an integer, and some versions of Jaeger write every value as text.
    """
    if declared_type == "float64" and value is not None:
        return float(value)
    if not isinstance(value, str):
        return value
    if declared_type == "bool":
        return value.lower() == "true"
    if declared_type == "int64":
        return int(value)
    return base64.b64decode(value) if declared_type == "binary" else value
