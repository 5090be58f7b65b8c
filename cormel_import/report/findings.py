"""From features to findings: gate by significance, order by size, merge, and repeat."""

from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
import polars as pl

from cormel_import.report import cypher
from cormel_import.report.calls import DEPTH, FAILED, RESPONSE, TREE, Traces
from cormel_import.report.features import Feature, Scope
from cormel_import.report.significance import LEVEL, corrected_p, least_difference, tables

MOST_FINDINGS, MOST_RELATED = 3, 4
# Features cover the same trees if this share of the failed trees that either has, both have.
SAME_TREES = 0.6
# A near tie: a score of at least this share of the best.
NEAR = 0.8
# A timing must explain this share of the change in its trees' response time, and of the time.
MATERIAL, NOTICEABLE = 0.25, 0.1
# On a near tie at the same depth, the kind that says more comes first.
_KINDS = ("link error", "error", "slow", "host", "missing call", "last call", "call")


@dataclass(frozen=True)
class Finding:
    """The counts are among the trees of `scope`, or among all that have a status if that is None.

    `newly_covered` counts the failed trees that no earlier finding has. `related` are further
    things that much the same trees have in common.
    """

    service: str | None
    kind: str
    description: str
    failed_with: int
    failed: int
    others_with: int
    others: int
    scope: str | None
    newly_covered: int
    p_value: float
    related: list[str]
    cypher: str


def find(traces: Traces, features: list[Feature], seed: int) -> list[tuple[Finding, Feature]]:
    labels = dict(traces.trees.select(TREE, FAILED).rows())
    column = {tree: number for number, tree in enumerate(labels)}
    failed = np.array(list(labels.values()), bool)
    everything = Scope("", tuple(labels))
    features = [f for f in features if len(f.trees) < len((f.scope or everything).trees)]
    if not features or failed.all() or not failed.any():
        return []
    scope_rows = {
        scope: n for n, scope in enumerate(dict.fromkeys(f.scope or everything for f in features))
    }
    has, scopes = (_matrix([x.trees for x in rows], column) for rows in (features, scope_rows))
    scope_of = np.array([scope_rows[feature.scope or everything] for feature in features])
    whole = tables(has, scopes, scope_of, failed)
    totals = dict(
        traces.calls.filter(pl.col(DEPTH) == 1).drop_nulls(RESPONSE).select(TREE, RESPONSE).rows()
    )

    def counts(row: int) -> dict[str, int]:
        return {name: int(values[row]) for name, values in vars(whole).items()}

    found: list[tuple[Finding, Feature]] = []
    left = np.ones(len(failed), bool)
    while len(found) < MOST_FINDINGS and (failed & left).any():
        view = (has[:, left], scopes[:, left], scope_of, failed[left])
        p, now = corrected_p(*view, seed), tables(*view)
        score = _score(now, (failed & left).sum(), (~failed).sum())
        passed = [row for row in np.argsort(-score, kind="stable") if p[row] <= LEVEL]
        passed = [row for row in passed if _is_material(features[row], labels, totals)]
        if not passed:
            break
        covers = has[passed][:, failed & left] > 0
        overlap = (covers & covers[0]).sum(axis=1) / (covers | covers[0]).sum(axis=1)
        same = [row for row, share in zip(passed, overlap, strict=True) if share >= SAME_TREES]
        best = min(
            (r for r in same if score[r] >= NEAR * score[same[0]] or r == same[0]),
            key=lambda r: _preference(features[r], score[r]),
        )
        feature = features[best]
        others = {(features[row].service, features[row].kind): row for row in reversed(same)}
        related = [
            r
            for r in same
            if r in others.values()
            and (features[r].service, features[r].kind) != (feature.service, feature.kind)
        ]
        finding = Finding(
            service=feature.service,
            kind=feature.kind,
            description=_sentence(feature, counts(best)),
            **counts(best),
            scope=feature.scope.words if feature.scope else None,
            newly_covered=int(now.failed_with[best]),
            p_value=float(p[best]),
            related=[_sentence(features[row], counts(row)) for row in related[:MOST_RELATED]],
            cypher=cypher.trees_where(feature.condition),
        )
        found.append((finding, feature))
        left &= ~(failed & (has[best] > 0))
    return found


def _matrix(rows: list[Any], column: dict[int, int]) -> Any:
    matrix = np.zeros((len(rows), len(column)), np.float32)
    for number, trees in enumerate(rows):
        matrix[number, [column[tree] for tree in trees]] = 1
    return matrix


def _score(now: Any, failed: int, others: int) -> Any:
    """The least difference in shares that the counts support: in the scope, and among all trees."""
    within = least_difference(now.failed_with, now.failed, now.others_with, now.others)
    overall = least_difference(
        now.failed_with,
        np.full_like(now.failed, failed),
        now.others_with,
        np.full_like(now.others, others),
    )
    return (within + overall) / 2


def _preference(feature: Feature, score: float) -> tuple[Any, ...]:
    kind = _KINDS.index(feature.kind) if feature.kind in _KINDS else len(_KINDS)
    return kind > 1, -round(feature.depth), kind, -score


def _is_material(feature: Feature, failed: dict[int, bool], totals: dict[int, float]) -> bool:
    """A drift of a few milliseconds can be significant, and still be no part of an incident."""
    if feature.seconds is None:
        return True
    sides = [t for t in feature.trees if failed[t]], [t for t in feature.seconds if not failed[t]]
    if not all(any(tree in totals for tree in side) for side in sides):
        return True
    own, usual_own = (median(feature.seconds[tree] for tree in side) for side in sides)
    total, usual = (median(totals[tree] for tree in side if tree in totals) for side in sides)
    sign = 1 if feature.kind == "slow" else -1
    return sign * (own - usual_own) >= max(MATERIAL * sign * (total - usual), NOTICEABLE * usual)


def _sentence(feature: Feature, counts: dict[str, int]) -> str:
    claim = "{failed_with:,} of {failed:,} failed trees {}, against {others_with:,} of {others:,} others."
    claim = claim.format(feature.words, **counts)
    return f"Among the trees that {feature.scope.words}, {claim}" if feature.scope else claim
