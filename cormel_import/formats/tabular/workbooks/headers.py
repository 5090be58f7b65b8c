"""Find the header of a sheet's table, which may have several rows and merged cells."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from cormel_import.formats.tabular.chunks import ReadOptions, fold_name
from cormel_import.formats.tabular.workbooks.cells import Merge
from cormel_import.formats.tabular.workbooks.texts import cell_text
from cormel_import.formats.tabular.workbooks.workbook import Sheet
from cormel_import.formats.text.separators import HEADER_WITHIN_ROWS, find_header


def row_texts(sheet: Sheet, row: int) -> list[str]:
    """Return the trimmed text of each cell in a row."""
    return [_cell_text_at(sheet, row, column) for column in sheet.columns]


def header_rows(sheet: Sheet, options: ReadOptions) -> range | None:
    """Return the rows of the header, or None for an empty sheet.

    Without a header, the range is empty and stops at the first row of data.
    """
    candidates = list(islice(_filled_rows(sheet, options.skip or 0), HEADER_WITHIN_ROWS))
    if not candidates:
        return None
    start = candidates[0]
    if not options.header:
        return range(start, start)
    if options.skip is None:
        texts = [row_texts(sheet, row) for row in candidates]
        start = candidates[find_header(texts, options.header_score)]
    merges = [
        merge
        for merge in sheet.scan.merges
        if candidates[0] <= merge.rows.start <= candidates[-1] and _merged_text(sheet, merge)
    ]
    rows = range(start, start + 1)
    while (extended := _extend_header(sheet, rows, merges)) != rows:
        rows = extended
    return rows


def header_names(
    sheet: Sheet, rows: range, columns: Sequence[int], options: ReadOptions
) -> list[str]:
    """Name each column by its lowest heading.

    The headings above it are put in front if the name is not unique, or if the mapping does so.
    """
    merges = [merge for merge in sheet.scan.merges if merge.rows.start in rows]
    # For each column, its headings from top to bottom.
    headings = []
    for column in columns:
        texts = {row: _cell_text_at(sheet, row, column) for row in rows}
        for merge in merges:
            if column in merge.columns:
                texts[merge.rows.start] = _merged_text(sheet, merge)
        headings.append([text for text in texts.values() if text] or [""])
    counts = Counter(column_headings[-1] for column_headings in headings)
    names = []
    for column_headings in headings:
        full_name = " ".join(column_headings)
        needs_full_name = (
            counts[column_headings[-1]] > 1 or fold_name(full_name) in options.expected_names
        )
        names.append(full_name if needs_full_name else column_headings[-1])
    return names


def _extend_header(sheet: Sheet, rows: range, merges: list[Merge]) -> range:
    """Add the neighbouring rows that merged cells show to be part of the header."""
    start = rows.start
    stop = rows.stop
    for merge in merges:
        if merge.rows.start < rows.stop and merge.rows.stop > rows.start:
            start = min(start, merge.rows.start)
            stop = max(stop, min(merge.rows.stop, sheet.rows.stop))
    # A heading that spans several columns groups the headings below it.
    groups = [merge for merge in merges if len(merge.columns) > 1]
    above = [merge for merge in groups if merge.rows.stop == rows.start]
    if any(not _is_title(sheet, merge, rows) for merge in above):
        start = min(start, rows.start - 1)
    lowest = [merge for merge in groups if merge.rows.stop == rows.stop]
    if lowest and _has_subheadings(sheet, rows.stop, lowest):
        stop = max(stop, rows.stop + 1)
    return range(start, stop)


def _is_title(sheet: Sheet, merge: Merge, header: range) -> bool:
    """Return True for a merged cell that is alone in its row and starts where the header does."""
    first = min(
        column
        for column in sheet.columns
        if any(_cell_text_at(sheet, row, column) for row in header)
    )
    is_alone = sum(map(bool, row_texts(sheet, merge.rows.start))) == 1
    return is_alone and merge.columns.start <= first


def _has_subheadings(sheet: Sheet, row: int, groups: list[Merge]) -> bool:
    """Return True if a row is filled below these merged headings, and nowhere else."""
    grouped = {
        column for column in sheet.columns if any(column in group.columns for group in groups)
    }
    filled = {column for column in sheet.columns if _cell_text_at(sheet, row, column)}
    return filled == grouped and len(grouped) > len(groups)


def _filled_rows(sheet: Sheet, first: int) -> Iterator[int]:
    rows = zip(*sheet.columns.values(), strict=True)
    for row, cells in enumerate(rows, sheet.rows.start):
        if row >= first and any(cell is not None and str(cell).strip() for cell in cells):
            yield row


def _merged_text(sheet: Sheet, merge: Merge) -> str:
    """Return the text of a merged range, which its top left cell holds."""
    return _cell_text_at(sheet, merge.rows.start, merge.columns.start)


def _cell_text_at(sheet: Sheet, row: int, column: int) -> str:
    return cell_text(sheet.value(row, column)).strip()
