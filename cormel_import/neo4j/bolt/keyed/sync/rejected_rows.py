"""Find the stored nodes and relationships that a rejected row may stand for.

A bad row is not a deletion, so a sync keeps these. Where a row does not show which one it stands
for, all that it could stand for are kept.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import polars as pl

from cormel_import.engine.keyed.ownership import (
    KEY_PREFIXES,
    TRUSTED_END,
    Ownership,
    RejectedNodes,
    RejectedRelationships,
    Side,
    words_of,
)
from cormel_import.engine.keyed.parts import ROW
from cormel_import.graph.schema import GraphSchema
from cormel_import.graph.values import as_key_text
from cormel_import.neo4j.bolt.keyed.batch_runner import BatchRunner
from cormel_import.neo4j.bolt.keyed.conditions import has_any_label
from cormel_import.neo4j.bolt.keyed.node_ids import END_NODE_ID, START_NODE_ID
from cormel_import.neo4j.bolt.keyed.stored_values import (
    READABLE_TYPES,
    as_stored_text,
    read_as_text,
)

_NODE_IDS: dict[Side, str] = {"start": START_NODE_ID, "end": END_NODE_ID}
_SIDES = list(_NODE_IDS)


@dataclass
class RejectMatcher:
    """Tests stored nodes and relationships against a source's rejected rows."""

    runner: BatchRunner
    schema: GraphSchema
    ownership: Ownership
    # The result of `_rejected_ends`, by the position of its argument in `ownership`.
    _hashed_ends: dict[int, pl.DataFrame] = field(default_factory=dict)

    def match_nodes(self, label: str, node_ids: pl.Series) -> pl.Series:
        """Test whether a rejected row may stand for each of these nodes of a label."""
        is_matched = _all_false(len(node_ids))
        relevant = [rows for rows in self.ownership.rejected_nodes if label in rows.labels]
        if not relevant or node_ids.is_empty():
            return is_matched
        keys = read_as_text(self.runner, node_ids, list(self.schema.labels[label].key))
        for rejected in relevant:
            if rejected.keys:
                hashes = pl.concat(_hash(as_stored_text(self.runner, t)) for t in rejected.keys)
                is_matched |= _is_among(_hash(keys), hashes)
            if rejected.keyless:
                is_matched |= self._share_most_values(node_ids, rejected)
            is_matched |= _is_mentioned(keys, rejected.malformed_words, rejected.key_is_verbatim)
        return is_matched

    def match_both_ends(self, type_name: str, stored: pl.DataFrame) -> pl.Series:
        """Test whether a rejected row has both ends of each of these stored relationships."""
        is_matched = _all_false(len(stored))
        for number, rejected in self._relevant(type_name, stored):
            keys = self._read_end_keys(rejected, stored)
            is_matched |= _has_pair(_hash_ends(keys), self._rejected_ends(number))
        return is_matched

    def match_relationships(
        self, type_name: str, stored: pl.DataFrame, kept_nodes: pl.Series
    ) -> pl.Series:
        """Test whether a rejected row may stand for each of a type's candidates for deletion.

        `stored` must have all of them. `kept_nodes` has the nodes that only a rejected row keeps.
        """
        is_matched = _all_false(len(stored))
        for number, rejected in self._relevant(type_name, stored):
            keys = self._read_end_keys(rejected, stored)
            ends = _hash_ends(keys)
            rows = self._rejected_ends(number)
            # A row stands for the relationships that have both its ends.
            is_matched |= _has_pair(ends, rows)
            # If there are none, one end may be wrong. It then stands for those of the other end.
            unmatched = rows.filter(~_has_pair(rows, ends))
            for side in _SIDES:
                trusted_keys = unmatched.filter(pl.col(TRUSTED_END) == side)[side]
                if trusted_keys.has_nulls():
                    # Neither end of a row can be read, so it may stand for any of them.
                    return pl.repeat(True, len(stored), eager=True)
                is_matched |= _is_among(ends[side], trusted_keys)
            # A malformed row stands for those with an end whose key is among its words.
            for side in [rejected.own_side] if rejected.own_side else _SIDES:
                words = rejected.malformed_words
                is_matched |= _is_mentioned(keys[side], words, rejected.key_is_verbatim[side])
            # A node that is kept also keeps the relationships of its foreign keys.
            if rejected.own_side:
                is_matched |= _is_among(stored[_NODE_IDS[rejected.own_side]], kept_nodes)
        return is_matched

    def _relevant(
        self, type_name: str, stored: pl.DataFrame
    ) -> list[tuple[int, RejectedRelationships]]:
        numbered = enumerate(self.ownership.rejected_relationships if len(stored) else ())
        return [(number, rows) for number, rows in numbered if type_name in rows.types]

    def _share_most_values(self, node_ids: pl.Series, rejected: RejectedNodes) -> pl.Series:
        """Test whether rows without a key have most of each node's values, or it has none."""
        values = defaultdict(list)
        for table in rejected.keyless:
            for column in table.drop(ROW):
                if column.dtype in READABLE_TYPES:
                    values[column.name].append(as_key_text(column))
        if not values:
            return pl.repeat(True, len(node_ids), eager=True)
        stored = read_as_text(self.runner, node_ids, list(values))
        shared = pl.sum_horizontal(_is_among(c, pl.concat(values[c.name])) for c in stored)
        present = pl.sum_horizontal(column.is_not_null() for column in stored)
        return pl.select((2 * shared > present) | (present == 0)).to_series()

    def _read_end_keys(
        self, rejected: RejectedRelationships, stored: pl.DataFrame
    ) -> dict[Side, pl.DataFrame]:
        """Return, as text, the values by which a row would name each end of these relationships."""
        keys = {}
        for side, target in rejected.targets.items():
            labels_by_columns = defaultdict(list)
            for label in self.schema.labels_of(target):
                is_lookup = target in self.schema.lookups
                columns = self.schema.key_of(target if is_lookup else label)
                labels_by_columns[tuple(columns)].append(label)
            alternatives = [
                read_as_text(self.runner, stored[_NODE_IDS[side]], columns, has_any_label(labels))
                for columns, labels in labels_by_columns.items()
            ]
            by_position = enumerate(zip(*alternatives, strict=True))
            keys[side] = pl.select(pl.coalesce(texts).alias(str(i)) for i, texts in by_position)
        return keys

    def _rejected_ends(self, number: int) -> pl.DataFrame:
        """Return TRUSTED_END, and the hash of each side's key, for one entry's rejected rows."""
        if number not in self._hashed_ends:
            frames = [
                pl.DataFrame(schema={"start": pl.UInt64, "end": pl.UInt64, TRUSTED_END: pl.String})
            ]
            for table in self.ownership.rejected_relationships[number].ends:
                keys = {
                    side: as_stored_text(
                        self.runner, table.select(pl.selectors.starts_with(prefix))
                    )
                    for side, prefix in KEY_PREFIXES.items()
                }
                frames.append(_hash_ends(keys).with_columns(table[TRUSTED_END]))
            self._hashed_ends[number] = pl.concat(frames)
        return self._hashed_ends[number]


def _all_false(length: int) -> pl.Series:
    return pl.repeat(False, length, eager=True)


def _hash(keys: pl.DataFrame) -> pl.Series:
    """Hash keys that are text, with null for one that lacks a part. A collision only keeps more."""
    return (
        keys.select(pl.concat_str(pl.all(), separator="\0").alias("key"))
        .select(pl.when(pl.col("key").is_not_null()).then(pl.col("key").hash()))
        .to_series()
    )


def _hash_ends(keys: dict[Side, pl.DataFrame]) -> pl.DataFrame:
    return pl.DataFrame([_hash(keys[side]).alias(side) for side in _SIDES])


def _is_among(values: pl.Series, others: pl.Series) -> pl.Series:
    return values.is_in(others.implode()).fill_null(False)


def _has_pair(ends: pl.DataFrame, others: pl.DataFrame) -> pl.Series:
    """Test whether `others` has a row with the same two hashes as each row of `ends`."""
    pairs = others.select(_SIDES).unique().with_columns(found=True)
    matches = ends.join(pairs, on=_SIDES, how="left", maintain_order="left")
    return matches["found"].fill_null(False)


def _is_mentioned(keys: pl.DataFrame, words: pl.Series | None, key_is_verbatim: bool) -> pl.Series:
    """Test whether the malformed rows, which have these words, may have each key."""
    if words is None or not key_is_verbatim:
        return pl.repeat(words is not None, len(keys), eager=True)
    key_words = words_of(pl.concat_str(pl.all(), separator=" "))
    has_all = key_words.list.eval(pl.element().is_in(words.implode())).list.all()
    return keys.select(has_all.fill_null(False)).to_series()
