"""A loss summed over an executor's shards, always in the same order."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.linalg.operators import Operator
from coembed.objective.executor import Executor


@dataclass(frozen=True, eq=False)
class ShardedLoss:
    """Results by query are stacked, and results by target are added."""

    executor: Executor

    def value(self, queries: FloatArray, targets: FloatArray) -> float:
        return math.fsum(self.executor.run(lambda shard, own: shard.value(own, targets), queries))

    def value_and_gradients(
        self, queries: FloatArray, targets: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        total, in_queries, in_targets = 0.0, [], np.zeros_like(targets)
        parts = self.executor.run(
            lambda shard, own: shard.value_and_gradients(own, targets), queries
        )
        for value, by_query, by_target in parts:
            total += value
            in_queries.append(by_query)
            in_targets += by_target
        return total, np.vstack(in_queries), in_targets

    def linearise(self, queries: FloatArray, targets: FloatArray) -> tuple[float, Operator]:
        return self.value(queries, targets), _Gradient(self.executor, queries, targets)

    def curvature(self, queries: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
        in_queries, in_targets = [], np.zeros_like(targets)
        parts = self.executor.run(lambda shard, own: shard.curvature(own, targets), queries)
        for by_query, by_target in parts:
            in_queries.append(by_query)
            in_targets += by_target
        return np.vstack(in_queries), in_targets


@dataclass(frozen=True, eq=False)
class _Gradient(Operator):
    """The shards' score gradients, one above the other."""

    executor: Executor
    queries: FloatArray
    targets: FloatArray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.queries), len(self.targets)

    @cached_property
    def magnitude(self) -> float:
        targets = self.targets
        parts = self.executor.run(
            lambda shard, own: shard.score_gradient(own, targets).magnitude, self.queries
        )
        return math.hypot(*parts)

    def product(self, dense: FloatArray) -> FloatArray:
        targets = self.targets
        parts = self.executor.run(
            lambda shard, own: shard.score_gradient(own, targets).product(dense), self.queries
        )
        return np.vstack(list(parts))

    def transposed_product(self, dense: FloatArray) -> FloatArray:
        targets = self.targets
        out = np.zeros((len(targets), dense.shape[1]), dense.dtype)
        for part in self.executor.run(
            lambda shard, own, rows: shard.score_gradient(own, targets).transposed_product(rows),
            self.queries,
            dense,
        ):
            out += part
        return out
