"""Measured values as a tensor is fitted to them: without their offsets, and over their scale."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.losses.elements.base import ElementLoss
from coembed.models.measurements import Measurement, Probes
from coembed.models.offsets import Offsets
from coembed.models.tensors import Estimate
from coembed.models.units import Units
from coembed.tasks.tensors.model import TensorSettings

if TYPE_CHECKING:
    from coembed.solvers.problem import Problem

_NORMAL_DECILES = 2.563  # From the first to the ninth, in standard deviations.
_WINSORIZED_AT = 4.0


@dataclass(frozen=True, eq=False)
class Values:
    """Measured values, in the deviations of their slices if those have `units`."""

    measurement: Measurement
    values: FloatArray
    scale: float
    centred: bool
    loss: ElementLoss
    units: Units | None

    @classmethod
    def of(
        cls,
        measurement: Measurement,
        values: FloatArray,
        standardize: bool,
        loss: ElementLoss,
        units: Units | None,
    ) -> "Values":
        """Take the values' own spread as the scale; with no `standardize` or with a link, 1."""
        usual = winsorized(values) if loss.robust else values
        spread = usual.std() if isinstance(measurement, Probes) else np.sqrt(np.mean(usual**2))
        scale = (float(spread) if standardize and not loss.linked else 0.0) or 1.0
        return cls(measurement, values, scale, standardize, loss, units)

    def take(self, rows: IntArray) -> "Values":
        return replace(self, measurement=self.measurement.take(rows), values=self.values[rows])

    def offsets(self, settings: TensorSettings) -> Offsets:
        probes = self.measurement
        if not (self.centred and isinstance(probes, Probes)):
            return Offsets.none(probes)
        if self.loss.linked:
            return replace(Offsets.none(probes), mean=float(self.loss.link(self.values.mean())))
        # Along a smooth mode the tensor carries the levels, so that gaps are bridged.
        biased = [m for m in probes.indexed if settings.biases and m not in settings.smooth_modes]
        return Offsets.of(
            probes, winsorized(self.values) if self.loss.robust else self.values, biased
        )

    def left_by(self, offsets: Offsets) -> FloatArray:
        if self.loss.linked:
            return self.values
        return (self.values - offsets.at(self.measurement)) / self.scale

    def guess(self, estimate: Estimate, offsets: Offsets) -> FloatArray:
        """Return what `estimate` predicts of `left_by`."""
        scores = estimate.measure(self.measurement).astype(np.float64)
        return self.loss.mean(scores + offsets.mean) if self.loss.linked else scores

    def problem(self, offsets: Offsets, settings: TensorSettings) -> "Problem[Estimate]":
        from coembed.tasks.tensors.objective import problem_of  # Answering loads no solver.

        floor = self._floor(offsets) if settings.nonnegative else None
        return problem_of(self.measurement, self.left_by(offsets), settings, offsets.mean, floor)

    def _floor(self, offsets: Offsets) -> FloatArray:
        """Return the tensor that predicts 0 in every cell."""
        zero: FloatArray = np.zeros(self.measurement.shape)
        if (units := self.units) is not None:
            zero = units.standardized(units.along(zero.ndim), zero)
        return (zero - offsets.dense()) / self.scale


def winsorized(values: FloatArray) -> FloatArray:
    """Pull in the values that lie far outside the others, so that a mean or a spread resists."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    reach = _WINSORIZED_AT * (high - low) / _NORMAL_DECILES
    return values.clip(middle - reach, middle + reach) if reach else values
