"""The trace norm and the (k,p)-support norm, as functions of sorted singular values."""

import math
from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray

_BISECTIONS = 60


def tied_level(values: FloatArray, count: float) -> float:
    """Return the g with ``sum_i min(values_i / g, 1) = count``, for a count up to their number."""
    skipped = np.arange(math.ceil(count))
    return float(np.min(np.cumsum(values[::-1])[::-1][skipped] / (count - skipped)))


def _norm(values: FloatArray, power: float) -> float:
    peak = float(values.max(initial=0))  # Divided out, since a high power would overflow.
    return peak and peak * float(np.linalg.norm(values / peak, power))


@dataclass(frozen=True, slots=True)
class SupportNorm:
    """Its unit ball is the convex hull of the matrices of rank `k` whose spectrum has p-norm 1.

    `q` is the conjugate of p, with ``1/p + 1/q = 1``. With k = 1 this is the trace norm.
    """

    k: int = 1
    q: float = 2.0

    def value(self, values: FloatArray) -> float:
        k = min(self.k, values.size)
        power = math.inf if self.q == 1 else self.q / (self.q - 1)
        return _norm(np.maximum(values[:k], tied_level(values, k)), power)

    def dual(self, values: FloatArray) -> float:
        return _norm(values[: self.k], self.q)

    def prox(self, values: FloatArray, amount: float) -> FloatArray:
        """Minimise ``|x - values|^2 / 2 + amount * value(x)``, through the dual ball."""
        from scipy.optimize import brentq

        if min(self.k, values.size) == 1:
            return (values - amount).clip(min=0)
        scaled = values / amount
        if self.dual(scaled) <= 1:
            return np.zeros_like(values)
        # At this force the projection's top value is below k^(-1/q), so it is inside the ball.
        enough = 2 * self.k * scaled.sum()
        force = brentq(lambda f: self.dual(self._pressed(scaled, f)) - 1, 0, enough, xtol=1e-13)
        return amount * (scaled - self._pressed(scaled, force))

    def _pressed(self, values: FloatArray, force: float) -> FloatArray:
        """Minimise ``|z - values|^2 / 2 + force/q * sum of the k largest z^q`` over z >= 0."""
        from scipy.optimize import brentq

        top, rest, power = values[: self.k], values[self.k :], self.q - 1

        def pushed(level: FloatArray | float) -> FloatArray:
            with np.errstate(over="ignore"):
                moved: FloatArray = level + force * np.minimum(np.power(level, power), 1e200)
            return moved

        if power in (0, 1):
            own = np.maximum(top - force, 0) if power == 0 else top / (1 + force)
        else:
            own, step = top / 2, top / 4
            for _ in range(_BISECTIONS):
                own, step = own + np.where(pushed(own) < top, step, -step), step / 2

        def imbalance(level: float) -> float:  # Values that would change places tie at one level.
            return float((pushed(level) - top).clip(min=0).sum() - (rest - level).clip(min=0).sum())

        level = 0.0
        if rest.size and imbalance(0.0) < 0:
            level = brentq(imbalance, 0, rest[0], xtol=1e-15)
        return np.concatenate([np.maximum(own, level), np.minimum(rest, level)])
