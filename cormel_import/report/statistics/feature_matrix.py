"""Hold which trace has which feature as a matrix, which can be tested against any labels.

A feature is a row and a trace is a column. A *mask* is a boolean for each column.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from cormel_import.report.features.model import Feature, Scope, TraceKeys
from cormel_import.report.statistics.significance import (
    BoolArray,
    ContingencyTables,
    FloatArray,
    Membership,
    contingency_tables,
    corrected_p_values,
)

# Two features count as having the same traces if their Jaccard similarity is at least this.
SAME_TRACES_SIMILARITY = 0.6


@dataclass(frozen=True)
class FeatureMatrix:
    """Holds some features, some traces, and which of the traces have each feature."""

    features: list[Feature]
    trace_keys: TraceKeys
    membership: Membership

    @classmethod
    def build(cls, features: list[Feature], trace_keys: TraceKeys) -> "FeatureMatrix":
        """Build the matrix. A feature that its whole scope has says nothing, and is dropped."""
        all_traces = Scope("", trace_keys)
        informative = []
        row_by_scope: dict[Scope, int] = {}
        scope_rows = []
        for feature in features:
            scope = feature.scope or all_traces
            if len(feature.trace_keys) < len(scope.trace_keys):
                informative.append(feature)
                scope_rows.append(row_by_scope.setdefault(scope, len(row_by_scope)))
        membership = Membership(
            features=_sparse_matrix([feature.trace_keys for feature in informative], trace_keys),
            scopes=_sparse_matrix([scope.trace_keys for scope in row_by_scope], trace_keys),
            scope_rows=np.array(scope_rows, np.int64),
        )
        return cls(informative, trace_keys, membership)

    def select_traces(self, mask: BoolArray) -> "FeatureMatrix":
        """Return the matrix of the same features and some of the traces."""
        membership = self.membership.select_traces(mask)
        return FeatureMatrix(self.features, self.trace_keys[mask], membership)

    def contingency_tables(self, labels: BoolArray) -> ContingencyTables:
        """Count each feature's traces by their labels, where True counts as failed."""
        return contingency_tables(self.membership, labels)

    def p_values(self, labels: BoolArray, seed: int) -> FloatArray:
        """Return each feature's corrected p-value for an excess among the labelled traces."""
        groups = np.array([feature.group for feature in self.features])
        return corrected_p_values(self.membership, labels, groups, seed)

    def feature_mask(self, row: int) -> BoolArray:
        """Return the mask of the traces that have the feature in this row."""
        return np.isin(self.trace_keys, self.features[row].trace_keys)

    def count_within(self, mask: BoolArray) -> FloatArray:
        """Count, for each feature, the traces in the mask that have it."""
        return np.asarray(self.membership.features @ mask.astype(np.float32))

    def has_same_traces(self, mask: BoolArray, among: BoolArray | None = None) -> BoolArray:
        """Test each feature for having much the same traces as `mask`, counting those `among`."""
        if among is None:
            among = np.ones_like(mask)
        intersection = self.count_within(mask & among)
        union = self.count_within(among) + (mask & among).sum() - intersection
        return np.asarray(intersection / np.maximum(union, 1) >= SAME_TRACES_SIMILARITY)


def _sparse_matrix(rows: list[TraceKeys], trace_keys: TraceKeys) -> csr_array:
    """Return a matrix with a column for each of `trace_keys`, and a 1 where a row has that key."""
    # The empty slice keeps the concatenation valid, and typed, if there are no rows.
    columns = np.searchsorted(trace_keys, np.concatenate([trace_keys[:0], *rows]))
    row_starts = np.cumsum([0, *map(len, rows)])
    ones = np.ones(len(columns), np.float32)
    return csr_array((ones, columns, row_starts), (len(rows), len(trace_keys)))
