"""Run a statement for each row of a frame, in several transactions at a time."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import polars as pl
from neo4j.exceptions import DriverError, Neo4jError

from cormel_import.neo4j.bolt.rows import AnyTransaction, RowParameters
from cormel_import.neo4j.bolt.write_lock import SessionFactory

# One batch is encoded, or waits for the disk, while the server works on others.
CONCURRENT_BATCHES = 3
# The column in which `collect` gives the numbers of the rows.
ROW_NUMBER = ":row number"

# Turns the lists that a statement returned into a frame.
ListDecoder = Callable[[list[list[Any]]], pl.DataFrame]


class _Outcome(NamedTuple):
    """Holds what a batch's statement returned, and what it created."""

    frame: pl.DataFrame
    relationships_created: int


@dataclass(frozen=True)
class BatchRunner:
    """Sends rows to a database in batches. No batch may depend on the order in which they run.

    Reads take write transactions too, since the other members of a cluster may lag behind.
    """

    new_session: SessionFactory

    def collect(
        self, rows: RowParameters, cypher: str, columns: Mapping[str, tuple[str, Any]] = {}
    ) -> pl.DataFrame:
        """Run the statement, and return ROW_NUMBER and `columns` for each row that it leaves.

        A column is given as its Cypher, which must never be null, and its polars type.
        """
        return self.read(rows, cypher, {ROW_NUMBER: ("$first + row", pl.Int64), **columns})

    def read(
        self, rows: RowParameters, cypher: str, columns: Mapping[str, tuple[str, Any]]
    ) -> pl.DataFrame:
        """Do as `collect` does, but return no ROW_NUMBER."""
        lists = ", ".join(f"collect({value})" for value, _ in columns.values())
        schema = pl.Schema({name: dtype for name, (_, dtype) in columns.items()})
        decode = partial(pl.DataFrame, schema=schema, orient="col")
        frames = self.read_lists(rows, f"{cypher} RETURN {lists}", decode)
        return pl.concat([schema.to_frame(), *frames])

    def read_lists(
        self, rows: RowParameters, cypher: str, decode: ListDecoder
    ) -> list[pl.DataFrame]:
        """Run a statement that returns one record of lists, and decode that of each batch."""
        return [outcome.frame for outcome in self._run_all(rows, cypher, decode)]

    def write(self, rows: RowParameters, cypher: str) -> int:
        """Run the statement, and return how many relationships it created."""
        outcomes = self._run_all(rows, cypher, None)
        return sum(outcome.relationships_created for outcome in outcomes)

    def _run_all(
        self, rows: RowParameters, cypher: str, decode: ListDecoder | None
    ) -> list[_Outcome]:
        """Run every batch, and return their outcomes in order.

        Batches that touch the same nodes can deadlock, and might do so again at each retry. So a
        batch has only one attempt beside others, and is then retried alone.
        """
        batches = [partial(_run_batch, batch, cypher, decode) for batch in rows.batches()]
        # After an error, `map` cancels the batches that have not started.
        with ThreadPoolExecutor(CONCURRENT_BATCHES) as executor:
            attempts = list(executor.map(self._attempt, batches))
        with self.new_session() as session:
            return [
                outcome or session.execute_write(batch)
                for batch, outcome in zip(batches, attempts, strict=True)
            ]

    def _attempt(self, batch: partial[_Outcome]) -> _Outcome | None:
        """Run a batch once. Return None if it was rolled back for a reason that may pass."""
        try:
            with self.new_session() as session, session.begin_transaction() as transaction:
                return batch(transaction)
        except (Neo4jError, DriverError) as error:
            if not error.is_retryable():
                raise
            return None


def _run_batch(
    rows: RowParameters, cypher: str, decode: ListDecoder | None, transaction: AnyTransaction
) -> _Outcome:
    result = rows.run(transaction, cypher)
    frame = decode(list(result.single(strict=True))) if decode else pl.DataFrame()
    return _Outcome(frame, result.consume().counters.relationships_created)
