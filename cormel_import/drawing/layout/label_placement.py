"""Place labels beside nodes, wherever they cover no node and no other label.

A label is approximated by a chain of discs, so that it can lie at any angle and be tested for
collisions in the same way as a node. Lengths are in points.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cormel_import.drawing.render.shapes import Text, text_width

MAX_LABEL_LENGTH = 34
# Discs are indexed by the cells of a grid, so that a test looks only at those nearby.
_CELL_SIZE = 24.0
# These are shares of the font size.
_GAP_TO_NODE = 0.25
_DISC_RADIUS = 0.45
_DISC_SPACING = 0.6
_BASELINE_OFFSET = 0.35
# A label that points further left than this would be upside down, so it is turned around.
_LEFTWARD = -0.01


class Disc(NamedTuple):
    """Represents a round area that a node, or a part of a label, occupies."""

    x: float
    y: float
    radius: float


class LabelPlacer:
    """Places labels on a page, one at a time, and tracks the space that is taken."""

    def __init__(self, nodes: list[Disc], width: float, height: float) -> None:
        self._discs_by_cell: dict[tuple[int, int], list[Disc]] = defaultdict(list)
        self._width = width
        self._height = height
        for node in nodes:
            self._occupy(node)

    def place(
        self, node: Disc, label: str, font_size: float, bold: bool, angles: list[float]
    ) -> Text | None:
        """Place a label in the first free direction from its node, or return None.

        The directions are in degrees, clockwise from the right.
        """
        if len(label) > MAX_LABEL_LENGTH:
            label = f"{label[: MAX_LABEL_LENGTH - 1]}…"
        length = text_width(label, font_size, bold)
        start = node.radius + font_size * _GAP_TO_NODE
        radius = font_size * _DISC_RADIUS
        disc_count = max(1, round(length / font_size / _DISC_SPACING))
        distances = [start + radius + i * font_size * _DISC_SPACING for i in range(disc_count)]
        for angle in angles:
            dx = math.cos(math.radians(angle))
            dy = math.sin(math.radians(angle))
            discs = [
                Disc(node.x + dx * distance, node.y + dy * distance, radius)
                for distance in distances
            ]
            if not all(map(self._is_free, discs)):
                continue
            for disc in discs:
                self._occupy(disc)
            if dx < _LEFTWARD:
                # The text then starts at the far end, and runs towards the node.
                start = -start - length
                dx, dy = -dx, -dy
                angle -= 180
            x = node.x + dx * start - dy * font_size * _BASELINE_OFFSET
            y = node.y + dy * start + dx * font_size * _BASELINE_OFFSET
            return Text((x, y), label, font_size, bold=bold, angle=angle)
        return None

    def _is_free(self, disc: Disc) -> bool:
        x, y, radius = disc
        if not (radius < x < self._width - radius and radius < y < self._height - radius):
            return False
        return all(
            math.hypot(x - other_x, y - other_y) >= radius + other_radius
            for cell in _cells_under(disc)
            for other_x, other_y, other_radius in self._discs_by_cell.get(cell, ())
        )

    def _occupy(self, disc: Disc) -> None:
        for cell in _cells_under(disc):
            self._discs_by_cell[cell].append(disc)


def _cells_under(disc: Disc) -> Iterator[tuple[int, int]]:
    x, y, radius = disc
    for column in range(int((x - radius) // _CELL_SIZE), int((x + radius) // _CELL_SIZE) + 1):
        for row in range(int((y - radius) // _CELL_SIZE), int((y + radius) // _CELL_SIZE) + 1):
            yield column, row
