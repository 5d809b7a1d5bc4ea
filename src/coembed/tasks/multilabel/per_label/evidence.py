"""Labelled rows, seen from the labels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from coembed.core.arrays import BoolArray, FloatArray, IntArray, Matrix, SparseRows
from coembed.linalg.sparse import SparseMatrix

_BLOCK_ENTRIES = 1 << 22


@dataclass(frozen=True, eq=False)
class Evidence:
    """The rows that have weight. `positives` holds it, and like `unknown` is (labels, rows)."""

    rows: SparseMatrix
    weights: FloatArray
    positives: SparseRows
    unknown: SparseRows

    @classmethod
    def of(cls, rows: Matrix, marks: SparseRows, weights: FloatArray) -> Self:
        """Take `marks` that store 1 for a label that applies, and 0 for an unknown one."""
        matrix = sparse.csr_array(rows)
        if not weights.all():
            kept = np.flatnonzero(weights)
            matrix, marks, weights = matrix[kept], marks[kept], weights[kept]
        by_label = marks.T.tocsr().astype(np.float64)
        positives, unknown = by_label.copy(), by_label
        positives.data *= weights[positives.indices]
        unknown.data = (1 - unknown.data) * weights[unknown.indices]
        for each in (positives, unknown):
            each.eliminate_zeros()
        return cls(SparseMatrix.of(matrix), weights, positives, unknown)

    @cached_property
    def totals(self) -> FloatArray:
        """The weight of each label's rows."""
        return np.asarray(self.positives.sum(axis=1))

    @cached_property
    def rates(self) -> FloatArray:
        """Each label's share of the weight where it is known, kept off 0 and 1 by half a row."""
        total, half = self.weights.sum(), self.weights.mean() / 2
        known = np.maximum(total - self.unknown.sum(axis=1), 1e-9 * total)
        rates: FloatArray = (np.minimum(self.totals / known, 1) * total + half) / (total + 2 * half)
        return rates

    @cached_property
    def is_dense(self) -> BoolArray:
        """Which features most rows have. Only their values tell anything, not their presence."""
        return 2 * self.rows.pattern.column_counts > self.weights.size

    def blocks(self, least: IntArray | int = 0) -> list[slice]:
        """Cut the labels so that their sums of rows, or `least` entries for each, stay small."""
        lengths = np.append(0, np.cumsum(self.rows.pattern.counts[self.positives.indices]))
        sizes = np.minimum(np.diff(lengths[self.positives.indptr]), self.rows.shape[1]) + least
        firsts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BLOCK_ENTRIES, prepend=-1))
        return [slice(*ends) for ends in pairwise([*firsts.tolist(), sizes.size])]
