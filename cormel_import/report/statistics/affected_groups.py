"""Whom a finding hits: values that set its trees apart from others that come to the same place."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from cormel_import.report.features.model import Feature, Scope
from cormel_import.report.statistics.contrast import SAME_TREES, Contrast
from cormel_import.report.statistics.significance import LEVEL, least_difference
from cormel_import.tracing.calls import TRACE_KEY, CallTable
from cormel_import.tracing.matching import matching_traces
from cormel_import.tracing.predicates import CALL_SITE, Condition

MOST_VALUES = 2
# A value's share of the finding's trees must exceed its share of the others by this much.
MARGIN = 0.2
_OF_VALUES = ("origin", "value", "host")


def victims(traces: CallTable, whole: Contrast, row: int, seed: int) -> list[Feature]:
    """For the feature in this row."""
    condition = whole.features[row].condition
    reaching = traces.roots.filter(matching_traces(traces, condition.call_site()))[
        TRACE_KEY
    ].to_numpy()
    there = np.isin(whole.trees, reaching)
    view = Contrast.of(_candidates(whole.features, condition), whole.trees).narrowed(there)
    hit = whole.having(row)[there]
    if hit.all() or not view.features:
        return []
    now = view.tables(hit)
    score = least_difference(now.failed_with, now.failed, now.others_with, now.others)
    score[now.failed_with < MARGIN * hit.sum()] = 0
    if whole.features[row].kind in _OF_VALUES:
        # Another field's name for the same trees says nothing new.
        score[view.overlaps(hit, np.ones_like(hit)) >= SAME_TREES] = 0
    if score.max() >= MARGIN:
        score[view.p_values(hit, seed) > LEVEL] = 0
    found: list[Feature] = []
    while score.max() >= MARGIN and len(found) < MOST_VALUES:
        found.append(view.features[best := int(score.argmax())])
        score[view.overlaps(view.having(best), np.ones_like(hit)) >= SAME_TREES] = 0
    return found


def _candidates(features: list[Feature], finding: Condition) -> list[Feature]:
    """A value is compared with its field's other values, if there are any."""
    by_field: dict[tuple[str | None, str], list[Feature]] = defaultdict(list)
    for feature in features:
        if feature.kind in _OF_VALUES and _field(feature.condition) != _field(finding):
            place = None if feature.condition.root else feature.service
            by_field[place, _field(feature.condition)].append(feature)
    found = []
    for key, values in by_field.items():
        scope = Scope(repr(key), np.unique(np.concatenate([own.trees for own in values])))
        found += [replace(own, scope=scope) for own in values] if len(values) > 1 else values
    return found


def _field(condition: Condition) -> str:
    of_call = (name for name in condition.call if name not in CALL_SITE)
    return " ".join([*condition.root, *of_call, *condition.with_hop])
