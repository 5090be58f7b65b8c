"""Writes to a running database. Every lookup is an index seek, so none grows with the graph."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Result, Session

from cormel_import.graph.schema import KEY, Ends, GraphSchema, Property, Repeats
from cormel_import.graph.tables import END, END_KEY, ID, START, START_KEY, GraphPart
from cormel_import.neo4j.bolt.sessions import quoted

ROWS_PER_TRANSACTION = 10_000


def unwind(transaction: ManagedTransaction, rows: Sequence[Any], cypher: str) -> Result:
    """Run `cypher` with each of `rows` as `row`."""
    return transaction.run(f"UNWIND $rows AS row {cypher}", rows=rows)


def properties(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Each row of a plain frame, without its nulls."""
    names = frame.columns
    return [
        {n: v for n, v in zip(names, row, strict=True) if v is not None} for row in frame.rows()
    ]


def match_ends(ends: Ends) -> str:
    """Binds `a` and `b` to the nodes whose keys are `row[0]` and `row[1]`."""
    start = f"MATCH (a:{quoted(ends.start)} {{{KEY}: row[0]}})"
    return f"{start} MATCH (b:{quoted(ends.end)} {{{KEY}: row[1]}})"


def merge_nodes(
    transaction: ManagedTransaction, label: str, nodes: pl.DataFrame, rules: Mapping[str, Property]
) -> int:
    """Count the new ones. `rules` say what happens to the properties of the others."""
    merge = f"MERGE (x:{quoted(label)} {{{KEY}: row.{KEY}}})"
    cypher = f"{merge} {_set(nodes.drop(KEY).columns, 'row', rules)}"
    return unwind(transaction, properties(nodes), cypher).consume().counters.nodes_created


def merge_relationships(
    transaction: ManagedTransaction, ends: Ends, rows: pl.DataFrame, rules: Mapping[str, Property]
) -> int:
    """One per pair of keys. Count the new ones."""
    values = rows.drop(START_KEY, END_KEY)
    merge = f"{match_ends(ends)} MERGE (a)-[x:{quoted(ends.type)}]->(b)"
    own = properties(values) if values.width else [{}] * len(rows)
    listed = list(zip(rows[START_KEY], rows[END_KEY], own, strict=True))
    result = unwind(transaction, listed, f"{merge} {_set(values.columns, 'row[2]', rules)}")
    return result.consume().counters.relationships_created


def add_part(session: Session, schema: GraphSchema, part: GraphPart) -> Counter[str]:
    """Add a part whose relationships have their ends' keys; count what is new.

    Adding it again changes nothing.
    """
    added: Counter[str] = Counter()
    for label, nodes in part.nodes.items():
        rules = schema.labels[label].properties
        for rows in nodes.drop(ID).iter_slices(ROWS_PER_TRANSACTION):
            added[label] += session.execute_write(merge_nodes, label, rows, rules)
    for kind, relationships in part.relationships.items():
        rules = schema.types[kind].properties
        assert part.ends
        for rows in relationships.drop(START, END).iter_slices(ROWS_PER_TRANSACTION):
            added[kind] += session.execute_write(merge_relationships, part.ends, rows, rules)
    return added


def _set(names: list[str], given: str, rules: Mapping[str, Property]) -> str:
    """What is stored came first. We cannot know how common it was, so there the new value wins."""
    settings = []
    for name in names:
        stored, new = f"x.{quoted(name)}", f"{given}.{quoted(name)}"
        stays = name not in rules or rules[name].repeats == Repeats.FIRST
        values = f"{stored}, {new}" if stays else f"{new}, {stored}"
        settings.append(f"{stored} = coalesce({values})")
    return f"ON CREATE SET x += {given} ON MATCH SET {', '.join(settings)}" if settings else ""
