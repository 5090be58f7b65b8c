"""Write a picture's first page as SVG."""

from pathlib import Path
from typing import Any

from lxml import etree

from cormel_import.drawing.render.shapes import Box, Lines, Markers, Picture, Point, Text


def to_svg(picture: Picture, title: str) -> str:
    """Return an `<svg>` element, which can be a file or part of an HTML page."""
    width = f"{picture.width:.0f}"
    height = f"{picture.height:.0f}"
    size = {"width": width, "height": height}
    root = etree.Element("svg", size, xmlns="http://www.w3.org/2000/svg", role="img")
    root.set("viewBox", f"0 0 {width} {height}")
    root.set("font-family", "DejaVu Sans, Verdana, sans-serif")
    etree.SubElement(root, "title").text = title
    paper = Box(0, 0, picture.width, picture.height, "#ffffff")
    for shape in (paper, *picture.background, *picture.pages[0], *picture.foreground):
        if isinstance(shape, Lines):
            _add_lines(root, shape)
        elif isinstance(shape, Markers):
            _add_markers(root, shape)
        elif isinstance(shape, Box):
            # A box's fields have the names of SVG's attributes.
            _add_element(root, "rect", **vars(shape))
        else:
            _add_text(root, shape)
    return str(etree.tostring(root, encoding="unicode"))


def write_svg(picture: Picture, target: Path) -> None:
    """Write an SVG file."""
    target.write_text(to_svg(picture, "Calls between services"), encoding="utf-8")


def _add_lines(root: Any, lines: Lines) -> None:
    if lines.paths:
        path = "".join(map(_polyline_path, lines.paths))
        _add_element(
            root, "path", d=path, fill="none", stroke=lines.colour, stroke_width=lines.width
        )


def _add_markers(root: Any, markers: Markers) -> None:
    if markers.centres:
        _add_element(
            root,
            "path",
            d="".join(_marker_path(markers, centre) for centre in markers.centres),
            fill=markers.fill,
            stroke=markers.outline or "none",
            stroke_width=markers.outline_width,
        )


def _add_text(root: Any, text: Text) -> None:
    x, y = text.origin
    element = _add_element(
        root,
        "text",
        transform=f"translate({x:.1f} {y:.1f}) rotate({text.angle:.0f})",
        font_size=text.size,
        fill=text.colour,
        font_weight="bold" if text.bold else "normal",
    )
    element.text = text.text


def _add_element(parent: Any, tag: str, **attributes: str | float) -> Any:
    """Add a child element. An underscore in an attribute's name stands for a hyphen."""
    formatted = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{value:.2f}"
        for name, value in attributes.items()
    }
    return etree.SubElement(parent, tag, formatted)


def _polyline_path(points: list[Point]) -> str:
    return "M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in points)


def _marker_path(markers: Markers, centre: Point) -> str:
    if markers.shape != "ellipse":
        return f"{_polyline_path(markers.corners(centre))}z"
    # A path has no circle, so this is two half circles, from the leftmost point and back.
    x, y = centre
    radius = round(markers.size / 2, 2)
    arc = f"a{radius} {radius} 0 1 0 "
    return f"{_polyline_path([(x - radius, y)])}{arc}{2 * radius} 0{arc}{-2 * radius} 0z"
