"""A tall matrix in files on this machine."""

import mmap
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from coembed.core.arrays import FloatArray, IntArray, Precision
from coembed.linalg.blocks import RowBlocks


class RowFile:
    """An open `file` with `n_rows` rows from `offset` on. It is closed when this is dropped."""

    def __init__(self, file: IO[bytes], offset: int, n_rows: int) -> None:
        self._file, self._offset, self.n_rows = file, offset, n_rows
        weakref.finalize(self, file.close)

    def read(self, rows: IntArray, width: int, precision: Precision) -> FloatArray:
        # Pages count as this process's memory while they are mapped, so the map is brief.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
            return np.ndarray((self.n_rows, width), precision, pages, self._offset)[rows]


@dataclass(frozen=True, eq=False)
class StoredRows(RowBlocks):
    """The rows of `files` end to end, each times its `scale`; or those in a given `order`."""

    files: Sequence[RowFile]
    width: int
    dtype: Precision
    scale: FloatArray | None = None
    order: IntArray | None = None

    @classmethod
    def of(cls, rows: RowBlocks) -> "StoredRows":
        """Copy rows to a temporary file."""
        file = tempfile.TemporaryFile()  # noqa: SIM115  (`RowFile` closes it)
        stored = cls([RowFile(file, 0, len(rows))], rows.shape[1], rows.dtype)
        for piece in rows.pieces():
            file.write(np.ascontiguousarray(piece).data)
        file.flush()
        return stored

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        in_files = sum(file.n_rows for file in self.files)
        return in_files if self.order is None else self.order.size, self.width

    def taken(self, rows: IntArray) -> "StoredRows":
        """Return some rows, without reading them."""
        scale = None if self.scale is None else self.scale[rows]
        return replace(self, scale=scale, order=rows if self.order is None else self.order[rows])

    def _rows(self, rows: IntArray) -> FloatArray:
        out, first = np.empty((rows.size, self.width), self.dtype), 0
        places = rows if self.order is None else self.order[rows]
        for file in self.files if self.width else ():
            own = np.flatnonzero((places >= first) & (places < first + file.n_rows))
            if own.size:
                out[own] = file.read(places[own] - first, self.width, self.dtype)
            first += file.n_rows
        return out if self.scale is None else out * self.scale[rows]

    def _columns(self, columns: slice) -> Any:
        if not (wanted := range(self.width)[columns]) and self.width:
            return replace(self, width=0)
        return self if wanted == range(self.width) else np.asarray(self)[:, columns]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)  # An open file cannot be copied.

    def __mul__(self, scale: FloatArray) -> Any:
        if self.scale is None and scale.shape == (len(self), 1) and scale.dtype == self.dtype:
            return replace(self, scale=scale)
        return np.asarray(self) * scale
