"""Measured values as the driver fits them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, IntArray, rounded
from coembed.core.certificate import ProgressCallback
from coembed.core.errors import InputError
from coembed.models.measurements import Measurement
from coembed.models.offsets import Offsets
from coembed.models.tensors import Estimate
from coembed.models.units import Units
from coembed.solvers.options import Options
from coembed.solvers.problem import Problem, Solution
from coembed.tasks.tensors.fitted import FittedTensor, standardized, units_of
from coembed.tasks.tensors.model import (
    TensorSettings,
    check_values,
    estimate_from,
    loss_named,
    modes_named,
)
from coembed.tasks.tensors.objective import default_rank
from coembed.tasks.tensors.search_space import TensorFits, TensorSpace
from coembed.tasks.tensors.settings import candidate_settings, scaled_mode
from coembed.tasks.tensors.validation import fold_rows, hidden_modes
from coembed.tasks.tensors.values import Values
from coembed.training.parameters import Arguments
from coembed.training.record import FitRecord
from coembed.training.task import Task, advise, warn_of_stop


class TensorTask(Task[TensorSettings, Estimate, FittedTensor]):
    """Values that are measured from one tensor. `names` has one for each mode.

    `folds` are the rows to hold out, in place of those that `validation` asks for.
    """

    unit = "values"

    def __init__(
        self,
        measurement: Measurement,
        values: FloatArray,
        names: Sequence[str],
        arguments: Arguments,
        previous: FittedTensor | None,
        folds: list[IntArray] | None = None,
    ) -> None:
        super().__init__(arguments, previous)
        check_values(values, arguments.loss)
        self.measurement, self.values, self.names = measurement, values, names
        self._gain, self._held_out = 1.0, list[str]()  # As validation chose them.
        self._offsets: Offsets
        self._folds, self.trial_fits = folds, list[Estimate]()  # The winner's, on each fold.

    @cached_property
    def _units(self) -> Units | None:
        given = self.measurement, self.values
        return units_of(*given, scaled_mode(*given, self.arguments, self.names))

    @cached_property
    def _data(self) -> Values:
        values = standardized(self.measurement, self.values, self._units)
        how = bool(self.arguments.standardize), loss_named(self.arguments.loss), self._units
        return Values.of(self.measurement, values, *how)

    def _candidates(self, options: Options) -> list[TensorSettings]:
        data, found = self._data, candidate_settings(self.measurement, self.arguments, self.names)
        return [_with_radius(each, data, options) for each in found]

    @property
    def fingerprint(self) -> tuple[Any, ...]:
        return self.measurement, self.values

    def settings(self, options: Options) -> TensorSettings:
        return self._candidates(options)[0]

    def keep_choices(self, previous: FittedTensor) -> None:
        own = previous.record.settings
        self.arguments = replace(
            self.arguments,
            penalty=own.penalty,
            biases=own.biases,
            smoothness=own.smoothness,
            delta=own.delta or "auto",
            mode_weights=own.mode_weights,
            scale=previous.scaled_mode,
            # An alpha that no search chose is estimated from the values, as a fresh fit would do.
            alpha=own.alpha if previous.record.trials else self.arguments.alpha,
        )
        self._gain, self._held_out = previous.gain, previous.held_out

    def folds(self, seed: int) -> list[IntArray] | None:
        """Return the rows that each fold holds out, unless there are too few."""
        if self._folds is not None:
            return self._folds
        smooth = tuple(modes_named(self.arguments.smooth_modes, self.names, "smooth_modes"))
        hidden = hidden_modes(self.measurement, self.arguments.validation, self.names, smooth)
        self._held_out = [self.names[mode] for mode in hidden]
        return fold_rows(self.measurement, hidden, seed)

    def search_space(self, options: Options) -> TensorSpace | None:
        arguments, measurement, starts = self.arguments, self.measurement, self._candidates(options)
        if (folds := self.folds(options.seed)) is None:
            return None
        loss = self._data.loss
        biased = bool(arguments.standardize and measurement.indexed and not loss.linked)
        axes = ["smoothness", "alpha", *["delta"] * loss.robust, *["biases"] * biased]
        axes = [name for name in axes if arguments.is_auto(name)]
        axes += ["mode_weights"] * (arguments.mode_weights is None)
        plain = not (arguments.certified or arguments.nonnegative or loss.linked or loss.robust)
        how = arguments.metric, bool(arguments.rescale and plain)
        return TensorSpace(self._data, folds, starts, axes, *how, arguments.one_rank)

    def adopt(
        self, space: TensorSpace, winner: TensorFits, settings: TensorSettings, options: Options
    ) -> Estimate:
        self._gain, self.trial_fits = winner.gain, winner.estimates
        return winner.estimates[0]

    def warm_start(
        self, previous: FittedTensor, settings: TensorSettings, options: Options
    ) -> Estimate | None:
        return previous.estimate if previous.shape == self.measurement.shape else None

    def restored(self, arrays: Arrays, settings: TensorSettings) -> Estimate:
        return estimate_from(arrays, settings, self.measurement.shape)

    def problem(self, settings: TensorSettings) -> Problem[Estimate]:
        self._offsets = self._data.offsets(settings)
        return self._data.problem(self._offsets, settings)

    def max_rank(self, settings: TensorSettings) -> int:
        return self.arguments.one_rank or default_rank(self.measurement, settings)

    def solve(
        self,
        settings: TensorSettings,
        lam: float,
        start: Estimate | None,
        options: Options,
        report: ProgressCallback,
    ) -> Solution[Estimate]:
        solution = self.problem(settings).solve(lam, start, options, report)
        if solution.certificate.violation > options.tol:
            raise InputError(
                "No tensor fits these values exactly, as lam=0 asks. Use a lam above 0."
            )
        if settings.is_convex(len(self.names)):
            advise(solution, options)
        elif solution.certificate.status != "local":
            warn_of_stop("max_time" if solution.out_of_time else "max_rank")
        return solution

    def fitted(
        self, solution: Solution[Estimate], record: FitRecord[TensorSettings]
    ) -> FittedTensor:
        values = self.values
        limits = [float(values.min()), float(values.max())] if self.arguments.clip else None
        scaling = self._offsets, self._data.scale, self._gain, limits, float(values.mean())
        about = values.size, self._held_out, record, self._units
        return FittedTensor(self.measurement.shape, solution.point, *scaling, *about)


def _with_radius(settings: TensorSettings, data: Values, options: Options) -> TensorSettings:
    """Estimate the envelope's alpha, which should be near the true tensor's norm."""
    if settings.penalty != "envelope" or settings.alpha:
        return settings
    offsets, probes = data.offsets(settings), data.measurement
    if probes.are_cells:
        norm = math.sqrt(math.prod(probes.shape) * np.mean(data.left_by(offsets) ** 2))
    else:  # A pilot fit is shrunk, so it falls short.
        pilot = data.problem(offsets, replace(settings, penalty="overlapped"))
        found = pilot.approach(pilot.lam_max(options.seed) / 30 or 1.0, None, options, None)
        norm = 1.5 * float(np.linalg.norm(found.dense()))
    return replace(settings, alpha=rounded(norm) or 1.0)
