"""Features that are a time over or under a cut: in a service itself, or on the hop to it."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl

from cormel_import.formats.text.timestamps import format_duration
from cormel_import.report.features.model import (
    AN_OPERATION,
    FEWEST_TREES,
    Feature,
    Places,
    arrays,
    named,
)
from cormel_import.tracing.calls import DEPTH, HOP_TIME, SELF_TIME, SERVICE, TRACE_KEY
from cormel_import.tracing.predicates import Condition, Timing

# A cut must part times that differ by this share of the response time of their trees.
NOTICEABLE = 0.1
# Times stand apart if they are this many times as long as all the others.
APART = 4
_QUANTILES = (0.1, 0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98)


def over_and_under(places: Places) -> Iterator[Feature]:
    """By service and by operation: whether a tree's longest such time is over a cut, or under."""
    responses = places.traces.response_times()
    for measure, by in product((SELF_TIME, HOP_TIME), ((SERVICE,), AN_OPERATION)):
        timed = places.calls.drop_nulls([measure, *by]).group_by(TRACE_KEY, *by)
        longest = timed.agg(pl.col(measure).max(), pl.col(DEPTH).mean()).sort(TRACE_KEY)
        found = longest.group_by(by).agg(TRACE_KEY, measure, pl.col(DEPTH).mean()).sort(by)
        found = found.filter(pl.col(TRACE_KEY).list.len() > FEWEST_TREES)
        columns = (
            found.select(by).rows(),
            arrays(found[TRACE_KEY]),
            arrays(found[measure]),
            found[DEPTH],
        )
        for place, trees, times, depth in zip(*columns, strict=True):
            call, scope = dict(zip(by, place, strict=True)), places.scopes[place]
            where = (
                f"in {named(*place)} itself"
                if measure == SELF_TIME
                else f"on the hop to {named(*place)}"
            )
            least = NOTICEABLE * float(np.median(np.nan_to_num(responses[trees])))
            for (cut, apart), over in product(_cuts(times, least).items(), (True, False)):
                if len(own := trees[(times > cut) == over]) < FEWEST_TREES:
                    continue
                kind, amount = ("slow", "more than") if over else ("fast", "at most")
                words = f"spend {amount} {format_duration(cut)} {where}"
                condition = Condition(call=call, timing=Timing(measure, cut, over))
                group = "delay" if over and apart else "other"
                yield Feature(kind, call[SERVICE], words, condition, own, scope, depth, group)


def _cuts(times: np.ndarray, least: float) -> dict[float, bool]:
    """Quantiles and the widest gap, to two digits; and whether the times above each stand apart."""
    ordered = np.sort(times)
    cuts = list(np.quantile(ordered, _QUANTILES))
    upper = ordered[len(ordered) // 4 : 1 - FEWEST_TREES]
    if len(upper := upper[upper > 0]) > 1:
        at = np.diff(np.log(upper)).argmax()
        cuts.append((upper[at] * upper[at + 1]) ** 0.5)
    found: dict[int, tuple[float, bool]] = {}
    for cut in (float(f"{cut:.2g}") for cut in reversed(cuts)):
        below, above = ordered[ordered <= cut], ordered[ordered > cut]
        if cut > 1e-6 and len(below) and len(above) and _middle(above) - _middle(below) >= least:
            found.setdefault(len(below), (cut, bool(above[0] >= APART * below[-1])))
    return dict(found.values())


def _middle(ordered: np.ndarray) -> float:
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
