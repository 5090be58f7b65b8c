"""Search an incident for changes and for what its failed traces share, and collect the results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from cormel_import.formats.text.listing import join_first
from cormel_import.formats.text.timestamps import format_iso
from cormel_import.progress import Progress
from cormel_import.report.changes.results import (
    ChangeResult,
    find_scattered_errors,
    search_background,
    search_changes,
)
from cormel_import.report.changes.timeline import Timeline
from cormel_import.report.conclusion import (
    describe_caught_exceptions,
    describe_scattered_errors,
    most_common_error_origins,
    write_conclusion,
    write_summary,
)
from cormel_import.report.features import extract_features
from cormel_import.report.features.model import MIN_TRACES, Feature
from cormel_import.report.features.values import uncompared_attributes
from cormel_import.report.findings import CountedResult, build_findings
from cormel_import.report.incident import Incident
from cormel_import.report.input_counts import InputCounts
from cormel_import.report.statistics.centrality import service_centrality
from cormel_import.report.statistics.coverage import exclude_gaps, gap_warnings
from cormel_import.report.statistics.latency import latency_tables
from cormel_import.report.statistics.search import SearchResult, search
from cormel_import.results.report import Comparison
from cormel_import.tracing.calls import FAILED, RETRIED, TRACE_NAME, WEIGHT, CallTable, is_among
from cormel_import.tracing.failure_rules import ERRORS
from cormel_import.tracing.matching import matching_traces
from cormel_import.tracing.predicates import Condition
from cormel_import.tracing.summaries import time_range

# A finding about a masked value lists at most this many traces in its Cypher and on the page.
MAX_LISTED_TRACES = 20_000
_MAX_NAMED_ATTRIBUTES = 5
# A trace meets this if it has an error that no retry has made good.
_HAS_LASTING_ERROR = Condition(call={RETRIED: False})


@dataclass(frozen=True)
class Analysis:
    """Holds the results of a comparison, and what the page needs to illustrate them."""

    incident: Incident
    # The sampled traces that are known to be failed or healthy. With `shows_changes`, FAILED says
    # instead whether a change affects the trace.
    traces: CallTable
    shows_changes: bool
    # The words that complete "A trace has failed if".
    failure_rule: str
    # The results of the search. For each there is the condition that other commands are given, and
    # the time of its onset or None.
    results: list[SearchResult]
    conditions: list[Condition]
    onset_times: list[int | None]
    counts: InputCounts
    comparison: Comparison
    # Masked sentences on what the input lacks, and on what was not compared.
    warnings: list[str]


@dataclass(frozen=True)
class _Search:
    """Holds what was found in the sample."""

    # The changes, and then the other results.
    results: list[SearchResult]
    changes: list[ChangeResult]
    # If there is no result, the commonest places where errors start.
    error_origins: list[Feature]
    # This is given if changes were sought.
    timeline: Timeline | None


def analyse(incident: Incident, seed: int, progress: Progress) -> Analysis:
    """Search the sample for findings, and count each of them in the whole input."""
    table = incident.calls.labelled()
    failure = None
    if incident.seeks_changes and RETRIED in table.calls and table.calls[RETRIED].any():
        failure = _HAS_LASTING_ERROR
        table = table.relabelled(pl.lit(matching_traces(table, failure)))
    with progress.stage("compare"):
        found = _search_sample(incident, table, seed)
        shown = _label_by_changes(table, found.changes) if found.changes else table
        latency = latency_tables(shown)
        centrality = service_centrality(shown)

    results = found.results
    origin_conditions = [origin.condition for origin in found.error_origins]
    counts = InputCounts(results, table.peers, incident.summarise, origin_conditions, failure)
    conditions = [_shareable_condition(incident, counts, result.feature) for result in results]
    queries = [incident.source.cypher(condition) for condition in conditions]
    is_sample = bool((table.traces[WEIGHT] > 1).any())
    counted = [
        CountedResult.from_result(result, counts, incident.seeks_changes, is_sample)
        for result in results
    ]
    findings = list(build_findings(counted, table.noun, queries))
    for finding, condition in zip(findings, conditions, strict=True):
        if 0 < len(condition.named) < finding.trees_in_input:
            finding.details.append(
                f"It is about a masked value, so its Cypher and --finding give only "
                f"{len(condition.named):,} of these {table.noun}s, by name."
            )

    summary, conclusion = _summary_and_conclusion(incident, table, found, counted, counts)
    failed = counts.count(pl.col(FAILED))
    sampled_failed = int(table.traces[FAILED].sum())
    times = time_range(counts.summaries)
    comparison = Comparison(
        summary=summary,
        changes=len(found.changes) if incident.seeks_changes else None,
        findings=findings,
        conclusion=conclusion,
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
    failure_rule = incident.masker.redact(incident.rule.describe(counts.summaries))
    return Analysis(
        incident=incident,
        traces=shown,
        shows_changes=bool(found.changes),
        failure_rule=f"{failure_rule} that no retry made good" if failure else failure_rule,
        results=results,
        conditions=conditions,
        onset_times=[result.onset.time if result.onset else None for result in counted],
        counts=counts,
        comparison=comparison,
        warnings=_warnings(incident, comparison),
    )


def _search_sample(incident: Incident, table: CallTable, seed: int) -> _Search:
    """Look for changes, if the incident asks for that, and for what the failed traces share."""
    recording = incident.source.recording
    features = extract_features(table, recording.untraced_logs if recording else None)
    timeline = Timeline.from_table(table) if incident.seeks_changes else None
    changes = search_changes(table, features, incident.gaps, timeline, seed) if timeline else []
    features = exclude_gaps(features, incident.gaps, table)
    if changes:
        background = search_background(table, features, changes, incident.gaps, seed)
        return _Search([*changes, *background], changes, [], timeline)
    results = search(table, features, seed, incident.rule.kind)
    # Where errors start can be told without any healthy trace to compare with.
    can_describe_errors = incident.rule.kind == ERRORS or table.traces[FAILED].all()
    origins = []
    if can_describe_errors and not results:
        origins = most_common_error_origins(table, features)
    return _Search(results, [], origins, timeline)


def _summary_and_conclusion(
    incident: Incident,
    table: CallTable,
    found: _Search,
    counted: Sequence[CountedResult],
    counts: InputCounts,
) -> tuple[str | None, str]:
    """Return the report's first line, if no finding is to be that, and its last sentences."""
    conclusion = write_conclusion(table, counts, counted, found.error_origins, incident.gaps)
    timeline = found.timeline
    if not timeline:
        return None, conclusion
    conclusion = " ".join([conclusion, *describe_caught_exceptions(table, found.results)])
    has_changes = bool(found.changes)
    if rise := find_scattered_errors(table, found.changes, timeline):
        scattered = describe_scattered_errors(rise, timeline, table.noun, has_changes)
        return (None, f"{scattered} {conclusion}") if has_changes else (scattered, conclusion)
    return None if has_changes else write_summary(timeline, counts, table.noun), conclusion


def _label_by_changes(table: CallTable, changes: Sequence[ChangeResult]) -> CallTable:
    affected = np.concatenate([result.change.cause.rise.hits for result in changes])
    return table.relabelled(is_among(affected))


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
