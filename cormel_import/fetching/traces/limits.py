"""Learn how many traces a server lets one search return.

A server may *refuse* a limit that is too high. It may also *cap* its results without a sign, so
that a search which seems to be well below its limit has in fact left traces out.
"""

import re
from typing import NamedTuple

from cormel_import.fetching.failures import StatusError
from cormel_import.fetching.traces.backend import FoundTrace, Search

# No one would configure this number as a cap, so a result of this size tells the two apart.
USUAL_LIMIT = 1_023
MAX_LIMIT = 1 << 18

_ABOUT_THE_LIMIT = re.compile(r"\blimit\b.*\bmax|\bmax.*\blimit\b|depth|num_?traces", re.IGNORECASE)
_MIN_CAP = 10


class _Result(NamedTuple):
    search: Search
    ids: frozenset[str]

    def lacks_traces_of(self, other: "_Result") -> bool:
        """Return True if the other search found a trace that this one should have found too."""
        covers_other = (
            self.search.service == other.search.service
            and self.search.window.start <= other.search.window.start
            and other.search.window.end <= self.search.window.end
        )
        return covers_other and not other.ids <= self.ids


class SearchLimits:
    """Remembers the limits that the server has accepted and refused, and its largest result."""

    def __init__(self) -> None:
        self._highest_accepted = 0
        self._lowest_refused: int | None = None
        self._largest_count = 0
        # The first result that had that many traces, and the latest result for each service.
        self._largest: _Result | None = None
        self._latest: dict[str, _Result] = {}
        # Whether a result of that size is known to have left traces out.
        self._is_capped = False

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
        is_raised = search.limit > USUAL_LIMIT
        is_about_limit = is_raised or _ABOUT_THE_LIMIT.search(error.detail)
        if error.status not in (400, 413, 422, 500) or not is_about_limit:
            return False
        self._lowest_refused = min(search.limit, self._lowest_refused or search.limit)
        return True

    def record_result(self, search: Search, traces: list[FoundTrace]) -> None:
        """Remember a result, and notice if it proves that the largest one has left traces out."""
        result = _Result(search, frozenset(trace.id for trace in traces))
        previous = self._latest.get(search.service)
        self._latest[search.service] = result
        self._highest_accepted = max(self._highest_accepted, search.limit)
        if len(traces) > self._largest_count:
            self._largest_count = len(traces)
            self._largest = result
            self._is_capped = bool(previous and result.lacks_traces_of(previous))
        elif self._largest:
            self._is_capped |= self._largest.lacks_traces_of(result)

    def may_be_capped(self, count: int) -> bool:
        """Return True for a round number of traces that no result has ever exceeded."""
        is_round = count % 10 == 0 or count.bit_count() == 1
        return is_round and count == self._largest_count >= _MIN_CAP

    def is_capped(self, count: int) -> bool:
        """Return True if a result of this size is known to have left traces out before."""
        return self._is_capped and self.may_be_capped(count)
