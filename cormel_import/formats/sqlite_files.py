"""Open the SQLite files that cormel-import itself creates.

Each file is marked with an application id and a schema version, so that another program's file is
never overwritten. Its data changes in one transaction or not at all.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cormel_import.errors import CormelError

# Where SQLite's file header keeps `user_version` and `application_id`.
_VERSION_BYTES = slice(60, 64)
_APPLICATION_ID_BYTES = slice(68, 72)
_CACHE_KIB = 200_000


@dataclass(frozen=True)
class SqliteFormat:
    """Holds the identity and the tables of one kind of SQLite file."""

    application_id: int
    version: int
    # Each table's name and columns, as they follow CREATE TABLE.
    tables: tuple[str, ...]
    # For a version, the statements that upgrade its tables to the next. Only a write runs them.
    upgrades: dict[int, tuple[str, ...]] = field(default_factory=dict)

    def check(self, path: Path) -> None:
        """Raise if the file exists and is neither empty nor of this format."""
        if not path.exists():
            return
        with path.open("rb") as stream:
            header = stream.read(_APPLICATION_ID_BYTES.stop)
        if header and int.from_bytes(header[_APPLICATION_ID_BYTES], "big") != self.application_id:
            raise CormelError(
                f"{path} is in the way: this command did not make it. It is left alone."
            )
        if int.from_bytes(header[_VERSION_BYTES], "big") > self.version:
            raise CormelError(f"{path} is from a later cormel-import, and is left alone. Upgrade.")


@contextmanager
def transaction(
    path: Path, file_format: SqliteFormat, writing: bool = True
) -> Iterator[sqlite3.Connection]:
    """Yield a connection in a transaction, which commits unless the block raises.

    With `writing`, the file is first created or upgraded as needed.
    """
    file_format.check(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database, database:
            database.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            if writing:
                _create_or_upgrade(database, file_format)
            database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield database
    except sqlite3.Error as error:
        raise CormelError(f"{path} cannot be used: {error}.") from None


def _create_or_upgrade(database: sqlite3.Connection, file_format: SqliteFormat) -> None:
    """Commit the file's id and tables first, so that it is recognised even if the run is killed."""
    database.execute("BEGIN IMMEDIATE")
    (stored_version,) = database.execute("PRAGMA user_version").fetchone()
    if stored_version:
        for version in range(stored_version, file_format.version):
            for statement in file_format.upgrades.get(version, ()):
                database.execute(statement)
    database.execute(f"PRAGMA application_id = {file_format.application_id}")
    database.execute(f"PRAGMA user_version = {file_format.version}")
    for table in file_format.tables:
        database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
    database.execute("COMMIT")
