"""The SQLite table `fum`, to which extracts are added over time."""

import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl

from cormel_import.errors import CormelError
from cormel_import.events.table import FIELDS
from cormel_import.events.tables import fum_table

# "CorM": marks the file as ours. Its user_version is our format version.
APPLICATION_ID, FORMAT_VERSION = 0x436F724D, 1


def check_ours(path: Path) -> None:
    if not path.exists():
        return
    with path.open("rb") as stream:
        header = stream.read(72)
    if header and int.from_bytes(header[68:72], "big") != APPLICATION_ID:
        raise CormelError(f"{path} is in the way: this command did not make it. Move it.")
    if int.from_bytes(header[60:64], "big") > FORMAT_VERSION:
        raise CormelError(f"{path} is from a later cormel-import, and is left alone. Upgrade.")


def add_events(events: pl.DataFrame, path: Path) -> int:
    """Add the events that the table has not had before, and return their number."""
    table = fum_table(events)
    columns, blanks = ", ".join(table.columns), ", ".join("?" * table.width)
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database, database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute(
                f"CREATE TABLE IF NOT EXISTS fum ({' TEXT, '.join(table.columns)} TEXT)"
            )
            database.execute(
                "CREATE TABLE IF NOT EXISTS seen (event BLOB PRIMARY KEY) WITHOUT ROWID"
            )
            new = [
                row
                for row, identity in zip(table.iter_rows(), _identities(events), strict=True)
                if database.execute("INSERT OR IGNORE INTO seen VALUES (?)", [identity]).rowcount
            ]
            database.executemany(f"INSERT INTO fum ({columns}) VALUES ({blanks})", new)
    except sqlite3.Error as error:
        raise CormelError(f"{path} could not be added to: {error}.") from None
    return len(new)


def _identities(events: pl.DataFrame) -> list[bytes]:
    """An event is its index and id; without an id, its content and which such one in its file."""
    occurrence = pl.col("Position").rank("ordinal").over("File", pl.struct(list(FIELDS)))
    return [
        hashlib.sha256(
            json.dumps([row["Index"], row["Id"]] if row["Id"] else row).encode()
        ).digest()
        for row in events.select(*FIELDS, occurrence).iter_rows(named=True)
    ]
