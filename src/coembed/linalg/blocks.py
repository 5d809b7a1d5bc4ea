"""Tall matrices whose rows are not in this process's memory, and are read a piece at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, IntArray, Precision

PIECE_BYTES = 1 << 22


class RowBlocks(ABC):
    """Stands in for a matrix, with as much of an array's interface as users' factors need.

    Taking rows returns an array of those. `np.asarray` reads all of them.
    """

    ndim = 2
    shape: tuple[int, int]
    dtype: Precision

    @abstractmethod
    def _rows(self, rows: IntArray) -> FloatArray:
        """Read some rows, which are in range."""

    @abstractmethod
    def _columns(self, columns: slice) -> "RowBlocks":
        """Return some columns, without reading them."""

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def piece_rows(self) -> int:
        """How many rows to read at once."""
        return max(PIECE_BYTES // max(self.shape[1] * self.dtype.itemsize, 1), 1)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            all_rows = isinstance(key[0], slice) and self[key[0]] is self
            return self._columns(key[1]) if all_rows else self[key[0]][..., key[1]]
        if isinstance(key, slice):
            wanted = range(len(self))[key]
            if wanted == range(len(self)):
                return self
            key = np.arange(wanted.start, wanted.stop, wanted.step)
        key = np.asarray(key)
        rows = np.flatnonzero(key) if key.dtype == np.bool_ else key.astype(np.intp)
        if rows.size and not -len(self) <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"A row is out of range for {len(self)} rows.")
        return self._rows(rows.ravel() % len(self)).reshape(*rows.shape, self.shape[1])

    def pieces(self) -> Iterator[FloatArray]:
        """Yield all rows, in order."""
        for first in range(0, len(self), self.piece_rows):
            yield self._rows(np.arange(first, min(first + self.piece_rows, len(self))))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> FloatArray:
        out, first = np.empty(self.shape, dtype or self.dtype), 0
        for piece in self.pieces() if self.size else ():
            out[first : first + len(piece)] = piece
            first += len(piece)
        return out


def pieces_of(array: FloatArray | RowBlocks) -> Iterator[FloatArray]:
    """Yield contiguous arrays whose bytes, one after the other, are those of `array` by rows."""
    pieces = array.pieces() if isinstance(array, RowBlocks) else iter([array])
    return map(np.ascontiguousarray, pieces)


def contiguous(array: FloatArray) -> FloatArray:
    """Do as `np.ascontiguousarray` does, but leave `RowBlocks` where they are."""
    return array if isinstance(array, RowBlocks) else np.ascontiguousarray(array)
