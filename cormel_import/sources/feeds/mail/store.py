"""The SQLite staging store, to which logs and directory snapshots are added over time."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.formats.sqlite_files import SqliteFormat, transaction
from cormel_import.sources.feeds.mail.directory import Entry
from cormel_import.sources.feeds.mail.logs import RECEIVE, Row

# A mailbox that redirects a message sends it on under the same id, so the sender counts too.
_EMAIL = (
    "(id INTEGER PRIMARY KEY, sender INTEGER NOT NULL REFERENCES node, time TEXT NOT NULL, "
    "message_id TEXT NOT NULL, UNIQUE (message_id, sender))"
)
FORMAT = SqliteFormat(
    application_id=0x436F4D4C,
    version=2,
    tables=(
        "node (id INTEGER PRIMARY KEY, address TEXT NOT NULL UNIQUE)",
        f"email {_EMAIL}",
        "recipient (email INTEGER REFERENCES email, node INTEGER REFERENCES node, "
        "PRIMARY KEY (email, node)) WITHOUT ROWID",
        # For this message, the list or alias at `address` stood for `member`.
        "expansion (message_id TEXT, address TEXT, member TEXT, sender TEXT, kind TEXT, "
        "time TEXT, PRIMARY KEY (message_id, address, member, sender)) WITHOUT ROWID",
        "directory (date TEXT, address TEXT, manager TEXT, details TEXT NOT NULL, "
        "PRIMARY KEY (date, address)) WITHOUT ROWID",
    ),
    upgrades={
        1: (
            f"CREATE TABLE new_email {_EMAIL}",
            "INSERT INTO new_email SELECT id, sender, time, message_id FROM email",
            "DROP TABLE email",
            "ALTER TABLE new_email RENAME TO email",
        )
    },
)

# An email keeps its earliest receipt, so the order in which logs are added does not matter.
_MERGE = (
    f"""INSERT OR IGNORE INTO expansion SELECT message_id, related, recipient, sender, kind, time
    FROM seen WHERE kind <> '{RECEIVE}' AND related <> recipient""",
    f"DELETE FROM seen WHERE kind <> '{RECEIVE}'",
    "INSERT OR IGNORE INTO node (address) SELECT sender FROM seen UNION SELECT recipient FROM seen",
    """INSERT INTO email (message_id, time, sender)
    SELECT message_id, time, node.id FROM seen JOIN node ON address = seen.sender WHERE true
    ON CONFLICT (message_id, sender) DO UPDATE SET time = excluded.time
    WHERE excluded.time < time""",
    """INSERT OR IGNORE INTO recipient SELECT email.id, b.id FROM seen
    JOIN node a ON a.address = seen.sender JOIN node b ON b.address = recipient
    JOIN email ON email.message_id = seen.message_id AND email.sender = a.id""",
)


def open_store(path: Path, writing: bool) -> AbstractContextManager[sqlite3.Connection]:
    if not writing and not path.exists():
        raise CormelError(f"{path} does not exist. Fill it with `cormel-import mail add`.")
    return transaction(path, FORMAT, writing)


def add_rows(store: sqlite3.Connection, rows: Iterable[Row]) -> int:
    """Count the pairs of an email and an address that are new."""
    store.execute(f"CREATE TEMP TABLE seen ({', '.join(Row._fields)})")
    store.executemany("INSERT INTO seen VALUES (?, ?, ?, ?, ?, ?)", rows)
    added = [store.execute(statement).rowcount for statement in _MERGE][-1]
    store.execute("DROP TABLE seen")
    return added


def add_snapshot(store: sqlite3.Connection, day: date, entries: dict[str, Entry]) -> bool:
    """Return whether it is new. A date's snapshot is never overwritten."""
    latest, stored = snapshot(store, day)
    if latest == day.isoformat():
        if stored != entries:
            raise CormelError(
                f"The store has another directory for {day}, which is never overwritten. "
                f"Give this one its own --date."
            )
        return False
    store.executemany(
        "INSERT INTO directory VALUES (?, ?, ?, ?)",
        (
            (day.isoformat(), address, e.manager, json.dumps(e.details))
            for address, e in entries.items()
        ),
    )
    return True


def snapshot(store: sqlite3.Connection, until: date) -> tuple[str | None, dict[str, Entry]]:
    """The latest one that is not after `until`, with its date."""
    (day,) = store.execute(
        "SELECT max(date) FROM directory WHERE date <= ?", [until.isoformat()]
    ).fetchone()
    rows = store.execute("SELECT address, manager, details FROM directory WHERE date = ?", [day])
    return day, {address: Entry(manager, json.loads(details)) for address, manager, details in rows}


def sizes(store: sqlite3.Connection) -> tuple[int, int]:
    """The addresses in it, and the pairs of an email and an address."""
    counts = "SELECT (SELECT count(*) FROM node), (SELECT count(*) FROM recipient)"
    addresses, pairs = store.execute(counts).fetchone()
    return addresses, pairs
