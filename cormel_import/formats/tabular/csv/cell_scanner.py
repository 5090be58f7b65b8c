"""Find and unescape the cells of delimited text, for the kernel in `row_scanner`.

`position` is an index into the input `data`, whose text ends at `size`. A cell whose text is not
just a range of the input is copied to `copies`, at `copied`.
"""

from typing import Any

import numpy as np

from cormel_import.formats.text.byte_search import first_flagged, flag_equal
from cormel_import.jit.compiler import inline
from cormel_import.jit.words import read_word, u64

LF, CR = map(ord, "\n\r")
_SPACE, _QUOTE, _COMMA, _BACKSLASH = map(ord, ' ",\\')
_DASH, _PLUS, _BAR, _COLON, _DOT, _CAPITAL_N = map(ord, "-+|:.N")
_CAPITAL_A, _CAPITAL_Z, _SMALL_A = map(ord, "AZa")
# The byte that each byte stands for after a backslash.
_UNESCAPED = np.frombuffer(bytes.maketrans(b"nrtbfv0Z", b"\n\r\t\b\f\v\0\x1a"), np.uint8)


@inline
def find_stop(data: Any, position: Any, size: Any, byte: Any) -> Any:
    """Return the position of the next line break or `byte`, or else the end of the text."""
    while position < size:
        word = read_word(data, position, 8)
        flags = flag_equal(word, byte) | flag_equal(word, LF) | flag_equal(word, CR)
        if flags:
            return min(position + first_flagged(flags), size)
        position += 8
    return size


@inline
def copy_quoted_cell(
    data: Any, position: Any, size: Any, quote: Any, has_escapes: Any, copies: Any, copied: Any
) -> Any:
    """Copy the text of a quoted cell, starting after its opening quote.

    Return the position after the closing quote, the new `copied`, and the number of line breaks in
    the cell. If the quote is never closed, the position is greater than `size`.
    """
    breaks = 0
    while position < size:
        byte = data[u64(position)]
        position += 1
        if byte == quote:
            if position == size or data[u64(position)] != quote:
                return position, copied, breaks
            position += 1
        elif has_escapes and byte == _BACKSLASH and position < size:
            breaks += data[position] == LF
            byte = _UNESCAPED[data[position]]
            position += 1
        elif byte == LF or (byte == CR and (position == size or data[u64(position)] != LF)):
            breaks += 1
        copies[u64(copied)] = byte
        copied += 1
    return position + 1, copied, breaks


@inline
def copy_escaped_cell(
    data: Any, position: Any, size: Any, separator: Any, copies: Any, copied: Any
) -> Any:
    """Copy an unquoted cell with backslash escapes, and return what `copy_quoted_cell` does."""
    # PostgreSQL writes \\N for no value, and \\. after the last row.
    is_marker = position + 1 < size and data[position] == _BACKSLASH
    is_marker = is_marker and (data[position + 1] == _CAPITAL_N or data[position + 1] == _DOT)
    if is_marker and find_stop(data, position + 2, size, separator) == position + 2:
        position += 2
    breaks = 0
    while position < size:
        byte = data[u64(position)]
        if byte == separator or byte == LF or byte == CR:
            break
        position += 1
        if byte == _BACKSLASH and position < size:
            breaks += data[position] == LF
            byte = _UNESCAPED[data[position]]
            position += 1
        copies[u64(copied)] = byte
        copied += 1
    return position, copied, breaks


@inline
def skip_spaces(data: Any, position: Any, size: Any, separator: Any) -> Any:
    """Return the position after any spaces, unless a space is the separator."""
    while position < size and data[u64(position)] == _SPACE and separator != _SPACE:
        position += 1
    return position


@inline
def trim_spaces(data: Any, start: Any, end: Any) -> Any:
    """Return the end of a range without its trailing spaces."""
    while end > start and data[end - 1] == _SPACE:
        end -= 1
    return end


@inline
def starts_with(data: Any, position: Any, size: Any, prefix: Any) -> Any:
    """Return True if the text at `position` starts with `prefix`, and that is not empty."""
    matched = 0
    while (
        matched < len(prefix)
        and position + matched < size
        and data[u64(position + matched)] == prefix[matched]
    ):
        matched += 1
    return 0 < matched == len(prefix)


@inline
def match_header(
    text: Any, start: Any, end: Any, header: Any, matched: Any, ignores_case: Any
) -> Any:
    """Compare one more cell with the header, without regard to quotes or spaces.

    `header` has a comma before each cell, and `matched` of its bytes have been matched so far.
    Return the new number, or -1 if the row is not the header.
    """
    for position in range(start - 1, end):
        byte = _COMMA if position < start else np.int64(text[u64(position)])
        if ignores_case and _CAPITAL_A <= byte <= _CAPITAL_Z:
            byte += _SMALL_A - _CAPITAL_A
        if matched < len(header) and byte == header[matched]:
            matched += 1
        elif byte != _QUOTE and byte != _SPACE and (byte != _COMMA or matched < len(header)):
            return -1
    return matched


@inline
def is_rule(data: Any, start: Any, end: Any, separator: Any) -> Any:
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
