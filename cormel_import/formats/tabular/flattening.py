"""Flatten nested columns, and find the one type that a column has across chunks and files."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for, name_of

# A float holds every integer up to this size exactly.
EXACT_AS_FLOAT = 1 << 53
# A float keeps every decimal number of up to this many digits.
FLOAT_DIGITS = 15
# The integer types whose values may not fit in Neo4j's 64 bits.
WIDE_INTEGERS = (pl.UInt64, pl.Int128, pl.UInt128)
# polars' decimals have at most this many digits.
MAX_DECIMAL_DIGITS = 38

_TIME_UNITS_COARSEST_FIRST = ("ms", "us", "ns")


def flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Make the field `b` of each struct `a` a column `a.b`. A map becomes a list of structs."""
    if all(dtype != pl.Struct and _basic_type(dtype) == dtype for dtype in set(frame.dtypes)):
        return frame
    columns: dict[str, pl.Series] = {}
    for column in frame:
        for flat_column in _flatten_column(column):
            # JSON can have both {"a": {"b": 1}} and {"a.b": 2}.
            while flat_column.name in columns:
                flat_column = flat_column.alias(column_for(f"{name_of(flat_column.name)}_"))
            columns[flat_column.name] = flat_column
    return pl.DataFrame(columns)


def _flatten_column(column: pl.Series) -> Iterator[pl.Series]:
    dtype = _basic_type(column.dtype)
    if dtype != column.dtype:
        column = column.cast(dtype)
    if column.dtype != pl.Struct:
        yield column
        return
    for child in column.struct.unnest():
        yield from _flatten_column(child.alias(column_for(f"{name_of(column.name)}.{child.name}")))


def _basic_type(dtype: Any) -> Any:
    """Return a type with lists in place of arrays and maps, and text in place of categories."""
    if dtype in (pl.List, pl.Array):
        return pl.List(_basic_type(dtype.inner))
    if dtype == pl.Map:
        entry = pl.Struct({"key": _basic_type(dtype.key), "value": _basic_type(dtype.value)})
        return pl.List(entry)
    if dtype == pl.Struct:
        return pl.Struct({child.name: _basic_type(child.dtype) for child in dtype.fields})
    return pl.String if dtype in (pl.Categorical, pl.Enum) else dtype


def list_items(lists: pl.Series) -> pl.Series:
    """Return the items of all the lists as one series without a name."""
    # polars would take a name such as `*` for a pattern.
    return lists.alias("").explode(empty_as_null=False)


def leaf_columns(column: pl.Series) -> Iterator[pl.Series]:
    """Yield a column's scalar values at any depth, as a series for each field that holds them."""
    if column.dtype == pl.List:
        yield from leaf_columns(list_items(column).alias(column.name))
    elif column.dtype == pl.Struct:
        for child in column.struct.unnest():
            yield from leaf_columns(child)
    else:
        yield column


def type_by_values(column: pl.Series) -> Any:
    """Return a column's type, but with Int128 for integers that a float would round.

    That keeps `common_type` from making floats of them.
    """
    dtype = column.dtype
    if dtype == pl.Int64:
        extremes: list[Any] = [column.min() or 0, column.max() or 0]
        return pl.Int128 if max(map(abs, extremes)) > EXACT_AS_FLOAT else dtype
    if dtype == pl.List:
        return pl.List(type_by_values(list_items(column)))
    if dtype == pl.Struct:
        return pl.Struct({child.name: type_by_values(child) for child in column.struct.unnest()})
    return dtype


def common_type(first: Any, second: Any) -> Any:
    """Return a type that holds the values of both types. If no other does, that is text."""
    if first == pl.Null:
        return second
    if second == pl.Null or first == second:
        return first
    if first == pl.List and second == pl.List:
        return pl.List(common_item_type(first.inner, second.inner))
    if first == pl.List:
        return _common_list_type(first, second)
    if second == pl.List:
        return _common_list_type(second, first)
    if first == pl.Struct and second == pl.Struct:
        return _common_struct_type(first.to_schema(), second.to_schema())
    if first.is_numeric() and second.is_numeric():
        return _common_number_type(first, second)
    if first in (pl.Datetime, pl.Duration) and first.base_type() == second.base_type():
        unit = max(first.time_unit, second.time_unit, key=_TIME_UNITS_COARSEST_FIRST.index)
        if first == pl.Duration:
            return pl.Duration(unit)
        if first.time_zone == second.time_zone:
            return pl.Datetime(unit, first.time_zone)
    return pl.String


def common_item_type(first: Any, second: Any) -> Any:
    """Return the common type for the items of a list. Here, a single value is no list of one."""
    is_list_beside_value = (first == pl.List) != (second == pl.List)
    if is_list_beside_value and pl.Null not in (first, second):
        return pl.String
    return common_type(first, second)


def _common_struct_type(first: dict[str, Any], second: dict[str, Any]) -> pl.Struct:
    fields = {
        name: common_type(first.get(name, pl.Null), second.get(name, pl.Null))
        for name in first | second
    }
    return pl.Struct(fields)


def _common_list_type(list_type: Any, other: Any) -> Any:
    """Return a list type if `other` could be an item, and otherwise text.

    Some writers omit the list around a single item.
    """
    item_type = common_item_type(list_type.inner, other)
    # Anything can be an item of text, but one odd value does not make texts of a list's numbers.
    items_are_text = list_type.inner == pl.String or (
        list_type.inner == pl.Null and other == pl.String
    )
    return pl.List(item_type) if item_type != pl.String or items_are_text else pl.String


def _common_number_type(first: Any, second: Any) -> Any:
    """Return the numeric type that holds both, or text if a float would round one of them."""
    dtypes = (first, second)
    is_wide = any(dtype in WIDE_INTEGERS for dtype in dtypes)
    if first.is_integer() and second.is_integer():
        return pl.Int128 if is_wide else pl.Int64
    if not (first.is_float() or second.is_float()):
        return pl.Decimal(MAX_DECIMAL_DIGITS, max(getattr(dtype, "scale", 0) for dtype in dtypes))
    is_wide |= any(getattr(dtype, "precision", 0) > FLOAT_DIGITS for dtype in dtypes)
    return pl.String if is_wide else pl.Float64
