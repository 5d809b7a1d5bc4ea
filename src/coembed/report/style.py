"""What all plots share: colours, blank axes, and users' text as plain labels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from coembed.core.text import printable

BLUE, ORANGE, GREEN, GREY, INK = "#2563b8", "#d9730d", "#1a8a5a", "#98a2b0", "#3d4757"
COLOURS = (BLUE, ORANGE, GREEN, "#9350b8", "#c93f5b", "#1598b0", "#8a6d1f", "#5b6573")
_LONGEST_LABEL = 40
_LONGEST_VALUE = 200


def shortened(value: Any, length: int) -> str:
    """Return any value as one printable line of at most `length` characters."""
    text = printable(str(value)[: length + 1])
    return text if len(text) <= length else f"{text[: length - 1]}…"


def shown(value: Any) -> str:
    """Format a setting or a size for reading."""
    if isinstance(value, Mapping):
        value = ", ".join(f"{name} = {each}" for name, each in value.items())
    elif isinstance(value, list | tuple):
        value = ", ".join(map(shown, value))
    elif isinstance(value, bool):
        value = "yes" if value else "no"
    elif isinstance(value, int | float):
        value = f"{value:,}" if isinstance(value, int) else f"{value:,.5g}"
    return shortened(value, _LONGEST_VALUE)


def label(value: Any, length: int = _LONGEST_LABEL) -> str:
    """Return text that Matplotlib shows as it is: ``$`` starts no formula, ``_`` hides nothing."""
    text = shortened(value, length).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def name_ticks(axis: Axis, names: Sequence[Any], count: int, length: int) -> None:
    """Label up to `count` evenly spaced places of an axis that has a place for each name."""
    ticks = np.unique(np.linspace(0, len(names) - 1, count).round().astype(np.int64))
    axis.set_ticks(ticks, [label(names[tick], length) for tick in ticks])


def new_figure(width: float, height: float) -> Figure:
    """Return a figure that pyplot does not track, so that no window or backend is needed."""
    return Figure((width, height), layout="constrained")


def tidy(every: Iterable[Axes]) -> None:
    """Leave light rules, and nothing else that is not data."""
    for axes in every:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=9)
        axes.grid(color="#e8ebf0", linewidth=0.8)
        axes.set_axisbelow(True)
        for text in (axes.xaxis.label, axes.yaxis.label):
            text.set_color(INK)
