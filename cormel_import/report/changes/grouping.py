"""Join the rises that are one fault into a change.

One fault shows in many features: a slow query, the timeouts of its callers, and their log lines.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cormel_import.report.changes.causes import (
    LATENCY_KINDS,
    MIN_STEADY_SHARE,
    choose_cause,
    topmost_count,
)
from cormel_import.report.changes.effects import Effect, measure_effect
from cormel_import.report.changes.rises import Rise, find_rises
from cormel_import.report.changes.timeline import Timeline, median
from cormel_import.report.features.model import Feature, TraceKeys
from cormel_import.report.statistics.affected_groups import DOMINANT_SHARE
from cormel_import.report.statistics.search import MAX_FINDINGS
from cormel_import.tracing.calls import (
    LOG_LINE,
    SERVICE,
    SPAN_EVENT,
    CallTable,
)

# These kinds of feature only tell of a fault. Requests do not suffer from them.
_MESSAGE_KINDS = (SPAN_EVENT, LOG_LINE, "missing log line")
# Two rises are one fault if their hits have this Jaccard similarity.
_SAME_FAULT_SIMILARITY = 0.5
# A rise is a side effect of a fault if no more than this share of its excess lies outside that.
_MAX_EXCESS_OUTSIDE = 0.4
# What a narrower error leaves of a wider one is chance within this many standard deviations.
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
        if self.cause.is_error:
            return self.cause
        errors = [effect for effect in self.companions if effect.is_error]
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
        return topmost_count(counts) if counts else None

    @property
    def has_latency(self) -> bool:
        """Return True if the fault delays or repeats any call."""
        effects = (self.cause, *self.companions)
        return any(effect.rise.feature.kind in LATENCY_KINDS for effect in effects)


def can_change(feature: Feature) -> bool:
    """Return True if the feature's rise may be a fault. A new value alone is none."""
    return feature.group == "error" or feature.kind in (*LATENCY_KINDS, *_MESSAGE_KINDS)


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
        cause = choose_cause(alike)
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
    if not effect.is_error:
        return False
    rise = effect.rise
    usual_share = rise.steady_hits / len(rise.during)
    for other in (each.rise for each in effects if each.is_error):
        if other.feature.service != rise.feature.service or other.strength <= rise.strength:
            continue
        if rise.steady_hits - other.steady_hits <= MIN_STEADY_SHARE * other.excess:
            continue
        expected = usual_share * len(np.setdiff1d(rise.during, other.hits))
        variance = expected * (1 + len(rise.during) / len(rise.before))
        if len(np.setdiff1d(rise.hits, other.hits)) < expected + _CHANCE_DEVIATIONS * variance**0.5:
            return True
    return False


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
    usual_hits_outside = traces_outside * rise.steady_hits / len(rise.during)
    return hits_outside - usual_hits_outside <= _MAX_EXCESS_OUTSIDE * rise.excess
