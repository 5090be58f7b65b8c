"""Give a database the constraints and indexes of a graph's schema, and check what it holds."""

from neo4j import Session

from cormel_import.errors import CormelError
from cormel_import.graph.schema import KEY, GraphSchema
from cormel_import.neo4j.bolt.sessions import quoted

AWAIT_SECONDS = 7 * 24 * 3600


def create_indexes(session: Session, schema: GraphSchema) -> None:
    """Return when all are online. Those that exist are left as they are."""
    for label in schema.labels:
        session.run(
            f"CREATE CONSTRAINT {quoted(f'{label}_{KEY}')} IF NOT EXISTS "
            f"FOR (n:{quoted(label)}) REQUIRE n.{KEY} IS UNIQUE"
        ).consume()
    # Indexes that are created in one transaction are filled by one scan.
    with session.begin_transaction() as transaction:
        indexed = [(label, name) for label, own in schema.labels.items() for name in own.indexes]
        for label, name in indexed:
            transaction.run(
                f"CREATE RANGE INDEX {quoted(f'{label}_{name}')} IF NOT EXISTS "
                f"FOR (n:{quoted(label)}) ON (n.{quoted(name)})"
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
