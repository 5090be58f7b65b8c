"""Append a keyed graph to a running database. Appending it again changes nothing.

Only what is new or different is written (see `comparer` and `stored_relationships`). Nodes come
first, and each relationship then finds its ends by their ids, which saves two index seeks.

Each statement calls the node or relationship that it works on `x`.
"""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.tables import END, ID, LABELS, START, STORED_NODE
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.comparer import Comparer, match_node
from cormel_import.neo4j.bolt.keyed.merge_clauses import (
    label_expression,
    node_update_clauses,
    property_map,
    relationship_merge_clauses,
)
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID, STATE, NodeIds, NodeState
from cormel_import.neo4j.bolt.keyed.stored_relationships import find_stored
from cormel_import.neo4j.bolt.rows import RowParameters, match_ends
from cormel_import.neo4j.bolt.write_statements import relationship_creation


class Appender:
    """Appends nodes and relationships, and counts them.

    `nodes` and `relationships` count what was created, and `relationship_rows` all relationships
    that were passed in. `changed_nodes` counts the stored nodes that got a new value or label.
    """

    def __init__(
        self, runner: BatchRunner, comparer: Comparer, schema: GraphSchema, node_ids: NodeIds
    ) -> None:
        self._runner = runner
        self._comparer = comparer
        self._schema = schema
        self._node_ids = node_ids
        self.nodes: Counter[str] = Counter()
        self.relationships: Counter[str] = Counter()
        self.changed_nodes: Counter[str] = Counter()
        self.relationship_rows = 0

    def add_reviewed(self, stored: pl.DataFrame) -> None:
        """Note the stored nodes that the review of a part found. These come before any others."""
        self._node_ids.record(stored[ID], stored[STORED_NODE].struct.unnest())

    def add_nodes(self, label: str, nodes: pl.DataFrame) -> None:
        """Create the nodes that are new, and merge the others into the stored ones."""
        if not self._comparer.needs_review:
            matches = self._comparer.match_nodes(label, nodes)
            self._node_ids.record(nodes[ID][matches[ROW_NUMBER]], matches)
        known = self._node_ids.look_up(nodes[ID])
        self._create_nodes(label, nodes.filter(known[STATE] == NodeState.UNKNOWN))
        is_different = known[STATE] == NodeState.DIFFERENT
        self._update_nodes(label, nodes.with_columns(known[NODE_ID]).filter(is_different))

    def add_relationships(self, type_name: str, frame: pl.DataFrame, all_new: bool) -> None:
        """Create relationships between nodes that have been added.

        Unless `all_new`, a row is skipped if the database already has an identical relationship.
        Identical rows must come in one call, so that their number can be compared with the number
        that is stored.
        """
        self.relationship_rows += len(frame)
        starts = self._node_ids.look_up(frame[START])
        ends = self._node_ids.look_up(frame[END])
        frame = frame.with_columns(starts[NODE_ID].alias(START), ends[NODE_ID].alias(END))
        is_merged = self._schema.types[type_name].merged
        if self._comparer.has_relationships(type_name) and (is_merged or not all_new):
            is_new = (starts[STATE] == NodeState.CREATED) | (ends[STATE] == NodeState.CREATED)
            between_stored_nodes = frame.filter(~is_new)
            frame = frame.filter(is_new)
            if is_merged:
                self._merge_relationships(type_name, between_stored_nodes, adds_up=all_new)
            else:
                dtypes = self._schema.types[type_name].dtypes
                is_stored = find_stored(self._runner, type_name, dtypes, between_stored_nodes)
                frame = pl.concat([between_stored_nodes.filter(~is_stored), frame])
        self._create_relationships(type_name, frame)

    def _create_nodes(self, label: str, nodes: pl.DataFrame) -> None:
        for extra_labels, group in _group_by_extra_labels(nodes):
            rows = self._comparer.node_rows(label, group.drop(ID))
            if not rows.expressions:
                # Nodes without properties still need a column, which says how many there are.
                rows = RowParameters(group.select(c0=ID), {})
            labels = label_expression([label, *extra_labels])
            cypher = f"CREATE (x{labels} {property_map(rows.expressions)})"
            created = self._runner.collect(rows, cypher, {NODE_ID: ("id(x)", pl.Int64)})
            created = created.with_columns(pl.lit(NodeState.CREATED.value, pl.UInt8).alias(STATE))
            self._node_ids.record(group[ID][created[ROW_NUMBER]], created)
            self.nodes[label] += len(created)

    def _update_nodes(self, label: str, nodes: pl.DataFrame) -> None:
        definition = self._schema.labels[label]
        for extra_labels, group in _group_by_extra_labels(nodes):
            rows = self._comparer.node_rows(label, group.drop(ID, *definition.key))
            values = {name: value for name, value in rows.expressions.items() if name != NODE_ID}
            if values or extra_labels:
                clauses = node_update_clauses(values, definition.properties, extra_labels)
                changed = self._runner.collect(rows, f"{match_node(rows)} {clauses}")
                self.changed_nodes[label] += len(changed)

    def _create_relationships(self, type_name: str, frame: pl.DataFrame) -> None:
        rows = RowParameters.from_frame(frame)
        cypher = relationship_creation(type_name, rows)
        self.relationships[type_name] += self._runner.create_relationships(rows, cypher)

    def _merge_relationships(self, type_name: str, frame: pl.DataFrame, adds_up: bool) -> None:
        rows = RowParameters.from_frame(frame)
        properties = self._schema.types[type_name].properties
        values = {name: value for name, value in rows.expressions.items() if name in properties}
        clauses = relationship_merge_clauses(values, properties, adds_up)
        cypher = f"{match_ends(rows)} MERGE (a)-[x:{quote_name(type_name)}]->(b) {clauses}"
        self.relationships[type_name] += self._runner.create_relationships(rows, cypher)


def _group_by_extra_labels(nodes: pl.DataFrame) -> Iterator[tuple[list[str], pl.DataFrame]]:
    """Yield each combination of extra labels with its nodes, which need their own statement."""
    if LABELS in nodes:
        for group in nodes.partition_by(LABELS):
            yield group[LABELS].head(1).to_list()[0] or [], group.drop(LABELS)
    elif len(nodes):
        yield [], nodes
