"""Keep mail logs and directory snapshots in a SQLite staging store. It only ever grows.

| Table | A row for each |
| --- | --- |
| `node` | address |
| `email` | message and sender |
| `recipient` | email and address that it was sent to, lists and aliases included |
| `expansion` | message, list or alias (`address`), and `member` that it stood for there |
| `directory` | snapshot date and person |
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import TypedDict

from cormel_import.errors import CormelError
from cormel_import.formats.sqlite_files import SqliteFormat, transaction
from cormel_import.sources.feeds.mail.directory import Directory, DirectoryEntry
from cormel_import.sources.feeds.mail.logs import RECEIVE, LogRow

# A mailbox that redirects a message sends it on under the same id, so the sender counts too.
_EMAIL_COLUMNS = (
    "(id INTEGER PRIMARY KEY, sender INTEGER NOT NULL REFERENCES node, time TEXT NOT NULL, "
    "message_id TEXT NOT NULL, UNIQUE (message_id, sender))"
)
STORE_FORMAT = SqliteFormat(
    application_id=0x436F4D4C,
    version=2,
    tables=(
        "node (id INTEGER PRIMARY KEY, address TEXT NOT NULL UNIQUE)",
        f"email {_EMAIL_COLUMNS}",
        "recipient (email INTEGER REFERENCES email, node INTEGER REFERENCES node, "
        "PRIMARY KEY (email, node)) WITHOUT ROWID",
        "expansion (message_id TEXT, address TEXT, member TEXT, sender TEXT, kind TEXT, "
        "time TEXT, PRIMARY KEY (message_id, address, member, sender)) WITHOUT ROWID",
        "directory (date TEXT, address TEXT, manager TEXT, details TEXT NOT NULL, "
        "PRIMARY KEY (date, address)) WITHOUT ROWID",
    ),
    upgrades={
        1: (
            f"CREATE TABLE new_email {_EMAIL_COLUMNS}",
            "INSERT INTO new_email SELECT id, sender, time, message_id FROM email",
            "DROP TABLE email",
            "ALTER TABLE new_email RENAME TO email",
        )
    },
)

# These statements move one log's rows from the temporary table `incoming` into the store.
_ADD_EXPANSIONS = f"""INSERT OR IGNORE INTO expansion
SELECT message_id, related, recipient, sender, kind, time
FROM incoming WHERE kind <> '{RECEIVE}' AND related <> recipient"""
_KEEP_ONLY_RECEIPTS = f"DELETE FROM incoming WHERE kind <> '{RECEIVE}'"
_ADD_ADDRESSES = """INSERT OR IGNORE INTO node (address)
SELECT sender FROM incoming UNION SELECT recipient FROM incoming"""
# An email keeps its earliest receipt, so the order in which logs are added does not matter.
_ADD_EMAILS = """INSERT INTO email (message_id, time, sender)
SELECT message_id, time, node.id FROM incoming JOIN node ON address = incoming.sender WHERE true
ON CONFLICT (message_id, sender) DO UPDATE SET time = excluded.time WHERE excluded.time < time"""
_ADD_RECIPIENTS = """INSERT OR IGNORE INTO recipient SELECT email.id, b.id FROM incoming
JOIN node a ON a.address = incoming.sender JOIN node b ON b.address = recipient
JOIN email ON email.message_id = incoming.message_id AND email.sender = a.id"""

_FINGERPRINT_SAMPLE_SIZE = 1_000


class StoreFingerprint(TypedDict):
    """Identifies a store in a way that stays valid as the store grows."""

    last_email_id: int
    # A digest of an evenly spaced sample of the emails up to that one.
    email_digest: str
    row_counts: dict[str, int]


def open_store(path: Path, writing: bool) -> AbstractContextManager[sqlite3.Connection]:
    """Open the store for one transaction. Writing creates it if need be."""
    if not writing and not path.exists():
        raise CormelError(f"{path} does not exist. Fill it with `cormel-import mail add`.")
    return transaction(path, STORE_FORMAT, writing)


def add_rows(store: sqlite3.Connection, rows: Iterable[LogRow]) -> int:
    """Add a log's rows, and return how many pairs of an email and a recipient are new."""
    store.execute(f"CREATE TEMP TABLE incoming ({', '.join(LogRow._fields)})")
    store.executemany("INSERT INTO incoming VALUES (?, ?, ?, ?, ?, ?)", rows)
    for statement in (_ADD_EXPANSIONS, _KEEP_ONLY_RECEIPTS, _ADD_ADDRESSES, _ADD_EMAILS):
        store.execute(statement)
    new_deliveries = store.execute(_ADD_RECIPIENTS).rowcount
    store.execute("DROP TABLE incoming")
    return new_deliveries


def add_snapshot(store: sqlite3.Connection, day: date, directory: Directory) -> bool:
    """Add a directory under its date, and return True if it is new. None is ever overwritten."""
    stored_day, stored_directory = read_snapshot(store, day)
    if stored_day == day.isoformat():
        if stored_directory != directory:
            raise CormelError(
                f"The store has another directory for {day}, which is never overwritten. "
                f"Give this one its own --date."
            )
        return False
    rows = (
        (day.isoformat(), address, entry.manager, json.dumps(entry.details))
        for address, entry in directory.items()
    )
    store.executemany("INSERT INTO directory VALUES (?, ?, ?, ?)", rows)
    return True


def read_snapshot(store: sqlite3.Connection, until: date) -> tuple[str | None, Directory]:
    """Return the date and the content of the latest directory that is not after `until`."""
    latest = store.execute("SELECT max(date) FROM directory WHERE date <= ?", [until.isoformat()])
    (day,) = latest.fetchone()
    return day, _read_directory_of(store, day)


def read_all_snapshots(store: sqlite3.Connection) -> Iterator[Directory]:
    """Yield every directory that the store has."""
    for (day,) in store.execute("SELECT DISTINCT date FROM directory").fetchall():
        yield _read_directory_of(store, day)


def _read_directory_of(store: sqlite3.Connection, day: str | None) -> Directory:
    rows = store.execute("SELECT address, manager, details FROM directory WHERE date = ?", [day])
    return {
        address: DirectoryEntry(manager, json.loads(details)) for address, manager, details in rows
    }


def has_table(store: sqlite3.Connection, table: str) -> bool:
    """Return True if the store has this table. An older store is upgraded only when written to."""
    return bool(store.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone())


def count_addresses(store: sqlite3.Connection) -> int:
    """Return the number of distinct senders and recipients."""
    return _count_rows(store, "node")


def fingerprint_store(store: sqlite3.Connection) -> StoreFingerprint:
    """Return the fingerprint of the store as it is now."""
    (last_email_id,) = store.execute("SELECT coalesce(max(id), 0) FROM email").fetchone()
    tables = ("recipient", "expansion", "directory")
    return StoreFingerprint(
        last_email_id=last_email_id,
        email_digest=_digest_emails(store, last_email_id),
        row_counts={table: _count_rows(store, table) for table in tables},
    )


def has_grown_from(store: sqlite3.Connection, fingerprint: StoreFingerprint) -> bool:
    """Return True if this is the store of the fingerprint, perhaps with more added since."""
    if _digest_emails(store, fingerprint["last_email_id"]) != fingerprint["email_digest"]:
        return False
    row_counts = fingerprint["row_counts"]
    return all(_count_rows(store, table) >= count for table, count in row_counts.items())


def _count_rows(store: sqlite3.Connection, table: str) -> int:
    if not has_table(store, table):
        return 0
    return int(store.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def _digest_emails(store: sqlite3.Connection, last_id: int) -> str:
    """Digest a sample of the emails up to an id. Times are left out, since they can change."""
    query = "SELECT message_id, address FROM email JOIN node ON node.id = sender WHERE email.id = ?"
    step = last_id // _FINGERPRINT_SAMPLE_SIZE + 1
    sample = [store.execute(query, [email_id]).fetchone() for email_id in range(last_id, 0, -step)]
    return hashlib.sha256(json.dumps(sample).encode()).hexdigest()[:32]
