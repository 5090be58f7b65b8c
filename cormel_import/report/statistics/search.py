"""Search the features for findings: gate by significance, order by size, merge, and repeat."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cormel_import.report.features.model import FEWEST_TREES, Feature
from cormel_import.report.statistics.affected_groups import victims
from cormel_import.report.statistics.contrast import SAME_TREES, Contrast, Flags
from cormel_import.report.statistics.significance import (
    LEVEL,
    Counts,
    Numbers,
    Tables,
    least_difference,
)
from cormel_import.report.statistics.slowdown import Slowdowns, Stalled, stalled_caller
from cormel_import.tracing.calls import FAILED, TRACE_KEY, CallTable
from cormel_import.tracing.failure_rules import ERRORS, EVENTS, SLOW

MOST_FINDINGS, MOST_RELATED = 10, 4
# The share of the best score that makes a near tie, and that is worth a mention.
NEAR, RELATED = 0.8, 0.6
# A feature's odds in the failed trees must be this many times those in the others.
LEAST_ODDS = 2
# Two delays explain the same if the smaller is this share of the larger.
SAME_DELAY = 0.9
# On a near tie at the same depth, the kind that says more comes first.
_KINDS = ("link error", "error", "slow", "host", "missing call", "last call", "call")
# An error cuts a tree short. Where errors define failure, these only say so again.
_AFTER_AN_ERROR = ("missing call", "last call", "silhouette", "fast")
# These also change with the mix of requests, when nothing is wrong. Their score counts for less.
_OF_TRAFFIC, TRAFFIC = ("route", "call", "last call", "silhouette", "fast"), 0.5


@dataclass(frozen=True)
class Found:
    """Much the same failed trees have each of `related`.

    If a caller has `stalled`, the finding names it. Of the trees that come to the feature's place,
    it mostly hits those with each of `victims`. `origin` is the commonest deepest error of its
    failed trees, unless it is such an error itself.
    """

    feature: Feature
    stalled: Stalled | None
    p_value: float
    related: list[Feature]
    victims: list[Feature]
    origin: Feature | None

    @property
    def service(self) -> str | None:
        return self.stalled.caller if self.stalled else self.feature.service


def search(
    traces: CallTable, features: list[Feature], seed: int, failed_by: str = EVENTS
) -> list[Found]:
    """Every tree has FAILED or not."""
    trees = traces.traces.sort(TRACE_KEY)
    failed = trees[FAILED].to_numpy()
    if failed_by == ERRORS:
        features = [own for own in features if own.kind not in _AFTER_AN_ERROR]
    whole, slowdowns = Contrast.of(features, trees[TRACE_KEY].to_numpy()), Slowdowns(traces)
    if not (features := whole.features) or failed.all():
        return []
    found: list[Found] = []
    left, first_p = np.ones(len(failed), bool), None
    while len(found) < MOST_FINDINGS and (unexplained := failed & left).sum() >= FEWEST_TREES:
        view = whole.narrowed(left)
        p, now = view.p_values(failed[left], seed), view.tables(failed[left])
        # Removing trees skews the rest, so a later finding must also stand out among them all.
        first_p = p if first_p is None else first_p
        p = np.maximum(p, first_p)
        score = _scores(features, now, failed[left], failed_by)
        order = np.argsort(-score, kind="stable")
        gated = order[((p <= LEVEL) & _is_large(now))[order]].tolist()
        if not (passed := [row for row in gated if slowdowns.is_material(features[row])]):
            break
        near = _alike(whole, passed[0], passed, score, NEAR, unexplained)
        near = _without_narrow_links(near, features, now.failed_with)
        best = near[_prefer([features[row] for row in near], slowdowns, failed_by)]
        related = _alike(whole, best, passed, score, RELATED, unexplained)
        covered = whole.having(best) & unexplained
        is_within = whole.counts(covered) >= SAME_TREES * now.failed_with
        within = [features[row] for row in gated if is_within[row]]
        if stalled := stalled_caller(traces, features[best], within):
            # Its further slow hops are the same fault.
            first_p[is_within & [own.kind == "slow" for own in features]] = 1
        found.append(
            Found(
                feature=features[best],
                stalled=stalled,
                p_value=float(p[best]),
                related=_one_of_each([features[row] for row in (best, *related)])[1:],
                victims=victims(traces, whole, best, seed),
                origin=_origin(whole, best, covered, 0 if failed_by == ERRORS else 0.5),
            )
        )
        left &= ~covered
    return found


def _is_large(now: Tables) -> Flags:
    """Among thousands of trees, 53% against 47% is significant, and still nothing to act on."""
    in_favour = now.failed_with * (now.others - now.others_with)
    against = now.others_with * (now.failed - now.failed_with)
    return np.asarray((now.failed_with >= FEWEST_TREES) & (in_favour >= LEAST_ODDS * against))


def _scores(features: list[Feature], now: Tables, failed: Flags, failed_by: str) -> Numbers:
    """The least difference in shares that the counts support: in the scope, and among all trees."""
    sizes = [np.full_like(now.failed, side.sum()) for side in (failed, ~failed)]
    score = least_difference(now.failed_with, sizes[0], now.others_with, sizes[1])
    # Where errors define failure, any error sets its scope's failures apart, however few.
    if failed_by != ERRORS:
        score = (
            score + least_difference(now.failed_with, now.failed, now.others_with, now.others)
        ) / 2
    is_traffic = np.array([own.kind in _OF_TRAFFIC for own in features])
    return np.where(is_traffic & (score > 0), TRAFFIC * score, score)


def _alike(
    whole: Contrast, one: int, rows: list[int], score: Numbers, share: float, among: Flags
) -> list[int]:
    """The rows that have much the same trees as this one, and this share of its score."""
    is_same = whole.overlaps(whole.having(one), among) >= SAME_TREES
    least = min(share * score[one], score[one])
    return [row for row in rows if is_same[row] and score[row] >= least]


def _one_of_each(features: list[Feature]) -> list[Feature]:
    """The first of each service and kind."""
    firsts: dict[tuple[str | None, str], Feature] = {}
    for own in features:
        firsts.setdefault((own.service, own.kind), own)
    return list(firsts.values())[: MOST_RELATED + 1]


def _without_narrow_links(rows: list[int], features: list[Feature], failed: Counts) -> list[int]:
    """Where other callers get a service's errors too, the fault is not in one link."""
    at_service = {
        features[row].service: failed[row] for row in rows if features[row].kind == "error"
    }
    return [
        row
        for row in rows
        if features[row].kind != "link error"
        or at_service.get(features[row].service, 0) < failed[row] + FEWEST_TREES
    ]


def _origin(whole: Contrast, best: int, covered: Flags, least_share: float) -> Feature | None:
    is_origin = np.array([own.kind == "error" for own in whole.features])
    counts = whole.counts(covered) * is_origin
    if whole.features[best].group == "error" or counts.max() <= least_share * covered.sum():
        return None
    return whole.features[int(counts.argmax())]


def _prefer(tied: list[Feature], slowdowns: Slowdowns, failed_by: str) -> int:
    """Of features that score alike: an error, unless slowness is asked about; the longest delay;
    the deepest service."""
    delays = [slowdowns.explained(f) if f.kind == "slow" else 0 for f in tied]

    def preference(number: int) -> tuple[Any, ...]:
        feature = tied[number]
        kind = _KINDS.index(feature.kind) if feature.kind in _KINDS else len(_KINDS)
        explains_less = delays[number] < SAME_DELAY * max(delays)
        is_asked = feature.kind == "slow" if failed_by == SLOW else feature.group == "error"
        return not is_asked, explains_less, -round(feature.depth), kind, feature.group != "delay"

    return min(range(len(tied)), key=preference)
