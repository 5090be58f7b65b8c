"""The `db` commands: run a database folder's server, and look after its stores."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.neo4j import runtimes, server
from cormel_import.neo4j.folder import DatabaseFolder
from cormel_import.neo4j.importer import run_admin
from cormel_import.neo4j.loading import remove_strays
from cormel_import.neo4j.settings import read_settings
from cormel_import.neo4j.store import USER, RuntimeChoice
from cormel_import.outputs import output_file
from cormel_import.progress import Progress

DEFAULT_DB = "cormel-db"

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class ServerStatus:
    """`uri` and `browser` are None while the server is stopped."""

    db: str
    running: bool
    uri: str | None
    browser: str | None
    user: str
    password_file: str
    neo4j_version: str
    can_roll_back: bool


@dataclass(frozen=True)
class Dumped:
    out: str
    bytes: int
    neo4j_version: str


def db_status(db: PathLike = DEFAULT_DB) -> ServerStatus:
    """Whether the folder's server runs, and where."""
    return describe(DatabaseFolder(Path(db)))


def db_start(
    db: PathLike = DEFAULT_DB,
    *,
    conf: PathLike | None = None,
    neo4j_version: str | None = None,
    neo4j_home: PathLike | None = None,
    docker: bool = False,
    progress: Progress | None = None,
) -> ServerStatus:
    """Start the server, unless it runs. Settings and a runtime, if given, hold from now on."""
    progress, folder = progress or Progress(), DatabaseFolder(Path(db))
    choice = RuntimeChoice.of(neo4j_version, neo4j_home, docker)
    instead = None if choice == RuntimeChoice() else choice
    with folder.locked():
        remove_strays(folder)
        store = folder.current()
        runtime = runtimes.runtime_for(store, progress, instead)
        if not runtimes.is_running(store):
            store.record(runtime.choice)
            if conf and not store.user_conf.samefile(conf):
                read_settings(Path(conf))
                shutil.copyfile(conf, store.user_conf)
            with progress.stage("start"):
                server.start(store, runtime)
        elif conf or instead:
            progress.notice("The server was running, so the options had no effect. Stop it first.")
    return describe(folder)


def db_stop(db: PathLike = DEFAULT_DB) -> ServerStatus:
    """Stop the server, and anything that a killed load left running."""
    folder = DatabaseFolder(Path(db))
    with folder.locked(need_database=False):
        remove_strays(folder)
        runtimes.stop(folder.current())
    return describe(folder)


def db_rollback(db: PathLike = DEFAULT_DB, *, progress: Progress | None = None) -> ServerStatus:
    """Swap the database with the one that the last `replace` displaced. Twice undoes it."""
    progress, folder = progress or Progress(), DatabaseFolder(Path(db))
    with folder.locked():
        current, previous = folder.current(), folder.store("previous")
        if previous is None:
            raise CormelError(f"{db} has no earlier database: nothing was replaced in it.")
        runtime = runtimes.runtime_for(previous, progress)
        ports = server.running_ports(current)
        runtimes.stop(current)
        folder.switch(previous, current)
        if ports:
            with progress.stage("start"):
                server.start(previous, runtime, ports)
    return describe(folder)


def db_prune(db: PathLike = DEFAULT_DB) -> ServerStatus:
    """Delete the database that the last `replace` displaced, to free its disk space."""
    folder = DatabaseFolder(Path(db))
    with folder.locked():
        folder.switch(folder.current(), None)
        remove_strays(folder)
    return describe(folder)


def db_dump(
    db: PathLike = DEFAULT_DB, *, out: PathLike = "neo4j.dump", progress: Progress | None = None
) -> Dumped:
    """Write the archive that `neo4j-admin database load` takes. A running server is restarted."""
    progress, folder = progress or Progress(), DatabaseFolder(Path(db))
    with folder.locked(), output_file(Path(out), "db dump") as draft:
        store = folder.current()
        runtime, ports = runtimes.runtime_for(store, progress), server.running_ports(store)
        try:
            with progress.stage("dump"):
                runtimes.stop(store)
                run_admin(store, runtime, ["dump", "neo4j", "--to-path=."], draft.parent)
                (draft.parent / "neo4j.dump").rename(draft)
        finally:
            if ports:
                with progress.stage("start"):
                    server.start(store, runtime, ports)
    return Dumped(str(out), Path(out).stat().st_size, str(runtime.choice.version))


def describe(folder: DatabaseFolder) -> ServerStatus:
    store = folder.current()
    ports = server.running_ports(store)
    return ServerStatus(
        db=str(folder.path),
        running=ports is not None,
        uri=ports.uri if ports else None,
        browser=ports.browser if ports else None,
        user=USER,
        password_file=str(folder.password_file),
        neo4j_version=str(store.made_with().version),
        can_roll_back=folder.store("previous") is not None,
    )
