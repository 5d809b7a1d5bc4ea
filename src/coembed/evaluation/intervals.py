"""95% intervals for means over users, which are taken as independent."""

import math

import numpy as np
from scipy.special import stdtrit

from coembed.core.arrays import FloatArray


def _margin(n: int) -> float:
    """Return what multiplies a deviation to give the half-width of the interval of a mean."""
    return float(stdtrit(n - 1, 0.975)) / math.sqrt(n)


def mean_interval(shares: FloatArray) -> list[float]:
    """Return Student's interval for the mean of values between 0 and 1."""
    if shares.size < 2:
        return [0.0, 1.0]
    mean, half = float(shares.mean()), _margin(shares.size) * float(shares.std(ddof=1))
    return [max(mean - half, 0.0), min(mean + half, 1.0)]


def differ(own: FloatArray, other: FloatArray) -> bool:
    """Say whether the means of paired values differ by more than chance."""
    gains = own - other
    return gains.size > 1 and bool(abs(gains.mean()) > _margin(gains.size) * gains.std(ddof=1))


def lift(own: FloatArray, other: FloatArray) -> float | None:
    """Return by what share the mean of `own` exceeds that of `other`, unless that is 0."""
    return float(own.mean() / other.mean() - 1) if other.any() else None


def lift_interval(own: FloatArray, other: FloatArray) -> list[float] | None:
    """Return Fieller's interval for the `lift` of paired values, if it has two ends.

    It holds each x for which `own` and ``(1 + x) * other`` do not `differ`.
    """
    if own.size < 2:
        return None
    means = np.array([own.mean(), other.mean()])
    (c, b), (_, a) = np.outer(means, means) - _margin(own.size) ** 2 * np.cov(own, other)
    if a <= 0:
        return None
    root = math.sqrt(max(b * b - a * c, 0.0))
    return [max(float(b - root) / float(a), 0.0) - 1, float(b + root) / float(a) - 1]
