"""The SQLite table `fum`, to which extracts are added over time."""

import hashlib
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.formats.sqlite_files import SqliteFormat, transaction
from cormel_import.sources.events.table import FIELDS
from cormel_import.sources.events.tables import fum_table

_COLUMNS = (
    *("Type", "Prefix", "DcxID", "TransactionStatus", "TransactionCode", "TransactionSubCode"),
    *("Errors", "Warnings", "extractName"),
)
_CONTENT = ", ".join(_COLUMNS[:-1])
_SEE, _SEEN = "INSERT OR IGNORE INTO seen VALUES (?)", "SELECT 1 FROM seen WHERE event = ?"
FORMAT = SqliteFormat(
    application_id=0x436F724D,
    version=2,
    tables=(
        f"fum ({' TEXT, '.join(_COLUMNS)} TEXT)",
        "seen (event BLOB PRIMARY KEY) WITHOUT ROWID",
    ),
)


def add_events(events: pl.DataFrame, path: Path) -> int:
    """Add the events that the table has not had before, and return their number."""
    with transaction(path, FORMAT) as database:
        contents = cache(lambda: set(database.execute(f"SELECT {_CONTENT} FROM fum")))

        def is_new(event: dict[str, Any], row: tuple[Any, ...]) -> bool:
            if not database.execute(_SEE, [_digest(event)]).rowcount:
                return False
            # Version 1 saw a hit by its index and id alone, so its row must tell if it has changed.
            by_id = [_digest([event["Index"], event["Id"]])]
            return not (database.execute(_SEEN, by_id).fetchone() and row[:-1] in contents())

        rows = fum_table(events)[list(_COLUMNS)].rows()
        new = [
            row for event, row in zip(_identities(events), rows, strict=True) if is_new(event, row)
        ]
        blanks = ", ".join("?" * len(_COLUMNS))
        database.executemany(f"INSERT INTO fum ({', '.join(_COLUMNS)}) VALUES ({blanks})", new)
    return len(new)


def _identities(events: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """An event is all that we read of it, and which such one it is in its file."""
    occurrence = pl.col("Position").rank("ordinal").over("File", pl.struct(list(FIELDS)))
    return events.select(*FIELDS, occurrence).iter_rows(named=True)


def _digest(identity: object) -> bytes:
    return hashlib.sha256(json.dumps(identity).encode()).digest()
