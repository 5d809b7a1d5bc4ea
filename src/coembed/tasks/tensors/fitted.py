"""A fitted tensor with its offsets and scaling, and its members in the model file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, IntArray
from coembed.core.certificate import Certificate, Verification
from coembed.core.codec import to_plain
from coembed.losses.elements.base import ElementLoss
from coembed.models.measurements import Measurement, Probes
from coembed.models.offsets import Offsets
from coembed.models.tensors import Estimate
from coembed.models.units import Units
from coembed.storage.packing import inside, nested
from coembed.tables.ids import IdMap
from coembed.tasks.tensors.model import TensorSettings, estimate_from, loss_named
from coembed.tasks.tensors.values import Values
from coembed.training.record import FitRecord

_KEYS = "scale", "gain", "limits", "mean", "n_values", "held_out"


@dataclass(frozen=True, eq=False)
class FittedTensor:
    """A prediction is ``offsets + scale * gain * A(estimate)``, held within any `limits`.

    With `units`, that sum is in the deviations of its slice, which has limits of its own. With a
    linked loss, it is the logarithm or the log-odds of the prediction.
    """

    shape: tuple[int, ...]
    estimate: Estimate
    offsets: Offsets
    scale: float
    gain: float
    limits: list[float] | None
    mean: float  # Of the training values.
    n_values: int
    held_out: list[str]  # The modes that validation hid whole.
    record: FitRecord[TensorSettings]
    units: Units | None = None

    @property
    def rank(self) -> int:
        return max(self.estimate.ranks)

    @property
    def unit(self) -> float:
        """What 1 in the estimate adds to a prediction."""
        return self.scale * self.gain

    @property
    def loss(self) -> ElementLoss:
        return loss_named(self.record.settings.loss)

    @property
    def scaled_mode(self) -> int | None:
        return None if self.units is None else self.units.mode

    @property
    def guarantee(self) -> str:
        """Say in words what the certificate covers."""
        settings, certificate = self.record.settings, self.record.certificate
        if not settings.is_convex(len(self.shape)):
            bound = "has no lower bound" if certificate.gap is None else "its gap need not close"
            words = f"Not certified: {settings.penalty!r} is not convex here, and {bound}."
        elif certificate.status == "optimal":
            words = "Certified: the fit is within tol of the global optimum."
        else:
            words = "Bounded: the problem is convex, but the gap is above tol."
        if len(certificate.parts) > 1:
            words += " That is for each part." * settings.is_convex(len(self.shape))
            words += " The time term's variances, the mix and forecasts are only estimated."
        if self.gain != 1:
            words += f" Predictions are then rescaled by {self.gain:g}, outside any certificate."
        return words

    def sizes(self) -> dict[str, Any]:
        sizes = {"shape": list(self.shape), "n_values": self.n_values, "rescaled_by": self.gain}
        more = {"held_out_whole": self.held_out, "guarantee": self.guarantee}
        return {"ranks": list(self.estimate.ranks), **sizes, **more}

    def restored(self, values: FloatArray, index: IntArray | None = None) -> FloatArray:
        """Return sums in the units and limits of the data: a whole tensor, or by slice `index`."""
        if (units := self.units) is not None:
            index = units.along(values.ndim) if index is None else index
            return self.in_range(units.restored(index, values, clip=self.limits is not None))
        values = self.in_range(self.loss.mean(values))
        return values if self.limits is None else values.clip(self.limits[0], self.limits[1])

    def dense(self) -> FloatArray:
        """Predict every cell."""
        return self.restored(self.offsets.dense() + self.unit * self.estimate.dense().astype(float))

    def clipped(self, values: FloatArray, places: Sequence[IntArray]) -> FloatArray:
        """Hold the values of cells within any `limits`."""
        if self.limits is None:
            return values
        if (units := self.units) is None:
            return values.clip(self.limits[0], self.limits[1])
        return values.clip(units.lows[places[units.mode]], units.highs[places[units.mode]])

    def spreads(self, places: Sequence[IntArray], predictions: FloatArray) -> FloatArray:
        """Return what the errors at cells should be in proportion to."""
        if (units := self.units) is not None:
            return np.ones_like(predictions) * units.spreads[places[units.mode]]
        return np.sqrt(self.loss.weights(self.loss.link(predictions), predictions))

    def in_range(self, values: FloatArray) -> FloatArray:
        """Hold values within what the loss and `nonnegative` allow."""
        low, high = (0.0, np.inf) if self.record.settings.nonnegative else self.loss.allowed
        return values if low == -np.inf else values.clip(low, high)

    def in_units(self, array: FloatArray) -> FloatArray:
        """Return the estimate, or any tensor of its shape, as what it adds to predictions."""
        out = np.multiply(array, self.unit, dtype=np.float64)
        return out if self.units is None else out * self.units.spreads[self.units.along(out.ndim)]

    def factors_in_units(self, factors: list[FloatArray]) -> list[FloatArray]:
        """Multiply each row of the factor of the mode with `units` by its slice's deviation."""
        if (units := self.units) is None:
            return factors
        scaled = (factors[units.mode].T * units.spreads[:-1]).T
        return [scaled if mode == units.mode else own for mode, own in enumerate(factors)]

    def predict(self, measurement: Measurement) -> FloatArray:
        """Predict each measurement. With an index of -1, it gets the offsets alone."""
        out, known = self.offsets.at(measurement), measurement.known()
        if known.any():
            part = measurement if known.all() else measurement.take(np.flatnonzero(known))
            out[known] += self.unit * self.estimate.measure(part).astype(np.float64)
        mode = self.scaled_mode
        return self.restored(out, None if mode is None else slices_of(measurement, mode))

    def baseline(self, measurement: Measurement) -> FloatArray:
        """Predict the training mean: with `units`, that of each measurement's slice."""
        if self.units is None:
            return np.full(measurement.size, self.mean)
        return self.units.centres[slices_of(measurement, self.units.mode)]

    def standardized(self, measurement: Measurement, values: FloatArray) -> Values:
        """Return values as this tensor's problem takes them."""
        own = standardized(measurement, values, self.units)
        centred = self.scale != 1 or bool(self.offsets.mean)
        return Values(measurement, own, self.scale, centred, self.loss, self.units)

    def verify(
        self, measurement: Measurement, values: FloatArray, others: Mapping[str, Certificate]
    ) -> Verification:
        """Recompute the certificate from the training values. `others` are of further parts."""
        record = self.record
        if not self.could_be_training(measurement):
            reason = (
                "This is not the training data: it has other indices, or another number of "
                "values. Give any mask as in training."
            )
            return Verification(False, record.certificate, None, reason)
        problem = self.standardized(measurement, values).problem(self.offsets, record.settings)
        return record.verify(problem, self.estimate, others)

    def could_be_training(self, measurement: Measurement) -> bool:
        return bool(measurement.known().all()) and measurement.size == self.n_values

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        header = {key: getattr(self, key) for key in ("shape", *_KEYS)}
        header["outcome"] = to_plain(self.record)
        arrays = nested("tensor", self.estimate.to_arrays())
        arrays |= {} if self.units is None else nested("units", self.units.to_arrays())
        return header, arrays | nested("offsets", self.offsets.to_arrays())

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        record = FitRecord.from_file(header["outcome"], TensorSettings)
        shape = tuple(header["shape"])
        estimate = estimate_from(inside("tensor", arrays), record.settings, shape)
        offsets = Offsets.from_arrays(inside("offsets", arrays))
        if tuple(effect.size for effect in offsets.effects) not in ((), shape):
            raise ValueError("The offsets do not fit the shape.")
        units = Units.from_arrays(own, shape) if (own := inside("units", arrays)) else None
        numbers = {key: header[key] for key in _KEYS}
        return cls(shape, estimate, offsets, **numbers, record=record, units=units)


def slices_of(measurement: Measurement, mode: int) -> IntArray:
    """Return each measurement's index in an indexed mode."""
    return cast(Probes, measurement).modes[mode]


def units_of(measurement: Measurement, values: FloatArray, mode: int | None) -> Units | None:
    """Measure the slices of `mode`, if one is given."""
    if mode is None:
        return None
    return Units.of(mode, slices_of(measurement, mode), values, measurement.shape[mode])


def standardized(measurement: Measurement, values: FloatArray, units: Units | None) -> FloatArray:
    """Return the values in the deviations of their slices, if those have `units`."""
    if units is None:
        return values
    return units.standardized(slices_of(measurement, units.mode), values)


@dataclass(frozen=True, eq=False)
class TensorState:
    """A fit, with the name of each mode and the levels of those that are indices."""

    fit: FittedTensor
    names: list[str]
    levels: dict[int, IdMap]
    backend: str

    @property
    def record(self) -> FitRecord[TensorSettings]:
        return self.fit.record

    @property
    def rank(self) -> int:
        return self.fit.rank

    @property
    def guarantee(self) -> str:
        return self.fit.guarantee

    @property
    def mixed_with(self) -> str | None:
        """What shares in the predictions, besides the low-rank part."""
        return None

    @property
    def path_columns(self) -> tuple[str, ...]:
        return "penalty", "biases", "smoothness", "alpha", "delta"

    def sizes(self) -> dict[str, Any]:
        sizes = {"modes": self.names, **self.fit.sizes()}
        return sizes | ({} if self.scaled_mode is None else {"own_units": self.scaled_mode})

    @property
    def scaled_mode(self) -> str | None:
        return None if self.fit.units is None else self.names[self.fit.units.mode]

    def to_file(self) -> tuple[dict[str, Any], dict[str, Any]]:
        raise NotImplementedError

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: dict[str, Any]) -> Any:
        raise NotImplementedError
