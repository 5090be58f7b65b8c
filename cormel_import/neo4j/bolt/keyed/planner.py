"""Plan the changes that bring a built graph into a running database. Nothing here writes.

The plan has the same steps for an append and a sync. They differ in how they find what is stored,
and in what they do about a stored node or relationship that differs from the input.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
from neo4j import Session

from cormel_import.engine.keyed.pipeline import PartReviewer
from cormel_import.engine.keyed.ranges import SpilledTable, spill_table
from cormel_import.engine.spill import SpilledPart, hash_pairs, read_spill, spilled_columns
from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.tables import END, END_KEY, ID, START, START_KEY, STORED_NODE
from cormel_import.neo4j.bolt.keyed.batch_runner import BatchRunner
from cormel_import.neo4j.bolt.keyed.changes import Change, ChangeSet
from cormel_import.neo4j.bolt.keyed.node_ids import (
    END_NODE_ID,
    NODE_ID,
    START_NODE_ID,
    STATE,
    NodeIds,
    NodeState,
)
from cormel_import.neo4j.bolt.stored_schema import count_each
from cormel_import.progress import Progress

# The spill files of a graph's tables, by label or by type.
Tables = Mapping[str, list[Path]]


class Planner(ABC):
    """Compares a graph with the database, and fills `changes` and `node_ids`."""

    def __init__(
        self, session: Session, runner: BatchRunner, schema: GraphSchema, scratch: Path
    ) -> None:
        self.session = session
        self.runner = runner
        self.schema = schema
        self.changes = ChangeSet(scratch / "changes")
        self.node_ids = NodeIds(scratch / "node-ids")
        # The number of the input's nodes and relationships, by label and by type.
        self.node_rows: dict[str, int] = dict.fromkeys(schema.labels, 0)
        self.relationship_rows: dict[str, int] = dict.fromkeys(schema.types, 0)
        # The types that have a row with an end whose state is OUT_OF_SCOPE.
        self.types_leaving_scope: set[str] = set()
        self._scratch = scratch
        self._spill_count = 0
        self._stored_type_counts = count_each(session, schema.types, is_label=False)

    @property
    @abstractmethod
    def review(self) -> PartReviewer | None:
        """Return what shows the engine the stored nodes, if they can change the graph it builds."""

    @abstractmethod
    def conversions(self, label: str) -> Mapping[str, str]:
        """Return, by column, the Cypher that converts a label's values before they are written."""

    def plan(self, parts: list[SpilledPart], progress: Progress) -> None:
        """Compare all the nodes, and then all the relationships."""
        nodes: dict[str, list[Path]] = defaultdict(list)
        reviewed: dict[str, list[Path]] = defaultdict(list)
        relationships: dict[str, list[Path]] = defaultdict(list)
        for part in parts:
            for label, path in part.nodes.items():
                (reviewed if STORED_NODE in spilled_columns(path) else nodes)[label].append(path)
            for type_name, path in part.relationships.items():
                relationships[type_name].append(path)
        with progress.stage("compare nodes", sum(map(len, nodes.values()))):
            self._match_nodes(nodes, reviewed)
            for label, paths in nodes.items():
                for path in paths:
                    self._plan_nodes(label, read_spill(path))
                    progress.advance()
        with progress.stage("compare relationships", len(self.schema.types)):
            for type_name in self.schema.types:
                spills = list(self._spill_between_stored(type_name, relationships[type_name]))
                if type_name in self._stored_type_counts:
                    self._compare_relationships(type_name, spills)
                progress.advance()

    @abstractmethod
    def _match_nodes(self, nodes: Tables, reviewed: Tables) -> None:
        """Record in `node_ids` each of the graph's nodes that is stored.

        `reviewed` has those that the review found, as ID and STORED_NODE.
        """

    @abstractmethod
    def _compare_nodes(self, label: str, nodes: pl.DataFrame, states: pl.Series) -> None:
        """Plan the changes to some stored nodes, which have NODE_ID in place of ID."""

    @abstractmethod
    def _may_be_stored(self, type_name: str) -> bool:
        """Return False if a type's rows are all new, whatever their ends."""

    @abstractmethod
    def _compare_relationships(self, type_name: str, spills: list[SpilledTable]) -> None:
        """Plan the changes to a stored type. `spills` has the rows whose ends are both stored."""

    def _new_spill_path(self) -> Path:
        self._spill_count += 1
        return self._scratch / f"compared-{self._spill_count}"

    def _spill_by_ends(self, rows: pl.DataFrame) -> SpilledTable:
        """Spill relationships, so that all between the same two stored nodes are in one range."""
        hashes = hash_pairs(rows[START_NODE_ID].to_numpy(), rows[END_NODE_ID].to_numpy())
        return spill_table(rows, self._new_spill_path(), hashes)

    def _plan_nodes(self, label: str, nodes: pl.DataFrame) -> None:
        self.node_rows[label] += len(nodes)
        known = self.node_ids.look_up(nodes[ID])
        is_new = known[STATE] == NodeState.UNKNOWN
        self.changes.add(Change.CREATE_NODES, label, nodes.filter(is_new))
        if not is_new.all():
            stored = nodes.with_columns(known[NODE_ID]).drop(ID).filter(~is_new)
            self._compare_nodes(label, stored, known[STATE].filter(~is_new))

    def _spill_between_stored(self, type_name: str, paths: list[Path]) -> Iterator[SpilledTable]:
        """Plan the relationships that must be new, and spill the others for a comparison."""
        for path in paths:
            rows = read_spill(path).drop(pl.selectors.starts_with(START_KEY, END_KEY))
            self.relationship_rows[type_name] += len(rows)
            starts = self.node_ids.look_up(rows[START])
            ends = self.node_ids.look_up(rows[END])
            if NodeState.OUT_OF_SCOPE in pl.concat([starts[STATE], ends[STATE]]):
                self.types_leaving_scope.add(type_name)
            if not self._may_be_stored(type_name):
                self.changes.add(Change.CREATE_RELATIONSHIPS, type_name, rows)
                continue
            is_new = (starts[STATE] == NodeState.UNKNOWN) | (ends[STATE] == NodeState.UNKNOWN)
            self.changes.add(Change.CREATE_RELATIONSHIPS, type_name, rows.filter(is_new))
            if not is_new.all():
                ids = starts[NODE_ID].alias(START_NODE_ID), ends[NODE_ID].alias(END_NODE_ID)
                yield self._spill_by_ends(rows.with_columns(ids).filter(~is_new))
