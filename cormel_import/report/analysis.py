"""Compare an incident's failed traces with its healthy ones, and collect the results."""

from dataclasses import dataclass, replace

import polars as pl

from cormel_import.formats.text.listing import join_first
from cormel_import.formats.text.timestamps import format_iso
from cormel_import.progress import Progress
from cormel_import.report.conclusion import most_common_error_origins, write_conclusion
from cormel_import.report.features import extract_features
from cormel_import.report.features.model import MIN_TRACES, Feature
from cormel_import.report.features.values import uncompared_attributes
from cormel_import.report.findings import build_findings
from cormel_import.report.incident import Incident
from cormel_import.report.input_counts import InputCounts
from cormel_import.report.statistics.centrality import service_centrality
from cormel_import.report.statistics.coverage import exclude_gaps, gap_warnings
from cormel_import.report.statistics.latency import latency_tables
from cormel_import.report.statistics.search import SearchResult, search
from cormel_import.results.report import Comparison
from cormel_import.tracing.calls import FAILED, TRACE_NAME, CallTable
from cormel_import.tracing.failure_rules import ERRORS
from cormel_import.tracing.matching import matching_traces
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.summaries import time_range

# A finding about a masked value lists at most this many traces in its Cypher and on the page.
MAX_LISTED_TRACES = 20_000
_MAX_NAMED_ATTRIBUTES = 5


@dataclass(frozen=True)
class Analysis:
    """Holds the results of a comparison, and what the page needs to illustrate them."""

    incident: Incident
    # The sampled traces that are known to be failed or healthy.
    traces: CallTable
    # The results of the search, and for each the condition that other commands are given.
    results: list[SearchResult]
    conditions: list[Condition]
    counts: InputCounts
    comparison: Comparison
    # Masked sentences on what the input lacks, and on what was not compared.
    warnings: list[str]


def analyse(incident: Incident, seed: int, progress: Progress) -> Analysis:
    """Search the sample for findings, and count each of them in the whole input."""
    table = incident.calls.labelled()
    with progress.stage("compare"):
        features = exclude_gaps(extract_features(table), incident.gaps, table)
        results = search(table, features, seed, incident.rule.kind)
        latency = latency_tables(table)
        centrality = service_centrality(table)
        # Where errors start can be told without any healthy trace to compare with.
        can_describe_errors = incident.rule.kind == ERRORS or table.traces[FAILED].all()
        origins = []
        if can_describe_errors and not results:
            origins = most_common_error_origins(table, features)

    counts = InputCounts(
        results, table.peers, incident.summarise, [origin.condition for origin in origins]
    )
    conditions = [_shareable_condition(incident, counts, result.feature) for result in results]
    queries = [incident.source.cypher(condition) for condition in conditions]
    findings = list(build_findings(results, counts, table.noun, queries))
    for finding, condition in zip(findings, conditions, strict=True):
        if 0 < len(condition.named) < finding.trees_in_input:
            finding.details.append(
                f"It is about a masked value, so its Cypher and --finding give only "
                f"{len(condition.named):,} of these {table.noun}s, by name."
            )

    failed = counts.count(pl.col(FAILED))
    sampled_failed = int(table.traces[FAILED].sum())
    times = time_range(counts.summaries)
    comparison = Comparison(
        findings=findings,
        conclusion=write_conclusion(table, counts, results, origins, incident.gaps),
        failed_by=incident.rule.kind,
        failed=failed,
        healthy=counts.count(~pl.col(FAILED)),
        compared={"failed": sampled_failed, "healthy": len(table.traces) - sampled_failed},
        unexplained=failed - sum(finding.newly_covered for finding in findings),
        first_time=format_iso(times[0]) if times else None,
        last_time=format_iso(times[1]) if times else None,
        latency=latency,
        centrality=centrality,
    )
    warnings = _warnings(incident, comparison)
    return Analysis(incident, table, results, conditions, counts, comparison, warnings)


def _shareable_condition(incident: Incident, counts: InputCounts, feature: Feature) -> Condition:
    """Return the condition that other commands get. One about a secret lists its traces."""
    table = incident.calls
    services = feature.condition.services()
    peers = {peer: service for peer, service in table.peers.items() if service in services}
    condition = replace(feature.condition, peers=peers)
    if not incident.is_masked(condition):
        return condition
    if TRACE_NAME not in counts.summaries:
        # This store's summaries have no names, so only the sampled traces can be listed.
        names = table.roots.filter(matching_traces(table, condition))[TRACE_NAME]
        return Condition(named=names.unique(maintain_order=True).to_list())
    matching = counts.summaries.filter(counts.matches(feature.condition))
    names = matching.sort(~pl.col(FAILED), TRACE_NAME)[TRACE_NAME]
    return Condition(named=names[:MAX_LISTED_TRACES].to_list())


def _warnings(incident: Incident, comparison: Comparison) -> list[str]:
    warnings = list(incident.diagnostics.warnings)
    if comparison.healthy and comparison.unexplained >= MIN_TRACES:
        # "Nothing stands out" must not seem to cover the attributes that were not searched.
        names = uncompared_attributes(incident.source.attribute_tables)
        if names:
            listed = join_first(names, _MAX_NAMED_ATTRIBUTES)
            warnings.append(
                f"Lists, fractions and long texts were not compared: those of {listed}."
            )
    return [*gap_warnings(incident.gaps), *map(incident.masker.redact, warnings)]
