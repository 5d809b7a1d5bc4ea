"""Singular values and vectors of operators: estimates to move by, and bounds to certify with."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from coembed.core.arrays import DOUBLE, FloatArray
from coembed.linalg.dense import (
    column_dots,
    cross,
    gram,
    multiply,
    orthonormalise,
    project_out,
    squared_norm,
)
from coembed.linalg.operators import Operator

_EPSILON = float(np.finfo(DOUBLE).eps)
_FILTER_DEGREE = 4  # At twice the floor it amplifies 20,000 times, which float32 can hold.
_PROBES = 48
_POWERS = 4  # They silence the many singular values far below lam.
_MAX_DEGREE = 32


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
    size, rank = operator.right_basis.shape
    if start.shape[1] >= size - rank:  # There is room for the whole space.
        right = np.linalg.qr(operator.right_basis, mode="complete")[0][:, rank:].copy()
    else:
        right = _outside(start[:, : operator.max_rank].copy(), operator.right_basis)
        for _ in range(n_iterations):
            right = orthonormalise(operator.back(operator.onward(right)))
    # Where little is left outside the bases, normalising magnifies what rounding left inside.
    right = _outside(right, operator.right_basis)
    image = operator.onward(right)
    squares, rotation = np.linalg.eigh(gram(image))
    visible = squares > 100 * np.finfo(start.dtype).eps * squares.max(initial=0)
    values, rotation = np.sqrt(squares[visible])[::-1], rotation[:, visible][:, ::-1]
    pairs = SingularPairs(multiply(image, rotation / values), values, multiply(right, rotation))
    return pairs[: operator.max_rank]


def filtered(operator: Deflated, start: FloatArray, floor: float) -> FloatArray:
    """Return a basis of `start` after a Chebyshev polynomial that damps all below `floor`.

    Where singular values lie close together, n of its steps do as much as n^2 plain ones.
    """
    before = block = _outside(start.copy(), operator.right_basis)
    for step in range(_FILTER_DEGREE):
        image = operator.back(operator.onward(block))
        image *= 2 / floor**2
        image -= block
        before, block = block, 2 * image - before if step else image
    return orthonormalise(block)


def descent_pairs(operator: Deflated, start: FloatArray, n_iterations: int) -> SingularPairs:
    """Estimate the most negative eigenvalues of a symmetric operator, as singular pairs (-v, v).

    Powers of the operator would find the largest in size, so this searches a block Krylov space.
    """
    block, images = start[:, : operator.max_rank].copy(), []
    width, basis = block.shape[1], operator.right_basis
    for _ in range(2 * n_iterations + 1):
        before = column_dots(block, block)
        after = column_dots(_outside(block, basis), block)
        fresh = after > 1e3 * np.finfo(block.dtype).eps * before
        block = orthonormalise(_outside(orthonormalise(block.compress(fresh, 1)), basis))
        basis = np.hstack([basis, block])
        images.append(operator.onward(block))
        block = images[-1].copy()
    krylov = basis[:, operator.right_basis.shape[1] :]
    values, rotation = np.linalg.eigh(cross(krylov, np.hstack(images)))
    vectors = multiply(krylov, rotation[:, :width])
    return SingularPairs(-vectors, -values[:width], vectors)


def _rounding(operator: Operator) -> float:
    """Bound the float64 error of an eigenvalue: one rounding for each term summed."""
    return (sum(operator.shape) + 16) * _EPSILON * operator.magnitude


def _rounding_of_squares(operator: Operator) -> float:
    return _rounding(operator) * operator.magnitude


def descent_bounds(operator: Operator) -> FloatArray:
    """Return how far each eigenvalue of a symmetric operator is below 0, rounded upwards."""
    return np.maximum(_rounding(operator) - np.linalg.eigvalsh(operator.square_matrix()), 0)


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


@dataclass(frozen=True, slots=True)
class Probed:
    """Lanczos's estimate of a top eigenvalue, which falls short by at most the share `slack`.

    The matrix is a Gram matrix, or if there is a `shift`, that many identities minus the operator.
    """

    estimate: float
    slack: float
    shift: float | None = None

    @property
    def bound(self) -> float:
        """Of the largest singular value, or with a shift of the most negative eigenvalue's size."""
        top = self.estimate / (1 - self.slack)
        return math.sqrt(top) if self.shift is None else max(top - self.shift, 0.0)


def probe_norm(
    operator: Deflated, slack: float, failure: float, random: np.random.Generator
) -> Probed:
    """Bound the largest singular value, falsely with a chance of at most `failure`."""
    there, back, basis = operator.onward, operator.back, operator.right_basis
    if operator.shape[0] < operator.shape[1]:
        there, back, basis = back, there, operator.left_basis
    if operator.max_rank <= 0:
        return Probed(0.0, 0.0)
    estimate, slack = _lanczos(lambda x: back(there(x)), basis, slack, failure, random)
    return Probed(estimate + _rounding_of_squares(operator), slack)


def probe_descent(
    operator: Deflated, slack: float, failure: float, random: np.random.Generator
) -> Probed:
    """Bound how far a symmetric operator's eigenvalues go below 0, like `probe_norm`."""
    shift = probe_norm(operator, 0.1, failure / 2, random).bound
    if not shift:
        return Probed(0.0, 0.0, 0.0)
    estimate, slack = _lanczos(
        lambda x: shift * x - operator.onward(x), operator.right_basis, slack, failure / 2, random
    )
    return Probed(estimate + _rounding(operator), slack, shift)


def probe_excess(
    operator: Deflated, lam: float, enough: float, failure: float, random: np.random.Generator
) -> float:
    """Bound ``sum_i pos(sigma_i - lam)^2``, falsely with a chance of at most `failure`.

    With s = sigma / lam and the Chebyshev polynomial T_n, ``pos(s - 1) <= 0.6 s^8 |T_n(s)| / n^2``.
    The squares of the right side add up to a trace, which Gaussian vectors measure. Even n are
    tried in turn, until the bound is `enough` or rises.
    """
    there, back, basis = operator.onward, operator.back, operator.right_basis
    if operator.shape[0] < operator.shape[1]:
        there, back, basis = back, there, operator.left_basis
    square = lam**2 - _rounding_of_squares(operator)
    if operator.max_rank <= 0 or square <= 0:
        return 0.0 if operator.max_rank <= 0 else math.inf
    block = _outside(random.standard_normal((len(basis), _PROBES)), basis)
    for _ in range(_POWERS):
        block = back(there(block)) / square
    share, least, before = _least_share(_PROBES, failure / _MAX_DEGREE), math.inf, block
    for degree in range(1, _MAX_DEGREE + 1):  # T_2d(s) is T_d(2 s^2 - 1).
        image = back(there(block)) * (2 / square) - block
        before, block = block, image if degree == 1 else 2 * image - before
        trace = squared_norm(block) / (_PROBES * share)
        bound = square * (0.6 / (2 * degree) ** 2) ** 2 * trace
        if bound <= enough or not bound < least:
            return min(least, bound)
        least = bound
    return least


def _least_share(n_probes: int, failure: float) -> float:
    """Return the t < 1 for which ``(t exp(1 - t))^(n_probes / 2) = failure``.

    That bounds the chance that so many Gaussian vectors measure less than t times the trace of a
    semidefinite matrix, by Chernoff's inequality.
    """
    share = 0.0
    for _ in range(20):  # It rises towards the root, and so errs on the safe side.
        share = failure ** (2 / n_probes) * math.exp(share - 1)
    return share


def _lanczos(
    apply: Callable[[FloatArray], FloatArray],
    basis: FloatArray,
    slack: float,
    failure: float,
    random: np.random.Generator,
) -> tuple[float, float]:
    """Estimate a semidefinite matrix's top eigenvalue outside `basis`; add the slack that holds."""
    size = len(basis)
    n_steps = lanczos_steps(size, slack, failure)
    if n_steps >= size - basis.shape[1]:  # The steps span the whole space.
        n_steps, slack = size - basis.shape[1], 0.0
    krylov = np.empty((n_steps, size))
    diagonal: list[float] = []
    beside: list[float] = []
    vector = _outside(random.standard_normal((size, 1)), basis)[:, 0]
    vector /= np.linalg.norm(vector)
    for step in range(n_steps):
        krylov[step] = vector
        image = apply(vector[:, None])[:, 0]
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
    return max(float(ritz[-1]), 0.0), slack
