"""Read what a tracing backend's response says about itself: its hits, and what it left out."""

import json
import re
from collections.abc import Iterator
from typing import Any

from cormel_import.formats.otlp.objects import JsonObject
from cormel_import.formats.text.delimited import simplify_name
from cormel_import.sources.spans.readers.jaeger import is_jaeger_span
from cormel_import.sources.spans.readers.table_columns import ONLY_OF_SPANS, is_span_table
from cormel_import.sources.spans.readers.zipkin import is_zipkin_row

TEMPO_SEARCH = (
    "is an answer to a search in Tempo, whose spans have no parents. Fetch each trace by its id, "
    "from /api/v2/traces/ID"
)
GO_CONSOLE = (
    "is from the Go SDK's stdouttrace exporter, which is not read. Export OTLP to a collector "
    "with the file exporter instead"
)

_UNWRAPPED_OTLP = re.compile(rb'\{\s*"(resourceSpans|resource_spans)"')
# A span's status is an object, so this matches only the status of Tempo's response.
_PARTIAL = re.compile(rb'"status"\s*:\s*("PARTIAL"|1\b)')
_LONGEST_QUOTE = 300
_MOST_ERRORS = 20


def tempo_warnings(text: bytes, within: range) -> Iterator[str]:
    """Yield a warning if the OTLP value in this range is a trace that Tempo calls partial."""
    if _UNWRAPPED_OTLP.match(text, within.start):
        return
    if not _PARTIAL.search(text, within.start, within.stop):
        return
    response = json.loads(text[within.start : within.stop], parse_int=str)
    if response.get("status") in ("PARTIAL", "1"):
        message = f" ({_quoted(response['message'])})" if response.get("message") else ""
        yield f"Tempo calls its trace partial{message}"


def failure_of(response: JsonObject, has_data: bool) -> str | None:
    """Return why a response with `data` cannot be used, in words that continue its file's name."""
    if response.get("exception"):
        return f"ends with ClickHouse's error: {_quoted(response['exception'])}"
    if response.get("errors") and not has_data:
        return f"has Jaeger's error in place of traces: {_quoted(response['errors'])}"
    return None


def jaeger_warnings(response: JsonObject) -> Iterator[str]:
    """Yield a warning for each error that Jaeger reports beside its traces."""
    errors = response.get("errors") or []
    errors = errors if isinstance(errors, list) else [errors]
    for error in errors[:_MOST_ERRORS]:
        fields = error if isinstance(error, dict) else {}
        subject = f" for the trace {_quoted(fields['traceID'])}" if fields.get("traceID") else ""
        yield f"Jaeger reports an error{subject} ({_quoted(fields.get('msg') or error)})"
    if len(errors) > _MOST_ERRORS:
        yield f"Jaeger reports {len(errors) - _MOST_ERRORS:,} more errors"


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
    return is_span_table(document) and not ONLY_OF_SPANS.isdisjoint(map(simplify_name, document))


def _quoted(value: Any) -> str:
    return " ".join(str(value).split())[:_LONGEST_QUOTE]
