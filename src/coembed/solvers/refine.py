"""Descent at a fixed rank: row sweeps where the loss allows them, otherwise L-BFGS."""

import math
from collections.abc import Callable

from coembed.core.arrays import FloatArray
from coembed.linalg.lbfgs import minimise
from coembed.models.parameters import Parameters
from coembed.objective.objective import Objective
from coembed.solvers.sweeps import is_swept, sweep

_ITERATIONS_PER_STEP = 4  # L-BFGS iterations that achieve about as much as one sweep.


def refine(
    objective: Objective,
    start: Parameters,
    lam: float,
    keep_going: Callable[[float], bool],
    deadline: float = math.inf,
    n_steps: int | None = None,
) -> Parameters:
    """Lower the objective step by step, and return balanced parameters.

    `keep_going` hears the decrease of each step, and says whether to take another. The sweep or
    iteration in which the monotonic time passes `deadline` is the last. `n_steps` is how many
    steps are planned, if that is known.
    """
    if is_swept(objective):
        return sweep(objective, start, lam, keep_going, deadline, n_steps)
    return _quasi_newton(objective, start, lam, keep_going, deadline).balanced()


def _quasi_newton(
    objective: Objective,
    start: Parameters,
    lam: float,
    keep_going: Callable[[float], bool],
    deadline: float,
) -> Parameters:
    def function(vector: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = objective.value_and_gradient(start.unflatten(vector), lam)
        return value, gradient.flatten()

    decreases: list[float] = []

    def after_iteration(decrease: float) -> bool:
        decreases.append(decrease)
        step_done = len(decreases) % _ITERATIONS_PER_STEP == 0
        return not step_done or keep_going(sum(decreases[-_ITERATIONS_PER_STEP:]))

    curvature = objective.preconditioner(start, lam)
    return start.unflatten(
        minimise(function, start.flatten(), curvature, after_iteration, deadline)
    )
