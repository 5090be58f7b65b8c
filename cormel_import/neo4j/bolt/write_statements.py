"""Write frames to a running database, for sources that have their own append logic.

Frames must be normalized (see `graph.tables.normalize_values`).
"""

from collections.abc import Sequence
from typing import Any

import polars as pl
from neo4j import Result

from cormel_import.graph.schema import KEY
from cormel_import.graph.tables import END, START
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.merge_clauses import property_map
from cormel_import.neo4j.bolt.rows import (
    AnyTransaction,
    RowParameters,
    match_ends,
    run_and_release,
    statement_prefix,
)


def unwind(
    transaction: AnyTransaction, rows: Sequence[Any], cypher: str, keep_plan: bool = False
) -> Result:
    """Run `cypher` with each of `rows` as `row`."""
    text = f"{statement_prefix(keep_plan)} UNWIND $rows AS row {cypher}"
    return run_and_release(transaction, text, {"rows": list(rows)})


def property_maps(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Return each row as a dict of properties, without its nulls."""
    names = frame.columns
    return [
        {name: value for name, value in zip(names, row, strict=True) if value is not None}
        for row in frame.rows()
    ]


def node_ids(transaction: AnyTransaction, label: str, keys: pl.Series) -> dict[str, int]:
    """Return the id of each key that a node has. Ids are valid within the transaction."""
    if keys.is_empty():
        return {}
    rows = RowParameters.from_frame(keys.unique().sort().to_frame(KEY))
    cypher = (
        f"MATCH (n:{quote_name(label)} {property_map(rows.expressions)}) "
        f"USING INDEX n:{quote_name(label)}({KEY}) RETURN collect([{rows.expressions[KEY]}, id(n)])"
    )
    return dict(rows.run(transaction, cypher, keep_plan=True).value()[0])


def create_nodes(transaction: AnyTransaction, label: str, nodes: pl.DataFrame) -> pl.Series:
    """Create a node for each row, and return their ids in that order."""
    ids = []
    if len(nodes):
        rows = RowParameters.from_frame(nodes)
        properties = property_map(rows.expressions)
        cypher = f"CREATE (n:{quote_name(label)} {properties}) RETURN collect(id(n))"
        (ids,) = rows.run(transaction, cypher, keep_plan=True).value()
    return pl.Series(ids, dtype=pl.Int64)


def create_relationships(transaction: AnyTransaction, type_name: str, frame: pl.DataFrame) -> None:
    """Create relationships whose ends are node ids, which saves two index lookups per row."""
    if len(frame):
        rows = RowParameters.from_frame(frame)
        cypher = relationship_creation(type_name, rows)
        rows.run(transaction, cypher, keep_plan=True).consume()


def relationship_creation(type_name: str, rows: RowParameters) -> str:
    """Return the Cypher that creates a relationship for each row."""
    values = {name: value for name, value in rows.expressions.items() if name not in (START, END)}
    return f"{match_ends(rows)} CREATE (a)-[:{quote_name(type_name)} {property_map(values)}]->(b)"
