"""Logistic and Poisson regression: the optimum, and the bound at any weights."""

import cvxpy as cp
import numpy as np
import pytest
from problems import minimum
from scipy.special import xlogy

from coembed.solvers.small_regression import SmallRegression


def problem_of(loss, seed):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(30, 4))
    counts = random.poisson(np.exp(inputs[:, 0])) * 1.0
    return SmallRegression(inputs, counts if loss == "poisson" else np.sign(counts), loss, 0.5)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_the_optimum_is_reached_and_no_bound_exceeds_it(loss, seed):
    problem, weights = problem_of(loss, seed), cp.Variable(4)
    scores, wanted = problem.inputs @ weights, problem.outputs
    each = cp.logistic(scores)
    if loss == "poisson":
        each = cp.exp(scores) + xlogy(wanted, wanted) - wanted
    optimum = minimum(cp.sum(each) - wanted @ scores + cp.sum_squares(weights) / 4)
    best = problem.solve()
    assert problem.certify(best).objective == pytest.approx(optimum, rel=1e-6)
    assert problem.certify(best).gap < 1e-9
    for scale in 10.0 ** np.arange(-6, 1):
        bounds = problem.certify(best + scale * np.random.default_rng(1).normal(size=4))
        assert bounds.lower_bound <= problem.certify(best).objective <= bounds.objective + 1e-10


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_the_gradient_is_that_of_the_objective(loss):
    problem, at = problem_of(loss, 0), np.array([0.3, -0.2, 0.1, 0.5])
    ups, downs = ([problem._linearise(at + h * e)[0] for e in np.eye(4)] for h in (1e-6, -1e-6))
    np.testing.assert_allclose(problem._linearise(at)[1], np.subtract(ups, downs) / 2e-6, 1e-6)


def test_steps_that_overflow_are_shortened():
    problem = SmallRegression(np.array([[1.0], [9.0]]), np.array([0.0, 1e6]), "poisson")
    assert problem.certify(problem.solve()).gap < 1e-3


def test_no_rows_are_no_problem():
    problem = SmallRegression(np.zeros((0, 3)), np.zeros(0), "logistic")
    assert problem.certify(problem.solve()).judged(1e-9, "budget").status == "optimal"
