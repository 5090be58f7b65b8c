"""Recover from a database folder having been moved while its server was running."""

from cormel_import.neo4j.runtime import local, selection
from cormel_import.neo4j.store import server
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.progress import Progress


def follow_move(folder: DatabaseFolder, progress: Progress) -> None:
    """Restart a moved server at its new location. Call this before locking the folder.

    If another run is starting or stopping the server, wait for that first.
    """
    folder.await_server_change(progress)
    store = folder.store()
    local.kill_misplaced(folder.path)
    if store is None or not store.moved_file.exists():
        return
    with folder.locked(), folder.server_changing():
        progress.notice(
            f"{folder.path} was moved while its server ran, so the server is restarted."
        )
        runtime = selection.runtime_for(store, progress)
        selection.stop(store, kill=True)
        with progress.stage("start"):
            server.start(store, runtime, server.last_ports(store))
