"""Intervals from the errors on held-out values (split conformal). They are empirical."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.codec import saved_as
from coembed.core.errors import InputError

_MOST_QUANTILES = 1000
_LEAST_IN_GROUP = 30


def check_level(level: Any) -> None:
    """Refuse a `level` that is no probability."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level={level!r} cannot be used. Give a share between 0 and 1, like 0.9.")


@saved_as("depths factors quantiles n_values")
@dataclass(frozen=True)
class Calibration:
    """Errors in units of a cell's spread, times a factor that grows with its depth in a gap."""

    depths: list[float]  # As logarithms.
    factors: list[float]
    quantiles: list[float]  # Evenly spaced, from the least error to the greatest.
    n_values: int

    @classmethod
    def of(cls, errors: FloatArray, depths: IntArray | None = None) -> Self:
        """Take held-out errors, each over its cell's spread."""
        from scipy.optimize import isotonic_regression

        logs = np.log2(np.ones(errors.size) if depths is None else depths.clip(min=1))
        sizes, groups = np.abs(errors), np.unique(logs.astype(int), return_inverse=True)[1]
        counts = np.bincount(groups)
        # Means would follow the few largest errors, and a small group leans on the whole.
        usual = float(np.quantile(sizes, 0.9))
        own = np.array([np.quantile(sizes[groups == k], 0.9) for k in range(counts.size)])
        own = (counts * own + _LEAST_IN_GROUP * usual) / (counts + _LEAST_IN_GROUP)
        factors = isotonic_regression(own, weights=counts).x.clip(min=1e-12)
        centres = np.bincount(groups, logs) / counts
        shares = np.linspace(0, 1, min(sizes.size, _MOST_QUANTILES + 1))
        quantiles = np.quantile(sizes / np.interp(logs, centres, factors), shares)
        return cls(centres.tolist(), factors.tolist(), quantiles.tolist(), sizes.size)

    def half_width(self, level: float, depths: IntArray | None = None) -> FloatArray:
        """Return half the width of intervals, in units of each cell's spread."""
        if (rank := math.ceil((self.n_values + 1) * level - 1e-9)) > self.n_values:
            raise InputError(
                f"level={level:g} needs more than the {self.n_values:,} held-out values that there "
                "are. Lower it, or fit on more data."
            )
        shares = np.linspace(0, 1, len(self.quantiles))
        size = np.interp((rank - 1) / max(self.n_values - 1, 1), shares, self.quantiles)
        logs = 0.0 if depths is None else np.log2(depths.clip(min=1))
        return np.asarray(size * np.interp(logs, self.depths, self.factors))
