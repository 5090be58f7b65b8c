"""Decide which rows of a long table or waterfall are folded. A finding's rows never are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from cormel_import.drawing.layout.waterfall import Waterfall, WaterfallRow
from cormel_import.report.html.finding_rows import FindingPlace

# A long waterfall shows this many rows around a highlighted one, and folds the others.
VISIBLE_ROWS = 24
# Rows after this many are omitted from the page, unless they are visible.
MAX_ROWS = 2000
# Folding fewer rows than these would save no space.
_MIN_FOLDED_CALLS = 3
_MIN_FOLDED_TABLE_ROWS = 5

Visibility = Literal["visible", "folded", "repeated", "omitted"]


@dataclass(frozen=True)
class TableRow:
    """Holds a row's values, and the numbers of the findings that are about it."""

    values: Any
    findings: list[int]
    is_highlighted: bool


@dataclass(frozen=True)
class FoldedTable:
    """Holds the rows that are shown at first, those in the fold, and the number left out."""

    visible: list[TableRow]
    folded: list[TableRow]
    omitted: int


def fold_table(
    rows: Sequence[Any],
    places: Sequence[FindingPlace] = (),
    is_about: Callable[[FindingPlace, Any], bool] = lambda place, row: False,
    visible: int = 10,
    limit: int = 300,
) -> FoldedTable:
    """Put the findings' rows first, by their numbers, and fold the end of the others."""
    table_rows = []
    for row in rows:
        about_row = [place for place in places if is_about(place, row)]
        is_highlighted = any(place.is_prominent for place in about_row)
        table_rows.append(TableRow(row, [place.number for place in about_row], is_highlighted))
    marked = sorted((row for row in table_rows if row.findings), key=lambda row: row.findings[0])
    ordered = [*marked, *(row for row in table_rows if not row.findings)]
    visible = max(visible, len(marked))
    if len(ordered) < visible + _MIN_FOLDED_TABLE_ROWS:
        visible = len(ordered)
    limit = max(limit, visible)
    return FoldedTable(ordered[:visible], ordered[visible:limit], len(ordered[limit:]))


def fold_waterfall(waterfall: Waterfall) -> Iterator[tuple[Visibility, list[WaterfallRow]]]:
    """Yield runs of rows with the same visibility. A faulty call's ancestors are visible too."""
    rows = waterfall.rows
    highlighted = [position for position, row in enumerate(rows) if row.annotations]
    nearby_positions: set[int] = set()
    for position in highlighted or [0]:
        nearby_positions.update(range(position - VISIBLE_ROWS // 2, position + VISIBLE_ROWS // 2))
    required_ids = set()
    for row in rows:
        required = row if row.annotations or row.is_faulty else None
        while required:
            required_ids.add(id(required))
            required = required.parent
    is_short = sum(not row.is_repeat for row in rows) <= 2 * VISIBLE_ROWS

    def visibility_of(position: int) -> Visibility:
        row = rows[position]
        is_near = is_short or position in nearby_positions
        if id(row) in required_ids or (is_near and not row.is_repeat):
            return "visible"
        if position >= MAX_ROWS:
            return "omitted"
        return "repeated" if row.is_repeat else "folded"

    for visibility, positions in groupby(range(len(rows)), visibility_of):
        run = [rows[position] for position in positions]
        yield "visible" if len(run) < _MIN_FOLDED_CALLS else visibility, run
