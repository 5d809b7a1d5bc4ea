"""The time term's problem against CVXPY, and its bound at any point."""

from dataclasses import replace
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from problems import minimum
from scipy.linalg import block_diag
from scipy.special import xlogy

from coembed.losses.elements import ELEMENT_LOSSES
from coembed.models.time_term import Bases, Grid, TimeTerm, Variances
from coembed.solvers.multilinear.time_problem import HUBER_DELTA, TimeProblem
from coembed.solvers.options import Options

SHAPE = (2, 5, 3)
CASES = [(loss, False) for loss in ELEMENT_LOSSES] + [("squared", True), ("huber", True)]
RANDOM = np.random.default_rng(0)
# The bound must not rest on the patterns being orthogonal, since a file's may not be.
BASES = Bases([[RANDOM.normal(size=(n, n)) for n in own] for own in ([2], [3, 2], [3])])
VARIANCES = Variances(
    BASES,
    RANDOM.uniform(0.01, 1, [len(own) for own in BASES.bands]),
    *RANDOM.uniform(0.5, 3, (2, 2, 1, 1)),
    *RANDOM.uniform(0.3, 2, (3, 2, 1, 3)),
)
COUNTS = RANDOM.integers(3, size=SHAPE) * 1.0
VALUES = {
    "squared": RANDOM.normal(0, 3, SHAPE),
    "huber": RANDOM.normal(0, 10, SHAPE),
    "poisson": RANDOM.poisson(1.5, SHAPE) * 1.0,
    "logistic": RANDOM.integers(3, size=SHAPE) / 2,
}
ZERO = TimeTerm(VARIANCES, np.zeros(SHAPE), np.zeros(SHAPE), [])


def problem_of(loss, nonnegative):
    grid = Grid(VALUES[loss] * (COUNTS > 0), COUNTS)
    return TimeProblem(grid, VARIANCES, ELEMENT_LOSSES[loss], nonnegative)


@cache
def optimum(loss, nonnegative):
    """Both parts are written as a covariance's root times a vector with a plain ridge."""
    own, values, lags = VARIANCES, VALUES[loss].ravel(), np.abs(np.subtract.outer(*[range(15)] * 2))
    centres, scales, noise, drift = (
        np.broadcast_to(each, SHAPE).ravel()
        for each in (own.centres, own.scales, own.noise, own.drift)
    )
    first, second, third = (block_diag(*blocks) for blocks in BASES.blocks)
    shared = np.kron(np.kron(first, second), third) * own.deviations.ravel()
    chains = block_diag(*(np.exp(-lags / length) for length in own.lengths.ravel()))
    roots = np.hstack([shared, np.sqrt(drift)[:, None] * np.linalg.cholesky(chains)])
    scores = centres + (scales[:, None] * roots) @ (point := cp.Variable(60))
    errors = cp.multiply(scores - values, 1 / (scales * np.sqrt(noise)))
    if loss in ("squared", "huber"):
        costs = (cp.square(errors) if loss == "squared" else cp.huber(errors, HUBER_DELTA)) / 2
    else:
        rates = cp.exp(scores) - values
        odds = cp.logistic(scores) + xlogy(1 - values, np.abs(1 - values))
        costs = (rates if loss == "poisson" else odds) - cp.multiply(values, scores)
        costs = (costs + xlogy(values, values)) / noise
    value = COUNTS.ravel() @ costs + cp.sum_squares(point) / 2
    return minimum(value, [scores >= 0] * nonnegative, eps=1e-8)


@pytest.mark.parametrize(("loss", "nonnegative"), CASES)
def test_the_optimum_is_cvxpys(loss, nonnegative):
    solution = problem_of(loss, nonnegative).solve(ZERO, Options(tol=1e-6))
    assert solution.certificate.status == "optimal"
    assert solution.certificate.objective == pytest.approx(optimum(loss, nonnegative), rel=1e-5)
    assert (solution.point.scores().min() > -1e-9) == nonnegative


@pytest.mark.parametrize(("loss", "nonnegative"), CASES)
def test_the_bound_never_exceeds_the_optimum(loss, nonnegative):
    problem, random, best = problem_of(loss, nonnegative), np.random.default_rng(1), 0
    near = problem.solve(ZERO, Options(tol=1e-4)).point
    for size in np.geomspace(1e-5, 10, 60):
        core, local, *multipliers = (
            each * (1 - size * random.random(SHAPE))
            for each in (near.core, near.local, *near.multipliers)
        )
        bounds = problem.bracket(replace(near, core=core, local=local, multipliers=multipliers))
        assert bounds.lower_bound <= optimum(loss, nonnegative) * (1 + 1e-6)
        assert bounds.violation > 0 or bounds.objective >= optimum(loss, nonnegative) * (1 - 1e-6)
        best = max(best, bounds.lower_bound)
    assert best > 0.99 * optimum(loss, nonnegative)


def test_a_late_solve_is_not_called_optimal():
    assert (
        problem_of("squared", False).solve(ZERO, Options(deadline=0)).certificate.status == "budget"
    )
