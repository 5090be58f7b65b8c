"""Search the features for findings: gate by significance, order by size, merge, and repeat."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cormel_import.graph.calls import FAILED, TREE, Traces
from cormel_import.graph.failure import ERRORS, EVENTS, SLOW
from cormel_import.report.contrast import SAME_TREES, Contrast, Flags
from cormel_import.report.features.model import FEWEST_TREES, Feature
from cormel_import.report.significance import LEVEL, Counts, Numbers, Tables, least_difference
from cormel_import.report.slowdown import Slowdowns, Stalled, stalled_caller
from cormel_import.report.victims import victims

MOST_FINDINGS, MOST_RELATED = 3, 4
# A near tie: a score of at least this share of the best.
NEAR = 0.8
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

    Of the trees that come to the feature's place, it mostly hits those with each of `victims`.
    `origin` is the commonest deepest error of its failed trees, unless it is such an error itself.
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
    traces: Traces, features: list[Feature], seed: int, failed_by: str = EVENTS
) -> list[Found]:
    """Every tree has FAILED or not."""
    trees = traces.trees.sort(TREE)
    failed = trees[FAILED].to_numpy()
    if failed_by == ERRORS:
        features = [own for own in features if own.kind not in _AFTER_AN_ERROR]
    whole, slowdowns = Contrast.of(features, trees[TREE].to_numpy()), Slowdowns(traces)
    if not (features := whole.features) or failed.all():
        return []
    found: list[Found] = []
    is_traffic = np.array([own.kind in _OF_TRAFFIC for own in features])
    left, first_p = np.ones(len(failed), bool), None
    while len(found) < MOST_FINDINGS and (unexplained := failed & left).sum() >= FEWEST_TREES:
        view = whole.narrowed(left)
        p, now = view.p_values(failed[left], seed), view.tables(failed[left])
        # Removing trees skews the rest, so a later finding must also stand out among them all.
        first_p = p if first_p is None else first_p
        p = np.maximum(p, first_p)
        within, overall = _differences(now, unexplained.sum(), (~failed).sum())
        # Where errors define failure, any error sets its scope's failures apart, however few.
        score = overall if failed_by == ERRORS else (within + overall) / 2
        score = np.where(is_traffic & (score > 0), TRAFFIC * score, score)
        order = np.argsort(-score, kind="stable")
        gated = order[(p[order] <= LEVEL) & (now.failed_with[order] >= FEWEST_TREES)].tolist()
        if not (passed := [row for row in gated if slowdowns.is_material(features[row])]):
            break
        # A preference decides only between ways to describe the same trees.
        is_same = whole.overlaps(whole.having(top := passed[0]), unexplained) >= SAME_TREES
        near = [
            row
            for row in passed
            if is_same[row] and score[row] >= min(NEAR * score[top], score[top])
        ]
        near = _without_narrow_links(near, features, now.failed_with)
        best = near[_prefer([features[row] for row in near], slowdowns, failed_by)]
        covered = whole.having(best) & unexplained
        overlaps = whole.overlaps(covered, unexplained)
        related = {(features[best].service, features[best].kind): features[best]}
        is_alike = (overlaps >= SAME_TREES) & (score >= SAME_TREES * score[best])
        for own in (features[row] for row in passed if is_alike[row]):
            related.setdefault((own.service, own.kind), own)
        is_within = whole.counts(covered) >= SAME_TREES * now.failed_with
        alike = [features[row] for row in gated if is_within[row]]
        found.append(
            Found(
                features[best],
                stalled_caller(traces, features[best], alike),
                float(p[best]),
                [*related.values()][1 : MOST_RELATED + 1],
                victims(traces, whole, best, seed),
                _origin(whole, best, covered, 0 if failed_by == ERRORS else 0.5),
            )
        )
        left &= ~covered
        if found[-1].stalled:
            # Its further slow hops are the same fault.
            first_p[is_within & [own.kind == "slow" for own in features]] = 1
    return found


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


def _differences(now: Tables, failed: int, others: int) -> tuple[Numbers, Numbers]:
    """The least difference in shares that the counts support: in the scope, and among all trees."""
    within = least_difference(now.failed_with, now.failed, now.others_with, now.others)
    all_failed, all_others = np.full_like(now.failed, failed), np.full_like(now.others, others)
    return within, least_difference(now.failed_with, all_failed, now.others_with, all_others)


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
