"""Carry on after a database folder was moved while its server ran."""

from cormel_import.neo4j.runtime import local
from cormel_import.neo4j.runtime import selection as runtimes
from cormel_import.neo4j.store import server as starting
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.progress import Progress


def follow_move(folder: DatabaseFolder, progress: Progress) -> None:
    """Start such a server again at its new place. Call it before locking the folder.

    If another run is starting or stopping the server, wait for that first.
    """
    folder.await_server_change(progress)
    store = folder.store()
    local.kill_misplaced(folder.path)
    if store is None or not store.moved_file.exists():
        return
    with folder.locked(), folder.server_changing():
        progress.notice(f"{folder.path} was moved while its server ran, so that is started again.")
        runtime = runtimes.runtime_for(store, progress)
        runtimes.stop(store, kill=True)
        with progress.stage("start"):
            starting.start(store, runtime, starting.last_ports(store))
