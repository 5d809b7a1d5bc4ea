"""The sparse regression: its pattern, optimum and bound, and its kernels."""

import time
from dataclasses import replace
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import minimum
from scipy import sparse

from coembed.core.parallel import use_threads
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.ranking.term_scores import SparseProduct, TermScores
from coembed.solvers import sparse_regression
from coembed.solvers.sparse_regression import RegressionSettings, SparseRegression

DEFAULT = RegressionSettings(ridge=6, source_exponent=0.5, target_exponent=0.25)
WEAK = RegressionSettings(ridge=0.3, source_exponent=1, target_exponent=-0.5, row_exponent=0.7)


def random_likes(n_users, n_items, share, seed=0):
    random = np.random.default_rng(seed)
    likes = (random.random((n_users, n_items)) < share) * random.uniform(0.1, 3, (n_users, n_items))
    likes[:, 3] = likes[2] = 0
    return likes


SMALL, WIDE = random_likes(14, 9, 0.4), random_likes(600, 900, 0.02)


def stored(dense):
    return SparseMatrix.of(sparse.csr_array(dense))


def problem_of(inputs, outputs=None):
    inputs = stored(inputs)
    return SparseRegression(inputs, inputs if outputs is None else stored(outputs))


def dense_of(weights):
    return weights.to_scipy().toarray().T


def mask_of(pattern):
    return dense_of(SparseMatrix(pattern, np.ones(pattern.size))) > 0


def parts_of(inputs, outputs, settings):
    """Return the rows of X and Y times the roots of their weights, and the ridges."""
    counts = (inputs > 0).sum(axis=1)
    by_row = np.maximum(counts, 1.0) ** -settings.row_exponent
    roots = np.sqrt(by_row / np.average(by_row, weights=counts))[:, None]
    sources, targets = ((each**2).sum(axis=0) + 1 for each in (inputs, outputs))
    ridges = np.outer(sources**settings.source_exponent, targets**settings.target_exponent)
    return inputs * roots, outputs * roots, settings.ridge * ridges


def exact_optimum(inputs, outputs, ridges, mask):
    total = 0.0
    for target, own in enumerate(mask.T):
        design = np.vstack([inputs[:, own], np.diag(np.sqrt(ridges[own, target]))])
        wanted = np.append(outputs[:, target], np.zeros(own.sum()))
        total += np.sum((wanted - design @ np.linalg.lstsq(design, wanted, rcond=None)[0]) ** 2) / 2
    return total


@cache
def wide():
    problem = problem_of(WIDE)
    return problem, problem.nearest_sources(100)


@pytest.mark.parametrize("settings", [DEFAULT, WEAK])
@pytest.mark.parametrize("outputs", [SMALL, random_likes(14, 6, 0.4, seed=1)])
def test_the_optimum_is_that_of_cvxpy(settings, outputs):
    problem, (x, y, ridges) = problem_of(SMALL, outputs), parts_of(SMALL, outputs, settings)
    pattern = problem.nearest_sources(5, from_itself=outputs is not SMALL)
    weights = cp.multiply(mask_of(pattern), cp.Variable(ridges.shape))
    penalty = cp.sum(cp.multiply(ridges, cp.square(weights)))
    optimum = minimum((cp.sum_squares(y - x @ weights) + penalty) / 2)
    found = problem.solve(settings, pattern, 1e-10)
    bounds = problem.certify(settings, found)
    assert (bounds.objective, bounds.lower_bound) == pytest.approx((optimum, optimum), rel=1e-7)
    np.testing.assert_allclose(dense_of(found), weights.value, atol=1e-4)


@given(st.integers(0, 2**32), st.floats(-9, 3), st.floats(-6, 3))
def test_the_bracket_holds_at_any_weights_on_any_pattern(seed, log_noise, log_ridge):
    random = np.random.default_rng(seed)
    source, target, row = random.uniform(-1, 1, 3)
    settings = RegressionSettings(
        ridge=10**log_ridge, source_exponent=source, target_exponent=target, row_exponent=row
    )
    inputs, mask = random_likes(14, 9, 0.4, seed), random.random((9, 9)) < 0.6
    inputs[:, 5] = inputs[:, 4]  # Only the ridge tells these apart.
    outputs = inputs if seed % 2 else random_likes(14, 9, 0.4, seed + 1)
    problem = problem_of(inputs, outputs)
    best = problem.solve(settings, stored(mask.T).pattern, 1e-12)
    weights = best.with_values(best.values + 10**log_noise * random.normal(size=mask.sum()))
    bounds, dense = problem.certify(settings, weights), dense_of(weights)
    x, y, ridges = parts_of(inputs, outputs, settings)
    value = (np.sum((y - x @ dense) ** 2) + np.sum(ridges * dense**2)) / 2
    assert bounds.objective == pytest.approx(value, rel=1e-10, abs=1e-12)
    assert bounds.lower_bound <= exact_optimum(x, y, ridges, mask)


@pytest.mark.parametrize("binary", [True, False])
def test_neighbours_are_the_closest_other_items(binary):
    likes = random_likes(60, 50, 0.1)
    likes = np.sign(likes) if binary else likes
    by_user = np.maximum((likes > 0).sum(axis=1), 1) ** -0.5
    by_item = np.maximum((likes**2).sum(axis=0), 1) ** -0.5
    closeness = (likes.T * by_user) @ likes * by_item * (1 - np.eye(50))
    mask = mask_of(problem_of(likes).nearest_targets(4))
    for row, picked in zip(closeness, mask, strict=True):
        np.testing.assert_allclose(np.sort(row[picked]), np.sort(row[row > 0])[-4:])
    np.testing.assert_array_equal(mask_of(problem_of(likes).nearest_sources(4)), mask.T)


def test_heavy_users_have_no_say_in_the_pattern_beyond_the_limit(monkeypatch):
    likes = np.array([[1.0, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 1]])
    monkeypatch.setattr(sparse_regression, "_MAX_PAIRINGS", 10)
    mask = mask_of(problem_of(likes).nearest_sources(4))
    np.testing.assert_array_equal(mask, np.eye(4)[[1, 0, 3, 2]])


def test_a_hub_is_the_first_source_to_go_beyond_the_limit(monkeypatch):
    likes = np.array([[1.0, 1, 1]] + [[1, 0, 0]] * 9)
    monkeypatch.setattr(sparse_regression, "_MAX_VISITS", 10)
    mask = mask_of(problem_of(likes).nearest_sources(4))
    np.testing.assert_array_equal(mask, [[0, 0, 0], [1, 0, 1], [1, 1, 0]])


def test_a_large_catalogue_has_fewer_neighbours(monkeypatch):
    monkeypatch.setattr(sparse_regression, "_MAX_WEIGHTS", 7 * 900)
    assert wide()[0].nearest_sources(100).counts.max() == 7


@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-9])
def test_the_gap_is_reached_alike_with_any_threads(tol):
    problem, results = wide()[0], []
    for n_jobs in (1, 3):
        with use_threads(n_jobs):
            found = problem.solve(WEAK, problem.nearest_sources(100), tol)
            bounds = problem.certify(WEAK, found)
        results.append((found.pattern.columns.tobytes(), found.values.tobytes(), bounds))
    assert results[0] == results[1]
    assert bounds.gap <= tol


def test_past_the_deadline_the_pattern_stays_and_the_gap_is_open():
    problem, pattern = wide()
    found = problem.solve(WEAK, pattern, 1e-6, deadline=time.monotonic())
    assert found.values.size == pattern.size
    assert problem.certify(WEAK, found).gap > 0.01


@pytest.mark.parametrize(("likes", "value"), [(np.zeros((2, 3)), 0.0), (np.eye(3), 1.5)])
def test_items_that_are_never_liked_together_have_no_weights(likes, value):
    problem = problem_of(likes)
    found = problem.solve(DEFAULT, problem.nearest_sources(2), 1e-3)
    bounds = problem.certify(DEFAULT, found)
    assert found.values.size == 0
    assert (bounds.objective, bounds.lower_bound) == pytest.approx((value, value))


def test_what_would_make_the_bound_false_is_refused():
    for change in ({"ridge": 0}, {"ridge": -1}, {"ridge": np.inf}, {"row_exponent": np.nan}):
        with pytest.raises(ValueError, match="ridge above 0"):
            replace(DEFAULT, **change)
    with pytest.raises(FloatingPointError):
        problem_of(SMALL).certify(DEFAULT, stored(np.full((9, 9), np.nan)))
    with pytest.raises(ValueError, match="do not suit"):
        problem_of(SMALL).certify(DEFAULT, stored(np.ones((10, 10))))


def test_scoring_adds_the_product():
    weights = random_likes(9, 9, 0.5, seed=1)
    scores = TermScores({"term": SparseProduct(stored(SMALL), stored(weights))})
    wanted, names = 1 + SMALL @ weights, np.array([0, 2, 4, 5, 7])
    add = scores.tiler(slice(1, 14), names)
    for columns in (slice(0, 2), slice(2, 5)):
        add(tile := np.ones((13, names[columns].size)), columns)
        np.testing.assert_allclose(tile, wanted[1:, names[columns]])
    listed = Pattern.of(sparse.csr_array(random_likes(14, 9, 0.7, seed=2)))
    scores.add_to_listed(found := np.ones(listed.size), listed)
    np.testing.assert_allclose(found, wanted[listed.rows, listed.columns])
