"""Convert many valid protobuf messages to the text of OTLP's JSON, column by column.

The text is what `objects.decode` gives, in JSON without spaces.
"""

import json

import numpy as np
import polars as pl
import pyarrow as pa

from cormel_import.formats.otlp.attributes import spread
from cormel_import.formats.otlp.objects import decode
from cormel_import.formats.otlp.schema import MESSAGES, Field, FieldType
from cormel_import.formats.otlp.wire import (
    SIZE_MASK,
    ByteArray,
    Int64Array,
    Messages,
    read_messages,
    view_slices,
)

# Few messages of these types are distinct.
_REPETITIVE_MESSAGES = ("Resource", "Scope", "KeyValue")
_ESCAPES = {
    character: json.dumps(character)[1:-1] for character in ('"', "\\", *map(chr, range(32)))
}
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_ID_DIGITS = {FieldType.TRACE_ID: 32, FieldType.SPAN_ID: 16}


def as_json(data: ByteArray, slices: Int64Array, message: str) -> pl.Series:
    """Return the JSON of the messages of type `message` at these slices."""
    if not len(slices):
        return pl.Series(dtype=pl.String)
    if message == "Value":
        values = (decode(value, message) for value in view_slices(data, slices, pa.binary_view()))
        return pl.Series(list(map(_ENCODER.encode, values)))
    if message not in _REPETITIVE_MESSAGES:
        return _objects(read_messages(data, slices, message), message, len(slices))
    rows = view_slices(data, slices, pa.binary_view()).to_frame("bytes").with_row_index()
    first_equal: Int64Array = (
        rows.select(pl.col("index").first().over("bytes")).to_series().to_numpy()
    )
    is_first = first_equal == np.arange(len(slices))
    texts = _objects(read_messages(data, slices[is_first], message), message, int(is_first.sum()))
    return texts.gather((is_first.cumsum() - 1)[first_equal])


def _objects(messages: Messages, message: str, count: int) -> pl.Series:
    """Return an object for each message, with its single fields first."""
    fields = sorted(dict.fromkeys(MESSAGES[message].values()), key=lambda field: field.is_repeated)
    members = (
        f'"{field.name}":'
        + (_lists(messages, field, count) if field.is_repeated else _single_values(messages, field))
        for field in fields
    )
    return pl.select(
        "{" + pl.concat_str(members, separator=",", ignore_nulls=True) + "}"
    ).to_series()


def _lists(messages: Messages, field: Field, count: int) -> pl.Expr:
    """Return a repeated field's list for each message, or null if it has no item."""
    items = messages.items[field.name]
    texts = as_json(messages.data, items.slices, field.type_name)
    lengths = np.bincount(items.owners, minlength=count)
    offsets = np.append(0, lengths.cumsum())
    lists = pl.Series(pa.LargeListArray.from_arrays(offsets, texts.to_arrow()))
    return pl.when(pl.Series(lengths > 0)).then("[" + pl.lit(lists).list.join(",") + "]")


def _single_values(messages: Messages, field: Field) -> pl.Expr:
    """Return a field's value for each message, or null if it is absent or has its default."""
    raw = messages.fields[field.name]
    if field.type == FieldType.MESSAGE:
        rows = np.flatnonzero(raw)
        texts = as_json(messages.data, raw[rows], field.type_name)
        return pl.lit(spread(texts, rows, len(raw)))
    is_given = raw != 0
    if field.type == FieldType.TEXT:
        is_given = raw & SIZE_MASK > 0
        values = pl.format('"{}"', pl.lit(messages.text(field.name)).str.replace_many(_ESCAPES))
    elif field.type in _ID_DIGITS:
        is_given = raw & SIZE_MASK > 0
        digits = pl.lit(messages.bytes(field.name)).bin.encode("hex")
        values = pl.format('"{}"', digits.str.zfill(_ID_DIGITS[field.type]))
    else:
        numbers = pl.lit(pl.Series(raw.view(np.uint64))).cast(pl.String)
        values = pl.format('"{}"', numbers) if field.type == FieldType.TIME else numbers
    return pl.when(pl.Series(is_given)).then(values)
