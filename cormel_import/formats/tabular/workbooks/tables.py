"""Find the table on a sheet, reject its rows that are not data, and save the rest as chunks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

import polars as pl

from cormel_import.errors import BadFileError
from cormel_import.formats.column_names import column_for
from cormel_import.formats.tabular.chunks import (
    FOOTER_REASON,
    LINE,
    REPEATED_HEADER_REASON,
    Chunk,
    MalformedRow,
    ReadOptions,
    fold_name,
    names_from_header,
    save_frame,
    save_malformed,
    slice_frame,
    title_notices,
)
from cormel_import.formats.tabular.totals import is_total_label, reject_totals
from cormel_import.formats.tabular.workbooks.cells import CellValue, Position, cell_name
from cormel_import.formats.tabular.workbooks.headers import header_names, header_rows, row_texts
from cormel_import.formats.tabular.workbooks.texts import column_text, may_infer_type
from cormel_import.formats.tabular.workbooks.workbook import Sheet, Workbook
from cormel_import.formats.text.listing import join_first

_MAX_CELLS_LISTED = 5


@dataclass(frozen=True)
class _Table:
    """Holds the part of a sheet that holds a table. `names` has the name of each of its columns."""

    sheet: Sheet
    header: range
    names: dict[int, str]
    # The rows below the header that are not empty.
    rows: list[int]


def filled_sheets(path: Path) -> list[str]:
    """Return the names of the sheets that have any values."""
    workbook = Workbook(path)
    return list(filter(workbook.is_filled, workbook.sheet_names))


def make_chunks(path: Path, options: ReadOptions, scratch_prefix: Path) -> list[Chunk]:
    """Return the chunks of the table on a sheet. A row's line is its number on the sheet."""
    sheet, notices = _load_sheet(path, options.table)
    table = _find_table(path, sheet, options)
    notices += _header_notices(path, table, options)
    notices += _error_notices(path, table, options)
    reasons = _rejected_rows(table, options)
    _check_formulas(path, table, reasons, options)
    _fill_merged_cells(table)
    frame, untyped = _to_frame(table, [row for row in table.rows if row not in reasons], options)
    sheet_chunks = [
        Chunk(
            path,
            save_frame(rows, Path(f"{scratch_prefix}-{number}")),
            rows=len(rows),
            bytes=int(rows.estimated_size()),
            untyped=untyped,
            notices=notices,
            has_decimal_points=True,
        )
        for number, rows in enumerate(slice_frame(frame))
    ]
    rejected = [
        MalformedRow(row + 1, reasons[row], _row_as_csv(sheet, row)) for row in sorted(reasons)
    ]
    malformed = save_malformed(rejected, Path(f"{scratch_prefix}-malformed"))
    sheet_chunks[-1] = replace(sheet_chunks[-1], malformed=malformed)
    return reject_totals(sheet_chunks, scratch_prefix)


def choose_table(path: Path, names: list[str], wanted: str | None, kind: str) -> str:
    """Return the wanted name, or the only one if none is wanted. `kind` is "sheet" or "table"."""
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is None:
        raise BadFileError(
            path, f"has the {kind}s {', '.join(names) or 'none'}: name one as `{kind}`"
        )
    by_folded_name = {fold_name(name): name for name in names}
    match = wanted if wanted in names else by_folded_name.get(fold_name(wanted))
    if match:
        return match
    close_matches = get_close_matches(fold_name(wanted), by_folded_name, 1)
    hint = f"did you mean {by_folded_name[close_matches[0]]}? It has" if close_matches else "it has"
    raise BadFileError(path, f"has no {kind} {wanted}: {hint} {', '.join(names)}")


def _load_sheet(path: Path, wanted: str | None) -> tuple[Sheet, tuple[str, ...]]:
    """Load the wanted sheet, or else the only visible one with values. Return notices too."""
    workbook = Workbook(path)
    names = workbook.sheet_names
    if wanted is None and len(names) > 1:
        filled = list(filter(workbook.is_filled, names)) or names[:1]
        names = [name for name in filled if name not in workbook.hidden_names] or filled
    name = choose_table(path, names, wanted, "sheet")
    hidden = ", ".join(other for other in workbook.hidden_names if other != name)
    notice = f"The sheet {name} of {path} is read. Its hidden sheets are skipped: {hidden}."
    return workbook.load(name), (notice,) if hidden and wanted is None else ()


def _find_table(path: Path, sheet: Sheet, options: ReadOptions) -> _Table:
    """Locate the header, the columns and the rows of the table on a sheet."""
    header = header_rows(sheet, options)
    if header is None:
        raise BadFileError(path, f"has nothing on the sheet {sheet.scan.name}")
    offset = header.start - sheet.rows.start
    filled = [column for column, cells in sheet.columns.items() if _has_values(cells[offset:])]
    columns = range(filled[0], filled[-1] + 1)
    # A column without any value only widens merged cells, so it takes no name from them.
    headings = dict(zip(filled, header_names(sheet, header, filled, options), strict=True))
    names = names_from_header(path, (headings.get(column, "") for column in columns), options)
    cells_by_row = enumerate(zip(*sheet.columns.values(), strict=True), sheet.rows.start)
    rows = [row for row, cells in cells_by_row if row >= header.stop and _has_values(cells)]
    if not options.header and len(names) < len(columns):
        raise BadFileError(path, f"has {len(columns)} columns, and `columns` names {len(names)}")
    return _Table(sheet, header, dict(zip(columns, names, strict=False)), rows)


def _has_values(cells: list[CellValue] | tuple[CellValue, ...]) -> bool:
    """Return True if any cell is filled. The first test is the fast one, but misses 0 and False."""
    return any(cells) or any(cell is not None and cell != "" for cell in cells)


def _rejected_rows(table: _Table, options: ReadOptions) -> dict[int, str]:
    """Return the reason for each row that is not data, or that cannot be read."""
    reasons = dict(_invalid_dates(table, options))
    reasons |= dict.fromkeys(
        _banner_rows(table), "it is one merged cell across the table, as a heading is"
    )
    reasons |= dict.fromkeys(_repeated_headers(table), REPEATED_HEADER_REASON)
    if table.rows and _is_uncalculated_total(table.sheet, table.rows[-1]):
        reasons[table.rows[-1]] = FOOTER_REASON
    return {row: reasons[row] for row in table.rows if row in reasons}


def _invalid_dates(table: _Table, options: ReadOptions) -> Iterator[tuple[int, str]]:
    """Yield each row with a date that Excel does not have, and the reason to reject it."""
    for (row, column), serial in table.sheet.scan.invalid_dates.items():
        if column in table.names and options.may_use(table.names[column]):
            cause = f"is formatted as a date, but Excel has no day number {serial:.15g}"
            remedy = "Write a date before March 1900 as text, such as 1899-12-31"
            yield row, f"{table.names[column]} {cause}. {remedy}"


def _banner_rows(table: _Table) -> Iterator[int]:
    """Yield the rows that are one merged cell across all columns."""
    first = min(table.names)
    last = max(table.names)
    for merge in table.sheet.scan.merges:
        if first < last and first in merge.columns and last in merge.columns:
            yield merge.rows.start


def _repeated_headers(table: _Table) -> Iterator[int]:
    """Yield the rows that equal a row of the header with several names in text."""
    sheet = table.sheet
    for header_row in table.header:
        labels = [
            column for column in sheet.columns if isinstance(sheet.value(header_row, column), str)
        ]
        if len(labels) < 2:
            continue
        heading = row_texts(sheet, header_row)
        first_label = sheet.value(header_row, labels[0])
        for row, cell in enumerate(sheet.columns[labels[0]], sheet.rows.start):
            if cell == first_label and row_texts(sheet, row) == heading:
                yield row


def _is_uncalculated_total(sheet: Sheet, row: int) -> bool:
    """Return True for a row that starts like a total, but has no sums to tell it by."""
    has_formulas = any(position[0] == row for position in sheet.scan.uncalculated)
    return has_formulas and is_total_label(next(filter(None, row_texts(sheet, row)), ""))


def _check_formulas(
    path: Path, table: _Table, rejected: dict[int, str], options: ReadOptions
) -> None:
    """Raise if a formula in a column that the mapping uses has no saved result."""
    cells = [
        (row, column)
        for row, column in table.sheet.scan.uncalculated
        if row >= table.header.start
        and row not in rejected
        and options.may_use(table.names.get(column, ""))
    ]
    if cells:
        column = min(cells)[1]
        name = table.names.get(column, "a column without a name")
        cell_names = (cell_name(cell) for cell in sorted(cells) if cell[1] == column)
        places = join_first(cell_names, _MAX_CELLS_LISTED)
        raise BadFileError(
            path,
            f"has formulas that were never calculated in {name}, on the sheet "
            f"{table.sheet.scan.name}: {places}. Open it in a spreadsheet program, recalculate "
            "it and save it",
        )


def _header_notices(path: Path, table: _Table, options: ReadOptions) -> tuple[str, ...]:
    """Say where the header is, if anything stands above it or it has several rows."""
    header = table.header
    first = max(options.skip or 0, table.sheet.rows.start)
    above = [row_texts(table.sheet, row) for row in range(first, header.start)]
    notices = title_notices(path, above, header.start + 1)
    if len(header) > 1:
        lines = f"{header.start + 1:,} to {header.stop:,}"
        notices += (f"Merged cells show that the header of {path} takes the lines {lines}.",)
    return notices


def _error_notices(path: Path, table: _Table, options: ReadOptions) -> tuple[str, ...]:
    """Name the error cells of each column, unless `nulls` lists their error."""
    errors = table.sheet.scan.errors
    by_column: dict[int, list[Position]] = defaultdict(list)
    for row, column in sorted(errors):
        if row >= table.header.start and errors[row, column] not in options.nulls:
            by_column[column].append((row, column))
    notices = []
    for column, cells in by_column.items():
        name = table.names.get(column, "a column without a name")
        descriptions = (f"{errors[cell]} in {cell_name(cell)}" for cell in cells)
        notices.append(
            f"On the sheet {table.sheet.scan.name} of {path}, {name} has errors, which give no "
            f"value: {join_first(descriptions, _MAX_CELLS_LISTED)}."
        )
    return tuple(notices)


def _fill_merged_cells(table: _Table) -> None:
    """Give each cell of a merged range the range's value, in the columns that have any values."""
    sheet = table.sheet
    merges = [merge for merge in sheet.scan.merges if merge.rows.start >= table.header.stop]
    offset = table.header.start - sheet.rows.start
    columns = [
        column for column in table.names if merges and _has_values(sheet.columns[column][offset:])
    ]
    for merge in merges:
        value = sheet.value(merge.rows.start, merge.columns.start)
        if value is None:
            continue
        start = merge.rows.start - sheet.rows.start
        stop = min(merge.rows.stop, sheet.rows.stop) - sheet.rows.start
        for column in filter(merge.columns.__contains__, columns):
            sheet.columns[column][start:stop] = [value] * (stop - start)


def _to_frame(
    table: _Table, rows: list[int], options: ReadOptions
) -> tuple[pl.DataFrame, frozenset[str]]:
    """Return these rows, and the columns whose text stands for values of another type."""
    offsets = [row - table.sheet.rows.start for row in rows]
    columns = {}
    untyped = set()
    for column, name in table.names.items():
        cells = list(map(table.sheet.columns[column].__getitem__, offsets))
        columns[column_for(name)] = column_text(cells)
        if may_infer_type(cells, options.nulls):
            untyped.add(column_for(name))
    columns[LINE] = pl.Series(rows, dtype=pl.Int64) + 1
    return pl.DataFrame(columns), frozenset(untyped)


def _row_as_csv(sheet: Sheet, row: int) -> str:
    cells = pl.DataFrame([[text or None] for text in row_texts(sheet, row)])
    return cells.write_csv(include_header=False).rstrip("\n")
