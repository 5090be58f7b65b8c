"""`query`: run Cypher, and give its rows as plain values."""

import pathlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from neo4j import Session
from neo4j.graph import Node, Path, Relationship
from neo4j.time import Duration

from cormel_import.api import signatures
from cormel_import.api.db import session_for
from cormel_import.api.options import takes
from cormel_import.errors import CormelError
from cormel_import.files.decompression import open_text
from cormel_import.neo4j.bolt.scripts import Statement, statements

_ENDINGS = (".cypher", ".cql", ".cyp")


@dataclass(frozen=True)
class Answer:
    """The `warnings` are Neo4j's, such as for a property that no node has."""

    columns: list[str]
    rows: list[dict[str, Any]]
    warnings: list[str]


@takes(signatures.Query)
def query(options: signatures.Query) -> Answer:
    """The last statement's rows, with the warnings of all.

    A node is its properties, a relationship those and its `type`, and a path a list of both.
    """
    answers = list(_answers(options))
    return replace(answers[-1], warnings=[text for own in answers for text in own.warnings])


@takes(signatures.Query)
def query_each(options: signatures.Query) -> Iterator[Answer]:
    """As `query`, with an answer for each statement, once that is committed."""
    return _answers(options)


def _answers(options: signatures.Query) -> Iterator[Answer]:
    source, script = _script(options)
    if not (found := list(statements(script))):
        raise CormelError(f"There is no statement in {source}.")
    with session_for(options) as session:
        for number, statement in enumerate(found, 1):
            try:
                answer = _run(session, statement, options.parameters)
            except Exception as error:
                if script != options.cypher or len(found) > 1:
                    done = " Those before it are committed." if number > 1 else ""
                    place = f"at line {statement.line} of {source}"
                    error.add_note(f"That is statement {number} of {len(found)}, {place}.{done}")
                raise
            for warning in answer.warnings:
                options.progress.notice(warning)
            yield answer


def _script(options: signatures.Query) -> tuple[str, str]:
    """Where it comes from, in words, and its text."""
    given, file = options.cypher, options.file
    if given is not None and file:
        raise CormelError("Give either a statement or --file, not both.")
    if given and given.lower().endswith(_ENDINGS) and "RETURN " not in given.upper():
        file = given
    has_none = given is None and not file
    if has_none and sys.stdin.isatty():
        raise CormelError("Give a statement, a --file, or statements on standard input.")
    if has_none or "-" in (given, str(file)):
        source = "standard input"
        script = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    elif file:
        with open_text(pathlib.Path(file)) as stream:
            source, script = str(file), stream.read()
    else:
        source, script = "the Cypher", str(given)
    try:
        script.encode()
    except UnicodeEncodeError as error:
        line = script.count("\n", 0, error.start) + 1
        raise CormelError(f"Line {line} of {source} is not UTF-8. Nothing was run.") from None
    return source, script


def _run(session: Session, statement: Statement, parameters: dict[str, Any] | None) -> Answer:
    try:
        result = session.run(statement.cypher, parameters)
    except (OverflowError, TypeError, ValueError) as error:
        raise CormelError(f"A parameter is no value that Neo4j can take: {error}.") from None
    columns, rows = list(result.keys()), [_plain(dict(record)) for record in result]
    warnings = []
    for status in result.consume().gql_status_objects:
        if status.is_notification and status.raw_severity == "WARNING":
            line = statement.line + (status.position.line - 1 if status.position else 0)
            said = status.status_description.removeprefix("warn: ")
            warnings.append(f"Neo4j warns of line {line}: {said}")
    return Answer(columns, rows, warnings)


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
