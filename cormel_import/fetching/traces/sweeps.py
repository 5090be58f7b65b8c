"""Choose the windows in which one service is searched, from the start of a fetch to its end."""

from dataclasses import dataclass, field

from cormel_import.fetching.window import DAY, TimeWindow

# A window is as wide as should fill this share of a search, which leaves room for a busier time.
_TARGET_FILL = 0.75
_MAX_GROWTH = 4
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
    _width: int = _MAX_WIDTH
    # Times at which a window must end, because a burst of traces may start or end there.
    _edges: list[int] = field(default_factory=list)

    def next_window(self, end: int) -> TimeWindow:
        """Return the window to search next, which stops at `end` at the latest."""
        self._edges = [edge for edge in self._edges if edge > self.position]
        window_end = min(self.position + max(self._width, 1), end, *self._edges)
        return TimeWindow(self.position, window_end).widened_to(self.resolution)

    def advance(self, window: TimeWindow, fill: float) -> None:
        """Move past a window that has been fetched."""
        self.position = window.end
        growth = _TARGET_FILL / max(fill, _TARGET_FILL / _MAX_GROWTH)
        self._width = min(int(window.width * growth), _MAX_WIDTH)

    def narrow(self, window: TimeWindow, fill: float, trace_starts: list[int]) -> None:
        """Make the next window at most half as wide as one that held too many traces."""
        self._width = int(window.width * min(_TARGET_FILL / max(fill, 1), 0.5))
        if trace_starts:
            # If the traces are all in one burst, this finds it without many more full searches.
            first = min(trace_starts)
            last = max(trace_starts)
            burst = TimeWindow(first - _MAX_GROWTH * (last - first), last + 1)
            if burst.width < self._width:
                burst = burst.widened_to(self.resolution)
                self._edges += [burst.start, burst.end]
