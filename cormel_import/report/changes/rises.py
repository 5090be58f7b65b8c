"""Find the *rises*: the features that are far more common in some period than before it.

The traces are divided by their start into bins of equal size. Each run of bins is tried as the
period, for each feature. The best one is tested by Fisher's exact test, which is the test that
permutes the traces' times. Its p-value is multiplied by the number of periods and of features that
were tried, so the chance of any false rise stays under SIGNIFICANCE_LEVEL.

A *hit* is a trace that has the feature.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import hypergeom

from cormel_import.report.changes.timeline import Timeline
from cormel_import.report.features.model import MIN_TRACES, Feature, TraceKeys
from cormel_import.report.statistics.feature_matrix import FeatureMatrix
from cormel_import.report.statistics.onset import Period, log_likelihood, refine_period
from cormel_import.report.statistics.search import MIN_ODDS_RATIO
from cormel_import.report.statistics.significance import (
    GROUP_WEIGHTS,
    SIGNIFICANCE_LEVEL,
    FloatArray,
    IntArray,
)

# An onset needs this many traces before it that could have had the feature.
MIN_BASELINE = 10
MIN_TIMED_TRACES = 3 * MIN_BASELINE
MAX_BINS = 32
_MIN_TRACES_PER_BIN = 5
# Fewer hits are seldom significant, and testing them would raise the bar for the rest.
_MIN_HITS = 5
# A period has an end only if that makes the hits this many times as likely.
_MIN_END_LIKELIHOOD_RATIO = 1000
# Within the kinds of request, the hits must exceed chance by this many standard deviations.
_MIN_DEVIATIONS_WITHIN_KINDS = 3
_FEATURES_PER_BATCH = 1000


@dataclass(frozen=True, eq=False)
class Rise:
    """Represents a feature and the period in which it is more common."""

    feature: Feature
    period: Period
    p_value: float
    # The logarithm of how much likelier the hits are with the period than without.
    strength: float
    # The traces of the feature's scope in the period and before it, and the hits among each.
    during: TraceKeys
    before: TraceKeys
    hits: TraceKeys
    hits_before: TraceKeys
    # How many fewer of the sampled traces would be hits, if each kind of request were as before.
    excess: float = 0

    @property
    def steady_hits(self) -> float:
        """Return how many of the hits there would be without the rise."""
        return len(self.hits) - self.excess


def can_find_rises(timeline: Timeline) -> bool:
    """Return True if there are enough traces, at different times, for anything to stand out."""
    return len(timeline.trace_keys) >= MIN_TIMED_TRACES and len(_bin_starts(timeline)) > 1


def find_rises(features: list[Feature], timeline: Timeline) -> Iterator[Rise]:
    """Yield the features that rose significantly, also within each kind of request."""
    if not can_find_rises(timeline):
        return
    bin_starts = _bin_starts(timeline)
    bin_count = len(bin_starts)
    timed = timeline.trace_keys
    bins = np.searchsorted(bin_starts, timeline.starts[timed], "right") - 1
    all_keys = np.arange(len(timeline.starts))
    bin_matrix = csr_array((np.ones(len(timed)), (timed, bins)), (len(all_keys), bin_count))
    testable = [feature for feature in features if len(feature.trace_keys) >= _MIN_HITS]
    matrix = FeatureMatrix.build(testable, all_keys)
    membership = matrix.membership
    hits = _cumulative((membership.features @ bin_matrix).toarray())
    totals = _cumulative((membership.scopes @ bin_matrix).toarray())[membership.scope_rows]

    # Features with the same traces in the same scope are one test.
    tests = {(each.group, each.scope, each.trace_keys.tobytes()) for each in matrix.features}
    group_sizes = Counter(group for group, _, _ in tests)
    total_weight = sum(GROUP_WEIGHTS.get(group, 1) for group in group_sizes)
    for offset in range(0, len(hits), _FEATURES_PER_BATCH):
        batch = slice(offset, offset + _FEATURES_PER_BATCH)
        for row, first, stop, strength, p_value in _best_periods(hits[batch], totals[batch]):
            feature = matrix.features[offset + row]
            p_value *= group_sizes[feature.group] * total_weight
            p_value /= GROUP_WEIGHTS.get(feature.group, 1)
            if p_value > SIGNIFICANCE_LEVEL:
                continue
            end = int(bin_starts[stop]) if stop < bin_count else None
            period = Period(int(bin_starts[first]), end)
            rise = _split_at_onset(feature, period, p_value, strength, timeline)
            if len(rise.before) >= MIN_BASELINE and (kept := _within_kinds(rise, timeline)):
                yield kept


def _bin_starts(timeline: Timeline) -> IntArray:
    """Return the start of each bin. Traces with the same start are in the same bin."""
    starts = np.sort(timeline.starts[timeline.trace_keys])
    bin_count = min(MAX_BINS, len(starts) // _MIN_TRACES_PER_BIN)
    return np.unique(starts[np.arange(bin_count) * len(starts) // max(bin_count, 1)])


def _cumulative(counts: FloatArray) -> IntArray:
    """Return, for each row, the sum of the bins before each bin, and then that of all bins."""
    return np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))).astype(np.int64)


def _best_periods(hits: IntArray, totals: IntArray) -> Iterator[tuple[int, int, int, float, float]]:
    """Yield each promising row, its best period's first and stop bin, its strength and p-value.

    Both arrays are cumulative. The p-value is corrected for the number of periods: those that last
    to the end share one half of the significance level, and the others the second half.
    """
    bin_count = hits.shape[1] - 1
    firsts, stops = np.triu_indices(bin_count + 1, 1)
    # A period that begins with the input has no baseline.
    stops = stops[firsts > 0]
    firsts = firsts[firsts > 0]
    has_end = stops < bin_count
    hits_in = hits[:, stops] - hits[:, firsts]
    totals_in = totals[:, stops] - totals[:, firsts]
    all_hits = hits[:, -1:]
    all_totals = totals[:, -1:]
    strengths = (
        log_likelihood(hits_in, totals_in)
        + log_likelihood(all_hits - hits_in, all_totals - totals_in)
        - log_likelihood(all_hits, all_totals)
        - np.log(_MIN_END_LIKELIHOOD_RATIO) * has_end
    )
    is_higher = hits_in * totals[:, firsts] > hits[:, firsts] * totals_in
    is_higher &= hits_in * all_totals > all_hits * totals_in
    strengths[~is_higher] = 0
    for row in np.flatnonzero(strengths.max(axis=1) > -np.log(SIGNIFICANCE_LEVEL)):
        best = strengths[row].argmax()
        stop = stops[best]
        p_value = hypergeom.sf(
            hits_in[row, best] - 1, totals[row, stop], hits[row, stop], totals_in[row, best]
        )
        p_value *= 2 * (has_end == has_end[best]).sum()
        yield int(row), int(firsts[best]), int(stop), float(strengths[row, best]), float(p_value)


def _split_at_onset(
    feature: Feature, rough_period: Period, p_value: float, strength: float, timeline: Timeline
) -> Rise:
    """Move the period's bounds from those of bins to those of traces, and divide the scope."""
    scope = timeline.timed(feature.scope.trace_keys) if feature.scope else timeline.trace_keys
    starts = timeline.starts[scope]
    is_hit = np.isin(scope, feature.trace_keys)
    period = refine_period(rough_period, starts, is_hit)
    is_during = period.contains(starts)
    is_before = starts < period.start
    return Rise(
        feature,
        period,
        p_value,
        strength,
        during=scope[is_during],
        before=scope[is_before],
        hits=scope[is_during & is_hit],
        hits_before=scope[is_before & is_hit],
    )


def _within_kinds(rise: Rise, timeline: Timeline) -> Rise | None:
    """Return the rise with its `excess`, or None if a change in the mix of requests explains it.

    A kind of request that is new has no baseline. Its errors are a rise, and nothing else of it is.
    """
    is_new_kind = timeline.count_by_kind(rise.before) < MIN_TRACES
    if rise.feature.group != "error":
        comparable = rise.during[~is_new_kind[timeline.kinds[rise.during]]]
        rise = replace(rise, during=comparable, hits=np.intersect1d(rise.hits, comparable))
    during, before, hits, hits_before = map(
        timeline.count_by_kind, (rise.during, rise.before, rise.hits, rise.hits_before)
    )
    usual_hits = float((during * hits_before / np.maximum(before, 1)).sum())
    hit_count = len(rise.hits)
    misses = len(rise.during) - hit_count
    usual_misses = len(rise.during) - usual_hits
    has_high_odds = hit_count * usual_misses >= MIN_ODDS_RATIO * usual_hits * misses

    # This is the Cochran-Mantel-Haenszel statistic, with a table for each kind.
    sizes = np.maximum(during + before, 2)
    all_hits = hits + hits_before
    expected = (all_hits * during / sizes).sum()
    variance = (all_hits * (sizes - all_hits) * during * before / (sizes**2 * (sizes - 1))).sum()
    is_beyond_chance = hit_count - expected > _MIN_DEVIATIONS_WITHIN_KINDS * variance**0.5 > 0
    is_in_new_kinds = 2 * hits[is_new_kind].sum() > hit_count
    excess = hit_count - usual_hits
    if excess >= MIN_TRACES and has_high_odds and (is_beyond_chance or is_in_new_kinds):
        return replace(rise, excess=excess)
    return None
