"""Measure how much of a change in response time a service accounts for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.report.features.model import Feature, TraceKeys
from cormel_import.tracing.calls import (
    CALLER,
    DEPTH,
    FAILED,
    HOP_TIME,
    OPERATION,
    QUEUE_TIME,
    RESPONSE_TIME,
    SELF_TIME,
    SERVICE,
    TRACE_KEY,
    CallTable,
)
from cormel_import.tracing.matching import matching_calls

# A timing feature's service must account for this share of the change in its traces' response time.
MIN_EXPLAINED_SHARE = 0.25
# A caller has stalled if its hops to this many services are slow in the same traces.
MIN_STALLED_HOPS = 3


class StalledCaller(NamedTuple):
    """Represents a service whose hops to several other services are slow at once."""

    caller: str
    services: list[str]


class Slowdowns:
    """Compares the time that failed and healthy traces spend at each service."""

    def __init__(self, table: CallTable) -> None:
        self._table = table
        # Both arrays are indexed by TRACE_KEY.
        self._excess_response = _excess_response_times(table)
        self._is_failed = table.by_trace(table.traces[TRACE_KEY], table.traces[FAILED], np.nan)
        measures = [name for name in (SELF_TIME, HOP_TIME, QUEUE_TIME) if name in table.calls]
        seconds = pl.sum_horizontal(measures).sum()
        totals = table.calls.group_by(SERVICE, TRACE_KEY).agg(seconds=seconds)
        self._totals_by_service = totals.partition_by(SERVICE, as_dict=True)

    def explained_seconds(self, feature: Feature) -> float:
        """Return the mean time that a timing feature's failed traces lose.

        That counts the time in the feature's service, and in the hops and queues on the way to it.
        """
        failed, healthy = self._compared_traces(feature)
        if not len(failed) or not len(healthy):
            return 0
        totals = self._totals_by_service[feature.service,]
        seconds = self._table.by_trace(totals[TRACE_KEY], totals["seconds"], 0)
        return float(seconds[failed].mean() - seconds[healthy].mean())

    def is_material(self, feature: Feature) -> bool:
        """Return False for a timing feature that explains little of the change in response time.

        A drift of milliseconds can be significant, and still be no part of an incident.
        """
        if feature.kind != "slow":
            return True
        failed, healthy = map(self._excess_times_of, self._compared_traces(feature))
        change = np.median(failed) - np.median(healthy) if len(failed) and len(healthy) else 0
        return self.explained_seconds(feature) > MIN_EXPLAINED_SHARE * abs(change)

    def _excess_times_of(self, trace_keys: TraceKeys) -> NDArray[np.float64]:
        times = self._excess_response[trace_keys]
        return times[~np.isnan(times)]

    def _compared_traces(self, feature: Feature) -> tuple[TraceKeys, TraceKeys]:
        """Return the failed traces that have the feature, and all healthy ones in its scope."""
        scope = feature.scope.trace_keys if feature.scope else np.arange(len(self._is_failed))
        failed = feature.trace_keys[self._is_failed[feature.trace_keys] == 1]
        healthy = scope[self._is_failed[scope] == 0]
        return failed, healthy


def find_stalled_caller(
    table: CallTable, feature: Feature, accompanying: Sequence[Feature]
) -> StalledCaller | None:
    """Return the caller that is to blame for a slow hop, if its other hops are slow too.

    Several services seldom slow down at once, but their one caller does when it is short of CPU.
    `accompanying` are the significant features that lie mostly within the feature's traces.
    """
    caller = _slow_hop_caller(table, feature)
    if not caller:
        return None
    services: list[str] = []
    for other in accompanying:
        if not other.service or other.service in (caller, *services):
            continue
        if _slow_hop_caller(table, other) == caller:
            services.append(other.service)
    return StalledCaller(caller, services) if len(services) >= MIN_STALLED_HOPS else None


def _slow_hop_caller(table: CallTable, feature: Feature) -> str | None:
    """Return the most common caller on a slow hop, or None for any other feature."""
    timing = feature.condition.timing
    if feature.kind != "slow" or not timing or timing.measure != HOP_TIME:
        return None
    callers = matching_calls(table, feature.condition)[CALLER].drop_nulls().mode().sort()
    return str(callers[0]) if len(callers) else None


def _excess_response_times(table: CallTable) -> NDArray[np.float64]:
    """Return each trace's response time less the healthy median for the same first operation."""
    labels = table.traces.select(TRACE_KEY, FAILED)
    first_calls = table.calls.filter(pl.col(DEPTH) == 1)
    first_calls = first_calls.join(labels, on=TRACE_KEY, maintain_order="left")
    healthy_median = pl.col(RESPONSE_TIME).filter(~pl.col(FAILED)).median()
    # An operation without healthy traces is compared with the median of all operations.
    usual_time = healthy_median.over(SERVICE, OPERATION).fill_null(healthy_median)
    excess = first_calls.select(TRACE_KEY, pl.col(RESPONSE_TIME) - usual_time).drop_nulls()
    return table.by_trace(excess[TRACE_KEY], excess[RESPONSE_TIME], np.nan)
