"""What the solver asks of a score model."""

from typing import Protocol

from coembed.core.arrays import FloatArray, Precision
from coembed.linalg.features import Indicators
from coembed.linalg.operators import Operator
from coembed.models.free import FreeTerms
from coembed.models.parameters import Parameters


class Model(Protocol):
    """Scores that are linear in some low-rank blocks and free variables."""

    @property
    def free(self) -> FreeTerms:
        """The terms outside the low-rank blocks."""

    @property
    def indicators(self) -> tuple[Indicators, Indicators] | None:
        """Both sides' indicators if every score has a parameter to itself, else None."""

    def zero(self, precision: Precision) -> Parameters:
        """Return parameters of rank 0."""

    def points(self, parameters: Parameters) -> tuple[FloatArray, FloatArray]:
        """Return the embeddings of queries and targets, without any free term."""

    def embed(self, parameters: Parameters) -> tuple[FloatArray, FloatArray]:
        """Return query and target vectors, with ``scores = queries @ targets.T``."""

    def pull_back(
        self, at: Parameters, queries: FloatArray, targets: FloatArray, *, squared: bool = False
    ) -> Parameters:
        """Carry a gradient, or if `squared` a diagonal curvature, from vectors to parameters."""

    def block_gradients(self, score_gradient: Operator, precision: Precision) -> list[Operator]:
        """Return the gradient in each block, given that in the scores."""
