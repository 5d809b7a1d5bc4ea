"""The principal axes of sparse rows, which would turn dense if they were rotated to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coembed.core.arrays import FloatArray, SparseRows
from coembed.linalg.dense import multiply
from coembed.linalg.features import Centred


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    """The eigenvectors of the features' Gram matrix, found on first use."""

    rows: "SparseRows | Centred"

    @cached_property
    def _spectrum(self) -> tuple[FloatArray, FloatArray]:
        """Each axis's share of the sum of squares, and the axes as columns."""
        matrix = self.rows.matrix if isinstance(self.rows, Centred) else self.rows
        products = (matrix.T @ matrix).toarray().astype(np.float64)
        if isinstance(self.rows, Centred):
            half = np.outer(
                matrix.sum(axis=0) - matrix.shape[0] * self.rows.mean / 2, self.rows.mean
            )
            products -= half + half.T
        squares, axes = np.linalg.eigh(products)
        squares = np.maximum(squares, 0)
        return squares / (squares.sum() or 1.0), axes

    def inverse_hessian(
        self, traces: FloatArray, penalties: FloatArray
    ) -> Callable[[FloatArray], FloatArray]:
        """Return a stand-in for the inverse Hessian in a (features, rank) factor.

        Column k's Hessian is taken as the Gram matrix, scaled to ``traces[k]``, plus
        ``penalties[k]`` identities. The stand-in works in the precision of `traces`.
        """
        shares, axes = (each.astype(traces.dtype) for each in self._spectrum)
        diagonal = np.outer(shares, traces) + penalties.astype(traces.dtype)
        return lambda factor: multiply(axes, multiply(axes.T, factor) / diagonal)
