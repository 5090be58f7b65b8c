"""Define what the sweep needs from a trace store, which is a search of one window with a limit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from cormel_import.fetching.window import TimeWindow

# This stands for the service in a search that covers every wanted service at once.
ALL_SERVICES = ""


class Search(NamedTuple):
    """Asks for the traces of one service in a window."""

    service: str
    window: TimeWindow
    limit: int


class Download(NamedTuple):
    """Holds a trace as one line of JSON. `gap` is the cause if all or some of it is missing."""

    line: bytes | None
    gap: str = ""


class FoundTrace(NamedTuple):
    """Describes a trace that a search has found."""

    id: str
    start: int
    # A later search may find it with more spans. This is 0 if the search does not tell.
    span_count: int
    download: Callable[[], Download]
    # False if the trace does not reach any of the services that the user named.
    is_wanted: bool = True
    # How long after its start it reaches the service that was searched for.
    service_lag: int = 0

    @classmethod
    def of(
        cls,
        trace_id: str,
        span_starts: Sequence[int],
        root_starts: Sequence[int],
        download: Callable[[], Download],
        service_starts: Sequence[int] = (),
    ) -> "FoundTrace":
        """Describe a trace by the starts of all its spans, its roots, and the service's spans."""
        # The root decides, so that a child with a wrong clock cannot move it out of the window.
        start = min(root_starts or span_starts)
        service_lag = min(service_starts, default=start) - start
        return cls(trace_id, start, len(span_starts), download, service_lag=service_lag)


@dataclass(frozen=True)
class SearchResult:
    """Holds the traces that a search has found, and the signs that it has left some out."""

    traces: list[FoundTrace]
    # The share of the limit that the result takes up. From 1 on, traces may have been left out.
    limit_usage: float
    # The same for a limit on the size of a response, which no search can raise.
    size_usage: float = 0
    # The cause, if the result is known to be cut short whatever the limit.
    fault: str | None = None


class TraceBackend(Protocol):
    """Searches one kind of trace store."""

    @property
    def resolution(self) -> int:
        """Return the width of the narrowest window. Every window is a multiple of it."""

    @property
    def downloads_by_request(self) -> bool:
        """Return True if each trace that a search finds takes a request of its own."""

    @property
    def searches_past_window(self) -> bool:
        """Return True if a wanted trace may be found only by a span after the window's end."""

    @property
    def caveat(self) -> str:
        """Return a sentence about what the store can leave out unnoticed, or an empty text."""

    def prepare(self, window: TimeWindow) -> list[str]:
        """Get ready to search a window, and return the services that each need their searches."""

    def search(self, search: Search) -> SearchResult:
        """Return the traces that the store finds. This may be called from several threads.

        A search that times out is not retried, since the sweep sends a narrower one.
        """
