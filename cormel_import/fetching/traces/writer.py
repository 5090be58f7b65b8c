"""Add the traces that a search has found to the spool, downloading them if need be."""

from collections.abc import Iterable, Iterator
from operator import attrgetter, call

from cormel_import.fetching.client import Client
from cormel_import.fetching.spool import Spool, SpoolEntry
from cormel_import.fetching.traces.backend import Download, FoundTrace
from cormel_import.formats.text.timestamps import MINUTE, format_timestamp
from cormel_import.progress import Progress

# Traces that take a request each are committed in batches of this many.
_DOWNLOADS_PER_COMMIT = 100


class TraceWriter:
    """Spools each wanted trace that starts in the window once, with the most spans seen for it."""

    def __init__(
        self, spool: Spool, client: Client, downloads_by_request: bool, progress: Progress
    ) -> None:
        self._spool = spool
        self._checkpoint = spool.checkpoint
        self._client = client
        self._downloads_by_request = downloads_by_request
        self._progress = progress
        self._has_seen_old_traces = False
        # This is an upper bound, since it counts a trace again if it comes with more spans.
        self.stored_count = spool.count()

    def store(self, traces: list[FoundTrace]) -> None:
        """Spool those of a search's traces that are wanted and new."""
        window = self._checkpoint.window
        self._notify_of_old_traces([trace for trace in traces if trace.is_wanted])
        wanted = [trace for trace in traces if trace.is_wanted and trace.start in window]
        lags = [trace.service_lag for trace in wanted]
        self._checkpoint.longest_lag = max([self._checkpoint.longest_lag, *lags])
        new_traces = sorted(filter(self._is_new, wanted), key=attrgetter("start"))
        # These become gaps only at the end, since a run that resumes this search tries them again.
        failures: list[tuple[str, str]] = []
        if self._downloads_by_request:
            for first in range(0, len(new_traces), _DOWNLOADS_PER_COMMIT):
                batch = new_traces[first : first + _DOWNLOADS_PER_COMMIT]
                downloads = self._client.map(call, [trace.download for trace in batch])
                self._spool.add(self._as_entries(batch, downloads, failures))
                self._spool.commit()
        else:
            downloads = (trace.download() for trace in new_traces)
            self._spool.add(self._as_entries(new_traces, downloads, failures))
        for cause, trace_id in failures:
            self._checkpoint.add_gap(cause, trace_id)

    def _is_new(self, trace: FoundTrace) -> bool:
        """Return True if the spool lacks a trace, or has it with fewer spans."""
        stored_spans = self._spool.span_count_of(trace.id)
        return stored_spans is None or stored_spans < trace.span_count

    def _as_entries(
        self,
        traces: list[FoundTrace],
        downloads: Iterable[Download],
        failures: list[tuple[str, str]],
    ) -> Iterator[SpoolEntry]:
        """Yield an entry for each trace that came. Add the cause and id of others to `failures`."""
        for trace, download in zip(traces, downloads, strict=True):
            if download.line is None:
                failures.append((download.gap, trace.id))
                continue
            if download.gap:
                self._checkpoint.add_gap(download.gap, trace.id)
            self.stored_count += 1
            yield SpoolEntry(trace.id, trace.start, download.line, span_count=trace.span_count)

    def _notify_of_old_traces(self, traces: list[FoundTrace]) -> None:
        """Say once that the window has parts of traces which began well before it."""
        window_start = self._checkpoint.window.start
        earliest = min((trace.start for trace in traces), default=window_start)
        if earliest < window_start - MINUTE and not self._has_seen_old_traces:
            self._has_seen_old_traces = True
            self._progress.notify(
                "Traces that began before --since are left out, though they go on in the window. "
                f"One began at {format_timestamp(earliest)}."
            )
