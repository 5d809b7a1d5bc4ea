"""A false certificate is the worst possible bug: no point may prove more than the optimum."""

from dataclasses import replace
from functools import cache
from itertools import product
from unittest import mock

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import (
    ALPHA,
    CASES,
    Case,
    ceiling,
    ceiling_of,
    cvxpy_loss,
    dense_value,
    objective_of,
    optimum_of,
    random_parameters,
)
from scipy import sparse

from coembed import MultiLabelClassifier
from coembed.core.arrays import SINGLE
from coembed.linalg.operators import LowRankPlusSparse
from coembed.linalg.sparse import SparseMatrix
from coembed.models.parameters import Factors, Parameters
from coembed.objective.catalogue import LOSSES
from coembed.solvers import factored
from coembed.solvers.bounds import Split, excess_over, norm_from_parts
from coembed.solvers.certify import certify
from coembed.solvers.factored import FactoredProblem
from coembed.solvers.options import Options
from coembed.tasks.pairs.objective import PairObjective, Pairs, PairSettings

cases, seeds = st.sampled_from(CASES), st.integers(0, 2**32)
BOUNDS = ["exact", "probabilistic"]
bounds = st.sampled_from(BOUNDS)


SLACK = 1e-7  # CVXPY's own error.


def tight_tol(case):
    return 1e-4 if case.staged else 1e-7  # Each digit costs a stage.


@cache
def solved_with_iterates(case, tol=None):
    refine, first = factored.refine, objective_of(case)
    iterates = [(first, first.model.zero(np.dtype(float)))]

    def record(objective, *arguments):
        iterates.append((objective, refine(objective, *arguments)))
        return iterates[-1][1]

    with mock.patch.object(factored, "refine", record):
        options = Options(tol=tol or tight_tol(case), bound="exact")
        return FactoredProblem(first).solve(case.lam, None, options), iterates


def solved(case):
    return solved_with_iterates(case)[0]


def assert_optimal(case, solution, bound, tol):
    certificate, optimum = solution.certificate, optimum_of(case)
    assert (certificate.status, certificate.bound) == ("optimal", bound)
    assert 0 <= certificate.gap <= tol
    assert certificate.lower_bound <= optimum * (1 + SLACK)
    assert certificate.objective >= optimum * (1 - SLACK - certificate.violation)
    assert certificate.violation <= tol * case.closer
    assert certificate.objective == pytest.approx(dense_value(case, solution.point), rel=1e-6)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_certificate_brackets_the_cvxpy_optimum(case):
    assert_optimal(case, solved(case), "exact", tight_tol(case))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_any_start_reaches_it_with_the_probable_bound(case):
    start = random_parameters(case, np.random.default_rng(1), rank=12)
    options = Options(tol=1e-3, bound="probabilistic")
    solution = FactoredProblem(objective_of(case)).solve(case.lam, start, options)
    assert_optimal(case, solution, "probabilistic", 1e-3)


def last_stage(case):
    """Its smoothing and multipliers give the tightest bound."""
    return solved_with_iterates(case)[1][-1][0]


def assert_brackets(case, parameters, objectives, bounds, tol=1e-12):
    value = dense_value(case, parameters)
    for objective, bound in product(objectives, bounds):
        bracket = certify(objective, parameters, case.lam, Options(tol=tol, bound=bound))
        assert 0 <= bracket.lower_bound <= optimum_of(case) * (1 + SLACK)
        assert bracket.objective >= value * (1 - 1e-10)


@settings(max_examples=300)
@given(cases, seeds, st.integers(0, 11), st.floats(-3, 1), bounds)
def test_the_bound_holds_at_random_points(case, seed, rank, log_size, bound):
    point = random_parameters(case, np.random.default_rng(seed), rank, 10**log_size)
    stages = [objective_of(case), last_stage(case)] if case.staged else [last_stage(case)]
    assert_brackets(case, point, stages, [bound])


@settings(max_examples=400)
@given(cases, seeds, st.floats(-6, -0.5), st.integers(0, 2), bounds, st.sampled_from([1e-12, 1e-2]))
def test_the_bound_holds_near_the_optimum_where_it_is_tight(
    case, seed, log_noise, dropped, bound, tol
):
    best = solved(case).point
    best = best.truncated(max(best.blocks[0].rank - dropped, 0))
    vector = best.flatten()
    noise = 10**log_noise * np.random.default_rng(seed).normal(size=vector.size)
    assert_brackets(case, best.unflatten(vector + noise), [last_stage(case)], [bound], tol)


@given(cases, bounds, st.floats(-9, 0))
def test_the_bound_holds_with_dependent_and_unbalanced_factors(case, bound, log_tilt):
    best, tilt = solved(case).point, 10**log_tilt
    blocks = tuple(
        Factors.of_root(np.hstack([b.left * tilt, b.left * np.sqrt(1 - tilt**2)]))
        if b.semidefinite
        else Factors(np.hstack([b.left, b.left]) * tilt, np.hstack([b.right, b.right]) / (2 * tilt))
        for b in best.blocks
    )
    assert_brackets(case, Parameters(blocks, best.free), [last_stage(case)], [bound])


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_bound_holds_at_every_iterate(case):
    for objective, point in solved_with_iterates(case)[1]:
        assert_brackets(case, point, [objective], BOUNDS)


CORNERED_OR_RANKING = ["hinge", "owa", "auc", "margin"]
BADLY_SCALED = [
    Case(loss, attributes=True, shape=(6, 5), seed=20 + k, shards=1, **scales)
    for loss in CORNERED_OR_RANKING
    for k, scales in enumerate(
        [
            {"columns": (-6, 6), "lam": 1e6},
            {"columns": (-6, 6), "lam": 1e10, "weights": (-6, 6), "free": ("bias",)},
            {"columns": (-6, 0), "lam": 1e-8, "weights": (-9, -6), "ridge": 1e-6},
            {"columns": (-6, 6), "lam": 1e-6, "unlisted": "unknown"},
            {"columns": (0, 6), "lam": 1e13, "weights": (6, 9), "geometry": "distance"},
        ]
    )
]


@pytest.mark.parametrize("case", BADLY_SCALED, ids=str)
def test_the_bound_holds_at_every_iterate_on_badly_scaled_data(case, monkeypatch):
    monkeypatch.setattr(factored, "MAX_ROUNDS", 8)
    iterates = [pair for tol in (1e-3, 1e-8) for pair in solved_with_iterates(case, tol)[1]]
    lower, upper = [], [ceiling_of(case)]
    for objective, point in iterates:
        # The certificate works in float64, so a float32 point would be the same point twice.
        for at in [point] if point.precision == SINGLE else [point, point.astype(SINGLE)]:
            upper.append(dense_value(case, at))
            for bound in BOUNDS:
                bracket = certify(objective, at, case.lam, Options(tol=1e-12, bound=bound))
                assert bracket.objective >= upper[-1] * (1 - 1e-9)
                lower.append(bracket.lower_bound)
    # Every value is that of a feasible point, so no slack is needed for the reference.
    assert max(lower) <= min(upper) * (1 + 1e-12)


def test_smoothing_that_dwarfs_the_objective_is_taken_off_safely(monkeypatch):
    monkeypatch.setattr(factored, "MAX_ROUNDS", 10)
    scales = {"columns": (0, 6), "weights": (6, 9), "shape": (6, 5), "unlisted": "unknown"}
    case = Case(
        "owa_prediction", surrogate="logistic", lam=7e-4, attributes=True, seed=161, **scales
    )
    for _, point in solved_with_iterates(case, 1e-8)[1]:
        bracket = certify(objective_of(case), point, case.lam, Options())
        assert bracket.objective >= dense_value(case, point) * (1 - 1e-9)


@pytest.mark.filterwarnings("ignore::coembed.NotOptimalWarning")
@pytest.mark.parametrize("loss", CORNERED_OR_RANKING)
@pytest.mark.parametrize(("lam", "bound"), [(1e5, "exact"), (1e7, "probabilistic")])
def test_a_classifier_on_unscaled_columns_proves_no_more_than_is_true(
    loss, lam, bound, monkeypatch
):
    monkeypatch.setattr(factored, "MAX_ROUNDS", 10)
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(10, 4)) * np.logspace(-6, 6, 4), random.random((10, 4)) < 0.4
    weights, null = np.logspace(-3, 3, 10), LOSSES[loss].family == "threshold"
    ordered = {"owa_weights": ALPHA[:4].tolist()} if loss == "owa" else {}
    model = MultiLabelClassifier(loss=loss, lam=lam, bound=bound, standardize=False, **ordered)
    certificate = model.fit(rows, labels.astype(int), sample_weight=weights).certificate_
    block, signs = cp.Variable((4, 4 + null)), np.pad(2.0 * labels - 1, ((0, 0), (0, int(null))))
    value = cvxpy_loss(loss, signs, rows @ block, weights) + lam * cp.normNuc(block)
    assert certificate.lower_bound <= ceiling(value) * (1 + 1e-12)


def test_the_loss_adds_to_mu_only_where_every_score_has_its_own_parameter():
    assert objective_of(Case(confidence=(0.25, 3), ridge=0.5)).strong_convexity == 0.75
    for case in (Case(free=("bias",)), Case(second_block=True), Case("softmax")):
        assert objective_of(case).strong_convexity == 0


@given(seeds, st.integers(0, 6), st.integers(0, 6), st.floats(0.1, 6))
def test_a_split_overestimates_the_norm_and_the_excess(seed, n_left, n_right, lam):
    random = np.random.default_rng(seed)
    matrix, pull = random.normal(size=(9, 7)), random.normal(size=(n_left, n_right))
    left = np.linalg.qr(random.normal(size=(9, 9)))[0][:, :n_left].copy()
    right = np.linalg.qr(random.normal(size=(7, 7)))[0][:, :n_right].copy()
    entries = SparseMatrix.of(sparse.csr_array(matrix))
    split = Split.of(LowRankPlusSparse(np.zeros((9, 0)), np.zeros((7, 0)), entries), left, right)
    rho = np.linalg.norm((np.eye(9) - left @ left.T) @ matrix @ (np.eye(7) - right @ right.T), 2)
    assert norm_from_parts(split.norm_parts(), rho) >= np.linalg.norm(matrix, 2) - 1e-9
    excess = excess_over(np.linalg.svd(left @ pull @ right.T - matrix, compute_uv=False), lam)
    outside = min(9 - n_left, 7 - n_right) * max(rho - lam, 0) ** 2
    assert split.excess_part(pull, lam) + outside >= excess - 1e-9


@pytest.mark.parametrize(("loss", "lam"), [("squared", 14.0), ("softmax", 7.0)])
def test_lanczos_closes_the_gap_where_it_cannot_span_the_space(loss, lam):
    random = np.random.default_rng(0)
    taste = random.normal(size=(700, 4)) @ random.normal(size=(4, 500))
    pairs = sparse.csr_array((taste + 2 * random.normal(size=taste.shape) > 5).astype(float))
    settings = PairSettings(loss=loss, confidence=2.0, frequency_exponent=0.25)
    problem = FactoredProblem(PairObjective(Pairs(pairs), settings).objective())
    probable = problem.solve(lam, None, Options(bound="probabilistic")).certificate
    best = problem.solve(lam, None, Options(tol=1e-4, bound="exact")).certificate
    assert (probable.status, best.status) == ("optimal", "optimal")
    assert probable.lower_bound <= best.objective


def test_a_bound_that_was_saved_without_the_conjugate_is_confirmed():
    random = np.random.default_rng(0)
    taste = random.normal(size=(200, 4)) @ random.normal(size=(4, 150))
    pairs = sparse.csr_array((taste + 2 * random.normal(size=taste.shape) > 4).astype(float))
    objective = PairObjective(Pairs(pairs), PairSettings(loss="softmax")).objective()
    options = Options(tol=0.007, bound="probabilistic")
    with mock.patch.object(type(objective.loss), "conjugate_gain", lambda *_: 0.0):
        saved = FactoredProblem(objective).solve(6.0, None, replace(options, tol=1e-4))
        claim = certify(objective, saved.point, 6.0, options).lower_bound
    assert certify(objective, saved.point, 6.0, options).lower_bound < claim  # It stops sooner.
    confirmed = certify(objective, saved.point, 6.0, replace(options, claimed_bound=claim))
    assert claim <= confirmed.lower_bound <= saved.certificate.objective
