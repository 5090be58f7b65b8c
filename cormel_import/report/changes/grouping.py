"""Join the rises that are one fault into a change, and pick the one that is nearest to its cause.

One fault shows in many features: a slow query, the timeouts of its callers, and their log lines.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cormel_import.report.changes.effects import Effect, measure_effect
from cormel_import.report.changes.rises import Rise, find_rises
from cormel_import.report.changes.timeline import Timeline, median
from cormel_import.report.features.model import MIN_TRACES, Feature, TraceKeys
from cormel_import.report.statistics.affected_groups import DOMINANT_SHARE
from cormel_import.report.statistics.search import MAX_FINDINGS, TIE_SCORE_SHARE
from cormel_import.tracing.calls import (
    EXCEPTION_TYPE,
    LOG_LINE,
    OPERATION,
    SELF_TIME,
    SERVICE,
    SPAN_EVENT,
    CallTable,
)

# The kinds of feature that requests suffer from, and those that only tell of a fault.
_LATENCY_KINDS = ("call count", "slow", "call")
_MESSAGE_KINDS = (SPAN_EVENT, LOG_LINE, "missing log line")
# Two rises are one fault if their hits have this Jaccard similarity.
_SAME_FAULT_SIMILARITY = 0.5
# A rise is a side effect of a fault if no more than this share of its excess lies outside that.
_MAX_EXCESS_OUTSIDE = 0.4
# A narrower error replaces a wider one if it leaves out steady errors of this share of the excess.
_MIN_STEADY_SHARE = 0.1
# What is left of the wider one is chance if it is within this many standard deviations.
_CHANCE_DEVIATIONS = 3
# A request that fails is as bad as one that takes 16 times as long.
_DOUBLINGS_OF_AN_ERROR = 4
_MAX_CHANGES_FORMED = 5 * MAX_FINDINGS


@dataclass(frozen=True)
class Change:
    """Represents one fault that began within the input."""

    # The effect that is nearest to the cause, and the others, with the largest first.
    cause: Effect
    companions: list[Effect]

    @property
    def errors(self) -> Effect | None:
        """Return the effect that best describes the fault's errors, if it has any."""
        if self.cause.rise.feature.group == "error":
            return self.cause
        errors = [effect for effect in self.companions if _is_error(effect)]
        return max(errors, key=lambda error: _similarity(error.rise, self.cause.rise), default=None)

    @property
    def dominant_share(self) -> float:
        """Return the share of the cause's hits that is nearly all of those which are not steady."""
        rise = self.cause.rise
        return DOMINANT_SHARE * rise.excess / len(rise.hits)

    @property
    def repeated_call(self) -> Effect | None:
        """Return the topmost call that the fault repeats, if there is one."""
        counts = [effect for effect in self.companions if effect.rise.feature.kind == "call count"]
        return _topmost(counts) if counts else None

    @property
    def has_latency(self) -> bool:
        """Return True if the fault delays or repeats any call."""
        effects = (self.cause, *self.companions)
        return any(effect.rise.feature.kind in _LATENCY_KINDS for effect in effects)


def can_change(feature: Feature) -> bool:
    """Return True if the feature's rise may be a fault. A new value alone is none."""
    return feature.group == "error" or feature.kind in (*_LATENCY_KINDS, *_MESSAGE_KINDS)


def find_changes(table: CallTable, features: list[Feature], timeline: Timeline) -> list[Change]:
    """Return the changes, with the one that does most harm first."""
    rises = _best_thresholds(list(find_rises(features, timeline)))
    effects = [effect for rise in rises if (effect := measure_effect(rise, table, timeline))]

    def priority(effect: Effect) -> tuple[bool, float]:
        return effect.rise.feature.kind in _MESSAGE_KINDS, -_added_traces(effect.rise, timeline)

    distinct = [effect for effect in effects if not _is_diluted(effect, effects)]
    remaining = sorted(distinct, key=priority)
    changes: list[Change] = []
    explained_keys = np.empty(0, np.int64)
    while remaining and len(changes) < _MAX_CHANGES_FORMED:
        widest = remaining[0]
        alike = [
            other
            for other in remaining
            if _similarity(other.rise, widest.rise) >= _SAME_FAULT_SIMILARITY
        ]
        cause = _choose_cause(alike)
        fault_keys = np.union1d(widest.rise.hits, cause.rise.hits)
        members = _with_side_effects(alike, remaining, fault_keys)
        remaining = [effect for effect in remaining if effect not in members]
        # Several faults may each skip or write the same line.
        is_message = cause.rise.feature.kind in _MESSAGE_KINDS
        if not (is_message and _lies_within(cause.rise, explained_keys)):
            changes.append(Change(cause, [effect for effect in members if effect is not cause]))
        if not is_message:
            explained_keys = np.union1d(explained_keys, fault_keys)
    return sorted(changes, key=lambda change: -_harm(change, timeline))[:MAX_FINDINGS]


def _added_traces(rise: Rise, timeline: Timeline) -> float:
    """Estimate a rise's excess in the whole input."""
    return rise.excess * timeline.weight(rise.hits) / len(rise.hits)


def _harm(change: Change, timeline: Timeline) -> float:
    """Add up, over a change's traces, how many times their duration has doubled.

    An error counts as a fixed number of doublings. A change that only has messages does no harm
    that can be measured, so it follows all others.
    """
    cause = change.cause
    if cause.rise.feature.kind in _MESSAGE_KINDS:
        return 0
    usual = median(timeline.durations[cause.before])
    duration = median(timeline.durations[cause.hits])
    if cause.rise.feature.kind == "slow":
        # A delay answers for its own time, which may be more or less than its traces lose.
        duration = usual + cause.value - cause.usual_value
    doublings = np.log2(duration / usual) if duration > usual > 0 else 0
    harm = _added_traces(cause.rise, timeline) * doublings
    if change.errors:
        harm = max(harm, _added_traces(change.errors.rise, timeline) * _DOUBLINGS_OF_AN_ERROR)
    return float(harm)


def _best_thresholds(rises: list[Rise]) -> list[Rise]:
    """Keep one of the rises that differ only in their threshold.

    That is the one that stands out most, unless the value has been growing: it then passed a lower
    threshold earlier, and what came before the strongest rise is no healthy baseline.
    """
    by_subject: dict[str, Rise] = {}
    for rise in sorted(rises, key=lambda rise: -rise.strength):
        condition = rise.feature.condition
        timing = condition.timing and condition.timing._replace(seconds=0)
        subject = replace(condition, timing=timing, more_than=min(condition.more_than, 1)).as_json()
        best = by_subject.setdefault(subject, rise)
        had_begun = 2 * np.isin(best.before, rise.hits).sum() > len(best.before)
        if had_begun and 2 * len(rise.hits_before) < len(rise.before):
            by_subject[subject] = rise
    return list(by_subject.values())


def _is_diluted(effect: Effect, effects: Sequence[Effect]) -> bool:
    """Return True for an error whose rise is only that of a narrower one, beside steady errors."""
    if not _is_error(effect):
        return False
    rise = effect.rise
    usual_share = _steady_hits(rise) / len(rise.during)
    for other in (each.rise for each in effects if _is_error(each)):
        if other.feature.service != rise.feature.service or other.strength <= rise.strength:
            continue
        if _steady_hits(rise) - _steady_hits(other) <= _MIN_STEADY_SHARE * other.excess:
            continue
        expected = usual_share * len(np.setdiff1d(rise.during, other.hits))
        variance = expected * (1 + len(rise.during) / len(rise.before))
        if len(np.setdiff1d(rise.hits, other.hits)) < expected + _CHANCE_DEVIATIONS * variance**0.5:
            return True
    return False


def _steady_hits(rise: Rise) -> float:
    return len(rise.hits) - rise.excess


def _similarity(first: Rise, second: Rise) -> float:
    """Return the Jaccard similarity of two rises' hits."""
    shared = len(np.intersect1d(first.hits, second.hits, assume_unique=True))
    return shared / (len(first.hits) + len(second.hits) - shared)


def _with_side_effects(
    effects: Sequence[Effect], candidates: Sequence[Effect], fault_keys: TraceKeys
) -> list[Effect]:
    """Add to a fault's effects those that lie within its traces, and are no second fault there.

    They are its messages, its callers' errors, and whatever is about the services that it involves.
    """
    within = [each for each in candidates if each in effects or _lies_within(each.rise, fault_keys)]
    members = list(effects)
    while True:
        features = [each.rise.feature for each in members]
        harms = [feature for feature in features if feature.kind not in _MESSAGE_KINDS]
        services = {name for feature in harms for name in feature.condition.services()}
        grown = [
            each
            for each in within
            if each in members
            or each.rise.feature.kind in _MESSAGE_KINDS
            or each.is_seen_only_by_caller
            or each.rise.feature.condition.call.get(SERVICE) in services
        ]
        if len(grown) == len(members):
            return grown
        members = grown


def _lies_within(rise: Rise, trace_keys: TraceKeys) -> bool:
    """Return True if little is left of a rise without these traces."""
    hits_outside = len(np.setdiff1d(rise.hits, trace_keys, assume_unique=True))
    traces_outside = len(np.setdiff1d(rise.during, trace_keys, assume_unique=True))
    usual_hits_outside = traces_outside * _steady_hits(rise) / len(rise.during)
    return hits_outside - usual_hits_outside <= _MAX_EXCESS_OUTSIDE * rise.excess


def _choose_cause(effects: Sequence[Effect]) -> Effect:
    """Pick the cause among effects of much the same traces.

    An error comes first, unless only callers saw it and something is slow: that is a timeout.
    Errors and timeouts bring retries, so a count is the cause only where there are none.
    """
    by_kind = {
        kind: [effect for effect in effects if effect.rise.feature.kind == kind]
        for kind in _LATENCY_KINDS
    }
    if errors := list(filter(_is_error, effects)):
        error = _best_error(errors)
        is_timeout = error.is_seen_only_by_caller and by_kind["slow"]
        return _best_delay(by_kind["slow"]) if is_timeout else error
    if by_kind["call count"]:
        return _topmost(by_kind["call count"])
    if delays := by_kind["slow"] or by_kind["call"]:
        return _best_delay(delays)
    return min(_nearly_widest(effects), key=_message_rank)


def _topmost(counts: Sequence[Effect]) -> Effect:
    """Pick the repeated call that is nearest the root. Whatever it calls is repeated too."""
    callees = {effect.rise.feature.condition.call[SERVICE] for effect in counts}

    def rank(effect: Effect) -> tuple[bool, int]:
        feature = effect.rise.feature
        is_called_by_another = feature.service in callees - {feature.condition.call[SERVICE]}
        return is_called_by_another, round(feature.depth)

    return min(counts, key=rank)


def _best_error(errors: Sequence[Effect]) -> Effect:
    """Pick the error with the new failures and the fewest steady ones, or else the most general."""
    candidates = _nearly_widest(errors)
    most = max(effect.rise.excess for effect in candidates)
    fewest_steady = min(_steady_hits(effect.rise) for effect in candidates)

    def rank(effect: Effect) -> tuple[bool, bool, bool, int]:
        rise = effect.rise
        call = rise.feature.condition.call
        has_steady_errors = _steady_hits(rise) - fewest_steady > _MIN_STEADY_SHARE * rise.excess
        is_too_narrow = rise.excess + MIN_TRACES <= most
        is_link = rise.feature.kind == "link error"
        return has_steady_errors, is_too_narrow, not is_link, len(call)

    return min(candidates, key=rank)


def _best_delay(delays: Sequence[Effect]) -> Effect:
    """Pick the delay that adds most time, and of similar ones that which says most."""

    def added_seconds(effect: Effect) -> float:
        return (effect.value - effect.usual_value) * effect.rise.excess

    def rank(effect: Effect) -> tuple[bool, bool]:
        condition = effect.rise.feature.condition
        # A wait before the first child is a part of the self time.
        is_self_time = condition.timing is not None and condition.timing.measure == SELF_TIME
        return is_self_time, OPERATION not in condition.call

    most = max(map(added_seconds, delays))
    return min(
        (delay for delay in delays if added_seconds(delay) >= TIE_SCORE_SHARE * most), key=rank
    )


def _message_rank(effect: Effect) -> tuple[bool, int, int]:
    """Put an exception first, then any new message, and the deepest of each."""
    feature = effect.rise.feature
    is_exception = EXCEPTION_TYPE in feature.condition.with_message
    return not is_exception, feature.kind == "missing log line", -round(feature.depth)


def _nearly_widest(effects: Sequence[Effect]) -> list[Effect]:
    most = max(effect.rise.excess for effect in effects)
    return [effect for effect in effects if effect.rise.excess >= TIE_SCORE_SHARE * most]


def _is_error(effect: Effect) -> bool:
    return effect.rise.feature.group == "error"
