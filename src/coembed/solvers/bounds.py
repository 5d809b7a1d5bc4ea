"""Lower bounds on the optimum, as formulas. `docs/certificate.md` derives them.

They hold at any point, provided that what they are told about singular values is not too small.
For a semidefinite block, the positive parts of the eigenvalues of -G take their place.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.linalg.dense import gram, project_out
from coembed.linalg.operators import Operator
from coembed.objective.objective import Linearisation, Objective


@dataclass(frozen=True, slots=True)
class Tangent:
    """The scalars of F's tangent plane that both bounds need."""

    objective: Objective
    lam: float
    smooth: float  # F
    intercept: float  # F - sum_c <G_c, M_c> - <g, b>
    free_gain: float  # |g|^2 / (2 free_ridge)
    squared_norm: float  # sum_c |M_c|^2
    gain: Callable[[float], float]  # As `Linearisation` states.

    @classmethod
    def at(
        cls,
        objective: Objective,
        lam: float,
        point: Linearisation,
        along: float,
        squared_norm: float,
    ) -> Self:
        """Collect the scalars, given ``along = sum_c <G_c, M_c>``."""
        in_free = point.free_gradient.astype(np.float64)
        intercept = point.smooth - along - float(in_free @ point.parameters.free)
        free_gain = float(in_free @ in_free) / (2 * objective.free_ridge)
        return cls(objective, lam, point.smooth, intercept, free_gain, squared_norm, point.gain)

    def first_order(self, gradient_norm: float) -> float:
        """Bound the optimum, given the largest singular value among the G_c."""
        scale = self.lam / max(gradient_norm, self.lam)
        # For a sum of squares the dual objective is known, and is larger by this much.
        bonus = scale * (1 - scale) * self.smooth if self.objective.sum_of_squares else 0.0
        return scale * self.intercept - scale**2 * self.free_gain + bonus + self.gain(scale)

    def second_order(self, excess: float) -> float:
        """Bound the optimum, given ``sum_c sum_i pos(sigma_i(mu M_c - G_c) - lam)^2``."""
        mu = self.objective.strong_convexity
        if mu <= 0:
            return -math.inf
        return self.intercept - self.free_gain + mu / 2 * self.squared_norm - excess / (2 * mu)


def excess_over(singular_values: FloatArray, lam: float) -> float:
    """Return ``sum_i pos(sigma_i - lam)^2``: the squared distance to the ball of radius lam."""
    return float(np.sum(np.maximum(singular_values - lam, 0) ** 2))


def _pressures(matrix: FloatArray, semidefinite: bool) -> FloatArray:
    """Return what lam is compared with: singular values, or the positive parts of eigenvalues."""
    if semidefinite:
        return np.linalg.eigvalsh((matrix + matrix.T) / 2).clip(min=0)
    return _singular_values(matrix)


def _singular_values(matrix: FloatArray) -> FloatArray:
    return np.linalg.svd(matrix, compute_uv=False) if matrix.size else np.zeros(0)


@dataclass(frozen=True, eq=False)
class Split:
    """A gradient G seen through orthonormal bases U and V, all but the remainder outside both."""

    inside: FloatArray  # K = U'GV
    row_leak: FloatArray  # E1 E1', with E1 = U'G - KV'
    column_leak: FloatArray  # E2'E2, with E2 = GV - UK
    semidefinite: bool

    @classmethod
    def of(
        cls,
        gradient: Operator,
        left_basis: FloatArray,
        right_basis: FloatArray,
        semidefinite: bool = False,
    ) -> Self:
        leak = gradient.product(right_basis)
        inside = project_out(leak, left_basis)
        column_leak = gram(leak)
        if semidefinite:
            return cls(inside, column_leak, column_leak, True)
        del leak
        leak = gradient.transposed_product(left_basis)
        project_out(leak, right_basis)
        return cls(inside, gram(leak), column_leak, False)

    @property
    def leaks(self) -> float:
        """``|E1|^2 + |E2|^2``."""
        return float(np.trace(self.row_leak) + np.trace(self.column_leak))

    def norm_parts(self) -> tuple[float, float, float]:
        """Return the largest singular values of K, E1 and E2."""
        row, column = (
            math.sqrt(float(np.linalg.eigvalsh(squares).max(initial=0)))
            for squares in (self.row_leak, self.column_leak)
        )
        return float(_pressures(-self.inside, self.semidefinite).max(initial=0)), row, column

    def excess_part(self, pull: FloatArray, lam: float) -> float:
        """Bound the excess of ``U pull V' - G`` but for the remainder's share."""
        return excess_over(_pressures(pull - self.inside, self.semidefinite), lam) + self.leaks


def norm_from_parts(parts: Sequence[float], remainder: float) -> float:
    """Bound G's largest singular value by those of K, E1, E2 and the remainder."""
    inside, row, column = parts
    return float(_singular_values(np.array([[inside, row], [column, remainder]]))[0])
