"""Some trees, some features, and which tree has which: ready to be tested against any labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cormel_import.report.features.model import Feature, Scope, TreeNumbers
from cormel_import.report.statistics.significance import (
    Counts,
    Numbers,
    Tables,
    corrected_p,
    tables,
)

# Features cover the same trees if this share of the trees that either has, both have.
SAME_TREES = 0.6

# A value for each of the trees.
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Contrast:
    """`has` and `scopes` are sparse, with a column per tree: most features are those of a few."""

    features: list[Feature]
    trees: TreeNumbers
    has: Any
    scopes: Any
    scope_of: Counts

    @classmethod
    def of(cls, features: list[Feature], trees: TreeNumbers) -> "Contrast":
        """Without the features that all of their scope has."""
        everything = Scope("", trees)
        features = [
            own for own in features if len(own.trees) < len((own.scope or everything).trees)
        ]
        rows = dict.fromkeys(own.scope or everything for own in features)
        number = {scope: row for row, scope in enumerate(rows)}
        scope_of = np.array([number[own.scope or everything] for own in features], np.int64)
        has, scopes = (_matrix([own.trees for own in each], trees) for each in (features, rows))
        return cls(features, trees, has, scopes, scope_of)

    def narrowed(self, kept: Flags) -> "Contrast":
        return replace(
            self, trees=self.trees[kept], has=self.has[:, kept], scopes=self.scopes[:, kept]
        )

    def tables(self, labels: Flags) -> Tables:
        return tables(self.has, self.scopes, self.scope_of, labels)

    def p_values(self, labels: Flags, seed: int) -> Numbers:
        groups = np.array([feature.group for feature in self.features])
        return corrected_p(self.has, self.scopes, self.scope_of, labels, groups, seed)

    def having(self, row: int) -> Flags:
        return np.isin(self.trees, self.features[row].trees)

    def counts(self, some: Flags) -> Numbers:
        """By feature: how many of these trees have it."""
        return np.asarray(self.has @ some.astype(np.float32))

    def overlaps(self, some: Flags, among: Flags) -> Numbers:
        """By feature: of the trees `among` that have it or are `some`, the share with both."""
        both, own = self.counts(some & among), self.counts(among)
        return np.asarray(both / np.maximum(own + (some & among).sum() - both, 1))


def _matrix(rows: list[TreeNumbers], trees: TreeNumbers) -> Any:
    columns = np.searchsorted(trees, np.concatenate([trees[:0], *rows]))
    starts = np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(len(columns), np.float32), columns, starts), (len(rows), len(trees)))
