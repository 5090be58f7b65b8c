"""Reach the server that a command's options name, and describe a database folder's server."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from neo4j import Session

from cormel_import.neo4j.bolt.sessions import connect_sessions, one_session
from cormel_import.neo4j.bolt.write_lock import SessionFactory
from cormel_import.neo4j.bulk.pending_indexes import (
    SessionCounter,
    build_pending_indexes,
    read_left_out_indexes,
)
from cormel_import.neo4j.store import server
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.store import USER, RuntimeChoice, Store
from cormel_import.options.groups import ConnectionOptions, ServerOptions
from cormel_import.progress import Progress
from cormel_import.results.database import ServerStatus, StoreStatus


def open_session(
    options: ConnectionOptions, writing: bool = False
) -> AbstractContextManager[Session]:
    """Open a single session on the database that `open_sessions` reaches."""
    return one_session(open_sessions(options, writing))


@contextmanager
def open_sessions(options: ConnectionOptions, writing: bool = False) -> Iterator[SessionFactory]:
    """Yield a factory of sessions on the command's database. A writer holds the write lock.

    A writer relies on the indexes, so it first finishes any that a load left unfinished.
    """
    progress = options.progress
    with connect_sessions(options.db, options.uri, options.database, progress, writing) as factory:
        if writing and not options.uri:
            finish_pending_indexes(DatabaseFolder(Path(options.db)), progress)
        yield factory


def store_folder(options: ConnectionOptions) -> Path | None:
    """Return the folder of the store that `open_session` reaches, or None for a server at a URI."""
    return None if options.uri else DatabaseFolder(Path(options.db)).current().path


def finish_pending_indexes(folder: DatabaseFolder, progress: Progress) -> None:
    """Build the indexes that a load left unfinished, and tell the user of any that fail."""
    store = folder.current()
    for failure in build_pending_indexes(
        store, SessionCounter(folder, server.last_ports(store)), progress
    ):
        progress.notify(f"The index of {failure}")


def runtime_choice(options: ServerOptions) -> RuntimeChoice:
    """Return the Neo4j version, installation or container that the options ask for."""
    home = os.fspath(options.neo4j_home) if options.neo4j_home else None
    return RuntimeChoice(options.neo4j_version, home, options.docker)


def server_status(folder: DatabaseFolder, progress: Progress | None = None) -> ServerStatus:
    """Return whether the folder's server runs, how to reach it, and which stores are kept."""
    store = folder.current()
    ports = server.running_ports(store, progress)
    return ServerStatus(
        db=str(folder.path),
        running=ports is not None,
        uri=ports.uri if ports else None,
        browser=ports.browser if ports else None,
        user=USER,
        password_file=str(folder.password_file),
        neo4j_version=str(store.runtime_choice().version),
        indexes_ready=not store.pending_indexes_file.exists(),
        can_roll_back=bool(folder.earlier_stores()),
        store=store.number,
        kept=[_store_status(earlier) for earlier in folder.earlier_stores()],
        left_out=read_left_out_indexes(store),
    )


def _store_status(store: Store) -> StoreStatus:
    loaded = f"{store.loaded_at():%Y-%m-%dT%H:%MZ}"
    return StoreStatus(store.number, loaded, store.size(), store.is_unchanged_since_load())
