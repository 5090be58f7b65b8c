"""Keep a small JSON record in a database, outside its graph, for later appends to read.

The record must reach every machine that appends, and survive a dump, without adding a node that
users would see. Community Edition has only one such place, so the record is compressed into the
names of empty indexes.
"""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cormel_import.errors import CormelError
from cormel_import.neo4j.bolt.cypher_text import quote_name

if TYPE_CHECKING:
    from neo4j import ManagedTransaction, Session


_RECORD_INDEX_NAME = re.compile(r"cormel_import_record_(?P<part>[0-9]+)_(?P<data>[\w=-]+)")
# Neo4j takes names of up to 16,383 characters.
_CHARACTERS_PER_NAME = 12_000


def is_record_index(name: str) -> bool:
    """Return True if an index holds a part of the record, and so is not one of the user's."""
    return bool(_RECORD_INDEX_NAME.fullmatch(name))


def read_load_record(session: Session) -> Mapping[str, Any] | None:
    """Return the database's record, or None if it has none."""
    parts = _record_parts(session)
    if not parts:
        return None
    try:
        compressed = base64.urlsafe_b64decode("".join(part["data"] for part in parts))
        record: Mapping[str, Any] | None = json.loads(zlib.decompress(compressed))
    except (ValueError, zlib.error):
        raise CormelError(
            "The database's record of earlier loads is incomplete. To append without it, drop "
            "each index whose name starts with cormel_import_record."
        ) from None
    return record


def write_load_record(session: Session, record: Mapping[str, object]) -> None:
    """Replace the database's record, in one transaction."""
    compressed = zlib.compress(json.dumps(record, separators=(",", ":")).encode(), level=9)
    text = base64.urlsafe_b64encode(compressed).decode()
    starts = range(0, len(text), _CHARACTERS_PER_NAME)
    names = [
        f"cormel_import_record_{number}_{text[start : start + _CHARACTERS_PER_NAME]}"
        for number, start in enumerate(starts)
    ]
    old_names = [part.string for part in _record_parts(session)]

    def replace(transaction: ManagedTransaction) -> None:
        for name in old_names:
            transaction.run(f"DROP INDEX {quote_name(name)}").consume()
        for number, name in enumerate(names):
            pattern = f"(n:CormelImportRecord{number}) ON (n.id)"
            transaction.run(f"CREATE INDEX {quote_name(name)} FOR {pattern}").consume()

    if names != old_names:
        session.execute_write(replace)


def _record_parts(session: Session) -> list[re.Match[str]]:
    """Return the parsed names of the indexes that hold the record, in the order of their parts."""
    names = session.run("SHOW INDEXES YIELD name").value()
    parts = filter(None, map(_RECORD_INDEX_NAME.fullmatch, names))
    return sorted(parts, key=lambda part: int(part["part"]))
