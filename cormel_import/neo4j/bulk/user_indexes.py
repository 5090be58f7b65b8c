"""Carry a user's indexes and constraints over to the store that replaces theirs.

Each store records which indexes its load built, so that those are not mistaken for the user's: the
next load builds its own. From a store without that record, all indexes are carried over.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from cormel_import.errors import CormelError
from cormel_import.files.outputs import write_json
from cormel_import.neo4j.bolt.index_definitions import (
    IndexDefinition,
    create_definitions,
    read_definitions,
)
from cormel_import.neo4j.bolt.indexes import Index
from cormel_import.neo4j.bolt.sessions import folder_session
from cormel_import.neo4j.bulk.pending_indexes import (
    SessionCounter,
    read_left_out_indexes,
    record_skipped_index,
)
from cormel_import.neo4j.runtime import selection
from cormel_import.neo4j.store import server
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.store import Store
from cormel_import.progress import Progress


class _SchemaRecord(NamedTuple):
    """Holds the indexes that a store's load built, carried over, and failed to carry over."""

    built: list[Index]
    # The names of the declared indexes that it built.
    declared: list[str]
    inherited: list[IndexDefinition]
    failed: list[IndexDefinition]

    def was_built(self, definition: IndexDefinition) -> bool:
        """Return True if the store's load builds this index for its own graph."""
        return definition.is_among(self.built) or definition.name in self.declared


def record_schema(
    store: Store,
    built: Sequence[Index],
    declared: Sequence[str],
    inherited: Sequence[IndexDefinition] = (),
    failed: Sequence[IndexDefinition] = (),
) -> None:
    """Record which indexes the store's load builds, and which it took over or failed to."""
    record = {
        "built": list(built),
        "declared": list(declared),
        "inherited": [asdict(definition) for definition in inherited],
        "failed": [asdict(definition) for definition in failed],
    }
    write_json(store.schema_file, record)


def inherit_schema(store: Store, sessions: SessionCounter, progress: Progress) -> None:
    """Create in `store` the user's indexes and constraints of the folder's current store."""
    record = _read_schema_record(store)
    wanted = _read_user_definitions(sessions.folder, progress)
    wanted += _still_skipped(sessions.folder.current(), wanted)
    wanted = [definition for definition in wanted if not record.was_built(definition)]
    if not wanted:
        return
    with progress.stage("carry over indexes"), sessions.session() as session:
        failures = create_definitions(session, wanted)
    kept = [definition for definition in wanted if definition.name not in failures]
    failed = [definition for definition in wanted if definition.name in failures]
    record_schema(store, record.built, record.declared, kept, failed)
    if kept:
        names = ", ".join(definition.name for definition in kept)
        progress.notify(f"Your indexes and constraints go on as before: {names}.")
    for definition in failed:
        reason = failures[definition.name]
        progress.notify(record_skipped_index(store, definition.name, definition.statement, reason))


def _still_skipped(old: Store, present: Sequence[IndexDefinition]) -> list[IndexDefinition]:
    """Return what the old store's load had to skip, unless the user has created it since."""
    names = {index.name for index in read_left_out_indexes(old)} - {
        definition.name for definition in present
    }
    targets = [definition.target for definition in present if definition.target]
    failed = _read_schema_record(old).failed
    return [
        definition
        for definition in failed
        if definition.name in names and definition.target not in targets
    ]


def _read_user_definitions(folder: DatabaseFolder, progress: Progress) -> list[IndexDefinition]:
    """Return the indexes and constraints of the current store that its load did not build."""
    old = folder.current()
    record = _read_schema_record(old)
    # If nothing was committed since its load, the record is complete and no server is needed.
    if old.is_unchanged_since_load():
        return record.inherited
    try:
        definitions = _read_from_server(folder, progress)
    except CormelError as error:
        # Replacing must remain the way out of a database that no longer opens.
        progress.notify(
            f"Store {old.number} could not be opened, so any index or constraint that you have "
            f"added to it since its load is not carried over. {error}"
        )
        return record.inherited
    return [
        definition
        for definition in definitions
        if definition in record.inherited or not record.was_built(definition)
    ]


def _read_from_server(folder: DatabaseFolder, progress: Progress) -> list[IndexDefinition]:
    """Ask the current store's server, which is started for the purpose if it is stopped."""
    store = folder.current()
    running = server.running_ports(store, progress)
    try:
        ports = running or server.start_private(
            store, selection.runtime_for_store(store, progress), {}
        )
        with folder_session(folder, ports) as session:
            return read_definitions(session)
    finally:
        if not running:
            selection.stop_server(store)


def _read_schema_record(store: Store) -> _SchemaRecord:
    record = json.loads(store.schema_file.read_text()) if store.schema_file.exists() else {}
    return _SchemaRecord(
        [Index(label, tuple(names), unique) for label, names, unique in record.get("built", ())],
        record.get("declared", []),
        [IndexDefinition(**fields) for fields in record.get("inherited", ())],
        [IndexDefinition(**fields) for fields in record.get("failed", ())],
    )
