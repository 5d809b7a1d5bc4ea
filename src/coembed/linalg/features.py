"""Matrices of objects by features, which map a factor's rows to embeddings."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np

from coembed.core.arrays import FloatArray, IntArray, Matrix, Precision, SparseRows
from coembed.linalg.dense import cross, multiply, times
from coembed.linalg.sparse import SparseMatrix


class Features(Protocol):
    """A (objects, features) matrix that maps factor rows to embeddings."""

    @property
    def shape(self) -> tuple[int, int]:
        """Objects and features."""

    @property
    def transposed(self) -> "Features":
        """The transpose."""

    @property
    def squared(self) -> "Features":
        """The matrix of squared entries."""

    @property
    def norm(self) -> float:
        """An upper bound on the largest singular value."""

    def product(self, dense: FloatArray) -> FloatArray:
        """Return ``self @ dense``, which may be `dense` itself."""


@dataclass(frozen=True, eq=False)
class Indicators:
    """One feature for each object: the matrix ``diag(scale)``."""

    scale: FloatArray

    @property
    def shape(self) -> tuple[int, int]:
        return self.scale.size, self.scale.size

    @property
    def transposed(self) -> "Indicators":
        return self

    @cached_property
    def squared(self) -> "Indicators":
        return Indicators(self.scale**2)

    @cached_property
    def inverse(self) -> "Indicators":
        return Indicators(1 / self.scale)

    @property
    def norm(self) -> float:
        return float(self.scale.max())

    @cached_property
    def unscaled(self) -> bool:
        return bool(np.all(self.scale == 1))

    def product(self, dense: FloatArray) -> FloatArray:
        return dense if self.unscaled else times(dense, self.scale.astype(dense.dtype)[:, None])


@dataclass(frozen=True, eq=False)
class DenseFeatures:
    """A dense float64 matrix, or if `flipped` its transpose."""

    matrix: FloatArray
    flipped: bool = False
    _casts: dict[Precision, FloatArray] = field(default_factory=dict, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.matrix.shape
        return (n_columns, n_rows) if self.flipped else (n_rows, n_columns)

    @cached_property
    def transposed(self) -> "DenseFeatures":
        return DenseFeatures(self.matrix, not self.flipped, self._casts)

    @cached_property
    def squared(self) -> "DenseFeatures":
        return DenseFeatures(self.matrix**2, self.flipped)

    @cached_property
    def norm(self) -> float:
        return float(np.linalg.norm(self.matrix))

    def product(self, dense: FloatArray) -> FloatArray:
        if dense.dtype not in self._casts:
            self._casts[dense.dtype] = self.matrix.astype(dense.dtype, copy=False)
        matrix = self._casts[dense.dtype]
        return cross(matrix, dense).astype(dense.dtype) if self.flipped else multiply(matrix, dense)


@dataclass(frozen=True, eq=False)
class Joined:
    """Matrices side by side, or if `stacked` one above the other."""

    parts: tuple[Features, ...]
    stacked: bool = False

    @cached_property
    def shape(self) -> tuple[int, int]:
        heights, widths = zip(*(part.shape for part in self.parts), strict=True)
        return (sum(heights), widths[0]) if self.stacked else (heights[0], sum(widths))

    @cached_property
    def transposed(self) -> "Joined":
        return Joined(tuple(part.transposed for part in self.parts), not self.stacked)

    @cached_property
    def squared(self) -> "Joined":
        return Joined(tuple(part.squared for part in self.parts), self.stacked)

    @property
    def norm(self) -> float:
        return math.hypot(*(part.norm for part in self.parts))

    def product(self, dense: FloatArray) -> FloatArray:
        if self.stacked:
            return np.vstack([part.product(dense) for part in self.parts])
        out, first = np.zeros((self.shape[0], dense.shape[1]), dense.dtype), 0
        for part in self.parts:
            out += part.product(dense[first : first + part.shape[1]])
            first += part.shape[1]
        return out


@dataclass(frozen=True)
class Zeros:
    """A matrix of zeros."""

    shape: tuple[int, int]
    norm: float = 0.0

    @property
    def transposed(self) -> "Zeros":
        return Zeros((self.shape[1], self.shape[0]))

    @property
    def squared(self) -> "Zeros":
        return self

    def product(self, dense: FloatArray) -> FloatArray:
        return np.zeros((self.shape[0], dense.shape[1]), dense.dtype)


@dataclass(frozen=True, eq=False)
class _LessRankOne:
    """``base - outer(left, right)``."""

    base: Features
    left: FloatArray
    right: FloatArray

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def transposed(self) -> "_LessRankOne":
        return _LessRankOne(self.base.transposed, self.right, self.left)

    @property
    def squared(self) -> Features:  # Near enough for a preconditioner.
        return self.base.squared

    @property
    def norm(self) -> float:
        return self.base.norm + float(np.linalg.norm(self.left) * np.linalg.norm(self.right))

    def product(self, dense: FloatArray) -> FloatArray:
        left, right = (side.astype(dense.dtype) for side in (self.left, self.right))
        return self.base.product(dense) - np.outer(left, right @ dense)


@dataclass(frozen=True, eq=False)
class Centred:
    """Sparse rows less their `mean`, which is kept apart so that they stay sparse."""

    matrix: SparseRows
    mean: FloatArray

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def __getitem__(self, rows: IntArray | slice) -> "Centred":
        return Centred(self.matrix[rows], self.mean)


Rows: TypeAlias = "Matrix | Centred"


def centred(matrix: Matrix, mean: FloatArray | None) -> Rows:
    """Subtract `mean`, if there is one, from every row."""
    if mean is None:
        return matrix
    return matrix - mean if isinstance(matrix, np.ndarray) else Centred(matrix, mean)


def features_of(matrix: Rows) -> Features:
    """Wrap a dense or sparse matrix."""
    if isinstance(matrix, np.ndarray):
        return DenseFeatures(matrix)
    if isinstance(matrix, Centred):
        return _LessRankOne(features_of(matrix.matrix), np.ones(matrix.shape[0]), matrix.mean)
    n_rows = matrix.shape[0]
    if matrix.shape[1] == n_rows == matrix.nnz == np.count_nonzero(matrix.diagonal() > 0):
        return Indicators(matrix.diagonal().astype(np.float64))
    return SparseMatrix.of(matrix.sorted_indices())
