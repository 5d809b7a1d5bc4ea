"""Judging the methods on readings that are hidden as the real gaps are, and on past forecasts."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.tasks.tensors.intervals import Calibration
from coembed.tasks.tensors.series.cycles import Kriging
from coembed.tasks.tensors.series.fitted import (
    CYCLES,
    DEEPEST_SHORT,
    FORECAST,
    LONG,
    SHORT,
    Methods,
)
from coembed.tasks.tensors.series.gaps import depths
from coembed.tasks.tensors.series.mixing import Mix, best_mix

Judged = tuple[dict[str, Mix], dict[str, Calibration]]

_LEAST_FOR_OWN_MIX = 500
_ORIGINS = 14, 40  # Past forecasts: more where a cycle has few cells.
_WANTED_CELLS = 2000
_HORIZON = 14
_ALL, _OF_CYCLES = [0, 1, 2, 3], [0, 2, 3]  # The low-rank part knows nothing of an empty cycle.


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out values, a column of the methods' predictions for each, and where each lies."""

    values: FloatArray
    predictions: FloatArray
    spreads: FloatArray
    depths: IntArray
    units: FloatArray  # In which each error counts.

    @classmethod
    def of(
        cls,
        methods: Methods,
        predictions: list[FloatArray],
        steps: IntArray,
        held: BoolArray,
        values: FloatArray,
        units: FloatArray,
    ) -> Self:
        """Take the `held` cells of arrays that broadcast against it."""
        spreads = methods.spreads(predictions[0], steps)
        *own, values, spreads, steps, units = (
            np.broadcast_to(each, held.shape)[held]
            for each in (*predictions, values, spreads, steps, units)
        )
        return cls(values, np.array(own), spreads, steps, units)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.hstack([getattr(p, field.name) for p in parts]) for field in fields(cls)))

    def mix(self, rows: BoolArray, metric: str, robust: bool, usable: list[int]) -> Mix:
        errors = self.predictions - self.values
        if robust:  # An outlier is far from every method's prediction, and favours none.
            even = np.abs(errors[usable]) / self.spreads
            rows = rows & (even.min(axis=0) <= 10 * np.median(even[0, rows]))
        spreads = (self.spreads / self.units).clip(min=1e-150)
        return best_mix((errors / self.units)[:, rows], spreads[rows], metric, usable)

    def calibration(self, estimates: FloatArray) -> Calibration:
        return Calibration.of((estimates - self.values) / self.spreads, self.depths)


def judged_in_gaps(held: HeldOut, metric: str, robust: bool) -> Judged:
    """Mix the methods for short and for long gaps, or for both alike if either is rare."""
    short = held.depths <= DEEPEST_SHORT
    if min(short.sum(), (~short).sum()) < _LEAST_FOR_OWN_MIX:
        mixes = dict.fromkeys((SHORT, LONG), held.mix(short | ~short, metric, robust, _ALL))
    else:
        mixes = {k: held.mix(r, metric, robust, _ALL) for k, r in ((SHORT, short), (LONG, ~short))}
    own = [mixes[kind].of(list(held.predictions)) for kind in (SHORT, LONG)]
    return mixes, {LONG: held.calibration(np.where(short, *own))}


def judged_on_cycles(
    methods: Methods, filled: FloatArray, units: FloatArray, metric: str
) -> Judged:
    """Predict past cycles from the others, and from the earlier ones alone."""
    mixes, calibrations, known = dict[str, Mix](), dict[str, Calibration](), methods.known_cycles
    if known.size < 3:
        return mixes, calibrations
    n_origins = int(np.clip(_WANTED_CELLS // filled[:, 0].size, *_ORIGINS))
    origins = range(max(known.size - n_origins, min(7, known.size // 2), 2), known.size)
    forecasts = [_forecasts(methods, filled, units, known[:k], known[k:]) for k in origins]
    found = {FORECAST: forecasts}
    if filled.shape[2] > 1:
        found[CYCLES] = [_left_out(methods, filled, units)]
    for kind, parts in found.items():
        held = HeldOut.joined(parts)
        # The mix is for the next cycle, whose forecast is the one that is most used.
        near = held.depths <= max(filled.shape[2], held.depths.min())
        mixes[kind] = held.mix(near, metric, methods.loss.robust, _OF_CYCLES)
        calibrations[kind] = held.calibration(mixes[kind].of(list(held.predictions)))
    return mixes, calibrations


def _forecasts(
    methods: Methods, filled: FloatArray, units: FloatArray, before: IntArray, after: IntArray
) -> HeldOut:
    end, wanted = int(before[-1]) + 1, after[:_HORIZON]
    own = Kriging(filled, before, end).predicted(wanted)
    seen = methods.seen[:, : wanted[-1] + 1] & (np.arange(wanted[-1] + 1) < end)[:, None]
    steps, counts = depths(seen), seen.sum(axis=1, keepdims=True)
    sums = methods.values[:, :end].sum(axis=1, keepdims=True)
    means = np.where(counts, sums / counts.clip(min=1), filled[:, before].mean(1, keepdims=True))
    rows = methods.values[:, :end].reshape(len(filled), -1)
    latest = np.take_along_axis(rows, (rows.shape[1] - steps[:, end, :1]).clip(min=0), 1)
    held = methods.seen[:, wanted] & counts.any(axis=2, keepdims=True)
    predictions, values = [own, own, means, latest[:, None]], methods.values[:, wanted]
    return HeldOut.of(methods, predictions, steps[:, wanted], held, values, units[:, wanted])


def _left_out(methods: Methods, filled: FloatArray, units: FloatArray) -> HeldOut:
    kriging = Kriging(filled, methods.known_cycles, filled.shape[1])
    known, n_slots = kriging.known, filled.shape[2]
    own = filled[:, known] - kriging.residuals()
    values, seen = methods.values[:, known], methods.seen[:, known]
    counts = methods.seen.sum(axis=1, keepdims=True) - seen
    sums = methods.values.sum(axis=1, keepdims=True) - values
    means = np.where(counts, sums / counts.clip(min=1), own)
    ends = np.concatenate([filled[:, 1:2, :1], filled[:, :-1, -1:]], axis=1)[:, known]
    starts = np.concatenate([filled[:, 1:, :1], filled[:, -2:-1, -1:]], axis=1)[:, known]
    slots = np.arange(1, n_slots + 1)
    lines = ends + (starts - ends) * slots / (n_slots + 1)
    steps = np.minimum(slots, slots[::-1])
    return HeldOut.of(methods, [own, own, means, lines], steps, seen, values, units[:, known])
