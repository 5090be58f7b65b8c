"""The SQLite staging store, to which logs and directory snapshots are added over time."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.feeds.mail.directory import Entry
from cormel_import.sqlite_files import Format, transaction

FORMAT = Format(
    application_id=0x436F4D4C,
    version=1,
    tables=(
        "node (id INTEGER PRIMARY KEY, address TEXT NOT NULL UNIQUE)",
        "email (id INTEGER PRIMARY KEY, sender INTEGER NOT NULL REFERENCES node, "
        "time TEXT NOT NULL, message_id TEXT NOT NULL UNIQUE)",
        "recipient (email INTEGER REFERENCES email, node INTEGER REFERENCES node, "
        "PRIMARY KEY (email, node)) WITHOUT ROWID",
        "directory (date TEXT, address TEXT, manager TEXT, details TEXT NOT NULL, "
        "PRIMARY KEY (date, address)) WITHOUT ROWID",
    ),
)

# An email keeps its earliest receipt, so the order in which logs are added does not matter.
_MERGE = (
    "INSERT OR IGNORE INTO node (address) SELECT sender FROM seen UNION SELECT recipient FROM seen",
    """INSERT INTO email (message_id, time, sender)
    SELECT message_id, time, node.id FROM seen JOIN node ON address = sender WHERE true
    ON CONFLICT (message_id) DO UPDATE SET time = excluded.time, sender = excluded.sender
    WHERE excluded.time < time OR excluded.time = time AND excluded.sender <> sender
      AND (SELECT address FROM node WHERE id = excluded.sender)
        < (SELECT address FROM node WHERE id = email.sender)""",
    """INSERT OR IGNORE INTO recipient SELECT email.id, node.id
    FROM seen JOIN email USING (message_id) JOIN node ON address = recipient""",
)


def open_store(path: Path, writing: bool) -> AbstractContextManager[sqlite3.Connection]:
    if not writing and not path.exists():
        raise CormelError(f"{path} does not exist. Fill it with `cormel-import mail add`.")
    return transaction(path, FORMAT, writing)


def add_deliveries(store: sqlite3.Connection, rows: Iterable[tuple[str, str, str, str]]) -> int:
    """Add (message id, time, sender, recipient) rows; count the deliveries that are new."""
    store.execute("CREATE TEMP TABLE seen (message_id, time, sender, recipient)")
    store.executemany("INSERT INTO seen VALUES (?, ?, ?, ?)", rows)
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


def weights(store: sqlite3.Connection, since: date, until: date) -> list[tuple[str, str, int]]:
    """Emails per sender and recipient, over whole days in UTC."""
    return store.execute(
        """SELECT a.address, b.address, weight FROM (
            SELECT sender, node, count(*) AS weight
            FROM email JOIN recipient ON email.id = recipient.email
            WHERE substr(time, 1, 10) BETWEEN ? AND ? GROUP BY sender, node
        ) JOIN node a ON a.id = sender JOIN node b ON b.id = node""",
        [since.isoformat(), until.isoformat()],
    ).fetchall()
