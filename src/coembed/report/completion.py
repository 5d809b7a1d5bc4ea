"""A completer's rank-one parts, and its series with their gaps filled."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from coembed.core.errors import InputError
from coembed.report.style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    label,
    name_ticks,
    new_figure,
    tidy,
)
from coembed.tasks.predictor import summary_of
from coembed.tasks.tensors.summary import CompleterSummary

_MOST_BARS = 24
_MOST_CELLS = 20_000_000
_MOST_STEPS = 600


def _summary(model: Any, what: str) -> CompleterSummary:
    if not isinstance(summary := summary_of(model), CompleterSummary):
        raise InputError(f"Only a TensorCompleter has {what} to show.")
    if np.prod(summary.state.fit.shape, dtype=float) > _MOST_CELLS:
        raise InputError(f"The tensor is too large to draw its {what}.")
    return summary


def plot_components(model: Any, n: int | str = "auto") -> Figure:
    """Plot the factors of a completer's `components`: a row for each part, a column for each mode.

    Parameters
    ----------
    model : TensorCompleter
        A fitted completer.
    n : int or str, default='auto'
        How many parts.

    Returns
    -------
    matplotlib.figure.Figure
        Bars for a mode of up to 24 indices, and a line for a longer one.

    Raises
    ------
    InputError
        If the model is not a `TensorCompleter`.

    Examples
    --------
    >>> import numpy as np
    >>> from coembed import TensorCompleter
    >>> from coembed.report import plot_components
    >>> model = TensorCompleter(lam=0.01).fit(np.outer([3, 4], [1, 2, 2]))
    >>> [axes.get_title("left") for axes in plot_components(model).axes]
    ['mode_0', 'mode_1']
    """
    summary = _summary(model, "components")
    with summary.threads():
        parts = summary.components(n)
    figure = new_figure(10.5, 1.25 * parts.weights.size + 1.2)
    grid = figure.subplots(parts.weights.size, len(parts.factors), squeeze=False, sharex="col")
    for column, (name, table) in zip(grid.T, parts.factors.items(), strict=True):
        few = len(table) <= _MOST_BARS
        for count, axes in enumerate(column):
            values, colour = table[:, count + 1].to_numpy(), COLOURS[count % len(COLOURS)]
            if few:
                axes.bar(range(values.size), values, color=colour)
            else:
                axes.plot(values, color=colour, linewidth=1)
            axes.axhline(0, color=GREY, linewidth=0.8)
        column[0].set_title(label(name), loc="left", fontsize=9.5)
        names = table[:, 0].cast(str).to_list()
        name_ticks(column[-1].xaxis, names, len(names) if few else 5, 24)
        column[-1].tick_params(axis="x", rotation=90 * (max(map(len, names)) > 3))
    for count, (axes, share) in enumerate(zip(grid[:, 0], parts.shares, strict=True)):
        axes.set_ylabel(f"{count + 1}: {share:.1%}")
    tidy(grid.flat)
    return figure


def plot_series(model: Any, n_series: int = 3, level: float | None = 0.9) -> Figure:
    """Plot some series of a completer with time modes: readings, filled gaps and a forecast.

    Of a long series, the last 600 steps are shown. The series are those with the most gaps there,
    among those that have a third of their readings.

    Parameters
    ----------
    model : TensorCompleter
        A completer that was fitted with time modes.
    n_series : int, default=3
        The most series to show.
    level : float, default=0.9
        The share of values that the band should cover, or None for no band.

    Returns
    -------
    matplotlib.figure.Figure
        A plot for each series.

    Raises
    ------
    InputError
        If the model has no time mode.

    Examples
    --------
    >>> import numpy as np
    >>> from coembed import TensorCompleter
    >>> from coembed.report import plot_series
    >>> data = np.tile([[[1.0, 5, 3]], [[2, 9, 4]]], (1, 10, 1))
    >>> model = TensorCompleter(time_modes=[1, 2], lam=1).fit(data)
    >>> [axes.get_title("left") for axes in plot_series(model).axes]
    ['mode_0 = 0', 'mode_0 = 1']
    """
    summary = _summary(model, "series")
    if (series := (state := summary.state).series) is None:
        raise InputError("This model has no time mode, so it has no series to show.")
    if not (isinstance(n_series, int) and n_series > 0):
        raise InputError("n_series must be a whole number from 1. Give that.")
    with summary.threads():
        blocks = state.answers.whole(level, skipped=True), state.answers.ahead(1, level)
    times = series.timeline.modes
    others = [mode for mode in state.levels if mode not in times]
    sizes = [state.fit.shape[mode] for mode in others]

    def rows(tensors: Any) -> Any:
        turned = (each.transpose(*others, *times) for each in tensors)
        return np.hstack([each.reshape(int(np.prod(sizes)), -1) for each in turned])

    seen = rows(block.seen for block in blocks)[:, -_MOST_STEPS:]
    band = [rows(own)[:, -_MOST_STEPS:] for own in zip(*(b.band for b in blocks), strict=True)]
    names = [name for block in blocks for name in _time_names(block.ids, times)][-_MOST_STEPS:]
    start, shares = len(names) - blocks[1].seen.size // len(seen), seen.mean(axis=1)
    chosen = np.sort(np.argsort(shares + (shares < 1 / 3), kind="stable")[:n_series])
    figure = new_figure(10.5, 1.9 * chosen.size + 0.9)
    grid = figure.subplots(chosen.size, squeeze=False, sharex=True)[:, 0]
    for axes, row in zip(grid, chosen, strict=True):
        values, *ends = (each[row] for each in band)
        if ends:
            style: Any = {"color": ORANGE, "alpha": 0.25, "linewidth": 0}
            axes.fill_between(range(values.size), *ends, **style, label=f"{level:.0%} interval")
        axes.plot(values, color=ORANGE, linewidth=1, label="filled, or forecast")
        readings = np.where(seen[row], values, np.nan)
        axes.plot(readings, ".-", color=BLUE, linewidth=1, markersize=2, label="observed")
        axes.axvline(max(start, 0) - 0.5, color=INK, linewidth=0.8, linestyle=":")
        places = zip(others, np.unravel_index(row, sizes) if sizes else (), strict=True)
        where = (f"{state.names[m]} = {state.levels[m].ids[int(at)]}" for m, at in places)
        axes.set_title(label(", ".join(where), 80), loc="left", fontsize=9.5)
    name_ticks(grid[-1].xaxis, names, 5, 24)
    figure.legend(
        *grid[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False
    )
    tidy(grid)
    return figure


def _time_names(ids: list[Any], times: list[int]) -> list[str]:
    """Return the last steps' names, which join their indices in each time mode."""
    sizes = [len(ids[mode]) for mode in times]
    places = np.unravel_index(np.arange(np.prod(sizes))[-_MOST_STEPS:], sizes)
    own = (ids[mode].gather(at).cast(str) for mode, at in zip(times, places, strict=True))
    return [", ".join(parts) for parts in zip(*own, strict=True)]
