"""Choose a finding's two examples: a typical failed tree, and the healthy one most like it."""

from collections import Counter
from typing import Any

import polars as pl

from cormel_import.drawing.layout.highlights import faulty_call
from cormel_import.drawing.layout.waterfall import WRITER
from cormel_import.graph.tables import ID
from cormel_import.report.features.model import Feature
from cormel_import.tracing.calls import (
    COMPLETE,
    FAILED,
    OPERATION,
    PARENT,
    SERVICE,
    SILHOUETTE,
    TRACE_KEY,
    CallTable,
)
from cormel_import.tracing.matching import matching_traces
from cormel_import.tracing.predicates import Condition

# So many healthy trees are looked at.
_CANDIDATES = 3000
# These findings are that a tree comes somewhere at all.
_OF_COMING = ("route", "call")


def examples(traces: CallTable, feature: Feature) -> list[int]:
    """The healthy tree comes to the same place. If none does, the failed one stands alone."""
    trees, condition = traces.traces, feature.condition
    has_it = pl.col(TRACE_KEY).is_in(pl.Series(feature.trees).implode())
    alike = pl.col(SILHOUETTE).count().over(SILHOUETTE).cast(pl.Int64)
    failed = int(trees.filter(pl.col(FAILED), has_it).sort(-alike, TRACE_KEY)[TRACE_KEY][0])
    places = [condition.call_site(), Condition(call={SERVICE: condition.call.get(SERVICE)})]
    if feature.kind in _OF_COMING or not condition.call:
        places = [Condition()]
    for place in places:
        healthy = traces.roots.filter(matching_traces(traces, place), ~pl.col(FAILED), ~has_it)
        if COMPLETE in healthy and healthy[COMPLETE].any():
            healthy = healthy.filter(COMPLETE)
        if len(healthy):
            return [failed, _most_like(traces, failed, healthy[TRACE_KEY][:_CANDIDATES], condition)]
    return [failed]


def _most_like(traces: CallTable, failed: int, healthy: pl.Series, condition: Condition) -> int:
    # Each call's path from the root is numbered, so that equal paths have equal numbers.
    numbers: dict[Any, int] = {}
    path_of: dict[tuple[int, int | None], int] = {}
    paths: dict[int, Counter[int]] = {tree: Counter() for tree in (failed, *healthy)}
    calls = traces.calls.filter(pl.col(TRACE_KEY).is_in(list(paths)))
    for tree, node, parent, *step in calls.select(
        TRACE_KEY, ID, PARENT, WRITER, OPERATION
    ).iter_rows():
        path = numbers.setdefault((path_of.get((tree, parent)), *step), len(numbers))
        path_of[tree, node] = path
        paths[tree][path] += 1
    faulty = path_of.get((failed, faulty_call(traces, failed, condition)))

    def distance(tree: int) -> tuple[bool, int]:
        # A failure cuts a tree short, so calls that only the healthy tree has count for little.
        lacks, adds = paths[failed] - paths[tree], paths[tree] - paths[failed]
        return faulty not in paths[tree], 4 * lacks.total() + adds.total()

    return int(min(healthy, key=distance))
