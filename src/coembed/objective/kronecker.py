"""A preconditioner for the scores ``X U V'`` that knows how columns and targets go together.

If every row had the same Hessian H in its scores, that in U would be the Kronecker product of X'X
and V'HV, and that in V the product of H and U'X'XU. Both are inverted in their eigenvectors.

Some moves change no score, such as lengthening a column of U and shortening it in V. Both Hessians
take them for stiff, though only the penalty resists them, so their own inverses are added.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from coembed.core.arrays import FloatArray, Precision
from coembed.linalg.axes import PrincipalAxes
from coembed.linalg.dense import column_dots, cross, gram, multiply
from coembed.linalg.lbfgs import Inverse
from coembed.models.parameters import Factors, Parameters
from coembed.objective.assembly import FREE_SCALE

Level = Literal["last", "mean", "zero"]


@dataclass(frozen=True, eq=False)
class Kronecker:
    """H is that of ``sum_j bend_j (score_j - level)^2 / 2``.

    A loss ignores a shift of all scores, which a diagonal H would take for its stiffest direction.
    The `level` is the last target's score, the mean that the bends weigh, or zero. A free
    threshold, whose weights are at `threshold` among the free variables, can follow such a shift.
    """

    axes: PrincipalAxes
    level: Level
    threshold: slice | None = None

    def inverse(self, at: Parameters, curvature: Parameters, lam: float, ridge: float) -> Inverse:
        """Return the inverse Hessian in ``at.flatten()``, given the curvature in V and b.

        That is the Hessian's diagonal, of the loss alone in V, and with its ridge in b.
        """
        (block,), (_, in_right, in_free) = at.blocks, curvature.arrays()
        of_left, of_right = self.inverses(block, in_right, lam, ridge)
        of_imbalance, n_left = imbalance_inverse(block, lam), len(block.left)
        size, weights = block.left.size + block.right.size, block.singular_values()
        # Adding a to each row of V, and U a to the threshold in its own unit, costs this in a.
        follower = block.left / at.precision.type(FREE_SCALE)
        of_shift = len(block.right) * (lam + ridge * weights) + weights / FREE_SCALE**2
        of_shift = of_shift.astype(at.precision)

        def inverse(vector: FloatArray) -> FloatArray:
            sides, free = vector[:size].reshape(-1, block.rank), vector[size:]
            out, out_free = of_imbalance(sides), free / in_free
            out[:n_left] += of_left(sides[:n_left])
            out[n_left:] += of_right(sides[n_left:])
            out *= 0.5  # Either factor alone can make most moves, so the sum counts them twice.
            if self.threshold is not None:
                shift = (sides[n_left:].sum(axis=0) + free[self.threshold] @ follower) / of_shift
                out[n_left:] += shift
                out_free[self.threshold] += follower @ shift
            return np.concatenate([out.ravel(), out_free])

        return inverse

    def inverses(
        self, at: Factors, in_right: FloatArray, lam: float, ridge: float
    ) -> tuple[Inverse, Inverse]:
        """Return the inverse Hessians in U and V, given the loss's diagonal curvature in V."""
        embedded, precision = self.axes.gram_of(at.left), at.left.dtype
        bends = in_right.sum(axis=1, dtype=np.float64) / max(np.trace(embedded), 1e-300)
        left, right = (lam + ridge * column_dots(side, side) for side in (at.right, at.left))
        of_targets = gram(self._above_level(at.right, bends), bends)
        return (
            self._of_left(*_diagonalised(of_targets, left), precision),
            self._of_right(bends, *_diagonalised(embedded, right), precision),
        )

    def _above_level(self, right: FloatArray, bends: FloatArray) -> FloatArray:
        if self.level == "mean":
            centred: FloatArray = right - bends @ right / max(bends.sum(), 1e-300)
            return centred
        return right - right[-1] if self.level == "last" else right

    def _of_left(self, values: FloatArray, basis: FloatArray, precision: Precision) -> Inverse:
        squares, axes = self.axes.spectrum
        scale = (1 / (1 + np.outer(squares, values))).astype(precision)
        basis, axes = basis.astype(precision), None if axes is None else axes.astype(precision)

        def inverse(gradient: FloatArray) -> FloatArray:
            own = multiply(gradient, basis)
            own = own * scale if axes is None else multiply(axes, multiply(axes.T, own) * scale)
            return multiply(own, basis.T)

        return inverse

    def _of_right(
        self, bends: FloatArray, values: FloatArray, basis: FloatArray, precision: Precision
    ) -> Inverse:
        # With the level eliminated, each column's inverse is a diagonal plus one outer product.
        scale = 1 / (1 + np.outer(bends, values))
        follows = (1 - scale) * (self.level != "zero")  # How far a target moves with the level.
        if self.level == "last":
            scale[-1], follows[-1] = 0, 1
        pulls = follows / np.maximum(follows.sum(axis=0), 1e-30)
        scale, follows, pulls = np.array([scale, follows, pulls], precision)
        basis = basis.astype(precision)

        def inverse(gradient: FloatArray) -> FloatArray:
            own = multiply(gradient, basis)
            return multiply(own * scale + follows * (pulls * own).sum(axis=0), basis.T)

        return inverse


def imbalance_inverse(at: Factors, lam: float) -> Inverse:
    """Return the inverse Hessian among the moves ``(U A, -V A)``, for U stacked above V.

    A is symmetric. For balanced factors with singular values w, one costs ``2 lam sum w_i A_ij^2``.
    """
    moves, weights = np.concatenate([at.left, -at.right]), at.singular_values()
    scale = (1 / np.maximum(4 * lam * (weights[:, None] + weights), 1e-30)).astype(moves.dtype)

    def inverse(gradient: FloatArray) -> FloatArray:
        slopes = cross(moves, gradient)
        return multiply(moves, (slopes + slopes.T) * scale)

    return inverse


def _diagonalised(products: FloatArray, penalties: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return v and Q for which ``Q' products Q = diag(v)`` and ``Q' diag(penalties) Q = I``."""
    scale = penalties**-0.5
    values, basis = np.linalg.eigh(products * np.outer(scale, scale))
    return np.maximum(values, 0), basis * scale[:, None]
