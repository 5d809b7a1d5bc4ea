"""The duality gap that the tensor solvers share."""

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.losses.elements.base import ElementLoss
from coembed.losses.elements.squared import SQUARED

ROUNDING = 1e-13  # Relative to the terms that a bound is the difference of.


def dual_value(
    loss: ElementLoss,
    values: FloatArray,
    duals: FloatArray,
    dual_norm: float,
    as_given: bool = False,
) -> float:
    """Bound the optimum, given a bound on the `dual_norm` of ``A'(duals) / lam``.

    `duals` are minus the loss's derivatives. Those lie in the conjugate's domain, and so does 0
    because the loss is bounded below. So shrinking them is safe, where stretching may not be.
    With `as_given`, the value of these very duals is returned, even if it is negative.
    """
    if as_given or loss is not SQUARED:
        slopes = duals / -max(dual_norm, 1.0)
        costs = loss.conjugate(slopes, values)
        lower = -float(costs.sum() + ROUNDING * (np.abs(costs) + np.abs(slopes * values)).sum())
        least = -np.inf if as_given else 0.0
        return lower if lower > least else least  # NaN proves nothing, too.
    along, size = float(duals @ values), float(duals @ duals)
    if along <= 0:
        return 0.0
    length = along / max(size, along * dual_norm)  # The best multiple that is feasible.
    return length * (along - length * size / 2) * (1 - ROUNDING)
