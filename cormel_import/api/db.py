"""The `db` commands: run a database folder's server, and look after its stores."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from neo4j import Session

from cormel_import.api import signatures
from cormel_import.api.options import Folder, Running, Serving, takes
from cormel_import.errors import CormelError
from cormel_import.files import PathLike
from cormel_import.files.outputs import output_file
from cormel_import.neo4j.bolt.passwords import reset_password
from cormel_import.neo4j.bolt.sessions import connect
from cormel_import.neo4j.bulk.importer import run_admin
from cormel_import.neo4j.bulk.loader import remove_strays
from cormel_import.neo4j.bulk.pending_indexes import (
    LeftOutIndex,
    Visits,
    finish_indexes,
    left_out_indexes,
)
from cormel_import.neo4j.runtime import local
from cormel_import.neo4j.runtime import selection as runtimes
from cormel_import.neo4j.runtime.protocol import Runtime
from cormel_import.neo4j.store import server as starting
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.relocation import follow_move
from cormel_import.neo4j.store.settings import read_settings
from cormel_import.neo4j.store.store import USER, RuntimeChoice, Store
from cormel_import.progress import Progress

# The options of the command that holds a database's write lock in this thread, and its session.
_writer: ContextVar[tuple[Running, Session] | None] = ContextVar("writer", default=None)


@dataclass(frozen=True)
class StoreStatus:
    """`as_loaded` says that nobody has written to it since; if so, a load may delete it."""

    number: int
    loaded: str
    bytes: int
    as_loaded: bool


@dataclass(frozen=True)
class ServerStatus:
    """`uri` and `browser` are None while the server is stopped.

    `indexes_ready` is false from when a first load can be queried until its indexes are online.
    `left_out` are the indexes and constraints that the store's load could not build.
    `kept` are the stores that `db_rollback` can bring back, the last displaced first.
    """

    db: str
    running: bool
    uri: str | None
    browser: str | None
    user: str
    password_file: str
    neo4j_version: str
    indexes_ready: bool
    can_roll_back: bool
    store: int
    kept: list[StoreStatus]
    left_out: list[LeftOutIndex]


@dataclass(frozen=True)
class Dumped:
    out: str
    bytes: int
    neo4j_version: str


@takes(signatures.DbStatus)
def db_status(options: signatures.DbStatus) -> ServerStatus:
    """Whether the folder's server runs, and where; and which earlier stores it keeps."""
    return describe(_opened(options), options.progress)


@takes(signatures.DbStart)
def db_start(options: signatures.DbStart) -> ServerStatus:
    """Start the server, unless it runs, and finish any indexes that a load left unfinished.

    Settings and a runtime, if given, hold from now on.
    """
    folder, progress = DatabaseFolder(Path(options.db)), options.progress
    choice, conf = runtime_choice(options), options.conf
    instead = None if choice == RuntimeChoice() else choice
    local.kill_misplaced(folder.path)
    with folder.locked():
        store = folder.current()
        with folder.server_changing():
            remove_strays(folder)
            runtime = runtimes.runtime_for(store, progress, instead)
            if not starting.running_ports(store, progress):
                with progress.stage("start"):
                    _start_with(store, runtime, Path(conf) if conf else store.user_conf)
            elif runtime.choice != store.made_with() or _changes_settings(store, conf):
                raise CormelError(
                    "The server is running, so it cannot take other settings or another runtime. "
                    f"Stop it first, with `{folder.command('db stop')}`."
                )
        _finish_indexes(folder, progress)
    return describe(folder)


@takes(signatures.DbStop)
def db_stop(options: signatures.DbStop) -> ServerStatus:
    """Stop the server, and anything that a killed load left running."""
    folder = DatabaseFolder(Path(options.db))
    local.kill_misplaced(folder.path)
    with folder.locked(need_database=False), folder.server_changing():
        remove_strays(folder)
        runtimes.stop(folder.current())
        folder.current().moved_file.unlink(missing_ok=True)
    return describe(folder)


@takes(signatures.DbRollback)
def db_rollback(options: signatures.DbRollback) -> ServerStatus:
    """Swap the database with the kept store `to`, or the last displaced. Twice undoes it."""
    folder, progress = _opened(options), options.progress
    with folder.locked():
        current, earlier = folder.current(), folder.earlier()
        if not earlier:
            raise CormelError(f"{options.db} has no earlier database: nothing was replaced in it.")
        wanted = earlier[0] if options.to is None else _kept_store(folder, options.to)
        runtime = runtimes.runtime_for(wanted, progress)
        # A rollback that was killed may have left its server running.
        runtimes.stop(wanted)
        if not wanted.has_password(folder.password()):
            with progress.stage("carry over the password"):
                reset_password(wanted, runtime, folder.password())
        folder.note_password()
        with folder.server_changing():
            ports = starting.running_ports(current, progress)
            runtimes.stop(current)
            folder.switch(wanted, [current, *(store for store in earlier if store != wanted)])
            if ports:
                with progress.stage("start"):
                    starting.start(wanted, runtime, ports)
        if ports:
            _finish_indexes(folder, progress)
    return describe(folder)


@takes(signatures.DbPrune)
def db_prune(options: signatures.DbPrune) -> ServerStatus:
    """Delete the kept stores, or `only` that one, to free their disk space."""
    folder, progress = _opened(options), options.progress
    with folder.locked():
        doomed = folder.earlier() if options.only is None else [_kept_store(folder, options.only)]
        folder.switch(folder.current(), [s for s in folder.earlier() if s not in doomed])
        remove_strays(folder)
    for store in doomed:
        progress.notice(f"Deleted store {store.number}.")
    return describe(folder)


@takes(signatures.DbDump)
def db_dump(options: signatures.DbDump) -> Dumped:
    """Write the archive that `neo4j-admin database load` takes. A running server is restarted."""
    folder, progress = _opened(options), options.progress
    out = Path(options.out)
    with folder.locked(), folder.server_changing(), output_file(out, "db dump") as draft:
        store = folder.current()
        if store.owed_indexes.exists():
            raise CormelError(
                f"The indexes of {folder.path} are not finished, so a dump would lack them. "
                f"`{folder.command('db start')}` finishes them."
            )
        runtime = runtimes.runtime_for(store, progress)
        ports = starting.running_ports(store, progress)
        try:
            with progress.stage("dump"):
                runtimes.stop(store)
                run_admin(store, runtime, ["dump", "neo4j", "--to-path=."], draft.parent)
                (draft.parent / "neo4j.dump").rename(draft)
        finally:
            if ports:
                with progress.stage("start"):
                    starting.start(store, runtime, ports)
    return Dumped(str(out), out.stat().st_size, str(runtime.choice.version))


def describe(folder: DatabaseFolder, progress: Progress | None = None) -> ServerStatus:
    store = folder.current()
    ports = starting.running_ports(store, progress)
    return ServerStatus(
        db=str(folder.path),
        running=ports is not None,
        uri=ports.uri if ports else None,
        browser=ports.browser if ports else None,
        user=USER,
        password_file=str(folder.password_file),
        neo4j_version=str(store.made_with().version),
        indexes_ready=not store.owed_indexes.exists(),
        can_roll_back=bool(folder.earlier()),
        store=store.number,
        kept=[
            StoreStatus(s.number, f"{s.loaded_at():%Y-%m-%dT%H:%MZ}", s.size(), s.is_as_loaded())
            for s in folder.earlier()
        ],
        left_out=left_out_indexes(store),
    )


def runtime_choice(options: Serving) -> RuntimeChoice:
    home = os.fspath(options.neo4j_home) if options.neo4j_home else None
    return RuntimeChoice(options.neo4j_version, home, options.docker)


@contextmanager
def session_for(options: Running, writing: bool = False) -> Iterator[Session]:
    """Yield a session on the command's database. A writer holds the write lock meanwhile.

    Inside a writer's block, the same `options` give the writer's session again. A writer relies on
    the indexes, so it first finishes any that a load left unfinished.
    """
    writer = _writer.get()
    if writer and writer[0] is options:
        yield writer[1]
        return
    progress = options.progress
    with connect(options.db, options.uri, options.database, progress, writing) as session:
        if not writing:
            yield session
            return
        if not options.uri:
            _finish_indexes(DatabaseFolder(Path(options.db)), progress)
        token = _writer.set((options, session))
        try:
            yield session
        finally:
            _writer.reset(token)


def own_store(options: Running) -> Path | None:
    """The store that `session_for` reaches, unless the server is someone else's."""
    return None if options.uri else DatabaseFolder(Path(options.db)).current().path


def _finish_indexes(folder: DatabaseFolder, progress: Progress) -> None:
    store = folder.current()
    for message in finish_indexes(store, Visits(folder, starting.last_ports(store)), progress):
        progress.notice(f"The index of {message}")


def _opened(options: Folder) -> DatabaseFolder:
    folder = DatabaseFolder(Path(options.db))
    follow_move(folder, options.progress)
    return folder


def _kept_store(folder: DatabaseFolder, number: int) -> Store:
    kept = {store.number: store for store in folder.earlier()}
    if number not in kept:
        raise CormelError(
            f"{folder.path} keeps no earlier store {number}. `{folder.command('db status')}` "
            "lists those that it does."
        )
    return kept[number]


def _changes_settings(store: Store, conf: PathLike | None) -> bool:
    return conf is not None and read_settings(Path(conf)) != read_settings(store.user_conf)


def _start_with(store: Store, runtime: Runtime, conf: Path) -> None:
    """The store remembers the runtime and the settings only if it starts with them."""
    read_settings(conf)
    old_choice, old_settings = store.made_with(), store.user_conf.read_bytes()
    store.record(runtime.choice)
    store.user_conf.write_bytes(conf.read_bytes())
    try:
        starting.start(store, runtime)
    except BaseException:
        store.record(old_choice)
        store.user_conf.write_bytes(old_settings)
        raise
