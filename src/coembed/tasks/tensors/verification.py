"""Recomputing what a tensor model's answers depend on, besides the tensor that is certified."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.certificate import Certificate, Verification
from coembed.models.measurements import Measurement, Probes
from coembed.tasks.tensors.fitted import FittedTensor, standardized, units_of
from coembed.tasks.tensors.values import Values
from coembed.training.record import first_difference, unless_altered

Rows = tuple[Measurement, FloatArray]


def verified(
    fit: FittedTensor,
    given: Rows,
    kept: Rows | None,
    clip: bool,
    others: Mapping[str, Certificate] | None = None,
) -> Verification:
    """Recompute the certificate and all around it. `kept` is the model's own copy of the data."""
    if not (result := fit.verify(*given, others or {})):
        return result
    if kept is not None and not _same_rows(fit, given, kept):
        return unless_altered(result, "stored values")
    # The model's copy has the order of training, so sums are rounded as they were then.
    return unless_altered(result, _altered_part(fit, *(kept or given), clip))


def _same_rows(fit: FittedTensor, *sides: Rows) -> bool:
    """Compare rows in any order, by a random number that each one's parts add up to."""
    sums = []
    for measurement, values in sides:
        random = np.random.default_rng(0)
        total = standardized(measurement, values, fit.units) / fit.scale
        if isinstance(measurement, Probes):
            for probe, size in zip(measurement.modes, measurement.shape, strict=True):
                weights = random.normal(size=size)
                total = total + (weights[probe] if probe.ndim == 1 else probe @ weights)
        else:
            total = total + measurement.apply(random.normal(size=measurement.shape))
        sums.append(np.sort(total))
    return first_difference({"rows": (sums[0], sums[1])}) is None


def _altered_part(
    fit: FittedTensor, measurement: Measurement, values: FloatArray, clip: bool
) -> str | None:
    units, stored = units_of(measurement, values, fit.scaled_mode), fit.offsets
    if units is not None and fit.units is not None:
        own, anew = (each.to_arrays()["slices"] for each in (fit.units, units))
        if not np.all(np.abs(own - anew) <= 1e-9 * np.abs(anew).max(axis=0)):
            return "units"
    as_given = fit.scale == 1 and not stored.mean and not any(map(np.any, stored.effects))
    data = Values.of(
        measurement, standardized(measurement, values, units), not as_given, fit.loss, units
    )
    offsets, size = data.offsets(fit.record.settings), float(np.abs(values).max())
    if as_given:  # Standardized values may happen to need no offsets, which then cost nothing.
        stored = replace(stored, shrinkages=offsets.shrinkages)
    limits = [values.min(), values.max()] if clip or fit.limits else []
    # Each comes with a number of its usual size, beside which rounding is judged.
    parts = {
        "means": ([fit.mean, size], [values.mean(), size]),
        "scales": ([fit.scale], [data.scale]),
        # Only validation chooses another gain, and what it chose cannot be recomputed.
        "gains": ([fit.gain], [max(fit.gain, 1.0) if fit.record.trials else 1.0]),
        "limits": (fit.limits or [], limits),
        "offsets": tuple(
            np.hstack([each.mean, *each.effects, 1e3 * data.scale]) for each in (stored, offsets)
        ),
        "shrinkages of biases": tuple(
            np.append(1 / (1 + np.abs(each.shrinkages)), 1e3) for each in (stored, offsets)
        ),
    }
    return first_difference({name: (np.array(a), np.array(b)) for name, (a, b) in parts.items()})
