"""One logistic regression for each label, on the rows and the features that are listed for it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from coembed.core.arrays import DOUBLE, FloatArray, IntArray
from coembed.core.parallel import sparse_chunks, stream_chunks
from coembed.linalg.sparse import SparseMatrix
from coembed.solvers.certify import Bounds

_MAX_STEPS = 100
_WORK_PER_ENTRY = 40  # In multiply-adds of a dense product.
_ROUNDING = 1e-13  # As a share of the sums that are rounded.

Weights = tuple[FloatArray, FloatArray]  # (labels, dense columns), and the values on the pattern.


class RowLists(Protocol):
    """The rows that count for each label."""

    @property
    def sizes(self) -> IntArray:
        """How many each label has."""

    def of(self, label: int) -> tuple[IntArray, FloatArray]:
        """Return the rows, and how much each counts: above 0 if it has the label, else below."""


@dataclass(frozen=True, eq=False)
class LabelRegressions:
    """The sum over labels j of ``sum_i |c_ij| log(1 + exp(-sign(c_ij) s_ij)) + penalty_j``.

    The score is ``s_ij = offsets_j + dense_i v_j + rows_i w_j``, and `lists` gives the rows i with
    their counts c. The weights w lie on the pattern of the (labels, features) `ridges`. Each
    weight adds half its square times its ridge, which for v is among the `dense_ridges`.
    """

    rows: SparseMatrix
    dense: FloatArray
    lists: RowLists
    offsets: FloatArray
    ridges: SparseMatrix
    dense_ridges: FloatArray

    def zero(self) -> Weights:
        return np.zeros((self.offsets.size, self.dense_ridges.size)), np.zeros(
            self.ridges.values.size
        )

    def improve(
        self, at: Weights, tol: float, deadline: float, tell: Callable[[float], None]
    ) -> None:
        """Move each label's weights, in place, to within the relative gap `tol`.

        Labels that are not reached by the monotonic time `deadline` stay as they are. `tell` hears
        the objective of those that are done. Only `certify` proves the gap.
        """
        done = 0.0
        for part in stream_chunks(
            lambda own: self._run(at, own, _MAX_STEPS, tol, deadline), self._chunks
        ):
            tell(done := done + part[0])

    def certify(self, at: Weights) -> Bounds:
        """Bracket the optimum from any weights, by the strong convexity that the ridges give."""
        parts = stream_chunks(lambda own: self._run(at, own, 0, 0.0, math.inf), self._chunks)
        objective, excess = map(math.fsum, zip(*parts, strict=True))
        if not math.isfinite(objective + excess):
            raise FloatingPointError("The objective or its bound is not a finite number.")
        lower = objective - excess - _ROUNDING * math.sqrt(len(self.dense)) * (objective + excess)
        return Bounds(objective, max(lower, 0.0), "exact", 0.0)

    @cached_property
    def _chunks(self) -> list[slice]:
        length = self.rows.values.size / len(self.dense) + self.dense.shape[1]
        starts = np.append(0, np.cumsum(self.lists.sizes))
        return sparse_chunks(starts, _WORK_PER_ENTRY * length)

    @cached_property
    def _entries(self) -> tuple[Any, Any, FloatArray]:
        starts, columns, values = self.rows.entries(DOUBLE)
        return starts.astype(np.uint64), columns.astype(np.uint32), values

    @cached_property
    def _reach(self) -> float:
        """A bound on a row's length, with each column divided by the root of its ridge."""
        squares = self.rows.squared.to_scipy() @ np.ones(self.rows.shape[1])
        least = self.ridges.values.min(initial=math.inf)
        return math.sqrt((squares / least + self.dense**2 @ (1 / self.dense_ridges)).max())

    def _run(
        self, at: Weights, labels: slice, n_steps: int, tol: float, deadline: float
    ) -> tuple[float, float]:
        """Return the labels' objective, and by how much it may exceed their optimum."""
        from coembed.kernels.label_regression import gather, improve

        (shared, values), pattern, width = at, self.ridges.pattern, self.dense_ridges.size
        places, size = np.zeros(self.rows.shape[1], np.uint32), self.rows.values.size + 1
        # Only as much of these takes memory as the longest list needs.
        own = np.empty(len(self.dense) + 1, np.uint64), np.empty(size, np.uint32), np.empty(size)
        objective = excess = 0.0
        for label in range(labels.start, labels.stop):
            if time.monotonic() >= deadline:
                break
            entries = slice(pattern.starts[label], pattern.starts[label + 1])
            columns, (rows, counts) = pattern.columns[entries], self.lists.of(label)
            places[columns] = np.arange(width, width + columns.size)
            gather(self._entries, rows, places, own)
            places[columns] = 0
            weights = np.concatenate([shared[label], values[entries]])
            ridges = np.concatenate([self.dense_ridges, self.ridges.values[entries]])
            data = own, self.dense, rows, counts, float(self.offsets[label]), ridges
            value, above = improve(*data, weights, (n_steps, float(tol)))
            if n_steps:
                shared[label], values[entries] = weights[:width], weights[width:]
            else:  # The root of the excess is the gradient's length, which rounding moves so far.
                stray = _ROUNDING * self._reach * float(np.abs(counts).sum())
                above = (math.sqrt(above) + stray) ** 2
            objective, excess = objective + value, excess + above
        return objective, excess
