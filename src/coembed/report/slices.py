"""Slices of a tensor, as observed and as completed."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import InputError
from coembed.models.measurements import Probes
from coembed.report.style import INK, label, name_ticks, new_figure
from coembed.tasks.predictor import summary_of
from coembed.tasks.tensors.completion.fitted import FittedCompleter
from coembed.tasks.tensors.model import modes_named

_LONGEST_SIDE = 400
_MISSING = "#eceff3"
_TITLES = ("observed", "completed", "the model alone")


def plot_slices(model: Any, modes: Any = None, n_slices: int = 3) -> Figure:
    """Plot slices of a completer's tensor: observed, completed, and as the model alone has them.

    The slices are spread over those with observations. Of a long mode, 400 levels are shown. A
    photograph is shown whole and in colour, unless `modes` is given.

    Parameters
    ----------
    model : TensorCompleter
        A fitted completer.
    modes : pair of str or int, optional
        The two modes that a slice spans, by name or by position from 0. By default the longest.
    n_slices : int, default=3
        The most slices to show.

    Returns
    -------
    matplotlib.figure.Figure
        A row of three images for each slice.

    Raises
    ------
    InputError
        If the model is not a `TensorCompleter`.

    Examples
    --------
    >>> import numpy as np
    >>> from coembed import TensorCompleter
    >>> from coembed.report import plot_slices
    >>> model = TensorCompleter(lam=0.01).fit(np.array([[1, 2, 3], [2, np.nan, 4], [3, 4, 5]]))
    >>> [axes.get_title("left") for axes in plot_slices(model).axes[:3]]
    ['observed', 'completed', 'the model alone']
    """
    summary = summary_of(model)
    if not isinstance(state := summary.state, FittedCompleter):
        raise InputError("Only a TensorCompleter has slices to show.")
    shape = state.fit.shape
    longest = sorted(np.argsort(np.negative(shape), kind="stable")[:2].tolist())
    spanned = longest if modes is None else modes_named(modes, state.names, "modes")
    if len(spanned) != 2 or not (isinstance(n_slices, int) and n_slices > 0):
        raise InputError("A slice spans two modes, and n_slices is 1 or more. Give those.")
    shown = {mode: _shown_levels(state, mode) for mode in spanned}
    in_colour = modes is None and _is_photograph(state)
    fixed = [{2: c} for c in range(3)] if in_colour else _fixed_levels(state, spanned, n_slices)
    with summary.threads():
        rows = np.array([_slice(state, shown, each) for each in fixed])
    if in_colour:
        return _draw_photograph(rows)
    legend = ""
    if (units := state.fit.units) is not None and units.mode in spanned:
        index = np.expand_dims(shown[units.mode], 1 - spanned.index(units.mode))
        rows, legend = units.standardized(index, rows), "own deviations"  # One scale of colours.
    figure = new_figure(10.5, 2.3 * len(rows) + 1)
    grid = figure.subplots(len(rows), 3, squeeze=False, sharex=True, sharey=True)
    colours = colormaps["viridis"].with_extremes(bad=_MISSING)
    for panels, images, at in zip(grid, rows, fixed, strict=True):
        low, high = np.quantile(images[1], [0.005, 0.995])
        for axes, image in zip(panels, images, strict=True):
            style: Any = {"aspect": "auto", "interpolation": "none", "vmin": low, "vmax": high}
            drawn = axes.imshow(image, colours, **style)
            axes.tick_params(labelsize=8, labelcolor=INK)
        bar = figure.colorbar(drawn, ax=panels, pad=0.015, aspect=14, label=legend)
        bar.ax.tick_params(labelsize=8)
        where = [f"{state.names[m]} = {state.levels[m].ids[level]}" for m, level in at.items()]
        panels[0].set_ylabel(label(state.names[spanned[0]]), color=INK)
        for axes, title in zip(panels, _TITLES, strict=True):
            own = f"{title}: {', '.join(where)}" if where and axes is panels[0] else title
            axes.set_title(label(own, 48), loc="left", fontsize=9.5)
    for axes in grid[-1]:
        axes.set_xlabel(label(state.names[spanned[1]]), color=INK)
    for axis, mode, n_ticks in zip((axes.yaxis, axes.xaxis), spanned, (5, 4), strict=True):
        name_ticks(axis, state.levels[mode].ids.gather(shown[mode]).to_list(), n_ticks, 12)
    return figure


def _shown_levels(state: FittedCompleter, mode: int) -> IntArray:
    """Return evenly spaced levels; or, where many are hardly observed, the busiest."""
    size = state.fit.shape[mode]
    counts = np.bincount(state.observed.places[mode], minlength=size)
    if np.quantile(counts, 0.25) < 0.4 * counts.mean():
        return np.sort(np.argsort(-counts, kind="stable")[:_LONGEST_SIDE])
    return np.linspace(0, size - 1, min(size, _LONGEST_SIDE)).round().astype(np.int64)


def _is_photograph(state: FittedCompleter) -> bool:
    shape, observed = state.fit.shape, state.observed
    if shape[2:] != (3,) or min(shape[:2]) < 32 or observed.value_name is not None:
        return False
    values = observed.values
    return bool(values.min() >= 0 and 32 < values.max() <= 255 and np.all(values % 1 == 0))


def _fixed_levels(
    state: FittedCompleter, spanned: list[int], n_slices: int
) -> list[dict[int, int]]:
    """Return, for each slice to show, the level of every other mode."""
    if not (others := [mode for mode in state.levels if mode not in spanned]):
        return [{}]
    places = np.column_stack([state.observed.places[mode] for mode in others])
    slices = np.unique(places[:: len(places) // 200_000 + 1], axis=0)
    picks = np.unique(((np.arange(n_slices) + 0.5) * len(slices) / n_slices).astype(np.int64))
    return [dict(zip(others, row, strict=True)) for row in slices[picks].tolist()]


def _slice(state: FittedCompleter, shown: dict[int, IntArray], fixed: dict[int, int]) -> FloatArray:
    """Return the three images of `_TITLES`, without forming the whole tensor."""
    observed, shape = state.observed, state.fit.shape
    grids = np.meshgrid(*shown.values(), indexing="ij")
    cells = {mode: grid.ravel() for mode, grid in zip(shown, grids, strict=True)}
    cells |= {mode: np.full(grids[0].size, level) for mode, level in fixed.items()}
    alone = state.fit.predict(Probes(tuple(cells[mode] for mode in state.levels), shape))
    inside = np.ones(observed.values.size, np.bool_)
    for mode, levels in (shown | {m: np.array([level]) for m, level in fixed.items()}).items():
        inside &= np.isin(observed.places[mode], levels)
    at = [np.searchsorted(levels, observed.places[mode][inside]) for mode, levels in shown.items()]
    flat = np.ravel_multi_index(at, grids[0].shape)
    counts = np.bincount(flat, minlength=alone.size)
    seen = np.bincount(flat, observed.values[inside], alone.size) / np.where(counts, counts, np.nan)
    return np.reshape([seen, np.where(counts, seen, alone), alone], (3, *grids[0].shape))


def _draw_photograph(channels: FloatArray) -> Figure:
    images = np.nan_to_num(np.moveaxis(channels, 0, -1)).clip(0, 255) / 255
    figure = new_figure(10.5, min(3.4 * images.shape[1] / images.shape[2], 6) + 0.4)
    for axes, image, title in zip(figure.subplots(1, 3), images, _TITLES, strict=True):
        axes.imshow(image, interpolation="none")
        axes.set_title(title, loc="left", fontsize=9.5)
        axes.set_axis_off()
    return figure
