"""Kernels and operators against plain NumPy."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from coembed.core.arrays import aligned, is_aligned
from coembed.core.parallel import use_threads
from coembed.kernels.sparse import improve_rows
from coembed.linalg import dense
from coembed.linalg.deflated import Deflated
from coembed.linalg.features import Indicators
from coembed.linalg.lbfgs import minimise
from coembed.linalg.operators import LowRankPlusSparse, Operator
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.linalg.spectral import (
    lanczos_steps,
    probe_descent,
    probe_norm,
    singular_value_bounds,
)
from coembed.linalg.subspace import leading_pairs
from coembed.losses.base import RowStep
from coembed.losses.squared import SquaredLoss
from coembed.models.parameters import Factors

randoms = st.integers(0, 2**32).map(np.random.default_rng)
widths, dtypes = st.integers(0, 50), st.sampled_from([np.float32, np.float64])


def random_sparse(random, shape=(13, 17), low=-2):
    whole = (random.random(shape) < random.random((shape[0], 1))) * random.uniform(low, 5, shape)
    return whole, SparseMatrix.of(sparse.csr_array(whole))


def assert_close(actual, expected):
    tolerance = 300 * np.finfo(actual.dtype).eps * max(np.abs(expected).max(initial=0), 1)
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)


def operator_of(matrix):
    empty = [np.zeros((size, 0)) for size in matrix.shape]
    return LowRankPlusSparse(*empty, SparseMatrix.of(sparse.csr_array(matrix)))


@given(randoms, widths, dtypes)
def test_sparse_products_and_scores(random, width, dtype):
    whole, matrix = random_sparse(random)
    left, right = (random.normal(size=(size, width)).astype(dtype) for size in whole.shape)
    assert_close(matrix.product(right), whole @ right)
    assert_close(matrix.transposed.product(left), whole.T @ left)
    assert_close(matrix.pattern.scores(left, right), (left @ right.T)[whole != 0])


@given(randoms, widths, dtypes)
def test_rows_that_are_gathered_often_give_the_same_once_aligned(random, width, dtype):
    whole = random.normal(size=(40, 40))
    matrix, start = SparseMatrix.of(sparse.csr_array(whole)), np.ones((40, width), dtype)
    dense = aligned((40 * width + 1,), np.dtype(dtype))[1:].reshape(40, width)
    dense[:] = random.normal(size=dense.shape)
    assert_close(matrix.add_product(dense, start), 1 + whole @ dense)
    assert_close(start, 1 + whole @ dense)
    if width in (16, 32, 48):
        assert not is_aligned(dense)
        assert matrix.pattern.quickest(dense).ctypes.data % 64 == 0


@given(randoms, st.integers(1, 40), st.integers(1, 3), st.floats(0.5, 1.9), dtypes, st.booleans())
def test_row_steps_are_preconditioned_conjugate_gradients(
    random, width, n_steps, stretch, dtype, pushed
):
    whole, confidence = random_sparse(random, low=1)
    start, fixed = (random.normal(size=(size, width)).astype(dtype) / 3 for size in whole.shape)
    shared, own = (random.uniform(1, 9, size).astype(dtype) for size in (width, len(start)))
    moved, entries = start.copy(), confidence.entries(np.dtype(dtype))
    pushes = pushed * random.normal(size=start.shape).astype(dtype)
    decrease, how = 0.0, ((shared, own), (n_steps, stretch))
    for first, last in ((0, 2), (2, len(start))):
        sides = moved, fixed, pushes[first : last if pushed else first]
        decrease += improve_rows(entries, sides, *how, first, last)
    expected = 0.0
    for row, x in enumerate(start.astype(float)):
        diagonal, c = shared.astype(float) + own[row], whole[row]
        hessian = np.diag(diagonal) + (fixed.T * np.where(c > 0, c - 1, 0)) @ fixed
        residual = c @ fixed - hessian @ x - pushes[row]
        powers = [np.linalg.matrix_power(hessian / diagonal[:, None], k) for k in range(n_steps)]
        krylov = np.column_stack([power @ (residual / diagonal) for power in powers])
        basis, sizes, _ = np.linalg.svd(krylov, full_matrices=False)
        basis = basis[:, sizes > 1e-9 * sizes[0]]
        step = stretch * basis @ np.linalg.solve(basis.T @ hessian @ basis, basis.T @ residual)
        np.testing.assert_allclose(moved[row], x + step, atol=2e-4 if dtype is np.float32 else 1e-6)
        expected += (residual + pushes[row]) @ step - step @ hessian @ step / 2
    assert decrease == pytest.approx(expected, rel=1e-4, abs=1e-3)


@given(randoms)
def test_pattern_algebra(random):
    first, second = (random.random((6, 9)) < 0.4 for _ in range(2))
    a, b = (Pattern.of_cells(*np.nonzero(mask), mask.shape) for mask in (first, second))

    def mask_of(pattern):
        return pattern.contains(*np.indices(pattern.shape))

    assert (mask_of(a.union(b)) == first | second).all()
    assert (mask_of(a.without(b)) == first & ~second).all()
    rows = np.array([5, -1, 0, 0])
    assert (mask_of(a.take(rows)) == first[rows] & (rows >= 0)[:, None]).all()


def test_cell_numbers_do_not_overflow():
    far = np.array([99_999], np.int32)
    pattern = Pattern.of_cells(far, far, (100_000, 100_000))
    wrapped = divmod((99_999 * 100_000 + 99_999) % 2**32, 100_000)
    rows, columns = (np.array([99_999, each], np.int32) for each in wrapped)
    assert pattern.contains(rows, columns).tolist() == [True, False]


def test_threaded_dense_products_match_and_repeat():
    random = np.random.default_rng(0)
    tall, small = random.normal(size=(20_000, 48)), random.normal(size=(48, 48))
    results = []
    for n_jobs in (1, 3):
        with use_threads(n_jobs):
            product = dense.multiply(tall, small)
            results.append([product, dense.cross(tall, product), dense.column_dots(tall, product)])
    expected = [tall @ small, tall.T @ tall @ small, np.diag(tall.T @ tall @ small)]
    for one, three, plain in zip(*results, expected, strict=True):
        assert np.array_equal(one, three)
        assert_close(one, plain)


@given(randoms, st.sampled_from([(13, 17), (17, 13)]), st.booleans())
def test_operators_equal_their_matrices(random, shape, generic):
    whole, listed = random_sparse(random, shape)
    a, b, c, d = (random.normal(size=(size, 3)) for size in shape * 2)
    rows, columns = (random.uniform(0.5, 2, size) for size in shape)
    kind = Operator if generic else LowRankPlusSparse
    scaled = kind.between(LowRankPlusSparse(a, b, listed), Indicators(rows), Indicators(columns))
    operator, matrix = scaled.plus(c, d), rows[:, None] * (a @ b.T + whole) * columns + c @ d.T
    assert_close(operator.product(b), matrix @ b)
    assert_close(operator.transposed_product(a), matrix.T @ a)
    true = np.linalg.svd(matrix, compute_uv=False)[::-1]
    bounds = singular_value_bounds(operator)
    assert (bounds >= true).all()
    np.testing.assert_allclose(bounds, true, atol=1e-4)
    assert operator.magnitude >= true.max()


@given(randoms, st.integers(0, 12), dtypes)
def test_balancing_keeps_the_product_and_attains_the_trace_norm(random, rank, dtype):
    left, right = (random.normal(size=(size, rank)).astype(dtype) for size in (14, 20))
    balanced = Factors(left * 30, right / 30).balanced()
    np.testing.assert_allclose(balanced.left @ balanced.right.T, left @ right.T, atol=1e-3)
    values = np.linalg.svd(left @ right.T, compute_uv=False)[:rank]
    np.testing.assert_allclose(balanced.singular_values(), values, rtol=1e-3)
    assert balanced.trace_norm_bound() == pytest.approx(values.sum(), rel=1e-5)


def test_leading_pairs_are_those_outside_the_bases():
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.normal(size=(size, 20)))[0] for size in (40, 30))
    values = 0.7 ** np.arange(20)
    deflated = Deflated(operator_of(left * values @ right.T), left[:, :3], right[:, :3])
    pairs = leading_pairs(deflated, random.normal(size=(30, 8)), n_iterations=5)
    np.testing.assert_allclose(pairs.values[:4], values[3:7], rtol=1e-6)
    np.testing.assert_allclose(np.abs(pairs.left[:, 0] @ left[:, 3]), 1)


@given(randoms, st.sampled_from([0.1, 0.02]), st.floats(1.0, 1.3))
def test_the_probable_bound_covers_a_value_hidden_above_a_dense_spectrum(random, slack, top):
    values = np.append(np.sqrt(random.random(599)), top)
    diagonal = SparseMatrix.of(sparse.diags_array(values).tocsr())
    none = np.zeros((600, 0))
    operator = Deflated(LowRankPlusSparse(none, none, diagonal), none, none)
    bound = probe_norm(operator, slack, 1e-9, random).bound
    assert top <= bound <= top / np.sqrt(1 - slack) * (1 + 1e-6)
    signed = SparseMatrix.of(sparse.diags_array(np.where(values < 0.5, 3, -values)).tocsr())
    operator = Deflated(LowRankPlusSparse(none, none, signed), none, none)
    assert top <= probe_descent(operator, slack, 1e-9, random).bound <= top + 5.5 * slack


def test_lanczos_takes_the_least_steps_that_the_theorem_allows():
    def chance(k):
        return 1.648 * np.sqrt(30_000) * np.exp(-np.sqrt(0.05) * (2 * k - 1))

    steps = lanczos_steps(30_000, 0.05, 1e-9)
    assert chance(steps) <= 1e-9 < chance(steps - 1)


def test_lbfgs_solves_an_ill_conditioned_quadratic():
    random = np.random.default_rng(0)
    root = (np.eye(30) + 0.1 * random.normal(size=(30, 30))) * np.logspace(0, 3, 30)
    hessian, best, budget = root.T @ root, random.normal(size=30), iter(range(80))

    def function(x):
        return (x - best) @ hessian @ (x - best) / 2, hessian @ (x - best)

    end = minimise(function, np.zeros(30), np.diag(hessian), lambda _: next(budget, 0) < 79)
    np.testing.assert_allclose(end, best, atol=1e-5)


def test_lbfgs_with_the_inverse_hessian_takes_a_newton_step():
    hessian, best = np.array([[5.0, 4], [4, 5]]), np.array([1.0, -2])

    def function(x):
        return (x - best) @ hessian @ (x - best) / 2, hessian @ (x - best)

    end = minimise(function, np.zeros(2), lambda x: np.linalg.solve(hessian, x), lambda _: False)
    np.testing.assert_allclose(end, best)


@pytest.mark.parametrize("width", [5, 13, 30])
def test_padding_for_crowded_rows_changes_no_product(width):
    random = np.random.default_rng(width)
    whole, (left, right) = random.normal(size=(50, 50)), random.normal(size=(2, 50, width))
    matrix = SparseMatrix.of(sparse.csr_array(whole))
    assert matrix.pattern.quickest(right).shape[1] == {5: 5, 13: 16, 30: 32}[width]
    assert matrix.product(right) == pytest.approx(whole @ right)
    assert matrix.pattern.scores(left, right) == pytest.approx((left @ right.T).ravel())


@pytest.mark.parametrize("density", [0, 0.02, 0.3, 1])
def test_a_sparse_norm_covers_the_largest_singular_value_of_the_sizes(density):
    random = np.random.default_rng(0)
    whole = random.normal(size=(40, 15)) * (random.random((40, 15)) < density)
    norm = SparseMatrix.of(sparse.csr_array(whole)).norm
    assert np.linalg.norm(np.abs(whole), 2) <= norm * (1 + 1e-12)
    assert SparseMatrix.of(sparse.csr_array(np.eye(50).repeat(4, axis=0))).norm == 2


@given(randoms, st.integers(1, 40), dtypes)
def test_passes_in_bands_of_columns_equal_whole_ones(random, width, dtype):
    whole = np.where(random.random((7, 300)) < 0.7, random.uniform(1, 5, (7, 300)), 0)
    whole[0], whole[1, 40:] = 0, 0
    start, fixed = (random.normal(size=(size, width)).astype(dtype) / 9 for size in whole.shape)
    loss, penalties = SquaredLoss(SparseMatrix.of(sparse.csr_array(whole))), np.ones(7, dtype)
    gram = fixed.T @ fixed
    step = RowStep(np.diag(gram).copy(), gram - np.diag(np.diag(gram)), 1.5)
    at_once, in_bands = start.copy(), start.copy()
    decrease = loss.improve_queries(at_once, fixed, penalties, step)
    with mock.patch("coembed.linalg.sparse._BAND_BYTES", fixed.nbytes // 9):
        assert len(loss.confidence.pattern.bands(fixed)) >= 8
        assert_close(loss.confidence.product(fixed), whole @ fixed)
        assert loss.improve_queries(in_bands, fixed, penalties, step) == pytest.approx(
            decrease, 1e-3
        )
    np.testing.assert_allclose(in_bands, at_once, atol=1e-3 if dtype is np.float32 else 1e-8)


@given(randoms, st.sampled_from([-1.0, -0.5, 0.1, 3.0]))
def test_merged_terms_allow_for_their_rounding_but_for_no_more_than_before(random, factor):
    """Bounds were saved with the terms side by side. A larger allowance would not reach them."""
    whole, listed = random_sparse(random)
    left, right = (random.normal(size=(size, 3)) for size in whole.shape)
    base = LowRankPlusSparse(left, right, listed)
    merged, stacked = (base.plus(factor * left, each) for each in (right, right.copy()))
    assert merged.left.shape[1] == (0 if factor == -1 else 3)
    assert_close(merged.product(right), stacked.product(right))
    assert base.magnitude < merged.magnitude <= stacked.magnitude * (1 + 1e-12)
