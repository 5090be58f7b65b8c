"""Find the records in JSON text, and copy each onto a line of its own for polars to parse."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cormel_import.formats.tabular import chunks as pieces
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import u64

MAX_DEPTH = 64
# A record on each line; records one after another; or the items of a list.
LINES, VALUES, ITEMS = range(3)
_CONSUMED, _NEXT_LINE, _WRITTEN, _DEPTH, _IS_IN_LIST = range(5)
_LF, _CR, _SPACE, _QUOTE, _BACKSLASH, _COLON, _COMMA = map(ord, '\n\r "\\:,')
_OPEN_LIST, _CLOSE_LIST, _OPEN, _CLOSE = map(ord, "[]{}")


@dataclass(frozen=True)
class Found:
    """`names` is about how many distinct field names there are, and `depth` the greatest."""

    text: memoryview
    lines: NDArray[np.int64]
    consumed: int
    next_line: int
    is_in_list: bool
    depth: int
    names: int


def find_records(data: bytes, line: int, is_last: bool, form: int, is_in_list: bool) -> Found:
    """As many whole records from the start of `data` as make a piece. They may not be valid."""
    lines = np.empty(min(len(data), pieces.ROWS_PER_PIECE), np.int64)
    out, names = np.empty(2 * len(data) + 1, np.uint8), np.zeros(1 << 16, np.bool_)
    state = np.array([0, line, 0, 0, is_in_list])
    count = _find(np.frombuffer(data, np.uint8), form, int(is_last), out, lines, names, state)
    consumed, next_line, written, depth, is_in_list = state.tolist()
    text = out.data[:written]
    return Found(text, lines[:count], consumed, next_line, is_in_list, depth, int(names.sum()))


@inline
def _past_gap(data: Any, form: Any, state: Any) -> None:
    """Over what stands between records."""
    while state[_CONSUMED] < len(data):
        byte = data[state[_CONSUMED]]
        if form == ITEMS and byte == (_CLOSE_LIST if state[_IS_IN_LIST] else _OPEN_LIST):
            state[_IS_IN_LIST] ^= 1
        elif byte > _SPACE and not (byte == _COMMA and form != LINES):
            return
        state[_CONSUMED] += 1
        state[_NEXT_LINE] += byte == _LF


@kernel
def _find(data: Any, form: int, is_last: int, out: Any, lines: Any, names: Any, state: Any) -> int:
    count, size = 0, len(data)
    _past_gap(data, form, state)
    while state[_CONSUMED] < size and count < len(lines):
        at, put = state[_CONSUMED], state[_WRITTEN]
        depth, breaks, name, is_text, is_escaped, is_whole = 0, 0, u64(0), False, False, False
        while at < size and not is_whole:
            byte = data[u64(at)]
            if (byte == _LF or byte == _CR) and (form == LINES or is_text or not depth):
                is_whole = True
                break
            if is_text:
                is_text, is_escaped = (
                    is_escaped or byte != _QUOTE,
                    byte == _BACKSLASH and not is_escaped,
                )
                name = (name + u64(byte)) * u64(0x9E3779B97F4A7C15)
            elif byte == _QUOTE:
                is_text, name = True, u64(0)
            elif byte == _COLON:
                names[name >> u64(48)] = True
            elif byte == _OPEN or byte == _OPEN_LIST:
                depth += 1
                state[_DEPTH] = max(state[_DEPTH], depth)
            elif (byte == _CLOSE or byte == _CLOSE_LIST) and depth:
                depth -= 1
                is_whole = form != LINES and not depth
            elif (byte == _COMMA or byte == _CLOSE_LIST) and form != LINES and not depth:
                is_whole = at > state[_CONSUMED]
                if is_whole:
                    break
            breaks += byte == _LF
            out[u64(put)] = _SPACE if byte == _LF or byte == _CR else byte
            at, put = at + 1, put + 1
        if not (is_whole or is_last):
            break
        out[put], lines[count], count = _LF, state[_NEXT_LINE], count + 1
        state[_CONSUMED], state[_WRITTEN] = at, put + 1
        state[_NEXT_LINE] += breaks
        _past_gap(data, form, state)
    return count
