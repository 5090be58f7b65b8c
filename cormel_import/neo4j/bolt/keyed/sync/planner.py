"""Pair everything that a source owns in the database with the source's graph, in bulk.

The stored keys and ends are read whole, and joined with the graph's in ranges of hashes, so memory
stays bounded. Where the hashes of a pair's values leave doubt, the server compares the values.

In this package, the *source* is a whole mapping, and *the graph* is what today's rows make. What
the database has is called *stored*.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import polars as pl
from neo4j import Session

from cormel_import.engine.keyed.ownership import Ownership
from cormel_import.engine.keyed.pipeline import PartReviewer
from cormel_import.engine.keyed.ranges import SpilledTable, read_in_step
from cormel_import.engine.spill import SpilledPart, read_spill
from cormel_import.errors import CormelError
from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.tables import ID, STORED_NODE
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.batch_runner import BatchRunner
from cormel_import.neo4j.bolt.keyed.changes import Change
from cormel_import.neo4j.bolt.keyed.comparisons import find_additions, find_different
from cormel_import.neo4j.bolt.keyed.conditions import is_in_scope
from cormel_import.neo4j.bolt.keyed.node_finder import NodeFinder
from cormel_import.neo4j.bolt.keyed.node_ids import (
    NODE_ID,
    STATE,
    NodeState,
)
from cormel_import.neo4j.bolt.keyed.planner import Planner, Tables
from cormel_import.neo4j.bolt.keyed.review import Reviewer
from cormel_import.neo4j.bolt.keyed.sync.deletions import DeletionPlanner, has_only_key
from cormel_import.neo4j.bolt.keyed.sync.node_pairs import NodePairer
from cormel_import.neo4j.bolt.keyed.sync.rejected_rows import RejectMatcher
from cormel_import.neo4j.bolt.keyed.sync.relationship_pairs import RelationshipPairer
from cormel_import.neo4j.bolt.keyed.sync.scans import Scanner
from cormel_import.neo4j.bolt.keyed.sync.value_hashes import ValueHasher
from cormel_import.neo4j.bolt.rows import RowParameters
from cormel_import.neo4j.bolt.stored_schema import count_each
from cormel_import.progress import Progress


class SyncPlanner(Planner):
    """Plans a sync. The graph is built as a first load would build it, whatever is stored."""

    def __init__(
        self,
        session: Session,
        runner: BatchRunner,
        schema: GraphSchema,
        scratch: Path,
        ownership: Ownership,
    ) -> None:
        super().__init__(session, runner, schema, scratch)
        self.ownership = ownership
        self._scanner = Scanner(session, runner)
        self._matcher = RejectMatcher(runner, schema, ownership)
        self.deletions = DeletionPlanner(runner, schema, ownership, self._matcher, self.changes)
        self._label_counts = count_each(session, ownership.labels, is_label=True)
        self._finder = NodeFinder(session, runner, schema, dict(self._unowned_node_filters()))
        # By label, the columns in which a node is unchanged unless its state is DIFFERENT.
        self._hashed_columns: dict[str, Collection[str]] = {}
        # By label, the graph's nodes that keep a value or a label only because of a rejected row.
        self.nodes_left_as_stored: Counter[str] = Counter()
        # By type, the merged rows whose stored relationship stays as it is for the same reason.
        self.rows_left_as_stored: Counter[str] = Counter()

    @property
    def review(self) -> PartReviewer | None:
        """Return the review if the schema's labels have nodes that the source does not own."""
        reviewer = Reviewer(self.runner, self._finder, self.schema, compares_values=False)
        return reviewer.review if self._finder.labels else None

    @property
    def searched_labels(self) -> Collection[str]:
        """Return the labels in which the review seeks keys, and which therefore need indexes."""
        return self._finder.labels

    def conversions(self, label: str) -> Mapping[str, str]:
        """Return the stored types for another's label. An owned one gets those of the graph."""
        return {} if label in self.ownership.labels else self._finder.conversions(label)

    def plan(self, parts: list[SpilledPart], progress: Progress) -> None:
        """Compare all the nodes and relationships, and then settle the deletions."""
        super().plan(parts, progress)
        for type_name in sorted(self.types_leaving_scope):
            if self.schema.types[type_name].scope is None:
                raise CormelError(
                    f"Some {type_name} rows end at a node outside the mapping's scope, so a later "
                    "sync could not tell whose relationships those are. Nothing was written. Give "
                    f"{type_name} a `scope` too."
                )
        with progress.stage("compare relationships"):
            self.deletions.finish()

    def _unowned_node_filters(self) -> Iterator[tuple[str, str]]:
        """Yield each label that may have unowned nodes, with the Cypher predicate for those."""
        for name, label in self.schema.labels.items():
            is_others = f"NOT {is_in_scope(label.scope)}"
            if name not in self.ownership.labels:
                yield name, "true"
            elif label.scope and name in self._label_counts:
                cypher = f"MATCH (x:{quote_name(name)}) WHERE {is_others} RETURN 1 LIMIT 1"
                if self.session.run(cypher).value():
                    yield name, is_others

    def _match_nodes(self, nodes: Tables, reviewed: Tables) -> None:
        pairer = NodePairer(self.runner, self.node_ids, self._new_spill_path)
        leftovers = {}
        for label, count in self._label_counts.items():
            definition = self.schema.labels[label]
            paths = nodes.get(label, [])
            hasher = ValueHasher.for_tables(self.ownership.labels[label].dtypes, paths)
            self._hashed_columns[label] = hasher.dtypes.keys()
            scan = self._scanner.nodes(label, definition, count, hasher)
            leftovers[label] = pairer.pair(list(definition.key), hasher, paths, scan)
        for label, node_ids in leftovers.items():
            # Someone may have given this label to a node that the graph has under another.
            is_in_graph = pairer.is_paired(node_ids)
            if not self.ownership.labels[label].is_made_by_ends:
                mislabelled = node_ids.filter(is_in_graph).to_frame()
                self.changes.add(Change.REMOVE_LABEL, label, mislabelled)
            self.deletions.add_nodes(label, node_ids.filter(~is_in_graph))
        for label, paths in reviewed.items():
            state = NodeState.OUT_OF_SCOPE if label in self.ownership.labels else NodeState.STORED
            for matches in map(read_spill, paths):
                # A node without any stamp is the source's if one of its rows has the key.
                is_unpaired = self.node_ids.look_up(matches[ID])[STATE] == NodeState.UNKNOWN
                others = matches.filter(is_unpaired)
                self.node_ids.record(others[ID], others[STORED_NODE].struct.field(NODE_ID), state)

    def _compare_nodes(self, label: str, nodes: pl.DataFrame, states: pl.Series) -> None:
        has_equal_hash = states == NodeState.STORED
        changed = pl.concat(
            [
                self._find_changed(label, nodes.filter(~has_equal_hash), known_equal=()),
                self._find_changed(
                    label, nodes.filter(has_equal_hash), self._hashed_columns[label]
                ),
            ]
        )
        # A node with a rejected row loses no value, since that row might have given the value.
        has_rejected_row = self._matcher.match_nodes(label, changed[NODE_ID])
        self.changes.add(Change.OVERWRITE_NODES, label, changed.filter(~has_rejected_row))
        if has_rejected_row.any():
            incomplete = changed.filter(has_rejected_row)
            dtypes = self.ownership.labels[label].dtypes
            additions = find_additions(self.runner, RowParameters.from_frame(incomplete), dtypes)
            self.changes.add(Change.FILL_NODES, label, incomplete[additions])
            self.nodes_left_as_stored[label] += len(incomplete) - len(additions)

    def _find_changed(
        self, label: str, nodes: pl.DataFrame, known_equal: Collection[str]
    ) -> pl.DataFrame:
        """Return the nodes that differ from what is stored, in any column but the known ones."""
        owned = self.ownership.labels[label]
        condition = has_only_key(self.schema.labels[label]) if owned.is_made_by_ends else "true"
        rows = RowParameters.from_frame(nodes.drop(known_equal, strict=False))
        dtypes = {name: dtype for name, dtype in owned.dtypes.items() if name not in known_equal}
        return nodes[find_different(self.runner, rows, dtypes, owned.extra_labels, condition)]

    def _may_be_stored(self, type_name: str) -> bool:
        return type_name in self._stored_type_counts

    def _compare_relationships(self, type_name: str, spills: list[SpilledTable]) -> None:
        definition = self.schema.types[type_name]
        hasher = ValueHasher.for_tables(definition.dtypes, [spilled.path for spilled in spills])
        pairer = RelationshipPairer(
            self.runner, self.schema, type_name, hasher, self._matcher, self.changes
        )
        count = self._stored_type_counts[type_name]
        scan = self._scanner.relationships(type_name, definition, count, hasher)
        leftovers = []
        if spills:
            for rows, stored in read_in_step(spills, list(map(self._spill_by_ends, scan))):
                leftovers.append(pairer.pair(rows, stored))
        else:
            leftovers += map(pairer.keep_owned, scan)
        self.rows_left_as_stored[type_name] = pairer.rows_left_as_stored
        self.deletions.add_relationships(type_name, pl.concat(leftovers))
