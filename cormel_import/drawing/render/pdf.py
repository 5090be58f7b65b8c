"""Write a picture as a PDF, or its first page as a PNG."""

import io
from pathlib import Path

from reportlab.pdfgen.canvas import Canvas
from reportlab.pdfgen.pathobject import PDFPathObject

from cormel_import.drawing.render.shapes import (
    Box,
    Layer,
    Lines,
    Markers,
    Picture,
    Point,
    Text,
    register_font,
)

# PDF readers refuse a larger page.
MAX_PAGE_POINTS = 14_400
_PIXELS_PER_POINT = 2.5
_MAX_PIXELS = 60e6
# The shared layers are stored once, as PDF forms of these names.
_BACKGROUND_FORM = "under"
_FOREGROUND_FORM = "over"
# With this fill rule, markers that overlap leave no holes.
_NON_ZERO_WINDING = 1


def write_pdf(picture: Picture, target: Path | io.BytesIO) -> None:
    """Write every page of a picture. The same picture always gives the same bytes."""
    scale = min(1, MAX_PAGE_POINTS / max(picture.width, picture.height))
    page_width = picture.width * scale
    page_height = picture.height * scale
    file = str(target) if isinstance(target, Path) else target
    canvas = Canvas(file, (page_width, page_height), invariant=True)
    canvas.setTitle("Trees of calls")
    forms = {_BACKGROUND_FORM: picture.background, _FOREGROUND_FORM: picture.foreground}
    for name, layer in forms.items():
        canvas.beginForm(name, 0, 0, picture.width, picture.height)
        _draw_layer(canvas, layer)
        canvas.endForm()
    for page in picture.pages:
        # In a PDF, y points up.
        canvas.transform(scale, 0, 0, -scale, 0, page_height)
        canvas.doForm(_BACKGROUND_FORM)
        _draw_layer(canvas, page)
        canvas.doForm(_FOREGROUND_FORM)
        canvas.showPage()
    canvas.save()


def write_png(picture: Picture, target: Path) -> None:
    """Write the first page of a picture, by rasterising its PDF."""
    import pypdfium2

    pdf = io.BytesIO()
    write_pdf(picture, pdf)
    with pypdfium2.PdfDocument(pdf.getvalue()) as document:
        width, height = document[0].get_size()
        scale = min(_PIXELS_PER_POINT, (_MAX_PIXELS / (width * height)) ** 0.5)
        document[0].render(scale=scale).to_pil().save(target, "PNG")


def _draw_layer(canvas: Canvas, layer: Layer) -> None:
    for shape in layer:
        canvas.saveState()
        if isinstance(shape, Lines):
            _draw_lines(canvas, shape)
        elif isinstance(shape, Markers):
            _draw_markers(canvas, shape)
        elif isinstance(shape, Box):
            canvas.setFillColor(shape.fill)
            canvas.rect(shape.x, shape.y, shape.width, shape.height, stroke=0, fill=1)
        else:
            _draw_text(canvas, shape)
        canvas.restoreState()


def _draw_lines(canvas: Canvas, lines: Lines) -> None:
    canvas.setStrokeColor(lines.colour)
    canvas.setLineWidth(lines.width)
    if lines.paths:
        path = canvas.beginPath()
        for points in lines.paths:
            _add_polyline(path, points)
        canvas.drawPath(path)


def _draw_markers(canvas: Canvas, markers: Markers) -> None:
    if not markers.centres:
        return
    path = canvas.beginPath()
    for centre in markers.centres:
        if markers.shape == "ellipse":
            path.circle(*centre, markers.size / 2)
        else:
            _add_polyline(path, markers.corners(centre))
            path.close()
    canvas.setFillColor(markers.fill)
    canvas.setStrokeColor(markers.outline or markers.fill)
    canvas.setLineWidth(markers.outline_width)
    canvas.drawPath(path, stroke=bool(markers.outline), fill=1, fillMode=_NON_ZERO_WINDING)


def _draw_text(canvas: Canvas, text: Text) -> None:
    canvas.translate(*text.origin)
    canvas.rotate(text.angle)
    # The page is flipped, so the letters must be flipped back.
    canvas.scale(1, -1)
    canvas.setFillColor(text.colour)
    canvas.setFont(register_font(text.bold), text.size)
    canvas.drawString(0, 0, text.text)


def _add_polyline(path: PDFPathObject, points: list[Point]) -> None:
    path.moveTo(*points[0])
    for point in points[1:]:
        path.lineTo(*point)
