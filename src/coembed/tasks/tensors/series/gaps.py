"""The runs of missing cells in a grid: how deep a cell lies in one, and two simple ways to fill."""

import numpy as np

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.models.time_term import Grid


def by_series(tensor: np.typing.NDArray[np.generic]) -> np.typing.NDArray[np.generic]:
    """Return a grid as a row for each series."""
    return tensor.reshape(-1, tensor.shape[-2] * tensor.shape[-1])


def _neighbours(seen: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the steps back to a reading and on to one, each above a row's length if none."""
    rows = by_series(seen)
    steps, far = np.arange(rows.shape[1]), 2 * rows.shape[1] + 1
    before = np.maximum.accumulate(np.where(rows, steps, -far), axis=1)
    after = np.minimum.accumulate(np.where(rows, steps, far)[:, ::-1], axis=1)[:, ::-1]
    return steps - before, after - steps


def depths(seen: BoolArray) -> IntArray:
    """Return the steps from each cell to the nearest reading of its series."""
    return np.asarray(np.minimum(*_neighbours(seen))).reshape(seen.shape)


def interpolated(grid: Grid, otherwise: FloatArray) -> FloatArray:
    """Join each series' readings by straight lines, and hold the first and the last."""
    out = np.array(by_series(otherwise), np.float64)
    for row, values, seen in zip(out, by_series(grid.values), by_series(grid.seen), strict=True):
        if (at := np.flatnonzero(seen)).size:
            row[:] = np.interp(np.arange(row.size), at, values[at])
    return out.reshape(grid.shape)


def slot_means(grid: Grid) -> FloatArray:
    """Return each series' mean of each slot; where there is none, its own mean, or that of all."""
    means: FloatArray = np.array(grid.values[grid.seen].mean())
    for modes in (-2, -1), (-2,):
        counts = grid.seen.sum(modes, keepdims=True)
        means = np.where(counts, grid.values.sum(modes, keepdims=True) / counts.clip(min=1), means)
    return np.broadcast_to(means, grid.shape)


def empty_cycles(seen: BoolArray) -> BoolArray:
    """Say which cycles have no reading. Cycles of one slot are ordinary gaps, except at the end."""
    empty = ~np.asarray(seen.any(axis=(*range(seen.ndim - 2), -1)))
    return np.asarray(empty if seen.shape[-1] > 1 else np.cumprod(empty[::-1])[::-1] > 0)
