"""Read a database's indexes and constraints of every kind, and create them in another."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from neo4j import Query, Session
from neo4j.exceptions import Neo4jError

from cormel_import.neo4j.bolt.indexes import (
    Index,
    await_index,
    default_name,
    drop_index,
    explain_permanent_failure,
)
from cormel_import.neo4j.bolt.load_record import is_record_index

_COLUMNS = "YIELD name, type, entityType, labelsOrTypes, properties, createStatement"
_CONSTRAINTS = f"SHOW CONSTRAINTS {_COLUMNS}"
# Every database has its two lookup indexes, and a constraint brings its own index along.
_INDEXES = (
    f"SHOW INDEXES {_COLUMNS}, owningConstraint WHERE type <> 'LOOKUP' AND owningConstraint IS NULL"
)


@dataclass(frozen=True)
class IndexDefinition:
    """Represents an index or a constraint, with the Cypher that creates it.

    `target` is the label and the properties of a range index or a uniqueness constraint on nodes.
    It is empty for every other kind.
    """

    name: str
    statement: str
    is_constraint: bool
    target: list[str]

    def is_among(self, indexes: Sequence[Index]) -> bool:
        """Return True if this is one of a load's `indexes`, under the name that a load gives it."""
        named_by_neo4j = re.fullmatch(r"(index|constraint)_[0-9a-f]+", self.name)
        return any(
            self.target == [index.label, *index.properties]
            and (index.unique or not self.is_constraint)
            and (self.name == default_name(index) if default_name(index) else named_by_neo4j)
            for index in indexes
        )


def read_definitions(session: Session) -> list[IndexDefinition]:
    """Return the database's constraints, and then its indexes, without the load record's."""
    definitions = []
    for cypher in (_CONSTRAINTS, _INDEXES):
        for row in session.run(cypher).data():
            if is_record_index(row["name"]):
                continue
            target = []
            if row["entityType"] == "NODE" and row["type"].endswith(("RANGE", "UNIQUENESS")):
                target = [*row["labelsOrTypes"], *row["properties"]]
            is_constraint = cypher == _CONSTRAINTS
            definitions.append(
                IndexDefinition(row["name"], row["createStatement"], is_constraint, target)
            )
    return definitions


def create_definitions(session: Session, definitions: Sequence[IndexDefinition]) -> dict[str, str]:
    """Create the definitions and wait until they are online. Return why any failed, by name."""
    failures = {}
    for definition in definitions:
        if reason := _create(session, definition.statement):
            failures[definition.name] = explain_permanent_failure(definition.name, reason)
    for definition in definitions:
        if definition.is_constraint or definition.name in failures:
            continue
        if reason := await_index(session, definition.name):
            drop_index(session, definition.name)
            failures[definition.name] = explain_permanent_failure(definition.name, reason)
    return failures


def _create(session: Session, statement: str) -> str | None:
    """Run the statement, or return why Neo4j refuses it."""
    try:
        # The user's query timeout must not apply to building an index.
        session.run(Query(statement, timeout=0)).consume()
    except Neo4jError as error:
        if error.is_retryable():
            raise
        # A vector index lists all the settings of its version, which another may not have.
        if unknown_setting := re.search(
            r"'([\w.]+)' is an unrecognized setting", str(error.message)
        ):
            setting = rf"`{re.escape(unknown_setting[1])}`: [^,}}]+"
            shortened = re.sub(rf"{setting},|,{setting}", "", statement)
            if shortened != statement:
                return _create(session, shortened)
        return str(error.message)
    return None
