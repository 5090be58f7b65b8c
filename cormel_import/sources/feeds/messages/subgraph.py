"""Apply messages one at a time, in memory, to the part of the graph that they touch.

A batch thus has the same effect as its messages would have one by one, while the database gets only
a few statements for the final result (see `applier`).
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from cormel_import.sources.feeds.messages.parsing import (
    KEY_PROPERTY,
    PRIORITIES_PROPERTY,
    Connection,
    Message,
    NodeChange,
    NodeId,
    Properties,
)


class RelationshipId(NamedTuple):
    """Identifies a relationship. Two nodes have at most one of each type and direction."""

    start: NodeId
    type: str
    end: NodeId


@dataclass
class Entity:
    """Holds the properties of a node or a relationship."""

    properties: Properties
    # The priority of the message that wrote each property, if it had one.
    priorities: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_stored(cls, properties: Properties) -> "Entity":
        """Read the properties that the database has."""
        priorities = json.loads(properties.pop(PRIORITIES_PROPERTY, "{}"))
        return cls(properties, priorities)

    def to_stored(self) -> Properties:
        """Return the properties to store. None stands for one that must not be there."""
        priorities = json.dumps(self.priorities) if self.priorities else None
        return self.properties | {PRIORITIES_PROPERTY: priorities}

    def update(self, changes: Properties, priority: float | None) -> None:
        """Apply each change, unless a higher priority wrote that property. None always writes."""
        for name, value in changes.items():
            if priority is not None and self.priorities.get(name, priority) > priority:
                continue
            self.properties[name] = value
            if priority is None or value is None:
                self.priorities.pop(name, None)
            else:
                self.priorities[name] = priority


class Subgraph:
    """Holds those nodes and relationships that one batch of messages names, and that exist."""

    def __init__(self, messages: Sequence[Message]) -> None:
        """Start empty. The caller adds what the database has, and then calls `apply_messages`."""
        self.nodes: dict[NodeId, Entity] = {}
        self.relationships: dict[RelationshipId, Entity] = {}
        # The nodes that some message deleted. They lose all their stored relationships, even if a
        # later message creates them again.
        self.detached_nodes: set[NodeId] = set()
        # Every relationship that a message names, whether it exists or not.
        self.named_relationships = {
            _relationship_id(message, connection)
            for message in messages
            for connection in message.connections
        }
        self._messages = messages
        self._now = datetime.now(UTC)
        self._relationships_by_node: dict[NodeId, list[RelationshipId]] = defaultdict(list)
        for relationship in self.named_relationships:
            self._relationships_by_node[relationship.start].append(relationship)
            self._relationships_by_node[relationship.end].append(relationship)

    def apply_messages(self) -> None:
        """Apply the messages in order. One that deletes its subject ignores its connections."""
        for message in self._messages:
            self._apply_to_node(message.subject, message.priority)
            if not message.subject.delete:
                for connection in message.connections:
                    self._apply_connection(message, connection)

    def _apply_connection(self, message: Message, connection: Connection) -> None:
        self._apply_to_node(connection.other, message.priority)
        relationship = _relationship_id(message, connection)
        # A connection may name the subject itself, and delete it.
        has_both_ends = relationship.start in self.nodes and relationship.end in self.nodes
        if has_both_ends and not connection.delete:
            entity = self.relationships.setdefault(relationship, Entity({}))
            entity.update(connection.properties, message.priority)
        else:
            self.relationships.pop(relationship, None)

    def _apply_to_node(self, change: NodeChange, priority: float | None) -> None:
        node_id = change.node_id
        if change.delete:
            if self.nodes.pop(node_id, None):
                self.detached_nodes.add(node_id)
                for relationship in self._relationships_by_node[node_id]:
                    self.relationships.pop(relationship, None)
            return
        if node_id not in self.nodes:
            generated = {
                KEY_PROPERTY: node_id.key,
                "Uuid": str(uuid.uuid4()),
                "TheLinkAddedDate": self._now,
            }
            self.nodes[node_id] = Entity(generated | change.dimensions)
        self.nodes[node_id].update(change.properties, priority)


def node_changes(messages: Sequence[Message]) -> Iterator[NodeChange]:
    """Yield the change to each message's subject, and to each node that it connects to."""
    for message in messages:
        yield message.subject
        for connection in message.connections:
            yield connection.other


def _relationship_id(message: Message, connection: Connection) -> RelationshipId:
    subject = message.subject.node_id
    other = connection.other.node_id
    if connection.is_outgoing:
        return RelationshipId(subject, connection.type, other)
    return RelationshipId(other, connection.type, subject)
