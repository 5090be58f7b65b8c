"""From a folder of CSVs to a running, checked database that has taken the old one's place."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cormel_import.engine.source import Source
from cormel_import.errors import CormelError
from cormel_import.files.outputs import write_json
from cormel_import.neo4j.bolt.indexes import check_counts, create_indexes
from cormel_import.neo4j.bolt.sessions import session_at
from cormel_import.neo4j.bulk.importer import import_csv
from cormel_import.neo4j.bulk.manifest import MANIFEST, Manifest
from cormel_import.neo4j.server import runtimes, starting
from cormel_import.neo4j.server.folder import DatabaseFolder
from cormel_import.neo4j.server.moves import follow_move
from cormel_import.neo4j.server.runtime import Runtime
from cormel_import.neo4j.server.settings import read_settings
from cormel_import.neo4j.server.store import USER, Store
from cormel_import.progress import Progress


@dataclass(frozen=True)
class ImportSet:
    """A source's CSVs, and the manifest of what they must give. `release` frees their disk."""

    folder: Path
    source: Source
    manifest: Manifest
    release: Callable[[], None] | None = None


@contextmanager
def replacing(folder: DatabaseFolder, replace: bool, progress: Progress) -> Iterator[None]:
    """Hold the folder for a load, and have any failure say what became of the database."""
    follow_move(folder, progress)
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
                start = folder.command("db start")
                error.add_note(f"The new database is in place: `{start}` starts it.")
            raise


def load_csv(
    folder: DatabaseFolder, csv: ImportSet, runtime: Runtime, conf: Path | None, progress: Progress
) -> None:
    """Call it while `replacing`. Whatever fails, the current database is as it was."""
    old, store = folder.store(), folder.new_store()
    nodes, relationships = csv.manifest["nodes"], csv.manifest["relationships"]
    usual = starting.running_ports(old) if old else None
    try:
        store.create(runtime.choice, folder.password())
        with progress.stage("import"):
            import_csv(store, runtime, csv.folder, sum(nodes.values()))
        if csv.release:
            csv.release()
        _set_conf(store, old, conf, progress)
        with progress.stage("start"):
            ports = (
                starting.start_aside(store, runtime, {})
                if usual
                else starting.start(store, runtime)
            )
        with session_at(ports.uri, USER, folder.password()) as session:
            if statements := csv.manifest.get("after_import"):
                with progress.stage("mend"):
                    for statement in statements:
                        session.run(statement).consume()
            with progress.stage("indexes"):
                create_indexes(session, csv.source.schema)
            store.note_loaded()
            with progress.stage("check"):
                check_counts(session, nodes, relationships)
        write_json(store.path / MANIFEST, csv.manifest)
        csv.source.keep(store.path)
    except BaseException as error:
        if isinstance(error, CormelError):
            error.add_note(f"Neo4j's logs are in {_keep_logs(store, folder)}.")
        remove_strays(folder)
        raise
    _take_over(folder, store, progress)
    if usual:
        # The old server had the ports that the user's Browser tab and scripts point to.
        with progress.stage("restart"):
            runtimes.stop(store)
            starting.start(store, runtime, usual)


def remove_strays(folder: DatabaseFolder) -> None:
    for stray in folder.strays():
        runtimes.stop(stray, kill=True)
        shutil.rmtree(stray.path)


def _take_over(folder: DatabaseFolder, store: Store, progress: Progress) -> None:
    """The displaced store is kept, and so is each earlier one that may hold a user's work."""
    old = folder.store()
    worked_on = [earlier for earlier in folder.earlier() if not earlier.is_as_loaded()]
    try:
        if old and runtimes.is_running(old):
            with progress.stage("stop the old server"):
                runtimes.stop(old)
        folder.switch(store, [old, *worked_on] if old else worked_on)
    finally:
        remove_strays(folder)
    for kept in folder.earlier():
        if not kept.is_as_loaded():
            progress.notice(
                f"Store {kept.number} may hold work of yours, so it is kept until you prune it. "
                f"`{folder.command(f'db rollback --to {kept.number}')}` brings it back."
            )


def _set_conf(store: Store, old: Store | None, conf: Path | None, progress: Progress) -> None:
    """Without new settings, those of the old store go on."""
    if conf:
        shutil.copyfile(conf, store.user_conf)
    elif old:
        shutil.copyfile(old.user_conf, store.user_conf)
        if names := read_settings(store.user_conf).names():
            progress.notice(f"Your settings go on as before: {', '.join(names)}.")


def _keep_logs(store: Store, folder: DatabaseFolder) -> Path:
    kept = folder.path / "stores" / "failed-logs"
    shutil.rmtree(kept, ignore_errors=True)
    return (store.path / "logs").rename(kept)
