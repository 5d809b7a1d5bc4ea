"""Sparse matrices that a NumPy archive holds in parts."""

from collections.abc import Mapping
from typing import Any

from scipy import sparse

from coembed.core import limits

_COMPRESSED = ("data", "indices", "indptr")


def with_sparse_matrices(arrays: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Join what `scipy.sparse.save_npz` writes, and CSR parts such as ``adj_indptr``.

    Raise ValueError for parts that do not agree.
    """
    joined = dict(arrays)
    for prefix in (key.removesuffix("shape") for key in arrays if key.endswith("shape")):
        own = {part: arrays.get(prefix + part) for part in (*_COMPRESSED, "row", "col", "format")}
        kind = "csr" if own["format"] is None else own["format"].astype(str).item()
        parts = ("data", "row", "col") if kind == "coo" else _COMPRESSED
        if kind not in ("csr", "csc", "coo") or any(own[part] is None for part in parts):
            continue
        shape = tuple(map(int, arrays[prefix + "shape"]))
        limits.check_side(max(shape), name)
        data, *places = (joined.pop(prefix + part) for part in parts)
        if kind == "coo":
            matrix: Any = sparse.coo_array((data, (places[0], places[1])), shape=shape)
        else:
            build: Any = sparse.csr_array if kind == "csr" else sparse.csc_array
            matrix = build((data, *places), shape=shape)
            matrix.check_format()
        joined[prefix.rstrip("_./") or "matrix"] = matrix
    return joined
