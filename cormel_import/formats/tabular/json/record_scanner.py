"""Find the records in JSON text, and copy each onto a line of its own for polars to parse.

The scanner follows only strings and brackets, so a record that it finds may still be invalid.
A file's *framing* is how its records are set apart.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cormel_import.formats.tabular import chunks
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import u64

MAX_JSON_DEPTH = 64
# The framings: a record on each line; records one after another; or the items of a list.
JSON_LINES, CONCATENATED, LIST_ITEMS = range(3)

# The items of the kernel's `state` array: bytes read, the next record's line, bytes written, the
# deepest nesting so far, and whether the list around the records is open.
_CONSUMED, _NEXT_LINE, _WRITTEN, _MAX_DEPTH, _IS_IN_LIST = range(5)
_LF, _CR, _SPACE, _QUOTE, _BACKSLASH, _COLON, _COMMA = map(ord, '\n\r "\\:,')
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = map(ord, "[]{}")
# Field names are counted by marking the top bits of their hashes in a table.
_NAME_HASH_BITS = 16
_NAME_HASH_SHIFT = 64 - _NAME_HASH_BITS
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class ScannedRecords:
    """Holds the records of one chunk, and where the next chunk starts."""

    # The records, one on each line, and the line on which each starts in the file.
    text: memoryview
    lines: NDArray[np.int64]
    bytes_consumed: int
    next_line: int
    is_in_list: bool
    max_depth: int
    # An estimate of the number of distinct field names.
    field_name_count: int


def scan_records(
    data: bytes, first_line: int, is_last: bool, framing: int, is_in_list: bool
) -> ScannedRecords:
    """Scan as many whole records from the start of `data` as fit in a chunk.

    `is_last` says that `data` reaches the end of the file. `is_in_list` is from the previous scan.
    """
    lines = np.empty(min(len(data), chunks.ROWS_PER_CHUNK), np.int64)
    out = np.empty(2 * len(data) + 1, np.uint8)
    seen_names = np.zeros(1 << _NAME_HASH_BITS, np.bool_)
    state = np.array([0, first_line, 0, 0, is_in_list])
    count = _scan_records(
        np.frombuffer(data, np.uint8), framing, int(is_last), out, lines, seen_names, state
    )
    bytes_consumed, next_line, bytes_written, max_depth, is_in_list = state.tolist()
    return ScannedRecords(
        text=out.data[:bytes_written],
        lines=lines[:count],
        bytes_consumed=bytes_consumed,
        next_line=next_line,
        is_in_list=is_in_list,
        max_depth=max_depth,
        field_name_count=int(seen_names.sum()),
    )


@inline
def _skip_to_next_record(data: Any, framing: Any, state: Any) -> None:
    """Advance `state` over white space, commas and the brackets of the list around the records."""
    while state[_CONSUMED] < len(data):
        byte = data[state[_CONSUMED]]
        if framing == LIST_ITEMS and byte == (_CLOSE_LIST if state[_IS_IN_LIST] else _OPEN_LIST):
            state[_IS_IN_LIST] ^= 1
        elif byte > _SPACE and not (byte == _COMMA and framing != JSON_LINES):
            return
        state[_CONSUMED] += 1
        state[_NEXT_LINE] += byte == _LF


@kernel
def _scan_records(
    data: Any, framing: int, is_last: int, out: Any, lines: Any, seen_names: Any, state: Any
) -> int:
    """Fill `out`, `lines`, `seen_names` and `state`, and return the number of records."""
    count = 0
    size = len(data)
    _skip_to_next_record(data, framing, state)
    while state[_CONSUMED] < size and count < len(lines):
        position = state[_CONSUMED]
        out_position = state[_WRITTEN]
        depth = 0
        breaks = 0
        # The hash of the latest string, which is a field name if a colon follows.
        string_hash = u64(0)
        is_in_string = False
        is_escaped = False
        is_complete = False
        while position < size and not is_complete:
            byte = data[u64(position)]
            # No valid string has a line break, so one there ends the record as well.
            if (byte == _LF or byte == _CR) and (
                framing == JSON_LINES or is_in_string or not depth
            ):
                is_complete = True
                break
            if is_in_string:
                is_in_string = is_escaped or byte != _QUOTE
                is_escaped = byte == _BACKSLASH and not is_escaped
                string_hash = (string_hash + u64(byte)) * u64(_HASH_MULTIPLIER)
            elif byte == _QUOTE:
                is_in_string = True
                string_hash = u64(0)
            elif byte == _COLON:
                seen_names[string_hash >> u64(_NAME_HASH_SHIFT)] = True
            elif byte == _OPEN_OBJECT or byte == _OPEN_LIST:
                depth += 1
                state[_MAX_DEPTH] = max(state[_MAX_DEPTH], depth)
            elif (byte == _CLOSE_OBJECT or byte == _CLOSE_LIST) and depth:
                depth -= 1
                is_complete = framing != JSON_LINES and not depth
            elif (byte == _COMMA or byte == _CLOSE_LIST) and framing != JSON_LINES and not depth:
                # This ends a scalar. A stray bracket is copied instead, so that the scan moves on.
                is_complete = position > state[_CONSUMED]
                if is_complete:
                    break
            breaks += byte == _LF
            out[u64(out_position)] = _SPACE if byte == _LF or byte == _CR else byte
            position += 1
            out_position += 1
        if not (is_complete or is_last):
            break
        out[out_position] = _LF
        lines[count] = state[_NEXT_LINE]
        count += 1
        state[_CONSUMED] = position
        state[_WRITTEN] = out_position + 1
        state[_NEXT_LINE] += breaks
        _skip_to_next_record(data, framing, state)
    return count
