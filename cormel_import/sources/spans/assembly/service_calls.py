"""Count the calls between services, which the graph holds as CALLS.

A call is a span whose parent is in another service. A client span without children is a call too:
to its *peer*, which has written no span (see `peers.py`).
"""

import numpy as np
import polars as pl

from cormel_import.graph.schema import MAX_INDEXED_BYTES
from cormel_import.sources.spans.assembly.span_frames import AssembledSpans, attribute_columns
from cormel_import.sources.spans.assembly.structure import PARENT_ROW
from cormel_import.sources.spans.calls.peers import PEER_NAME_ATTRIBUTES, peer_name
from cormel_import.sources.spans.model import SPAN

# The name of a client span's peer. It is needed only for a span that may have no children.
PEER = ":peer"


def with_peers(assembled: AssembledSpans, is_wanted: pl.Expr) -> pl.DataFrame:
    """Return the spans with PEER, which is null unless a span is a client that is wanted."""
    spans = assembled.spans
    rows = spans.select(is_wanted & (pl.col("kind") == "client")).to_series().arg_true()
    peers = pl.repeat(None, len(spans), dtype=pl.String, eager=True).alias(PEER)
    if len(rows):
        clients = assembled.with_spans(spans[rows]).messages()
        attributes = attribute_columns(clients, SPAN, PEER_NAME_ATTRIBUTES.__contains__)
        peers = peers.scatter(rows, name_peers(attributes, len(rows)))
    return spans.with_columns(peers)


def name_peers(attributes: list[pl.Series], count: int) -> pl.Series:
    """Return the PEER of `count` spans with these attributes, if a Service can have that name."""
    spans = pl.DataFrame([pl.Series(":row", np.arange(count)), *attributes])
    name = peer_name(spans.columns)
    usable_name = pl.when(name.str.len_bytes() <= MAX_INDEXED_BYTES).then(name)
    return spans.with_columns(usable_name.alias(PEER))[PEER]


def is_childless() -> pl.Expr:
    """Test whether each of some linked spans has no child."""
    return ~pl.int_range(pl.len()).is_in(pl.col(PARENT_ROW).implode())


def count_service_calls(spans: pl.DataFrame) -> pl.DataFrame:
    """Count the `calls` from each `caller` to each other `service`, and those that `failed`.

    The spans must be linked, and have PEER.
    """
    children = spans.select(PARENT_ROW, "service", "failed").filter(pl.col(PARENT_ROW) >= 0)
    answered = children.select(
        spans["service"].gather(children[PARENT_ROW]).alias("caller"), "service", "failed"
    )
    unanswered = spans.select(caller="service", service=PEER, failed="failed").filter(
        spans.select(is_childless()).to_series()
    )
    return total_calls(pl.concat([answered, unanswered]).with_columns(calls=1))


def total_calls(calls: pl.DataFrame) -> pl.DataFrame:
    """Add up `calls` and `failed` for each pair of a `caller` and another `service`."""
    return (
        calls.filter(pl.col("caller") != pl.col("service"))
        .group_by("caller", "service", maintain_order=True)
        .agg(pl.col("calls", "failed").cast(pl.Int64).sum())
    )
