"""The indexes that a store is owed: noted when its graph is whole, and built then or later."""

import json
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field

from neo4j import Session

from cormel_import.files.outputs import write_json
from cormel_import.graph.schema import GraphSchema
from cormel_import.neo4j.bolt.index_builder import build_indexes
from cormel_import.neo4j.bolt.indexes import Index, indexes_of, statement_of
from cormel_import.neo4j.bolt.sessions import folder_session
from cormel_import.neo4j.store.folder import DatabaseFolder
from cormel_import.neo4j.store.server import Ports
from cormel_import.neo4j.store.store import Store
from cormel_import.progress import Progress


@dataclass(frozen=True)
class LeftOutIndex:
    """An index or a constraint that a load could not build, with the Cypher that creates it."""

    name: str
    statement: str
    reason: str


@dataclass(frozen=True)
class Visits:
    """Our sessions on a server that we started, each on a connection of its own."""

    folder: DatabaseFolder
    ports: Ports
    _made: list[object] = field(default_factory=list)

    def session(self) -> AbstractContextManager[Session]:
        self._made.append(session := folder_session(self.folder, self.ports))
        return session

    def were_the_only_ones(self) -> bool:
        """Neo4j numbers the connections of all clients, Bolt's and HTTP's alike, from 0."""
        with self.session() as session:
            names = session.run("CALL dbms.listConnections() YIELD connectionId").value()
        return max(int(name.rpartition("-")[2]) for name in names) + 1 == len(self._made)


def owe_indexes(store: Store, schema: GraphSchema) -> None:
    write_json(store.owed_indexes, [index._asdict() for index in indexes_of(schema)])


def finish_indexes(store: Store, visits: Visits, progress: Progress) -> list[str]:
    """Build those that it is still owed, and return a message for each that cannot be built.

    The store is then owed none, so that such an index does not stop every later command.
    """
    if not store.owed_indexes.exists():
        return []
    indexes = [
        Index(index["label"], tuple(index["properties"]), index["unique"])
        for index in json.loads(store.owed_indexes.read_text())
    ]
    nodes = json.loads(store.manifest.read_text())["nodes"]
    with progress.stage("indexes"):
        failures = build_indexes(visits.session, indexes, nodes, progress)
    messages = [
        leave_out(store, str(index), statement_of(index), reason)
        for index, reason in failures.items()
    ]
    store.owed_indexes.unlink()
    return messages


def left_out_indexes(store: Store) -> list[LeftOutIndex]:
    """Return the indexes and constraints that the store's load could not build."""
    if not store.left_out_file.exists():
        return []
    return [LeftOutIndex(**fields) for fields in json.loads(store.left_out_file.read_text())]


def leave_out(store: Store, name: str, statement: str, reason: str) -> str:
    """Record that the store lacks an index or a constraint, and return a message that says so."""
    others = [index for index in left_out_indexes(store) if index.name != name]
    everything = [*others, LeftOutIndex(name, statement, reason)]
    write_json(store.left_out_file, [asdict(index) for index in everything])
    return f"{name} is left out: {reason} Once the data allows it, run: {statement};"
