"""Define what a source hands to the keyed engine, and how the engine reports rejected rows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

import polars as pl

from cormel_import.graph.schema import RelationshipPattern

# A source whose rows may be rejected adds two columns to each node and relationship. ROW is the
# input row that it came from, within the part. ENTRY numbers the source's rule that made it.
ROW = ":row"
ENTRY = ":entry"
START_ROW = ":start row"
END_ROW = ":end row"
REJECT_REASON = ":why"
DETAIL = ":detail"
REJECTION_SCHEMA = pl.Schema(
    {ROW: pl.UInt32(), ENTRY: pl.UInt32(), REJECT_REASON: pl.UInt8(), DETAIL: pl.String()}
)


class RejectReason(IntEnum):
    """Names the reason why the engine rejected a row."""

    # DETAIL is the property's column, a line break, and the value that the node has.
    CONTRADICTS = 0
    # For these, DETAIL is `start` or `end`.
    NO_NODE = 1
    SEVERAL_NODES = 2
    # The end is a node from the same input row, and that node was rejected.
    NODE_REJECTED = 3


@dataclass(frozen=True)
class KeyedRelationships:
    """Relationships of one pattern, with their ends' keys in the columns from `key_columns`.

    If an end matches no node and `creates_nodes` is set, a node with just that key is created.
    Otherwise the row is rejected.

    If the destination needs no keys, an end that is one of the part's own nodes may be given by its
    row index, as START_ROW or END_ROW. Its key is then not hashed again.
    """

    pattern: RelationshipPattern
    rows: pl.DataFrame
    creates_nodes: bool = True


@dataclass(frozen=True)
class KeyedPart:
    """Represents a batch of nodes, by label, and relationships that a source has read.

    Nodes must have their label's key columns. All other properties are optional.

    - `counts` are any counters of the source. The engine adds them up.
    - `stored_keys` has, by label, the keys that the destination already has, beside a column
      STORED_NODE, which the destination gets back with each node's id. A node that contradicts the
      stored one has a DETAIL.
    - `reread_nodes`, if given, returns the same nodes with all their properties. `nodes` then need
      only keys. It is called later, in a worker, so that the properties are not kept on disk.
    """

    nodes: dict[str, pl.DataFrame] = field(default_factory=dict)
    relationships: list[KeyedRelationships] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    stored_keys: dict[str, pl.DataFrame] = field(default_factory=dict)
    reread_nodes: Callable[[], dict[str, pl.DataFrame]] | None = None


def build_rejections(
    rows: pl.DataFrame, why: RejectReason | pl.Expr, detail: pl.Expr
) -> pl.DataFrame:
    """Return a table in REJECTION_SCHEMA that rejects these rows."""
    reason = pl.lit(why.value) if isinstance(why, RejectReason) else why
    return rows.select(ROW, ENTRY, reason.alias(REJECT_REASON), detail.alias(DETAIL)).cast(
        REJECTION_SCHEMA
    )
