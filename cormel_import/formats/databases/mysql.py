"""Read MySQL and MariaDB through PyMySQL, row by row as the server sends them.

The driver converts nothing. Values arrive as the server's text, and polars parses whole columns.
"""

import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import pymysql
from pymysql.constants import FIELD_TYPE
from pymysql.cursors import SSCursor

from cormel_import.formats.databases.database import (
    CONNECT_SECONDS,
    ColumnPlan,
    Database,
    ReadPlan,
    Table,
    collect_keys,
)
from cormel_import.formats.databases.decimals import parse_decimals
from cormel_import.formats.databases.queries import Query
from cormel_import.formats.databases.urls import DatabaseError, DatabaseUrl
from cormel_import.formats.tabular import chunks
from cormel_import.formats.tabular.declared_keys import DeclaredKeys
from cormel_import.formats.text.sql_names import quote_name

_ROWS_PER_FETCH = 1_000
_BYTES_PER_BATCH = 16 << 20
_SETUP = (
    # The server gives up on a client that stops reading for a while.
    "SET SESSION time_zone = '+00:00', net_write_timeout = 3600, sql_select_limit = DEFAULT",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
)
# PyMySQL's argument for each option of a URL.
_ARGUMENTS = {
    "socket": "unix_socket",
    "ssl-ca": "ssl_ca",
    "ssl-cert": "ssl_cert",
    "ssl-key": "ssl_key",
}
_ARGUMENTS_BY_SSL_MODE: dict[str, dict[str, Any]] = {
    "disabled": {"ssl_disabled": True},
    "preferred": {},
    "required": {"ssl": {"verify_mode": False}},
    "verify_ca": {"ssl_verify_cert": True},
    "verify_identity": {"ssl_verify_cert": True, "ssl_verify_identity": True},
}
_INTEGER_TYPES = (
    FIELD_TYPE.TINY,
    FIELD_TYPE.SHORT,
    FIELD_TYPE.INT24,
    FIELD_TYPE.LONG,
    FIELD_TYPE.LONGLONG,
    FIELD_TYPE.YEAR,
)
# These can hold 0000-00-00, or a time of 100 hours.
_UNTYPED_TYPES = (FIELD_TYPE.DATE, FIELD_TYPE.NEWDATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIME)
# PyMySQL has no name for it.
_VECTOR_TYPE = 242

_TABLES = """
    SELECT table_schema, table_name, table_schema = DATABASE(),
        table_schema = DATABASE() AND table_type NOT LIKE '%VIEW' AND table_type <> 'SEQUENCE',
        engine
    FROM information_schema.tables
"""
# This lists only the columns that the login may read.
_COLUMNS = """
    SELECT column_name FROM information_schema.columns
    WHERE table_schema = CONVERT(x'{0}' USING utf8mb4)
        AND table_name = CONVERT(x'{1}' USING utf8mb4)
        AND HEX(table_name) = UPPER('{1}') AND privileges LIKE '%select%'
    ORDER BY ordinal_position
"""
# Without a limit, the server ignores the order of a subquery.
_ORDER_WITHOUT_LIMIT = re.compile(
    r"\border\s+by\b(?!.*\b(limit|fetch)\b)", re.IGNORECASE | re.DOTALL
)
_NO_LIMIT = 2**64 - 1
# The server warns, and goes on with another value, if text is not the number or date that it needs.
_CONVERSION_WARNINGS = ("1292", "1366", "1411", "1525", "1916", "1918")
_KEYS = """
    SELECT CONCAT(table_schema, '.', table_name), constraint_name, column_name,
        CONCAT(referenced_table_schema, '.', referenced_table_name), referenced_column_name
    FROM information_schema.key_column_usage
    WHERE table_schema = DATABASE()
        AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
    ORDER BY table_name, constraint_name, ordinal_position
"""
_ENGINES_WITHOUT_SNAPSHOTS = ("MyISAM", "Aria", "MEMORY", "CSV", "ARCHIVE", "MRG_MyISAM")


class MysqlDatabase(Database):
    """Reads MySQL or MariaDB."""

    errors = (pymysql.Error, OSError)

    def __init__(self, url: DatabaseUrl) -> None:
        self._connection = pymysql.connect(**_connection_arguments(url))
        self._engines: dict[Table, str] = {}
        try:
            for statement in _SETUP:
                self._fetch(statement)
        except BaseException:
            self.close()
            raise

    def tables(self) -> list[Table]:
        """Return the tables and views of every database on the server."""
        self._engines = {
            Table(schema, name, is_default == "1", is_base_table == "1"): engine
            for schema, name, is_default, is_base_table, engine in self._fetch(_TABLES)
        }
        return list(self._engines)

    def declared_keys(self) -> dict[str, DeclaredKeys]:
        """Return the keys in the URL's database."""
        return collect_keys(self._fetch(_KEYS))

    def plan_read(self, origin: Table | Query) -> ReadPlan:
        """Plan the columns. This also locks the tables against TRUNCATE and ALTER."""
        notices = []
        names = []
        if isinstance(origin, Table):
            relation = origin.as_sql(mark="`")
            values = []
            names = self._fetch(
                _COLUMNS.format(origin.schema.encode().hex(), origin.name.encode().hex())
            )
            if (engine := self._engines.get(origin)) in _ENGINES_WITHOUT_SNAPSHOTS:
                notices.append(
                    f"{origin.full_name} is a {engine} table, which has no snapshots. Its rows are "
                    "those of the moment at which it is read."
                )
        else:
            subquery, arguments = origin.as_subquery(lambda _: "?", has_mysql_syntax=True)
            values = [argument.text for argument in arguments]
            if _ORDER_WITHOUT_LIMIT.search(subquery):
                subquery = f"{subquery.removesuffix(')')} LIMIT {_NO_LIMIT})"
            relation = f"{subquery} q"
        wanted = ", ".join(quote_name(name, mark="`") for (name,) in names) or "*"
        with self._connection.cursor() as cursor:
            self._execute(cursor, f"SELECT {wanted} FROM {relation} LIMIT 0", values)
            columns = [_plan(column[0], column[1]) for column in cursor.description]
        return ReadPlan(relation, columns, values, tuple(notices))

    def read_batches(self, plan: ReadPlan) -> Iterator[Any]:
        """Yield the rows as columns of text and bytes."""
        # Closing this cursor would read all remaining rows, so it goes with the connection.
        cursor = self._connection.cursor(SSCursor)
        self._execute(cursor, plan.sql, plan.values)
        pieces = []
        row_count = 0
        size = 0.0
        while rows := cursor.fetchmany(_ROWS_PER_FETCH):
            columns = enumerate(zip(*rows, strict=True))
            pieces.append(pl.DataFrame([pl.Series(str(i), values) for i, values in columns]))
            row_count += len(rows)
            size += pieces[-1].estimated_size()
            if size > _BYTES_PER_BATCH or row_count >= chunks.max_rows_per_chunk(len(rows[0])):
                yield from _join_pieces(pieces)
                pieces = []
                row_count = 0
                size = 0
        if plan.values:
            self._check_conversions()
        yield from _join_pieces(pieces)

    def cancel(self) -> None:
        """Shut the socket, which the server notices too."""
        if connected := getattr(self._connection, "_sock", None):
            socket.socket.shutdown(connected, socket.SHUT_RDWR)

    def close(self) -> None:
        """Close the connection, even in the middle of a result."""
        # Its finalizer would otherwise try to read the remaining rows.
        if result := getattr(self._connection, "_result", None):
            result.unbuffered_active = False
        with suppress(*self.errors):
            self._connection.close()

    def _fetch(self, statement: str) -> list[tuple[Any, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())

    def _check_conversions(self) -> None:
        """Raise if the latest query has misread a value, which may be that of a parameter."""
        for _, code, message in self._fetch("SHOW WARNINGS"):
            if code in _CONVERSION_WARNINGS:
                raise pymysql.DataError(code, message)

    def _execute(self, cursor: Any, sql: str, values: Sequence[str]) -> None:
        """Run a query with bound values. PyMySQL itself would paste them into its text."""
        if not values:
            cursor.execute(sql)
            return
        variables = [f"@cormel_import_{number}" for number in range(len(values))]
        for variable, text in zip(["@cormel_import", *variables], [sql, *values], strict=True):
            cursor.execute(f"SET {variable} = CONVERT(x'{text.encode().hex()}' USING utf8mb4)")
        cursor.execute("PREPARE cormel_import FROM @cormel_import")
        cursor.execute(f"EXECUTE cormel_import USING {', '.join(variables)}")


def _connection_arguments(url: DatabaseUrl) -> dict[str, Any]:
    """Return PyMySQL's arguments. What the URL lacks comes from MYSQL_PWD and `~/.my.cnf`."""
    address = urlsplit(f"//{url.hosts}")
    try:
        port = address.port
    except ValueError:
        raise DatabaseError(f"{url} must name one host, with a port below 65536") from None
    arguments: dict[str, Any] = {
        "host": address.hostname,
        "port": port or 0,
        "user": url.user or None,
        "password": (url.password or os.environ.get("MYSQL_PWD", "")).encode(),
        "database": url.name or None,
        "charset": "utf8mb4",
        "connect_timeout": CONNECT_SECONDS,
        "conv": {},
        "autocommit": True,
        "read_default_file": str(Path("~/.my.cnf").expanduser()),
    }
    for written, value in url.options.items():
        name = written.lower().replace("_", "-").replace("sslmode", "ssl-mode")
        if name in _ARGUMENTS:
            arguments[_ARGUMENTS[name]] = value
        elif name == "ssl-mode" and value.lower() in _ARGUMENTS_BY_SSL_MODE:
            arguments |= _ARGUMENTS_BY_SSL_MODE[value.lower()]
        elif name != "charset":
            raise DatabaseError(
                f"{url} has an option that cannot be used: {written}. The options are "
                f"{', '.join(_ARGUMENTS)} and ssl-mode, which is one of "
                f"{', '.join(_ARGUMENTS_BY_SSL_MODE)}"
            )
    return arguments


def _join_pieces(pieces: list[pl.DataFrame]) -> list[Any]:
    if not pieces:
        return []
    joined = pl.concat(pieces, how="vertical_relaxed", rechunk=True)
    return list(joined.to_arrow().to_batches())


def _plan(name: str, type_code: int) -> ColumnPlan:
    sql = quote_name(name, mark="`")
    if type_code in _INTEGER_TYPES:
        return ColumnPlan(name, sql, _parse_integers)
    if type_code == FIELD_TYPE.BIT:
        return ColumnPlan(name, f"CAST({sql} AS UNSIGNED)", _parse_integers)
    if type_code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        return ColumnPlan(name, sql, parse_decimals)
    if type_code == FIELD_TYPE.DOUBLE:
        return ColumnPlan(name, sql, partial(_parse_floats, pl.Float64))
    if type_code == FIELD_TYPE.FLOAT:
        # The server writes only six digits of a FLOAT, but all those of a DOUBLE.
        return ColumnPlan(name, f"{sql} * 1e0", partial(_parse_floats, pl.Float32))
    if type_code == FIELD_TYPE.TIMESTAMP:
        return ColumnPlan(name, sql, _mark_as_utc, is_untyped=True)
    if type_code == FIELD_TYPE.GEOMETRY:
        return ColumnPlan(name, f"ST_AsText({sql})")
    if type_code == _VECTOR_TYPE:
        return ColumnPlan(name, f"CAST({sql} AS BINARY)", _parse_vectors)
    return ColumnPlan(name, sql, is_untyped=type_code in _UNTYPED_TYPES)


def _parse_integers(texts: pl.Series) -> pl.Series:
    """Return 64-bit integers, or wider ones if an unsigned value needs that."""
    integers = texts.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == texts.null_count() else texts.cast(pl.Int128)


def _parse_floats(dtype: Any, texts: pl.Series) -> pl.Series:
    return texts.cast(pl.Float64).cast(dtype)


def _mark_as_utc(texts: pl.Series) -> pl.Series:
    """Add the session's zone to each timestamp, other than the zero one."""
    return texts.cast(pl.String).str.replace("^([1-9].*)$", "${1}Z")


def _parse_vectors(values: pl.Series) -> pl.Series:
    vectors = [value and np.frombuffer(value, "<f4").tolist() for value in values]
    return pl.Series(vectors, dtype=pl.List(pl.Float32))
