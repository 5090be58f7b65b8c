"""Keep Ctrl-C working while a driver waits for its database.

A driver that is blocked in a system call or in native code does not let Python handle a signal. So
each call runs in a thread of its own, while the main thread waits and can be interrupted.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from cormel_import.formats.background import start_in_thread
from cormel_import.formats.databases.database import Database, ReadPlan, Table
from cormel_import.formats.databases.queries import Query
from cormel_import.formats.tabular.declared_keys import DeclaredKeys

R = TypeVar("R")

# polars makes the system resume a wait after a signal, unless that wait has a limit.
_POLL_SECONDS = 0.1
_CANCEL_SECONDS = 3


class InterruptibleDatabase(Database):
    """Wraps a database, and cancels its current call if the run is interrupted."""

    def __init__(self, connect: Callable[[], Database]) -> None:
        self._last_call: Future[Any] | None = None
        self._database: Database = self._wait_for(connect)
        self.errors = self._database.errors

    def tables(self) -> list[Table]:
        """Return the tables and views that the login can see."""
        return self._wait_for(self._database.tables)

    def declared_keys(self) -> dict[str, DeclaredKeys]:
        """Return the keys of the tables that have any."""
        return self._wait_for(self._database.declared_keys)

    def plan_read(self, origin: Table | Query) -> ReadPlan:
        """Plan how to read a table or a query."""
        return self._wait_for(lambda: self._database.plan_read(origin))

    def read_batches(self, plan: ReadPlan) -> Iterator[Any]:
        """Yield the rows as Arrow record batches."""
        batches = self._database.read_batches(plan)
        while (batch := self._wait_for(lambda: next(batches, None))) is not None:
            yield batch

    def cancel(self) -> None:
        """Make the current call fail."""
        with suppress(*self.errors):
            self._database.cancel()

    def close(self) -> None:
        """Close the connection. If a call cannot be cancelled, that is left to the exit."""
        assert self._last_call
        if not self._last_call.done():
            self.cancel()
            wait([self._last_call], _CANCEL_SECONDS)
        if self._last_call.done():
            self._database.close()

    def _wait_for(self, call: Callable[[], R]) -> R:
        outcome = start_in_thread(call)
        self._last_call = outcome
        while not outcome.done():
            wait([outcome], _POLL_SECONDS)
        return outcome.result()
