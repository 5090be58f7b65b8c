"""Apply batches of messages to a database: lock and read what they touch, play them, write it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from neo4j import ManagedTransaction, Session
from neo4j.exceptions import ClientError

from cormel_import.neo4j.bolt.bisection import apply_with_bisection
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.sessions import try_write
from cormel_import.neo4j.bolt.write_statements import unwind
from cormel_import.sources.feeds.messages.folding import EdgeId, Entity, State, changes_of, edges_of
from cormel_import.sources.feeds.messages.parsing import (
    IDENTITY,
    BadMessageError,
    Message,
    NodeId,
    parse_message,
)

BATCH_SIZE = 5_000

_NODE = "MATCH (n) WHERE elementId(n) = row[0]"
_EDGE = "MATCH ()-[r]->() WHERE elementId(r) = row[0]"
_ENDS = "MATCH (a) WHERE elementId(a) = row[0] MATCH (b) WHERE elementId(b) = row[1]"


class Applier:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._indexed: set[tuple[str, str]] = set()

    def apply(self, bodies: Sequence[bytes]) -> dict[int, str]:
        """Commit every good message, in order. Return the reason for each bad one, by position."""
        messages, reasons = {}, {}
        for position, body in enumerate(bodies):
            try:
                messages[position] = parse_message(body)
            except BadMessageError as error:
                reasons[position] = str(error)

        def attempt(positions: Sequence[int]) -> str | None:
            batch = [messages[position] for position in positions]
            return try_write(lambda: self._commit(batch), len(batch))

        return dict(sorted([*reasons.items(), *apply_with_bisection(list(messages), attempt)]))

    def _commit(self, messages: list[Message]) -> None:
        wanted = {
            (c.node[0], name) for c in changes_of(messages) for name in (IDENTITY, *c.dimensions)
        }
        for label, name in sorted(wanted - self._indexed):
            target = f"IF NOT EXISTS FOR (n:{quote_name(label)})"
            cypher = f"CREATE INDEX {target} ON (n.{quote_name(name)})"
            if name == IDENTITY:
                cypher = f"CREATE CONSTRAINT {target} REQUIRE n.{IDENTITY} IS UNIQUE"
            try:
                self.session.execute_write(lambda t, statement: t.run(statement).consume(), cypher)
            except ClientError as error:
                # Another consumer made it a moment ago.
                if "Already" not in str(error.code):
                    raise
            self._indexed.add((label, name))
        self.session.execute_write(_transact, messages)


def _transact(transaction: ManagedTransaction, messages: list[Message]) -> None:
    def each(rows: list[Any], cypher: str) -> list[list[Any]]:
        return unwind(transaction, rows, cypher).values() if rows else []

    state = State()
    nodes: dict[NodeId, str] = {}
    by_label: dict[str, list[str]] = defaultdict(list)
    # MERGE on a unique key locks the node. In one order, so that consumers seldom deadlock.
    for label, key in sorted({change.node for change in changes_of(messages)}):
        by_label[label].append(key)
    for label, keys in by_label.items():
        cypher = (
            f"MERGE (n:{quote_name(label)} {{{IDENTITY}: row}}) ON MATCH SET n.{IDENTITY} = row"
        )
        for key, element, properties in each(
            keys, f"{cypher} RETURN row, elementId(n), properties(n)"
        ):
            nodes[label, key] = element
            if len(properties) > 1:
                state.nodes[label, key] = Entity.stored(properties)
    edges: dict[EdgeId, str] = {}
    possible = [e for e in edges_of(messages) if e.start in state.nodes and e.end in state.nodes]
    for kind, some in _by_type(possible).items():
        rows = [(nodes[start], nodes[end], n) for n, (start, _, end) in enumerate(some)]
        cypher = (
            f"{_ENDS} WITH a, b, row MATCH (a)-[r:{quote_name(kind)}]->(b) "
            "RETURN row[2], elementId(r), properties(r)"
        )
        for number, element, properties in each(rows, cypher):
            edges[some[number]], state.edges[some[number]] = element, Entity.stored(properties)
    state.play(messages)
    each(
        [[element] for edge, element in edges.items() if edge not in state.edges],
        f"{_EDGE} DELETE r",
    )
    each(
        [[nodes[node]] for node in state.cut_off],
        f"{_NODE} MATCH (n)-[r]-() WITH DISTINCT r DELETE r",
    )
    each(
        [[element] for node, element in nodes.items() if node not in state.nodes],
        f"{_NODE} DETACH DELETE n",
    )
    each(
        [(nodes[node], entity.properties()) for node, entity in state.nodes.items()],
        f"{_NODE} SET n = row[1]",
    )
    intact = (edge for edge in edges if state.cut_off.isdisjoint((edge.start, edge.end)))
    kept = {edge for edge in intact if edge in state.edges}
    each(
        [(edges[edge], state.edges[edge].properties()) for edge in kept], f"{_EDGE} SET r = row[1]"
    )
    for kind, some in _by_type([edge for edge in state.edges if edge not in kept]).items():
        made = [
            (nodes[edge.start], nodes[edge.end], state.edges[edge].properties()) for edge in some
        ]
        each(made, f"{_ENDS} CREATE (a)-[r:{quote_name(kind)}]->(b) SET r = row[2]")


def _by_type(edges: list[EdgeId]) -> dict[str, list[EdgeId]]:
    groups = defaultdict(list)
    for edge in edges:
        groups[edge.type].append(edge)
    return groups
