"""Find when a feature began: the time from which a far greater share of the traces have it.

This is a change-point search. Each trace with the feature is tried as the first one after the
change, and the split that best fits two constant shares wins.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from cormel_import.formats.text.timestamps import as_datetime

# Two shares must be this many times as likely as one, for each position that the change could have.
MIN_LIKELIHOOD_RATIO = 30
# The share after the onset must be this many times the share before it.
MIN_RISE = 2


class Onset(NamedTuple):
    """Holds when the first trace after the change started, and the feature's share on each side."""

    time: int
    share_before: float
    share_after: float


class Period(NamedTuple):
    """Holds the time in which a change holds. It has no `end` if it lasts as long as the input."""

    start: int
    end: int | None

    def contains(self, times: Any) -> Any:
        """Test whether each of some times, in an array or a polars expression, is in the period."""
        is_started = times >= self.start
        return is_started if self.end is None else is_started & (times < self.end)

    def describe(self) -> str:
        """Return the words that begin a sentence about the period."""
        start = f"{as_datetime(self.start):%H:%M:%S}"
        if self.end is None:
            return f"Since {start} UTC"
        return f"From {start} to {as_datetime(self.end):%H:%M:%S} UTC"


def refine_period(
    rough: Period, times: NDArray[np.int64], has_feature: NDArray[np.bool_]
) -> Period:
    """Move a period's bounds to the first and the last of the traces with which it stands out."""
    is_within = rough.contains(times)
    onset = find_onset(times, has_feature, is_within)
    start = onset.time if onset else rough.start
    if rough.end is None:
        return Period(start, None)
    # The end is an onset in reversed time.
    ending = find_onset(-times, has_feature, is_within)
    return Period(start, 1 - ending.time if ending else rough.end)


def find_onset(
    times: NDArray[np.int64], has_feature: NDArray[np.bool_], is_failed: NDArray[np.bool_]
) -> Onset | None:
    """Return the feature's onset, or None if no change is significant.

    An input may hold several episodes, and one may have ended. So the onset is sought before the
    median failed trace with the feature, and all that follows nine tenths of those is ignored.
    """
    order = np.argsort(times, kind="stable")
    # A hit is a trace with the feature, and its position is the number of traces before it.
    hit_positions = np.flatnonzero(has_feature[order])
    failed_hits = np.flatnonzero(is_failed[order][hit_positions])
    if not len(failed_hits):
        return None
    median_hit = failed_hits[len(failed_hits) // 2]
    last_hit = failed_hits[len(failed_hits) * 9 // 10]
    hit_count = last_hit + 1
    trace_count = hit_positions[last_hit] + 1

    # Each of these has a value for every candidate onset.
    traces_before = hit_positions[: median_hit + 1]
    traces_after = trace_count - traces_before
    hits_before = np.arange(len(traces_before))
    hits_after = hit_count - hits_before
    share_before = hits_before / np.maximum(traces_before, 1)
    share_after = hits_after / traces_after
    gains = (
        log_likelihood(hits_before, traces_before)
        + log_likelihood(hits_after, traces_after)
        - log_likelihood(hit_count, trace_count)
    )
    gains[share_after < MIN_RISE * share_before] = 0

    best = gains.argmax()
    if gains[best] < np.log(MIN_LIKELIHOOD_RATIO * trace_count):
        return None
    time = int(times[order[traces_before[best]]])
    return Onset(time, float(share_before[best]), float(share_after[best]))


def log_likelihood(
    hits: NDArray[np.int64] | int, traces: NDArray[np.int64] | int
) -> NDArray[np.float64]:
    """Return the log-likelihood of so many hits, if every trace has the same chance of one."""
    share = hits / np.maximum(traces, 1)
    return np.asarray(xlogy(hits, share) + xlogy(traces - hits, 1 - share))
