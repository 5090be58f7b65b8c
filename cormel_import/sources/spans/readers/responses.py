"""Read what a tracing backend's response says about itself: its hits, and what it left out."""

import json
import re
from collections.abc import Iterator
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject
from cormel_import.formats.text.delimited import simplify_name
from cormel_import.formats.text.listing import excerpt
from cormel_import.sources.spans.readers.jaeger import is_jaeger_span
from cormel_import.sources.spans.readers.tables.columns import SPAN_ONLY_NAMES, is_span_table
from cormel_import.sources.spans.readers.zipkin.rows import is_zipkin_row

# These two explain files that look like spans but cannot be read. They follow a file's name.
TEMPO_SEARCH_ERROR = (
    "is a response to a search in Tempo, whose spans have no parents. Get the whole traces with "
    "`cormel-import fetch traces URL --backend tempo`"
)
GO_CONSOLE_ERROR = (
    "is from the Go SDK's stdouttrace exporter, which is not read. Export OTLP to a collector "
    "with the file exporter instead"
)

# Plain OTLP starts like this. Tempo wraps it in an object that may also have a status.
_UNWRAPPED_OTLP = re.compile(rb'\{\s*"(resourceSpans|resource_spans)"')
# A span's status is an object, so this matches only the status of Tempo's response.
_PARTIAL_STATUS = re.compile(rb'"status"\s*:\s*("PARTIAL"|1\b)')
_MAX_LISTED_ERRORS = 20


def tempo_warnings(text: bytes, value_range: range) -> Iterator[str]:
    """Yield a warning if the OTLP value in this range is a trace that Tempo calls partial."""
    if _UNWRAPPED_OTLP.match(text, value_range.start):
        return
    if not _PARTIAL_STATUS.search(text, value_range.start, value_range.stop):
        return
    response = json.loads(text[value_range.start : value_range.stop], parse_int=str)
    if response.get("status") in ("PARTIAL", "1"):
        message = f" ({excerpt(response['message'])})" if response.get("message") else ""
        yield f"Tempo calls its trace partial{message}"


def describe_failure(response: JsonObject, has_data: bool) -> str | None:
    """Return why a response with `data` cannot be used, in words that continue its file's name."""
    if response.get("exception"):
        return f"ends with ClickHouse's error: {excerpt(response['exception'])}"
    if response.get("errors") and not has_data:
        return f"has Jaeger's error in place of traces: {excerpt(response['errors'])}"
    return None


def jaeger_warnings(response: JsonObject) -> Iterator[str]:
    """Yield a warning for each error that Jaeger reports beside its traces."""
    errors = response.get("errors") or []
    errors = errors if isinstance(errors, list) else [errors]
    for error in errors[:_MAX_LISTED_ERRORS]:
        fields = error if isinstance(error, dict) else {}
        subject = f" for the trace {excerpt(fields['traceID'])}" if fields.get("traceID") else ""
        yield f"Jaeger reports an error{subject} ({excerpt(fields.get('msg') or error)})"
    if len(errors) > _MAX_LISTED_ERRORS:
        yield f"Jaeger reports {len(errors) - _MAX_LISTED_ERRORS:,} more errors"


def search_hits(response: JsonObject) -> list[Any] | None:
    """Return the hits of an Elasticsearch or OpenSearch response, or None for any other value."""
    outer = response.get("hits")
    hits = outer.get("hits") if isinstance(outer, dict) else None
    return hits if isinstance(hits, list) else None


def is_span_document(document: Any) -> bool:
    """Return True if a hit's source is a span. A log record has a trace id and a span id too."""
    if not isinstance(document, dict):
        return False
    if is_jaeger_span(document) or is_zipkin_row(document):
        return True
    return is_span_table(document) and not SPAN_ONLY_NAMES.isdisjoint(map(simplify_name, document))
