"""Find the other work that slow calls wait for, because it holds a pool, a lock or a consumer.

The culprit is another operation of the same service. It runs while nearly every slow call waits,
its calls take at least as long as such a wait, and it seldom runs while a call is fast.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from cormel_import.formats.text.timestamps import SECOND
from cormel_import.graph.tables import ID
from cormel_import.report.changes.effects import Effect
from cormel_import.report.changes.timeline import Timeline, median
from cormel_import.report.statistics.significance import FloatArray
from cormel_import.tracing.calls import (
    HOP_TIME,
    OPERATION,
    QUEUE_TIME,
    RESPONSE_TIME,
    SERVICE,
    START_OFFSET,
    TRACE_KEY,
    CallTable,
    is_among,
)
from cormel_import.tracing.matching import matching_calls

# The culprit runs beside at least this share of the slow calls, and at most this of the others.
MIN_SLOW_OVERLAP = 0.7
MAX_FAST_OVERLAP = 0.35
_START = ":start"


class Culprit(NamedTuple):
    """Holds an operation, its median duration, and the share of the waits in which it runs."""

    operation: str
    seconds: float
    share: float


def find_culprit(effect: Effect, table: CallTable, timeline: Timeline) -> Culprit | None:
    """Return the operation that a delay's calls wait for, if one stands out."""
    condition = effect.rise.feature.condition
    timing = condition.timing
    if not timing or timing.measure == HOP_TIME:
        return None
    calls = table.calls.filter(pl.col(SERVICE) == condition.call[SERVICE])
    trace_starts = pl.Series(timeline.starts[calls[TRACE_KEY].to_numpy()])
    first_start = timeline.starts[timeline.trace_keys].min()
    start = (pl.lit(trace_starts) - first_start) / SECOND + pl.col(START_OFFSET)
    calls = calls.with_columns(start.alias(_START)).filter(trace_starts >= 0)
    calls = calls.drop_nulls([_START, RESPONSE_TIME, OPERATION]).sort(_START)

    is_victim = is_among(effect.hits)
    at_site = calls.join(matching_calls(table, condition.call_site()), on=ID, how="semi")
    at_site = at_site.drop_nulls(timing.measure)
    is_slow = pl.col(timing.measure) > timing.seconds
    # The middle of a wait is looked at. That of a queue lies before its call.
    half = pl.col(timing.measure) / 2
    middle = pl.col(_START) + (-half if timing.measure == QUEUE_TIME else half)
    slow_moments = at_site.filter(is_victim, is_slow).select(middle).to_series().to_numpy()
    of_same_kind = is_among(timeline.of_kind(timeline.trace_keys, effect.request_kind))
    fast_moments = at_site.filter(of_same_kind, ~is_slow).select(middle).to_series().to_numpy()
    if not len(slow_moments) or not len(fast_moments):
        return None

    victims_operations = calls.filter(is_victim)[OPERATION].unique().implode()
    long_calls = calls.filter(
        pl.col(RESPONSE_TIME) >= effect.value / 2, ~pl.col(OPERATION).is_in(victims_operations)
    )
    culprits = []
    for (operation,), runs in long_calls.partition_by(OPERATION, as_dict=True).items():
        share = _share_within(slow_moments, runs)
        if share >= MIN_SLOW_OVERLAP and _share_within(fast_moments, runs) <= MAX_FAST_OVERLAP:
            culprits.append(Culprit(operation, median(runs[RESPONSE_TIME].to_numpy()), share))
    # The longest one is the request, and the others are its steps.
    return max(culprits, key=lambda culprit: culprit.seconds, default=None)


def _share_within(moments: FloatArray, runs: pl.DataFrame) -> float:
    """Return the share of the moments at which one of the calls runs. They are sorted by start."""
    starts = runs[_START].to_numpy()
    latest_ends = np.maximum.accumulate(starts + runs[RESPONSE_TIME].to_numpy())
    last_started = np.searchsorted(starts, moments, "right") - 1
    return float(((last_started >= 0) & (latest_ends[last_started] >= moments)).mean())
