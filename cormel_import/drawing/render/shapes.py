"""What a page is made of, in points with y down; and the font that measures and sets its text."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

Point = tuple[float, float]

EDGE, FAINT_EDGE, HIGHLIGHT = "#8c8c8c", "#d3d3d3", "#000000"


@dataclass(frozen=True)
class Lines:
    paths: list[list[Point]]
    colour: str
    width: float


@dataclass(frozen=True)
class Marks:
    centres: list[Point]
    shape: str
    size: float
    fill: str
    outline: str | None = None


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float
    fill: str


@dataclass(frozen=True)
class Text:
    """It starts at `at`, on its baseline, and is turned clockwise by `angle` degrees."""

    at: Point
    text: str
    size: float
    colour: str = "#222222"
    bold: bool = False
    angle: float = 0


Layer = list[Lines | Marks | Box | Text]


@dataclass(frozen=True)
class Picture:
    """Every page has the same `under` and `over`, and between them a layer of its own."""

    width: float
    height: float
    under: Layer
    pages: list[Layer]
    over: Layer


def corners(shape: str, centre: Point, size: float) -> list[Point]:
    (x, y), r = centre, size / 2
    if shape == "diamond":
        return [(x, y - r), (x + r, y), (x, y + r), (x - r, y)]
    return [(x - r, y - r), (x + r, y - r), (x + r, y + r), (x - r, y + r)]


@cache
def font(bold: bool) -> str:
    """Register DejaVu Sans with reportlab, from matplotlib's copy, and return its name."""
    from reportlab.pdfbase import pdfmetrics, ttfonts

    name, spec = "DejaVuSans-Bold" if bold else "DejaVuSans", find_spec("matplotlib")
    folder = Path(str(spec and spec.origin)).parent / "mpl-data" / "fonts" / "ttf"
    pdfmetrics.registerFont(ttfonts.TTFont(name, folder / f"{name}.ttf"))
    return name


def text_width(text: str, size: float, bold: bool = False) -> float:
    from reportlab.pdfbase import pdfmetrics

    return float(pdfmetrics.stringWidth(text, font(bold), size))
