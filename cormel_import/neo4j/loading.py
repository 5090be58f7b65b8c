"""From a folder of CSVs to a running, checked database that has taken the old one's place."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cormel_import.errors import CormelError
from cormel_import.graph.schema import GraphSchema
from cormel_import.neo4j import runtimes, server
from cormel_import.neo4j.bolt import session_at
from cormel_import.neo4j.folder import DatabaseFolder
from cormel_import.neo4j.importer import import_csv
from cormel_import.neo4j.indexes import check_counts, create_indexes
from cormel_import.neo4j.runtime import Runtime
from cormel_import.neo4j.server import Ports
from cormel_import.neo4j.settings import BOLT, HTTP
from cormel_import.neo4j.store import USER, Store
from cormel_import.progress import Progress


@dataclass(frozen=True)
class ImportSet:
    """CSVs with their `import.args`, and what they must give. `release` frees their disk space."""

    folder: Path
    schema: GraphSchema
    nodes: dict[str, int]
    relationships: dict[str, int]
    release: Callable[[], None] | None = None


@contextmanager
def replacing(folder: DatabaseFolder, replace: bool) -> Iterator[None]:
    """Hold the folder for a load, and have any failure say what became of the database."""
    with folder.locked_for_load():
        old = folder.store()
        if old and not replace:
            raise CormelError(
                f"{folder.path} already has a database. Pass --replace to load over it, or name "
                "another folder with --db."
            )
        try:
            remove_strays(folder)
            yield
        except BaseException as error:
            if folder.store() == old:
                error.add_note("The database is as it was." if old else "Nothing was loaded.")
            else:
                error.add_note("The new database is in place: `cormel-import db start` starts it.")
            raise


def load_csv(
    folder: DatabaseFolder, csv: ImportSet, runtime: Runtime, conf: Path | None, progress: Progress
) -> Ports:
    """Call it while `replacing`. Whatever fails, the current database is as it was."""
    old, store = folder.store(), folder.new_store()
    usual = server.running_ports(old) if old else None
    try:
        store.create(runtime.choice, folder.password())
        with progress.stage("import"):
            import_csv(store, runtime, csv.folder, sum(csv.nodes.values()))
        if csv.release:
            csv.release()
        with progress.stage("start"):
            _set_conf(store, conf, ports_too=usual is None)
            ports = server.start(store, runtime)
        with session_at(ports.uri, USER, folder.password()) as session:
            with progress.stage("indexes"):
                create_indexes(session, csv.schema)
            with progress.stage("check"):
                check_counts(session, csv.nodes, csv.relationships)
    except BaseException as error:
        if isinstance(error, CormelError):
            error.add_note(f"Neo4j's logs are in {_keep_logs(store, folder)}.")
        remove_strays(folder)
        raise
    return _take_over(folder, store, runtime, conf, ports, usual, progress)


def remove_strays(folder: DatabaseFolder) -> None:
    for stray in folder.strays():
        runtimes.stop(stray, kill=True)
        shutil.rmtree(stray.path)


def _take_over(
    folder: DatabaseFolder,
    store: Store,
    runtime: Runtime,
    conf: Path | None,
    ports: Ports,
    usual: Ports | None,
    progress: Progress,
) -> Ports:
    old = folder.store()
    try:
        if old and usual:
            with progress.stage("stop the old server"):
                runtimes.stop(old)
        folder.switch(store, old)
    finally:
        remove_strays(folder)
    if usual is None:
        return ports
    # The old server had the ports that the user's Browser tab and scripts point to.
    with progress.stage("restart"):
        runtimes.stop(store)
        _set_conf(store, conf, ports_too=True)
        return server.start(store, runtime, usual)


def _set_conf(store: Store, conf: Path | None, ports_too: bool) -> None:
    """While the old server runs, it has any ports that the user's settings name."""
    if conf:
        lines = conf.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        kept = [line for line in lines if ports_too or not line.strip().startswith((BOLT, HTTP))]
        store.user_conf.write_text("".join(kept), encoding="utf-8")


def _keep_logs(store: Store, folder: DatabaseFolder) -> Path:
    kept = folder.path / "stores" / "failed-logs"
    shutil.rmtree(kept, ignore_errors=True)
    return (store.path / "logs").rename(kept)
