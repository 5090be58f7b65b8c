"""Write a picture as a PDF, in which the pages share their common layers; or as a PNG of that."""

import io
from pathlib import Path
from typing import Any

from reportlab.pdfgen.canvas import Canvas

from cormel_import.drawing.render.shapes import Box, Layer, Lines, Marks, Picture, corners, font

# PDF readers refuse a larger page.
MAX_PAGE_POINTS = 14_400
_PNG_SCALE, _MAX_PIXELS = 2.5, 60e6


def write_pdf(picture: Picture, target: Path | io.BytesIO) -> None:
    shrink = min(1, MAX_PAGE_POINTS / max(picture.width, picture.height))
    size = (picture.width * shrink, picture.height * shrink)
    canvas = Canvas(str(target) if isinstance(target, Path) else target, size, invariant=True)
    canvas.setTitle("Trees of calls")
    for name, layer in (("under", picture.under), ("over", picture.over)):
        canvas.beginForm(name, 0, 0, picture.width, picture.height)
        _draw(canvas, layer)
        canvas.endForm()
    for page in picture.pages:
        canvas.transform(shrink, 0, 0, -shrink, 0, size[1])
        canvas.doForm("under")
        _draw(canvas, page)
        canvas.doForm("over")
        canvas.showPage()
    canvas.save()


def write_png(picture: Picture, target: Path) -> None:
    import pypdfium2

    write_pdf(picture, pdf := io.BytesIO())
    with pypdfium2.PdfDocument(pdf.getvalue()) as document:
        width, height = document[0].get_size()
        scale = min(_PNG_SCALE, (_MAX_PIXELS / (width * height)) ** 0.5)
        document[0].render(scale=scale).to_pil().save(target, "PNG")


def _draw(canvas: Any, layer: Layer) -> None:
    for item in layer:
        canvas.saveState()
        if isinstance(item, Lines):
            canvas.setStrokeColor(item.colour)
            canvas.setLineWidth(item.width)
            if item.paths:
                canvas.drawPath(_path(canvas, item.paths, closed=False))
        elif isinstance(item, Marks):
            _draw_marks(canvas, item)
        elif isinstance(item, Box):
            canvas.setFillColor(item.fill)
            canvas.rect(item.x, item.y, item.width, item.height, stroke=0, fill=1)
        else:
            canvas.translate(*item.at)
            canvas.rotate(item.angle)
            canvas.scale(1, -1)
            canvas.setFillColor(item.colour)
            canvas.setFont(font(item.bold), item.size)
            canvas.drawString(0, 0, item.text)
        canvas.restoreState()


def _draw_marks(canvas: Any, marks: Marks) -> None:
    if not marks.centres:
        return
    outlines = [
        corners(marks.shape, c, marks.size) for c in marks.centres if marks.shape != "ellipse"
    ]
    path = _path(canvas, outlines, closed=True)
    for x, y in marks.centres if marks.shape == "ellipse" else ():
        path.circle(x, y, marks.size / 2)
    canvas.setFillColor(marks.fill)
    canvas.setStrokeColor(marks.outline or marks.fill)
    canvas.setLineWidth(marks.size / 20)
    canvas.drawPath(path, stroke=bool(marks.outline), fill=1, fillMode=1)


def _path(canvas: Any, lines: list[list[tuple[float, float]]], closed: bool) -> Any:
    path = canvas.beginPath()
    for first, *rest in lines:
        path.moveTo(*first)
        for point in rest:
            path.lineTo(*point)
        if closed:
            path.close()
    return path
