"""Limited-memory BFGS with a preconditioner, in the precision of its input."""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from coembed.core.arrays import FloatArray

Inverse = Callable[[FloatArray], FloatArray]

_MEMORY = 8
_MAX_BACKTRACKS = 12


def minimise(
    function: Callable[[FloatArray], tuple[float, FloatArray]],
    start: FloatArray,
    curvature: FloatArray | Inverse,
    keep_going: Callable[[float], bool],
    deadline: float = math.inf,
) -> FloatArray:
    """Descend on `function`, which returns a value and a gradient, from the vector `start`.

    `curvature` is a positive guess at the Hessian's diagonal, or else applies a guess at its
    inverse. `keep_going` hears the decrease of each iteration; the search also ends when no step
    helps, and with the iteration in which the monotonic time passes `deadline`.
    """
    if not callable(curvature):
        curvature = partial(np.multiply, (1 / curvature).astype(start.dtype, copy=False))
    point, (value, gradient) = start, function(start)
    history, noise = _History(curvature, gradient), 4 * float(np.finfo(start.dtype).eps)
    while True:
        direction = history.descent()
        slope, length = float(gradient @ direction), 1.0
        if not slope < 0:
            return point
        for _ in range(_MAX_BACKTRACKS):
            step = length * direction
            new_value, new_gradient = function(moved := point + step)
            # Near the optimum rounding hides the decrease, but the slope still shows it.
            level = new_value <= value + noise * abs(value)
            if new_value <= value + 1e-4 * length * slope or (
                level and float(new_gradient @ direction) <= -0.8 * slope
            ):
                break
            length *= shrink_factor(length * slope, new_value - value)
        else:
            return point
        if not keep_going(value - new_value) or time.monotonic() >= deadline:
            return moved
        point, value, gradient = moved, new_value, new_gradient
        history.advance(step, gradient)


def shrink_factor(promised: float, actual: float) -> float:
    """Shorten a failed step towards the least point of the parabola through what was seen.

    `promised` is the change that the slope predicted, and `actual` the change that was found.
    """
    if not np.isfinite(actual) or actual <= promised:
        return 0.1
    return min(max(-promised / (2 * (actual - promised)), 0.1), 0.5)


class _History:
    """The compact form of Byrd, Nocedal and Schnabel (1994), at the present gradient.

    It keeps steps s and, for each change y of the gradient, ``z = inverse(y)``. Being linear,
    the preconditioner is applied once an iteration, and the kept rows are read twice.
    """

    def __init__(self, inverse: Inverse, gradient: FloatArray) -> None:
        self._inverse, self._gradient, self._scaled = inverse, gradient, inverse(gradient)
        self._rows = np.empty((2 * _MEMORY, gradient.size), gradient.dtype)  # s, z, s, z...
        self._along = np.zeros(2 * _MEMORY)  # The rows times the gradient.
        self._count, self._scale = 0, 1.0
        # The inverse of R, whose entry (i, j) is s_i y_j if i is no later than j; and z_i y_j.
        self._unmix, self._overlaps = np.zeros((2, _MEMORY, _MEMORY))
        self._bends = np.zeros(_MEMORY)

    @property
    def _held(self) -> FloatArray:
        return self._rows[: 2 * self._count]

    def advance(self, step: FloatArray, gradient: FloatArray) -> None:
        change, scaled, before = gradient - self._gradient, self._inverse(gradient), self._along
        row, bend = self._count % _MEMORY, float(step @ change)  # The oldest pair leaves.
        if curved := bend > 1e-30:
            self._rows[2 * row] = step
            size = float(change @ np.subtract(scaled, self._scaled, out=self._rows[2 * row + 1]))
            self._count += 1
        self._gradient, self._scaled, self._along = gradient, scaled, np.zeros(2 * _MEMORY)
        self._along[: 2 * self._count] = self._held @ gradient
        if curved:
            with_change, unmix = self._along - before, self._unmix
            with_change[2 * row + 1] = size
            unmix[row] = unmix[:, row] = 0
            unmix[:, row] = unmix @ with_change[::2] / -bend
            self._overlaps[row] = self._overlaps[:, row] = with_change[1::2]
            unmix[row, row], self._bends[row] = 1 / bend, bend
            self._scale = bend / max(size, 1e-30)

    def descent(self) -> FloatArray:
        shares, weights = self._unmix @ self._along[::2], np.empty(2 * _MEMORY, self._rows.dtype)
        rest = self._scale * (self._along[1::2] - self._overlaps @ shares) - self._bends * shares
        weights[::2], weights[1::2] = rest @ self._unmix, self._scale * shares
        out: FloatArray = weights[: 2 * self._count] @ self._held
        out -= self._scale * self._scaled
        return out
