"""The report's histograms: trees over time, and a timing in the failed and the healthy trees.

Places on an axis, and heights, run from 0 to 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cormel_import.formats.text.timestamps import as_datetime, format_duration, format_timestamp
from cormel_import.report.findings import percent
from cormel_import.tracing.calls import FAILED, START_TIME, TRACE_KEY, CallTable
from cormel_import.tracing.matching import matching_calls
from cormel_import.tracing.predicates import Condition

_MOST_BARS, _MOST_TICKS, _TIMING_BARS = 70, 4, 40
_SECOND, _DAY = 10**6, 86_400
_STEPS = [
    *(10**power * factor for power in (3, 4, 5) for factor in (1, 2, 5)),
    *(_SECOND * unit * factor for unit in (1, 60) for factor in (1, 2, 5, 10, 15, 30)),
    *(_SECOND * 3600 * factor for factor in (1, 2, 6, 12)),
    *(_SECOND * _DAY * 10**power * factor for power in range(7) for factor in (1, 2, 5)),
]


@dataclass(frozen=True)
class Panel:
    """`top` says what a full bar stands for. `rule` is a place on the axis, with its words."""

    title: str
    style: str
    heights: list[float]
    top: str
    rule: tuple[float, str] | None = None


@dataclass(frozen=True)
class Chart:
    panels: list[Panel]
    ticks: list[tuple[float, str]]
    note: str


@dataclass(frozen=True)
class Series:
    title: str
    style: str
    trees: pl.Expr
    onset: int | None = None


def timeline(outline: pl.DataFrame, series: Sequence[Series], noun: str) -> Chart | None:
    times = outline[START_TIME].drop_nulls().to_numpy()
    if len(times) < 2 or times.min() == times.max():
        return None
    first, last = int(times.min()), int(times.max())
    # A few clocks that are far out would leave all other trees in one bar.
    low, high = (int(end) for end in np.quantile(times, (0.01, 0.99), method="nearest"))
    if 0 < 10 * (high - low) < last - first:
        inner = times[(times >= 2 * low - high) & (times <= 2 * high - low)]
        first, last = int(inner.min()), int(inner.max())
    step = next(own for own in _STEPS if own * _MOST_BARS >= last - first)
    start, end = first // step * step, (last // step + 1) * step
    panels = []
    for own in series:
        theirs = outline.select(pl.col(START_TIME).filter(own.trees).drop_nulls()).to_series()
        bars = (theirs.filter(theirs.is_between(start, end, "left")).to_numpy() - start) // step
        counts = np.bincount(bars, minlength=(end - start) // step)
        rule = None
        if own.onset is not None and start <= own.onset < end:
            rule = (
                (own.onset - start) / (end - start),
                f"began {_clock(own.onset, min(step, _SECOND))}",
            )
        if top := counts.max():
            panels.append(Panel(own.title, own.style, (counts / top).tolist(), f"{top:,}", rule))
    every = next(own for own in _STEPS if own % step == 0 and own * _MOST_TICKS >= end - start)
    marks = range(-(-start // every) * every, end + 1, every)
    ticks = [((at - start) / (end - start), _clock(at, every, end - start)) for at in marks]
    note = (
        f"{noun.capitalize()}s by their start, from {format_timestamp(start)}. "
        f"A bar is {_length(step)}."
    )
    if outside := int(((times < start) | (times >= end)).sum()):
        note += f" {outside:,} lie far outside these times."
    return Chart(panels, ticks, note)


def distributions(traces: CallTable, condition: Condition) -> Chart | None:
    """Of the time that the condition cuts, on a logarithmic axis."""
    if not (timing := condition.timing):
        return None
    calls = matching_calls(traces, condition.call_site()).drop_nulls(timing.measure)
    times = calls.group_by(TRACE_KEY).agg(log=pl.col(timing.measure).max().clip(1e-6).log10())
    times = times.join(traces.traces.select(TRACE_KEY, FAILED), on=TRACE_KEY)
    cut, logs = math.log10(timing.seconds), times["log"].to_numpy()
    low, high = math.floor(logs.min(initial=cut) - 0.01), math.ceil(logs.max(initial=cut) + 0.01)
    sides = {
        name: logs[times[FAILED].to_numpy() == (name == "failed")] for name in ("failed", "healthy")
    }
    panels = []
    for name, own in sides.items():
        if len(own):
            counts = np.histogram(own, _TIMING_BARS, (low, high))[0]
            title = f"{len(own):,} {name}, median {format_duration(10 ** float(np.median(own)))}"
            rule = (cut - low) / (high - low), format_duration(timing.seconds)
            heights = (counts / counts.max()).tolist()
            panels.append(Panel(title, name, heights, percent(counts.max() / len(own)), rule))
    powers = range(low, high + 1, (high - low) // 6 + 1)
    ticks = [((power - low) / (high - low), format_duration(10.0**power)) for power in powers]
    return Chart(panels, ticks, f"Each compared {traces.noun}'s longest such time.")


def _clock(time: int, step: int, extent: int = 0) -> str:
    moment = as_datetime(time)
    if step >= _DAY * _SECOND:
        return f"{moment:%Y-%m-%d}"
    if extent >= _DAY * _SECOND:
        return f"{moment:%m-%d %H:%M}"
    if step < _SECOND:
        return f"{moment:%H:%M:%S.%f}"[:-3]
    return f"{moment:%H:%M:%S}" if step < 60 * _SECOND else f"{moment:%H:%M}"


def _length(step: int) -> str:
    for unit, seconds in (("d", _DAY), ("h", 3600), ("min", 60)):
        if step >= seconds * _SECOND:
            return f"{step // (seconds * _SECOND):,} {unit}"
    return format_duration(step / _SECOND)
