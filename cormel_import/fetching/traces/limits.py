"""Learn how many traces a server lets one search return.

A server may *refuse* a limit that is too high. It may also *cap* its results without a sign, so
that a search which seems to be well below its limit has in fact left traces out.
"""

import re

from cormel_import.fetching.failures import StatusError
from cormel_import.fetching.traces.backend import FoundTrace, Search

# No one would configure this number as a cap, so a result of this size tells the two apart.
USUAL_LIMIT = 1_023
MAX_LIMIT = 1 << 18

_ABOUT_THE_LIMIT = re.compile(r"\blimit\b.*\bmax|\bmax.*\blimit\b|depth|num_?traces", re.IGNORECASE)
_MIN_CAP = 10


class SearchLimits:
    """Remembers the limits that the server has accepted and refused, and its largest result."""

    def __init__(self) -> None:
        self._highest_accepted = 0
        self._lowest_refused: int | None = None
        self._largest_count = 0
        # The first search that had that many traces, and their ids.
        self._largest_search: Search | None = None
        self._largest_ids: frozenset[str] = frozenset()
        # Whether that search is known to have left traces out.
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
        """Remember a result, and notice if it has a trace that a wider search has left out."""
        self._highest_accepted = max(self._highest_accepted, search.limit)
        if len(traces) > self._largest_count:
            self._largest_count = len(traces)
            self._largest_search = search
            self._largest_ids = frozenset(trace.id for trace in traces)
            self._is_capped = False
        elif self._is_within_largest_search(search):
            self._is_capped |= any(trace.id not in self._largest_ids for trace in traces)

    def may_be_capped(self, count: int) -> bool:
        """Return True for a round number of traces that no result has ever exceeded."""
        is_round = count % 10 == 0 or count.bit_count() == 1
        return is_round and count == self._largest_count >= _MIN_CAP

    def is_capped(self, count: int) -> bool:
        """Return True if a result of this size is known to have left traces out before."""
        return self._is_capped and self.may_be_capped(count)

    def _is_within_largest_search(self, search: Search) -> bool:
        largest = self._largest_search
        return (
            largest is not None
            and largest.service == search.service
            and largest.window.start <= search.window.start
            and search.window.end <= largest.window.end
        )
