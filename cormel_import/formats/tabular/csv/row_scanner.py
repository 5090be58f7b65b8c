"""Sort delimited text into rows that are blank, broken or good, and copy the good as plain CSV."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cormel_import.formats.tabular import chunks as pieces
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import u64

_START, _END, _LINE, _CELLS, _BREAKS = range(5)
# In place of a number of cells.
_GOOD, _OPEN_QUOTE, _AFTER_QUOTE, _HEADER_AGAIN, _COMMENT = range(0, -5, -1)
_NO_QUOTING = "If quotes are ordinary text, set `quote: none`"
_REASONS = {
    _OPEN_QUOTE: f"a quote is never closed. {_NO_QUOTING}",
    _AFTER_QUOTE: (
        f"text follows a closing quote: a quote within quotes must be doubled. {_NO_QUOTING}"
    ),
    _HEADER_AGAIN: pieces.REPEATED_HEADER_REASON,
    _COMMENT: "it starts like a comment. Set `comment` to what comments start with, or to none",
}
_CONSUMED, _NEXT_LINE, _WRITTEN = range(3)
# The places of a dialect's settings in the array that the kernel gets.
_SEPARATOR, _QUOTING, _ESCAPE, _WIDTH, _REQUIRED, _ALLOWED = range(6)
_HAS_SPACES, _IS_PADDED, _HAS_RULES = range(6, 9)
_NO_BYTE = -1
_LF, _CR, _SPACE, _QUOTE, _COMMA, _BACKSLASH = map(ord, '\n\r ",\\')
_DASH, _PLUS, _BAR, _COLON, _DOT, _NULL = map(ord, "-+|:.N")
_CAPITAL_A, _CAPITAL_Z, _SMALL_A = map(ord, "AZa")
# The byte that each byte stands for after a backslash.
_UNESCAPED = np.frombuffer(bytes.maketrans(b"nrtbfv0Z", b"\n\r\t\b\f\v\0\x1a"), np.uint8)


@dataclass(frozen=True)
class Dialect:
    """How the rows of one file are written.

    A row has `width` cells. It needs `required` of them, and may have up to `allowed` if the
    further ones are empty.
    """

    separator: str
    quote: str
    width: int
    required: int
    allowed: int
    # Whether spaces before a cell's text, and those after it, only align the columns.
    has_spaces: bool = False
    is_padded: bool = False
    # Whether lines of dashes are drawn between rows.
    has_rules: bool = False
    has_escapes: bool = False
    header: tuple[str, ...] = ()
    comment: str = ""


@dataclass(frozen=True)
class Tidied:
    """`text` has the good rows, each with an empty cell in front, and `lines` has their lines.

    `multiline` has the start, the end and the line of each record that spans several lines.
    """

    text: memoryview
    lines: NDArray[np.int64]
    malformed: list[tuple[int, str, str]]
    multiline: NDArray[np.int64]
    consumed: int
    next_line: int


def tidy(data: bytes, line: int, is_last: bool, dialect: Dialect) -> Tidied:
    """As many whole rows from the start of `data` as make a piece."""
    records = np.empty((min(len(data), pieces.ROWS_PER_PIECE), _BREAKS + 1), np.int64)
    # A cell of one quote takes four bytes, and a last row may lack all but one of its cells.
    out = np.empty(pieces.BYTES_PER_PIECE + 4 * len(data) + dialect.width + 8, np.uint8)
    header = ",".join(["", *dialect.header]).encode(errors="replace")
    # In a single column `id`, the value `ID` may well be data.
    header = header.lower() if dialect.width > 1 else header
    header = header.translate(None, b'" ').rstrip(b",")
    state = np.array([0, line, 0])
    count = _tidy(
        np.frombuffer(data, np.uint8),
        np.frombuffer(header, np.uint8),
        np.frombuffer(dialect.comment.encode(), np.uint8),
        _UNESCAPED,
        _form(dialect),
        int(is_last),
        pieces.BYTES_PER_PIECE,
        out,
        records,
        state,
    )
    records = records[:count]
    is_good = records[:, _CELLS] == _GOOD
    malformed = [
        (line, _reason(cells, dialect.width), data[start:end].decode())
        for start, end, line, cells, _ in records[~is_good].tolist()
    ]
    multiline = records[records[:, _BREAKS] > 0, :_CELLS]
    consumed, next_line, written = state.tolist()
    return Tidied(
        out.data[:written], records[is_good, _LINE], malformed, multiline, consumed, next_line
    )


def _form(dialect: Dialect) -> NDArray[np.int64]:
    quote = ord(dialect.quote) if dialect.quote else _NO_BYTE
    escape = _BACKSLASH if dialect.has_escapes else _NO_BYTE
    widths = (dialect.width, dialect.required, dialect.allowed)
    switches = (dialect.has_spaces, dialect.is_padded, dialect.has_rules)
    return np.array([ord(dialect.separator), quote, escape, *widths, *switches])


def _reason(cells: int, width: int) -> str:
    if cells in _REASONS:
        return _REASONS[cells]
    fields = "1 field" if cells == 1 else f"{cells:,} fields"
    reason = f"it has {fields}, and the table has {width:,} columns"
    if cells < width:
        return f"{reason}. If rows just leave off empty last cells, set `short_rows: accept`"
    return reason


@inline
def _line_end(data: Any, at: Any, separator: Any) -> Any:
    """The next line break or separator."""
    while at < len(data):
        byte = data[u64(at)]
        if byte == separator or byte == _LF or byte == _CR:
            break
        at += 1
    return at


@inline
def _put_quoted(
    data: Any, at: Any, quote: Any, escape: Any, unescaped: Any, out: Any, put: Any
) -> Any:
    """From after an opening quote to after the closing one, which is past the end if there is none.

    Return that place, the place in `out`, and the line breaks on the way.
    """
    out[put], put, breaks = _QUOTE, put + 1, 0
    while at < len(data):
        byte, at = data[u64(at)], at + 1
        if byte == quote:
            if at == len(data) or data[u64(at)] != quote:
                out[put] = _QUOTE
                return at, put + 1, breaks
            at += 1
        elif byte == escape and at < len(data):
            breaks += data[at] == _LF
            byte = unescaped[data[at]]
            at += 1
        elif byte == _LF or (byte == _CR and (at == len(data) or data[u64(at)] != _LF)):
            breaks += 1
        out[u64(put)], out[u64(put + 1)] = byte, byte
        put += 1 + (byte == _QUOTE)
    return at + 1, put, breaks


@inline
def _put_escaped(data: Any, at: Any, separator: Any, unescaped: Any, out: Any, put: Any) -> Any:
    """Copy an unquoted cell that may have backslash escapes, and return what `_put_quoted` does."""
    # PostgreSQL writes \\N for no value, and \\. after the last row.
    is_marker = at + 1 < len(data) and data[at] == _BACKSLASH
    is_marker = is_marker and (data[at + 1] == _NULL or data[at + 1] == _DOT)
    if is_marker and _line_end(data, at + 2, separator) == at + 2:
        at += 2
    out[put] = _QUOTE
    put += 1
    breaks = 0
    while at < len(data) and data[at] != separator and data[at] != _LF and data[at] != _CR:
        byte = data[at]
        at += 1
        if byte == _BACKSLASH and at < len(data):
            breaks += data[at] == _LF
            byte = unescaped[data[at]]
            at += 1
        out[put], out[put + 1] = byte, byte
        put += 1 + (byte == _QUOTE)
    out[put] = _QUOTE
    return at, put + 1, breaks


@inline
def _put_plain(data: Any, at: Any, end: Any, out: Any, put: Any) -> Any:
    needs_quotes = False
    for i in range(end - at):
        out[u64(put + i)] = byte = data[u64(at + i)]
        needs_quotes |= (byte == _QUOTE) | (byte == _COMMA)
    if not needs_quotes:
        return put + end - at
    out[put], put = _QUOTE, put + 1
    for i in range(at, end):
        out[put], out[put + 1] = data[i], data[i]
        put += 1 + (data[i] == _QUOTE)
    out[put] = _QUOTE
    return put + 1


@inline
def _past_spaces(data: Any, at: Any, separator: Any) -> Any:
    while at < len(data) and data[u64(at)] == _SPACE and separator != _SPACE:
        at += 1
    return at


@inline
def _before_spaces(data: Any, start: Any, end: Any) -> Any:
    while end > start and data[end - 1] == _SPACE:
        end -= 1
    return end


@inline
def _past_byte_order_mark(data: Any, at: Any) -> Any:
    """Each of several joined files may start with one."""
    if at + 2 < len(data) and data[at] == 0xEF and data[at + 1] == 0xBB and data[at + 2] == 0xBF:
        return at + 3
    return at


@inline
def _starts_with(data: Any, at: Any, prefix: Any) -> Any:
    same = 0
    while same < len(prefix) and at + same < len(data) and data[at + same] == prefix[same]:
        same += 1
    return same == len(prefix)


@inline
def _is_header(out: Any, start: Any, end: Any, header: Any, ignores_case: Any) -> Any:
    """Compare a copied row with the header, without regard to quotes or spaces."""
    same = 0
    for at in range(start, end):
        byte = np.int64(out[at])
        if ignores_case and _CAPITAL_A <= byte <= _CAPITAL_Z:
            byte += _SMALL_A - _CAPITAL_A
        if same < len(header) and byte == header[same]:
            same += 1
        elif byte != _QUOTE and byte != _SPACE and (byte != _COMMA or same < len(header)):
            return False
    return same == len(header)


@inline
def _is_rule(data: Any, start: Any, end: Any, separator: Any) -> Any:
    has_dashes = False
    for at in range(start, end):
        byte = data[at]
        if byte == _DASH:
            has_dashes |= at > start and data[at - 1] == _DASH
        elif not (
            byte == separator or byte == _SPACE or byte == _PLUS or byte == _BAR or byte == _COLON
        ):
            return False
    return has_dashes


@kernel
def _tidy(
    data: Any,
    header: Any,
    comment: Any,
    unescaped: Any,
    form: Any,
    is_last: int,
    room: int,
    out: Any,
    records: Any,
    state: Any,
) -> int:
    """Return the number of records. A row with a faulty quote ends with its first line."""
    separator, quote, escape = form[_SEPARATOR], form[_QUOTING], form[_ESCAPE]
    width, required, allowed = form[_WIDTH], form[_REQUIRED], form[_ALLOWED]
    has_spaces, is_padded, has_rules = form[_HAS_SPACES], form[_IS_PADDED], form[_HAS_RULES]
    count = 0
    size = len(data)
    while state[_CONSUMED] < size and count < len(records) and state[_WRITTEN] <= room:
        start = _past_byte_order_mark(data, state[_CONSUMED])
        put = state[_WRITTEN]
        at, cells, reach, breaks = start, 0, 0, 0
        fault = _COMMENT if len(comment) and _starts_with(data, start, comment) else _GOOD
        while not fault:
            out[put], put, cells = _COMMA, put + 1, cells + 1
            cell, text = put, _past_spaces(data, at, separator)
            first = text if has_spaces else at
            if text < size and data[u64(text)] == quote and text == first:
                at, put, within = _put_quoted(data, text + 1, quote, escape, unescaped, out, put)
                is_empty = put == cell + 2
                at = _past_spaces(data, at, separator)
                breaks += within
                if at > size:
                    fault = _OPEN_QUOTE
                elif _line_end(data, at, separator) != at:
                    fault = _AFTER_QUOTE
            elif escape != _NO_BYTE:
                at, put, within = _put_escaped(data, first, separator, unescaped, out, put)
                is_empty = put == cell + 2 or at == text
                breaks += within
            else:
                at = _line_end(data, text, separator)
                is_empty = at == text
                last = _before_spaces(data, first, at) if is_padded else at
                put = _put_plain(data, first, last, out, put)
            if is_empty:
                put = cell - (cells > width)
            else:
                reach = cells
            if fault or at == size or data[u64(at)] != separator:
                break
            at += 1
        # The last byte may be the first of a CR and LF, or of a doubled quote.
        if max(at, _line_end(data, start, -1) if fault else 0) + 1 >= size and not is_last:
            break
        if fault:
            at, breaks = _line_end(data, start, -1), 0
        elif has_rules and _is_rule(data, start, at, separator):
            reach = 0
        elif reach and len(header) and _is_header(out, state[_WRITTEN], put, header, width > 1):
            fault = _HEADER_AGAIN
        elif reach > width or (reach and (cells > allowed or cells < required)):
            fault = cells
        if reach or fault:
            record = records[count]
            record[_START], record[_END], record[_LINE] = start, at, state[_NEXT_LINE]
            record[_CELLS], record[_BREAKS] = fault, breaks
            count += 1
        if reach and not fault:
            for _ in range(cells, width):
                out[put], put = _COMMA, put + 1
            out[put], state[_WRITTEN] = _LF, put + 1
        at += 1 + (at + 1 < size and data[u64(at)] == _CR and data[u64(at + 1)] == _LF)
        state[_CONSUMED], state[_NEXT_LINE] = min(at, size), state[_NEXT_LINE] + breaks + 1
    return count
