"""A graph's unfolding against CVXPY, written densely from the manual's formulas."""

import warnings

import cvxpy as cp
import numpy as np
import polars as pl
import pytest

from coembed import LinkPredictor, NotOptimalWarning

SIZE, LAM, CONFIDENCE = 6, 1.5, 4


def scale(counts, exponent):
    penalties = (counts + 1.0) ** exponent
    return np.sqrt(penalties.mean() / penalties)


@pytest.mark.parametrize(("symmetric", "exponent"), [(False, 0.0), (False, 0.5), (True, 0.5)])
def test_the_bounds_and_the_scores_are_those_of_cvxpy(symmetric, exponent):
    random, flip = np.random.default_rng(0), int(not symmetric)
    every = np.argwhere(np.ones((SIZE, 2, SIZE)))
    every = every[every[:, 0] < every[:, 2]] if symmetric else every
    facts = every[random.random(len(every)) < 0.35]
    weights = random.uniform(0.5, 2, len(facts))
    cells = np.zeros((SIZE, 4, SIZE))
    cells[facts[:, 0], 2 * facts[:, 1], facts[:, 2]] = weights
    cells[facts[:, 2], 2 * facts[:, 1] + flip, facts[:, 0]] = weights
    asked = cells.any(axis=2)
    linked = cells[asked] > 0
    scales = np.outer(scale(linked.sum(axis=1), exponent), scale(linked.sum(axis=0), exponent))
    matrix = cp.Variable(linked.shape)
    errors = cp.square(cp.multiply(scales, matrix) - linked)
    loss = cp.sum(cp.multiply(np.where(linked, CONFIDENCE * cells[asked], 1), errors)) / 2
    optimum = cp.Problem(cp.Minimize(loss + LAM * cp.normNuc(matrix))).solve(cp.CLARABEL)

    names = ["source", "relation", "target"]
    table = pl.DataFrame(facts, names, orient="row").with_columns(weight=weights)
    given = {"penalty": "unfolding", "symmetric": symmetric, "frequency_exponent": exponent}
    for limit in ({"max_time": 0}, {"max_rank": 1}, {"tol": 1e-6}):
        with warnings.catch_warnings(action="ignore", category=NotOptimalWarning):
            model = LinkPredictor(lam=LAM, **given, **limit).fit(table)
        found = model.certificate_
        assert found.lower_bound <= optimum * (1 + 1e-7) <= found.objective * (1 + 1e-6)
    assert found.objective == pytest.approx(optimum, rel=1e-5)

    cells[asked] = scales * matrix.value
    sources, relations, targets = every.T
    both = cells[sources, 2 * relations, targets] + cells[targets, 2 * relations + flip, sources]
    apart = model.score_pairs(pl.DataFrame(every, names, orient="row")) - both / 2
    assert np.ptp(apart) < 5e-3  # They differ by the threshold.
