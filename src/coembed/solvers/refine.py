"""Descent at a fixed rank: row sweeps where the loss allows them, otherwise L-BFGS."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from coembed.models.parameters import Parameters
from coembed.objective.objective import Objective
from coembed.solvers.quasi_newton import quasi_newton
from coembed.solvers.sweeps import sweep


@dataclass(frozen=True)
class Plan:
    """When a descent is to end."""

    # The sweep or iteration that passes this monotonic time is the last.
    deadline: float = math.inf
    n_steps: int | None = None  # If it is known, sweeps overshoot to suit it.
    slack: float = -math.inf  # L-BFGS ends this near to its guess of the lower bound at its rank.


def refine(
    objective: Objective,
    start: Parameters,
    lam: float,
    keep_going: Callable[[float], bool],
    plan: Plan | None = None,
) -> Parameters:
    """Lower the objective step by step, and return balanced parameters.

    `keep_going` hears the decrease of each step, and says whether to take another.
    """
    plan = plan or Plan()
    if objective.by_rows:
        return sweep(objective, start, lam, keep_going, plan.deadline, plan.n_steps)
    return quasi_newton(objective, start, lam, keep_going, plan.deadline, plan.slack)
