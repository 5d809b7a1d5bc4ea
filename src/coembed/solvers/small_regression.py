"""Logistic and Poisson regression on a few dense features, by Newton's method."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, xlogy

from coembed.core.arrays import FloatArray
from coembed.solvers.certify import Bounds

_MAX_STEPS = 100
_MAX_HALVINGS = 40
_SETTLED = 1e-11  # The relative gap at which steps end.
_ROUNDING = 1e-12  # As a share of the sums that are rounded.


@dataclass(frozen=True, eq=False)
class SmallRegression:
    """``sum_r loss(x_r w, y_r) + ridge |w|^2 / 2``, for (rows, features) `inputs` in float64.

    The logistic loss is ``log(1 + exp(s)) - y s`` for y in [0, 1]. Poisson's is ``exp(s) - y s``
    less its least value, for y >= 0. Neither is ever negative.
    """

    inputs: FloatArray
    outputs: FloatArray
    loss: Literal["logistic", "poisson"]
    ridge: float = 1.0

    def solve(self) -> FloatArray:
        """Return the best weights, to rounding."""
        weights = np.zeros(self.inputs.shape[1])
        value, gradient, curvatures = self._linearise(weights)
        for _ in range(_MAX_STEPS):
            if self._excess(gradient) <= _SETTLED * value:
                break
            hessian = (self.inputs.T * curvatures) @ self.inputs + self.ridge * np.eye(weights.size)
            step = np.linalg.solve(hessian, gradient)
            for halvings in range(_MAX_HALVINGS):
                moved = weights - step / 2**halvings
                if (found := self._linearise(moved))[0] <= value * (1 + _ROUNDING):
                    break
            else:
                break
            weights, (value, gradient, curvatures) = moved, found
        return weights

    def certify(self, weights: FloatArray) -> Bounds:
        """Bracket the optimum from any `weights`, by the strong convexity that the ridge gives."""
        value, gradient, _ = self._linearise(weights)
        if not math.isfinite(value + (excess := self._excess(gradient))):
            raise FloatingPointError("The objective or its bound is not a finite number.")
        sizes = np.abs(self.inputs @ weights) + np.log1p(self.outputs) + 1
        rounding = _ROUNDING * (value + excess + float(self.outputs @ sizes))
        return Bounds(value, max(value - excess - rounding, 0.0), "exact", 0.0)

    def _excess(self, gradient: FloatArray) -> float:
        return float(gradient @ gradient) / (2 * self.ridge)

    def _linearise(self, weights: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        """Return the objective, its gradient, and each row's curvature."""
        scores, wanted = self.inputs @ weights, self.outputs
        with np.errstate(over="ignore", invalid="ignore"):  # A long step is halved.
            if self.loss == "logistic":
                means = expit(scores)
                losses, curvatures = np.logaddexp(0, scores), means * (1 - means)
            else:
                means = curvatures = np.exp(scores)
                losses = means + xlogy(wanted, wanted) - wanted
            value = float(np.sum(losses - wanted * scores) + self.ridge * weights @ weights / 2)
            return value, (means - wanted) @ self.inputs + self.ridge * weights, curvatures
