"""Describe a database folder, and the results of the commands that work on one."""

from dataclasses import dataclass
from typing import Any

# A row of a query, by column name. Its values are whatever the user's Cypher returns.
QueryRow = dict[str, Any]


@dataclass(frozen=True)
class StoreStatus:
    """Represents an earlier database that a folder keeps, and that `db_rollback` can bring back."""

    number: int
    # When it was loaded, in UTC.
    loaded: str
    bytes: int
    # True if nobody has written to it since it was loaded. Only then may a load delete it.
    as_loaded: bool


@dataclass(frozen=True)
class LeftOutIndex:
    """Names an index or a constraint that a load could not build, with the Cypher to create it."""

    name: str
    statement: str
    reason: str


@dataclass(frozen=True)
class ServerStatus:
    """Holds the state of a database folder and of its server."""

    db: str
    running: bool
    # The two addresses are None while the server is stopped.
    uri: str | None
    browser: str | None
    user: str
    password_file: str
    neo4j_version: str
    # False from when a first load can be queried until its indexes are online.
    indexes_ready: bool
    can_roll_back: bool
    # The number of the current store.
    store: int
    # The earlier stores, with the one that was replaced last in front.
    kept: list[StoreStatus]
    left_out: list[LeftOutIndex]


@dataclass(frozen=True)
class DumpResult:
    """Holds the result of `db_dump`. The file opens in `neo4j_version` or later."""

    out: str
    bytes: int
    neo4j_version: str


@dataclass(frozen=True)
class QueryResult:
    """Holds the rows of one Cypher statement."""

    columns: list[str]
    rows: list[QueryRow]
    # Neo4j's warnings, such as for a property that no node has.
    warnings: list[str]
