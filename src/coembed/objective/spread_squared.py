"""The squared loss on workers that keep their queries' vectors, so only the targets' move."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter, itemgetter
from typing import Any, cast

import numpy as np

from coembed.core.arrays import FloatArray, Precision, aligned
from coembed.core.remote import RemoteObjects
from coembed.linalg.operators import LowRankPlusSparse, Operator
from coembed.linalg.sparse import SparseMatrix
from coembed.linalg.spread import Blocking, ByRow, SpreadRows
from coembed.losses.base import QuadraticLoss, RowStep
from coembed.losses.row_passes import improve_in_passes
from coembed.losses.squared import CONJUGATE_GRADIENT_STEPS, SquaredLoss
from coembed.objective.distributed import ROW_COST, DistributedLoss, Partition
from coembed.objective.executor import current_workers, equal_shares


@dataclass(frozen=True, eq=False)
class SpreadSquaredLoss(DistributedLoss):
    """Each worker holds the `SquaredLoss` of its queries, whose vectors are best `SpreadRows`.

    If it `keeps_rows`, nothing else here grows with the pairs, so a solver's result is not
    read into memory.
    """

    least_weight: float
    keeps_rows: bool = False

    @cached_property
    def blocking(self) -> Blocking:
        cuts: Any = [share.rows for share in self.shares]
        return Blocking(self.held.workers, cuts)

    def value(self, queries: FloatArray, targets: FloatArray) -> float:
        if not isinstance(queries, SpreadRows):
            return super().value(queries, targets)
        return math.fsum(self.blocking.map(SquaredLoss.value, self.held, queries, targets))

    def linearise(self, queries: FloatArray, targets: FloatArray) -> tuple[float, Operator]:
        if not isinstance(queries, SpreadRows):
            return super().linearise(queries, targets)
        both = self.blocking.derive(_linearised, self.held, queries, targets)
        listed = self.blocking.derive(itemgetter(1), both)
        values, sizes = zip(*self.blocking.map(_value_and_size, both, listed), strict=True)
        sparse: Any = _SpreadSparse(self.blocking, listed, (len(queries), len(targets)), sum(sizes))
        return math.fsum(values), LowRankPlusSparse(queries, targets, sparse)

    def curvature_along(self, queries: FloatArray, targets: FloatArray) -> FloatArray:
        rows = self.blocking.spread(queries)
        return rows.sum_of(SquaredLoss.curvature_along, self.held, rows, targets)

    def solved_queries(
        self, targets: FloatArray, gram: FloatArray, penalties: FloatArray
    ) -> FloatArray:
        given = self.held, targets, gram, ByRow(penalties)
        held = self.blocking.derive(SquaredLoss.solved_queries, *given)
        return cast(FloatArray, SpreadRows(self.blocking, held, targets.shape[1], targets.dtype))

    def improve_queries(
        self, queries: FloatArray, targets: FloatArray, penalties: FloatArray, step: RowStep
    ) -> float:
        blocking, rows = self.blocking, self.blocking.spread(queries)
        both = blocking.derive(_improved, self.held, rows, targets, ByRow(penalties), step)
        rows.become(blocking.derive(itemgetter(1), both))
        decrease = math.fsum(blocking.map(_decrease, both, rows))
        # Repeating all steps since the start would need all their targets. Solving a lost block
        # anew gives other rows, which descent can go on from just as well.
        anew = self.solved_queries(targets, step.diagonal, penalties)
        rows.held.remake_as(blocking.spread(anew).held)
        if not isinstance(queries, SpreadRows):
            queries[:] = rows
        return decrease

    @property
    def transposed(self) -> "_ByTarget":
        return _ByTarget(self)


def _linearised(loss: SquaredLoss, queries: FloatArray, targets: FloatArray) -> tuple[float, Any]:
    value, gradient = loss.linearise(queries, targets)
    return value, gradient.sparse


def _value_and_size(linearised: tuple[float, Any], listed: SparseMatrix) -> tuple[float, int]:
    return linearised[0], listed.size


def _improved(loss: SquaredLoss, queries: FloatArray, *others: Any) -> tuple[float, FloatArray]:
    moved = aligned(queries.shape, queries.dtype)
    moved[:] = queries
    return loss.improve_queries(moved, *others), moved


def _decrease(improved: tuple[float, FloatArray], moved: FloatArray) -> float:
    return improved[0]


@dataclass(frozen=True, eq=False)
class _SpreadSparse:
    """As much of a `SparseMatrix` as `LowRankPlusSparse` needs, for one whose rows are spread."""

    blocking: Blocking
    held: RemoteObjects
    shape: tuple[int, int]
    size: int

    @cached_property
    def frobenius(self) -> float:
        return math.hypot(*self.blocking.map(attrgetter("frobenius"), self.held))

    def scaled(self, rows: FloatArray, columns: FloatArray, precision: Precision) -> Any:
        how = self.held, ByRow(rows), columns, precision
        return replace(self, held=self.blocking.derive(SparseMatrix.scaled, *how))

    def add_product(self, dense: FloatArray, out: SpreadRows) -> SpreadRows:
        out.become(self.blocking.derive(_plus_product, self.held, dense, out))
        return out

    @property
    def transposed(self) -> "_SpreadColumns":
        return _SpreadColumns(self.blocking, self.held)


@dataclass(frozen=True, eq=False)
class _SpreadColumns:
    """The transpose of a `_SpreadSparse`. Its products are sums over the workers."""

    blocking: Blocking
    held: RemoteObjects

    def add_product(self, dense: FloatArray, out: FloatArray) -> FloatArray:
        out += self.blocking.derive(_back, self.held, self.blocking.spread(dense)).total()
        return out

    def add_row_gram(self, out: FloatArray) -> None:
        out += self.blocking.derive(_column_gram, self.held).total()


def _plus_product(matrix: SparseMatrix, dense: FloatArray, base: FloatArray) -> FloatArray:
    return matrix.add_product(dense, base.copy())


def _back(matrix: SparseMatrix, dense: FloatArray) -> FloatArray:
    return matrix.transposed.product(dense)


def _column_gram(matrix: SparseMatrix) -> FloatArray:
    matrix.transposed.add_row_gram(out := np.zeros((matrix.shape[1],) * 2))
    return out


@dataclass(frozen=True, eq=False)
class _ByTarget:
    """Row steps for the targets, whose pairs lie on all workers."""

    loss: SpreadSquaredLoss

    def improve_queries(
        self, queries: FloatArray, targets: FloatArray, penalties: FloatArray, step: RowStep
    ) -> float:
        blocking, held = self.loss.blocking, self.loss.held
        fixed = blocking.spread(targets)
        return improve_in_passes(
            queries,
            penalties,
            step,
            CONJUGATE_GRADIENT_STEPS,
            lambda moving, goal: fixed.sum_of(_pulls, held, moving, fixed, goal),
            lambda moving: fixed.sum_of(_bends, held, moving, fixed),
        )


def _pulls(loss: SquaredLoss, moving: FloatArray, fixed: FloatArray, goal: float) -> FloatArray:
    return loss.transposed.pulls(moving, fixed, goal)


def _bends(loss: SquaredLoss, moving: FloatArray, fixed: FloatArray) -> FloatArray:
    return loss.transposed.bends(moving, fixed)


def squared_loss(confidence: SparseMatrix) -> QuadraticLoss:
    """Return `SquaredLoss`, spread over the current workers if there are any."""
    whole, workers = SquaredLoss(confidence), current_workers()
    if workers is None:
        return whole
    cuts = equal_shares(confidence.pattern.counts + ROW_COST, workers.count)
    jobs = [partial(SquaredLoss, confidence.rows_in(rows)) for rows in cuts]
    return SpreadSquaredLoss(workers.hold(jobs), Partition.of_rows(cuts), whole.least_weight)
