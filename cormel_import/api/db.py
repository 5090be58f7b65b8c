"""Implement the `db` commands, which run a database folder's server and look after its stores.

A store is one loaded database. A folder has a current store, and may keep earlier ones.
"""

from pathlib import Path

from cormel_import.api.command import command
from cormel_import.destinations.server import finish_pending_indexes, runtime_choice, server_status
from cormel_import.errors import CormelError
from cormel_import.files.outputs import output_file
from cormel_import.neo4j.bolt.passwords import reset_password
from cormel_import.neo4j.bulk.importer import run_admin
from cormel_import.neo4j.bulk.loader import remove_strays
from cormel_import.neo4j.runtime import local, selection
from cormel_import.neo4j.runtime.protocol import Runtime
from cormel_import.neo4j.store import server
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.relocation import restart_if_moved
from cormel_import.neo4j.store.settings import read_settings
from cormel_import.neo4j.store.store import RuntimeChoice, Store
from cormel_import.options.database import DbDump, DbPrune, DbRollback, DbStart, DbStatus, DbStop
from cormel_import.options.groups import FolderOptions
from cormel_import.results.database import DumpResult, ServerStatus


@command
def db_status(options: DbStatus) -> ServerStatus:
    """Return whether the folder's server runs, how to reach it, and which stores are kept."""
    return server_status(_open_folder(options), options.progress)


@command
def db_start(options: DbStart) -> ServerStatus:
    """Start the server unless it runs, and finish any indexes that a load left unfinished.

    Settings and a runtime that are given here also hold for later starts.
    """
    folder = DatabaseFolder(Path(options.db))
    progress = options.progress
    choice = runtime_choice(options)
    new_choice = None if choice == RuntimeChoice() else choice
    local.kill_moved_servers(folder.path)
    with folder.locked():
        store = folder.current()
        conf = Path(options.conf) if options.conf else store.user_conf
        with folder.server_changing():
            remove_strays(folder)
            runtime = selection.runtime_for_store(store, progress, new_choice)
            if not server.running_ports(store, progress):
                with progress.stage("start"):
                    _start_with(store, runtime, conf)
            elif runtime.choice != store.runtime_choice() or _changes_settings(store, conf):
                raise CormelError(
                    "The server is running, so it cannot take other settings or another runtime. "
                    f"Stop it first, with `{folder.command_line('db stop')}`."
                )
        finish_pending_indexes(folder, progress)
    return server_status(folder)


@command
def db_stop(options: DbStop) -> ServerStatus:
    """Stop the server, and anything that a killed load left running."""
    folder = DatabaseFolder(Path(options.db))
    local.kill_moved_servers(folder.path)
    with folder.locked(need_database=False), folder.server_changing():
        remove_strays(folder)
        selection.stop_server(folder.current())
        folder.current().moved_file.unlink(missing_ok=True)
    return server_status(folder)


@command
def db_rollback(options: DbRollback) -> ServerStatus:
    """Swap the current store with a kept one. A second rollback undoes the first."""
    folder = _open_folder(options)
    progress = options.progress
    with folder.locked():
        current = folder.current()
        earlier = folder.earlier_stores()
        if not earlier:
            raise CormelError(f"{options.db} has no earlier database: nothing was replaced in it.")
        wanted = earlier[0] if options.to is None else _kept_store(folder, options.to)
        runtime = selection.runtime_for_store(wanted, progress)
        # A rollback that was killed may have left its server running.
        selection.stop_server(wanted)
        if not wanted.has_password(folder.password()):
            with progress.stage("carry over the password"):
                reset_password(wanted, runtime, folder.password())
        folder.record_password()
        with folder.server_changing():
            ports = server.running_ports(current, progress)
            selection.stop_server(current)
            folder.switch(wanted, [current, *(store for store in earlier if store != wanted)])
            if ports:
                with progress.stage("start"):
                    server.start(wanted, runtime, ports)
        if ports:
            finish_pending_indexes(folder, progress)
    return server_status(folder)


@command
def db_prune(options: DbPrune) -> ServerStatus:
    """Delete the kept stores, or only one of them, to free their disk space."""
    folder = _open_folder(options)
    with folder.locked():
        earlier = folder.earlier_stores()
        deleted = earlier if options.only is None else [_kept_store(folder, options.only)]
        folder.switch(folder.current(), [store for store in earlier if store not in deleted])
        remove_strays(folder)
    for store in deleted:
        options.progress.notify(f"Deleted store {store.number}.")
    return server_status(folder)


@command
def db_dump(options: DbDump) -> DumpResult:
    """Write the archive that `neo4j-admin database load` takes. A running server is restarted."""
    folder = _open_folder(options)
    progress = options.progress
    out = Path(options.out)
    with folder.locked(), folder.server_changing(), output_file(out, "db dump") as draft:
        store = folder.current()
        if store.pending_indexes_file.exists():
            raise CormelError(
                f"The indexes of {folder.path} are not finished, so a dump would lack them. "
                f"`{folder.command_line('db start')}` finishes them."
            )
        runtime = selection.runtime_for_store(store, progress)
        ports = server.running_ports(store, progress)
        try:
            with progress.stage("dump"):
                selection.stop_server(store)
                run_admin(store, runtime, ["dump", "neo4j", "--to-path=."], draft.parent)
                (draft.parent / "neo4j.dump").rename(draft)
        finally:
            if ports:
                with progress.stage("start"):
                    server.start(store, runtime, ports)
    return DumpResult(str(out), out.stat().st_size, str(runtime.choice.version))


def _open_folder(options: FolderOptions) -> DatabaseFolder:
    folder = DatabaseFolder(Path(options.db))
    restart_if_moved(folder, options.progress)
    return folder


def _kept_store(folder: DatabaseFolder, number: int) -> Store:
    for store in folder.earlier_stores():
        if store.number == number:
            return store
    raise CormelError(
        f"{folder.path} keeps no earlier store {number}. `{folder.command_line('db status')}` "
        "lists those that it does."
    )


def _changes_settings(store: Store, conf: Path) -> bool:
    return conf != store.user_conf and read_settings(conf) != read_settings(store.user_conf)


def _start_with(store: Store, runtime: Runtime, conf: Path) -> None:
    """Start the server. The store keeps the runtime and the settings only if that succeeds."""
    # This refuses invalid settings before anything has changed.
    read_settings(conf)
    old_choice = store.runtime_choice()
    old_settings = store.user_conf.read_bytes()
    store.record_runtime(runtime.choice)
    store.user_conf.write_bytes(conf.read_bytes())
    try:
        server.start(store, runtime)
    except BaseException:
        store.record_runtime(old_choice)
        store.user_conf.write_bytes(old_settings)
        raise
