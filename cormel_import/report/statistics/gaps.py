"""Find recording gaps: periods in which a service's spans are missing, though calls went on.

One service's file may end before the others. Its callers then seem to skip it, and to spend its
time themselves. Such a trace takes as long as ever, which tells it from one that met a fault.

A service's *neighbours* are its callers. Nothing calls the service at the root, so its neighbours
are the services that it calls. A *silence* is a period without a span of the service, in which too
many traces reach its neighbours for that to be chance. Most silences are gaps.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.formats.text.timestamps import format_time_range, format_timestamp
from cormel_import.report.features.model import MIN_TRACES, TraceKeys, group_traces
from cormel_import.tracing.activity import FIRST_START, LAST_START, Recording, service_activity
from cormel_import.tracing.calls import (
    CALLER,
    COMPLETE,
    FAILED,
    HAS_ERROR,
    RESPONSE_TIME,
    SERVICE,
    START_OFFSET,
    START_TIME,
    TRACE_KEY,
    UNANSWERED,
    CallTable,
)
from cormel_import.tracing.matching import matching_calls
from cormel_import.tracing.predicates import Condition

# The run of traces that lack the service must be less likely than this: at the start or the end of
# the input, and anywhere between.
_MAX_CHANCE_AT_EDGE = 1e-3
_MAX_CHANCE_BETWEEN = 1e-7
# A duration, and a share of errors, count as usual within these factors.
_USUAL_DURATION_FACTOR = 1.25
_USUAL_ERROR_FACTOR = 2
# A service may be down if more than this share of the traces without it have an error.
_OUTAGE_ERROR_SHARE = 0.5
# A silence is compared with at least this many of the traces around it.
_MIN_BASELINE_TRACES = 50
# In a file that other services write to as well, a gap can only be the file's edge. It then holds
# at most this share of the failed traces, and of the healthy ones.
_MAX_EDGE_SHARE = 0.25
_NANOSECONDS = 10**9
_MICROSECONDS = 10**6


@dataclass(frozen=True)
class Gap:
    """Represents a period without any span of one service."""

    service: str
    neighbours: frozenset[str]
    # The period's bounds, in nanoseconds. None is the start or the end of the input.
    start: int | None
    end: int | None
    # The traces that reach a neighbour in the period, and differ only in what was recorded.
    trace_keys: TraceKeys
    # The period's traces have errors about as often as those around them, so their errors may have
    # started in the missing spans.
    has_usual_errors: bool
    # They are a small part of both the failed and the healthy traces.
    is_small: bool
    # Most of them have an error, unlike those around them.
    may_be_outage: bool

    def rename_services(self, rename: Callable[[str], str]) -> "Gap":
        """Return the gap with other names for its services."""
        neighbours = frozenset(map(rename, self.neighbours))
        return replace(self, service=rename(self.service), neighbours=neighbours)

    def describe(self) -> str:
        """Return the gap as a clause. Its times are rounded inwards, to whole seconds."""
        start = -(-(self.start or 0) // _NANOSECONDS) * _MICROSECONDS
        end = (self.end or 0) // _NANOSECONDS * _MICROSECONDS
        if self.end is None:
            period = f"after {format_timestamp(start)}"
        elif self.start is None:
            period = f"before {format_timestamp(end)}"
        else:
            period = format_time_range(start, end)
        return f"{self.service} has no span {period}"


class _Silence(NamedTuple):
    """Holds a period with bounds like those of a `Gap`, and its traces that lack the service."""

    start: int | None
    end: int | None
    trace_keys: TraceKeys


@dataclass(frozen=True)
class _Timeline:
    """Holds arrays that are indexed by TRACE_KEY. Times are in seconds, and flags are 0 or 1."""

    starts: NDArray[np.float64]
    durations: NDArray[np.float64]
    is_failed: NDArray[np.float64]
    has_error: NDArray[np.float64]
    is_complete: NDArray[np.float64]

    @classmethod
    def from_calls(cls, table: CallTable, calls: pl.DataFrame) -> "_Timeline":
        totals = calls.group_by(TRACE_KEY).agg(
            start=pl.col(START_TIME).min() / _NANOSECONDS,
            duration=(pl.col(START_OFFSET) + pl.col(RESPONSE_TIME)).max(),
            has_error=pl.col(HAS_ERROR).any(),
        )
        traces = table.traces
        return cls(
            starts=table.by_trace(totals[TRACE_KEY], totals["start"], np.nan),
            durations=table.by_trace(totals[TRACE_KEY], totals["duration"], 0),
            is_failed=table.by_trace(traces[TRACE_KEY], traces[FAILED], np.nan),
            has_error=table.by_trace(totals[TRACE_KEY], totals["has_error"], 0),
            is_complete=table.by_trace(traces[TRACE_KEY], traces[COMPLETE], 1),
        )

    def is_small_part(self, trace_keys: TraceKeys) -> bool:
        """Return True if the traces are a small part of both the failed and the healthy ones."""
        masks = (self.is_failed == label for label in (0, 1))
        return all(mask[trace_keys].sum() <= _MAX_EDGE_SHARE * mask.sum() for mask in masks)

    def count_starting_in(self, silence: _Silence) -> int:
        """Count the traces of a silence that start after its start."""
        return int((self.starts[silence.trace_keys] > (silence.start or 0) / _NANOSECONDS).sum())

    def nearest_in_time(self, candidates: TraceKeys, trace_keys: TraceKeys) -> TraceKeys:
        """Return about as many candidates as there are traces, and the nearest to them in time."""
        distances = np.abs(self.starts[candidates] - np.median(self.starts[trace_keys]))
        return candidates[np.argsort(distances)[: max(len(trace_keys), _MIN_BASELINE_TRACES)]]

    def select_unrecorded(self, trace_keys: TraceKeys, baseline: TraceKeys) -> TraceKeys:
        """Return the traces that lack a parent span, or that take as long as the baseline's."""
        usual_durations = self.durations[baseline]
        durations = self.durations[trace_keys]
        low, high = np.quantile(usual_durations, (0.25, 0.75))
        factor = _USUAL_DURATION_FACTOR
        has_usual_median = low / factor <= np.median(durations) <= high * factor
        is_usual = has_usual_median & (durations <= factor * usual_durations.max())
        return np.extract(is_usual | (self.is_complete[trace_keys] == 0), trace_keys)


def find_gaps(table: CallTable, recording: Recording) -> list[Gap]:
    """Return the gaps in the services' recordings. START_TIME must be in nanoseconds."""
    # The whole input's activity takes time to read, and has no gap unless the sample's has one.
    sample_activity = service_activity(table.calls.filter(~pl.col(UNANSWERED)))
    if not any(_iterate_gaps(table, sample_activity, recording.files)):
        return []
    return list(_iterate_gaps(table, recording.activity(), recording.files))


def _iterate_gaps(
    table: CallTable, activity: pl.DataFrame, files: Mapping[str, frozenset[int]]
) -> Iterator[Gap]:
    """Yield the gaps, given the seconds in which each service is active and the files it is in."""
    calls = table.calls.filter(~pl.col(UNANSWERED)).drop_nulls(START_TIME)
    traces_by_service = {service: keys for (service,), keys, _ in group_traces(calls, SERVICE)}
    callers: dict[str, set[str]] = defaultdict(set)
    callees: dict[str, set[str]] = defaultdict(set)
    links = calls.filter(pl.col(CALLER) != pl.col(SERVICE)).select(CALLER, SERVICE).unique()
    for caller, service in links.rows():
        callers[service].add(caller)
        callees[caller].add(service)
    timeline = _Timeline.from_calls(table, calls)
    deepest_errors = matching_calls(table, Condition(is_deepest_error=True))
    activity_by_service = activity.sort(FIRST_START).partition_by(SERVICE, as_dict=True)

    for service, reaching in traces_by_service.items():
        neighbours = frozenset((callers[service] or callees[service]) & traces_by_service.keys())
        if not neighbours or (service,) not in activity_by_service:
            continue
        reaching_neighbours = np.concatenate([traces_by_service[name] for name in neighbours])
        lacking = np.setdiff1d(reaching_neighbours, reaching)
        if not callers[service]:
            # A trace that has lost its root's spans is incomplete.
            lacking = lacking[timeline.is_complete[lacking] == 0]
        is_elsewhere = ~pl.col(SERVICE).is_in([service, *neighbours])
        failing_elsewhere = deepest_errors.filter(is_elsewhere)[TRACE_KEY].to_numpy()
        usual_error_share = float(timeline.has_error[reaching].mean())
        shares_files = any(files[service] & files[name] for name in neighbours)
        for silence in _find_silences(activity_by_service[service,], reaching, lacking, timeline):
            other_traces = len(reaching) + len(lacking) - len(silence.trace_keys)
            reach_share = len(reaching) / other_traces
            if _stop_early(silence, failing_elsewhere, reach_share, usual_error_share):
                continue
            baseline = timeline.nearest_in_time(reaching, silence.trace_keys)
            gap = _to_gap(service, neighbours, silence, baseline, timeline, shares_files)
            if gap:
                yield gap


def _stop_early(
    silence: _Silence, failing_elsewhere: TraceKeys, reach_share: float, usual_error_share: float
) -> bool:
    """Return True if most traces that would have reached a silent service now fail elsewhere.

    They stop before they call it, so its recording lacks nothing.
    """
    share = np.isin(silence.trace_keys, failing_elsewhere).mean()
    return bool(
        share > max(_OUTAGE_ERROR_SHARE * reach_share, _USUAL_ERROR_FACTOR * usual_error_share)
    )


def _to_gap(
    service: str,
    neighbours: frozenset[str],
    silence: _Silence,
    baseline: TraceKeys,
    timeline: _Timeline,
    shares_files: bool,
) -> Gap | None:
    """Compare a silence's traces with the `baseline` around it. Return None if it is no gap."""
    if shares_files and silence.start is not None and silence.end is not None:
        return None
    unrecorded = timeline.select_unrecorded(silence.trace_keys, baseline)
    is_small = timeline.is_small_part(silence.trace_keys)
    if shares_files and not is_small:
        unrecorded = unrecorded[:0]
    elif shares_files and not len(unrecorded):
        # Services send their spans in batches, so any file has ragged edges.
        return None
    # Traces that only overlap the period do not show that anything went on in it.
    if not len(unrecorded) and timeline.count_starting_in(silence) < MIN_TRACES:
        return None

    has_error = timeline.has_error[silence.trace_keys]
    error_share = has_error.mean()
    max_usual_error_share = _USUAL_ERROR_FACTOR * timeline.has_error[baseline].mean()
    has_usual_errors = bool(0 < error_share <= max_usual_error_share)
    if has_usual_errors and len(unrecorded):
        unrecorded = np.union1d(unrecorded, silence.trace_keys[has_error == 1])
    return Gap(
        service=service,
        neighbours=neighbours,
        start=silence.start,
        end=silence.end,
        trace_keys=unrecorded,
        has_usual_errors=has_usual_errors,
        is_small=is_small,
        may_be_outage=bool(error_share > max(max_usual_error_share, _OUTAGE_ERROR_SHARE)),
    )


def _find_silences(
    active_seconds: pl.DataFrame, reaching: TraceKeys, lacking: TraceKeys, timeline: _Timeline
) -> Iterator[_Silence]:
    """Yield each period between a service's spans in which too many traces lack it for chance."""
    first_starts = active_seconds[FIRST_START].to_numpy()
    last_starts = active_seconds[LAST_START].to_numpy()
    trace_starts = timeline.starts[lacking]
    trace_ends = trace_starts + timeline.durations[lacking]
    # Period n lies between the last span of active second n - 1 and the first span of second n.
    periods = np.searchsorted(last_starts / _NANOSECONDS, trace_ends)
    period_ends = np.append(first_starts / _NANOSECONDS, np.inf)
    overlaps_period = trace_starts < period_ends[periods]
    counts = np.bincount(periods[overlaps_period])
    for period in np.flatnonzero(counts >= MIN_TRACES):
        start = int(last_starts[period - 1]) if period else None
        end = int(first_starts[period]) if period < len(first_starts) else None
        is_at_edge = start is None or end is None
        max_chance = _MAX_CHANCE_AT_EDGE if is_at_edge else _MAX_CHANCE_BETWEEN
        # Outside this period, a trace at a neighbour goes on to the service with this probability.
        reach_share = len(reaching) / (len(reaching) + len(lacking) - counts[period] + 1)
        if counts[period] * math.log1p(-reach_share) < math.log(max_chance):
            yield _Silence(start, end, lacking[overlaps_period & (periods == period)])
