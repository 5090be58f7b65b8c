"""Find the groups of traces that a finding mostly affects, such as those of one client version.

Among the traces that reach the finding's call, those with the finding are compared with those
without it. A group is a value feature that sets the first apart from the second.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from cormel_import.formats.column_names import name_of
from cormel_import.graph.tables import ID
from cormel_import.report.features.model import Feature, Scope, TraceKeys
from cormel_import.report.statistics.feature_matrix import FeatureMatrix
from cormel_import.report.statistics.significance import SIGNIFICANCE_LEVEL, difference_lower_bound
from cormel_import.tracing.calls import (
    LOG_LINE,
    MESSAGE_SOURCE,
    RESOURCE,
    SERVICE,
    TRACE_KEY,
    CallTable,
    in_traces,
)
from cormel_import.tracing.matching import matching_calls, matching_traces
from cormel_import.tracing.predicates import CALL_SITE, Condition

MAX_GROUPS = 2
# A value that this share of a finding's traces have becomes part of its description.
DOMINANT_SHARE = 0.9
# A value's share of the finding's traces must exceed its share of the others by this much.
MIN_SHARE_DIFFERENCE = 0.2
# In the traces that have a value, this share of the calls with its attribute must have it.
_MIN_CALL_SHARE = 0.75
STATEMENT_ATTRIBUTES = ("db.query.text", "db.statement")
# These attributes say what a call does, and not whom a finding affects.
_CALL_DETAILS = (
    *STATEMENT_ATTRIBUTES,
    "otel.scope.name",
    "otel.scope.version",
    "http.method",
    "http.request.method",
    "url.full",
    "http.url",
)
_VALUE_KINDS = ("origin", "value", "host")


def find_affected_groups(
    table: CallTable,
    features: list[Feature],
    finding: Feature,
    affected_keys: TraceKeys,
    compared_keys: TraceKeys,
    seed: int,
) -> list[Feature]:
    """Return the values that a finding's affected traces have, unlike the other compared ones."""
    reaching = table.roots.filter(matching_traces(table, finding.condition.call_site()))
    if finding.kind in ("log line", "missing log line") and finding.condition.call:
        # A pod whose logs are not in the input would seem to be spared.
        lines = table.messages.filter(pl.col(MESSAGE_SOURCE) == LOG_LINE)
        logging = table.calls.join(lines, on=ID, how="semi")
        calls = matching_calls(table, finding.condition.call_site())
        reaching = calls.join(logging, on=RESOURCE, how="semi")
    all_keys = np.arange(table.key_count)
    is_compared = np.isin(all_keys, np.intersect1d(reaching[TRACE_KEY].to_numpy(), compared_keys))
    candidates = _candidate_values(features, finding.condition)
    values = FeatureMatrix.build(candidates, all_keys).select_traces(is_compared)
    has_finding = np.isin(values.trace_keys, affected_keys)
    if has_finding.all() or not values.features:
        return []

    # In these tables, "failed" stands for the traces that have the finding.
    tables = values.contingency_tables(has_finding)
    scores = difference_lower_bound(
        tables.failed_with, tables.failed, tables.others_with, tables.others
    )
    scores[tables.failed_with < MIN_SHARE_DIFFERENCE * has_finding.sum()] = 0
    if finding.kind in _VALUE_KINDS:
        # Another attribute that selects the same traces says nothing new.
        scores[values.has_same_traces(has_finding)] = 0
    # The permutation test is slow, so it runs only if some value could pass.
    if scores.max() >= MIN_SHARE_DIFFERENCE:
        scores[values.p_values(has_finding, seed) > SIGNIFICANCE_LEVEL] = 0

    groups: list[Feature] = []
    while scores.max() >= MIN_SHARE_DIFFERENCE and len(groups) < MAX_GROUPS:
        best = int(scores.argmax())
        if _holds_for_calls(table, values.features[best], finding, affected_keys):
            groups.append(values.features[best])
        scores[values.has_same_traces(values.feature_mask(best))] = 0
    return groups


def _holds_for_calls(
    table: CallTable, group: Feature, finding: Feature, affected_keys: TraceKeys
) -> bool:
    """Return False for a value that the traces have only because they make many calls.

    A trace that calls a service ten times reaches each of its pods.
    """
    if not group.condition.call or group.condition.with_hop:
        return True
    site = group.condition.call_site()
    is_faulty_service = finding.condition.call.get(SERVICE) == group.service
    calls = matching_calls(table, finding.condition if is_faulty_service else site)
    calls = in_traces(calls, np.intersect1d(affected_keys, group.trace_keys))
    with_value = calls.join(matching_calls(table, group.condition), on=(TRACE_KEY, ID), how="semi")
    attribute = _attribute_of(group.condition)
    with_attribute = table.with_attributes(calls, [attribute]).drop_nulls(attribute)
    return len(with_value) >= _MIN_CALL_SHARE * len(with_attribute)


def _candidate_values(features: list[Feature], finding: Condition) -> list[Feature]:
    """Return the value features of other attributes than the finding's.

    If an attribute has several values, each is compared among the traces that have any of them.
    """
    by_attribute: dict[tuple[str | None, str], list[Feature]] = defaultdict(list)
    for feature in features:
        attribute = _attribute_of(feature.condition)
        is_other = attribute != _attribute_of(finding) and name_of(attribute) not in _CALL_DETAILS
        if feature.kind in _VALUE_KINDS and is_other:
            service = None if feature.condition.root else feature.service
            by_attribute[service, attribute].append(feature)
    candidates = []
    for service_and_attribute, values in by_attribute.items():
        if len(values) == 1:
            candidates += values
            continue
        trace_keys = np.unique(np.concatenate([value.trace_keys for value in values]))
        # Scopes are told apart by their descriptions. This one is never shown.
        scope = Scope(repr(service_and_attribute), trace_keys)
        candidates += [replace(value, scope=scope) for value in values]
    return candidates


def _attribute_of(condition: Condition) -> str:
    """Return the name of the attribute that a condition tests, or "" if it tests none."""
    call_attributes = (name for name in condition.call if name not in CALL_SITE)
    return " ".join([*condition.root, *call_attributes, *condition.with_hop])
