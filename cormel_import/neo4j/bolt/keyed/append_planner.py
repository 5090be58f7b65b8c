"""Plan an append, which adds what is missing and deletes nothing.

Stored nodes count as earlier rows of the input. Only those that the input names are read, and only
the relationships between those, so the time does not depend on the size of the database.
"""

from collections.abc import Mapping
from pathlib import Path

import polars as pl
from neo4j import Session

from cormel_import.engine.keyed.pipeline import PartReviewer
from cormel_import.engine.keyed.ranges import SpilledTable, read_in_step
from cormel_import.engine.spill import read_spill
from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.tables import ID, STORED_NODE
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.changes import Change
from cormel_import.neo4j.bolt.keyed.merge_clauses import are_equal
from cormel_import.neo4j.bolt.keyed.node_finder import NodeFinder
from cormel_import.neo4j.bolt.keyed.node_ids import (
    END_NODE_ID,
    NODE_ID,
    START_NODE_ID,
    STATE,
    NodeState,
)
from cormel_import.neo4j.bolt.keyed.planner import Planner, Tables
from cormel_import.neo4j.bolt.keyed.review import Reviewer
from cormel_import.neo4j.bolt.keyed.stored_relationships import pair_with_stored


class AppendPlanner(Planner):
    """Plans an append. With `all_new`, it adds a relationship even if an identical one exists."""

    def __init__(
        self,
        session: Session,
        runner: BatchRunner,
        schema: GraphSchema,
        scratch: Path,
        all_new: bool,
    ) -> None:
        super().__init__(session, runner, schema, scratch)
        self._all_new = all_new
        self._finder = NodeFinder(session, runner, schema, dict.fromkeys(schema.labels, "true"))
        self._reviewer = Reviewer(runner, self._finder, schema, compares_values=True)

    @property
    def review(self) -> PartReviewer | None:
        """Return the review if stored nodes can decide which rows are rejected."""
        is_needed = self.schema.can_reject_rows and self._finder.labels
        return self._reviewer.review if is_needed else None

    def conversions(self, label: str) -> Mapping[str, str]:
        """Return the Cypher that gives a label's new values the stored types."""
        return self._finder.conversions(label)

    def _match_nodes(self, nodes: Tables, reviewed: Tables) -> None:
        for paths in reviewed.values():
            for stored in map(read_spill, paths):
                known = stored[STORED_NODE].struct.unnest()
                self.node_ids.record(stored[ID], known[NODE_ID], known[STATE])
        if self.review:
            return
        for label in self._finder.labels:
            for rows in map(read_spill, nodes.get(label, ())):
                matches = self._reviewer.match_rows(label, rows)
                self.node_ids.record(
                    rows[ID][matches[ROW_NUMBER]], matches[NODE_ID], matches[STATE]
                )

    def _compare_nodes(self, label: str, nodes: pl.DataFrame, states: pl.Series) -> None:
        self.changes.add(Change.MERGE_NODES, label, nodes.filter(states == NodeState.DIFFERENT))

    def _may_be_stored(self, type_name: str) -> bool:
        is_merged = self.schema.types[type_name].merged
        return type_name in self._stored_type_counts and (is_merged or not self._all_new)

    def _compare_relationships(self, type_name: str, spills: list[SpilledTable]) -> None:
        definition = self.schema.types[type_name]
        for (rows,) in read_in_step(spills):
            change = Change.MERGE_RELATIONSHIPS
            if not definition.merged:
                change = Change.CREATE_RELATIONSHIPS
                stored = pair_with_stored(
                    self.runner, type_name, definition.dtypes, rows, are_equal
                )
                rows = rows.filter(stored.is_null())
            self.changes.add(change, type_name, rows.drop(START_NODE_ID, END_NODE_ID))
