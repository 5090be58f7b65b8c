"""Append a keyed graph to a running database. Appending it again changes nothing.

Each statement here runs once for every `row` of a batch (see `bolt.rows`), and calls the node or
relationship that it works on `x`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Session

from cormel_import.engine.keyed.parts import DETAIL, KeyedPart
from cormel_import.graph.schema import GraphSchema, MergeRule, RelationshipPattern
from cormel_import.graph.tables import END, END_KEY, ID, LABELS, START, START_KEY, key_columns
from cormel_import.graph.values import cast_keys
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.merge_clauses import (
    are_equal,
    node_merge_clauses,
    property_map,
    relationship_merge_clauses,
    stored_value,
)
from cormel_import.neo4j.bolt.rows import RowParameter
from cormel_import.neo4j.bolt.stored_schema import LabelOrType, has_any, is_text_only, sample_types
from cormel_import.neo4j.bolt.write_statements import unwind

BYTES_PER_TRANSACTION = 8 << 20
ROWS_PER_TRANSACTION = 10_000

# Converts text to an integer if it is one in canonical form: "7", but not "007".
_AS_INTEGER = "CASE WHEN toString(toIntegerOrNull({0})) = {0} THEN toInteger({0}) ELSE {0} END"
_ROW_INDEX = ":number"
_COPIES = ":count"


class Appender:
    """Appends nodes and relationships, and counts them. Every node lookup is an index seek.

    `nodes` and `relationships` count what was created, and `relationship_rows` all relationships
    that were passed in. `changed_nodes` counts the stored nodes that got a new value or label.
    """

    def __init__(self, session: Session, schema: GraphSchema) -> None:
        self._session = session
        self._schema = schema
        self.nodes: Counter[str] = Counter()
        self.relationships: Counter[str] = Counter()
        self.changed_nodes: Counter[str] = Counter()
        self.relationship_rows = 0
        # Both describe the database before the append. A label without nodes has no types.
        self._stored_types = {
            label: sample_types(session, LabelOrType(label, is_label=True))
            for label in schema.labels
        }
        self._has_relationships = {
            name: has_any(session, LabelOrType(name, is_label=False)) for name in schema.types
        }

    def review(self, part: KeyedPart) -> KeyedPart:
        """Return the part with the keys that are stored, and its contradicting rows marked."""
        nodes = part.reread_nodes() if part.reread_nodes else dict(part.nodes)
        lookups: dict[str, list[pl.DataFrame]] = {label: [] for label in self._schema.labels}
        for label, rows in nodes.items():
            definition = self._schema.labels[label]
            if self._stored_types[label] and definition.must_agree and len(rows):
                nodes[label] = rows.with_columns(self._find_contradictions(label, rows))
                lookups[label].append(rows.select(*definition.key))
        for table in part.relationships:
            for end, side in ((table.pattern.start, START_KEY), (table.pattern.end, END_KEY)):
                for label in self._schema.labels_of(end):
                    if self._stored_types[label]:
                        key = self._schema.labels[label].key
                        keys = table.rows.select(key_columns(side, len(key)))
                        keys = cast_keys(keys.unique(maintain_order=True), key)
                        lookups[label].append(keys.drop_nulls())
        stored = {
            label: self._find_stored_keys(label, pl.concat(frames))
            for label, frames in lookups.items()
            if frames
        }
        return KeyedPart(nodes, part.relationships, part.counts, stored)

    def add_nodes(self, label: str, nodes: pl.DataFrame) -> None:
        """Create the nodes that are new, and merge the others into the stored ones."""
        definition = self._schema.labels[label]
        labels = nodes[LABELS] if LABELS in nodes else pl.repeat(None, len(nodes), eager=True)
        nodes = nodes.drop(ID).with_columns(labels.cast(pl.List(pl.String)).alias(LABELS))
        # Labels are part of a statement's text, so each combination needs its own statement.
        for group in nodes.partition_by(LABELS):
            rows = RowParameter.from_frame(group.drop(LABELS), self._conversions(label))
            values = {
                column: value
                for column, value in rows.expressions.items()
                if column not in definition.key
            }
            extra_labels = group[LABELS].head(1).to_list()[0] or []
            cypher = f"MERGE {self._node_pattern('x', label, rows, definition.key)} "
            cypher += node_merge_clauses(values, definition.properties, extra_labels)
            for batch in _batches(rows):
                created, changed = self._session.execute_write(partial(_merge_nodes, batch, cypher))
                self.nodes[label] += created
                self.changed_nodes[label] += changed

    def add_relationships(
        self, pattern: RelationshipPattern, frame: pl.DataFrame, all_new: bool
    ) -> None:
        """Create relationships between stored nodes.

        Unless `all_new`, a row is skipped if the database already has an identical relationship.
        Identical rows must come in one call, so that their number can be compared with the number
        that is stored.
        """
        definition = self._schema.types[pattern.type]
        frame = frame.drop(START, END)
        self.relationship_rows += len(frame)
        skips_stored = self._has_relationships[pattern.type] and not (all_new or definition.merged)
        if skips_stored:
            frame = frame.group_by(pl.all(), maintain_order=True).len(_COPIES)
        rows, cypher = self._match_ends(pattern, frame)
        values = {
            column: value
            for column, value in rows.expressions.items()
            if column in definition.properties
        }
        relationship = f"(a)-[x:{quote_name(pattern.type)}]->(b)"
        if definition.merged:
            clauses = relationship_merge_clauses(values, definition.properties, all_new)
            cypher += f" MERGE {relationship} {clauses}"
        else:
            if skips_stored:
                is_identical = " AND ".join(
                    are_equal(stored_value(column), values.get(column, "null"), dtype)
                    for column, dtype in definition.dtypes.items()
                )
                stored_copies = f"COUNT {{ {relationship} WHERE {is_identical or 'true'} }}"
                cypher += f" UNWIND range(1 + {stored_copies}, {rows.expressions[_COPIES]}) AS copy"
            cypher += f" CREATE (a)-[:{quote_name(pattern.type)} {property_map(values)}]->(b)"
        self.relationships[pattern.type] += sum(
            self._session.execute_write(partial(_create_relationships, batch, cypher))
            for batch in _batches(rows)
        )

    def _match_ends(
        self, pattern: RelationshipPattern, frame: pl.DataFrame
    ) -> tuple[RowParameter, str]:
        """Return the rows to send, and the Cypher that binds each row's ends to `a` and `b`."""
        ends = []
        conversions = {}
        for variable, label, side in (("a", pattern.start, START_KEY), ("b", pattern.end, END_KEY)):
            key = self._schema.labels[label].key
            columns = key_columns(side, len(key))
            ends.append((variable, label, columns))
            label_conversions = self._conversions(label)
            for column, name in zip(columns, key, strict=True):
                if name in label_conversions:
                    conversions[column] = label_conversions[name]
        rows = RowParameter.from_frame(frame, conversions)
        matches = (
            f"MATCH {self._node_pattern(variable, label, rows, columns)}"
            for variable, label, columns in ends
        )
        return rows, " ".join(matches)

    def _conversions(self, label: str) -> dict[str, str]:
        """Return Cypher templates, by column, that convert new values to the stored type.

        One day's file may have a column as numbers and another's as text. The stored type wins.
        """
        definition = self._schema.labels[label]
        conversions = {}
        for column, dtype in definition.dtypes.items():
            stored = self._stored_types[label].get(column, frozenset())
            if dtype == pl.Int64 and is_text_only(stored):
                conversions[column] = "toString({0})"
            elif dtype == pl.String and column in definition.key and "long" in stored:
                conversions[column] = _AS_INTEGER
        return conversions

    def _node_pattern(
        self, variable: str, label: str, rows: RowParameter, columns: Iterable[str]
    ) -> str:
        """Return the pattern of the node whose key is in these columns of the row."""
        pairs = zip(self._schema.labels[label].key, columns, strict=True)
        key = {name: rows.expressions[column] for name, column in pairs}
        return f"({variable}:{quote_name(label)} {property_map(key)})"

    def _find_stored_keys(self, label: str, keys: pl.DataFrame) -> pl.DataFrame:
        """Return those of the keys that a stored node has."""
        keys = keys.unique(maintain_order=True)
        rows = RowParameter.from_frame(keys.with_row_index(_ROW_INDEX), self._conversions(label))
        node = self._node_pattern("x", label, rows, keys.columns)
        matches = self._read(rows, f"MATCH {node} RETURN {rows.expressions[_ROW_INDEX]}")
        return keys[pl.Series([index for (index,) in matches], dtype=pl.UInt32)]

    def _find_contradictions(self, label: str, nodes: pl.DataFrame) -> pl.Series:
        """Return a DETAIL for each row that contradicts its stored node, and null for the rest."""
        definition = self._schema.labels[label]
        details = pl.repeat(None, len(nodes), dtype=pl.String, eager=True).alias(DETAIL)
        columns = [
            column
            for column, rule in definition.properties.items()
            if rule.merge_rule == MergeRule.AGREED and column in nodes
        ]
        if not columns:
            return details
        frame = nodes.select(*definition.key, *columns).with_row_index(_ROW_INDEX)
        rows = RowParameter.from_frame(frame, self._conversions(label))
        cases = []
        for i, column in enumerate(columns):
            stored = stored_value(column)
            new = rows.expressions[column]
            is_equal = are_equal(stored, new, definition.dtypes[column])
            cases.append(
                f"WHEN {stored} IS NOT NULL AND {new} IS NOT NULL AND NOT {is_equal} "
                f"THEN [{i}, {stored}]"
            )
        cypher = (
            f"MATCH {self._node_pattern('x', label, rows, definition.key)} "
            f"WITH row, CASE {' '.join(cases)} END AS clash WHERE clash IS NOT NULL "
            f"RETURN {rows.expressions[_ROW_INDEX]}, clash[0], "
            "coalesce(toStringOrNull(clash[1]), 'a list')"
        )
        if clashes := list(self._read(rows, cypher)):
            texts = [f"{columns[i]}\n{value}" for _, i, value in clashes]
            details.scatter([row for row, _, _ in clashes], texts)
        return details

    def _read(self, rows: RowParameter, cypher: str) -> Iterator[list[Any]]:
        for batch in _batches(rows):
            yield from self._session.execute_read(partial(_fetch_values, batch, cypher))


def _batches(rows: RowParameter) -> Iterator[list[Any]]:
    """Yield the rows in batches that each fit one transaction."""
    total_bytes = max(int(rows.frame.estimated_size()), 1)
    batch_size = min(
        BYTES_PER_TRANSACTION * len(rows.frame) // total_bytes + 1, ROWS_PER_TRANSACTION
    )
    return (batch.rows() for batch in rows.frame.iter_slices(batch_size))


def _fetch_values(
    batch: list[Any], cypher: str, transaction: ManagedTransaction
) -> list[list[Any]]:
    return unwind(transaction, batch, cypher).values()


def _create_relationships(batch: list[Any], cypher: str, transaction: ManagedTransaction) -> int:
    """Run the statement, and return how many relationships it created."""
    return unwind(transaction, batch, cypher).consume().counters.relationships_created


def _merge_nodes(batch: list[Any], cypher: str, transaction: ManagedTransaction) -> tuple[int, int]:
    """Run a MERGE of nodes, and return how many it created and how many it changed."""
    result = unwind(transaction, batch, cypher)
    (changed,) = result.value()
    return result.consume().counters.nodes_created, changed
