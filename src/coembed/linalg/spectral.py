"""Upper bounds on an operator's singular values, to certify with."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from coembed.core.arrays import DOUBLE, FloatArray
from coembed.linalg.deflated import Deflated, outside_of
from coembed.linalg.dense import (
    cross,
    gram,
    is_positive_definite,
    multiply,
    orthonormalise,
    squared_norm,
)
from coembed.linalg.operators import Operator

_EPSILON = float(np.finfo(DOUBLE).eps)
_PROBES = 48
_POWERS = 4  # They silence the many singular values far below lam.
_MAX_DEGREE = 32
_NEAR_FLOOR = 0.985  # An estimate this near the floor may stand for a value above it.
_MARGIN = 1e-7  # It keeps rounding from failing a factorisation.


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


def bounds_above(
    operator: Operator, guess: FloatArray, floor_for: Callable[[FloatArray], float]
) -> FloatArray | None:
    """Return a bound on every singular value, by one Cholesky factorisation, or None if that fails.

    If the smaller Gram matrix A is at most ``t^2 I + C C'``, each of its eigenvalues is at most
    the matching one of that. Any t and C give true bounds. They are tight above t if the finite
    `guess`, on the shorter side, nearly spans the singular vectors above t. `floor_for` chooses t,
    or returns NaN, given estimates of those singular values.
    """
    whole = operator.small_gram()
    basis = orthonormalise(multiply(whole, guess.astype(DOUBLE)))
    image = multiply(whole, basis)
    squares, rotation = np.linalg.eigh(cross(basis, image))
    if not (floor := floor_for(np.sqrt(squares.clip(min=0))) ** 2) > 0:
        return None
    # With these columns, the difference has no entries between the Ritz vectors and the rest.
    kept = squares > _NEAR_FLOOR * floor
    rotation, squares = rotation[:, kept], squares[kept]
    basis = multiply(basis, rotation)
    residual = multiply(image, rotation) - basis * squares
    spare = np.maximum(squares - floor, np.linalg.norm(residual, axis=0)) + _MARGIN * floor
    columns = basis * np.sqrt(spare) + residual / np.sqrt(spare)
    difference = multiply(columns, columns.T)
    difference -= whole
    difference.flat[:: len(whole) + 1] += floor
    if not is_positive_definite(difference):
        return None
    # A factorisation that ends is exact for a matrix that is off by n roundings of the trace.
    sizes = squared_norm(columns) + len(whole) * floor + operator.magnitude**2
    rounding = 4 * (sum(columns.shape) + 16) * _EPSILON * sizes + _rounding_of_squares(operator)
    bounds = np.full(len(whole), floor + rounding)
    bounds[: columns.shape[1]] += np.linalg.eigvalsh(gram(columns)).clip(min=0)
    return np.asarray(np.sqrt(bounds))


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
    block = outside_of(random.standard_normal((len(basis), _PROBES)), basis)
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
    vector = outside_of(random.standard_normal((size, 1)), basis)[:, 0]
    vector /= np.linalg.norm(vector)
    for step in range(n_steps):
        krylov[step] = vector
        image = apply(vector[:, None])[:, 0]
        diagonal.append(float(vector @ image))
        before = float(np.linalg.norm(image))
        for _ in range(2):  # Twice is enough to reorthogonalise.
            image -= (krylov[: step + 1] @ image) @ krylov[: step + 1]
            # What rounding leaves inside the basis would grow from step to step.
            image = outside_of(image[:, None], basis)[:, 0]
        length = float(np.linalg.norm(image))
        if length <= 16 * _EPSILON * before:  # An invariant subspace: more steps add nothing.
            break
        beside.append(length)
        vector = image / length
    ritz = eigvalsh_tridiagonal(np.array(diagonal), np.array(beside[: len(diagonal) - 1]))
    return max(float(ritz[-1]), 0.0), slack
