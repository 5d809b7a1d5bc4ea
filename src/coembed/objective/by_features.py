"""A loss of sparse rows, seen from their features, at a cost that does not grow with the rank."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from coembed.core.arrays import FloatArray, SparseRows
from coembed.linalg.dense import multiply
from coembed.linalg.features import Centred, Features, features_of
from coembed.linalg.operators import Operator
from coembed.losses.base import SmoothedLoss
from coembed.losses.query import QueryLoss
from coembed.objective.sharded import sharded_loss
from coembed.objective.written_out import WrittenOut


@dataclass(frozen=True, eq=False)
class LossByFeatures:
    """The loss of the scores ``[1, rows] @ W``, for the weights ``W = queries @ targets.T``.

    So the queries are a constant and then each feature, not the rows. Targets may have a further
    column for each feature, which is added to W. `of_rows` holds the constant and the `rows`,
    before their `mean` was taken off, as resident features.

    A cell costs two multiply-adds for each entry of its row, where embedding the rows first costs
    three for each unit of rank. The gradient in W is small, so it is kept whole.
    """

    of_rows: SmoothedLoss
    rows: Features
    mean: FloatArray | None
    _last: list[tuple[FloatArray, float, FloatArray]] = field(default_factory=list, repr=False)

    @classmethod
    def of(
        cls,
        query_loss: QueryLoss,
        labels: SparseRows,
        weights: FloatArray,
        rows: "SparseRows | Centred",
    ) -> "LossByFeatures":
        """Return the loss of `sharded_loss`, with unlisted pairs as negatives."""
        matrix, mean = (rows.matrix, rows.mean) if isinstance(rows, Centred) else (rows, None)
        ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
        resident = sparse.csr_array(sparse.hstack([ones, matrix], "csr")).sorted_indices()
        return cls(
            sharded_loss(query_loss, labels, weights, resident=resident), features_of(rows), mean
        )

    @property
    def smoothing(self) -> float:
        return self.of_rows.smoothing

    def with_smoothing(self, smoothing: float) -> "LossByFeatures":
        return replace(self, of_rows=self.of_rows.with_smoothing(smoothing), _last=[])

    def _vectors(self, queries: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the arguments of `of_rows`: queries without columns, and W transposed."""
        width = queries.shape[1]
        weights = multiply(queries, targets[:, :width].T)
        if width < targets.shape[1]:
            weights[1:] += targets[:, width:].T
        if self.mean is not None:
            weights[0] -= self.mean.astype(weights.dtype) @ weights[1:]
        return np.empty((self.rows.shape[0], 0), queries.dtype), weights.T

    def _in_weights(self, empty: FloatArray, weights: FloatArray) -> tuple[float, FloatArray]:
        """Return the loss and its gradient in W. A solver often asks twice at one point."""
        for known, value, gradient in self._last[:]:
            if known.dtype == weights.dtype and np.array_equal(known, weights):
                return value, gradient
        value, _, by_target = self.of_rows.value_and_gradients(empty, weights)
        gradient = by_target.T
        if self.mean is not None:
            gradient[1:] -= self.mean.astype(weights.dtype)[:, None] * gradient[0]
        self._last[:] = [(weights, value, gradient)]
        return value, gradient

    def value(self, queries: FloatArray, targets: FloatArray) -> float:
        # A descent nearly always starts where a value was asked for, and finds its gradient kept.
        return self._in_weights(*self._vectors(queries, targets))[0]

    def unsmoothed(self, queries: FloatArray, targets: FloatArray) -> tuple[float, float]:
        return self.of_rows.unsmoothed(*self._vectors(queries, targets))

    def conjugate_gain(self, queries: FloatArray, targets: FloatArray, scale: float) -> float:
        return self.of_rows.conjugate_gain(*self._vectors(queries, targets), scale)

    def value_and_gradients(
        self, queries: FloatArray, targets: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        value, gradient = self._in_weights(*self._vectors(queries, targets))
        in_targets = multiply(gradient.T, queries)
        if queries.shape[1] < targets.shape[1]:
            in_targets = np.hstack([in_targets, gradient[1:].T])
        return value, multiply(gradient, targets[:, : queries.shape[1]]), in_targets

    def linearise(self, queries: FloatArray, targets: FloatArray) -> tuple[float, Operator]:
        vectors = self._vectors(queries, targets)
        value, gradient = self._in_weights(*vectors)

        def magnitude() -> float:  # The constant's row is in no low-rank block.
            return self.rows.norm * self.of_rows.linearise(*vectors)[1].magnitude

        return value, WrittenOut(gradient, magnitude)

    def curvature(self, queries: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
        # A target's curvature has cross terms between features, so here the rows are embedded.
        width = queries.shape[1]
        points = self.rows.product(queries[1:]) + queries[0]
        if width < targets.shape[1]:
            rest = targets[:, width:]
            level = rest @ (np.zeros(rest.shape[1]) if self.mean is None else -self.mean)
            targets = np.insert(targets, width, level, axis=1)
        by_row, by_target = self.of_rows.curvature(points, targets)
        by_feature = self.rows.squared.transposed.product(by_row)
        if width < targets.shape[1]:
            by_target = np.delete(by_target, width, axis=1)
        return np.vstack([by_row.sum(axis=0), by_feature]), by_target
