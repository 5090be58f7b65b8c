"""Run a compiled schema (see `program`) over decompressed Avro blocks.

This is an interpreter, compiled to machine code, with an explicit stack in place of recursion.
Every length and count is checked against the end of its block before it is used.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from cormel_import.formats.avro.program import DEPTH, PARENT, ROOT, Op
from cormel_import.formats.avro.schema import MAX_SCHEMA_DEPTH
from cormel_import.formats.text.utf8 import is_utf8
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import read_half_word, read_word, u64

MAX_DEPTH = 5_000
# Extra depth, for the non-recursive records within the deepest record of a recursive type.
_LEAF_DEPTH = MAX_SCHEMA_DEPTH
MAX_VALUE_BYTES = 1 << 20

# The columns of `blocks`: a block's range in the data, and its number of records.
START, END, COUNT = range(3)
# The columns of `tables`: a table's first cell, cells per row, rows allocated, and rows seen.
BASE, WIDTH, CAPACITY, ROWS = range(4)


class Fault(IntEnum):
    """Names the reason why decoding stopped. `decoder` has the message for each."""

    OVERRUN = 1
    NUMBER = 2
    BRANCH = 3
    UTF8 = 4
    LEFTOVER = 5
    TOO_DEEP = 6
    TOO_LONG = 7


@inline
def _encode_fault(fault: Fault, record_or_block: Any) -> Any:
    return record_or_block << 8 | fault.value


@inline
def _read_long(data: Any, position: Any, end: Any) -> Any:
    """Return a zigzag varint and the position after it, which is past `end` if it is malformed."""
    if position < end and data[u64(position)] < 0x80:
        small = np.int64(data[u64(position)])
        return (small >> 1) ^ -(small & 1), position + 1
    value = u64(0)
    shift = u64(0)
    while position < end and shift < u64(70):
        byte = u64(data[u64(position)])
        position += 1
        value |= (byte & u64(0x7F)) << shift
        if byte < u64(0x80):
            if shift == u64(63) and byte > u64(1):
                break
            return np.int64(value >> u64(1)) ^ -np.int64(value & u64(1)), position
        shift += u64(7)
    return np.int64(0), end + 1


@kernel
def run(
    code: Any,
    data: Any,
    blocks: Any,
    tables: Any,
    cells: Any,
    present: Any,
    stack: Any,
    record_starts: Any,
) -> Any:
    """Decode every block. Return 0, or a fault in the low byte with its record or block above.

    A cell holds an integer, a float's bits, or text as (offset << 32 | length) into `data`.
    `present` marks the cells that are not null. Rows past a table's capacity are counted, but all
    land in one spare row, so that the caller can run again with enough space. `record_starts`
    receives where each record begins in `data`.

    `pc` is the index of the next instruction, and `base` is the first cell of the current row. The
    stack holds the caller's (pc, base, row) for each open record, and the number of items left in
    the current block of each open array or map.
    """
    record = 0
    for block in range(len(blocks)):
        position = blocks[block, START]
        end = blocks[block, END]
        for _ in range(blocks[block, COUNT]):
            record_starts[record] = position
            pc = 0
            stack_top = 0
            base = 0
            row = -1
            depth = 0
            while True:
                op = code[u64(pc), 0]
                cell = code[u64(pc), 1]
                argument = code[u64(pc), 2]
                null_branch = code[u64(pc), 3]
                pc += 1
                if op <= Op.ENUM:
                    # A scalar. If it is nullable, its union's branch comes first: most often the
                    # non-null one, whose zigzag byte is 2 for branch 1 and 0 for branch 0.
                    if (
                        null_branch >= 0
                        and position < end
                        and data[u64(position)] == 2 - 2 * null_branch
                    ):
                        position += 1
                    elif null_branch >= 0:
                        branch, position = _read_long(data, position, end)
                        if position > end:
                            return _encode_fault(Fault.OVERRUN, record)
                        if branch == null_branch:
                            continue
                        if branch != 1 - null_branch:
                            return _encode_fault(Fault.BRANCH, record)
                    if op == Op.FLOAT:
                        if position + 4 > end:
                            return _encode_fault(Fault.OVERRUN, record)
                        value = np.int64(read_half_word(data, position))
                        position += 4
                    elif op == Op.DOUBLE:
                        if position + 8 > end:
                            return _encode_fault(Fault.OVERRUN, record)
                        value = np.int64(read_word(data, position, 8))
                        position += 8
                    elif op == Op.BOOLEAN:
                        if position >= end:
                            return _encode_fault(Fault.OVERRUN, record)
                        value = np.int64(data[position])
                        position += 1
                        if value > 1:
                            return _encode_fault(Fault.NUMBER, record)
                    else:
                        value = argument
                        if op != Op.FIXED:
                            value, position = _read_long(data, position, end)
                            if position > end:
                                return _encode_fault(Fault.OVERRUN, record)
                        if op == Op.INT:
                            if not -(1 << 31) <= value < 1 << 31:
                                return _encode_fault(Fault.NUMBER, record)
                        elif op == Op.ENUM:
                            if not 0 <= value < argument:
                                return _encode_fault(Fault.BRANCH, record)
                            value = code[pc + value, 2]
                            pc += argument
                        elif op != Op.LONG:
                            # A string, bytes or fixed, whose length is in `value`.
                            if not 0 <= value <= end - position:
                                return _encode_fault(Fault.OVERRUN, record)
                            if cell >= 0:
                                if value > MAX_VALUE_BYTES:
                                    return _encode_fault(Fault.TOO_LONG, record)
                                if op == Op.STRING and not is_utf8(
                                    data, position, position + value
                                ):
                                    return _encode_fault(Fault.UTF8, record)
                            length = value
                            value = position << 32 | length
                            position += length
                    if cell >= 0:
                        cells[u64(base + cell)] = value
                        present[u64(base + cell)] = 1
                elif op == Op.JUMP:
                    pc = argument
                elif op == Op.UNION:
                    branch, position = _read_long(data, position, end)
                    if position > end:
                        return _encode_fault(Fault.OVERRUN, record)
                    if not 0 <= branch < argument:
                        return _encode_fault(Fault.BRANCH, record)
                    pc = code[u64(pc + branch), 2]
                elif op == Op.NEXT:
                    items_left = stack[u64(stack_top - 1)]
                    if items_left == 0:
                        items_left, position = _read_long(data, position, end)
                        # A negative count is followed by the block's size in bytes.
                        if items_left < 0:
                            items_left = -items_left
                            position = _read_long(data, position, end)[1]
                        # An item takes at least a byte; the lowest long is its own negation.
                        if not 0 <= items_left <= end - position:
                            return _encode_fault(Fault.OVERRUN, record)
                    if items_left == 0:
                        stack_top -= 1
                        pc = argument
                    else:
                        stack[u64(stack_top - 1)] = items_left - 1
                elif op == Op.CALL:
                    if depth > MAX_DEPTH + _LEAF_DEPTH or stack_top + 3 > len(stack):
                        return _encode_fault(Fault.TOO_DEEP, record)
                    stack[u64(stack_top)] = pc
                    stack[u64(stack_top + 1)] = base
                    stack[u64(stack_top + 2)] = row
                    stack_top += 3
                    if cell >= 0:
                        table = u64(cell)
                        parent = row
                        row = tables[table, ROWS]
                        tables[table, ROWS] = row + 1
                        slot = min(row, tables[table, CAPACITY])
                        base = tables[table, BASE] + slot * tables[table, WIDTH]
                        cells[u64(base + PARENT)] = parent
                        cells[u64(base + ROOT)] = record
                        cells[u64(base + DEPTH)] = depth
                    depth += 1
                    pc = argument
                elif op == Op.RETURN:
                    stack_top -= 3
                    depth -= 1
                    pc = stack[u64(stack_top)]
                    base = stack[u64(stack_top + 1)]
                    row = stack[u64(stack_top + 2)]
                elif op == Op.ITEMS:
                    if stack_top >= len(stack):
                        return _encode_fault(Fault.TOO_DEEP, record)
                    stack[u64(stack_top)] = 0
                    stack_top += 1
                elif op == Op.EMPTY_ITEMS:
                    items_left, position = _read_long(data, position, end)
                    if items_left < 0:
                        position = _read_long(data, position, end)[1]
                    if position > end:
                        return _encode_fault(Fault.OVERRUN, record)
                    if items_left != 0:
                        pc -= 1
                elif op == Op.MARK:
                    cells[u64(base + cell)] = position
                elif op == Op.CAPTURE:
                    start = cells[u64(base + cell)]
                    if position - start > MAX_VALUE_BYTES:
                        return _encode_fault(Fault.TOO_LONG, record)
                    cells[u64(base + cell)] = start << 32 | position - start
                    present[u64(base + cell)] = 1
                else:  # Op.STOP
                    break
            record += 1
        if position != end:
            return _encode_fault(Fault.LEFTOVER, block)
    return 0
