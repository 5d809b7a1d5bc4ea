"""The softmax loss, in tiles of whole queries."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.linalg.operators import Operator
from coembed.linalg.sparse import SparseMatrix

_LEAST_EXPONENT = -60.0  # Smaller terms change no sum, and subnormal numbers are slow.


@dataclass(frozen=True, slots=True, eq=False)
class _Tile:
    """Some queries' probabilities, as ``exponentials / totals``."""

    rows: slice
    exponentials: FloatArray  # (rows, m), overwritten by the next tile
    totals: FloatArray  # (rows, 1)
    log_sum_exp: FloatArray  # (rows,) float64


def _tiles(queries: FloatArray, targets: FloatArray) -> Iterator[_Tile]:
    # Cache-sized where that leaves enough rows for an efficient product, and never over 128 MB.
    n_targets = len(targets)
    height = max(1, min(max(64, (1 << 18) // n_targets), (1 << 24) // n_targets, len(queries)))
    buffer = np.empty((height, n_targets), queries.dtype)
    for first in range(0, len(queries), height):
        rows = slice(first, min(first + height, len(queries)))
        tile = np.matmul(queries[rows], targets.T, out=buffer[: rows.stop - first])
        peaks = tile.max(axis=1, keepdims=True)
        tile -= peaks
        if tile.min() < _LEAST_EXPONENT:
            np.maximum(tile, _LEAST_EXPONENT, out=tile)
        np.exp(tile, out=tile)
        totals = tile.sum(axis=1, keepdims=True)
        yield _Tile(rows, tile, totals, (peaks + np.log(totals, dtype=np.float64))[:, 0])


@dataclass(frozen=True, eq=False)
class SoftmaxLoss:
    """``sum over listed pairs (i, j) of w (logsumexp(s_i) - s_ij)``; `weights` holds w > 0.

    A pass costs O(n * m * width) and runs on one thread: shard the queries to use more.
    """

    weights: SparseMatrix

    @cached_property
    def mass(self) -> FloatArray:
        """Each query's total weight."""
        return self.weights.product(np.ones((self.weights.shape[1], 1)))[:, 0]

    @cached_property
    def negated(self) -> SparseMatrix:
        return self.weights.with_values(-self.weights.values)

    def shares(self, tile: _Tile) -> FloatArray:
        """Return the factors that turn a tile's exponentials into mass times probability."""
        return self.mass[tile.rows, None].astype(tile.totals.dtype) / tile.totals

    def _listed_scores(self, queries: FloatArray, targets: FloatArray) -> float:
        return float(self.weights.values @ self.weights.pattern.scores(queries, targets))

    def value(self, queries: FloatArray, targets: FloatArray) -> float:
        total = sum(self.mass[tile.rows] @ tile.log_sum_exp for tile in _tiles(queries, targets))
        return max(float(total) - self._listed_scores(queries, targets), 0.0)

    def value_and_gradients(
        self, queries: FloatArray, targets: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        value = -self._listed_scores(queries, targets)
        in_queries = self.negated.product(targets)
        in_targets = self.negated.transposed.product(queries)
        for tile in _tiles(queries, targets):
            shares = self.shares(tile)
            value += float(self.mass[tile.rows] @ tile.log_sum_exp)
            in_queries[tile.rows] += shares * (tile.exponentials @ targets)
            in_targets += tile.exponentials.T @ (shares * queries[tile.rows])
        return value, in_queries, in_targets

    def linearise(self, queries: FloatArray, targets: FloatArray) -> tuple[float, Operator]:
        return self.value(queries, targets), self.score_gradient(queries, targets)

    def score_gradient(self, queries: FloatArray, targets: FloatArray) -> Operator:
        return _Gradient(self, queries, targets)

    def curvature(self, queries: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
        in_queries, in_targets = np.empty_like(queries), np.zeros_like(targets)
        squares = targets * targets
        for tile in _tiles(queries, targets):
            mass = self.mass[tile.rows, None].astype(queries.dtype)
            chances = tile.exponentials / tile.totals
            variance = chances @ squares - (chances @ targets) ** 2
            in_queries[tile.rows] = mass * np.maximum(variance, 0)
            in_targets += (chances * (1 - chances)).T @ (mass * queries[tile.rows] ** 2)
        return in_queries, in_targets


@dataclass(frozen=True, eq=False)
class _Gradient(Operator):
    """``mass * softmax(scores) - weights``, recomputed tile by tile for every product."""

    loss: SoftmaxLoss
    queries: FloatArray
    targets: FloatArray

    @property
    def shape(self) -> tuple[int, int]:
        return self.loss.weights.shape

    @property
    def magnitude(self) -> float:
        return 2 * float(np.linalg.norm(self.loss.mass))

    def product(self, dense: FloatArray) -> FloatArray:
        out = self.loss.negated.product(dense)
        for tile in _tiles(self.queries, self.targets):
            out[tile.rows] += self.loss.shares(tile) * (tile.exponentials @ dense)
        return out

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        out = self.loss.negated.transposed.product(dense)
        for tile in _tiles(self.queries, self.targets):
            out += tile.exponentials.T @ (self.loss.shares(tile) * dense[tile.rows])
        return out
