"""Translate a span that the Python SDK's console exporter printed into OTLP's JSON."""

import re
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject, as_attributes
from cormel_import.sources.spans.readers.otlp_json import (
    SPAN_ID_DIGITS,
    TRACE_ID_DIGITS,
    kind_number,
    parse_hex_id,
    resource_spans,
    status_number,
)
from cormel_import.sources.spans.readers.tables.times import parse_date_time

# The exporter prints a trace state as ['{key=a, value=b}', ...].
_TRACE_STATE_ENTRY = re.compile(r"\{key=([^,{}]+), value=([^,}]*)\}")


def is_console_span(value: JsonObject) -> bool:
    """Return True if the value has its ids where the console exporter puts them."""
    context = value.get("context")
    return isinstance(context, dict) and "trace_id" in context and "parent_id" in value


def is_console_log(value: JsonObject) -> bool:
    """Return True for a log record, which the SDK prints to the same console."""
    return {"severity_number", "body", "resource"} <= value.keys()


def from_console(span: JsonObject) -> JsonObject:
    """Return the `resourceSpans` entry that holds this span."""
    status = span.get("status") or {}
    code = status_number(status.get("status_code", "unset"))
    if code is None:
        raise ValueError(f"its status_code is {status['status_code']!r:.50}")
    parent_id = span["parent_id"]
    translated = {
        **_translate_context(span["context"]),
        "parentSpanId": parent_id and _parse_id(parent_id, SPAN_ID_DIGITS, "parent_id"),
        "name": span.get("name"),
        "kind": kind_number(span.get("kind")),
        "startTimeUnixNano": _parse_time(span, "start_time"),
        "endTimeUnixNano": _parse_time(span, "end_time"),
        "status": {"code": code, "message": status.get("description")},
        "attributes": _translate_attributes(span),
        "events": [_translate_event(event) for event in span.get("events") or ()],
        "links": [_translate_link(link) for link in span.get("links") or ()],
    }
    resource = span.get("resource") or {}
    # Older SDKs print the resource's attributes without a wrapper.
    attributes: JsonObject = resource["attributes"] if "schema_url" in resource else resource
    return resource_spans(list(attributes.items()), [translated])


def _translate_context(context: JsonObject) -> JsonObject:
    entries = _TRACE_STATE_ENTRY.findall(context.get("trace_state") or "")
    return {
        "traceId": _parse_id(context["trace_id"], TRACE_ID_DIGITS, "trace_id"),
        "spanId": _parse_id(context["span_id"], SPAN_ID_DIGITS, "span_id"),
        "traceState": ",".join(f"{key}={value}" for key, value in entries),
    }


def _translate_event(event: JsonObject) -> JsonObject:
    return {
        "name": event.get("name"),
        "timeUnixNano": _parse_time(event, "timestamp"),
        "attributes": _translate_attributes(event),
    }


def _translate_link(link: JsonObject) -> JsonObject:
    return _translate_context(link["context"]) | {"attributes": _translate_attributes(link)}


def _translate_attributes(owner: JsonObject) -> list[JsonObject]:
    return as_attributes((owner.get("attributes") or {}).items())


def _parse_id(value: Any, digits: int, field: str) -> str:
    return parse_hex_id(value.removeprefix("0x"), digits, field)


def _parse_time(owner: JsonObject, field: str) -> int | None:
    return parse_date_time(owner[field], field) if owner.get(field) else None
