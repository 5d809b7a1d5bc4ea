"""A short record of how the final fit converged, kept with the model."""

import math
from typing import NamedTuple

from coembed.core.certificate import Progress, ProgressCallback

_MOST_STEPS = 128


class Step(NamedTuple):
    """One report. Both values are the solver's running estimates, and prove nothing."""

    number: int  # Counted from 1.
    rank: int
    objective: float
    gap: float | None  # None unless it was estimated at this step.


class TraceRecorder:
    """Passes reports on, and keeps evenly spaced ones of those at `lam`, with the last."""

    def __init__(self, lam: float, report: ProgressCallback | None) -> None:
        self._lam, self._report = lam, report
        self._stride = 1
        self._last_gap: float | None = None
        self.steps: list[Step] = []

    def __call__(self, progress: Progress) -> None:
        if self.steps and progress.lam > self._lam:  # It was raised, to lower the rank.
            self._lam, self._stride, self.steps = progress.lam, 1, []
        # A solver may pass through larger values of lam, whose objectives are other functions.
        if progress.lam == self._lam and math.isfinite(progress.objective):
            self._keep(progress)
        if self._report is not None:
            self._report(progress)

    def _keep(self, progress: Progress) -> None:
        gap, number = progress.gap, self.steps[-1].number + 1 if self.steps else 1
        # Between two estimates a solver repeats the old one.
        fresh = float(gap) if gap is not None and gap != self._last_gap else math.inf
        self._last_gap = gap
        step = Step(
            number,
            int(progress.rank),
            float(progress.objective),
            fresh if math.isfinite(fresh) else None,
        )
        if len(self.steps) >= _MOST_STEPS:
            self._stride *= 2
            kept, self.steps = self.steps, []
            for each in kept:
                self._add(each)
        self._add(step)

    def _add(self, step: Step) -> None:
        """Keep the first step, and of each stride the last with a gap, and the latest of all."""
        steps = self.steps
        steps.append(step)
        if len(steps) > 3 and steps[-2].number // self._stride == steps[-3].number // self._stride:
            del steps[-2 if steps[-2].gap is None else -3]
