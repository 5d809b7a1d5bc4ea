"""A sparse matrix that is read a few rows at a time, with NumPy alone and nothing to compile."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coembed.core.arrays import Arrays, FloatArray, IntArray

_ROWS_AT_ONCE = 256  # This bounds the memory that a long history takes.


@dataclass(frozen=True, eq=False)
class Rows:
    """CSR arrays, whose columns are sorted within a row."""

    starts: IntArray
    columns: IntArray
    values: FloatArray

    def row(self, row: int) -> tuple[IntArray, FloatArray]:
        """Return one row's columns and values."""
        own = slice(self.starts[row], self.starts[row + 1])
        return self.columns[own], self.values[own]

    def add_product(self, rows: IntArray, factors: FloatArray, out: FloatArray) -> None:
        """Add each of the distinct `rows`, times its factor, to the dense row `out`."""
        columns, values = self.columns, self.values
        if rows.size == 1:
            own = slice(self.starts[rows[0]], self.starts[rows[0] + 1])
            whole = own.stop - own.start == out.size
            out[slice(None) if whole else columns[own]] += values[own] * out.dtype.type(factors[0])
            return
        if self._is_diagonal:
            out[rows] += values[rows] * factors
            return
        for first in range(0, rows.size, _ROWS_AT_ONCE):
            own = slice(first, first + _ROWS_AT_ONCE)
            some, scales = rows[own], factors[own].astype(out.dtype)
            starts, stops = self.starts[some], self.starts[1:][some]
            cuts = list(map(slice, starts.tolist(), stops.tolist()))
            added = _joined(values, cuts).astype(out.dtype, copy=False) * (
                scales.repeat(stops - starts) if (scales != scales[0]).any() else scales[0]
            )
            np.add.at(out, _joined(columns, cuts).astype(np.intp), added)

    @cached_property
    def _is_diagonal(self) -> bool:
        counting = np.arange(self.starts.size)
        return np.array_equal(self.starts, counting) and np.array_equal(self.columns, counting[:-1])

    def to_arrays(self) -> Arrays:
        """Return the arrays, with a single value for values that are all the same."""
        same = np.all(self.values == self.values[:1])
        values = self.values[:1] if same else self.values
        return {"starts": self.starts, "columns": self.columns, "values": values}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Undo `to_arrays`."""
        columns = arrays["columns"]
        return cls(arrays["starts"], columns, np.broadcast_to(arrays["values"], columns.shape))


def _joined(array: NDArray[Any], cuts: list[slice]) -> NDArray[Any]:
    """Return slices end to end. Joining bytes takes half the time of `concatenate`."""
    content = np.ascontiguousarray(array).data
    return np.frombuffer(b"".join(map(content.__getitem__, cuts)), array.dtype)
