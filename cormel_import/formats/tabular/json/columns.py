"""Turn the members of JSON objects into a typed column for each field.

A field's type follows from the kinds of its values. The objects or lists in a field are split into
members in turn. A field with values of several kinds is left to `mixed_values`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.formats.string_views import new_views, put_view, views_to_series
from cormel_import.formats.tabular import chunks
from cormel_import.formats.tabular.json.members import (
    CONTAINER,
    END,
    KIND,
    NAME,
    START,
    Members,
    split_containers,
)
from cormel_import.formats.tabular.json.mixed_values import (
    inexact_numbers,
    parse_as_text,
    parse_mixed,
)
from cormel_import.formats.tabular.json.mongo import unwrap_extended_json
from cormel_import.formats.tabular.json.scalars import (
    BOOLEAN,
    ESCAPED_TEXT,
    FLOAT,
    INTEGER,
    LIST,
    LONG_FLOAT,
    LONG_INTEGER,
    NULL,
    OBJECT,
    TEXT,
    unescape,
)
from cormel_import.jit.compiler import kernel
from cormel_import.jit.words import u64

# The objects in lists may have this many times the cells of a chunk.
MAX_CELLS_FACTOR = 2
_ANY_TEXT = TEXT | ESCAPED_TEXT
# The columns of a summary of names: the kinds of a name's values, 1 more than the number of the
# last record that has it, and a number by which the names sort.
_KINDS, _LAST_RECORD, _POSITION = range(3)


# For each value, the number of the record that it belongs to.
RecordNumbers = NDArray[np.uint32]


class TooManyCellsError(Exception):
    """The objects in some lists have so many different fields that they do not fit in a chunk."""


def record_columns(members: Members) -> Iterator[pl.Series]:
    """Yield a column for each field of some records."""
    return _field_columns(members, np.arange(members.container_count, dtype=np.uint32))


def _field_columns(members: Members, records: RecordNumbers) -> Iterator[pl.Series]:
    may_have_wrappers = any(name.startswith("$") for name in members.names)
    for texts, kinds in _gather_texts(members, records, by_container=True):
        if may_have_wrappers and kinds & (OBJECT | LIST):
            lists = "[" + unwrap_extended_json(texts.alias("")).fill_null("null") + "]"
            yield _item_column(split_containers(lists), records, False).alias(texts.name)
        else:
            yield _parse(texts.alias(""), kinds, records).alias(texts.name)


def _gather_texts(
    members: Members, records: RecordNumbers, by_container: bool
) -> Iterator[tuple[pl.Series, int]]:
    """Yield the values of each name as JSON text, and their kinds other than null.

    If they are all strings, they are their text instead. There is a row for each container, or else
    for each member. `records` is by container.
    """
    row_count = members.container_count if by_container else len(members.table)
    summary = np.zeros((len(members.names), _POSITION + 1), np.int64)
    _summarize_names(members.table, records, summary, np.empty(len(summary), np.int64))
    in_use = np.flatnonzero(summary[:, _KINDS])
    # A name can be written with and without escapes, and then has several numbers.
    column_by_name: dict[str, int] = {}
    column_by_number = np.zeros(len(members.names), np.int64)
    kinds = np.zeros(len(in_use), np.int64)
    for number in in_use[summary[in_use, _POSITION].argsort()].tolist():
        column = column_by_name.setdefault(members.names[number], len(column_by_name))
        column_by_number[number] = column
        kinds[column] |= summary[number, _KINDS] & ~NULL

    if len(column_by_name) * row_count > MAX_CELLS_FACTOR * chunks.CELLS_PER_CHUNK:
        raise TooManyCellsError
    views = new_views(len(column_by_name), row_count, np.zeros)
    is_valid = np.zeros(views.shape[:2], np.bool_)
    unescaped = np.empty(len(members.data), np.uint8)
    data = np.frombuffer(members.data, np.uint8)
    _write_views(
        data, members.table, int(by_container), column_by_number, kinds, views, is_valid, unescaped
    )
    for name, column in column_by_name.items():
        texts = views_to_series(
            name, views[column, :row_count], is_valid[column, :row_count], [data, unescaped]
        )
        yield texts, int(kinds[column])


def _parse(
    texts: pl.Series, kinds: int, records: RecordNumbers, are_items: bool = False
) -> pl.Series:
    """Convert a field's values, or its lists' items, as `_gather_texts` yields them."""
    if not kinds:
        return pl.repeat(None, len(texts), eager=True)
    if not kinds & ~_ANY_TEXT:
        return texts
    if kinds == BOOLEAN:
        return texts == "true"
    if kinds == OBJECT:
        return _parse_objects(texts, records)
    if kinds == LIST:
        return _parse_lists(texts, records)
    if not kinds & ~(INTEGER | LONG_INTEGER):
        integers = texts.cast(pl.Int64, strict=False)
        if integers.null_count() == texts.null_count():
            return integers
    elif not kinds & ~(INTEGER | FLOAT | LONG_FLOAT):
        floats = texts.cast(pl.Float64)
        if not (
            kinds & LONG_FLOAT and inexact_numbers(texts.filter(floats.cast(pl.String) != texts))
        ):
            return floats
    elif kinds & (_ANY_TEXT | BOOLEAN) and not kinds & (OBJECT | LIST):
        return parse_as_text(texts)
    return parse_mixed(texts, are_items)


def _parse_objects(texts: pl.Series, records: RecordNumbers) -> pl.Series:
    fields = {column.name: column for column in _field_columns(split_containers(texts), records)}
    if not fields:
        return parse_mixed(texts)
    structs = pl.DataFrame(fields).to_struct()
    if not texts.has_nulls():
        return structs
    return pl.select(pl.when(texts.is_not_null()).then(structs)).to_series()


def _parse_lists(texts: pl.Series, records: RecordNumbers) -> pl.Series:
    members = split_containers(texts)
    rows = pl.Series(members.table[:, CONTAINER]).set_sorted()
    items = pl.DataFrame({"row": rows, "item": _item_column(members, records, True)})
    filled = items.group_by("row", maintain_order=True).agg("item")
    # The lists that are empty or null have no items, so each takes one of two further rows.
    lists = pl.concat([filled["item"], pl.Series([[], None], dtype=filled["item"].dtype)])
    positions = len(filled) + texts.is_null().to_numpy()
    positions[filled["row"].to_numpy()] = np.arange(len(filled))
    return lists.gather(positions)


def _item_column(members: Members, records: RecordNumbers, are_items: bool) -> pl.Series:
    """Return the members of some lists as one column.

    `are_items` is False if the lists only serve to wrap the values of a field.
    """
    if not len(members.table):
        return pl.Series(dtype=pl.Null)
    ((texts, kinds),) = _gather_texts(members, records, by_container=False)
    return _parse(texts, kinds, records[members.table[:, CONTAINER]], are_items)


@kernel
def _summarize_names(table: Any, records: Any, summary: Any, record_names: Any) -> None:
    """Fill `summary`. `record_names` is space for the names that one record has.

    Names are in order of first appearance. But a record with more names than all before it together
    puts its own in front, so that an optional field keeps its place among the others. A list of
    objects is stored as JSON text, whose keys have this order.
    """
    name_count = 0
    # The number of names before the current record, and the number in it.
    earlier_count = 0
    record_count = 0
    first_position = 0
    for i in range(len(table)):
        name = summary[table[i, NAME]]
        record = records[table[i, CONTAINER]]
        if not name[_KINDS]:
            name[_POSITION] = name_count
            name_count += 1
        name[_KINDS] |= table[i, KIND]
        if name[_LAST_RECORD] != record + 1:
            name[_LAST_RECORD] = record + 1
            record_names[record_count] = table[i, NAME]
            record_count += 1
        if i + 1 == len(table) or records[table[i + 1, CONTAINER]] != record:
            if record_count > earlier_count:
                first_position -= record_count
                for position in range(record_count):
                    summary[record_names[position], _POSITION] = first_position + position
            earlier_count = name_count
            record_count = 0


@kernel
def _write_views(
    data: Any,
    table: Any,
    by_container: int,
    column_by_number: Any,
    kinds: Any,
    views: Any,
    is_valid: Any,
    unescaped: Any,
) -> None:
    """Fill `views`, `is_valid` and `unescaped`. If an object repeats a name, its last one wins."""
    written = 0
    for i in range(len(table)):
        column = u64(column_by_number[table[i, NAME]])
        row = u64(table[i, CONTAINER] if by_container else i)
        kind = table[i, KIND]
        is_valid[column, row] = kind != NULL
        if kind == NULL:
            continue
        quotes = 0 if kinds[column] & ~_ANY_TEXT else 1
        start = np.int64(table[i, START]) + quotes
        end = np.int64(table[i, END]) - quotes
        if quotes and kind == ESCAPED_TEXT:
            text_start = written
            written = unescape(data, start, end, unescaped, written)
            put_view(views[column, row], unescaped, text_start, written - text_start, 1)
        else:
            put_view(views[column, row], data, start, end - start, 0)
