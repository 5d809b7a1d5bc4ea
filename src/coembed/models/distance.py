"""The distance model: a score is minus the squared distance between two embeddings."""

from dataclasses import dataclass, field

import numpy as np

from coembed.core.arrays import FloatArray, Precision
from coembed.linalg.features import Features
from coembed.linalg.operators import Operator, Symmetrised
from coembed.models.free import FreeTerms
from coembed.models.parameters import Factors, Parameters


def distance_columns(u: FloatArray, v: FloatArray) -> tuple[list[FloatArray], list[FloatArray]]:
    """Return the columns of vectors whose inner products are ``-|u_i - v_j|^2``."""
    u_squared, v_squared = (np.einsum("ij,ij->i", side, side)[:, None] for side in (u, v))
    return [2 * u, -u_squared, -np.ones_like(u_squared)], [v, np.ones_like(v_squared), v_squared]


@dataclass(frozen=True, eq=False)
class Distance:
    """Scores ``-z' M z``, for z the difference of two rows of features and M = W W' semidefinite.

    Both sides' features have the same columns: two sets use separate ones, and one set shares them.
    """

    queries: Features
    targets: Features
    free: FreeTerms = field(default_factory=FreeTerms)

    @property
    def indicators(self) -> None:
        return None

    def zero(self, precision: Precision) -> Parameters:
        root = np.zeros((self.queries.shape[1], 0), precision)
        return Parameters((Factors.of_root(root),), np.zeros(self.free.size, precision))

    def points(self, parameters: Parameters) -> tuple[FloatArray, FloatArray]:
        root = parameters.blocks[0].left
        return self.queries.product(root), self.targets.product(root)

    def embed(self, parameters: Parameters) -> tuple[FloatArray, FloatArray]:
        return self.free.append(*distance_columns(*self.points(parameters)), parameters.free)

    def pull_back(
        self, at: Parameters, queries: FloatArray, targets: FloatArray, *, squared: bool = False
    ) -> Parameters:
        (u, v), rank = self.points(at), at.rank
        in_u, in_u_squared = queries[:, :rank], queries[:, rank, None]
        in_v, in_v_squared = targets[:, :rank], targets[:, rank + 1, None]
        if squared:  # Of (u - v)^2, the cross term is left out.
            root = self.queries.squared.transposed.product(4 * (in_u + in_u_squared * u * u))
            root = root + self.targets.squared.transposed.product(in_v + 4 * in_v_squared * v * v)
        else:
            root = self.queries.transposed.product(2 * (in_u - in_u_squared * u))
            root = root + self.targets.transposed.product(in_v + 2 * in_v_squared * v)
        free = self.free.pull_back(queries[:, rank + 2 :], targets[:, rank + 2 :], squared)
        return Parameters((Factors.of_root(root),), free)

    def block_gradients(self, score_gradient: Operator, precision: Precision) -> list[Operator]:
        n_queries, n_targets = score_gradient.shape
        by_query = score_gradient.product(np.ones((n_targets, 1), precision))[:, 0]
        by_target = score_gradient.transposed_product(np.ones((n_queries, 1), precision))[:, 0]
        block = Symmetrised(score_gradient.between(self.queries, self.targets))
        return [block.plus_gram(self.queries, -by_query).plus_gram(self.targets, -by_target)]
