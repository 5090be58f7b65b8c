"""Turn the results of the search into findings: sentences, with counts from the whole input.

Throughout, `noun` is the user's word for a trace: "trace" or "tree".
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from cormel_import.formats.text.timestamps import format_iso, format_time_range, format_timestamp
from cormel_import.report.features.model import Feature, format_operation
from cormel_import.report.input_counts import InputCounts
from cormel_import.report.statistics.search import SearchResult
from cormel_import.results.report import AffectedGroup, Finding
from cormel_import.tracing.calls import FAILED, SERVICE
from cormel_import.tracing.summaries import REQUEST_KIND, time_range

_MAX_REQUEST_KINDS = 2
# A value that this share of a finding's failed traces have becomes part of its description.
_DOMINANT_GROUP_SHARE = 0.9
_IS_FAILED = pl.col(FAILED)


class _ScopeCounts(NamedTuple):
    """Holds the failed and the other traces in a feature's scope, and how many of each have it."""

    failed_with: int
    failed: int
    others_with: int
    others: int


def build_findings(
    results: Sequence[SearchResult], counts: InputCounts, noun: str, queries: Sequence[str]
) -> Iterator[Finding]:
    """Yield a finding for each result. `queries` has the Cypher of each."""
    total_failed = counts.count(_IS_FAILED)
    all_failures = f"the {total_failed:,} failed {noun}s"
    is_unexplained = _IS_FAILED
    for position, (result, cypher) in enumerate(zip(results, queries, strict=True)):
        feature = result.feature
        has_feature = counts.matches(feature.condition)
        in_scope = _count_in_scope(counts, feature)
        newly_covered = counts.count(has_feature, is_unexplained)
        is_unexplained &= ~has_feature

        details = []
        if position:
            details.append(f"That is {newly_covered:,} more of {all_failures}, not covered above.")
        elif in_scope.failed < total_failed:
            details.append(f"That is {newly_covered:,} of {all_failures}.")
        details += _detail_sentences(counts, result, noun)
        description = [
            _comparison_sentence(counts, feature, noun),
            *_qualifying_sentences(counts, result, noun),
        ]
        onset = counts.onsets[feature]
        yield Finding(
            service=result.service,
            kind=feature.kind,
            description=" ".join(description),
            **in_scope._asdict(),
            scope=_scope_description(feature),
            newly_covered=newly_covered,
            trees_in_input=counts.count(has_feature),
            began=None if onset is None else format_iso(onset.time),
            whom=[
                *_affected_value_groups(counts, result, noun),
                *_affected_request_kinds(counts, feature, noun),
            ],
            details=details,
            p_value=result.p_value,
            related=[_comparison_sentence(counts, related, noun) for related in result.related],
            cypher=cypher,
        )


def format_percent(share: float) -> str:
    """Format a share, without ever rounding it to 0% or to 100%."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    needs_decimal = 0 < share < 0.1 or 0.99 < share < 1
    return f"{share:.1%}" if needs_decimal else f"{share:.0%}"


def _format_fraction(count: int, total: int, noun: str) -> str:
    return f"{count:,} of {total:,} {noun}s ({format_percent(count / max(total, 1))})"


def _count_in_scope(counts: InputCounts, feature: Feature) -> _ScopeCounts:
    has_feature = counts.matches(feature.condition)
    in_scope = counts.in_scope(feature)
    return _ScopeCounts(
        failed_with=counts.count(_IS_FAILED, has_feature),
        failed=counts.count(_IS_FAILED, in_scope),
        others_with=counts.count(~_IS_FAILED, has_feature),
        others=counts.count(~_IS_FAILED, in_scope),
    )


def _scope_description(feature: Feature) -> str | None:
    return feature.scope.description if feature.scope and feature.scope.description else None


def _comparison_sentence(counts: InputCounts, feature: Feature, noun: str) -> str:
    """Say how many failed traces have the feature, against how many others."""
    failed_with, failed, others_with, others = _count_in_scope(counts, feature)
    comparison = (
        f"{failed_with:,} of {failed:,} failed {noun}s {feature.description}, "
        f"against {others_with:,} of {others:,} others."
    )
    scope = _scope_description(feature)
    return f"Among the {noun}s that {scope}, {comparison}" if scope else comparison


def _qualifying_sentences(counts: InputCounts, result: SearchResult, noun: str) -> Iterator[str]:
    """Yield what belongs in the headline too: a stalled caller, or a value that nearly all have."""
    if result.stalled_caller:
        caller, services = result.stalled_caller
        yield (
            f"The hops from {caller} to {len(services) - 1} more services are slow in the same "
            f"{noun}s, which points to {caller}."
        )
    if result.affected_groups:
        group = result.affected_groups[0]
        is_covered = counts.matches(result.feature.condition) & _IS_FAILED
        covered = counts.count(is_covered)
        in_group = counts.count(is_covered, counts.matches(group.condition))
        if in_group >= _DOMINANT_GROUP_SHARE * covered:
            subject = "All" if in_group == covered else f"{in_group:,} of the"
            yield f"{subject} {covered:,} {group.description}."


def _detail_sentences(counts: InputCounts, result: SearchResult, noun: str) -> Iterator[str]:
    """Yield how common the feature is, when it began, and where its traces' errors start."""
    has_feature = counts.matches(result.feature.condition)
    fraction = _format_fraction(counts.count(has_feature), len(counts.summaries), noun)
    yield f"In the whole input, {fraction} have it."

    if onset := counts.onsets[result.feature]:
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
