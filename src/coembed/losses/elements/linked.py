"""Losses whose score is the logarithm of a rate, or the log-odds of a yes.

Each is half the deviance, so that it is 0 at a perfect fit and a relative gap means something.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.losses.elements.base import ElementLoss

_LEAST_MEAN = 1e-6
_NEWTON_STEPS = 100
_MOST_LOG = 40.0  # Far above any count. The rate goes on straight, so no trial step overflows.


@dataclass(frozen=True)
class Poisson(ElementLoss):
    """``rate - value - value * log(rate / value)``, with ``rate = exp(offset + score)``."""

    offset: float = 0.0
    curvature: float = 1.0  # The second derivative is the rate, so this holds up to such a rate.
    linked = True
    allowed = (0.0, 1e15)

    def suited(self, values: FloatArray, offset: float, delta: float) -> Self:
        return replace(self, offset=offset, curvature=max(float(values.max()), 1.0))

    def link(self, means: FloatArray) -> FloatArray:
        return np.log(np.maximum(means, _LEAST_MEAN))

    def mean(self, scores: FloatArray) -> FloatArray:
        return np.asarray(np.exp(np.minimum(scores + self.offset, _MOST_LOG)))

    def value(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        logs = scores + self.offset
        beyond, rates = (logs - _MOST_LOG).clip(min=0), self.mean(scores)
        # Near a large count the plain formula cancels, to an error far above the loss.
        ratios = logs - beyond - np.log(np.where(values > 0, values, 1))
        near = values * (np.expm1(ratios.clip(max=1)) - ratios)
        own = np.where((values > 0) & (ratios < 1), near, rates - values * (1 + ratios))
        return np.asarray(own + (rates - values) * beyond)

    def derivative(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        return self.mean(scores) - values

    def weights(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        return self.mean(scores)

    def prox(self, scores: FloatArray, values: FloatArray, step: float) -> FloatArray:
        from scipy.special import wrightomega  # It is slow to import, and answering needs none.

        aims = scores + step * values
        return np.asarray(aims - wrightomega(aims + self.offset + np.log(step)))

    def conjugate(self, slopes: FloatArray, values: FloatArray) -> FloatArray:
        rates, near = slopes + values, np.abs(slopes) < values / 2
        counts = np.where(near, values, 1)
        own = rates * np.log1p(slopes * near / counts) + slopes * np.log(counts)
        far = _times_log(rates) - _times_log(values)
        found: FloatArray = np.where(near, own, far) - slopes * (1 + self.offset)
        return found


@dataclass(frozen=True)
class Logistic(ElementLoss):
    """The relative entropy of a share `value` to ``sigmoid(offset + score)``."""

    offset: float = 0.0
    curvature = 0.25
    linked = True
    allowed = (0.0, 1.0)

    def suited(self, values: FloatArray, offset: float, delta: float) -> Self:
        return replace(self, offset=offset)

    def link(self, means: FloatArray) -> FloatArray:
        return -np.log(1 / np.clip(means, _LEAST_MEAN, 1 - _LEAST_MEAN) - 1)

    def mean(self, scores: FloatArray) -> FloatArray:
        return np.asarray(np.exp(-np.logaddexp(0, -scores - self.offset)))

    def value(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        odds = scores + self.offset
        return np.asarray(np.logaddexp(0, odds) - values * odds + _negative_entropy(values))

    def derivative(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        return self.mean(scores) - values

    def weights(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        shares = self.mean(scores)
        return shares * (1 - shares)

    def prox(self, scores: FloatArray, values: FloatArray, step: float) -> FloatArray:
        # The equation is convex left of even odds and concave right of them, so Newton's method
        # from there never overshoots.
        point: FloatArray = np.full_like(scores, -self.offset)
        for _ in range(_NEWTON_STEPS):
            shares = self.mean(point)
            move = (point - scores + step * (shares - values)) / (1 + step * shares * (1 - shares))
            point = point - move
            if np.abs(move).max(initial=0) < 1e-9:
                break
        return point

    def conjugate(self, slopes: FloatArray, values: FloatArray) -> FloatArray:
        shares = slopes + values
        return _negative_entropy(shares) - _negative_entropy(values) - slopes * self.offset


def _times_log(values: FloatArray) -> FloatArray:
    """Return ``x log x``, which is 0 at 0 and infinite below."""
    return np.where(values < 0, np.inf, values * np.log(np.where(values > 0, values, 1)))


def _negative_entropy(shares: FloatArray) -> FloatArray:
    return _times_log(shares) + _times_log(1 - shares)
