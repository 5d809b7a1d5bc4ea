"""One query's embedding under the squared loss, with NumPy alone. `fold_in` has the problem."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.linalg import solve

from coembed.core.arrays import DOUBLE, BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class History:
    """One query's pairs. `marks` is a like's weight, or -1."""

    columns: IntArray
    marks: FloatArray
    vectors: FloatArray  # Of its targets, as a scorer has them.
    prior: FloatArray


@dataclass(frozen=True, eq=False)
class Contributions:
    """Vectors that sum to a query's point, but for ``transfer @ prior``."""

    of_pairs: FloatArray  # One for each pair of the history.
    of_others: FloatArray
    transfer: FloatArray


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The penalty is ``p' penalty p / 2``, and `gram` is that of the `trained` targets."""

    trained: BoolArray
    gram: FloatArray
    penalty: FloatArray
    spread: float  # The squared scale of a query without likes.
    confidence: float
    weight_exponent: float
    frequency_exponent: float

    def _spread(self, history: History) -> float:
        n_likes = np.count_nonzero(history.marks > 0)
        return float(self.spread / (n_likes + 1.0) ** self.frequency_exponent)

    def _weights(self, marks: FloatArray) -> FloatArray:
        """Return each like's weight in the loss, and -1 for other pairs."""
        return np.where(marks > 0, self.confidence * np.abs(marks) ** self.weight_exponent, -1.0)

    def _in_objective(self, history: History) -> BoolArray:
        known = history.columns < self.trained.size
        inside: BoolArray = known & self.trained[history.columns * known]
        return inside

    @cached_property
    def _basis(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Columns in which `gram` and `penalty` are both diagonal, and those two diagonals."""
        whitening = np.linalg.inv(np.linalg.cholesky(self.gram + self.penalty)).T
        basis = whitening @ np.linalg.eigh(whitening.T @ self.penalty @ whitening)[1]
        first, second = (np.sum(basis * (each @ basis), 0) for each in (self.gram, self.penalty))
        return basis, first, second

    def point(self, history: History) -> FloatArray:
        """Return the x that minimises the objective."""
        if history.columns.size >= len(self.gram):
            normal, pulls, stiffness = self._normal_equations(history)
            return solve(normal, pulls.sum(axis=0) + stiffness @ history.prior)
        # By Woodbury's identity, a short history needs only a system of its own size.
        (basis, gram, penalty), spread = self._basis, self._spread(history)
        weights = np.abs(self._weights(history.marks))
        excess, pulls = weights - self._in_objective(history), weights * (history.marks > 0)
        slopes, inverse = history.vectors.astype(DOUBLE) @ basis, 1 / (gram + penalty / spread)
        responses = slopes * inverse
        system = excess[:, None] * (responses @ slopes.T)
        system.flat[:: excess.size + 1] += 1
        if not history.prior.any():
            return basis @ (solve(system, pulls) @ responses)
        start = inverse * (self.penalty @ history.prior @ basis) / spread
        return basis @ (start + solve(system, pulls - excess * (slopes @ start)) @ responses)

    def contributions(self, history: History) -> Contributions:
        """Split `point` by the condition that the objective's gradient is zero there."""
        normal, pulls, stiffness = self._normal_equations(history)
        nothing = np.zeros(len(normal))
        return Contributions(solve(normal, pulls.T).T, nothing, solve(normal, stiffness))

    def _normal_equations(self, history: History) -> tuple[FloatArray, FloatArray, FloatArray]:
        slopes, liked = history.vectors.astype(DOUBLE), history.marks > 0
        weights = np.abs(self._weights(history.marks))
        stiffness = self.penalty / self._spread(history)
        excess = (slopes.T * (weights - self._in_objective(history))) @ slopes
        return self.gram + excess + stiffness, slopes * (weights * liked)[:, None], stiffness
