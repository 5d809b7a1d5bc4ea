"""Array types, and small operations on arrays, shared by every layer."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # Importing it would double the time to a mapped model's first answer.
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

_LINE_BYTES = 64


def aligned(shape: tuple[int, ...], precision: Precision) -> FloatArray:
    """Return an unset array that starts a cache line.

    NumPy's own start inside one. Every wide load then touches two lines, which slows a pass over
    rows that are in the cache.
    """
    size = math.prod(shape) * precision.itemsize
    memory = np.empty(size + _LINE_BYTES, np.uint8)
    return np.ndarray(shape, precision, memory, -memory.ctypes.data % _LINE_BYTES)


def is_aligned(array: FloatArray) -> bool:
    """Say whether an array is laid out as those of `aligned` are."""
    return array.flags.c_contiguous and not array.ctypes.data % _LINE_BYTES


def sparse_rows(
    rows: IntArray, columns: IntArray, values: NDArray[Any], shape: tuple[int, int]
) -> SparseRows:
    """Build a matrix with sorted rows. Repeated cells are summed, and stored zeros are kept."""
    from scipy import sparse

    return sparse.coo_array((values, (rows, columns)), shape=shape).tocsr()


def to_dense(matrix: Matrix) -> FloatArray:
    """Return a sparse matrix as an array, and an array as it is."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def numbered(name: str, arrays: Arrays) -> list[FloatArray]:
    """Return the arrays ``name_0``, ``name_1``, ..., or raise ValueError if one is not finite."""
    found = [arrays[key] for k in range(len(arrays)) if (key := f"{name}_{k}") in arrays]
    if not all(np.isfinite(each).all() for each in found):
        raise ValueError("An array is not finite.")
    return found


def with_numbers(name: str, arrays: list[FloatArray]) -> Arrays:
    """Undo `numbered`."""
    return {f"{name}_{k}": np.ascontiguousarray(array) for k, array in enumerate(arrays)}


def places_within(rows: IntArray) -> IntArray:
    """Return each entry's place in its row, from 0. `rows` is sorted."""
    return np.arange(rows.size) - np.searchsorted(rows, rows)


def packed_texts(name: str, texts: Sequence[str]) -> Arrays:
    """Return texts in the form that ids have in the file: UTF-8 bytes, and the end of each."""
    ends = np.fromiter((len(text.encode()) for text in texts), np.int64).cumsum()
    return {name: np.frombuffer("".join(texts).encode(), np.uint8), f"{name}_ends": ends}


def unpacked_texts(name: str, arrays: Arrays) -> list[str]:
    """Undo `packed_texts`, or raise KeyError or ValueError."""
    content, cuts = arrays[name].tobytes(), np.append(0, arrays[f"{name}_ends"])
    if cuts.dtype.kind != "i" or cuts[-1] != len(content) or np.any(np.diff(cuts) < 0):
        raise ValueError("The ends do not fit the text.")
    return [content[first:last].decode() for first, last in pairwise(cuts.tolist())]


def rounded(value: float) -> float:
    """Keep three digits, so that a printed setting can be typed back exactly."""
    return float(f"{value:.3g}")
