"""The squared loss over all pairs, at the cost of the listed ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coembed.core.arrays import FloatArray, aligned
from coembed.core.parallel import fixed_chunks, run_chunks, sparse_chunks
from coembed.kernels.sparse import add_row_sums, improve_rows
from coembed.linalg.dense import column_dots, gram, times
from coembed.linalg.operators import LowRankPlusSparse
from coembed.linalg.sparse import SparseMatrix
from coembed.losses.base import RowStep
from coembed.losses.row_passes import improve_in_passes

CONJUGATE_GRADIENT_STEPS = 2  # The other side moves next, so solving a row exactly is wasted.
_STEPS_TO_SOLVE = 12
_RUN = 1 << 17  # Entries whose temporary arrays stay in the cache.


@dataclass(frozen=True, eq=False)
class SquaredLoss:
    """``1/2 sum over listed pairs of c (s - 1)^2 + 1/2 sum over all others of s^2``.

    `confidence` holds c > 0 for each listed pair. The sum of s^2 over all pairs is the inner
    product of two Gram matrices, so a pass costs O(pairs * width + (n + m) * width^2).
    """

    confidence: SparseMatrix

    @cached_property
    def least_weight(self) -> float:
        return float(self.confidence.values.min(initial=1.0))

    @cached_property
    def transposed(self) -> "SquaredLoss":
        return SquaredLoss(self.confidence.transposed)

    @cached_property
    def _excess(self) -> SparseMatrix:
        return self.confidence.with_values(self.confidence.values - 1)

    def value(self, queries: FloatArray, targets: FloatArray) -> float:
        return self._value(queries, targets, self.confidence.pattern.scores(queries, targets))

    def value_and_gradients(
        self, queries: FloatArray, targets: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        value, gradient = self.linearise(queries, targets)
        return value, gradient.product(targets), gradient.transposed_product(queries)

    def linearise(
        self, queries: FloatArray, targets: FloatArray
    ) -> tuple[float, LowRankPlusSparse]:
        scores = self.confidence.pattern.scores(queries, targets)
        confidence = self.confidence.entries(scores.dtype)[2]
        listed = self.confidence.with_values(confidence * (scores - 1) - scores)
        return self._value(queries, targets, scores), LowRankPlusSparse(queries, targets, listed)

    def _value(self, queries: FloatArray, targets: FloatArray, scores: FloatArray) -> float:
        def sums(part: slice) -> tuple[float, float]:
            own = scores[part].astype(np.float64, copy=False)
            return float(self.confidence.values[part] @ (own - 1) ** 2), float(own @ own)

        listed, squares = np.sum([(0, 0), *run_chunks(sums, fixed_chunks(scores.size, _RUN))], 0)
        others = float(np.vdot(gram(queries), gram(targets)) - squares)
        return float(listed + max(others, 0.0)) / 2

    def curvature(self, queries: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self.query_curvature(targets), self.transposed.query_curvature(queries)

    def query_curvature(self, targets: FloatArray) -> FloatArray:
        everywhere = column_dots(targets, targets).astype(targets.dtype)
        out = np.tile(everywhere, (self.confidence.shape[0], 1))
        return self._excess.add_product(targets * targets, out)

    def curvature_along(self, queries: FloatArray, targets: FloatArray) -> FloatArray:
        own, other = times(queries, queries), times(targets, targets)
        everywhere = column_dots(queries, queries) * column_dots(targets, targets)
        return everywhere + column_dots(own, self._excess.product(other))

    def improve_queries(
        self, queries: FloatArray, targets: FloatArray, penalties: FloatArray, step: RowStep
    ) -> float:
        return self._improve(queries, targets, penalties, step, CONJUGATE_GRADIENT_STEPS)

    def solved_queries(
        self, targets: FloatArray, gram: FloatArray, penalties: FloatArray
    ) -> FloatArray:
        queries = np.zeros((self.confidence.shape[0], targets.shape[1]), targets.dtype)
        self._improve(queries, targets, penalties, RowStep(gram), _STEPS_TO_SOLVE)
        return queries

    def _improve(
        self,
        queries: FloatArray,
        targets: FloatArray,
        penalties: FloatArray,
        step: RowStep,
        n_steps: int,
    ) -> float:
        if len(self.confidence.pattern.bands(targets)) > 1:
            return improve_in_passes(
                queries,
                penalties,
                step,
                n_steps,
                lambda moving, goal: self.pulls(moving, targets, goal),
                lambda moving: self.bends(moving, targets),
            )
        entries, width = self.confidence.entries(queries.dtype), queries.shape[1]
        how = (step.diagonal, penalties), (n_steps, step.relaxation)

        def improve(rows: slice) -> float:
            pushes = queries[:0] if step.rest is None else queries[rows] @ step.rest
            return improve_rows(entries, (queries, targets, pushes), *how, rows.start, rows.stop)

        # A row's own product costs about as much as an entry for each ten columns.
        work = entries[0] + (2 + width // 10) * np.arange(len(queries) + 1)
        return sum(run_chunks(improve, sparse_chunks(work, 6 * width)))

    def pulls(self, queries: FloatArray, targets: FloatArray, goal: float) -> FloatArray:
        """Return ``sum (goal c - (c - 1) s) t`` over each query's pairs, with t their targets."""
        return self._sums(queries, targets, goal, queries.shape[1])[0]

    def bends(self, queries: FloatArray, targets: FloatArray) -> FloatArray:
        """Return ``sum (c - 1) s^2`` over each query's pairs."""
        return self._sums(queries, targets, 0.0, 0)[1]

    def _sums(
        self, queries: FloatArray, targets: FloatArray, goal: float, width: int
    ) -> tuple[FloatArray, FloatArray]:
        entries = self.confidence.entries(precision := queries.dtype)
        out = aligned((len(queries), width), precision), np.zeros(len(queries), precision)
        out[0][:] = 0
        self.confidence.pattern.in_bands(
            targets, lambda b, *rows: add_row_sums(entries, b, (queries, targets), goal, out, *rows)
        )
        return out
