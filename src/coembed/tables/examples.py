"""Rows of features with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from coembed.core.arrays import FloatArray, IntArray, Matrix, SparseRows, sparse_rows
from coembed.core.errors import InputError
from coembed.tables.column_code import ColumnCode
from coembed.tables.ids import IdMap
from coembed.tables.table import Table


def label_ids(classes: NDArray[Any]) -> IdMap:
    """Return labels of any type as ids, which are matched as text."""
    return IdMap(pl.Series("id", list(map(str, classes.tolist())), pl.String))


@dataclass(frozen=True, eq=False)
class Labels:
    """`marks` (rows, labels) stores 1 where a label applies and 0 where that is unknown."""

    marks: SparseRows
    classes: NDArray[Any]
    single: bool = False  # Each row has exactly one label, and was given so.
    positional: bool = False  # The classes are only the numbers of columns.
    by_column: bool = False  # Each class had a named column, so of other classes nothing is known.

    @property
    def frequencies(self) -> FloatArray:
        """Each label's share of the rows in which it is known."""
        n_rows, n_labels = self.marks.shape
        n_unknown = np.bincount(self.marks.indices, self.marks.data == 0, n_labels)
        return np.asarray(self.marks.sum(axis=0) / np.maximum(n_rows - n_unknown, 1))

    def signs(self, rows: IntArray | slice = slice(None)) -> NDArray[np.int8]:
        """Return a dense matrix of 1 for yes, -1 for no and 0 for unknown."""
        part = self.marks[rows].tocoo()
        out = np.full(part.shape, -1, np.int8)
        out[part.row, part.col] = part.data
        return out

    def aligned_to(self, classes: NDArray[Any]) -> tuple["Labels", int]:
        """Renumber by name, and count the marks of labels that `classes` lacks."""
        moved = label_ids(classes).find(label_ids(self.classes).ids)
        cells = self.marks.tocoo()
        known = moved[cells.col] >= 0
        shape = (cells.shape[0], len(classes))
        absent = np.setdiff1d(np.arange(len(classes) * self.by_column), moved)
        marks = sparse_rows(
            np.append(cells.row[known], np.arange(shape[0]).repeat(absent.size)),
            np.append(moved[cells.col[known]], np.tile(absent, shape[0])),
            np.append(cells.data[known], np.zeros(shape[0] * absent.size)),
            shape,
        )
        return Labels(marks, classes, self.single), int(cells.data[~known].sum())


@dataclass(frozen=True, eq=False)
class Examples:
    """Features as a matrix or a table, with whatever else came with them."""

    features: "Table | Matrix"
    labels: Labels | None = None
    weights: FloatArray | None = None
    open_width: bool = False  # The format does not say how many features there are.
    codes: Sequence[ColumnCode] = ()  # Of an earlier fit, whose way to read each column stays.
    of_texts: bool = False  # They were given as plain texts, which are the table's one column.

    def __len__(self) -> int:
        return len(self.features) if isinstance(self.features, Table) else self.features.shape[0]

    @property
    def row_weights(self) -> FloatArray:
        """A copy of `weights`, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights.copy()


def checked_matrix(data: Any, what: str, **options: Any) -> Any:
    """Return scikit-learn's validated float64 array or CSR matrix, or its complaint."""
    from sklearn.utils.validation import check_array

    try:
        matrix = check_array(
            data, accept_sparse="csr", dtype=np.float64, input_name=what, **options
        )
    except ValueError as error:
        of_text = " Put text in a column of a data frame." * ("convert string" in str(error))
        raise InputError(f"{error}{of_text}") from None
    if isinstance(matrix, np.ndarray):
        return matrix
    matrix = sparse.csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    return matrix
