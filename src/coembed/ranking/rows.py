"""A sparse matrix that is read a few rows at a time, with NumPy alone and nothing to compile."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, IntArray

_ROWS_AT_ONCE = 64  # Their entries stay in the cache, and bound the memory of a long history.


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
        """Add each of `rows`, times its factor, to the dense row `out`."""
        columns, values = self.columns, self.values
        for first in range(0, rows.size, _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            starts, stops = self.starts[some], self.starts[some + 1]
            cuts = list(map(slice, starts.tolist(), stops.tolist()))
            added = np.concatenate([values[cut] for cut in cuts], dtype=out.dtype)
            added *= factors[first : first + _ROWS_AT_ONCE].astype(out.dtype).repeat(stops - starts)
            np.add.at(out, np.concatenate([columns[cut] for cut in cuts], dtype=np.intp), added)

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
