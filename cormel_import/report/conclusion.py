"""Say what became of the failed trees that no finding covers. Claim only what was searched."""

from collections.abc import Sequence

import polars as pl

from cormel_import.report.features.model import FEWEST_TREES, Feature
from cormel_import.report.findings import Census
from cormel_import.report.statistics.coverage import Gap
from cormel_import.report.statistics.search import MOST_FINDINGS, Found
from cormel_import.tracing.calls import FAILED, TRACE_KEY, CallTable

_MOST_ORIGINS = 3


def commonest_origins(traces: CallTable, features: Sequence[Feature]) -> list[Feature]:
    """Return the places where most failed trees have their deepest error, each for other trees."""
    remaining = set(traces.traces.filter(FAILED)[TRACE_KEY])
    # On a tie, the call to a service says more than the service.
    errors = [f for kind in ("link error", "error") for f in features if f.kind == kind]
    origins: list[Feature] = []
    while errors and len(origins) < _MOST_ORIGINS:
        best = max(errors, key=lambda feature: len(remaining.intersection(feature.trees)))
        if len(remaining.intersection(best.trees)) < FEWEST_TREES:
            break
        origins.append(best)
        remaining.difference_update(best.trees)
    return origins


def conclusion(
    traces: CallTable,
    census: Census,
    found: Sequence[Found],
    origins: Sequence[Feature],
    gaps: Sequence[Gap],
) -> str:
    """Return the report's last sentences. `origins` are described where there is no finding."""
    noun = traces.noun
    is_failed = pl.col(FAILED)
    failed = census.count(is_failed)
    if not failed:
        return f"Nothing stands out: none of these {noun}s failed."
    failures = f"{failed:,} failed {noun}{'s' * (failed != 1)}"
    uncovered = [~census.meets(finding.feature.condition) for finding in found]
    unexplained = census.count(is_failed, *uncovered)
    if not unexplained:
        return f"That covers all {failures}."
    rest = f"the other {unexplained:,} of the {failures}" if found else f"the {failures}"
    covered = [int(tree) for finding in found for tree in finding.feature.trees]
    remaining = traces.traces.filter(is_failed, ~pl.col(TRACE_KEY).is_in(covered))[TRACE_KEY]
    searched = len(remaining)
    in_gaps = remaining.is_in([int(tree) for gap in gaps for tree in gap.trees]).sum()
    if not census.count(~is_failed):
        verdict = f"There is no healthy {noun} to compare with."
    elif len(found) == MOST_FINDINGS and searched >= FEWEST_TREES:
        verdict = f"The search stopped at {MOST_FINDINGS} findings, and did not look at {rest}."
    elif unexplained < FEWEST_TREES:
        verdict = f"A finding needs {FEWEST_TREES} {noun}s, so {rest} could not be searched."
    elif searched < FEWEST_TREES:
        verdict = f"The sample has too few of {rest} to search them."
    elif searched - in_gaps < FEWEST_TREES:
        verdict = f"A service's record is cut, so {rest} could not be searched in full."
    else:
        verdict = f"Nothing stands out among {rest}."
    sentences = [verdict]
    for origin in origins:
        count = census.count(is_failed, census.meets(origin.condition))
        subject = "All" if count == failed else f"{count:,} of the"
        sentences.append(f"{subject} {failures} {origin.words}.")
    return " ".join(sentences)
