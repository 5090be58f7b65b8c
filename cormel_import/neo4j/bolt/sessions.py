"""Open sessions on a running database, and translate the driver's errors into ours."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from neo4j import GraphDatabase, Session
from neo4j.exceptions import AuthError, DriverError, Neo4jError, ServiceUnavailable, SessionExpired

from cormel_import.errors import CormelError, UnavailableError
from cormel_import.neo4j.bolt.write_lock import NO_NOTIFICATIONS, SessionFactory, locked_sessions
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.relocation import restart_if_moved
from cormel_import.neo4j.store.server import Ports, running_ports
from cormel_import.neo4j.store.store import USER
from cormel_import.progress import Progress

# The codes of errors that only the data can cause. Any other may be the database's own: a quota
# is a TransactionHookFailed, and a full disk an ExecutionFailed.
_DATA_ERRORS = r"ConstraintV|(Type|Argument|Semantic|Arithmetic|TokenName|TokenLength)Error"
_TOO_LARGE_TO_INDEX = r"too large to index"
# These may not recur with a smaller batch.
_BATCH_SIZE_ERRORS = r"OutOfMemory|TransactionTimedOut"

# Without a handler, the driver's warnings would go to standard error beside our own messages.
logging.getLogger("neo4j").addHandler(logging.NullHandler())


@contextmanager
def one_session(connection: AbstractContextManager[SessionFactory]) -> Iterator[Session]:
    """Open a connection, and yield a single session on it."""
    with connection as new_session, new_session() as session:
        yield session


def session_at_uri(
    uri: str, user: str, password: str | None, database: str | None = None
) -> AbstractContextManager[Session]:
    """Open a session with this login."""
    return one_session(_sessions_at_uri(uri, user, password, database=database))


@contextmanager
def _sessions_at_uri(
    uri: str,
    user: str,
    password: str | None,
    login_hint: str = "",
    database: str | None = None,
    locked: bool = False,
) -> Iterator[SessionFactory]:
    """Yield a factory of sessions. If they are `locked`, no other run of ours can append."""
    try:
        auth = None if password is None else (user, password)
        with GraphDatabase.driver(uri, auth=auth, telemetry_disabled=True) as driver:
            driver.verify_connectivity()
            if locked:
                with locked_sessions(driver, database, uri) as new_session:
                    yield new_session
            else:
                yield partial(driver.session, database=database)
    except (Neo4jError, DriverError) as error:
        translated = _translate_error(error, uri, f"refused the login as {user}. {login_hint}")
        for note in getattr(error, "__notes__", ()):
            translated.add_note(note)
        raise translated from None


def _translate_error(error: Neo4jError | DriverError, uri: str, bad_login: str) -> CormelError:
    """Return our error for one of the driver's: an UnavailableError if a retry may succeed."""
    if isinstance(error, AuthError):
        return CormelError(f"Neo4j at {uri} {bad_login}")
    if isinstance(error, ServiceUnavailable | SessionExpired):
        cause = str(error).splitlines()[0].rstrip(":.")
        return UnavailableError(f"Neo4j at {uri} does not answer: {cause}.")
    if isinstance(error, DriverError):
        return CormelError(f"Neo4j at {uri} cannot be used: {error}")
    is_transient = error.is_retryable() or "Terminated" in str(error.code)
    return (UnavailableError if is_transient else CormelError)(f"Neo4j says: {error.message}")


@contextmanager
def connect(
    db: str | os.PathLike[str],
    uri: str | None,
    database: str | None = None,
    progress: Progress | None = None,
    writing: bool = False,
) -> Iterator[Session]:
    """Yield a single session, for our own statements, on what `connect_sessions` reaches."""
    with (
        connect_sessions(db, uri, database, progress, writing) as new_session,
        new_session(**NO_NOTIFICATIONS) as session,
    ):
        yield session


@contextmanager
def connect_sessions(
    db: str | os.PathLike[str],
    uri: str | None,
    database: str | None = None,
    progress: Progress | None = None,
    writing: bool = False,
) -> Iterator[SessionFactory]:
    """Connect to `uri`, or else to the server of the folder `db`, and yield a factory of sessions.

    With `writing`, the database and the folder are locked. The NEO4J_* environment variables apply
    only to `uri`.
    """
    if uri:
        _check_uri(uri)
        user = os.environ.get("NEO4J_USERNAME") or os.environ.get("NEO4J_USER") or USER
        password = os.environ.get("NEO4J_PASSWORD")
        database = database or os.environ.get("NEO4J_DATABASE") or None
        hint = "Set NEO4J_USERNAME and NEO4J_PASSWORD."
        with _sessions_at_uri(uri, user, password, hint, database, writing) as new_session:
            yield new_session
        return
    folder = DatabaseFolder(Path(db))
    restart_if_moved(folder, progress or Progress())
    with folder.locked() if writing else nullcontext():
        ports = running_ports(folder.current(), progress)
        if ports is None:
            raise UnavailableError(
                f"The database in {db} is stopped. "
                f"Start it with `{folder.command_line('db start')}`."
            )
        with _folder_sessions(folder, ports, database, writing) as new_session:
            yield new_session


def folder_session(folder: DatabaseFolder, ports: Ports) -> AbstractContextManager[Session]:
    """Open a session on a folder's server, with the folder's password."""
    return one_session(_folder_sessions(folder, ports))


def _folder_sessions(
    folder: DatabaseFolder, ports: Ports, database: str | None = None, locked: bool = False
) -> AbstractContextManager[SessionFactory]:
    hint = f"If you changed the password, put the new one in {folder.password_file}."
    return _sessions_at_uri(ports.uri, USER, folder.password(), hint, database, locked)


def try_write(write: Callable[[], object], item_count: int) -> str | None:
    """Call `write`, and return the reason if the database rejects its batch, or else None.

    Other failures are raised. A batch of one item is rejected only for its data, never for the
    state of the database. The driver has already retried transient errors, for up to 30 seconds.
    """
    try:
        write()
    except Neo4jError as error:
        code = str(error.code)
        message = str(error.message)
        if re.search(_DATA_ERRORS, code) or re.search(_TOO_LARGE_TO_INDEX, message):
            return message
        if not re.search(_BATCH_SIZE_ERRORS, code):
            raise
        if item_count == 1:
            raise CormelError(f"Neo4j says: {message}") from None
        return message
    return None


def _check_uri(uri: str) -> None:
    if "@" in uri:
        raise CormelError("--uri cannot hold a login. Set NEO4J_USERNAME and NEO4J_PASSWORD.")
    try:
        parts = urlsplit(uri)
        if (
            not re.fullmatch(r"(bolt|neo4j)(\+ss?c?)?", parts.scheme)
            or not parts.hostname
            or parts.port == 0
        ):
            raise ValueError
    except ValueError:
        raise CormelError(f"--uri {uri} is not of the form bolt://host:port.") from None
    if name := parts.path.strip("/"):
        raise CormelError(f"--uri cannot name a database. Pass --database {name}.")
