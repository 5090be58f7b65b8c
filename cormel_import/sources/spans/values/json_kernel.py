"""Parse JSON into the nodes of a `ValueTree`, in one pass.

The children of a list or an object must be consecutive nodes. So they wait as *pending* nodes until
it closes, and are then moved to the tree together. Before them goes one more node, whose payload is
the slice of the text that the list or the object was parsed from.

The kernel also reads a table's *cells*. Those may have strings in single quotes, as ClickHouse and
pandas write them, and NaN and Infinity, as Python does.
"""

from typing import Any

import numpy as np

from cormel_import.formats.otlp.json_tokens import (
    copy_text,
    skip_number,
    skip_space,
)
from cormel_import.formats.text.json_strings import FALSE_WORD, NULL_WORD, TRUE_WORD
from cormel_import.formats.text.utf8 import is_utf8
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import read_word, u64
from cormel_import.sources.spans.values.tree import (
    ABSENT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    LIST,
    NULL,
    OBJECT,
    OTHER,
    TEXT,
)

# This byte follows each cell. No text in UTF-8 has it.
CELL_END = 0xFF
# The kernel's state: its position in the text, the sizes of the tree's buffer and nodes, and the
# number of whole values that it has read.
POSITION, BUFFER_SIZE, NODE_COUNT, VALUE_COUNT = range(4)
# The kernel's faults.
INVALID, FULL = range(1, 3)

# The columns of `pending`. The payload of an open list or object is where its text starts.
_KIND, _NAME, _PAYLOAD = range(3)
_NAN_WORD = u64(int.from_bytes(b"NaN", "little"))
_INFINITY_WORD = u64(int.from_bytes(b"Infinity", "little"))
# What each byte stands for after a backslash, within single quotes.
_UNESCAPED = np.arange(256, dtype=np.uint8)
_UNESCAPED[list(b"nrtbf0")] = list(b"\n\r\t\b\f\0")
_IS_PUNCTUATION = np.zeros(256, np.uint8)
_IS_PUNCTUATION[list(b"[]{}, ")] = 1


@inline
def _starts_with_single_quote(text: Any, position: Any) -> Any:
    while _IS_PUNCTUATION[text[u64(position)]]:
        position += 1
    return text[u64(position)] == ord("'")


@inline
def _read_string(text: Any, position: Any, allows_single: Any, data: Any, size: Any) -> Any:
    """Copy a string to `data` at `size`. Return its end in the text, and in `data` or else -1."""
    if text[u64(position)] == ord('"'):
        position, end, is_ascii = copy_text(text, position + 1, data, size)
        return position, end if is_ascii or is_utf8(data, size, end) else -1
    if not allows_single or text[u64(position)] != ord("'"):
        return position, -1
    position += 1
    while text[u64(position)] != ord("'"):
        byte = text[u64(position)]
        is_escape = byte == ord("\\") and text[u64(position + 1)] != ord("\n")
        if is_escape:
            position += 1
            byte = _UNESCAPED[text[u64(position)]]
        if byte == CELL_END:
            return position, -1
        data[u64(size)] = byte
        size += 1
        position += 1
    return position + 1, size


@inline
def _read_number(text: Any, start: Any, data: Any, size: Any) -> Any:
    """Return a number's kind or else ABSENT, its payload, and its end in the text and in `data`.

    A double, or an integer that is too large, is copied to `data` for the caller to parse.
    """
    is_negative = text[u64(start)] == ord("-")
    first_digit = start + is_negative
    end, is_number = skip_number(text, start)
    kind = INTEGER
    magnitude = u64(0)
    for i in range(first_digit, end):
        digit = u64(text[u64(i)]) - u64(ord("0"))
        kind = DOUBLE if digit > u64(9) else kind
        magnitude = magnitude * u64(10) + digit
    if not is_number:
        kind = DOUBLE
        if read_word(text, first_digit, 8) == _INFINITY_WORD:
            end = first_digit + 8
        elif read_word(text, start, 3) == _NAN_WORD:
            end = start + 3
        else:
            return ABSENT, 0, end, size
    if kind == INTEGER:
        if end - first_digit < 20 and magnitude < u64(1 << 63) + u64(is_negative):
            return INTEGER, np.int64(u64(0) - magnitude if is_negative else magnitude), end, size
        kind = OTHER
    for i in range(end - start):
        data[u64(size + i)] = text[u64(start + i)]
    return kind, size << 32 | end - start, end, size + end - start


@inline
def _read_scalar(text: Any, position: Any, allows_single: Any, data: Any, size: Any) -> Any:
    """Return a scalar's kind or else ABSENT, its payload, and its end in the text and in `data`."""
    if text[u64(position)] == ord('"') or text[u64(position)] == ord("'"):
        position, end = _read_string(text, position, allows_single, data, size)
        return TEXT if end >= 0 else ABSENT, size << 32 | end - size, position, end
    if read_word(text, position, 4) == NULL_WORD:
        return NULL, 0, position + 4, size
    if read_word(text, position, 4) == TRUE_WORD:
        return BOOLEAN, 1, position + 4, size
    if read_word(text, position, 5) == FALSE_WORD:
        return BOOLEAN, 0, position + 5, size
    return _read_number(text, position, data, size)


@inline
def _move_pending(
    pending: Any, first: Any, stop: Any, kinds: Any, names: Any, payloads: Any, node: Any
) -> None:
    for i in range(stop - first):
        kinds[u64(node + i)] = pending[u64(first + i), _KIND]
        names[u64(node + i)] = pending[u64(first + i), _NAME]
        payloads[u64(node + i)] = pending[u64(first + i), _PAYLOAD]


@kernel
def parse_values(
    text: Any,
    stop: int,
    are_cells: int,
    data: Any,
    kinds: Any,
    names: Any,
    payloads: Any,
    pending: Any,
    stack: Any,
    state: Any,
) -> int:
    """Parse the values that start before `stop`, and return a fault or 0.

    The values become the tree's last nodes. Unless they are cells, commas may come between them,
    and a closing bracket ends them. `stack` has the pending row of each open list or object.

    Each iteration reads a scalar or an opening bracket, any closing brackets, and the next name.
    """
    position = state[POSITION]
    size = state[BUFFER_SIZE]
    node_count = state[NODE_COUNT]
    pending_count = 0
    depth = 0
    name = 0
    allows_single = False
    while True:
        if not depth:
            allows_single = are_cells != 0 and _starts_with_single_quote(text, position)
            position = skip_space(text, position)
            if position >= stop or (not are_cells and text[u64(position)] == ord("]")):
                break
        # Each pending node and each open container will take one node of the tree.
        if pending_count == len(pending) or node_count + pending_count + depth + 2 > len(kinds):
            return FULL
        row = u64(pending_count)
        pending_count += 1
        pending[row, _NAME] = name
        has_just_opened = text[u64(position)] == ord("[") or text[u64(position)] == ord("{")
        if has_just_opened:
            if depth == len(stack):
                return INVALID
            pending[row, _KIND] = LIST if text[u64(position)] == ord("[") else OBJECT
            pending[row, _PAYLOAD] = position
            stack[u64(depth)] = row
            depth += 1
            position += 1
        else:
            kind, payload, position, size = _read_scalar(text, position, allows_single, data, size)
            if kind == ABSENT:
                return INVALID
            pending[row, _KIND] = kind
            pending[row, _PAYLOAD] = payload
        position = skip_space(text, position)
        is_in_list = True
        while depth:
            parent = stack[u64(depth - 1)]
            is_in_list = pending[u64(parent), _KIND] == LIST
            if text[u64(position)] != (ord("]") if is_in_list else ord("}")):
                break
            start = pending[u64(parent), _PAYLOAD]
            child_count = pending_count - parent - 1
            kinds[u64(node_count)] = NULL
            payloads[u64(node_count)] = start << 32 | position + 1 - start
            node_count += 1
            _move_pending(pending, parent + 1, pending_count, kinds, names, payloads, node_count)
            pending[u64(parent), _PAYLOAD] = node_count << 32 | child_count
            node_count += child_count
            pending_count = parent + 1
            depth -= 1
            has_just_opened = False
            position = skip_space(text, position + 1)
        name = 0
        if not depth:
            if are_cells and text[u64(position)] != CELL_END:
                return INVALID
            position += are_cells != 0 or text[u64(position)] == ord(",")
            state[VALUE_COUNT] = pending_count
            continue
        if not has_just_opened:
            if text[u64(position)] != ord(","):
                return INVALID
            position = skip_space(text, position + 1)
        if not is_in_list:
            position, end = _read_string(text, position, allows_single, data, size)
            position = skip_space(text, position)
            if end < 0 or text[u64(position)] != ord(":"):
                return INVALID
            name = size << 32 | end - size
            size = end
            position = skip_space(text, position + 1)
    _move_pending(pending, 0, pending_count, kinds, names, payloads, node_count)
    state[POSITION] = position
    state[BUFFER_SIZE] = size
    state[NODE_COUNT] = node_count + pending_count
    return 0
