"""Read many protobuf messages of one type at once, as columns, without copying their text.

A *slice* locates some bytes of the data in one 64-bit integer: their offset is in the upper half,
and their size in the lower. Messages, strings and ids are all passed around as slices.

A *plan* is a table, indexed by protobuf tag, that tells the kernel where to store each field.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from cormel_import.formats.otlp.schema import (
    FIXED32,
    FIXED64,
    LENGTH,
    MESSAGES,
    VARINT,
    FieldType,
    MalformedError,
)
from cormel_import.formats.text.utf8 import is_utf8
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import PADDING, read_word, u64, write_word

ByteArray = NDArray[np.uint8]
Int64Array = NDArray[np.int64]

SIZE_MASK = 0xFFFFFFFF
_LOW_BYTE_PAIRS = u64(0x0000FFFF0000FFFF)
_LOW_BYTES = u64(0x00FF00FF00FF00FF)
# A plan's entry is _UNKNOWN, _MISTYPED, or the field's slot (output row) << 2 with the two flags.
_UNKNOWN = -1
_MISTYPED = -2
_IS_TEXT = 1
_IS_REPEATED = 2
# The kernel's faults.
_MALFORMED = 1
_NOT_UTF8 = 2


@dataclass(frozen=True)
class RepeatedField:
    """Holds the values of a repeated field.

    `owners` has the row of the message that each belongs to.
    """

    owners: Int64Array
    slices: Int64Array


@dataclass(frozen=True)
class Messages:
    """Many messages of one type, as columns.

    `fields` has, for each singular field, a number or a slice per message, which is 0 if the field
    is absent. `items` has the repeated fields.
    """

    data: ByteArray
    fields: dict[str, Int64Array]
    items: dict[str, RepeatedField]

    def text(self, name: str) -> pl.Series:
        """Return a string field as a column."""
        return view_slices(self.data, self.fields[name], pa.string_view()).alias(name)

    def bytes(self, name: str) -> pl.Series:
        """Return a field's raw bytes as a column."""
        return view_slices(self.data, self.fields[name], pa.binary_view()).alias(name)

    def id_slices(self, name: str, words: int) -> Int64Array:
        """Return the slices of an id field, or raise if an id is longer than `words` words."""
        if (self.fields[name] & SIZE_MASK > 8 * words).any():
            raise MalformedError(f"has a {name} of more than {8 * words} bytes")
        return self.fields[name]

    def ids(self, name: str, words: int) -> NDArray[np.uint64]:
        """Return an id field as big-endian numbers, each of `words` 64-bit words."""
        slices = self.id_slices(name, words)
        ids = np.zeros((len(slices), words), u64)
        _read_ids(self.data, slices, ids)
        return ids


def join_padded(buffers: Iterable[Any]) -> ByteArray:
    """Concatenate buffers, and add the padding that the kernels need."""
    return np.frombuffer(b"".join([*buffers, bytes(PADDING)]), np.uint8)


def consecutive_slices(sizes: Any) -> Int64Array:
    """Return the slices of consecutive values with these sizes."""
    lengths = np.asarray(sizes, np.int64)
    slices: Int64Array = lengths.cumsum()
    slices -= lengths
    slices <<= 32
    slices |= lengths
    return slices


def read_messages(data: ByteArray, slices: Int64Array, message: str) -> Messages:
    """Parse the messages of type `message` at these slices, or raise MalformedError."""
    plan, singular, repeated = _build_plan(message)
    slices = np.ascontiguousarray(slices)
    cells = np.zeros((len(singular), len(slices)), np.int64)
    # The kernel cannot allocate. If this guess is too low, it is run again with what it counted.
    capacity = int((slices & SIZE_MASK).sum()) // 32
    while True:
        items = np.empty((len(repeated), 2, capacity), np.int64)
        # A count for each of up to three repeated fields. The last is only written by `prefetch`.
        counts = np.zeros(4, np.int64)
        if fault := _read_fields(data, slices, plan, cells, items, counts):
            cause = "is not valid protobuf" if fault == _MALFORMED else "has text that is not UTF-8"
            raise MalformedError(f"{cause}, in a {message}")
        needed = int(counts[:-1].max())
        if needed <= capacity:
            lists = {
                name: RepeatedField(*items[i, :, : counts[i]]) for i, name in enumerate(repeated)
            }
            return Messages(data, dict(zip(singular, cells, strict=True)), lists)
        capacity = needed


def view_slices(data: ByteArray, slices: Int64Array, dtype: Any) -> pl.Series:
    """Return the slices as a column of Arrow string or binary views, which point into `data`."""
    view_words = np.empty((len(slices), 2), u64)
    _write_views(data, np.ascontiguousarray(slices), view_words)
    buffers = [None, pa.py_buffer(view_words), pa.py_buffer(data)]
    return pl.Series(pa.Array.from_buffers(dtype, len(slices), buffers))


def gather_slices(data: ByteArray, slices: Int64Array) -> ByteArray:
    """Copy the bytes of these slices into one padded array."""
    out = np.empty(int((slices & SIZE_MASK).sum()) + PADDING, np.uint8)
    copy_slices(data, np.ascontiguousarray(slices), out)
    return out


@cache
def _build_plan(message: str) -> tuple[Int64Array, list[str], list[str]]:
    """Return a message's plan, and the names of its singular and its repeated fields, by slot."""
    fields = MESSAGES[message]
    singular = [field.name for field in fields.values() if not field.is_repeated]
    repeated = list(dict.fromkeys(field.name for field in fields.values() if field.is_repeated))
    plan = np.full((max(fields) + 1, 8), _UNKNOWN)
    for number, field in fields.items():
        slot = (repeated if field.is_repeated else singular).index(field.name)
        flags = _IS_REPEATED * field.is_repeated + _IS_TEXT * (field.type == FieldType.TEXT)
        plan[number] = _MISTYPED
        plan[number, field.type.wire_type] = slot << 2 | flags
    return plan.ravel(), singular, repeated


@inline
def _read_varint(data: Any, position: Any, end: Any) -> Any:
    """Return a varint and the position after it, which is past `end` if it is malformed."""
    value = u64(0)
    for shift in range(0, 70, 7):
        if position >= end:
            break
        byte = u64(data[u64(position)])
        position += 1
        value |= (byte & u64(127)) << u64(shift)
        if byte < u64(128):
            return np.int64(value), position
    return 0, end + 1


@inline
def next_field(data: Any, position: Any, end: Any) -> Any:
    """Return a field's tag, its number or slice, and its end, which is past `end` if malformed."""
    tag = np.int64(data[u64(position)])
    size = np.int64(data[u64(position + 1)])
    # Most fields have a tag of one byte and a length of one byte.
    if tag & 0x87 == LENGTH and tag >= 8 and size < 128:
        return tag, position + 2 << 32 | size, position + 2 + size
    tag, position = _read_varint(data, position, end)
    wire_type = tag & 7
    if tag < 8 or tag > SIZE_MASK:
        return 0, 0, end + 1
    if wire_type == LENGTH:
        size, position = _read_varint(data, position, end)
        return (
            tag,
            position << 32 | size,
            position + size if 0 <= size <= end - position else end + 1,
        )
    if wire_type == VARINT:
        value, position = _read_varint(data, position, end)
        return tag, value, position
    if wire_type == FIXED64 or wire_type == FIXED32:
        width = 8 if wire_type == FIXED64 else 4
        return tag, np.int64(read_word(data, position, width)), position + width
    return 0, 0, end + 1


@inline
def prefetch(data: Any, slice_: Any) -> Any:
    """Touch a slice's cache lines, so that they load together and not one by one during parsing.

    The caller must store the result, or the compiler will remove the reads.
    """
    checksum = 0
    for i in range(0, min(slice_ & SIZE_MASK, 2048), 64):
        checksum ^= data[u64((slice_ >> 32) + i)]
    return checksum


@inline
def _swap_bytes(value: Any) -> Any:
    value = value << u64(32) | value >> u64(32)
    value = (value & _LOW_BYTE_PAIRS) << u64(16) | value >> u64(16) & _LOW_BYTE_PAIRS
    return (value & _LOW_BYTES) << u64(8) | value >> u64(8) & _LOW_BYTES


@inline
def is_same_text(data: Any, first: Any, second: Any) -> Any:
    """Return True if two slices have the same bytes."""
    size = first & SIZE_MASK
    is_same = second & SIZE_MASK == size
    i = 0
    while is_same and i < size:
        word = read_word(data, (first >> 32) + i, size - i)
        is_same = word == read_word(data, (second >> 32) + i, size - i)
        i += 8
    return is_same


@inline
def arrow_view(data: Any, slice_: Any) -> Any:
    """Return the two words of a slice's Arrow view.

    A view has the size, and then either up to 12 bytes of text, or the first 4 bytes, a buffer
    index and an offset.
    """
    position = slice_ >> 32
    size = slice_ & SIZE_MASK
    rest = read_word(data, position + 4, size - 4) if size <= 12 else u64(position) << u64(32)
    return u64(size) | read_word(data, position, size) << u64(32), rest


@kernel
def _read_fields(data: Any, slices: Any, plan: Any, cells: Any, items: Any, counts: Any) -> int:
    """Parse each message into `cells` and `items`, and return a fault or 0.

    Items beyond the capacity of `items` are only counted.
    """
    for row in range(len(slices)):
        counts[len(counts) - 1] ^= prefetch(data, slices[min(row + 2, len(slices) - 1)])
        position = slices[row] >> 32
        end = position + (slices[row] & SIZE_MASK)
        while position < end:
            tag, value, position = next_field(data, position, end)
            entry = plan[u64(tag)] if tag < len(plan) else _UNKNOWN
            if position > end or entry == _MISTYPED:
                return _MALFORMED
            if entry == _UNKNOWN:
                continue
            slot = u64(entry >> 2)
            if entry & _IS_TEXT and not is_utf8(data, value >> 32, position):
                return _NOT_UTF8
            if entry & _IS_REPEATED:
                item = counts[slot]
                if item < items.shape[2]:
                    items[slot, 0, u64(item)] = row
                    items[slot, 1, u64(item)] = value
                counts[slot] = item + 1
            else:
                cells[slot, u64(row)] = value
    return 0


@kernel
def _read_ids(data: Any, slices: Any, ids: Any) -> None:
    """Read big-endian ids into `ids`. A short id is treated as having leading zeros."""
    for row in range(len(slices)):
        position = slices[row] >> 32
        size = slices[row] & SIZE_MASK
        if size == 8 * ids.shape[1]:
            for i in range(ids.shape[1]):
                ids[row, i] = _swap_bytes(read_word(data, position + 8 * i, 8))
            continue
        for i in range(size):
            word_index = u64((8 * ids.shape[1] - size + i) >> 3)
            ids[row, word_index] = ids[row, word_index] << u64(8) | u64(data[u64(position + i)])


@kernel
def _write_views(data: Any, slices: Any, view_words: Any) -> None:
    for row in range(len(slices)):
        view_words[row, 0], view_words[row, 1] = arrow_view(data, slices[row])


@kernel
def copy_slices(data: Any, slices: Any, out: Any) -> None:
    """Copy the bytes of these slices end to end into `out`, which needs padding."""
    out_position = 0
    for slice_ in slices:
        position = slice_ >> 32
        size = slice_ & SIZE_MASK
        for i in range(0, size, 8):
            write_word(out, out_position + i, read_word(data, position + i, 8))
        out_position += size
