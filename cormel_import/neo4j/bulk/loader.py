"""From a folder of CSVs to a running, checked database that has taken the old one's place."""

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
from cormel_import.neo4j.bolt.load_record import LOAD_RECORD, write_record
from cormel_import.neo4j.bulk.importer import import_csv
from cormel_import.neo4j.bulk.manifest import Manifest, Recipe
from cormel_import.neo4j.bulk.pending_indexes import Visits, finish_indexes, owe_indexes
from cormel_import.neo4j.bulk.user_indexes import inherit_schema, record_schema
from cormel_import.neo4j.runtime import selection as runtimes
from cormel_import.neo4j.runtime.protocol import Runtime
from cormel_import.neo4j.store import server as starting
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.plugins import copy_plugins, plugin_jars
from cormel_import.neo4j.store.relocation import follow_move
from cormel_import.neo4j.store.settings import read_settings
from cormel_import.neo4j.store.store import USER, Store
from cormel_import.progress import Progress


@dataclass(frozen=True)
class ImportSet:
    """A source's CSVs, and the manifest of what they must give.

    `release` frees their disk: once the new database is in place or, if `is_crowded`, as soon as
    they are imported.
    """

    folder: Path
    source: Source
    manifest: Manifest
    release: Callable[[], None]
    is_crowded: bool


@contextmanager
def replacing(folder: DatabaseFolder, replace: bool, progress: Progress) -> Iterator[None]:
    """Hold the folder for a load, and have any failure say what became of the database."""
    follow_move(folder, progress)
    with folder.locked_for_load():
        old = folder.store()
        if old and not replace and not old.owed_indexes.exists():
            raise _occupied(folder)
        try:
            remove_strays(folder)
            yield
        except BaseException as error:
            error.add_note(_outcome(folder, old))
            raise


def resume_load(folder: DatabaseFolder, recipe: Recipe, progress: Progress) -> Manifest:
    """Finish the indexes of the folder's database, if this very load was stopped at them."""
    store = folder.current()
    manifest: Manifest = json.loads(store.manifest.read_text())
    if manifest["fingerprint"] != recipe.fingerprint:
        raise _occupied(folder)
    if not (ports := starting.running_ports(store, progress)):
        with progress.stage("start"):
            ports = starting.start(store, runtimes.runtime_for(store, progress))
    _require_indexes(store, Visits(folder, ports), progress)
    return manifest


def load_csv(
    folder: DatabaseFolder, csv: ImportSet, runtime: Runtime, conf: Path | None, progress: Progress
) -> None:
    """Call it while `replacing`. An old database stays until the new one has its indexes.

    With no old one, the new one is in place, and can be queried, as soon as its counts are right.
    """
    old, store = folder.store(), folder.new_store()
    usual = starting.running_ports(old, progress) if old else None
    try:
        store.create(runtime.choice, folder.password())
        with progress.stage("import"):
            import_csv(store, runtime, csv.folder, sum(csv.manifest["nodes"].values()))
        if csv.is_crowded:
            csv.release()
        _set_conf(store, old, conf, progress)
        if old:
            _set_plugins(store, old, progress)
        with progress.stage("start"):
            ports = (
                starting.start_aside(store, runtime, {})
                if usual
                else starting.start(store, runtime)
            )
        visits = Visits(folder, ports)
        _complete_graph(store, csv, visits, progress)
        if old:
            inherit_schema(store, visits, progress)
            _index(store, visits, progress)
    except BaseException as error:
        if isinstance(error, CormelError):
            error.add_note(f"Neo4j's logs are in {_keep_logs(store, folder)}.")
        remove_strays(folder)
        raise
    with folder.server_changing():
        _take_over(folder, store, progress)
        if usual:
            # The old server had the ports that the user's Browser tab and scripts point to.
            with progress.stage("restart"):
                runtimes.stop(store)
                starting.start(store, runtime, usual)
    if not old:
        progress.notice(
            f"The graph is whole, and can be queried while its indexes are built: at "
            f"{ports.browser} or {ports.uri}, as {USER} with the password in "
            f"{folder.password_file}."
        )
    csv.release()
    if not old:
        _index(store, visits, progress)


def _complete_graph(store: Store, csv: ImportSet, visits: Visits, progress: Progress) -> None:
    """After this, the store lacks nothing but its indexes."""
    with visits.session() as session:
        if statements := csv.manifest.get("after_import"):
            with progress.stage("mend"):
                for statement in statements:
                    session.run(statement).consume()
        with progress.stage("check"):
            check_counts(session, csv.manifest["nodes"], csv.manifest["relationships"])
        if LOAD_RECORD in csv.manifest:
            write_record(session, csv.manifest[LOAD_RECORD])
    write_json(store.manifest, csv.manifest)
    csv.source.keep(store.path)
    record_schema(store, indexes_of(csv.source.schema))
    owe_indexes(store, csv.source.schema)


def _require_indexes(store: Store, visits: Visits, progress: Progress) -> None:
    """Build the load's indexes, and fail the load if one cannot be built."""
    if failures := finish_indexes(store, visits, progress):
        raise CormelError("\n".join(f"The index of {message}" for message in failures))


def _index(store: Store, visits: Visits, progress: Progress) -> None:
    _require_indexes(store, visits, progress)
    # The log cannot tell another client's writes from our indexes, so any visitor may have written.
    store.note_loaded(visits.were_the_only_ones)


def _occupied(folder: DatabaseFolder) -> CormelError:
    return CormelError(
        f"{folder.path} already has a database. Pass --replace to load over it, or name "
        "another folder with --db."
    )


def _outcome(folder: DatabaseFolder, old: Store | None) -> str:
    store, start = folder.store(), folder.command("db start")
    if store is None:
        return "Nothing was loaded."
    if store == old:
        return "The database is as it was."
    if store.owed_indexes.exists():
        return f"The graph is whole, but not its indexes: `{start}` finishes them."
    if runtimes.is_running(store):
        return "The new database is in place, and its graph is whole."
    return f"The new database is in place: `{start}` starts it."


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


def _set_plugins(store: Store, old: Store, progress: Progress) -> None:
    copy_plugins(old, store)
    if names := [jar.name for jar in plugin_jars(store)]:
        progress.notice(f"Your plugins go on as before, from {old.path}: {', '.join(names)}.")


def _keep_logs(store: Store, folder: DatabaseFolder) -> Path:
    kept = folder.path / "stores" / "failed-logs"
    shutil.rmtree(kept, ignore_errors=True)
    return (store.path / "logs").rename(kept)
