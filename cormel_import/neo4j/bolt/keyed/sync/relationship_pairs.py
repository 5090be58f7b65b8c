"""Pair a type's rows with its stored relationships, as multisets of their ends and properties."""

from dataclasses import dataclass

import polars as pl

from cormel_import.graph.tables import END, START
from cormel_import.neo4j.bolt.keyed.batch_runner import BatchRunner
from cormel_import.neo4j.bolt.keyed.changes import RELATIONSHIP_ID, Change, ChangeSet
from cormel_import.neo4j.bolt.keyed.comparisons import are_identical, find_different
from cormel_import.neo4j.bolt.keyed.node_ids import END_NODE_ID, START_NODE_ID
from cormel_import.neo4j.bolt.keyed.stored_relationships import pair_copies, pair_with_stored
from cormel_import.neo4j.bolt.keyed.sync.rejected_rows import RejectMatcher
from cormel_import.neo4j.bolt.keyed.sync.value_hashes import VALUE_HASH, ValueHasher
from cormel_import.neo4j.bolt.rows import RowParameters

_ENDS = [START_NODE_ID, END_NODE_ID]
_COUNT = ":count"


@dataclass(frozen=True)
class RelationshipPairer:
    """Adds to `changes` what one type's rows need."""

    runner: BatchRunner
    type_name: str
    dtypes: pl.Schema
    hasher: ValueHasher
    matcher: RejectMatcher
    changes: ChangeSet

    def pair(self, rows: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
        """Plan the creations and updates, and return the stored relationships that are left over.

        Both tables must have all the relationships between any two nodes that they have.
        """
        rows, stored = _without_pairs(rows, stored, self._pair_by_hash(rows, stored))
        if self.dtypes and len(rows) and len(stored):
            identical = pair_with_stored(
                self.runner,
                self.type_name,
                self.dtypes,
                rows,
                are_identical,
                stored[RELATIONSHIP_ID],
            )
            rows, stored = _without_pairs(rows, stored, identical)
            edited = pair_copies(rows, self._find_edited(rows, stored), _ENDS)
            edits = rows.with_columns(edited).drop_nulls(RELATIONSHIP_ID).drop(START, END, *_ENDS)
            self.changes.add(Change.OVERWRITE_RELATIONSHIPS, self.type_name, edits)
            rows, stored = _without_pairs(rows, stored, edited)
        self.changes.add(Change.CREATE_RELATIONSHIPS, self.type_name, rows.drop(_ENDS))
        return stored

    def _pair_by_hash(self, rows: pl.DataFrame, stored: pl.DataFrame) -> pl.Series:
        """Return the id of an identical relationship for most rows that have one, or else null."""
        hashed = self.hasher.dtypes
        columns = [*_ENDS, VALUE_HASH] if hashed else _ENDS
        ids = pair_copies(rows.with_columns(self.hasher.hash_rows(rows)), stored, columns)
        others = {column: dtype for column, dtype in self.dtypes.items() if column not in hashed}
        if others:
            paired = ids.is_not_null().arg_true()
            pairs = rows.select(ids, *(column for column in others if column in rows))[paired]
            different = find_different(self.runner, RowParameters.from_frame(pairs), others)
            ids = ids.scatter(paired[different], None)
        return ids

    def _find_edited(self, rows: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
        """Return those of the unpaired relationships that the unpaired rows are edits of.

        That is so where two nodes have as many of the one as of the other, and no rejected row.
        Such a relationship is updated, and so keeps any properties that users have added.
        """
        counted = stored.with_columns(pl.len().over(_ENDS).alias(_COUNT))
        row_counts = rows.group_by(_ENDS).len(_COUNT)
        edited = counted.join(row_counts, on=[*_ENDS, _COUNT], how="semi").sort(RELATIONSHIP_ID)
        return edited.filter(~self.matcher.match_both_ends(self.type_name, edited))


def _without_pairs(
    rows: pl.DataFrame, stored: pl.DataFrame, ids: pl.Series
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return both tables without the rows that have an id, and without those relationships."""
    paired = ids.drop_nulls()
    if len(paired) == len(stored):
        stored = stored.clear()
    return rows.filter(ids.is_null()), stored.filter(
        ~pl.col(RELATIONSHIP_ID).is_in(paired.implode())
    )
