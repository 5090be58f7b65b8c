"""Check a JSON object or list, and list its *members*: the values directly within it.

A kernel cannot keep text, so it gives each distinct field name a number. The items of a list have
the number 0.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.formats.tabular.chunks import MAX_COLUMNS
from cormel_import.formats.tabular.json.scalars import (
    INVALID,
    LIST,
    OBJECT,
    skip_scalar,
    skip_string,
)
from cormel_import.formats.tabular.text_buffer import pad
from cormel_import.formats.text.json_numbers import byte_at
from cormel_import.formats.text.json_strings import QUOTE, SPACE
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import HASH_MULTIPLIER, PADDING, read_word, u64

# A word has a bit for each open container.
MAX_JSON_DEPTH = 64

# The columns of `Members.table`: the number of the member's container, the number of its name, its
# kind, and the byte range of its value.
CONTAINER, NAME, KIND, START, END = range(5)

LF, CR, COMMA = map(ord, "\n\r,")
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = map(ord, "[]{}")
_TAB, _COLON = map(ord, "\t:")
# The columns of `FieldNames.table`: a name's hash, its number, and where it was first seen.
_HASH, _NUMBER, _NAME_START, _NAME_END = range(4)
_SLOT_BITS = 13
# The row after the slots holds the number of names.
_COUNT_ROW = 1 << _SLOT_BITS


class FieldNames:
    """Numbers the field names of some JSON text from 1, at any depth, by their 64-bit hashes.

    It stops at one name over MAX_COLUMNS. `texts` has each number's name.
    """

    def __init__(self) -> None:
        self.table = np.zeros((_COUNT_ROW + 1, _NAME_END + 1), np.int64)
        self.texts = [""]

    def __len__(self) -> int:
        return len(self.texts) - 1

    def decode_new(self, data: bytes) -> None:
        """Add the names to `texts` that a kernel has just found in `data`."""
        if name_count(self.table) > len(self):
            slots = self.table[:_COUNT_ROW]
            new_names = slots[slots[:, _NUMBER] > len(self), _NUMBER:].tolist()
            self.texts += (json.loads(data[start:end]) for _, start, end in sorted(new_names))


@dataclass(frozen=True)
class Members:
    """Holds the members of some containers, in the order in which `data` has them."""

    data: bytes
    container_count: int
    table: NDArray[np.uint32]
    # The name that each number stands for.
    names: list[str]

    def of_containers(self, containers: range) -> "Members":
        """Return the members of some containers, which are then numbered from 0."""
        start, stop = np.searchsorted(self.table[:, CONTAINER], [containers.start, containers.stop])
        table = self.table[start:stop].copy()
        table[:, CONTAINER] -= containers.start
        return Members(self.data, len(containers), table, self.names)


def new_member_table(data: bytes) -> NDArray[np.uint32]:
    """Allocate a table for any members in this text. A member and its comma take two bytes."""
    return np.empty((len(data) // 2 + 1, END + 1), np.uint32)


def split_containers(texts: pl.Series) -> Members:
    """Return the members of valid objects or lists. A null counts as a container without any."""
    texts = texts.fill_null("[]")
    data = pad(texts.str.join("").cast(pl.Binary).item())
    names = FieldNames()
    table = new_member_table(data)
    count = _split_containers(np.frombuffer(data, np.uint8), len(texts), names.table, table)
    names.decode_new(data)
    return Members(data, len(texts), table[:count], names.texts)


@inline
def name_count(names: Any) -> Any:
    """Return how many names a `FieldNames.table` has."""
    return names[_COUNT_ROW, _NUMBER]


@inline
def skip_white_space(data: Any, position: Any, size: Any, allows_breaks: Any) -> Any:
    """Return the position after any white space, which includes line breaks only if allowed."""
    while position < size and data[u64(position)] <= SPACE:
        byte = data[u64(position)]
        if not (byte == SPACE or byte == _TAB or (allows_breaks and (byte == LF or byte == CR))):
            break
        position += 1
    return position


@inline
def _number_name(data: Any, start: Any, end: Any, names: Any) -> Any:
    """Return the number of the quoted name in this range, or 0 if there are too many names."""
    hashed = u64(end - start)
    for position in range(start + 1, end, 8):
        hashed = (hashed ^ read_word(data, position, end - position)) * HASH_MULTIPLIER
        hashed ^= hashed >> u64(32)
    slot = hashed * HASH_MULTIPLIER >> u64(64 - _SLOT_BITS)
    while names[slot, _NUMBER]:
        if u64(names[slot, _HASH]) == hashed:
            return names[slot, _NUMBER]
        slot = slot + u64(1) & u64(_COUNT_ROW - 1)
    if name_count(names) > MAX_COLUMNS:
        return 0
    names[_COUNT_ROW, _NUMBER] += 1
    names[slot, _HASH] = hashed
    names[slot, _NUMBER] = name_count(names)
    names[slot, _NAME_START] = start
    names[slot, _NAME_END] = end
    return name_count(names)


@inline
def read_container(
    data: Any, position: Any, allows_breaks: Any, names: Any, table: Any, count: Any, number: Any
) -> Any:
    """Check the container at `position`, and add its members to the `count` that `table` has.

    `number` is the container's. Return the position after it, or INVALID, and the new count.
    """
    size = len(data) - PADDING
    depth = 0
    # The lowest bit is for the innermost open container, and is set if that is an object.
    objects = u64(0)
    member_name = 0
    member_start = 0
    # Read one value, or open one container, on each pass.
    while True:
        name = 0
        if objects & u64(1):
            if byte_at(data, position, size) != QUOTE:
                return INVALID, count
            name_end, _ = skip_string(data, position, size)
            if name_end == INVALID:
                return INVALID, count
            name = _number_name(data, position, name_end, names)
            position = skip_white_space(data, name_end, size, allows_breaks)
            if byte_at(data, position, size) != _COLON:
                return INVALID, count
            position = skip_white_space(data, position + 1, size, allows_breaks)
        if depth == 1:
            member_name = name
            member_start = position

        byte = byte_at(data, position, size)
        kind = 0
        if byte == OPEN_OBJECT or byte == OPEN_LIST:
            depth += 1
            if depth > MAX_JSON_DEPTH:
                return INVALID, count
            objects = objects << u64(1) | u64(byte == OPEN_OBJECT)
            position = skip_white_space(data, position + 1, size, allows_breaks)
            byte = byte_at(data, position, size)
            if byte != CLOSE_OBJECT and byte != CLOSE_LIST:
                continue
        else:
            position, kind = skip_scalar(data, position, size)
            if position == INVALID:
                return INVALID, count

        # Close containers up to the next comma. `kind` is that of the value that has just ended.
        while True:
            if kind:
                if depth == 1:
                    member = table[u64(count)]
                    member[CONTAINER] = number
                    member[NAME] = member_name
                    member[KIND] = kind
                    member[START] = member_start
                    member[END] = position
                    count += 1
                position = skip_white_space(data, position, size, allows_breaks)
                if byte_at(data, position, size) == COMMA:
                    position = skip_white_space(data, position + 1, size, allows_breaks)
                    break
            kind = OBJECT if objects & u64(1) else LIST
            if byte_at(data, position, size) != (CLOSE_OBJECT if kind == OBJECT else CLOSE_LIST):
                return INVALID, count
            position += 1
            depth -= 1
            objects >>= u64(1)
            if not depth:
                return position, count


@kernel
def _split_containers(data: Any, container_count: int, names: Any, table: Any) -> int:
    """Fill `table` from valid containers that follow one another, and return its length."""
    position = 0
    count = 0
    for number in range(container_count):
        position, count = read_container(data, position, True, names, table, count, number)
    return count
