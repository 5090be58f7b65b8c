"""Turn a laid-out forest into a picture, with edges, node markers, names, a caption and a legend.

The forest is measured in call diameters, and the picture in points. `unit` is the number of points
in one call diameter.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from cormel_import.drawing.layout.forest import Forest
from cormel_import.drawing.layout.label_placement import Disc, LabelPlacer
from cormel_import.drawing.render.shapes import (
    EDGE_COLOUR,
    FAINT_EDGE_COLOUR,
    HIGHLIGHT_COLOUR,
    Box,
    Layer,
    Lines,
    Markers,
    Picture,
    Point,
    Text,
    text_width,
)
from cormel_import.formats.secrets.masking import redact
from cormel_import.formats.text.xml_characters import to_single_line
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, START
from cormel_import.tracing.calls import TRACE_KEY
from cormel_import.tracing.styles import NodeKind, NodeStyle

# The page is A3 in landscape. It is cropped to the forest, and grows only to keep a minimum unit.
PAGE_WIDTH = 1190
PAGE_HEIGHT = 842
MIN_UNIT = 2.0
MIN_UNIT_WITH_NAMES = 7.0
MAX_UNIT = 16.0
_PADDING = 12.0
# The space that the caption and the legend need.
_FOOTER_HEIGHT = 70
_MIN_PAGE_WIDTH = 380
_MAX_CAPTION_KEY_LENGTH = 60

_MIN_FONT_SIZE = 5.0
_MAX_FONT_SIZE = 9.5
_FONT_SIZE_PER_UNIT = 0.72
_LEGEND_FONT_SIZE = 9.0
_LEGEND_LINE_HEIGHT = 18
_LEGEND_MARKER_SIZE = 9
# The width of a legend entry, besides its text.
_LEGEND_ENTRY_SPACE = 34
# The directions in which a name is tried, in degrees clockwise from the right.
_NAME_ANGLES = (0.0, 180, -35, 35, -65, 65, 145)

_FAILED_TRACE_TINT = "#fdf0e8"
_FAILED_CALL_HALO = "#ffd9c2"
_MIN_HALO_SIZE = 13
_DETAIL_NAME_COLOUR = "#6b7785"
_OUTLINE_COLOUR = "#5a6470"
_FAILED_OUTLINE_COLOUR = "#000000"
# At this unit or below, an outline would hide a marker's colour.
_MAX_UNIT_WITHOUT_OUTLINE = 4

# Curves are drawn as this many straight segments.
_LOOP_SEGMENTS = 16
_BOW_SEGMENTS = 12


@dataclass(frozen=True)
class _ScaledForest:
    forest: Forest
    unit: float
    # Each node's position on the page, by its ID.
    positions: list[Point]

    def positions_of(self, role: str) -> list[Point]:
        return [self.positions[node] for node in (self.forest.nodes["role"] == role).arg_true()]


def draw_forest(forest: Forest, highlighted_traces: Sequence[int] = ()) -> Picture:
    """Draw a page for each highlighted trace, or else one page without a highlight."""
    forest_width, forest_height = _forest_size(forest)
    unit = _choose_unit(forest_width, forest_height, forest.with_names)
    positions = forest.nodes.select(pl.col("x", "y") * unit + _PADDING).rows()
    scaled = _ScaledForest(forest, unit, positions)
    width = max(forest_width * unit + 2 * _PADDING, _MIN_PAGE_WIDTH)
    height = forest_height * unit + 2 * _PADDING

    line_width = max(0.25, unit / 14)
    extra_edges = _edge_paths(scaled, forest.edges.filter(~pl.col("spanning")))
    tree_edges = _edge_paths(scaled, forest.edges.filter("spanning"))
    background: Layer = [
        *_failure_backdrops(scaled),
        Lines(extra_edges, FAINT_EDGE_COLOUR, line_width * 0.7),
        Lines(tree_edges, FAINT_EDGE_COLOUR if highlighted_traces else EDGE_COLOUR, line_width),
    ]

    def caption(trace_key: int | None) -> Text:
        text = _caption_text(forest, trace_key)
        return Text((_PADDING, height + 4), text, _LEGEND_FONT_SIZE, bold=True)

    pages: list[Layer] = []
    for trace_key in highlighted_traces:
        edges = _edge_paths(scaled, forest.edges.filter(pl.col(TRACE_KEY) == trace_key))
        pages.append([Lines(edges, HIGHLIGHT_COLOUR, line_width * 2), caption(trace_key)])

    # The first styles are the most important ones, so they are drawn last, on top.
    markers = [
        _markers(style, scaled.positions_of(role), unit)
        for role, style in reversed(forest.styles.items())
    ]
    legend, total_height = _legend(forest, width, top=height + 20)
    foreground: Layer = [*markers, *_node_names(scaled, width, height), *legend]
    return Picture(width, total_height, background, pages or [[caption(None)]], foreground)


def _forest_size(forest: Forest) -> tuple[float, float]:
    right = (pl.col("x") + pl.col("width")).max()
    bottom = (pl.col("y") + pl.col("height")).max()
    return forest.roots.select(right, bottom).row(0)


def _choose_unit(forest_width: float, forest_height: float, with_names: bool) -> float:
    """Return the unit at which the forest fills the page, within the limits of legibility."""
    to_fit_width = (PAGE_WIDTH - 2 * _PADDING) / forest_width
    to_fit_height = (PAGE_HEIGHT - _FOOTER_HEIGHT) / forest_height
    min_unit = MIN_UNIT_WITH_NAMES if with_names else MIN_UNIT
    return min(max(min(to_fit_width, to_fit_height), min_unit), MAX_UNIT)


def _caption_text(forest: Forest, highlighted_trace: int | None) -> str:
    total = forest.roots[TRACE_KEY].n_unique()
    failed = forest.roots.filter("failed")[TRACE_KEY].n_unique()
    counts = f"{total:,} in all, {failed:,} failed"
    noun = forest.noun.capitalize()
    if highlighted_trace is None:
        return f"{noun}s: {counts}"
    root = forest.roots.filter(pl.col(TRACE_KEY) == highlighted_trace).row(0, named=True)
    title = f"{noun} {root[KEY][:_MAX_CAPTION_KEY_LENGTH]} ({root['status'] or 'no status'}); "
    return to_single_line(redact(title)) + counts


def _is_failed_call(style: NodeStyle) -> bool:
    return style.failed and style.kind == NodeKind.CALL


def _failure_backdrops(scaled: _ScaledForest) -> Layer:
    """Return a tinted box behind each failed trace, and a halo behind each failed call."""
    unit = scaled.unit
    # The boxes are inset, so that those of neighbouring traces do not touch.
    boxes = scaled.forest.roots.filter("failed").select(
        pl.col("x", "y") * unit + _PADDING + unit / 4, pl.col("width", "height") * unit - unit / 2
    )
    layer: Layer = [
        Box(x, y, width, height, _FAILED_TRACE_TINT) for x, y, width, height in boxes.rows()
    ]
    halo_size = max(3.0 * unit, _MIN_HALO_SIZE)
    for role, style in scaled.forest.styles.items():
        if _is_failed_call(style):
            centres = scaled.positions_of(role)
            layer.append(Markers(centres, "ellipse", halo_size, _FAILED_CALL_HALO))
    return layer


def _edge_paths(scaled: _ScaledForest, edges: pl.DataFrame) -> list[list[Point]]:
    """Return one path for each pair of linked nodes, however many traces share it."""
    is_small = scaled.forest.nodes["small"].to_list()
    distinct_edges = edges.select(START, END, "spanning").unique(maintain_order=True)
    paths = []
    for start_node, end_node, is_spanning in distinct_edges.rows():
        start = scaled.positions[start_node]
        end = scaled.positions[end_node]
        if start_node == end_node:
            paths.append(_loop_path(start, radius=0.5 * scaled.unit))
        elif not is_spanning:
            paths.append(_bowed_path(start, end, scaled.unit))
        elif scaled.forest.layout == "series-parallel" and not is_small[end_node]:
            # Parallel calls hang from a horizontal line just above them.
            branch_y = end[1] - 1.4 * scaled.unit
            paths.append([start, (start[0], branch_y), (end[0], branch_y), end])
        else:
            paths.append([start, end])
    return paths


def _loop_path(node: Point, radius: float) -> list[Point]:
    """Return a circle at a node's upper left, for an edge from the node to itself."""
    centre_x = node[0] - radius
    centre_y = node[1] - radius
    angles = (i * 2 * math.pi / _LOOP_SEGMENTS for i in range(_LOOP_SEGMENTS + 1))
    return [
        (centre_x + radius * math.cos(angle), centre_y + radius * math.sin(angle))
        for angle in angles
    ]


def _bowed_path(start: Point, end: Point, unit: float) -> list[Point]:
    """Return a parabola, so that the edge does not lie on one that goes the other way."""
    x, y = start
    dx = end[0] - x
    dy = end[1] - y
    # A long edge is flatter, so that none bulges by more than three units.
    curvature = min(0.6, 12 * unit / math.hypot(dx, dy))
    points = []
    for i in range(_BOW_SEGMENTS + 1):
        along = i / _BOW_SEGMENTS
        across = curvature * i / _BOW_SEGMENTS * (1 - along)
        points.append((x + dx * along - dy * across, y + dy * along + dx * across))
    return points


def _markers(style: NodeStyle, centres: list[Point], unit: float) -> Markers:
    outline = _OUTLINE_COLOUR if unit > _MAX_UNIT_WITHOUT_OUTLINE else None
    if _is_failed_call(style):
        outline = _FAILED_OUTLINE_COLOUR
    return Markers(centres, style.shape, style.size * unit, style.colour, outline)


def _node_names(scaled: _ScaledForest, width: float, height: float) -> Layer:
    """Place the names that fit. Failed calls go first, and are named even on a crowded page."""
    forest = scaled.forest
    base_size = min(scaled.unit * _FONT_SIZE_PER_UNIT, _MAX_FONT_SIZE)
    styles = [forest.styles[role] for role in forest.nodes["role"]]
    names = forest.nodes["name"].to_list()
    parents = dict(forest.edges.filter("spanning").select(END, START).rows())

    failed_calls = []
    calls = []
    details = []
    for node, (style, name) in enumerate(zip(styles, names, strict=True)):
        if not name:
            continue
        # A call within a service does not repeat the service's name.
        repeats_parent = node in parents and name == names[parents[node]]
        if _is_failed_call(style):
            failed_calls.append(node)
        elif repeats_parent or base_size < _MIN_FONT_SIZE or style.kind == NodeKind.HOP:
            continue
        elif style.kind == NodeKind.CALL:
            calls.append(node)
        else:
            details.append(node)

    labels = {name: to_single_line(redact(name)) for name in set(names) if name}
    discs = [
        Disc(x, y, style.size * scaled.unit / 2)
        for (x, y), style in zip(scaled.positions, styles, strict=True)
    ]
    placer = LabelPlacer(discs, width, height)
    texts: Layer = []
    for nodes, relative_size in ((failed_calls, 1.1), (calls, 1), (details, 0.8)):
        font_size = max(base_size * relative_size, _MIN_FONT_SIZE)
        bold = nodes is failed_calls
        for node in nodes:
            angles = _name_angles(scaled, node, parents[node]) if node in parents else [0.0]
            if text := placer.place(discs[node], labels[names[node]], font_size, bold, angles):
                texts.append(
                    replace(text, colour=_DETAIL_NAME_COLOUR) if nodes is details else text
                )
    return texts


def _name_angles(scaled: _ScaledForest, node: int, parent: int) -> list[float]:
    """Return the directions in which to try a node's name. A round layout adds "outwards"."""
    angles = list(_NAME_ANGLES)
    if scaled.forest.layout in ("circular", "balloon"):
        x, y = scaled.positions[node]
        parent_x, parent_y = scaled.positions[parent]
        angles.insert(1, math.degrees(math.atan2(y - parent_y, x - parent_x)))
    return angles


def _legend(forest: Forest, page_width: float, top: float) -> tuple[Layer, float]:
    """Return an entry for each style in use, wrapped into lines, and the bottom of the page."""
    used_roles = set(forest.nodes["role"])
    layer: Layer = []
    x = _PADDING
    y = top
    for role, style in forest.styles.items():
        if role not in used_roles:
            continue
        entry_width = _LEGEND_ENTRY_SPACE + text_width(style.meaning, _LEGEND_FONT_SIZE)
        if x + entry_width > page_width:
            x = _PADDING
            y += _LEGEND_LINE_HEIGHT
        layer.append(_markers(style, [(x + 8, y)], _LEGEND_MARKER_SIZE))
        layer.append(Text((x + 20, y + 3), style.meaning, _LEGEND_FONT_SIZE))
        x += entry_width
    return layer, y + _PADDING + 4
