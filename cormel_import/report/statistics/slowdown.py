"""How much of a change in response time a service accounts for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.report.features.model import Feature, TreeNumbers
from cormel_import.tracing.calls import (
    CALLER,
    DEPTH,
    FAILED,
    HOP_TIME,
    OPERATION,
    RESPONSE_TIME,
    SELF_TIME,
    SERVICE,
    TRACE_KEY,
    CallTable,
)
from cormel_import.tracing.matching import matching_calls

# A timing's service must account for this share of the change in its trees' response time.
MATERIAL = 0.25
# A caller has stalled if its hops to so many services are slow in the same trees.
STALLED_HOPS = 3


class Stalled(NamedTuple):
    caller: str
    services: list[str]


class Slowdowns:
    def __init__(self, traces: CallTable) -> None:
        self._traces, self._responses = traces, _beyond_usual(traces)
        self._failed = traces.by_trace(traces.traces[TRACE_KEY], traces.traces[FAILED], np.nan)
        spent = traces.calls.group_by(SERVICE, TRACE_KEY).agg(
            pl.col(SELF_TIME).sum() + pl.col(HOP_TIME).sum()
        )
        self._spent = spent.partition_by(SERVICE, as_dict=True)

    def explained(self, feature: Feature) -> float:
        """The extra seconds in the feature's service and on the hops to it, in its failed trees."""
        failed, healthy = self._sides(feature)
        if not len(failed) or not len(healthy):
            return 0
        own = self._spent[feature.service,]
        spent = self._traces.by_trace(own[TRACE_KEY], own[SELF_TIME], 0)
        extra = float(spent[failed].mean() - spent[healthy].mean())
        return extra if feature.kind == "slow" else -extra

    def is_material(self, feature: Feature) -> bool:
        """A drift of milliseconds can be significant, and still be no part of an incident."""
        if feature.kind not in ("slow", "fast"):
            return True
        sides = (self._responses[side] for side in self._sides(feature))
        failed, healthy = (times[~np.isnan(times)] for times in sides)
        change = np.median(failed) - np.median(healthy) if len(failed) and len(healthy) else 0
        return self.explained(feature) > MATERIAL * abs(change)

    def _sides(self, feature: Feature) -> tuple[TreeNumbers, TreeNumbers]:
        """The failed trees that have the feature, and all the healthy ones of its scope."""
        scope = feature.scope.trees if feature.scope else np.arange(len(self._failed))
        return feature.trees[self._failed[feature.trees] == 1], scope[self._failed[scope] == 0]


def _beyond_usual(traces: CallTable) -> NDArray[np.float64]:
    """By TREE: its response time less the median of the healthy trees that begin with that call."""
    firsts = traces.calls.filter(pl.col(DEPTH) == 1).join(
        traces.traces.select(TRACE_KEY, FAILED), on=TRACE_KEY, maintain_order="left"
    )
    usual = pl.col(RESPONSE_TIME).filter(~pl.col(FAILED)).median()
    beyond = firsts.select(
        TRACE_KEY, pl.col(RESPONSE_TIME) - usual.over(SERVICE, OPERATION).fill_null(usual)
    ).drop_nulls()
    return traces.by_trace(beyond[TRACE_KEY], beyond[RESPONSE_TIME], np.nan)


def stalled_caller(traces: CallTable, feature: Feature, alike: Sequence[Feature]) -> Stalled | None:
    """Several services seldom slow down at once. Their one caller does, when it is short of CPU.

    `alike` are the features that stand out, mostly within the feature's trees.
    """

    def caller_of(own: Feature) -> str | None:
        if (
            own.kind != "slow"
            or not own.condition.timing
            or own.condition.timing.measure != HOP_TIME
        ):
            return None
        callers = matching_calls(traces, own.condition)[CALLER].drop_nulls().mode().sort()
        return str(callers[0]) if len(callers) else None

    if not (caller := caller_of(feature)):
        return None
    services: dict[str, None] = {}
    for own in alike:
        if own.service and own.service not in (caller, *services) and caller_of(own) == caller:
            services[own.service] = None
    return Stalled(caller, list(services)) if len(services) >= STALLED_HOPS else None
