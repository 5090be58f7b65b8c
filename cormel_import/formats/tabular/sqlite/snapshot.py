"""Run queries on an SQLite file from several threads, which all see the same state of it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Any

from adbc_driver_sqlite import dbapi


class Snapshot:
    """Lends out connections, whose read transactions all began with no commit in between."""

    def __init__(self, connections: list[Any]) -> None:
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for connection in connections:
            self._idle.put(connection)

    @contextmanager
    def cursor(self) -> Iterator[Any]:
        """Yield a cursor on a connection that no other thread is using."""
        connection = self._idle.get()
        try:
            with connection.cursor() as cursor:
                yield cursor
        finally:
            self._idle.put(connection)

    def first_row(self, query: str) -> tuple[Any, ...]:
        """Return the first row of a query's result, or an empty tuple if it has none."""
        with self.cursor() as cursor:
            cursor.execute(query)
            return tuple(cursor.fetchone() or ())


@contextmanager
def open_snapshot(uri: str, connection_count: int) -> Iterator[Snapshot]:
    """Yield a snapshot. It has just one connection if a program wrote to the file meanwhile."""
    with ExitStack() as stack:
        first, *others = (
            stack.enter_context(dbapi.connect(uri, autocommit=True))
            for _ in range(connection_count)
        )
        version_before = _data_version(first)
        for connection in others:
            _begin_reading(connection)
        is_unchanged = _begin_reading(first) == version_before
        yield Snapshot([first, *others] if is_unchanged else [first])


def _begin_reading(connection: Any) -> int:
    """Start a transaction, and return the data version. Its first read fixes what it sees."""
    with connection.cursor() as cursor:
        cursor.execute("BEGIN")
    return _data_version(connection)


def _data_version(connection: Any) -> int:
    """Return a number that changes whenever another connection commits."""
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA data_version")
        return int(cursor.fetchall()[0][0])
