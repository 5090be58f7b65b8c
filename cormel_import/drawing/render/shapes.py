"""Define the shapes that a picture is made of, and the font that measures and sets its text.

Lengths are in points, and y points down. `pdf` and `svg` write the same shapes in their formats.
"""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

Point = tuple[float, float]

EDGE_COLOUR = "#8c8c8c"
FAINT_EDGE_COLOUR = "#d3d3d3"
HIGHLIGHT_COLOUR = "#000000"
TEXT_COLOUR = "#222222"


@dataclass(frozen=True)
class Lines:
    """Open polylines of one colour and width."""

    paths: list[list[Point]]
    colour: str
    width: float


@dataclass(frozen=True)
class Markers:
    """Equal node symbols, one at each centre."""

    centres: list[Point]
    # "ellipse" is a circle, "diamond" a diamond, and anything else a square.
    shape: str
    size: float
    fill: str
    outline: str | None = None

    @property
    def outline_width(self) -> float:
        """Return the width of the outline, which grows with the symbol."""
        return self.size / 20

    def corners(self, centre: Point) -> list[Point]:
        """Return the corners of the diamond or the square at this centre."""
        x, y = centre
        half = self.size / 2
        if self.shape == "diamond":
            return [(x, y - half), (x + half, y), (x, y + half), (x - half, y)]
        left, right = x - half, x + half
        top, bottom = y - half, y + half
        return [(left, top), (right, top), (right, bottom), (left, bottom)]


@dataclass(frozen=True)
class Box:
    """Represents a filled rectangle, from its top left corner."""

    x: float
    y: float
    width: float
    height: float
    fill: str


@dataclass(frozen=True)
class Text:
    """Represents one line of text."""

    # The start of its baseline.
    origin: Point
    text: str
    size: float
    colour: str = TEXT_COLOUR
    bold: bool = False
    # In degrees, clockwise.
    angle: float = 0


# Shapes in the order in which they are drawn.
Layer = list[Lines | Markers | Box | Text]


@dataclass(frozen=True)
class Picture:
    """Represents one or more pages.

    Each has its own layer, between a shared background and foreground.
    """

    width: float
    height: float
    background: Layer
    pages: list[Layer]
    foreground: Layer


@cache
def register_font(bold: bool) -> str:
    """Register DejaVu Sans with reportlab, from matplotlib's copy, and return its name."""
    from reportlab.pdfbase import pdfmetrics, ttfonts

    name = "DejaVuSans-Bold" if bold else "DejaVuSans"
    # Importing matplotlib is slow, and only its folder is needed.
    package = find_spec("matplotlib")
    folder = Path(str(package and package.origin)).parent / "mpl-data" / "fonts" / "ttf"
    pdfmetrics.registerFont(ttfonts.TTFont(name, folder / f"{name}.ttf"))
    return name


def text_width(text: str, size: float, bold: bool = False) -> float:
    """Return the width of a text at this font size."""
    from reportlab.pdfbase import pdfmetrics

    return float(pdfmetrics.stringWidth(text, register_font(bold), size))
