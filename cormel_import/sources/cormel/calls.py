"""The graph as the report needs it: a row per tree, per call in a tree, and per hop of a call."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.sources.cormel.model import H, T, U
from cormel_import.sources.cormel.sharing import POSITION

# Columns of ours start with a colon, as no field does. TREE is the TreeKey.
TREE, PARENT, DEPTH, FAILED = ":tree", ":parent", ":depth", ":failed"
RESPONSE, HOP, OWN, HOPS = ":response", ":hop", ":own", ":hops"

_NEEDED: dict[str, dict[str, Any]] = {
    U: {
        "TreeStatus": pl.String,
        "TimeStamp": pl.Int64,
        "Destination": pl.String,
    },
    T: {
        **dict.fromkeys(("Initiator", "Destination", "QueryType", "TrxNb", "key"), pl.String),
        **dict.fromkeys((ID, "TimeStamp", "ReplyErrorCode"), pl.Int64),
    },
    H: {ID: pl.Int64, "RespTimeSec": pl.Float64, "HopTimeSec": pl.Float64},
}


@dataclass(frozen=True)
class Traces:
    """`roots` has a row per U, `calls` one per tree and T, and `links` one per HAS_T.

    FAILED is null for a tree without a status. A call's RESPONSE and HOP are the longest of its
    hops' times, and OWN is its response less the calls that it makes and the hops to them.
    """

    roots: pl.DataFrame
    calls: pl.DataFrame
    links: pl.DataFrame
    hops: pl.DataFrame

    @property
    def trees(self) -> pl.DataFrame:
        return self.roots.unique(TREE, keep="first", maintain_order=True)

    def responses(self) -> dict[int, float]:
        """Each tree's response time, where its first call has one."""
        first = self.calls.filter(pl.col(DEPTH) == 1).drop_nulls(RESPONSE)
        return dict(first.select(TREE, RESPONSE).rows())

    def with_status(self) -> "Traces":
        roots = self.roots.drop_nulls(FAILED)
        return Traces(
            roots,
            *(f.join(roots, on=TREE, how="semi") for f in (self.calls, self.links, self.hops)),
        )


def traces_of(graph: GraphPart) -> Traces:
    roots = _nodes(graph, U).with_columns(
        pl.col("TreeKey").alias(TREE), (pl.col("TreeStatus") != "OK").alias(FAILED)
    )
    links = _links(graph, "HAS_T").select(TREE, PARENT, ID)
    hops = _links(graph, "HAS_H").join(_nodes(graph, H), on=ID).drop(ID).rename({PARENT: ID})
    times = hops.group_by(TREE, ID).agg(
        _longest("RespTimeSec").alias(RESPONSE),
        _longest("HopTimeSec").alias(HOP),
        pl.col(HOPS).sum(),
    )
    below = (
        links.join(times, on=(TREE, ID))
        .group_by(TREE, pl.col(PARENT).alias(ID))
        .agg((pl.col(RESPONSE).sum() + pl.col(HOP).sum()).alias(OWN))
    )
    calls = (
        _depths(roots, links)
        .join(_nodes(graph, T), on=ID)
        .join(times, on=(TREE, ID), how="left")
        .join(below, on=(TREE, ID), how="left")
        .with_columns(
            (pl.col(RESPONSE) - pl.col(OWN).fill_null(0)).round(9).alias(OWN),
            pl.col(HOPS).fill_null(0),
        )
        .sort(TREE, DEPTH, ID)
    )
    return Traces(roots, calls, links, hops)


def _longest(name: str) -> pl.Expr:
    return pl.col(name).filter(pl.col(name).is_between(-1e30, 1e30)).max()


def _nodes(graph: GraphPart, label: str) -> pl.DataFrame:
    """A needed field that the schema lacks, or has with another type, is null."""
    frame = graph.nodes.get(label, pl.DataFrame(schema=_NEEDED[label]))
    lacking = {
        name: kind for name, kind in _NEEDED[label].items() if frame.schema.get(name) != kind
    }
    return frame.with_columns(pl.lit(None, kind).alias(name) for name, kind in lacking.items())


def _links(graph: GraphPart, kind: str) -> pl.DataFrame:
    if kind not in graph.relationships:
        return pl.DataFrame(schema=dict.fromkeys((TREE, PARENT, ID, HOPS), pl.Int64))
    passes = pl.col(POSITION).list.len() if kind == "HAS_H" else pl.lit(1)
    return graph.relationships[kind].select(
        pl.col("Rel_TreeKey").alias(TREE),
        pl.col(START).alias(PARENT),
        pl.col(END).alias(ID),
        passes.cast(pl.Int64).alias(HOPS),
    )


def _depths(roots: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """Each T of each tree once, with the parent by which it is first reached."""
    below: dict[tuple[int, int], list[int]] = {}
    for tree, parent, child in links.sort(ID).iter_rows():
        below.setdefault((tree, parent), []).append(child)
    reached = [(tree, -1, root, 0) for tree, root in roots.select(TREE, ID).iter_rows()]
    seen = set()
    for tree, _, node, depth in reached:
        for child in below.get((tree, node), ()):
            if (tree, child) not in seen:
                seen.add((tree, child))
                reached.append((tree, node, child, depth + 1))
    schema = dict.fromkeys((TREE, PARENT, ID, DEPTH), pl.Int64)
    return pl.DataFrame(reached[len(roots) :], schema, orient="row")
