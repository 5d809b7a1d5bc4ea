"""Predicting a whole cycle, such as tomorrow, as a weighted mean of the known ones.

The weights are those of ordinary kriging. The covariance of two cycles is a sum of simple ones (the
same weekday, both weekend or neither, nearness in time), whose sizes maximise the likelihood. Each
cycle also has a noise of its own, so a holiday counts little.
"""

import numpy as np

from coembed.core.arrays import FloatArray, IntArray

_WINDOW = 64  # The most cycles that one prediction draws on.
_ITERATIONS = 30
_LEVEL = 1e3  # The variance of a series' mean, which is as good as unknown.
_LENGTHS = 1.0, 3.0, 10.0, 40.0
_WEEK = 7


def _covariances(rows: IntArray, columns: IntArray) -> FloatArray:
    """Return the simple covariances, one above the other."""
    lags = np.abs(rows[:, None] - columns)
    same_day = lags % _WEEK == 0
    # The weekend may be any two days, since an array does not say on which day it starts.
    weekends = [
        ((rows[:, None] - day) % _WEEK < 2) == ((columns - day) % _WEEK < 2) for day in range(_WEEK)
    ]
    near = [np.exp(-lags / length) for length in _LENGTHS]
    trend = (1 + lags / 20) * np.exp(-lags / 20)
    return np.array([lags == 0, same_day, same_day * near[-1], *weekends, *near, trend], np.float64)


class Kriging:
    """`tensor` has the shape (series, cycles, slots), and the `known` cycles are in order."""

    def __init__(self, tensor: FloatArray, known: IntArray, near: float) -> None:
        self.known = np.sort(known[np.argsort(np.abs(known - near), kind="stable")[:_WINDOW]])
        self._values = tensor[:, self.known]
        centred = self._values - self._values.mean(axis=1, keepdims=True)
        centred /= np.sqrt(np.mean(centred**2, axis=(1, 2), keepdims=True)).clip(min=1e-150)
        gram = np.tensordot(centred, centred, ((0, 2), (0, 2))) / centred[:, 0].size
        parts = _covariances(self.known, self.known).reshape(-1, gram.size)
        self._sizes, own = np.full(len(parts), 1 / len(parts)), np.full(len(gram), 0.05)
        for _ in range(_ITERATIONS):  # Each raises the likelihood (Zhou and others, 2019).
            total = (self._sizes @ parts).reshape(gram.shape) + np.diag(own + 1e-6) + _LEVEL
            self._inverse = inverse = np.linalg.inv(total)
            used, self._fitted = inverse @ gram @ inverse, self._sizes
            self._sizes = self._sizes * _root(parts @ used.ravel(), parts @ inverse.ravel())
            own = own * _root(used.diagonal(), inverse.diagonal())

    def predicted(self, wanted: IntArray) -> FloatArray:
        """Return the `wanted` cycles. The first after the known ones goes on from their end."""
        between = np.tensordot(self._fitted, _covariances(wanted, self.known), 1) + _LEVEL
        weights = between @ self._inverse
        out = np.asarray((weights / weights.sum(axis=1, keepdims=True)) @ self._values)
        out[:, wanted == self.known[-1] + 1] += self._carried()[:, None]
        return out

    def residuals(self) -> FloatArray:
        """Return how far each known cycle lies from what the others predict of it."""
        centred = self._values - self._values.mean(axis=1, keepdims=True)
        return np.asarray((self._inverse / self._inverse.diagonal()[:, None]) @ centred)

    def _carried(self) -> FloatArray:
        """Carry the last slot's residual into the next cycle, as far as earlier ones carried."""
        residuals, pairs = self.residuals(), np.flatnonzero(np.diff(self.known) == 1)
        units = residuals / np.sqrt(np.mean(residuals**2, (1, 2), keepdims=True)).clip(min=1e-150)
        ends, starts = units[:, pairs, -1], units[:, pairs + 1]
        shares = np.tensordot(ends, starts) / (np.sum(ends**2) + 10)
        return np.outer(residuals[:, -1, -1], np.minimum.accumulate(shares.clip(0, 1)))


def _root(used: FloatArray, expected: FloatArray) -> FloatArray:
    return np.asarray(np.sqrt(used.clip(min=0) / expected.clip(min=1e-12)))


def predicted_cycles(tensor: FloatArray, known: IntArray, wanted: IntArray) -> FloatArray:
    """Return the `wanted` cycles, which are in order, each from the known ones around it."""
    groups = np.where(wanted > known[-1], -1, wanted // (_WINDOW // 2))
    return np.concatenate(
        [
            Kriging(tensor, known, float(own.mean())).predicted(own)
            for own in np.split(wanted, np.flatnonzero(np.diff(groups)) + 1)
        ],
        axis=1,
    )
