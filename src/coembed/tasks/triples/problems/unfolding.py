"""A graph's unfolding by the target under the squared loss, at the cost of its facts."""

from functools import cached_property

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.linalg.features import Indicators
from coembed.linalg.keys import find_rows
from coembed.linalg.sparse import SparseMatrix
from coembed.losses.squared import SquaredLoss
from coembed.models.alignment import Alignment, Block, frequency_indicators
from coembed.models.parameters import Parameters
from coembed.objective.objective import Objective
from coembed.solvers.grow import rank_needed
from coembed.solvers.options import certified_ranks
from coembed.tasks.triples.objective.assembly import QueryBatch
from coembed.tasks.triples.problems.base import Fit, padded
from coembed.tasks.triples.problems.factored import GrownProblem

_CONFIDENCE = 4.0  # How many other cells a fact outweighs. Saved certificates depend on it.
LEAST_LAM = _CONFIDENCE / 2  # Here even a lone fact has its direction, so the rank grows no more.
_DIGITS = np.array([1 << 32, 1])


class Unfolding(GrownProblem):
    """A matrix M of queries (source, relation) by targets, with its trace norm.

    A fact has a cell in it, and so has its inverse. The score is the mean of the two. A fit holds
    the queries' factor, the keys of its rows, and the targets' factor.
    """

    @property
    def _keys(self) -> IntArray:
        return self.assembly.events.queries.keys

    @cached_property
    def _codes(self) -> IntArray:
        """The keys as ascending numbers. `find_rows` would sort them all again for each tile."""
        codes: IntArray = self._keys @ _DIGITS
        return codes

    @cached_property
    def _sides(self) -> list[Indicators]:
        facts = self.assembly.events.queries.positives
        exponent = self.assembly.settings.frequency_exponent
        counts = facts.counts, facts.column_counts
        return [frequency_indicators(own * 1.0, exponent) for own in counts]

    @cached_property
    def objective(self) -> Objective:
        queries = self.assembly.events.queries
        weights = _CONFIDENCE * queries.marks.data[queries.marks.data > 0]
        loss = SquaredLoss(SparseMatrix(queries.positives, weights))
        return Objective(Alignment((Block(*self._sides),)), loss, self.assembly.settings.ridge)

    def parameters(self, fit: Fit) -> Parameters:
        queries, keys, targets = fit
        queries = np.pad(queries, ((0, 1), (0, 0)))[find_rows(keys, self._keys)]
        zero = self.objective.model.zero(targets.dtype)
        return zero.with_arrays(
            [queries, padded(targets, self.assembly.events.sizes[-1:]), zero.free]
        )

    def fit_of(self, parameters: Parameters) -> Fit:
        (block,) = parameters.blocks
        return [block.left, self._keys, block.right]

    def _fits(self, shapes: list[tuple[int, ...]]) -> bool:
        keys, rank = self._keys.shape, shapes[0][-1]
        return shapes == [(keys[0], rank), keys, (self.assembly.events.sizes[-1], rank)]

    def check(self, fit: Fit) -> Fit:
        if not np.array_equal(super().check(fit)[1], self._keys):
            raise ValueError("The keys do not fit the model.")
        return fit

    def _of_queries(self, fit: Fit, rows: IntArray) -> FloatArray:
        scale = np.where(rows >= 0, self._sides[0].scale[rows] / 2, 0).astype(fit[0].dtype)
        vectors: FloatArray = fit[0][rows] * scale[:, None]
        return vectors

    def vectors(self, fit: Fit, asked: QueryBatch) -> tuple[FloatArray, FloatArray]:
        codes, wanted = self._codes, asked.keys @ _DIGITS
        rows = np.searchsorted(codes, wanted).clip(max=codes.size - 1)
        queries = self._of_queries(fit, np.where(codes[rows] == wanted, rows, -1))
        return queries, self._sides[1].product(fit[2])

    def rest(self, fit: Fit, asked: QueryBatch, scores: FloatArray) -> None:
        (sources, relations), flip = asked.keys.T, int(not self.assembly.events.symmetric)
        points = fit[2][sources] * self._sides[1].scale[sources, None].astype(scores.dtype)
        for relation in np.unique(relations):
            rows = np.flatnonzero(relations == relation)
            inverses = np.flatnonzero(self._keys[:, 1] == relation ^ flip)
            found = points[rows] @ self._of_queries(fit, inverses).T
            scores[np.ix_(rows, self._keys[inverses, 0])] += found

    def trial_rank(self) -> int:
        return certified_ranks(len(self._keys), self.assembly.events.sizes[-1])[0]

    def default_rank(self) -> int:
        return certified_ranks(len(self._keys), self.assembly.events.sizes[-1])[1]

    def overflow(self, fit: Fit) -> float:
        """Estimate the optimum's rank over that of a `fit` at the rank cap."""
        rank, values = self.ranks(fit)[0], self.parameters(fit).blocks[0].singular_values()
        return min(rank_needed(values), len(fit[0]), len(fit[2])) / rank
