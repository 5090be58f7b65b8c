"""Remember which node in the database each node of a built graph is.

The graph's own ids count from 0, so this is an array, which is kept in a file to bound the memory.
The database's ids stay valid for as long as the run holds its lock (see `write_lock`).
"""

from enum import IntEnum
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

# The columns of a node's id in the database, and of its `NodeState`.
NODE_ID = ":node id"
STATE = ":state"
# The columns of the ids that a relationship's ends have in the database.
START_NODE_ID = ":start node id"
END_NODE_ID = ":end node id"
NODE_SCHEMA = pl.Schema({NODE_ID: pl.Int64(), STATE: pl.UInt8()})

_ENTRY = np.dtype([("id", "i8"), ("state", "u1")])
_ENTRIES_PER_EXTENSION = 1 << 16


class NodeState(IntEnum):
    """Says how a node of the input relates to the database. Of two states, the greater holds."""

    UNKNOWN = 0
    STORED = 1
    # It is stored, and the input may have a value or a label that is not exactly as stored.
    DIFFERENT = 2
    # It is stored, and has a label that a sync owns, but is outside that label's scope.
    OUT_OF_SCOPE = 3


class NodeIds:
    """Maps the graph's node ids to a NODE_ID and a STATE."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: NDArray[np.void] = np.zeros(0, _ENTRY)

    def record(
        self, graph_ids: pl.Series, node_ids: pl.Series, state: NodeState | pl.Series
    ) -> None:
        """Note the ids of some distinct nodes, and either the state of all or that of each."""
        positions = self._positions(graph_ids)
        states = self._entries["state"]
        states[positions] = np.maximum(states[positions], np.asarray(state, np.uint8))
        self._entries["id"][positions] = node_ids.to_numpy()

    def look_up(self, graph_ids: pl.Series) -> pl.DataFrame:
        """Return each node's NODE_ID and STATE. The id of an unknown node means nothing."""
        positions = self._positions(graph_ids)
        entries = self._entries[positions]
        return pl.DataFrame({NODE_ID: entries["id"], STATE: entries["state"]}, NODE_SCHEMA)

    def _positions(self, graph_ids: pl.Series) -> NDArray[np.int64]:
        """Return the ids as positions in the array, which is first extended to hold them."""
        positions: NDArray[np.int64] = graph_ids.to_numpy()
        missing = positions.max(initial=-1) + 1 - len(self._entries)
        if missing > 0:
            # The zeros are written out, since a full disk would crash a write to a sparse file.
            with self._path.open("ab") as stream:
                for _ in range(0, missing, _ENTRIES_PER_EXTENSION):
                    stream.write(bytes(_ENTRIES_PER_EXTENSION * _ENTRY.itemsize))
            self._entries = np.memmap(self._path, _ENTRY, "r+")
        return positions
