"""Ids and vectors for other programs: an inner-product index, or an embedding projector."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coembed.core.arrays import SparseRows
from coembed.core.errors import DataWarning, InputError, warn
from coembed.core.fork import require_polars
from coembed.core.text import printable
from coembed.io.overwriting import refuse_overwrite
from coembed.storage.atomic import atomic_writer, atomic_writers, check_writable
from coembed.tasks.predictor import summary_of
from coembed.tasks.summary import Objects, Summary

_SLICE_ROWS = 1 << 14


class _Dense(NamedTuple):
    ids: NDArray[Any]
    vectors: NDArray[np.float32]


class Vectors(_Dense):
    """The ids of one side, and a row of float32 for each. `sparse` is no part of the tuple."""

    sparse: "SparseRows | None" = None


def export(
    model: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    queries: Any = None,
    side: str | None = None,
    embeddings: bool = False,
) -> dict[str, Vectors]:
    """Return each side's ids and vectors, whose inner products are the model's scores.

    Biases, thresholds and distances are folded into further columns, so an inner-product index of
    the last side ranks as the model does.

    Parameters
    ----------
    model : estimator
        Any fitted estimator.
    path : str or path-like, optional
        A file to write as well: `.parquet`, `.npz`, or `.tsv` for an embedding projector, with the
        ids in `NAME-metadata.tsv`.
    queries : table, matrix or path, optional
        For a model that is asked with rows (of features, contexts or indices), those rows. They
        become the side `"row"`, numbered from 0.
    side : str, optional
        The only side wanted, such as `"item"`.
    embeddings : bool, default=False
        Give the plain embeddings instead, to look at or to use as features.

    Returns
    -------
    dict
        For each side's name, a named tuple of `ids`, of shape (n,), and float32 `vectors`, of shape
        (n, width). The manual's page "Exporting vectors" lists each estimator's sides. The
        attribute `sparse` is None, or for a recommender with score terms, a CSR array of n rows,
        whose inner products add to those of `vectors`.

    Raises
    ------
    InputError
        If the model's scores are not inner products, it has no such `side`, or the file cannot hold
        the result.

    Warns
    -----
    DataWarning
        If the dense vectors leave out part of the score, such as an item-to-item term.

    Examples
    --------
    >>> from coembed import Recommender, export
    >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
    >>> sides = export(Recommender(lam=0.5).fit(likes))
    >>> scores = sides["user"].vectors @ sides["item"].vectors.T
    >>> scores.shape, sides["item"].ids.tolist()
    ((3, 3), ['ale', 'jam', 'tea'])
    """
    summary, file = summary_of(model), None if path is None else Path(path).expanduser()
    for written in () if file is None else files_of(file):
        refuse_overwrite(written, queries)
    with summary.threads():
        sides = _embeddings(summary, queries) if embeddings else summary.vectors(queries, side)
    sides = [_single(each) for each in _chosen(sides, side)]
    if file is not None:
        _WRITERS[file.suffix.lower()](sides, file)
    if not embeddings and (difference := summary.beyond_vectors()):
        warn(difference, DataWarning)
    found = {s.side: Vectors(s.ids.to_numpy(writable=True), np.asarray(s.vectors)) for s in sides}
    for each in sides:
        found[each.side].sparse = each.sparse
    return found


def files_of(path: Path) -> list[Path]:
    """Return the files that an export to `path` writes, or raise `InputError` if it cannot."""
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"{path}: its extension must be one of {', '.join(_WRITERS)}.")
    files = [path, path.with_stem(f"{path.stem}-metadata")] if suffix == ".tsv" else [path]
    for file in files:
        check_writable(file)
    return files


def _embeddings(summary: Summary[Any], queries: Any) -> list[Objects]:
    if queries is not None:
        raise InputError(
            "Plain embeddings are those of the model's own ids. Leave out the queries."
        )
    sides = [member for space in summary.spaces() for member in space.members]
    if not any(each.vectors.size for each in sides):
        raise InputError("This model has no embeddings: its rank is 0, or it has no ids or tasks.")
    return sides


def _chosen(sides: list[Objects], side: str | None) -> list[Objects]:
    if side is None:
        return sides
    if not (chosen := [each for each in sides if each.side == side]):
        names = " or ".join(repr(each.side) for each in sides)
        more = " The side 'row' needs queries." if side == "row" else ""
        raise InputError(f"side={side!r} is not in this export. Give {names}.{more}")
    return chosen


def _single(objects: Objects) -> Objects:
    """Return a copy in float32, which is what indexes take."""
    if np.abs(objects.vectors).max(initial=0) > np.finfo(np.float32).max:
        raise InputError("The values are too large for float32 vectors. Fit them in larger units.")
    vectors = np.array(objects.vectors, np.float32, order="C")
    more = None if objects.sparse is None else objects.sparse.astype(np.float32)
    return Objects(objects.side, objects.ids, vectors, sparse=more)


def _stacked(sides: list[Objects], path: Path) -> tuple[pl.DataFrame, NDArray[Any]]:
    """Return a table of side and id, and the vectors of its rows."""
    require_polars()
    if len({each.vectors.shape[1] for each in sides}) > 1:
        names = ", ".join(repr(each.side) for each in sides)
        raise InputError(
            f"{path}: the vectors of {names} differ in width. Choose one side, or write .npz."
        )
    alike = len({each.ids.dtype for each in sides}) == 1
    parts = (
        pl.select(side=pl.lit(each.side), id=each.ids if alike else each.ids.cast(pl.String))
        for each in sides
    )
    return pl.concat(parts), np.vstack([each.vectors for each in sides])


def _write_parquet(sides: list[Objects], path: Path) -> None:
    table, vectors = _stacked(sides, path)
    table = table.with_columns(vector=pl.Series(vectors))
    if parts := [_as_lists(each.sparse) for each in sides if each.sparse is not None]:
        table = table.hstack(pl.concat(parts))
    buffer = io.BytesIO()  # So that a full disk is an OSError.
    table.write_parquet(buffer)
    with atomic_writer(path) as file:
        file.write(buffer.getbuffer())


def _as_lists(matrix: SparseRows) -> pl.DataFrame:
    """Return each row's columns and values, as vector databases take a sparse vector."""
    rows = pl.DataFrame({"start": matrix.indptr[:-1], "size": np.diff(matrix.indptr)})
    parts = {"sparse_indices": matrix.indices.astype(np.int32), "sparse_values": matrix.data}
    return rows.select(
        pl.lit(pl.Series(values)).implode().list.slice("start", "size").alias(name)
        for name, values in parts.items()
    )


def _write_npz(sides: list[Objects], path: Path) -> None:
    arrays: dict[str, Any] = {}
    for each in sides:
        ids = each.ids.to_numpy()
        # Fixed-width text needs no pickle, but drops trailing NULs.
        if ids.dtype == object and (ids := ids.astype(str)).tolist() != each.ids.to_list():
            raise InputError(f"{path}: NumPy cannot hold these ids exactly. Write .parquet.")
        arrays |= {f"{each.side}_ids": ids, f"{each.side}_vectors": each.vectors}
        for part in () if each.sparse is None else ("data", "indices", "indptr", "shape"):
            arrays[f"{each.side}_sparse_{part}"] = getattr(each.sparse, part)
    with atomic_writer(path) as file:
        np.savez(file, **arrays)


def _write_projector(sides: list[Objects], path: Path) -> None:
    """Write both files before either replaces an old one. Projectors know no quoting."""
    table, vectors = _stacked(sides, path)
    lines = (f"{printable(str(name))}\t{printable(side)}\n" for side, name in table.iter_rows())
    with atomic_writers(*files_of(path)) as (file, metadata):
        metadata.write("".join(["id\tside\n", *lines]).encode())
        for first in range(0, len(vectors), _SLICE_ROWS):
            part = pl.from_numpy(vectors[first : first + _SLICE_ROWS], orient="row")
            file.write(part.write_csv(separator="\t", include_header=False).encode())


_WRITERS: dict[str, Callable[[list[Objects], Path], None]] = {
    ".parquet": _write_parquet,
    ".npz": _write_npz,
    ".tsv": _write_projector,
}
