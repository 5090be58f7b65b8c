"""Write frames to a running database, for sources that have their own append logic.

Frames must be normalized (see `graph.tables.normalize_values`).
"""

from collections.abc import Sequence
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Result

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, START
from cormel_import.neo4j.bolt.cypher_text import quote_name


def unwind(transaction: ManagedTransaction, rows: Sequence[Any], cypher: str) -> Result:
    """Run `cypher` with each of `rows` as `row`."""
    return transaction.run(f"UNWIND $rows AS row {cypher}", rows=rows)


def property_maps(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Return each row as a dict of properties, without its nulls."""
    names = frame.columns
    return [
        {name: value for name, value in zip(names, row, strict=True) if value is not None}
        for row in frame.rows()
    ]


def element_ids(transaction: ManagedTransaction, label: str, keys: pl.Series) -> dict[str, str]:
    """Return the element id of each key that a node has. Ids are valid within the transaction."""
    cypher = f"MATCH (n:{quote_name(label)} {{{KEY}: row}}) RETURN collect([row, elementId(n)])"
    return dict(unwind(transaction, keys.unique().sort().to_list(), cypher).value()[0])


def create_nodes(transaction: ManagedTransaction, label: str, nodes: pl.DataFrame) -> pl.Series:
    """Create a node for each row, and return their element ids in that order."""
    ids = []
    if len(nodes):
        cypher = f"CREATE (n:{quote_name(label)} {_row_as_map(nodes.columns)})"
        (ids,) = _run_by_columns(
            transaction, nodes, f"{cypher} RETURN collect(elementId(n))"
        ).value()
    return pl.Series(ids, dtype=pl.String)


def create_relationships(
    transaction: ManagedTransaction, type_name: str, rows: pl.DataFrame
) -> None:
    """Create relationships whose ends are element ids, which saves two index lookups per row."""
    names = rows.drop(START, END).columns
    if len(rows):
        _run_by_columns(
            transaction,
            rows.select(*names, START, END),
            f"MATCH (a) WHERE elementId(a) = $c{len(names)}[row] "
            f"MATCH (b) WHERE elementId(b) = $c{len(names) + 1}[row] "
            f"CREATE (a)-[:{quote_name(type_name)} {_row_as_map(names)}]->(b)",
        ).consume()


def _run_by_columns(transaction: ManagedTransaction, frame: pl.DataFrame, cypher: str) -> Result:
    """Run `cypher` with each row's number as `row`, and the columns as `$c0`, `$c1` and so on.

    Both the driver and Neo4j are quicker with a few long lists than with a map for each row.
    """
    columns = {f"c{number}": column.to_list() for number, column in enumerate(frame)}
    # The best plan does not change as the graph grows, so replanning would waste time.
    rows = "CYPHER replan=skip UNWIND range(0, size($c0) - 1) AS row"
    return transaction.run(f"{rows} {cypher}", columns)


def _row_as_map(names: Sequence[str]) -> str:
    """Return a Cypher map of the current row's values in the first columns."""
    return "{" + ", ".join(f"{quote_name(name)}: $c{i}[row]" for i, name in enumerate(names)) + "}"
