"""Pairs that come as a matrix: SciPy's, a Matrix Market file, or a wide table with labels."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core import limits
from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import InputError
from coembed.data.header import Expectation
from coembed.data.reader import as_table, read_file
from coembed.io.array_files import chosen_array, read_variables
from coembed.io.sources import TableFile, as_file
from coembed.io.sparse_archives import is_matrix_market
from coembed.tables.ids import IdMap, id_column
from coembed.tables.names import LINK_SIDES, USER_SIDES, plain, role_of
from coembed.tables.numbers import number_column
from coembed.tables.table import NoRows, Table, with_index

_NARROWEST_OF_NUMBERS = 9  # A narrower table of any numbers is more likely a list of pairs.


@dataclass(frozen=True, eq=False)
class Cells:
    """The entries of a matrix that are not 0. NaN stands for a cell that was left open."""

    row_ids: IdMap
    column_ids: IdMap
    rows: IntArray
    columns: IntArray
    values: FloatArray
    source: str
    backend: str = "polars"

    def error(self, place: int, problem: str) -> InputError:
        row = self.row_ids.ids[int(self.rows[place])]
        column = self.column_ids.ids[int(self.columns[place])]
        return InputError(f"{self.source}, cell ({row!r}, {column!r}): {problem}")


def read_pairs_source(data: Any, what: str, expected: Expectation) -> Table | Cells:
    """Read a table with a row for each pair, or a matrix in any form."""
    if isinstance(data, Cells):
        return data
    if isinstance(data := as_file(data), TableFile):
        what, data = data.name, _read_matrix_or_table(data, expected)
    if sparse.issparse(data):
        return _of_sparse(data, what)
    if isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        raise InputError(
            f"{what}: a dense array could be a matrix or a list of pairs. Wrap a matrix in "
            "scipy.sparse.csr_array, or put pairs in a data frame."
        )
    table, indexed = as_table(data, what, expected), with_index(data)
    wide = _of_wide(table if indexed is data else as_table(indexed, what, expected), expected)
    if wide is None and not len(table):
        raise NoRows(f"{table.source}: it has no rows. It needs one row for each pair.")
    return wide or table


def _read_matrix_or_table(file: TableFile, expected: Expectation) -> Any:
    def unpack(content: bytes, name: str) -> Any:
        if (variables := read_variables(content, name)) is None:
            return None
        array = chosen_array(variables, file.part, name)
        narrow = isinstance(array, np.ndarray) and array.shape[1] < _NARROWEST_OF_NUMBERS
        if array.ndim != 2 or (narrow and not is_matrix_market(content)):
            raise InputError(
                f"{name}: an array of shape {array.shape} is not plainly a matrix of pairs. Save a "
                "matrix with scipy.sparse.save_npz, or a list of pairs as a table."
            )
        return array

    data = read_file(file, expected, unpack=unpack)
    return sparse.coo_array(data.astype(np.float64)) if isinstance(data, np.ndarray) else data


def _of_sparse(data: Any, what: str) -> Cells:
    if data.ndim != 2 or data.dtype.kind not in "biuf":
        raise InputError(f"{what}: a sparse matrix must have two dimensions and real values.")
    limits.check_shape(data.shape, data.nnz, what)
    entries = data.tocoo()
    stored = entries.data != 0  # To SciPy a stored zero is no entry.
    parts = entries.row[stored], entries.col[stored], entries.data[stored].astype(np.float64)
    return Cells(IdMap.of_range(data.shape[0]), IdMap.of_range(data.shape[1]), *parts, what)


def bare_matrix(table: Table) -> FloatArray | None:
    """Return a wide table of numbers that has no names, and whose first column cannot be ids."""
    if table.named or len(table.names) < _NARROWEST_OF_NUMBERS or len(table) < 3:
        return None
    try:
        first = number_column(table, 0)
        if not (np.isin(first, (-1, 0, 1)).all() or np.any(first % 1)):
            return None
        return np.column_stack([number_column(table, k) for k in range(len(table.names))])
    except InputError:
        return None


def _of_wide(table: Table, expected: Expectation) -> Cells | None:
    """Read ids down the first column and along the header, where the table can be nothing else."""
    asked, names = set(map(plain, expected.names)), table.names
    if (marks := bare_matrix(table)) is not None and np.isin(marks, (-1, 0, 1)).all():
        return replace(_of_sparse(sparse.coo_array(marks), table.source), backend=table.backend)
    cornered = names[:1] == ["column_0"]
    if len(names) < 4 - cornered or not (table.named and len(table)):
        return None
    if sum(bool(role_of(name)) or plain(name) in asked for name in names[1:]) > len(names) // 10:
        return None
    try:
        ids, first = id_column(table, 0), number_column(table, 1, allow_missing=True)
        if not ids.is_unique().all():
            return None
        rest = [number_column(table, k, allow_missing=True) for k in range(2, len(names))]
    except InputError:
        if cornered and len(names) >= _NARROWEST_OF_NUMBERS:
            raise
        return None
    matrix = np.column_stack([first, *rest])
    marks_only = np.all(np.isin(matrix, (-1, 0, 1)) | np.isnan(matrix))
    if not (marks_only or (cornered and len(names) >= _NARROWEST_OF_NUMBERS)):
        return None
    if not marks_only:
        roles, chosen = set(map(role_of, names)), asked & set(map(plain, names[1:]))
        if chosen or roles >= set(USER_SIDES) or roles >= set(LINK_SIDES):
            return None
        # So pandas writes a list of pairs: its row numbers, and two columns of ids among others.
        alike = len({re.sub(r"\d+", "", name) for name in names[1:]}) == 1
        numbered = not ids.cast(pl.Int64, strict=False).has_nulls()
        if numbered and not alike and (matrix == matrix.round()).all(axis=0).sum() >= 2:
            raise InputError(
                f"{table.source}: it could be a matrix, or a list of pairs after row numbers. "
                "Name the two columns of ids, or save the matrix in Matrix Market format."
            )
    heads = pl.Series([name.strip() for name in names[1:]])
    if len(twice := heads.filter(heads.is_duplicated())):
        raise InputError(
            f"{table.source}: two columns are named {twice[0]!r}. Merge or rename them."
        )
    # Blanks among zeros are unknown, while blanks alone are how a sheet says "none".
    rows, columns = np.nonzero(matrix if np.any(matrix == 0) else np.nan_to_num(matrix))
    row_ids, column_ids = IdMap.of(ids), IdMap.of(heads)
    cells = row_ids.find(ids)[rows], column_ids.find(heads)[columns]
    return Cells(row_ids, column_ids, *cells, matrix[rows, columns], table.source, table.backend)
