"""Sparse matrices that are read by rows and by columns, with threaded products.

Kernels are imported where they are called, since single questions need these classes and no Numba.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.sparse import csr_array

from coembed.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    Precision,
    SparseRows,
    aligned,
    is_aligned,
    sparse_rows,
)
from coembed.core.parallel import even_chunks, run_chunks, sparse_chunks
from coembed.linalg.dense import COPY_COST
from coembed.linalg.spread import ByRow, SpreadRows

if TYPE_CHECKING:
    from coembed.kernels.sparse import Band, Cells, Entries

_GATHER_COST = 3  # A multiply-add on a gathered row costs about this many in a dense product.
_ENTRY_COST = 16  # Finding a row costs about as much as so many of its columns.
_BAND_BYTES = 1 << 23  # Of the dense rows that a band of columns gathers. They stay in the cache.
_LEAST_BANDS, _ENTRIES_IN_A_BAND = 4, 10  # The latter for each row, to pay for visiting it again.
_GATHERS_TO_PAD = 16  # For each row that is copied.
_SLOW_REMAINDER = 6  # Columns past whole lanes that cost more, one by one, than a further lane.


def in_whole_lanes(array: FloatArray, scale: FloatArray | None = None) -> FloatArray:
    """Return a copy, with zeros that fill the last axis up to what the kernels take at once.

    A matrix's rows are multiplied by `scale`, if that is given.
    """
    from coembed.kernels.lanes import WIDTH

    if isinstance(array, SpreadRows):
        return array.apply(in_whole_lanes, array, None if scale is None else ByRow(scale))
    width = array.shape[-1]
    out = aligned((*array.shape[:-1], -(-width // WIDTH) * WIDTH), array.dtype)

    def fill(rows: slice) -> None:
        out[rows, width:] = 0
        if scale is None:
            out[rows, :width] = array[rows]
        else:
            np.multiply(array[rows], scale[rows, None].astype(array.dtype), out=out[rows, :width])

    if array.ndim == 1:
        out[:width], out[width:] = array, 0
    else:
        run_chunks(fill, even_chunks(len(array), COPY_COST * width))
    return out


def whole_band(starts: IntArray) -> "Band":
    """Return the band of all columns."""
    return starts[:-1], starts[1:], True


@dataclass(frozen=True, eq=False)
class Pattern:
    """Which cells are stored, in CSR order. One index type keeps one compiled kernel."""

    starts: IntArray  # (n_rows + 1,) int64
    columns: IntArray  # (n_entries,) int32, sorted within a row
    n_columns: int

    @classmethod
    def of(cls, matrix: SparseRows) -> Self:
        """Take the pattern of a matrix whose rows are sorted."""
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.shape[1])

    @classmethod
    def of_cells(cls, rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> Self:
        """Take cells in any order, with repeats."""
        return cls.of(sparse_rows(rows, columns, np.ones(rows.size, np.bool_), shape))

    @classmethod
    def of_diagonal(cls, size: int) -> Self:
        return cls(np.arange(size + 1, dtype=np.int64), np.arange(size, dtype=np.int32), size)

    @property
    def shape(self) -> tuple[int, int]:
        return self.starts.size - 1, self.n_columns

    @property
    def counts(self) -> IntArray:
        """The number of entries in each row."""
        return np.diff(self.starts)

    @property
    def cells(self) -> "Cells":
        """The arrays that kernels take."""
        return self.starts, self.columns

    def cells_of(self, rows: slice) -> "Cells":
        """Return `cells` for a range of rows, renumbered from 0."""
        return self.starts[rows.start : rows.stop + 1], self.columns

    @property
    def column_counts(self) -> IntArray:
        """The number of entries in each column."""
        return np.bincount(self.columns, minlength=self.n_columns)

    @property
    def size(self) -> int:
        """The number of entries."""
        return int(self.starts[-1])

    def take(self, rows: IntArray) -> "Pattern":
        """Return the given rows in their order; -1 gives an empty row."""
        counts = np.where(rows >= 0, self.starts[rows + 1] - self.starts[rows], 0)
        starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
        places = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], counts)
        return Pattern(starts, self.columns[places], self.n_columns)

    def rows_in(self, rows: slice) -> tuple["Pattern", slice]:
        """Return a range of rows, and where their entries are stored in this pattern."""
        starts = self.starts[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        return Pattern(starts - starts[0], self.columns[entries], self.n_columns), entries

    def where(self, keep: BoolArray) -> "Pattern":
        """Return the entries for which `keep` is true."""
        starts = np.concatenate([[0], np.cumsum(keep)]).astype(np.int64)[self.starts]
        return Pattern(starts, self.columns[keep], self.n_columns)

    def padded(self, shape: tuple[int, int]) -> "Pattern":
        """Return the same cells in a larger shape."""
        return Pattern(
            np.pad(self.starts, (0, shape[0] - self.shape[0]), "edge"), self.columns, shape[1]
        )

    def union(self, other: "Pattern") -> "Pattern":
        rows = np.concatenate([self.rows, other.rows])
        return Pattern.of_cells(rows, np.concatenate([self.columns, other.columns]), self.shape)

    def without(self, other: "Pattern") -> "Pattern":
        return self.where(~other.contains(self.rows, self.columns))

    def contains(self, rows: IntArray, columns: IntArray) -> BoolArray:
        """Say whether each given cell is stored."""
        width = np.int64(self.n_columns)  # Cell numbers overflow int32.
        cells = np.append(self.rows * width + self.columns, np.iinfo(np.int64).max)
        wanted = rows * width + columns
        found: BoolArray = cells[np.searchsorted(cells, wanted)] == wanted
        return found

    @cached_property
    def rows(self) -> IntArray:
        """The row of each entry."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), self.counts)

    @cached_property
    def transposed(self) -> tuple["Pattern", IntArray]:
        """The transpose's pattern, and where each of its entries is stored in this one."""
        # SciPy's counting sort takes linear time, where an argsort would not.
        places = np.arange(self.columns.size, dtype=np.min_scalar_type(-self.columns.size - 1))
        flipped = csr_array((places, self.columns, self.starts), shape=self.shape).T.tocsr()
        return Pattern.of(flipped), flipped.data

    def chunks(self, width: int) -> list[slice]:
        """Cut the rows for a pass that gathers `width` numbers for each entry."""
        return sparse_chunks(self.starts, _GATHER_COST * (width + _ENTRY_COST))

    def bands(self, dense: FloatArray) -> list["Band"]:
        """Cut the columns for a pass that gathers the rows of `dense`, if that is quicker.

        Where rows are long and `dense` is far larger than the cache, it takes under half the time.
        """
        most = self.size // (_ENTRIES_IN_A_BAND * max(self.shape[0], 1))
        if (count := min(dense.nbytes // _BAND_BYTES, most)) < _LEAST_BANDS:
            return [whole_band(self.starts)]
        cuts = self._cuts
        marks = np.linspace(0, len(cuts) - 1, min(count + 1, len(cuts))).round().astype(int)
        return [(cuts[first], cuts[last], False) for first, last in pairwise(marks)]

    @cached_property
    def _cuts(self) -> IntArray:
        """For the narrowest bands, the (bands + 1, rows) places at which their entries begin."""
        from coembed.kernels.sparse import fill_cuts

        count = self.size // (_ENTRIES_IN_A_BAND * self.shape[0])
        out, height = np.empty((count + 1, self.shape[0]), np.int64), -(-self.n_columns // count)
        run_chunks(lambda r: fill_cuts(self.cells, height, out, r.start, r.stop), self.chunks(1))
        return out

    def in_bands(self, dense: FloatArray, work: Callable[["Band", int, int], None]) -> None:
        """Call `work` with each of the `bands` in turn, and the limits of each chunk of rows."""
        chunks = self.chunks(dense.shape[1])
        for band in self.bands(dense):
            run_chunks(lambda job: work(*job), [(band, each.start, each.stop) for each in chunks])

    def quickest(self, dense: FloatArray) -> FloatArray:
        """Return `dense` in C order, aligned and padded with zeros if a pass is then quicker."""
        from coembed.kernels.lanes import WIDTH

        if self.columns.size > _GATHERS_TO_PAD * sum(self.shape):
            remainder = dense.shape[1] % WIDTH
            if remainder >= _SLOW_REMAINDER or not (remainder or is_aligned(dense)):
                return in_whole_lanes(dense)
        return np.ascontiguousarray(dense)

    def scores(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """Return ``left[i] @ right[j]`` for each stored cell (i, j)."""
        from coembed.kernels import sparse as kernels

        left, right = self.quickest(left), self.quickest(right)
        out = (self.starts, self.columns, np.empty(self.columns.size, left.dtype))
        run_chunks(
            lambda rows: kernels.fill_scores(out, left, right, rows.start, rows.stop),
            self.chunks(left.shape[1]),
        )
        return out[2]


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Values on a pattern."""

    pattern: Pattern
    values: FloatArray
    _casts: dict[Precision, FloatArray] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, matrix: SparseRows) -> Self:
        """Take a SciPy matrix whose rows are sorted."""
        return cls(Pattern.of(matrix), matrix.data.astype(np.float64))

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def size(self) -> int:
        """The number of entries."""
        return self.values.size

    @cached_property
    def squared(self) -> "SparseMatrix":
        return self.with_values(self.values**2)

    @cached_property
    def frobenius(self) -> float:
        return float(np.linalg.norm(self.values))

    @cached_property
    def norm(self) -> float:
        """A bound on the largest singular value, also of the entries' sizes (Schur's test).

        The Frobenius norm alone is so loose for indicators that a certificate's allowance for
        rounding, which grows as its square, could exceed `tol`.
        """
        sizes, sides = np.abs(self.values), (self.pattern.rows, self.pattern.columns)
        of_rows, of_columns = (np.bincount(side, sizes).max(initial=0) for side in sides)
        return min(self.frobenius, math.sqrt(of_rows * of_columns))

    @cached_property
    def transposed(self) -> "SparseMatrix":
        pattern, places = self.pattern.transposed
        return SparseMatrix(pattern, self.values[places])

    def flipped(self) -> "SparseMatrix":
        """Return the transpose, without keeping it as `transposed` does."""
        other = self.to_scipy().T.tocsr()
        return SparseMatrix(Pattern.of(other), other.data)

    def to_scipy(self) -> SparseRows:
        # SciPy widens the columns to the type of the starts.
        starts = self.pattern.starts.astype(np.int32 if self.values.size < 1 << 31 else np.int64)
        return csr_array((self.values, self.pattern.columns, starts), shape=self.shape)

    def with_values(self, values: FloatArray) -> "SparseMatrix":
        return SparseMatrix(self.pattern, values)

    def scaled(self, rows: FloatArray, columns: FloatArray, precision: Precision) -> "SparseMatrix":
        """Return ``diag(rows) @ self @ diag(columns)``."""
        values = self.values * rows[self.pattern.rows] * columns[self.pattern.columns]
        return self.with_values(values.astype(precision))

    def rows_in(self, rows: slice) -> "SparseMatrix":
        """Return a range of rows."""
        pattern, entries = self.pattern.rows_in(rows)
        return SparseMatrix(pattern, self.values[entries])

    def take(self, rows: IntArray) -> "SparseMatrix":
        """Return the given rows in their order; -1 gives an empty row."""
        taken = self.pattern.take(rows)
        shifts = np.repeat(self.pattern.starts[rows] - taken.starts[:-1], taken.counts)
        return SparseMatrix(taken, self.values[np.arange(shifts.size) + shifts])

    def where(self, keep: BoolArray) -> "SparseMatrix":
        """Return the entries for which `keep` is true."""
        return SparseMatrix(self.pattern.where(keep), self.values[keep])

    def padded(self, shape: tuple[int, int]) -> "SparseMatrix":
        """Return the same entries in a larger shape."""
        return SparseMatrix(self.pattern.padded(shape), self.values)

    def entries(self, precision: Precision) -> "Entries":
        """Return the arrays that kernels take."""
        if precision not in self._casts:
            self._casts[precision] = self.values.astype(precision, copy=False)
        return self.pattern.starts, self.pattern.columns, self._casts[precision]

    def entries_of(self, rows: slice, precision: Precision) -> "Entries":
        """Return `entries` for a range of rows, renumbered from 0."""
        starts, columns, values = self.entries(precision)
        return starts[rows.start : rows.stop + 1], columns, values

    def add_product(self, dense: FloatArray, out: FloatArray) -> FloatArray:
        """Do ``out += self @ dense`` and return `out`."""
        from coembed.kernels import sparse as kernels

        dense, entries = self.pattern.quickest(dense), self.entries(dense.dtype)
        if dense.shape[1] > out.shape[1]:
            out[:] = self.add_product(dense, in_whole_lanes(out))[:, : out.shape[1]]
            return out
        self.pattern.in_bands(
            dense, lambda b, *rows: kernels.add_product(entries, b, dense, out, *rows)
        )
        return out

    def product(self, dense: FloatArray) -> FloatArray:
        """Return ``self @ dense``."""
        wider = self.pattern.quickest(dense)
        out = self.add_product(wider, np.zeros((self.shape[0], wider.shape[1]), dense.dtype))
        return np.ascontiguousarray(out[:, : dense.shape[1]])

    def add_row_gram(self, out: FloatArray) -> None:
        """Add ``self @ self.T`` to the lower triangle of `out`."""
        from coembed.kernels import sparse as kernels

        entries, flipped = self.entries(out.dtype), self.transposed.entries(out.dtype)
        run_chunks(
            lambda rows: kernels.add_gram(entries, flipped, out, rows.start, rows.stop),
            self.pattern.chunks(256),
        )


def scatter_rows(places: IntArray, rows: FloatArray, size: int) -> FloatArray:
    """Return `size` rows, each the sum of those `rows` that have its place."""
    from coembed.kernels import sparse as kernels

    flat = np.ascontiguousarray(rows).reshape(len(rows), math.prod(rows.shape[1:]))
    starts, out = (
        np.arange(len(rows) + 1, dtype=np.int64),
        np.zeros((size, flat.shape[1]), rows.dtype),
    )
    entries = starts, places.astype(np.int32), np.ones(len(rows), rows.dtype)
    kernels.add_transposed_product(entries, flat, out)
    return out.reshape(size, *rows.shape[1:])
