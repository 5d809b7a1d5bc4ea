"""Which rows count for each label: its own, the most alike of the others, and a sample of the rest.

The sample is weighted to stand for all the rest, so scores remain log-odds.
"""

import math
from dataclasses import dataclass
from itertools import repeat
from typing import Self

import numpy as np
from scipy import sparse

from coembed.core.arrays import SINGLE, FloatArray, IntArray, Matrix, SparseRows, places_within
from coembed.core.parallel import run_chunks
from coembed.tasks.multilabel.per_label.evidence import Evidence

_SPARE_POSITIVES = 10  # A rare label needs more negatives for each of its rows.
_LEAST_NEGATIVES, _WORK = 30, 2e8  # In visits to an entry, for one pass over all lists.
_CELL_WORK = 40
_LEAST_VECTOR = 8
_VISITS = 20  # To entries, for each negative that is looked for.


def affordable_negatives(rows: Matrix, marks: SparseRows) -> int | str:
    """Return how many negatives to list for each positive."""
    n_rows, n_labels = marks.shape
    length = (rows.size if isinstance(rows, np.ndarray) else rows.nnz) / n_rows + _CELL_WORK
    if n_rows * n_labels * length <= _WORK:
        return "all"
    return max(int(_WORK / length / (marks.nnz + _SPARE_POSITIVES * n_labels)), _LEAST_NEGATIVES)


def _scrambled(size: int, seed: int) -> IntArray:
    """Return an order that looks random. NumPy's own may change, and a certificate must not."""
    keys = np.arange(size, dtype=np.uint64) + np.uint64(seed)
    for odd in (0x9E3779B97F4A7C15, 0xD1342543DE82EF95, 0x9E3779B97F4A7C15):
        keys *= np.uint64(odd)
        keys ^= keys >> np.uint64(31)
    return np.argsort(keys)


def _row(matrix: SparseRows, row: int) -> slice:
    return slice(matrix.indptr[row], matrix.indptr[row + 1])


@dataclass(frozen=True, eq=False)
class Shortlists:
    """A label's entry in `lists` is None if all rows count.

    Else it is the negatives, where the sample starts among them, and what that is multiplied by.
    """

    evidence: Evidence
    lists: list[tuple[IntArray, int, float] | None]

    @classmethod
    def drawn(cls, evidence: Evidence, negatives: int | str, seed: int) -> Self:
        """List ``negatives * (positives + 10)`` other rows for each label, two thirds alike."""
        n_labels, n_rows = evidence.positives.shape
        if isinstance(negatives, str):
            return cls(evidence, [None] * n_labels)
        n_positives = np.diff(evidence.positives.indptr).astype(np.int64)
        wanted = negatives * (n_positives + _SPARE_POSITIVES)
        order, weights = np.tile(_scrambled(n_rows, seed), 2), evidence.weights
        firsts, total = _scrambled(n_labels, seed) * n_rows // n_labels, weights.sum()
        likeness = _Likeness.of(evidence)

        def draw(labels: slice) -> list[tuple[IntArray, int, float] | None]:
            alike, taken = likeness.to(labels, _VISITS * wanted[labels]), np.zeros(n_rows, np.bool_)
            lists: list[tuple[IntArray, int, float] | None] = []
            for label, (rows, values) in enumerate(alike, labels.start):
                marked = [m.indices[_row(m, label)] for m in (evidence.positives, evidence.unknown)]
                listed, size = np.concatenate(marked), wanted[label]
                if listed.size + size >= n_rows:
                    lists.append(None)
                    continue
                taken[listed] = True
                near = _largest(rows[~taken[rows]], values[~taken[rows]], size * 2 // 3)
                taken[near] = True
                window = order[firsts[label] :][: size + listed.size]
                sample = window[~taken[window]][: size - near.size]
                taken[listed] = taken[near] = False
                rest = total - weights[listed].sum() - weights[near].sum()
                own = np.concatenate([np.sort(near), np.sort(sample)]).astype(np.int32)
                lists.append((own, near.size, max(rest / weights[sample].sum(), 1.0)))
            return lists

        sizes = n_rows if likeness.dense.size else np.minimum(_VISITS * wanted, n_rows)
        return cls(
            evidence, [each for part in run_chunks(draw, evidence.blocks(sizes)) for each in part]
        )

    @property
    def sizes(self) -> IntArray:
        n_rows, own = self.evidence.weights.size, np.diff(self.evidence.positives.indptr)
        pairs = zip(self.lists, own.tolist(), strict=True)
        return np.array([n_rows if each is None else each[0].size + n for each, n in pairs])

    def of(self, label: int) -> tuple[IntArray, FloatArray]:
        """Return the label's rows, and how much each counts: above 0 if it has the label."""
        evidence, weights = self.evidence, self.evidence.weights
        positives = evidence.positives.indices[_row(evidence.positives, label)]
        if (listed := self.lists[label]) is None:
            counts = -weights
            counts[positives] *= -1
            counts[evidence.unknown.indices[_row(evidence.unknown, label)]] = 0
            return np.arange(weights.size, dtype=np.int64), counts
        rows = np.concatenate([positives, listed[0]], dtype=np.int64)
        counts = weights[rows]
        counts[positives.size :] *= -1
        counts[positives.size + listed[1] :] *= listed[2]
        return rows, counts


def _largest(rows: IntArray, values: FloatArray, count: int) -> IntArray:
    """Return the rows of the largest values. Of those that tie in float32, the earlier win."""
    if rows.size <= count or not count:
        return rows[:count]
    values = values.astype(SINGLE)
    least = np.partition(values, -count)[-count]
    return np.concatenate([rows[values > least], np.sort(rows[values == least])])[:count]


@dataclass(frozen=True, eq=False)
class _Likeness:
    """Inner products of the rows with the sum of each label's own, by its most telling features."""

    evidence: Evidence
    rows: SparseRows
    by_feature: SparseRows
    dense: FloatArray  # The features that are compared in every row, less their means.

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        rows, is_dense = evidence.rows.to_scipy(), evidence.is_dense
        if 2 * rows.nnz <= math.prod(rows.shape):
            # Beside sparse features only a vector is worth that: no common word, no lone number.
            is_dense = is_dense & (np.bincount(rows.indices, rows.data < 0, rows.shape[1]) > 0)
            is_dense &= np.count_nonzero(is_dense) >= _LEAST_VECTOR
        dense = rows[:, np.flatnonzero(is_dense)].toarray()
        thin = evidence.rows.where(~is_dense[rows.indices]).to_scipy()
        return cls(evidence, thin, thin.T.tocsr(), dense - dense.mean(axis=0))

    def to(self, labels: slice, visits: IntArray) -> list[tuple[IntArray, FloatArray]]:
        """Return some rows and their products for each label, which has `visits` to spend."""
        own = self.evidence.positives[labels]
        sums = (own @ self.rows).sorted_indices().tocoo()
        costs = np.diff(self.by_feature.indptr)[sums.col].astype(np.int64)
        costs_too_much = costs > visits[sums.row]
        order = np.lexsort((-(np.abs(sums.data) / np.sqrt(costs)).astype(SINGLE), sums.row))
        costs[costs_too_much] = 0
        before = np.cumsum(costs[order]) - costs[order]
        before -= before[np.arange(order.size) - places_within(sums.row)]
        kept = np.sort(order[(before < visits[sums.row]) & ~costs_too_much[order]])
        cells = sums.row[kept], sums.col[kept]
        found = sparse.csr_array((sums.data[kept], cells), sums.shape) @ self.by_feature
        if self.dense.size:
            products = found.toarray() + (own @ self.dense) @ self.dense.T
            return list(zip(repeat(np.arange(len(self.dense))), products))
        cuts = found.indptr[1:-1]
        return list(zip(np.split(found.indices, cuts), np.split(found.data, cuts), strict=True))
