"""Filling in new slices of the first mode, without a refit."""

import math
from dataclasses import replace

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.models.units import Units
from coembed.tasks.tensors.completion.fitted import FittedCompleter
from coembed.tasks.tensors.completion.row_model import table_of
from coembed.tasks.tensors.dataset.observations import Observations
from coembed.tasks.tensors.fitted import FittedTensor
from coembed.tasks.tensors.model import OVERLAPPED, check_values
from coembed.training.memory import check_memory


def filled(state: FittedCompleter, given: Observations) -> FloatArray:
    """Fit each new slice's bias and its row of the first factor, with all else held."""
    fit, shape = state.fit, state.fit.shape[1:]
    if given.shape[1:] != shape:
        raise InputError(
            f"X has slices of the shape {given.shape[1:]}, but TensorCompleter is expecting "
            f"{shape}. Give an array of slices, even for one."
        )
    check_values(given.values, fit.record.settings.loss)
    if state.series is not None and given.values.size < math.prod(given.shape):
        warn(
            "transform fills gaps by the low-rank part alone, without the time term. To use "
            "that too, `update` with the new readings and ask `complete`. To do without it, "
            "fit with time_modes=False.",
            DataWarning,
        )
    check_memory(
        8.0 * math.prod(shape) * (fit.rank + 3 * given.shape[0]), "Filling in", "Use `predict`."
    )
    places, values, units = given.places, given.values, fit.units
    if units is not None:
        if units.mode == 0:  # A new slice has a unit of its own too.
            if not values.size:
                raise InputError("X has no observed cell to take a unit from. Give some.")
            units = Units.of(0, places[0], values, given.shape[0])
        values = units.standardized(places[units.mode], values)
    basis, ridge = fit.estimate.first_mode_basis().astype(np.float64), _slice_ridge(fit)
    usual = fit.offsets.dense(first_mode=1).ravel()
    cells, order = np.ravel_multi_index(places[1:], shape), np.argsort(places[0], kind="stable")
    out = np.tile(usual, (given.shape[0], 1))
    ends = np.cumsum(np.bincount(places[0], minlength=given.shape[0]))[:-1]
    for row, own in zip(out, np.split(order, ends), strict=True):
        rest, design = values[own] - usual[cells[own]], basis[cells[own]]
        if fit.loss.linked:
            row += basis @ _linked_row(fit, design, values[own], ridge)
            continue
        bias = rest.sum() / (rest.size + fit.offsets.shrinkages[0])
        normal = design.T @ design + ridge * np.eye(basis.shape[1])
        row += bias + fit.gain * basis @ np.linalg.solve(normal, design.T @ (rest - bias))
    out = replace(fit, units=units).restored(out.reshape(given.shape))
    if state.row_model is not None:
        out = state.row_model.mixed(table_of(given), out)
        out = replace(fit, units=units).clipped(out, np.indices(out.shape, sparse=True))
    out[places] = given.values
    return out


def _slice_ridge(fit: FittedTensor) -> float:
    """Return the weight that the penalty puts on a new row of the first factor."""
    ridge, settings = fit.record.lam, fit.record.settings
    if settings.is_convex(len(fit.shape)):
        weights = settings.weights(fit.shape).values()
        weight = sum(weights) if settings.penalty in OVERLAPPED else min(weights)
        ridge *= weight / (settings.alpha or 1)
    return max(ridge, 1e-9)


def _linked_row(
    fit: FittedTensor, design: FloatArray, values: FloatArray, ridge: float
) -> FloatArray:
    """Fit a new row of the first factor under the loss itself."""
    from coembed.linalg.lbfgs import minimise

    loss = fit.loss.suited(np.append(values, 0), fit.offsets.mean, 0.0)

    def function(row: FloatArray) -> tuple[float, FloatArray]:
        value, slopes = loss.total([design @ row], values)
        with np.errstate(over="ignore", invalid="ignore"):  # A wild trial step is rejected.
            return value + ridge * float(row @ row) / 2, slopes @ design + ridge * row

    bends = loss.curvature * np.sum(design**2, axis=0) + ridge
    return minimise(function, np.zeros(design.shape[1]), bends, lambda gain: gain > 1e-10)
