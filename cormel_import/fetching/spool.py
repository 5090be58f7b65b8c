"""Keep what a fetch has got so far in an SQLite file, so that memory stays flat and it can resume.

Entries and the checkpoint are committed together. So a run that is killed at any moment finds a
checkpoint that matches its entries.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import cramjam
import msgspec

from cormel_import.errors import CormelError
from cormel_import.fetching.window import TimeWindow
from cormel_import.formats.text.listing import join_first

_MAX_EXAMPLES = 3
_MAX_GAP_CAUSES = 10
_OTHER_CAUSES = "More is missing for other causes"
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, time, count, span_count, lines);
    CREATE INDEX IF NOT EXISTS by_time ON entries (time, key, count);
    CREATE TABLE IF NOT EXISTS checkpoint (id INTEGER PRIMARY KEY, json);
"""


class SpoolEntry(NamedTuple):
    """Holds one trace, or a run of events, as JSON Lines."""

    key: str
    # The trace's start, or the time of the last event.
    time: int
    lines: bytes
    line_count: int = 1
    span_count: int = 0


class Gap(msgspec.Struct):
    """Holds the places, such as windows or trace ids, at which one cause has left something out."""

    count: int = 0
    examples: list[str] = []


class Checkpoint(msgspec.Struct):
    """Holds all that a fetch needs, beside its entries, to go on where it stopped."""

    # A digest of the options as they were typed, by which a later run knows its own spool.
    command_digest: str
    window: TimeWindow
    # Whether the fetch was started with `--replace`, and has not yet published anything.
    may_replace: bool = False
    # The gaps so far, by their cause.
    gaps: dict[str, Gap] = {}
    # For each service, the time up to which its traces have been fetched.
    positions: dict[str, int] = {}
    # The longest that any trace so far has taken to reach a service that was searched for.
    longest_lag: int = 0

    def add_gap(self, cause: str, place: str) -> None:
        """Record that something is missing. `cause` is a sentence without its full stop."""
        if cause not in self.gaps and len(self.gaps) >= _MAX_GAP_CAUSES:
            cause = _OTHER_CAUSES
        gap = self.gaps.setdefault(cause, Gap())
        if place not in gap.examples:
            gap.count += 1
            gap.examples = [*gap.examples, place][:_MAX_EXAMPLES]

    def describe_gaps(self) -> list[str]:
        """Return a sentence for each cause of gaps."""
        return [
            f"{cause}: {join_first(gap.examples, _MAX_EXAMPLES, gap.count)}."
            for cause, gap in self.gaps.items()
        ]


class Spool:
    """Stores entries by key, and returns them in the order of their times."""

    checkpoint: Checkpoint

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.executescript(_SCHEMA)
        # Whether a later run has any use for the entries.
        self.is_needed = True

    def stored_checkpoint(self) -> Checkpoint | None:
        """Return the checkpoint that an earlier run has committed, if any."""
        row = self._connection.execute("SELECT json FROM checkpoint").fetchone()
        return msgspec.json.decode(row[0], type=Checkpoint) if row else None

    def restart(self, checkpoint: Checkpoint) -> None:
        """Delete every entry, and start from a new checkpoint."""
        self._connection.execute("DELETE FROM entries")
        self.checkpoint = checkpoint

    def commit(self) -> None:
        """Make the entries and the checkpoint, as they are now, outlast the process."""
        encoded = msgspec.json.encode(self.checkpoint)
        self._connection.execute("REPLACE INTO checkpoint VALUES (0, ?)", [encoded])
        self._connection.commit()

    def add(self, entries: Iterable[SpoolEntry]) -> None:
        """Store entries, in place of any with the same keys."""
        rows = (
            (key, time, line_count, span_count, cramjam.snappy.compress_raw(lines))
            for key, time, lines, line_count, span_count in entries
        )
        self._connection.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", rows)

    def span_count_of(self, key: str) -> int | None:
        """Return the number of spans in the entry with this key, or None if there is none."""
        query = "SELECT span_count FROM entries WHERE key = ?"
        row = self._connection.execute(query, [key]).fetchone()
        return row[0] if row else None

    def count(self, before: int | None = None) -> int:
        """Return the number of traces or events, or of those before a time."""
        query = "SELECT total(count) FROM entries WHERE time < ?"
        limit = (1 << 63) - 1 if before is None else before
        return int(self._connection.execute(query, [limit]).fetchone()[0])

    def is_empty(self) -> bool:
        """Return True if there is no entry."""
        return self.last_time() is None

    def last_time(self) -> int | None:
        """Return the latest time of any entry, or None if there is none."""
        time: int | None = self._connection.execute("SELECT max(time) FROM entries").fetchone()[0]
        return time

    def time_at(self, position: int) -> int:
        """Return the time of the entry at a position, which is counted from 0."""
        query = "SELECT time FROM entries ORDER BY time LIMIT 1 OFFSET ?"
        return int(self._connection.execute(query, [position]).fetchone()[0])

    def delete_from(self, time: int) -> None:
        """Delete the entries of this time or later."""
        self._connection.execute("DELETE FROM entries WHERE time >= ?", [time])

    def read(self, limit: int | None) -> Iterator[tuple[int, bytes]]:
        """Yield the count and the lines of each entry, or of the first `limit` entries."""
        query = "SELECT count, lines FROM entries ORDER BY time, key LIMIT ?"
        for count, lines in self._connection.execute(query, [limit or -1]):
            yield count, bytes(cramjam.snappy.decompress_raw(lines))


@contextmanager
def open_spool(path: Path) -> Iterator[Spool]:
    """Open or create a spool, and afterwards delete it if it is empty or no longer needed.

    What has not been committed when the block ends is dropped.
    """
    try:
        with closing(sqlite3.connect(path)) as connection:
            spool = Spool(connection)
            try:
                yield spool
            finally:
                connection.rollback()
                if not spool.is_needed or spool.is_empty():
                    path.unlink()
    except sqlite3.OperationalError as error:
        raise CormelError(
            f"{path} cannot be written: {error}. Once that is put right, the same command resumes."
        ) from None
    except (sqlite3.DatabaseError, cramjam.DecompressionError) as error:
        raise CormelError(f"{path} is damaged ({error}). Delete it, and fetch again.") from None


def json_line(value: bytes | msgspec.Raw) -> bytes:
    """Return a JSON value as one line. In JSON, a line break can only be white space."""
    return bytes(value).replace(b"\n", b"").replace(b"\r", b"") + b"\n"
