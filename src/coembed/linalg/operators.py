"""Matrices known only through their products, so that users by items is never stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from coembed.core.arrays import DOUBLE, FloatArray
from coembed.linalg.dense import add_multiple, column_dots, cross, gram, multiply, squared_norm
from coembed.linalg.features import Features, Indicators
from coembed.linalg.sparse import SparseMatrix

_PROBE_CELLS = 1 << 22  # The largest intermediate while a Gram matrix is built from products.


class Operator(ABC):
    """A matrix that multiplies tall dense ones, in their precision."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""

    @property
    @abstractmethod
    def magnitude(self) -> float:
        """A bound on the norms of the terms that are added up, which sets the rounding error."""

    @abstractmethod
    def product(self, dense: FloatArray) -> FloatArray:
        """Return ``self @ dense`` as a new array."""

    @abstractmethod
    def transposed_product(self, dense: FloatArray) -> FloatArray:
        """Return ``self.T @ dense`` as a new array."""

    @staticmethod
    def of_sparse(matrix: SparseMatrix) -> "Operator":
        left, right = (np.zeros((size, 0), matrix.values.dtype) for size in matrix.shape)
        return LowRankPlusSparse(left, right, matrix)

    def plus(self, left: FloatArray, right: FloatArray) -> "Operator":
        """Return ``self + left @ right.T``."""
        return _PlusLowRank(self, left, right)

    def plus_gram(self, features: Features, weights: FloatArray) -> "Operator":
        """Return ``self + features.T @ diag(weights) @ features``."""
        return _PlusGram(self, features, weights)

    def between(self, rows: Features, columns: Features) -> "Operator":
        """Return ``rows.T @ self @ columns``."""
        return _Between(self, rows, columns)

    @property
    def gram_work(self) -> float:
        """Roughly how many multiply-adds `small_gram` takes."""
        return 2.0 * max(self.shape) * min(self.shape) ** 2

    def small_gram(self) -> FloatArray:
        """Return the smaller of the two Gram matrices."""
        there, back = self.transposed_product, self.product
        if self.shape[0] > self.shape[1]:
            there, back = back, there
        return self._written_out(lambda probe: back(there(probe)))

    def square_matrix(self) -> FloatArray:
        """Return the entries of a square operator."""
        return self._written_out(self.product)

    def _written_out(self, apply: Callable[[FloatArray], FloatArray]) -> FloatArray:
        size = min(self.shape)
        width = max(1, min(512, _PROBE_CELLS // max(self.shape)))
        out = np.empty((size, size), DOUBLE)
        for first in range(0, size, width):
            out[:, first : first + width] = apply(np.eye(size, min(width, size - first), -first))
        return out


def _low_rank_magnitude(left: FloatArray, right: FloatArray) -> float:
    return float(np.sqrt(squared_norm(left) * squared_norm(right)))


@dataclass(frozen=True, eq=False)
class LowRankPlusSparse(Operator):
    """``left @ right.T + sparse``. Scaling and low-rank terms keep this form."""

    left: FloatArray
    right: FloatArray
    sparse: SparseMatrix
    cancelled: float = 0.0  # The magnitude of terms that were merged. Their rounding stays.

    @property
    def shape(self) -> tuple[int, int]:
        return self.sparse.shape

    @property
    def magnitude(self) -> float:
        return _low_rank_magnitude(self.left, self.right) + self.sparse.frobenius + self.cancelled

    def product(self, dense: FloatArray) -> FloatArray:
        return self.sparse.add_product(dense, multiply(self.left, cross(self.right, dense)))

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        out = multiply(self.right, cross(self.left, dense))
        return self.sparse.transposed.add_product(dense, out)

    def plus(self, left: FloatArray, right: FloatArray) -> Operator:
        if right is not self.right:
            return replace(
                self, left=np.hstack([self.left, left]), right=np.hstack([self.right, right])
            )
        # Without scaling, all of the certificate's low-rank part cancels.
        terms = _low_rank_magnitude(self.left, right) + _low_rank_magnitude(left, right)
        kept = column_dots(merged := self.left + left, merged) != 0
        sides = merged.compress(kept, 1), right.compress(kept, 1)
        return LowRankPlusSparse(
            *sides, self.sparse, self.cancelled + terms - _low_rank_magnitude(*sides)
        )

    def between(self, rows: Features, columns: Features) -> Operator:
        if not (isinstance(rows, Indicators) and isinstance(columns, Indicators)):
            return super().between(rows, columns)
        if rows.unscaled and columns.unscaled:
            return self
        scaled = self.sparse.scaled(rows.scale, columns.scale, self.left.dtype)
        sides = rows.product(self.left), columns.product(self.right)
        return LowRankPlusSparse(*sides, scaled, rows.norm * self.cancelled * columns.norm)

    @property
    def gram_work(self) -> float:
        return float(min(self.shape)) * self.sparse.size

    def small_gram(self) -> FloatArray:
        left, right, sparse = self.left, self.right, self.sparse
        if self.shape[0] > self.shape[1]:
            left, right, sparse = right, left, sparse.transposed
        # (L R' + S)(L R' + S)' = H L' + L H' + S S', with H = L R'R / 2 + S R.
        half = sparse.add_product(right, multiply(left, gram(right) / 2))
        out = multiply(half, left.T)
        diagonal = out.diagonal().copy()
        sparse.add_row_gram(out)
        diagonal += out.diagonal()
        whole: FloatArray = out + out.T
        np.fill_diagonal(whole, diagonal)
        return whole


@dataclass(frozen=True, eq=False)
class _PlusLowRank(Operator):
    base: Operator
    left: FloatArray
    right: FloatArray

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def magnitude(self) -> float:
        return self.base.magnitude + _low_rank_magnitude(self.left, self.right)

    def product(self, dense: FloatArray) -> FloatArray:
        out = self.base.product(dense)
        add_multiple(out, self.left, cross(self.right, dense))
        return out

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        out = self.base.transposed_product(dense)
        add_multiple(out, self.right, cross(self.left, dense))
        return out


@dataclass(frozen=True, eq=False)
class _Between(Operator):
    base: Operator
    rows: Features
    columns: Features

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[1], self.columns.shape[1]

    @property
    def magnitude(self) -> float:
        return self.rows.norm * self.base.magnitude * self.columns.norm

    def product(self, dense: FloatArray) -> FloatArray:
        return self.rows.transposed.product(self.base.product(self.columns.product(dense)))

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        pulled = self.base.transposed_product(self.rows.product(dense))
        return self.columns.transposed.product(pulled)


@dataclass(frozen=True, eq=False)
class Symmetrised(Operator):
    """``base + base.T``."""

    base: Operator

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def magnitude(self) -> float:
        return 2 * self.base.magnitude

    def product(self, dense: FloatArray) -> FloatArray:
        return self.base.product(dense) + self.base.transposed_product(dense)

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        return self.product(dense)


@dataclass(frozen=True, eq=False)
class _PlusGram(Operator):
    base: Operator
    features: Features
    weights: FloatArray

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def magnitude(self) -> float:
        return self.base.magnitude + self.features.norm**2 * float(np.abs(self.weights).max())

    def _term(self, dense: FloatArray) -> FloatArray:
        weighted = self.features.product(dense) * self.weights.astype(dense.dtype)[:, None]
        return self.features.transposed.product(weighted)

    def product(self, dense: FloatArray) -> FloatArray:
        return self.base.product(dense) + self._term(dense)

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        return self.base.transposed_product(dense) + self._term(dense)


@dataclass(frozen=True, eq=False)
class BlockDiagonal(Operator):
    """Sparse `blocks` along the diagonal."""

    blocks: tuple[SparseMatrix, ...]

    @property
    def shape(self) -> tuple[int, int]:
        heights, widths = zip(*(block.shape for block in self.blocks), strict=True)
        return sum(heights), sum(widths)

    @property
    def magnitude(self) -> float:
        return max(block.frobenius for block in self.blocks)

    def product(self, dense: FloatArray) -> FloatArray:
        parts = np.split(dense, np.cumsum([block.shape[1] for block in self.blocks])[:-1])
        return np.vstack(list(map(SparseMatrix.product, self.blocks, parts)))

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        return BlockDiagonal(tuple(block.transposed for block in self.blocks)).product(dense)
