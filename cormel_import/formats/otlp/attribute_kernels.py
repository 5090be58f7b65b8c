"""Parse protobuf attributes, and scatter their values into Arrow buffers, for `attributes`.

An attribute's *owner* is the row of its message. Its *code* is the number of its name, shifted left
by KIND_BITS, plus the *kind* of its value. A *slice* is an offset and a size in one integer (see
`wire`).
"""

from typing import Any

import numpy as np

from cormel_import.formats.otlp.schema import FIXED64, LENGTH, VARINT
from cormel_import.formats.otlp.wire import (
    SIZE_MASK,
    arrow_view,
    is_same_text,
    next_field,
    prefetch,
)
from cormel_import.formats.text.utf8 import is_utf8
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import HASH_MULTIPLIER, read_word, u64

# The kinds of value. Those up to MAP are slices, and those up to BYTES become Arrow views.
TEXT, BYTES, LIST, MAP, LONG, DOUBLE, BOOLEAN = range(7)
KIND_BITS = 3
KIND_MASK = (1 << KIND_BITS) - 1

# The kind for each tag of OTLP's `AnyValue`, or -1 for a field with the wrong wire type.
KIND_BY_TAG = np.full(64, -1)
KIND_BY_TAG[1 << 3 | LENGTH] = TEXT
KIND_BY_TAG[2 << 3 | VARINT] = BOOLEAN
KIND_BY_TAG[3 << 3 | VARINT] = LONG
KIND_BY_TAG[4 << 3 | FIXED64] = DOUBLE
KIND_BY_TAG[5 << 3 | LENGTH] = LIST
KIND_BY_TAG[6 << 3 | LENGTH] = MAP
KIND_BY_TAG[7 << 3 | LENGTH] = BYTES

# The tags of `KeyValue`. From _FIRST_UNKNOWN_TAG on, a field is one that we do not know.
_KEY_TAG = 1 << 3 | LENGTH
_VALUE_TAG = 2 << 3 | LENGTH
_FIRST_UNKNOWN_TAG = 3 << 3

# The columns of `names`: the name's text, its latest owner, and how often an owner repeated it.
NAME_SLICE, _LAST_OWNER, REPEAT_COUNT = range(3)
_HASH_BITS = 14
HASH_TABLE_SLOTS = 1 << _HASH_BITS
# How many attributes ahead to prefetch.
_PREFETCH_DISTANCE = 24

# The kernels' faults.
MALFORMED = -1
NAMES_FULL = -2


@inline
def _find_name(data: Any, slice_: Any, hash_table: Any, names: Any) -> Any:
    """Return the hash table's slot for a name. It holds the name's number plus 1, or 0 if new."""
    position = slice_ >> 32
    size = slice_ & SIZE_MASK
    hashed = u64(size)
    for i in range(0, size, 8):
        word = read_word(data, position + i, size - i)
        hashed = (hashed ^ hashed >> u64(29) ^ word) * HASH_MULTIPLIER
    slot = hashed >> u64(64 - _HASH_BITS)
    while hash_table[slot]:
        if is_same_text(data, slice_, names[u64(hash_table[slot] - 1), NAME_SLICE]):
            break
        slot = (slot + u64(1)) & u64(len(hash_table) - 1)
    return slot


@inline
def _read_value(data: Any, slice_: Any, kind_by_tag: Any) -> Any:
    """Return a value's kind, and its number or slice.

    An empty value is an empty string, and a string that is not valid UTF-8 is bytes.
    """
    position = slice_ >> 32
    kind = TEXT
    value = 0
    end = position + (slice_ & SIZE_MASK)
    while position < end:
        tag, field_value, position = next_field(data, position, end)
        if position > end or (tag < len(kind_by_tag) and kind_by_tag[u64(tag)] < 0):
            return MALFORMED, 0
        if tag < len(kind_by_tag):
            kind = kind_by_tag[u64(tag)]
            value = field_value
    if kind == TEXT and not is_utf8(data, value >> 32, (value >> 32) + (value & SIZE_MASK)):
        kind = BYTES
    return kind, value


@kernel
def parse_attributes(
    data: Any,
    owners: Any,
    slices: Any,
    kind_by_tag: Any,
    hash_table: Any,
    names: Any,
    codes: Any,
    values: Any,
) -> int:
    """Fill `codes`, `values` and `names`. Return the number of distinct names, or a fault."""
    name_count = 0
    prefetched = 0
    for row in range(len(slices)):
        prefetched ^= prefetch(data, slices[min(row + _PREFETCH_DISTANCE, len(slices) - 1)])
        position = slices[row] >> 32
        key_slice = 0
        value_slice = 0
        end = position + (slices[row] & SIZE_MASK)
        while position < end:
            tag, field_value, position = next_field(data, position, end)
            if position > end or (
                tag < _FIRST_UNKNOWN_TAG and tag != _KEY_TAG and tag != _VALUE_TAG
            ):
                return MALFORMED
            key_slice = field_value if tag == _KEY_TAG else key_slice
            value_slice = field_value if tag == _VALUE_TAG else value_slice
        kind, values[row] = _read_value(data, value_slice, kind_by_tag)
        if kind == MALFORMED:
            return MALFORMED
        slot = _find_name(data, key_slice, hash_table, names)
        if not hash_table[slot]:
            if name_count == len(names):
                return NAMES_FULL
            names[name_count, NAME_SLICE] = key_slice
            names[name_count, _LAST_OWNER] = -1
            names[name_count, REPEAT_COUNT] = 0
            name_count += 1
            hash_table[slot] = name_count
        name = u64(hash_table[slot] - 1)
        names[name, REPEAT_COUNT] += names[name, _LAST_OWNER] == owners[row]
        names[name, _LAST_OWNER] = owners[row]
        codes[row] = np.int64(name) << KIND_BITS | kind
    # The table is no longer needed. Storing this keeps the compiler from removing the prefetches.
    hash_table[0] = prefetched
    return name_count


@kernel
def parse_list_items(data: Any, slices: Any, kind_by_tag: Any, kinds: Any, values: Any) -> None:
    """Fill `kinds` and `values` for the items of lists. A malformed item has the kind MALFORMED."""
    for row in range(len(slices)):
        kinds[row], values[row] = _read_value(data, slices[row], kind_by_tag)


@kernel
def spread_scalars(
    data: Any,
    owners: Any,
    codes: Any,
    values: Any,
    column_by_code: Any,
    column_starts: Any,
    cells: Any,
    valid: Any,
) -> None:
    """Write each scalar into its column within `cells`, at its owner's row, and mark it valid."""
    for row in range(len(codes)):
        column = column_by_code[u64(codes[row])]
        owner = owners[row]
        if column < 0:
            continue
        valid[u64(column), u64(owner >> 3)] |= 1 << (owner & 7)
        if codes[row] & KIND_MASK <= BYTES:
            position = u64(column_starts[u64(column)] + 2 * owner)
            cells[position], cells[position + u64(1)] = arrow_view(data, values[row])
        else:
            cells[u64(column_starts[u64(column)] + owner)] = u64(values[row])
