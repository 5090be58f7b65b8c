"""Sessions on a running database, with the driver's errors turned into ours."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from neo4j import GraphDatabase, Session
from neo4j.exceptions import AuthError, DriverError, Neo4jError, ServiceUnavailable, SessionExpired

from cormel_import.errors import CormelError, UnavailableError
from cormel_import.neo4j.folder import DatabaseFolder
from cormel_import.neo4j.server import running_ports
from cormel_import.neo4j.store import USER

_ABOUT_THE_DATA = (
    r"ConstraintV|(Type|Argument|Semantic|Arithmetic|TokenName|TokenLength)Error"
    r"|ExecutionFailed|HookFailed|OutOfMemory|TransactionTimedOut"
)

# Without a handler, the driver's warnings would go to standard error beside our own messages.
logging.getLogger("neo4j").addHandler(logging.NullHandler())


def quoted(name: str) -> str:
    """A label, type or property name as Cypher takes it."""
    return "`" + name.replace("\\u0060", "`").replace("`", "``") + "`"


@contextmanager
def session_at(
    uri: str, user: str, password: str | None, login_hint: str = ""
) -> Iterator[Session]:
    try:
        auth = None if password is None else (user, password)
        with GraphDatabase.driver(uri, auth=auth, telemetry_disabled=True) as driver:
            driver.verify_connectivity()
            with driver.session() as session:
                yield session
    except AuthError:
        raise CormelError(f"Neo4j at {uri} refused the login as {user}. {login_hint}") from None
    except (ServiceUnavailable, SessionExpired) as error:
        cause = str(error).splitlines()[0].rstrip(":.")
        raise UnavailableError(f"Neo4j at {uri} does not answer: {cause}.") from None
    except Neo4jError as error:
        passing = error.is_retryable() or "Terminated" in str(error.code)
        raise (UnavailableError if passing else CormelError)(
            f"Neo4j says: {error.message}"
        ) from None
    except DriverError as error:
        raise CormelError(f"Neo4j at {uri} cannot be used: {error}") from None


@contextmanager
def connect(
    db: str | os.PathLike[str], uri: str | None, writing: bool = False
) -> Iterator[Session]:
    """To `uri` if given, else to the server of the database folder, which a writer locks."""
    if uri:
        _check_uri(uri)
        user = os.environ.get("NEO4J_USERNAME") or os.environ.get("NEO4J_USER") or USER
        password = os.environ.get("NEO4J_PASSWORD")
        with session_at(uri, user, password, "Set NEO4J_USERNAME and NEO4J_PASSWORD.") as session:
            yield session
        return
    folder = DatabaseFolder(Path(db))
    if writing:
        with folder.locked(), connect(db, None) as session:
            yield session
        return
    ports = running_ports(folder.current())
    if ports is None:
        raise UnavailableError(
            f"The database in {db} is stopped. Start it with `cormel-import db start`."
        )
    hint = f"If you changed the password, put the new one in {folder.password_file}."
    with session_at(ports.uri, USER, folder.password(), hint) as session:
        yield session


def refusal(write: Callable[[], object]) -> str | None:
    """Run a write; if the database refuses its data, say why. Any other failure is raised.

    The driver has by then retried what is transient, for up to half a minute.
    """
    try:
        write()
    except Neo4jError as error:
        if not re.search(_ABOUT_THE_DATA, str(error.code)):
            raise
        return str(error.message)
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
