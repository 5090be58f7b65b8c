"""Draw waterfalls one below the other, on pages or on one long sheet.

A waterfall is drawn as horizontal strips: a header with the time axis, and one strip for each row.
A row has its names on the left, and then a column for each trace. Lengths are in points.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cormel_import.drawing.layout.waterfall import Bar, Waterfall, WaterfallRow
from cormel_import.drawing.render.axes import round_ticks
from cormel_import.drawing.render.shapes import (
    TEXT_COLOUR,
    Box,
    Layer,
    Lines,
    Picture,
    Text,
    text_width,
)
from cormel_import.formats.text.timestamps import format_duration
from cormel_import.tracing.styles import Palette

# The page is A4 in landscape.
PAGE_WIDTH = 842
PAGE_HEIGHT = 595
_MARGIN = 18
_NAMES_WIDTH = 330
# A trace's column ends with the duration, as text.
_DURATION_WIDTH = 52
_COLUMN_GAP = 6
_INDENT = 6
_MAX_INDENTED_DEPTH = 16
_MIN_TICK_SPACING = 45

_FONT_SIZE = 8.0
_TICK_FONT_SIZE = 7
_ROW_HEIGHT = 13
_EXTRA_LINE_HEIGHT = 10
# These are distances from the top of a strip.
_BASELINE = 9.5
_TITLE_BASELINE = 9
_TICK_TOP = 17
_TICK_BASELINE = 24
_AXIS_Y = 28
_BAR_TOP = 2.5
_CRITICAL_LINE_TOP = 5.7
_BAR_HEIGHT = 8
_CRITICAL_LINE_HEIGHT = 1.6
_MIN_BAR_WIDTH = 1.2
# A waterfall starts on a new page unless there is space for this many rows after its first.
_MIN_FOLLOWING_ROWS = 3

_HIGHLIGHT_FILL = "#fff3b8"
_SEPARATOR_COLOUR = "#e4e8ec"
_MUTED_COLOUR = "#56616e"
_ERROR_COLOUR = "#a82c00"
_CRITICAL_COLOUR = "#000000"
_LEGEND = "Red: an error. Black line: the critical path. Yellow: the finding's call."


class _Strip(NamedTuple):
    """Represents a horizontal band of the page, with its shapes drawn as if it began at y = 0."""

    height: float
    layer: Layer


class _Column(NamedTuple):
    """Holds the part of a strip that belongs to one trace."""

    left: float
    axis_width: float

    @property
    def text_width(self) -> float:
        return self.axis_width + _DURATION_WIDTH - _COLUMN_GAP


def draw_waterfalls(
    waterfalls: Sequence[tuple[Waterfall, list[str]]], palette: Palette, paged: bool
) -> Picture:
    """Draw waterfalls, each given with a title for each of its traces."""
    pages: list[Layer] = [[]]
    y: float = _MARGIN
    for waterfall, titles in waterfalls:
        header = _header_strip(waterfall, titles)
        strips = [_row_strip(waterfall, row, palette) for row in waterfall.rows]
        for position, strip in enumerate(strips or [_Strip(0, [])]):
            is_first = position == 0
            needed_height = strip.height
            if is_first:
                needed_height += header.height + _MIN_FOLLOWING_ROWS * _ROW_HEIGHT
            starts_page = paged and y + needed_height > PAGE_HEIGHT - 2 * _MARGIN
            if starts_page:
                pages.append([])
                y = _MARGIN
            for height, layer in [header, strip] if is_first or starts_page else [strip]:
                pages[-1] += _move_down(layer, y)
                y += height
        y += _ROW_HEIGHT
    page_height = PAGE_HEIGHT if len(pages) > 1 else y + _MARGIN
    legend = Text((_MARGIN, page_height - 12), _LEGEND, _FONT_SIZE, _MUTED_COLOUR)
    return Picture(PAGE_WIDTH, page_height, background=[], pages=pages, foreground=[legend])


def _columns(waterfall: Waterfall) -> list[_Column]:
    count = len(waterfall.trace_keys)
    width = (PAGE_WIDTH - 2 * _MARGIN - _NAMES_WIDTH) / count
    return [
        _Column(_MARGIN + _NAMES_WIDTH + i * width, width - _DURATION_WIDTH) for i in range(count)
    ]


def _header_strip(waterfall: Waterfall, titles: list[str]) -> _Strip:
    layer: Layer = [_horizontal_line(_AXIS_Y, _MUTED_COLOUR, 0.6)]
    for column, title in zip(_columns(waterfall), titles, strict=True):
        title = _truncate(title, column.text_width)
        layer.append(Text((column.left, _TITLE_BASELINE), title, _FONT_SIZE))
        for seconds in round_ticks(waterfall.seconds, int(column.axis_width / _MIN_TICK_SPACING)):
            x = column.left + column.axis_width * seconds / waterfall.seconds
            label = format_duration(seconds)
            layer.append(Lines([[(x, _TICK_TOP), (x, _AXIS_Y)]], _MUTED_COLOUR, 0.5))
            layer.append(Text((x + 2, _TICK_BASELINE), label, _TICK_FONT_SIZE, _MUTED_COLOUR))
    return _Strip(_AXIS_Y + 1, layer)


def _row_strip(waterfall: Waterfall, row: WaterfallRow, palette: Palette) -> _Strip:
    layer, line_count = _row_names(row)
    for side, column in enumerate(_columns(waterfall)):
        bar = row.bars[side]
        if bar:
            layer += _bar_shapes(bar, column.left, column.axis_width / waterfall.seconds, palette)
            duration_x = column.left + column.axis_width + 4
            layer.append(Text((duration_x, _BASELINE), bar.duration_text, _FONT_SIZE))
        # Below the bar come the finding's annotation, in bold, and the call's error.
        annotation = row.annotations[side] if row.annotations else ""
        notes = [(annotation, TEXT_COLOUR, True)] if annotation else []
        if bar and bar.error and bar.error != annotation:
            notes.append((bar.error, _ERROR_COLOUR, False))
        for line, (note, colour, bold) in enumerate(notes, 1):
            origin = (column.left, _BASELINE + line * _EXTRA_LINE_HEIGHT)
            text = _truncate(note, column.text_width, bold)
            layer.append(Text(origin, text, _FONT_SIZE, colour, bold))
        line_count = max(line_count, len(notes) + 1)

    height = _ROW_HEIGHT + (line_count - 1) * _EXTRA_LINE_HEIGHT
    backdrop: Layer = [_horizontal_line(height, _SEPARATOR_COLOUR, 0.4)]
    if row.annotations:
        backdrop.append(Box(_MARGIN, 0, PAGE_WIDTH - 2 * _MARGIN, height, _HIGHLIGHT_FILL))
    return _Strip(height, backdrop + layer)


def _row_names(row: WaterfallRow) -> tuple[Layer, int]:
    """Return a row's service and operation, and whether they take one line or two."""
    left = _MARGIN + 2 + _INDENT * min(row.depth, _MAX_INDENTED_DEPTH)
    right = _MARGIN + _NAMES_WIDTH - _COLUMN_GAP
    service = _truncate(row.service, right - left, bold=True)
    operation_x = left + text_width(service, _FONT_SIZE, bold=True) + 4
    line_count = 1
    if text_width(row.operation, _FONT_SIZE) > right - operation_x:
        operation_x = left
        line_count = 2
    operation = _truncate(row.operation, right - operation_x)
    operation_y = _BASELINE + (line_count - 1) * _EXTRA_LINE_HEIGHT
    layer: Layer = [
        Text((left, _BASELINE), service, _FONT_SIZE, bold=True),
        Text((operation_x, operation_y), operation, _FONT_SIZE, _MUTED_COLOUR),
    ]
    return layer, line_count


def _bar_shapes(bar: Bar, left: float, points_per_second: float, palette: Palette) -> Layer:
    """Return a call's bar, with a line over it where the critical path runs through it."""
    colour = palette.failed if bar.error else palette.ok
    x = left + bar.start * points_per_second
    width = max((bar.end - bar.start) * points_per_second, _MIN_BAR_WIDTH)
    layer: Layer = [Box(x, _BAR_TOP, width, _BAR_HEIGHT, colour)]
    for start, end in bar.critical_periods:
        x = left + start * points_per_second
        width = (end - start) * points_per_second
        layer.append(Box(x, _CRITICAL_LINE_TOP, width, _CRITICAL_LINE_HEIGHT, _CRITICAL_COLOUR))
    return layer


def _horizontal_line(y: float, colour: str, width: float) -> Lines:
    return Lines([[(_MARGIN, y), (PAGE_WIDTH - _MARGIN, y)]], colour, width)


def _truncate(text: str, max_width: float, bold: bool = False) -> str:
    """Return the text, cut with an ellipsis if it is wider than this."""
    length = len(text)
    while length and text_width(text[:length], _FONT_SIZE, bold) > max_width:
        length -= 1
    return text if length == len(text) else f"{text[: max(length - 2, 0)]}…"


def _move_down(layer: Layer, distance: float) -> Layer:
    moved: Layer = []
    for shape in layer:
        if isinstance(shape, Box):
            moved.append(replace(shape, y=shape.y + distance))
        elif isinstance(shape, Text):
            x, y = shape.origin
            moved.append(replace(shape, origin=(x, y + distance)))
        elif isinstance(shape, Lines):
            paths = [[(x, y + distance) for x, y in path] for path in shape.paths]
            moved.append(replace(shape, paths=paths))
    return moved
