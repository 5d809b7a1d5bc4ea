"""The full, dense tensor under the overlapped norm, by ADMM with an inexact step for the loss."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coembed.core.arrays import DOUBLE, SINGLE, FloatArray, IntArray
from coembed.core.certificate import ProgressCallback
from coembed.linalg.features import Features
from coembed.linalg.keys import joint_features
from coembed.linalg.lbfgs import minimise
from coembed.linalg.sparse import SparseMatrix
from coembed.linalg.unfolding import Modes, Shape, balanced_factors, unfold
from coembed.losses.query_cells import QueryCells
from coembed.models.tensors import DenseTensor
from coembed.penalties.norms import SupportNorm
from coembed.solvers.certify import Bounds
from coembed.solvers.multilinear.admm import ConsensusProblem
from coembed.solvers.multilinear.base import ROUNDING
from coembed.solvers.options import Options
from coembed.tasks.triples.objective.assembly import QueryBatch
from coembed.tasks.triples.problems.base import Fit, TripleProblem, padded

_INNER_ITERATIONS = 2
_ROUGH_GAP = 0.03


def _query_rows(asked: QueryBatch) -> SparseMatrix:
    """Return each query's features as a row of the tensor's unfolding by the target."""
    widths = [side.width for side in asked.sides[:-1]]
    every = np.indices(widths).reshape(len(widths), -1).T
    sides = [side.matrix for side in asked.sides[:-1]]
    return SparseMatrix.of(joint_features(sides, asked.keys, every)[0])


@dataclass(frozen=True, eq=False)
class _QueryObjective(ConsensusProblem):
    """``F(W) + lam R(W)``, where F is a loss of the scores ``queries @ W @ targets.T``."""

    sizes: Shape
    queries: Features
    targets: Features
    cells: QueryCells
    ridge: float
    single: bool

    @property
    def shape(self) -> Shape:
        return self.sizes

    @cached_property
    def _places(self) -> IntArray | slice:
        pattern = self.cells.labels.pattern
        if pattern.columns.size == math.prod(pattern.shape):
            return slice(None)
        return pattern.rows * np.int64(pattern.n_columns) + pattern.columns

    def _pulled(self, values: FloatArray, squared: bool = False) -> FloatArray:
        whole = np.zeros(self.cells.labels.shape, values.dtype)
        whole.ravel()[self._places] = values
        queries, targets = (f.squared if squared else f for f in (self.queries, self.targets))
        return queries.transposed.product(targets.transposed.product(whole.T).T).ravel()

    def _derivatives(self, flat: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        """Return F, its gradient in the flattened W, and the loss's curvature in the cells."""
        rows = self.queries.product(flat.reshape(-1, self.shape[-1]))
        scores = self.targets.product(rows.T).T.ravel()[self._places]
        loss, slopes, bends = self.cells.derivatives(scores)
        size = float(np.square(flat).sum(dtype=DOUBLE)) if self.ridge else 0.0
        return loss + self.ridge / 2 * size, self._pulled(slopes) + self.ridge * flat, bends

    def downhill(self, tensor: FloatArray) -> FloatArray:
        return -self._derivatives(tensor.ravel())[1].reshape(self.shape)

    def first_beta(self, lam: float) -> float:
        return lam / 20

    def nearest(self, pull: FloatArray, stiffness: float, start: FloatArray) -> FloatArray:
        kind, n_done = SINGLE if self.single else DOUBLE, 0
        centre, first = (pull / stiffness).astype(kind).ravel(), start.astype(kind).ravel()
        at_first = self._derivatives(first)

        def function(flat: FloatArray) -> tuple[float, FloatArray]:
            value, gradient, _ = at_first if flat is first else self._derivatives(flat)
            apart = flat - centre
            cost = stiffness / 2 * float(np.square(apart).sum(dtype=DOUBLE))
            return value + cost, gradient + stiffness * apart

        def keep_going(_: float) -> bool:
            nonlocal n_done
            n_done += 1
            return n_done < _INNER_ITERATIONS

        curvature = self._pulled(at_first[2], squared=True) + (self.ridge + stiffness)
        return minimise(function, first, curvature, keep_going).astype(DOUBLE).reshape(self.shape)

    def bracket(self, lam: float, at: DenseTensor, exact: bool) -> Bounds:
        """Bracket the optimum by F's tangent, scaled until the penalty outweighs its slope."""
        flat = at.dense().ravel()
        smooth, gradient, _ = self._derivatives(flat)
        value = smooth + lam * self.size_of(at, exact)
        dual_norm = max(self.dual_norms(self.shares(at, -gradient.reshape(self.shape))))
        rounding = ROUNDING * (value + float(np.abs(gradient) @ np.abs(flat)))
        lower = lam / max(dual_norm, lam) * (smooth - float(gradient @ flat)) - rounding
        return Bounds(value, min(max(lower, 0.0), value), "exact", 0.0)


class Overlapped(TripleProblem):
    """``<W, x (x) z (x) y>``, with the weighted sum of the trace norms of W's unfoldings.

    A fit holds the ranks, W, and the multipliers that prove its bound.
    """

    @property
    def _shape(self) -> Shape:
        return tuple(side.width for side in self.assembly.sides)

    @cached_property
    def _parts(self) -> tuple[Features, Features, QueryCells]:
        asked = self.assembly.asked
        return _query_rows(asked), asked.target_features, self.assembly.cells()

    def _problem(self, tol: float = 1.0) -> _QueryObjective:
        settings = self.assembly.settings
        weights: dict[Modes, float] = {(mode,): w for mode, w in enumerate(settings.mode_weights)}
        rest = self._shape, *self._parts, settings.ridge, tol >= 1e-4
        return _QueryObjective(weights, SupportNorm(), False, *rest)

    def parameters(self, fit: Fit) -> DenseTensor:
        tensor, *multipliers = (padded(each, self._shape) for each in fit[1:])
        return DenseTensor([tensor], multipliers, self.ranks(fit))

    def fit_of(self, parameters: DenseTensor) -> Fit:
        return [np.array(parameters.ranks), *parameters.parts, *parameters.multipliers]

    def approach(
        self, lam: float, start: Fit | None, options: Options, report: ProgressCallback | None
    ) -> Fit:
        warm = None if start is None else self.parameters(start)
        return self.fit_of(self._problem().approach(lam, warm, options, report, _ROUGH_GAP))

    def ranks(self, fit: Fit) -> tuple[int, ...]:
        return tuple(fit[0].tolist())

    def _fits(self, shapes: list[tuple[int, ...]]) -> bool:
        return shapes == [(len(self._shape),), *[self._shape] * (1 + len(self._shape))]

    def vectors(self, fit: Fit, asked: QueryBatch) -> tuple[FloatArray, FloatArray]:
        tensor, width = padded(fit[1], self._shape), self._shape[-1]
        queries = _query_rows(asked).product(tensor.reshape(-1, width))
        return queries, asked.target_features.product(np.eye(width))

    def points(self, fit: Fit, asked: QueryBatch) -> FloatArray:
        tensor = padded(fit[1], self._shape)
        factor = balanced_factors(unfold(tensor, (tensor.ndim - 1,)))[0]
        return asked.target_features.product(np.ascontiguousarray(factor))

    def bytes_needed(self) -> float:
        cells = len(self.assembly.events.queries.keys) * float(self.assembly.events.sizes[-1])
        return 8 * (16 + 8 * len(self._shape)) * math.prod(map(float, self._shape)) + 50 * cells

    def default_rank(self) -> int:
        return max(self._shape)
