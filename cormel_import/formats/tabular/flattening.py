"""Nested columns made flat, and the one type that a column has across pieces and files."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from cormel_import.formats.column_names import column_for, name_of

EXACT_AS_FLOAT = 1 << 53
_UNITS = ("ms", "us", "ns")


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """The field `b` of a record `a` is the column `a.b`. A map is a list of `key` and `value`."""
    columns: dict[str, pl.Series] = {}
    for column in frame:
        for leaf in _fields(column):
            # JSON can spell one field in both ways.
            while leaf.name in columns:
                leaf = leaf.alias(column_for(f"{name_of(leaf.name)}_"))
            columns[leaf.name] = leaf
    return pl.DataFrame(columns)


def _fields(column: pl.Series) -> Iterator[pl.Series]:
    column = column.cast(dtype) if (dtype := _usual(column.dtype)) != column.dtype else column
    if column.dtype != pl.Struct:
        yield column
        return
    for own in column.struct.unnest():
        yield from _fields(own.alias(column_for(f"{name_of(column.name)}.{own.name}")))


def _usual(dtype: Any) -> Any:
    """Without the types that are only another's storage."""
    if dtype in (pl.List, pl.Array):
        return pl.List(_usual(dtype.inner))
    if dtype == pl.Map:
        return pl.List(pl.Struct({"key": _usual(dtype.key), "value": _usual(dtype.value)}))
    if dtype == pl.Struct:
        return pl.Struct({own.name: _usual(own.dtype) for own in dtype.fields})
    return pl.String if dtype in (pl.Categorical, pl.Enum) else dtype


def _items(lists: pl.Series) -> pl.Series:
    # polars would take a name such as `*` for a pattern.
    return lists.alias("").explode(empty_as_null=False)


def leaves(column: pl.Series) -> Iterator[pl.Series]:
    """All its single values, at any depth, by the name of the field that holds them."""
    if column.dtype == pl.List:
        yield from leaves(_items(column).alias(column.name))
    elif column.dtype == pl.Struct:
        yield from (leaf for own in column.struct.unnest() for leaf in leaves(own))
    else:
        yield column


def type_by_values(column: pl.Series) -> Any:
    """Its type, but Int128 for integers that a float would round: `common_type` must know."""
    if column.dtype == pl.List:
        return pl.List(type_by_values(_items(column)))
    if column.dtype == pl.Struct:
        return pl.Struct({own.name: type_by_values(own) for own in column.struct.unnest()})
    if (
        column.dtype == pl.Int64
        and not column.alias("").is_between(-EXACT_AS_FLOAT, EXACT_AS_FLOAT).all()
    ):
        return pl.Int128
    return column.dtype


def common_type(first: Any, second: Any) -> Any:
    """One that holds the values of both. If nothing else does, text."""
    if pl.Null in (first, second) or first == second:
        return second if first == pl.Null else first
    if first == pl.List and second == pl.List:
        return pl.List(common_type(first.inner, second.inner))
    if pl.List in (first, second):
        return _common_list(*((first, second) if first == pl.List else (second, first)))
    if first == pl.Struct and second == pl.Struct:
        one, other = first.to_schema(), second.to_schema()
        return pl.Struct(
            {n: common_type(one.get(n, pl.Null), other.get(n, pl.Null)) for n in one | other}
        )
    if first.is_numeric() and second.is_numeric():
        return _common_number(first, second)
    if first in (pl.Datetime, pl.Duration) and first.base_type() == second.base_type():
        unit = max(first.time_unit, second.time_unit, key=_UNITS.index)
        if first == pl.Duration:
            return pl.Duration(unit)
        if first.time_zone == second.time_zone:
            return pl.Datetime(unit, first.time_zone)
    return pl.String


def _common_list(lists: Any, single: Any) -> Any:
    """Some writers leave out the list around a single item. Anything else makes both text."""
    items = common_type(lists.inner, single)
    is_item = items != pl.String or (single == pl.String and lists.inner in (pl.String, pl.Null))
    return pl.List(items) if is_item else pl.String


def _common_number(first: Any, second: Any) -> Any:
    is_wide = any(own in (pl.Int128, pl.UInt64, pl.UInt128) for own in (first, second))
    if first.is_integer() and second.is_integer():
        return pl.Int128 if is_wide else pl.Int64
    if not (first.is_float() or second.is_float()):
        return pl.Decimal(38, max(getattr(own, "scale", 0) for own in (first, second)))
    is_wide |= any(getattr(own, "precision", 0) > 15 for own in (first, second))
    return pl.String if is_wide else pl.Float64
