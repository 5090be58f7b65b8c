"""Refresh the TPC-H graph as a hand-written script does: a batched MERGE of every row.

    python scripts/targets/merge_script.py PARQUET_FOLDER DATABASE_FOLDER

Unlike a sync, it deletes nothing.
"""

import sys
from pathlib import Path

import polars as pl

from cormel_import.neo4j.bolt.sessions import connect

sys.path.append(str(Path(__file__).parents[1]))
from table_rivals import LINKS, NODES, table

BATCH_ROWS = 10_000


def merge_every_row(folder, session):
    def send(rows, cypher):
        for batch in rows.iter_slices(BATCH_ROWS):
            maps = batch.to_dicts()
            session.execute_write(_run, f"UNWIND $rows AS row {cypher}", maps)

    tables = {
        label: table(folder, label).cast({pl.Decimal: pl.Float64}).collect() for label in NODES
    }
    for label, (_, key) in NODES.items():
        send(tables[label], f"MERGE (n:{_pattern(label, key)}) SET n += row")
    for kind, (start, column, end) in LINKS.items():
        key = NODES[start][1]
        ends = f"MATCH (a:{_pattern(start, key)}) MATCH (b:{_pattern(end, [column])})"
        send(tables[start].select(*{*key, column}), f"{ends} MERGE (a)-[:{kind}]->(b)")


def _pattern(label, columns):
    """Return the label with its key, whose values are these columns of a row."""
    pairs = (f"{name}: row.{column}" for name, column in zip(NODES[label][1], columns, strict=True))
    return f"`{label}` {{{', '.join(pairs)}}}"


def _run(transaction, cypher, rows):
    transaction.run(cypher, rows=rows).consume()


if __name__ == "__main__":
    with connect(sys.argv[2], None) as session:
        merge_every_row(Path(sys.argv[1]), session)
