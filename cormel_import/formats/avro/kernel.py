"""The compiled interpreter that runs a schema's program over inflated blocks.

Every length and count is checked against the end of its block before it is used.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from cormel_import.formats.avro.program import DEPTH, PARENT, ROOT, Op
from cormel_import.formats.avro.schema import MAX_SCHEMA_DEPTH
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import half_word, u64, word

MAX_DEPTH = 5_000
# Room for the records that the deepest one of a recursive type holds.
_LEAF_DEPTH = MAX_SCHEMA_DEPTH
MAX_VALUE_BYTES = 1 << 20

# The columns of `blocks`, and those of `tables`.
START, END, COUNT = range(3)
BASE, WIDTH, CAPACITY, ROWS = range(4)


class Fault(IntEnum):
    OVERRUN = 1
    NUMBER = 2
    BRANCH = 3
    UTF8 = 4
    LEFTOVER = 5
    TOO_DEEP = 6
    TOO_LONG = 7


@inline
def _fault(fault: Fault, where: Any) -> Any:
    return where << 8 | fault.value


@inline
def _varint(data: Any, at: Any, end: Any) -> Any:
    """The number at `at` and the position after it, which is past `end` if it is malformed."""
    if at < end and data[u64(at)] < 0x80:
        small = np.int64(data[u64(at)])
        return (small >> 1) ^ -(small & 1), at + 1
    value, shift = u64(0), u64(0)
    while at < end and shift < u64(70):
        byte = u64(data[u64(at)])
        at += 1
        value |= (byte & u64(0x7F)) << shift
        if byte < u64(0x80):
            if shift == u64(63) and byte > u64(1):
                break
            return np.int64(value >> u64(1)) ^ -np.int64(value & u64(1)), at
        shift += u64(7)
    return np.int64(0), end + 1


@inline
def _is_utf8(data: Any, at: Any, end: Any) -> Any:
    while word(data, at, end - at) & u64(0x8080808080808080) == u64(0):
        at += 8
        if at >= end:
            return True
    while at < end:
        lead = np.int64(data[at])
        at += 1
        if lead < 0x80:
            continue
        more = 1 if lead < 0xE0 else 2 if lead < 0xF0 else 3
        if lead < 0xC2 or lead > 0xF4 or at + more > end:
            return False
        point = lead & (0x3F >> more)
        for _ in range(more):
            if data[at] & 0xC0 != 0x80:
                return False
            point = point << 6 | data[at] & 0x3F
            at += 1
        overlong = point < (0x80 if more == 1 else 0x800 if more == 2 else 0x10000)
        if overlong or point > 0x10FFFF or 0xD800 <= point <= 0xDFFF:
            return False
    return True


@kernel
def run(
    code: Any,
    data: Any,
    blocks: Any,
    tables: Any,
    cells: Any,
    present: Any,
    stack: Any,
    starts: Any,
) -> Any:
    """Decode every block. Return 0, or a fault in the low byte and its record or block above.

    A cell holds an integer, a float's bits, or text as (offset << 32 | length) into `data`.
    Rows past a table's capacity are counted but all land in one spare row, so that the caller can
    run again with enough room. `starts` receives where each record begins in `data`.
    """
    record = 0
    for block in range(len(blocks)):
        at, end = blocks[block, START], blocks[block, END]
        for _ in range(blocks[block, COUNT]):
            starts[record] = at
            pc, top, base, row, depth = 0, 0, 0, -1, 0
            while True:
                op, cell = code[u64(pc), 0], code[u64(pc), 1]
                argument, null_branch = code[u64(pc), 2], code[u64(pc), 3]
                pc += 1
                if op <= Op.ENUM:
                    if null_branch >= 0 and at < end and data[u64(at)] == 2 - 2 * null_branch:
                        at += 1
                    elif null_branch >= 0:
                        branch, at = _varint(data, at, end)
                        if at > end:
                            return _fault(Fault.OVERRUN, record)
                        if branch == null_branch:
                            continue
                        if branch != 1 - null_branch:
                            return _fault(Fault.BRANCH, record)
                    if op == Op.FLOAT:
                        if at + 4 > end:
                            return _fault(Fault.OVERRUN, record)
                        value = np.int64(half_word(data, at))
                        at += 4
                    elif op == Op.DOUBLE:
                        if at + 8 > end:
                            return _fault(Fault.OVERRUN, record)
                        value = np.int64(word(data, at, 8))
                        at += 8
                    elif op == Op.BOOLEAN:
                        if at >= end:
                            return _fault(Fault.OVERRUN, record)
                        value = np.int64(data[at])
                        at += 1
                        if value > 1:
                            return _fault(Fault.NUMBER, record)
                    else:
                        value = argument
                        if op != Op.FIXED:
                            value, at = _varint(data, at, end)
                            if at > end:
                                return _fault(Fault.OVERRUN, record)
                        if op == Op.INT:
                            if not -(1 << 31) <= value < 1 << 31:
                                return _fault(Fault.NUMBER, record)
                        elif op == Op.ENUM:
                            if not 0 <= value < argument:
                                return _fault(Fault.BRANCH, record)
                            value = code[pc + value, 2]
                            pc += argument
                        elif op != Op.LONG:
                            if not 0 <= value <= end - at:
                                return _fault(Fault.OVERRUN, record)
                            if cell >= 0:
                                if value > MAX_VALUE_BYTES:
                                    return _fault(Fault.TOO_LONG, record)
                                if op == Op.STRING and not _is_utf8(data, at, at + value):
                                    return _fault(Fault.UTF8, record)
                            value, at = at << 32 | value, at + value
                    if cell >= 0:
                        cells[u64(base + cell)] = value
                        present[u64(base + cell)] = 1
                elif op == Op.JUMP:
                    pc = argument
                elif op == Op.UNION:
                    branch, at = _varint(data, at, end)
                    if at > end:
                        return _fault(Fault.OVERRUN, record)
                    if not 0 <= branch < argument:
                        return _fault(Fault.BRANCH, record)
                    pc = code[u64(pc + branch), 2]
                elif op == Op.NEXT:
                    left = stack[u64(top - 1)]
                    if left == 0:
                        left, at = _varint(data, at, end)
                        if left < 0:
                            left, at = -left, _varint(data, at, end)[1]
                        # An item takes at least a byte; the lowest long is its own negation.
                        if not 0 <= left <= end - at:
                            return _fault(Fault.OVERRUN, record)
                    if left == 0:
                        top -= 1
                        pc = argument
                    else:
                        stack[u64(top - 1)] = left - 1
                elif op == Op.CALL:
                    if depth > MAX_DEPTH + _LEAF_DEPTH or top + 3 > len(stack):
                        return _fault(Fault.TOO_DEEP, record)
                    stack[u64(top)], stack[u64(top + 1)], stack[u64(top + 2)] = pc, base, row
                    top += 3
                    if cell >= 0:
                        table, parent = u64(cell), row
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
                    top -= 3
                    depth -= 1
                    pc, base, row = stack[u64(top)], stack[u64(top + 1)], stack[u64(top + 2)]
                elif op == Op.ITEMS:
                    if top >= len(stack):
                        return _fault(Fault.TOO_DEEP, record)
                    stack[u64(top)] = 0
                    top += 1
                elif op == Op.EMPTY_ITEMS:
                    left, at = _varint(data, at, end)
                    if left < 0:
                        at = _varint(data, at, end)[1]
                    if at > end:
                        return _fault(Fault.OVERRUN, record)
                    if left != 0:
                        pc -= 1
                elif op == Op.MARK:
                    cells[u64(base + cell)] = at
                elif op == Op.CAPTURE:
                    start = cells[u64(base + cell)]
                    if at - start > MAX_VALUE_BYTES:
                        return _fault(Fault.TOO_LONG, record)
                    cells[u64(base + cell)] = start << 32 | at - start
                    present[u64(base + cell)] = 1
                else:
                    break
            record += 1
        if at != end:
            return _fault(Fault.LEFTOVER, block)
    return 0
