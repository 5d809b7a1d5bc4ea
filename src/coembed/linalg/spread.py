"""A tall matrix whose blocks of rows live on workers. Only its sums over rows come back.

Operations are put off until such a sum is wanted, so an array that is given to one must not be
changed afterwards.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import getitem, methodcaller
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from coembed.core.arrays import BoolArray, FloatArray, IntArray, Precision, aligned
from coembed.core.remote import RemoteObjects, Workers
from coembed.linalg.blocks import RowBlocks
from coembed.linalg.stored import StoredRows


@dataclass(frozen=True, eq=False)
class ByRow:
    """An array here with an entry for each row, of which each worker gets its own."""

    array: Any


@dataclass(frozen=True, eq=False)
class Each:
    """One value for each worker."""

    values: Sequence[Any]


def _filled(function: Callable[..., Any], given: dict[int, Any], *objects: Any) -> Any:
    remaining, places = iter(objects), range(len(given) + len(objects))
    return function(*(given[k] if k in given else next(remaining) for k in places))


@dataclass(frozen=True, eq=False)
class _Piece:
    """A job that returns some rows. They are read only when it is sent."""

    source: FloatArray | RowBlocks
    rows: slice

    def __call__(self) -> FloatArray:
        return np.ascontiguousarray(self.source[self.rows])

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (np.asarray, self())


def _stacked(*pieces: FloatArray) -> FloatArray:
    out = aligned((sum(map(len, pieces)), pieces[0].shape[1]), pieces[0].dtype)
    return np.concatenate(pieces, out=out)


def _side_by_side(*blocks: FloatArray) -> FloatArray:
    return np.hstack(blocks)


@dataclass(frozen=True)
class Blocking:
    """Worker k has the rows ``cuts[k]``.

    A function's arguments may be `SpreadRows`, `RemoteObjects`, `ByRow` or `Each`, of which a
    worker gets its share. All others are sent whole.
    """

    workers: Workers
    cuts: Sequence[slice]

    def _bound(
        self, function: Callable[..., Any], arguments: Sequence[Any]
    ) -> tuple[list[Callable[..., Any]], list[RemoteObjects]]:
        sources, given = [], [dict[int, Any]() for _ in self.cuts]
        for place, each in enumerate(arguments):
            if isinstance(each, SpreadRows | RemoteObjects):
                sources.append(each.held if isinstance(each, SpreadRows) else each)
                continue
            for share, (own, cut) in enumerate(zip(given, self.cuts, strict=True)):
                own[place] = each.array[cut] if isinstance(each, ByRow) else each
                if isinstance(each, Each):
                    own[place] = each.values[share]
        return [partial(_filled, function, own) for own in given], sources

    def derive(self, function: Callable[..., Any], *arguments: Any) -> RemoteObjects:
        """Return the results, which stay on the workers."""
        calls, sources = self._bound(function, arguments)
        return sources[0].derive(calls, *sources[1:]) if sources else self.workers.hold(calls)

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Return each worker's result."""
        calls, sources = self._bound(function, arguments)
        return sources[0].map(calls, *sources[1:])

    def spread(self, rows: FloatArray | RowBlocks) -> "SpreadRows":
        """Return the same matrix on these workers. One that is in files is sent piece by piece."""
        if isinstance(rows, SpreadRows) and rows.blocking == self:
            return rows
        here = rows.stored() if isinstance(rows, SpreadRows) else rows
        tallest = max(cut.stop - cut.start for cut in self.cuts)
        height = here.piece_rows if isinstance(here, RowBlocks) else tallest

        def piece(first: int, cut: slice) -> _Piece:
            start = min(cut.start + first, cut.stop)
            return _Piece(here, slice(start, min(start + height, cut.stop)))

        firsts = range(0, tallest, height)
        pieces = [self.workers.hold([piece(first, cut) for cut in self.cuts]) for first in firsts]
        out = SpreadRows(self, self.derive(_stacked, *pieces), here.shape[1], here.dtype)
        out.copy_here = here if isinstance(here, StoredRows) else None
        return out


class SpreadRows(RowBlocks, NDArrayOperatorsMixin):
    """Arithmetic, columns and `np.hstack` give another of its kind, and `linalg.dense` takes it."""

    def __init__(self, blocking: Blocking, held: RemoteObjects, width: int, dtype: Any) -> None:
        self.blocking, self.held = blocking, held
        self.shape, self.dtype = (blocking.cuts[-1].stop, width), np.dtype(dtype)
        self.copy_here: StoredRows | None = None

    def apply(self, function: Callable[..., FloatArray], *arguments: Any) -> Any:
        """Return ``function(*arguments)`` block by block. It must work on no rows, too."""

        def empty(each: Any) -> Any:
            if isinstance(each, SpreadRows):
                return np.zeros((0, each.shape[1]), each.dtype)
            return each.array[:0] if isinstance(each, ByRow) else each

        like, held = function(*map(empty, arguments)), self.blocking.derive(function, *arguments)
        return SpreadRows(self.blocking, held, like.shape[1], like.dtype)

    def sum_of(self, function: Callable[..., FloatArray], *arguments: Any) -> FloatArray:
        """Return the sum of ``function(*arguments)`` over the blocks."""
        return self.blocking.derive(function, *arguments).total()

    def become(self, held: RemoteObjects) -> None:
        """Take other blocks of the same shape, as an array that is changed in place does."""
        self.held, self.copy_here = held, None

    def stored(self) -> StoredRows:
        """Copy the rows to a file here. From then on, a lost block comes back bit for bit."""
        workers = self.blocking.workers
        while self.copy_here is None:
            self.blocking.map(len, self)
            n_lost, copied = workers.n_lost, StoredRows.of(self)
            if workers.n_lost == n_lost:  # Otherwise a block may have changed while it was read.
                self.held.remake_as(self.blocking.spread(copied).held)
                self.copy_here = copied
        return self.copy_here

    def pieces(self) -> Iterator[FloatArray]:
        return super().pieces() if self.copy_here is None else self.copy_here.pieces()

    def _rows(self, rows: IntArray) -> FloatArray:
        cuts, out = self.blocking.cuts, np.empty((rows.size, self.shape[1]), self.dtype)
        places = [np.flatnonzero((rows >= cut.start) & (rows < cut.stop)) for cut in cuts]
        own = Each([rows[each] - cut.start for each, cut in zip(places, cuts, strict=True)])
        for each, part in zip(places, self.blocking.map(getitem, self, own), strict=True):
            out[each] = part
        return out

    def _columns(self, columns: slice) -> Any:
        if range(self.shape[1])[columns] == range(self.shape[1]):
            return self.copy()
        return self.apply(getitem, self, (slice(None), columns))

    def copy(self) -> "SpreadRows":
        out = SpreadRows(self.blocking, self.held, self.shape[1], self.dtype)
        out.copy_here = self.copy_here
        return out

    def astype(self, precision: Precision, copy: bool = True) -> Any:
        same = precision == self.dtype
        return self.copy() if same else self.apply(methodcaller("astype", precision), self)

    def compress(self, keep: BoolArray, axis: int) -> Any:
        return self.apply(np.compress, keep, self, axis)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.signature:
            return NotImplemented
        tall = [isinstance(each, np.ndarray) and each.ndim == 2 for each in inputs]
        own = (ByRow(each) if it else each for each, it in zip(inputs, tall, strict=True))
        return self.apply(ufunc, *own)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is not np.hstack or options:
            return NotImplemented
        return self.apply(_side_by_side, *map(self.blocking.spread, arguments[0]))
