"""A score term from outside the package: a ridge regression of each item on the one before."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from coembed.linalg.sparse import SparseMatrix
from coembed.ranking.term_scores import SparseProduct
from coembed.solvers.certify import Bounds
from coembed.tasks.pairs.terms.base import ScoreTerm


def _columns(past):
    likes = past.likes.to_scipy()
    return likes[:, :-1], likes[:, 1:]


@dataclass(frozen=True, eq=False)
class PreviousItem(ScoreTerm):
    """Liking item j adds ``slopes[j]`` to the score of item j + 1."""

    slopes: np.ndarray

    @classmethod
    def fit(cls, past, settings, options):
        before, after = _columns(past)
        return cls((before * after).sum(axis=0) / ((before**2).sum(axis=0) + 1))

    def _value(self, past):
        before, after = _columns(past)
        return float(((before * self.slopes - after) ** 2).sum() + self.slopes @ self.slopes) / 2

    def certify(self, past, tol):
        least = self.fit(past, {}, None)._value(past)
        return Bounds(self._value(past), least, "exact", 0.0).judged(tol, "budget")

    def product(self, past):
        slopes = np.pad(self.slopes, (0, past.likes.shape[1] - 1 - self.slopes.size))
        return SparseProduct(
            past.likes, SparseMatrix.of(sparse.diags_array(slopes, offsets=1).tocsr())
        )

    def to_arrays(self):
        return {"slopes": self.slopes}

    @classmethod
    def from_arrays(cls, arrays, settings, past):
        return cls(arrays["slopes"].reshape(past.likes.shape[1] - 1))
