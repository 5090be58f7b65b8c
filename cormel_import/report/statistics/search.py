"""Search the features for those that set the failed traces apart from the healthy ones.

The search is greedy. Each round takes the features that are significant and have a large effect,
picks the best, and removes the failed traces that it covers. The next round looks at the rest.
Features are referred to by their rows in a `FeatureMatrix`.
"""

from dataclasses import dataclass

import numpy as np

from cormel_import.report.features.model import MIN_TRACES, Feature, TraceKeys
from cormel_import.report.statistics.affected_groups import find_affected_groups
from cormel_import.report.statistics.feature_matrix import SAME_TRACES_SIMILARITY, FeatureMatrix
from cormel_import.report.statistics.onset import Period
from cormel_import.report.statistics.significance import (
    SIGNIFICANCE_LEVEL,
    BoolArray,
    ContingencyTables,
    FloatArray,
    IntArray,
    difference_lower_bound,
)
from cormel_import.report.statistics.slowdown import Slowdowns, StalledCaller, find_stalled_caller
from cormel_import.tracing.calls import FAILED, LOG_LINE, SPAN_EVENT, TRACE_KEY, CallTable
from cormel_import.tracing.failure_rules import ERRORS, EVENTS, SLOW

MAX_FINDINGS = 10
MAX_RELATED = 4
# A feature ties with the best one at this share of its score, and is mentioned beside it at this.
TIE_SCORE_SHARE = 0.8
RELATED_SCORE_SHARE = 0.6
# A feature's odds in the failed traces must be this many times its odds in the others.
MIN_ODDS_RATIO = 2
# Two delays explain the same slowdown if the smaller is this share of the larger.
SAME_DELAY_SHARE = 0.9
# A finding names where its errors start if more than this share of its failed traces agree.
_MIN_ORIGIN_SHARE = 0.5
# In a tie at the same depth, the kind that says more comes first.
_KINDS_BY_PREFERENCE = ("link error", "error", "slow", "host", "missing call", "last call", "call")
# An error cuts a trace short, and is logged. Where errors define failure, these kinds restate it.
_ERROR_SYMPTOM_KINDS = (
    "missing call",
    "last call",
    "silhouette",
    "missing log line",
    SPAN_EVENT,
    LOG_LINE,
)
# These kinds also change with the mix of requests when nothing is wrong, so they score less.
_TRAFFIC_KINDS = ("route", "call", "last call", "silhouette")
_TRAFFIC_WEIGHT = 0.5


@dataclass(frozen=True)
class SearchResult:
    """Represents a feature that the search picked in the sample. It becomes one finding."""

    feature: Feature
    # The traces that were compared, with the labels that they were compared by.
    table: CallTable
    # If the feature was picked for a change over time, and not for the failures, when it holds.
    period: Period | None
    # If the feature is one of several slow hops from one caller, the finding names that caller.
    stalled_caller: StalledCaller | None
    p_value: float
    # Other features that much the same failed traces have.
    related: list[Feature]
    # Of the traces that reach the feature's call, it mostly affects those with these values.
    affected_groups: list[Feature]
    # The most common deepest error of its failed traces, unless it is such an error itself.
    error_origin: Feature | None
    # The errors that a change brings with it, if it is no error itself.
    side_effects: list[Feature]

    @property
    def covering_features(self) -> list[Feature]:
        """Return the features whose failed traces the result accounts for."""
        return [self.feature, *self.side_effects]

    @property
    def service(self) -> str | None:
        """Return the service that the finding points to."""
        return self.stalled_caller.caller if self.stalled_caller else self.feature.service


def search(
    table: CallTable,
    features: list[Feature],
    seed: int,
    failed_by: str = EVENTS,
    explained_keys: TraceKeys | None = None,
) -> list[SearchResult]:
    """Return the features that explain the failures, best first.

    Every trace in the table must be labelled. `failed_by` is the kind of rule that labelled them.
    The failed traces among `explained_keys` need no further explanation.
    """
    traces = table.traces.sort(TRACE_KEY)
    is_failed = traces[FAILED].to_numpy()
    if failed_by == ERRORS:
        features = [feature for feature in features if feature.kind not in _ERROR_SYMPTOM_KINDS]
    if is_failed.all() or is_failed.sum() < MIN_TRACES:
        return []
    matrix = FeatureMatrix.build(features, traces[TRACE_KEY].to_numpy())
    if not matrix.features:
        return []
    greedy_search = _GreedySearch(table, matrix, is_failed, seed, failed_by)
    if explained_keys is not None:
        greedy_search.remove_failed(np.isin(matrix.trace_keys, explained_keys))
    results: list[SearchResult] = []
    while len(results) < MAX_FINDINGS and (result := greedy_search.next_result()):
        results.append(result)
    return results


def distinct_related(best: Feature, related: list[Feature]) -> list[Feature]:
    """Return the first related feature of each service and kind, other than the best one's."""
    firsts: dict[tuple[str | None, str], Feature] = {}
    for feature in (best, *related):
        firsts.setdefault((feature.service, feature.kind), feature)
    return list(firsts.values())[1 : MAX_RELATED + 1]


class _GreedySearch:
    """Runs the rounds of one search, and tracks the traces that earlier rounds have left."""

    def __init__(
        self,
        table: CallTable,
        matrix: FeatureMatrix,
        is_failed: BoolArray,
        seed: int,
        failed_by: str,
    ) -> None:
        self._table = table
        self._matrix = matrix
        self._features = matrix.features
        self._is_failed = is_failed
        self._seed = seed
        self._failed_by = failed_by
        self._slowdowns = Slowdowns(table)
        # All healthy traces, and the failed ones that no result covers.
        self._is_remaining = np.ones(len(is_failed), bool)
        self._first_p_values: FloatArray | None = None

    @property
    def _is_unexplained(self) -> BoolArray:
        return self._is_failed & self._is_remaining

    def remove_failed(self, mask: BoolArray) -> None:
        """Leave the failed traces in this mask out of the rounds that follow."""
        self._is_remaining &= ~(mask & self._is_failed)

    def next_result(self) -> SearchResult | None:
        """Run one round. Return None if no feature explains the remaining failures."""
        if self._is_unexplained.sum() < MIN_TRACES:
            return None
        remaining = self._matrix.select_traces(self._is_remaining)
        labels = self._is_failed[self._is_remaining]
        tables = remaining.contingency_tables(labels)
        p_values = remaining.p_values(labels, self._seed)
        # Removing traces skews the rest, so a later result must also be significant among them all.
        if self._first_p_values is None:
            self._first_p_values = p_values
        p_values = np.maximum(p_values, self._first_p_values)

        scores = self._score(tables, labels)
        by_score = np.argsort(-scores, kind="stable")
        is_significant = (p_values <= SIGNIFICANCE_LEVEL) & _has_large_effect(tables)
        significant = by_score[is_significant[by_score]].tolist()
        eligible = [row for row in significant if self._slowdowns.is_material(self._features[row])]
        if not eligible:
            return None
        tied = self._similar_rows(eligible[0], eligible, scores, TIE_SCORE_SHARE)
        best = self._break_tie(self._drop_narrow_link_errors(tied, tables.failed_with))
        related = self._similar_rows(best, eligible, scores, RELATED_SCORE_SHARE)

        is_covered = self._matrix.feature_mask(best) & self._is_unexplained
        covered_counts = self._matrix.count_within(is_covered)
        is_mostly_covered = covered_counts >= SAME_TRACES_SIMILARITY * tables.failed_with
        accompanying = [self._features[row] for row in significant if is_mostly_covered[row]]
        stalled_caller = find_stalled_caller(self._table, self._features[best], accompanying)
        if stalled_caller:
            # The caller's other slow hops are the same fault, so no later round may pick them.
            is_slow = [feature.kind == "slow" for feature in self._features]
            self._first_p_values[is_mostly_covered & is_slow] = 1
        self.remove_failed(is_covered)
        feature = self._features[best]
        groups = find_affected_groups(
            self._table,
            self._features,
            feature,
            feature.trace_keys,
            self._matrix.trace_keys,
            self._seed,
        )
        return SearchResult(
            feature=feature,
            table=self._table,
            period=None,
            stalled_caller=stalled_caller,
            p_value=float(p_values[best]),
            related=distinct_related(feature, [self._features[row] for row in related]),
            affected_groups=groups,
            error_origin=self._error_origin(best, is_covered),
            side_effects=[],
        )

    def _score(self, tables: ContingencyTables, labels: BoolArray) -> FloatArray:
        """Score each feature by the least difference in shares that its counts support.

        The score is the mean of that difference among all traces, and within the feature's scope.
        """
        all_failed = np.full_like(tables.failed, labels.sum())
        all_others = np.full_like(tables.failed, (~labels).sum())
        scores = difference_lower_bound(
            tables.failed_with, all_failed, tables.others_with, all_others
        )
        # Where errors define failure, any error sets its scope's failures apart, however few.
        if self._failed_by != ERRORS:
            scores_in_scope = difference_lower_bound(
                tables.failed_with, tables.failed, tables.others_with, tables.others
            )
            scores = (scores + scores_in_scope) / 2
        is_traffic = np.array([feature.kind in _TRAFFIC_KINDS for feature in self._features])
        return np.where(is_traffic & (scores > 0), _TRAFFIC_WEIGHT * scores, scores)

    def _similar_rows(
        self, reference: int, rows: list[int], scores: FloatArray, score_share: float
    ) -> list[int]:
        """Return the rows with much the same failed traces as `reference`, and near its score."""
        reference_mask = self._matrix.feature_mask(reference)
        has_same_traces = self._matrix.has_same_traces(reference_mask, self._is_unexplained)
        # A share of a negative score would be above it, and exclude the reference itself.
        min_score = min(score_share * scores[reference], scores[reference])
        return [row for row in rows if has_same_traces[row] and scores[row] >= min_score]

    def _drop_narrow_link_errors(self, rows: list[int], failed_with: IntArray) -> list[int]:
        """Drop the error on one caller's link if other callers get the service's errors too."""
        failures_by_service = {
            self._features[row].service: failed_with[row]
            for row in rows
            if self._features[row].kind == "error"
        }

        def is_too_narrow(row: int) -> bool:
            feature = self._features[row]
            other_failures = failures_by_service.get(feature.service, 0) - failed_with[row]
            return feature.kind == "link error" and bool(other_failures >= MIN_TRACES)

        return [row for row in rows if not is_too_narrow(row)]

    def _break_tie(self, rows: list[int]) -> int:
        """Pick one of several features that score alike.

        An error is preferred, or a slow call if slowness defines failure. Next comes the longest
        delay, then the deepest service, and then the kind that says most.
        """
        delays = dict.fromkeys(rows, 0.0)
        for row in rows:
            if self._features[row].kind == "slow":
                delays[row] = self._slowdowns.explained_seconds(self._features[row])
        longest_delay = max(delays.values())

        def sort_key(row: int) -> tuple[int, ...]:
            feature = self._features[row]
            if self._failed_by == SLOW:
                is_preferred = feature.kind in ("slow", "call count")
            else:
                is_preferred = feature.group == "error"
            # Repeating a call adds time wherever that call spends it.
            explains_less = (
                feature.kind != "call count" and delays[row] < SAME_DELAY_SHARE * longest_delay
            )
            kind_rank = (*_KINDS_BY_PREFERENCE, feature.kind).index(feature.kind)
            is_outlier = feature.group == "delay"
            return not is_preferred, explains_less, -round(feature.depth), kind_rank, not is_outlier

        return min(rows, key=sort_key)

    def _error_origin(self, best: int, is_covered: BoolArray) -> Feature | None:
        """Return the most common deepest error of the covered traces, if it is common enough."""
        if self._features[best].group == "error":
            return None
        is_service_error = np.array([feature.kind == "error" for feature in self._features])
        counts = self._matrix.count_within(is_covered) * is_service_error
        min_share = 0 if self._failed_by == ERRORS else _MIN_ORIGIN_SHARE
        if counts.max() <= min_share * is_covered.sum():
            return None
        return self._features[int(counts.argmax())]


def _has_large_effect(tables: ContingencyTables) -> BoolArray:
    """Test each feature's odds ratio.

    Among thousands of traces, 53% against 47% is significant, and still nothing to act on.
    """
    numerator = tables.failed_with * (tables.others - tables.others_with)
    denominator = tables.others_with * (tables.failed - tables.failed_with)
    has_high_odds = numerator >= MIN_ODDS_RATIO * denominator
    return np.asarray((tables.failed_with >= MIN_TRACES) & has_high_odds)
