"""Validate a graph message, and parse it into changes to nodes and relationships.

A message is a JSON object about one node, its *subject*. `NodeType` is the label, and
`ConformedDimensions` has the properties that identify the node. Each of its `Connections` describes
another node in the same way, and the relationship to it. `Priority` decides whose value of a
property stays when several systems write it.
"""

import hashlib
import json
import math
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from cormel_import.graph.schema import MAX_INDEXED_BYTES

MAX_MESSAGE_BYTES = 16 << 20
# We add two properties: a digest of a node's dimensions, and the priority of each property's value.
KEY_PROPERTY = "__key"
PRIORITIES_PROPERTY = "__priorities"
_RESERVED_PROPERTIES = (KEY_PROPERTY, PRIORITIES_PROPERTY)

_LABEL_OR_TYPE = re.compile(r"\w{1,255}")
_TYPE_DESCRIPTIONS = {str: "text", dict: "an object", list: "a list", bool: "true or false"}

# The user's properties, by name. In a change, None deletes a property.
Properties = dict[str, Any]


class BadMessageError(Exception):
    """A message is invalid. The error's text is the reason."""


class NodeId(NamedTuple):
    """Identifies a node, by its label and the digest of its dimensions."""

    label: str
    key: str


@dataclass(frozen=True)
class NodeChange:
    """Creates or updates a node, or deletes it."""

    node_id: NodeId
    dimensions: Properties
    properties: Properties
    delete: bool


@dataclass(frozen=True)
class Connection:
    """Changes another node, and creates, updates or deletes the subject's relationship with it."""

    other: NodeChange
    type: str
    # True if the relationship points away from the subject.
    is_outgoing: bool
    properties: Properties
    delete: bool


@dataclass(frozen=True)
class Message:
    """Represents a valid message."""

    subject: NodeChange
    priority: float | None
    connections: list[Connection]


def parse_message(body: bytes) -> Message:
    """Parse one message, or raise BadMessageError."""
    if len(body) > MAX_MESSAGE_BYTES:
        raise BadMessageError(f"it is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
    try:
        content = json.loads(body)
        # Python's parser accepts a lone surrogate, which Neo4j cannot store. Encoding finds it.
        if b"\\ud" in body.lower() or b"\xed" in body:
            json.dumps(content, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise BadMessageError(f"it is not valid JSON: {error}") from None
    fields = _JsonObject(content, path="")
    priority = fields.get_unchecked("Priority")
    if priority is not None and not _is_finite_number(priority):
        raise BadMessageError("Priority is not a number")
    origin = {"SourceSystem": fields.get("SourceSystem", str), "Priority": priority}
    subject = _parse_node(fields, origin)
    connections = [
        _parse_connection(_JsonObject(connection, path=f"Connections[{i}]."))
        for i, connection in enumerate(fields.get("Connections", list) or ())
    ]
    return Message(subject, priority, connections)


class _JsonObject:
    """Gives checked access to an object's fields, whose names may be in any letter case."""

    def __init__(self, content: Any, path: str) -> None:
        """Take the object, and the `path` that comes before a field's name in an error."""
        if not isinstance(content, dict):
            raise BadMessageError(f"{path.removesuffix('.') or 'it'} is not a JSON object")
        self._fields = {name.lower(): value for name, value in content.items()}
        self._path = path

    def get_unchecked(self, name: str) -> Any:
        return self._fields.get(name.lower())

    def get(self, name: str, expected_type: type, required: bool = False) -> Any:
        value = self._fields.get(name.lower())
        if value is None and required:
            raise self.error(name, "is missing")
        if value is not None and type(value) is not expected_type:
            raise self.error(name, f"is not {_TYPE_DESCRIPTIONS[expected_type]}")
        return value

    def get_label_or_type(self, name: str) -> str:
        value: str = self.get(name, str, required=True)
        if not _LABEL_OR_TYPE.fullmatch(value):
            raise self.error(name, "may have only letters, digits and _")
        return value

    def get_properties(self, name: str) -> Properties:
        properties: Properties = self.get(name, dict) or {}
        for key, value in properties.items():
            if not key or "\0" in key or key in _RESERVED_PROPERTIES:
                raise self.error(name, f"cannot have a property named {key!r}")
            if type(value) is not str and not _is_storable(value):
                raise self.error(
                    f"{name}.{key}",
                    "is not text, a 64-bit number, a boolean or a list of one of those",
                )
        return properties

    def get_changes(self, values_field: str, dates_field: str, deletions_field: str) -> Properties:
        """Combine the three fields that set plain values, set dates, and delete properties."""
        changes = dict(self.get_properties(values_field))
        for key, value in self.get_properties(dates_field).items():
            try:
                is_list = isinstance(value, list)
                changes[key] = list(map(_parse_time, value)) if is_list else _parse_time(value)
            except (ValueError, TypeError):
                problem = "is not an ISO 8601 time with a zone"
                raise self.error(f"{dates_field}.{key}", problem) from None
        deleted = self.get(deletions_field, list) or ()
        if not all(isinstance(name, str) for name in deleted):
            raise self.error(deletions_field, "is not a list of names")
        return changes | {name: None for name in deleted if name not in _RESERVED_PROPERTIES}

    def error(self, name: str, problem: str) -> BadMessageError:
        return BadMessageError(f"{self._path}{name} {problem}")


def _parse_node(fields: _JsonObject, origin: Properties) -> NodeChange:
    """Parse a subject or a connection's node. Only a subject stores the message's `origin`."""
    label = fields.get_label_or_type("NodeType")
    dimensions = fields.get_properties("ConformedDimensions")
    if not dimensions or None in dimensions.values():
        raise fields.error("ConformedDimensions", "needs at least one key, and no null")
    # Neo4j takes 1 and 1.0 for the same value, so they must give the same key.
    canonical_dimensions = [
        (name, int(value) if type(value) is float and value.is_integer() else value)
        for name, value in sorted(dimensions.items())
    ]
    identity = json.dumps(canonical_dimensions, ensure_ascii=False).encode()
    if len(identity) > MAX_INDEXED_BYTES:
        raise fields.error(
            "ConformedDimensions", f"is over the {MAX_INDEXED_BYTES:,} bytes that Neo4j indexes"
        )
    top_level = origin | {"Name": fields.get("Name", str), "Label": fields.get("Label", str)}
    changes = {name: value for name, value in top_level.items() if value is not None}
    changes |= fields.get_changes("Properties", "DateProperties", "DeleteProperties")
    return NodeChange(
        node_id=NodeId(label, hashlib.sha256(identity).hexdigest()[:32]),
        dimensions=dimensions,
        # The dimensions identify the node, so nothing may overwrite them.
        properties={name: value for name, value in changes.items() if name not in dimensions},
        delete=bool(fields.get("DeleteNode", bool)),
    )


def _parse_connection(fields: _JsonObject) -> Connection:
    if fields.get_unchecked("Connections"):
        raise fields.error("Connections", "is not allowed on a connection")
    return Connection(
        other=_parse_node(fields, origin={}),
        type=fields.get_label_or_type("RelType"),
        is_outgoing=fields.get("ForwardRel", bool, required=True),
        properties=fields.get_changes("RelProps", "DateRelProps", "DeleteRelProps"),
        delete=bool(fields.get("DeleteRelationship", bool)),
    )


def _is_finite_number(value: Any) -> bool:
    return type(value) in (int, float) and _is_storable(value) and math.isfinite(value)


def _is_storable(value: Any) -> bool:
    """Return True if Neo4j can store a JSON value as a property."""
    if isinstance(value, list):
        item_types = {type(item) for item in value}
        is_uniform = len(item_types) <= 1 or item_types == {int, float}
        are_scalars = item_types <= {str, bool, int, float}
        return is_uniform and are_scalars and all(map(_is_storable, value))
    if type(value) is int:
        return -(1 << 63) <= value < 1 << 63
    return not isinstance(value, dict)


def _parse_time(text: Any) -> datetime | None:
    if text is None:
        return None
    time = datetime.fromisoformat(text)
    if time.tzinfo is None:
        raise ValueError
    return time
