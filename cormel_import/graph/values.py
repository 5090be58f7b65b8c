"""The types that a property can have, as polars holds them, as Neo4j names them, and as text."""

from collections.abc import Mapping
from typing import Any

import polars as pl

# polars has no type for these, so each is a struct: of its text, or of its coordinates.
OFFSET_DATETIME, OFFSET_TIME = pl.Struct({"datetime": pl.String}), pl.Struct({"time": pl.String})
POINT = pl.Struct({"latitude": pl.Float64, "longitude": pl.Float64})

# A key of one of these can be given in any other type.
KEY_TYPES = (pl.Int64, pl.Float64, pl.String, pl.Date)

_PLAIN: dict[Any, str] = {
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
_CLOCK = "%H:%M:%S%.f"
# Outside these years, Java and polars may disagree on a zone's offset, and Neo4j would refuse it.
_ZONED_YEARS = 1973, 2037
_MOST_DAYS = 200_000 * 365


def neo4j_type(dtype: Any) -> str:
    """As the importer calls it. For dates and times, that is also Cypher's function for them."""
    if dtype == pl.List:
        return f"{neo4j_type(dtype.inner)}[]"
    if dtype == pl.Datetime:
        return "datetime" if dtype.time_zone else "localdatetime"
    if dtype == pl.Struct:
        return "point" if dtype == POINT else str(dtype.fields[0].name)
    return _PLAIN[dtype.base_type()]


def is_in_calendar(values: pl.Expr, dtype: Any) -> pl.Expr:
    """Databases export `infinity` as the greatest date that the type holds, which has no text."""
    per_day = (
        1 if dtype == pl.Date else 86_400 * {"ms": 10**3, "us": 10**6, "ns": 10**9}[dtype.time_unit]
    )
    limit = min(_MOST_DAYS * per_day, 2**63 - 1)
    return values.to_physical().is_between(-limit, limit)


def as_text(values: pl.Expr, dtype: Any) -> pl.Expr:
    """Single values, in the form that Neo4j parses. Bytes become hex."""
    if dtype in (pl.Date, pl.Datetime):
        values = pl.when(is_in_calendar(values, dtype)).then(values)
    if dtype == pl.Datetime:
        return _moment(values, dtype.time_zone)
    if dtype == pl.Time:
        return values.dt.to_string(_CLOCK)
    if dtype == pl.Duration:
        return values.dt.to_string("iso")
    if dtype == POINT:
        return pl.format("{{latitude:{},longitude:{}}}", *(values.struct[n] for n in range(2)))
    if dtype == pl.Struct:
        return values.struct[0]
    if dtype == pl.Binary:
        return values.bin.encode("hex")
    if dtype.is_float():
        return values.cast(pl.String).str.replace("inf", "Infinity", literal=True)
    return values.cast(pl.String)


def as_json(values: pl.Expr, dtype: Any) -> pl.Expr:
    """For what Neo4j has no type for: records, and lists of lists or with nulls."""
    whole = pl.struct(v=_for_json(values, dtype)).struct.json_encode()
    return pl.when(values.is_not_null()).then(whole.str.slice(len('{"v":')).str.head(-1))


def as_words(column: pl.Series) -> pl.Series:
    """Any property as text, for messages and for keys."""
    convert = as_json if column.dtype == pl.List else as_text
    return pl.select(convert(pl.lit(column), column.dtype).alias(column.name)).to_series()


def as_key(column: pl.Series) -> pl.Series:
    """Integers or text. A whole float is the same key as that integer."""
    if column.dtype in (pl.Int64, pl.String):
        return column
    if not column.dtype.is_float():
        return as_words(column)
    whole = pl.when(column == column.floor()).then(column.cast(pl.Int64, strict=False))
    return pl.select(
        pl.coalesce(whole.cast(pl.String), as_words(column)).alias(column.name)
    ).to_series()


def keys_as(keys: pl.DataFrame, key: Mapping[str, Any]) -> pl.DataFrame:
    """The same keys with these names and types; null where that would make another key of one."""

    def converted(column: pl.Series, dtype: Any) -> pl.Series:
        if column.dtype.base_type() in (dtype.base_type(), pl.Null):
            return column.cast(dtype, strict=False)
        text = as_key(column).cast(pl.String)
        if dtype == pl.String:
            return text
        cast = (
            text.str.to_date("%F", strict=False)
            if dtype == pl.Date
            else text.cast(dtype, strict=False)
        )
        return pl.select(pl.when(as_key(cast).cast(pl.String) == text).then(cast)).to_series()

    return pl.DataFrame({n: converted(c, t) for c, (n, t) in zip(keys, key.items(), strict=True)})


def with_nulls(lists: pl.Expr) -> pl.Expr:
    """Neo4j's lists cannot hold a null, so such a list is stored as its JSON."""
    return (lists.list.len() != lists.list.drop_nulls().list.len()).fill_null(False)


def fields_of(records: pl.Expr, dtype: Any) -> dict[str, pl.Expr]:
    """This and `record_of` go by position, as polars takes some names for patterns."""
    numbered = records.struct.rename_fields([str(n) for n in range(len(dtype.fields))])
    return {own.name: numbered.struct.field(str(n)) for n, own in enumerate(dtype.fields)}


def record_of(fields: dict[str, pl.Expr], like: pl.Expr) -> pl.Expr:
    """Null where `like` is."""
    numbered = pl.struct(own.alias(str(n)) for n, own in enumerate(fields.values()))
    return pl.when(like.is_not_null()).then(numbered.struct.rename_fields(list(fields)))


def _moment(values: pl.Expr, zone: str | None) -> pl.Expr:
    if zone is None:
        return values.dt.to_string(f"%FT{_CLOCK}")
    in_utc = values.dt.convert_time_zone("UTC").dt.to_string(f"%FT{_CLOCK}Z")
    if zone == "UTC":
        return in_utc
    in_zone = values.dt.to_string(f"%FT{_CLOCK}%:z[{zone}]")
    return pl.when(values.dt.year().is_between(*_ZONED_YEARS)).then(in_zone).otherwise(in_utc)


def _for_json(values: pl.Expr, dtype: Any) -> pl.Expr:
    """polars' JSON has no bytes, and rounds some times."""
    if dtype == pl.List:
        return values.list.eval(_for_json(pl.element(), dtype.inner))
    if dtype == pl.Struct and dtype not in (OFFSET_DATETIME, OFFSET_TIME) and dtype.fields:
        own = fields_of(values, dtype)
        return record_of({f.name: _for_json(own[f.name], f.dtype) for f in dtype.fields}, values)
    if dtype in (pl.Binary, OFFSET_DATETIME, OFFSET_TIME) or dtype.is_temporal():
        return as_text(values, dtype)
    return values
