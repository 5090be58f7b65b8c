"""Decode a split of an Avro file, in batches of bounded size, into one table per kind of record."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.errors import BadFileError
from cormel_import.formats.avro import kernel
from cormel_import.formats.avro.container import Block, Container, FileSplit, read_blocks
from cormel_import.formats.avro.kernel import MAX_VALUE_BYTES, Fault
from cormel_import.formats.avro.nested import NestedField
from cormel_import.formats.avro.program import (
    FIRST_FIELD,
    Column,
    Program,
    Projection,
    compile_schema,
)
from cormel_import.formats.avro.schema import AvroType, SchemaError, parse_schema
from cormel_import.formats.avro.table import NestedValues, Table
from cormel_import.jit.words import PADDING

BATCH_BYTES = 48 << 20
# Records that take no bytes are valid, so a block's size alone does not bound its count.
MAX_EMPTY_RECORDS = 1 << 20

# Bounds for the guess at how many rows a table needs. A wrong guess costs a second decoding.
_INITIAL_ROWS_PER_BYTE = 1 / 128
_MAX_ROWS_PER_BYTE = 1 / 16

_CAUSES = {
    Fault.OVERRUN: "is corrupt: {} has a malformed length or runs past the end of the block",
    Fault.NUMBER: "is corrupt: {} has a number outside the range of its type",
    Fault.BRANCH: "is corrupt: {} has a union branch or enum symbol that the schema lacks",
    Fault.UTF8: "is corrupt: {} has text that is not UTF-8",
    Fault.TOO_DEEP: f"is refused: {{}} nests deeper than the limit of {kernel.MAX_DEPTH:,}",
    Fault.TOO_LONG: f"is refused: {{}} has a value over the limit of {MAX_VALUE_BYTES:,} bytes",
}


class _BufferedBlock(NamedTuple):
    """Represents a block within a batch's buffer.

    The kernel reads the first three fields by position.
    """

    start: int
    end: int
    records: int
    file_offset: int


@dataclass(frozen=True)
class Batch:
    """Holds some consecutive blocks, decoded. Decoding `split` again gives this same batch."""

    split: FileSplit
    tables: dict[str, Table]
    data: NDArray[np.uint8]
    # Record i is data[starts[i]:starts[i + 1]].
    starts: NDArray[np.int64]
    # For each block, its offset in the file and the number of its first record.
    blocks: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def encoded(self, record: int) -> bytes:
        """Return a record's bytes, in Avro's binary encoding."""
        return self.data[self.starts[record] : self.starts[record + 1]].tobytes()

    def describe_position(self, record: int) -> str:
        """Describe where a record is in its file, for a message."""
        if self.split.file.is_copy:
            return f"number {record + 1:,} of the records taken from it"
        offset, first = self.blocks[np.searchsorted(self.blocks[:, 1], record, "right") - 1]
        return f"record {record - first + 1:,} of the block at byte {offset:,}"


class Decoder:
    """Decodes the files that share one schema.

    `projections` says what to keep for each table. It may instead be a function that compiles the
    schema.
    """

    def __init__(
        self, file: Container, projections: Mapping[str, Projection] | Callable[[AvroType], Program]
    ) -> None:
        try:
            schema = parse_schema(file.schema)
            self._program = (
                projections(schema)
                if callable(projections)
                else compile_schema(schema, projections)
            )
        except SchemaError as error:
            raise BadFileError(file.path, f"has a schema that cannot be used: {error}") from None
        self._max_empty_records = MAX_EMPTY_RECORDS if schema.takes_no_bytes else 0
        self._code = np.array(self._program.code, np.int64)
        tables = self._program.tables
        nested = self._program.nested
        self._widths = np.array(
            [FIRST_FIELD + len(tables[name]) + len(nested[name]) for name in tables], np.int64
        )
        self._rows_per_byte = np.full(len(tables), _INITIAL_ROWS_PER_BYTE)

    def batches(self, file_split: FileSplit) -> Iterator[Batch]:
        """Yield the split's records in batches of about BATCH_BYTES, decompressed."""
        file = file_split.file
        constants = self._program.constants
        data = np.empty(0, np.uint8)
        blocks: list[_BufferedBlock] = []
        used = 0
        file_end = 0
        for block in read_blocks(file_split):
            size = len(block.data)
            self._check_count(file, block)
            is_full = used + size > len(constants) + BATCH_BYTES
            # Records that take no bytes never fill a batch, so each of their blocks is one.
            if blocks and (is_full or self._max_empty_records):
                yield self._decode(FileSplit(file, blocks[0].file_offset, file_end), data, blocks)
                blocks = []
            if not blocks:
                used = len(constants)
                data = np.empty(used + max(BATCH_BYTES, size) + PADDING, np.uint8)
                data.data[:used] = constants
            data.data[used : used + size] = block.data
            blocks.append(_BufferedBlock(used, used + size, block.count, block.start))
            used += size
            file_end = block.end
        if blocks:
            yield self._decode(FileSplit(file, blocks[0].file_offset, file_end), data, blocks)

    def empty_tables(self) -> dict[str, Table]:
        """Return every table with its columns and no rows."""
        data = np.zeros(PADDING, np.uint8)
        return {
            name: Table(columns, np.empty((0, width), np.int64), np.empty((0, width), bool), data)
            for (name, columns), width in zip(
                self._program.tables.items(), self._widths, strict=True
            )
        }

    def _check_count(self, file: Container, block: Block) -> None:
        if block.count > len(block.data) + self._max_empty_records:
            raise BadFileError(
                file.path,
                f"is corrupt: the block at byte {block.start:,} claims {block.count:,} records "
                f"in {len(block.data):,} bytes",
            )

    def _decode(
        self, file_split: FileSplit, data: NDArray[np.uint8], buffered: list[_BufferedBlock]
    ) -> Batch:
        """Run the kernel over the blocks in `data`, and wrap its output in tables."""
        blocks = np.array(buffered, np.int64)
        used = buffered[-1].end
        counts = blocks[:, kernel.COUNT]
        record_starts = np.full(counts.sum() + 1, used, np.int64)
        file_offsets = [block.file_offset for block in buffered]
        block_index = np.column_stack([file_offsets, counts.cumsum() - counts])
        batch = Batch(file_split, {}, data[: used + PADDING], record_starts, block_index)
        stack = np.empty(8 * kernel.MAX_DEPTH, np.int64)
        capacity = (self._rows_per_byte * used).astype(np.int64)
        # The kernel cannot allocate. If a table overflows, run it again with the rows it counted.
        while True:
            sizes = (capacity + 1) * self._widths
            bases = sizes.cumsum() - sizes
            layout = np.column_stack([bases, self._widths, capacity, np.zeros_like(capacity)])
            cells = np.empty(sizes.sum(), np.int64)
            present = np.zeros(sizes.sum(), np.bool_)
            status = kernel.run(
                self._code, batch.data, blocks, layout, cells, present, stack, record_starts
            )
            if status:
                cause = _describe_fault(batch, Fault(status & 0xFF), status >> 8)
                raise BadFileError(file_split.file.path, cause)
            rows = layout[:, kernel.ROWS]
            if (rows <= capacity).all():
                break
            capacity = rows
        self._rows_per_byte = np.minimum(1.2 * rows / max(used, 1), _MAX_ROWS_PER_BYTE)
        for name, (base, width, _, count) in zip(self._program.tables, layout, strict=True):
            area = slice(base, base + count * width)
            table = Table(
                self._program.tables[name],
                cells[area].reshape(-1, width),
                present[area].reshape(-1, width),
                batch.data,
            )
            nested = [_read_nested(batch, table, field) for field in self._program.nested[name]]
            batch.tables[name] = replace(table, nested=tuple(nested))
        return batch


def _read_nested(batch: Batch, table: Table, field: NestedField) -> NestedValues:
    """Decode each distinct value of a nested field, and put its number into the rows' cells."""
    raw = replace(table, columns={"raw": Column(field.cell, "raw")}).series("raw").fill_null(b"")
    numbers = raw.rank("dense").cast(pl.Int64).to_numpy() - 1
    _, first_rows = np.unique(numbers, return_index=True)
    values = []
    for row, encoded in zip(first_rows, raw.gather(first_rows), strict=True):
        try:
            values.append(field.properties(encoded) if encoded else {})
        except ValueError as error:
            cause = "has text that is not UTF-8" if isinstance(error, UnicodeError) else error
            position = f"{field.name} in {batch.describe_position(table.root[row])}"
            raise BadFileError(batch.split.file.path, f"is refused: {position} {cause}") from None
    table.cells[:, field.cell] = numbers
    return NestedValues(field, values)


def _describe_fault(batch: Batch, fault: Fault, record_or_block: int) -> str:
    if fault == Fault.LEFTOVER:
        offset = batch.blocks[record_or_block, 0]
        return f"is corrupt: the block at byte {offset:,} has bytes left after its last record"
    return _CAUSES[fault].format(batch.describe_position(record_or_block))
