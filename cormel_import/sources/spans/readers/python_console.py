"""Translate a span that the Python SDK's console exporter printed into OTLP's JSON."""

import re
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject, as_attributes
from cormel_import.sources.spans.readers.otlp_json import (
    hex_id,
    kind_number,
    on_resource,
    status_number,
)
from cormel_import.sources.spans.readers.table_times import nanoseconds_of

# The exporter prints a trace state as ['{key=a, value=b}', ...].
_STATE_ENTRY = re.compile(r"\{key=([^,{}]+), value=([^,}]*)\}")


def is_console_span(value: JsonObject) -> bool:
    """Return True if the value has its ids where the console exporter puts them."""
    context = value.get("context")
    return isinstance(context, dict) and "trace_id" in context and "parent_id" in value


def is_console_log(value: JsonObject) -> bool:
    """Return True for a log record, which the SDK prints to the same console."""
    return "severity_number" in value and "body" in value


def from_console(span: JsonObject) -> JsonObject:
    """Return the `resourceSpans` entry that holds this span."""
    status = span.get("status") or {}
    code = status_number(status.get("status_code", "unset"))
    if code is None:
        raise ValueError(f"its status_code is {status['status_code']!r:.50}")
    resource = span.get("resource") or {}
    translated = {
        **_context(span["context"]),
        "parentSpanId": span["parent_id"] and _id(span["parent_id"], 16, "parent_id"),
        "name": span.get("name"),
        "kind": kind_number(span.get("kind")),
        "startTimeUnixNano": _time(span, "start_time"),
        "endTimeUnixNano": _time(span, "end_time"),
        "status": {"code": code, "message": status.get("description")},
        "attributes": _attributes(span),
        "events": [_event(event) for event in span.get("events") or ()],
        "links": [_link(link) for link in span.get("links") or ()],
    }
    # Older SDKs print the resource's attributes without a wrapper.
    attributes: JsonObject = resource["attributes"] if "schema_url" in resource else resource
    return on_resource(list(attributes.items()), [translated])


def _context(context: JsonObject) -> JsonObject:
    entries = _STATE_ENTRY.findall(context.get("trace_state") or "")
    return {
        "traceId": _id(context["trace_id"], 32, "trace_id"),
        "spanId": _id(context["span_id"], 16, "span_id"),
        "traceState": ",".join(f"{key}={value}" for key, value in entries),
    }


def _event(event: JsonObject) -> JsonObject:
    return {
        "name": event.get("name"),
        "timeUnixNano": _time(event, "timestamp"),
        "attributes": _attributes(event),
    }


def _link(link: JsonObject) -> JsonObject:
    return _context(link["context"]) | {"attributes": _attributes(link)}


def _id(value: Any, digits: int, field: str) -> str:
    return hex_id(value.removeprefix("0x"), digits, field)


def _time(owner: JsonObject, field: str) -> int | None:
    return nanoseconds_of(owner[field], field) if owner.get(field) else None


def _attributes(owner: JsonObject) -> list[JsonObject]:
    return as_attributes((owner.get("attributes") or {}).items())
