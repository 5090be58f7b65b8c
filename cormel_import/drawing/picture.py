"""Turn a forest into a picture: its edges, marks, names, highlights and legend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from cormel_import.drawing.forest import Forest, is_failure
from cormel_import.drawing.names import Names
from cormel_import.drawing.palettes import EDGE, FAILED_T, FAILED_U, FAINT_EDGE, HIGHLIGHT, Look
from cormel_import.drawing.shapes import Box, Layer, Lines, Marks, Picture, Point, Text, text_width
from cormel_import.formats.xmltext import displayable
from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, START
from cormel_import.sources.cormel.model import H, T, U

# A3, in points. The page is cropped to less, and grows only to keep a T this many points wide.
PAGE = (1190, 842)
SMALLEST_UNIT, NAMED_UNIT, LARGEST_UNIT = 2.0, 7.0, 16.0
SMALLEST_TEXT, LEGEND_TEXT, PADDING = 5.0, 9.0, 12.0
_FAILED_TINT, _HALO = "#fdf0e8", "#ffd9c2"


@dataclass(frozen=True)
class _Sheet:
    forest: Forest
    palette: dict[str, Look]
    unit: float
    places: list[Point]


def page_unit(forest: Forest) -> float:
    width, height = _extent(forest)
    fit = min((PAGE[0] - 2 * PADDING) / width, (PAGE[1] - 70) / height)
    return min(max(fit, NAMED_UNIT if forest.with_names else SMALLEST_UNIT), LARGEST_UNIT)


def compose(
    forest: Forest,
    palette: dict[str, Look],
    unit: float,
    highlights: Sequence[int] = (),
    captions: bool = True,
) -> Picture:
    """A page for each TreeKey in `highlights`, or one plain page. `unit` is in points."""
    padding = PADDING * captions
    places = forest.nodes.select(pl.col("x", "y") * unit + padding).rows()
    sheet = _Sheet(forest, palette, unit, places)
    width, height = (side * unit + 2 * padding for side in _extent(forest))
    width = max(width, 380 * captions)
    failed = forest.trees.filter(is_failure(pl.col("status")))
    boxes = failed.select(
        pl.col("x", "y") * unit + padding + unit / 4, pl.col("width", "height") * unit - unit / 2
    )
    under: Layer = [Box(x, y, w, h, _FAILED_TINT) for x, y, w, h in boxes.rows()]
    under.append(Marks(_centres(sheet, FAILED_T), "ellipse", max(3.0 * unit, 13), _HALO))
    thin = max(0.25, unit / 14)
    under.append(
        Lines(_paths(sheet, forest.edges.filter(~pl.col("spanning"))), FAINT_EDGE, thin * 0.7)
    )
    under.append(
        Lines(
            _paths(sheet, forest.edges.filter("spanning")), FAINT_EDGE if highlights else EDGE, thin
        )
    )
    over = _marks(sheet) + _names(sheet, width, height, captions)
    pages: list[Layer] = [
        [Lines(_paths(sheet, forest.edges.filter(Rel_TreeKey=tree)), HIGHLIGHT, thin * 2)]
        for tree in highlights
    ] or [[]]
    if captions:
        total, failures = (trees["TreeKey"].n_unique() for trees in (forest.trees, failed))
        summary = f"{total:,} in all, {failures:,} failed"
        for page, title in zip(pages, _titles(forest, highlights), strict=True):
            page.append(Text((PADDING, height + 4), f"{title}{summary}", LEGEND_TEXT, bold=True))
        legend, height = _legend(sheet, width, height + 20)
        over += legend
    return Picture(width, height, under, pages, over)


def _extent(forest: Forest) -> tuple[float, float]:
    ends = forest.trees.select(
        (pl.col("x") + pl.col("width")).max(), (pl.col("y") + pl.col("height")).max()
    )
    return ends.row(0)


def _titles(forest: Forest, highlights: Sequence[int]) -> list[str]:
    rows = (forest.trees.filter(TreeKey=tree).row(0, named=True) for tree in highlights)
    titles = [f"Tree {row[KEY][:60]} ({row['status'] or 'no status'}); " for row in rows]
    return [displayable(title) for title in titles] or ["Trees: "]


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


def _mark(look: Look, centres: list[Point], unit: float) -> Marks:
    outline = "#000000" if look.size > 1 else "#5a6470" if unit > 4 else None
    return Marks(centres, look.shape, look.size * unit, look.colour, outline)


def _marks(sheet: _Sheet) -> Layer:
    looks = reversed(sheet.palette.items())
    return [_mark(look, _centres(sheet, role), sheet.unit) for role, look in looks]


def _names(sheet: _Sheet, width: float, height: float, captions: bool) -> Layer:
    """Failures get the first choice of room, and are named even where nothing else can be."""
    roles, size = sheet.forest.nodes["role"].to_list(), min(sheet.unit * 0.72, 9.5)
    discs = [
        (x, y, sheet.palette[role].size * sheet.unit / 2)
        for (x, y), role in zip(sheet.places, roles, strict=True)
    ]
    room = Names(discs, width, height)
    parents = dict(sheet.forest.edges.filter("spanning").select(END, START).rows())
    left_out = {H} if captions else {H, U, FAILED_U}
    names = sheet.forest.nodes["name"].to_list()
    # A call within a service is not named again.
    wanted = [
        (role != FAILED_T, not role.endswith(T), node, name)
        for node, (role, name) in enumerate(zip(roles, names, strict=True))
        if name and role not in left_out
        if role == FAILED_T
        or (size >= SMALLEST_TEXT and (node not in parents or name != names[parents[node]]))
    ]
    texts: Layer = []
    for ordinary, minor, node, name in sorted(wanted):
        (x, y), (px, py) = sheet.places[node], sheet.places[parents.get(node, node)]
        angles = [0.0, 180, -35, 35, -65]
        if sheet.forest.layout in ("circular", "balloon"):
            angles.insert(1, math.degrees(math.atan2(y - py, x - px)))
        angles = [0] if roles[node].endswith(U) else angles
        own_size = max(size * (0.8 if minor else 1 if ordinary else 1.1), SMALLEST_TEXT)
        if text := room.place(discs[node], displayable(name), own_size, not ordinary, angles):
            texts.append(replace(text, colour="#6b7785") if minor else text)
    return texts


def _legend(sheet: _Sheet, width: float, y: float) -> tuple[Layer, float]:
    layer: Layer = []
    x, used = PADDING, set(sheet.forest.nodes["role"])
    for look in (look for role, look in sheet.palette.items() if role in used):
        needed = 34 + text_width(look.meaning, LEGEND_TEXT)
        if x + needed > width:
            x, y = PADDING, y + 18
        layer += [_mark(look, [(x + 8, y)], 9), Text((x + 20, y + 3), look.meaning, LEGEND_TEXT)]
        x += needed
    return layer, y + PADDING + 4
