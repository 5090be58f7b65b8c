"""Compare a keyed graph's nodes with those of a running database. Nothing here writes.

Every stored node is reached by an index seek or by its id, so the time depends on the size of the
input, and not on that of the database. The values are compared in the server, which is as quick as
reading them back, and right for stored values of any type.

Each statement calls the stored node `x`.
"""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl
from neo4j import Session

from cormel_import.engine.keyed.parts import DETAIL, KeyedPart
from cormel_import.formats.column_names import name_of
from cormel_import.graph.schema import GraphSchema, MergeRule
from cormel_import.graph.tables import (
    END_KEY,
    LABELS,
    START_KEY,
    STORED_NODE,
    key_columns,
)
from cormel_import.graph.values import as_key_text, cast_keys
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.merge_clauses import are_equal, property_map, stored_value
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID, NODE_SCHEMA, STATE, NodeState
from cormel_import.neo4j.bolt.keyed.stored_values import (
    check_readable,
    find_by_values,
    read_as_text,
)
from cormel_import.neo4j.bolt.rows import RowParameters
from cormel_import.neo4j.bolt.stored_schema import (
    LabelOrType,
    count_each,
    is_text_only,
    sample_types,
)

# Converts text to an integer if it is one in canonical form: "7", but not "007".
_AS_INTEGER = "CASE WHEN toString(toIntegerOrNull({0})) = {0} THEN toInteger({0}) ELSE {0} END"
# A label's keys are read whole if there are this many times as many to look up.
_SEEKS_PER_SCANNED_NODE = 2


class Comparer:
    """Finds the stored nodes that rows stand for, and how they differ."""

    def __init__(self, session: Session, runner: BatchRunner, schema: GraphSchema) -> None:
        self._session = session
        self._runner = runner
        self._schema = schema
        # These describe the database before the append, and leave out what it had none of.
        self._node_counts = count_each(session, schema.labels, is_label=True)
        self._relationship_counts = count_each(session, schema.types, is_label=False)
        self._stored_types = {
            label: sample_types(session, LabelOrType(label, is_label=True))
            for label in self._node_counts
        }

    @property
    def needs_review(self) -> bool:
        """Return True if stored nodes can decide which rows are rejected."""
        return self._schema.can_reject_rows and bool(self._node_counts)

    def has_relationships(self, type_name: str) -> bool:
        """Return True if the database had a relationship of this type before the append."""
        return type_name in self._relationship_counts

    def review(self, part: KeyedPart) -> KeyedPart:
        """Return the part with the keys that are stored, and its contradicting rows marked.

        STORED_NODE is a struct of each key's NODE_ID and STATE, and of the stored values of any
        properties that the schema's lookups use.
        """
        nodes = part.reread_nodes() if part.reread_nodes else part.nodes
        nodes = {label: rows for label, rows in nodes.items() if len(rows)}
        found: dict[str, list[pl.DataFrame]] = defaultdict(list)
        for label, rows in nodes.items():
            definition = self._schema.labels[label]
            if label in self._node_counts:
                matches = self.match_nodes(label, rows)
                keys = rows.select(*definition.key)[matches[ROW_NUMBER]]
                found[label].append(keys.hstack(matches.drop(ROW_NUMBER)))
                if definition.must_agree:
                    details = self._find_contradictions(label, rows, matches)
                    nodes[label] = rows.with_columns(details)
        for label, keys in self._end_keys(part):
            if label in nodes:
                described = nodes[label].select(keys.columns)
                keys = keys.join(described, on=keys.columns, how="anti", maintain_order="left")
            matches = self._find_nodes(label, keys)
            found[label].append(keys[matches[ROW_NUMBER]].hstack(matches.drop(ROW_NUMBER)))
        for label, keys in self._find_looked_up(part):
            found[label].append(keys)
        stored = {
            label: self._describe_stored(label, frames)
            for label, frames in found.items()
            if any(map(len, frames))
        }
        return KeyedPart(nodes, part.relationships, part.counts, stored)

    def match_nodes(self, label: str, nodes: pl.DataFrame) -> pl.DataFrame:
        """Return ROW_NUMBER, NODE_ID and STATE for each row whose key is stored."""
        if label not in self._node_counts:
            return pl.DataFrame(schema={ROW_NUMBER: pl.Int64, **NODE_SCHEMA})
        definition = self._schema.labels[label]
        matches = self._find_nodes(label, nodes.select(*definition.key))
        # A derived property may replace one of the same name.
        names = dict.fromkeys([*definition.properties, *definition.derived])
        columns = [column for column in names if column in nodes]
        if matches.is_empty() or not columns:
            return matches
        rows = self.node_rows(label, _with_node_ids(nodes.select(columns), matches))
        cases = []
        for column in columns:
            new = rows.expressions[column]
            if column == LABELS:
                cases.append(f"WHEN any(label IN {new} WHERE NOT label IN labels(x)) THEN true")
            else:
                stored = f"stored.{quote_name(name_of(column))}"
                cases.append(f"WHEN NOT coalesce({stored} = {new}, {new} IS NULL) THEN true")
        # Reading all of a node's properties at once is quicker than reading each by its name.
        differing = self._runner.collect(
            rows,
            f"{match_node(rows)} WITH row, x, properties(x) AS stored "
            f"WHERE CASE {' '.join(cases)} ELSE false END",
        )
        states = matches[STATE].clone().scatter(differing[ROW_NUMBER], NodeState.DIFFERENT.value)
        return matches.with_columns(states)

    def node_rows(self, label: str, nodes: pl.DataFrame) -> RowParameters:
        """Encode some columns of a label's nodes, so that values arrive in the stored types.

        One day's file may have a column as numbers and another's as text. The stored type wins.
        """
        definition = self._schema.labels[label]
        conversions = {}
        for column, dtype in definition.dtypes.items():
            stored = self._stored_types.get(label, {}).get(column, frozenset())
            if dtype == pl.Int64 and is_text_only(stored):
                conversions[column] = "toString({0})"
            elif dtype == pl.String and column in definition.key and "long" in stored:
                conversions[column] = _AS_INTEGER
        return RowParameters.from_frame(nodes, conversions)

    def _find_looked_up(self, part: KeyedPart) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield labels with the key, NODE_ID and STATE of the nodes that a lookup may mean."""
        unchanged = pl.lit(NodeState.UNCHANGED.value, pl.UInt8).alias(STATE)
        for end, values in self._values_of_ends(part):
            if end not in self._schema.lookups:
                continue
            labels, columns = self._schema.lookups[end]
            for label in filter(self._node_counts.__contains__, labels):
                definition = self._schema.labels[label]
                for column in (*definition.key, *columns):
                    check_readable(label, column, definition.dtypes[column])
                node_ids = find_by_values(self._runner, label, columns, values)
                keys = read_as_text(self._runner, node_ids, list(definition.key))
                # A node that lacks its key is none of the input's, and only its id tells it apart.
                keys = keys.select(pl.all().fill_null("\0" + pl.lit(node_ids).cast(pl.String)))
                yield label, keys.hstack([node_ids]).with_columns(unchanged)

    def _describe_stored(self, label: str, found: list[pl.DataFrame]) -> pl.DataFrame:
        """Return the key and STORED_NODE of each node that was found, once."""
        columns = self._schema.lookup_columns(label)
        if not columns:
            return _one_row_per_node(pl.concat(found))
        key = self._schema.labels[label].key
        as_text = (rows.with_columns(as_key_text(rows[name]) for name in key) for rows in found)
        nodes = _one_row_per_node(pl.concat(as_text))
        fields = nodes[STORED_NODE].struct.unnest()
        fields = fields.hstack(read_as_text(self._runner, fields[NODE_ID], columns))
        return nodes.with_columns(fields.to_struct(STORED_NODE))

    def _values_of_ends(self, part: KeyedPart) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield each label, group or lookup that ends name, with their distinct values."""
        # An end may name a group of many labels, so equal keys are dropped before that is expanded.
        keys_by_end: dict[tuple[str, str], list[pl.DataFrame]] = defaultdict(list)
        for table in part.relationships:
            for end, side in ((table.pattern.start, START_KEY), (table.pattern.end, END_KEY)):
                keys = table.rows.select(key_columns(side, len(self._schema.key_of(end))))
                keys_by_end[end, str(keys.schema)].append(keys)
        for (end, _), frames in keys_by_end.items():
            yield end, pl.concat(frames).unique(maintain_order=True)

    def _end_keys(self, part: KeyedPart) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield each label that has stored nodes, with the ends' keys that may be among them."""
        keys_by_label = defaultdict(list)
        for end, keys in self._values_of_ends(part):
            if end in self._schema.lookups:
                continue
            for label in self._schema.labels_of(end):
                if label in self._node_counts:
                    keys_by_label[label].append(keys)
        for label, frames in keys_by_label.items():
            key = self._schema.labels[label].key
            keys = pl.concat(cast_keys(frame, key) for frame in frames)
            yield label, keys.drop_nulls().unique(maintain_order=True)

    def _find_nodes(self, label: str, keys: pl.DataFrame) -> pl.DataFrame:
        """Return ROW_NUMBER, NODE_ID and the STATE "unchanged" for each key that is stored."""
        candidates = self._find_candidates(label, keys.to_series())
        rows = self.node_rows(label, keys[candidates])
        cypher = f"MATCH (x:{quote_name(label)} {property_map(rows.expressions)})"
        matches = self._runner.collect(rows, cypher, {NODE_ID: ("id(x)", pl.Int64)})
        return matches.with_columns(
            candidates[matches[ROW_NUMBER]].alias(ROW_NUMBER),
            pl.lit(NodeState.UNCHANGED.value, pl.UInt8).alias(STATE),
        )

    def _find_candidates(self, label: str, values: pl.Series) -> pl.Series:
        """Return the numbers of the rows that are worth a seek, given one column of their keys."""
        all_rows = pl.int_range(len(values), eager=True)
        is_small = self._node_counts[label] * _SEEKS_PER_SCANNED_NODE < len(values)
        if not (is_small and values.dtype in (pl.Int64, pl.String)):
            return all_rows
        # Each stored key is read as text, and a whole float as the integer that equals it.
        key = stored_value(values.name)
        (texts,) = self._session.run(
            f"MATCH (x:{quote_name(label)}) WITH {key} AS key RETURN collect(toStringOrNull("
            "CASE WHEN key IS :: FLOAT THEN toIntegerOrNull(key) ELSE key END))"
        ).value()
        stored_texts = pl.Series(texts, dtype=pl.String)
        return all_rows.filter(values.cast(pl.String).is_in(stored_texts.implode()))

    def _find_contradictions(
        self, label: str, nodes: pl.DataFrame, matches: pl.DataFrame
    ) -> pl.Series:
        """Return a DETAIL for each row that contradicts its stored node, and null for the rest."""
        definition = self._schema.labels[label]
        details = pl.repeat(None, len(nodes), dtype=pl.String, eager=True).alias(DETAIL)
        columns = [
            column
            for column, rule in definition.properties.items()
            if rule.merge_rule == MergeRule.AGREED and column in nodes
        ]
        differing = matches.filter(pl.col(STATE) == NodeState.DIFFERENT)
        if differing.is_empty() or not columns:
            return details
        rows = self.node_rows(label, _with_node_ids(nodes.select(columns), differing))
        cases = []
        for i, column in enumerate(columns):
            stored = stored_value(column)
            new = rows.expressions[column]
            is_equal = are_equal(stored, new, definition.dtypes[column])
            cases.append(
                f"WHEN {stored} IS NOT NULL AND {new} IS NOT NULL AND NOT {is_equal} "
                f"THEN [{i}, {stored}]"
            )
        clashes = self._runner.collect(
            rows,
            f"{match_node(rows)} WITH row, CASE {' '.join(cases)} END AS clash "
            "WHERE clash IS NOT NULL",
            {
                "column": ("clash[0]", pl.Int64),
                "value": ("coalesce(toStringOrNull(clash[1]), 'a list')", pl.String),
            },
        )
        texts = pl.Series(columns)[clashes["column"]] + "\n" + clashes["value"]
        return details.scatter(differing[ROW_NUMBER][clashes[ROW_NUMBER]], texts)


def match_node(rows: RowParameters) -> str:
    """Return the Cypher that binds `x` to the node with each row's NODE_ID."""
    return f"MATCH (x) WHERE id(x) = {rows.expressions[NODE_ID]}"


def _with_node_ids(nodes: pl.DataFrame, matches: pl.DataFrame) -> pl.DataFrame:
    """Return the rows that have a match, each with its NODE_ID."""
    return nodes[matches[ROW_NUMBER]].with_columns(matches[NODE_ID])


def _one_row_per_node(found: pl.DataFrame) -> pl.DataFrame:
    """Return each stored key once, with its id and its greatest state as STORED_NODE."""
    found = found.with_columns(pl.col(STATE).max().over(NODE_ID))
    found = found.filter(pl.col(NODE_ID).is_first_distinct())
    return found.select(pl.exclude(NODE_ID, STATE), pl.struct(NODE_ID, STATE).alias(STORED_NODE))
