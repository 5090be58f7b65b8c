"""Search Grafana Tempo for the ids of traces, and download each trace by its id."""

import json
import re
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
from cormel_import.fetching.window import SECOND, TimeWindow, current_time
from cormel_import.progress import Progress

# By default, Tempo's search leaves out this much of the most recent time.
SEARCH_DELAY = 30 * SECOND

_NOT_FOUND = "Tempo's search lists traces that it does not return"
_TOO_LARGE = re.compile(r"too large|larger than|exceeds", re.IGNORECASE)


class _TraceMetadata(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(pattern="^[0-9a-fA-F]{1,32}$")] = msgspec.field(name="traceID")
    start: Annotated[str, msgspec.Meta(pattern="^[0-9]{1,19}$")] | int = msgspec.field(
        name="startTimeUnixNano", default=0
    )
    duration_ms: int = msgspec.field(name="durationMs", default=0)


class _SearchMetrics(msgspec.Struct, rename="camel"):
    completed_jobs: int | None = None
    total_jobs: int | None = None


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
    caveat = "Tempo's search skips traces over its size limit, 5 MB by default, without a sign."

    def __init__(self, client: Client, services: Sequence[str], progress: Progress) -> None:
        self._client = client
        self._progress = progress
        # TraceQL quotes a text as JSON does.
        conditions = [f"resource.service.name = {_quote(name)}" for name in services]
        self._traceql = f"{{ {' || '.join(conditions)} }}" if conditions else "{}"
        self._has_version_2 = True
        self._searchable_end = 0

    def prepare(self, window: TimeWindow) -> list[str]:
        """Wait until the search shows the window's end, or the present if that is earlier."""
        now = current_time()
        end = TimeWindow(window.start, min(window.end, now)).widened_to(SECOND).end
        wait = end + SEARCH_DELAY - now
        if wait > 0:
            self._progress.notify(
                f"Tempo's search hides the last {SEARCH_DELAY // SECOND} s, so the fetch waits "
                f"{wait / SECOND:.0f} s. An earlier --until avoids that."
            )
            time.sleep(wait / SECOND)
        self._searchable_end = end
        return [ALL_SERVICES]

    def searched_window(self, window: TimeWindow, longest_trace: int) -> TimeWindow:
        """Leave out the future, since Tempo refuses a search that lies wholly there."""
        return TimeWindow(window.start, min(window.end, self._searchable_end))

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
        body = self._client.request("GET", "/api/search", params)
        response = self._client.decode(body, _SearchResponse)
        traces = [self._describe(metadata, search) for metadata in response.traces or []]
        fill = len(traces) / search.limit
        jobs = response.metrics or _SearchMetrics()
        # A search that has reached its limit stops early too.
        if fill < 1 and 0 < (jobs.completed_jobs or 0) < (jobs.total_jobs or 0):
            return SearchResult(traces, fill, fault="Tempo did not finish its search")
        return SearchResult(traces, fill)

    def _describe(self, metadata: _TraceMetadata, search: Search) -> FoundTrace:
        # The search drops an id's leading zeros.
        trace_id = metadata.id.lower().zfill(32)
        start = int(metadata.start) // 1000 or search.window.start
        return FoundTrace(trace_id, start, start, 0, partial(self._download, trace_id))

    def _download(self, trace_id: str) -> Download:
        try:
            body = self._request_trace(trace_id)
        except ResponseTooLargeError:
            return Download(None, "Traces are too large to fetch")
        except StatusError as error:
            if error.status == 404:
                return Download(None, _NOT_FOUND)
            if error.status in (400, 413, 422) or _TOO_LARGE.search(error.detail):
                return Download(None, f"Tempo refuses to return traces ({error.detail})")
            raise
        response = self._client.decode(body, _TraceResponse)
        trace = response.trace or response
        resources = trace.resource_spans or trace.batches
        if not resources:
            return Download(None, _NOT_FOUND)
        line = json_line(msgspec.json.encode({"resourceSpans": resources}))
        if response.status in ("PARTIAL", 1):
            cause = f" ({self._client.quote(response.message)})" if response.message else ""
            return Download(line, f"Tempo returns only a part of some traces{cause}")
        return Download(line)

    def _request_trace(self, trace_id: str) -> bytes:
        """Ask version 2 of the API, which says if a trace is partial, or else the older one."""
        if self._has_version_2:
            try:
                path = f"/api/v2/traces/{trace_id}"
                return self._client.request("GET", path, {"span_pruning": "false"})
            except StatusError as error:
                if error.status != 404:
                    raise
        body = self._client.request("GET", f"/api/traces/{trace_id}")
        self._has_version_2 = False
        return body


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
