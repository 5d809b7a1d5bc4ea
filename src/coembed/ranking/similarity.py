"""How alike two items are, by their embeddings and by any item-to-item weights.

With weights W, the similarity of i and j is the mean of their cosine and of
``W[i, j] / sqrt(max |W[i, :]| * max |W[:, j]|)``, which is 1 for two items that matter most to each
other. At rank 0 it is the latter alone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.ranking.rows import Rows


@dataclass(frozen=True, eq=False)
class Similarity:
    """Each of the scales is 0 for an item that the embedding, or the weights, say nothing of."""

    points: FloatArray  # (items, rank)
    scales: FloatArray  # (3, items): of its point, of its row of weights, and of its column.
    weights: Rows | None
    geometry: str

    @classmethod
    def of(
        cls, points: FloatArray, embedded: BoolArray, weights: Rows | None, geometry: str
    ) -> Self:
        """Under softmax an item that is not `embedded` has a direction, but it means nothing."""
        sizes = np.zeros((3, len(points)), points.dtype)
        lengths = np.linalg.norm(points, axis=1) * embedded
        sizes[0] = lengths * (lengths > 1e-6 * lengths.max(initial=0))
        if weights is not None:
            values, filled = np.abs(weights.values), np.flatnonzero(np.diff(weights.starts))
            sizes[1, filled] = np.maximum.reduceat(values, weights.starts[filled])
            np.maximum.at(sizes[2], weights.columns, values.astype(sizes.dtype))
            sizes[1:] = np.sqrt(sizes[1:])
        scales = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
        return cls(points, scales, weights, geometry)

    @cached_property
    def placed(self) -> BoolArray:
        """Which items have neighbours, and are neighbours."""
        placed: BoolArray = np.asarray(self.scales.any(axis=0))
        return placed

    @cached_property
    def unplaced(self) -> IntArray:
        return np.flatnonzero(~self.placed)

    @cached_property
    def share(self) -> float:
        """The weight of each of the two parts."""
        return 0.5 if self.weights is not None and self.points.shape[1] else 1.0

    @property
    def limits(self) -> tuple[float, float]:
        """The range of `to_all`, but for rounding."""
        return (-np.inf, 0.0) if self.geometry == "distance" else (-1.0, 1.0)

    @cached_property
    def _squares(self) -> FloatArray:
        squares: FloatArray = np.einsum("ij,ij->i", self.points, self.points)
        return squares

    def to_all(self, item: int) -> FloatArray:
        """Return its similarity to every item; for the distance geometry, minus the square."""
        if self.geometry == "distance":
            squares = self._squares
            return np.asarray(self.points @ (2 * self.points[item]) - squares - squares[item])
        scores: FloatArray = self.points @ self._query(item)
        scores *= self.scales[0]
        if self.weights is not None:
            columns, values = self._weighted(self.weights, item)
            scores[columns] += values
        return scores

    def closeness(self, item: int, others: IntArray) -> FloatArray:
        """Return its similarity to some items, by the cosine whatever the geometry."""
        scores: FloatArray = self.points[others] @ self._query(item)
        scores *= self.scales[0, others]
        if self.weights is not None:
            columns, values = self._weighted(self.weights, item)
            if columns.size:
                places = np.minimum(np.searchsorted(columns, others), columns.size - 1)
                scores += values[places] * (columns[places] == others)
        return scores

    def _query(self, item: int) -> FloatArray:
        query: FloatArray = self.points[item] * (self.share * self.scales.item(0, item))
        return query

    def _weighted(self, weights: Rows, item: int) -> tuple[IntArray, FloatArray]:
        columns, values = weights.row(item)
        columns = columns.astype(np.intp)  # Or each lookup would convert them.
        return columns, values * self.scales[2][columns] * (self.share * self.scales.item(1, item))
