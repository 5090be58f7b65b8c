"""Turn a forest into a picture: its edges, marks, names, highlights and legend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from cormel_import.drawing.layout.forest import Forest
from cormel_import.drawing.layout.label_placement import Names
from cormel_import.drawing.render.shapes import (
    EDGE,
    FAINT_EDGE,
    HIGHLIGHT,
    Box,
    Layer,
    Lines,
    Marks,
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

# A3, in points. The page is cropped to less, and grows only to keep a call this many points wide.
PAGE = (1190, 842)
SMALLEST_UNIT, NAMED_UNIT, LARGEST_UNIT = 2.0, 7.0, 16.0
SMALLEST_TEXT, LEGEND_TEXT, PADDING = 5.0, 9.0, 12.0
# Room for the caption.
_NARROWEST = 380
_FAILED_TINT, _HALO = "#fdf0e8", "#ffd9c2"


@dataclass(frozen=True)
class _Sheet:
    forest: Forest
    unit: float
    places: list[Point]


def page_unit(forest: Forest) -> float:
    width, height = _extent(forest)
    fit = min((PAGE[0] - 2 * PADDING) / width, (PAGE[1] - 70) / height)
    return min(max(fit, NAMED_UNIT if forest.with_names else SMALLEST_UNIT), LARGEST_UNIT)


def compose(
    forest: Forest,
    unit: float,
    highlights: Sequence[int] = (),
) -> Picture:
    """A page for each tree in `highlights`, or one plain page. `unit` is in points."""
    places = forest.nodes.select(pl.col("x", "y") * unit + PADDING).rows()
    sheet = _Sheet(forest, unit, places)
    width, height = (side * unit + 2 * PADDING for side in _extent(forest))
    width = max(width, _NARROWEST)
    failed = forest.roots.filter("failed")
    boxes = failed.select(
        pl.col("x", "y") * unit + PADDING + unit / 4, pl.col("width", "height") * unit - unit / 2
    )
    under: Layer = [Box(x, y, w, h, _FAILED_TINT) for x, y, w, h in boxes.rows()]
    for role in filter(lambda role: _is_failed_call(forest.styles[role]), forest.styles):
        under.append(Marks(_centres(sheet, role), "ellipse", max(3.0 * unit, 13), _HALO))
    thin = max(0.25, unit / 14)
    under.append(
        Lines(_paths(sheet, forest.edges.filter(~pl.col("spanning"))), FAINT_EDGE, thin * 0.7)
    )
    under.append(
        Lines(
            _paths(sheet, forest.edges.filter("spanning")), FAINT_EDGE if highlights else EDGE, thin
        )
    )
    over = _marks(sheet) + _names(sheet, width, height)
    pages: list[Layer] = [
        [Lines(_paths(sheet, forest.edges.filter(pl.col(TRACE_KEY) == tree)), HIGHLIGHT, thin * 2)]
        for tree in highlights
    ] or [[]]
    total, failures = (trees[TRACE_KEY].n_unique() for trees in (forest.roots, failed))
    summary = f"{total:,} in all, {failures:,} failed"
    for page, title in zip(pages, _titles(forest, highlights), strict=True):
        page.append(Text((PADDING, height + 4), f"{title}{summary}", LEGEND_TEXT, bold=True))
    legend, height = _legend(sheet, width, height + 20)
    over += legend
    return Picture(width, height, under, pages, over)


def _extent(forest: Forest) -> tuple[float, float]:
    ends = forest.roots.select(
        (pl.col("x") + pl.col("width")).max(), (pl.col("y") + pl.col("height")).max()
    )
    return ends.row(0)


def _titles(forest: Forest, highlights: Sequence[int]) -> list[str]:
    rows = (
        forest.roots.filter(pl.col(TRACE_KEY) == tree).row(0, named=True) for tree in highlights
    )
    noun = forest.noun.capitalize()
    titles = [f"{noun} {row[KEY][:60]} ({row['status'] or 'no status'}); " for row in rows]
    return [to_single_line(redact(title)) for title in titles] or [f"{noun}s: "]


def _is_failed_call(look: NodeStyle) -> bool:
    return look.failed and look.kind == NodeKind.CALL


def _centres(sheet: _Sheet, role: str) -> list[Point]:
    return [sheet.places[node] for node in (sheet.forest.nodes["role"] == role).arg_true()]


def _paths(sheet: _Sheet, edges: pl.DataFrame) -> list[list[Point]]:
    """One path for each pair of nodes, however many trees share it."""
    paths, small = [], sheet.forest.nodes["small"].to_list()
    for start, end, spanning in (
        edges.select(START, END, "spanning").unique(maintain_order=True).rows()
    ):
        (x1, y1), (x2, y2) = sheet.places[start], sheet.places[end]
        if start == end:
            turns, r = (n * math.pi / 8 for n in range(17)), 0.5 * sheet.unit
            paths.append([(x1 - r + r * math.cos(t), y1 - r + r * math.sin(t)) for t in turns])
        elif not spanning:
            # Bowed, so that it does not lie on the edge that goes the other way.
            bow = min(0.6, 12 * sheet.unit / math.hypot(x2 - x1, y2 - y1))
            steps = ((n / 12, bow * n / 12 * (1 - n / 12)) for n in range(13))
            paths.append(
                [
                    (x1 + (x2 - x1) * t - (y2 - y1) * b, y1 + (y2 - y1) * t + (x2 - x1) * b)
                    for t, b in steps
                ]
            )
        elif sheet.forest.layout == "series-parallel" and not small[end]:
            bus = y2 - 1.4 * sheet.unit
            paths.append([(x1, y1), (x1, bus), (x2, bus), (x2, y2)])
        else:
            paths.append([(x1, y1), (x2, y2)])
    return paths


def _mark(look: NodeStyle, centres: list[Point], unit: float) -> Marks:
    outline = "#5a6470" if unit > 4 else None
    if _is_failed_call(look):
        outline = "#000000"
    return Marks(centres, look.shape, look.size * unit, look.colour, outline)


def _marks(sheet: _Sheet) -> Layer:
    looks = reversed(sheet.forest.styles.items())
    return [_mark(look, _centres(sheet, role), sheet.unit) for role, look in looks]


def _names(sheet: _Sheet, width: float, height: float) -> Layer:
    """Failures get the first choice of room, and are named even where nothing else can be."""
    forest, size = sheet.forest, min(sheet.unit * 0.72, 9.5)
    looks = [forest.styles[role] for role in forest.nodes["role"]]
    names = forest.nodes["name"].to_list()
    shown = {name: to_single_line(redact(name)) for name in set(names) if name}
    discs = [
        (x, y, look.size * sheet.unit / 2) for (x, y), look in zip(sheet.places, looks, strict=True)
    ]
    room = Names(discs, width, height)
    parents = dict(forest.edges.filter("spanning").select(END, START).rows())
    failures: list[int] = []
    calls: list[int] = []
    others: list[int] = []
    for node, (look, name) in enumerate(zip(looks, names, strict=True)):
        # A call within a service is not named again.
        is_new = node not in parents or name != names[parents[node]]
        if name and _is_failed_call(look):
            failures.append(node)
        elif name and is_new and size >= SMALLEST_TEXT and look.kind != NodeKind.HOP:
            (calls if look.kind == NodeKind.CALL else others).append(node)
    texts: Layer = []
    for nodes, scale in ((failures, 1.1), (calls, 1), (others, 0.8)):
        own_size, bold = max(size * scale, SMALLEST_TEXT), nodes is failures
        for node in nodes:
            angles = _angles(sheet, node, parents[node]) if node in parents else [0.0]
            if text := room.place(discs[node], shown[names[node]], own_size, bold, angles):
                texts.append(replace(text, colour="#6b7785") if nodes is others else text)
    return texts


def _angles(sheet: _Sheet, node: int, parent: int) -> list[float]:
    """The directions in which to try a node's name."""
    angles = [0.0, 180, -35, 35, -65, 65, 145]
    if sheet.forest.layout in ("circular", "balloon"):
        (x, y), (parent_x, parent_y) = sheet.places[node], sheet.places[parent]
        angles.insert(1, math.degrees(math.atan2(y - parent_y, x - parent_x)))
    return angles


def _legend(sheet: _Sheet, width: float, y: float) -> tuple[Layer, float]:
    layer: Layer = []
    x, used = PADDING, set(sheet.forest.nodes["role"])
    for look in (look for role, look in sheet.forest.styles.items() if role in used):
        needed = 34 + text_width(look.meaning, LEGEND_TEXT)
        if x + needed > width:
            x, y = PADDING, y + 18
        layer += [_mark(look, [(x + 8, y)], 9), Text((x + 20, y + 3), look.meaning, LEGEND_TEXT)]
        x += needed
    return layer, y + PADDING + 4
