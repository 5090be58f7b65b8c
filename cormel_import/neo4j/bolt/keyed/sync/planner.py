"""Pair everything that a source owns in the database with the source's graph, in bulk.

The stored keys and ends are read whole, and joined with the graph's in ranges of hashes, so memory
stays bounded. Where the hashes of a pair's values leave doubt, the server compares the values.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import polars as pl
from neo4j import Session

from cormel_import.engine.keyed.digests import digest_keys
from cormel_import.engine.keyed.mentions import DIGEST_COLUMNS, spill_digests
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
from cormel_import.neo4j.bolt.keyed.stored_values import as_stored_text
from cormel_import.neo4j.bolt.keyed.sync.deletions import DeletionPlanner, has_only_key
from cormel_import.neo4j.bolt.keyed.sync.rejected_rows import RejectMatcher
from cormel_import.neo4j.bolt.keyed.sync.relationship_pairs import RelationshipPairer
from cormel_import.neo4j.bolt.keyed.sync.scans import IN_SCOPE, Scanner
from cormel_import.neo4j.bolt.keyed.sync.value_hashes import VALUE_HASH, ValueHasher
from cormel_import.neo4j.bolt.rows import RowParameters
from cormel_import.neo4j.bolt.stored_schema import count_each
from cormel_import.progress import Progress

_NEW_HASH = ":new hash"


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
        self._finder = NodeFinder(session, runner, schema, dict(self._select_others_nodes()))
        # By label, the columns in which a node is unchanged unless its state is DIFFERENT.
        self._hashed_columns: dict[str, Collection[str]] = {}
        # By label, the graph's nodes that keep a value or a label only because of a rejected row.
        self.nodes_left_as_stored: Counter[str] = Counter()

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

    def _select_others_nodes(self) -> Iterator[tuple[str, str]]:
        """Yield each label that may have nodes which are not owned, with a test for those."""
        for name, label in self.schema.labels.items():
            is_others = f"NOT {is_in_scope(label.scope)}"
            if name not in self.ownership.labels:
                yield name, "true"
            elif label.scope and name in self._label_counts:
                cypher = f"MATCH (x:{quote_name(name)}) WHERE {is_others} RETURN 1 LIMIT 1"
                if self.session.run(cypher).value():
                    yield name, is_others

    def _match_nodes(self, nodes: Tables, reviewed: Tables) -> None:
        leftovers = {
            label: self._join_keys(label, nodes.get(label, [])) for label in self._label_counts
        }
        for label, node_ids in leftovers.items():
            # Someone may have given this label to a node that the graph has under another.
            is_in_graph = self.node_ids.has_stored(node_ids)
            self.changes.add(Change.REMOVE_LABEL, label, node_ids.filter(is_in_graph).to_frame())
            self.deletions.add_nodes(label, node_ids.filter(~is_in_graph))
        for label, paths in reviewed.items():
            state = NodeState.OUT_OF_SCOPE if label in self.ownership.labels else NodeState.STORED
            for found in map(read_spill, paths):
                # A node without any scope's mark is the source's if one of its rows has the key.
                found = found.filter(self.node_ids.look_up(found[ID])[STATE] == NodeState.UNKNOWN)
                self._record(found[ID], found[STORED_NODE].struct.field(NODE_ID), state)

    def _record(self, graph_ids: pl.Series, node_ids: pl.Series, state: NodeState) -> None:
        states = pl.lit(state.value, pl.UInt8).alias(STATE)
        self.node_ids.record(graph_ids, node_ids.to_frame(NODE_ID).with_columns(states))

    def _join_keys(self, label: str, paths: list[Path]) -> pl.Series:
        """Record which of a label's nodes are stored, and return the ids of the others it owns."""
        definition = self.schema.labels[label]
        key = list(definition.key)
        hasher = ValueHasher.for_tables(self.ownership.labels[label].dtypes, paths)
        self._hashed_columns[label] = hasher.dtypes.keys()
        leftovers = [pl.DataFrame(schema={NODE_ID: pl.Int64, IN_SCOPE: pl.Boolean})]
        stored_spills = []
        for stored in self._scanner.nodes(label, definition, self._label_counts[label], hasher):
            has_key = stored.select(pl.all_horizontal(pl.col(key).is_not_null())).to_series()
            if paths:
                keyed = stored.filter(has_key)
                stored_spills.append(self._spill_keys(keyed.drop(key), keyed.select(key)))
                stored = stored.filter(~has_key)
            leftovers.append(stored.select(NODE_ID, IN_SCOPE))
        graph_spills = []
        for path in paths:
            nodes = read_spill(path)
            keys = nodes.select(key)
            if any(dtype != pl.Int64 for dtype in keys.dtypes):
                keys = as_stored_text(self.runner, keys)
            graph_spills.append(
                self._spill_keys(nodes.select(ID, hasher.hash_rows(nodes).alias(_NEW_HASH)), keys)
            )
        for nodes, stored in read_in_step(graph_spills, stored_spills):
            pairs = stored.join(nodes, on=DIGEST_COLUMNS, how="left")
            # Without a constraint, or as 1 and '1', a key can be stored twice. The first one stays.
            pairs = pairs.sort(IN_SCOPE, NODE_ID, descending=[True, False])
            is_paired = pairs[ID].is_not_null() & pairs[ID].is_first_distinct()
            paired = pairs.filter(is_paired)
            is_equal = paired[VALUE_HASH].eq_missing(paired[_NEW_HASH])
            for state, some in ((NodeState.STORED, is_equal), (NodeState.DIFFERENT, ~is_equal)):
                self._record(paired[ID].filter(some), paired[NODE_ID].filter(some), state)
            leftovers.append(pairs.filter(~is_paired).select(NODE_ID, IN_SCOPE))
        return pl.concat(leftovers).filter(IN_SCOPE)[NODE_ID]

    def _spill_keys(self, ids: pl.DataFrame, keys: pl.DataFrame) -> SpilledTable:
        digests = pl.DataFrame(digest_keys(keys), DIGEST_COLUMNS, orient="row")
        return spill_digests(ids.hstack(digests), self._new_spill_path())

    def _compare_nodes(self, label: str, nodes: pl.DataFrame, states: pl.Series) -> None:
        definition = self.schema.labels[label]
        owned = self.ownership.labels[label]
        dtypes = owned.dtypes
        condition = has_only_key(definition) if owned.is_made_by_ends else "true"
        differing = []
        for state, settled in (
            (NodeState.DIFFERENT, ()),
            (NodeState.STORED, self._hashed_columns[label]),
        ):
            some_nodes = nodes.filter(states == state)
            rows = RowParameters.from_frame(some_nodes.drop(settled, strict=False))
            compared = {column: dtype for column, dtype in dtypes.items() if column not in settled}
            numbers = find_different(self.runner, rows, compared, owned.extra_labels, condition)
            differing.append(some_nodes[numbers])
        changed = pl.concat(differing)
        # What such a node's accepted rows leave out may be what its rejected row would have given.
        has_rejected_row = self._matcher.match_nodes(label, changed[NODE_ID])
        self.changes.add(Change.OVERWRITE_NODES, label, changed.filter(~has_rejected_row))
        if has_rejected_row.any():
            partial = changed.filter(has_rejected_row)
            additions = find_additions(self.runner, RowParameters.from_frame(partial), dtypes)
            self.changes.add(Change.FILL_NODES, label, partial[additions])
            self.nodes_left_as_stored[label] += len(partial) - len(additions)

    def _may_be_stored(self, type_name: str) -> bool:
        return type_name in self._stored_type_counts

    def _compare_relationships(self, type_name: str, spills: list[SpilledTable]) -> None:
        definition = self.schema.types[type_name]
        hasher = ValueHasher.for_tables(definition.dtypes, [spilled.path for spilled in spills])
        pairer = RelationshipPairer(
            self.runner, type_name, definition.dtypes, hasher, self._matcher, self.changes
        )
        count = self._stored_type_counts[type_name]
        unpaired = self._scanner.relationships(type_name, definition, count, hasher)
        if spills:
            ranges = read_in_step(spills, list(map(self._spill_by_ends, unpaired)))
            unpaired = (pairer.pair(rows, stored) for rows, stored in ranges)
        self.deletions.add_relationships(type_name, pl.concat(unpaired))
