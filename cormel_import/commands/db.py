"""`db start`, `stop`, `status` and `rollback`: the server of a database folder."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.neo4j import runtimes, server
from cormel_import.neo4j.folder import DatabaseFolder
from cormel_import.neo4j.loading import remove_strays
from cormel_import.neo4j.settings import read_settings
from cormel_import.neo4j.store import USER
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


def db_status(db: PathLike = DEFAULT_DB) -> ServerStatus:
    """Whether the folder's server runs, and where."""
    return describe(DatabaseFolder(Path(db)))


def db_start(
    db: PathLike = DEFAULT_DB, *, conf: PathLike | None = None, progress: Progress | None = None
) -> ServerStatus:
    """Start the server, unless it runs. `conf` replaces the settings that it was given before."""
    progress, folder = progress or Progress(), DatabaseFolder(Path(db))
    with folder.locked():
        remove_strays(folder)
        store = folder.current()
        if not runtimes.is_running(store):
            runtime = runtimes.find_runtime(store.made_with(), progress)
            if conf and not store.user_conf.samefile(conf):
                read_settings(Path(conf))
                shutil.copyfile(conf, store.user_conf)
            with progress.stage("start"):
                server.start(store, runtime)
        elif conf:
            progress.notice(f"The server was running, so {conf} was not read. Stop it first.")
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
        runtime = runtimes.find_runtime(previous.made_with(), progress)
        ports = server.running_ports(current)
        runtimes.stop(current)
        folder.switch(previous, current)
        if ports:
            with progress.stage("start"):
                server.start(previous, runtime, ports)
    return describe(folder)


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
