"""Put names beside nodes wherever they cover no node and no other name."""

import math
from collections import defaultdict
from collections.abc import Iterator

from cormel_import.drawing.render.shapes import Point, Text, text_width

LONGEST = 34
_CELL = 24.0

# A centre and a radius. Nodes and names alike are covered by discs, so a name may be at any angle.
Disc = tuple[float, float, float]


class Names:
    def __init__(self, nodes: list[Disc], width: float, height: float) -> None:
        self._cells: dict[tuple[int, int], list[Disc]] = defaultdict(list)
        self._width, self._height = width, height
        for disc in nodes:
            self._occupy(disc)

    def place(
        self, node: Disc, name: str, size: float, bold: bool, angles: list[float]
    ) -> Text | None:
        """Try each direction from the node in turn, in degrees clockwise from the right."""
        name = name if len(name) <= LONGEST else f"{name[: LONGEST - 1]}…"
        length, (x, y, radius) = text_width(name, size, bold), node
        for angle in angles:
            dx, dy = math.cos(math.radians(angle)), math.sin(math.radians(angle))
            near = radius + size * 0.25
            steps = [
                near + size * 0.45 + i * size * 0.6
                for i in range(max(1, round(length / size / 0.6)))
            ]
            discs = [(x + dx * step, y + dy * step, size * 0.45) for step in steps]
            if all(map(self._is_free, discs)):
                for disc in discs:
                    self._occupy(disc)
                if dx < -0.01:
                    near, dx, dy, angle = -near - length, -dx, -dy, angle - 180
                at: Point = (x + dx * near - dy * size * 0.35, y + dy * near + dx * size * 0.35)
                return Text(at, name, size, bold=bold, angle=angle)
        return None

    def _is_free(self, disc: Disc) -> bool:
        x, y, radius = disc
        return (
            radius < x < self._width - radius
            and radius < y < self._height - radius
            and all(
                math.hypot(x - a, y - b) >= radius + r
                for cell in _cells(disc)
                for a, b, r in self._cells.get(cell, ())
            )
        )

    def _occupy(self, disc: Disc) -> None:
        for cell in _cells(disc):
            self._cells[cell].append(disc)


def _cells(disc: Disc) -> Iterator[tuple[int, int]]:
    x, y, radius = disc
    for column in range(int((x - radius) // _CELL), int((x + radius) // _CELL) + 1):
        for row in range(int((y - radius) // _CELL), int((y + radius) // _CELL) + 1):
            yield column, row
