"""Play messages one at a time, in memory, on the nodes and relationships that they touch."""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from cormel_import.sources.feeds.messages.parsing import (
    IDENTITY,
    PRIORITIES,
    Connection,
    Message,
    NodeChange,
    NodeId,
)


class EdgeId(NamedTuple):
    start: NodeId
    type: str
    end: NodeId


@dataclass
class Entity:
    """Properties, and the priority with which each was written, if it had one."""

    values: dict[str, Any]
    priorities: dict[str, float] = field(default_factory=dict)

    @classmethod
    def stored(cls, properties: dict[str, Any]) -> "Entity":
        return cls(properties, json.loads(properties.pop(PRIORITIES, "{}")))

    def write(self, values: dict[str, Any], priority: float | None) -> None:
        for name, value in values.items():
            if priority is not None and self.priorities.get(name, priority) > priority:
                continue
            self.values[name] = value
            if priority is None or value is None:
                self.priorities.pop(name, None)
            else:
                self.priorities[name] = priority

    def properties(self) -> dict[str, Any]:
        """None stands for a property that must not be there."""
        return self.values | {PRIORITIES: json.dumps(self.priorities) if self.priorities else None}


@dataclass
class State:
    """What exists. `cut_off` are nodes that were deleted on the way, with their relationships."""

    nodes: dict[NodeId, Entity] = field(default_factory=dict)
    edges: dict[EdgeId, Entity] = field(default_factory=dict)
    cut_off: set[NodeId] = field(default_factory=set)

    def play(self, messages: Sequence[Message]) -> None:
        edges_at: dict[NodeId, list[EdgeId]] = defaultdict(list)
        for edge in edges_of(messages):
            edges_at[edge.start].append(edge)
            edges_at[edge.end].append(edge)
        now = datetime.now(UTC)

        def change(node: NodeChange, priority: float | None) -> bool:
            """Return whether the node then exists."""
            if node.delete:
                if self.nodes.pop(node.node, None):
                    self.cut_off.add(node.node)
                    for edge in edges_at[node.node]:
                        self.edges.pop(edge, None)
                return False
            if node.node not in self.nodes:
                own = {IDENTITY: node.node[1], "Uuid": str(uuid.uuid4()), "TheLinkAddedDate": now}
                self.nodes[node.node] = Entity(own | node.dimensions)
            self.nodes[node.node].write(node.values, priority)
            return True

        for message in messages:
            if not change(message.subject, message.priority):
                continue
            for connection in message.connections:
                edge = _edge(message, connection)
                if (
                    change(connection.other, message.priority)
                    and message.subject.node in self.nodes
                    and not connection.delete
                ):
                    self.edges.setdefault(edge, Entity({})).write(
                        connection.values, message.priority
                    )
                else:
                    self.edges.pop(edge, None)


def changes_of(messages: Sequence[Message]) -> Iterator[NodeChange]:
    for message in messages:
        yield message.subject
        yield from (connection.other for connection in message.connections)


def edges_of(messages: Sequence[Message]) -> set[EdgeId]:
    return {
        _edge(message, connection) for message in messages for connection in message.connections
    }


def _edge(message: Message, connection: Connection) -> EdgeId:
    own, other = message.subject.node, connection.other.node
    if connection.forward:
        return EdgeId(own, connection.kind, other)
    return EdgeId(other, connection.kind, own)
