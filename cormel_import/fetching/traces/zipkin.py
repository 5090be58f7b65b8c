"""Search Zipkin through version 2 of its API."""

from collections.abc import Sequence
from functools import partial

import msgspec

from cormel_import.fetching.client import Client
from cormel_import.fetching.spool import json_line
from cormel_import.fetching.traces.backend import (
    ALL_SERVICES,
    Download,
    FoundTrace,
    Search,
    SearchResult,
)
from cormel_import.fetching.window import TimeWindow
from cormel_import.formats.text.timestamps import MILLISECOND
from cormel_import.progress import Progress

# On Elasticsearch, a response has no more spans than this, and does not say if it lacks any.
MAX_RESPONSE_SPANS = 10_000


class _Endpoint(msgspec.Struct, rename="camel"):
    service_name: str | None = None


class _SpanHeader(msgspec.Struct, rename="camel"):
    trace_id: str
    parent_id: str | None = None
    timestamp: int | None = None
    local_endpoint: _Endpoint | None = None


class Zipkin:
    """Implements `TraceBackend`. A search matches the start of a trace's root.

    Services are chosen here and not by Zipkin. On Elasticsearch, its search for a service wants
    both the root and that service's span in the window, and so loses the traces across each edge.
    """

    resolution = MILLISECOND
    downloads_by_request = False
    searches_past_window = False
    caveat = ""

    def __init__(self, client: Client, services: Sequence[str], progress: Progress) -> None:
        self._client = client
        # Zipkin keeps every name in lower case.
        self._wanted_services = {name.lower() for name in services}
        self._may_limit_spans = True

    def prepare(self, window: TimeWindow) -> list[str]:
        """Say that one search covers all services."""
        return [ALL_SERVICES]

    def search(self, search: Search) -> SearchResult:
        """Return the whole traces whose root starts in the window, or exactly at its end."""
        params = {
            "endTs": search.window.end // MILLISECOND,
            "lookback": search.window.width // MILLISECOND,
            "limit": search.limit,
        }
        body = self._client.search("/api/v2/traces", params)
        described = (
            self._describe(trace, search)
            for trace in self._client.server.decode(body, list[msgspec.Raw])
        )
        traces = list(filter(None, described))
        span_count = sum(trace.span_count for trace in traces)
        self._may_limit_spans &= span_count <= MAX_RESPONSE_SPANS
        # On Elasticsearch, both limits apply before the traces that start earlier are dropped.
        # So only half of each is trusted.
        limit_usage = 2 * len(traces) / search.limit
        if not self._may_limit_spans:
            return SearchResult(traces, limit_usage)
        fault = None
        if span_count == MAX_RESPONSE_SPANS:
            fault = f"Zipkin sent {MAX_RESPONSE_SPANS:,} spans, the most that it can"
        return SearchResult(traces, limit_usage, 2 * span_count / MAX_RESPONSE_SPANS, fault)

    def _describe(self, trace: msgspec.Raw, search: Search) -> FoundTrace | None:
        spans = self._client.server.decode(trace, list[_SpanHeader])
        if not spans:
            return None
        # Some of its spans may have only the low 64 bits of the id.
        trace_id = max((span.trace_id for span in spans), key=len)
        starts = [span.timestamp or search.window.start for span in spans]
        root_starts = [span.timestamp for span in spans if span.timestamp and not span.parent_id]
        found = FoundTrace.of(trace_id, starts, root_starts, partial(_as_download, trace))
        if not self._wanted_services:
            return found
        services = (span.local_endpoint.service_name for span in spans if span.local_endpoint)
        is_wanted = any((name or "").lower() in self._wanted_services for name in services)
        return found._replace(is_wanted=is_wanted)


def _as_download(trace: msgspec.Raw) -> Download:
    return Download(json_line(trace))
