"""Spool every trace that starts in a window, from searches that cannot be paged.

Each service has a *sweep* through the window. A search that may have left traces out is repeated in
a narrower window or, at the narrowest, with a higher limit. If neither is possible, it is a gap.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter, call

from cormel_import.choices import TraceBackendName
from cormel_import.fetching.client import Client
from cormel_import.fetching.failures import ResponseTooLargeError, StatusError
from cormel_import.fetching.spool import Record, Spool
from cormel_import.fetching.traces.backend import (
    Download,
    FoundTrace,
    Search,
    SearchResult,
    TraceBackend,
)
from cormel_import.fetching.traces.jaeger import Jaeger
from cormel_import.fetching.traces.limits import USUAL_LIMIT, SearchLimits
from cormel_import.fetching.traces.sweeps import Sweep
from cormel_import.fetching.traces.tempo import Tempo
from cormel_import.fetching.traces.zipkin import Zipkin
from cormel_import.fetching.window import MINUTE
from cormel_import.formats.text.timestamps import (
    format_duration,
    format_precise_timestamp,
    format_timestamp,
)
from cormel_import.progress import Progress

BACKENDS: dict[TraceBackendName, Callable[[Client, Sequence[str], Progress], TraceBackend]] = {
    "jaeger": Jaeger,
    "zipkin": Zipkin,
    "tempo": Tempo,
}

# How far past the window's end a search may go, for the late spans of traces that start in it.
_MAX_MARGIN = MINUTE
_LIMIT_GROWTH = 4
# Traces that take a request each are committed in batches of this many.
_DOWNLOADS_PER_COMMIT = 100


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
        self._services = services
        self._max_traces = max_traces
        self._progress = progress
        self._client = client
        self._spool = spool
        self._checkpoint = spool.checkpoint
        self._window = spool.checkpoint.window
        self._limits = SearchLimits()
        self._has_old_traces = False
        # This is an upper bound, since it counts a trace again if it comes with more spans.
        self._stored_count = spool.count()

    def fetch(self) -> None:
        """Search until every sweep has reached the end, or there are more traces than wanted."""
        services = self._backend.prepare(self._window)
        resolution = self._backend.resolution
        start = self._window.widened_to(resolution).start
        positions = self._checkpoint.positions
        self._checkpoint.positions = {name: positions.get(name, start) for name in services}
        sweeps = [
            Sweep(service, position, resolution, USUAL_LIMIT)
            for service, position in self._checkpoint.positions.items()
        ]
        while not self._has_too_many():
            end = self._backend.searched_window(self._window, self._checkpoint.longest_trace).end
            # Those furthest behind go first, so that a fetch which stops early is whole up to then.
            unfinished = sorted(
                (sweep for sweep in sweeps if sweep.position < end), key=attrgetter("position")
            )
            if not unfinished:
                break
            self._search_once(unfinished[: self._client.server.connections], end)
            self._spool.commit()
            self._progress.part_done("traces", self._window.share_before(self.position()))
        if self._services and self._spool.is_empty():
            self._progress.notify(f"No trace in the window reaches {' or '.join(self._services)}.")

    def position(self) -> int:
        """Return the position of the sweep that is furthest behind."""
        earliest = min(self._checkpoint.positions.values(), default=self._window.start)
        return max(earliest, self._window.start)

    def evidence(self) -> str:
        """Say why no search has left traces out, and what the store could hide even so."""
        sentence = "Searches covered the whole window, and each stayed below its limit."
        return f"{sentence} {self._backend.caveat}".strip()

    def _has_too_many(self) -> bool:
        """Return True once the earliest traces that `--max-traces` allows are known."""
        return (
            self._stored_count > self._max_traces
            and self._spool.count(before=self.position()) > self._max_traces
        )

    def _search_once(self, sweeps: list[Sweep], end: int) -> None:
        """Run the next search of each sweep, all at the same time."""
        searches = [
            Search(sweep.service, sweep.next_window(end), self._limits.allowed(sweep.limit))
            for sweep in sweeps
        ]
        outcomes = self._client.map(self._try_search, searches)
        for sweep, search, outcome in zip(sweeps, searches, outcomes, strict=True):
            if not isinstance(outcome, StatusError):
                self._limits.record_result(search, outcome.traces)
                self._take_result(sweep, search, outcome)
            elif not self._limits.record_refusal(search, outcome):
                raise outcome

    def _try_search(self, search: Search) -> SearchResult | StatusError:
        try:
            return self._backend.search(search)
        except StatusError as error:
            return error
        except ResponseTooLargeError:
            return SearchResult([], fill=0, size_fill=2, fault="the response was too large")

    def _take_result(self, sweep: Sweep, search: Search, result: SearchResult) -> None:
        """Narrow the sweep, raise its limit, or else store the result and move on."""
        count = len(result.traces)
        fill = max(result.fill, result.size_fill, self._limits.may_be_capped(count))
        is_doubtful = fill >= 1 or result.fault
        if is_doubtful and search.window.width > self._backend.resolution:
            sweep.narrow(search.window, fill, [trace.start for trace in result.traces])
            return
        higher_limit = self._limits.allowed(search.limit * _LIMIT_GROWTH)
        if result.fill >= 1 and higher_limit > search.limit:
            sweep.limit = higher_limit
            return
        self._store(result.traces)
        if is_doubtful:
            self._report_doubt(search, result)
        if count < USUAL_LIMIT // _LIMIT_GROWTH:
            sweep.limit = USUAL_LIMIT
        sweep.advance(search.window, fill)
        self._checkpoint.positions[sweep.service] = sweep.position

    def _report_doubt(self, search: Search, result: SearchResult) -> None:
        """Record what may be missing from a search that can be neither narrowed nor raised."""
        count = len(result.traces)
        width = format_duration(search.window.width / 1e6)
        place = format_precise_timestamp(search.window.start)
        place += f" in {search.service}" if search.service else ""
        cause = result.fault
        if result.fill >= 1:
            cause = f"the server allows no higher limit than {search.limit:,}"
        elif self._limits.is_capped(count):
            cause = f"the server returns at most {count:,} for a search"
        if cause:
            self._checkpoint.add_gap(
                f"Traces may be missing, since {cause}, in the {width} from", place
            )
        elif self._limits.may_be_capped(count):
            self._progress.notify(
                f"The {width} from {place} has exactly {count:,} traces. If the server caps its "
                "results at that number without saying so, there are more."
            )

    def _store(self, traces: list[FoundTrace]) -> None:
        """Spool the wanted traces that start in the window, unless it has them already."""
        wanted = [trace for trace in traces if trace.is_wanted and trace.start in self._window]
        self._notify_of_old_traces(traces)
        longest = max((trace.last_start - trace.start for trace in wanted), default=0)
        self._checkpoint.longest_trace = min(
            max(longest, self._checkpoint.longest_trace), _MAX_MARGIN
        )
        new_traces = [trace for trace in wanted if self._is_new(trace)]
        if not self._backend.downloads_by_request:
            self._add(new_traces, (trace.download() for trace in new_traces))
            return
        new_traces.sort(key=attrgetter("start"))
        for first in range(0, len(new_traces), _DOWNLOADS_PER_COMMIT):
            batch = new_traces[first : first + _DOWNLOADS_PER_COMMIT]
            self._add(batch, self._client.map(call, [trace.download for trace in batch]))
            self._spool.commit()

    def _notify_of_old_traces(self, traces: list[FoundTrace]) -> None:
        """Say once that the window has parts of traces which began well before it."""
        earliest = min(traces, key=attrgetter("start"), default=None)
        if earliest and earliest.start < self._window.start - MINUTE and not self._has_old_traces:
            self._has_old_traces = True
            self._progress.notify(
                "Traces that began before --since are left out, though they go on in the window. "
                f"One began at {format_timestamp(earliest.start)}."
            )

    def _is_new(self, trace: FoundTrace) -> bool:
        """Return True if the spool lacks a trace, or has it with fewer spans."""
        stored_spans = self._spool.size_of(trace.id)
        return stored_spans is None or stored_spans < trace.span_count

    def _add(self, traces: list[FoundTrace], downloads: Iterable[Download]) -> None:
        def records() -> Iterable[Record]:
            for trace, download in zip(traces, downloads, strict=True):
                if download.gap:
                    self._checkpoint.add_gap(download.gap, trace.id)
                if download.line:
                    self._stored_count += 1
                    yield Record(trace.id, trace.start, 1, trace.span_count, download.line)

        self._spool.add(records())
