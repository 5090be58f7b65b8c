"""Apply batches of messages to a database.

A batch is one transaction. It locks and reads what its messages name, applies them in memory (see
`subgraph`), and writes the result. Within it, nodes and relationships are addressed by element id.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from neo4j import ManagedTransaction, Session
from neo4j.exceptions import ClientError

from cormel_import.neo4j.bolt.bisection import apply_with_bisection
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.sessions import try_write
from cormel_import.neo4j.bolt.write_statements import unwind
from cormel_import.sources.feeds.messages.parsing import (
    KEY_PROPERTY,
    BadMessageError,
    Message,
    NodeId,
    parse_message,
)
from cormel_import.sources.feeds.messages.subgraph import (
    Entity,
    RelationshipId,
    Subgraph,
    node_changes,
)

BATCH_SIZE = 5_000

_MATCH_NODE = "MATCH (n) WHERE elementId(n) = row[0]"
_MATCH_RELATIONSHIP = "MATCH ()-[r]->() WHERE elementId(r) = row[0]"
_MATCH_ENDS = "MATCH (a) WHERE elementId(a) = row[0] MATCH (b) WHERE elementId(b) = row[1]"


class MessageApplier:
    """Applies messages through one session, and creates the indexes that they need."""

    def __init__(self, session: Session) -> None:
        self.session = session
        # Pairs of a label and a property.
        self._indexed: set[tuple[str, str]] = set()

    def apply(self, bodies: Sequence[bytes]) -> dict[int, str]:
        """Commit every good message, in order. Return the reason for each bad one, by position."""
        messages = {}
        reasons = {}
        for position, body in enumerate(bodies):
            try:
                messages[position] = parse_message(body)
            except BadMessageError as error:
                reasons[position] = str(error)

        def try_commit(positions: Sequence[int]) -> str | None:
            batch = [messages[position] for position in positions]
            return try_write(lambda: self._commit(batch), len(batch))

        # If the database refuses a batch, halving it finds the messages that are to blame.
        reasons.update(apply_with_bisection(list(messages), try_commit))
        return dict(sorted(reasons.items()))

    def _commit(self, messages: list[Message]) -> None:
        needed_indexes = {
            (change.node_id.label, name)
            for change in node_changes(messages)
            for name in (KEY_PROPERTY, *change.dimensions)
        }
        for label, name in sorted(needed_indexes - self._indexed):
            self._create_index(label, name)
            self._indexed.add((label, name))
        self.session.execute_write(lambda transaction: _Batch(transaction, messages).run())

    def _create_index(self, label: str, name: str) -> None:
        target = f"IF NOT EXISTS FOR (n:{quote_name(label)})"
        if name == KEY_PROPERTY:
            cypher = f"CREATE CONSTRAINT {target} REQUIRE n.{KEY_PROPERTY} IS UNIQUE"
        else:
            cypher = f"CREATE INDEX {target} ON (n.{quote_name(name)})"
        try:
            self.session.execute_write(lambda transaction: transaction.run(cypher).consume())
        except ClientError as error:
            # Another consumer may have just created it.
            if "Already" not in str(error.code):
                raise


class _Batch:
    """Represents one attempt to apply some messages in a transaction."""

    def __init__(self, transaction: ManagedTransaction, messages: list[Message]) -> None:
        self._transaction = transaction
        self._messages = messages
        self._subgraph = Subgraph(messages)
        # The element ids of all named nodes, and of the named relationships that were stored.
        self._node_elements: dict[NodeId, str] = {}
        self._relationship_elements: dict[RelationshipId, str] = {}

    def run(self) -> None:
        self._lock_and_read_nodes()
        self._read_relationships()
        self._subgraph.apply_messages()
        self._write_deletions()
        self._write_nodes()
        self._write_relationships()

    def _lock_and_read_nodes(self) -> None:
        """MERGE each named node on its unique key, which locks it even if it is new."""
        keys_by_label: dict[str, list[str]] = defaultdict(list)
        # All consumers lock in the same order, so they seldom deadlock.
        for label, key in sorted({change.node_id for change in node_changes(self._messages)}):
            keys_by_label[label].append(key)
        for label, keys in keys_by_label.items():
            cypher = (
                f"MERGE (n:{quote_name(label)} {{{KEY_PROPERTY}: row}}) "
                f"ON MATCH SET n.{KEY_PROPERTY} = row RETURN row, elementId(n), properties(n)"
            )
            for key, element_id, properties in self._run_for_each(keys, cypher):
                node_id = NodeId(label, key)
                self._node_elements[node_id] = element_id
                # A node that has only its key is the placeholder that MERGE has just made.
                if len(properties) > 1:
                    self._subgraph.nodes[node_id] = Entity.from_stored(properties)

    def _read_relationships(self) -> None:
        subgraph = self._subgraph
        between_stored_nodes = (
            relationship
            for relationship in subgraph.named_relationships
            if relationship.start in subgraph.nodes and relationship.end in subgraph.nodes
        )
        for type_name, relationships in _group_by_type(between_stored_nodes).items():
            rows = [
                (*self._end_elements(relationship), position)
                for position, relationship in enumerate(relationships)
            ]
            cypher = (
                f"{_MATCH_ENDS} WITH a, b, row MATCH (a)-[r:{quote_name(type_name)}]->(b) "
                "RETURN row[2], elementId(r), properties(r)"
            )
            for position, element_id, properties in self._run_for_each(rows, cypher):
                relationship = relationships[position]
                self._relationship_elements[relationship] = element_id
                subgraph.relationships[relationship] = Entity.from_stored(properties)

    def _write_deletions(self) -> None:
        subgraph = self._subgraph
        deleted_relationships = [
            [element_id]
            for relationship, element_id in self._relationship_elements.items()
            if relationship not in subgraph.relationships
        ]
        self._run_for_each(deleted_relationships, f"{_MATCH_RELATIONSHIP} DELETE r")
        detached = [[self._node_elements[node_id]] for node_id in subgraph.detached_nodes]
        self._run_for_each(detached, f"{_MATCH_NODE} MATCH (n)-[r]-() WITH DISTINCT r DELETE r")
        # This also removes the placeholders that no message filled.
        deleted_nodes = [
            [element_id]
            for node_id, element_id in self._node_elements.items()
            if node_id not in subgraph.nodes
        ]
        self._run_for_each(deleted_nodes, f"{_MATCH_NODE} DETACH DELETE n")

    def _write_nodes(self) -> None:
        rows = [
            (self._node_elements[node_id], entity.to_stored())
            for node_id, entity in self._subgraph.nodes.items()
        ]
        self._run_for_each(rows, f"{_MATCH_NODE} SET n = row[1]")

    def _write_relationships(self) -> None:
        entities = self._subgraph.relationships
        updated_rows = []
        new_relationships = []
        for relationship, entity in entities.items():
            element_id = self._relationship_elements.get(relationship)
            ends = (relationship.start, relationship.end)
            if element_id and self._subgraph.detached_nodes.isdisjoint(ends):
                updated_rows.append((element_id, entity.to_stored()))
            else:
                new_relationships.append(relationship)
        self._run_for_each(updated_rows, f"{_MATCH_RELATIONSHIP} SET r = row[1]")
        for type_name, relationships in _group_by_type(new_relationships).items():
            rows = [
                (*self._end_elements(relationship), entities[relationship].to_stored())
                for relationship in relationships
            ]
            cypher = f"{_MATCH_ENDS} CREATE (a)-[r:{quote_name(type_name)}]->(b) SET r = row[2]"
            self._run_for_each(rows, cypher)

    def _end_elements(self, relationship: RelationshipId) -> tuple[str, str]:
        return self._node_elements[relationship.start], self._node_elements[relationship.end]

    def _run_for_each(self, rows: Sequence[Any], cypher: str) -> list[list[Any]]:
        """Run `cypher` with each of `rows` as `row`, and return its results."""
        return unwind(self._transaction, rows, cypher).values() if rows else []


def _group_by_type(relationships: Iterable[RelationshipId]) -> dict[str, list[RelationshipId]]:
    """Group relationships by type, which is part of a statement's text and no parameter."""
    groups = defaultdict(list)
    for relationship in relationships:
        groups[relationship.type].append(relationship)
    return groups
