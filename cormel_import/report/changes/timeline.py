"""Place the sampled traces in time, and sort them into kinds of request.

A trace's *kind* is the service and the operation of its first call, unless that only waits for
another: a load generator or a proxy gives every request the same name.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from cormel_import.report.features.model import TraceKeys
from cormel_import.report.statistics.significance import BoolArray, FloatArray, IntArray
from cormel_import.tracing.calls import (
    HAS_ERROR,
    ONLY_WAITS,
    OPERATION,
    RESPONSE_TIME,
    SERVICE,
    TRACE_DURATION,
    TRACE_KEY,
    TRACE_START,
    WEIGHT,
    CallTable,
)
from cormel_import.tracing.failure_rules import MIN_TRACES_OF_A_KIND


class RequestKind(NamedTuple):
    """Names a kind of request. The rare operations of a service are one kind, without a name."""

    service: str | None
    operation: str | None


@dataclass(frozen=True)
class Timeline:
    """Holds the keys of the traces that have a start time, and arrays indexed by TRACE_KEY."""

    trace_keys: TraceKeys
    # In microseconds since 1970.
    starts: IntArray
    # Each trace's position in `kind_names`.
    kinds: IntArray
    kind_names: list[RequestKind]
    # The seconds until the response, and until the end of all work that the request set off.
    response_times: FloatArray
    durations: FloatArray
    has_error: BoolArray
    weights: FloatArray

    @classmethod
    def from_table(cls, table: CallTable) -> "Timeline":
        """Build the timeline of a sample, whose roots have TRACE_START and TRACE_DURATION."""
        first_calls = table.calls.filter(~pl.col(ONLY_WAITS)).unique(TRACE_KEY, keep="first")
        first_calls = first_calls.select(TRACE_KEY, SERVICE, OPERATION, RESPONSE_TIME)
        traces = table.traces.select(TRACE_KEY, TRACE_START, TRACE_DURATION, WEIGHT)
        traces = traces.drop_nulls(TRACE_START).join(first_calls, on=TRACE_KEY, how="left")
        is_common = pl.len().over(SERVICE, OPERATION) >= MIN_TRACES_OF_A_KIND
        traces = traces.with_columns(pl.when(is_common).then(OPERATION)).sort(TRACE_KEY)
        names = traces.select(SERVICE, OPERATION).unique(maintain_order=True)
        traces = traces.join(
            names.with_row_index("kind"), on=names.columns, nulls_equal=True, maintain_order="left"
        )
        keys = traces[TRACE_KEY]
        with_error = table.calls.filter(HAS_ERROR)
        return cls(
            trace_keys=keys.to_numpy().astype(np.int64),
            starts=table.by_trace(keys, traces[TRACE_START], -1).astype(np.int64),
            kinds=table.by_trace(keys, traces["kind"], 0).astype(np.int64),
            kind_names=[RequestKind(*name) for name in names.rows()],
            response_times=table.by_trace(keys, traces[RESPONSE_TIME], np.nan),
            durations=table.by_trace(keys, traces[TRACE_DURATION], np.nan),
            has_error=table.by_trace(with_error[TRACE_KEY], with_error[HAS_ERROR], 0) > 0,
            weights=table.by_trace(keys, traces[WEIGHT], 0),
        )

    def timed(self, trace_keys: TraceKeys) -> TraceKeys:
        """Return those of the traces that have a start time."""
        return trace_keys[self.starts[trace_keys] >= 0]

    def of_kind(self, trace_keys: TraceKeys, kind: int) -> TraceKeys:
        """Return those of the traces that are of one kind."""
        return np.extract(self.kinds[trace_keys] == kind, trace_keys)

    def count_by_kind(self, trace_keys: TraceKeys) -> FloatArray:
        """Count the sampled traces of each kind."""
        return np.bincount(self.kinds[trace_keys], minlength=len(self.kind_names)).astype(float)

    def weight(self, trace_keys: TraceKeys) -> float:
        """Return the number of the input's traces that these sampled ones stand for."""
        return float(self.weights[trace_keys].sum())

    def share(self, part: TraceKeys, whole: TraceKeys) -> float:
        """Estimate the share that some traces have of others, in the whole input."""
        return self.weight(part) / self.weight(whole) if len(whole) else 0


def median(values: FloatArray) -> float:
    """Return the median of the values that are not NaN, or 0 if there are none."""
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0
