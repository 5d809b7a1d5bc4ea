"""Spectra with dozens of singular values next to lam."""

import numpy as np
from scipy import sparse

from coembed import Recommender
from coembed.linalg.operators import Operator
from coembed.linalg.sparse import SparseMatrix
from coembed.linalg.spectral import Deflated, filtered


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
