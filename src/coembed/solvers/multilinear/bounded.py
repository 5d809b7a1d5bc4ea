"""ADMM on a dense tensor whose every cell must stay at or above a floor."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.losses.elements.squared import SQUARED
from coembed.models.tensors import DenseTensor
from coembed.solvers.certify import Bounds
from coembed.solvers.multilinear.base import ROUNDING, dual_value
from coembed.solvers.multilinear.dense import DenseProblem

_PROJECTED_STEPS = 4
_AT_FLOOR = (1e-9, 1e-4, np.inf)


@dataclass(frozen=True, eq=False)
class BoundedProblem(DenseProblem):
    """A `DenseProblem` of cells under a norm, subject to ``W >= floor``.

    With multipliers m >= 0 of that constraint, the unfoldings share ``A'(duals) + m``, and the
    lower bound gains ``<m, floor>``.
    """

    floor: FloatArray

    @cached_property
    def _is_separable(self) -> bool:
        own = self.measurement
        return own.are_cells and (self.loss is SQUARED or own.diagonal.max() <= 1)

    def nearest(self, pull: FloatArray, stiffness: float, start: FloatArray) -> FloatArray:
        if self._is_separable:
            return np.maximum(super().nearest(pull, stiffness, start), self.floor)
        # Twice the diagonal lies above A'A, for cells and for differences of neighbours.
        bends = 2 * self.loss.curvature * self.measurement.diagonal + stiffness
        for _ in range(_PROJECTED_STEPS):
            downhill = self.downhill(start) + pull - stiffness * start
            start = np.maximum(start + downhill / bends, self.floor)
        return start

    def settled(self, at: DenseTensor, multipliers: list[FloatArray]) -> DenseTensor:
        """Lift the first part until the sum is feasible, and keep what the bound needs."""
        lifted = at.parts[0] + np.maximum(self.floor - at.dense(), 0)
        kept = multipliers[:1] if self.latent else multipliers
        return DenseTensor([lifted, *at.parts[1:]], kept, at.ranks)

    def bracket(self, lam: float, at: DenseTensor, exact: bool) -> Bounds:
        loss, slopes = self.loss.total([at.measure(self.measurement)], self.values)
        value, slack = loss + lam * self.size_of(at, exact), at.dense() - self.floor
        gradient, lower = self.measurement.adjoint(-slopes), 0.0
        wanted = np.maximum(reduce(np.add, at.multipliers) - gradient, 0)
        # Any multipliers give a true bound, but those of cells off the floor only loosen it.
        for near in _AT_FLOOR[: 3 if self.latent else 1]:
            pushes = wanted * (slack <= near)
            shares = self.shares(at, gradient + pushes)
            shrink = 1 / max(max(self.dual_norms(shares)) / lam, 1.0)
            gains = shrink * pushes * self.floor
            own = dual_value(self.loss, self.values, -shrink * slopes, 1.0, as_given=True)
            lower = max(lower, own + float(gains.sum() - ROUNDING * np.abs(gains).sum()))
        size = max(float(np.abs(self.floor).max()), float(np.abs(self.values).max()), 1e-300)
        return Bounds(value, min(lower, value), "exact", max(-float(slack.min()), 0.0) / size)
