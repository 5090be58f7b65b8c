"""Add events to the SQLite table `fum`, which collects the extracts of many runs.

The table `seen` has a digest of each event that was ever added, so that adding an extract again
changes nothing. Users keep these files, so the tables and the digests must not change.
"""

import hashlib
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from cormel_import.formats.sqlite_files import SqliteFormat, transaction
from cormel_import.sources.events.count_tables import fum_table
from cormel_import.sources.events.event_table import EVENT_FIELDS

_CONTENT_COLUMNS = (
    "Type",
    "Prefix",
    "DcxID",
    "TransactionStatus",
    "TransactionCode",
    "TransactionSubCode",
    "Errors",
    "Warnings",
)
_COLUMNS = (*_CONTENT_COLUMNS, "extractName")
_MARK_AS_SEEN = "INSERT OR IGNORE INTO seen VALUES (?)"
_WAS_SEEN = "SELECT 1 FROM seen WHERE event = ?"
FORMAT = SqliteFormat(
    # This is "CorM" in ASCII.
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

        @cache
        def stored_contents() -> set[tuple[Any, ...]]:
            return set(database.execute(f"SELECT {', '.join(_CONTENT_COLUMNS)} FROM fum"))

        new_rows = []
        rows = fum_table(events)[list(_COLUMNS)].rows()
        for identity, row in zip(_identities(events), rows, strict=True):
            is_unseen = database.execute(_MARK_AS_SEEN, [_digest(identity)]).rowcount
            if not is_unseen:
                continue
            # Version 1 digested only a hit's index and id, so its row must tell if it has changed.
            version_1_digest = _digest([identity["Index"], identity["Id"]])
            seen_by_version_1 = database.execute(_WAS_SEEN, [version_1_digest]).fetchone()
            if not (seen_by_version_1 and row[: len(_CONTENT_COLUMNS)] in stored_contents()):
                new_rows.append(row)
        placeholders = ", ".join("?" * len(_COLUMNS))
        insert = f"INSERT INTO fum ({', '.join(_COLUMNS)}) VALUES ({placeholders})"
        database.executemany(insert, new_rows)
    return len(new_rows)


def _identities(events: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield what identifies each event: its fields, and its rank among equal events of its file."""
    occurrence = pl.col("Position").rank("ordinal").over("File", pl.struct(list(EVENT_FIELDS)))
    return events.select(*EVENT_FIELDS, occurrence).iter_rows(named=True)


def _digest(identity: object) -> bytes:
    return hashlib.sha256(json.dumps(identity).encode()).digest()
