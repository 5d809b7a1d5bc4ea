"""Array types shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.signedinteger[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
Precision: TypeAlias = np.dtype[np.floating[Any]]
SparseRows: TypeAlias = "sparse.csr_array[Any, tuple[int, int]]"
Matrix: TypeAlias = "FloatArray | SparseRows"
Arrays: TypeAlias = dict[str, NDArray[Any]]

SINGLE: Precision = np.dtype(np.float32)
DOUBLE: Precision = np.dtype(np.float64)


def sparse_rows(
    rows: IntArray, columns: IntArray, values: NDArray[Any], shape: tuple[int, int]
) -> SparseRows:
    """Build a matrix with sorted rows. Repeated cells are summed, and stored zeros are kept."""
    return sparse.coo_array((values, (rows, columns)), shape=shape).tocsr()


def to_dense(matrix: Matrix) -> FloatArray:
    """Return a sparse matrix as an array, and an array as it is."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
