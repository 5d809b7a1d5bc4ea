"""Matrices and the parts of a model as flat, named arrays."""

from typing import Any

import numpy as np

from coembed.core.arrays import Arrays

_PARTS = ("data", "indices", "indptr")


def nested(name: str, arrays: Arrays) -> Arrays:
    """Put arrays in a folder."""
    return {f"{name}/{key}": array for key, array in arrays.items()}


def inside(name: str, arrays: Arrays) -> Arrays:
    """Undo `nested`."""
    folder = f"{name}/"
    return {key.removeprefix(folder): a for key, a in arrays.items() if key.startswith(folder)}


def packed(name: str, matrix: Any) -> Arrays:
    """Return a dense array, a CSR matrix or None as arrays."""
    if matrix is None or isinstance(matrix, np.ndarray):
        return {} if matrix is None else {name: matrix}
    parts = {part: getattr(matrix, part) for part in _PARTS}
    return nested(name, {**parts, "shape": np.array(matrix.shape)})


def unpacked(name: str, arrays: Arrays) -> Any:
    """Undo `packed`. Raise ValueError for indices that are out of range."""
    from scipy import sparse

    if not (own := inside(name, arrays)):
        return arrays.get(name)
    parts: Any = tuple(own[part] for part in _PARTS)
    matrix = sparse.csr_array(parts, shape=tuple(own["shape"].tolist()))
    matrix.check_format()
    return matrix
