"""What a running database's labels are like: their keys, and the types of their properties."""

from collections.abc import Sequence

from neo4j import Session

from cormel_import.formats.columns import column_for
from cormel_import.graph.schema import StoredLabel
from cormel_import.neo4j.bolt.names import quoted

# So many of a label's nodes tell what types its properties have.
_SAMPLE = 1_000


def stored_labels(session: Session) -> dict[str, StoredLabel]:
    """Those that have nodes and a key. Of several keys, we cannot tell which is meant."""
    constraints = session.run(
        "SHOW CONSTRAINTS YIELD entityType, type, labelsOrTypes, properties "
        "WHERE entityType = 'NODE' AND (type ENDS WITH 'UNIQUENESS' OR type ENDS WITH 'KEY') "
        "RETURN labelsOrTypes[0], collect(properties)"
    ).values()
    found = {}
    for label, keys in constraints:
        if types := stored_types(session, label):
            texts = frozenset(column for column, own in types.items() if own == ["STRING"])
            found[label] = StoredLabel([*map(column_for, keys[0])] if len(keys) == 1 else [], texts)
    return found


def stored_types(session: Session, label: str) -> dict[str, list[str]]:
    """By column: the first word of each type, such as INTEGER."""
    cypher = (
        f"MATCH (x:{quoted(label)}) WITH x LIMIT {_SAMPLE} UNWIND keys(x) AS name "
        "RETURN name, collect(DISTINCT split(valueType(x[name]), ' ')[0])"
    )
    return {column_for(name): types for name, types in session.run(cypher).values()}


def stored_names(session: Session, wanted: Sequence[str]) -> list[str]:
    """The names of properties that are these, in any letter case, and in their order."""
    known = sorted(session.run("CALL db.propertyKeys()").value())
    return [name for own in wanted for name in known if name.lower() == own.lower()]
