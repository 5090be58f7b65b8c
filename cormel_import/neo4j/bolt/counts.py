"""Count a database's nodes and relationships, and check them against a manifest."""

from collections.abc import Iterable, Mapping

from neo4j import Session

from cormel_import.errors import CormelError
from cormel_import.graph.schema import NO_LABEL
from cormel_import.neo4j.bolt.cypher_text import quote_name


def check_counts(
    session: Session,
    nodes: dict[str, int],
    relationships: dict[str, int],
    further_labels: Mapping[str, int] = {},
) -> None:
    """Raise unless the database has exactly these counts, per label and type and in total.

    `further_labels` counts the nodes that have a label, but that `nodes` counts under another.
    """
    # One statement gets all counts, because a server that has just started is slow to plan each.
    (counts,) = session.run("CALL db.stats.retrieve('GRAPH COUNTS') YIELD data").value()
    by_label = {row.get("label"): row["count"] for row in counts["nodes"]}
    by_type = {
        row.get("relationshipType"): row["count"]
        for row in counts["relationships"]
        if not row.keys() & {"startLabel", "endLabel"}
    }
    compared = [
        (f"{label} nodes", by_label.get(label, 0), expected + further_labels.get(label, 0))
        for label, expected in nodes.items()
        if label != NO_LABEL
    ]
    compared += [(name, by_type.get(name, 0), expected) for name, expected in relationships.items()]
    compared += [
        ("nodes in all", by_label[None], sum(nodes.values())),
        ("relationships in all", by_type[None], sum(relationships.values())),
    ]
    mismatches = [
        f"{name}: {actual:,} in place of {expected:,}"
        for name, actual, expected in compared
        if actual != expected
    ]
    if mismatches:
        raise CormelError(
            f"The new database does not match its manifest ({'; '.join(mismatches)})."
        )


def count_graph(
    session: Session, labels: Iterable[str], types: Iterable[str]
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the counts by label and by type, without needing an administrator's rights."""

    def count(pattern: str) -> int:
        return int(session.run(f"MATCH {pattern} RETURN count(*)").value()[0])

    nodes = {label: count(f"(:{quote_name(label)})") for label in labels}
    return nodes, {name: count(f"()-[:{quote_name(name)}]->()") for name in types}
