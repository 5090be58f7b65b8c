"""Lay out the map of services: a row for each, callers first, and an arc for each link.

A *link* is a pair of a caller and another service that it calls.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from cormel_import.drawing.layout.waterfall import shorten_for_display
from cormel_import.report.html.finding_rows import FindingPlace
from cormel_import.report.statistics.centrality import count_failures, service_links
from cormel_import.tracing.calls import DEPTH, SERVICE, CallTable

# The smallest share of failed traces that gets each colour, from light to dark.
FAILURE_COLOURS = {0: "#c9ced6", 0.1: "#fdc08a", 0.25: "#fd9a52", 0.5: "#e05206", 0.75: "#7f2704"}
MAX_SERVICES = 25
_MAX_NAME_LENGTH = 32
# An exponent under 1 widens the arcs between nearby rows, which would otherwise be hard to see.
_BULGE_EXPONENT = 0.7
_LOOP_BULGE = 0.15


@dataclass(frozen=True)
class ServiceRow:
    """Represents a service, with the traces that reach it and the failed ones among them."""

    name: str
    traces: int
    failed: int
    colour: str
    # The numbers of the findings that name this service.
    findings: list[int]
    # True if one of them is about an error that the service itself recorded.
    has_error_inside: bool


@dataclass(frozen=True)
class Arc:
    """Represents a link, drawn from the caller's row to the service's, or a loop in one row."""

    start_row: int
    end_row: int
    # How far out it swings, from 0 to 1.
    bulge: float
    colour: str
    is_highlighted: bool


@dataclass(frozen=True)
class ServiceMap:
    """Holds the services that are shown, their links, and the number of services in all."""

    rows: list[ServiceRow]
    arcs: list[Arc]
    service_count: int


def build_service_map(table: CallTable, places: Sequence[FindingPlace]) -> ServiceMap:
    """Map the services. Of many, keep those that findings are about and those that fail most."""
    finding_services = [place.service for place in places]
    finding_links = {link for place in places if (link := _main_link(place))}
    erring_services = {place.sites[0].service for place in places if place.is_error_inside}
    linked_services = [service for link in finding_links for service in link]
    required = [service for service in (*finding_services, *linked_services) if service]

    calls = table.calls.drop_nulls(SERVICE)
    mean_depths = calls.group_by(SERVICE).agg(pl.col(DEPTH).mean())
    services = count_failures(table, calls, SERVICE).join(mean_depths, on=SERVICE)
    priority: list[pl.Expr | str] = [pl.col(SERVICE).is_in(required), "failed", "traces", SERVICE]
    shown = services.top_k(MAX_SERVICES, by=priority).sort(DEPTH, SERVICE)
    # Later arcs are drawn on top, so those that fail most come last.
    links = service_links(table).sort(pl.col("failed") / pl.col("traces"), maintain_order=True)
    names = _order_callers_first(shown[SERVICE].to_list(), links)

    counts = shown.select(SERVICE, "traces", "failed").rows_by_key(SERVICE, unique=True)
    rows = []
    for name in names:
        traces, failed = counts[name]
        findings = [place.number for place in places if place.service == name]
        label = shorten_for_display(name, _MAX_NAME_LENGTH)
        colour = _failure_colour(failed / traces)
        rows.append(ServiceRow(label, traces, failed, colour, findings, name in erring_services))

    positions = {name: position for position, name in enumerate(names)}
    arcs = []
    for caller, service, traces, failed in links.rows():
        if caller in positions and service in positions:
            start_row = positions[caller]
            end_row = positions[service]
            bulge = (abs(start_row - end_row) / len(rows)) ** _BULGE_EXPONENT
            colour = _failure_colour(failed / traces)
            arcs.append(Arc(start_row, end_row, bulge, colour, (caller, service) in finding_links))
    for name, row in positions.items():
        if (name, name) in finding_links:
            arcs.append(Arc(row, row, _LOOP_BULGE, rows[row].colour, is_highlighted=True))
    arcs.sort(key=lambda arc: arc.is_highlighted)
    return ServiceMap(rows, arcs, len(services))


def _order_callers_first(services: list[str], links: pl.DataFrame) -> list[str]:
    """Order services by always taking next the one that the remaining ones call least."""
    trace_counts = {(caller, service): traces for caller, service, traces, _ in links.rows()}
    remaining = services.copy()

    def count_incoming(service: str) -> int:
        return sum(trace_counts.get((caller, service), 0) for caller in remaining)

    ordered = []
    while remaining:
        least_called = min(remaining, key=count_incoming)
        ordered.append(least_called)
        remaining.remove(least_called)
    return ordered


def _main_link(place: FindingPlace) -> tuple[str, str] | None:
    """Return the link that a finding is mostly about. One within a service leads to itself."""
    condition = place.condition
    if condition.without_child:
        return condition.call[SERVICE], condition.without_child[SERVICE]
    if not place.sites:
        return None
    caller, service, _ = place.sites[0]
    return (caller or service, service) if service else None


def _failure_colour(share: float) -> str:
    return FAILURE_COLOURS[max(threshold for threshold in FAILURE_COLOURS if share >= threshold)]
