"""The report's overviews: the map of services, and failures over time."""

import math

import numpy as np
import polars as pl

from cormel_import.drawing.shapes import Box, Layer, Lines, Marks, Picture, Point, Text, text_width
from cormel_import.formats.xmltext import displayable
from cormel_import.graph.calls import (
    DEPTH,
    FAILED,
    SERVICE,
    STARTED,
    Traces,
)
from cormel_import.report.centrality import failure_counts, service_calls

# The least share of failed trees for each colour, from light to dark.
SCALE = {0: "#d5dae0", 0.1: "#fdd0a2", 0.25: "#fd9a52", 0.5: "#e05206", 0.75: "#7f2704"}
MOST_SERVICES = 80
_TEXT, _BINS = 11, 40


def service_map(traces: Traces) -> Picture | None:
    """Services stand on a ring, the shallowest first, and their calls cross it."""
    calls = traces.calls.drop_nulls(SERVICE)
    depths = calls.group_by(SERVICE).agg(pl.col(DEPTH).mean())
    services = failure_counts(traces, calls, SERVICE).join(depths, on=SERVICE)
    services = services.top_k(MOST_SERVICES, by=["failed", "trees", SERVICE]).sort(DEPTH, SERVICE)
    if services.is_empty():
        return None
    rows = services.drop(DEPTH).rows()
    labels = [f"{displayable(name)[:34]} {failed:,}/{trees:,}" for name, trees, failed in rows]
    radius = max(120.0, 4.6 * len(rows))
    middle = radius + 22 + max(text_width(label, _TEXT) for label in labels)
    places: dict[str, Point] = {}
    over: Layer = []
    for number, ((name, trees, failed), label) in enumerate(zip(rows, labels, strict=True)):
        turn = 2 * math.pi * number / len(rows) + math.pi
        dx, dy = math.cos(turn), math.sin(turn)
        places[name] = (middle + radius * dx, middle + radius * dy)
        size = 9 + 13 * math.sqrt(trees / len(traces.trees))
        over.append(Marks([places[name]], "ellipse", size, _colour(failed / trees), "#5a6470"))
        out, side, angle = radius + 15, 4, math.degrees(turn)
        if dx < 0:
            # On the left, a label is turned round and ends at the ring, so that it reads upright.
            out, side, angle = out + text_width(label, _TEXT), -4, angle + 180
        at = (middle + out * dx - side * dy, middle + out * dy + side * dx)
        over.append(Text(at, label, _TEXT, angle=angle))
    under: Layer = []
    for caller, service, trees, failed in (
        service_calls(traces).sort(pl.col("failed") / pl.col("trees"), maintain_order=True).rows()
    ):
        if caller in places and service in places:
            width = 0.6 + 4 * math.sqrt(max(failed, trees / 8) / len(traces.trees))
            under.append(
                Lines(
                    _arrow(places[caller], places[service], middle), _colour(failed / trees), width
                )
            )
    return Picture(2 * middle, 2 * middle, under, [[]], over)


def timeline(traces: Traces) -> Picture | None:
    """Trees per interval, with the failed ones at the foot of each bar."""
    trees = traces.trees.drop_nulls(STARTED)
    if trees.is_empty():
        return None
    times = trees[STARTED].to_numpy().astype(float)
    everyone, edges = np.histogram(times - times.min(), _BINS, (0, max(np.ptp(times), 1)))
    failed, _ = np.histogram(times[trees[FAILED].to_numpy()] - times.min(), edges)
    left, base, step, unit = 36, 150, 13, 130 / everyone.max()
    layer: Layer = [Lines([[(left, base), (left + _BINS * step, base)]], "#5a6470", 1)]
    for counts, colour in ((everyone, SCALE[0]), (failed, "#d53e00")):
        layer += [
            Box(left + n * step + 1, base - c * unit, step - 2, c * unit, colour)
            for n, c in enumerate(counts)
            if c
        ]
    first, last = _time(times.min()), _time(times.max())
    layer += [
        Text((0, base - 126), f"{everyone.max():,}", _TEXT),
        Text((0, base), "0", _TEXT),
        Text((left, base + 18), f"{first} UTC", _TEXT),
        Text((left + _BINS * step - text_width(last, _TEXT), base + 18), last, _TEXT),
    ]
    return Picture(left + _BINS * step + 6, base + 26, layer, [[]], [])


def _time(microseconds: float) -> str:
    return str(np.datetime64(int(microseconds // 1e6), "s")).replace("T", " ")


def _colour(share: float) -> str:
    return SCALE[max(least for least in SCALE if share >= least)]


def _arrow(start: Point, end: Point, middle: float) -> list[list[Point]]:
    """A curve drawn towards the middle of the ring, with its head just short of the end."""
    a, b, centre = complex(*start), complex(*end), complex(middle, middle)
    pull = (a + b) / 4 + centre / 2
    curve = [(1 - t) ** 2 * a + 2 * t * (1 - t) * pull + t**2 * b for t in np.linspace(0, 1, 25)]
    along = (b - pull) / abs(b - pull)
    tip = b - 11 * along
    curve = [*(point for point in curve if abs(point - b) > 14), tip]
    head = [tip - 7 * along * (1 + 0.45j), tip, tip - 7 * along * (1 - 0.45j)]
    return [[(point.real, point.imag) for point in line] for line in (curve, head)]
