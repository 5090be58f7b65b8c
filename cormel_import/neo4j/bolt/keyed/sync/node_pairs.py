"""Pair a label's stored nodes with the graph's, by their keys.

Both sides are spilled with the digests of their keys, and joined in ranges of those digests.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import polars as pl

from cormel_import.engine.keyed.digests import digest_keys
from cormel_import.engine.keyed.mentions import DIGEST_COLUMNS, spill_digests
from cormel_import.engine.keyed.ranges import SpilledTable, read_in_step
from cormel_import.engine.spill import read_spill
from cormel_import.graph.tables import ID
from cormel_import.neo4j.bolt.keyed.batch_runner import BatchRunner
from cormel_import.neo4j.bolt.keyed.node_ids import NODE_ID, NodeIds, NodeState
from cormel_import.neo4j.bolt.keyed.stored_values import as_stored_text
from cormel_import.neo4j.bolt.keyed.sync.scans import IN_SCOPE
from cormel_import.neo4j.bolt.keyed.sync.value_hashes import VALUE_HASH, ValueHasher

_NEW_HASH = ":new hash"


class NodePairer:
    """Records pairs in `node_ids`. No stored node is in two, even if it has two owned labels."""

    def __init__(
        self, runner: BatchRunner, node_ids: NodeIds, new_spill_path: Callable[[], Path]
    ) -> None:
        self._runner = runner
        self._node_ids = node_ids
        self._new_spill_path = new_spill_path
        # A flag for each of the database's node ids.
        self._is_paired = np.zeros(0, bool)

    def pair(
        self, key: list[str], hasher: ValueHasher, paths: list[Path], scan: Iterable[pl.DataFrame]
    ) -> pl.Series:
        """Pair the nodes in `paths` with the scanned ones. Return the unpaired ids in scope."""
        leftovers = [pl.DataFrame(schema={NODE_ID: pl.Int64, IN_SCOPE: pl.Boolean})]
        stored_spills = []
        for stored in scan:
            has_key = stored.select(pl.all_horizontal(pl.col(key).is_not_null())).to_series()
            can_pair = has_key & ~self.is_paired(stored[NODE_ID]) & bool(paths)
            if can_pair.any():
                keyed = stored.filter(can_pair)
                stored_spills.append(self._spill_keys(keyed.drop(key), keyed.select(key)))
            leftovers.append(stored.filter(~can_pair).select(NODE_ID, IN_SCOPE))
        if stored_spills:
            graph_spills = [self._spill_graph_nodes(key, hasher, path) for path in paths]
            for nodes, stored in read_in_step(graph_spills, stored_spills):
                leftovers.append(self._pair_range(nodes, stored))
        return pl.concat(leftovers).filter(IN_SCOPE)[NODE_ID]

    def is_paired(self, node_ids: pl.Series) -> pl.Series:
        """Test whether each of these stored nodes is paired, under any label."""
        positions = node_ids.to_numpy()
        missing = positions.max(initial=-1) + 1 - len(self._is_paired)
        if missing > 0:
            self._is_paired = np.pad(self._is_paired, (0, max(missing, len(self._is_paired))))
        return pl.Series(self._is_paired[positions])

    def _pair_range(self, nodes: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
        """Record the pairs in one range of digests, and return the stored nodes that have none."""
        pairs = stored.join(nodes, on=DIGEST_COLUMNS, how="left")
        # Without a constraint, or as 1 and '1', a key can be stored twice. The first one stays.
        pairs = pairs.sort(IN_SCOPE, NODE_ID, descending=[True, False])
        has_pair = pairs[ID].is_not_null() & pairs[ID].is_first_distinct()
        paired = pairs.filter(has_pair)
        self._is_paired[paired[NODE_ID].to_numpy()] = True
        self._node_ids.record(paired[ID], paired[NODE_ID], NodeState.STORED)
        different = paired.filter(pl.col(VALUE_HASH).ne_missing(pl.col(_NEW_HASH)))
        self._node_ids.record(different[ID], different[NODE_ID], NodeState.DIFFERENT)
        return pairs.filter(~has_pair).select(NODE_ID, IN_SCOPE)

    def _spill_graph_nodes(self, key: list[str], hasher: ValueHasher, path: Path) -> SpilledTable:
        nodes = read_spill(path)
        keys = nodes.select(key)
        if any(dtype != pl.Int64 for dtype in keys.dtypes):
            keys = as_stored_text(self._runner, keys)
        return self._spill_keys(nodes.select(ID, hasher.hash_rows(nodes).alias(_NEW_HASH)), keys)

    def _spill_keys(self, ids: pl.DataFrame, keys: pl.DataFrame) -> SpilledTable:
        digests = pl.DataFrame(digest_keys(keys), DIGEST_COLUMNS, orient="row")
        return spill_digests(ids.hstack(digests), self._new_spill_path())
