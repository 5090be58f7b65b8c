"""Write a picture's first page as SVG."""

from pathlib import Path
from typing import Any

from lxml import etree

from cormel_import.drawing.render.shapes import Box, Lines, Marks, Picture, Point, Text, corners


def as_svg(picture: Picture, title: str) -> str:
    size = {"width": f"{picture.width:.0f}", "height": f"{picture.height:.0f}"}
    root = etree.Element("svg", size, xmlns="http://www.w3.org/2000/svg", role="img")
    root.set("viewBox", "0 0 {width} {height}".format(**size))
    root.set("font-family", "DejaVu Sans, Verdana, sans-serif")
    etree.SubElement(root, "title").text = title
    for item in (
        Box(0, 0, picture.width, picture.height, "#ffffff"),
        *picture.under,
        *picture.pages[0],
        *picture.over,
    ):
        if isinstance(item, Lines) and item.paths:
            outline = "".join(map(_path, item.paths))
            _add(root, "path", d=outline, fill="none", stroke=item.colour, stroke_width=item.width)
        elif isinstance(item, Marks) and item.centres:
            outline = "".join(_mark(item, centre) for centre in item.centres)
            stroke = item.outline or "none"
            _add(
                root, "path", d=outline, fill=item.fill, stroke=stroke, stroke_width=item.size / 20
            )
        elif isinstance(item, Box):
            _add(root, "rect", **vars(item))
        elif isinstance(item, Text):
            place = "translate({:.1f} {:.1f}) rotate({:.0f})".format(*item.at, item.angle)
            weight = "bold" if item.bold else "normal"
            text = _add(
                root,
                "text",
                transform=place,
                font_size=item.size,
                fill=item.colour,
                font_weight=weight,
            )
            text.text = item.text
    return str(etree.tostring(root, encoding="unicode"))


def write_svg(picture: Picture, target: Path) -> None:
    target.write_text(as_svg(picture, "Calls between services"), encoding="utf-8")


def _add(parent: Any, tag: str, **attributes: str | float) -> Any:
    spelt = {
        k.replace("_", "-"): v if isinstance(v, str) else f"{v:.2f}" for k, v in attributes.items()
    }
    return etree.SubElement(parent, tag, spelt)


def _path(points: list[Point]) -> str:
    return "M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in points)


def _mark(marks: Marks, centre: Point) -> str:
    if marks.shape != "ellipse":
        return f"{_path(corners(marks.shape, centre, marks.size))}z"
    radius = round(marks.size / 2, 2)
    arc = f"a{radius} {radius} 0 1 0 "
    return f"{_path([(centre[0] - radius, centre[1])])}{arc}{2 * radius} 0{arc}{-2 * radius} 0z"
