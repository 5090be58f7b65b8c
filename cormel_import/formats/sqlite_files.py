"""Our SQLite files: marked as ours, versioned, and changed in one transaction or not at all."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cormel_import.errors import CormelError


@dataclass(frozen=True)
class Format:
    """SQLite keeps the first two in a file's header. A table is its name and its columns.

    `upgrades` has, for a version, the statements that bring its tables to the next one. They are
    run when a file is written to: reading changes nothing.
    """

    application_id: int
    version: int
    tables: tuple[str, ...]
    upgrades: dict[int, tuple[str, ...]] = field(default_factory=dict)

    def check(self, path: Path) -> None:
        """Refuse a file that exists, unless it is empty or of this format."""
        if not path.exists():
            return
        with path.open("rb") as stream:
            header = stream.read(72)
        if header and int.from_bytes(header[68:72], "big") != self.application_id:
            raise CormelError(
                f"{path} is in the way: this command did not make it. It is left alone."
            )
        if int.from_bytes(header[60:64], "big") > self.version:
            raise CormelError(f"{path} is from a later cormel-import, and is left alone. Upgrade.")


@contextmanager
def transaction(path: Path, layout: Format, writing: bool = True) -> Iterator[sqlite3.Connection]:
    layout.check(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database, database:
            database.execute("PRAGMA cache_size = -200000")
            if writing:
                # The mark is committed first: were this run killed, the file would still be ours.
                database.execute("BEGIN IMMEDIATE")
                (found,) = database.execute("PRAGMA user_version").fetchone()
                for version in range(found, layout.version) if found else ():
                    for statement in layout.upgrades.get(version, ()):
                        database.execute(statement)
                database.execute(f"PRAGMA application_id = {layout.application_id}")
                database.execute(f"PRAGMA user_version = {layout.version}")
                for table in layout.tables:
                    database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                database.execute("COMMIT")
            database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield database
    except sqlite3.Error as error:
        raise CormelError(f"{path} cannot be used: {error}.") from None
