"""Sparse matrices in files: Matrix Market, and the parts that a NumPy archive holds."""

import io
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core import limits
from coembed.core.errors import InputError

_PARTS = ("format", "shape", "data", "indices", "indptr", "offsets", "row", "col", "coords")
_NUMBER = r"(?i:[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?))"


def with_sparse_matrices(archive: Mapping[str, Any], n_bytes: int, name: str) -> dict[str, Any]:
    """Join what `scipy.sparse.save_npz` writes, also under a prefix as in ``adj_indptr``."""
    matrices, used = {}, set[str]()
    for prefix in (key.removesuffix("shape") for key in archive if key.endswith("shape")):
        keys = {part: prefix + part for part in _PARTS if prefix + part in archive}
        if "data" in keys and keys.keys() & {"indptr", "offsets", "col", "coords"}:
            # Checked first, since the pointers of a long side take seconds to unpack.
            limits.check_shape(archive[keys["shape"]].tolist(), n_bytes, name)
            parts = {part: archive[key] for part, key in keys.items()}
            if parts.keys() & {"format", "indptr"} or parts["data"].ndim == 1:
                parts.setdefault("format", "csr" if "indptr" in parts else "coo")
                np.savez(file := io.BytesIO(), _is_array=True, **parts)
                matrix: Any = sparse.load_npz(io.BytesIO(file.getvalue()))
                getattr(matrix, "check_format", list)()
                limits.check_shape(matrix.shape, matrix.data.size, name)
                matrices[prefix.rstrip("_./") or "matrix"] = matrix
                used.update(keys.values())
    return {key: archive[key] for key in archive if key not in used} | matrices


def is_matrix_market(content: bytes) -> bool:
    """Say whether the bytes open with Matrix Market's banner, in any Unicode encoding."""
    return re.match(rb"(?i)\W*?%%matrixmarket", content[:999].replace(b"\0", b"")) is not None


def read_matrix_market(text: str, name: str) -> Any:
    """Return the matrix of a Matrix Market file."""
    from scipy.io import mminfo, mmread

    lines = pl.Series(text.split("\n")).str.strip_chars()
    numbers = ((lines != "") & ~lines.str.starts_with("%")).arg_true()
    # As an integer, SciPy would read 1e3 as 1.
    banner = re.sub(r"(unsigned-)?integer", "real", text.lstrip()[14:999].split("\n")[0].lower())
    rows = lines.gather(numbers)
    content = f"%%MatrixMarket{banner}\n{rows.str.join(chr(10))[0]}\n".encode()
    try:
        height, width, count, layout, field, symmetry = mminfo(io.BytesIO(content))
        if field == "complex":
            raise ValueError("It holds complex numbers, of which only one part can be fitted.")
        if not height * width or (symmetry != "general" and height != width):
            raise ValueError(f"A {symmetry} matrix cannot be {height} by {width}.")
        if layout == "array" and symmetry != "general":
            count = height * (height + (-1 if symmetry == "skew-symmetric" else 1)) // 2
        # SciPy would read 1,5 as 1, ignore what follows an entry, and pad a short triangle.
        entry = [r"\d+"] * 2 * (layout != "array") + [_NUMBER] * (field != "pattern")
        if len(odd := (~rows[1:].str.contains("^" + r"\s+".join(entry) + "$")).arg_true()):
            raise ValueError(f"Line {numbers[odd[0] + 1] + 1} is not a {field} {layout} entry.")
        if count != len(rows) - 1:
            raise ValueError(f"It declares {count:,} entries, and has {len(rows) - 1:,}.")
        matrix: Any = mmread(io.BytesIO(content))
        mirrored = symmetry != "general" and layout != "array"
        if mirrored and pl.DataFrame(list(matrix.coords)).is_duplicated().any():
            raise ValueError(f"It is {symmetry}, yet lists a cell twice or in both triangles.")
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{name}: this Matrix Market file is damaged or unusable. {error} Correct it."
        ) from None
    limits.check_shape((height, width), len(rows), name)
    return matrix
