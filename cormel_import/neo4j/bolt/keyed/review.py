"""Show the keyed engine the stored nodes that a part's rows name, before it resolves any key.

Ends can then match those nodes, and a row that contradicts one is rejected like any other. Nothing
here writes. Each statement calls the stored node `x`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.engine.keyed.parts import DETAIL, KeyedPart
from cormel_import.errors import CormelError
from cormel_import.formats.column_names import name_of
from cormel_import.graph.schema import GraphSchema, MergeRule, Scope
from cormel_import.graph.tables import END_KEY, START_KEY, STORED_NODE, key_columns
from cormel_import.graph.values import as_key_text, cast_keys, neo4j_type
from cormel_import.neo4j.bolt.cypher_text import literal
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.comparisons import find_additions
from cormel_import.neo4j.bolt.keyed.conditions import is_in_other_scope, match_by_id
from cormel_import.neo4j.bolt.keyed.merge_clauses import are_equal, stored_value
from cormel_import.neo4j.bolt.keyed.node_finder import NodeFinder
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID, STATE, NodeState
from cormel_import.neo4j.bolt.keyed.stored_values import READABLE_TYPES, read_as_text
from cormel_import.neo4j.bolt.rows import RowParameters

_IS_STORED = pl.lit(NodeState.STORED.value, pl.UInt8).alias(STATE)


@dataclass(frozen=True)
class Reviewer:
    """Reviews parts against the nodes that `finder` can find.

    A row whose key is in another scope is always rejected. With `compares_values`, a stored node
    also counts as an earlier row, which a later one may add to or contradict.
    """

    runner: BatchRunner
    finder: NodeFinder
    schema: GraphSchema
    compares_values: bool

    def review(self, part: KeyedPart) -> KeyedPart:
        """Return the part with the keys that are stored, and its contradicting rows marked.

        STORED_NODE is a struct of each key's NODE_ID and STATE, and of the stored values of any
        properties that the schema's lookups use.
        """
        nodes = part.reread_nodes() if part.reread_nodes else part.nodes
        nodes = {label: rows for label, rows in nodes.items() if len(rows)}
        found: dict[str, list[pl.DataFrame]] = defaultdict(list)
        for label, rows in nodes.items():
            if label in self.finder.labels:
                matches = self.match_rows(label, rows)
                keys = rows.select(*self.schema.labels[label].key)[matches[ROW_NUMBER]]
                found[label].append(keys.hstack(matches.drop(ROW_NUMBER)))
                details = self._find_contradictions(label, rows, matches)
                if details.count():
                    nodes[label] = rows.with_columns(details)
        for label, keys in self._end_keys(part):
            if label in nodes:
                described = nodes[label].select(keys.columns)
                keys = keys.join(described, on=keys.columns, how="anti", maintain_order="left")
            matches = self.finder.find_by_key(label, keys).with_columns(_IS_STORED)
            found[label].append(keys[matches[ROW_NUMBER]].hstack(matches.drop(ROW_NUMBER)))
        for label, keys in self._find_looked_up(part):
            found[label].append(keys)
        stored = {
            label: self._describe_stored(label, frames)
            for label, frames in found.items()
            if any(map(len, frames))
        }
        return KeyedPart(nodes, part.relationships, part.counts, stored)

    def match_rows(self, label: str, nodes: pl.DataFrame) -> pl.DataFrame:
        """Return ROW_NUMBER, NODE_ID and STATE for each row whose key is stored."""
        definition = self.schema.labels[label]
        matches = self.finder.find_by_key(label, nodes.select(*definition.key))
        matches = matches.with_columns(_IS_STORED)
        if not self.compares_values:
            return matches
        # A derived property may replace one of the same name.
        names = dict.fromkeys([*definition.properties, *definition.derived])
        values = nodes.select(column for column in names if column in nodes)
        if matches.is_empty() or not values.width:
            return matches
        rows = self._encode_matched(label, values, matches)
        # The values arrive in the stored types, so only Cypher's own equality applies to them.
        dtypes = values.schema | dict.fromkeys(self.finder.conversions(label), pl.String)
        differing = find_additions(self.runner, rows, dtypes)
        states = matches[STATE].clone().scatter(differing, NodeState.DIFFERENT.value)
        return matches.with_columns(states)

    def _encode_matched(
        self, label: str, nodes: pl.DataFrame, matches: pl.DataFrame
    ) -> RowParameters:
        """Encode the rows that have a match, each with its NODE_ID."""
        matched = nodes[matches[ROW_NUMBER]].with_columns(matches[NODE_ID])
        return RowParameters.from_frame(matched, self.finder.conversions(label))

    def _find_looked_up(self, part: KeyedPart) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield labels with the key, NODE_ID and STATE of the nodes that a lookup may mean."""
        for end, values in self._values_of_ends(part):
            if end not in self.schema.lookups:
                continue
            labels, columns = self.schema.lookups[end]
            for label in labels:
                if label not in self.finder.labels:
                    continue
                definition = self.schema.labels[label]
                for column in (*definition.key, *columns):
                    _check_readable(label, column, definition.dtypes[column])
                node_ids = self.finder.find_by_values(label, columns, values)
                keys = read_as_text(self.runner, node_ids, list(definition.key))
                # A node that lacks its key is none of the input's, and only its id tells it apart.
                keys = keys.select(pl.all().fill_null("\0" + pl.lit(node_ids).cast(pl.String)))
                yield label, keys.hstack([node_ids]).with_columns(_IS_STORED)

    def _describe_stored(self, label: str, found: list[pl.DataFrame]) -> pl.DataFrame:
        """Return the key and STORED_NODE of each node that was found, once."""
        columns = self.schema.lookup_columns(label)
        if not columns:
            return _one_row_per_node(pl.concat(found))
        key = self.schema.labels[label].key
        as_text = (rows.with_columns(as_key_text(rows[name]) for name in key) for rows in found)
        nodes = _one_row_per_node(pl.concat(as_text))
        fields = nodes[STORED_NODE].struct.unnest()
        fields = fields.hstack(read_as_text(self.runner, fields[NODE_ID], columns))
        return nodes.with_columns(fields.to_struct(STORED_NODE))

    def _values_of_ends(self, part: KeyedPart) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield each label, group or lookup that ends name, with their distinct values."""
        # An end may name a group of many labels, so equal keys are dropped before that is expanded.
        keys_by_end: dict[tuple[str, str], list[pl.DataFrame]] = defaultdict(list)
        for table in part.relationships:
            for end, side in ((table.pattern.start, START_KEY), (table.pattern.end, END_KEY)):
                keys = table.rows.select(key_columns(side, len(self.schema.key_of(end))))
                keys_by_end[end, str(keys.schema)].append(keys)
        for (end, _), frames in keys_by_end.items():
            yield end, pl.concat(frames).unique(maintain_order=True)

    def _end_keys(self, part: KeyedPart) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield each label that has stored nodes, with the ends' keys that may be among them."""
        keys_by_label = defaultdict(list)
        for end, keys in self._values_of_ends(part):
            if end in self.schema.lookups:
                continue
            for label in self.schema.labels_of(end):
                if label in self.finder.labels:
                    keys_by_label[label].append(keys)
        for label, frames in keys_by_label.items():
            key = self.schema.labels[label].key
            keys = pl.concat(cast_keys(frame, key) for frame in frames)
            yield label, keys.drop_nulls().unique(maintain_order=True)

    def _find_contradictions(
        self, label: str, nodes: pl.DataFrame, matches: pl.DataFrame
    ) -> pl.Series:
        """Return a DETAIL for each row that contradicts its stored node, and null for the rest."""
        definition = self.schema.labels[label]
        details = pl.repeat(None, len(nodes), dtype=pl.String, eager=True).alias(DETAIL)
        columns = [
            column
            for column, rule in definition.properties.items()
            if rule.merge_rule == MergeRule.AGREED and column in nodes
        ]
        differing = matches.filter(pl.col(STATE) == NodeState.DIFFERENT)
        if columns and len(differing):
            rows = self._encode_matched(label, nodes.select(columns), differing)
            clashes = {}
            for column in columns:
                stored = stored_value(column)
                new = rows.expressions[column]
                is_equal = are_equal(stored, new, definition.dtypes[column])
                clashes[column] = f"{stored} IS NOT NULL AND {new} IS NOT NULL AND NOT {is_equal}"
            details = self._add_details(details, differing, rows, clashes)
        if definition.scope and len(matches):
            rows = RowParameters.from_frame(matches.select(NODE_ID))
            details = self._add_details(details, matches, rows, _scope_clashes(definition.scope))
        return details

    def _add_details(
        self,
        details: pl.Series,
        matches: pl.DataFrame,
        rows: RowParameters,
        clashes: dict[str, str],
    ) -> pl.Series:
        """Give each row that passes one of the tests that test's column, and its stored value."""
        cases = (
            f"WHEN {test} THEN [{literal(column)}, {stored_value(column)}]"
            for column, test in clashes.items()
        )
        found = self.runner.collect(
            rows,
            f"{match_by_id(rows)} WITH row, CASE {' '.join(cases)} END AS clash "
            "WHERE clash IS NOT NULL",
            {
                DETAIL: (
                    "clash[0] + '\\n' + coalesce(toStringOrNull(clash[1]), 'a list')",
                    pl.String,
                )
            },
        )
        return details.scatter(matches[ROW_NUMBER][found[ROW_NUMBER]], found[DETAIL])


def _scope_clashes(scope: Scope) -> dict[str, str]:
    """Return tests of which a node in another scope passes one, for a column that shows why."""
    is_other = is_in_other_scope(scope)
    # The first column whose value no combination has explains best. If there is none, the values
    # are wrong only together, and the last column stands for them.
    clashes = {}
    for column, values in zip(scope.columns, zip(*scope.combinations, strict=True), strict=True):
        is_ours = f"toStringOrNull({stored_value(column)}) IN {literal(values)}"
        clashes[column] = (
            is_other if column == scope.columns[-1] else f"{is_other} AND NOT {is_ours}"
        )
    return clashes


def _check_readable(label: str, column: str, dtype: Any) -> None:
    """Raise unless `read_as_text` spells a property of this type as the engine does."""
    if dtype not in READABLE_TYPES:
        raise CormelError(
            f"{label}.{name_of(column)} is a {neo4j_type(dtype)}, so an append cannot find {label} "
            "nodes by other properties than their key. Nothing was written. Name them by their "
            "key, or load all the files with --replace."
        )


def _one_row_per_node(found: pl.DataFrame) -> pl.DataFrame:
    """Return each stored key once, with its id and its greatest state as STORED_NODE."""
    found = found.with_columns(pl.col(STATE).max().over(NODE_ID))
    found = found.filter(pl.col(NODE_ID).is_first_distinct())
    return found.select(pl.exclude(NODE_ID, STATE), pl.struct(NODE_ID, STATE).alias(STORED_NODE))
