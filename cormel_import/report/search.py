"""Search the features for findings: gate by significance, order by size, merge, and repeat."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cormel_import.graph.calls import FAILED, TREE, Traces
from cormel_import.graph.conditions import trees_meeting
from cormel_import.report.contrast import Contrast, Flags
from cormel_import.report.features.model import FEWEST_TREES, Feature
from cormel_import.report.significance import LEVEL, Counts, least_difference
from cormel_import.report.slowdown import Slowdowns, Stalled, stalled_caller

MOST_FINDINGS, MOST_RELATED, MOST_VICTIMS = 3, 4, 2
# Features cover the same trees if this share of the failed trees that either has, both have.
SAME_TREES = 0.6
# A near tie: a score of at least this share of the best.
NEAR = 0.8
# Two delays explain the same if the smaller is this share of the larger.
SAME_DELAY = 0.9
# A value marks a finding's victims if its share of them exceeds that of the others by this much.
VICTIM_SHARE = 0.2
# On a near tie at the same depth, the kind that says more comes first.
_KINDS = ("link error", "error", "slow", "host", "missing call", "last call", "call")
# An error cuts a tree short. Where errors define failure, these only say so again.
_AFTER_AN_ERROR = ("missing call", "last call", "silhouette", "fast")
# These also change with the mix of requests, when nothing is wrong. Their score counts for less.
_OF_TRAFFIC, TRAFFIC = ("route", "call", "last call", "silhouette", "fast"), 0.5
_OF_VALUES = ("origin", "value", "host")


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
    traces: Traces, features: list[Feature], seed: int, by_errors: bool = False
) -> list[Found]:
    """Every tree has FAILED or not."""
    trees = traces.trees.sort(TREE)
    failed = trees[FAILED].to_numpy()
    if by_errors:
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
        p, score = np.maximum(p, first_p), _score(now, unexplained.sum(), (~failed).sum())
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
        best = near[_prefer([features[row] for row in near], slowdowns)]
        covered = whole.having(best) & unexplained
        overlaps = whole.overlaps(covered, unexplained)
        related = {(features[best].service, features[best].kind): features[best]}
        is_alike = (overlaps >= SAME_TREES) & (score >= SAME_TREES * score[best])
        for own in (features[row] for row in passed if is_alike[row]):
            related.setdefault((own.service, own.kind), own)
        victims = _victims(traces, whole, best, seed)
        is_within = whole.counts(covered) >= SAME_TREES * now.failed_with
        alike = [features[row] for row in gated if is_within[row]]
        found.append(
            Found(
                features[best],
                stalled_caller(traces, features[best], alike),
                float(p[best]),
                [own for own in [*related.values()][1:] if own not in victims][:MOST_RELATED],
                victims,
                _origin(whole, best, covered),
            )
        )
        left &= ~covered
        if stalled := found[-1].stalled:
            # Its further slow hops are the same fault.
            first_p[
                [own.kind == "slow" and own.service in stalled.services for own in features]
            ] = 1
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


def _victims(traces: Traces, whole: Contrast, best: int, seed: int) -> list[Feature]:
    condition = whole.features[best].condition
    reaching = traces.roots.filter(trees_meeting(traces, condition.place()))[TREE]
    there = np.isin(whole.trees, reaching.to_numpy())
    own_fields = {*condition.root, *condition.call, *condition.with_hop} - {*condition.place().call}
    is_candidate = [
        own.kind in _OF_VALUES
        and own_fields.isdisjoint(
            {*own.condition.root, *own.condition.call, *own.condition.with_hop}
        )
        for own in whole.features
    ]
    view, hit = whole.narrowed(there, np.array(is_candidate)), whole.having(best)[there]
    if hit.all() or not view.features:
        return []
    now = view.tables(hit)
    score = _least_differences(now, hit.sum(), (~hit).sum()).min(axis=0)
    if score.max() < VICTIM_SHARE:
        return []
    score[view.p_values(hit, seed) > LEVEL] = 0
    found: list[Feature] = []
    while score.max() >= VICTIM_SHARE and len(found) < MOST_VICTIMS:
        row = int(score.argmax())
        found.append(view.features[row])
        score[view.overlaps(view.having(row), np.ones_like(hit)) >= SAME_TREES] = 0
    return found


def _origin(whole: Contrast, best: int, covered: Flags) -> Feature | None:
    is_origin = np.array([own.kind == "error" for own in whole.features])
    counts = whole.counts(covered) * is_origin
    if whole.features[best].group == "error" or counts.max() < FEWEST_TREES:
        return None
    return whole.features[int(counts.argmax())]


def _least_differences(now: Any, failed: int, others: int) -> Any:
    """The least difference in shares that the counts support: in the scope, and among all trees."""
    within = least_difference(now.failed_with, now.failed, now.others_with, now.others)
    all_failed, all_others = np.full_like(now.failed, failed), np.full_like(now.others, others)
    return np.stack(
        [within, least_difference(now.failed_with, all_failed, now.others_with, all_others)]
    )


def _score(now: Any, failed: int, others: int) -> Any:
    return _least_differences(now, failed, others).mean(axis=0)


def _prefer(tied: list[Feature], slowdowns: Slowdowns) -> int:
    """Of features that score alike: an error; the longest delay; the deepest service."""
    delays = [slowdowns.explained(f) if f.kind == "slow" else 0 for f in tied]

    def preference(number: int) -> tuple[Any, ...]:
        feature = tied[number]
        kind = _KINDS.index(feature.kind) if feature.kind in _KINDS else len(_KINDS)
        explains_less = delays[number] < SAME_DELAY * max(delays)
        return feature.group != "error", explains_less, -round(feature.depth), kind

    return min(range(len(tied)), key=preference)
