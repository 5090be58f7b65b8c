"""Import a folder of CSVs as a new store, check it, and make it the database folder's current one.

A store is one loaded database. The old store stays current until the new one is complete, so a load
that fails or is killed leaves the database as it was.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cormel_import.engine.source import Source
from cormel_import.errors import CormelError
from cormel_import.files.outputs import write_json
from cormel_import.neo4j.bolt.counts import check_counts
from cormel_import.neo4j.bolt.indexes import indexes_of
from cormel_import.neo4j.bolt.load_record import write_load_record
from cormel_import.neo4j.bulk.importer import import_csv
from cormel_import.neo4j.bulk.manifest import BuildInputs
from cormel_import.neo4j.bulk.pending_indexes import (
    SessionCounter,
    build_pending_indexes,
    record_pending_indexes,
)
from cormel_import.neo4j.bulk.user_indexes import inherit_schema, record_schema
from cormel_import.neo4j.runtime import selection
from cormel_import.neo4j.runtime.protocol import Runtime
from cormel_import.neo4j.store import server
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.plugins import copy_plugins, plugin_jars
from cormel_import.neo4j.store.relocation import restart_if_moved
from cormel_import.neo4j.store.settings import read_settings
from cormel_import.neo4j.store.store import USER, Store
from cormel_import.progress import Progress
from cormel_import.results.manifest import Manifest


@dataclass(frozen=True)
class ImportSet:
    """Holds a source's CSVs, and the manifest of the graph that they must give."""

    folder: Path
    source: Source
    manifest: Manifest
    # Deletes the CSVs, unless the user wants them kept.
    release: Callable[[], None]
    # If the disk is tight, they are released right after the import. Otherwise they stay until the
    # new database is in place, so that a second attempt can reuse them.
    release_early: bool


@contextmanager
def lock_for_load(folder: DatabaseFolder, replace: bool, progress: Progress) -> Iterator[None]:
    """Lock the folder for a load, and add to any failure what became of the database."""
    restart_if_moved(folder, progress)
    with folder.locked_for_load():
        old = folder.current_or_none()
        if old and not replace and not old.pending_indexes_file.exists():
            raise _occupied_error(folder)
        try:
            remove_strays(folder)
            yield
        except BaseException as error:
            error.add_note(_describe_outcome(folder, old))
            raise


def resume_load(folder: DatabaseFolder, inputs: BuildInputs, progress: Progress) -> Manifest:
    """Finish the indexes of the folder's database, if a load of these inputs stopped there."""
    store = folder.current()
    manifest: Manifest = json.loads(store.manifest.read_text())
    if manifest["fingerprint"] != inputs.fingerprint:
        raise _occupied_error(folder)
    ports = server.running_ports(store, progress)
    if not ports:
        with progress.stage("start"):
            ports = server.start(store, selection.runtime_for_store(store, progress))
    _build_indexes(store, SessionCounter(folder, ports), progress)
    return manifest


def load_csv(
    folder: DatabaseFolder, csv: ImportSet, runtime: Runtime, conf: Path | None, progress: Progress
) -> None:
    """Import the CSVs as the folder's new store. Call this within `lock_for_load`.

    An old database stays in place until the new one has its indexes. If there is none, the new one
    is in place, and can be queried, as soon as its counts are right.
    """
    old = folder.current_or_none()
    store = folder.new_store()
    old_ports = server.running_ports(old, progress) if old else None
    try:
        store.create(runtime.choice, folder.password())
        with progress.stage("import"):
            import_csv(store, runtime, csv.folder, sum(csv.manifest["nodes"].values()))
        if csv.release_early:
            csv.release()
        _copy_settings(store, old, conf, progress)
        if old:
            _copy_plugins(store, old, progress)
        with progress.stage("start"):
            # While the old server runs, the new one needs other ports.
            ports = (
                server.start_private(store, runtime, {})
                if old_ports
                else server.start(store, runtime)
            )
        visits = SessionCounter(folder, ports)
        _complete_graph(store, csv, visits, progress)
        if old:
            inherit_schema(store, visits, progress)
            _finish_store(store, visits, progress)
    except BaseException as error:
        if isinstance(error, CormelError):
            error.add_note(f"Neo4j's logs are in {_keep_logs(store, folder)}.")
        remove_strays(folder)
        raise
    with folder.server_changing():
        _make_current(folder, store, progress)
        if old_ports:
            # The old server had the ports that the user's Browser tab and scripts point to.
            with progress.stage("restart"):
                selection.stop_server(store)
                server.start(store, runtime, old_ports)
    if not old:
        progress.notify(
            f"The graph is whole, and can be queried while its indexes are built: at "
            f"{ports.browser} or {ports.uri}, as {USER} with the password in "
            f"{folder.password_file}."
        )
    csv.release()
    if not old:
        _finish_store(store, visits, progress)


def remove_strays(folder: DatabaseFolder) -> None:
    """Delete the stores that are neither current nor kept, and kill their servers."""
    for stray in folder.stray_stores():
        selection.stop_server(stray, kill=True)
        shutil.rmtree(stray.path)


def _complete_graph(
    store: Store, csv: ImportSet, visits: SessionCounter, progress: Progress
) -> None:
    """Apply the post-import fixes and check the counts. Afterwards only the indexes are missing."""
    manifest = csv.manifest
    with visits.session() as session:
        if "after_import" in manifest:
            with progress.stage("post-import fixes"):
                for statement in manifest["after_import"]:
                    session.run(statement).consume()
        with progress.stage("check"):
            check_counts(
                session,
                manifest["nodes"],
                manifest["relationships"],
                manifest.get("further_labels", {}),
            )
        if "load_record" in manifest:
            write_load_record(session, manifest["load_record"])
    write_json(store.manifest, manifest)
    csv.source.save_in_store(store.path)
    declared = [index.name for index in csv.source.schema.declared_indexes]
    record_schema(store, indexes_of(csv.source.schema), declared)
    record_pending_indexes(store, csv.source.schema)


def _build_indexes(store: Store, visits: SessionCounter, progress: Progress) -> None:
    """Build the load's indexes, and fail the load if one cannot be built."""
    failures = build_pending_indexes(store, visits, progress)
    if failures:
        raise CormelError("\n".join(f"The index of {failure}" for failure in failures))


def _finish_store(store: Store, visits: SessionCounter, progress: Progress) -> None:
    """Build the indexes, and record the store's state so that later changes can be noticed."""
    _build_indexes(store, visits, progress)
    # The log cannot tell another client's writes from our indexes, so any visitor may have written.
    store.record_loaded(visits.had_no_other_clients)


def _occupied_error(folder: DatabaseFolder) -> CormelError:
    return CormelError(
        f"{folder.path} already has a database. Pass --replace to load over it, or name "
        "another folder with --db."
    )


def _describe_outcome(folder: DatabaseFolder, old: Store | None) -> str:
    """Return a sentence on the state in which a failed load has left the folder."""
    store = folder.current_or_none()
    start_command = folder.command_line("db start")
    if store is None:
        return "Nothing was loaded."
    if store == old:
        return "The database is as it was."
    if store.pending_indexes_file.exists():
        return f"The graph is whole, but not its indexes: `{start_command}` finishes them."
    if selection.is_server_running(store):
        return "The new database is in place, and its graph is whole."
    return f"The new database is in place: `{start_command}` starts it."


def _make_current(folder: DatabaseFolder, store: Store, progress: Progress) -> None:
    """Switch to the new store. Keep the old one, and each earlier one that a user has changed."""
    old = folder.current_or_none()
    changed = [
        earlier for earlier in folder.earlier_stores() if not earlier.is_unchanged_since_load()
    ]
    try:
        if old and selection.is_server_running(old):
            with progress.stage("stop the old server"):
                selection.stop_server(old)
        folder.switch(store, [old, *changed] if old else changed)
    finally:
        remove_strays(folder)
    for kept in folder.earlier_stores():
        if not kept.is_unchanged_since_load():
            rollback_command = folder.command_line(f"db rollback --to {kept.number}")
            progress.notify(
                f"Store {kept.number} may hold work of yours, so it is kept until you prune it. "
                f"`{rollback_command}` brings it back."
            )


def _copy_settings(store: Store, old: Store | None, conf: Path | None, progress: Progress) -> None:
    """Give the store the user's new settings, or else those of the old store."""
    if conf:
        shutil.copyfile(conf, store.user_conf)
    elif old:
        shutil.copyfile(old.user_conf, store.user_conf)
        names = read_settings(store.user_conf).names()
        if names:
            progress.notify(f"Your settings go on as before: {', '.join(names)}.")


def _copy_plugins(store: Store, old: Store, progress: Progress) -> None:
    copy_plugins(old, store)
    names = [jar.name for jar in plugin_jars(store)]
    if names:
        progress.notify(f"Your plugins go on as before, from {old.path}: {', '.join(names)}.")


def _keep_logs(store: Store, folder: DatabaseFolder) -> Path:
    """Move a failed store's logs to where they outlive it, and return that folder."""
    kept = folder.path / "stores" / "failed-logs"
    shutil.rmtree(kept, ignore_errors=True)
    return (store.path / "logs").rename(kept)
