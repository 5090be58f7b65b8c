"""Recover from a database folder having been moved while its server was running."""

from cormel_import.neo4j.runtime import local, selection
from cormel_import.neo4j.store import server
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.progress import Progress


def restart_if_moved(folder: DatabaseFolder, progress: Progress) -> None:
    """Restart a moved server at its new location. Call this before locking the folder.

    If another run is starting or stopping the server, wait for that first.
    """
    folder.await_server_change(progress)
    store = folder.current_or_none()
    local.kill_moved_servers(folder.path)
    if store is None or not store.moved_file.exists():
        return
    with folder.locked(), folder.server_changing():
        progress.notify(
            f"{folder.path} was moved while its server ran, so the server is restarted."
        )
        runtime = selection.runtime_for_store(store, progress)
        selection.stop_server(store, kill=True)
        with progress.stage("start"):
            server.start(store, runtime, server.last_ports(store))
