"""The map of services: a row for each, callers first, and an arc for each call between two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from cormel_import.drawing.layout.waterfall import shortened
from cormel_import.report.statistics.centrality import failure_counts, service_calls
from cormel_import.report.statistics.search import Found
from cormel_import.tracing.calls import CALLER, DEPTH, SERVICE, CallTable
from cormel_import.tracing.matching import matching_calls
from cormel_import.tracing.predicates import Condition

# The least share of failed trees for each colour, from light to dark.
SCALE = {0: "#c9ced6", 0.1: "#fdc08a", 0.25: "#fd9a52", 0.5: "#e05206", 0.75: "#7f2704"}
MOST_SERVICES = 25
_LONGEST_NAME = 32


@dataclass(frozen=True)
class Stop:
    """`findings` has the numbers of those that name this service."""

    name: str
    trees: int
    failed: int
    colour: str
    findings: list[int]


@dataclass(frozen=True)
class Arc:
    """From one row to another. `reach` is how far out it swings, from 0 to 1."""

    start: int
    end: int
    reach: float
    colour: str
    is_marked: bool


@dataclass(frozen=True)
class ServiceMap:
    stops: list[Stop]
    arcs: list[Arc]
    services: int


def service_map(traces: CallTable, found: Sequence[Found]) -> ServiceMap:
    """Of many services, those that the findings name and those with most failures."""
    calls = traces.calls.drop_nulls(SERVICE)
    named = [own.service for own in found]
    marked = {link for own in found for link in _links(traces, own.feature.condition)}
    is_wanted = pl.col(SERVICE).is_in([name for name in (*named, *sum(marked, ())) if name])
    services = failure_counts(traces, calls, SERVICE)
    services = services.join(calls.group_by(SERVICE).agg(pl.col(DEPTH).mean()), on=SERVICE)
    drawn = services.top_k(MOST_SERVICES, by=[is_wanted, "failed", "trees", SERVICE])
    links = service_calls(traces).sort(pl.col("failed") / pl.col("trees"), maintain_order=True)
    rows = _callers_first(drawn.sort(DEPTH, SERVICE).drop(DEPTH).rows(), links)
    stops = [
        Stop(
            shortened(name, _LONGEST_NAME),
            trees,
            failed,
            _colour(failed / trees),
            [number for number, own in enumerate(named, 1) if own == name],
        )
        for name, trees, failed in rows
    ]
    row_of = {name: row for row, (name, _, _) in enumerate(rows)}
    arcs = [
        Arc(
            row_of[caller],
            row_of[service],
            (abs(row_of[caller] - row_of[service]) / len(rows)) ** 0.7,
            _colour(failed / trees),
            (caller, service) in marked,
        )
        for caller, service, trees, failed in links.rows()
        if caller in row_of and service in row_of
    ]
    return ServiceMap(stops, sorted(arcs, key=lambda arc: arc.is_marked), len(services))


def _callers_first(left: list[tuple[Any, ...]], links: pl.DataFrame) -> list[tuple[Any, ...]]:
    """Next is always the service that those still left call least."""
    weights = {(caller, service): trees for caller, service, trees, _ in links.rows()}
    ordered = []
    while left:
        ordered.append(
            min(left, key=lambda row: sum(weights.get((own[0], row[0]), 0) for own in left))
        )
        left.remove(ordered[-1])
    return ordered


def _links(traces: CallTable, condition: Condition) -> list[tuple[str, str]]:
    """The commonest call between services that a condition is about."""
    if condition.without_child:
        return [(condition.call[SERVICE], condition.without_child[SERVICE])]
    if not condition.call:
        return []
    calls = matching_calls(traces, condition).filter(pl.col(CALLER) != pl.col(SERVICE))
    counts = calls.group_by(CALLER, SERVICE).len().sort("len", CALLER, descending=True)
    return counts.drop("len")[:1].rows()


def _colour(share: float) -> str:
    return SCALE[max(least for least in SCALE if share >= least)]
