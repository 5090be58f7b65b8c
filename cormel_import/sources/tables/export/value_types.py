"""Choose the Parquet column for each type of Neo4j value.

Temporal values and points arrive as text, because Python's types cannot hold them all. A column of
them gets a Parquet type if that holds each value exactly, and otherwise stays text.
"""

from typing import Any, NamedTuple

import polars as pl

# The type of an empty list, which Cypher does not know the items of.
NOTHING = "nothing"
BYTES = "bytes"

# The types that are read as text, by Cypher's names, with those of a mapping's `type`.
TEXT_TYPES = {
    "DATE": "date",
    "LOCAL TIME": "localtime",
    "ZONED TIME": "time",
    "LOCAL DATETIME": "localdatetime",
    "ZONED DATETIME": "datetime",
    "DURATION": "duration",
    "POINT": "point",
}
_PLAIN_TYPES = {"STRING": "text", "INTEGER": "integer", "FLOAT": "float", "BOOLEAN": "boolean"}
_NAMES = TEXT_TYPES | _PLAIN_TYPES | {"NOTHING": NOTHING}
_DTYPES: dict[str, Any] = {
    "integer": pl.Int64,
    "float": pl.Float64,
    "boolean": pl.Boolean,
    BYTES: pl.Binary,
}
# Nanoseconds since 1970 reach from 1677 to 2262.
_TIMESTAMP = r"(1[7-9]|2[01])[0-9]{2}-[0-9-]+T[0-9:.]+"
# The texts that a Parquet type holds exactly.
_FITS_PARQUET = {
    "date": "^[0-9]{4}-",
    "localtime": "",
    "localdatetime": f"^{_TIMESTAMP}$",
    "datetime": f"^{_TIMESTAMP}Z$",
}


class ValueType(NamedTuple):
    """Represents the type of a property's value, or that of its items."""

    name: str
    is_list: bool = False

    def __str__(self) -> str:
        return f"{self.name}_list" if self.is_list else self.name

    @property
    def dtype(self) -> Any:
        """Return the polars type in which such values are read."""
        item = _DTYPES.get(self.name, pl.String)
        return pl.List(item) if self.is_list else item

    @property
    def is_read_as_text(self) -> bool:
        """Return True for temporal values and points, and for lists of them."""
        return self.name in TEXT_TYPES.values()


def parse_value_type(cypher_type: str) -> ValueType | None:
    """Translate a result of Cypher's `valueType`. Return None for a type that we cannot load."""
    name = cypher_type.replace(" NOT NULL", "")
    item = name.removeprefix("LIST<").removesuffix(">")
    return ValueType(_NAMES[item], item != name) if item in _NAMES else None


def fits_parquet_type(texts: pl.Series, value_type: ValueType) -> bool:
    """Return True if `to_parquet_type` would keep each of these values exactly."""
    if value_type.is_list or value_type.name not in _FITS_PARQUET:
        return False
    return texts.str.contains(_FITS_PARQUET[value_type.name]).all()


def to_parquet_type(texts: pl.Expr, value_type: ValueType) -> pl.Expr:
    """Parse dates, times or timestamps that pass `fits_parquet_type`."""
    if value_type.name == "date":
        return texts.str.to_date("%Y-%m-%d")
    with_seconds = texts.str.strip_suffix("Z").str.replace("(^|T)(..:..)$", "${1}${2}:00")
    if value_type.name == "localtime":
        return with_seconds.str.to_time("%H:%M:%S%.f")
    local = with_seconds.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="ns")
    return local.dt.replace_time_zone("UTC") if value_type.name == "datetime" else local
