"""The Gram matrix of rows of features, in the basis where it is diagonal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coembed.core.arrays import FloatArray, SparseRows
from coembed.linalg.dense import gram
from coembed.linalg.features import Centred, Features


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    """The axes of `features`, found on first use from the same rows as `sparse_rows`.

    Without those, the features themselves are taken for the axes. That is right for dense rows,
    which arrive rotated. Sparse ones would turn dense if they were.
    """

    features: Features
    sparse_rows: "SparseRows | Centred | None" = None

    @cached_property
    def spectrum(self) -> tuple[FloatArray, FloatArray | None]:
        """The sum of squares along each axis, and any axes that were found, as columns."""
        if (rows := self.sparse_rows) is None:
            ones = np.ones((self.features.shape[0], 1))
            return self.features.squared.transposed.product(ones).ravel(), None
        matrix = rows.matrix if isinstance(rows, Centred) else rows
        products = (matrix.T @ matrix).toarray().astype(np.float64)
        if isinstance(rows, Centred):
            half = np.outer(matrix.sum(axis=0) - matrix.shape[0] * rows.mean / 2, rows.mean)
            products -= half + half.T
        squares, axes = np.linalg.eigh(products)
        return np.maximum(squares, 0), axes

    def gram_of(self, factor: FloatArray) -> FloatArray:
        """Return the Gram matrix of ``features @ factor``."""
        return gram(self.features.product(factor))
