"""Figures of quality against time, written beside the manual."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

Curve = np.ndarray  # Rows of (seconds, quality).

_MARKS = ("o-", "s--", "^:")


def draw(
    name: str, panels: dict[tuple[str, str], dict[str, Curve]], logarithmic: bool = False
) -> None:
    """Draw a panel for each (title, measure), unless there is none."""
    if not panels:
        return
    figure = Figure(figsize=(4.5 * len(panels), 3.5), layout="constrained")
    places = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, ((title, measure), curves) in zip(places, panels.items(), strict=True):
        for (label, curve), mark in zip(curves.items(), _MARKS, strict=False):
            axes.plot(*curve.T, mark, label=label, markersize=3 if len(curve) > 1 else 8)
        axes.set(title=title, xlabel="Seconds", ylabel=measure, xlim=0)
        axes.set_yscale("log" if logarithmic else "linear")
        axes.legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / name, dpi=100, metadata={"Software": None})
