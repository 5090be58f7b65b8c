"""The SQLite table `fum`, to which extracts are added over time."""

import hashlib
import json
from pathlib import Path

import polars as pl

from cormel_import.events.table import FIELDS
from cormel_import.events.tables import fum_table
from cormel_import.sqlite_files import Format, transaction

_COLUMNS = (
    *("Type", "Prefix", "DcxID", "TransactionStatus", "TransactionCode", "TransactionSubCode"),
    *("Errors", "Warnings", "extractName"),
)
FORMAT = Format(
    application_id=0x436F724D,
    version=1,
    tables=(
        f"fum ({' TEXT, '.join(_COLUMNS)} TEXT)",
        "seen (event BLOB PRIMARY KEY) WITHOUT ROWID",
    ),
)


def add_events(events: pl.DataFrame, path: Path) -> int:
    """Add the events that the table has not had before, and return their number."""
    with transaction(path, FORMAT) as database:
        new = [
            row
            for row, identity in zip(
                fum_table(events)[list(_COLUMNS)].rows(), _identities(events), strict=True
            )
            if database.execute("INSERT OR IGNORE INTO seen VALUES (?)", [identity]).rowcount
        ]
        blanks = ", ".join("?" * len(_COLUMNS))
        database.executemany(f"INSERT INTO fum ({', '.join(_COLUMNS)}) VALUES ({blanks})", new)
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
