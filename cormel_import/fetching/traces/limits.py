"""Learn how many traces a server lets one search return.

A server may *refuse* a limit that is too high. It may also *cap* its results without a sign, so
that a search which seems to be well below its limit has in fact left traces out. Only the largest
result so far can have been capped, so that one is checked by narrower searches.
"""

import re
from typing import NamedTuple

from cormel_import.fetching.failures import StatusError
from cormel_import.fetching.traces.backend import FoundTrace, Search

# This is not round, so that reaching it is not mistaken for reaching a server's cap.
DEFAULT_LIMIT = 1_023
MAX_LIMIT = 1 << 18

_ABOUT_THE_LIMIT = re.compile(r"\blimit\b.*\bmax|\bmax.*\blimit\b|depth|num_?traces", re.IGNORECASE)
_MIN_CAP = 10


class _Result(NamedTuple):
    search: Search
    ids: frozenset[str]

    def lacks_traces_of(self, other: "_Result") -> bool:
        """Return True if the other search found a trace for which this one had room."""
        covers_other = (
            self.search.service == other.search.service
            and self.search.window.start <= other.search.window.start
            and other.search.window.end <= self.search.window.end
        )
        return covers_other and len(self.ids) < self.search.limit and not other.ids <= self.ids


class SearchLimits:
    """Remembers the limits that the server has accepted and refused, and its largest result."""

    def __init__(self) -> None:
        self.largest_count = 0
        # Whether a result of that size is known to have left traces out.
        self.is_capped = False
        self._highest_accepted = 0
        self._lowest_refused: int | None = None
        # The first result that had that many traces, and the latest result for each service.
        self._largest: _Result | None = None
        self._latest: dict[str, _Result] = {}

    def allowed(self, limit: int) -> int:
        """Return a limit to try in place of this one, by bisection if the server has refused it."""
        if self._lowest_refused is None or limit < self._lowest_refused:
            return min(limit, MAX_LIMIT)
        return (self._highest_accepted + self._lowest_refused) // 2

    def record_refusal(self, search: Search, error: StatusError) -> bool:
        """Return True, and remember it, if the error is the server's answer to a high limit."""
        if search.limit <= max(self._highest_accepted, 1):
            return False
        # A limit is only raised for a window that has been searched with a lower one.
        is_raised = search.limit > DEFAULT_LIMIT
        is_about_limit = is_raised or _ABOUT_THE_LIMIT.search(error.detail)
        if error.status not in (400, 413, 422, 500) or not is_about_limit:
            return False
        self._lowest_refused = min(search.limit, self._lowest_refused or search.limit)
        return True

    def record_result(self, search: Search, traces: list[FoundTrace]) -> None:
        """Remember a result, and notice if it proves that the largest one has left traces out."""
        if not traces:
            # A store may find out that a window is empty without ever applying the limit.
            return
        result = _Result(search, frozenset(trace.id for trace in traces))
        previous = self._latest.get(search.service)
        self._latest[search.service] = result
        self._highest_accepted = max(self._highest_accepted, search.limit)
        if len(traces) > self.largest_count:
            self.largest_count = len(traces)
            self._largest = result
            self.is_capped = bool(previous and result.lacks_traces_of(previous))
        elif self._largest:
            self.is_capped |= self._largest.lacks_traces_of(result)

    def cap_usage(self, count: int) -> float:
        """Return the share of a cap that a result takes up. It is 1 if it may have been capped."""
        if self.largest_count >= _MIN_CAP and (self.is_capped or count == self.largest_count):
            return count / self.largest_count
        return 0
