"""Implement `query`, which runs Cypher and returns its rows as plain values."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from neo4j import Session, graph
from neo4j.time import Duration

from cormel_import.api.command import command
from cormel_import.destinations.server import open_session
from cormel_import.errors import CormelError
from cormel_import.files.decompression import open_text
from cormel_import.neo4j.bolt.scripts import Statement, split_statements
from cormel_import.options.database import Query
from cormel_import.results.database import QueryResult

_SCRIPT_EXTENSIONS = (".cypher", ".cql", ".cyp")


class _Script(NamedTuple):
    # Where it comes from, in words for a message.
    origin: str
    text: str


@command
def query(options: Query) -> QueryResult:
    """Run Cypher statements, and return the last one's rows with the warnings of all.

    A node is returned as its properties, a relationship as its properties and its `type`, and a
    path as a list of both.
    """
    results = list(_run_script(options))
    warnings = [warning for result in results for warning in result.warnings]
    return replace(results[-1], warnings=warnings)


@command
def query_each(options: Query) -> Iterator[QueryResult]:
    """Run Cypher statements as `query` does, and yield each one's result once it is committed."""
    return _run_script(options)


def _run_script(options: Query) -> Iterator[QueryResult]:
    script = _read_script(options)
    all_statements = list(split_statements(script.text))
    if not all_statements:
        raise CormelError(f"There is no statement in {script.origin}.")
    is_lone_argument = script.text == options.cypher and len(all_statements) == 1
    with open_session(options) as session:
        for number, statement in enumerate(all_statements, 1):
            try:
                result = _run_statement(session, statement, options.parameters)
            except Exception as error:
                if not is_lone_argument:
                    committed = " Those before it are committed." if number > 1 else ""
                    error.add_note(
                        f"That is statement {number} of {len(all_statements)}, at line "
                        f"{statement.line} of {script.origin}.{committed}"
                    )
                raise
            for warning in result.warnings:
                options.progress.notify(warning)
            yield result


def _read_script(options: Query) -> _Script:
    """Return the statements from the argument, from a file or from standard input."""
    cypher = options.cypher
    file = options.file
    if cypher is not None and file:
        raise CormelError("Give either a statement or --file, not both.")
    if cypher and cypher.lower().endswith(_SCRIPT_EXTENSIONS) and "RETURN " not in cypher.upper():
        file = cypher
    is_unspecified = cypher is None and not file
    if is_unspecified and sys.stdin.isatty():
        raise CormelError("Give a statement, a --file, or statements on standard input.")
    if is_unspecified or "-" in (cypher, str(file)):
        script = _Script(
            "standard input", sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
        )
    elif file:
        with open_text(Path(file)) as stream:
            script = _Script(str(file), stream.read())
    else:
        script = _Script("the Cypher", str(cypher))
    try:
        script.text.encode()
    except UnicodeEncodeError as error:
        line = script.text.count("\n", 0, error.start) + 1
        raise CormelError(
            f"Line {line} of {script.origin} is not UTF-8. Nothing was run."
        ) from None
    return script


def _run_statement(
    session: Session, statement: Statement, parameters: Mapping[str, Any] | None
) -> QueryResult:
    try:
        result = session.run(statement.cypher, dict(parameters or {}))
    except (OverflowError, TypeError, ValueError) as error:
        raise CormelError(f"A parameter is no value that Neo4j can take: {error}.") from None
    columns = list(result.keys())
    rows = [_as_json_value(dict(record)) for record in result]
    warnings = []
    for status in result.consume().gql_status_objects:
        if status.is_notification and status.raw_severity == "WARNING":
            line = statement.line + (status.position.line - 1 if status.position else 0)
            description = status.status_description.removeprefix("warn: ")
            warnings.append(f"Neo4j warns of line {line}: {description}")
    return QueryResult(columns, rows, warnings)


def _as_json_value(value: Any) -> Any:
    """Convert a value from the driver. Bytes become hex, and times become text."""
    if isinstance(value, graph.Path):
        steps = zip(value.relationships, value.nodes[1:], strict=True)
        return _as_json_value([value.start_node, *(element for step in steps for element in step)])
    if isinstance(value, graph.Relationship):
        return {"type": value.type} | _as_json_value(dict(value))
    if isinstance(value, graph.Node | dict):
        return {name: _as_json_value(item) for name, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, Duration):
        return [_as_json_value(item) for item in value]
    if isinstance(value, bytes | bytearray):
        return value.hex()
    return value if isinstance(value, str | int | float | None) else str(value)
