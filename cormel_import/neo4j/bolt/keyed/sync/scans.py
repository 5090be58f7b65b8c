"""Read the ids of all nodes of a label, or relationships of a type, with their keys or ends.

A statement collects a long list for each column, which is many times as fast as a record for each
element. A large label or type is read in *pages* of consecutive ids, to bound the memory.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl
from neo4j import Session

from cormel_import.graph.schema import Label, RelationshipType
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.batch_runner import BatchRunner
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID
from cormel_import.neo4j.bolt.keyed.conditions import is_in_other_scope, is_in_scope
from cormel_import.neo4j.bolt.keyed.node_ids import END_NODE_ID, NODE_ID, START_NODE_ID
from cormel_import.neo4j.bolt.keyed.stored_values import decode_texts, text_columns
from cormel_import.neo4j.bolt.rows import RowParameters

# Whether a node is in its label's scope. If not, it has no mark of any scope.
IN_SCOPE = ":in scope"

# Up to this many elements are read by one statement.
MAX_UNPAGED = 50_000
IDS_PER_PAGE = 1_024
_PAGES_PER_TRANSACTION = 16
_PAGES_PER_FRAME = 512


@dataclass(frozen=True)
class Scanner:
    """Reads whole labels and types, less what is marked as another scope's."""

    session: Session
    runner: BatchRunner

    def nodes(self, name: str, label: Label, count: int) -> Iterator[pl.DataFrame]:
        """Yield NODE_ID, IN_SCOPE and the key, as text, of a label that has `count` nodes."""
        key = list(label.key)
        columns = {NODE_ID: ("id(x)", pl.Int64), IN_SCOPE: (is_in_scope(label.scope), pl.Boolean)}
        condition = f"NOT {is_in_other_scope(label.scope)}"
        pattern = f"(x:{quote_name(name)})"
        for rows in self._scan(pattern, condition, count, columns | text_columns(key)):
            yield rows.with_columns(decode_texts(rows.select(key)))

    def relationships(
        self, name: str, definition: RelationshipType, count: int
    ) -> Iterator[pl.DataFrame]:
        """Yield the ids, and those of the ends, of a type that has `count` relationships."""
        columns = {
            RELATIONSHIP_ID: ("id(x)", pl.Int64),
            START_NODE_ID: ("id(a)", pl.Int64),
            END_NODE_ID: ("id(b)", pl.Int64),
        }
        condition = f"NOT {is_in_other_scope(definition.scope)}"
        return self._scan(f"(a)-[x:{quote_name(name)}]->(b)", condition, count, columns)

    def _scan(
        self, pattern: str, condition: str, count: int, columns: Mapping[str, tuple[str, Any]]
    ) -> Iterator[pl.DataFrame]:
        """Yield at least one frame, whose columns are given as `BatchRunner.collect` takes them."""
        pages = [] if count <= MAX_UNPAGED else self._list_pages(pattern)
        if not pages:
            one_row = RowParameters(pl.DataFrame({"c0": [0]}), {})
            yield self.runner.read(one_row, f"MATCH {pattern} WHERE {condition}", columns)
        first_id = f"$c0[row] * {IDS_PER_PAGE}"
        cypher = (
            f"UNWIND range({first_id}, {first_id} + {IDS_PER_PAGE - 1}) AS number "
            f"MATCH {pattern} WHERE id(x) = number AND {condition}"
        )
        for start in range(0, len(pages), _PAGES_PER_FRAME):
            frame = pl.DataFrame({"c0": pages[start : start + _PAGES_PER_FRAME]})
            rows = RowParameters(frame, {}, max_rows=_PAGES_PER_TRANSACTION)
            yield self.runner.read(rows, cypher, columns)

    def _list_pages(self, pattern: str) -> list[int]:
        """Return the numbers of the pages that have an element."""
        distinct = f"WITH DISTINCT id(x) / {IDS_PER_PAGE} AS page"
        (pages,) = self.session.run(
            f"CYPHER 5 MATCH {pattern} {distinct} RETURN collect(page)"
        ).value()
        return sorted(pages)
