"""Sort delimited text into blank, malformed and good rows, and take the cells of the good ones.

The same kernel first finds a chunk's rows, and later reads its columns. Those are string views
into the text, so most cells are never copied. An empty cell is null.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.formats.string_views import new_views, put_view, views_to_series
from cormel_import.formats.tabular import chunks
from cormel_import.formats.tabular.chunks import LINE, REPEATED_HEADER_REASON, MalformedRow
from cormel_import.formats.tabular.csv.cell_scanner import (
    CR,
    LF,
    copy_escaped_cell,
    copy_quoted_cell,
    find_stop,
    is_rule,
    match_header,
    skip_spaces,
    starts_with,
    trim_spaces,
)
from cormel_import.formats.tabular.csv.dialect import Dialect
from cormel_import.jit.compiler import kernel
from cormel_import.jit.words import PADDING, u64

# The columns of the kernel's `records` array, which describes each row that is not blank: its
# byte range, its first line, its status, and the number of line breaks within it.
_START, _END, _LINE, _STATUS, _BREAKS = range(5)
# A status is one of these or, if it is positive, the row's wrong number of cells.
_GOOD, _OPEN_QUOTE, _TEXT_AFTER_QUOTE, _REPEATED_HEADER, _COMMENT = range(0, -5, -1)
_QUOTE_ADVICE = "If quotes are ordinary text, set `quote: none`"
_SHORT_ROW_ADVICE = "If rows just leave off empty last cells, set `short_rows: accept`"
_REASONS = {
    _OPEN_QUOTE: f"a quote is never closed. {_QUOTE_ADVICE}",
    _TEXT_AFTER_QUOTE: (
        f"text follows a closing quote: a quote within quotes must be doubled. {_QUOTE_ADVICE}"
    ),
    _REPEATED_HEADER: REPEATED_HEADER_REASON,
    _COMMENT: "it starts like a comment. Set `comment` to what comments start with, or to none",
}
# The items of the kernel's `state` array: bytes read, and the next row's line.
_CONSUMED, _NEXT_LINE = range(2)
# The items of the kernel's `settings` array, which encodes a Dialect.
_SEPARATOR, _QUOTING, _HAS_ESCAPES, _WIDTH, _MIN_CELLS, _MAX_CELLS = range(6)
_STRIPS_LEADING, _STRIPS_TRAILING, _HAS_RULES = range(6, 9)
# In place of a quote, a value that no byte equals.
_NO_QUOTE = -1
# In place of a column's slot among the views, if it is not read.
_SKIPPED = -1
# Each of several joined files may start with one.
_BYTE_ORDER_MARK = np.array([0xEF, 0xBB, 0xBF], np.uint8)


@dataclass(frozen=True)
class ScannedRows:
    """Describes the rows of one chunk, and says where the next chunk starts."""

    # The start offset and the end offset of each good row.
    ranges: NDArray[np.int64]
    malformed: list[MalformedRow]
    # The start offset, end offset and first line of each row that spans several lines.
    multiline_rows: NDArray[np.int64]
    bytes_consumed: int
    next_line: int


@dataclass(frozen=True)
class _KernelOutput:
    records: NDArray[np.int64]
    state: NDArray[np.int64]
    # For each column that was read, a view for each good row. They point into the text or `copies`.
    views: NDArray[np.uint64]
    copies: NDArray[np.uint8]


def scan_rows(data: bytes, first_line: int, is_last: bool, dialect: Dialect) -> ScannedRows:
    """Scan as many whole rows from the start of `data`, which is padded, as fit in a chunk.

    `is_last` says that `data` reaches the end of the file, so that its last row is complete.
    """
    max_rows = min(len(data), chunks.max_rows_per_chunk(dialect.width))
    output = _run_kernel(data, first_line, is_last, dialect, max_rows, columns=[])
    records = output.records
    is_good = records[:, _STATUS] == _GOOD
    malformed = [
        MalformedRow(line, _describe_status(status, dialect.width), data[start:end].decode())
        for start, end, line, status, _ in records[~is_good].tolist()
    ]
    bytes_consumed, next_line = output.state.tolist()
    return ScannedRows(
        ranges=(records[is_good] if malformed else records)[:, :_LINE],
        malformed=malformed,
        multiline_rows=records[records[:, _BREAKS] > 0, :_STATUS],
        bytes_consumed=bytes_consumed,
        next_line=next_line,
    )


def read_columns(
    data: bytes, first_line: int, dialect: Dialect, row_count: int, names: Mapping[int, str]
) -> pl.DataFrame:
    """Return some columns of the text that a scan has consumed, and then LINE.

    `row_count` includes the malformed rows. `names` has the wanted columns, by their positions.
    """
    output = _run_kernel(data, first_line, True, dialect, row_count, list(names))
    lines = output.records[:, _LINE][output.records[:, _STATUS] == _GOOD]
    columns = [
        views_to_series(name, views, views[:, 0] != 0, [data, output.copies])
        for name, views in zip(names.values(), output.views[:, : len(lines)], strict=True)
    ]
    return pl.DataFrame([*columns, pl.Series(LINE, lines)])


def _run_kernel(
    data: bytes, first_line: int, is_last: bool, dialect: Dialect, max_rows: int, columns: list[int]
) -> _KernelOutput:
    slots = np.full(dialect.width, _SKIPPED)
    slots[columns] = range(len(columns))
    records = np.empty((max_rows, _BREAKS + 1), np.int64)
    views = new_views(len(columns), max_rows)
    copies = np.empty(len(data), np.uint8)
    state = np.array([0, first_line])
    count = _scan_rows(
        np.frombuffer(data, np.uint8),
        *_encode_dialect(dialect),
        int(is_last),
        chunks.BYTES_PER_CHUNK,
        slots,
        views,
        copies,
        records,
        state,
    )
    return _KernelOutput(records[:count], state, views, copies)


@cache
def _encode_dialect(dialect: Dialect) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the kernel's arguments `header`, `comment` and `settings`."""
    header = ",".join(["", *dialect.header]).encode(errors="replace")
    # Case is ignored only with several columns. In a single column `id`, `ID` may well be data.
    if dialect.width > 1:
        header = header.lower()
    header = header.translate(None, b'" ').rstrip(b",")
    quote = ord(dialect.quote) if dialect.quote else _NO_QUOTE
    widths = (dialect.width, dialect.min_cells, dialect.max_cells)
    switches = (dialect.strips_leading_spaces, dialect.strips_trailing_spaces, dialect.has_rules)
    return (
        np.frombuffer(header, np.uint8),
        np.frombuffer(dialect.comment.encode(), np.uint8),
        np.array([ord(dialect.separator), quote, dialect.has_escapes, *widths, *switches]),
    )


def lacks_its_end(reason: str) -> bool:
    """Return True if a row that is malformed for this reason may be the start of a good one."""
    return reason == _REASONS[_OPEN_QUOTE] or reason.endswith(_SHORT_ROW_ADVICE)


def _describe_status(status: int, width: int) -> str:
    """Return the reason for rejecting a row with this status."""
    if status in _REASONS:
        return _REASONS[status]
    cells = status
    fields = "1 field" if cells == 1 else f"{cells:,} fields"
    reason = f"it has {fields}, and the table has {width:,} columns"
    if cells < width:
        return f"{reason}. {_SHORT_ROW_ADVICE}"
    return reason


@kernel
def _scan_rows(
    data: Any,
    header: Any,
    comment: Any,
    settings: Any,
    is_last: int,
    max_bytes: int,
    slots: Any,
    views: Any,
    copies: Any,
    records: Any,
    state: Any,
) -> int:
    """Fill `views`, `copies`, `records` and `state`, and return the number of records.

    Every row's views are written as it is parsed, and the next row overwrites those of a bad one.
    A row with a faulty quote ends with its first line, so that it does not take the next rows too.
    """
    separator = settings[_SEPARATOR]
    quote = settings[_QUOTING]
    has_escapes = settings[_HAS_ESCAPES]
    width = settings[_WIDTH]
    min_cells = settings[_MIN_CELLS]
    max_cells = settings[_MAX_CELLS]
    strips_leading = settings[_STRIPS_LEADING]
    strips_trailing = settings[_STRIPS_TRAILING]
    has_rules = settings[_HAS_RULES]
    size = len(data) - PADDING
    count = 0
    good_rows = 0
    copies_kept = 0
    while state[_CONSUMED] < min(size, max_bytes) and count < len(records):
        row_start = state[_CONSUMED]
        if starts_with(data, row_start, size, _BYTE_ORDER_MARK):
            row_start += len(_BYTE_ORDER_MARK)
        position = row_start
        copied = copies_kept
        cells = 0
        # The number of cells up to the last one that is not empty. A blank row has 0.
        filled_cells = 0
        breaks = 0
        header_matched = 0 if len(header) else -1
        status = _COMMENT if starts_with(data, row_start, size, comment) else _GOOD

        # Read one cell on each pass. _GOOD is 0, so any other status is true.
        while not status:
            text_start = skip_spaces(data, position, size, separator)
            start = text_start if strips_leading else position
            is_copied = False
            if text_start < size and data[u64(text_start)] == quote and text_start == start:
                start += 1
                end = find_stop(data, start, size, quote)
                position = end + 1
                is_closed = position < size and data[u64(end)] == quote != data[u64(position)]
                if has_escapes or not is_closed:
                    is_copied = True
                    position, end, cell_breaks = copy_quoted_cell(
                        data, start, size, quote, has_escapes, copies, copied
                    )
                    start = copied
                    breaks += cell_breaks
                position = skip_spaces(data, position, size, separator)
                if position > size:
                    status = _OPEN_QUOTE
                elif find_stop(data, position, size, separator) != position:
                    status = _TEXT_AFTER_QUOTE
            else:
                if has_escapes:
                    is_copied = True
                    position, end, cell_breaks = copy_escaped_cell(
                        data, start, size, separator, copies, copied
                    )
                    start = copied
                    breaks += cell_breaks
                else:
                    position = find_stop(data, text_start, size, separator)
                    end = trim_spaces(data, start, position) if strips_trailing else position
                if position == text_start:
                    # Spaces alone are no value.
                    end = start

            if is_copied:
                copied = end
            slot = slots[u64(cells)] if cells < width else _SKIPPED
            if slot != _SKIPPED and is_copied:
                put_view(views[u64(slot), u64(good_rows)], copies, start, end - start, 1)
            elif slot != _SKIPPED:
                put_view(views[u64(slot), u64(good_rows)], data, start, end - start, 0)
            cells += 1
            if end > start:
                filled_cells = cells
            if header_matched >= 0 and (cells <= width or end > start):
                header_matched = (
                    match_header(copies, start, end, header, header_matched, width > 1)
                    if is_copied
                    else match_header(data, start, end, header, header_matched, width > 1)
                )
            if status or position == size or data[u64(position)] != separator:
                break
            position += 1

        # Leave a row that may be incomplete for the next call. Even the last byte may be the first
        # of a CR and LF, or of a doubled quote.
        first_line_end = find_stop(data, row_start, size, LF) if status else 0
        if max(position, first_line_end) + 1 >= size and not is_last:
            break

        if status:
            position = first_line_end
            breaks = 0
        elif has_rules and is_rule(data, row_start, position, separator):
            filled_cells = 0
        elif filled_cells and header_matched == len(header):
            status = _REPEATED_HEADER
        elif filled_cells > width or (filled_cells and (cells > max_cells or cells < min_cells)):
            status = cells

        if filled_cells or status:
            record = records[count]
            record[_START] = row_start
            record[_END] = position
            record[_LINE] = state[_NEXT_LINE]
            record[_STATUS] = status
            record[_BREAKS] = breaks
            count += 1
        if filled_cells and not status:
            # The cells that a short row lacks are empty.
            for column in range(cells, width):
                if slots[column] != _SKIPPED:
                    views[slots[column], good_rows, 0] = 0
                    views[slots[column], good_rows, 1] = 0
            good_rows += 1
            copies_kept = copied

        # Step over the line break, which may be a CR and LF.
        position += 1 + (
            position + 1 < size and data[u64(position)] == CR and data[u64(position + 1)] == LF
        )
        state[_CONSUMED] = min(position, size)
        state[_NEXT_LINE] += breaks + 1
    return count
