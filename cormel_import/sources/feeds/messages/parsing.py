"""Check a graph message, and read it as changes to nodes and relationships."""

import hashlib
import json
import math
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cormel_import.graph.schema import MAX_INDEXED_BYTES

MAX_MESSAGE_BYTES = 16 << 20
# Our own properties: a digest of what identifies a node, and who wrote each property.
IDENTITY, PRIORITIES = "__key", "__priorities"

_NAME = re.compile(r"\w{1,255}")
_WORDS = {str: "text", dict: "an object", list: "a list", bool: "true or false"}

# A label and an identity.
NodeId = tuple[str, str]


class BadMessageError(Exception):
    """Its text is the reason."""


@dataclass(frozen=True)
class NodeChange:
    """In `values`, None deletes a property."""

    node: NodeId
    dimensions: dict[str, Any]
    values: dict[str, Any]
    delete: bool


@dataclass(frozen=True)
class Connection:
    other: NodeChange
    kind: str
    forward: bool
    values: dict[str, Any]
    delete: bool


@dataclass(frozen=True)
class Message:
    subject: NodeChange
    priority: float | None
    connections: list[Connection]


def parse_message(body: bytes) -> Message:
    if len(body) > MAX_MESSAGE_BYTES:
        raise BadMessageError(f"it is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
    try:
        content = json.loads(body)
        if b"\\ud" in body.lower() or b"\xed" in body:
            json.dumps(content, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise BadMessageError(f"it is not valid JSON: {error}") from None
    fields = _Fields(content, "")
    priority = fields.raw("Priority")
    if priority is not None and not (
        type(priority) in (int, float) and _is_storable(priority) and math.isfinite(priority)
    ):
        raise BadMessageError("Priority is not a number")
    subject = _node(fields, {"SourceSystem": fields.get("SourceSystem", str), "Priority": priority})
    connections = enumerate(fields.get("Connections", list) or ())
    return Message(
        subject, priority, [_connection(_Fields(c, f"Connections[{n}].")) for n, c in connections]
    )


class _Fields:
    """A JSON object's fields, in any letter case. `where` leads to it, for messages."""

    def __init__(self, content: Any, where: str) -> None:
        if not isinstance(content, dict):
            raise BadMessageError(f"{where[:-1] or 'it'} is not a JSON object")
        self._values, self.where = {name.lower(): value for name, value in content.items()}, where

    def raw(self, name: str) -> Any:
        return self._values.get(name.lower())

    def get(self, name: str, kind: type, required: bool = False) -> Any:
        value = self._values.get(name.lower())
        if value is None and required:
            raise self.error(name, "is missing")
        if value is not None and type(value) is not kind:
            raise self.error(name, f"is not {_WORDS[kind]}")
        return value

    def name(self, name: str) -> str:
        if not _NAME.fullmatch(value := self.get(name, str, required=True)):
            raise self.error(name, "may have only letters, digits and _")
        return str(value)

    def properties(self, name: str) -> dict[str, Any]:
        values: dict[str, Any] = self.get(name, dict) or {}
        for key, value in values.items():
            if not key or "\0" in key or key in (IDENTITY, PRIORITIES):
                raise self.error(name, f"cannot have a property named {key!r}")
            if type(value) is not str and not _is_storable(value):
                raise self.error(
                    f"{name}.{key}",
                    "is not text, a 64-bit number, a boolean or a list of one of those",
                )
        return values

    def changes(self, plain: str, dates: str, deleted: str) -> dict[str, Any]:
        values = dict(self.properties(plain))
        for key, value in self.properties(dates).items():
            try:
                values[key] = [*map(_time, value)] if isinstance(value, list) else _time(value)
            except (ValueError, TypeError):
                raise self.error(f"{dates}.{key}", "is not an ISO 8601 time with a zone") from None
        names = self.get(deleted, list) or ()
        if not all(isinstance(name, str) for name in names):
            raise self.error(deleted, "is not a list of names")
        return values | {name: None for name in names if name not in (IDENTITY, PRIORITIES)}

    def error(self, name: str, cause: str) -> BadMessageError:
        return BadMessageError(f"{self.where}{name} {cause}")


def _node(fields: _Fields, stored: dict[str, Any]) -> NodeChange:
    label, dimensions = fields.name("NodeType"), fields.properties("ConformedDimensions")
    if not dimensions or None in dimensions.values():
        raise fields.error("ConformedDimensions", "needs at least one key, and no null")
    # Neo4j, too, takes 1 and 1.0 for the same value.
    canonical = [
        (k, int(v) if type(v) is float and v.is_integer() else v)
        for k, v in sorted(dimensions.items())
    ]
    text = json.dumps(canonical, ensure_ascii=False).encode()
    if len(text) > MAX_INDEXED_BYTES:
        raise fields.error(
            "ConformedDimensions", f"is over the {MAX_INDEXED_BYTES:,} bytes that Neo4j indexes"
        )
    stored |= {"Name": fields.get("Name", str), "Label": fields.get("Label", str)}
    values = {name: value for name, value in stored.items() if value is not None}
    values |= fields.changes("Properties", "DateProperties", "DeleteProperties")
    return NodeChange(
        (label, hashlib.sha256(text).hexdigest()[:32]),
        dimensions,
        {name: value for name, value in values.items() if name not in dimensions},
        bool(fields.get("DeleteNode", bool)),
    )


def _connection(fields: _Fields) -> Connection:
    if fields.raw("Connections"):
        raise fields.error("Connections", "is not allowed on a connection")
    return Connection(
        _node(fields, {}),
        fields.name("RelType"),
        fields.get("ForwardRel", bool, required=True),
        fields.changes("RelProps", "DateRelProps", "DeleteRelProps"),
        bool(fields.get("DeleteRelationship", bool)),
    )


def _is_storable(value: Any) -> bool:
    if isinstance(value, list):
        kinds = {type(item) for item in value}
        alike = len(kinds) <= 1 or kinds == {int, float}
        return alike and kinds <= {str, bool, int, float} and all(map(_is_storable, value))
    return -(1 << 63) <= value < 1 << 63 if type(value) is int else not isinstance(value, dict)


def _time(text: Any) -> datetime | None:
    if text is None:
        return None
    if (time := datetime.fromisoformat(text)).tzinfo is None:
        raise ValueError
    return time
