"""Descent on all factors and free variables at once, by preconditioned L-BFGS."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.linalg.dense import column_dots, cross
from coembed.linalg.lbfgs import minimise
from coembed.models.parameters import Parameters
from coembed.objective.objective import Objective

_ITERATIONS_PER_STEP = 4  # They achieve about as much as one sweep.


def quasi_newton(
    objective: Objective,
    start: Parameters,
    lam: float,
    keep_going: Callable[[float], bool],
    deadline: float,
    slack: float,
) -> Parameters:
    """Do as `refine` states, and end with the step that brings `gap_at_rank` below `slack`."""
    while True:
        run = _Run(objective, start, lam, keep_going, slack)
        curvature = objective.preconditioner(start, lam)
        end = minimise(run.evaluate, start.flatten(), curvature, run.after_iteration, deadline)
        start = start.unflatten(end).balanced()
        if not (run.outgrown and start.rank) or time.monotonic() >= deadline:
            return start


@dataclass(eq=False)
class _Run:
    """The iterations under one preconditioner."""

    objective: Objective
    start: Parameters
    lam: float
    keep_going: Callable[[float], bool]
    slack: float
    outgrown: bool = False  # The factors moved by more than their length, so it no longer fits.
    _decreases: list[float] = field(default_factory=list)
    _last: tuple[Parameters, Parameters] = field(init=False)  # A point and its gradient.

    def evaluate(self, vector: FloatArray) -> tuple[float, FloatArray]:
        at = self.start.unflatten(vector)
        value, gradient = self.objective.value_and_gradient(at, self.lam)
        self._last = at, gradient
        return value, gradient.flatten()

    def after_iteration(self, decrease: float) -> bool:
        self._decreases.append(decrease)
        step_done = len(self._decreases) % _ITERATIONS_PER_STEP == 0
        if not step_done:
            return True
        if not self.keep_going(sum(self._decreases[-_ITERATIONS_PER_STEP:])):
            return False
        if decrease < self.slack:
            gap = gap_at_rank(*self._last, self.lam, self.objective.free_ridge)
            return gap >= self.slack
        pairs = list(zip(self.start.arrays()[:-1], self._last[0].arrays()[:-1], strict=True))
        # That is |new - old|^2 > |old|^2.
        self.outgrown = sum(float(np.vdot(new, new - 2 * old)) for old, new in pairs) > 0
        return not self.outgrown


def gap_at_rank(at: Parameters, gradient: Parameters, lam: float, free_ridge: float) -> float:
    """Guess P less its lower bound, if no direction is missing, from the gradient in the factors.

    They should be nearly balanced. At the optimum, -G is `lam` along each of their directions. Its
    largest excess over that, as a share, costs the same share of the penalty.
    """
    excess = unmet = penalty = 0.0
    for block, slopes in zip(at.blocks, gradient.blocks, strict=True):
        own, pull = np.concatenate(block.arrays()), np.concatenate(slopes.arrays())
        lengths, sides = np.maximum(column_dots(own, own), 1e-30), len(block.arrays())
        inside = cross(own, pull) / np.sqrt(np.outer(lengths, lengths)) * (sides / 2)  # U'GV + lam
        leak = np.max(column_dots(pull, pull) / lengths, initial=0) * (sides / 2 / lam) ** 2
        lowest = np.linalg.eigvalsh(inside + inside.T).min(initial=0) / 2
        excess = max(excess, leak - lowest / lam)
        unmet += np.diag(inside) @ lengths / sides
        penalty += lam * lengths.sum() / sides
    return float(excess * penalty + unmet + gradient.free @ gradient.free / (2 * free_ridge))
