"""List, create and inspect the range indexes and uniqueness constraints that a schema needs."""

import re
import textwrap
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from neo4j import ManagedTransaction, Session, unit_of_work

from cormel_import.errors import CormelError
from cormel_import.formats.column_names import name_of
from cormel_import.graph.indexes import RANGE_KINDS
from cormel_import.graph.schema import GraphSchema
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.progress import Progress

_POLL_SECONDS = 0.1
_MAX_REASON_LENGTH = 300
_DATA_FAILURES = r"too large to index|Both (Node|Relationship)"
_TRANSIENT_FAILURES = (
    r"No space left|File too large|OutOfMemory|IOException|Interrupted|[Tt]erminated"
)


class Index(NamedTuple):
    """Holds a range index on a label. If it is `unique`, it belongs to a uniqueness constraint."""

    label: str
    properties: tuple[str, ...]
    unique: bool

    def __str__(self) -> str:
        return f"{self.label}({', '.join(self.properties)})"


@dataclass(frozen=True)
class IndexState:
    """Holds the name and state of an existing index: ONLINE, POPULATING or FAILED."""

    name: str
    state: str
    fraction_done: float


def indexes_of(schema: GraphSchema) -> list[Index]:
    """Return a constraint for each label's key, and its other indexes, less the declared ones."""
    indexes = []
    for label, definition in schema.labels.items():
        # A key column that starts with a colon is not stored in the graph.
        if not any(column.startswith(":") for column in definition.key):
            indexes.append(Index(label, tuple(map(name_of, definition.key)), unique=True))
        indexes += [Index(label, (name_of(column),), unique=False) for column in definition.indexes]
        for columns in definition.composite_indexes:
            indexes.append(Index(label, tuple(map(name_of, columns)), unique=False))
    # A key's constraint has an index already, and Neo4j allows no second one.
    keys = {index._replace(unique=False) for index in indexes if index.unique}
    declared = {
        Index(index.owners[0], index.properties, unique)
        for index in schema.declared_indexes
        if index.kind in RANGE_KINDS and not index.on_relationships
        for unique in (False, index.kind == "unique")
    }
    return [index for index in dict.fromkeys(indexes) if index not in keys | declared]


def create_indexes(session: Session, schema: GraphSchema, progress: Progress | None = None) -> None:
    """Create the indexes that an append needs, and wait until all are online.

    Constraints on keys are required. Any other index is skipped if the stored data does not allow
    it.
    """
    indexes = indexes_of(schema)
    states = index_states(session)
    missing = [index for index in indexes if not state_of(index, states)]
    constraints = [index for index in missing if index.unique]
    # An index of the user's is not dropped for a constraint's sake.
    our_states = {key: state for key, state in states.items() if state.name == default_name(key)}
    for constraint in constraints:
        drop_abandoned(session, constraint, our_states)
    submit_indexes(session, constraints)
    submit_indexes(session, [index for index in missing if not index.unique])
    if missing:
        states = index_states(session)
    for index in indexes:
        state = state_of(index, states)
        if state and state.state != "ONLINE" and (failure := await_index(session, state.name)):
            drop_index(session, state.name)
            reason = explain_permanent_failure(str(index), failure)
            (progress or Progress()).notify(f"The index of {index} is left out: {reason}")


def submit_indexes(session: Session, indexes: Sequence[Index]) -> None:
    """Create indexes in one transaction, so that one scan fills them all.

    Neo4j waits for a constraint to be built, but fills other indexes in the background.
    """
    if not indexes:
        return
    # With a name that a user has given to something else, `IF NOT EXISTS` would create nothing.
    taken_names = session.run("SHOW INDEXES YIELD name").value()

    # The user's query timeout must not apply to building an index.
    @unit_of_work(timeout=0)
    def work(transaction: ManagedTransaction) -> None:
        for index in indexes:
            transaction.run(
                create_statement(index, default_name(index) not in taken_names)
            ).consume()

    session.execute_write(work)


def await_index(session: Session, name: str) -> str | None:
    """Wait until the index is online. If it fails instead, return Neo4j's failure message."""
    cypher = "SHOW INDEXES YIELD name, state, failureMessage WHERE name = $name"
    while rows := session.run(cypher, name=name).data():
        if rows[0]["state"] == "FAILED":
            return str(rows[0]["failureMessage"]) or "Neo4j gave no reason"
        if rows[0]["state"] == "ONLINE":
            break
        time.sleep(_POLL_SECONDS)
    return None


def explain_permanent_failure(name: str, failure: str) -> str:
    """Return in one line why an index cannot be built, or raise if a retry might succeed.

    `failure` is Neo4j's message, which may hold a Java stack trace.
    """
    lines = [line for line in failure.splitlines() if line.strip() and line[:4] != "\tat "]
    causes = [line for line in lines if line.startswith("Caused by")]
    summary = causes[-1] if causes else " ".join(lines[:2])
    reason = re.sub(r"^(Caused by: )?([\w.]+(Exception|Error): )*", "", summary)
    reason = textwrap.shorten(reason, _MAX_REASON_LENGTH, placeholder=" ...").rstrip(".") + "."
    if re.search(_TRANSIENT_FAILURES, failure) and not re.search(_DATA_FAILURES, failure):
        raise CormelError(f"Neo4j could not build the index {name}: {reason}")
    return reason


def drop_index(session: Session, name: str) -> None:
    """Drop the index of this name, if there is one."""
    statement = f"DROP INDEX {quote_name(name)} IF EXISTS"
    # It can deadlock with the creation of its label's constraint. The driver then tries again.
    session.execute_write(lambda transaction: transaction.run(statement).consume())


def drop_abandoned(session: Session, index: Index, states: Mapping[Index, IndexState]) -> None:
    """Drop the index that a half-built constraint left behind, which would block a new one."""
    if index.unique and (abandoned := states.get(index._replace(unique=False))):
        drop_index(session, abandoned.name)


def state_of(index: Index, states: Mapping[Index, IndexState]) -> IndexState | None:
    """Return the state of the index, or of a constraint that does its work."""
    return states.get(index) or states.get(index._replace(unique=True))


def index_states(session: Session) -> dict[Index, IndexState]:
    """Return the node range indexes. A constraint's is `unique` only once it is in force."""
    rows = session.run(
        "SHOW RANGE INDEXES YIELD entityType, labelsOrTypes, properties, owningConstraint, name, "
        "state, populationPercent"
    )
    return {
        Index(labels[0], tuple(properties), bool(owner)): IndexState(name, state, percent / 100)
        for entity, labels, properties, owner, name, state, percent in rows
        if entity == "NODE"
    }


def create_statement(index: Index, named: bool = True) -> str:
    """Return the Cypher that creates the index."""
    name = default_name(index)
    quoted_name = quote_name(name) if name and named else ""
    head = f"{quoted_name} IF NOT EXISTS FOR (n:{quote_name(index.label)})"
    if index.unique:
        return f"CREATE CONSTRAINT {head} REQUIRE ({_property_list(index.properties)}) IS UNIQUE"
    return f"CREATE RANGE INDEX {head} ON ({_property_list(index.properties)})"


def _property_list(properties: Iterable[str]) -> str:
    return ", ".join(f"n.{quote_name(name)}" for name in properties)


def default_name(index: Index) -> str:
    """Return a name such as `Label_property`, or "" if that could be ambiguous.

    Neo4j then chooses the name itself.
    """
    name = " ".join([index.label, *index.properties])
    return name.replace(" ", "_") if re.fullmatch(r"[A-Za-z0-9]+ \w+", name) else ""
