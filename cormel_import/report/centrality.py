"""PageRank, betweenness and closeness: of services among their calls, and of Ts in their trees."""

from functools import cache
from typing import Any

import networkx as nx
import polars as pl

from cormel_import.graph.tables import ID
from cormel_import.report.calls import FAILED, PARENT, TREE, Traces

MEASURES = ("pagerank", "betweenness", "closeness")


def service_calls(traces: Traces) -> pl.DataFrame:
    """For each pair of a service and another that it calls: in how many trees, and failed ones."""
    calls = traces.calls.filter(pl.col("Initiator") != pl.col("Destination"))
    return failure_counts(traces, calls, "Initiator", "Destination")


def failure_counts(traces: Traces, rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    trees = rows.select(TREE, *by).unique().join(traces.trees.select(TREE, FAILED), on=TREE)
    return trees.group_by(by).agg(trees=pl.len(), failed=pl.col(FAILED).sum()).sort(by)


def service_centrality(traces: Traces) -> list[dict[str, Any]]:
    """Each measure in the calls of failed and of healthy trees, largest PageRank gain first."""
    calls = service_calls(traces).with_columns(healthy=pl.col("trees") - pl.col("failed"))
    sides = {}
    for side in ("failed", "healthy"):
        graph = nx.DiGraph()
        graph.add_weighted_edges_from(
            calls.filter(pl.col(side) > 0).select("Initiator", "Destination", side).rows()
        )
        sides[side] = _scores(graph, graph)
    rows = [
        {"service": service}
        | {
            f"{m}_{side}": scores[m].get(service, 0.0)
            for m in MEASURES
            for side, scores in sides.items()
        }
        for service in sorted({*calls["Initiator"], *calls["Destination"]})
    ]
    return sorted(rows, key=lambda row: row["pagerank_healthy"] - row["pagerank_failed"])


def transaction_centrality(traces: Traces) -> pl.DataFrame:
    """A row per T and tree. Distances in a tree ignore the direction of calls."""

    @cache
    def of_shape(parents: tuple[int, ...]) -> list[list[float]]:
        graph = nx.DiGraph((parent, child) for child, parent in enumerate(parents) if parent >= 0)
        graph.add_nodes_from(range(len(parents)))
        scores = _scores(graph, graph.to_undirected())
        return [[scores[measure][node] for measure in MEASURES] for node in range(len(parents))]

    rows = []
    for ids, parents in (
        traces.calls.group_by(TREE, maintain_order=True).agg(ID, PARENT).drop(TREE).rows()
    ):
        position = {node: number for number, node in enumerate(ids)}
        rows += of_shape(tuple(position.get(parent, -1) for parent in parents))
    calls = traces.calls.select(TREE, "TrxNb", "key", service="Destination")
    trees = traces.trees.select(TREE, "DcxId", "TreeId", "TreeStatus")
    scores = pl.DataFrame(rows, dict.fromkeys(MEASURES, pl.Float64), orient="row")
    return trees.join(calls.hstack(scores), on=TREE, maintain_order="right").drop(TREE)


def _scores(directed: Any, for_paths: Any) -> dict[str, dict[Any, float]]:
    found = (
        nx.pagerank(directed, max_iter=1000),
        nx.betweenness_centrality(for_paths),
        nx.closeness_centrality(for_paths),
    )
    return dict(zip(MEASURES, found, strict=True))
