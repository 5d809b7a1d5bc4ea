"""Singular values and vectors of operators: estimates to move by, and bounds to certify with."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from coembed.core.arrays import DOUBLE, FloatArray
from coembed.linalg.dense import gram, multiply, orthonormalise, project_out
from coembed.linalg.operators import Operator

_EPSILON = float(np.finfo(DOUBLE).eps)


@dataclass(frozen=True, eq=False)
class Deflated(Operator):
    """``(I - U U') base (I - V V')`` for orthonormal `left_basis` U and `right_basis` V."""

    base: Operator
    left_basis: FloatArray
    right_basis: FloatArray

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def magnitude(self) -> float:
        return self.base.magnitude

    @property
    def max_rank(self) -> int:
        n_rows, n_columns = self.shape
        return int(min(n_rows - self.left_basis.shape[1], n_columns - self.right_basis.shape[1]))

    def product(self, dense: FloatArray) -> FloatArray:
        return self.onward(_outside(dense.copy(), self.right_basis))

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        return self.back(_outside(dense.copy(), self.left_basis))

    def onward(self, outside: FloatArray) -> FloatArray:
        """Return `product` of vectors that are already orthogonal to the right basis."""
        return _outside(self.base.product(outside), self.left_basis)

    def back(self, outside: FloatArray) -> FloatArray:
        """Return `transposed_product` of vectors that are already orthogonal to the left basis."""
        return _outside(self.base.transposed_product(outside), self.right_basis)


def _outside(vectors: FloatArray, basis: FloatArray) -> FloatArray:
    if basis.shape[1]:
        project_out(vectors, basis)
    return vectors


@dataclass(frozen=True, eq=False)
class SingularPairs:
    """Unit vectors with ``left[:, k] @ operator @ right[:, k] == values[k]``, largest first."""

    left: FloatArray
    values: FloatArray
    right: FloatArray

    def __getitem__(self, which: slice) -> "SingularPairs":
        return SingularPairs(self.left[:, which], self.values[which], self.right[:, which])


def leading_pairs(operator: Deflated, start: FloatArray, n_iterations: int) -> SingularPairs:
    """Estimate leading singular pairs by subspace iteration from the columns of `start`.

    The values are underestimates, so they may steer a solver but never certify one.
    """
    right = _outside(start[:, : operator.max_rank].copy(), operator.right_basis)
    for _ in range(n_iterations):
        right = orthonormalise(operator.back(operator.onward(right)))
    # Where little is left outside the bases, normalising magnifies what rounding left inside.
    right = _outside(right, operator.right_basis)
    image = operator.onward(right)
    squares, rotation = np.linalg.eigh(gram(image))
    visible = squares > 100 * np.finfo(start.dtype).eps * squares.max(initial=0)
    values, rotation = np.sqrt(squares[visible])[::-1], rotation[:, visible][:, ::-1]
    return SingularPairs(multiply(image, rotation / values), values, multiply(right, rotation))


def _rounding_of_squares(operator: Operator) -> float:
    """Bound the float64 error of a squared singular value: one rounding for each term summed."""
    return (sum(operator.shape) + 16) * _EPSILON * operator.magnitude**2


def singular_value_bounds(operator: Operator) -> FloatArray:
    """Return every singular value, from the smaller Gram matrix, rounded upwards."""
    squares = np.linalg.eigvalsh(operator.small_gram(), UPLO="L")
    bounds: FloatArray = np.sqrt(np.maximum(squares, 0) + _rounding_of_squares(operator))
    return bounds


def lanczos_steps(size: int, slack: float, failure: float) -> int:
    """Return the k for which ``1.648 sqrt(size) exp(-sqrt(slack) (2k - 1)) <= failure``.

    That is the chance that k Lanczos steps from a Gaussian start stay below ``1 - slack`` times
    the top eigenvalue of a semidefinite matrix (Kuczynski and Wozniakowski 1992).
    """
    return math.ceil((math.log(1.648 * math.sqrt(size) / failure) / math.sqrt(slack) + 1) / 2)


def probable_norm_bound(
    operator: Deflated, slack: float, failure: float, random: np.random.Generator
) -> float:
    """Return a number that is below the operator's norm with a chance of at most `failure`.

    It exceeds the norm by a factor of at most ``1 / sqrt(1 - slack)``, rounding aside.
    """
    if operator.max_rank <= 0:
        return 0.0
    there, back, basis = operator.onward, operator.back, operator.right_basis
    if operator.shape[0] < operator.shape[1]:
        there, back, basis = back, there, operator.left_basis
    size = min(operator.shape)
    n_steps = min(lanczos_steps(size, slack, failure), size - basis.shape[1])
    rounding = _rounding_of_squares(operator)
    krylov = np.empty((n_steps, size))
    diagonal: list[float] = []
    beside: list[float] = []
    vector = _outside(random.standard_normal((size, 1)), basis)[:, 0]
    vector /= np.linalg.norm(vector)
    for step in range(n_steps):
        krylov[step] = vector
        image = back(there(vector[:, None]))[:, 0]
        diagonal.append(float(vector @ image))
        before = float(np.linalg.norm(image))
        for _ in range(2):  # Twice is enough to reorthogonalise.
            image -= (krylov[: step + 1] @ image) @ krylov[: step + 1]
        # What rounding leaves inside the basis would grow from step to step.
        image = _outside(image[:, None], basis)[:, 0]
        length = float(np.linalg.norm(image))
        if length <= 16 * _EPSILON * before:  # An invariant subspace: more steps add nothing.
            break
        beside.append(length)
        vector = image / length
    ritz = eigvalsh_tridiagonal(np.array(diagonal), np.array(beside[: len(diagonal) - 1]))
    return math.sqrt((max(float(ritz[-1]), 0.0) + rounding) / (1 - slack))
