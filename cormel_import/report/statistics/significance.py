"""Test many features at once for being more common in the failed traces than in the others.

Each feature gets Fisher's exact test. Among thousands of features some pass by chance, so the
p-values are corrected by permutation: the labels are shuffled many times, and a feature's corrected
p-value is the share of shuffles in which any feature does at least as well.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import gammaln
from scipy.stats import hypergeom

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]

SIGNIFICANCE_LEVEL = 0.05
PERMUTATIONS = 999
# The significance level is divided among the groups of features by weight, which is 1 by default.
# Errors matter most often, so they get as much as the three other groups together.
GROUP_WEIGHTS = {"error": 3}
# A permutation's smallest p-value is sought among this many features, whose tables are the least
# likely. The exact test is too slow to run on all.
_EXACT_TESTS_PER_PERMUTATION = 8
# Permutations are handled in one more batch for each this many features, to bound the memory.
_FEATURES_PER_BATCH = 1000
# The normal quantile of a 95% confidence interval.
_Z_95 = 1.96
# With this factor, two p-values that differ only by rounding count as equal.
_TIE_TOLERANCE = 1 + 1e-9


@dataclass(frozen=True)
class Membership:
    """Says which traces have each feature, and which are in its scope.

    Both matrices hold 0 and 1, with a column for each trace. They are sparse, because most features
    are those of a few traces.
    """

    # A row for each feature.
    features: csr_array
    # A row for each distinct scope.
    scopes: csr_array
    # For each feature, its row in `scopes`.
    scope_rows: IntArray

    def select_features(self, mask: BoolArray) -> "Membership":
        """Return the membership of some of the features."""
        used_scopes, scope_rows = np.unique(self.scope_rows[mask], return_inverse=True)
        return Membership(self.features[mask], self.scopes[used_scopes], scope_rows)

    def select_traces(self, mask: BoolArray) -> "Membership":
        """Return the membership of some of the traces."""
        return Membership(self.features[:, mask], self.scopes[:, mask], self.scope_rows)


@dataclass(frozen=True)
class ContingencyTables:
    """Counts, for each feature, the failed and other traces in its scope, and those with it."""

    failed_with: IntArray
    failed: IntArray
    others_with: IntArray
    others: IntArray


def contingency_tables(membership: Membership, is_failed: BoolArray) -> ContingencyTables:
    """Count each feature's traces by their labels."""
    labels = np.column_stack([is_failed, ~is_failed]).astype(np.float32)
    with_feature = (membership.features @ labels).astype(np.int64)
    in_scope = (membership.scopes @ labels).astype(np.int64)[membership.scope_rows]
    return ContingencyTables(with_feature[:, 0], in_scope[:, 0], with_feature[:, 1], in_scope[:, 1])


def corrected_p_values(
    membership: Membership, is_failed: BoolArray, groups: NDArray[np.str_], seed: int
) -> FloatArray:
    """Return, for each feature, the share of permutations in which some feature does as well.

    A p-value is first ranked among the smallest ones of its own group. Groups are then compared by
    weighted rank, so that each gets its set share of the significance level, whatever its size.
    """
    random = np.random.default_rng(seed)
    shuffled_labels = random.permuted(np.tile(is_failed, (PERMUTATIONS, 1)), axis=1)
    # With a row for each trace, these can be multiplied by a sparse matrix without transposing.
    shuffled_labels = np.ascontiguousarray(shuffled_labels.T)
    tables = contingency_tables(membership, is_failed)
    observed_p = _fisher_p_values(
        failed_with=tables.failed_with,
        scope_size=tables.failed + tables.others,
        feature_size=tables.failed_with + tables.others_with,
        failed=tables.failed,
    )
    observed_ranks = np.zeros(len(groups))
    best_shuffled_ranks = np.full(PERMUTATIONS, np.inf)
    for group in np.unique(groups):
        in_group = groups == group
        weight = GROUP_WEIGHTS.get(group, 1)
        shuffled_p = _smallest_p_values(membership.select_features(in_group), shuffled_labels)
        reference = np.sort([*shuffled_p, observed_p[in_group].min()])
        observed_ranks[in_group] = _rank(observed_p[in_group], reference) / weight
        best_shuffled_ranks = np.minimum(best_shuffled_ranks, _rank(shuffled_p, reference) / weight)
    at_least_as_good = np.searchsorted(np.sort(best_shuffled_ranks), observed_ranks, "right")
    return (1 + at_least_as_good) / (PERMUTATIONS + 1)


def difference_lower_bound(
    failed_with: IntArray, failed: IntArray, others_with: IntArray, others: IntArray
) -> FloatArray:
    """Return the lower 95% bound of `failed_with/failed - others_with/others`, after Newcombe."""
    failed_share, failed_low, _ = _wilson_interval(failed_with, failed)
    others_share, _, others_high = _wilson_interval(others_with, others)
    margin = np.hypot(failed_share - failed_low, others_high - others_share)
    return np.asarray(failed_share - others_share - margin)


def _rank(p_values: FloatArray, reference: FloatArray) -> IntArray:
    """Count the values of the sorted `reference` that are no larger than each p-value."""
    return np.searchsorted(reference, p_values * _TIE_TOLERANCE, "right")


def _smallest_p_values(membership: Membership, shuffled_labels: BoolArray) -> FloatArray:
    """Return the smallest p-value of any feature, for each column of labels."""
    feature_sizes = membership.features.sum(axis=1).astype(np.int64)
    scope_sizes = membership.scopes.sum(axis=1).astype(np.int64)[membership.scope_rows]
    trace_count = membership.features.shape[1]
    log_factorials = gammaln(np.arange(trace_count + 2) + 1).astype(np.float32)

    def log_binomial(total: IntArray, chosen: IntArray) -> NDArray[np.float32]:
        logs = log_factorials[total] - log_factorials[chosen] - log_factorials[total - chosen]
        return np.asarray(logs)

    def smallest_in_batch(labels: NDArray[np.float32]) -> FloatArray:
        # These have a row for each permutation, and a column for each feature.
        failed_with = (membership.features @ labels).T.astype(np.int64, order="C")
        failed = (membership.scopes @ labels).T.astype(np.int64, order="C")[
            :, membership.scope_rows
        ]
        log_probability = (
            log_binomial(feature_sizes, failed_with)
            + log_binomial(scope_sizes - feature_sizes, failed - failed_with)
            - log_binomial(scope_sizes, failed)
        )
        # Only an excess among the failed traces is of interest.
        log_probability[failed_with * scope_sizes <= failed * feature_sizes] = 0
        pivot = min(_EXACT_TESTS_PER_PERMUTATION, len(feature_sizes) - 1)
        by_probability = np.argpartition(log_probability, pivot, axis=1)
        least_likely = by_probability[:, :_EXACT_TESTS_PER_PERMUTATION]
        p_values = _fisher_p_values(
            failed_with=np.take_along_axis(failed_with, least_likely, axis=1),
            scope_size=scope_sizes[least_likely],
            feature_size=feature_sizes[least_likely],
            failed=np.take_along_axis(failed, least_likely, axis=1),
        )
        return np.asarray(p_values.min(axis=1))

    batch_count = min(PERMUTATIONS, len(feature_sizes) // _FEATURES_PER_BATCH + 1)
    batches = np.array_split(shuffled_labels, batch_count, axis=1)
    return np.concatenate([smallest_in_batch(batch.astype(np.float32)) for batch in batches])


def _wilson_interval(count: IntArray, total: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the share `count/total`, and the lower and upper ends of its 95% interval."""
    total = np.maximum(total, 1)
    centre = (count + _Z_95**2 / 2) / (total + _Z_95**2)
    spread = _Z_95 * np.sqrt(count * (total - count) / total + _Z_95**2 / 4) / (total + _Z_95**2)
    return count / total, centre - spread, centre + spread


def _fisher_p_values(
    failed_with: IntArray, scope_size: IntArray, feature_size: IntArray, failed: IntArray
) -> FloatArray:
    """Return the chance of at least `failed_with`, or 1 where that is no more than expected."""
    p_values = np.ones(failed_with.shape)
    is_excess = failed_with * scope_size > failed * feature_size
    tables = np.stack([failed_with - 1, scope_size, feature_size, failed])[:, is_excess]
    # The test is slow and many tables are equal, so each distinct table is tested once.
    distinct_tables, positions = np.unique(tables, axis=1, return_inverse=True)
    p_values[is_excess] = hypergeom.sf(*distinct_tables)[positions.ravel()]
    return p_values
