"""The table of losses, and the objective that each gives for a matrix of listed pairs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import SparseRows
from coembed.core.parallel import even_chunks
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.losses.base import Loss
from coembed.losses.softmax import SoftmaxLoss
from coembed.losses.squared import SquaredLoss
from coembed.models.alignment import Alignment, Block, frequency_indicators
from coembed.objective.executor import ThreadExecutor
from coembed.objective.objective import Objective
from coembed.objective.sharded import ShardedLoss


def _squared(weights: SparseRows) -> Loss:
    # Not sharded: its passes are threaded by rows, which needs no partial sums by target.
    return SquaredLoss(SparseMatrix.of(weights))


def _softmax(weights: SparseRows) -> Loss:
    n_queries, n_targets = weights.shape
    chunks = even_chunks(n_queries, 64 * n_targets, min_rows=128)
    shards = [(rows, SoftmaxLoss(SparseMatrix.of(weights[rows]))) for rows in chunks]
    return ShardedLoss(ThreadExecutor(shards))


@dataclass(frozen=True, slots=True)
class LossKind:
    """How to build a loss from the weights of the listed pairs, and what it responds to."""

    build: Callable[[SparseRows], Loss]
    uses_confidence: bool


LOSSES = {
    "squared": LossKind(_squared, uses_confidence=True),
    "softmax": LossKind(_softmax, uses_confidence=False),
}


@dataclass(frozen=True, slots=True)
class PairSettings:
    """Everything but `lam` that defines the objective for given pairs.

    A listed pair of weight w counts ``confidence * w ** weight_exponent`` times in the loss.
    """

    loss: str
    confidence: float
    frequency_exponent: float
    weight_exponent: float
    ridge: float


def pair_model(listed: Pattern, frequency_exponent: float) -> Alignment:
    """Return one block of indicators, scaled by how often each query and target is listed."""
    counts = (listed.counts, np.bincount(listed.columns, minlength=listed.n_columns))
    sides = (frequency_indicators(side.astype(np.float64), frequency_exponent) for side in counts)
    return Alignment((Block(*sides),))


def pair_objective(weights: SparseRows, settings: PairSettings) -> Objective:
    """Return the objective for (queries, targets) `weights`, whose stored values are positive."""
    weighted = weights.astype(np.float64)
    weighted.data = settings.confidence * weighted.data**settings.weight_exponent
    model = pair_model(Pattern.of(weights), settings.frequency_exponent)
    return Objective(model, LOSSES[settings.loss].build(weighted), settings.ridge)
