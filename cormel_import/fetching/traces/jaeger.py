"""Search Jaeger, through whichever of its two HTTP APIs returns spans as they were stored.

That is version 3 of the API, which sends OTLP. But early releases, such as 1.31, translate wrongly:
they drop status messages and the names of events, and fail any span with an HTTP status of 400 or
more. Those releases, and any without version 3, are searched through the *UI's API* instead.
"""

import re
from collections.abc import Sequence

import msgspec

from cormel_import.errors import CormelError
from cormel_import.fetching.client import Client
from cormel_import.fetching.failures import ServerError, StatusError, error_text
from cormel_import.fetching.traces.backend import Search, SearchResult
from cormel_import.fetching.traces.jaeger_responses import (
    JaegerResponse,
    read_otlp_response,
    read_ui_response,
)
from cormel_import.fetching.window import TimeWindow
from cormel_import.formats.text.listing import join_first
from cormel_import.formats.text.timestamps import MILLISECOND, as_datetime
from cormel_import.progress import Progress

# Only the releases that translate wrongly still use this name.
_EARLY_OTLP_FIELD = b'"instrumentationLibrarySpans":'
_NO_TRACES = re.compile(r"no traces|traces? not found", re.IGNORECASE)


class _Services(msgspec.Struct):
    services: list[str] | None = None
    # The UI's API has them here.
    data: list[str] | None = None


class Jaeger:
    """Implements `TraceBackend`. A search needs a service, and matches the start of its spans."""

    resolution = MILLISECOND
    downloads_by_request = False
    caveat = ""

    def __init__(self, client: Client, services: Sequence[str], progress: Progress) -> None:
        self._client = client
        self._wanted_services = services
        # A trace may reach a wanted service only after the window has ended.
        self.searches_past_window = bool(services)
        # This is None until a first trace has shown how the server translates.
        self._uses_ui_api: bool | None = None

    def prepare(self, window: TimeWindow) -> list[str]:
        """Return Jaeger's names of the wanted services, or of all that it knows."""
        known = self._list_services()
        if not self._wanted_services:
            return known
        wanted = {name.lower(): name for name in self._wanted_services}
        if unknown := sorted(wanted.keys() - {name.lower() for name in known}):
            listed = f"Its services are {join_first(known, 20)}" if known else "It has none"
            raise CormelError(f"Jaeger knows no service {wanted[unknown[0]]}. {listed}.")
        return [name for name in known if name.lower() in wanted]

    def search(self, search: Search) -> SearchResult:
        """Return the whole traces in which a span of the service starts in the window."""
        if self._uses_ui_api is None:
            sample = self._request_otlp(search._replace(limit=1))
            is_early_release = _EARLY_OTLP_FIELD in sample
            if not (is_early_release or self._read(sample, search).traces):
                return SearchResult([], limit_usage=0)
            self._uses_ui_api = is_early_release
        body = self._request_ui_json(search) if self._uses_ui_api else self._request_otlp(search)
        response = self._read(body, search, is_ui_json=self._uses_ui_api)
        # On Elasticsearch the limit is approximate, so only half of it is trusted. On Cassandra
        # it is not one of traces: a search reads three times that many matching spans.
        limit_usage = max(2 * len(response.traces), response.matching_spans / 2) / search.limit
        return SearchResult(response.traces, limit_usage)

    def _list_services(self) -> list[str]:
        try:
            body = self._client.request("GET", "/api/v3/services")
        except StatusError as error:
            if error.status != 404:
                raise
            self._uses_ui_api = True
            body = self._client.request("GET", "/api/services")
        response = self._client.server.decode_optional_fields(body, _Services)
        return sorted(response.services or response.data or [])

    def _request_otlp(self, search: Search) -> bytes:
        params = {
            "query.service_name": search.service,
            "query.start_time_min": _rfc3339(_lower_bound(search)),
            "query.start_time_max": _rfc3339(search.window.end),
            "query.num_traces": search.limit,
            # Jaeger would otherwise shift spans for clock skew, and rename those with one id.
            "query.raw_traces": "true",
        }
        try:
            # Some releases send an empty body for no traces, but so may a proxy in trouble.
            path = "/api/v3/traces"
            return self._client.search(path, params) or self._client.search(path, params)
        except StatusError as error:
            # A proxy's own 404 must not pass for a window without traces.
            if error.status == 404 and _NO_TRACES.search(error.detail):
                return b""
            raise

    def _request_ui_json(self, search: Search) -> bytes:
        params = {
            "service": search.service,
            "start": _lower_bound(search),
            "end": search.window.end,
            "limit": search.limit,
            "raw": "true",
        }
        return self._client.search("/api/traces", params)

    def _read(self, body: bytes, search: Search, is_ui_json: bool = False) -> JaegerResponse:
        try:
            response = (read_ui_response if is_ui_json else read_otlp_response)(body, search)
        except (ValueError, RecursionError) as error:
            raise self._client.server.undecodable(body, error) from None
        if response.error:
            # A search that fails after its first trace still has the status 200.
            cause = self._client.server.quote(error_text(msgspec.json.encode(response.error)))
            raise ServerError(f"Jaeger broke off a search: {cause}.")
        return response


def _lower_bound(search: Search) -> int:
    """Return the time just before the window, since Cassandra does not include the bound."""
    return max(search.window.start - 1, 0)


def _rfc3339(timestamp: int) -> str:
    return f"{as_datetime(timestamp):%Y-%m-%dT%H:%M:%S.%f}Z"
