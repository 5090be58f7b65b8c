"""Decide which candidates a sync deletes, and find what else their deletion would take along.

The ids of the candidates are held in memory. All others stay on disk.
"""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from cormel_import.engine.keyed.ownership import Ownership
from cormel_import.formats.column_names import name_of
from cormel_import.graph.schema import GraphSchema, Label
from cormel_import.neo4j.bolt.cypher_text import literal
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID, Change, ChangeSet
from cormel_import.neo4j.bolt.keyed.conditions import match_by_id
from cormel_import.neo4j.bolt.keyed.node_ids import END_NODE_ID, NODE_ID, START_NODE_ID
from cormel_import.neo4j.bolt.keyed.sync.rejected_rows import RejectMatcher
from cormel_import.neo4j.bolt.rows import RowParameters

# The column with the name of an unowned label, or the type of an unowned relationship.
UNOWNED_NAME = ":unowned name"


@dataclass(frozen=True)
class UnownedData:
    """Holds what a label's nodes to delete have that the source does not own.

    Both tables have NODE_ID and UNOWNED_NAME. The second also has RELATIONSHIP_ID.
    """

    labels: pl.DataFrame
    relationships: pl.DataFrame


@dataclass
class DeletionPlanner:
    """Adds deletions to `changes`.

    Call `add_nodes` for each label, then `add_relationships` for each type, and last `finish`.
    """

    runner: BatchRunner
    schema: GraphSchema
    ownership: Ownership
    matcher: RejectMatcher
    changes: ChangeSet
    # The candidates that stay because of a rejected row, by label and by type.
    kept_nodes: Counter[str] = field(default_factory=Counter)
    kept_relationships: Counter[str] = field(default_factory=Counter)
    unowned: dict[str, UnownedData] = field(default_factory=dict)
    _nodes_to_delete: dict[str, pl.Series] = field(default_factory=dict)
    _kept_ids: list[pl.Series] = field(default_factory=list)
    _relationships_to_delete: list[pl.Series] = field(default_factory=list)

    def add_nodes(self, label: str, candidates: pl.Series) -> None:
        """Take the ids of all of a label's nodes that the graph lacks."""
        is_kept = self.matcher.match_nodes(label, candidates)
        self.kept_nodes[label] += int(is_kept.sum())
        self._kept_ids.append(candidates.filter(is_kept))
        if not is_kept.all():
            self._nodes_to_delete[label] = candidates.filter(~is_kept).sort()

    def add_relationships(self, type_name: str, candidates: pl.DataFrame) -> None:
        """Take the ids and the ends of all of a type's owned relationships that no row has."""
        is_kept = self.matcher.match_relationships(type_name, candidates, _joined(self._kept_ids))
        if is_kept.any():
            # A node whose row is gone takes even these along. One that only ends make does not.
            labels = self.ownership.labels
            deleted = _joined(
                [
                    ids
                    for label, ids in self._nodes_to_delete.items()
                    if not labels[label].is_made_by_ends
                ]
            )
            for side in (START_NODE_ID, END_NODE_ID):
                is_kept &= ~candidates[side].is_in(deleted.implode())
        self.kept_relationships[type_name] += int(is_kept.sum())
        to_delete = candidates.filter(~is_kept).select(RELATIONSHIP_ID).sort(RELATIONSHIP_ID)
        self.changes.add(Change.DELETE_RELATIONSHIPS, type_name, to_delete)
        self._relationships_to_delete.append(to_delete.to_series())

    def finish(self) -> None:
        """Plan the deletion of the nodes, and fill `unowned`."""
        planned = _joined(self._relationships_to_delete).to_frame(RELATIONSHIP_ID)
        for label, node_ids in self._nodes_to_delete.items():
            nodes = node_ids.to_frame(NODE_ID)
            is_made_by_ends = self.ownership.labels[label].is_made_by_ends
            if is_made_by_ends:
                nodes = self._only_with_key(self.schema.labels[label], nodes)
            unowned = UnownedData(
                self._find_unowned_labels(label, nodes),
                self._find_relationships(nodes).join(planned, on=RELATIONSHIP_ID, how="anti"),
            )
            if is_made_by_ends:
                for used in (unowned.labels, unowned.relationships):
                    nodes = nodes.join(used, on=NODE_ID, how="anti", maintain_order="left")
            elif len(unowned.labels) or len(unowned.relationships):
                self.unowned[label] = unowned
            self.changes.add(Change.DELETE_NODES, label, nodes)

    def detach(self) -> dict[str, int]:
        """Plan to delete the unowned relationships too, and return their number by type."""
        tables = [unowned.relationships for unowned in self.unowned.values()]
        counts = {}
        if tables:
            distinct = pl.concat(tables).unique(RELATIONSHIP_ID).sort(UNOWNED_NAME)
            for (name,), rows in distinct.group_by(UNOWNED_NAME, maintain_order=True):
                self.changes.add(Change.DETACH, name, rows.select(RELATIONSHIP_ID))
                counts[name] = len(rows)
        return counts

    def _find_unowned_labels(self, label: str, nodes: pl.DataFrame) -> pl.DataFrame:
        rows = RowParameters.from_frame(nodes)
        definition = self.ownership.labels[label]
        owned = [label, *sorted({*definition.extra_labels} - {*definition.new_labels})]
        cypher = (
            f"{match_by_id(rows)} UNWIND labels(x) AS label "
            f"WITH x, label WHERE NOT label IN {literal(owned)}"
        )
        columns = {NODE_ID: ("id(x)", pl.Int64), UNOWNED_NAME: ("label", pl.String)}
        return self.runner.read(rows, cypher, columns)

    def _find_relationships(self, nodes: pl.DataFrame) -> pl.DataFrame:
        rows = RowParameters.from_frame(nodes)
        columns = {
            NODE_ID: ("id(x)", pl.Int64),
            UNOWNED_NAME: ("type(r)", pl.String),
            RELATIONSHIP_ID: ("id(r)", pl.Int64),
        }
        return self.runner.read(rows, f"{match_by_id(rows)} MATCH (x)-[r]-()", columns)

    def _only_with_key(self, label: Label, nodes: pl.DataFrame) -> pl.DataFrame:
        rows = RowParameters.from_frame(nodes)
        cypher = f"{match_by_id(rows)} AND {has_only_key(label)}"
        return nodes[self.runner.collect(rows, cypher)[ROW_NUMBER]]


def has_only_key(label: Label) -> str:
    """Return a test that the node `x` has no property but those of its label's key."""
    return f"all(name IN keys(x) WHERE name IN {literal(list(map(name_of, label.key)))})"


def _joined(id_lists: list[pl.Series]) -> pl.Series:
    return pl.concat([pl.Series(dtype=pl.Int64), *id_lists])
