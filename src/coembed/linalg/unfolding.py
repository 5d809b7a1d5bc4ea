"""A dense tensor as a matrix whose rows are some of its modes, and that matrix's spectrum."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from coembed.core.arrays import DOUBLE, FloatArray

Modes: TypeAlias = tuple[int, ...]
Shape: TypeAlias = tuple[int, ...]


def others(modes: Modes, order: int) -> Modes:
    """Return the modes that index the columns."""
    return tuple(mode for mode in range(order) if mode not in modes)


def unfold(tensor: FloatArray, modes: Modes) -> FloatArray:
    """Return the matrix with `modes` as rows."""
    turned = tensor.transpose(*modes, *others(modes, tensor.ndim))
    return turned.reshape(math.prod(turned.shape[: len(modes)]), -1)


def fold(matrix: FloatArray, modes: Modes, shape: Shape) -> FloatArray:
    """Undo `unfold`, as a view."""
    order = (*modes, *others(modes, len(shape)))
    return matrix.reshape([shape[mode] for mode in order]).transpose(np.argsort(order))


def _wide(matrix: FloatArray) -> FloatArray:
    return matrix if len(matrix) <= matrix.shape[1] else matrix.T


def spectrum(matrix: FloatArray, exact: bool) -> FloatArray:
    """Return the singular values, largest first. Inexact ones have half the digits."""
    wide = _wide(matrix)
    if exact:
        return np.linalg.svd(wide.T, compute_uv=False)
    values: FloatArray = np.sqrt(np.linalg.eigvalsh(wide @ wide.T).clip(min=0))[::-1]
    return values


def spectrum_bounds(matrix: FloatArray) -> FloatArray:
    """Return `spectrum` from the Gram matrix, rounded upwards."""
    squares = spectrum(matrix, exact=False) ** 2
    bounds: FloatArray = np.sqrt(squares + sum(matrix.shape) * np.finfo(DOUBLE).eps * squares.sum())
    return bounds


def map_spectrum(
    matrix: FloatArray, change: Callable[[FloatArray], FloatArray]
) -> tuple[FloatArray, int]:
    """Lower the singular values by `change`, through the smaller Gram matrix. Add the new rank."""
    wide = _wide(matrix)
    squares, axes = np.linalg.eigh(wide @ wide.T)
    values, axes = np.sqrt(squares.clip(min=0))[::-1], axes[:, ::-1]
    changed = change(values)
    keep = (changed > 0) & (values > 0)
    scaled, axes = axes[:, keep] * (changed[keep] / values[keep]), axes[:, keep]
    few = 2 * axes.shape[1] < len(axes)
    result = scaled @ (axes.T @ wide) if few else (scaled @ axes.T) @ wide
    return result if wide is matrix else result.T, int(keep.sum())


def balanced_factors(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return ``U sqrt(s)`` and ``V sqrt(s)``, without the directions that are only rounding."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    keep = values > 1e-6 * values.max(initial=0)
    roots = np.sqrt(values[keep])
    return left[:, keep] * roots, right[keep].T * roots
