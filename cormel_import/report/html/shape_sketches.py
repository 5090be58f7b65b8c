"""Small sketches of the trees' shapes."""

import polars as pl

from cormel_import.drawing.layout.tree_layouts import APART, Shape, hierarchical
from cormel_import.drawing.render.shapes import EDGE, Layer, Lines, Marks, Picture
from cormel_import.graph.tables import ID
from cormel_import.report.statistics.centrality import failure_counts
from cormel_import.tracing.calls import HOP_COUNT, PARENT, SILHOUETTE, TRACE_KEY, CallTable

MOST_DRAWN = 120


def silhouettes(traces: CallTable) -> tuple[int, list[tuple[dict[str, int | str], Picture]]]:
    """How many there are; and those with most failures, each with its trees and failures."""
    trees = traces.only_complete().traces
    counts = failure_counts(traces, trees, SILHOUETTE)
    counts = counts.join(trees.group_by(SILHOUETTE).agg(pl.col(TRACE_KEY).min()), on=SILHOUETTE)
    drawn = counts.sort("failed", "trees", SILHOUETTE, descending=[True, True, False])[:MOST_DRAWN]
    calls = traces.calls.join(drawn, on=TRACE_KEY, how="semi", maintain_order="left")
    by_tree = calls.select(TRACE_KEY, ID, PARENT, HOP_COUNT).rows_by_key(TRACE_KEY)
    rows = drawn.rename({SILHOUETTE: "name"}).to_dicts()
    return len(counts), [(row, _silhouette(by_tree.get(row.pop(TRACE_KEY), []))) for row in rows]


def _silhouette(calls: list[tuple[int, int, int]]) -> Picture:
    shape, position = [(-1, False)], dict[int, int]()
    for node, parent, hops in calls:
        position[node] = len(shape)
        shape += [(position.get(parent, 0), False), *[(len(shape), True)] * hops]
    return _sketch(tuple(shape))


def _sketch(shape: Shape) -> Picture:
    points = hierarchical(shape, APART) * (1, 0.7)
    points -= points.min(axis=0) - 1
    width, height = points.max(axis=0) + 1
    unit = min(7, 300 / width, 130 / height)
    places = [(x, y) for x, y in (points * unit).tolist()]
    edges = [
        [places[parent], place] for (parent, _), place in zip(shape[1:], places[1:], strict=True)
    ]
    layer: Layer = [Lines(edges, EDGE, min(0.6, unit / 6))]
    for small, size, colour in ((True, 0.55, "#b4bcc6"), (False, 1.0, "#4a5563")):
        centres = [
            place for (_, is_small), place in zip(shape, places, strict=True) if is_small == small
        ]
        layer.append(Marks(centres, "ellipse", size * unit, colour))
    return Picture(max(width * unit, 1), max(height * unit, 1), layer, [[]], [])
