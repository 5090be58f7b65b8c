"""Measure what a rise does to requests, and drop the rises that do no harm.

Among many traces, a drift of a millisecond or a hiccup of a second is significant, and is still no
incident. Times and counts are compared within the one kind of request that the rise hits most.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cormel_import.formats.text.timestamps import SECOND
from cormel_import.report.changes.rises import Rise
from cormel_import.report.changes.timeline import Timeline, median
from cormel_import.report.features.model import MIN_TRACES, TraceKeys
from cormel_import.report.statistics.significance import FloatArray, IntArray
from cormel_import.tracing.calls import (
    ERROR_TEXT,
    LOG_LINE,
    RESPONSE_TIME,
    SEVERITY,
    SPAN_EVENT,
    TRACE_KEY,
    CallTable,
    in_traces,
)
from cormel_import.tracing.matching import matching_calls, matching_messages
from cormel_import.tracing.predicates import Condition

# The time that a rise adds, averaged over its kind of request, must be this share of the usual
# duration. Each request that it hits must lose this many seconds.
MIN_ADDED_SHARE = 0.3
MIN_ADDED_SECONDS = 0.001
# A count, or the share of a service's calls that fail, must grow by this factor.
MIN_GROWTH = 1.5
# A count or a missing line must affect this share more of its kind of request than before.
MIN_SHARE_RISE = 0.05
# A log line counts as missing if no more than this share of the calls lacked it before.
MAX_USUAL_MISSING_SHARE = 0.1
# Any rise but that of an error must last this many seconds, or this share of the input.
MIN_SECONDS = 10
MIN_INPUT_SHARE = 0.12
# It must also show in this many quarters of its period.
_MIN_QUARTERS = 3
_MAX_KINDS_TRIED = 5
_HARMLESS_SEVERITIES = ("TRACE", "DEBUG", "INFO")


@dataclass(frozen=True, eq=False)
class Effect:
    """Represents a harmful rise, as it shows in one kind of request."""

    rise: Rise
    # The position of that kind in the timeline, and those of the rise's traces that are of it.
    request_kind: int
    hits: TraceKeys
    before: TraceKeys
    # The share of that kind's traces in the period that are hits.
    share: float
    # What the feature measures, in those hits and before: a median time in seconds, a median number
    # of calls, or the share of calls that fail. Both are 0 for a message.
    value: float = 0
    usual_value: float = 0
    # For an error, True if mostly the callers recorded it, as they do when they give up waiting.
    is_seen_only_by_caller: bool = False

    @property
    def is_error(self) -> bool:
        """Return True if the feature is an error."""
        return self.rise.feature.group == "error"


def measure_effect(rise: Rise, table: CallTable, timeline: Timeline) -> Effect | None:
    """Return the effect of a rise, or None if it is too small or too brief to be a fault."""
    if rise.feature.group == "error":
        return _error_effect(rise, table, timeline)
    if not _is_lasting(rise, timeline) or _is_routine_line(rise, table):
        return None
    values = _measured_values(rise, table)
    hits_by_kind = timeline.count_by_kind(rise.hits)
    for kind in np.argsort(-hits_by_kind, kind="stable")[:_MAX_KINDS_TRIED].tolist():
        hits, during, before, hits_before = (
            timeline.of_kind(keys, kind)
            for keys in (rise.hits, rise.during, rise.before, rise.hits_before)
        )
        if len(hits) < MIN_TRACES:
            break
        share = timeline.share(hits, during)
        effect = Effect(
            rise, kind, hits, before, share, median(values[hits]), median(values[before])
        )
        if _is_harmful(effect, timeline.share(hits_before, before), timeline):
            return effect
    return None


def failing_shares(
    rise: Rise, failing: Condition, site: Condition, table: CallTable, timeline: Timeline
) -> tuple[float, float]:
    """Return the share of a site's calls that are failing ones, in a rise's period and before."""
    failing_calls = matching_calls(table, failing)
    all_calls = matching_calls(table, site)

    def share_in(trace_keys: TraceKeys) -> float:
        part = in_traces(failing_calls, trace_keys)[TRACE_KEY].to_numpy()
        return timeline.share(part, in_traces(all_calls, trace_keys)[TRACE_KEY].to_numpy())

    return share_in(rise.during), share_in(rise.before)


def _is_harmful(effect: Effect, usual_share: float, timeline: Timeline) -> bool:
    feature = effect.rise.feature
    share_rise = effect.share - usual_share
    if feature.kind in (SPAN_EVENT, LOG_LINE):
        return share_rise > 0
    if feature.kind == "missing log line":
        return share_rise >= MIN_SHARE_RISE and usual_share <= MAX_USUAL_MISSING_SHARE
    if feature.kind == "call count":
        return share_rise >= MIN_SHARE_RISE and effect.value >= MIN_GROWTH * effect.usual_value

    added_seconds = effect.value - effect.usual_value
    usual_duration = median(timeline.durations[effect.before])
    # Time can also move from one call to another, as it does when a child's span is missing. But
    # a consumer may have a trace of its own, which does not include its time in the queue.
    is_queue = feature.condition.is_about_queue
    is_slower = median(timeline.durations[effect.hits]) - usual_duration >= added_seconds / 2
    is_large = share_rise * added_seconds >= MIN_ADDED_SHARE * usual_duration
    return added_seconds >= MIN_ADDED_SECONDS and is_large and (is_slower or is_queue)


def _measured_values(rise: Rise, table: CallTable) -> FloatArray:
    """Return the time or the count that the feature is about, indexed by TRACE_KEY."""
    condition = rise.feature.condition
    if condition.timing:
        value = pl.col(condition.timing.measure).max().clip(0)
    elif condition.more_than:
        value = pl.len()
    elif rise.feature.kind == "call":
        value = pl.col(RESPONSE_TIME).sum()
    else:
        return np.zeros(table.key_count)
    calls = matching_calls(table, condition.call_site())
    values = calls.group_by(TRACE_KEY).agg(value=value)
    return table.by_trace(values[TRACE_KEY], values["value"], np.nan if condition.timing else 0)


def _error_effect(rise: Rise, table: CallTable, timeline: Timeline) -> Effect | None:
    """Compare the share of calls that fail, since more calls alone bring more errors."""
    if _replaces_other_errors(rise, timeline):
        return None
    condition = rise.feature.condition
    share, usual_share = failing_shares(rise, condition, condition.call_site(), table, timeline)
    if share * (1 - usual_share) < MIN_GROWTH * usual_share * (1 - share):
        return None
    kind = int(timeline.count_by_kind(rise.hits).argmax())
    hits = timeline.of_kind(rise.hits, kind)
    is_unrecorded = in_traces(matching_calls(table, condition), rise.hits)[ERROR_TEXT].is_null()
    return Effect(
        rise,
        kind,
        hits,
        before=timeline.of_kind(rise.before, kind),
        share=timeline.share(hits, timeline.of_kind(rise.during, kind)),
        value=share,
        usual_value=usual_share,
        is_seen_only_by_caller=2 * is_unrecorded.sum() > len(is_unrecorded),
    )


def _replaces_other_errors(rise: Rise, timeline: Timeline) -> bool:
    """Return True for an error that has only moved or been reworded, and so adds no failures."""
    during = len(rise.during)
    usual_share = timeline.has_error[rise.before].mean()
    added = timeline.has_error[rise.during].sum() - usual_share * during
    # Where errors are common, their number varies by chance, and that must not hide a new one.
    variance = during * usual_share * (1 - usual_share) * (1 + during / len(rise.before))
    return bool(added < min(rise.excess / 2, rise.excess - 2 * variance**0.5))


def _is_lasting(rise: Rise, timeline: Timeline) -> bool:
    """Return False for a hiccup: hits that come at one or two moments only."""
    input_seconds = _seconds_spanned(timeline.starts[timeline.trace_keys])
    min_seconds = min(MIN_SECONDS, MIN_INPUT_SHARE * input_seconds)
    if _seconds_spanned(timeline.starts[rise.hits]) < min_seconds:
        return False
    in_order = rise.during[np.argsort(timeline.starts[rise.during], kind="stable")]
    quarters = np.array_split(np.isin(in_order, rise.hits), 4)
    # Each quarter needs the usual hits, and a quarter of its part of the excess.
    min_hits = (rise.steady_hits + rise.excess / 4) / 4
    return sum(quarter.sum() >= min_hits for quarter in quarters) >= _MIN_QUARTERS


def _seconds_spanned(starts: IntArray) -> float:
    """Return the time that some traces span. A few stray ones do not lengthen it."""
    first, last = np.quantile(starts, (0.1, 0.9))
    return float(last - first) / 0.8 / SECOND


def _is_routine_line(rise: Rise, table: CallTable) -> bool:
    """Return True for a new log line of a low severity. It can be evidence, but is no fault."""
    if rise.feature.kind != LOG_LINE:
        return False
    severities = matching_messages(table, rise.feature.condition.with_message)[SEVERITY]
    return bool(severities.is_in(_HARMLESS_SEVERITIES).fill_null(False).all())
