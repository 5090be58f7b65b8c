"""A graph of CorMel trees as the table of calls: a U is a root, a T a call, and an H a hop."""

from typing import Any

import polars as pl

from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.sources.cormel.avro.timestamps import microseconds
from cormel_import.sources.cormel.model import H, T, U
from cormel_import.sources.cormel.resolver.sharing import POSITION
from cormel_import.tracing import calls as c
from cormel_import.tracing.calls import (
    DEPTH,
    HOP_COUNT,
    HOP_TIME,
    PARENT,
    RESPONSE_TIME,
    SELF_TIME,
    TRACE_KEY,
    CallTable,
)

# The field that each of the table's columns comes from.
FIELDS = {
    c.CALLER: "Initiator",
    c.SERVICE: "Destination",
    c.OPERATION: "QueryType",
    c.SILHOUETTE: "Silhouette",
}
SERVICE_FIELDS = (FIELDS[c.CALLER], FIELDS[c.SERVICE])
_ROOT_WORDS = {name: FIELDS[name] for name in (c.SERVICE, c.SILHOUETTE)}
_TREE_IDENTIFIERS, _CALL_IDENTIFIERS = ("DcxId", "TreeId", "TreeStatus"), ("TrxNb", "key")
# These number, time or label a segment, so failures cannot have one in common.
_NO_ATTRIBUTES = {
    *_TREE_IDENTIFIERS,
    *_CALL_IDENTIFIERS,
    *("nodeType", "CausingId", "TimeStamp", "CormelFile", "TreeKey"),
    *("TransactionStatus", "AppEventFile"),
}
_NEEDED: dict[str, dict[str, Any]] = {
    U: {
        "TreeStatus": pl.String,
        "Destination": pl.String,
    },
    T: {
        **dict.fromkeys(("Initiator", "Destination", "QueryType", "TrxNb", "key"), pl.String),
        "TransactionStatus": pl.String,
        **dict.fromkeys((ID, "TimeStamp", "ReplyErrorCode"), pl.Int64),
    },
    H: {ID: pl.Int64, "RespTimeSec": pl.Float64, "HopTimeSec": pl.Float64},
}


def call_table(graph: GraphPart) -> CallTable:
    roots, links = _roots(graph), _links(graph, "HAS_T").select(TRACE_KEY, PARENT, ID)
    hops = _links(graph, "HAS_H").join(_nodes(graph, H), on=ID).drop(ID).rename({PARENT: ID})
    times = hops.group_by(TRACE_KEY, ID).agg(
        plausible_seconds(pl.col("RespTimeSec")).max().alias(RESPONSE_TIME),
        plausible_seconds(pl.col("HopTimeSec")).max().alias(HOP_TIME),
        pl.col(HOP_COUNT).sum(),
    )
    below = (
        links.join(times, on=(TRACE_KEY, ID))
        .group_by(TRACE_KEY, pl.col(PARENT).alias(ID))
        .agg((pl.col(RESPONSE_TIME).sum() + pl.col(HOP_TIME).sum()).alias(SELF_TIME))
    )
    calls = (
        _depths(roots, links)
        .join(_calls(graph), on=ID)
        .join(times, on=(TRACE_KEY, ID), how="left")
        .join(below, on=(TRACE_KEY, ID), how="left")
        .with_columns(
            (pl.col(RESPONSE_TIME) - pl.col(SELF_TIME).fill_null(0)).round(9).alias(SELF_TIME),
            pl.col(HOP_COUNT).fill_null(0),
        )
        .with_columns((pl.col(c.START_OFFSET) - pl.col(c.START_OFFSET).min().over(TRACE_KEY)) / 1e6)
        .sort(TRACE_KEY, DEPTH, ID)
    )
    sizes = [
        name for name, kind in hops.schema.items() if kind == pl.Int64 and name.endswith("SizeB")
    ]
    hops = hops.drop(*sizes, *_NO_ATTRIBUTES, strict=False)
    return CallTable(
        roots, calls, links, hops, _ROOT_WORDS, _TREE_IDENTIFIERS, _CALL_IDENTIFIERS, "DuName"
    )


def _roots(graph: GraphPart) -> pl.DataFrame:
    roots = (
        _nodes(graph, U)
        .with_columns(
            pl.col("TreeKey").alias(TRACE_KEY),
            pl.col("key").alias(c.TRACE_NAME),
            (pl.col("TreeStatus") != "OK").alias(c.FAILED),
        )
        .rename({"Destination": c.SERVICE, "Silhouette": c.SILHOUETTE})
    )
    return roots.drop(_NO_ATTRIBUTES.difference(_TREE_IDENTIFIERS), strict=False)


def _calls(graph: GraphPart) -> pl.DataFrame:
    code, status = pl.col("ReplyErrorCode"), pl.col("TransactionStatus")
    errors = (
        pl.when(code != 0).then(pl.format("error {}", code)),
        pl.when(status != "OK").then(status),
    )
    calls = _nodes(graph, T).with_columns(
        pl.col("QueryType").alias(c.OPERATION),
        pl.col("TimeStamp").alias(c.START_TIME),
        microseconds(pl.col("TimeStamp")).alias(c.START_OFFSET),
        (code != 0).alias(c.HAS_ERROR),
        pl.concat_str(errors, separator=", ", ignore_nulls=True)
        .replace("", None)
        .alias(c.ERROR_TEXT),
        *(pl.lit(False).alias(name) for name in (c.ONLY_WAITS, c.UNANSWERED)),
    )
    calls = calls.rename({"Initiator": c.CALLER, "Destination": c.SERVICE})
    return calls.drop(_NO_ATTRIBUTES.difference(_CALL_IDENTIFIERS), strict=False)


def plausible_seconds(seconds: pl.Expr) -> pl.Expr:
    return pl.when(seconds.is_between(-1e30, 1e30)).then(seconds)


def _nodes(graph: GraphPart, label: str) -> pl.DataFrame:
    """A needed field that the schema lacks, or has with another type, is null."""
    frame = graph.nodes.get(label, pl.DataFrame(schema=_NEEDED[label]))
    lacking = {
        name: kind for name, kind in _NEEDED[label].items() if frame.schema.get(name) != kind
    }
    return frame.with_columns(pl.lit(None, kind).alias(name) for name, kind in lacking.items())


def _links(graph: GraphPart, kind: str) -> pl.DataFrame:
    if kind not in graph.relationships:
        return pl.DataFrame(schema=dict.fromkeys((TRACE_KEY, PARENT, ID, HOP_COUNT), pl.Int64))
    passes = pl.col(POSITION).list.len() if kind == "HAS_H" else pl.lit(1)
    return graph.relationships[kind].select(
        pl.col("Rel_TreeKey").alias(TRACE_KEY),
        pl.col(START).alias(PARENT),
        pl.col(END).alias(ID),
        passes.cast(pl.Int64).alias(HOP_COUNT),
    )


def _depths(roots: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """Each T of each tree once, with the parent by which it is first reached."""
    below: dict[tuple[int, int], list[int]] = {}
    for tree, parent, child in links.sort(ID).iter_rows():
        below.setdefault((tree, parent), []).append(child)
    reached = [(tree, -1, root, 0) for tree, root in roots.select(TRACE_KEY, ID).iter_rows()]
    seen = set()
    for tree, _, node, depth in reached:
        for child in below.get((tree, node), ()):
            if (tree, child) not in seen:
                seen.add((tree, child))
                reached.append((tree, node, child, depth + 1))
    schema = dict.fromkeys((TRACE_KEY, PARENT, ID, DEPTH), pl.Int64)
    return pl.DataFrame(reached[len(roots) :], schema, orient="row")
