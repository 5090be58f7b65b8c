"""Extract timing features: a trace spends more than a threshold at some service.

Up to four times of a call are measured: its self time, its time on the network hop, its wait before
a first child, and its time in a queue. If a trace calls a service several times, its longest time
counts. A short time is no feature, since a speed-up is no fault.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.formats.text.timestamps import format_duration
from cormel_import.report.features.model import (
    MIN_TRACES,
    OPERATION_COLUMNS,
    Feature,
    ServiceCalls,
    TraceKeys,
    format_operation,
    to_arrays,
)
from cormel_import.tracing.calls import (
    DEPTH,
    HOP_TIME,
    QUEUE_TIME,
    SELF_TIME,
    SERVICE,
    TRACE_KEY,
    WAIT_TIME,
)
from cormel_import.tracing.predicates import Condition, Timing

# For each measure, where that time is spent. Each is formatted with a service or its operation.
LOCATIONS = {
    SELF_TIME: "in {} itself",
    HOP_TIME: "on the hop to {}",
    WAIT_TIME: "waiting in {} before its first call",
    QUEUE_TIME: "in the queue for {}",
}
# The median times on the two sides of a threshold must differ by this share of the response time.
MIN_RESPONSE_SHARE = 0.1
# The times over a threshold are outliers if they are this many times as long as all the others.
OUTLIER_FACTOR = 4
_QUANTILES = (0.1, 0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98)
_MIN_THRESHOLD_SECONDS = 1e-6


class _SiteTimes(NamedTuple):
    """Holds the longest time that each trace spends at one service, or in one of its operations."""

    site: tuple[str, ...]
    trace_keys: TraceKeys
    seconds: NDArray[np.float64]
    mean_depth: float


class _Threshold(NamedTuple):
    seconds: float
    separates_outliers: bool


def timing_features(source: ServiceCalls) -> Iterator[Feature]:
    """Yield "slow" features at a few thresholds, for each service and operation."""
    response_times = source.table.response_times()
    measures = [measure for measure in LOCATIONS if measure in source.calls]
    for measure, columns in product(measures, ((SERVICE,), OPERATION_COLUMNS)):
        for times in _longest_times(source.calls, measure, columns):
            median_response = float(np.median(np.nan_to_num(response_times[times.trace_keys])))
            for threshold in _thresholds(times.seconds, MIN_RESPONSE_SHARE * median_response):
                yield _threshold_feature(source, times, measure, threshold)


def _longest_times(
    calls: pl.DataFrame, measure: str, columns: tuple[str, ...]
) -> Iterator[_SiteTimes]:
    timed_calls = calls.drop_nulls([measure, *columns])
    by_trace = timed_calls.group_by(TRACE_KEY, *columns)
    longest = by_trace.agg(pl.col(measure).max(), pl.col(DEPTH).mean()).sort(TRACE_KEY)
    sites = longest.group_by(columns).agg(TRACE_KEY, measure, pl.col(DEPTH).mean()).sort(columns)
    sites = sites.filter(pl.col(TRACE_KEY).list.len() > MIN_TRACES)
    return map(
        _SiteTimes,
        sites.select(columns).rows(),
        to_arrays(sites[TRACE_KEY]),
        to_arrays(sites[measure]),
        sites[DEPTH],
    )


def _threshold_feature(
    source: ServiceCalls, times: _SiteTimes, measure: str, threshold: _Threshold
) -> Feature:
    """Return the feature of the traces over a threshold."""
    call = dict(zip(OPERATION_COLUMNS, times.site, strict=False))
    location = LOCATIONS[measure].format(format_operation(*times.site))
    return Feature(
        "slow",
        call[SERVICE],
        f"spend more than {format_duration(threshold.seconds)} {location}",
        Condition(call=call, timing=Timing(measure, threshold.seconds)),
        times.trace_keys[times.seconds > threshold.seconds],
        source.scopes[times.site],
        times.mean_depth,
        "delay" if threshold.separates_outliers else "other",
    )


def _thresholds(seconds: NDArray[np.float64], min_difference: float) -> list[_Threshold]:
    """Return the thresholds to test: some quantiles and the widest gap, rounded to two digits."""
    ordered = np.sort(seconds)
    if ordered[-MIN_TRACES] - ordered[0] < min_difference / 2:
        return []
    candidates = list(np.quantile(ordered, _QUANTILES))
    # The gap is sought above the first quartile, and must leave MIN_TRACES times above it.
    upper = ordered[len(ordered) // 4 : 1 - MIN_TRACES]
    upper = upper[upper > 0]
    if len(upper) > 1:
        widest_gap = np.diff(np.log(upper)).argmax()
        candidates.append((upper[widest_gap] * upper[widest_gap + 1]) ** 0.5)

    # Of the thresholds that split the times in the same way, one is kept.
    by_count_below: dict[int, _Threshold] = {}
    for candidate in reversed(candidates):
        threshold = float(f"{candidate:.2g}")
        below = ordered[ordered <= threshold]
        above = ordered[ordered > threshold]
        splits = threshold > _MIN_THRESHOLD_SECONDS and len(below) and len(above) >= MIN_TRACES
        if splits and _sorted_median(above) - _sorted_median(below) >= min_difference:
            separates_outliers = bool(above[0] >= OUTLIER_FACTOR * below[-1])
            by_count_below.setdefault(len(below), _Threshold(threshold, separates_outliers))
    return list(by_count_below.values())


def _sorted_median(ordered: NDArray[np.float64]) -> float:
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
