"""Decode any Avro file into a frame, with its lists, inner records and logical types.

The kernel fills one flat table for the records and one for the items of each array. While the
schema is compiled, each field also gets a *builder*: a function that assembles the field's column
from those tables.
"""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from cormel_import.errors import BadFileError
from cormel_import.formats.avro.container import Container, FileSplit
from cormel_import.formats.avro.decoder import Decoder
from cormel_import.formats.avro.program import Column, Compiler, Op, Program
from cormel_import.formats.avro.schema import COLUMN_KINDS, AvroType, SchemaError
from cormel_import.formats.avro.table import Table, detach_text
from cormel_import.formats.text.intervals import decode_interval
from cormel_import.formats.text.uuids import format_uuids

MAX_FIELDS = 5_000
_MAX_DECIMAL_DIGITS = 1_000
# The precision of a 128-bit decimal, the widest that polars has.
_DECIMAL128_DIGITS = 38

# Returns a field's value for each row of its table.
Builder = Callable[[dict[str, Table]], pl.Series]

_NANOSECONDS = {"millis": 10**6, "micros": 10**3, "nanos": 1}
_UNITS: dict[str, Any] = {"millis": "ms", "micros": "us", "nanos": "ns"}


class FrameDecoder:
    """Decodes the splits of one file into frames.

    `recursive` names the fields that are skipped, because no frame can hold a recursive type.
    `wide_decimals` names those that are read as text, because a frame's decimals are too narrow.
    """

    def __init__(self, file: Container) -> None:
        self._file = file
        self._compiler = _FrameCompiler({})
        self._decoder = Decoder(file, self._compiler.compile)
        self.recursive = self._compiler.recursive
        self.wide_decimals = self._compiler.wide_decimals

    @property
    def schema(self) -> pl.Schema:
        """Return the schema of the frames."""
        return self._frame(self._decoder.empty_tables()).schema

    def read(self, file_split: FileSplit) -> pl.DataFrame:
        """Return a split's records, one per row."""
        frames = [
            detach_text(self._frame(batch.tables)) for batch in self._decoder.batches(file_split)
        ]
        return pl.concat(frames) if frames else self.schema.to_frame()

    def _frame(self, tables: dict[str, Table]) -> pl.DataFrame:
        try:
            values = self._compiler.build(tables)
        except OverflowError as error:
            raise BadFileError(self._file.path, f"is corrupt: {error}") from None
        return values.struct.unnest() if values.dtype == pl.Struct else values.to_frame("value")


class _FrameCompiler(Compiler):
    """Compiles a schema so that every field is kept. `build` is the whole record's builder."""

    def compile(self, schema: AvroType) -> Program:
        """Compile the file's schema."""
        self.recursive: list[str] = []
        self.wide_decimals: list[str] = []
        self.fields_left = MAX_FIELDS
        _, self.build = self.compile_table(schema, "", ())
        self.emit(Op.STOP)
        self.link()
        return Program(self.code, self.tables, self.nested, bytes(self.constants))

    def compile_table(
        self, item: AvroType, path: str, ancestors: tuple[AvroType, ...]
    ) -> tuple[str, Builder]:
        """Add a table with a row for each value of `item`. Return its name and its builder."""
        table = str(len(self.tables))
        self.tables[table] = {}
        self.nested[table] = []
        call = self.emit(Op.CALL, int(table))
        jump_past = self.emit(Op.JUMP)
        self.patch_jump(call)
        build = self.compile_field(item, table, path, ancestors)
        self.emit(Op.RETURN)
        self.patch_jump(jump_past)
        return table, build

    def compile_field(
        self, avro_type: AvroType, table: str, path: str, ancestors: tuple[AvroType, ...]
    ) -> Builder:
        """Compile a field of `table`, and return its builder. `ancestors` are its outer records."""
        self.fields_left -= 1
        if self.fields_left < 0:
            raise SchemaError(f"it has more than the limit of {MAX_FIELDS:,} fields")
        if any(record in ancestors for record in avro_type.records()):
            self.recursive.append(path)
        elif avro_type.kind == "union" and avro_type.branches():
            builders: list[Builder] = []
            self.compile_branches(
                avro_type,
                lambda branch: builders.append(self.compile_field(branch, table, path, ancestors)),
            )
            return partial(_build_union, builders)
        elif avro_type.kind in COLUMN_KINDS:
            kind = "raw" if avro_type.kind in ("bytes", "fixed") else COLUMN_KINDS[avro_type.kind]
            self.compile_scalar(avro_type, self.new_cell(table, kind))
            if _is_wide_decimal(avro_type):
                self.wide_decimals.append(path)
            return partial(_build_scalar, avro_type, table, next(reversed(self.tables[table])))
        elif _can_hold_data(avro_type):
            return self.compile_container(avro_type, table, path, ancestors)
        # The value is skipped, and its column is null.
        self.compile_value(avro_type)
        return lambda tables: pl.repeat(None, len(tables[table]), eager=True)

    def compile_container(
        self, avro_type: AvroType, table: str, path: str, ancestors: tuple[AvroType, ...]
    ) -> Builder:
        """Compile a record, an array or a map, and return its builder."""
        # Reading a value of zero bytes marks the rows in which the container is not null.
        cell = self.new_cell(table, "raw")
        self.emit(Op.FIXED, cell)
        if avro_type.kind == "record":
            fields = {
                name: self.compile_field(
                    field_type, table, f"{path}.{name}".lstrip("."), (*ancestors, avro_type)
                )
                for name, field_type in avro_type.fields.items()
            }
            return partial(_build_struct, fields, table, cell)
        (item,) = avro_type.members
        if avro_type.kind == "map":
            item = AvroType("record", fields={"key": AvroType("string"), "value": item})
        self.emit(Op.ITEMS)
        loop = self.emit(Op.NEXT)
        items, build = self.compile_table(item, path, ancestors)
        self.emit(Op.JUMP, argument=loop)
        self.patch_jump(loop)
        return partial(_build_list, build, items, table, cell)

    def new_cell(self, table: str, kind: str) -> int:
        """Add a column to a table, and return its cell."""
        cell = self.next_cell(table)
        self.tables[table][str(cell)] = Column(cell, kind)
        return cell


def _can_hold_data(avro_type: AvroType) -> bool:
    """Return False for null, for a type that takes no bytes, and for an array of such a type."""
    if avro_type.kind == "array" and avro_type.members[0].takes_no_bytes:
        return False
    return avro_type.kind != "null" and not avro_type.takes_no_bytes


def _build_struct(
    fields: dict[str, Builder], table: str, cell: int, tables: dict[str, Table]
) -> pl.Series:
    records = pl.DataFrame({name: build(tables) for name, build in fields.items()}).to_struct()
    is_present = pl.Series(tables[table].present[:, cell])
    return records if is_present.all() else pl.select(pl.when(is_present).then(records)).to_series()


def _build_list(
    build: Builder, items: str, table: str, cell: int, tables: dict[str, Table]
) -> pl.Series:
    """Build lists from the table `items`, whose rows are in the order of their parents."""
    offsets = np.searchsorted(tables[items].parent, np.arange(len(tables[table]) + 1))
    is_null = pa.array(~tables[table].present[:, cell])
    return pl.Series(pa.LargeListArray.from_arrays(offsets, build(tables).to_arrow(), mask=is_null))


def _build_union(builders: list[Builder], tables: dict[str, Table]) -> pl.Series:
    """Combine a union's branches: scalars of several types as text, and nested ones as a struct."""
    branches = [build(tables) for build in builders]
    if len({branch.dtype for branch in branches}) > 1:
        if any(branch.dtype.is_nested() for branch in branches):
            return pl.DataFrame(
                {f"member{i}": branch for i, branch in enumerate(branches)}
            ).to_struct()
        branches = [
            branch.bin.encode("hex") if branch.dtype == pl.Binary else branch.cast(pl.String)
            for branch in branches
        ]
    return pl.select(pl.coalesce(branches)).to_series()


def _build_scalar(
    avro_type: AvroType, table: str, name: str, tables: dict[str, Table]
) -> pl.Series:
    """Return a scalar column, converted to its logical type if it has one that we know."""
    values = tables[table].whole_frame[name]
    if values.dtype == pl.Int64:
        return _convert_integers(values, avro_type.logical)
    if values.dtype == pl.Binary:
        return _convert_bytes(values, avro_type)
    return values


def _convert_integers(values: pl.Series, logical_type: str) -> pl.Series:
    if logical_type == "date":
        return values.cast(pl.Date, strict=False)
    kind, _, unit = logical_type.rpartition("-")
    if unit in _UNITS and kind == "time":
        return (values * _NANOSECONDS[unit]).cast(pl.Time)
    if unit in _UNITS and kind in ("timestamp", "local-timestamp"):
        return values.cast(pl.Datetime(_UNITS[unit], "UTC" if kind == "timestamp" else None))
    return values


def _convert_bytes(values: pl.Series, avro_type: AvroType) -> pl.Series:
    if _is_wide_decimal(avro_type):
        return _decimals_as_text(values, avro_type.scale)
    # A duration is three 32-bit integers: months, days and milliseconds.
    if avro_type.logical == "duration" and (values.bin.size() == 12).all():
        texts = [value and decode_interval(value) for value in values]
        return pl.Series(texts, dtype=pl.String)
    if avro_type.logical == "decimal":
        return _decode_decimals(values, avro_type.precision, avro_type.scale)
    if avro_type.logical == "uuid":
        return format_uuids(values)
    return values


def _is_wide_decimal(avro_type: AvroType) -> bool:
    return (
        avro_type.logical == "decimal"
        and avro_type.precision > _DECIMAL128_DIGITS
        and 0 <= avro_type.scale <= _MAX_DECIMAL_DIGITS
    )


def _decimals_as_text(values: pl.Series, scale: int) -> pl.Series:
    # A byte holds more than two digits.
    if (values.bin.size() > _MAX_DECIMAL_DIGITS // 2).any():
        raise OverflowError(f"a decimal has more than the limit of {_MAX_DECIMAL_DIGITS:,} digits")
    integers = (None if value is None else int.from_bytes(value, signed=True) for value in values)
    texts = [
        None if unscaled is None else f"{Decimal(f'{unscaled}e-{scale}'):f}"
        for unscaled in integers
    ]
    return pl.Series(texts, dtype=pl.String)


def _decode_decimals(values: pl.Series, precision: int, scale: int) -> pl.Series:
    """Convert Avro's decimals to Arrow's.

    Avro's are big-endian two's complement, in as few bytes as they need. Arrow's are little-endian,
    in 16 bytes.
    """
    digits = values.bin.encode("hex").fill_null("")
    if (digits.str.len_bytes() > 32).any() or not 0 <= scale <= _DECIMAL128_DIGITS:
        raise OverflowError(f"a decimal has more than the limit of {_DECIMAL128_DIGITS} digits")
    sign_extended = (
        pl.when(digits >= "8").then(digits.str.pad_start(32, "f")).otherwise(digits.str.zfill(32))
    )
    big_endian = pl.select(sign_extended.str.join("").str.decode("hex")).item()
    data = pa.py_buffer(np.frombuffer(big_endian, np.uint8).reshape(-1, 16)[:, ::-1].tobytes())
    dtype = pa.decimal128(min(max(precision, scale, 1), _DECIMAL128_DIGITS), scale)
    decimals = pl.Series(pa.Array.from_buffers(dtype, len(values), [None, data]))
    return pl.select(pl.when(values.is_not_null()).then(decimals)).to_series()
