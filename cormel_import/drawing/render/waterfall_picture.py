"""Waterfalls as a picture: one below the other, on pages or on one long sheet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cormel_import.drawing.layout.waterfall import Bar, Row, Waterfall
from cormel_import.drawing.render.axes import ticks
from cormel_import.drawing.render.shapes import Box, Layer, Lines, Picture, Text, text_width
from cormel_import.formats.text.timestamps import format_duration
from cormel_import.tracing.styles import Palette

# A4, lying, in points.
WIDTH, PAGE_HEIGHT = 842, 595
_MARGIN, _NAMES, _TIME, _LINE, _TEXT, _INDENT, _DEEPEST = 18, 330, 52, 13, 8.0, 6, 16
_MARK, _RULE, _GREY, _RED = "#fff3b8", "#e4e8ec", "#56616e", "#a82c00"
_KEY = "Red: an error. Black line: the critical path. Yellow: the finding's call."

# Its height, and what is on it, from y = 0.
Strip = tuple[float, Layer]


def waterfall_picture(
    falls: Sequence[tuple[Waterfall, list[str]]], palette: Palette, paged: bool
) -> Picture:
    """Each waterfall comes with a title for each of its trees."""
    pages: list[Layer] = [[]]
    y: float = _MARGIN
    for fall, titles in falls:
        head = _head(fall, titles)
        for number, strip in enumerate(
            [_row(fall, row, palette) for row in fall.rows] or [(0, [])]
        ):
            needed = strip[0] + (0 if number else head[0] + 3 * _LINE)
            turns = paged and y + needed > PAGE_HEIGHT - 2 * _MARGIN
            if turns:
                pages.append([])
                y = _MARGIN
            for height, layer in [head, strip] if turns or not number else [strip]:
                pages[-1] += _lowered(layer, y)
                y += height
        y += _LINE
    height = PAGE_HEIGHT if len(pages) > 1 else y + _MARGIN
    return Picture(WIDTH, height, [], pages, [Text((_MARGIN, height - 12), _KEY, _TEXT, _GREY)])


def _columns(fall: Waterfall) -> Iterator[tuple[float, float]]:
    """Where each tree's bars start, and their room."""
    width = (WIDTH - 2 * _MARGIN - _NAMES) / len(fall.trees)
    return ((_MARGIN + _NAMES + side * width, width - _TIME) for side in range(len(fall.trees)))


def _head(fall: Waterfall, titles: list[str]) -> Strip:
    layer: Layer = [Lines([[(_MARGIN, 28), (WIDTH - _MARGIN, 28)]], _GREY, 0.6)]
    for (left, room), title in zip(_columns(fall), titles, strict=True):
        layer.append(Text((left, 9), _fitted(title, room + _TIME - 6), _TEXT))
        for seconds in ticks(fall.seconds, int(room / 45)):
            x = left + room * seconds / fall.seconds
            layer.append(Lines([[(x, 17), (x, 28)]], _GREY, 0.5))
            layer.append(Text((x + 2, 24), format_duration(seconds), 7, _GREY))
    return 29, layer


def _row(fall: Waterfall, row: Row, palette: Palette) -> Strip:
    left = _MARGIN + 2 + _INDENT * min(row.depth, _DEEPEST)
    service = _fitted(row.service, _MARGIN + _NAMES - 6 - left, True)
    after = left + text_width(service, _TEXT, True) + 4
    layer: Layer = [Text((left, 9.5), service, _TEXT, bold=True)]
    lines = 1
    if text_width(row.operation, _TEXT) > _MARGIN + _NAMES - 6 - after:
        after, lines = left, 2
    operation = _fitted(row.operation, _MARGIN + _NAMES - 6 - after)
    layer.append(Text((after, 9.5 + (lines - 1) * 10), operation, _TEXT, _GREY))
    for side, (x, room) in enumerate(_columns(fall)):
        bar, value = row.bars[side], row.values[side] if row.values else ""
        if bar:
            layer += _bar(bar, x, room / fall.seconds, palette)
            layer.append(Text((x + room + 4, 9.5), bar.time, _TEXT))
        notes = [(value, True)] if value else []
        if bar and bar.error and bar.error != value:
            notes.append((bar.error, False))
        for line, (note, bold) in enumerate(notes, 1):
            colour = "#222222" if bold else _RED
            text = _fitted(note, room + _TIME - 6, bold)
            layer.append(Text((x, 9.5 + line * 10), text, _TEXT, colour, bold))
        lines = max(lines, len(notes) + 1)
    height = _LINE + (lines - 1) * 10
    under: Layer = [Lines([[(_MARGIN, height), (WIDTH - _MARGIN, height)]], _RULE, 0.4)]
    if row.values:
        under.append(Box(_MARGIN, 0, WIDTH - 2 * _MARGIN, height, _MARK))
    return height, under + layer


def _bar(bar: Bar, left: float, scale: float, palette: Palette) -> Layer:
    colour = palette.failed if bar.error else palette.ok
    return [
        Box(left + bar.start * scale, 2.5, max((bar.end - bar.start) * scale, 1.2), 8, colour),
        *(Box(left + a * scale, 5.7, (b - a) * scale, 1.6, "#000000") for a, b in bar.critical),
    ]


def _fitted(text: str, room: float, bold: bool = False) -> str:
    kept = len(text)
    while kept and text_width(text[:kept], _TEXT, bold) > room:
        kept -= 1
    return text if kept == len(text) else f"{text[: max(kept - 2, 0)]}…"


def _lowered(layer: Layer, by: float) -> Layer:
    found: Layer = []
    for item in layer:
        if isinstance(item, Box):
            found.append(replace(item, y=item.y + by))
        elif isinstance(item, Text):
            found.append(replace(item, at=(item.at[0], item.at[1] + by)))
        elif isinstance(item, Lines):
            found.append(replace(item, paths=[[(x, y + by) for x, y in own] for own in item.paths]))
    return found
