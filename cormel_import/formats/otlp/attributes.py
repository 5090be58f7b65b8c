"""Read the attributes of many OTLP messages, and spread them into a column per name and type.

An attribute's *owner* is the row of the message that it belongs to. Its *code* is the number of its
name, shifted left, plus the *kind* of its value. Its value is a number, or a slice of the data (see
`wire`).
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from cormel_import.formats.otlp.attribute_kernels import (
    BOOLEAN,
    BYTES,
    DOUBLE,
    HASH_TABLE_SLOTS,
    KIND_BITS,
    KIND_BY_TAG,
    KIND_MASK,
    LIST,
    LONG,
    MALFORMED,
    MAP,
    NAME_SLICE,
    NAMES_FULL,
    REPEAT_COUNT,
    TEXT,
    parse_attributes,
    parse_list_items,
    spread_scalars,
)
from cormel_import.formats.otlp.objects import decode, to_python
from cormel_import.formats.otlp.schema import MalformedError
from cormel_import.formats.otlp.wire import (
    ByteArray,
    Int64Array,
    RepeatedField,
    read_messages,
    view_slices,
)
from cormel_import.jit.words import u64

MAX_NAMES = 5_000
MAX_NAME_BYTES = 1_000
TOO_MANY_NAMES = f"more than the limit of {MAX_NAMES:,} distinct attribute names"

# The columns of attributes that have a row for each value.
OWNER = ":owner"
COLUMN = ":column"
VALUE = ":value"

# Gives the column for a name and a polars type.
ColumnNamer = Callable[["AttributeName", Any], str]

_ARROW_TYPES = {TEXT: pa.string_view(), BYTES: pa.binary_view(), DOUBLE: pa.float64()}
_SCALAR_DTYPES: dict[int, Any] = {
    TEXT: pl.String,
    BYTES: pl.Binary,
    LONG: pl.Int64,
    DOUBLE: pl.Float64,
    BOOLEAN: pl.Boolean,
}


class AttributeName(NamedTuple):
    """Represents an attribute's name.

    `occurrence` tells apart its different values within one message.
    """

    text: str
    occurrence: int = 1


@dataclass(frozen=True)
class Attributes:
    """Many attributes, with an item for each in `owners`, `codes` and `values`."""

    data: ByteArray
    names: list[AttributeName]
    owners: Int64Array
    codes: Int64Array
    values: Int64Array

    def types(self) -> set[tuple[AttributeName, Any]]:
        """Return each combination of a name and a polars type that occurs."""
        scalars = {
            (self.names[code >> KIND_BITS], _SCALAR_DTYPES[code & KIND_MASK])
            for code in self._scalar_codes()
        }
        return scalars | {
            (self.names[number], values.dtype)
            for rows, values in self._nested_values()
            for number in np.unique(self.codes[rows] >> KIND_BITS)
        }

    def only(self, is_wanted: Callable[[AttributeName], bool]) -> "Attributes":
        """Return the attributes whose names are wanted."""
        is_kept = np.array(list(map(is_wanted, self.names)), np.bool_)[self.codes >> KIND_BITS]
        return replace(
            self,
            owners=self.owners[is_kept],
            codes=self.codes[is_kept],
            values=self.values[is_kept],
        )

    def owners_of_true(self, text: str) -> Int64Array:
        """Return the owners for which the attribute named `text` is true, or the string `true`."""
        code_has_name = np.repeat([name.text == text for name in self.names], 1 << KIND_BITS)
        rows = np.flatnonzero(code_has_name[self.codes])
        kinds = self.codes[rows] & KIND_MASK
        values = self.values[rows]
        texts = view_slices(self.data, np.where(kinds == TEXT, values, 0), pa.string_view())
        is_true = (texts.str.to_lowercase() == "true").to_numpy()
        return np.compress(is_true | (kinds == BOOLEAN) & (values != 0), self.owners[rows])

    def hashes(self, count: int) -> NDArray[np.uint64]:
        """Hash the attributes of each of `count` owners, in whatever order they come."""
        kinds = self.codes & KIND_MASK
        is_slice = kinds <= MAP
        names = pl.Series([name.text for name in self.names], dtype=pl.String)
        rows = {
            "name": names.hash().gather(self.codes >> KIND_BITS),
            "kind": kinds,
            "number": np.where(is_slice, 0, self.values),
            "bytes": view_slices(self.data, np.where(is_slice, self.values, 0), pa.binary_view()),
        }
        sums = np.zeros(count, u64)
        np.add.at(sums, self.owners, pl.DataFrame(rows).hash_rows().to_numpy())
        return sums

    def long_tables(self, column_name: ColumnNamer) -> list[pl.DataFrame]:
        """Return OWNER, COLUMN and VALUE of each attribute, in tables with one type of value."""
        kinds = self.codes & KIND_MASK
        groups = list(self._nested_values())
        for kind in _SCALAR_DTYPES:
            rows = np.flatnonzero(kinds == kind)
            if len(rows):
                groups.append((rows, _scalar_series(self.data, kind, self.values[rows])))
        tables = []
        for rows, values in groups:
            numbers, places = np.unique(self.codes[rows] >> KIND_BITS, return_inverse=True)
            names = pl.Series([column_name(self.names[number], values.dtype) for number in numbers])
            table = {OWNER: self.owners[rows], COLUMN: names[places], VALUE: values}
            tables.append(pl.DataFrame(table))
        return tables

    def columns(self, count: int, column_name: ColumnNamer) -> list[pl.Series]:
        """Return a column with a row for each of `count` owners, for each name and type, sorted."""
        codes = self._scalar_codes()
        column_by_code = np.full(len(self.names) << KIND_BITS, -1)
        column_by_code[codes] = range(len(codes))
        # An Arrow view takes two words, and a number one.
        sizes = np.array(
            [2 * count if code & KIND_MASK <= BYTES else count for code in codes], np.int64
        )
        starts = sizes.cumsum() - sizes
        cells = np.zeros(sizes.sum(), u64)
        valid = np.zeros((len(codes), count // 8 + 1), np.uint8)
        spread_scalars(
            self.data, self.owners, self.codes, self.values, column_by_code, starts, cells, valid
        )
        columns = {}
        for code, start, size, bitmap in zip(codes, starts, sizes, valid, strict=True):
            kind = code & KIND_MASK
            name = column_name(self.names[code >> KIND_BITS], _SCALAR_DTYPES[kind])
            buffers = [bitmap, cells[start : start + size], self.data]
            columns[name] = _build_series(kind, count, buffers)
        for rows, values in self._nested_values():
            for attribute, places in self._group_by_name(rows):
                column = spread(values[places], self.owners[rows[places]], count)
                name = column_name(attribute, values.dtype)
                # JSON text shares its column with the attribute's plain strings, and empty lists
                # share theirs with its lists of text.
                columns[name] = column.fill_null(columns[name]) if name in columns else column
        return [columns[name].alias(name) for name in sorted(columns)]

    def _scalar_codes(self) -> list[int]:
        """Return the distinct codes of the attributes that are neither lists nor maps."""
        codes = np.flatnonzero(np.bincount(self.codes)).tolist()
        return [code for code in codes if code & KIND_MASK in _SCALAR_DTYPES]

    def _nested_values(self) -> Iterator[tuple[Int64Array, pl.Series]]:
        """Yield the rows and the values of lists and maps, in groups that each have one type.

        Lists whose items are scalars of one kind are converted in bulk, and the rest one by one.
        """
        # LIST and MAP differ only in their lowest bit, so one comparison finds both.
        nested_rows = np.flatnonzero(self.codes & (KIND_MASK - 1) == LIST)
        if not len(nested_rows):
            return
        list_rows = nested_rows[self.codes[nested_rows] & KIND_MASK == LIST]
        items = read_messages(self.data, self.values[list_rows], "List").items["values"]
        item_kinds = np.empty_like(items.slices)
        item_values = np.empty_like(items.slices)
        parse_list_items(self.data, items.slices, KIND_BY_TAG, item_kinds, item_values)
        # Within a list, an empty value is a null and not a string, so its list is irregular.
        item_kinds[(item_kinds == TEXT) & (item_values == 0)] = MALFORMED
        lengths = np.bincount(items.owners, minlength=len(list_rows))
        converted_rows = [list_rows[:0]]
        for kind in sorted({*np.unique(item_kinds).tolist()} & {TEXT, LONG, DOUBLE, BOOLEAN}):
            matching = np.bincount(items.owners[item_kinds == kind], minlength=len(list_rows))
            is_uniform = (matching == lengths) & (lengths > 0)
            if not is_uniform.any():
                continue
            flat = _scalar_series(self.data, kind, item_values[is_uniform[items.owners]])
            offsets = np.append(0, lengths[is_uniform].cumsum())
            lists = pl.Series(pa.LargeListArray.from_arrays(offsets, flat.to_arrow()))
            converted_rows.append(list_rows[is_uniform])
            yield list_rows[is_uniform], lists
        yield from self._irregular_values(np.setdiff1d(nested_rows, np.concatenate(converted_rows)))

    def _irregular_values(self, rows: Int64Array) -> Iterator[tuple[Int64Array, pl.Series]]:
        """Convert maps, and lists that are empty, nested or mixed, once per distinct value."""
        raw = view_slices(self.data, self.values[rows], pa.binary_view())
        convert = cache(_convert_irregular)
        values_by_type: dict[Any, dict[int, Any]] = defaultdict(dict)
        for row, encoded in zip(rows.tolist(), raw, strict=True):
            dtype, value = convert(encoded, self.codes[row] & KIND_MASK == LIST)
            values_by_type[dtype][row] = value
        for dtype, values in values_by_type.items():
            yield np.array([*values]), pl.Series([*values.values()], dtype=dtype)

    def _group_by_name(self, rows: Int64Array) -> Iterator[tuple[AttributeName, Int64Array]]:
        """Yield each name that these rows have, and the places among them that have it."""
        numbers = self.codes[rows] >> KIND_BITS
        order = np.argsort(numbers, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            yield self.names[numbers[places[0]]], places


def spread(values: pl.Series, rows: Any, count: int) -> pl.Series:
    """Return a column with the values at these rows, and null in the others of `count` rows.

    polars would reserve the average size of a list for every row, even for the null ones.
    """
    places = np.full(count, -1)
    places[rows] = np.arange(len(values))
    array = values.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    return pl.Series(values.name, array.take(pa.array(places, mask=places < 0)))


def read_attributes(data: ByteArray, items: RepeatedField) -> Attributes:
    """Parse the `KeyValue` messages of a repeated field, or raise MalformedError."""
    codes = np.empty_like(items.slices)
    values = np.empty_like(items.slices)
    name_rows = np.empty((MAX_NAMES, 3), np.int64)
    hash_table = np.zeros(HASH_TABLE_SLOTS, np.int16)
    count = parse_attributes(
        data, items.owners, items.slices, KIND_BY_TAG, hash_table, name_rows, codes, values
    )
    if count == MALFORMED:
        raise MalformedError("is not valid protobuf, in an attribute")
    if count == NAMES_FULL:
        raise MalformedError(f"has {TOO_MANY_NAMES}")
    encoded_names = view_slices(data, name_rows[:count, NAME_SLICE], pa.binary_view())
    names = [AttributeName(_decode_name(encoded)) for encoded in encoded_names]
    attributes = Attributes(data, names, items.owners, codes, values)
    is_repeated = name_rows[:count, REPEAT_COUNT] > 0
    return _separate_repeats(attributes, is_repeated) if is_repeated.any() else attributes


def _scalar_series(data: ByteArray, kind: int, values: Int64Array) -> pl.Series:
    """Build a column from the numbers or slices of scalars of one kind."""
    if kind <= BYTES:
        return view_slices(data, values, _ARROW_TYPES[kind])
    return _build_series(kind, len(values), [None, values])


def _build_series(kind: int, count: int, buffers: list[Any]) -> pl.Series:
    """Build a column from a validity bitmap, values or views, and the data that views point to."""
    needed = buffers if kind <= BYTES else buffers[:2]
    arrow_buffers = [None if buffer is None else pa.py_buffer(buffer) for buffer in needed]
    arrow_type = _ARROW_TYPES.get(kind, pa.int64())
    values = pl.Series(pa.Array.from_buffers(arrow_type, count, arrow_buffers))
    return values != 0 if kind == BOOLEAN else values


def _decode_name(name: bytes) -> str:
    if len(name) > MAX_NAME_BYTES:
        raise MalformedError(f"has an attribute name over the limit of {MAX_NAME_BYTES:,} bytes")
    text = name.decode(errors="replace")
    if "\0" in text or text.encode() != name:
        raise MalformedError(f"has an attribute name that is not text: {text!r}")
    return text


def _separate_repeats(attributes: Attributes, name_is_repeated: Any) -> Attributes:
    """Drop an owner's exact duplicates, and rename each further value that it has for a name."""
    rows = np.flatnonzero(name_is_repeated[attributes.codes >> KIND_BITS])
    values = attributes.values[rows]
    is_slice = attributes.codes[rows] & KIND_MASK <= MAP
    candidates = pl.DataFrame(
        {
            "owner": attributes.owners[rows],
            "code": attributes.codes[rows],
            "number": np.where(is_slice, 0, values),
            "bytes": view_slices(attributes.data, np.where(is_slice, values, 0), pa.binary_view()),
        }
    )
    is_distinct = candidates.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    name = (pl.col("code") // (1 << KIND_BITS)).alias("name")
    later_occurrences = (
        candidates.filter(is_distinct)
        .select(name, occurrence=name.cum_count().over("owner", name))
        .with_columns(row=rows[is_distinct])
        .filter(pl.col("occurrence") > 1)
        .group_by("name", "occurrence", maintain_order=True)
        .agg("row")
    )
    names = list(attributes.names)
    codes = attributes.codes.copy()
    for name_number, occurrence, renamed_rows in later_occurrences.rows():
        codes[renamed_rows] = len(names) << KIND_BITS | codes[renamed_rows] & KIND_MASK
        names.append(AttributeName(names[name_number].text, occurrence))
        if len(names) > MAX_NAMES:
            raise MalformedError(f"has {TOO_MANY_NAMES}")
    duplicates = rows[~is_distinct]
    return replace(
        attributes,
        names=names,
        owners=np.delete(attributes.owners, duplicates),
        codes=np.delete(codes, duplicates),
        values=np.delete(attributes.values, duplicates),
    )


def _convert_irregular(raw: bytes, is_list: bool) -> tuple[Any, Any]:
    """Return the type and value to store for a map or an irregular list: usually its JSON."""
    name, message = ("arrayValue", "List") if is_list else ("kvlistValue", "Map")
    value = to_python({name: decode(raw, message)})
    if value == []:
        return pl.List(pl.String), value
    # JavaScript has one type of number, and writes the whole ones as integers.
    is_numbers = is_list and set(map(type, value)) == {int, float}
    if is_numbers and all(float(item) == item for item in value if type(item) is int):
        return pl.List(pl.Float64), list(map(float, value))
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=bytes.hex)
    return pl.String, text
