"""Descent at a fixed rank: row sweeps where the loss allows them, otherwise L-BFGS."""

import math
from collections.abc import Callable

from coembed.models.parameters import Parameters
from coembed.objective.objective import Objective
from coembed.solvers.quasi_newton import quasi_newton
from coembed.solvers.sweeps import sweep


def refine(
    objective: Objective,
    start: Parameters,
    lam: float,
    keep_going: Callable[[float], bool],
    deadline: float = math.inf,
    plan: tuple[int | None, float] = (None, -math.inf),
) -> Parameters:
    """Lower the objective step by step, and return balanced parameters.

    `keep_going` hears the decrease of each step, and says whether to take another. The sweep or
    iteration in which the monotonic time passes `deadline` is the last.

    The `plan` is the number of steps, if it is known, and a distance from the lower bound that is
    enough. L-BFGS ends once it guesses that, but for missing directions, it is that near.
    """
    if objective.by_rows:
        return sweep(objective, start, lam, keep_going, deadline, plan[0])
    return quasi_newton(objective, start, lam, keep_going, deadline, plan[1])
