"""Run a statement for each row of a frame, in transactions of bounded size."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl
from neo4j import ManagedTransaction

from cormel_import.neo4j.bolt.rows import RowParameters
from cormel_import.neo4j.bolt.write_lock import SessionFactory

# One batch is encoded, or waits for the disk, while the server works on others.
CONCURRENT_BATCHES = 3
# The column that `collect` gives the numbers of the rows in.
ROW_NUMBER = ":row number"


@dataclass(frozen=True)
class BatchRunner:
    """Sends batches of rows to a database. Each statement sees a row's number as `row`."""

    new_session: SessionFactory

    def collect(
        self, rows: RowParameters, cypher: str, columns: Mapping[str, tuple[str, Any]] = {}
    ) -> pl.DataFrame:
        """Run the statement, and return ROW_NUMBER and `columns` for each row that it leaves.

        A column is given as its Cypher, which must never be null, and its polars type. Batches run
        at the same time, so no two may change the same node.
        """
        columns = {ROW_NUMBER: ("row", pl.Int64), **columns}
        lists = ", ".join(f"collect({value})" for value, _ in columns.values())
        schema = {name: dtype for name, (_, dtype) in columns.items()}

        def run(batch: tuple[int, RowParameters]) -> pl.DataFrame:
            first_row, batch_rows = batch
            values, _ = self._run(batch_rows, f"{cypher} RETURN {lists}")
            frame = pl.DataFrame(dict(zip(schema, values[0], strict=True)), schema)
            return frame.with_columns(pl.col(ROW_NUMBER) + first_row)

        # After an error, `map` cancels the batches that have not started.
        with ThreadPoolExecutor(CONCURRENT_BATCHES) as executor:
            return pl.concat([pl.DataFrame(schema=schema), *executor.map(run, rows.batches())])

    def create_relationships(self, rows: RowParameters, cypher: str) -> int:
        """Run the statement, and return how many relationships it created.

        Batches run one at a time, because they lock the nodes at both ends and could deadlock.
        """
        return sum(self._run(batch, cypher)[1] for _, batch in rows.batches())

    def _run(self, rows: RowParameters, cypher: str) -> tuple[list[list[Any]], int]:
        """Run one transaction. Return its records, and the number of relationships created."""
        # Neo4j would warn of the function `id` in every batch.
        with self.new_session(notifications_min_severity="OFF") as session:
            # Reads go to the writer too, since another member of a cluster may lag behind it.
            return session.execute_write(partial(_run_statement, *rows.statement(cypher)))


def _run_statement(
    text: str, parameters: dict[str, Any], transaction: ManagedTransaction
) -> tuple[list[list[Any]], int]:
    result = transaction.run(text, parameters)
    return result.values(), result.consume().counters.relationships_created
