"""A completer's estimates and intervals: at cells, at all times, and at those to come."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.core.certificate import Certificate
from coembed.core.errors import InputError
from coembed.linalg.unfolding import Shape
from coembed.models.measurements import Probes
from coembed.models.time_term import Grid
from coembed.tasks.tensors.completion.fitted import FittedCompleter
from coembed.tasks.tensors.completion.row_model import MIXTURE_PART, RowModel, table_of
from coembed.tasks.tensors.intervals import Calibration, check_level
from coembed.tasks.tensors.series.fitted import (
    TIME_PART,
    Filling,
    Methods,
    Series,
    grid_cells,
    on_grid,
)
from coembed.training.checks import whole
from coembed.training.memory import check_memory

Band = list[FloatArray]  # The estimates, and if a level was given the lower and the upper ends.

_BYTES_PER_CELL = 120.0
_NORMAL_QUARTILE = 0.6745


@dataclass(frozen=True, eq=False)
class Block:
    """Every combination of some indices of each mode."""

    ids: list[pl.Series]
    band: Band
    seen: BoolArray

    def indices(self, rows: BoolArray) -> list[pl.Series]:
        return [own.gather(at) for own, at in zip(self.ids, np.nonzero(rows), strict=True)]


class Answers:
    """Answers from one fitted completer. What they share is computed once, when first needed."""

    def __init__(self, state: FittedCompleter) -> None:
        self.state, self.fit, self.observed = state, state.fit, state.observed

    def other_parts(self, cells: Probes, values: FloatArray) -> dict[str, Certificate]:
        """Recompute the certificate of any mixture or time term, from the training values."""
        if (rows := self.state.row_model) is not None:
            return {MIXTURE_PART: rows.certificate(self.observed)}
        if (series := self.state.series) is None or not self.fit.could_be_training(cells):
            return {}
        from coembed.solvers.multilinear.time_problem import TimeProblem  # Answering needs none.

        record, grid = self.fit.record, self._grid(series, cells.modes, values)
        problem = TimeProblem(
            grid, series.term.variances, self.fit.loss, record.settings.nonnegative
        )
        return {TIME_PART: problem.certify(series.term, record.tol)}

    def _grid(self, series: Series, places: tuple[IntArray, ...], values: FloatArray) -> Grid:
        cells = grid_cells(series.timeline, self.observed, places)
        return Grid.of(cells, values, series.term.core.shape)

    @property
    def _series(self) -> Series:
        if (series := self.state.series) is None:
            raise InputError(
                "A forecast needs a time mode, and this model has none. Fit it with time_modes "
                "(--time-modes)."
            )
        return series

    @cached_property
    def _filling(self) -> Filling:
        series, own = self._series, self.observed
        low_rank = on_grid(series.timeline, own, self.fit.dense())
        grid = self._grid(series, own.places, own.values)
        return Filling(series, Methods(grid, series.term, low_rank, self.fit.loss))

    @cached_property
    def _estimates(self) -> FloatArray:
        return self._filling.estimates(self._series.term.core.shape[-2])

    @cached_property
    def _calibration(self) -> Calibration:
        """Refit without some of the cells, and measure the errors there."""
        if (row_model := self.state.row_model) is not None:
            return row_model.calibration
        from coembed.tasks.tensors.validation import held_out_predictions  # It loads the solvers.

        cells, values = Probes(self.observed.places, self.fit.shape), self.observed.values
        rows, estimates = held_out_predictions(self.fit, cells, values, self.state.names)
        spreads = self.fit.spreads(tuple(at[rows] for at in cells.modes), estimates)
        return Calibration.of((estimates - values[rows]) / spreads.clip(min=1e-300))

    @cached_property
    def _from_rows(self) -> FloatArray:
        return cast(RowModel, self.state.row_model).mixture.filled(table_of(self.observed))

    def _band(
        self, estimates: FloatArray, half: FloatArray | None, places: Sequence[IntArray]
    ) -> Band:
        ends = [] if half is None else [estimates - half, estimates + half]
        return [self.fit.clipped(self.fit.in_range(each), places) for each in (estimates, *ends)]

    def _untimed(self, places: Sequence[IntArray], own: FloatArray, level: float | None) -> Band:
        if (row_model := self.state.row_model) is not None:
            known = (places[0] >= 0) & (places[1] >= 0)
            mixed = own + row_model.weight * (self._from_rows[*places] - own)
            own = self.fit.clipped(np.where(known, mixed, own), places)
        if level is None:
            return [own]
        half = self._calibration.half_width(level) * self.fit.spreads(places, own)
        return self._band(own, half, places)

    def _timed(self, places: Sequence[IntArray], ticks: IntArray, level: float | None) -> Band:
        at = self._series.timeline.located(places, ticks, self.fit.shape)
        estimates, n_cycles = self._estimates, int(at[1].max(initial=0)) + 1
        if n_cycles > estimates.shape[1]:
            self._check_ahead(n_cycles)
            estimates = self._filling.estimates(n_cycles)
        half = None if level is None else self._filling.half_widths(estimates, level, at[1])[at]
        return self._band(estimates[at], half, places)

    def _check_ahead(self, n_cycles: int) -> None:
        shape = self._series.term.core.shape
        if n_cycles > (most := max(11 * shape[-2], 1000)):
            raise InputError(
                f"That lies {n_cycles - shape[-2]:,} cycles ahead, and this model goes up to "
                f"{most - shape[-2]:,}. Check the dates, or ask for fewer steps."
            )
        cells = math.prod(shape) / shape[-2] * n_cycles
        check_memory(_BYTES_PER_CELL * cells, "A forecast so far ahead", "Ask for fewer steps.")

    def at(self, indices: Sequence[pl.Series], level: float | None = None) -> tuple[Band, Probes]:
        """Return the band at cells, and their places, which are -1 where the model has none."""
        if level is not None:
            check_level(level)
        if (series := self.state.series) is None:
            cells = self.state.cells(indices)
            return self._untimed(cells.modes, self.fit.predict(cells), level), cells
        mode = series.timeline.modes[0]
        ticks = series.timeline.ticks(indices[mode], self.state.levels[mode])
        cells = self.state.cells(indices, {mode: ticks >= 0})
        places = [ticks if k == mode else own for k, own in enumerate(cells.modes)]
        known, band = np.min(places, axis=0) >= 0, [self.fit.predict(cells)]
        if level is not None:  # Of a stranger, no more is known than of any value.
            ends = np.quantile(self.observed.values, [(1 - level) / 2, (1 + level) / 2])
            band += [np.minimum(band[0], ends[0]), np.maximum(band[0], ends[1])]
        found = self._timed([own[known] for own in cells.modes], ticks[known], level)
        for out, own in zip(band, found, strict=True):
            out[known] = own
        return band, Probes(tuple(places), cells.shape)

    def _block(
        self, labels: pl.Series, ticks: IntArray, own: IntArray, level: float | None
    ) -> Block:
        """Return all cells at some times. `own` is each time's place among the levels, or -1."""
        mode, ids = self._series.timeline.modes[0], [each.ids for each in self.observed.levels]
        ids[mode] = labels
        places = list(np.indices(shape := tuple(map(len, ids)), sparse=True))
        ticks, places[mode] = ticks[places[mode]], own[places[mode]]
        band = [np.broadcast_to(each, shape).copy() for each in self._timed(places, ticks, level)]
        rows = np.full(self.fit.shape[mode], -1)
        rows[own[own >= 0]] = np.flatnonzero(own >= 0)
        at = [rows[each] if k == mode else each for k, each in enumerate(self.observed.places)]
        return self._with_observed(ids, band, at if own.max() >= 0 else None, shape)

    def _with_observed(
        self, ids: list[pl.Series], band: Band, at: Sequence[IntArray] | None, shape: Shape
    ) -> Block:
        """Put the mean of its observations in each observed cell."""
        seen = np.zeros(shape, np.bool_)
        if at is not None:
            cells, which = np.unique(np.ravel_multi_index(at, shape), return_inverse=True)
            for each in band:
                np.put(each, cells, np.bincount(which, self.observed.values) / np.bincount(which))
            np.put(seen, cells, True)
        return Block(ids, band, seen)

    def whole(self, level: float | None = None, skipped: bool = False) -> Block:
        """Return the tensor; if `skipped`, with the times too for which the data had no row."""
        if level is not None:
            check_level(level)
        shape, ids = self.fit.shape, [each.ids for each in self.observed.levels]
        if (series := self.state.series) is None:
            band = self._untimed(np.indices(shape, sparse=True), self.fit.dense(), level)
            return self._with_observed(ids, band, self.observed.places, shape)
        timeline, levels = series.timeline, self.state.levels[series.timeline.modes[0]]
        labels, ticks, own = levels.ids, timeline.ticks(levels.ids, levels), np.arange(len(levels))
        if skipped and (lacking := np.setdiff1d(timeline.past(), ticks)).size:
            more, lacking = timeline.labels(lacking)
            order = np.argsort(ticks := np.append(ticks, lacking), kind="stable")
            labels, ticks = pl.concat([labels, more.cast(labels.dtype)])[order], ticks[order]
            own = np.append(own, np.full(lacking.size, -1))[order]
        return self._block(labels, ticks, own, level)

    def ahead(self, steps: int, level: float | None = None) -> Block:
        """Return the next `steps` of the coarsest time mode."""
        if level is not None:
            check_level(level)
        if not whole(1).allows(steps):
            raise InputError(f"steps={steps!r} cannot be used. Give a whole number from 1.")
        timeline = self._series.timeline
        self._check_ahead(
            (timeline.end + steps * timeline.period**timeline.by_cycle) // timeline.period
        )
        labels, ticks = timeline.labels(timeline.future(steps))
        return self._block(labels, ticks, np.full(ticks.size, -1), level)

    def residuals(self) -> tuple[FloatArray, FloatArray]:
        """Return each observed value's estimate, and its error in usual held-out errors."""
        own = self.observed
        usual: FloatArray
        if (series := self.state.series) is None:
            estimates = self.fit.predict(Probes(own.places, own.shape))
            usual = self._calibration.half_width(0.5) * self.fit.spreads(own.places, estimates)
        else:  # The other methods, and the local part, would follow the value itself.
            cells, term = grid_cells(series.timeline, own, own.places), series.term
            shared = self.fit.loss.mean(term.scores() - term.variances.scales * term.local)
            estimates, flat = shared.take(cells), shared.reshape(-1, *shared.shape[-2:])
            usual = self._filling.methods.spreads(flat, np.inf).take(cells) * _NORMAL_QUARTILE
        return estimates, _NORMAL_QUARTILE * (own.values - estimates) / usual.clip(min=1e-150)

    def table(self, block: Block, rows: BoolArray) -> pl.DataFrame:
        """Return some cells of a block, a row for each."""
        return self.state.frame(block.indices(rows), *(each[rows] for each in block.band))
