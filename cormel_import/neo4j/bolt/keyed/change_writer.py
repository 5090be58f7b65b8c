"""Write planned changes to a running database. This is the only way in for a keyed graph.

Stored nodes and relationships are found by their ids, which saves the index seeks. Each statement
calls the one that it works on `x`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import polars as pl

from cormel_import.engine.keyed.ownership import OwnedLabel
from cormel_import.formats.column_names import name_of
from cormel_import.graph.tables import END, ID, LABELS, START
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER
from cormel_import.neo4j.bolt.keyed.changes import Change
from cormel_import.neo4j.bolt.keyed.comparisons import identity_tests, surplus_labels
from cormel_import.neo4j.bolt.keyed.conditions import has_any_label, match_by_id
from cormel_import.neo4j.bolt.keyed.merge_clauses import (
    label_expression,
    node_update_clauses,
    property_map,
    relationship_merge_clauses,
)
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID, NodeState
from cormel_import.neo4j.bolt.keyed.planner import Planner
from cormel_import.neo4j.bolt.rows import RowParameters, match_ends
from cormel_import.neo4j.bolt.stored_schema import LabelOrType, find_unique_properties
from cormel_import.neo4j.bolt.write_statements import relationship_creation
from cormel_import.progress import Progress


class ChangeWriter:
    """Writes a planner's changes, and counts those whose effect shows only once they are made.

    `owned` says what an overwrite may remove. With `adds_up`, merged relationships add their sums.
    """

    def __init__(
        self, planner: Planner, owned: Mapping[str, OwnedLabel] = {}, adds_up: bool = False
    ) -> None:
        self._planner = planner
        self._runner = planner.runner
        self._schema = planner.schema
        self._owned = owned
        self._adds_up = adds_up
        # By label, the stored nodes to which a merge gave a new value or label.
        self.merged_nodes: Counter[str] = Counter()
        self.created_relationships: Counter[str] = Counter()

    def write(self, progress: Progress) -> None:
        """Make all the changes, in transactions of a few thousand rows."""
        changes = self._planner.changes
        # Deletions come first, so that a unique value is free before another node takes it.
        stages: dict[str, dict[Change, Callable[[str, pl.DataFrame], None]]] = {
            "delete": {
                Change.DELETE_RELATIONSHIPS: self._delete,
                Change.DETACH: self._delete,
                Change.DELETE_NODES: self._delete,
                Change.REMOVE_LABEL: self._remove_label,
            },
            "store nodes": {
                Change.OVERWRITE_NODES: self._overwrite_nodes,
                Change.FILL_NODES: self._fill_nodes,
                Change.MERGE_NODES: self._merge_nodes,
                Change.CREATE_NODES: self._create_nodes,
            },
            "store relationships": {
                Change.OVERWRITE_RELATIONSHIPS: self._overwrite_relationships,
                Change.MERGE_RELATIONSHIPS: self._merge_relationships,
                Change.CREATE_RELATIONSHIPS: self._create_relationships,
            },
        }
        for stage, writers in stages.items():
            steps = [(change, name) for change in writers for name in changes.names(change)]
            if not steps:
                continue
            with progress.stage(stage, len(steps)):
                for change, name in steps:
                    if change in (Change.OVERWRITE_NODES, Change.OVERWRITE_RELATIONSHIPS):
                        self._free_unique_values(change, name)
                for change, name in steps:
                    for table in changes.tables(change, name):
                        writers[change](name, table)
                    progress.advance()

    def _delete(self, _name: str, ids: pl.DataFrame) -> None:
        # A node that has gained a relationship since the plan was made stops the run, and keeps it.
        self._run_by_id(RowParameters.from_frame(ids), "DELETE x")

    def _remove_label(self, label: str, ids: pl.DataFrame) -> None:
        self._run_by_id(RowParameters.from_frame(ids), f"REMOVE x:{quote_name(label)}")

    def _free_unique_values(self, change: Change, name: str) -> None:
        """Remove the unique values that will change, so that two elements can swap theirs."""
        if change == Change.OVERWRITE_RELATIONSHIPS:
            unique = self._unique_properties.get(LabelOrType(name, is_label=False), set())
            self._remove_changed_values(change, name, self._schema.types[name].dtypes, unique)
            return
        owned = self._owned[name]
        key = set(map(name_of, self._schema.labels[name].key))
        # The constraints of any label count, since a node can have several.
        for owner, unique in self._unique_properties.items():
            if not owner.is_label:
                continue
            if owner.name in owned.extra_labels:
                self._remove_surplus_label(name, owner.name)
            has_label = has_any_label([owner.name])
            self._remove_changed_values(change, name, owned.dtypes, unique - key, has_label)

    def _remove_changed_values(
        self,
        change: Change,
        name: str,
        dtypes: Mapping[str, Any],
        properties: set[str],
        condition: str = "true",
    ) -> None:
        """Remove these properties, if owned, wherever a change gives them another value."""
        for prop in properties & set(map(name_of, dtypes)):
            for table in self._planner.changes.tables(change, name):
                unused = (column for column in dtypes if name_of(column) != prop)
                rows = RowParameters.from_frame(table.drop(unused, strict=False))
                _, is_identical = identity_tests(rows, dtypes).get(prop, ("null", "false"))
                removal = f"REMOVE x.{quote_name(prop)}"
                self._run_by_id(rows, f"AND {condition} AND NOT {is_identical} {removal}")

    def _remove_surplus_label(self, label: str, extra_label: str) -> None:
        """Remove an extra label from those of a label's changed nodes whose row lacks it."""
        for table in self._planner.changes.tables(Change.OVERWRITE_NODES, label):
            rows = RowParameters.from_frame(table.drop(self._owned[label].dtypes, strict=False))
            is_surplus = f"{surplus_labels(rows, [extra_label])} <> []"
            self._run_by_id(rows, f"AND {is_surplus} REMOVE x:{quote_name(extra_label)}")

    @cached_property
    def _unique_properties(self) -> dict[LabelOrType, set[str]]:
        return find_unique_properties(self._planner.session)

    def _overwrite_nodes(self, label: str, nodes: pl.DataFrame) -> None:
        owned = self._owned[label]
        for extra_labels, group in _group_by_extra_labels(nodes):
            rows = RowParameters.from_frame(group)
            values = {column: rows.expressions.get(column, "null") for column in owned.dtypes}
            cypher = f"SET x += {property_map(values)}{_set_labels(extra_labels)}"
            if surplus := [name for name in owned.extra_labels if name not in extra_labels]:
                cypher += f" REMOVE x{label_expression(surplus)}"
            self._run_by_id(rows, cypher)

    def _fill_nodes(self, _label: str, nodes: pl.DataFrame) -> None:
        for extra_labels, group in _group_by_extra_labels(nodes):
            rows = RowParameters.from_frame(group)
            values = {name: value for name, value in rows.expressions.items() if name != NODE_ID}
            filled = property_map(values, keeps_stored=True)
            self._run_by_id(rows, f"SET x += {filled}{_set_labels(extra_labels)}")

    def _merge_nodes(self, label: str, nodes: pl.DataFrame) -> None:
        definition = self._schema.labels[label]
        for extra_labels, group in _group_by_extra_labels(nodes):
            rows = self._node_rows(label, group.drop(*definition.key))
            values = {name: value for name, value in rows.expressions.items() if name != NODE_ID}
            if values or extra_labels:
                clauses = node_update_clauses(values, definition.properties, extra_labels)
                changed = self._runner.collect(rows, f"{match_by_id(rows)} {clauses}")
                self.merged_nodes[label] += len(changed)

    def _create_nodes(self, label: str, nodes: pl.DataFrame) -> None:
        for extra_labels, group in _group_by_extra_labels(nodes):
            rows = self._node_rows(label, group.drop(ID))
            if not rows.expressions:
                # Nodes without properties still need a column, which says how many there are.
                rows = RowParameters(group.select(c0=ID), {})
            labels = label_expression([label, *extra_labels])
            cypher = f"CREATE (x{labels} {property_map(rows.expressions)})"
            created = self._runner.collect(rows, cypher, {NODE_ID: ("id(x)", pl.Int64)})
            graph_ids = group[ID][created[ROW_NUMBER]]
            self._planner.node_ids.record(graph_ids, created[NODE_ID], NodeState.STORED)

    def _overwrite_relationships(self, type_name: str, frame: pl.DataFrame) -> None:
        rows = RowParameters.from_frame(frame)
        columns = self._schema.types[type_name].properties
        values = {column: rows.expressions.get(column, "null") for column in columns}
        self._run_by_id(rows, f"SET x += {property_map(values)}")

    def _merge_relationships(self, type_name: str, frame: pl.DataFrame) -> None:
        rows = self._relationship_rows(frame)
        definition = self._schema.types[type_name]
        properties = definition.properties
        values = {name: value for name, value in rows.expressions.items() if name in properties}
        scope_columns = definition.scope.columns if definition.scope else ()
        stamps = {column: values[column] for column in scope_columns}
        pattern = f"(a)-[x:{quote_name(type_name)} {property_map(stamps)}]->(b)"
        clauses = relationship_merge_clauses(values, properties, self._adds_up)
        cypher = f"{match_ends(rows)} MERGE {pattern} {clauses}"
        self.created_relationships[type_name] += self._runner.write(rows, cypher)

    def _create_relationships(self, type_name: str, frame: pl.DataFrame) -> None:
        rows = self._relationship_rows(frame)
        cypher = relationship_creation(type_name, rows)
        self.created_relationships[type_name] += self._runner.write(rows, cypher)

    def _node_rows(self, label: str, nodes: pl.DataFrame) -> RowParameters:
        return RowParameters.from_frame(nodes, self._planner.conversions(label))

    def _relationship_rows(self, frame: pl.DataFrame) -> RowParameters:
        """Encode relationships, with the database's ids in START and END."""
        look_up = self._planner.node_ids.look_up
        ends = (look_up(frame[side])[NODE_ID].alias(side) for side in (START, END))
        return RowParameters.from_frame(frame.with_columns(ends))

    def _run_by_id(self, rows: RowParameters, cypher: str) -> None:
        self._runner.write(rows, f"{match_by_id(rows)} {cypher}")


def _set_labels(labels: list[str]) -> str:
    """Return what adds these labels, after the other items of a SET."""
    return f", x{label_expression(labels)}" if labels else ""


def _group_by_extra_labels(nodes: pl.DataFrame) -> Iterator[tuple[list[str], pl.DataFrame]]:
    """Yield each combination of extra labels with its nodes, which need their own statement."""
    if LABELS in nodes:
        for group in nodes.partition_by(LABELS):
            yield group[LABELS].head(1).to_list()[0] or [], group.drop(LABELS)
    else:
        yield [], nodes
