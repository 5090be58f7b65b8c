"""What the statements that write rows to a running database have in common."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Result

from cormel_import.graph.schema import KEY, Ends
from cormel_import.neo4j.bolt.names import quoted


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
