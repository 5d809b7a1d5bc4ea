"""A fitted two-set model as points, from which pairs are scored without its features."""

from dataclasses import dataclass

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.models.distance import distance_columns


@dataclass(frozen=True, eq=False)
class Embedding:
    """What a model lacks has no rows."""

    queries: FloatArray  # (n, rank), and a last column of thresholds if they are free.
    targets: FloatArray  # (m, rank)
    null: FloatArray  # (1, rank)
    biases: FloatArray  # (m,)

    @property
    def rank(self) -> int:
        return int(self.targets.shape[1])

    def vectors(self, geometry: str) -> tuple[FloatArray, FloatArray]:
        """Return vectors whose inner product is a pair's score less its query's threshold."""
        points, thresholds = self.queries[:, : self.rank], self.queries[:, self.rank :]
        others = np.vstack([self.targets, self.null]) if len(self.null) else self.targets
        queries, targets = points, others
        if geometry == "distance":
            queries, targets = map(np.hstack, distance_columns(points, others))
        if len(self.null):
            targets = targets[:-1] - targets[-1]
        if self.biases.size:
            queries = np.column_stack([queries, np.ones(len(queries), queries.dtype)])
            targets = np.column_stack([targets, self.biases])
        if thresholds.size:
            queries = np.hstack([queries, thresholds])
            targets = np.column_stack([targets, -np.ones(len(targets), targets.dtype)])
        return queries, targets
