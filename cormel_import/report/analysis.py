"""From an incident, as a source presents it, to all that the report says of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from cormel_import.formats.text.timestamps import as_iso
from cormel_import.progress import Progress
from cormel_import.report.conclusion import commonest_origins, conclusion
from cormel_import.report.features import features_of
from cormel_import.report.features.model import Feature
from cormel_import.report.findings import Census, findings_of
from cormel_import.report.redaction import Redactor
from cormel_import.report.statistics.centrality import service_centrality
from cormel_import.report.statistics.coverage import Gap, outside_gaps
from cormel_import.report.statistics.latency import latency
from cormel_import.report.statistics.search import Found, search
from cormel_import.tracing.calls import FAILED, TRACE_NAME, CallTable
from cormel_import.tracing.failure_rules import ERRORS, FailureRule
from cormel_import.tracing.predicates import Condition, matching_traces
from cormel_import.tracing.summaries import time_range

# A finding about a masked value lists at most this many trees in its Cypher and on the page.
MOST_LISTED = 20_000


@dataclass(frozen=True)
class Incident:
    """`traces` are the trees to compare, each with its WEIGHT, and FAILED if it has a status."""

    traces: CallTable
    failure: FailureRule
    # The outline of the whole input, with the answers to some conditions.
    survey: Callable[[Sequence[Condition]], pl.DataFrame]
    query: Callable[[Condition], str]
    # Whether a condition has values that were masked, and so are not in the input.
    is_masked: Callable[[Condition], bool] = lambda _: False
    # The periods in which a service's spans are missing from the input.
    gaps: Sequence[Gap] = ()

    def redacted(self, redactor: Redactor) -> "Incident":
        """Return the incident with its credentials and e-mail addresses masked."""

        def survey(conditions: Sequence[Condition]) -> pl.DataFrame:
            return redactor.mask_summaries(self.survey([redactor.unmask(c) for c in conditions]))

        def is_masked(condition: Condition) -> bool:
            return redactor.unmask(condition) != condition or self.is_masked(condition)

        gaps = [gap.renamed(redactor.mask) for gap in self.gaps]
        traces = redactor.mask_traces(self.traces)
        return replace(self, traces=traces, survey=survey, is_masked=is_masked, gaps=gaps)


@dataclass(frozen=True)
class Analysis:
    """`conditions` are the findings', fit for other commands. `results` are a result's fields."""

    incident: Incident
    # Those of its trees that have a status.
    traces: CallTable
    found: list[Found]
    conditions: list[Condition]
    census: Census
    results: dict[str, Any]


def analyse(incident: Incident, seed: int, progress: Progress) -> Analysis:
    traces, failure = incident.traces.labelled(), incident.failure
    with progress.stage("compare"):
        features = outside_gaps(features_of(traces), incident.gaps, traces)
        found = search(traces, features, seed, failure.kind)
        timed, centrality = latency(traces), service_centrality(traces)
        # Where errors start can be told without any healthy tree to compare with.
        describes_errors = not found and (failure.kind == ERRORS or traces.traces[FAILED].all())
        origins = commonest_origins(traces, features) if describes_errors else []
    census = Census(
        found,
        traces.peers,
        lambda asked: failure.label(incident.survey(asked)),
        [origin.condition for origin in origins],
    )
    conditions = [_published(incident, census, own.feature) for own in found]
    findings = list(findings_of(found, census, traces.noun, list(map(incident.query, conditions))))
    for finding, condition in zip(findings, conditions, strict=True):
        if 0 < len(condition.named) < finding.trees_in_input:
            finding.details.append(
                f"It is about a masked value, so its Cypher and --finding give only "
                f"{len(condition.named):,} of these {traces.noun}s, by name."
            )
    failed, healthy = census.count(pl.col(FAILED)), census.count(~pl.col(FAILED))
    unexplained = failed - sum(own.newly_covered for own in findings)
    span, compared_failed = time_range(census.outline), int(traces.traces[FAILED].sum())
    results = {
        "findings": findings,
        "conclusion": conclusion(traces, census, found, origins, incident.gaps),
        "failed_by": failure.kind,
        "failed": failed,
        "healthy": healthy,
        "compared": {"failed": compared_failed, "healthy": len(traces.traces) - compared_failed},
        "unexplained": unexplained,
        "first_time": span and as_iso(span[0]),
        "last_time": span and as_iso(span[1]),
        "latency": timed,
        "centrality": centrality,
    }
    return Analysis(incident, traces, found, conditions, census, results)


def _published(incident: Incident, census: Census, feature: Feature) -> Condition:
    """Return the condition that other commands get. If it is about a secret, it lists its trees."""
    traces = incident.traces
    services = feature.condition.services()
    peers = {peer: service for peer, service in traces.peers.items() if service in services}
    condition = replace(feature.condition, peers=peers)
    if not incident.is_masked(condition):
        return condition
    if TRACE_NAME not in census.outline:
        names = traces.roots.filter(matching_traces(traces, condition))[TRACE_NAME]
        return Condition(named=names.unique(maintain_order=True).to_list())
    trees = census.outline.filter(census.meets(feature.condition)).sort(~pl.col(FAILED), TRACE_NAME)
    return Condition(named=trees[TRACE_NAME][:MOST_LISTED].to_list())
