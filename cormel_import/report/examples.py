"""Choose a finding's two examples: a typical failed trace, and the healthy one most like it."""

from collections import Counter

import numpy as np
import polars as pl

from cormel_import.drawing.layout.highlights import find_faulty_call
from cormel_import.drawing.layout.waterfall import RECORDING_SERVICE
from cormel_import.graph.tables import ID
from cormel_import.report.features.model import Feature
from cormel_import.tracing.calls import (
    COMPLETE,
    FAILED,
    OPERATION,
    PARENT,
    SERVICE,
    SILHOUETTE,
    TRACE_KEY,
    CallTable,
    is_among,
)
from cormel_import.tracing.matching import matching_traces
from cormel_import.tracing.predicates import Condition

_MAX_HEALTHY_CANDIDATES = 3000
# These kinds of finding say that a trace makes a call at all, so no contrasting trace makes it.
_REACHING_KINDS = ("route", "call")
# A failure cuts a trace short, so a call that only the failed trace has counts this many times as
# much as one that only the healthy trace has.
_UNMATCHED_FAILED_CALL_WEIGHT = 4


def choose_examples(table: CallTable, feature: Feature) -> list[int]:
    """Return the key of a failed trace with the feature, and of a healthy one without it.

    The healthy trace makes the same call, or at least reaches the same service. If none does, only
    the failed trace is returned.
    """
    condition = feature.condition
    has_feature = is_among(feature.trace_keys)
    shape_frequency = pl.col(SILHOUETTE).count().over(SILHOUETTE).cast(pl.Int64)
    failed_traces = table.traces.filter(pl.col(FAILED), has_feature)
    of_commonest_shape = failed_traces.filter(shape_frequency == shape_frequency.max())
    failed_key = _of_median_duration(table, of_commonest_shape[TRACE_KEY].to_list())

    if feature.kind in _REACHING_KINDS or not condition.call:
        requirements = [Condition()]
    else:
        same_service = Condition(call={SERVICE: condition.call.get(SERVICE)})
        requirements = [condition.call_site(), same_service]
    for requirement in requirements:
        meets_requirement = matching_traces(table, requirement)
        healthy = table.roots.filter(meets_requirement, ~pl.col(FAILED), ~has_feature)
        if COMPLETE in healthy and healthy[COMPLETE].any():
            healthy = healthy.filter(COMPLETE)
        if len(healthy):
            candidates = healthy[TRACE_KEY][:_MAX_HEALTHY_CANDIDATES]
            return [failed_key, _most_similar(table, failed_key, candidates, condition)]
    return [failed_key]


def _most_similar(
    table: CallTable, failed_key: int, candidates: pl.Series, condition: Condition
) -> int:
    """Return the candidate whose calls match best. One that has the faulty call comes first."""
    # A call's path is the chain of operations from the root to it. Equal paths get equal ids.
    path_ids: dict[tuple[int | None, str, str], int] = {}
    path_by_call: dict[tuple[int, int | None], int] = {}
    paths_by_trace: dict[int, Counter[int]] = {key: Counter() for key in (failed_key, *candidates)}
    calls = table.calls.filter(pl.col(TRACE_KEY).is_in(list(paths_by_trace)))
    calls = calls.select(TRACE_KEY, ID, PARENT, RECORDING_SERVICE, OPERATION)
    for trace_key, call_id, parent_id, service, operation in calls.iter_rows():
        parent_path = path_by_call.get((trace_key, parent_id))
        path = path_ids.setdefault((parent_path, service, operation), len(path_ids))
        path_by_call[trace_key, call_id] = path
        paths_by_trace[trace_key][path] += 1
    failed_paths = paths_by_trace[failed_key]
    faulty_path = path_by_call.get((failed_key, find_faulty_call(table, failed_key, condition)))

    def distance(trace_key: int) -> tuple[bool, int]:
        paths = paths_by_trace[trace_key]
        only_failed = (failed_paths - paths).total()
        only_healthy = (paths - failed_paths).total()
        return faulty_path not in paths, _UNMATCHED_FAILED_CALL_WEIGHT * only_failed + only_healthy

    distances = {key: distance(key) for key in candidates}
    smallest = min(distances.values())
    return _of_median_duration(table, [key for key in distances if distances[key] == smallest])


def _of_median_duration(table: CallTable, trace_keys: list[int]) -> int:
    """Return the trace of typical duration. The first one is often slow, from a cold start."""
    durations = np.nan_to_num(table.response_times())
    by_duration = sorted(trace_keys, key=lambda key: (durations[key], key))
    return by_duration[(len(by_duration) - 1) // 2]
