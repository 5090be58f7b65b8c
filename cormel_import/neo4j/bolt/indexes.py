"""Give a database the constraints and indexes of a graph's schema, and check what it holds."""

import re
from collections.abc import Iterable

from neo4j import Session

from cormel_import.errors import CormelError
from cormel_import.formats.columns import name_of
from cormel_import.graph.schema import GraphSchema
from cormel_import.neo4j.bolt.names import quoted

AWAIT_SECONDS = 7 * 24 * 3600


def create_indexes(session: Session, schema: GraphSchema) -> None:
    """Return when all are online. Those that exist are left as they are."""
    for label, own in schema.labels.items():
        session.run(
            f"CREATE CONSTRAINT {_index_name(label, own.key)} IF NOT EXISTS "
            f"FOR (n:{quoted(label)}) REQUIRE ({_properties(own.key)}) IS UNIQUE"
        ).consume()
    # Indexes that are created in one transaction are filled by one scan.
    with session.begin_transaction() as transaction:
        indexed = [(label, name) for label, own in schema.labels.items() for name in own.indexes]
        for label, name in indexed:
            transaction.run(
                f"CREATE RANGE INDEX {_index_name(label, [name])} IF NOT EXISTS "
                f"FOR (n:{quoted(label)}) ON ({_properties([name])})"
            )
    session.run("CALL db.awaitIndexes($seconds)", seconds=AWAIT_SECONDS).consume()


def check_counts(session: Session, nodes: dict[str, int], relationships: dict[str, int]) -> None:
    """Raise unless the database has exactly these numbers, per label and type and in all."""
    expected = [(f"{label} nodes", f"(x:{quoted(label)})", n) for label, n in nodes.items()]
    expected += [(kind, f"()-[x:{quoted(kind)}]->()", n) for kind, n in relationships.items()]
    expected += [
        ("nodes in all", "(x)", sum(nodes.values())),
        ("relationships in all", "()-[x]->()", sum(relationships.values())),
    ]
    wrong = []
    for name, pattern, count in expected:
        (found,) = session.run(f"MATCH {pattern} RETURN count(x)").value()
        if found != count:
            wrong.append(f"{name}: {found:,} in place of {count:,}")
    if wrong:
        raise CormelError(f"The new database does not match its manifest ({'; '.join(wrong)}).")


def _properties(columns: Iterable[str]) -> str:
    return ", ".join(f"n.{quoted(name_of(column))}" for column in columns)


def _index_name(label: str, columns: Iterable[str]) -> str:
    """Nothing, and so left to Neo4j, where two indexes could have the same name."""
    name = " ".join([label, *columns])
    return quoted(name.replace(" ", "_")) if re.fullmatch(r"[A-Za-z0-9]+ \w+", name) else ""
