"""The directions among the features that many labels share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from coembed.core.arrays import SINGLE, FloatArray
from coembed.linalg.deflated import Deflated
from coembed.linalg.features import Indicators
from coembed.linalg.operators import Operator
from coembed.linalg.sparse import SparseMatrix
from coembed.linalg.subspace import leading_pairs
from coembed.tasks.multilabel.per_label.evidence import Evidence

_MAX_RANK, _MAX_ENTRIES = 48, 1 << 23
_FREEDOM = 6.0  # The most that a direction's squared length can be. It acts like `residual`.
_SPARE, _N_ITERATIONS = 16, 3


def most_directions(n_features: int) -> int:
    """Return the default rank cap."""
    return max(min(_MAX_RANK, _MAX_ENTRIES // n_features) // 16 * 16, 16)


@dataclass(frozen=True, eq=False)
class Directions:
    """Leading singular pairs of the loss's gradient in the weights, where those are all 0.

    The trace norm, too, would begin with the directions whose value exceeds `lam`.
    """

    vectors: FloatArray
    values: FloatArray

    @classmethod
    def of(cls, evidence: Evidence, max_rank: int, seed: int) -> Self:
        n_labels = evidence.positives.shape[0]
        scale = Indicators((evidence.totals + 1) ** -0.5)
        errors = Operator.of_sparse(SparseMatrix.of(evidence.positives.T.tocsr()))
        errors = errors.plus(-evidence.weights[:, None], evidence.rates[:, None])
        gradient = errors.between(evidence.rows, scale)
        whole = Deflated(gradient, *(np.zeros((size, 0)) for size in gradient.shape))
        start = np.random.default_rng(seed).standard_normal((n_labels, max_rank + _SPARE))
        pairs = leading_pairs(whole, start, _N_ITERATIONS)[:max_rank]
        return cls(pairs.left.astype(SINGLE), pairs.values)

    def above(self, lam: float) -> FloatArray:
        """Return U, in float32. A direction is the longer, the further it exceeds `lam`."""
        rank = np.count_nonzero(self.values > lam)
        return self.vectors[:, :rank] * np.sqrt(_FREEDOM * (1 - lam / self.values[:rank])).astype(
            SINGLE
        )
