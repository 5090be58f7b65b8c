"""From an incident, as a source presents it, to all that the report says of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from cormel_import.formats.moments import as_iso
from cormel_import.graph.calls import FAILED, NAME, Traces
from cormel_import.graph.conditions import Condition
from cormel_import.graph.failure import Failure
from cormel_import.graph.outlines import time_span
from cormel_import.progress import Progress
from cormel_import.report.centrality import service_centrality
from cormel_import.report.features import features_of
from cormel_import.report.features.model import Feature
from cormel_import.report.findings import Census, conclusion, findings_of
from cormel_import.report.latency import latency
from cormel_import.report.search import Found, search


@dataclass(frozen=True)
class Incident:
    """`traces` are the trees to compare, each with its WEIGHT, and FAILED if it has a status."""

    traces: Traces
    failure: Failure
    # The outline of the whole input, with the answers to some conditions.
    survey: Callable[[Sequence[Condition]], pl.DataFrame]
    query: Callable[[Condition], str]
    # Whether a condition has values that were masked, and so are not in the input.
    is_masked: Callable[[Condition], bool] = lambda _: False


@dataclass(frozen=True)
class Analysis:
    """`conditions` are the findings', fit for other commands. `results` are a result's fields."""

    incident: Incident
    # Those of its trees that have a status.
    traces: Traces
    found: list[Found]
    conditions: list[Condition]
    census: Census
    results: dict[str, Any]


def analyse(incident: Incident, seed: int, progress: Progress) -> Analysis:
    traces, failure = incident.traces.with_status(), incident.failure
    with progress.stage("compare"):
        found = search(traces, features_of(traces), seed, failure.kind)
        timed, centrality = latency(traces), service_centrality(traces)
    census = Census(found, traces.peers, lambda asked: failure.judged(incident.survey(asked)))
    conditions = [_published(incident, own.feature) for own in found]
    findings = list(findings_of(found, census, traces.noun, list(map(incident.query, conditions))))
    failed, healthy = census.count(pl.col(FAILED)), census.count(~pl.col(FAILED))
    unexplained = failed - sum(own.newly_covered for own in findings)
    span, compared_failed = time_span(census.outline), int(traces.trees[FAILED].sum())
    results = {
        "findings": findings,
        "conclusion": conclusion(failed, healthy, unexplained, traces.noun),
        "failed_by": failure.kind,
        "failed": failed,
        "healthy": healthy,
        "compared": {"failed": compared_failed, "healthy": len(traces.trees) - compared_failed},
        "unexplained": unexplained,
        "first_time": span and as_iso(span[0]),
        "last_time": span and as_iso(span[1]),
        "latency": timed,
        "centrality": centrality,
    }
    return Analysis(incident, traces, found, conditions, census, results)


def _published(incident: Incident, feature: Feature) -> Condition:
    traces, condition = incident.traces, feature.condition
    if incident.is_masked(condition):
        return Condition(named=traces.among(feature.trees).trees[NAME].to_list())
    services = condition.services()
    return replace(
        condition, peers={peer: own for peer, own in traces.peers.items() if own in services}
    )
