"""A query loss applied to every query: over all pairs in tiles, or over the listed pairs alone."""

import math
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from coembed.core.arrays import FloatArray, IntArray, Precision
from coembed.kernels.query_losses import Cells
from coembed.kernels.sparse import add_product, add_transposed_product
from coembed.linalg.sparse import SparseMatrix, whole_band
from coembed.losses.base import ScoreGradient
from coembed.losses.query import QueryLoss
from coembed.losses.terms import CellTerms

_MOST_KEPT_CELLS = 1 << 19  # With at most 64 shards, a kept gradient takes up to 256 MB.
_MOST_KEPT_LABELS = 1 << 16


class _Matrix(Protocol):
    def product(self, dense: FloatArray) -> FloatArray: ...

    @property
    def transposed(self) -> "_Matrix": ...

    @property
    def frobenius(self) -> float: ...


@dataclass(frozen=True, slots=True, eq=False)
class _Tile:
    """A dense matrix, multiplied on the calling thread."""

    cells: FloatArray

    def product(self, dense: FloatArray) -> FloatArray:
        return self.cells @ dense

    @property
    def transposed(self) -> "_Tile":
        return _Tile(self.cells.T)

    @property
    def frobenius(self) -> float:
        return float(np.linalg.norm(self.cells))


class _Part(NamedTuple):
    """The loss of some queries. Its derivatives, by cell, are overwritten by the next part's."""

    rows: slice
    value: float
    floor: float
    gradient: FloatArray
    curvature: FloatArray


_Parts = list[tuple[slice, float, _Matrix]]  # Rows, with their loss and its gradient.


class _LastGradient:
    """Surveys and certificates take many products with one gradient, so the last one is kept.

    It is dropped with the array of targets that it was computed for, and is never pickled.
    """

    def __init__(self) -> None:
        self._kept: list[tuple[weakref.ref[FloatArray], FloatArray, float, _Parts]] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def recall(
        self, queries: FloatArray, targets: FloatArray, smoothing: float, find: Callable[[], _Parts]
    ) -> _Parts:
        kept = self._kept
        for known, own, width, parts in kept[:]:
            if known() is targets and width == smoothing and np.array_equal(own, queries):
                return parts
        parts = find()
        kept[:] = [(weakref.ref(targets, lambda _: kept.clear()), queries.copy(), smoothing, parts)]
        return parts


@dataclass(frozen=True, eq=False)
class Shard:
    """``sum over queries of weight * loss(scores)``, on one thread.

    `labels` is above 0 for a positive, below 0 for a negative and 0 for an unknown pair. Unlisted
    pairs are negatives, at a cost of O(n * m * width) a pass, or else unknown, at O(pairs * width);
    a threshold loss then needs the last target listed for every query.

    Sparse `resident` features, less their `resident_mean`, are further, constant columns of the
    queries. They pair with the targets' further columns, if there are any, at a cost of
    O(entries * m), and need unlisted pairs to be negatives.

    The weights of the `terms` are the queries' last columns, which are the same in every row and
    pair with zeros in the targets.
    """

    query_loss: QueryLoss
    labels: SparseMatrix
    weights: FloatArray  # (n,) float64
    unlisted_are_negative: bool
    resident: SparseMatrix | None = None
    resident_mean: FloatArray | None = None
    terms: tuple[CellTerms, ...] = ()
    _last: _LastGradient = field(default_factory=_LastGradient, init=False, repr=False)
    _kept_labels: dict[Precision, tuple[IntArray, FloatArray]] = field(
        default_factory=dict, init=False, repr=False
    )

    @cached_property
    def _located_terms(self) -> list[tuple[IntArray, FloatArray]]:
        listed = None if self.unlisted_are_negative else self.labels.pattern
        return [term.located(self.labels.shape[1], listed) for term in self.terms]

    def _terms_of(self, rows: slice) -> Iterator[tuple[slice, IntArray, FloatArray]]:
        """Yield each term's columns of the queries, and its places and values in these rows."""
        first = -sum(term.values.shape[1] for term in self.terms)
        for term, (places, values) in zip(self.terms, self._located_terms, strict=True):
            if self.unlisted_are_negative:
                own = slice(term.pattern.starts[rows.start], term.pattern.starts[rows.stop])
                places, values = places[own] - rows.start * self.labels.shape[1], values[own]
            yield slice(first, first + values.shape[1] or None), places, values
            first += values.shape[1]

    def _add_terms(self, scores: FloatArray, queries: FloatArray, rows: slice) -> None:
        for columns, places, values in self._terms_of(rows):
            scores[places] += values @ queries[0, columns]

    def _scored(self, queries: FloatArray, targets: FloatArray) -> Iterator[tuple[slice, Cells]]:
        """Yield runs of rows with their cells. The next run overwrites a run's scores."""
        if self.unlisted_are_negative:
            yield from self._tiles(queries, targets)
            return
        starts, _, labels = self.labels.entries(queries.dtype)
        rows, scores = slice(0, len(queries)), self.labels.pattern.scores(queries, targets)
        self._add_terms(scores, queries, rows)
        yield rows, (starts, scores, labels)

    def _tiles(self, queries: FloatArray, targets: FloatArray) -> Iterator[tuple[slice, Cells]]:
        # Smaller tiles would stay in the cache, but threads would queue for the interpreter between
        # them. With the derivatives, the buffers never take over 128 MB.
        (n_rows, shared), width = queries.shape, len(targets)
        height = max(1, min(max(128, (1 << 18) // width), (1 << 22) // width, n_rows))
        buffers = np.empty((2, height, width), queries.dtype)
        resident, of_mean = self.resident if shared < targets.shape[1] else None, None
        if resident is not None:
            of_resident = np.ascontiguousarray(targets[:, shared:].T)
            if self.resident_mean is not None:
                of_mean = self.resident_mean.astype(queries.dtype) @ of_resident
        for first in range(0, n_rows, height):
            rows = slice(first, min(first + height, n_rows))
            scores = buffers[0, : rows.stop - first]
            if shared:
                np.matmul(queries[rows], targets[:, :shared].T, out=scores)
            else:
                scores.fill(0)
            if resident is not None:
                entries = resident.entries_of(rows, scores.dtype)
                add_product(entries, whole_band(entries[0]), of_resident, scores, 0, len(scores))
            if of_mean is not None:
                scores -= of_mean
            if self.terms:
                self._add_terms(scores.ravel(), queries, rows)
            starts, labels = self._labels_of(rows, buffers[1, : len(scores)])
            yield rows, (starts, scores.ravel(), labels)

    def _labels_of(self, rows: slice, room: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return a tile's starts and labels. A small shard is one tile, and keeps them."""
        if kept := self._kept_labels.get(room.dtype):
            return kept
        pattern = self.labels.pattern
        listed = slice(pattern.starts[rows.start], pattern.starts[rows.stop])
        room.fill(-1)
        places = pattern.rows[listed] - rows.start, pattern.columns[listed]
        room[places] = self.labels.values[listed]
        starts = np.arange(len(room) + 1, dtype=np.int64) * room.shape[1]
        if math.prod(pattern.shape) <= _MOST_KEPT_LABELS:
            self._kept_labels[room.dtype] = starts, room.flatten()
        return starts, room.ravel()

    def _parts(self, queries: FloatArray, targets: FloatArray, smoothing: float) -> Iterator[_Part]:
        room = None
        for rows, cells in self._scored(queries, targets):
            size = cells[1].size
            if room is None:  # No later run is longer than the first.
                room = np.empty((2, size), queries.dtype)
            out = room[0, :size], room[1, :size]
            value, floor = self.query_loss.apply(cells, self.weights[rows], out, smoothing)
            yield _Part(rows, value, floor, *out)

    def _matrix(self, cells: FloatArray) -> _Matrix:
        """Return a part's gradient or curvature as a matrix."""
        if self.unlisted_are_negative:
            return _Tile(cells.reshape(-1, self.labels.shape[1]))
        return self.labels.with_values(cells)

    def conjugate_gain(self, queries: FloatArray, targets: FloatArray, scale: float) -> float:
        if not self.query_loss.has_conjugate:
            return 0.0
        runs, gain = self._scored(queries, targets), self.query_loss.conjugate_gain
        return math.fsum(gain(cells, self.weights[rows], scale) for rows, cells in runs)

    def values(
        self, queries: FloatArray, targets: FloatArray, smoothing: float
    ) -> tuple[float, float]:
        value = floor = 0.0
        for part in self._parts(queries, targets, smoothing):
            value, floor = value + part.value, floor + part.floor
        return value, floor

    def derivatives(
        self, queries: FloatArray, targets: FloatArray, smoothing: float, second: bool
    ) -> tuple[float, FloatArray, FloatArray]:
        left, right = queries, targets[:, : queries.shape[1]]
        resident = self.resident if right.shape != targets.shape else None
        if second:
            left, right, resident = left * left, right * right, resident and resident.squared
        value, in_queries = 0.0, np.empty(left.shape, left.dtype)
        in_targets = np.zeros(right.shape, right.dtype)
        # The last row is the sum over queries, which the mean multiplies.
        in_rest = np.zeros((targets.shape[1] - left.shape[1] + 1, len(targets)), targets.dtype)
        for part in self._parts(queries, targets, smoothing):
            cells, rows = part.curvature if second else part.gradient, part.rows
            value += part.value
            if self.unlisted_are_negative:
                tile = cells.reshape(-1, len(targets))
                np.matmul(tile, right, out=in_queries[rows])
                in_targets += tile.T @ left[rows]
                if resident is not None:
                    add_transposed_product(resident.entries_of(rows, tile.dtype), tile, in_rest)
                    if self.resident_mean is not None:
                        in_rest[-1] += np.ones(len(tile), tile.dtype) @ tile
            else:  # A shard's cells are too few to sort by target.
                matrix = self.labels.with_values(cells)
                in_queries[rows] = matrix.product(right)
                add_transposed_product(matrix.entries(left.dtype), left[rows], in_targets)
            for columns, places, values in self._terms_of(rows) if self.terms else ():
                in_weights = cells[places] @ (values * values if second else values)
                in_queries[rows.start, columns] += in_weights
        if resident is not None:
            in_rest, by_target = in_rest[:-1], in_rest[-1]
            if self.resident_mean is not None and not second:
                in_rest -= np.outer(self.resident_mean.astype(targets.dtype), by_target)
            in_targets = (np.vstack([in_targets.T, in_rest]) if left.size else in_rest).T
        return value, in_queries, in_targets

    def score_gradient(
        self, queries: FloatArray, targets: FloatArray, smoothing: float
    ) -> ScoreGradient:
        return _Gradient(self, queries, targets, smoothing)


@dataclass(frozen=True, eq=False)
class _Gradient(ScoreGradient):
    """The gradient in the scores. Unless it is small, each product computes it anew."""

    shard: Shard
    queries: FloatArray
    targets: FloatArray
    smoothing: float

    def _parts(self) -> Iterable[tuple[slice, float, _Matrix]]:
        shard, point = self.shard, (self.queries, self.targets, self.smoothing)
        parts, matrix = shard._parts(*point), shard._matrix
        if shard.unlisted_are_negative and math.prod(self.shape) > _MOST_KEPT_CELLS:
            return ((part.rows, part.value, matrix(part.gradient)) for part in parts)
        return shard._last.recall(
            *point, lambda: [(p.rows, p.value, matrix(p.gradient.copy())) for p in parts]
        )

    @property
    def value(self) -> float:
        return math.fsum(value for _, value, _ in self._parts())

    @property
    def shape(self) -> tuple[int, int]:
        return self.shard.labels.shape

    @property
    def magnitude(self) -> float:
        # An entry may be a small difference from a label's own weight.
        labels = self.shard.labels.frobenius * float(self.shard.weights.max())
        return math.hypot(*(gradient.frobenius for *_, gradient in self._parts())) + labels

    def product(self, dense: FloatArray) -> FloatArray:
        return np.vstack([gradient.product(dense) for *_, gradient in self._parts()])

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        out = np.zeros((self.shape[1], dense.shape[1]), dense.dtype)
        for rows, _, gradient in self._parts():
            if isinstance(gradient, SparseMatrix):
                own = np.ascontiguousarray(dense[rows])
                add_transposed_product(gradient.entries(dense.dtype), own, out)
            else:
                out += gradient.transposed.product(dense[rows])
        return out
