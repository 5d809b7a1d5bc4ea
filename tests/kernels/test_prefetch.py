import numpy as np
from scipy import sparse

from coembed.linalg.sparse import Pattern, SparseMatrix


def test_products_with_a_matrix_too_large_for_the_cache_equal_numpys():
    random = np.random.default_rng(0)
    dense, left = (random.random((n, 72), np.float32) for n in (70_000, 50))
    matrix = sparse.random_array((50, len(dense)), density=2e-4, format="csr", random_state=0)
    own = SparseMatrix(Pattern.of(matrix), matrix.data)
    np.testing.assert_allclose(own.product(dense), matrix @ dense, rtol=1e-5)
    rows, columns = matrix.nonzero()
    scores = np.sum(left[rows] * dense[columns], axis=1)
    np.testing.assert_allclose(own.pattern.scores(left, dense), scores, rtol=1e-5)
