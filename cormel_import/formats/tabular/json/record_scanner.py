"""Find the records in JSON text, and sort them into valid objects and malformed records.

A file's *framing* is how its records are set apart.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cormel_import.formats.tabular import chunks
from cormel_import.formats.tabular.json.members import (
    CLOSE_LIST,
    CLOSE_OBJECT,
    COMMA,
    CR,
    LF,
    OPEN_LIST,
    OPEN_OBJECT,
    FieldNames,
    Members,
    name_count,
    new_member_table,
    read_container,
    skip_white_space,
)
from cormel_import.formats.tabular.json.scalars import INVALID
from cormel_import.formats.text.json_numbers import byte_at
from cormel_import.formats.text.json_strings import BACKSLASH, QUOTE, SPACE
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import PADDING, u64

# The framings: a record on each line; records one after another; or the items of a list.
JSON_LINES, CONCATENATED, LIST_ITEMS = range(3)

# The items of the kernel's `state` array: bytes read, the next record's line, the number of
# members, the deepest nesting of a malformed record, and whether the list of records is open.
_CONSUMED, _NEXT_LINE, _MEMBERS, _MAX_DEPTH, _IS_IN_LIST = range(5)
# The columns of the kernel's `records` array: a record's first line, byte range and validity.
_LINE, _START, _END, _IS_VALID = range(4)
_BREAKS_AS_SPACES = bytes.maketrans(b"\r\n", b"  ")


@dataclass(frozen=True)
class ScannedRecords:
    """Holds the records of one chunk, and where the next chunk starts."""

    # The fields of the valid records, and the line on which each of those records starts.
    members: Members
    lines: NDArray[np.int64]
    # The first line and the text of each other record.
    malformed: list[tuple[int, str]]
    bytes_consumed: int
    next_line: int
    is_in_list: bool
    # A record that nests too deeply is malformed, so only the depth of those is measured.
    max_depth: int


def scan_records(
    data: bytes, first_line: int, is_last: bool, framing: int, is_in_list: bool, names: FieldNames
) -> ScannedRecords:
    """Scan as many whole records from the start of `data`, which is padded, as fit in a chunk.

    `is_last` says that `data` reaches the end of the file. `is_in_list` and `names` are from the
    previous scan.
    """
    records = np.empty((min(len(data), chunks.ROWS_PER_CHUNK), _IS_VALID + 1), np.int64)
    table = new_member_table(data)
    state = np.array([0, first_line, 0, 0, is_in_list])
    count = _scan_records(
        np.frombuffer(data, np.uint8),
        framing,
        int(is_last),
        # Several chunks are in memory at once, each as text and in its types.
        chunks.CELLS_PER_CHUNK // 2,
        names.table,
        table,
        records,
        state,
    )
    names.decode_new(data)
    bytes_consumed, next_line, member_count, max_depth, is_in_list = state.tolist()
    records = records[:count]
    is_valid = records[:, _IS_VALID] == 1
    lines = records[:, _LINE][is_valid]
    return ScannedRecords(
        members=Members(data, len(lines), table[:member_count], names.texts.copy()),
        lines=lines,
        malformed=[
            (line, data[start:end].translate(_BREAKS_AS_SPACES).decode(errors="replace"))
            for line, start, end, _ in records[~is_valid].tolist()
        ],
        bytes_consumed=bytes_consumed,
        next_line=next_line,
        is_in_list=is_in_list,
        max_depth=max_depth,
    )


@inline
def _skip_to_next_record(data: Any, size: Any, framing: Any, state: Any) -> None:
    """Advance `state` over white space, commas and the brackets of the list around the records."""
    while state[_CONSUMED] < size:
        byte = data[state[_CONSUMED]]
        if framing == LIST_ITEMS and byte == (CLOSE_LIST if state[_IS_IN_LIST] else OPEN_LIST):
            state[_IS_IN_LIST] ^= 1
        elif byte > SPACE and not (byte == COMMA and framing != JSON_LINES):
            return
        state[_CONSUMED] += 1
        state[_NEXT_LINE] += byte == LF


@inline
def _find_malformed_end(data: Any, start: Any, size: Any, framing: Any, state: Any) -> Any:
    """Return the end of a record by its strings and brackets alone, or INVALID if it has none."""
    depth = 0
    is_in_string = False
    is_escaped = False
    for position in range(start, size):
        byte = data[u64(position)]
        # No valid string has a line break, so one there ends the record as well.
        if (byte == LF or byte == CR) and (framing == JSON_LINES or is_in_string or not depth):
            return position
        if is_in_string:
            is_in_string = is_escaped or byte != QUOTE
            is_escaped = byte == BACKSLASH and not is_escaped
        elif byte == QUOTE:
            is_in_string = True
        elif byte == OPEN_OBJECT or byte == OPEN_LIST:
            depth += 1
            state[_MAX_DEPTH] = max(state[_MAX_DEPTH], depth)
        elif (byte == CLOSE_OBJECT or byte == CLOSE_LIST) and depth:
            depth -= 1
            if framing != JSON_LINES and not depth:
                return position + 1
        elif (byte == COMMA or byte == CLOSE_LIST) and framing != JSON_LINES and not depth:
            # This ends a scalar. A stray bracket is a record by itself, so that the scan moves on.
            return max(position, start + 1)
    return INVALID


@kernel
def _scan_records(
    data: Any,
    framing: int,
    is_last: int,
    max_cells: int,
    names: Any,
    table: Any,
    records: Any,
    state: Any,
) -> int:
    """Fill `names`, `table`, `records` and `state`, and return the number of records."""
    size = len(data) - PADDING
    count = 0
    valid_count = 0
    _skip_to_next_record(data, size, framing, state)
    while (
        state[_CONSUMED] < size
        and count < len(records)
        and valid_count * name_count(names) <= max_cells
    ):
        start = state[_CONSUMED]
        end = INVALID
        member_count = state[_MEMBERS]
        if data[start] == OPEN_OBJECT:
            end, member_count = read_container(
                data, start, framing != JSON_LINES, names, table, member_count, valid_count
            )
        if end != INVALID and framing == JSON_LINES:
            end = skip_white_space(data, end, size, False)
            byte = byte_at(data, end, size)
            if not (byte == LF or byte == CR or (end == size and is_last)):
                end = INVALID

        is_valid = end != INVALID
        if is_valid:
            valid_count += 1
            state[_MEMBERS] = member_count
        else:
            end = _find_malformed_end(data, start, size, framing, state)
            if end == INVALID and not is_last:
                break
            if end == INVALID:
                end = size
        record = records[count]
        record[_LINE] = state[_NEXT_LINE]
        record[_START] = start
        record[_END] = end
        record[_IS_VALID] = is_valid
        count += 1
        if framing != JSON_LINES:
            breaks = 0
            for position in range(start, end):
                breaks += data[u64(position)] == LF
            state[_NEXT_LINE] += breaks
        state[_CONSUMED] = end
        _skip_to_next_record(data, size, framing, state)
    return count
