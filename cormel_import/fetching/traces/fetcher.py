"""Find every trace that starts in a window, by searches that cannot be paged.

Each service has a *sweep* through the window. A search that may have left traces out is repeated in
a narrower window or, at the narrowest, with a higher limit. If neither is possible, it is a gap.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter

from cormel_import.choices import TraceBackendName
from cormel_import.fetching.client import Client
from cormel_import.fetching.failures import (
    ResponseTooLargeError,
    ServerError,
    StatusError,
    TooSlowError,
)
from cormel_import.fetching.spool import Spool
from cormel_import.fetching.traces.backend import Search, SearchResult, TraceBackend
from cormel_import.fetching.traces.jaeger import Jaeger
from cormel_import.fetching.traces.limits import DEFAULT_LIMIT, SearchLimits
from cormel_import.fetching.traces.sweeps import Sweep
from cormel_import.fetching.traces.tempo import Tempo
from cormel_import.fetching.traces.writer import TraceWriter
from cormel_import.fetching.traces.zipkin import Zipkin
from cormel_import.formats.text.timestamps import (
    HOUR,
    SECOND,
    format_duration,
    format_precise_timestamp,
)
from cormel_import.progress import Progress

BACKENDS: dict[TraceBackendName, Callable[[Client, Sequence[str], Progress], TraceBackend]] = {
    "jaeger": Jaeger,
    "zipkin": Zipkin,
    "tempo": Tempo,
}

_LIMIT_GROWTH = 4
# Searches for a service may go this far past the window, for the traces that reach it late.
_MAX_MARGIN = HOUR
# After this many services have failed, the server is at fault, and not their data.
_MAX_FAILED_SERVICES = 3


class TraceFetcher:
    """Implements `Fetcher` for any `TraceBackend`."""

    def __init__(
        self,
        backend: TraceBackendName,
        services: Sequence[str],
        max_traces: int,
        progress: Progress,
        client: Client,
        spool: Spool,
    ) -> None:
        self._backend = BACKENDS[backend](client, services, progress)
        self._writer = TraceWriter(spool, client, self._backend.downloads_by_request, progress)
        self._services = services
        self._max_traces = max_traces
        self._progress = progress
        self._client = client
        self._spool = spool
        self._checkpoint = spool.checkpoint
        self._window = spool.checkpoint.window
        self._limits = SearchLimits()
        self._sweeps: list[Sweep] = []
        # The error for each service whose sweep has been given up, so that the others can go on.
        self._failed_services: dict[str, StatusError] = {}
        # The size of the largest result that no narrower search could check for a cap.
        self._unchecked_count = 0

    def fetch(self) -> None:
        """Search until every sweep has reached the end, or there are more traces than wanted."""
        self._sweeps = self._create_sweeps(self._backend.prepare(self._window))
        while not self._has_too_many():
            end = self._window.end + self._margin()
            # Those furthest behind go first, so that a fetch which stops early is whole up to then.
            unfinished = sorted(
                (sweep for sweep in self._sweeps if sweep.position < end),
                key=attrgetter("position"),
            )
            if not unfinished:
                break
            self._search_once(unfinished[: self._client.server.connections], end)
            self._spool.commit()
            self._progress.part_done("traces", self._window.share_before(self._sweep_position()))
        if self._failed_services:
            raise self._failed_services_error()
        if self._services and self._spool.is_empty():
            self._progress.notify(f"No trace in the window reaches {' or '.join(self._services)}.")

    def position(self) -> int:
        """Return the position of the service that is furthest behind."""
        earliest = min(self._checkpoint.positions.values(), default=self._window.start)
        return max(earliest, self._window.start)

    def evidence(self) -> str:
        """Say why no search has left traces out, and what the store could hide even so."""
        sentences = ["Searches covered the whole window, and each stayed below its limit."]
        count = self._unchecked_count
        if count and count % 10 == 0 and count == self._limits.largest_count:
            sentences.append(
                f"But exactly {count:,} traces fall within {self._narrowest_width()}, so a cap of "
                "the server's at that number would go unnoticed."
            )
        if self._backend.searches_past_window:
            last = format_precise_timestamp(max(self._sweep_position(), self._window.end))
            sentences.append(f"A trace that reaches the service only after {last} is not found.")
        return " ".join([*sentences, self._backend.caveat]).strip()

    def _create_sweeps(self, services: list[str]) -> list[Sweep]:
        """Return a sweep for each service, at the position that any earlier run has reached."""
        stored_positions = self._checkpoint.positions
        for service, position in stored_positions.items():
            if service not in services and position < self._window.end:
                cause = "The server no longer lists services whose traces were not all fetched"
                self._checkpoint.add_gap(cause, service)
        resolution = self._backend.resolution
        start = self._window.widened_to(resolution).start
        self._checkpoint.positions = {name: stored_positions.get(name, start) for name in services}
        return [
            Sweep(service, position, resolution, DEFAULT_LIMIT)
            for service, position in self._checkpoint.positions.items()
        ]

    def _sweep_position(self) -> int:
        """Return the position of the sweep that is furthest behind, among those that go on."""
        return min((sweep.position for sweep in self._sweeps), default=self._window.end)

    def _margin(self) -> int:
        """Return how far past the window to search. Later traces may lag more than those seen."""
        if not self._backend.searches_past_window:
            return 0
        return min(2 * self._checkpoint.longest_lag, _MAX_MARGIN)

    def _has_too_many(self) -> bool:
        """Return True once the earliest traces that `--max-traces` allows are known."""
        return (
            self._writer.stored_count > self._max_traces
            and self._spool.count(before=self._sweep_position()) > self._max_traces
        )

    def _search_once(self, sweeps: list[Sweep], end: int) -> None:
        """Run the next search of each sweep, all at the same time."""
        searches = [
            Search(sweep.service, sweep.next_window(end), self._limits.allowed(sweep.limit))
            for sweep in sweeps
        ]
        outcomes = self._client.map(self._try_search, searches)
        for sweep, search, outcome in zip(sweeps, searches, outcomes, strict=True):
            if isinstance(outcome, SearchResult):
                self._limits.record_result(search, outcome.traces)
                self._take_result(sweep, search, outcome)
            elif isinstance(outcome, TooSlowError):
                self._take_timeout(sweep, search, outcome)
            elif not self._limits.record_refusal(search, outcome):
                self._give_up_service(sweep, outcome)

    def _try_search(self, search: Search) -> SearchResult | StatusError | TooSlowError:
        """Return a search's result, or its error if another search may avoid that."""
        try:
            return self._backend.search(search)
        except (StatusError, TooSlowError) as error:
            return error
        except ResponseTooLargeError:
            return SearchResult([], limit_usage=0, size_usage=2, fault="the response was too large")

    def _give_up_service(self, sweep: Sweep, error: StatusError) -> None:
        """Let the other services go on after an error that may concern only this one's data."""
        if error.status not in (400, 500) or not sweep.service:
            raise error
        self._sweeps.remove(sweep)
        self._failed_services[sweep.service] = error
        if len(self._failed_services) > _MAX_FAILED_SERVICES:
            raise self._failed_services_error()

    def _failed_services_error(self) -> ServerError:
        *_, last_error = self._failed_services.values()
        return ServerError(
            f"The search for {', '.join(self._failed_services)} failed. {last_error}"
        )

    def _take_timeout(self, sweep: Sweep, search: Search, error: TooSlowError) -> None:
        if sweep.timeouts >= self._client.server.retries:
            raise error
        sweep.record_timeout(search.window)
        self._client.notify_once(f"{error} A narrower search is sent after a pause.")

    def _take_result(self, sweep: Sweep, search: Search, result: SearchResult) -> None:
        """Narrow the sweep, raise its limit, or else store the result and move on."""
        count = len(result.traces)
        usage = max(result.limit_usage, result.size_usage, self._limits.cap_usage(count))
        may_be_truncated = usage >= 1 or result.fault
        if may_be_truncated and search.window.width > self._backend.resolution:
            sweep.narrow(search.window, usage, [trace.start for trace in result.traces])
            return
        higher_limit = self._limits.allowed(search.limit * _LIMIT_GROWTH)
        if result.limit_usage >= 1 and higher_limit > search.limit:
            sweep.limit = higher_limit
            return
        self._writer.store(result.traces)
        if may_be_truncated:
            self._record_truncation(search, result)
        if count < DEFAULT_LIMIT // _LIMIT_GROWTH:
            sweep.limit = DEFAULT_LIMIT
        sweep.advance(search.window, usage)
        self._checkpoint.positions[sweep.service] = sweep.position

    def _record_truncation(self, search: Search, result: SearchResult) -> None:
        """Record what may be missing from a search that can be neither narrowed nor raised."""
        count = len(result.traces)
        cause = result.fault
        if result.limit_usage >= 1:
            cause = f"the server allows no higher limit than {search.limit:,}"
        elif self._limits.cap_usage(count) >= 1:
            self._unchecked_count = count
            if self._limits.is_capped:
                cause = f"the server returns at most {count:,} for a search"
        if cause:
            start = format_precise_timestamp(search.window.start)
            place = f"the {self._narrowest_width()} from {start}"
            place += f" in {search.service}" if search.service else ""
            self._checkpoint.add_gap(f"Traces may be missing, since {cause}", place)

    def _narrowest_width(self) -> str:
        return format_duration(self._backend.resolution / SECOND)
