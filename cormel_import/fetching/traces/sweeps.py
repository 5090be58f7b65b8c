"""Choose the windows in which one service is searched, from the start of a fetch to its end.

A search's *usage* is the share of its limits that its result takes up. From 1 on, it is too wide.
"""

from dataclasses import dataclass, field

from cormel_import.fetching.window import TimeWindow
from cormel_import.formats.text.timestamps import DAY

# This leaves room for a time that is busier than the one before.
_TARGET_USAGE = 0.75
_MAX_GROWTH = 4
# After a time-out, the widest window allowed grows by only this factor with each search.
_RECOVERY = 1.1
# By default, Tempo refuses to search more than a week at once.
_MAX_WIDTH = 7 * DAY


@dataclass
class Sweep:
    """Moves through time in adjoining windows, each as wide as the last result suggests."""

    service: str
    # Everything before this time has been fetched.
    position: int
    # Every window is a multiple of this.
    resolution: int
    limit: int
    # The number of searches in a row that have timed out.
    timeouts: int = 0
    _width: float = _MAX_WIDTH
    _max_width: float = _MAX_WIDTH
    # Times at which a window must end, because a burst of traces may start or end there.
    _edges: list[int] = field(default_factory=list)

    def next_window(self, end: int) -> TimeWindow:
        """Return the window to search next, which stops at `end` at the latest."""
        self._edges = [edge for edge in self._edges if edge > self.position]
        width = max(int(min(self._width, self._max_width)), 1)
        window_end = min(self.position + width, end, *self._edges)
        return TimeWindow(self.position, window_end).widened_to(self.resolution)

    def advance(self, window: TimeWindow, usage: float) -> None:
        """Move past a window that has been fetched."""
        self.position = window.end
        self.timeouts = 0
        self._width = window.width * _TARGET_USAGE / max(usage, _TARGET_USAGE / _MAX_GROWTH)
        self._max_width = min(self._max_width * _RECOVERY, _MAX_WIDTH)

    def narrow(self, window: TimeWindow, usage: float, trace_starts: list[int]) -> None:
        """Make the next window at most half as wide as one that held too many traces."""
        self._width = window.width * min(_TARGET_USAGE / max(usage, 1), 0.5)
        if trace_starts:
            # If the traces are all in one burst, this finds it without many more full searches.
            first = min(trace_starts)
            last = max(trace_starts)
            burst = TimeWindow(first - _MAX_GROWTH * (last - first), last + 1)
            if burst.width < self._width:
                burst = burst.widened_to(self.resolution)
                self._edges += [burst.start, burst.end]

    def record_timeout(self, window: TimeWindow) -> None:
        """Keep the next windows much narrower than one that the server could not search in time."""
        self.timeouts += 1
        self._max_width = window.width / _MAX_GROWTH
