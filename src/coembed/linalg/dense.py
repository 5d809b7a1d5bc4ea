"""Products of tall matrices, shared by rows between threads, or for `SpreadRows` workers."""

import math
import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf

from coembed.core.arrays import DOUBLE, FloatArray, aligned
from coembed.core.parallel import even_chunks, run_chunks
from coembed.linalg.spread import ByRow, SpreadRows

_LEAST_EIGENVALUE = 1e-5  # As a share of the largest. A weaker direction is mostly rounding.
_MIN_ROWS = 256  # Below this BLAS spends its time packing the small operand.
COPY_COST = 16  # Writing a number takes about as long as so many multiply-adds.
_FEW_CELLS = 4096  # Below this, cutting into chunks costs more than the work.
_FEW_PRODUCTS = 1e6  # The same, in multiply-adds.

# With AVX-512, OpenBLAS 0.3.31 multiplies a float32 matrix of five columns by a vector through
# unset lanes of the stack. The result is right, but the flag for an invalid value may be raised.
warnings.filterwarnings("ignore", "invalid value encountered in matmul", RuntimeWarning, "coembed")


def _chunks(n_rows: int, left_width: int, right_width: int) -> list[slice]:
    # A product with few columns is bound by memory, and costs about as much as one with 8.
    return even_chunks(n_rows, max(left_width, 8) * max(right_width, 8), _MIN_ROWS)


def multiply(tall: FloatArray, small: FloatArray) -> FloatArray:
    """Return ``tall @ small`` in the precision of `tall`."""
    small = small.astype(tall.dtype, copy=False)
    if isinstance(tall, SpreadRows):
        return tall.apply(multiply, tall, small)
    if len(tall) * small.size < _FEW_PRODUCTS:
        return tall @ small
    out = aligned((len(tall), small.shape[1]), tall.dtype)
    run_chunks(
        lambda rows: np.matmul(tall[rows], small, out=out[rows]), _chunks(len(tall), *small.shape)
    )
    return out


def times(tall: FloatArray, other: FloatArray) -> FloatArray:
    """Return ``tall * other``, where `other` has a number for each cell, row or column."""
    if isinstance(tall, SpreadRows) or tall.size < _FEW_PRODUCTS / COPY_COST:
        return tall * other
    out = aligned(tall.shape, tall.dtype)

    def fill(rows: slice) -> None:
        np.multiply(tall[rows], other[rows] if other.ndim == 2 else other, out=out[rows])

    run_chunks(fill, even_chunks(len(tall), COPY_COST * tall.shape[1]))
    return out


def add_multiple(out: FloatArray, tall: FloatArray, small: FloatArray) -> None:
    """Do ``out += tall @ small`` without a temporary as large as `out`."""
    small = small.astype(tall.dtype, copy=False)
    if isinstance(out, SpreadRows):
        out.become(out.apply(_plus_multiple, out, tall, small).held)
        return

    def add(rows: slice) -> None:
        out[rows] += tall[rows] @ small

    run_chunks(add, _chunks(len(tall), *small.shape))


def _plus_multiple(base: FloatArray, tall: FloatArray, small: FloatArray) -> FloatArray:
    out = multiply(tall, small)
    out += base
    return out


def cross(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return ``left.T @ right``, with the chunks added in float64."""
    if isinstance(left, SpreadRows):
        return left.sum_of(cross, left, right)
    return _summed(lambda rows: left[rows].T @ right[rows], *left.shape, right.shape[1])


def gram(tall: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Return ``tall.T @ diag(weights) @ tall`` in float64, for non-negative weights."""
    if weights is None:
        return cross(tall, tall)
    if isinstance(tall, SpreadRows):
        return tall.sum_of(gram, tall, ByRow(weights))
    roots = np.sqrt(weights).astype(tall.dtype)[:, None]

    def of_rows(rows: slice) -> FloatArray:
        scaled = tall[rows] * roots[rows]
        return scaled.T @ scaled

    return _summed(of_rows, *tall.shape, tall.shape[1])


def _summed(of_rows: Callable[[slice], FloatArray], n_rows: int, *shape: int) -> FloatArray:
    """Add up the matrices of this `shape` that chunks of rows give."""
    if n_rows * (size := math.prod(shape)) < _FEW_PRODUCTS:
        return of_rows(slice(None)).astype(DOUBLE, copy=False)
    out = np.zeros(shape, DOUBLE)
    # Each chunk's result is as large as `out`, so wide operands get few chunks.
    for part in run_chunks(
        of_rows, even_chunks(n_rows, max(size, 8 * max(shape)), 4 * max(*shape, 64))
    ):
        out += part
    return out


def whitener(tall: FloatArray, power: float) -> FloatArray:
    """Return ``(G / |G|) ** (-power / 2)`` for the Gram matrix G, with its eigenvalues floored."""
    values, vectors = np.linalg.eigh(gram(tall))
    shares = np.maximum(values / (values.max(initial=0) or 1.0), _LEAST_EIGENVALUE)
    return np.asarray(vectors * shares ** (-power / 2) @ vectors.T)


def column_dots(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return the diagonal of ``left.T @ right``, with the chunks added in float64."""
    if isinstance(left, SpreadRows):
        return left.sum_of(column_dots, left, right)
    if left.size < _FEW_CELLS:
        return np.asarray((left * right).sum(axis=0, dtype=DOUBLE))
    out = np.zeros(left.shape[1], DOUBLE)
    chunks = even_chunks(len(left), 16 * left.shape[1], _MIN_ROWS)
    for part in run_chunks(lambda rows: np.einsum("ij,ij->j", left[rows], right[rows]), chunks):
        out += part
    return out


def squared_norm(tall: FloatArray) -> float:
    """Return the sum of the squared entries."""
    if tall.size < _FEW_CELLS and not isinstance(tall, SpreadRows):
        flat = tall.astype(DOUBLE, copy=False).ravel()
        return float(flat @ flat)
    return float(column_dots(tall, tall).sum())


def project_out(vectors: FloatArray, basis: FloatArray) -> FloatArray:
    """Remove from `vectors`, in place, their part along orthonormal `basis`; return that part."""
    inside = cross(basis, vectors)
    add_multiple(vectors, basis, -inside)
    return inside


def orthonormalise(vectors: FloatArray, passes: int = 1) -> FloatArray:
    """Return an orthonormal basis of the columns, leaving out those that rounding hides.

    Going through the Gram matrix is several times faster than QR but squares the condition
    number; a second pass restores orthogonality to rounding.
    """
    for _ in range(passes):
        products = gram(vectors)
        lengths = np.sqrt(np.diag(products))
        scale = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        values, directions = np.linalg.eigh(products * np.outer(scale, scale))
        keep = values > 1e3 * np.finfo(vectors.dtype).eps * values.max(initial=0)
        vectors = multiply(vectors, scale[:, None] * directions[:, keep] / np.sqrt(values[keep]))
    return vectors


def is_positive_definite(matrix: FloatArray) -> bool:
    """Say whether a symmetric matrix has a Cholesky factor. The matrix is overwritten."""
    factor, failed = dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    return not failed and bool(np.isfinite(factor.diagonal()).all())
