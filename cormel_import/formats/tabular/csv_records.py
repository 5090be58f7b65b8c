"""Sort delimited text into rows that are blank, broken or good, and copy the good as plain CSV."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cormel_import.formats.tabular import pieces
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import u64

_START, _END, _LINE, _CELLS = range(4)
# In place of a number of cells.
_OPEN_QUOTE, _AFTER_QUOTE, _HEADER_AGAIN, _GOOD = -1, -2, -3, 0
_REASONS = {
    _OPEN_QUOTE: "a quote is never closed",
    _AFTER_QUOTE: "text follows a closing quote: a quote within quotes must be doubled",
    _HEADER_AGAIN: "it repeats the header",
}
_CONSUMED, _NEXT_LINE, _WRITTEN = range(3)
_LF, _CR, _SPACE, _QUOTE, _COMMA = map(ord, '\n\r ",')


@dataclass(frozen=True)
class Dialect:
    """A row has `width` cells. It may have up to `allowed`, if the further ones are empty."""

    separator: str
    quote: str
    has_spaces: bool
    width: int
    allowed: int
    header: bytes


@dataclass(frozen=True)
class Tidied:
    """`text` has the good rows, each with an empty cell in front, and `lines` has their lines."""

    text: memoryview
    lines: NDArray[np.int64]
    malformed: list[tuple[int, str, str]]
    consumed: int
    next_line: int


def tidy(data: bytes, line: int, is_last: bool, dialect: Dialect) -> Tidied:
    """As many whole rows from the start of `data` as make a piece."""
    records = np.empty((min(len(data), pieces.ROWS_PER_PIECE), 4), np.int64)
    # A cell of one quote takes four bytes, and a last row may lack all but one of its cells.
    out = np.empty(pieces.BYTES_PER_PIECE + 4 * len(data) + dialect.width + 8, np.uint8)
    quote = ord(dialect.quote) if dialect.quote else -1
    form = [ord(dialect.separator), quote, dialect.has_spaces, dialect.width, dialect.allowed]
    arrays = np.frombuffer(data, np.uint8), np.frombuffer(dialect.header, np.uint8), np.array(form)
    state = np.array([0, line, 0])
    count = _tidy(*arrays, int(is_last), pieces.BYTES_PER_PIECE, out, records, state)
    is_good = records[:count, _CELLS] == _GOOD
    malformed = [
        (line, _reason(cells, dialect.width), data[start:end].decode())
        for start, end, line, cells in records[:count][~is_good].tolist()
    ]
    consumed, next_line, written = state.tolist()
    return Tidied(
        out.data[:written], records[:count, _LINE][is_good], malformed, consumed, next_line
    )


def _reason(cells: int, width: int) -> str:
    return _REASONS.get(cells, f"it has {cells:,} fields, and the table has {width:,} columns")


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
def _put_quoted(data: Any, at: Any, quote: Any, out: Any, put: Any) -> Any:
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
        elif byte == _LF or (byte == _CR and (at == len(data) or data[u64(at)] != _LF)):
            breaks += 1
        out[u64(put)], out[u64(put + 1)] = byte, byte
        put += 1 + (byte == _QUOTE)
    return at + 1, put, breaks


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
def _is_header(data: Any, start: Any, end: Any, header: Any) -> Any:
    same = 0
    while end - start == len(header) and same < len(header) and data[start + same] == header[same]:
        same += 1
    return same == end - start


@kernel
def _tidy(
    data: Any, header: Any, form: Any, is_last: int, room: int, out: Any, records: Any, state: Any
) -> int:
    """Return the number of records. A row with a faulty quote ends with its first line."""
    separator, quote, has_spaces, width, allowed = form[0], form[1], form[2], form[3], form[4]
    count, size = 0, len(data)
    while state[_CONSUMED] < size and count < len(records) and state[_WRITTEN] <= room:
        start, put = state[_CONSUMED], state[_WRITTEN]
        at, cells, reach, breaks, fault = start, 0, 0, 0, _GOOD
        while True:
            out[put], put, cells = _COMMA, put + 1, cells + 1
            cell, text = put, _past_spaces(data, at, separator)
            if text < size and data[u64(text)] == quote and (text == at or has_spaces):
                at, put, within = _put_quoted(data, text + 1, quote, out, put)
                is_empty, at, breaks = (
                    put == cell + 2,
                    _past_spaces(data, at, separator),
                    breaks + within,
                )
                if at > size:
                    fault = _OPEN_QUOTE
                elif _line_end(data, at, separator) != at:
                    fault = _AFTER_QUOTE
            else:
                first, at = text if has_spaces else at, _line_end(data, text, separator)
                is_empty, put = at == text, _put_plain(data, first, at, out, put)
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
        elif reach > width or (reach and cells > allowed):
            fault = cells
        elif reach and _is_header(data, start, at, header):
            fault = _HEADER_AGAIN
        if reach or fault:
            record = records[count]
            record[_START], record[_END], record[_LINE] = start, at, state[_NEXT_LINE]
            record[_CELLS], count = fault, count + 1
        if reach and not fault:
            for _ in range(cells, width):
                out[put], put = _COMMA, put + 1
            out[put], state[_WRITTEN] = _LF, put + 1
        at += 1 + (at + 1 < size and data[u64(at)] == _CR and data[u64(at + 1)] == _LF)
        state[_CONSUMED], state[_NEXT_LINE] = min(at, size), state[_NEXT_LINE] + breaks + 1
    return count
