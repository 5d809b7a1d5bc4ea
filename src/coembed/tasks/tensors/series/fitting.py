"""Fitting the time term beside the low-rank part, and validating their mix."""

import math
import time
from dataclasses import replace

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.certificate import LOW_RANK, Certificate, Progress, ProgressCallback, joined
from coembed.core.errors import InputError
from coembed.models.measurements import Probes
from coembed.models.time_term import Grid, TimeTerm
from coembed.solvers.multilinear.time_problem import TimeProblem
from coembed.solvers.multilinear.time_variances import learned
from coembed.solvers.options import Options
from coembed.solvers.problem import Solution
from coembed.tasks.tensors.dataset.observations import Observations
from coembed.tasks.tensors.fitted import FittedTensor
from coembed.tasks.tensors.model import loss_named
from coembed.tasks.tensors.series.fitted import (
    LONG,
    SHORT,
    TIME_PART,
    Methods,
    Series,
    grid_cells,
    on_grid,
)
from coembed.tasks.tensors.series.hiding import are_blackouts, hidden_like_gaps
from coembed.tasks.tensors.series.timeline import Timeline
from coembed.tasks.tensors.series.validation import (
    HeldOut,
    Judged,
    judged_in_gaps,
    judged_on_cycles,
)
from coembed.tasks.tensors.task import TensorTask
from coembed.tasks.tensors.validation import ONE_FOLD_FROM, held_out_fits
from coembed.training import driver
from coembed.training.checks import as_list
from coembed.training.parameters import Arguments
from coembed.training.task import advise

_FOLDS = 3
_LEAST_VALUES = 8
_ROUGH_TOL = 0.1  # The gap overstates the error by far, and a fold needs no proof.
_SHARE_OF_TIME = 0.7  # The rest is for the low-rank part.


class SeriesFit:
    """One fit of readings that have a timeline."""

    def __init__(
        self, read: Observations, timeline: Timeline, arguments: Arguments, report: ProgressCallback
    ) -> None:
        if arguments.lam == 0 or not arguments.standardize:
            raise InputError("time_modes needs a lam above 0, and standardize=True. Change those.")
        if read.values.size < _LEAST_VALUES:
            raise InputError(f"time_modes needs at least {_LEAST_VALUES} values. Give more.")
        self.read, self.timeline, self.arguments, self.report = read, timeline, arguments, report
        self.cells, self.loss = grid_cells(timeline, read, read.places), loss_named(arguments.loss)
        self.probes, self.began = Probes(read.places, read.shape), time.monotonic()
        self.grid = self._grid(np.arange(self.cells.size))
        # The low-rank part checks the arguments, and must do so before any slow work.
        self._task(None, None).settings(Options())

    def _grid(self, rows: IntArray) -> Grid:
        return Grid.of(
            self.cells[rows], self.read.values[rows], self.timeline.shape(self.read.shape)
        )

    def _task(self, start: FittedTensor | None, folds: list[IntArray] | None) -> TensorTask:
        arguments = self.arguments
        if arguments.penalty == "auto":  # Beside the time term, a race of penalties gains little.
            dense = len(self.read.shape) > 2 and arguments.client is None
            arguments = replace(
                arguments, certified=True, penalty="overlapped" if dense else "auto"
            )
        if (seconds := arguments.max_time) is not None:
            left = max(self.began + seconds - time.monotonic(), 0.0)
            arguments = replace(arguments, max_time=left)
        return TensorTask(self.probes, self.read.values, self.read.names, arguments, start, folds)

    def _options(self, tol: float, share: float) -> Options:
        seconds = math.inf if self.arguments.max_time is None else self.arguments.max_time
        return Options(tol=tol, deadline=self.began + share * seconds, seed=self.arguments.seed)

    def _solved(self, grid: Grid, options: Options) -> Solution[TimeTerm]:
        def report(loss: float) -> None:
            self.report(Progress("time term", 0.0, 0, loss, None))

        start = learned(grid, self.loss, options, report)
        bounded = bool(self.arguments.nonnegative and not self.loss.linked)
        return TimeProblem(grid, start.variances, self.loss, bounded).solve(start, options)

    def _folds(self) -> list[IntArray]:
        if as_list(self.arguments.validation) != ["auto"]:
            return (self._task(None, None).folds(self.arguments.seed) or [])[:_FOLDS]
        random, seen = np.random.default_rng(self.arguments.seed), self.grid.seen
        hidden = [hidden_like_gaps(seen, random)]
        if self.cells.size < ONE_FOLD_FROM or are_blackouts(hidden[0], seen):
            hidden += [hidden_like_gaps(seen, random) for _ in range(_FOLDS - 1)]
        return [np.flatnonzero(each.take(self.cells)) for each in hidden]

    def fit(self, start: FittedTensor | None) -> tuple[FittedTensor, Series]:
        if not (folds := self._folds()):
            raise InputError("There is too little to hold out in that way. Use validation='auto'.")
        grids = [self._grid(np.delete(np.arange(self.cells.size), rows)) for rows in folds]
        rough = self._options(_ROUGH_TOL, _SHARE_OF_TIME / 2)
        terms = [self._solved(grid, rough).point for grid in grids]
        term, certificate = self._last_term()
        task = self._task(start, folds if self.cells.size < ONE_FOLD_FROM else folds[:1])
        fit, parts = driver.fit(task, self.report), []
        options = self._options(self.arguments.tol, 1.0)
        others = held_out_fits(fit, self.probes, self.read.values, folds, task.trial_fits, options)
        for grid, own, other in zip(grids, terms, others, strict=True):
            methods = self._methods(grid, own, other)
            held = self.grid.seen.reshape(methods.seen.shape) & ~methods.seen
            values, units = self.grid.values.reshape(held.shape), self._units(fit)
            parts.append(
                HeldOut.of(methods, methods.predictions, methods.depths, held, values, units)
            )
        judged = judged_in_gaps(HeldOut.joined(parts), self.arguments.metric, self.loss.robust)
        return self._finished(fit, term, certificate, judged)

    def refit(self, start: FittedTensor, earlier: Series) -> tuple[FittedTensor, Series]:
        """Keep the low-rank part's settings, and the mix and the intervals within gaps."""
        term, certificate = self._last_term()
        fit = driver.refit(self._task(start, None), start.record, self.report)
        mixes = {kind: earlier.mixes[kind] for kind in (SHORT, LONG)}
        return self._finished(fit, term, certificate, (mixes, {LONG: earlier.calibrations[LONG]}))

    def _last_term(self) -> tuple[TimeTerm, Certificate]:
        options = self._options(float(self.arguments.tol), _SHARE_OF_TIME)
        advise(solution := self._solved(self.grid, options), options)
        return solution.point, solution.certificate

    def _methods(self, grid: Grid, term: TimeTerm, fit: FittedTensor) -> Methods:
        return Methods(grid, term, on_grid(self.timeline, self.read, fit.dense()), self.loss)

    def _units(self, fit: FittedTensor) -> FloatArray:
        """Return the unit of each cell's error, which is that of the low-rank part's search."""
        units: FloatArray = np.ones(self.read.shape)
        if fit.units is not None:
            units = units * fit.units.spreads[fit.units.along(units.ndim)]
        laid_out = on_grid(self.timeline, self.read, np.where(units > 0, units, np.inf))
        return laid_out.reshape(-1, *laid_out.shape[-2:])

    def _finished(
        self, fit: FittedTensor, term: TimeTerm, certificate: Certificate, in_gaps: Judged
    ) -> tuple[FittedTensor, Series]:
        methods, (mixes, calibrations) = self._methods(self.grid, term, fit), in_gaps
        filled = methods.filled(methods.in_gaps(mixes))
        more = judged_on_cycles(methods, filled, self._units(fit), self.arguments.metric)
        both = joined({LOW_RANK: fit.record.certificate, TIME_PART: certificate})
        series = Series(self.timeline, term, mixes | more[0], calibrations | more[1])
        return replace(fit, record=replace(fit.record, certificate=both)), series
