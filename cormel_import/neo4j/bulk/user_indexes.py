"""Hand a user's indexes and constraints on to the store that replaces theirs.

Each store records which indexes its load built, so that those are not taken for the user's: the
next load builds its own. A store without that record hands on all that it has.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from cormel_import.errors import CormelError
from cormel_import.files.outputs import write_json
from cormel_import.neo4j.bolt.index_definitions import (
    Definition,
    create_definitions,
    read_definitions,
)
from cormel_import.neo4j.bolt.indexes import Index
from cormel_import.neo4j.bolt.sessions import folder_session
from cormel_import.neo4j.bulk.pending_indexes import Visits, leave_out, left_out_indexes
from cormel_import.neo4j.runtime import selection as runtimes
from cormel_import.neo4j.store import server as starting
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.store import Store
from cormel_import.progress import Progress


class _SchemaRecord(NamedTuple):
    built: list[Index]
    inherited: list[Definition]
    failed: list[Definition]


def record_schema(
    store: Store,
    built: Sequence[Index],
    inherited: Sequence[Definition] = (),
    failed: Sequence[Definition] = (),
) -> None:
    """Record which indexes the store's load builds, and which it took over or failed to."""
    record = {
        "built": list(built),
        "inherited": [asdict(definition) for definition in inherited],
        "failed": [asdict(definition) for definition in failed],
    }
    write_json(store.schema_file, record)


def inherit_schema(store: Store, visits: Visits, progress: Progress) -> None:
    """Create in `store` the user's indexes and constraints of the folder's current store."""
    built = _recorded_schema(store).built
    wanted = _users_definitions(visits.folder, progress)
    wanted += _still_left_out(visits.folder.current(), wanted)
    wanted = [definition for definition in wanted if not definition.is_among(built)]
    if not wanted:
        return
    with progress.stage("carry over indexes"), visits.session() as session:
        failures = create_definitions(session, wanted)
    kept = [definition for definition in wanted if definition.name not in failures]
    failed = [definition for definition in wanted if definition.name in failures]
    record_schema(store, built, kept, failed)
    if kept:
        names = ", ".join(definition.name for definition in kept)
        progress.notice(f"Your indexes and constraints go on as before: {names}.")
    for definition in failed:
        reason = failures[definition.name]
        progress.notice(leave_out(store, definition.name, definition.statement, reason))


def _still_left_out(old: Store, present: Sequence[Definition]) -> list[Definition]:
    """Return what the old store's data did not allow, unless the user has made it since."""
    names = {index.name for index in left_out_indexes(old)} - {item.name for item in present}
    targets = [item.target for item in present if item.target]
    failed = _recorded_schema(old).failed
    return [item for item in failed if item.name in names and item.target not in targets]


def _users_definitions(folder: DatabaseFolder, progress: Progress) -> list[Definition]:
    old = folder.current()
    built, inherited, _ = _recorded_schema(old)
    # If nothing was committed since its load, the record is complete and no server is needed.
    if old.is_as_loaded():
        return inherited
    try:
        definitions = _read_from_server(folder, progress)
    except CormelError as error:
        # Replacing must remain the way out of a database that no longer opens.
        progress.notice(
            f"Store {old.number} could not be opened, so any index or constraint that you have "
            f"added to it since its load is not carried over. {error}"
        )
        return inherited
    return [item for item in definitions if item in inherited or not item.is_among(built)]


def _read_from_server(folder: DatabaseFolder, progress: Progress) -> list[Definition]:
    """Ask the current store's server, which is started for the purpose if it is stopped."""
    store = folder.current()
    running = starting.running_ports(store, progress)
    try:
        ports = running or starting.start_aside(store, runtimes.runtime_for(store, progress), {})
        with folder_session(folder, ports) as session:
            return read_definitions(session)
    finally:
        if not running:
            runtimes.stop(store)


def _recorded_schema(store: Store) -> _SchemaRecord:
    record = json.loads(store.schema_file.read_text()) if store.schema_file.exists() else {}
    return _SchemaRecord(
        [Index(label, tuple(names), unique) for label, names, unique in record.get("built", ())],
        [Definition(**fields) for fields in record.get("inherited", ())],
        [Definition(**fields) for fields in record.get("failed", ())],
    )
