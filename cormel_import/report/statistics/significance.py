"""Fisher's exact test for many features at once, corrected by permuting the labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln
from scipy.stats import hypergeom

Counts = NDArray[np.int64]
Numbers = NDArray[np.float64]

LEVEL, PERMUTATIONS = 0.05, 999
# Of the 5%, errors get as much as the three other groups together: they matter most often.
SAY = {"error": 3}
# A permutation's smallest p is sought among this many features: those with the least likely table.
_CANDIDATES = 8
_Z, _TIE = 1.96, 1 + 1e-9


@dataclass(frozen=True)
class Tables:
    """Per feature, within its scope: the failed and the other trees, and how many have it."""

    failed_with: Counts
    failed: Counts
    others_with: Counts
    others: Counts


def tables(has: Any, scopes: Any, scope_of: Counts, failed: NDArray[np.bool_]) -> Tables:
    """`has` and `scopes` have a row of 0 and 1 per feature or scope, and a column per tree."""
    sides = np.column_stack([failed, ~failed]).astype(np.float32)
    with_it, within = (has @ sides).astype(np.int64), (scopes @ sides).astype(np.int64)[scope_of]
    return Tables(with_it[:, 0], within[:, 0], with_it[:, 1], within[:, 1])


def corrected_p(
    has: Any, scopes: Any, scope_of: Counts, failed: NDArray[np.bool_], groups: Any, seed: int
) -> Numbers:
    """For each feature, the share of permutations in which some feature does at least as well.

    A p is first ranked among the smallest of its own group, so each group has its set SAY.
    """
    labels = np.random.default_rng(seed).permuted(np.tile(failed, (PERMUTATIONS, 1)), axis=1)
    seen = tables(has, scopes, scope_of, failed)
    having, within = seen.failed_with + seen.others_with, seen.failed + seen.others
    observed = _fisher(seen.failed_with, within, having, seen.failed)
    ranks, best = np.zeros(len(groups)), np.full(PERMUTATIONS, np.inf)
    for name in np.unique(groups):
        group, say = groups == name, SAY.get(name, 1)
        null = _smallest_p(has[group], scopes, scope_of[group], labels)
        ordered = np.sort([*null, observed[group].min()])
        ranks[group] = np.searchsorted(ordered, observed[group] * _TIE, "right") / say
        best = np.minimum(best, np.searchsorted(ordered, null * _TIE, "right") / say)
    return (1 + np.searchsorted(np.sort(best), ranks, "right")) / (PERMUTATIONS + 1)


def _smallest_p(has: Any, scopes: Any, scope_of: Counts, shuffled: Any) -> Numbers:
    """Of all these features, for each row of labels."""
    sizes, totals = has.sum(axis=1).astype(np.int64), scopes.sum(axis=1).astype(np.int64)[scope_of]
    log_factorial = gammaln(np.arange(has.shape[1] + 2) + 1).astype(np.float32)

    def log_choose(n: Counts, k: Counts) -> Any:
        return log_factorial[n] - log_factorial[k] - log_factorial[n - k]

    def smallest(labels: Any) -> Numbers:
        hits, drawn = (
            (labels @ has.T).astype(np.int64),
            (labels @ scopes.T).astype(np.int64)[:, scope_of],
        )
        chance = (
            log_choose(sizes, hits)
            + log_choose(totals - sizes, drawn - hits)
            - log_choose(totals, drawn)
        )
        chance[hits * totals <= drawn * sizes] = 0
        best = np.argpartition(chance, min(_CANDIDATES, len(sizes) - 1), axis=1)[:, :_CANDIDATES]
        hits, drawn = (np.take_along_axis(counts, best, axis=1) for counts in (hits, drawn))
        return np.asarray(_fisher(hits, totals[best], sizes[best], drawn).min(axis=1))

    parts = np.array_split(shuffled.astype(np.float32), min(PERMUTATIONS, len(sizes) // 1000 + 1))
    return np.concatenate([smallest(part) for part in parts])


def least_difference(a: Counts, of_a: Counts, b: Counts, of_b: Counts) -> Numbers:
    """The lower 95% bound of a/of_a less b/of_b, by Newcombe's method."""
    (share_a, low_a, _), (share_b, _, high_b) = _wilson(a, of_a), _wilson(b, of_b)
    return np.asarray(share_a - share_b - np.hypot(share_a - low_a, high_b - share_b))


def _wilson(count: Counts, total: Counts) -> tuple[Numbers, Numbers, Numbers]:
    total = np.maximum(total, 1)
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    spread = _Z * np.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return count / total, centre - spread, centre + spread


def _fisher(hits: Counts, total: Counts, size: Counts, drawn: Counts) -> Numbers:
    """The chance of at least `hits`. Only an excess is of interest, so the rest get 1."""
    p, excess = np.ones(hits.shape), hits * total > drawn * size
    cases, which = np.unique(
        np.stack([hits - 1, total, size, drawn])[:, excess], axis=1, return_inverse=True
    )
    p[excess] = hypergeom.sf(*cases)[which.ravel()]
    return p
