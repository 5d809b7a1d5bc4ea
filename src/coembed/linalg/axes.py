"""The Gram matrix of rows of features, in the basis where it is diagonal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.linalg.dense import gram
from coembed.linalg.features import Centred, Features, Rows, features_of


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    """The axes of `rows`, found on first use.

    Unless `turned`, the features themselves are taken for the axes. That is right for dense rows,
    which arrive rotated. Sparse ones would turn dense if they were.
    """

    rows: Rows
    turned: bool

    @cached_property
    def _features(self) -> Features:
        return features_of(self.rows)

    @cached_property
    def spectrum(self) -> tuple[FloatArray, FloatArray | None]:
        """The sum of squares along each axis, and if `turned` the axes as columns."""
        if not self.turned or isinstance(self.rows, np.ndarray):
            ones = np.ones((self.rows.shape[0], 1))
            return self._features.squared.transposed.product(ones).ravel(), None
        matrix = self.rows.matrix if isinstance(self.rows, Centred) else self.rows
        products = (matrix.T @ matrix).toarray().astype(np.float64)
        if isinstance(self.rows, Centred):
            half = np.outer(
                matrix.sum(axis=0) - matrix.shape[0] * self.rows.mean / 2, self.rows.mean
            )
            products -= half + half.T
        squares, axes = np.linalg.eigh(products)
        return np.maximum(squares, 0), axes

    def gram_of(self, factor: FloatArray) -> FloatArray:
        """Return the Gram matrix of ``rows @ factor``."""
        return gram(self._features.product(factor))
