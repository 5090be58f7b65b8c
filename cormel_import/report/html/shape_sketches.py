"""Draw a small sketch of each silhouette, which is a shape that complete traces share."""

from dataclasses import dataclass

import polars as pl

from cormel_import.drawing.layout.tree_layouts import MIN_DISTANCE, Shape, hierarchical
from cormel_import.drawing.render.shapes import EDGE_COLOUR, Layer, Lines, Markers, Picture
from cormel_import.graph.tables import ID
from cormel_import.report.statistics.centrality import count_failures
from cormel_import.tracing.calls import HOP_COUNT, PARENT, SILHOUETTE, TRACE_KEY, CallTable

MAX_SKETCHES = 120
# The largest size of a sketch, and of a call in it, in pixels.
_MAX_WIDTH = 300
_MAX_HEIGHT = 130
_MAX_CALL_SIZE = 7
_MAX_LINE_WIDTH = 0.6
# A sketch is flatter than a full drawing.
_VERTICAL_SCALE = 0.7
_RELATIVE_HOP_SIZE = 0.55
_HOP_COLOUR = "#b4bcc6"
_CALL_COLOUR = "#4a5563"


@dataclass(frozen=True)
class Sketch:
    """Represents a silhouette, with the number of its traces and of the failed ones."""

    name: str
    traces: int
    failed: int
    picture: Picture


@dataclass(frozen=True)
class Silhouettes:
    """Holds the number of silhouettes, and sketches of those with most failures."""

    count: int
    sketches: list[Sketch]


def sketch_silhouettes(table: CallTable) -> Silhouettes:
    """Count the traces of each silhouette, and sketch one trace for each of the first ones."""
    traces = table.only_complete().traces
    examples = traces.group_by(SILHOUETTE).agg(pl.col(TRACE_KEY).min())
    silhouettes = count_failures(table, traces, SILHOUETTE).join(examples, on=SILHOUETTE)
    silhouettes = silhouettes.sort("failed", "traces", SILHOUETTE, descending=[True, True, False])
    shown = silhouettes[:MAX_SKETCHES].select(SILHOUETTE, "traces", "failed", TRACE_KEY)
    calls = table.calls.join(shown, on=TRACE_KEY, how="semi", maintain_order="left")
    calls_by_trace = calls.select(TRACE_KEY, ID, PARENT, HOP_COUNT).rows_by_key(TRACE_KEY)
    sketches = [
        Sketch(name, trace_count, failed, _draw(_to_shape(calls_by_trace.get(trace_key, []))))
        for name, trace_count, failed, trace_key in shown.rows()
    ]
    return Silhouettes(len(silhouettes), sketches)


def _to_shape(calls: list[tuple[int, int, int]]) -> Shape:
    """Return the shape of one trace: a root, its calls, and a small node for each hop."""
    shape = [(-1, False)]
    positions: dict[int, int] = {}
    for call_id, parent_id, hop_count in calls:
        positions[call_id] = len(shape)
        shape.append((positions.get(parent_id, 0), False))
        shape += [(positions[call_id], True)] * hop_count
    return tuple(shape)


def _draw(shape: Shape) -> Picture:
    # There is a margin of one unit on every side.
    points = hierarchical(shape, MIN_DISTANCE) * (1, _VERTICAL_SCALE)
    points -= points.min(axis=0) - 1
    width, height = points.max(axis=0) + 1
    unit = min(_MAX_CALL_SIZE, _MAX_WIDTH / width, _MAX_HEIGHT / height)
    centres = [(x, y) for x, y in (points * unit).tolist()]

    edges = []
    hops = []
    calls = []
    for (parent, is_hop), centre in zip(shape, centres, strict=True):
        if parent >= 0:
            edges.append([centres[parent], centre])
        if is_hop:
            hops.append(centre)
        else:
            calls.append(centre)
    layer: Layer = [
        Lines(edges, EDGE_COLOUR, min(_MAX_LINE_WIDTH, unit / 6)),
        Markers(hops, "ellipse", _RELATIVE_HOP_SIZE * unit, _HOP_COLOUR),
        Markers(calls, "ellipse", unit, _CALL_COLOUR),
    ]
    return Picture(
        max(width * unit, 1), max(height * unit, 1), background=layer, pages=[[]], foreground=[]
    )
