"""Let one run at a time write to a database, whichever machine it runs on.

A run claims the database by keeping a transaction open that has our mark in its metadata. It has
the lock if, after making its claim, it sees no other. That transaction writes nothing and is never
committed, and Neo4j ends it when the run's connection closes.

A machine that loses power closes no connection. So the holder opens another marked transaction
every few seconds, as a heartbeat, and the next run ends a claim that has no recent one.

Neo4j does not reuse a deleted node's id until every transaction that was open at the deletion has
ended. So for as long as the claim stands, a node id that the run has read cannot mean another node.
"""

import random
import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

from neo4j import Bookmarks, Driver, GraphDatabase, Session
from neo4j.exceptions import DriverError, Neo4jError

from cormel_import.errors import LockedError

# Opens a session on one database, with any of the driver's options. Each thread needs its own.
SessionFactory = Callable[..., Session]
# The driver logs each notification, and Neo4j sends one for each statement that calls `id`.
NO_NOTIFICATIONS: dict[str, Any] = {"notifications_min_severity": "OFF"}

HEARTBEAT_SECONDS = 10
EXPIRY_SECONDS = 120
_ATTEMPTS = 8
_MAX_BACKOFF_SECONDS = 0.5

_LIST_CLAIMS = (
    "SHOW TRANSACTIONS YIELD transactionId, database, metaData, status, elapsedTime "
    "WHERE metaData.cormelImportLock IS NOT NULL AND NOT status STARTS WITH 'Terminated' "
    "RETURN database, metaData.cormelImportLock AS token, metaData.host AS host, "
    "collect(transactionId) AS ids, min(elapsedTime.seconds) AS age"
)


class _MarkedTransaction:
    """Holds a transaction open that other runs can see. Two threads may use it."""

    def __init__(self, driver: Driver, database: str | None, token: str) -> None:
        self._mutex = threading.Lock()
        self._session = driver.session(database=database)
        metadata = {"cormelImportLock": token, "host": socket.gethostname()}
        # The user's transaction timeout must not end this transaction.
        self._transaction = self._session.begin_transaction(metadata, timeout=0)
        # Once a statement has run, the transaction is certain to be listed.
        self.run("RETURN 1")

    def run(self, cypher: str, **parameters: Any) -> list[dict[str, Any]]:
        """Run a statement in the transaction, and return its rows."""
        with self._mutex:
            return self._transaction.run(cypher, parameters).data()

    def close(self) -> None:
        """Roll the transaction back. If that fails, it has ended already."""
        with suppress(Neo4jError, DriverError):
            self._session.close()


@contextmanager
def locked_sessions(driver: Driver, database: str | None, uri: str) -> Iterator[SessionFactory]:
    """Take the database's lock and yield a factory of sessions, or refuse if another run has it."""
    token = secrets.token_hex(16)
    with _claim_database(driver, database, token, uri) as claim, ExitStack() as stack:
        finished = threading.Event()
        arguments = (driver, database, token, claim, finished)
        heartbeat_thread = threading.Thread(target=_send_heartbeats, args=arguments, daemon=True)
        heartbeat_thread.start()
        stack.callback(heartbeat_thread.join)
        stack.callback(finished.set)
        # The driver asks for bookmarks before each transaction, so none starts without the lock.
        guard = GraphDatabase.bookmark_manager(bookmarks_supplier=lambda: _check_held(claim))
        yield partial(driver.session, database=database, bookmark_manager=guard, **NO_NOTIFICATIONS)


@contextmanager
def _claim_database(
    driver: Driver, database: str | None, token: str, uri: str
) -> Iterator[_MarkedTransaction]:
    """Claim the database. Runs that see each other both withdraw, and retry at random times."""
    for _ in range(_ATTEMPTS):
        with closing(_MarkedTransaction(driver, database, token)) as claim:
            rivals = _find_rivals(claim, token)
            if not rivals:
                yield claim
                return
            for rival in rivals:
                if rival["age"] >= EXPIRY_SECONDS:
                    claim.run("TERMINATE TRANSACTIONS $ids", ids=rival["ids"])
        time.sleep(random.uniform(0, _MAX_BACKOFF_SECONDS))
    raise LockedError(
        f"Another run is using the database at {uri}, from the machine {rivals[0]['host']}. "
        "Nothing was written. Wait for it to end."
    )


def _find_rivals(claim: _MarkedTransaction, token: str) -> list[dict[str, Any]]:
    """Return the other runs' claims on the same database."""
    claims = claim.run(_LIST_CLAIMS)
    databases = {row["database"] for row in claims if row["token"] == token}
    return [row for row in claims if row["token"] != token and row["database"] in databases]


def _check_held(claim: _MarkedTransaction) -> Bookmarks:
    """Raise if the claim has ended. Return no bookmarks, as the driver's supplier of them."""
    try:
        claim.run("RETURN 1")
    except (Neo4jError, DriverError):
        raise LockedError(
            "This run lost its lock on the database, so it stopped writing: the server stopped, "
            "the connection broke, or the run was suspended."
        ) from None
    return Bookmarks.from_raw_values([])


def _send_heartbeats(
    driver: Driver,
    database: str | None,
    token: str,
    claim: _MarkedTransaction,
    finished: threading.Event,
) -> None:
    """Send heartbeats until the run has `finished`, or until its claim has ended."""
    heartbeats: deque[_MarkedTransaction] = deque()
    with suppress(LockedError):
        while not finished.wait(HEARTBEAT_SECONDS):
            _check_held(claim)
            with suppress(Neo4jError, DriverError):
                heartbeats.append(_MarkedTransaction(driver, database, token))
            # Two stay open, so that a listing made while one is replaced still shows the other.
            if len(heartbeats) > 2:
                heartbeats.popleft().close()
    for heartbeat in heartbeats:
        heartbeat.close()
