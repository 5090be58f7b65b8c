"""Convert property values between their polars types, Neo4j's types, text and JSON."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import polars as pl


def text_type(type_name: str) -> pl.Struct:
    """Return the struct that holds a value of one of Neo4j's types as text."""
    return pl.Struct({type_name: pl.String})


# polars has no type for these, so each is a struct: of its text, or of its coordinates.
OFFSET_DATETIME = text_type("datetime")
OFFSET_TIME = text_type("time")
POINT_TEXT = text_type("point")
POINT = pl.Struct({"latitude": pl.Float64, "longitude": pl.Float64})

_COORDINATE = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
# A point of any coordinate system as text, such as `{x: 1.0, y: 2.0, crs: 'cartesian'}`.
POINT_TEXT_PATTERN = (
    rf"\{{x: ?(?<x>{_COORDINATE}), ?y: ?(?<y>{_COORDINATE}), ?(?:z: ?(?<z>{_COORDINATE}), ?)?"
    r"crs: ?'(?<crs>(?:cartesian|wgs-84)(?:-3d)?)'\}"
)

# The types to which `cast_keys` can convert a key of any other type.
KEY_TYPES = (pl.Int64, pl.Float64, pl.String, pl.Date)

_SCALAR_TYPE_NAMES: dict[Any, str] = {
    pl.String: "string",
    pl.Int64: "long",
    pl.Float32: "double",
    pl.Float64: "double",
    pl.Boolean: "boolean",
    pl.Binary: "byte[]",
    pl.Date: "date",
    pl.Time: "localtime",
    pl.Duration: "duration",
}
_TIME_FORMAT = "%H:%M:%S%.f"
# Outside these years, Java and polars may disagree on a zone's offset, and Neo4j would refuse it.
_ZONED_YEARS = 1973, 2037
_MAX_DAYS_FROM_EPOCH = 200_000 * 365
_CACHED_NULL_COLUMNS = 8


def neo4j_type(dtype: Any) -> str:
    """Return the importer's name for a type. For temporal types, it is Cypher's function too."""
    if dtype == pl.List:
        return f"{neo4j_type(dtype.inner)}[]"
    if dtype == pl.Datetime:
        return "datetime" if dtype.time_zone else "localdatetime"
    if dtype == pl.Struct:
        return "point" if dtype == POINT else str(dtype.fields[0].name)
    return _SCALAR_TYPE_NAMES[dtype.base_type()]


@lru_cache(_CACHED_NULL_COLUMNS)
def _nulls(dtype: Any, length: int) -> pl.Series:
    return pl.Series(dtype=dtype).clear(length)


def null_column(name: str, dtype: Any, length: int) -> pl.Series:
    """Return a column without values. A sparse table needs thousands, so they share memory."""
    return _nulls(dtype, length).alias(name)


def is_in_calendar(values: pl.Expr, dtype: Any) -> pl.Expr:
    """Test whether dates or timestamps, or all in a list, are near enough to 1970 to format.

    Databases export `infinity` as the greatest value that the type holds, which has no text.
    """
    if dtype == pl.List:
        return values.list.eval(is_in_calendar(pl.element(), dtype.inner)).list.all()
    units_per_day = 1
    if dtype != pl.Date:
        units_per_day = 86_400 * {"ms": 10**3, "us": 10**6, "ns": 10**9}[dtype.time_unit]
    limit = min(_MAX_DAYS_FROM_EPOCH * units_per_day, 2**63 - 2)
    return values.to_physical().is_between(-limit, limit)


def as_text(values: pl.Expr, dtype: Any) -> pl.Expr:
    """Format scalar values as text that Neo4j parses. Bytes become hex."""
    if dtype in (pl.Date, pl.Datetime):
        values = pl.when(is_in_calendar(values, dtype)).then(values)
    if dtype == pl.Datetime:
        return _format_timestamp(values, dtype.time_zone)
    if dtype == pl.Time:
        return values.dt.to_string(_TIME_FORMAT)
    if dtype == pl.Duration:
        return values.dt.to_string("iso")
    if dtype == POINT:
        return pl.format("{{latitude:{},longitude:{}}}", *(values.struct[i] for i in range(2)))
    if dtype == pl.Struct:
        return values.struct[0]
    if dtype == pl.Binary:
        return values.bin.encode("hex")
    if dtype.is_float():
        return values.cast(pl.String).str.replace("inf", "Infinity", literal=True)
    return values.cast(pl.String)


def as_json(values: pl.Expr, dtype: Any) -> pl.Expr:
    """Format as JSON what Neo4j has no type for: records, nested lists and lists with nulls."""
    # polars encodes only structs, so each value is wrapped in one, which is then cut off.
    wrapped = pl.struct(v=_prepare_for_json(values, dtype)).struct.json_encode()
    return pl.when(values.is_not_null()).then(wrapped.str.slice(len('{"v":')).str.head(-1))


def as_display_text(column: pl.Series) -> pl.Series:
    """Format a column of any type as text, for messages and for keys."""
    convert = as_json if column.dtype == pl.List else as_text
    return pl.select(convert(pl.lit(column), column.dtype).alias(column.name)).to_series()


def as_key(column: pl.Series) -> pl.Series:
    """Convert a key column to integers or text. The float 1.0 is the same key as the integer 1."""
    if column.dtype in (pl.Int64, pl.String):
        return column
    if not column.dtype.is_float():
        return as_display_text(column)
    integers = pl.when(column == column.floor()).then(column.cast(pl.Int64, strict=False))
    return pl.select(
        pl.coalesce(integers.cast(pl.String), as_display_text(column)).alias(column.name)
    ).to_series()


def as_key_text(column: pl.Series) -> pl.Series:
    """Convert a column of any type to the text that is the same key."""
    return as_key(column).cast(pl.String)


def cast_keys(keys: pl.DataFrame, key: Mapping[str, Any]) -> pl.DataFrame:
    """Give key columns the names and types in `key`, with null where that would change a key."""
    pairs = zip(keys, key.items(), strict=True)
    return pl.DataFrame({name: _cast_key(column, dtype) for column, (name, dtype) in pairs})


def _cast_key(column: pl.Series, dtype: Any) -> pl.Series:
    if column.dtype.base_type() in (dtype.base_type(), pl.Null):
        return column.cast(dtype, strict=False)
    text = as_key_text(column)
    if dtype == pl.String:
        return text
    if dtype == pl.Date:
        converted = text.str.to_date("%F", strict=False)
    else:
        converted = text.cast(dtype, strict=False)
    # "007" casts to 7, which is a different key.
    is_same_key = as_key_text(converted) == text
    return pl.select(pl.when(is_same_key).then(converted)).to_series()


def contains_null(lists: pl.Expr) -> pl.Expr:
    """Test whether each list contains a null. Neo4j's cannot, so such a list is stored as JSON."""
    return (lists.list.len() != lists.list.drop_nulls().list.len()).fill_null(False)


def struct_fields(records: pl.Expr, dtype: Any) -> dict[str, pl.Expr]:
    """Return an expression for each field of a struct, by name.

    Fields are accessed by position, because polars treats some names as patterns.
    """
    numbered = records.struct.rename_fields([str(i) for i in range(len(dtype.fields))])
    return {field.name: numbered.struct.field(str(i)) for i, field in enumerate(dtype.fields)}


def build_struct(fields: dict[str, pl.Expr], like: pl.Expr) -> pl.Expr:
    """Build a struct from `fields`, which is null wherever `like` is null."""
    numbered = pl.struct(field.alias(str(i)) for i, field in enumerate(fields.values()))
    return pl.when(like.is_not_null()).then(numbered.struct.rename_fields(list(fields)))


def _format_timestamp(values: pl.Expr, zone: str | None) -> pl.Expr:
    if zone is None:
        return values.dt.to_string(f"%FT{_TIME_FORMAT}")
    in_utc = values.dt.convert_time_zone("UTC").dt.to_string(f"%FT{_TIME_FORMAT}Z")
    if zone == "UTC":
        return in_utc
    in_zone = values.dt.to_string(f"%FT{_TIME_FORMAT}%:z[{zone}]")
    return pl.when(values.dt.year().is_between(*_ZONED_YEARS)).then(in_zone).otherwise(in_utc)


def _prepare_for_json(values: pl.Expr, dtype: Any) -> pl.Expr:
    """Replace bytes and temporal values with text: polars' JSON lacks bytes and rounds times."""
    if not _needs_text_in_json(dtype):
        return values
    if dtype == pl.List:
        return values.list.eval(_prepare_for_json(pl.element(), dtype.inner))
    if dtype == pl.Struct and dtype not in (OFFSET_DATETIME, OFFSET_TIME):
        fields = struct_fields(values, dtype)
        return build_struct(
            {
                field.name: _prepare_for_json(fields[field.name], field.dtype)
                for field in dtype.fields
            },
            values,
        )
    return as_text(values, dtype)


def _needs_text_in_json(dtype: Any) -> bool:
    """Return True if a type has bytes or temporal values, at any depth."""
    if dtype in (pl.Binary, OFFSET_DATETIME, OFFSET_TIME) or dtype.is_temporal():
        return True
    if dtype == pl.List:
        return _needs_text_in_json(dtype.inner)
    return dtype == pl.Struct and any(_needs_text_in_json(field.dtype) for field in dtype.fields)
