"""Extract timing features: a trace spends more, or less, than a threshold at some service.

Two times are measured: a call's self time, and its time on the network hop. If a trace calls a
service several times, its longest time counts.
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
    TestGroup,
    TraceKeys,
    format_operation,
    to_arrays,
)
from cormel_import.tracing.calls import DEPTH, HOP_TIME, SELF_TIME, SERVICE, TRACE_KEY
from cormel_import.tracing.predicates import Condition, Timing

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
    """Yield "slow" and "fast" features at a few thresholds, for each service and operation."""
    response_times = source.table.response_times()
    for measure, columns in product((SELF_TIME, HOP_TIME), ((SERVICE,), OPERATION_COLUMNS)):
        for times in _longest_times(source.calls, measure, columns):
            median_response = float(np.median(np.nan_to_num(response_times[times.trace_keys])))
            call = dict(zip(columns, times.site, strict=True))
            for threshold in _thresholds(times.seconds, MIN_RESPONSE_SHARE * median_response):
                yield from _threshold_features(source, times, call, measure, threshold)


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


def _threshold_features(
    source: ServiceCalls,
    times: _SiteTimes,
    call: dict[str, str],
    measure: str,
    threshold: _Threshold,
) -> Iterator[Feature]:
    """Yield the feature of the traces over a threshold, and that of the others."""
    name = format_operation(*times.site)
    location = f"in {name} itself" if measure == SELF_TIME else f"on the hop to {name}"
    for is_over in (True, False):
        trace_keys = times.trace_keys[(times.seconds > threshold.seconds) == is_over]
        if len(trace_keys) < MIN_TRACES:
            continue
        comparison = "more than" if is_over else "at most"
        group: TestGroup = "delay" if is_over and threshold.separates_outliers else "other"
        yield Feature(
            "slow" if is_over else "fast",
            call[SERVICE],
            f"spend {comparison} {format_duration(threshold.seconds)} {location}",
            Condition(call=call, timing=Timing(measure, threshold.seconds, is_over)),
            trace_keys,
            source.scopes[times.site],
            times.mean_depth,
            group,
        )


def _thresholds(seconds: NDArray[np.float64], min_difference: float) -> list[_Threshold]:
    """Return the thresholds to test: some quantiles and the widest gap, rounded to two digits."""
    ordered = np.sort(seconds)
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
        splits = threshold > _MIN_THRESHOLD_SECONDS and len(below) and len(above)
        if splits and _sorted_median(above) - _sorted_median(below) >= min_difference:
            separates_outliers = bool(above[0] >= OUTLIER_FACTOR * below[-1])
            by_count_below.setdefault(len(below), _Threshold(threshold, separates_outliers))
    return list(by_count_below.values())


def _sorted_median(ordered: NDArray[np.float64]) -> float:
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
