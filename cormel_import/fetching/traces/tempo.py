"""Search Grafana Tempo for the ids of traces, and download each trace by its id."""

import json
import time
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import msgspec

from cormel_import.fetching.client import Client
from cormel_import.fetching.failures import ResponseTooLargeError, StatusError
from cormel_import.fetching.spool import json_line
from cormel_import.fetching.traces.backend import (
    ALL_SERVICES,
    Download,
    FoundTrace,
    Search,
    SearchResult,
)
from cormel_import.fetching.window import TimeWindow, current_time, round_up
from cormel_import.formats.text.timestamps import SECOND
from cormel_import.progress import Progress

# By default, Tempo's search leaves out this much of the most recent time.
SEARCH_DELAY = 30 * SECOND

_NOT_FOUND = "Tempo's search lists traces that it does not return"
# After more errors than this in a row, the server is at fault, and not single traces.
_MAX_FAILURES_IN_A_ROW = 10
# After this many traces that only the older API had, the newer one is no longer asked.
_MAX_VERSION_2_ATTEMPTS = 10


class _TraceMetadata(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(pattern="^[0-9a-fA-F]{1,32}$")] = msgspec.field(name="traceID")
    start: Annotated[str, msgspec.Meta(pattern="^[0-9]{1,19}$")] | int = msgspec.field(
        name="startTimeUnixNano", default=0
    )


class _SearchMetrics(msgspec.Struct, rename="camel"):
    completed_jobs: int = 0
    total_jobs: int = 0


class _SearchResponse(msgspec.Struct):
    traces: list[_TraceMetadata] | None = None
    metrics: _SearchMetrics | None = None


class _Trace(msgspec.Struct, rename="camel"):
    resource_spans: list[msgspec.Raw] = []
    # The older API has this name for them.
    batches: list[msgspec.Raw] = []


class _TraceResponse(_Trace):
    trace: _Trace | None = None
    status: Any = None
    message: str = ""


class Tempo:
    """Implements `TraceBackend`. A search matches the traces that overlap whole seconds."""

    resolution = SECOND
    downloads_by_request = True
    searches_past_window = False
    caveat = "Tempo's search skips traces over its size limit, 5 MB by default, without a sign."

    def __init__(self, client: Client, services: Sequence[str], progress: Progress) -> None:
        self._client = client
        self._progress = progress
        # TraceQL quotes a text as JSON does.
        conditions = [f"resource.service.name = {_quote(name)}" for name in services]
        self._traceql = f"{{ {' || '.join(conditions)} }}" if conditions else "{}"
        self._has_seen_version_2 = False
        self._version_1_downloads = 0
        self._failures_in_a_row = 0

    def prepare(self, window: TimeWindow) -> list[str]:
        """Wait until the search shows the window's end."""
        wait = round_up(window.end, SECOND) + SEARCH_DELAY - current_time()
        if wait > 0:
            self._progress.notify(
                f"Tempo's search hides the last {SEARCH_DELAY // SECOND} s, so the fetch waits "
                f"{wait / SECOND:.0f} s. An earlier --until avoids that."
            )
            time.sleep(wait / SECOND)
        return [ALL_SERVICES]

    def search(self, search: Search) -> SearchResult:
        """Return the ids and the starts of the traces in the window."""
        params = {
            "q": self._traceql,
            "start": search.window.start // SECOND,
            "end": search.window.end // SECOND,
            "limit": search.limit,
            # The spans that a search lists are of no use, since they have no parents.
            "spss": 1,
        }
        body = self._client.search("/api/search", params)
        response = self._client.server.decode_optional_fields(body, _SearchResponse)
        traces = [self._describe(metadata, search) for metadata in response.traces or []]
        limit_usage = len(traces) / search.limit
        jobs = response.metrics or _SearchMetrics()
        # A search that has reached its limit stops early too.
        if limit_usage < 1 and jobs.completed_jobs < jobs.total_jobs:
            return SearchResult(traces, limit_usage, fault="Tempo did not finish its search")
        return SearchResult(traces, limit_usage)

    def _describe(self, metadata: _TraceMetadata, search: Search) -> FoundTrace:
        # The search drops an id's leading zeros.
        trace_id = metadata.id.lower().zfill(32)
        start = int(metadata.start) // 1000 or search.window.start
        return FoundTrace(trace_id, start, 0, partial(self._download, trace_id))

    def _download(self, trace_id: str) -> Download:
        try:
            body = self._request_trace(trace_id)
        except ResponseTooLargeError:
            return Download(None, "Traces are too large to fetch")
        except StatusError as error:
            if error.status == 404:
                return Download(None, _NOT_FOUND)
            self._failures_in_a_row += 1
            is_about_size = error.status in (413, 422)
            is_isolated = self._failures_in_a_row <= _MAX_FAILURES_IN_A_ROW
            if is_about_size or (error.status in (400, 500) and is_isolated):
                return Download(None, f"Tempo refuses to return traces ({error.detail})")
            raise
        self._failures_in_a_row = 0
        response = self._client.server.decode(body, _TraceResponse)
        trace = response.trace or response
        resources = trace.resource_spans or trace.batches
        if not resources:
            return Download(None, _NOT_FOUND)
        line = json_line(msgspec.json.encode({"resourceSpans": resources}))
        if response.status in ("PARTIAL", 1):
            cause = f" ({self._client.server.quote(response.message)})" if response.message else ""
            return Download(line, f"Tempo returns only a part of some traces{cause}")
        return Download(line)

    def _request_trace(self, trace_id: str) -> bytes:
        """Ask version 2 of the API, which says if a trace is partial, or else the older one."""
        if self._has_seen_version_2 or self._version_1_downloads < _MAX_VERSION_2_ATTEMPTS:
            try:
                path = f"/api/v2/traces/{trace_id}"
                body = self._client.request("GET", path, {"span_pruning": "false"})
                self._has_seen_version_2 = True
                return body
            except StatusError as error:
                if error.status != 404 or self._has_seen_version_2:
                    raise
        body = self._client.request("GET", f"/api/traces/{trace_id}")
        self._version_1_downloads += 1
        return body


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
