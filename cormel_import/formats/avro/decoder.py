"""Decode a span of a file, in batches of bounded size, into one table per kind of record."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.errors import BadFileError
from cormel_import.formats.avro import kernel
from cormel_import.formats.avro.container import Block, Container, FileSplit, read_blocks
from cormel_import.formats.avro.kernel import MAX_VALUE_BYTES, Fault
from cormel_import.formats.avro.nested import Nested
from cormel_import.formats.avro.program import FIRST_FIELD, Column, Program, Want, compile_schema
from cormel_import.formats.avro.schema import SchemaError, Type, parse_schema
from cormel_import.formats.avro.table import NestedValues, Table
from cormel_import.jit.words import PADDING

BATCH_BYTES = 48 << 20
# Records that take no bytes are valid, so a block's size alone does not bound its count.
MAX_EMPTY_RECORDS = 1 << 20

_CAUSES = {
    Fault.OVERRUN: "is corrupt: {} has a malformed length or runs past the end of the block",
    Fault.NUMBER: "is corrupt: {} has a number outside the range of its type",
    Fault.BRANCH: "is corrupt: {} has a union branch or enum symbol that the schema lacks",
    Fault.UTF8: "is corrupt: {} has text that is not UTF-8",
    Fault.TOO_DEEP: f"is refused: {{}} nests deeper than the limit of {kernel.MAX_DEPTH:,}",
    Fault.TOO_LONG: f"is refused: {{}} has a value over the limit of {MAX_VALUE_BYTES:,} bytes",
}


@dataclass(frozen=True)
class Batch:
    """Decoded blocks. Decoding `span` again gives this same batch."""

    span: FileSplit
    tables: dict[str, Table]
    data: NDArray[np.uint8]
    # Record i is data[starts[i]:starts[i + 1]].
    starts: NDArray[np.int64]
    # For each block, its byte in the file and the number of its first record.
    blocks: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def encoded(self, record: int) -> bytes:
        return self.data[self.starts[record] : self.starts[record + 1]].tobytes()

    def place(self, record: int) -> str:
        """Where a record stands, in words."""
        if self.span.file.is_copy:
            return f"number {record + 1:,} of the records taken from it"
        byte, first = self.blocks[np.searchsorted(self.blocks[:, 1], record, "right") - 1]
        return f"record {record - first + 1:,} of the block at byte {byte:,}"


class Decoder:
    """Decodes the files that share one schema. `wants` may also be what compiles that schema."""

    def __init__(
        self, file: Container, wants: Mapping[str, Want] | Callable[[Type], Program]
    ) -> None:
        try:
            schema = parse_schema(file.schema)
            self._program = wants(schema) if callable(wants) else compile_schema(schema, wants)
        except SchemaError as error:
            raise BadFileError(file.path, f"has a schema that cannot be used: {error}") from None
        self._spare_records = MAX_EMPTY_RECORDS if schema.empty else 0
        self._code = np.array(self._program.code, np.int64)
        tables, nested = self._program.tables, self._program.nested
        self._widths = np.array(
            [FIRST_FIELD + len(tables[name]) + len(nested[name]) for name in tables], np.int64
        )
        self._rows_per_byte = np.full(len(tables), 1 / 128)

    def batches(self, span: FileSplit) -> Iterator[Batch]:
        constants = self._program.constants
        data = np.empty(0, np.uint8)
        frames: list[tuple[int, int, int, int]] = []
        used = end = 0
        for block in read_blocks(span):
            size = len(block.data)
            self._check_count(span.file, block)
            if frames and (used + size > len(constants) + BATCH_BYTES or self._spare_records):
                yield self._decode(FileSplit(span.file, frames[0][3], end), data, frames)
                frames = []
            if not frames:
                used = len(constants)
                data = np.empty(used + max(BATCH_BYTES, size) + PADDING, np.uint8)
                data.data[:used] = constants
            data.data[used : used + size] = block.data
            frames.append((used, used + size, block.count, block.start))
            used, end = used + size, block.end
        if frames:
            yield self._decode(FileSplit(span.file, frames[0][3], end), data, frames)

    def no_rows(self) -> dict[str, Table]:
        data = np.zeros(PADDING, np.uint8)
        return {
            name: Table(columns, np.empty((0, width), np.int64), np.empty((0, width), bool), data)
            for (name, columns), width in zip(
                self._program.tables.items(), self._widths, strict=True
            )
        }

    def _check_count(self, file: Container, block: Block) -> None:
        if block.count > len(block.data) + self._spare_records:
            raise BadFileError(
                file.path,
                f"is corrupt: the block at byte {block.start:,} claims {block.count:,} records "
                f"in {len(block.data):,} bytes",
            )

    def _decode(
        self, span: FileSplit, data: NDArray[np.uint8], frames: list[tuple[int, int, int, int]]
    ) -> Batch:
        blocks = np.array(frames, np.int64)
        used, counts = frames[-1][kernel.END], blocks[:, kernel.COUNT]
        starts = np.full(counts.sum() + 1, used, np.int64)
        places = np.column_stack([blocks[:, 3], counts.cumsum() - counts])
        batch = Batch(span, {}, data[: used + PADDING], starts, places)
        stack = np.empty(8 * kernel.MAX_DEPTH, np.int64)
        capacity = (self._rows_per_byte * used).astype(np.int64)
        while True:
            sizes = (capacity + 1) * self._widths
            layout = np.column_stack([sizes.cumsum() - sizes, self._widths, capacity, capacity * 0])
            cells, present = np.empty(sizes.sum(), np.int64), np.zeros(sizes.sum(), np.bool_)
            fault = kernel.run(
                self._code, batch.data, blocks, layout, cells, present, stack, starts
            )
            if fault:
                raise BadFileError(
                    span.file.path, _describe(batch, Fault(fault & 0xFF), fault >> 8)
                )
            rows = layout[:, kernel.ROWS]
            if (rows <= capacity).all():
                break
            capacity = rows
        self._rows_per_byte = np.minimum(1.2 * rows / max(used, 1), 1 / 16)
        for (name, columns), (base, width, _, count) in zip(
            self._program.tables.items(), layout, strict=True
        ):
            area = slice(base, base + count * width)
            shaped = (cells[area].reshape(-1, width), present[area].reshape(-1, width))
            table = Table(columns, *shaped, batch.data)
            lists = [_read_nested(batch, table, field) for field in self._program.nested[name]]
            batch.tables[name] = replace(table, nested=tuple(lists))
        return batch


def _read_nested(batch: Batch, table: Table, field: Nested) -> NestedValues:
    """Afterwards, the field's cell in each row holds the number of its value."""
    raw = replace(table, columns={"raw": Column(field.cell, "raw")}).series("raw").fill_null(b"")
    numbers = raw.rank("dense").cast(pl.Int64).to_numpy() - 1
    _, firsts = np.unique(numbers, return_index=True)
    values = []
    for row, encoded in zip(firsts, raw.gather(firsts), strict=True):
        try:
            values.append(field.properties(encoded) if encoded else {})
        except ValueError as error:
            cause = "has text that is not UTF-8" if isinstance(error, UnicodeError) else error
            place = f"{field.name} in {batch.place(table.root[row])}"
            raise BadFileError(batch.span.file.path, f"is refused: {place} {cause}") from None
    table.cells[:, field.cell] = numbers
    return NestedValues(field, values)


def _describe(batch: Batch, fault: Fault, where: int) -> str:
    if fault == Fault.LEFTOVER:
        byte = batch.blocks[where, 0]
        return f"is corrupt: the block at byte {byte:,} has bytes left after its last record"
    return _CAUSES[fault].format(batch.place(where))
