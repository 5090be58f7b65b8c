"""Keep recording gaps (see `gaps`) from becoming findings, and tell the user about them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cormel_import.report.features.model import MIN_TRACES, Feature, Scope
from cormel_import.report.statistics.gaps import Gap
from cormel_import.tracing.calls import TRACE_KEY, CallTable

_MAX_LISTED_GAPS = 5


def exclude_gaps(features: list[Feature], gaps: Sequence[Gap], table: CallTable) -> list[Feature]:
    """Remove a gap's traces from each feature that the missing spans could cause or hide."""
    gaps = [gap for gap in gaps if len(gap.trace_keys)]
    if not gaps:
        return features
    all_traces = Scope("", table.traces[TRACE_KEY].sort().to_numpy())
    narrowed_scopes: dict[tuple[Scope, tuple[int, ...]], Scope] = {}
    # For each of those, a mask that is indexed by TRACE_KEY.
    is_in_scope = {}
    key_count = all_traces.trace_keys.max(initial=0) + 1
    kept = []
    for feature in features:
        positions = tuple(i for i, gap in enumerate(gaps) if _distorts(gap, feature))
        if not positions:
            kept.append(feature)
            continue
        scope = feature.scope or all_traces
        if (scope, positions) not in narrowed_scopes:
            mask = np.zeros(key_count, np.bool_)
            mask[scope.trace_keys] = True
            for position in positions:
                mask[gaps[position].trace_keys] = False
            is_in_scope[scope, positions] = mask
            narrowed_scopes[scope, positions] = replace(
                scope, trace_keys=np.flatnonzero(mask), excluded_gaps=positions
            )
        narrowed_scope = narrowed_scopes[scope, positions]
        trace_keys = feature.trace_keys[is_in_scope[scope, positions][feature.trace_keys]]
        if len(trace_keys) >= MIN_TRACES:
            kept.append(replace(feature, trace_keys=trace_keys, scope=narrowed_scope))
    return kept


def gap_warnings(gaps: Sequence[Gap]) -> list[str]:
    """Return a warning for each sort of gap: a likely outage, a cut recording, and any other."""
    outages = [gap for gap in gaps if gap.may_be_outage]
    cuts = [gap for gap in gaps if not gap.may_be_outage and len(gap.trace_keys)]
    cuts.sort(key=lambda gap: -len(gap.trace_keys))
    others = [gap for gap in gaps if not gap.may_be_outage and not len(gap.trace_keys)]
    warnings = []
    if others:
        warnings.append(f"{_list_gaps(others)}, though other services do.")
    if outages:
        warnings.append(
            f"{_list_gaps(outages)}. Most traces without it fail, so it may have been down."
        )
    if cuts:
        warnings.append(
            f"{_list_gaps(cuts)}. The record seems to be cut, so those periods were not fully "
            "compared."
        )
    return warnings


def _list_gaps(gaps: Sequence[Gap]) -> str:
    clauses = [gap.describe() for gap in gaps[:_MAX_LISTED_GAPS]]
    if len(gaps) > len(clauses):
        clauses.append(f"and so on, {len(gaps):,} gaps in all")
    return "; ".join(clauses)


def _distorts(gap: Gap, feature: Feature) -> bool:
    """Return True if the gap's missing spans could cause or hide the feature."""
    if feature.group == "error" and not gap.has_usual_errors:
        return False
    # Such errors cannot be traced to their start, and the search would explain them by anything.
    if gap.has_usual_errors and gap.is_small:
        return True
    services = feature.condition.services()
    if feature.condition.root or gap.service in services:
        return True
    return feature.kind != "value" and not gap.neighbours.isdisjoint(services)
