"""The time part of a fitted completer, its answers on the grid, and its members of the file."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from coembed.core.arrays import Arrays, BoolArray, FloatArray, IntArray
from coembed.core.codec import from_plain, to_plain
from coembed.core.errors import InputError
from coembed.linalg.unfolding import Shape
from coembed.losses.elements.base import ElementLoss
from coembed.models.time_term import Grid, TimeTerm
from coembed.tasks.tensors.dataset.observations import Observations
from coembed.tasks.tensors.intervals import Calibration
from coembed.tasks.tensors.series.cycles import predicted_cycles
from coembed.tasks.tensors.series.gaps import depths, empty_cycles, interpolated, slot_means
from coembed.tasks.tensors.series.mixing import METHODS, Mix
from coembed.tasks.tensors.series.timeline import Timeline

TIME_PART = "time_term"
SHORT, LONG, CYCLES, FORECAST = "short gaps", "long gaps", "whole cycles", "forecast"
DEEPEST_SHORT = 2  # Steps from a reading.

_OUTLIER_REACH = 3.0
_LEAST_READINGS = 4  # Fewer say next to nothing of how much a series varies.


@dataclass(frozen=True, eq=False)
class Series:
    """A time term, and for each kind of gap how the methods are mixed and how far off they were."""

    timeline: Timeline
    term: TimeTerm
    mixes: dict[str, Mix]
    calibrations: dict[str, Calibration]  # Short gaps share that of long ones.

    def overall(self, metric: str) -> Mix:
        """Return the errors in short and long gaps together."""
        own, power = [self.mixes[kind] for kind in (SHORT, LONG)], 2 if metric == "rmse" else 1
        counts = [mix.n_values for mix in own]
        rows = np.array([[mix.score, *mix.scores] for mix in own]) ** power
        score, *scores = (np.average(rows, 0, counts) ** (1 / power)).tolist()
        weights = np.average([mix.weights for mix in own], 0, counts).tolist()
        return Mix(weights, scores, score, counts[0] if own[0] == own[1] else sum(counts))

    def verdict(self, metric: str) -> str:
        """Say how far the model is ahead of the simple rules."""
        mix = self.overall(metric)
        means, lines = (
            max(1 - mix.score / (score or np.inf), 0) * bool(score) for score in mix.scores[2:]
        )
        return (
            f"On {mix.n_values:,} values hidden like the gaps, the {metric} is {mix.score:.4g}: "
            f"{means:.0%} below the same-slot mean's, and {lines:.0%} below interpolation's."
        )

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        header = {"timeline": to_plain(self.timeline)}
        for key, own in ("mixes", self.mixes), ("calibrations", self.calibrations):
            header[key] = {kind: to_plain(each) for kind, each in own.items()}
        return header, self.term.to_arrays()

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays, shape: Shape) -> Self:
        timeline = from_plain(Timeline, header["timeline"])
        mixes = {kind: from_plain(Mix, each) for kind, each in header["mixes"].items()}
        bands = {
            kind: from_plain(Calibration, each) for kind, each in header["calibrations"].items()
        }
        sizes = {len(own) for mix in mixes.values() for own in (mix.weights, mix.scores)}
        if sizes != {len(METHODS)} or not {SHORT, LONG} <= set(mixes) or LONG not in bands:
            raise ValueError("The mixes are not those of the methods.")
        return cls(timeline, TimeTerm.from_arrays(arrays, timeline.shape(shape)), mixes, bands)


def grid_cells(timeline: Timeline, read: Observations, places: tuple[IntArray, ...]) -> IntArray:
    """Return the number in the grid of cells at these `places` among the levels of `read`."""
    levels, (n_cycles, n_slots) = read.levels[timeline.modes[0]], timeline.shape(read.shape)[-2:]
    ticks = timeline.ticks(levels.ids, levels)[places[timeline.modes[0]]]
    series, cycles, slots = timeline.located(places, ticks, read.shape)
    return (series * n_cycles + cycles) * n_slots + slots


def on_grid(timeline: Timeline, read: Observations, tensor: FloatArray) -> FloatArray:
    """Lay a whole tensor out as the grid, with NaN at the times that it has no index for."""
    out = np.full(timeline.shape(read.shape), np.nan)
    np.put(out, grid_cells(timeline, read, tuple(np.indices(read.shape, sparse=True))), tensor)
    return out


@dataclass(frozen=True, eq=False)
class Methods:
    """What each method makes of the readings in a grid. Results are (series, cycles, slots)."""

    grid: Grid
    term: TimeTerm
    low_rank: FloatArray
    loss: ElementLoss

    def _flat(self, tensor: Any) -> Any:
        return tensor.reshape(-1, *tensor.shape[-2:])

    @cached_property
    def seen(self) -> BoolArray:
        return np.asarray(self._flat(self.grid.seen))

    @cached_property
    def values(self) -> FloatArray:
        return np.asarray(self._flat(self.grid.values))

    @cached_property
    def depths(self) -> IntArray:
        return depths(self.seen)

    @cached_property
    def known_cycles(self) -> IntArray:
        return np.flatnonzero(~empty_cycles(self.seen))

    @cached_property
    def predictions(self) -> list[FloatArray]:
        """In the order of `METHODS`. A series without readings has only the low-rank part's."""
        own, means = self.loss.mean(self.term.scores()), slot_means(self.grid)
        low_rank = np.where(np.isnan(self.low_rank), own, self.low_rank)
        every = [
            self._flat(each) for each in (own, low_rank, means, interpolated(self.grid, means))
        ]
        silent = ~self.seen.any(axis=(1, 2), keepdims=True)
        fallback = self._flat(np.where(np.isnan(self.low_rank), means, self.low_rank))
        return [np.where(silent, fallback, each) for each in every]

    def spreads(self, estimates: FloatArray, steps: IntArray | float) -> FloatArray:
        """Return the rough size of the errors of `estimates`, so many `steps` from a reading."""
        own = self.term.variances
        scales, noise, drift, lengths = map(
            self._flat, (own.scales, own.noise, own.drift, own.lengths)
        )
        local = scales**2 * drift * -np.expm1(-2 * np.maximum(steps, 1) / lengths)
        if self.loss.linked:
            slopes = self.loss.weights(self.loss.link(estimates), estimates)
            out = np.sqrt(noise * slopes + local * slopes**2)
        else:
            out = np.sqrt(noise * scales**2 + local)
        unknown = self.seen.sum(axis=(1, 2), keepdims=True) < _LEAST_READINGS
        out = np.where(unknown, np.maximum(out, self.values[self.seen].std()), out)
        return np.broadcast_to(out, estimates.shape)

    def in_gaps(self, mixes: dict[str, Mix]) -> FloatArray:
        short, long = (mixes[kind].of(self.predictions) for kind in (SHORT, LONG))
        return np.where(self.depths <= DEEPEST_SHORT, short, long)

    def filled(self, estimates: FloatArray) -> FloatArray:
        """Return the readings with `estimates` in their gaps, and without outliers if robust."""
        values, fitted = self.values, self.predictions[0]
        if self.loss.robust:
            reach = _OUTLIER_REACH * self.spreads(fitted, np.inf)
            values = values.clip(fitted - reach, fitted + reach)
        return np.where(self.seen, values, estimates)


class Filling:
    """A model's estimates and intervals, in the grid and in the cycles after it."""

    def __init__(self, series: Series, methods: Methods) -> None:
        self.series, self.methods = series, methods
        self._in_gaps = methods.in_gaps(series.mixes)

    def _kinds(self, n_cycles: int) -> dict[str, IntArray]:
        known = self.methods.known_cycles
        empty = np.setdiff1d(np.arange(n_cycles), known)
        found = {CYCLES: empty[empty < known[-1]], FORECAST: empty[empty > known[-1]]}
        return {kind: cycles for kind, cycles in found.items() if cycles.size}

    def estimates(self, n_cycles: int) -> FloatArray:
        """Return the first `n_cycles`, which are at least those of the grid."""
        methods, n_own = self.methods, self._in_gaps.shape[1]
        out = np.pad(self._in_gaps, ((0, 0), (0, n_cycles - n_own), (0, 0)))
        for kind, cycles in self._kinds(n_cycles).items():
            own = predicted_cycles(methods.filled(self._in_gaps), methods.known_cycles, cycles)
            means, lines = methods.predictions[2][:, :1], methods.predictions[3]
            lines = lines[:, cycles] if kind == CYCLES else lines[:, -1:, -1:]
            mix = self.series.mixes.get(kind)
            out[:, cycles] = own if mix is None else mix.of([own, own, means, lines])
        return out

    def half_widths(self, estimates: FloatArray, level: float, asked: IntArray) -> FloatArray:
        """Return half the width of each interval, at least in the cycles that are `asked` for."""
        methods, calibrations = self.methods, self.series.calibrations
        more = estimates.shape[1] - methods.seen.shape[1]
        steps = depths(np.pad(methods.seen, ((0, 0), (0, more), (0, 0))))
        out = calibrations[LONG].half_width(level, steps)
        for kind, cycles in self._kinds(estimates.shape[1]).items():
            if not np.isin(cycles, asked).any():
                continue
            if kind not in calibrations:
                raise InputError(
                    "There are too few cycles to calibrate the intervals of a whole one. Fit on a "
                    "longer history, or leave out level."
                )
            out[:, cycles] = calibrations[kind].half_width(level, steps[:, cycles])
        return out * methods.spreads(estimates, steps)
