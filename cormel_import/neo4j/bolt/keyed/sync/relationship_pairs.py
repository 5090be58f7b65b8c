"""Pair a type's rows with its stored relationships, as multisets of their ends and properties."""

from dataclasses import dataclass

import polars as pl

from cormel_import.graph.schema import GraphSchema, RelationshipType
from cormel_import.graph.tables import END, START
from cormel_import.neo4j.bolt.keyed.batch_runner import ROW_NUMBER, BatchRunner
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID, Change, ChangeSet
from cormel_import.neo4j.bolt.keyed.comparisons import are_identical, find_different
from cormel_import.neo4j.bolt.keyed.conditions import is_owned_relationship, match_by_id
from cormel_import.neo4j.bolt.keyed.node_ids import END_NODE_ID, START_NODE_ID
from cormel_import.neo4j.bolt.keyed.stored_relationships import pair_copies, pair_with_stored
from cormel_import.neo4j.bolt.keyed.sync.rejected_rows import RejectMatcher
from cormel_import.neo4j.bolt.keyed.sync.value_hashes import VALUE_HASH, ValueHasher
from cormel_import.neo4j.bolt.rows import RowParameters

_ENDS = [START_NODE_ID, END_NODE_ID]
_COUNT = ":count"


@dataclass
class RelationshipPairer:
    """Adds to `changes` what one type's rows need."""

    runner: BatchRunner
    schema: GraphSchema
    type_name: str
    hasher: ValueHasher
    matcher: RejectMatcher
    changes: ChangeSet
    # The merged rows that are not written, because a rejected row has the same ends.
    rows_left_as_stored: int = 0

    @property
    def _definition(self) -> RelationshipType:
        return self.schema.types[self.type_name]

    def pair(self, rows: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
        """Plan the creations and updates, and return the owned relationships that are left over.

        Both tables must have all the relationships between any two nodes that they have.
        """
        dtypes = self._definition.dtypes
        rows, stored = _without_pairs(rows, stored, self._pair_by_hash(rows, stored))
        if dtypes:
            rows, stored = _without_pairs(rows, stored, self._pair_in_server(rows, stored, dtypes))
        if scope := self._definition.scope:
            # A relationship without a stamp is taken over only if that is all that it lacks.
            others = pl.Schema({c: dtype for c, dtype in dtypes.items() if c not in scope.columns})
            rows, stored = self._overwrite(rows, stored, self._pair_in_server(rows, stored, others))
        stored = self.keep_owned(stored)
        if dtypes and len(rows) and len(stored):
            rows, stored = self._pair_edits(rows, stored)
        self.changes.add(Change.CREATE_RELATIONSHIPS, self.type_name, rows.drop(_ENDS))
        return stored

    def keep_owned(self, stored: pl.DataFrame) -> pl.DataFrame:
        """Return those of some stored relationships that the source owns."""
        rows = RowParameters.from_frame(stored.select(RELATIONSHIP_ID))
        cypher = f"{match_by_id(rows)} AND {is_owned_relationship(self.schema, self.type_name)}"
        return stored[self.runner.collect(rows, cypher)[ROW_NUMBER]]

    def _pair_in_server(
        self, rows: pl.DataFrame, stored: pl.DataFrame, dtypes: pl.Schema
    ) -> pl.Series:
        """Return for each row the id of a relationship with the same such properties, or null."""
        if rows.is_empty() or stored.is_empty() or not dtypes:
            return pair_copies(rows, stored, _ENDS)
        among = stored[RELATIONSHIP_ID]
        return pair_with_stored(self.runner, self.type_name, dtypes, rows, are_identical, among)

    def _overwrite(
        self, rows: pl.DataFrame, stored: pl.DataFrame, ids: pl.Series
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Plan an update for each row that has an id, and return what is left of both tables."""
        edits = rows.with_columns(ids).drop_nulls(RELATIONSHIP_ID).drop(START, END, *_ENDS)
        self.changes.add(Change.OVERWRITE_RELATIONSHIPS, self.type_name, edits)
        return _without_pairs(rows, stored, ids)

    def _pair_by_hash(self, rows: pl.DataFrame, stored: pl.DataFrame) -> pl.Series:
        """Return the id of an identical relationship for most rows that have one, or else null."""
        dtypes = self._definition.dtypes
        hashed = self.hasher.dtypes
        columns = [*_ENDS, VALUE_HASH] if hashed else _ENDS
        ids = pair_copies(rows.with_columns(self.hasher.hash_rows(rows)), stored, columns)
        others = {column: dtype for column, dtype in dtypes.items() if column not in hashed}
        if others:
            paired = ids.is_not_null().arg_true()
            pairs = rows.select(ids, *(column for column in others if column in rows))[paired]
            different = find_different(self.runner, RowParameters.from_frame(pairs), others)
            ids = ids.scatter(paired[different], None)
        return ids

    def _pair_edits(
        self, rows: pl.DataFrame, stored: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Take rows for edits where two nodes have as many of them as of stored relationships.

        Such a relationship is updated, and so keeps any properties that users have added.
        """
        counted = stored.with_columns(pl.len().over(_ENDS).alias(_COUNT))
        row_counts = rows.group_by(_ENDS).len(_COUNT)
        edited = counted.join(row_counts, on=[*_ENDS, _COUNT], how="semi").sort(RELATIONSHIP_ID)
        has_rejected_row = self.matcher.match_both_ends(self.type_name, edited)
        if self._definition.merged:
            # The stored relationship stays for the rejected row, and must not get a second one.
            self.rows_left_as_stored += int(has_rejected_row.sum())
            rows = rows.join(edited.filter(has_rejected_row), on=_ENDS, how="anti")
        ids = pair_copies(rows, edited.filter(~has_rejected_row), _ENDS)
        return self._overwrite(rows, stored, ids)


def _without_pairs(
    rows: pl.DataFrame, stored: pl.DataFrame, ids: pl.Series
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return both tables without the rows that have an id, and without those relationships."""
    paired = ids.drop_nulls()
    if len(paired) == len(stored):
        stored = stored.clear()
    stored = stored.filter(~pl.col(RELATIONSHIP_ID).is_in(paired.implode()))
    return rows.filter(ids.is_null()), stored
