"""Poisson and logistic losses, a floor, and pairs of modes, against CVXPY."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from problems import minimum
from scipy.special import xlogy

from coembed.linalg.unfolding import unfold
from coembed.models.measurements import Probes
from coembed.solvers.options import Options
from coembed.tasks.tensors.objective import TensorSettings, problem_of

SHAPE, SIZE, LAM, OFFSET, DELTA, SMOOTHNESS = (3, 2, 4), 18, 0.3, 0.4, 0.5, 0.3
RANDOM = np.random.default_rng(0)
CELLS = {"distinct": RANDOM.permutation(24)[:SIZE], "repeated": RANDOM.integers(24, size=SIZE)}
VALUES = dict.fromkeys(("squared", "huber"), RANDOM.normal(0, 2, SIZE))
VALUES |= {"poisson": RANDOM.poisson(2, SIZE) * 1.0, "logistic": RANDOM.integers(3, size=SIZE) / 2}
FLOOR, NUMBERS = RANDOM.normal(0, 0.5, SHAPE), np.arange(24).reshape(SHAPE)
CASES = [
    *(f"{loss} overlapped {cells}" for loss in ("poisson", "logistic") for cells in CELLS),
    *(f"{loss} latent repeated" for loss in ("huber", "poisson", "logistic")),
    *(f"{loss} pairwise repeated" for loss in ("squared", "poisson")),
    *(f"squared {penalty} repeated floor" for penalty in ("overlapped", "latent")),
    "huber overlapped repeated floor",
    "squared overlapped distinct floor smooth",
]


def optimum(settings, cells, values):
    if settings.penalty == "pairwise":
        pairs, places = [*combinations(range(3), 2)], np.indices(SHAPE).reshape(3, -1)
        parts = [cp.Variable((SHAPE[a], SHAPE[b])) for a, b in pairs]
        tensor = sum(m[places[a], places[b]] for m, (a, b) in zip(parts, pairs, strict=True))
    else:
        own = [cp.Variable(24) for _ in range(3 if settings.penalty == "latent" else 1)]
        tensor, parts = sum(own), [own[m % len(own)][unfold(NUMBERS, (m,))] for m in range(3)]
    scores, weights = tensor[cells], settings.weights(SHAPE).values()
    linear = xlogy(values, np.abs(values)) - cp.multiply(values, scores + OFFSET)
    costs = {
        "squared": cp.square(scores - values) / 2,
        "huber": cp.huber(scores - values, DELTA) / 2,
        "poisson": cp.exp(scores + OFFSET) - values + linear,
        "logistic": cp.logistic(scores + OFFSET) + xlogy(1 - values, np.abs(1 - values)) + linear,
    }[settings.loss]
    value = cp.sum(costs) + LAM * sum(
        w * cp.normNuc(m) for w, m in zip(weights, parts, strict=True)
    )
    steps = tensor[NUMBERS[..., 1:].ravel()] - tensor[NUMBERS[..., :-1].ravel()]
    value += settings.smoothness / 2 * cp.sum_squares(steps)
    return minimum(value, [tensor >= FLOOR.ravel()] * settings.nonnegative, eps=1e-8)


@pytest.mark.parametrize("case", CASES)
def test_the_optimum_is_cvxpys_and_no_iterates_bound_exceeds_it(case):
    loss, penalty, cells, *flags = case.split()
    more = {"smooth_modes": [2], "smoothness": SMOOTHNESS} if "smooth" in flags else {}
    settings = TensorSettings(
        penalty=penalty, loss=loss, delta=DELTA, nonnegative=bool(flags), **more
    )
    probes, iterates = Probes(np.unravel_index(CELLS[cells], SHAPE), SHAPE), []
    problem = problem_of(probes, VALUES[loss], settings, OFFSET, FLOOR if flags else None)
    solution = problem.solve(LAM, None, Options(tol=1e-5, keep=iterates.append), None)
    best = optimum(settings, CELLS[cells], VALUES[loss])
    assert solution.certificate.status == "optimal"
    assert solution.certificate.objective == pytest.approx(best, rel=3e-5)
    assert not flags or np.all(solution.point.dense() >= FLOOR - 1e-12)
    assert iterates
    for point in iterates:
        for lam in LAM, 0.5 * LAM:  # The optimum only falls with lam.
            assert problem.certify(lam, point, Options(), "budget").lower_bound <= best * (1 + 1e-6)
