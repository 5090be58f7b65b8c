"""Read PostgreSQL through its ADBC driver, which streams the binary form of COPY as Arrow.

The driver flattens arrays of several dimensions, wraps infinite dates around, and gives many types
as their raw bytes. So each column's type is looked up, and only known types are read as they are.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from adbc_driver_postgresql import dbapi

from cormel_import.formats.databases.adbc import AdbcDatabase
from cormel_import.formats.databases.database import (
    CONNECT_SECONDS,
    ColumnPlan,
    ReadPlan,
    Table,
    collect_keys,
)
from cormel_import.formats.databases.decimals import parse_decimals
from cormel_import.formats.databases.queries import Query
from cormel_import.formats.databases.urls import DatabaseUrl
from cormel_import.formats.tabular.declared_keys import DeclaredKeys
from cormel_import.formats.text.sql_names import quote_name

# A server that has vanished is noticed after about a minute.
_CONNECTION_OPTIONS = {
    "fallback_application_name": "cormel-import",
    "client_encoding": "UTF8",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
# These fix how values are written as text, and keep the rows of a large table in their order.
_SETTINGS = {
    "datestyle": "ISO",
    "intervalstyle": "iso_8601",
    "extra_float_digits": "3",
    "synchronize_seqscans": "off",
}
_EXACT_TYPES = ("bool", "int2", "int4", "int8", "float4", "float8", "bytea")
_DECIMAL_TYPES = ("numeric", "money")
_CALENDAR_TYPES = ("date", "timestamp", "timestamptz")
_CLOCK_TYPES = ("time", "timetz")
# These belong to the extension pgvector.
_VECTOR_TYPES = ("vector", "halfvec")
# Infinity is read as this day. It is past the calendar, so a row that needs it is rejected.
_FAR_OFF_DAY = "250000-01-01"
# A type modifier counts the four bytes of a value's header.
_MODIFIER_OFFSET = 4

# PostgreSQL cannot infer the type of a parameter.
_INDETERMINATE_TYPE = "42P18"

# A table that inherits and adds no column is a partition of the old kind.
_TABLES = """
    SELECT n.nspname::text, c.relname::text, pg_table_is_visible(c.oid),
        c.relkind IN ('r', 'p') AND NOT c.relispartition
        AND c.relnatts > 0 AND NOT EXISTS (
            SELECT FROM pg_inherits i JOIN pg_class parent ON parent.oid = i.inhparent
            WHERE i.inhrelid = c.oid AND parent.relnatts = c.relnatts
        )
        AND n.nspname !~ '^(pg_|information_schema$)'
        AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
        AND NOT EXISTS (
            SELECT FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'
        )
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
"""
_KEYS = """
    SELECT n.nspname || '.' || c.relname, k.conname::text, a.attname::text,
        tn.nspname || '.' || t.relname, ta.attname::text
    FROM pg_constraint k
    CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY AS part(attnum, target_attnum, place)
    JOIN pg_class c ON c.oid = k.conrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = part.attnum
    LEFT JOIN pg_class t ON t.oid = k.confrelid
    LEFT JOIN pg_namespace tn ON tn.oid = t.relnamespace
    LEFT JOIN pg_attribute ta ON ta.attrelid = t.oid AND ta.attnum = part.target_attnum
    WHERE k.contype IN ('p', 'f')
    ORDER BY k.conrelid, k.conkey, k.oid, part.place
"""
_TABLE_COLUMNS = """
    SELECT attname::text, atttypid::int8, atttypmod FROM pg_attribute
    WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
        AND has_column_privilege(attrelid, attnum, 'SELECT')
    ORDER BY attnum
"""
_TYPE = """
    SELECT typname::text, typbasetype::int8, typtypmod, typelem::int8,
        typtype <> 'b' AND typtype <> 'd', left(typname, 1) = '_' AND typcategory = 'A'
    FROM pg_type WHERE oid = $1::int8::oid
"""
_PARAMETER_TYPES = """
    SELECT format_type(unnest(parameter_types), -1) FROM pg_prepared_statements
    WHERE name = 'cormel_import'
"""


class _ColumnType(NamedTuple):
    """Holds a column's type, or that of its items. A domain counts as the type that it limits."""

    name: str
    modifier: int
    is_array: bool = False


def connect(url: DatabaseUrl) -> "PostgresDatabase":
    """Open a connection of our own, and start its snapshot."""
    options = dict(_CONNECTION_OPTIONS)
    if "PGCONNECT_TIMEOUT" not in os.environ:
        options["connect_timeout"] = str(CONNECT_SECONDS)
    if url.password:
        options["password"] = url.password
    connection = dbapi.connect(url.with_options(options | url.options), autocommit=True)
    database = PostgresDatabase(connection, owns_connection=True)
    try:
        database.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        for name, value in _SETTINGS.items():
            database.execute(f"SET LOCAL {name} = '{value}'")
    except BaseException:
        database.close()
        raise
    return database


class PostgresDatabase(AdbcDatabase):
    """Reads PostgreSQL."""

    def __init__(self, connection: Any, owns_connection: bool = False) -> None:
        super().__init__(connection)
        self._owns_connection = owns_connection
        self._setting_numbers = count()
        self._type_rows: dict[int, tuple[Any, ...]] = {}

    def execute(self, statement: str) -> None:
        """Run a statement that gives no rows."""
        with self._open_cursor() as cursor:
            cursor.adbc_statement.set_sql_query(statement)
            cursor.adbc_statement.execute_update()

    def tables(self) -> list[Table]:
        """Return the tables and views of every schema."""
        return [Table(*row) for row in self._fetch(_TABLES)]

    def declared_keys(self) -> dict[str, DeclaredKeys]:
        """Return the keys in the catalog."""
        return collect_keys(self._fetch(_KEYS))

    def plan_read(self, origin: Table | Query) -> ReadPlan:
        """Plan the columns, and lock the tables against TRUNCATE, which ignores snapshots."""
        if isinstance(origin, Table):
            relation = origin.as_sql()
            self._fetch(f"SELECT 1 FROM {relation} LIMIT 0")
            columns = self._fetch(_TABLE_COLUMNS, [relation])
        else:
            relation, columns = self._describe_query(origin)
        plans = []
        for position, (name, type_id, modifier) in enumerate(columns):
            sql = quote_name(name) if isinstance(origin, Table) else f"c{position}"
            plans.append(self._plan(relation, name, sql, self._look_up(type_id, modifier)))
        return ReadPlan(relation, plans)

    def close(self) -> None:
        """Close the connection, unless it is the caller's."""
        if self._owns_connection:
            with suppress(*self.errors):
                self._connection.close()

    def _fetch(self, query: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._open_cursor() as cursor:
            cursor.execute(query, values or None)
            return list(cursor.fetchall())

    def _describe_query(self, query: Query) -> tuple[str, list[tuple[Any, ...]]]:
        """Return a relation whose columns are numbered, and their names, types and modifiers."""
        subquery = self._bind(query)
        names = self._column_names(f"{subquery} q")
        aliases = [f"c{position}" for position in range(len(names))]
        relation = f"{subquery} q({', '.join(aliases)})"
        types = ", ".join(f"pg_typeof({alias})::oid::int8 AS {alias}" for alias in aliases)
        (type_ids,) = self._fetch(f"SELECT {types} FROM (SELECT) one LEFT JOIN {relation} ON false")
        return relation, [
            (name, type_id, -1) for name, type_id in zip(names, type_ids, strict=True)
        ]

    def _bind(self, query: Query) -> str:
        """Return a query that takes its parameters from settings of the session.

        COPY cannot have parameters, and without COPY the driver holds all rows in memory. So each
        value is bound to a setting, and is cast to the type that the server infers for its place.
        """
        subquery, arguments = query.as_subquery("${}".format)
        if not arguments:
            return subquery
        lookups = []
        for argument, type_name in zip(arguments, self._parameter_types(query), strict=True):
            setting = f"cormel_import.parameter_{next(self._setting_numbers)}"
            self._fetch("SELECT set_config($1, $2, false)", [setting, argument.text])
            lookups.append(f"(current_setting('{setting}')::{type_name})")
        return query.as_subquery(lambda number: lookups[number - 1])[0]

    def _parameter_types(self, query: Query) -> list[str]:
        """Return the type that each placeholder's place needs, or text if any would do."""
        text_numbers: set[int] = set()

        def marker(number: int) -> str:
            return f"${number}::text" if number in text_numbers else f"${number}"

        while True:
            # A caller's connection may be outside a transaction, where an error does no harm.
            with suppress(dbapi.Error):
                self.execute("SAVEPOINT cormel_import")
            try:
                self.execute(
                    f"PREPARE cormel_import AS SELECT FROM {query.as_subquery(marker)[0]} q"
                )
                break
            except dbapi.Error as error:
                named = re.findall(r"\$([0-9]+)", str(error))
                if (
                    error.sqlstate != _INDETERMINATE_TYPE
                    or not named
                    or int(named[-1]) in text_numbers
                ):
                    raise
                text_numbers.add(int(named[-1]))
            with suppress(dbapi.Error):
                self.execute("ROLLBACK TO cormel_import")
        types = self._fetch(_PARAMETER_TYPES)
        self.execute("DEALLOCATE cormel_import")
        return [type_name for (type_name,) in types]

    def _look_up(self, type_id: int, modifier: int) -> _ColumnType:
        if type_id not in self._type_rows:
            (self._type_rows[type_id],) = self._fetch(_TYPE, [type_id])
        name, base_id, base_modifier, item_id, is_user_defined, is_array = self._type_rows[type_id]
        if base_id:
            return self._look_up(base_id, base_modifier)
        if is_array:
            item = self._look_up(item_id, modifier)
            return _ColumnType("text" if item.is_array else item.name, item.modifier, is_array=True)
        # An enum or a record may have the name of a known type.
        return _ColumnType("text" if is_user_defined else name, modifier)

    def _plan(self, relation: str, name: str, sql: str, column_type: _ColumnType) -> ColumnPlan:
        type_name = column_type.name
        if column_type.is_array:
            return self._plan_array(relation, name, sql, type_name)
        if type_name in _EXACT_TYPES:
            return ColumnPlan(name, f"{sql}::{type_name}")
        if type_name in _DECIMAL_TYPES:
            convert = partial(parse_decimals, digits=_declared_digits(column_type.modifier))
            return ColumnPlan(name, f"{sql}::numeric::text", convert)
        if type_name in _CALENDAR_TYPES:
            is_far_off = f"{sql} > '{_FAR_OFF_DAY}' OR {sql} = '-infinity'"
            value = f"CASE WHEN {is_far_off} THEN '{_FAR_OFF_DAY}' ELSE {sql}::{type_name} END"
            return ColumnPlan(name, value)
        if type_name in _VECTOR_TYPES:
            return ColumnPlan(name, f"{sql}::float4[]")
        if type_name == "oid":
            return ColumnPlan(name, f"{sql}::int8")
        if type_name == "inet":
            # A cast would add /32 to every address.
            return ColumnPlan(name, f"abbrev({sql})")
        return ColumnPlan(name, f"{sql}::text", is_untyped=type_name in _CLOCK_TYPES)

    def _plan_array(self, relation: str, name: str, sql: str, item_type: str) -> ColumnPlan:
        """Plan an array. Only its values show how many dimensions it has."""

        def is_true_in_any_row(condition: str) -> bool:
            return bool(self._fetch(f"SELECT 1 FROM {relation} WHERE {condition} LIMIT 1"))

        if is_true_in_any_row(f"array_ndims({sql}) > 1"):
            return ColumnPlan(name, f"to_json({sql})::text")
        if item_type in _DECIMAL_TYPES:
            return ColumnPlan(name, f"{sql}::numeric[]::text[]", parse_decimals)
        is_exact = item_type in _EXACT_TYPES or (
            item_type in _CALENDAR_TYPES
            and not is_true_in_any_row(f"'{_FAR_OFF_DAY}' < ANY({sql}) OR '-infinity' = ANY({sql})")
        )
        return ColumnPlan(name, f"{sql}::{item_type if is_exact else 'text'}[]")


def _declared_digits(modifier: int) -> tuple[int, int] | None:
    """Return the precision and the scale of a numeric type, if it declares them."""
    return divmod(modifier - _MODIFIER_OFFSET, 1 << 16) if modifier >= _MODIFIER_OFFSET else None
