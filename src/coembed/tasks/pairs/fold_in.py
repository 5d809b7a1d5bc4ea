"""One query's embedding, solved from its pairs while everything else is held fixed.

The query's point is ``x = prior + scale * p``, where features give the prior and p is the row of
its indicator. Up to a constant of the query, which no loss heeds, target j scores ``t_j x + b_j``.
That holds for distances too, so the objective is strictly convex in p for every loss.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.linalg
from numpy.linalg import solve

from coembed.core.arrays import DOUBLE, FloatArray, IntArray
from coembed.linalg.dense import gram
from coembed.linalg.lbfgs import minimise
from coembed.models.parameters import Parameters
from coembed.objective.assembly import FREE_SCALE
from coembed.tasks.pairs.least_squares import Contributions, History, LeastSquares
from coembed.tasks.pairs.objective import PairObjective, PairSettings

_MAX_STEPS = 500
_SETTLED = 1e-12  # Relative to all that the descent has gained.
_SHARPENING = 0.2


def _linear(vectors: FloatArray, settings: PairSettings) -> tuple[FloatArray, FloatArray]:
    """Return t and b."""
    vectors = vectors.astype(DOUBLE)
    if settings.geometry == "distance":
        return 2 * vectors[:, :-2], -vectors[:, -1]
    return vectors, np.zeros(len(vectors))


@dataclass(frozen=True, eq=False)
class FoldIn(LeastSquares):
    """The penalty is ``p' penalty p / 2 + quartic |p|^4 / 2``."""

    settings: PairSettings
    places: IntArray  # Of each target among the trained ones.
    slopes: FloatArray  # t of the trained targets. The squared loss needs only its Gram matrix.
    offsets: FloatArray
    quartic: float
    smoothing: float

    @classmethod
    def of(
        cls,
        assembly: PairObjective,
        parameters: Parameters,
        vectors: FloatArray,
        lam: float,
        stage: Mapping[str, Any] | None,
    ) -> Self:
        """Prepare for a model without biases, whose scorer has these target `vectors`."""
        settings, (block,), trained = assembly.settings, parameters.blocks, assembly.pairs.trained
        slopes, offsets = _linear(vectors[trained[1]], settings)
        penalty = lam * np.eye(block.rank)
        if settings.ridge:
            penalty += settings.ridge * gram(block.right)
        penalty *= 1 + block.semidefinite
        if settings.frees_threshold:
            penalty = scipy.linalg.block_diag(penalty, np.eye(1) / FREE_SCALE**2)
        usual = np.mean(
            (assembly.pairs.links.counts[trained[0]] + 1.0) ** settings.frequency_exponent
        )
        # A model of features alone lends an indicator, or a history could change nothing.
        spread = float(usual) * (1 - settings.query_feature_weight or 1.0)
        return cls(
            trained[1],
            gram(slopes),
            penalty,
            spread,
            settings.confidence,
            settings.weight_exponent,
            settings.frequency_exponent,
            settings,
            np.cumsum(trained[1]) - 1,
            slopes[:0].copy() if settings.loss == "squared" else slopes,
            offsets,
            settings.ridge * block.semidefinite,
            float((stage or {}).get("smoothing", 0.0)),
        )

    def point(self, history: History) -> FloatArray:
        if self.settings.loss == "squared":
            return super().point(history)
        return _Descent(self, history).point()

    def contributions(self, history: History) -> Contributions:
        if self.settings.loss == "squared":
            return super().contributions(history)
        return _Descent(self, history).contributions()


class _Descent:
    """One query's problem under a loss other than the squared one."""

    def __init__(self, model: FoldIn, history: History) -> None:
        self.model, self.prior = model, history.prior
        self.stiffness = model.penalty / (spread := model._spread(history))
        self.quartic = model.quartic / spread**2
        self.slopes, self.offsets = model.slopes, model.offsets
        inside = model._in_objective(history)
        self.listed = np.cumsum(~inside) + len(self.slopes) - 1
        self.listed[inside] = model.places[history.columns[inside]]
        if not inside.all():  # Targets that training had no pair of.
            slopes, offsets = _linear(history.vectors[~inside], model.settings)
            self.slopes = np.vstack([self.slopes, slopes])
            self.offsets = np.append(self.offsets, offsets)
        # A threshold is one more score, which is 0 since the others are measured from it.
        self.labels = np.zeros(len(self.slopes) + model.settings.thresholded)
        self.labels[: len(self.slopes)] = -1
        self.labels[self.listed] = model._weights(history.marks)
        self.query_loss = model.settings.query_loss(len(self.slopes))

    def _loss(self, point: FloatArray, smoothing: float) -> tuple[float, FloatArray, FloatArray]:
        """Return the loss, with its gradient and curvature in the scores."""
        scores, gradient, curvature = np.zeros((3, self.labels.size))
        size = len(self.slopes)
        scores[:size] = self.slopes @ point + self.offsets
        cells = np.array([0, scores.size], np.int64), scores, self.labels
        value = self.query_loss.apply(cells, np.ones(1), (gradient, curvature), smoothing)[0]
        return value, gradient[:size], curvature[:size]

    def _descend(self, start: FloatArray, smoothing: float) -> FloatArray:
        def function(point: FloatArray) -> tuple[float, FloatArray]:
            (loss, in_scores, _), own = self._loss(point, smoothing), point - self.prior
            pull, square = self.stiffness @ own, float(own @ own)
            value = loss + (float(own @ pull) + self.quartic * square**2) / 2
            return value, in_scores @ self.slopes + pull + 2 * self.quartic * square * own

        gains: list[float] = []

        def keep_going(gain: float) -> bool:
            gains.append(abs(gain))
            return len(gains) < _MAX_STEPS and max(gains[-3:]) > _SETTLED * sum(gains)

        bend = np.abs(self._loss(start, smoothing)[2]).mean()
        curvature = bend * np.diag(self.model.gram) + np.diag(self.stiffness)
        return minimise(function, start, curvature, keep_going)

    def point(self) -> FloatArray:
        """Round any corners as the fit did in the end, having begun with wider ones."""
        point, final = self.prior, self.model.smoothing
        smoothing = 1.0 if final else 0.0
        while smoothing > final:
            point, smoothing = self._descend(point, smoothing), smoothing * _SHARPENING
        return self._descend(point, final)

    def contributions(self) -> Contributions:
        point = self.point()
        own, identity = point - self.prior, np.eye(point.size)
        stiffness = self.stiffness + 2 * self.quartic * float(own @ own) * identity
        forces = -self._loss(point, self.model.smoothing)[1]
        # Without a threshold the forces sum to 0, and only differences between targets count.
        centre = 0 if self.model.settings.thresholded else self.slopes.mean(axis=0)
        pulls = forces[self.listed, None] * (self.slopes[self.listed] - centre)
        others = forces @ self.slopes - pulls.sum(axis=0)
        return Contributions(solve(stiffness, pulls.T).T, solve(stiffness, others), identity)
