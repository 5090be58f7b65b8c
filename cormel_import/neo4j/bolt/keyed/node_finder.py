"""Find the stored nodes that some keys or other values stand for, by index seeks.

The time depends on the number of keys, and not on the size of the database.
"""

from collections.abc import Collection, Mapping, Sequence

import polars as pl
from neo4j import Session

from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.values import KEY_TYPES, cast_keys
from cormel_import.neo4j.bolt.cypher_text import quote_name
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.merge_clauses import property_map, stored_value
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID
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
_VALUE = ":value"


class NodeFinder:
    """Searches some labels. `conditions` has for each a test that the node `x` must pass."""

    def __init__(
        self,
        session: Session,
        runner: BatchRunner,
        schema: GraphSchema,
        conditions: Mapping[str, str],
    ) -> None:
        self._session = session
        self._runner = runner
        self._schema = schema
        self._conditions = conditions
        self._counts = count_each(session, conditions, is_label=True)
        self._stored_types = {
            label: sample_types(session, LabelOrType(label, is_label=True))
            for label in self._counts
        }

    @property
    def labels(self) -> Collection[str]:
        """Return those of the labels that have nodes."""
        return self._counts.keys()

    def conversions(self, label: str) -> dict[str, str]:
        """Return, by column, the Cypher that gives a label's new values the stored types.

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
        return conversions

    def find_by_key(self, label: str, keys: pl.DataFrame) -> pl.DataFrame:
        """Return ROW_NUMBER and NODE_ID for each key that is stored."""
        candidates = self._find_candidates(label, keys.to_series())
        rows = RowParameters.from_frame(keys[candidates], self.conversions(label))
        cypher = (
            f"MATCH (x:{quote_name(label)} {property_map(rows.expressions)}) "
            f"WHERE {self._conditions[label]}"
        )
        matches = self._runner.collect(rows, cypher, {NODE_ID: ("id(x)", pl.Int64)})
        return matches.with_columns(candidates[matches[ROW_NUMBER]].alias(ROW_NUMBER))

    def find_by_values(self, label: str, columns: Sequence[str], values: pl.DataFrame) -> pl.Series:
        """Return the id of each node that has a row's values, in any type that is the same key.

        The engine decides which node an end means, so this may find too many, but never too few.
        """
        forms: list[pl.Series] = []
        forms_by_column = {}
        for column, given in zip(columns, values, strict=True):
            frame = given.to_frame()
            converted = [cast_keys(frame, {_VALUE: dtype})[_VALUE] for dtype in KEY_TYPES]
            if given.dtype not in KEY_TYPES:
                converted.append(given)
            usable = [form for form in converted if form.count()]
            names = [str(len(forms) + number) for number in range(len(usable))]
            forms += (form.alias(name) for form, name in zip(usable, names, strict=True))
            forms_by_column[column] = names
        rows = RowParameters.from_frame(pl.DataFrame(forms))
        conditions = [
            f"{stored_value(column)} IN [{', '.join(rows.expressions[name] for name in names)}]"
            for column, names in forms_by_column.items()
        ]
        conditions.append(self._conditions[label])
        cypher = f"MATCH (x:{quote_name(label)}) WHERE {' AND '.join(conditions)}"
        found = self._runner.collect(rows, cypher, {NODE_ID: ("id(x)", pl.Int64)})
        return found[NODE_ID].unique(maintain_order=True)

    def _find_candidates(self, label: str, values: pl.Series) -> pl.Series:
        """Return the numbers of the rows that are worth a seek, given one column of their keys."""
        all_rows = pl.int_range(len(values), eager=True)
        is_small = self._counts[label] * _SEEKS_PER_SCANNED_NODE < len(values)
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
