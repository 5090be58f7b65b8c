"""Extract count features: a trace makes one call more than some number of times.

That is the mark of N+1 queries, and of a storm of retries.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.report.features.model import (
    MIN_TRACES,
    Feature,
    ServiceCalls,
    format_operation,
    format_times,
    to_arrays,
)
from cormel_import.tracing.calls import CALLER, DEPTH, ONLY_WAITS, OPERATION, SERVICE, TRACE_KEY
from cormel_import.tracing.predicates import CALL_SITE, Condition

# The counts over a threshold must be this many times the others, by their medians.
MIN_COUNT_FACTOR = 2
_QUANTILES = (0, 0.1, 0.5, 0.9)


def call_count_features(source: ServiceCalls) -> Iterator[Feature]:
    """Yield "the trace makes this call more than n times" at a few thresholds for each call."""
    by_trace = (
        source.calls.drop_nulls(CALL_SITE)
        .group_by(TRACE_KEY, *CALL_SITE)
        .agg(pl.col(DEPTH).min(), pl.col(ONLY_WAITS).any(), count=pl.len())
    )
    sites = by_trace.sort(TRACE_KEY).group_by(CALL_SITE)
    repeated = sites.agg(TRACE_KEY, "count", pl.col(DEPTH).mean(), pl.col(ONLY_WAITS).any())
    # A client span that only waits is counted where its child is.
    is_repeated = pl.col("count").list.eval(pl.element() > 1).list.sum() >= MIN_TRACES
    repeated = repeated.filter(is_repeated, ~pl.col(ONLY_WAITS)).sort(CALL_SITE)
    rows = zip(
        repeated.select(*CALL_SITE, DEPTH).rows(),
        to_arrays(repeated[TRACE_KEY]),
        to_arrays(repeated["count"]),
        strict=True,
    )
    for (caller, service, operation, depth), trace_keys, counts in rows:
        call = {CALLER: caller, SERVICE: service, OPERATION: operation}
        callee = format_operation(service, operation)
        scope = source.caller_scope(caller, trace_keys)
        for threshold in _thresholds(counts):
            yield Feature(
                "call count",
                caller,
                f"have the call from {caller} to {callee} more than {format_times(threshold)}",
                Condition(call=call, more_than=threshold),
                trace_keys[counts > threshold],
                scope,
                depth,
            )


def _thresholds(counts: NDArray[np.uint32]) -> Iterator[int]:
    """Yield the thresholds to test: once, some quantiles, and the count below the widest gap."""
    distinct = np.unique(counts)
    candidates = {1, *np.quantile(counts, _QUANTILES, method="lower").tolist()}
    if len(distinct) > 1:
        candidates.add(int(distinct[np.diff(np.log(distinct)).argmax()]))
    last_count_above = None
    for threshold in sorted(candidates):
        above = counts[counts > threshold]
        below = counts[counts <= threshold]
        if len(above) < MIN_TRACES or len(above) == last_count_above:
            continue
        if not len(below) or np.median(above) >= MIN_COUNT_FACTOR * np.median(below):
            last_count_above = len(above)
            yield threshold
