"""How well numbers are predicted."""

import math

import numpy as np

from coembed.core.arrays import FloatArray


def measure_values(truth: FloatArray, predicted: FloatArray) -> dict[str, float]:
    """Return rmse, mae and r2. Of a constant `truth`, r2 is 1 if it is met exactly, and else 0."""
    errors, variance = predicted - truth, float(truth.var())
    squared = float(np.mean(errors**2))
    explained = 1 - squared / variance if variance else float(not squared)
    return {"rmse": math.sqrt(squared), "mae": float(np.abs(errors).mean()), "r2": explained}
