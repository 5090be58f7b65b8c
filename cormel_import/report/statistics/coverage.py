"""Find the periods in which a service's spans are missing from the input, though calls went on.

One service's file may end before the others. Its callers then seem to skip it, and to spend its
time themselves. Such a trace takes as long as ever, which tells it from one that met a fault.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cormel_import.formats.text.timestamps import format_time_range, format_timestamp
from cormel_import.report.features.model import FEWEST_TREES, Feature, Scope, TreeNumbers, groups
from cormel_import.tracing.activity import FIRST_START, LAST_START, Recording, service_activity
from cormel_import.tracing.calls import (
    CALLER,
    COMPLETE,
    FAILED,
    HAS_ERROR,
    RESPONSE_TIME,
    SERVICE,
    START_OFFSET,
    START_TIME,
    TRACE_KEY,
    UNANSWERED,
    CallTable,
)

# So many traces in a row lack the service by chance at most this often: at an end, and elsewhere.
_CHANCE_AT_AN_END, _CHANCE_BETWEEN = 1e-3, 1e-7
# A response time is as usual within this factor.
_USUAL_FACTOR = 1.25
# And so is a share of errors within this one.
_ERROR_FACTOR = 2
# A service may be down if more than this share of the traces without it have an error.
_OUTAGE_SHARE = 0.5
_FEWEST_NEAREST = 50
# In a file that others write to as well, a gap can only be its edge: this share of either side.
_EDGE_SHARE = 0.25
_MOST_NAMED = 5
_SECOND = 10**9


@dataclass(frozen=True)
class Gap:
    """Describes a period without a span of `service`, in nanoseconds. None is the input's end.

    `trees` reach its `neighbours` in that period, and only their record seems to have changed.
    With `has_usual_errors`, they fail about as often as those next to them, so their errors
    may have started in the missing spans.
    """

    service: str
    neighbours: frozenset[str]
    after: int | None
    before: int | None
    trees: TreeNumbers
    has_usual_errors: bool
    # The trees are a small part of both the failed and the healthy ones.
    is_small: bool
    # Most traces of the period have an error, unlike those next to it.
    may_be_down: bool

    def renamed(self, rename: Callable[[str], str]) -> "Gap":
        """Return the gap with other names for its services."""
        neighbours = frozenset(map(rename, self.neighbours))
        return replace(self, service=rename(self.service), neighbours=neighbours)

    def describe(self) -> str:
        """Return the gap as a clause. Its times are rounded inwards, to whole seconds."""
        after = -(-(self.after or 0) // _SECOND) * 10**6
        before = (self.before or 0) // _SECOND * 10**6
        if self.before is None:
            period = f"after {format_timestamp(after)}"
        elif self.after is None:
            period = f"before {format_timestamp(before)}"
        else:
            period = format_time_range(after, before)
        return f"{self.service} has no span {period}"


def find_gaps(traces: CallTable, recording: Recording) -> list[Gap]:
    """Return the gaps in the services' records. STARTED is in nanoseconds, as for spans."""
    heard = traces.calls.filter(~pl.col(UNANSWERED))
    if not any(_gaps(traces, service_activity(heard), recording.files)):
        return []
    return list(_gaps(traces, recording.activity(), recording.files))


def gap_notes(gaps: Sequence[Gap]) -> list[str]:
    """Return a note on each kind of gap: a likely outage, a cut record, and any other."""
    outages = [gap for gap in gaps if gap.may_be_down]
    gaps = [gap for gap in gaps if not gap.may_be_down]
    cut = sorted((gap for gap in gaps if len(gap.trees)), key=lambda gap: -len(gap.trees))
    others = [gap for gap in gaps if not len(gap.trees)]
    notes = [f"{_listed(others)}, though other services do."] if others else []
    if outages:
        notes.append(f"{_listed(outages)}. Most traces without it fail, so it may have been down.")
    if cut:
        notes.append(
            f"{_listed(cut)}. The record seems to be cut, so those periods were not fully compared."
        )
    return notes


def _listed(gaps: Sequence[Gap]) -> str:
    clauses = [gap.describe() for gap in gaps[:_MOST_NAMED]]
    if len(gaps) > len(clauses):
        clauses.append(f"and so on, {len(gaps):,} gaps in all")
    return "; ".join(clauses)


def outside_gaps(features: list[Feature], gaps: Sequence[Gap], traces: CallTable) -> list[Feature]:
    """Take a gap's traces out of each feature that the missing spans could cause or hide."""
    gaps = [gap for gap in gaps if len(gap.trees)]
    if not gaps:
        return features
    everything = Scope("", traces.traces[TRACE_KEY].sort().to_numpy())
    scopes: dict[tuple[Scope, tuple[int, ...]], Scope] = {}
    kept = []
    for feature in features:
        numbers = tuple(number for number, gap in enumerate(gaps) if _affects(gap, feature))
        if not numbers:
            kept.append(feature)
            continue
        scope = feature.scope or everything
        if (scope, numbers) not in scopes:
            excluded = np.concatenate([gaps[number].trees for number in numbers])
            remaining = np.setdiff1d(scope.trees, excluded)
            scopes[scope, numbers] = replace(scope, trees=remaining, without_gaps=numbers)
        trees = np.intersect1d(feature.trees, scopes[scope, numbers].trees)
        if len(trees) >= FEWEST_TREES:
            kept.append(replace(feature, trees=trees, scope=scopes[scope, numbers]))
    return kept


def _affects(gap: Gap, feature: Feature) -> bool:
    services = feature.condition.services()
    if feature.group == "error" and not gap.has_usual_errors:
        return False
    # Such errors cannot be traced to their start, and the search would explain them by anything.
    if gap.has_usual_errors and gap.is_small:
        return True
    if feature.condition.root or gap.service in services:
        return True
    return feature.kind != "value" and not gap.neighbours.isdisjoint(services)


def _gaps(
    traces: CallTable, activity: pl.DataFrame, files: Mapping[str, frozenset[int]]
) -> Iterator[Gap]:
    calls = traces.calls.filter(~pl.col(UNANSWERED)).drop_nulls(START_TIME)
    reaching = {service: trees for (service,), trees, _ in groups(calls, SERVICE)}
    callers: dict[str, set[str]] = defaultdict(set)
    callees: dict[str, set[str]] = defaultdict(set)
    links = calls.filter(pl.col(CALLER) != pl.col(SERVICE)).select(CALLER, SERVICE).unique()
    for caller, service in links.rows():
        callers[service].add(caller)
        callees[caller].add(service)
    timeline = _Timeline.of(traces, calls)
    periods = activity.sort(FIRST_START).partition_by(SERVICE, as_dict=True)
    for service, trees in reaching.items():
        # Nothing calls the service at the root, whose gaps show in the services that it calls.
        neighbours = frozenset((callers[service] or callees[service]) & reaching.keys())
        if not neighbours or (service,) not in periods:
            continue
        lacking = np.setdiff1d(np.concatenate([reaching[name] for name in neighbours]), trees)
        if not callers[service]:
            lacking = lacking[timeline.complete[lacking] == 0]
        shares_files = any(files[service] & files[name] for name in neighbours)
        for after, before, inside in _silences(periods[service,], trees, lacking, timeline):
            if shares_files and after is not None and before is not None:
                continue
            nearest = timeline.nearest(trees, inside)
            cut = timeline.as_usual(inside, nearest)
            is_small = timeline.is_small(inside)
            if shares_files and not is_small:
                cut = cut[:0]
            elif shares_files and not len(cut):
                # Services send their spans in batches, so any file has ragged edges.
                continue
            # Traces that only overlap the period do not show that anything went on in it.
            if not len(cut) and timeline.count_starting(inside, after) < FEWEST_TREES:
                continue
            usual_errors = _ERROR_FACTOR * timeline.erred[nearest].mean()
            has_usual_errors = bool(0 < timeline.erred[inside].mean() <= usual_errors)
            if has_usual_errors and len(cut):
                cut = np.union1d(cut, inside[timeline.erred[inside] == 1])
            may_be_down = bool(timeline.erred[inside].mean() > max(usual_errors, _OUTAGE_SHARE))
            yield Gap(
                service, neighbours, after, before, cut, has_usual_errors, is_small, may_be_down
            )


@dataclass(frozen=True)
class _Timeline:
    """Holds, by TREE, its start and its duration in seconds, and three truths as 0 or 1."""

    starts: NDArray[np.float64]
    durations: NDArray[np.float64]
    failed: NDArray[np.float64]
    erred: NDArray[np.float64]
    complete: NDArray[np.float64]

    @classmethod
    def of(cls, traces: CallTable, calls: pl.DataFrame) -> "_Timeline":
        rows = calls.group_by(TRACE_KEY).agg(
            pl.col(START_TIME).min() / _SECOND,
            (pl.col(START_OFFSET) + pl.col(RESPONSE_TIME)).max().alias(RESPONSE_TIME),
            pl.col(HAS_ERROR).any(),
        )
        trees = traces.traces
        return cls(
            starts=traces.by_trace(rows[TRACE_KEY], rows[START_TIME], np.nan),
            durations=traces.by_trace(rows[TRACE_KEY], rows[RESPONSE_TIME], 0),
            failed=traces.by_trace(trees[TRACE_KEY], trees[FAILED], np.nan),
            erred=traces.by_trace(rows[TRACE_KEY], rows[HAS_ERROR], 0),
            complete=traces.by_trace(trees[TRACE_KEY], trees[COMPLETE], 1),
        )

    def is_small(self, trees: TreeNumbers) -> bool:
        """Return True if the trees are a small part of both the failed and the healthy ones."""
        sides = (self.failed == side for side in (0, 1))
        return all(side[trees].sum() <= _EDGE_SHARE * side.sum() for side in sides)

    def count_starting(self, trees: TreeNumbers, after: int | None) -> int:
        """Return how many of the trees start after this time, which is in nanoseconds."""
        return int((self.starts[trees] > (after or 0) / _SECOND).sum())

    def nearest(self, candidates: TreeNumbers, trees: TreeNumbers) -> TreeNumbers:
        """Return about as many candidates as there are `trees`, the nearest to them in time."""
        distances = np.abs(self.starts[candidates] - np.median(self.starts[trees]))
        return candidates[np.argsort(distances)[: max(len(trees), _FEWEST_NEAREST)]]

    def as_usual(self, trees: TreeNumbers, whole: TreeNumbers) -> TreeNumbers:
        """Return the trees that lack a parent span, or that take as long as the `whole` ones."""
        usual, durations = self.durations[whole], self.durations[trees]
        shortest, longest = np.quantile(usual, (0.25, 0.75))
        is_alike = shortest / _USUAL_FACTOR <= np.median(durations) <= longest * _USUAL_FACTOR
        is_usual = is_alike & (durations <= _USUAL_FACTOR * usual.max())
        return np.extract(is_usual | (self.complete[trees] == 0), trees)


def _silences(
    periods: pl.DataFrame, reaching: TreeNumbers, lacking: TreeNumbers, timeline: _Timeline
) -> Iterator[tuple[int | None, int | None, TreeNumbers]]:
    """Yield each period between a service's spans in which too many traces lack it for chance."""
    firsts, lasts = periods[FIRST_START].to_numpy(), periods[LAST_START].to_numpy()
    ends = timeline.starts[lacking] + timeline.durations[lacking]
    # Silence n lies between the last span of active second n - 1 and the first of second n.
    numbers = np.searchsorted(lasts / _SECOND, ends)
    is_inside = timeline.starts[lacking] < np.append(firsts / _SECOND, np.inf)[numbers]
    counts = np.bincount(numbers[is_inside])
    for number in np.flatnonzero(counts >= FEWEST_TREES):
        after = int(lasts[number - 1]) if number else None
        before = int(firsts[number]) if number < len(firsts) else None
        is_between = after is not None and before is not None
        share = len(reaching) / (len(reaching) + len(lacking) - counts[number] + 1)
        chance = _CHANCE_BETWEEN if is_between else _CHANCE_AT_AN_END
        if counts[number] * math.log1p(-share) < math.log(chance):
            yield after, before, lacking[is_inside & (numbers == number)]
