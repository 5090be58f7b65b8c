"""Search a sample for changes, and give each the form of a `SearchResult`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from cormel_import.report.changes.effects import Effect
from cormel_import.report.changes.grouping import Change, can_change, find_changes
from cormel_import.report.changes.rises import Rise, find_rises
from cormel_import.report.changes.sentences import ChangeWording
from cormel_import.report.changes.timeline import Timeline
from cormel_import.report.features.model import MIN_TRACES, Feature, ServiceCalls
from cormel_import.report.features.structure import specific_error_features
from cormel_import.report.statistics.affected_groups import DOMINANT_SHARE, find_affected_groups
from cormel_import.report.statistics.coverage import exclude_gaps
from cormel_import.report.statistics.gaps import Gap
from cormel_import.report.statistics.search import (
    MAX_FINDINGS,
    SearchResult,
    distinct_related,
    search,
)
from cormel_import.report.statistics.slowdown import find_stalled_caller
from cormel_import.tracing.calls import FAILED, TRACE_KEY, CallTable, is_among
from cormel_import.tracing.failure_rules import ERRORS
from cormel_import.tracing.matching import matching_traces
from cormel_import.tracing.predicates import Condition

# An error is no background if more than this share of its traces are the failures of a change.
_MAX_CHANGED_SHARE = 0.15
# This test comes on top of all the others, so it gets a small significance level.
_SCATTERED_ERRORS_LEVEL = 0.005


@dataclass(frozen=True)
class ChangeResult(SearchResult):
    """Represents a change. In its `table`, its traces are failed and the earlier ones healthy."""

    change: Change
    # The symptom, which follows "Since 10:00:20,", and then the causes.
    clauses: list[str]


def search_changes(
    table: CallTable, features: list[Feature], gaps: Sequence[Gap], timeline: Timeline, seed: int
) -> list[ChangeResult]:
    """Return what changed, with the change that matters most first."""
    all_features = (*features, *_specific_errors(table))
    candidates = [_as_candidate(feature) for feature in all_features if can_change(feature)]
    changes = find_changes(table, exclude_gaps(candidates, gaps, table), timeline)
    return [_as_result(change, changes, table, features, timeline, seed) for change in changes]


def search_background(
    table: CallTable,
    features: list[Feature],
    changes: Sequence[ChangeResult],
    gaps: Sequence[Gap],
    seed: int,
) -> list[SearchResult]:
    """Return the errors that were there all along, beside these changes."""
    errors = [result.change.errors.rise for result in changes if result.change.errors]
    new_failures = np.concatenate([np.empty(0, np.int64), *(rise.hits for rise in errors)])
    # A service may have one error that is new and another that is steady.
    affected_services = {rise.feature.service for rise in errors}
    specific = [error for error in _specific_errors(table) if error.service in affected_services]
    steady = [
        feature
        for feature in (*features, *exclude_gaps(specific, gaps, table))
        if feature.group == "error"
        and np.isin(feature.trace_keys, new_failures).mean() <= _MAX_CHANGED_SHARE
    ]
    explained = np.concatenate([new_failures, *(rise.feature.trace_keys for rise in errors)])
    results = search(table, steady, seed, ERRORS, explained)[: MAX_FINDINGS - len(changes)]
    all_keys = np.arange(table.key_count)

    def with_groups(result: SearchResult) -> SearchResult:
        error = result.feature
        groups = find_affected_groups(table, features, error, error.trace_keys, all_keys, seed)
        return replace(result, affected_groups=groups)

    return list(map(with_groups, results))


def find_scattered_errors(
    table: CallTable, changes: Sequence[ChangeResult], timeline: Timeline
) -> Rise | None:
    """Return the rise of the failed traces that no change accounts for, if there is one.

    Errors can be spread over so many services that none of those stands out.
    """
    failed = np.sort(table.traces.filter(FAILED)[TRACE_KEY].to_numpy())
    causes = [feature for result in changes for feature in result.covering_features]
    rest = reduce(np.setdiff1d, (feature.trace_keys for feature in causes), failed)
    any_error = Feature("error", None, "fail", Condition(), rest, group="error")
    rise = next(find_rises([any_error], timeline), None)
    return rise if rise and rise.p_value <= _SCATTERED_ERRORS_LEVEL else None


def _as_candidate(feature: Feature) -> Feature:
    """Return a feature as it is tested against time."""
    if feature.group == "error":
        # An error counts among all traces, since the service that has it may be new.
        return replace(feature, scope=None)
    if feature.kind == "call count":
        # The few counts must not pay for the many thresholds of times.
        return replace(feature, group="delay")
    return feature


def _specific_errors(table: CallTable) -> list[Feature]:
    return list(specific_error_features(ServiceCalls.from_table(table)))


def _as_result(
    change: Change,
    changes: Sequence[Change],
    table: CallTable,
    features: list[Feature],
    timeline: Timeline,
    seed: int,
) -> ChangeResult:
    rise = change.cause.rise
    feature = rise.feature
    errors = change.errors
    companions = [effect.rise.feature for effect in change.companions]
    # Other kinds of request differ in all sorts of values, so they are left out.
    is_affected_kind = timeline.count_by_kind(rise.hits) > 0
    compared = timeline.trace_keys[is_affected_kind[timeline.kinds[timeline.trace_keys]]]
    groups = find_affected_groups(table, features, feature, rise.hits, compared, seed)

    groups = [group for group in groups if _locates(group, change.cause, table, timeline)]

    # The traces that show a change are those without another change's errors, if there are enough.
    others_errors = [
        other.errors.rise.hits for other in changes if other is not change and other.errors
    ]
    shown = reduce(np.setdiff1d, others_errors, rise.hits)
    if 2 * len(shown) < len(rise.hits):
        shown = rise.hits
    earlier = np.setdiff1d(rise.before, rise.hits_before)
    if not timeline.has_error[earlier].all():
        earlier = earlier[~timeline.has_error[earlier]]
    label = pl.when(is_among(shown)).then(True).when(is_among(earlier)).then(False)
    return ChangeResult(
        feature=feature,
        table=table.relabelled(label),
        period=rise.period,
        stalled_caller=find_stalled_caller(table, feature, [feature, *companions]),
        p_value=rise.p_value,
        related=distinct_related(feature, companions),
        affected_groups=groups,
        error_origin=None,
        side_effects=[errors.rise.feature] if errors and errors is not change.cause else [],
        change=change,
        clauses=ChangeWording(change, table, timeline, groups).clauses(),
    )


def _locates(group: Feature, cause: Effect, table: CallTable, timeline: Timeline) -> bool:
    """Return False for a value that all requests like the affected ones have, and had before.

    That may be the kind of request again, or a release that was running well before the onset.
    """
    rise = cause.rise
    reaching = table.roots.filter(matching_traces(table, rise.feature.condition.call_site()))
    alike = timeline.of_kind(timeline.timed(reaching[TRACE_KEY].to_numpy()), cause.request_kind)
    spared = np.setdiff1d(np.intersect1d(alike, rise.during), rise.hits)
    if len(spared) >= MIN_TRACES and np.isin(spared, group.trace_keys).mean() < DOMINANT_SHARE:
        return True
    earlier = np.intersect1d(alike, rise.before)
    return bool(np.isin(earlier, group.trace_keys).sum() <= (1 - DOMINANT_SHARE) * len(earlier))
