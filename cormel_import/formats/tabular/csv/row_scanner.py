"""Sort delimited text into blank, malformed and good rows, and copy the good ones as plain CSV.

The copy has commas, doubled quotes and the same number of cells in every row, so polars can parse
it whatever the file's dialect. Each copied row starts with an extra empty cell: without it, polars
would misread a row that starts with a byte order mark or has just one empty cell.

The functions marked `inline` and `kernel` are compiled by numba. In them, `position` is an index
into the input `data`, and `out_position` an index into the copy `out`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cormel_import.formats.tabular import chunks
from cormel_import.formats.tabular.chunks import REPEATED_HEADER_REASON, MalformedRow
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import u64

# The columns of the kernel's `records` array, which describes each row that is not blank: its
# byte range, its first line, its status, and the number of line breaks within it.
_START, _END, _LINE, _STATUS, _BREAKS = range(5)
# A status is one of these or, if it is positive, the row's wrong number of cells.
_GOOD, _OPEN_QUOTE, _TEXT_AFTER_QUOTE, _REPEATED_HEADER, _COMMENT = range(0, -5, -1)
_QUOTE_ADVICE = "If quotes are ordinary text, set `quote: none`"
_REASONS = {
    _OPEN_QUOTE: f"a quote is never closed. {_QUOTE_ADVICE}",
    _TEXT_AFTER_QUOTE: (
        f"text follows a closing quote: a quote within quotes must be doubled. {_QUOTE_ADVICE}"
    ),
    _REPEATED_HEADER: REPEATED_HEADER_REASON,
    _COMMENT: "it starts like a comment. Set `comment` to what comments start with, or to none",
}
# The items of the kernel's `state` array: bytes read, the next row's line, and bytes written.
_CONSUMED, _NEXT_LINE, _WRITTEN = range(3)
# The items of the kernel's `settings` array, which encodes a Dialect.
_SEPARATOR, _QUOTING, _ESCAPE, _WIDTH, _MIN_CELLS, _MAX_CELLS = range(6)
_STRIPS_LEADING, _STRIPS_TRAILING, _HAS_RULES = range(6, 9)
# In place of a quote, an escape or a separator: a value that no byte equals.
_NO_BYTE = -1
_LF, _CR, _SPACE, _QUOTE, _COMMA, _BACKSLASH = map(ord, '\n\r ",\\')
_DASH, _PLUS, _BAR, _COLON, _DOT, _CAPITAL_N = map(ord, "-+|:.N")
_CAPITAL_A, _CAPITAL_Z, _SMALL_A = map(ord, "AZa")
# The byte that each byte stands for after a backslash.
_UNESCAPED = np.frombuffer(bytes.maketrans(b"nrtbfv0Z", b"\n\r\t\b\f\v\0\x1a"), np.uint8)


@dataclass(frozen=True)
class Dialect:
    """Says how the rows of one file are written."""

    separator: str
    # Empty if quotes are ordinary text.
    quote: str
    # The table's number of columns. A row needs `min_cells` cells, and may have up to `max_cells`
    # if those beyond `width` are empty.
    width: int
    min_cells: int
    max_cells: int
    # Whether spaces before a cell's text, and those after it, only align the columns.
    strips_leading_spaces: bool = False
    strips_trailing_spaces: bool = False
    # Whether lines of dashes are drawn between rows.
    has_rules: bool = False
    # Whether a backslash escapes the next character.
    has_escapes: bool = False
    # The header's cells, by which a repeat of it is recognised.
    header: tuple[str, ...] = ()
    # What comment lines start with, or empty.
    comment: str = ""


@dataclass(frozen=True)
class ScannedRows:
    """Holds the rows of one chunk, and where the next chunk starts."""

    # The good rows as plain CSV, and the line on which each starts in the file.
    text: memoryview
    lines: NDArray[np.int64]
    malformed: list[MalformedRow]
    # The start offset, end offset and first line of each row that spans several lines.
    multiline_rows: NDArray[np.int64]
    bytes_consumed: int
    next_line: int


def scan_rows(data: bytes, first_line: int, is_last: bool, dialect: Dialect) -> ScannedRows:
    """Scan as many whole rows from the start of `data` as fit in a chunk.

    `is_last` says that `data` reaches the end of the file, so that its last row is complete.
    """
    records = np.empty((min(len(data), chunks.ROWS_PER_CHUNK), _BREAKS + 1), np.int64)
    # A cell of one quote takes four bytes, and a last row may lack all but one of its cells.
    out = np.empty(chunks.BYTES_PER_CHUNK + 4 * len(data) + dialect.width + 8, np.uint8)
    state = np.array([0, first_line, 0])
    count = _scan_rows(
        np.frombuffer(data, np.uint8),
        np.frombuffer(_encode_header(dialect), np.uint8),
        np.frombuffer(dialect.comment.encode(), np.uint8),
        _UNESCAPED,
        _encode_settings(dialect),
        int(is_last),
        chunks.BYTES_PER_CHUNK,
        out,
        records,
        state,
    )
    records = records[:count]
    is_good = records[:, _STATUS] == _GOOD
    malformed = [
        MalformedRow(line, _describe_status(status, dialect.width), data[start:end].decode())
        for start, end, line, status, _ in records[~is_good].tolist()
    ]
    bytes_consumed, next_line, bytes_written = state.tolist()
    return ScannedRows(
        text=out.data[:bytes_written],
        lines=records[is_good, _LINE],
        malformed=malformed,
        multiline_rows=records[records[:, _BREAKS] > 0, :_STATUS],
        bytes_consumed=bytes_consumed,
        next_line=next_line,
    )


def _encode_header(dialect: Dialect) -> bytes:
    """Return the header as `_is_header` compares it: as a copied row, less quotes and spaces."""
    header = ",".join(["", *dialect.header]).encode(errors="replace")
    # Case is ignored only with several columns. In a single column `id`, `ID` may well be data.
    if dialect.width > 1:
        header = header.lower()
    return header.translate(None, b'" ').rstrip(b",")


def _encode_settings(dialect: Dialect) -> NDArray[np.int64]:
    quote = ord(dialect.quote) if dialect.quote else _NO_BYTE
    escape = _BACKSLASH if dialect.has_escapes else _NO_BYTE
    widths = (dialect.width, dialect.min_cells, dialect.max_cells)
    switches = (dialect.strips_leading_spaces, dialect.strips_trailing_spaces, dialect.has_rules)
    return np.array([ord(dialect.separator), quote, escape, *widths, *switches])


def _describe_status(status: int, width: int) -> str:
    """Return the reason for rejecting a row with this status."""
    if status in _REASONS:
        return _REASONS[status]
    cells = status
    fields = "1 field" if cells == 1 else f"{cells:,} fields"
    reason = f"it has {fields}, and the table has {width:,} columns"
    if cells < width:
        return f"{reason}. If rows just leave off empty last cells, set `short_rows: accept`"
    return reason


@inline
def _find_cell_end(data: Any, position: Any, separator: Any) -> Any:
    """Return the position of the next line break or separator, or the end of the data."""
    while position < len(data):
        byte = data[u64(position)]
        if byte == separator or byte == _LF or byte == _CR:
            break
        position += 1
    return position


@inline
def _copy_quoted_cell(
    data: Any, position: Any, quote: Any, escape: Any, unescaped: Any, out: Any, out_position: Any
) -> Any:
    """Copy a quoted cell, starting after its opening quote.

    Return the position after the closing quote, the new `out_position`, and the number of line
    breaks in the cell. If the quote is never closed, the position is greater than `len(data)`.
    """
    out[out_position] = _QUOTE
    out_position += 1
    breaks = 0
    while position < len(data):
        byte = data[u64(position)]
        position += 1
        if byte == quote:
            if position == len(data) or data[u64(position)] != quote:
                out[out_position] = _QUOTE
                return position, out_position + 1, breaks
            position += 1
        elif byte == escape and position < len(data):
            breaks += data[position] == _LF
            byte = unescaped[data[position]]
            position += 1
        elif byte == _LF or (byte == _CR and (position == len(data) or data[u64(position)] != _LF)):
            breaks += 1
        # Writing each byte twice, and keeping the second only of a quote, avoids a branch.
        out[u64(out_position)] = byte
        out[u64(out_position + 1)] = byte
        out_position += 1 + (byte == _QUOTE)
    return position + 1, out_position, breaks


@inline
def _copy_escaped_cell(
    data: Any, position: Any, separator: Any, unescaped: Any, out: Any, out_position: Any
) -> Any:
    """Copy an unquoted cell with backslash escapes, and return what `_copy_quoted_cell` does."""
    # PostgreSQL writes \\N for no value, and \\. after the last row.
    is_marker = position + 1 < len(data) and data[position] == _BACKSLASH
    is_marker = is_marker and (data[position + 1] == _CAPITAL_N or data[position + 1] == _DOT)
    if is_marker and _find_cell_end(data, position + 2, separator) == position + 2:
        position += 2
    out[out_position] = _QUOTE
    out_position += 1
    breaks = 0
    while (
        position < len(data)
        and data[position] != separator
        and data[position] != _LF
        and data[position] != _CR
    ):
        byte = data[position]
        position += 1
        if byte == _BACKSLASH and position < len(data):
            breaks += data[position] == _LF
            byte = unescaped[data[position]]
            position += 1
        out[out_position] = byte
        out[out_position + 1] = byte
        out_position += 1 + (byte == _QUOTE)
    out[out_position] = _QUOTE
    return position, out_position + 1, breaks


@inline
def _copy_plain_cell(data: Any, position: Any, end: Any, out: Any, out_position: Any) -> Any:
    """Copy an unquoted cell, in quotes only if it needs them, and return the new `out_position`."""
    needs_quotes = False
    for i in range(end - position):
        out[u64(out_position + i)] = byte = data[u64(position + i)]
        needs_quotes |= (byte == _QUOTE) | (byte == _COMMA)
    if not needs_quotes:
        return out_position + end - position
    out[out_position] = _QUOTE
    out_position += 1
    for i in range(position, end):
        out[out_position] = data[i]
        out[out_position + 1] = data[i]
        out_position += 1 + (data[i] == _QUOTE)
    out[out_position] = _QUOTE
    return out_position + 1


@inline
def _skip_spaces(data: Any, position: Any, separator: Any) -> Any:
    """Return the position after any spaces, unless a space is the separator."""
    while position < len(data) and data[u64(position)] == _SPACE and separator != _SPACE:
        position += 1
    return position


@inline
def _trim_spaces(data: Any, start: Any, end: Any) -> Any:
    """Return the end of a range without its trailing spaces."""
    while end > start and data[end - 1] == _SPACE:
        end -= 1
    return end


@inline
def _skip_byte_order_mark(data: Any, position: Any) -> Any:
    """Return the position after a byte order mark. Each of several joined files may have one."""
    if (
        position + 2 < len(data)
        and data[position] == 0xEF
        and data[position + 1] == 0xBB
        and data[position + 2] == 0xBF
    ):
        return position + 3
    return position


@inline
def _starts_with(data: Any, position: Any, prefix: Any) -> Any:
    matched = 0
    while (
        matched < len(prefix)
        and position + matched < len(data)
        and data[position + matched] == prefix[matched]
    ):
        matched += 1
    return matched == len(prefix)


@inline
def _is_header(out: Any, start: Any, end: Any, header: Any, ignores_case: Any) -> Any:
    """Compare a copied row with the header, without regard to quotes or spaces."""
    matched = 0
    for position in range(start, end):
        byte = np.int64(out[position])
        if ignores_case and _CAPITAL_A <= byte <= _CAPITAL_Z:
            byte += _SMALL_A - _CAPITAL_A
        if matched < len(header) and byte == header[matched]:
            matched += 1
        elif byte != _QUOTE and byte != _SPACE and (byte != _COMMA or matched < len(header)):
            return False
    return matched == len(header)


@inline
def _is_rule(data: Any, start: Any, end: Any, separator: Any) -> Any:
    """Return True if a line has two dashes in a row, and only characters that draw a table."""
    has_dashes = False
    for position in range(start, end):
        byte = data[position]
        if byte == _DASH:
            has_dashes |= position > start and data[position - 1] == _DASH
        elif not (
            byte == separator or byte == _SPACE or byte == _PLUS or byte == _BAR or byte == _COLON
        ):
            return False
    return has_dashes


@kernel
def _scan_rows(
    data: Any,
    header: Any,
    comment: Any,
    unescaped: Any,
    settings: Any,
    is_last: int,
    max_bytes: int,
    out: Any,
    records: Any,
    state: Any,
) -> int:
    """Fill `out`, `records` and `state`, and return the number of records.

    Every row is copied as it is parsed, but the copy is kept only if the row is good. A row with
    a faulty quote ends with its first line, so that it does not take the next rows with it.
    """
    separator = settings[_SEPARATOR]
    quote = settings[_QUOTING]
    escape = settings[_ESCAPE]
    width = settings[_WIDTH]
    min_cells = settings[_MIN_CELLS]
    max_cells = settings[_MAX_CELLS]
    strips_leading = settings[_STRIPS_LEADING]
    strips_trailing = settings[_STRIPS_TRAILING]
    has_rules = settings[_HAS_RULES]
    count = 0
    size = len(data)
    while state[_CONSUMED] < size and count < len(records) and state[_WRITTEN] <= max_bytes:
        row_start = _skip_byte_order_mark(data, state[_CONSUMED])
        out_position = state[_WRITTEN]
        position = row_start
        cells = 0
        # The number of cells up to the last one that is not empty. A blank row has 0.
        filled_cells = 0
        breaks = 0
        status = _COMMENT if len(comment) and _starts_with(data, row_start, comment) else _GOOD

        # Copy one cell on each pass. _GOOD is 0, so any other status is true.
        while not status:
            out[out_position] = _COMMA
            out_position += 1
            cells += 1
            out_cell_start = out_position
            text_start = _skip_spaces(data, position, separator)
            cell_start = text_start if strips_leading else position
            if text_start < size and data[u64(text_start)] == quote and text_start == cell_start:
                position, out_position, cell_breaks = _copy_quoted_cell(
                    data, text_start + 1, quote, escape, unescaped, out, out_position
                )
                # The copy of an empty cell is just two quotes.
                is_empty = out_position == out_cell_start + 2
                position = _skip_spaces(data, position, separator)
                breaks += cell_breaks
                if position > size:
                    status = _OPEN_QUOTE
                elif _find_cell_end(data, position, separator) != position:
                    status = _TEXT_AFTER_QUOTE
            elif escape != _NO_BYTE:
                position, out_position, cell_breaks = _copy_escaped_cell(
                    data, cell_start, separator, unescaped, out, out_position
                )
                is_empty = out_position == out_cell_start + 2 or position == text_start
                breaks += cell_breaks
            else:
                position = _find_cell_end(data, text_start, separator)
                is_empty = position == text_start
                cell_end = _trim_spaces(data, cell_start, position) if strips_trailing else position
                out_position = _copy_plain_cell(data, cell_start, cell_end, out, out_position)
            if is_empty:
                # Take back the cell and, if it is beyond the table's width, its comma.
                out_position = out_cell_start - (cells > width)
            else:
                filled_cells = cells
            if status or position == size or data[u64(position)] != separator:
                break
            position += 1

        # Leave a row that may be incomplete for the next call. Even the last byte may be the first
        # of a CR and LF, or of a doubled quote.
        first_line_end = _find_cell_end(data, row_start, _NO_BYTE) if status else 0
        if max(position, first_line_end) + 1 >= size and not is_last:
            break

        if status:
            position = first_line_end
            breaks = 0
        elif has_rules and _is_rule(data, row_start, position, separator):
            filled_cells = 0
        elif (
            filled_cells
            and len(header)
            and _is_header(out, state[_WRITTEN], out_position, header, width > 1)
        ):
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
            # Pad a short row, and keep the copy.
            for _ in range(cells, width):
                out[out_position] = _COMMA
                out_position += 1
            out[out_position] = _LF
            state[_WRITTEN] = out_position + 1

        # Step over the line break, which may be a CR and LF.
        position += 1 + (
            position + 1 < size and data[u64(position)] == _CR and data[u64(position + 1)] == _LF
        )
        state[_CONSUMED] = min(position, size)
        state[_NEXT_LINE] += breaks + 1
    return count
