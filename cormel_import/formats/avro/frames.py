"""Any Avro file's records as a frame, with their lists, inner records and logical types.

The kernel fills a table for the records and one for each array's items; Arrow then nests them.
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
from cormel_import.formats.avro.schema import COLUMN_KINDS, SchemaError, Type
from cormel_import.formats.avro.table import Table, detached
from cormel_import.formats.text.intervals import packed_interval_text
from cormel_import.formats.text.uuids import as_uuids

MAX_FIELDS = 5_000
_MOST_DIGITS = 1_000

# Gives a field's value for each row of its table.
Build = Callable[[dict[str, Table]], pl.Series]

_NANOSECONDS = {"millis": 10**6, "micros": 10**3, "nanos": 1}
_UNITS: dict[str, Any] = {"millis": "ms", "micros": "us", "nanos": "ns"}


class FrameDecoder:
    """`recursive` names the fields that are passed over, because no frame could hold them.

    `wide_decimals` names those that come as text, because a frame's decimals are too narrow.
    """

    def __init__(self, file: Container) -> None:
        self._file, self._compiler = file, _FrameCompiler({})
        self._decoder = Decoder(file, self._compiler.program)
        self.recursive = self._compiler.recursive
        self.wide_decimals = self._compiler.wide_decimals

    @property
    def schema(self) -> pl.Schema:
        return self._frame(self._decoder.no_rows()).schema

    def read(self, span: FileSplit) -> pl.DataFrame:
        frames = [detached(self._frame(batch.tables)) for batch in self._decoder.batches(span)]
        return pl.concat(frames) if frames else self.schema.to_frame()

    def _frame(self, tables: dict[str, Table]) -> pl.DataFrame:
        try:
            values = self._compiler.build(tables)
        except OverflowError as error:
            raise BadFileError(self._file.path, f"is corrupt: {error}") from None
        return values.struct.unnest() if values.dtype == pl.Struct else values.to_frame("value")


class _FrameCompiler(Compiler):
    def program(self, schema: Type) -> Program:
        self.recursive: list[str] = []
        self.wide_decimals: list[str] = []
        self.fields_left = MAX_FIELDS
        _, self.build = self.rows_of(schema, "", ())
        self.emit(Op.STOP)
        self.link()
        return Program(self.code, self.tables, self.nested, bytes(self.constants))

    def rows_of(self, item: Type, path: str, within: tuple[Type, ...]) -> tuple[str, Build]:
        """A new table, with a row for each such value."""
        table = str(len(self.tables))
        self.tables[table], self.nested[table] = {}, []
        call, over = self.emit(Op.CALL, int(table)), self.emit(Op.JUMP)
        self.point_here(call)
        build = self.field(item, table, path, within)
        self.emit(Op.RETURN)
        self.point_here(over)
        return table, build

    def field(self, member: Type, table: str, path: str, within: tuple[Type, ...]) -> Build:
        if (fields_left := self.fields_left - 1) < 0:
            raise SchemaError(f"it has more than the limit of {MAX_FIELDS:,} fields")
        self.fields_left = fields_left
        if any(record in within for record in member.records()):
            self.recursive.append(path)
        elif member.kind == "union" and member.branches():
            builds: list[Build] = []
            self.branches(member, lambda own: builds.append(self.field(own, table, path, within)))
            return partial(_either, builds)
        elif member.kind in COLUMN_KINDS:
            kind = "raw" if member.kind in ("bytes", "fixed") else COLUMN_KINDS[member.kind]
            self.scalar(member, self.new_cell(table, kind))
            if _is_wide_decimal(member):
                self.wide_decimals.append(path)
            return partial(_scalar, member, table, next(reversed(self.tables[table])))
        elif member.kind != "null" and not (
            member.empty or (member.kind == "array" and member.members[0].empty)
        ):
            return self.container(member, table, path, within)
        self.value(member)
        return lambda tables: pl.repeat(None, len(tables[table]), eager=True)

    def container(self, member: Type, table: str, path: str, within: tuple[Type, ...]) -> Build:
        # A value of no bytes marks the rows that have one.
        self.emit(Op.FIXED, cell := self.new_cell(table, "raw"))
        if member.kind == "record":
            fields = {
                name: self.field(own, table, f"{path}.{name}".lstrip("."), (*within, member))
                for name, own in member.fields.items()
            }
            return partial(_record, fields, table, cell)
        (item,) = member.members
        if member.kind == "map":
            item = Type("record", fields={"key": Type("string"), "value": item})
        self.emit(Op.ITEMS)
        loop = self.emit(Op.NEXT)
        items, build = self.rows_of(item, path, within)
        self.emit(Op.JUMP, argument=loop)
        self.point_here(loop)
        return partial(_list, build, items, table, cell)

    def new_cell(self, table: str, kind: str) -> int:
        cell = self.next_cell(table)
        self.tables[table][str(cell)] = Column(cell, kind)
        return cell


def _record(fields: dict[str, Build], table: str, cell: int, tables: dict[str, Table]) -> pl.Series:
    records = pl.DataFrame({name: build(tables) for name, build in fields.items()}).to_struct()
    return pl.select(pl.when(pl.Series(tables[table].present[:, cell])).then(records)).to_series()


def _list(build: Build, items: str, table: str, cell: int, tables: dict[str, Table]) -> pl.Series:
    offsets = np.searchsorted(tables[items].parent, np.arange(len(tables[table]) + 1))
    is_null = pa.array(~tables[table].present[:, cell])
    return pl.Series(pa.LargeListArray.from_arrays(offsets, build(tables).to_arrow(), mask=is_null))


def _either(builds: list[Build], tables: dict[str, Table]) -> pl.Series:
    """Single values of several types become text; with records or lists, each type is a field."""
    branches = [build(tables) for build in builds]
    if len({branch.dtype for branch in branches}) > 1:
        if any(branch.dtype.is_nested() for branch in branches):
            return pl.DataFrame({f"member{n}": own for n, own in enumerate(branches)}).to_struct()
        branches = [
            b.bin.encode("hex") if b.dtype == pl.Binary else b.cast(pl.String) for b in branches
        ]
    return pl.select(pl.coalesce(branches)).to_series()


def _scalar(member: Type, table: str, name: str, tables: dict[str, Table]) -> pl.Series:
    values = tables[table].series(name)
    kind, _, unit = member.logical.rpartition("-")
    if values.dtype == pl.Int64 and member.logical == "date":
        return values.cast(pl.Date, strict=False)
    if values.dtype == pl.Int64 and unit in _UNITS:
        if kind == "time":
            return (values * _NANOSECONDS[unit]).cast(pl.Time)
        if kind in ("timestamp", "local-timestamp"):
            return values.cast(pl.Datetime(_UNITS[unit], "UTC" if kind == "timestamp" else None))
    if values.dtype == pl.Binary and _is_wide_decimal(member):
        return _decimals_as_text(values, member.scale)
    if (
        values.dtype == pl.Binary
        and member.logical == "duration"
        and (values.bin.size() == 12).all()
    ):
        return pl.Series(
            [value and packed_interval_text(value) for value in values], dtype=pl.String
        )
    if values.dtype == pl.Binary and member.logical == "decimal":
        return _decimals(values, member.precision, member.scale)
    if values.dtype == pl.Binary and member.logical == "uuid":
        return as_uuids(values)
    return values


def _is_wide_decimal(member: Type) -> bool:
    return (
        member.logical == "decimal" and member.precision > 38 and 0 <= member.scale <= _MOST_DIGITS
    )


def _decimals_as_text(values: pl.Series, scale: int) -> pl.Series:
    # A byte holds more than two digits.
    if (values.bin.size() > _MOST_DIGITS // 2).any():
        raise OverflowError(f"a decimal has more than the limit of {_MOST_DIGITS:,} digits")
    integers = (None if value is None else int.from_bytes(value, signed=True) for value in values)
    texts = [None if n is None else f"{Decimal(f'{n}e-{scale}'):f}" for n in integers]
    return pl.Series(texts, dtype=pl.String)


def _decimals(values: pl.Series, precision: int, scale: int) -> pl.Series:
    """Avro's are two's complement, highest byte first, in as few bytes as they need."""
    digits = values.bin.encode("hex").fill_null("")
    if (digits.str.len_bytes() > 32).any() or not 0 <= scale <= 38:
        raise OverflowError("a decimal has more than the limit of 38 digits")
    padded = (
        pl.when(digits >= "8").then(digits.str.pad_start(32, "f")).otherwise(digits.str.zfill(32))
    )
    joined = pl.select(padded.str.join("").str.decode("hex")).item()
    data = pa.py_buffer(np.frombuffer(joined, np.uint8).reshape(-1, 16)[:, ::-1].tobytes())
    dtype = pa.decimal128(min(max(precision, scale, 1), 38), scale)
    decimals = pl.Series(pa.Array.from_buffers(dtype, len(values), [None, data]))
    return pl.select(pl.when(values.is_not_null()).then(decimals)).to_series()
