"""Keep a feed's entry in a database's load record, which tells later appends what is loaded.

A database has one record (see `neo4j.bolt.load_record`), and each feed has its own key in it.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cormel_import.neo4j.bolt.load_record import read_load_record, write_load_record

if TYPE_CHECKING:
    from neo4j import Session

# Appends of tables use the same record, and need these keys in it.
_EMPTY_RECORD: Mapping[str, object] = {"version": 1, "sources": []}


def new_record(feed: str, entry: Mapping[str, object]) -> Mapping[str, object]:
    """Return the record of a new database that has only this feed."""
    return {**_EMPTY_RECORD, feed: entry}


def read_entry(session: "Session", feed: str) -> Any:
    """Return a feed's entry as JSON, or None if the database has none."""
    return (read_load_record(session) or {}).get(feed)


def write_entry(session: "Session", feed: str, entry: Mapping[str, object]) -> None:
    """Replace a feed's entry, and keep the rest of the record."""
    write_load_record(session, {**(read_load_record(session) or _EMPTY_RECORD), feed: entry})
