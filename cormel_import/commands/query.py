"""`query`: run Cypher, and give its rows as plain values."""

from dataclasses import dataclass
from typing import Any

from neo4j.graph import Node, Path, Relationship
from neo4j.time import Duration

from cormel_import.commands import signatures
from cormel_import.commands.db import session_for
from cormel_import.commands.options import takes


@dataclass(frozen=True)
class Answer:
    columns: list[str]
    rows: list[dict[str, Any]]


@takes(signatures.Query)
def query(options: signatures.Query) -> Answer:
    """A node is its properties, a relationship those and its `type`, and a path a list of both."""
    with session_for(options) as session:
        result = session.run(options.cypher, options.parameters)
        return Answer(list(result.keys()), [_plain(dict(record)) for record in result])


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        steps = zip(value.relationships, value.nodes[1:], strict=True)
        return _plain([value.start_node, *(part for step in steps for part in step)])
    if isinstance(value, Relationship):
        return {"type": value.type} | _plain(dict(value))
    if isinstance(value, Node | dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, Duration):
        return [_plain(item) for item in value]
    if isinstance(value, bytes | bytearray):
        return value.hex()
    return value if isinstance(value, str | int | float | None) else str(value)
