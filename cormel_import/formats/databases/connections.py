"""Open a database with the driver that it needs, and turn that driver's errors into messages."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from cormel_import.extras import require_extra
from cormel_import.formats.databases.database import Database
from cormel_import.formats.databases.interruptions import InterruptibleDatabase
from cormel_import.formats.databases.urls import DatabaseError, DatabaseUrl

# A URL, or the ADBC connection of a Python caller.
DatabaseAddress = DatabaseUrl | Any

# For each dialect, the database's name and the module of its driver. The extra is named alike.
_DRIVERS = {
    "postgresql": ("PostgreSQL", "adbc_driver_postgresql"),
    "mysql": ("MySQL or MariaDB", "pymysql"),
    "duckdb": ("DuckDB", "duckdb"),
}
# What ADBC puts around the server's own words.
_ADBC_FRAMING = re.compile(
    r"^(?s:.*?)(ERROR|FATAL): +|^[A-Z_]+: |\[libpq\] |Failed to connect: |\.? ?SQLSTATE: \w+"
)


def is_adbc_connection(value: object) -> bool:
    """Return True for a connection of ADBC's DB-API."""
    return hasattr(value, "adbc_get_info")


def require_driver(address: DatabaseAddress) -> None:
    """Raise an error with the install command if a URL's driver is missing."""
    if isinstance(address, DatabaseUrl):
        name, module = _DRIVERS[address.dialect]
        require_extra(address.dialect, f"Reading {name}", module)


@contextmanager
def open_database(address: DatabaseAddress, scratch: Path) -> Iterator[Database]:
    """Connect, and keep one snapshot for the length of the block."""
    require_driver(address)
    errors, connect = _load_driver(address, scratch)
    with reporting_errors(errors, f"The database {describe(address)} cannot be opened"):
        database = InterruptibleDatabase(connect)
    with closing(database):
        yield database


def describe(address: DatabaseAddress) -> str:
    """Name a database for a message."""
    return str(address) if isinstance(address, DatabaseUrl) else "of the given connection"


@contextmanager
def reporting_errors(errors: tuple[type[Exception], ...], subject: str) -> Iterator[None]:
    """Turn a driver's error into a `DatabaseError` that starts with `subject`."""
    try:
        yield
    except errors as error:
        # PyMySQL's errors have a number and a text.
        text = str(error.args[-1]) if error.args else ""
        cause = _ADBC_FRAMING.sub("", text.strip()).partition("\n")[0].rstrip(". ")
        raise DatabaseError(f"{subject}: {cause or 'the connection is lost'}") from None


def _load_driver(
    address: DatabaseAddress, scratch: Path
) -> tuple[tuple[type[Exception], ...], Callable[[], Database]]:
    """Import a database's reader, and return its errors and the function that connects."""
    if not isinstance(address, DatabaseUrl):
        from cormel_import.formats.databases.adbc import AdbcDatabase

        return AdbcDatabase.errors, partial(_wrap_connection, address)
    if address.dialect == "postgresql":
        from cormel_import.formats.databases import postgresql

        return postgresql.PostgresDatabase.errors, partial(postgresql.connect, address)
    if address.dialect == "mysql":
        from cormel_import.formats.databases.mysql import MysqlDatabase

        return MysqlDatabase.errors, partial(MysqlDatabase, address)
    from cormel_import.formats.databases.duckdb import DuckDatabase

    return DuckDatabase.errors, partial(DuckDatabase, address, scratch)


def _wrap_connection(connection: Any) -> Database:
    from cormel_import.formats.databases.adbc import AdbcDatabase

    if connection.adbc_get_info().get("vendor_name") != "PostgreSQL":
        return AdbcDatabase(connection)
    from cormel_import.formats.databases.postgresql import PostgresDatabase

    return PostgresDatabase(connection)
