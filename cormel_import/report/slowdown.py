"""How much of a change in response time a service accounts for."""

from statistics import fmean, median

import polars as pl

from cormel_import.graph.calls import (
    FAILED,
    HOP,
    OWN,
    SERVICE,
    TREE,
    Traces,
)
from cormel_import.report.features import Feature

# A timing's service must account for this share of the change in its trees' response time.
MATERIAL = 0.25


class Slowdowns:
    def __init__(self, traces: Traces) -> None:
        self._failed = dict(traces.trees.select(TREE, FAILED).rows())
        self._responses = traces.responses()
        spent = traces.calls.group_by(SERVICE, TREE).agg(pl.col(OWN).sum() + pl.col(HOP).sum())
        self._spent = {(service, tree): seconds for service, tree, seconds in spent.iter_rows()}

    def explained(self, feature: Feature) -> float:
        """The extra seconds in the feature's service and on the hops to it, in its failed trees."""
        failed, healthy = self._sides(feature)
        if not failed or not healthy:
            return 0
        extra, usual = (
            fmean(self._spent[feature.service, t] for t in s) for s in (failed, healthy)
        )
        return (extra - usual) * (1 if feature.kind == "slow" else -1)

    def is_material(self, feature: Feature) -> bool:
        """A drift of milliseconds can be significant, and still be no part of an incident."""
        if feature.kind not in ("slow", "fast"):
            return True
        sides = [
            [self._responses[t] for t in s if t in self._responses] for s in self._sides(feature)
        ]
        change = median(sides[0]) - median(sides[1]) if all(sides) else 0
        return self.explained(feature) > MATERIAL * abs(change)

    def _sides(self, feature: Feature) -> tuple[list[int], list[int]]:
        """The failed trees that have the feature, and all the healthy ones of its scope."""
        scope = feature.scope.trees if feature.scope else self._failed
        return [t for t in feature.trees if self._failed[t]], [
            t for t in scope if not self._failed[t]
        ]
