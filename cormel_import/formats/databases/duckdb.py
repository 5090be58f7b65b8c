"""Read a DuckDB file through DuckDB's own reader of Arrow batches."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from cormel_import.formats.databases.database import (
    ColumnPlan,
    Database,
    ReadPlan,
    Table,
    collect_keys,
)
from cormel_import.formats.databases.decimals import parse_decimals
from cormel_import.formats.databases.queries import Argument, Query
from cormel_import.formats.databases.urls import DatabaseError, DatabaseUrl
from cormel_import.formats.tabular import chunks
from cormel_import.formats.tabular.declared_keys import DeclaredKeys
from cormel_import.formats.text.sql_names import quote_name

# By default, DuckDB caches the file in up to 80% of the machine's memory.
_MEMORY_LIMIT = "1GB"
# Arrow holds these exactly, at any depth. Any other type is read as its text.
_EXACT_TYPES = re.compile(
    "boolean|u?(tinyint|smallint|integer|bigint)|float|double|decimal|varchar|blob|uuid|enum|date"
    '|timestamp(_ms|_ns| with time zone)?|interval|"?null"?'
)
_NESTED_TYPES = ("list", "array", "struct", "map")
_WIDE_INTEGER_TYPES = ("hugeint", "uhugeint", "bignum", "varint")
_CLOCK_TYPES = ("time", "time_ns", "time with time zone")

_TABLES = """
    SELECT table_schema, table_name, table_schema = current_schema(), table_type = 'BASE TABLE'
    FROM information_schema.tables WHERE table_catalog = current_database()
"""
# A foreign key cannot refer to a table of another schema.
_KEYS = """
    SELECT schema_name || '.' || table_name, constraint_index, unnest(constraint_column_names),
        schema_name || '.' || referenced_table, unnest(referenced_column_names)
    FROM duckdb_constraints()
    WHERE database_name = current_database() AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
"""


class DuckDatabase(Database):
    """Reads a DuckDB file. A query that does not fit in memory spills to `scratch`."""

    errors = (duckdb.Error, pa.ArrowException, OSError)

    def __init__(self, url: DatabaseUrl, scratch: Path) -> None:
        if not Path(url.name).is_file():
            raise DatabaseError(f"{url.name} does not exist")
        config: dict[str, Any] = {
            "memory_limit": _MEMORY_LIMIT,
            "temp_directory": str(scratch),
            "autoinstall_known_extensions": False,
        }
        self._connection = duckdb.connect(Path(url.name).absolute(), read_only=True, config=config)
        self._connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; BEGIN")

    def tables(self) -> list[Table]:
        """Return the tables and views of every schema."""
        return [Table(*row) for row in self._connection.execute(_TABLES).fetchall()]

    def declared_keys(self) -> dict[str, DeclaredKeys]:
        """Return the keys in the catalog."""
        return collect_keys(self._connection.execute(_KEYS).fetchall())

    def plan_read(self, origin: Table | Query) -> ReadPlan:
        """Plan the columns."""
        if isinstance(origin, Table):
            relation = origin.as_sql()
            values = []
        else:
            relation, arguments = origin.as_subquery("${}".format)
            values = list(map(_as_value, arguments))
        sql = f"SELECT * FROM {relation} LIMIT 0"
        if len(self._connection.extract_statements(sql)) > 1:
            raise DatabaseError("Its query must be one statement")
        columns = self._connection.execute(sql, values).description
        return ReadPlan(relation, [_plan(column[0], column[1]) for column in columns], values)

    def read_batches(self, plan: ReadPlan) -> Iterator[Any]:
        """Yield DuckDB's batches."""
        result: Any = self._connection.sql(plan.sql, params=plan.values or None)
        # The size of a row is not known in advance, so a batch has fewer than a chunk may.
        rows = chunks.max_rows_per_chunk(len(plan.columns)) // 4 + 1
        yield from result.to_arrow_reader(rows)

    def cancel(self) -> None:
        """Interrupt the current query."""
        self._connection.interrupt()

    def close(self) -> None:
        """Close the file."""
        self._connection.close()


def _as_value(argument: Argument) -> str | Decimal:
    """Return a fraction as a number. As text, it would be rounded to the type beside it."""
    is_fraction = re.fullmatch(r"-?[0-9]+\.[0-9]+", argument.text)
    return Decimal(argument.text) if is_fraction and not argument.is_quoted else argument.text


def _plan(name: str, column_type: Any) -> ColumnPlan:
    sql = quote_name(name)
    if _is_exact(column_type):
        return ColumnPlan(name, sql)
    if column_type.id == "timestamp_s":
        return ColumnPlan(name, f"{sql}::TIMESTAMP")
    if column_type.id in _WIDE_INTEGER_TYPES:
        return ColumnPlan(name, f"{sql}::VARCHAR", parse_decimals)
    return ColumnPlan(name, f"{sql}::VARCHAR", is_untyped=column_type.id in _CLOCK_TYPES)


def _is_exact(column_type: Any) -> bool:
    if column_type.id in _NESTED_TYPES:
        # An array also has its size among its children.
        children = (child for _, child in column_type.children if not isinstance(child, int))
        return all(map(_is_exact, children))
    return bool(_EXACT_TYPES.fullmatch(column_type.id))
