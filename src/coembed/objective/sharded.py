"""A loss summed over an executor's shards, always in the same order."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from coembed.core.arrays import FloatArray, SparseRows
from coembed.core.parallel import even_chunks
from coembed.linalg.features import Centred
from coembed.linalg.operators import Operator
from coembed.linalg.sparse import SparseMatrix
from coembed.losses.base import SmoothedLoss
from coembed.losses.query import QueryLoss
from coembed.losses.terms import CellTerms
from coembed.losses.traversal import Shard
from coembed.objective.distributed import ROW_COST, DistributedQueryLoss, Partition
from coembed.objective.executor import ThreadExecutor, current_workers, equal_shares

Result = TypeVar("Result")

_FIRST_SMOOTHING = 1.0  # As wide as the margin.
_LEAST_CELLS_PER_TARGET = 50


@dataclass(frozen=True, eq=False)
class ShardedLoss:
    """Results by query are stacked, and results by target are added."""

    executor: ThreadExecutor
    smoothing: float = 0.0

    def with_smoothing(self, smoothing: float) -> "ShardedLoss":
        return replace(self, smoothing=smoothing)

    def _values(self, queries: FloatArray, targets: FloatArray) -> list[float]:
        smoothing, targets = self.smoothing, _laid_out(queries, targets)
        parts = self.executor.run(lambda shard, own: shard.values(own, targets, smoothing), queries)
        return [math.fsum(column) for column in zip(*parts, strict=True)]

    def value(self, queries: FloatArray, targets: FloatArray) -> float:
        return self._values(queries, targets)[0]

    def unsmoothed(self, queries: FloatArray, targets: FloatArray) -> tuple[float, float]:
        value, floor = self._values(queries, targets)
        return self.with_smoothing(0.0).value(queries, targets) - value, floor - value

    def conjugate_gain(self, queries: FloatArray, targets: FloatArray, scale: float) -> float:
        targets = _laid_out(queries, targets)
        return math.fsum(
            self.executor.run(lambda shard, own: shard.conjugate_gain(own, targets, scale), queries)
        )

    def _derivatives(
        self, queries: FloatArray, targets: FloatArray, second: bool
    ) -> tuple[float, FloatArray, FloatArray]:
        smoothing, targets = self.smoothing, _laid_out(queries, targets)
        parts = self.executor.run(
            lambda shard, own: shard.derivatives(own, targets, smoothing, second), queries
        )
        total, first, in_targets = next(parts)
        in_queries = [first]
        for value, by_query, by_target in parts:
            total += value
            in_queries.append(by_query)
            in_targets += by_target
        return total, _stacked(in_queries), in_targets

    def value_and_gradients(
        self, queries: FloatArray, targets: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        return self._derivatives(queries, targets, second=False)

    def curvature(self, queries: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self._derivatives(queries, targets, second=True)[1:]

    def linearise(self, queries: FloatArray, targets: FloatArray) -> tuple[float, Operator]:
        gradient = _Gradient(self, queries, _laid_out(queries, targets))
        return math.fsum(gradient.each(lambda own: own.value)), gradient


def _stacked(parts: list[FloatArray]) -> FloatArray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _laid_out(queries: FloatArray, targets: FloatArray) -> FloatArray:
    """Resident features read the targets by column, so transpose them once for all shards."""
    return np.asfortranarray(targets) if targets.shape[1] > queries.shape[1] else targets


def sharded_loss(
    query_loss: QueryLoss,
    labels: SparseRows,
    weights: FloatArray,
    unlisted_are_negative: bool = True,
    resident: "SparseRows | Centred | None" = None,
    terms: Sequence[CellTerms] = (),
) -> SmoothedLoss:
    """Shard over the current workers, or else threads. The arguments are as for `Shard`."""
    n_queries, n_targets = labels.shape
    if (workers := current_workers()) is not None:
        costs = np.ones(n_queries) if unlisted_are_negative else np.diff(labels.indptr) + ROW_COST
        cuts = equal_shares(costs, workers.count)
        jobs = [
            partial(
                sharded_loss,
                *(query_loss, labels[rows], weights[rows], unlisted_are_negative),
                None if resident is None else resident[rows],
                [term[rows] for term in terms],
            )
            for rows in cuts
        ]
        return DistributedQueryLoss(
            workers.hold(jobs), Partition.of_rows(cuts), first_smoothing(query_loss)
        )
    cells = n_targets if unlisted_are_negative else labels.nnz / n_queries
    # Every shard returns a gradient in all the resident features, which its rows must outweigh.
    min_rows = 128 if resident is None else max(128, resident.shape[1])
    if not unlisted_are_negative:  # Likewise in all the targets.
        min_rows = max(min_rows, math.ceil(_LEAST_CELLS_PER_TARGET * n_targets / (cells or 1)))
    matrix = resident.matrix if isinstance(resident, Centred) else resident
    mean = resident.mean if isinstance(resident, Centred) else None

    def shard(rows: slice) -> Shard:
        own = None if matrix is None else SparseMatrix.of(matrix[rows])
        marks = SparseMatrix.of(labels[rows])
        own_terms = tuple(term[rows] for term in terms)
        return Shard(query_loss, marks, weights[rows], unlisted_are_negative, own, mean, own_terms)

    shards = [(rows, shard(rows)) for rows in even_chunks(n_queries, 64 * cells, min_rows)]
    return ShardedLoss(ThreadExecutor(shards), first_smoothing(query_loss))


def first_smoothing(query_loss: QueryLoss) -> float:
    """Return the width over which a solve starts to round the corners of a loss."""
    return _FIRST_SMOOTHING if query_loss.has_corners else 0.0


@dataclass(frozen=True, eq=False)
class _Gradient(Operator):
    """The shards' score gradients, one above the other."""

    loss: ShardedLoss
    queries: FloatArray
    targets: FloatArray

    def each(self, task: Callable[..., Result], *by_query: FloatArray) -> Iterator[Result]:
        targets, smoothing = self.targets, self.loss.smoothing
        return self.loss.executor.run(
            lambda shard, own, *rest: task(shard.score_gradient(own, targets, smoothing), *rest),
            self.queries,
            *by_query,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.queries), len(self.targets)

    @cached_property
    def magnitude(self) -> float:
        return math.hypot(*self.each(lambda gradient: gradient.magnitude))

    def product(self, dense: FloatArray) -> FloatArray:
        return _stacked(list(self.each(lambda gradient: gradient.product(dense))))

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        out = np.zeros((len(self.targets), dense.shape[1]), dense.dtype)
        for part in self.each(lambda gradient, rows: gradient.transposed_product(rows), dense):
            out += part
        return out
