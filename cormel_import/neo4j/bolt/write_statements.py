"""What the statements that write rows to a running database have in common."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Result

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, START
from cormel_import.neo4j.bolt.cypher_text import quoted


def unwind(transaction: ManagedTransaction, rows: Sequence[Any], cypher: str) -> Result:
    """Run `cypher` with each of `rows` as `row`."""
    return transaction.run(f"UNWIND $rows AS row {cypher}", rows=rows)


def properties(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Each row of a plain frame, without its nulls."""
    names = frame.columns
    return [
        {n: v for n, v in zip(names, row, strict=True) if v is not None} for row in frame.rows()
    ]


def element_ids(transaction: ManagedTransaction, label: str, keys: pl.Series) -> dict[str, str]:
    """For each of the keys that a node has. An id holds for the transaction that it was read in."""
    cypher = f"MATCH (n:{quoted(label)} {{{KEY}: row}}) RETURN collect([row, elementId(n)])"
    return dict(unwind(transaction, keys.unique().sort().to_list(), cypher).value()[0])


def create_nodes(transaction: ManagedTransaction, label: str, nodes: pl.DataFrame) -> pl.Series:
    """One for each row of a plain frame. Return their element ids, in that order."""
    made = []
    if len(nodes):
        cypher = f"CREATE (n:{quoted(label)} {_row_as_map(nodes.columns)})"
        (made,) = _by_columns(transaction, nodes, f"{cypher} RETURN collect(elementId(n))").value()
    return pl.Series(made, dtype=pl.String)


def create_relationships(transaction: ManagedTransaction, kind: str, links: pl.DataFrame) -> None:
    """The ends are element ids, which spares each row two look-ups in an index."""
    names = links.drop(START, END).columns
    if len(links):
        _by_columns(
            transaction,
            links.select(*names, START, END),
            f"MATCH (a) WHERE elementId(a) = $c{len(names)}[row] "
            f"MATCH (b) WHERE elementId(b) = $c{len(names) + 1}[row] "
            f"CREATE (a)-[:{quoted(kind)} {_row_as_map(names)}]->(b)",
        ).consume()


def _by_columns(transaction: ManagedTransaction, frame: pl.DataFrame, cypher: str) -> Result:
    """Run `cypher` with each row's number as `row`, and the columns as `$c0`, `$c1` and so on.

    Both the driver and Neo4j are quicker with a few long lists than with a map for each row.
    """
    columns = {f"c{number}": column.to_list() for number, column in enumerate(frame)}
    # These have one plan, however the graph grows.
    rows = "CYPHER replan=skip UNWIND range(0, size($c0) - 1) AS row"
    return transaction.run(f"{rows} {cypher}", columns)


def _row_as_map(names: Sequence[str]) -> str:
    return "{" + ", ".join(f"{quoted(name)}: $c{n}[row]" for n, name in enumerate(names)) + "}"
