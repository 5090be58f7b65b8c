"""Turn the results of the search into findings: sentences, with counts from the whole input.

Throughout, `noun` is the user's word for a trace: "trace" or "tree".
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from cormel_import.formats.text.timestamps import (
    format_iso,
    format_time_range,
    format_timestamp,
)
from cormel_import.report.changes.results import ChangeResult
from cormel_import.report.evidence import commonest_error, commonest_message, evidence_sentences
from cormel_import.report.features.model import Feature, TraceKeys, format_operation, format_percent
from cormel_import.report.input_counts import InputCounts
from cormel_import.report.statistics.affected_groups import DOMINANT_SHARE
from cormel_import.report.statistics.onset import Onset, Period
from cormel_import.report.statistics.search import SearchResult
from cormel_import.results.report import AffectedGroup, Finding
from cormel_import.tracing.calls import FAILED, SERVICE, SPAN_EVENT, START_TIME, TRACE_KEY, is_among
from cormel_import.tracing.summaries import REQUEST_KIND, time_range

_MAX_REQUEST_KINDS = 2
_IS_FAILED = pl.col(FAILED)


class _ScopeCounts(NamedTuple):
    """Holds the failed and the other traces in a feature's scope, and how many of each have it."""

    failed_with: int
    failed: int
    others_with: int
    others: int


@dataclass(frozen=True)
class CountedResult:
    """Holds a result of the search, with its times in the whole input."""

    result: SearchResult
    counts: InputCounts
    # A change has a period. It is compared with the time before, and not with healthy traces.
    period: Period | None
    onset: Onset | None
    is_background: bool

    @classmethod
    def from_result(
        cls, result: SearchResult, counts: InputCounts, seeks_changes: bool, is_sample: bool
    ) -> "CountedResult":
        """Find a result's onset. If changes were sought, a result that is none has no onset."""
        feature = result.feature
        period = result.period
        if not period:
            onset = None if seeks_changes else counts.find_onset(feature)
            return cls(result, counts, None, onset, is_background=seeks_changes)
        if is_sample:
            period = counts.refine_period(feature, period)
        hits, traces, hits_before, before = _count_in_scope(counts, feature, _label(period))
        onset = Onset(period.start, hits_before / max(before, 1), hits / max(traces, 1))
        return cls(result, counts, period, onset, is_background=False)

    def covers(self) -> pl.Expr:
        """Test whether the result accounts for a trace. A change does so only in its period."""
        features = self.result.covering_features
        has_any = pl.any_horizontal(self.counts.matches(each.condition) for each in features)
        return has_any & _label(self.period).fill_null(False) if self.period else has_any


def build_findings(
    counted_results: Sequence[CountedResult], noun: str, queries: Sequence[str]
) -> Iterator[Finding]:
    """Yield a finding for each result. `queries` has the Cypher of each."""
    is_unexplained = _IS_FAILED
    for counted, cypher in zip(counted_results, queries, strict=True):
        counts = counted.counts
        result = counted.result
        feature = result.feature
        period = counted.period
        has_feature = counts.matches(feature.condition)
        in_scope = _count_in_scope(counts, feature, _label(period))
        total_failed = counts.count(_IS_FAILED)
        was_any_covered = counts.count(is_unexplained) < total_failed
        newly_covered = counts.count(counted.covers(), is_unexplained)
        is_unexplained &= ~counted.covers()

        all_failures = f"the {total_failed:,} failed {noun}s"
        details = []
        if period:
            details.append(_comparison_sentence(counted, feature, noun))
        elif was_any_covered:
            details.append(f"That is {newly_covered:,} more of {all_failures}, not covered above.")
        elif in_scope.failed < total_failed:
            details.append(f"That is {newly_covered:,} of {all_failures}.")
        details += _detail_sentences(counted, noun)
        description = [*_leading_sentences(counted, noun), *_qualifying_sentences(counted, noun)]
        yield Finding(
            service=result.service,
            kind=feature.kind,
            headline=description[0],
            description=" ".join(description),
            background=counted.is_background,
            **in_scope._asdict(),
            scope=_scope_description(feature),
            newly_covered=newly_covered,
            trees_in_input=counts.count(has_feature),
            began=format_iso(counted.onset.time) if counted.onset else None,
            ended=format_iso(period.end) if period and period.end else None,
            whom=[
                *_affected_value_groups(counts, result, noun),
                *_affected_request_kinds(counts, feature, noun),
            ],
            details=details,
            evidence=_evidence(result, " ".join(description)),
            p_value=result.p_value,
            related=[_comparison_sentence(counted, related, noun) for related in result.related],
            cypher=cypher,
        )


def _label(period: Period | None) -> pl.Expr:
    """Tell the traces that a finding is about from those that it compares them with, or null."""
    if not period:
        return _IS_FAILED
    start = pl.col(START_TIME)
    return pl.when(period.contains(start)).then(True).when(start < period.start).then(False)


def _format_fraction(count: int, total: int, noun: str) -> str:
    return f"{count:,} of {total:,} {noun}s ({format_percent(count / max(total, 1))})"


def _count_in_scope(counts: InputCounts, feature: Feature, label: pl.Expr) -> _ScopeCounts:
    has_feature = counts.matches(feature.condition)
    in_scope = counts.in_scope(feature)
    return _ScopeCounts(
        failed_with=counts.count(label, has_feature),
        failed=counts.count(label, in_scope),
        others_with=counts.count(~label, has_feature),
        others=counts.count(~label, in_scope),
    )


def _scope_description(feature: Feature) -> str | None:
    return feature.scope.description if feature.scope and feature.scope.description else None


def _leading_sentences(counted: CountedResult, noun: str) -> Iterator[str]:
    """Yield the headline, and what is known of the cause."""
    result = counted.result
    feature = result.feature
    if isinstance(result, ChangeResult) and counted.period:
        symptom, *causes = result.clauses
        yield f"{counted.period.describe()}, {symptom}."
        yield from (f"{cause}." for cause in causes)
        return
    yield _comparison_sentence(counted, feature, noun)
    trace_keys, _ = _sampled_sides(result)
    error = feature if feature.group == "error" else result.error_origin
    quotation = commonest_error(result.table, error.condition, trace_keys) if error else None
    if quotation and quotation.text not in feature.description:
        yield f"The commonest error is {quotation.describe()}."
    if feature.kind == SPAN_EVENT:
        quotation = commonest_message(result.table, feature, trace_keys)
        if quotation and quotation.text not in feature.description:
            yield f"It reads {quotation.describe()}."


def _comparison_sentence(counted: CountedResult, feature: Feature, noun: str) -> str:
    """Say how many failed traces have the feature, against how many others."""
    counts = _count_in_scope(counted.counts, feature, _label(counted.period))
    failed_with, failed, others_with, others = counts
    subjects = f"{noun}s in that time" if counted.period else f"failed {noun}s"
    contrast = "before" if counted.period else "others"
    comparison = (
        f"{failed_with:,} of {failed:,} {subjects} {feature.description}, "
        f"against {others_with:,} of {others:,} {contrast}."
    )
    scope = _scope_description(feature)
    return f"Among the {noun}s that {scope}, {comparison}" if scope else comparison


def _qualifying_sentences(counted: CountedResult, noun: str) -> Iterator[str]:
    """Yield what belongs in the headline too: a stalled caller, or a value that nearly all have."""
    counts = counted.counts
    result = counted.result
    if result.stalled_caller:
        caller, services = result.stalled_caller
        yield (
            f"The hops from {caller} to {len(services) - 1} more services are slow in the same "
            f"{noun}s, which points to {caller}."
        )
    is_covered = counts.matches(result.feature.condition) & _label(counted.period)
    covered = counts.count(is_covered)
    min_share = result.change.dominant_share if isinstance(result, ChangeResult) else DOMINANT_SHARE
    for group in result.affected_groups:
        in_group = counts.count(is_covered, counts.matches(group.condition))
        if in_group >= min_share * covered:
            subject = "All" if in_group == covered else f"{in_group:,} of the"
            yield f"{subject} {covered:,} {group.description}."


def _detail_sentences(counted: CountedResult, noun: str) -> Iterator[str]:
    """Yield how common the feature is, when it began, and where its traces' errors start."""
    counts = counted.counts
    result = counted.result
    has_feature = counts.matches(result.feature.condition)
    fraction = _format_fraction(counts.count(has_feature), len(counts.summaries), noun)
    yield f"In the whole input, {fraction} have it."

    if onset := counted.onset:
        change = f"no {noun} has it before"
        if onset.share_before:
            before = format_percent(onset.share_before)
            change = f"its share rose from {before} to {format_percent(onset.share_after)}"
        yield f"It began at {format_timestamp(onset.time)}: {change}."
    elif period := time_range(counts.summaries.filter(has_feature)):
        yield f"No onset stands out: it is seen {format_time_range(*period)}."

    if origin := result.error_origin:
        with_error = counts.count(has_feature, counts.matches(origin.condition))
        yield f"Of them, {with_error:,} {origin.description}."


def _sampled_sides(result: SearchResult) -> tuple[TraceKeys, TraceKeys]:
    """Return the sampled failed traces that have the feature, and the healthy ones without."""
    traces = result.table.traces
    has_feature = is_among(result.feature.trace_keys)
    affected = traces.filter(_IS_FAILED, has_feature)[TRACE_KEY]
    return affected.to_numpy(), traces.filter(~_IS_FAILED, ~has_feature)[TRACE_KEY].to_numpy()


def _evidence(result: SearchResult, description: str) -> list[str]:
    sides = _sampled_sides(result)
    return list(evidence_sentences(result.table, result.feature, *sides, said=description))


def _affected_value_groups(
    counts: InputCounts, result: SearchResult, noun: str
) -> Iterator[AffectedGroup]:
    """Compare how often the feature occurs in each affected group, and outside it."""
    condition = result.feature.condition
    has_feature = counts.matches(condition)
    reaches_call = counts.matches(condition.call_site())
    connective = "that get there and" if condition.call else "that"
    for group in result.affected_groups:
        in_group = counts.matches(group.condition)
        affected = counts.count(has_feature, in_group)
        group_size = counts.count(reaches_call, in_group)
        others_affected = counts.count(has_feature, ~in_group)
        others = counts.count(reaches_call, ~in_group)
        if others and affected * others <= others_affected * group_size:
            continue
        description = (
            f"{_format_fraction(affected, group_size, noun)} {connective} {group.description}, "
            f"against {format_percent(others_affected / max(others, 1))} of the rest"
        )
        yield AffectedGroup(description=description, trees=affected, of=group_size)


def _affected_request_kinds(
    counts: InputCounts, feature: Feature, noun: str
) -> Iterator[AffectedGroup]:
    """Yield the root operations that have the most traces with the feature."""
    kinds = counts.summaries.group_by(REQUEST_KIND).agg(
        affected=counts.matches(feature.condition).sum(), total=pl.len()
    )
    kinds = kinds.cast(dict.fromkeys(REQUEST_KIND, pl.String))
    kinds = kinds.drop_nulls(SERVICE).filter(pl.col("affected") > 0)
    most_affected = kinds.sort("affected", *REQUEST_KIND, descending=True)[:_MAX_REQUEST_KINDS]
    for service, operation, affected, total in most_affected.rows():
        fraction = _format_fraction(affected, total, noun)
        description = f"{fraction} that start at {format_operation(service, operation)}"
        yield AffectedGroup(description=description, trees=affected, of=total)
