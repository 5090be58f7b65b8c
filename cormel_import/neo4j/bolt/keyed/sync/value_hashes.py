"""Hash the plain values of a node or relationship, alike for a row and for what is stored.

Reading such values back takes half as long as sending them for a comparison in the server. Equal
hashes show that they are unchanged. Unequal ones prove nothing, so those rows are still compared.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any

import polars as pl

from cormel_import.engine.spill import count_spilled_rows
from cormel_import.formats.column_names import is_typed_column
from cormel_import.graph.tables import exact_double
from cormel_import.graph.values import OFFSET_DATETIME, as_text, null_column
from cormel_import.neo4j.bolt.keyed.merge_clauses import stored_value

# It is null for a stored element that has a value of another type than its column's.
VALUE_HASH = ":value hash"

# Pages have a fixed number of elements, so larger ones than this would need too much memory.
_MAX_BYTES_PER_ROW = 2_000
# The type in which the driver gives a value, and that of its column when it is hashed.
_PYTHON_TYPES: dict[Any, type] = {
    pl.Int64: int,
    pl.Float32: float,
    pl.Float64: float,
    pl.String: str,
    pl.Boolean: bool,
}
_HASHED_TYPES: dict[type, Any] = {
    int: pl.Int64,
    float: pl.Float64,
    str: pl.String,
    bool: pl.Boolean,
}


@dataclass(frozen=True)
class ValueHasher:
    """Hashes the columns in `dtypes`. Dates and timestamps are hashed as text."""

    dtypes: Mapping[str, Any]

    @classmethod
    def for_tables(cls, dtypes: Mapping[str, Any], paths: Sequence[Path]) -> "ValueHasher":
        """Return a hasher for the plain ones among the columns of some spilled tables."""
        size = sum(path.stat().st_size for path in paths)
        rows = sum(map(count_spilled_rows, paths))
        plain = {
            column: dtype
            for column, dtype in dtypes.items()
            if (_is_date_or_timestamp(dtype) or dtype.base_type() in _PYTHON_TYPES)
            and not is_typed_column(column)
        }
        # An absent column takes no room on disk, but does when it is read back.
        is_small = rows and size / rows + len(plain) <= _MAX_BYTES_PER_ROW
        return cls(plain if is_small else {})

    @property
    def expressions(self) -> list[str]:
        """Return the Cypher that reads each column from `x`, for `decode_stored`."""
        expressions = []
        for column, dtype in self.dtypes.items():
            value = stored_value(column)
            if _is_date_or_timestamp(dtype):
                types = "DATE" if dtype == pl.Date else "LOCAL DATETIME | ZONED DATETIME"
                value = f"CASE WHEN {value} IS :: {types} THEN toString({value}) ELSE false END"
            expressions.append(value)
        return expressions

    def hash_rows(self, rows: pl.DataFrame) -> pl.Series:
        """Return the VALUE_HASH of each row. A column that the rows lack is null."""
        absent = (null_column(c, t, len(rows)) for c, t in self.dtypes.items() if c not in rows)
        values = []
        for column, dtype in self.dtypes.items():
            value = pl.col(column)
            if _is_date_or_timestamp(dtype):
                value = as_text(value, dtype).alias(column)
            values.append(exact_double(value) if dtype == pl.Float32 else value)
        return self._hash(rows.with_columns(absent).select(values), len(rows))

    def decode_stored(self, lists: Sequence[list[Any]], count: int) -> pl.DataFrame:
        """Return the values and the VALUE_HASH of `count` elements, from a list for each column.

        A value of another type than its column's becomes null.
        """
        columns = []
        mistyped: list[int] = []
        for (column, dtype), values in zip(self.dtypes.items(), lists, strict=True):
            wanted = _PYTHON_TYPES.get(dtype.base_type(), str)
            if not set(map(type, values)) <= {wanted, NoneType}:
                mistyped += (
                    i for i, value in enumerate(values) if type(value) not in (wanted, NoneType)
                )
                values = [value if type(value) is wanted else None for value in values]
            columns.append(pl.Series(column, values, _HASHED_TYPES[wanted]))
        hashes = self._hash(pl.DataFrame(columns), count)
        return pl.DataFrame([*columns, hashes.scatter(mistyped, None) if mistyped else hashes])

    def _hash(self, values: pl.DataFrame, count: int) -> pl.Series:
        if not self.dtypes:
            return pl.Series(VALUE_HASH, [0], pl.UInt64).new_from_index(0, count)
        timestamps = [
            c
            for c, dtype in self.dtypes.items()
            if _is_date_or_timestamp(dtype) and dtype != pl.Date
        ]
        if timestamps:
            values = values.with_columns(_without_trailing_zeros(pl.col(timestamps)))
        return values.hash_rows().alias(VALUE_HASH)


def _is_date_or_timestamp(dtype: Any) -> bool:
    return dtype in (pl.Date, pl.Datetime, OFFSET_DATETIME)


def _without_trailing_zeros(timestamps: pl.Expr) -> pl.Expr:
    """Drop the zeros at the end of a fraction, and then any seconds that are zero."""
    shortened = timestamps.str.replace(r"(?:\.0+|(\.[0-9]*[1-9])0+)([Z+-]|$)", "${1}${2}")
    return shortened.str.replace(r"(T[0-9]{2}:[0-9]{2}):00([Z+-]|$)", "${1}${2}")
