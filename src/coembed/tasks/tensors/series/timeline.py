"""Where a tensor's cells lie in the grid of series, cycles and slots."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.codec import saved_as
from coembed.linalg.unfolding import Shape
from coembed.tables.ids import IdMap
from coembed.tasks.tensors.dataset.levels import find_levels
from coembed.tasks.tensors.series.clock import Clock

OFF_STEP = 0.25  # A time that is further than this from a step is on none.


@saved_as("modes clock origin step period slots closed by_cycle first last")
@dataclass(frozen=True)
class Timeline:
    """A *tick* counts the steps of the first time mode from `origin`, and `period` make a cycle.

    The slots are those `slots` of a cycle that occur, or else all indices of the finer time modes.
    """

    modes: list[int]  # From coarse to fine.
    clock: Clock
    origin: float
    step: float
    period: int
    slots: list[int]
    closed: list[int]  # Days of the week that never occur, as cycles modulo 7.
    by_cycle: bool  # A forecast is counted in cycles, and not in ticks.
    first: int
    last: int

    def shape(self, sizes: Shape) -> Shape:
        """Return the grid's shape for a tensor of these `sizes`."""
        series = [size for mode, size in enumerate(sizes) if mode not in self.modes]
        n_slots = len(self.slots) * math.prod(sizes[mode] for mode in self.modes[1:])
        return *(series or [1]), self.last // self.period + 1, n_slots

    def ticks(self, ids: pl.Series, levels: IdMap) -> IntArray:
        """Return the tick of each index of the first time mode, or -1 if it has none."""
        if self.clock.unit == "levels":
            return find_levels(levels, ids).astype(np.int64)
        distinct = IdMap(ids.unique(maintain_order=True))
        steps = np.nan_to_num((self.clock.points(distinct.ids) - self.origin) / self.step, nan=-1)
        ticks = steps.round().clip(-1, 2**40).astype(np.int64)
        on = (np.abs(steps - ticks) <= OFF_STEP) & np.isin(ticks % self.period, self.slots)
        return np.where(on, ticks, -1)[distinct.find(ids)]

    def located(
        self, places: Sequence[IntArray], ticks: IntArray, sizes: Shape
    ) -> tuple[IntArray, IntArray, IntArray]:
        """Return the series, cycle and slot of cells, whose places and ticks broadcast."""
        series, slots = np.zeros((), np.int64), np.searchsorted(self.slots, ticks % self.period)
        for mode in (mode for mode in range(len(sizes)) if mode not in self.modes):
            series = series * sizes[mode] + places[mode]
        for mode in self.modes[1:]:
            slots = slots * sizes[mode] + places[mode]
        return series, ticks // self.period, slots

    def _occurring(self, start: int, stop: int) -> IntArray:
        ticks = np.arange(start, stop)
        open_days = ~np.isin(ticks // self.period % 7, self.closed)
        return ticks[np.isin(ticks % self.period, self.slots) & open_days]

    @property
    def end(self) -> int:
        """The first tick of a forecast. The rest of a day that has begun counts as a gap."""
        whole = self.by_cycle and self.clock.unit == "seconds"
        return (self.last // self.period + 1) * self.period if whole else self.last + 1

    def past(self) -> IntArray:
        return self._occurring(self.first, self.end)

    def future(self, steps: int) -> IntArray:
        count = steps * (len(self.slots) if self.by_cycle else 1)
        n_cycles = count // len(self.slots) + 2
        stop = self.end + self.period * n_cycles * (1 + 6 * bool(self.closed))
        return self._occurring(self.end, stop)[:count]

    def labels(self, ticks: IntArray) -> tuple[pl.Series, IntArray]:
        """Spell ticks, and return the tick of each label. Levels that lie ahead are +1, +2..."""
        if self.clock.unit == "levels":
            return pl.Series([f"{tick - self.last:+}" for tick in ticks], dtype=pl.String), ticks
        points: FloatArray = self.origin + self.step * ticks.astype(np.float64)
        labels, which = self.clock.labels(points)
        return labels, ticks[which]
