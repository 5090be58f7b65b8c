"""Compute PageRank, betweenness and closeness: of services, and of each call in its trace."""

from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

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

# The work grows with the number of services times the number of their links, so more are skipped.
MAX_SERVICES = 10_000
_PAGERANK_DAMPING = 0.85
_NO_PARENT = -1


class Centrality(NamedTuple):
    """Holds the three measures of one node. A node that is not in the graph has zeros."""

    pagerank: float = 0.0
    betweenness: float = 0.0
    closeness: float = 0.0


def count_failures(table: CallTable, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Count the `traces`, and the `failed` ones, that have each combination of values in `rows`.

    The counts are weighted, so those of a sample are estimates for the whole input.
    """
    labels = table.traces.select(TRACE_KEY, FAILED, WEIGHT)
    traces = rows.select(TRACE_KEY, *columns).unique().join(labels, on=TRACE_KEY)
    weight = pl.col(WEIGHT)
    counts = traces.group_by(columns).agg(traces=weight.sum(), failed=weight.filter(FAILED).sum())
    return counts.with_columns(pl.col("traces", "failed").round().cast(pl.Int64)).sort(columns)


def service_links(table: CallTable) -> pl.DataFrame:
    """Count the `traces`, and the `failed` ones, in which each CALLER calls another SERVICE."""
    calls = table.calls.filter(pl.col(CALLER) != pl.col(SERVICE))
    return count_failures(table, calls, CALLER, SERVICE)


def service_centrality(table: CallTable) -> list[ServiceCentrality]:
    """Measure each service in the call graphs of the failed and of the healthy traces.

    The service whose PageRank rises most in the failed traces comes first.
    """
    links = service_links(table).with_columns(healthy=pl.col("traces") - pl.col("failed"))
    services = sorted({*links[CALLER], *links[SERVICE]})
    if len(services) > MAX_SERVICES:
        return []
    in_failed = _graph_centrality(links, weight_column="failed")
    in_healthy = _graph_centrality(links, weight_column="healthy")
    rows = [
        ServiceCentrality(
            service=service,
            pagerank_failed=in_failed[service].pagerank,
            pagerank_healthy=in_healthy[service].pagerank,
            betweenness_failed=in_failed[service].betweenness,
            betweenness_healthy=in_healthy[service].betweenness,
            closeness_failed=in_failed[service].closeness,
            closeness_healthy=in_healthy[service].closeness,
        )
        for service in services
    ]
    return sorted(rows, key=lambda row: row["pagerank_healthy"] - row["pagerank_failed"])


def call_centrality(table: CallTable) -> pl.DataFrame:
    """Return a row for each call of each trace, with its identifiers and its three measures."""
    # Many traces have the same shape.
    centrality_of_shape = cache(tree_centrality)
    by_trace = table.calls.group_by(TRACE_KEY, maintain_order=True).agg(ID, PARENT)
    rows = []
    for call_ids, parent_ids in by_trace.drop(TRACE_KEY).rows():
        positions = {call_id: position for position, call_id in enumerate(call_ids)}
        parents = tuple(positions.get(parent_id, _NO_PARENT) for parent_id in parent_ids)
        rows += centrality_of_shape(parents)
    measures = pl.DataFrame(rows, dict.fromkeys(Centrality._fields, pl.Float64), orient="row")
    calls = table.calls.select(TRACE_KEY, *table.call_id_columns, service=SERVICE).hstack(measures)
    traces = table.traces.select(TRACE_KEY, *table.trace_id_columns)
    return traces.join(calls, on=TRACE_KEY, maintain_order="right").drop(TRACE_KEY)


def tree_centrality(parents: tuple[int, ...]) -> list[Centrality]:
    """Measure each node of a forest, given as the position of each node's parent, or -1.

    Parents must come before their children. A tree has one path between any two nodes, so all
    follows from the sizes of its subtrees. Distances ignore the direction of calls.
    """
    node_count = len(parents)
    child_counts = Counter(parents)

    # The first pass goes up, and sums over each node's subtree.
    subtree_sizes = [1] * node_count
    squared_child_sizes = [0] * node_count
    distance_sums = [0] * node_count
    for node in reversed(range(node_count)):
        parent = parents[node]
        if parent != _NO_PARENT:
            subtree_sizes[parent] += subtree_sizes[node]
            squared_child_sizes[parent] += subtree_sizes[node] ** 2
            distance_sums[parent] += distance_sums[node] + subtree_sizes[node]

    # The second goes down. A child is nearer to its own subtree, and further from the rest.
    tree_sizes = subtree_sizes.copy()
    ranks = [1.0] * node_count
    for node, parent in enumerate(parents):
        if parent != _NO_PARENT:
            tree_sizes[node] = tree_sizes[parent]
            distance_sums[node] = distance_sums[parent] + tree_sizes[node] - 2 * subtree_sizes[node]
            ranks[node] += _PAGERANK_DAMPING * ranks[parent] / child_counts[parent]

    total_rank = sum(ranks)
    pair_count = (node_count - 1) * (node_count - 2)
    measures = []
    for node in range(node_count):
        others = tree_sizes[node] - 1
        outside_subtree = tree_sizes[node] - subtree_sizes[node]
        paths_through = others**2 - squared_child_sizes[node] - outside_subtree**2
        betweenness = paths_through / pair_count if paths_through else 0.0
        closeness = others / distance_sums[node] * others / (node_count - 1) if others else 0.0
        measures.append(Centrality(ranks[node] / total_rank, betweenness, closeness))
    return measures


def _graph_centrality(links: pl.DataFrame, weight_column: str) -> defaultdict[str, Centrality]:
    """Measure each service in the graph of the links that have a weight. Only PageRank uses it."""
    links = links.filter(pl.col(weight_column) > 0).select(CALLER, SERVICE, weight_column)
    services = sorted({*links[CALLER], *links[SERVICE]})
    graph: rustworkx.PyDiGraph[str, int] = rustworkx.PyDiGraph()
    nodes = dict(zip(services, graph.add_nodes_from(services), strict=True))
    graph.add_edges_from(
        [(nodes[caller], nodes[service], weight) for caller, service, weight in links.iter_rows()]
    )
    pagerank = rustworkx.pagerank(graph, _PAGERANK_DAMPING, float, max_iter=1000)
    # On one thread the sums are made in one order, so they are the same in every run.
    betweenness = rustworkx.digraph_betweenness_centrality(
        graph, parallel_threshold=MAX_SERVICES + 1
    )
    closeness = rustworkx.digraph_closeness_centrality(graph)
    measures: defaultdict[str, Centrality] = defaultdict(Centrality)
    for service, node in nodes.items():
        measures[service] = Centrality(pagerank[node], betweenness[node], closeness[node])
    return measures
