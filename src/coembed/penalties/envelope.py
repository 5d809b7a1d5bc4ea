"""The convex envelope of rank on a Frobenius ball (Romera-Paredes and Pontil 2013).

It is omega of the sorted singular values: the largest convex function below their count on
``|values| <= alpha``, and infinite outside. Everything here is exact, up to root finding.
"""

import bisect
import math
from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.penalties.norms import tied_level

_SLACK = 1e-12  # Relative; the value is ill-conditioned near the sphere.


def _level(values: FloatArray, count: float, rho: float) -> float:
    """Return the g with ``sum_i clip((values_i / g - 1 + rho) / rho, 0, 1) = count``."""
    if rho == 1:
        return tied_level(values, count)
    # The sum is piecewise linear in 1/g.
    corners = np.concatenate([(1 - rho) / values, 1 / values])
    order = np.argsort(corners, kind="stable")
    # Summed from the far end, the slopes of small values are not lost beside those of large ones.
    changes = np.concatenate([values, -values])[order] / rho
    slopes = np.maximum(-np.cumsum(changes[::-1])[::-1][1:], 0)
    sums = np.append(0, np.cumsum(slopes * np.diff(corners[order])))
    return 1 / float(np.interp(count, sums, corners[order]))


def _lengths(values: FloatArray, count: float, level: float) -> tuple[float, float]:
    """Return the parts of a length that count the `count` largest values, raised to `level`."""
    whole, raised = int(count), np.maximum(values, level)
    first, second = (float(np.linalg.norm(raised[:size])) for size in (whole, whole + 1))
    return (1 - count + whole) * first, (count - whole) * second


def _length(values: FloatArray, count: float, rho: float) -> float:
    return sum(_lengths(values, count, _level(values, count, rho)))


@dataclass(frozen=True, slots=True)
class Envelope:
    """omega for the radius `alpha`."""

    alpha: float

    def value(self, values: FloatArray) -> float:
        from scipy.optimize import brentq

        values, alpha = values[values > 0], self.alpha
        if values.sum() <= alpha:
            return float(values.sum()) / alpha
        if (length := float(np.linalg.norm(values))) >= alpha * (1 - _SLACK):
            return float(values.size) if length <= alpha * (1 + _SLACK) else math.inf
        count = brentq(lambda c: _length(values, c, 1) - alpha, 1, values.size, xtol=1e-13)
        return int(count) + _lengths(values, count, _level(values, count, 1))[1] / alpha

    def conjugate(self, values: FloatArray, amount: float) -> float:
        """Return the conjugate of ``amount * omega``."""
        gains = self.alpha * np.sqrt(np.cumsum(values**2)) - amount * np.arange(1, values.size + 1)
        return float(gains.max(initial=0))

    def prox(self, values: FloatArray, amount: float) -> FloatArray:
        """Minimise ``|x - values|^2 / 2 + amount * omega(x)``."""
        from scipy.optimize import brentq

        result: FloatArray = np.maximum(values - amount / self.alpha, 0)
        if result.sum() <= self.alpha:
            return result
        own = values[values > _SLACK * values[0]]

        def gain(size: int, count: float) -> float:
            rest = own - self._projected(own, count)
            grown = float(np.linalg.norm(rest[: size + 1]) - np.linalg.norm(rest[:size]))
            return self.alpha * grown - amount

        whole = 1 + bisect.bisect_left(range(1, own.size), True, key=lambda k: gain(k, k) <= 0)
        count = float(whole)
        if whole > 1 and gain(whole - 1, whole) < 0:
            count = brentq(lambda c: gain(whole - 1, c), whole - 1, whole, xtol=1e-13)
        return np.pad(self._projected(own, count), (0, values.size - own.size))

    def _projected(self, values: FloatArray, count: float) -> FloatArray:
        from scipy.optimize import brentq

        if _length(values, count, 1) <= self.alpha:
            return values
        least = self.alpha / (4 * values.size * float(values.sum()))
        rho = brentq(lambda r: r * _length(values, count, r) - self.alpha, least, 1, xtol=1e-15)
        level = _level(values, count, rho)
        return (values - (1 - rho) * level).clip(0, rho * values)
