"""When L-BFGS ends a round."""

import math

import numpy as np
import pytest
from problems import Case, objective_of

from coembed.solvers.certify import certify
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.options import Options
from coembed.solvers.quasi_newton import gap_at_rank, quasi_newton

CASES = [
    Case("softmax", free=("bias",), seed=4),
    Case("logistic", "alignment", lam=0.7, attributes=True, seed=9),
    Case("logistic", "distance", lam=0.7, attributes=True, seed=9),
]


def near_optimum(case):
    objective = objective_of(case)
    best = FactoredProblem(objective).solve(case.lam, None, Options(tol=1e-7)).point
    return objective, best.unflatten(best.flatten() * 0.999)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_guess_is_near_the_certified_gap(case):
    objective, at = near_optimum(case)
    gradient = objective.value_and_gradient(at, case.lam)[1]
    bounds = certify(objective, at, case.lam, Options(tol=1e-12, bound="exact"))
    guess = gap_at_rank(at, gradient, case.lam, objective.free_ridge)
    assert guess == pytest.approx(bounds.objective - bounds.lower_bound, rel=0.2)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_round_ends_once_the_gap_is_small_enough(case):
    objective, start = near_optimum(case)
    steps = {-math.inf: [], 1e-3: []}
    for slack, told in steps.items():
        end = quasi_newton(
            objective,
            start,
            case.lam,
            lambda d, told=told: told.append(d) or len(told) < 10,
            np.inf,
            slack,
        )
    assert len(steps[1e-3]) < len(steps[-math.inf])
    bounds = certify(objective, end, case.lam, Options(tol=1e-12, bound="exact"))
    assert bounds.objective - bounds.lower_bound < 2e-3
