"""The loss of measured values, for ADMM on a dense tensor."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.linalg.unfolding import Shape
from coembed.losses.elements.base import ElementLoss
from coembed.losses.elements.squared import SQUARED
from coembed.models.measurements import Measurement
from coembed.models.tensors import DenseTensor
from coembed.penalties.norms import SupportNorm
from coembed.solvers.certify import Bounds
from coembed.solvers.multilinear.admm import ConsensusProblem
from coembed.solvers.multilinear.base import ROUNDING, dual_value


@dataclass(frozen=True, eq=False)
class DenseProblem(ConsensusProblem):
    """F is the sum of ``loss(A(W), values)``.

    At ``lam = 0`` the overlapped trace norm is minimised subject to ``A(W) = values``, which
    needs the squared error.
    """

    measurement: Measurement
    values: FloatArray
    loss: ElementLoss

    @property
    def shape(self) -> Shape:
        return self.measurement.shape

    @cached_property
    def _pulled(self) -> FloatArray:
        return self.measurement.adjoint(self.values)

    def downhill(self, tensor: FloatArray) -> FloatArray:
        scores = self.measurement.apply(tensor)
        if self.loss is SQUARED:
            return self._pulled - self.measurement.adjoint(scores)
        return self.measurement.adjoint(-self.loss.derivative(scores, self.values))

    def first_beta(self, lam: float) -> float:
        # It is in the units of A'A, and smaller where the threshold is low.
        lam_max, curvature = self.lam_max(0) or 1.0, float(self.measurement.diagonal.mean()) or 1.0
        return (
            self.loss.curvature * curvature * (min(4 * lam / lam_max, 1.0) if lam else 4 / lam_max)
        )

    def nearest(self, pull: FloatArray, stiffness: float, start: FloatArray) -> FloatArray:
        measurement, loss, bound = self.measurement, self.loss, self.loss.curvature
        if loss is SQUARED:
            return measurement.solve_shifted(self._pulled + pull, stiffness, start)
        if measurement.are_cells and measurement.diagonal.max() <= 1:  # Each cell is on its own.
            scores = measurement.apply(centre := pull / stiffness)
            return centre + measurement.adjoint(
                loss.prox(scores, self.values, 1 / stiffness) - scores
            )
        # Minimise the quadratic that touches the loss at `start` and lies above it elsewhere.
        scores = measurement.apply(start)
        aims = scores - loss.derivative(scores, self.values) / bound
        return measurement.solve_shifted(
            measurement.adjoint(aims) + pull / bound, stiffness / bound, start
        )

    def feasible(self, tensor: FloatArray) -> FloatArray:
        measurement = self.measurement
        return tensor + measurement.pseudo_inverse(self.values - measurement.apply(tensor))

    def bracket(self, lam: float, at: DenseTensor, exact: bool) -> Bounds:
        size, values = self.size_of(at, exact), self.values
        loss, slopes = self.loss.total([at.measure(self.measurement)], values)
        if not lam:
            duals = self.measurement.pseudo_inverse(reduce(np.add, at.multipliers), transposed=True)
            dual_norm = max(self.dual_norms(self.shares(at, self.measurement.adjoint(duals))))
            lower = float(duals @ values) * (1 - ROUNDING) / max(dual_norm, 1e-300)
            violation = float(np.linalg.norm(slopes) / (np.linalg.norm(values) or 1.0))
            return Bounds(size, min(max(lower, 0.0), size), "exact", violation)
        gradient = self.measurement.adjoint(duals := -slopes)
        shares = self.shares(at, gradient)
        if isinstance(self.penalty, SupportNorm):
            lower = dual_value(self.loss, values, duals, max(self.dual_norms(shares)) / lam)
        else:
            cost = sum(self.penalty.conjugate(own, lam * w) for own, w in self.spectra(shares))
            if self.loss is SQUARED:
                lower = float(duals @ values) * (1 - ROUNDING) - (loss + cost) * (1 + ROUNDING)
            else:  # The cost is that of these very duals, so they must not be scaled.
                lower = dual_value(self.loss, values, duals, 1.0) - cost * (1 + ROUNDING)
        value = loss + lam * size
        return Bounds(value, min(max(lower, 0.0), value), "exact", 0.0)
