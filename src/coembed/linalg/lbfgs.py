"""Limited-memory BFGS with a diagonal preconditioner, in the precision of its input."""

from collections import deque
from collections.abc import Callable

import numpy as np

from coembed.core.arrays import FloatArray

_MEMORY = 8
_MAX_BACKTRACKS = 12


def minimise(
    function: Callable[[FloatArray], tuple[float, FloatArray]],
    start: FloatArray,
    curvature: FloatArray,
    keep_going: Callable[[float], bool],
) -> FloatArray:
    """Descend on `function`, which returns a value and a gradient, from the vector `start`.

    `curvature` is a positive guess at the Hessian's diagonal. `keep_going` hears the decrease of
    each iteration; the search also ends when no step helps.
    """
    point, inverse = start, 1 / curvature
    value, gradient = function(point)
    noise = 4 * float(np.finfo(start.dtype).eps)
    history: deque[tuple[FloatArray, FloatArray, float]] = deque(maxlen=_MEMORY)
    while True:
        direction = -_apply_inverse_hessian(gradient, history, inverse)
        slope, length = float(gradient @ direction), 1.0
        if not slope < 0:
            return point
        for _ in range(_MAX_BACKTRACKS):
            step = length * direction
            new_value, new_gradient = function(point + step)
            # Near the optimum rounding hides the decrease, but the slope still shows it.
            level = new_value <= value + noise * abs(value)
            if new_value <= value + 1e-4 * length * slope or (
                level and float(new_gradient @ direction) <= -0.8 * slope
            ):
                break
            length *= shrink_factor(length * slope, new_value - value)
        else:
            return point
        change = new_gradient - gradient
        if (bend := float(step @ change)) > 1e-30:
            history.append((step, change, bend))
        decrease = value - new_value
        point, value, gradient = point + step, new_value, new_gradient
        if not keep_going(decrease):
            return point


def shrink_factor(promised: float, actual: float) -> float:
    """Shorten a failed step towards the least point of the parabola through what was seen.

    `promised` is the change that the slope predicted, and `actual` the change that was found.
    """
    if not np.isfinite(actual) or actual <= promised:
        return 0.1
    return min(max(-promised / (2 * (actual - promised)), 0.1), 0.5)


def _apply_inverse_hessian(
    gradient: FloatArray, history: deque[tuple[FloatArray, FloatArray, float]], inverse: FloatArray
) -> FloatArray:
    """Run the two-loop recursion."""
    out = gradient.copy()
    shares = []
    for step, change, bend in reversed(history):
        shares.append(float(step @ out) / bend)
        out -= shares[-1] * change
    out *= inverse
    if history:
        _, change, bend = history[-1]
        out *= bend / max(float(change @ (inverse * change)), 1e-30)
    for (step, change, bend), share in zip(history, reversed(shares), strict=True):
        out += (share - float(change @ out) / bend) * step
    return out
