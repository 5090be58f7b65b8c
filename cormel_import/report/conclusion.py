"""Write the report's first line, and its conclusion on the failed traces that no finding covers.

It says that nothing stands out only if those traces were really searched.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from cormel_import.formats.text.timestamps import format_time_range
from cormel_import.graph.tables import ID
from cormel_import.report.changes.rises import MIN_TIMED_TRACES, Rise, can_find_rises
from cormel_import.report.changes.timeline import Timeline
from cormel_import.report.features.model import (
    MIN_TRACES,
    OPERATION_COLUMNS,
    Feature,
    format_operation,
    format_percent,
    format_share_or_none,
)
from cormel_import.report.findings import CountedResult
from cormel_import.report.input_counts import InputCounts
from cormel_import.report.statistics.gaps import Gap
from cormel_import.report.statistics.search import MAX_FINDINGS, SearchResult
from cormel_import.tracing.calls import (
    EXCEPTION_TYPE,
    FAILED,
    HAS_ERROR,
    TRACE_KEY,
    CallTable,
    is_among,
)
from cormel_import.tracing.summaries import time_range

_MAX_ERROR_ORIGINS = 3
_MAX_CAUGHT = 2


def most_common_error_origins(table: CallTable, features: Sequence[Feature]) -> list[Feature]:
    """Return the deepest errors that most failed traces have. Each covers further traces."""
    uncovered = set(table.traces.filter(FAILED)[TRACE_KEY])
    # The first wins a tie, and the call to a service says more than the service.
    errors = [feature for feature in features if feature.kind == "link error"]
    errors += [feature for feature in features if feature.kind == "error"]

    def count_uncovered(feature: Feature) -> int:
        return len(uncovered.intersection(feature.trace_keys))

    origins: list[Feature] = []
    while errors and len(origins) < _MAX_ERROR_ORIGINS:
        best = max(errors, key=count_uncovered)
        if count_uncovered(best) < MIN_TRACES:
            break
        origins.append(best)
        uncovered.difference_update(best.trace_keys)
    return origins


def write_summary(timeline: Timeline, counts: InputCounts, noun: str) -> str:
    """Return the report's first line, for a search for changes that has found none."""
    times = time_range(counts.summaries)
    if times and can_find_rises(timeline):
        verdict = (
            f"Nothing changed for the worse {format_time_range(*times)}, in errors or latency."
        )
    else:
        verdict = (
            f"Whether anything changed cannot be told: that takes {MIN_TIMED_TRACES} {noun}s that "
            "start at different times."
        )
    # A fault may be older than the input, so this must not read as "all is well".
    failed = counts.count(pl.col(FAILED))
    total = len(counts.summaries)
    if not failed:
        return verdict
    share = format_percent(failed / total)
    return f"{verdict} But {failed:,} of {total:,} {noun}s ({share}) have failed."


def describe_scattered_errors(rise: Rise, timeline: Timeline, noun: str, has_changes: bool) -> str:
    """Say that more traces fail, although no call does so much more often that it stands out."""
    share = format_percent(timeline.share(rise.hits, rise.during))
    usual_share = format_share_or_none(timeline.share(rise.hits_before, rise.before))
    errors = "other errors" if has_changes else "errors"
    return (
        f"{rise.period.describe()}, {share} of {noun}s fail with {errors}, up from {usual_share}. "
        "No single call stands out."
    )


def describe_caught_exceptions(table: CallTable, results: Sequence[SearchResult]) -> Iterator[str]:
    """Yield the commonest exceptions that fail no request, and that are part of no result.

    One that began early in the input has no onset that stands out, and may still be the fault.
    """
    covered = np.concatenate(
        [np.empty(0, np.int64), *(each.feature.trace_keys for each in results)]
    )
    exceptions = table.messages.drop_nulls(EXCEPTION_TYPE).filter(~is_among(covered))
    unharmed = table.calls.filter(~pl.col(HAS_ERROR)).select(ID, *OPERATION_COLUMNS)
    catching = unharmed.join(exceptions, on=ID).drop_nulls(OPERATION_COLUMNS)
    counts = catching.group_by(*OPERATION_COLUMNS, EXCEPTION_TYPE).agg(calls=pl.col(ID).n_unique())
    totals = unharmed.group_by(OPERATION_COLUMNS).len("total")
    counts = counts.filter(pl.col("calls") >= MIN_TRACES).join(totals, on=OPERATION_COLUMNS)
    counts = counts.sort("calls", *OPERATION_COLUMNS, EXCEPTION_TYPE, descending=True)
    for service, operation, exception_type, calls, total in counts[:_MAX_CAUGHT].rows():
        yield (
            f"{format_operation(service, operation)} catches {exception_type} in "
            f"{format_percent(calls / total)} of its calls, with no onset that stands out."
        )


def write_conclusion(
    sample: CallTable,
    counts: InputCounts,
    counted_results: Sequence[CountedResult],
    error_origins: Sequence[Feature],
    gaps: Sequence[Gap],
) -> str:
    """Return the report's last sentences. `error_origins` stand in if there is no finding."""
    noun = sample.noun
    results = [counted.result for counted in counted_results]
    is_failed = pl.col(FAILED)
    failed = counts.count(is_failed)
    if not failed and results:
        return f"None of these {noun}s failed with an error."
    if not failed:
        return f"Nothing stands out: none of these {noun}s failed."
    failures = f"{failed:,} failed {noun}{'' if failed == 1 else 's'}"
    lacks_findings = [~counted.covers() for counted in counted_results]
    unexplained = counts.count(is_failed, *lacks_findings)
    if not unexplained:
        return f"That covers all {failures}."

    features = [feature for result in results for feature in result.covering_features]
    covered_keys = [int(key) for feature in features for key in feature.trace_keys]
    gap_keys = [int(key) for gap in gaps for key in gap.trace_keys]
    sampled_unexplained = sample.traces.filter(is_failed, ~pl.col(TRACE_KEY).is_in(covered_keys))
    searched = len(sampled_unexplained)
    in_gaps = sampled_unexplained[TRACE_KEY].is_in(gap_keys).sum()
    rest = f"the other {unexplained:,} of the {failures}" if results else f"the {failures}"
    if not counts.count(~is_failed):
        verdict = f"There is no healthy {noun} to compare with."
    elif len(results) == MAX_FINDINGS and searched >= MIN_TRACES:
        verdict = f"The search stopped at {MAX_FINDINGS} findings, and did not look at {rest}."
    elif unexplained < MIN_TRACES:
        verdict = f"A finding needs {MIN_TRACES} {noun}s, so {rest} could not be searched."
    elif searched < MIN_TRACES and any(result.period for result in results):
        verdict = f"{rest.capitalize()} are errors of the same kind, from outside that time."
    elif searched < MIN_TRACES:
        verdict = f"The sample has too few of {rest} to search them."
    elif searched - in_gaps < MIN_TRACES:
        verdict = f"A service's record is cut, so {rest} could not be searched in full."
    else:
        verdict = f"Nothing stands out among {rest}."

    sentences = [verdict]
    for origin in error_origins:
        count = counts.count(is_failed, counts.matches(origin.condition))
        subject = "All" if count == failed else f"{count:,} of the"
        sentences.append(f"{subject} {failures} {origin.description}.")
    return " ".join(sentences)
