"""Find and check the numbers of a database's nodes and relationships."""

from collections.abc import Iterable

from neo4j import Session

from cormel_import.errors import CormelError
from cormel_import.neo4j.bolt.cypher_text import quoted


def check_counts(session: Session, nodes: dict[str, int], relationships: dict[str, int]) -> None:
    """Raise unless the database has exactly these numbers, per label and type and in all."""
    # All in one statement: a server that has just started takes long over each.
    (counts,) = session.run("CALL db.stats.retrieve('GRAPH COUNTS') YIELD data").value()
    by_label = {row.get("label"): row["count"] for row in counts["nodes"]}
    by_type = {
        row.get("relationshipType"): row["count"]
        for row in counts["relationships"]
        if not row.keys() & {"startLabel", "endLabel"}
    }
    compared = [(f"{label} nodes", by_label.get(label, 0), n) for label, n in nodes.items()]
    compared += [(kind, by_type.get(kind, 0), n) for kind, n in relationships.items()]
    compared += [
        ("nodes in all", by_label[None], sum(nodes.values())),
        ("relationships in all", by_type[None], sum(relationships.values())),
    ]
    wrong = [f"{name}: {found:,} in place of {n:,}" for name, found, n in compared if found != n]
    if wrong:
        raise CormelError(f"The new database does not match its manifest ({'; '.join(wrong)}).")


def graph_counts(
    session: Session, labels: Iterable[str], types: Iterable[str]
) -> tuple[dict[str, int], dict[str, int]]:
    """In a way that needs no administrator's rights."""

    def count(pattern: str) -> int:
        return int(session.run(f"MATCH {pattern} RETURN count(*)").value()[0])

    nodes = {label: count(f"(:{quoted(label)})") for label in labels}
    return nodes, {kind: count(f"()-[:{quoted(kind)}]->()") for kind in types}
