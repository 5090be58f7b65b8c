"""Write many protobuf messages of one type at once, from columns. This is the reverse of `wire`.

Text, ids and finished messages all lie in one `Buffer`, and are passed around as slices of it.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from cormel_import.formats.otlp.schema import FIXED64, LENGTH, MESSAGES, VARINT
from cormel_import.formats.otlp.wire import (
    SIZE_MASK,
    ByteArray,
    Int64Array,
    RepeatedField,
    consecutive_slices,
    copy_slices,
)
from cormel_import.jit.compiler import inline, kernel
from cormel_import.jit.words import PADDING, read_word, u64, write_word

# A slice has 31 bits for its offset.
MAX_BUFFER_BYTES = (1 << 31) - 1
# Memory that is never written costs nothing, whereas growing costs a copy.
_MIN_CAPACITY = 48 << 20

# A field's name and its values. An array has a number or a slice for each message, and is not
# written where that is 0 or empty. All of a RepeatedField is written, to the messages that own it.
FieldColumn = tuple[str, Int64Array | RepeatedField]


class Buffer:
    """Holds bytes that are only added to. Lowering `size` frees the newest ones for reuse."""

    def __init__(self) -> None:
        self.data: ByteArray = np.empty(PADDING, np.uint8)
        self.size = 0

    def reserve(self, count: int) -> None:
        """Make room for `count` more bytes. This may replace `data`, but slices stay valid."""
        if self.size + count > MAX_BUFFER_BYTES:
            raise ValueError("it is over the limit of 2 GiB for one step")
        if self.size + count + PADDING > len(self.data):
            larger = np.empty(max(2 * (self.size + count), _MIN_CAPACITY) + PADDING, np.uint8)
            larger[: self.size] = self.data[: self.size]
            self.data = larger

    def allocate(self, sizes: Any) -> Int64Array:
        """Return the slices of new, consecutive values with these sizes, yet to be filled in."""
        sizes = np.asarray(sizes, np.int64)
        total = int(sizes.sum())
        self.reserve(total)
        slices = consecutive_slices(sizes)
        slices += self.size << 32
        self.size += total
        return slices

    def add_joined(self, joined: Any, sizes: Any) -> Int64Array:
        """Add values that lie end to end in `joined`, and return their slices."""
        start = self.size
        slices = self.allocate(sizes)
        self.data[start : self.size] = np.frombuffer(joined, np.uint8, self.size - start)
        return slices

    def add(self, values: Sequence[bytes]) -> Int64Array:
        """Add these values, and return their slices."""
        position = self.size
        slices = self.allocate([len(value) for value in values])
        target = self.data.data
        for value in values:
            target[position : position + len(value)] = value
            position += len(value)
        return slices

    def add_series(self, series: pl.Series) -> Int64Array:
        """Add a column of text or bytes, and return the slice of each row."""
        return self.add_joined(*joined_bytes(series))

    def concatenate(self, *columns: Any) -> Int64Array:
        """Add, for each row, its slices in these columns joined. One slice stands for all rows."""
        parts = np.column_stack(np.broadcast_arrays(*columns))
        start = self.size
        slices = self.allocate((parts & SIZE_MASK).sum(axis=1))
        copy_slices(self.data, parts.ravel(), self.data[start:])
        return slices


def joined_bytes(series: pl.Series) -> tuple[memoryview, Int64Array]:
    """Return a column's texts or bytes end to end, and their sizes."""
    array = series.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    _, offset_buffer, content = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[array.offset :][: len(array) + 1]
    return memoryview(content or b"")[offsets[0] : offsets[-1]], np.diff(offsets)


def write_messages(
    buffer: Buffer, message: str, count: int, columns: Iterable[FieldColumn]
) -> Int64Array:
    """Add `count` messages of type `message` to the buffer, end to end, and return their slices."""
    # If two numbers have the same name, the lower one is written.
    tags = {
        field.name: number << 3 | field.type.wire_type
        for number, field in reversed(MESSAGES[message].items())
    }
    fields = [(tags[name], *_values_to_write(tags[name], column)) for name, column in columns]
    fields = [(tag, owners, values) for tag, owners, values in fields if len(owners)]
    sizes = np.zeros(count, np.int64)
    for tag, owners, values in fields:
        _add_field_sizes(tag, owners, values, sizes)
    slices = buffer.allocate(sizes)
    positions = slices >> 32
    for tag, owners, values in fields:
        _write_field(buffer.data, tag, owners, values, positions)
    return slices


def _values_to_write(tag: int, column: Int64Array | RepeatedField) -> tuple[Int64Array, Int64Array]:
    """Return the row of each value's message, and the values."""
    if isinstance(column, RepeatedField):
        owners = np.ascontiguousarray(column.owners, np.int64)
        return owners, np.ascontiguousarray(column.slices, np.int64)
    owners = np.flatnonzero(column & SIZE_MASK if tag & 7 == LENGTH else column)
    return owners, column[owners].astype(np.int64, copy=False)


@inline
def write_varint(out: Any, out_position: Any, value: Any) -> Any:
    """Write a varint, and return the position after it."""
    while value >= u64(128):
        out[u64(out_position)] = value & u64(127) | u64(128)
        out_position += 1
        value = value >> u64(7)
    out[u64(out_position)] = value
    return out_position + 1


@inline
def _varint_size(value: Any) -> Any:
    size = 1
    while value >= u64(128):
        value = value >> u64(7)
        size += 1
    return size


@kernel
def _add_field_sizes(tag: int, owners: Any, values: Any, sizes: Any) -> None:
    """Add the encoded size of each value, with its tag, to the size of its message."""
    for row in range(len(owners)):
        size = 8
        if tag & 7 == VARINT:
            size = _varint_size(u64(values[row]))
        elif tag & 7 == LENGTH:
            size = values[row] & SIZE_MASK
            size += _varint_size(u64(size))
        sizes[u64(owners[row])] += _varint_size(u64(tag)) + size


@kernel
def _write_field(data: Any, tag: int, owners: Any, values: Any, positions: Any) -> None:
    """Write each value at the position of its message, and advance that position."""
    for row in range(len(owners)):
        position = write_varint(data, positions[u64(owners[row])], u64(tag))
        if tag & 7 == VARINT:
            position = write_varint(data, position, u64(values[row]))
        elif tag & 7 == FIXED64:
            write_word(data, position, u64(values[row]))
            position += 8
        else:
            source = values[row] >> 32
            size = values[row] & SIZE_MASK
            position = write_varint(data, position, u64(size))
            # The next message may be written already, so no word may reach past this value.
            if size < 8:
                for i in range(size):
                    data[u64(position + i)] = data[u64(source + i)]
            else:
                for i in range(0, size - 8, 8):
                    write_word(data, position + i, read_word(data, source + i, 8))
                write_word(data, position + size - 8, read_word(data, source + size - 8, 8))
            position += size
        positions[u64(owners[row])] = position
