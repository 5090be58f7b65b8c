"""Record the indexes that a newly imported store still needs, and build them.

They are recorded as *pending* once the graph is complete, so that a later command can finish them
if the load is interrupted. One that the data does not allow is recorded as *skipped*.
"""

import json
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field

from neo4j import Session

from cormel_import.files.outputs import write_json
from cormel_import.graph.indexes import DeclaredIndex
from cormel_import.graph.schema import GraphSchema
from cormel_import.neo4j.bolt.declared_indexes import (
    apply_plans,
    declaration_statement,
    index_from_json,
    plan_indexes,
)
from cormel_import.neo4j.bolt.index_builder import build_indexes
from cormel_import.neo4j.bolt.indexes import (
    Index,
    await_index,
    create_statement,
    drop_index,
    explain_permanent_failure,
    indexes_of,
)
from cormel_import.neo4j.bolt.sessions import folder_session
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.server import Ports
from cormel_import.neo4j.store.store import Store
from cormel_import.progress import Progress
from cormel_import.results.database import LeftOutIndex


@dataclass(frozen=True)
class SessionCounter:
    """Opens sessions on a server that we started, and counts them. Each has its own connection."""

    folder: DatabaseFolder
    ports: Ports
    _opened: list[object] = field(default_factory=list)

    def session(self) -> AbstractContextManager[Session]:
        """Open a session."""
        session = folder_session(self.folder, self.ports)
        self._opened.append(session)
        return session

    def had_no_other_clients(self) -> bool:
        """Return True if no other client has connected since the server started."""
        with self.session() as session:
            ids = session.run("CALL dbms.listConnections() YIELD connectionId").value()
        # Neo4j numbers all connections from 0, Bolt's and HTTP's alike, as in `bolt-7`.
        newest = max(int(connection_id.rpartition("-")[2]) for connection_id in ids)
        return newest + 1 == len(self._opened)


def record_pending_indexes(store: Store, schema: GraphSchema) -> None:
    """Record all of the schema's indexes as pending."""
    pending = [index._asdict() for index in indexes_of(schema)]
    pending += map(asdict, schema.declared_indexes)
    write_json(store.pending_indexes_file, pending)


def build_pending_indexes(store: Store, sessions: SessionCounter, progress: Progress) -> list[str]:
    """Build the pending indexes, and return a message for each that cannot be built.

    None is pending afterwards, so that such an index does not block every later command.
    """
    if not store.pending_indexes_file.exists():
        return []
    pending = json.loads(store.pending_indexes_file.read_text())
    # The file has both declared indexes and those of the schema. Only the former have a kind.
    declared = [index_from_json(index) for index in pending if "kind" in index]
    indexes = [
        Index(index["label"], tuple(index["properties"]), index["unique"])
        for index in pending
        if "kind" not in index
    ]
    nodes = json.loads(store.manifest.read_text())["nodes"]
    with progress.stage("indexes"):
        failures = build_indexes(sessions.session, indexes, nodes, progress)
        declared_failures = _build_declared(declared, sessions, progress)
    messages = [
        record_skipped_index(store, str(index), create_statement(index), reason)
        for index, reason in failures.items()
    ]
    messages += (
        record_skipped_index(store, index.name, declaration_statement(index), reason)
        for index in declared
        if (reason := declared_failures.get(index.name))
    )
    store.pending_indexes_file.unlink()
    return messages


def _build_declared(
    declared: list[DeclaredIndex], sessions: SessionCounter, progress: Progress
) -> dict[str, str]:
    """Build the indexes that have names. Return why any failed, by name."""
    if not declared:
        return {}
    with sessions.session() as session:
        plans = plan_indexes(session, declared, is_new_store=True)
        failures = apply_plans(session, plans, progress)
        # An interrupted load may have created an index without waiting for it.
        for index in declared:
            if failure := await_index(session, index.name):
                drop_index(session, index.name)
                failures[index.name] = explain_permanent_failure(index.name, failure)
    return failures


def read_left_out_indexes(store: Store) -> list[LeftOutIndex]:
    """Return the indexes and constraints that the store's load could not build."""
    if not store.skipped_indexes_file.exists():
        return []
    return [LeftOutIndex(**fields) for fields in json.loads(store.skipped_indexes_file.read_text())]


def record_skipped_index(store: Store, name: str, statement: str, reason: str) -> str:
    """Record that the store lacks an index or a constraint, and return a message that says so."""
    others = [index for index in read_left_out_indexes(store) if index.name != name]
    skipped = [*others, LeftOutIndex(name, statement, reason)]
    write_json(store.skipped_indexes_file, [asdict(index) for index in skipped])
    return f"{name} is left out: {reason} Once the data allows it, run: {statement};"
