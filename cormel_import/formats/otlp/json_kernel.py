"""Transcode JSON to protobuf in one pass, guided by the field table from `json_fields`.

A protobuf message follows its length, which is unknown until the message ends. So one byte is
reserved for the length, and the content is moved up in the rare case that it needs more.

A string or a number is first copied to `out` as text, after that one byte, and is then converted in
place. Throughout, `row` is the current field's row in the table.
"""

from typing import Any

from cormel_import.formats.otlp.json_fields import (
    GROUP_END,
    GROUP_START,
    HASH,
    IS_REPEATED,
    NAME_FLAGS,
    SKIPPED,
    TAG,
    TYPE,
    WRAPPER,
)
from cormel_import.formats.otlp.json_tokens import (
    copy_text,
    decode_base64,
    decode_id,
    hash_name,
    parse_integer,
    skip_number,
    skip_space,
)
from cormel_import.formats.otlp.wire_writer import write_varint
from cormel_import.formats.text.json_strings import FALSE_WORD, NULL_WORD, TRUE_WORD
from cormel_import.formats.text.utf8 import is_utf8
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import read_word, u64, write_word

# The values of `FieldType`, as plain integers.
_MESSAGE, _TEXT, _BYTES, _TRACE_ID, _SPAN_ID, _TIME, _DOUBLE, _FLAGS = range(8)
_INTEGER, _COUNT, _BOOLEAN, _ENUM = range(8, 12)
# The columns of the stack, which has a row for each open object or list: its row in the field
# table, whether it is a list, the position of its length byte or 0, and the doubles before it.
_ROW, _IS_LIST, _LENGTH_AT, _DOUBLES_BEFORE = range(4)
# The kernel's final state: where it stopped, how many top-level values and doubles it saw, the
# row of the current field, and where the current top-level value starts.
POSITION, VALUE_COUNT, DOUBLE_COUNT, FIELD_ROW, VALUE_START = range(5)
# The kernel's faults.
INVALID, MISTYPED, TOO_DEEP, NOT_UTF8 = range(1, 5)


@inline
def _write_length(out: Any, position: Any, end: Any) -> Any:
    """Fill in the length byte at `position`, and return how far the content had to move for it."""
    size = end - position - 1
    extra_bytes = (size >= 1 << 7) + (size >= 1 << 14) + (size >= 1 << 21) + (size >= 1 << 28)
    if extra_bytes:
        first_word = read_word(out, position + 1, 8)
        for i in range(end - 8, position + 1, -8):
            write_word(out, i + extra_bytes, read_word(out, i, 8))
        write_word(out, position + 1 + extra_bytes, first_word)
    write_varint(out, position, u64(size))
    return extra_bytes


@inline
def _find_name(table: Any, row: Any, out: Any, position: Any, end: Any) -> Any:
    """Return the row, in the group of `row`'s type, whose name is this text, or else 0."""
    wanted = hash_name(out, position, end)
    for candidate in range(table[u64(row), GROUP_START], table[u64(row), GROUP_END]):
        if table[u64(candidate), HASH] == wanted:
            return candidate
    return 0


@inline
def _convert_string(field_type: Any, out: Any, out_position: Any, end: Any) -> Any:
    """Convert the text after `out_position` to a string, bytes or an id. Return its end, or -1."""
    if field_type == _BYTES:
        end = decode_base64(out, out_position + 1, end)
    elif field_type != _TEXT:
        end = decode_id(out, out_position + 1, end, 16 if field_type == _TRACE_ID else 8)
    return end + _write_length(out, out_position, end) if end >= 0 else -1


@inline
def _convert_number(table: Any, row: Any, out: Any, out_position: Any, end: Any) -> Any:
    """Convert the text after `out_position` to an integer or an enum. Return its end, or -1."""
    field_type = table[u64(row), TYPE]
    is_negative = out[u64(out_position + 1)] == ord("-")
    out[u64(end)] = 0
    stop, is_number = skip_number(out, out_position + 1)
    if not is_number or stop < end:
        name_row = _find_name(table, row, out, out_position + 1, end) if field_type == _ENUM else 0
        return write_varint(out, out_position, u64(table[u64(name_row), TAG])) if name_row else -1
    is_integer, value = parse_integer(out, out_position + 1, end)
    if not is_integer or value >= u64(1 << 63) + u64(is_negative):
        return -1
    if is_negative and field_type != _INTEGER:
        return -1
    if field_type == _TIME or field_type == _FLAGS:
        write_word(out, out_position, value)
        return out_position + (8 if field_type == _TIME else 4)
    return write_varint(out, out_position, u64(0) - value if is_negative else value)


@inline
def _transcode_scalar(
    data: Any, position: Any, table: Any, row: Any, out: Any, field_start: Any
) -> Any:
    """Transcode a string, number, boolean or null.

    Return a fault or 0, and where the value ends in `data` and in `out`. For a double, only its
    space is reserved: the caller parses it.
    """
    field_type = table[u64(row), TYPE]
    value_start = position
    out_position = write_varint(out, field_start, u64(table[u64(row), TAG]))
    is_text = data[u64(position)] == ord('"')
    is_true = read_word(data, position, 4) == TRUE_WORD
    is_false = read_word(data, position, 5) == FALSE_WORD
    if is_text:
        position, end, is_ascii = copy_text(data, position + 1, out, out_position + 1)
        if end < 0 or not (is_ascii or is_utf8(out, out_position + 1, end)):
            return INVALID if end < 0 else NOT_UTF8, position, out_position
    elif read_word(data, position, 4) == NULL_WORD:
        return 0, position + 4, field_start
    elif is_true or is_false:
        position = position + 4 + is_false
        end = out_position + 1
    else:
        position, is_number = skip_number(data, position)
        if not is_number:
            return INVALID, position, out_position
        end = out_position + 1 + position - value_start
        for i in range(position - value_start):
            out[u64(out_position + 1 + i)] = data[u64(value_start + i)]
    if field_type >= SKIPPED:
        return 0, position, field_start
    if field_type == _MESSAGE or (field_type == _BOOLEAN) != (is_true or is_false):
        end = -1
    elif field_type == _BOOLEAN:
        out[u64(out_position)] = is_true
    elif field_type == _DOUBLE:
        end = out_position + 8
    elif field_type <= _SPAN_ID:
        end = _convert_string(field_type, out, out_position, end) if is_text else -1
    else:
        end = _convert_number(table, row, out, out_position, end)
    return (0, position, end) if end >= 0 else (MISTYPED, value_start, out_position)


@inline
def _read_member_name(
    data: Any, position: Any, table: Any, row: Any, out: Any, out_position: Any
) -> Any:
    """Read a member's name and colon. Return a fault or 0, their end, and the name's row."""
    if data[u64(position)] != ord('"'):
        return INVALID, position, 0
    position, end, is_ascii = copy_text(data, position + 1, out, out_position)
    if end < 0 or not (is_ascii or is_utf8(out, out_position, end)):
        return INVALID if end < 0 else NOT_UTF8, position, 0
    position = skip_space(data, position)
    if data[u64(position)] != ord(":"):
        return INVALID, position, 0
    value_start = skip_space(data, position + 1)
    name_row = _find_name(table, row, out, out_position, end) if row else 0
    return 0, value_start, name_row


@kernel
def transcode_values(
    data: Any,
    size: int,
    table: Any,
    root: int,
    out: Any,
    stack: Any,
    values: Any,
    doubles: Any,
    state: Any,
) -> int:
    """Transcode all the JSON values in `data` to `out`, and return a fault or 0.

    `values` receives, for each top-level value, its start and end in `data`, its flags, and its end
    in `out`. `doubles` receives, for each double, its position in `out` and the start and end of
    its text. Rows beyond the capacity of either are only counted.

    Each iteration reads a scalar or an opening bracket, any closing brackets, and the next name.
    """
    position = skip_space(data, 0)
    out_position = 0
    depth = 0
    row = root
    fault = 0
    top_level_start = position
    flags = 0
    value_count = 0
    double_count = 0
    while not fault and (depth or position < size):
        field_type = table[u64(row), TYPE]
        is_list = data[u64(position)] == ord("[")
        has_just_opened = is_list or data[u64(position)] == ord("{")
        if has_just_opened:
            # Open an object or a list.
            expects_list = table[u64(row), IS_REPEATED] and not stack[u64(depth - 1), _IS_LIST]
            if field_type == WRAPPER and is_list:
                row = 0
            elif field_type < SKIPPED and (field_type != _MESSAGE or is_list != bool(expects_list)):
                fault = MISTYPED
            if fault or depth == len(stack):
                fault = fault or TOO_DEEP
                break
            level = u64(depth)
            depth += 1
            position += 1
            stack[level, _ROW] = row
            stack[level, _IS_LIST] = is_list
            stack[level, _LENGTH_AT] = 0
            if field_type == _MESSAGE and not is_list:
                out_position = write_varint(out, out_position, u64(table[u64(row), TAG])) + 1
                stack[level, _LENGTH_AT] = out_position - 1
                stack[level, _DOUBLES_BEFORE] = double_count
        else:
            scalar_start = position
            field_start = out_position
            fault, position, out_position = _transcode_scalar(
                data, position, table, row, out, out_position
            )
            if fault or not depth:
                if not fault:
                    # A scalar is not allowed at the top level.
                    fault = INVALID
                    position = scalar_start
                break
            if field_type == _DOUBLE and out_position > field_start:
                if double_count < len(doubles):
                    doubles[double_count, 0] = out_position - 8
                    doubles[double_count, 1] = scalar_start
                    doubles[double_count, 2] = position
                double_count += 1
        end = position
        position = skip_space(data, position)
        # Close every object and list that ends here.
        while depth and data[u64(position)] == (
            ord("]") if stack[u64(depth - 1), _IS_LIST] else ord("}")
        ):
            end = position + 1
            position = skip_space(data, position + 1)
            depth -= 1
            has_just_opened = False
            length_at = stack[u64(depth), _LENGTH_AT]
            moved = _write_length(out, length_at, out_position) if length_at else 0
            if moved:
                out_position += moved
                for i in range(stack[u64(depth), _DOUBLES_BEFORE], min(double_count, len(doubles))):
                    doubles[i, 0] += moved
        if not depth:
            # A top-level value is complete.
            if value_count < len(values):
                values[value_count, 0] = top_level_start
                values[value_count, 1] = end
                values[value_count, 2] = flags
                values[value_count, 3] = out_position
            top_level_start = position
            flags = 0
            value_count += 1
            row = root
            continue
        # Move on to the next item or member.
        if not has_just_opened:
            if data[u64(position)] != ord(","):
                fault = INVALID
                break
            position = skip_space(data, position + 1)
        row = stack[u64(depth - 1), _ROW]
        if not stack[u64(depth - 1), _IS_LIST]:
            fault, position, row = _read_member_name(data, position, table, row, out, out_position)
            flags |= table[u64(row), NAME_FLAGS]
    state[POSITION] = position
    state[VALUE_COUNT] = value_count
    state[DOUBLE_COUNT] = double_count
    state[FIELD_ROW] = row
    state[VALUE_START] = top_level_start
    return fault
