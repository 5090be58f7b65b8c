"""Convert a graph of CorMel trees to the `CallTable` that filters and the report work on.

A U becomes a root, a T a call, and an H a hop. A node that several trees share gets a row for each.
"""

from typing import Any

import polars as pl

from cormel_import.graph.tables import END, ID, START, GraphPart
from cormel_import.sources.cormel.avro.timestamps import microseconds
from cormel_import.sources.cormel.model import H, T, U
from cormel_import.sources.cormel.resolver.sharing import POSITIONS
from cormel_import.tracing.calls import (
    CALLER,
    DEPTH,
    ERROR_TEXT,
    FAILED,
    HAS_ERROR,
    HOP_COUNT,
    HOP_TIME,
    ONLY_WAITS,
    OPERATION,
    PARENT,
    RESPONSE_TIME,
    SELF_TIME,
    SERVICE,
    SILHOUETTE,
    START_OFFSET,
    START_TIME,
    TRACE_KEY,
    TRACE_NAME,
    UNANSWERED,
    CallTable,
)

# The CorMel field that each of these columns of the call table comes from.
FIELD_BY_COLUMN = {
    CALLER: "Initiator",
    SERVICE: "Destination",
    OPERATION: "QueryType",
    SILHOUETTE: "Silhouette",
}
SERVICE_FIELDS = (FIELD_BY_COLUMN[CALLER], FIELD_BY_COLUMN[SERVICE])

_ROOT_COLUMN_TITLES = {column: FIELD_BY_COLUMN[column] for column in (SERVICE, SILHOUETTE)}
_TREE_ID_COLUMNS = ("DcxId", "TreeId", "TreeStatus")
_CALL_ID_COLUMNS = ("TrxNb", "key")
# These identify, time or label a segment, so they are not attributes that failures could share.
_NON_ATTRIBUTES = {
    *_TREE_ID_COLUMNS,
    *_CALL_ID_COLUMNS,
    "nodeType",
    "CausingId",
    "TimeStamp",
    "CormelFile",
    "TreeKey",
    "TransactionStatus",
    "AppEventFile",
}
# The columns that this module reads, with their types, by label.
_EXPECTED_COLUMNS: dict[str, dict[str, Any]] = {
    U: {"TreeStatus": pl.String, "Destination": pl.String},
    T: {
        **dict.fromkeys(("Initiator", "Destination", "QueryType", "TrxNb", "key"), pl.String),
        "TransactionStatus": pl.String,
        **dict.fromkeys((ID, "TimeStamp", "ReplyErrorCode"), pl.Int64),
    },
    H: {ID: pl.Int64, "RespTimeSec": pl.Float64, "HopTimeSec": pl.Float64},
}
_MAX_PLAUSIBLE_SECONDS = 1e30
_MICROSECONDS_PER_SECOND = 1e6


def call_table(graph: GraphPart) -> CallTable:
    """Build the call table of a graph of whole trees.

    A call's response time and hop time are the longest among its hops. Its self time is its
    response time, less the response times and hop times of the calls that it makes.
    """
    roots = _root_rows(graph)
    links = _links(graph, "HAS_T").select(TRACE_KEY, PARENT, ID)
    hops = _links(graph, "HAS_H").join(_nodes(graph, H), on=ID).drop(ID).rename({PARENT: ID})
    call_times = hops.group_by(TRACE_KEY, ID).agg(
        plausible_seconds(pl.col("RespTimeSec")).max().alias(RESPONSE_TIME),
        plausible_seconds(pl.col("HopTimeSec")).max().alias(HOP_TIME),
        pl.col(HOP_COUNT).sum(),
    )
    # The SELF_TIME column first holds the time spent in children, and is then overwritten.
    time_in_children = (
        links.join(call_times, on=(TRACE_KEY, ID))
        .group_by(TRACE_KEY, pl.col(PARENT).alias(ID))
        .agg((pl.col(RESPONSE_TIME).sum() + pl.col(HOP_TIME).sum()).alias(SELF_TIME))
    )
    self_time = (pl.col(RESPONSE_TIME) - pl.col(SELF_TIME).fill_null(0)).round(9)
    since_tree_start = pl.col(START_OFFSET) - pl.col(START_OFFSET).min().over(TRACE_KEY)
    calls = (
        _walk_trees(roots, links)
        .join(_call_rows(graph), on=ID)
        .join(call_times, on=(TRACE_KEY, ID), how="left")
        .join(time_in_children, on=(TRACE_KEY, ID), how="left")
        .with_columns(self_time.alias(SELF_TIME), pl.col(HOP_COUNT).fill_null(0))
        .with_columns(since_tree_start / _MICROSECONDS_PER_SECOND)
        .sort(TRACE_KEY, DEPTH, ID)
    )
    size_columns = [
        name for name, dtype in hops.schema.items() if dtype == pl.Int64 and name.endswith("SizeB")
    ]
    hops = hops.drop(*size_columns, *_NON_ATTRIBUTES, strict=False)
    return CallTable(
        roots,
        calls,
        links,
        hops,
        column_titles=_ROOT_COLUMN_TITLES,
        trace_id_columns=_TREE_ID_COLUMNS,
        call_id_columns=_CALL_ID_COLUMNS,
        host_column="DuName",
        error_column="ReplyErrorCode",
    )


def plausible_seconds(seconds: pl.Expr) -> pl.Expr:
    """Replace NaN, infinite and absurdly large times with null."""
    is_plausible = seconds.is_between(-_MAX_PLAUSIBLE_SECONDS, _MAX_PLAUSIBLE_SECONDS)
    return pl.when(is_plausible).then(seconds)


def _root_rows(graph: GraphPart) -> pl.DataFrame:
    roots = _nodes(graph, U).with_columns(
        pl.col("TreeKey").alias(TRACE_KEY),
        pl.col("key").alias(TRACE_NAME),
        (pl.col("TreeStatus") != "OK").alias(FAILED),
    )
    roots = roots.rename({"Destination": SERVICE, "Silhouette": SILHOUETTE})
    return roots.drop(_NON_ATTRIBUTES.difference(_TREE_ID_COLUMNS), strict=False)


def _call_rows(graph: GraphPart) -> pl.DataFrame:
    """Return a row for each T, with the columns that do not depend on its tree."""
    error_code = pl.col("ReplyErrorCode")
    status = pl.col("TransactionStatus")
    error_text = pl.concat_str(
        pl.when(error_code != 0).then(pl.format("error {}", error_code)),
        pl.when(status != "OK").then(status),
        separator=", ",
        ignore_nulls=True,
    )
    calls = _nodes(graph, T).with_columns(
        pl.col("QueryType").alias(OPERATION),
        pl.col("TimeStamp").alias(START_TIME),
        microseconds(pl.col("TimeStamp")).alias(START_OFFSET),
        (error_code != 0).alias(HAS_ERROR),
        error_text.replace("", None).alias(ERROR_TEXT),
        pl.lit(False).alias(ONLY_WAITS),
        pl.lit(False).alias(UNANSWERED),
    )
    calls = calls.rename({"Initiator": CALLER, "Destination": SERVICE})
    return calls.drop(_NON_ATTRIBUTES.difference(_CALL_ID_COLUMNS), strict=False)


def _nodes(graph: GraphPart, label: str) -> pl.DataFrame:
    """Return a label's nodes. An expected column that is missing or has another type is null."""
    expected = _EXPECTED_COLUMNS[label]
    nodes = graph.nodes.get(label, pl.DataFrame(schema=expected))
    return nodes.with_columns(
        pl.lit(None, dtype).alias(name)
        for name, dtype in expected.items()
        if nodes.schema.get(name) != dtype
    )


def _links(graph: GraphPart, type_name: str) -> pl.DataFrame:
    """Return the relationships of a type. HOP_COUNT says how often a T passes through an H."""
    if type_name not in graph.relationships:
        return pl.DataFrame(schema=dict.fromkeys((TRACE_KEY, PARENT, ID, HOP_COUNT), pl.Int64))
    occurrences = pl.col(POSITIONS).list.len() if type_name == "HAS_H" else pl.lit(1)
    return graph.relationships[type_name].select(
        pl.col("Rel_TreeKey").alias(TRACE_KEY),
        pl.col(START).alias(PARENT),
        pl.col(END).alias(ID),
        occurrences.cast(pl.Int64).alias(HOP_COUNT),
    )


def _walk_trees(roots: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """Return each T of each tree once, with its depth and the parent that first reaches it."""
    children: dict[tuple[int, int], list[int]] = {}
    for tree, parent, child in links.sort(ID).iter_rows():
        children.setdefault((tree, parent), []).append(child)
    # The search is breadth-first: the queue grows while it is iterated, and is also the result.
    queue = [(tree, -1, root, 0) for tree, root in roots.select(TRACE_KEY, ID).iter_rows()]
    visited = set()
    for tree, _, node, depth in queue:
        for child in children.get((tree, node), ()):
            if (tree, child) not in visited:
                visited.add((tree, child))
                queue.append((tree, node, child, depth + 1))
    schema = dict.fromkeys((TRACE_KEY, PARENT, ID, DEPTH), pl.Int64)
    return pl.DataFrame(queue[len(roots) :], schema, orient="row")
