"""PageRank, betweenness and closeness: of services, and of calls in their trees."""

from collections import Counter
from functools import cache
from typing import Any, cast

import polars as pl
import rustworkx

from cormel_import.graph.tables import ID
from cormel_import.results.report import ServiceCentrality
from cormel_import.tracing.calls import (
    CALLER,
    FAILED,
    PARENT,
    SERVICE,
    TRACE_KEY,
    WEIGHT,
    CallTable,
)

MEASURES = ("pagerank", "betweenness", "closeness")
# The work grows with the number of services times that of their calls.
MOST_SERVICES = 10_000
_DAMPING = 0.85


def service_calls(traces: CallTable) -> pl.DataFrame:
    """For each pair of a service and another that it calls: in how many trees, and failed ones."""
    calls = traces.calls.filter(pl.col(CALLER) != pl.col(SERVICE))
    return failure_counts(traces, calls, CALLER, SERVICE)


def failure_counts(traces: CallTable, rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    """The trees with each combination of values, and the failed ones. From a sample, estimates."""
    trees = (
        rows.select(TRACE_KEY, *by)
        .unique()
        .join(traces.traces.select(TRACE_KEY, FAILED, WEIGHT), on=TRACE_KEY)
    )
    weight = pl.col(WEIGHT)
    counts = trees.group_by(by).agg(trees=weight.sum(), failed=weight.filter(FAILED).sum())
    return counts.with_columns(pl.col("trees", "failed").round().cast(pl.Int64)).sort(by)


def service_centrality(traces: CallTable) -> list[ServiceCentrality]:
    """Each measure in the calls of failed and of healthy trees, largest PageRank gain first."""
    calls = service_calls(traces).with_columns(healthy=pl.col("trees") - pl.col("failed"))
    services = sorted({*calls[CALLER], *calls[SERVICE]})
    if len(services) > MOST_SERVICES:
        return []
    sides = {
        side: _scores(calls.filter(pl.col(side) > 0).select(CALLER, SERVICE, side))
        for side in ("failed", "healthy")
    }
    rows: list[dict[str, Any]] = [
        {"service": service}
        | {
            f"{m}_{side}": scores[m].get(service, 0.0)
            for m in MEASURES
            for side, scores in sides.items()
        }
        for service in services
    ]
    rows.sort(key=lambda row: row["pagerank_healthy"] - row["pagerank_failed"])
    return cast(list[ServiceCentrality], rows)


def transaction_centrality(traces: CallTable) -> pl.DataFrame:
    """A row per call and tree. Distances in a tree ignore the direction of calls."""
    of_shape = cache(tree_scores)
    rows = []
    for ids, parents in (
        traces.calls.group_by(TRACE_KEY, maintain_order=True).agg(ID, PARENT).drop(TRACE_KEY).rows()
    ):
        position = {node: number for number, node in enumerate(ids)}
        rows += of_shape(tuple(position.get(parent, -1) for parent in parents))
    calls = traces.calls.select(TRACE_KEY, *traces.call_id_columns, service=SERVICE)
    trees = traces.traces.select(TRACE_KEY, *traces.trace_id_columns)
    scores = pl.DataFrame(rows, dict.fromkeys(MEASURES, pl.Float64), orient="row")
    return trees.join(calls.hstack(scores), on=TRACE_KEY, maintain_order="right").drop(TRACE_KEY)


def tree_scores(parents: tuple[int, ...]) -> list[tuple[float, float, float]]:
    """The three measures for each node of a forest, in which a parent comes before its children.

    A tree has one path between two nodes, so all follows from the sizes of its subtrees.
    """
    count, children = len(parents), Counter(parents)
    below, squares, distances = [1] * count, [0] * count, [0] * count
    for node in reversed(range(count)):
        if (parent := parents[node]) >= 0:
            below[parent] += below[node]
            squares[parent] += below[node] ** 2
            distances[parent] += distances[node] + below[node]
    sizes, ranks = below.copy(), [1.0] * count
    for node, parent in enumerate(parents):
        if parent >= 0:
            sizes[node] = sizes[parent]
            distances[node] = distances[parent] + sizes[node] - 2 * below[node]
            ranks[node] += _DAMPING * ranks[parent] / children[parent]
    scores, all_ranks = [], sum(ranks)
    for node in range(count):
        others, above = sizes[node] - 1, sizes[node] - below[node]
        paths_through = others**2 - squares[node] - above**2
        betweenness = paths_through / ((count - 1) * (count - 2)) if paths_through else 0.0
        closeness = others / distances[node] * others / (count - 1) if others else 0.0
        scores.append((ranks[node] / all_ranks, betweenness, closeness))
    return scores


def _scores(calls: pl.DataFrame) -> dict[str, dict[str, float]]:
    """Each measure by service. A row is a caller, a service, and a weight for PageRank."""
    graph: rustworkx.PyDiGraph[str, int] = rustworkx.PyDiGraph()
    services = sorted({*calls[CALLER], *calls[SERVICE]})
    number = dict(zip(services, graph.add_nodes_from(services), strict=True))
    graph.add_edges_from([(number[a], number[b], weight) for a, b, weight in calls.iter_rows()])
    found = (
        rustworkx.pagerank(graph, _DAMPING, float, max_iter=1000),
        # On one thread, the sums are made in one order, and so are the same in every run.
        rustworkx.digraph_betweenness_centrality(graph, parallel_threshold=MOST_SERVICES + 1),
        rustworkx.digraph_closeness_centrality(graph),
    )
    return {
        measure: {services[node]: score for node, score in scores.items()}
        for measure, scores in zip(MEASURES, found, strict=True)
    }
