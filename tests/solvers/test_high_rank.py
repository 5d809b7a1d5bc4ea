"""Spectra with dozens of singular values next to lam."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from coembed import Recommender
from coembed.linalg.deflated import Deflated
from coembed.linalg.operators import LowRankPlusSparse, Operator
from coembed.linalg.sparse import SparseMatrix
from coembed.linalg.spectral import bounds_above, probe_excess
from coembed.linalg.subspace import filtered
from coembed.solvers import certify
from coembed.solvers.bounds import excess_over


def test_the_filter_spans_the_chebyshev_polynomial_of_the_start():
    random = np.random.default_rng(0)
    matrix, start = random.normal(size=(30, 20)), random.normal(size=(20, 3))
    operator = Operator.of_sparse(SparseMatrix.of(sparse.csr_array(matrix)))
    basis = filtered(Deflated(operator, np.zeros((30, 0)), np.zeros((20, 0))), start, 7.0)
    _, values, right = np.linalg.svd(matrix, full_matrices=False)
    wanted = right.T * np.polynomial.Chebyshev.basis(8)(values / 7) @ right @ start
    np.testing.assert_allclose(basis @ (basis.T @ wanted), wanted, atol=1e-8)


def test_the_probabilistic_bound_closes_on_a_flat_spectrum_and_is_true():
    likes = 1.0 * (np.random.default_rng(0).random((400, 500)) < 0.03)
    # With a confidence of 1, the optimum shrinks the singular values of the likes.
    values = np.linalg.svd(likes, compute_uv=False)
    lam = values[130]
    optimum = np.sum(np.minimum(values, lam) ** 2 / 2 + lam * np.maximum(values - lam, 0))
    model = Recommender(lam=lam, confidence=1, bound="probabilistic", tol=1e-4)
    certificate = model.fit(sparse.csr_array(likes)).certificate_
    assert certificate.status == "optimal"
    assert certificate.lower_bound <= optimum <= certificate.objective
    assert model.rank_ > 100


@given(st.integers(0, 2**32), st.floats(-3, 0), st.integers(1, 30))
def test_the_trace_never_understates_the_excess(seed, log_height, n_above):
    random, lam = np.random.default_rng(seed), 3.0
    values = lam * np.append(1 + 10**log_height * random.random(n_above), random.random(40))
    operator = Operator.of_sparse(SparseMatrix.of(sparse.diags_array(values).tocsr()))
    whole = Deflated(operator, *[np.zeros((values.size, 0))] * 2)
    assert probe_excess(whole, lam, 0.0, 1e-9, random) >= excess_over(values, lam)


def test_the_trace_charges_a_flat_spectrum_far_less_than_its_norm_would():
    values = 1.005 * np.arange(300, 5300) ** -0.3 / 300**-0.3
    operator = Operator.of_sparse(SparseMatrix.of(sparse.diags_array(values).tocsr()))
    whole = Deflated(operator, *[np.zeros((values.size, 0))] * 2)
    found = probe_excess(whole, 1.0, 0.0, 1e-9, np.random.default_rng(0))
    assert excess_over(values, 1.0) < found < values.size * 0.005**2 / 100


def test_the_polynomial_lies_above_the_excess():
    s = 1 + np.logspace(-6, 0, 2000)
    for n in range(2, 65, 2):
        assert np.all(s - 1 <= 0.6 * np.cosh(n * np.arccosh(s)) / n**2)


def with_singular_values(values, random):
    """Return an operator with 60 rows and more columns, and its left singular vectors."""
    left, right = (np.linalg.qr(random.normal(size=(size, 60)))[0] for size in (60, 75))
    a, b = random.normal(size=(60, 3)), random.normal(size=(75, 3))
    rest = sparse.csr_array(left * values @ right.T - a @ b.T)
    return LowRankPlusSparse(a, b, SparseMatrix.of(rest)), left


@given(st.integers(0, 2**32), st.integers(0, 20), st.floats(-8, 0), st.floats(0.5, 1.5))
def test_the_cholesky_test_never_understates_a_singular_value(seed, n_guessed, log_noise, floor):
    random = np.random.default_rng(seed)
    above = 1 + 10 ** random.uniform(-6, 2, 8)
    values = np.sort(np.append(above, 1 - random.random(52) ** 3))[::-1]
    operator, vectors = with_singular_values(values, random)
    guess = vectors[:, :n_guessed] + 10**log_noise * random.normal(size=(60, n_guessed))
    bounds = bounds_above(operator, guess, lambda _: floor)
    assert bounds is None or np.all(np.sort(bounds)[::-1] >= values)


def test_the_cholesky_test_is_tight_and_notices_a_missed_direction():
    random, values = np.random.default_rng(0), np.append([9, 3, 1.1, 1.0101], np.linspace(1, 0, 56))
    operator, vectors = with_singular_values(values, random)
    bounds = bounds_above(operator, vectors[:, :4], lambda _: 1.01)
    np.testing.assert_allclose(np.sort(bounds)[::-1], np.maximum(values, 1.01), rtol=1e-6)
    assert bounds_above(operator, vectors[:, :3], lambda _: 1.01) is None


@pytest.mark.parametrize("shape", [(420, 500), (500, 420)])
def test_a_fit_is_certified_without_all_eigenvalues_and_verified_with_them(shape):
    random = np.random.default_rng(0)
    taste = random.normal(size=(shape[0], 12)) @ random.normal(size=(12, shape[1]))
    likes = sparse.csr_array(1.0 * (taste + 3 * random.normal(size=shape) > 7))
    values = np.linalg.svd(likes.toarray(), compute_uv=False)
    lam = values[30]
    optimum = np.sum(np.minimum(values, lam) ** 2 / 2 + lam * np.maximum(values - lam, 0))
    with mock.patch.object(certify, "singular_value_bounds", side_effect=AssertionError):
        model = Recommender(lam=lam, confidence=1, frequency_exponent=0).fit(likes)
    saved, checked = model.certificate_, model.verify(likes)
    assert (saved.status, saved.bound, checked.holds) == ("optimal", "exact", True)
    assert saved.lower_bound < checked.recomputed.lower_bound <= optimum <= saved.objective
