"""The problem of labels that are fitted apart, and the form in which a model keeps its solution."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import logit

from coembed.core.arrays import DOUBLE, SINGLE, FloatArray, Matrix, SparseRows
from coembed.core.certificate import Certificate, Progress, ProgressCallback, Status
from coembed.linalg.dense import column_dots, cross
from coembed.linalg.sparse import SparseMatrix
from coembed.models.parameters import Factors, Parameters
from coembed.objective.assembly import FREE_SCALE
from coembed.solvers.label_regressions import LabelRegressions, Weights
from coembed.solvers.options import Options
from coembed.solvers.problem import Solution, Stage
from coembed.tasks.multilabel.per_label.directions import Directions
from coembed.tasks.multilabel.per_label.evidence import Evidence
from coembed.tasks.multilabel.per_label.pattern import pattern_of
from coembed.tasks.multilabel.per_label.shortlists import Shortlists

_TRIAL_TOL = 0.03  # The bound overstates a gap many times, and held-out scores settle long before.
_SHARE_OF_TOL = 0.9  # The rest is for rounding the weights to float32.


@dataclass(frozen=True, eq=False)
class LabelWeights:
    """U, V and the biases as `label_model` takes them, and the (labels, features) weights r."""

    shared: Parameters
    own: SparseRows


@dataclass(frozen=True, eq=False)
class Design:
    """All that the rules derive from some labelled rows, whatever `lam` and `residual` are."""

    evidence: Evidence
    negatives: int | str
    max_rank: int
    seed: int

    @classmethod
    def of(
        cls,
        rows: Matrix,
        marks: SparseRows,
        weights: FloatArray,
        negatives: int | str,
        max_rank: int,
        seed: int,
    ) -> Self:
        return cls(Evidence.of(rows, marks, weights), negatives, max_rank, seed)

    @cached_property
    def pattern(self) -> SparseMatrix:
        return pattern_of(self.evidence)

    @cached_property
    def shortlists(self) -> Shortlists:
        return Shortlists.drawn(self.evidence, self.negatives, self.seed)

    @cached_property
    def directions(self) -> Directions:
        return Directions.of(self.evidence, self.max_rank, self.seed)


@dataclass(frozen=True, eq=False)
class PerLabelProblem:
    """`lam` chooses the directions U, which are then part of a point."""

    design: Design
    residual: float

    def lam_max(self, seed: int, deadline: float = math.inf) -> float:
        return float(self.design.directions.values.max(initial=0))

    def approach(
        self,
        lam: float,
        start: LabelWeights | None,
        options: Options,
        report: ProgressCallback | None,
    ) -> LabelWeights:
        return self._improved(lam, start, replace(options, tol=_TRIAL_TOL), report)

    def solve(
        self,
        lam: float,
        start: LabelWeights | None,
        options: Options,
        report: ProgressCallback | None,
    ) -> Solution[LabelWeights]:
        point = self._improved(
            lam, start, replace(options, tol=_SHARE_OF_TOL * options.tol), report
        )
        late, certificate = options.late, self.certify(lam, point, options, "budget")
        if report is not None:
            report(Progress("fit", lam, point.shared.rank, certificate.objective, certificate.gap))
        return Solution(point, certificate, not late, late)

    def certify(
        self, lam: float, at: LabelWeights, options: Options, stop: Status, stage: Stage = None
    ) -> Certificate:
        regressions = self._regressions(at.shared.blocks[0].left)
        return regressions.certify(self._weights(at)).judged(options.tol, stop)

    def has_pattern(self, own: SparseRows) -> bool:
        """Say whether these weights lie where this problem's do."""
        pattern = self._ridges.pattern
        return np.array_equal(own.indptr, pattern.starts) and np.array_equal(
            own.indices, pattern.columns
        )

    @cached_property
    def _ridges(self) -> SparseMatrix:
        if not self.residual:
            shape = self.design.evidence.positives.shape[0], self.design.evidence.rows.shape[1]
            return SparseMatrix.of(sparse.csr_array(shape))
        return self.design.pattern.with_values(1 / (self.residual * self.design.pattern.values))

    @cached_property
    def _offsets(self) -> FloatArray:
        offsets: FloatArray = logit(self.design.evidence.rates)
        return offsets

    def _regressions(self, basis: FloatArray) -> LabelRegressions:
        rows, rank = self.design.evidence.rows, basis.shape[1]
        dense = np.ones((rows.shape[0], 1 + rank))
        if rank:
            dense[:, 1:] = rows.product(basis.astype(DOUBLE))
        ridges = np.append(FREE_SCALE**-2, np.ones(rank))
        lists = self.design.shortlists
        return LabelRegressions(rows, dense, lists, self._offsets, self._ridges, ridges)

    def _weights(self, at: LabelWeights) -> Weights:
        shared = at.shared.astype(DOUBLE)
        right = shared.blocks[0].right
        biases = FREE_SCALE * shared.free - self._offsets
        return np.column_stack([biases, right[:-1] - right[-1]]), at.own.data.astype(DOUBLE)

    def _started(self, start: LabelWeights, basis: FloatArray) -> Weights:
        """Return weights on this pattern and these directions that score about as `start` does."""
        (old, values), pattern = self._weights(start), self._ridges.pattern
        if not self.has_pattern(start.own):
            found = start.own[pattern.rows, pattern.columns] if pattern.size else np.zeros(0)
            values = np.asarray(found, DOUBLE)
        # A direction that has grown shorter gets a smaller weight, not a larger one to make up.
        overlaps, squares = cross(start.shared.blocks[0].left, basis), column_dots(basis, basis)
        squares = np.maximum(squares, 1e-30)
        moves = overlaps / np.maximum(squares, (overlaps**2).sum(axis=0) / squares)
        biases = np.where(start.shared.free == 0, 0.0, old[:, 0])  # A new label has none yet.
        return np.column_stack([biases, old[:, 1:] @ moves]), values

    def _improved(
        self,
        lam: float,
        start: LabelWeights | None,
        options: Options,
        report: ProgressCallback | None,
    ) -> LabelWeights:
        basis = self.design.directions.above(lam)
        regressions, rank = self._regressions(basis), basis.shape[1]
        shared, values = regressions.zero() if start is None else self._started(start, basis)

        def tell(objective: float) -> None:
            if report is not None:
                report(Progress("fit", lam, rank, objective, None))

        regressions.improve((shared, values), options.tol, options.deadline, tell)
        right = np.vstack([shared[:, 1:], np.zeros((1, rank))])  # The null label scores 0.
        biases = (shared[:, 0] + self._offsets) / FREE_SCALE
        own = self._ridges.with_values(values.astype(SINGLE)).to_scipy()
        return LabelWeights(Parameters((Factors(basis, right),), biases).astype(SINGLE), own)
