"""Compute the report's histograms: traces over time, and one timing in failed and healthy traces.

Positions on an axis, and the heights of bars, run from 0 to 1. Timestamps are in microseconds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.drawing.layout.highlights import TIME_PLACES
from cormel_import.formats.text.timestamps import (
    DAY,
    HOUR,
    MILLISECOND,
    MINUTE,
    SECOND,
    as_datetime,
    format_duration,
    format_timestamp,
)
from cormel_import.report.features.model import format_percent
from cormel_import.report.html.sides import Sides
from cormel_import.tracing.calls import FAILED, START_TIME, TRACE_KEY, CallTable
from cormel_import.tracing.matching import matching_calls
from cormel_import.tracing.predicates import Condition

_MAX_TIMELINE_BARS = 70
_MAX_TIMELINE_TICKS = 4
# The timeline drops outliers if they make it this many times as long as 98% of the traces need.
_MAX_OUTLIER_STRETCH = 10
_TIMING_BARS = 40
_MAX_TIMING_TICKS = 6
# A logarithmic axis has no zero, so shorter times are drawn as this.
_MIN_SECONDS = 1e-6
# This share of a decade keeps the extreme values off the ends of that axis.
_LOG_MARGIN = 0.01

# The round lengths of time that a bar, or the distance between two ticks, may have.
_ROUND_INTERVALS = [
    *(MILLISECOND * 10**power * factor for power in range(3) for factor in (1, 2, 5)),
    *(unit * factor for unit in (SECOND, MINUTE) for factor in (1, 2, 5, 10, 15, 30)),
    *(HOUR * factor for factor in (1, 2, 6, 12)),
    *(DAY * 10**power * factor for power in range(7) for factor in (1, 2, 5)),
]


class AxisLabel(NamedTuple):
    """Represents a text at a position on the horizontal axis."""

    position: float
    text: str


@dataclass(frozen=True)
class Panel:
    """Represents one histogram of a chart."""

    title: str
    css_class: str
    heights: list[float]
    # What a bar of full height stands for.
    max_label: str
    # A vertical line, at an onset or a threshold.
    marker: AxisLabel | None = None


@dataclass(frozen=True)
class Chart:
    """Several histograms, one above the other, with the same horizontal axis."""

    panels: list[Panel]
    ticks: list[AxisLabel]
    caption: str


@dataclass(frozen=True)
class TimelineSeries:
    """Holds the traces that one panel of the timeline counts."""

    title: str
    css_class: str
    is_included: pl.Expr
    onset: int | None = None


def timeline_chart(
    summaries: pl.DataFrame, all_series: Sequence[TimelineSeries], noun: str
) -> Chart | None:
    """Chart each series by its traces' start times. Return None if those do not vary."""
    times = summaries[START_TIME].drop_nulls().to_numpy()
    if len(times) < 2 or times.min() == times.max():
        return None
    first, last = _range_without_outliers(times)
    bar_width = next(
        interval for interval in _ROUND_INTERVALS if interval * _MAX_TIMELINE_BARS >= last - first
    )
    start = first // bar_width * bar_width
    end = (last // bar_width + 1) * bar_width

    panels = []
    for series in all_series:
        starts = summaries.select(pl.col(START_TIME).filter(series.is_included)).to_series()
        starts = starts.drop_nulls()
        shown_starts = starts.filter(starts.is_between(start, end, "left")).to_numpy()
        counts = np.bincount(
            (shown_starts - start) // bar_width, minlength=(end - start) // bar_width
        )
        marker = None
        if series.onset is not None and start <= series.onset < end:
            onset_time = _format_clock(series.onset, min(bar_width, SECOND))
            marker = AxisLabel((series.onset - start) / (end - start), f"began {onset_time}")
        if max_count := counts.max():
            heights = (counts / max_count).tolist()
            panels.append(Panel(series.title, series.css_class, heights, f"{max_count:,}", marker))

    caption = (
        f"{noun.capitalize()}s by their start, from {format_timestamp(start)}. "
        f"A bar is {_format_interval(bar_width)}."
    )
    if outlier_count := int(((times < start) | (times >= end)).sum()):
        caption += f" {outlier_count:,} lie far outside these times."
    return Chart(panels, _timeline_ticks(start, end, bar_width), caption)


def timing_chart(table: CallTable, condition: Condition, sides: Sides) -> Chart | None:
    """Chart the time that a condition tests, on a logarithmic axis. Return None if it has none."""
    timing = condition.timing
    if not timing:
        return None
    calls = matching_calls(table, condition.call_site()).drop_nulls(timing.measure)
    longest_time = pl.col(timing.measure).max().clip(_MIN_SECONDS)
    traces = calls.group_by(TRACE_KEY).agg(log_time=longest_time.log10())
    traces = traces.join(table.traces.select(TRACE_KEY, FAILED), on=TRACE_KEY)
    log_times = traces["log_time"].to_numpy()
    is_failed = traces[FAILED].to_numpy()

    # The axis runs from one power of ten to another, and includes the threshold.
    log_threshold = math.log10(timing.seconds)
    low = math.floor(log_times.min(initial=log_threshold) - _LOG_MARGIN)
    high = math.ceil(log_times.max(initial=log_threshold) + _LOG_MARGIN)
    marker = AxisLabel((log_threshold - low) / (high - low), format_duration(timing.seconds))
    panels = []
    for status, values in (("failed", log_times[is_failed]), ("healthy", log_times[~is_failed])):
        if not len(values):
            continue
        counts, _ = np.histogram(values, _TIMING_BARS, (low, high))
        median = format_duration(10 ** float(np.median(values)))
        title = f"{len(values):,} {getattr(sides, status)}, median {median}"
        heights = (counts / counts.max()).tolist()
        max_label = format_percent(counts.max() / len(values))
        panels.append(Panel(title, status, heights, max_label, marker))
    powers = range(low, high + 1, (high - low) // _MAX_TIMING_TICKS + 1)
    ticks = [
        AxisLabel((power - low) / (high - low), format_duration(10.0**power)) for power in powers
    ]
    caption = (
        f"The call's time {TIME_PLACES[timing.measure]}. Only the compared {table.noun}s that make "
        "this call, and have this time, are counted, each by its longest."
    )
    return Chart(panels, ticks, caption)


def _range_without_outliers(times: NDArray[np.int64]) -> tuple[int, int]:
    """Return the first and last time to show. A few wrong clocks must not squeeze all the rest."""
    low, high = map(int, np.quantile(times, (0.01, 0.99), method="nearest"))
    spread = high - low
    if 0 < _MAX_OUTLIER_STRETCH * spread < int(times.max()) - int(times.min()):
        times = times[(times >= low - spread) & (times <= high + spread)]
    return int(times.min()), int(times.max())


def _timeline_ticks(start: int, end: int, bar_width: int) -> list[AxisLabel]:
    length = end - start
    step = next(
        interval
        for interval in _ROUND_INTERVALS
        if interval % bar_width == 0 and interval * _MAX_TIMELINE_TICKS >= length
    )
    first_tick = -(-start // step) * step
    return [
        AxisLabel((time - start) / length, _format_clock(time, step, length))
        for time in range(first_tick, end + 1, step)
    ]


def _format_clock(timestamp: int, precision: int, axis_length: int = 0) -> str:
    """Format a timestamp with only the fields that this precision and this axis need."""
    time = as_datetime(timestamp)
    if precision >= DAY:
        return f"{time:%Y-%m-%d}"
    if axis_length >= DAY:
        return f"{time:%m-%d %H:%M}"
    if precision < SECOND:
        return f"{time:%H:%M:%S}.{time.microsecond // MILLISECOND:03}"
    return f"{time:%H:%M:%S}" if precision < MINUTE else f"{time:%H:%M}"


def _format_interval(interval: int) -> str:
    for symbol, unit in (("d", DAY), ("h", HOUR), ("min", MINUTE)):
        if interval >= unit:
            return f"{interval // unit:,} {symbol}"
    return format_duration(interval / SECOND)
