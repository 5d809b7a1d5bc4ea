"""What the solver asks of a loss."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from coembed.core.arrays import FloatArray
from coembed.linalg.operators import Operator


class Loss(Protocol):
    """A smooth, convex, non-negative function of the scores ``queries @ targets.T``.

    It holds its own labels and owns the traversal. `queries` is (n, width), `targets` is
    (m, width), and results come in their precision.
    """

    def value(self, queries: FloatArray, targets: FloatArray) -> float:
        """Return the loss, summed over queries."""

    def value_and_gradients(
        self, queries: FloatArray, targets: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        """Return the loss and its gradients in `queries` and `targets`."""

    def linearise(self, queries: FloatArray, targets: FloatArray) -> tuple[float, Operator]:
        """Return the loss and its (n, m) gradient in the scores."""

    def curvature(self, queries: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the Hessian's diagonal in `queries` and in `targets`, or a stand-in."""


@runtime_checkable
class SmoothedLoss(Loss, Protocol):
    """A loss of each query's scores. Any corners are rounded over a width of `smoothing`."""

    @property
    def smoothing(self) -> float:
        """0 if the loss has no corners."""

    def with_smoothing(self, smoothing: float) -> "SmoothedLoss":
        """Return the same loss at another width."""

    def unsmoothed(self, queries: FloatArray, targets: FloatArray) -> tuple[float, float]:
        """Return what to add to the value to get the true loss, and to get a floor.

        The floor is the value of a convex minorant of the true loss that has this gradient.
        """

    def conjugate_gain(self, queries: FloatArray, targets: FloatArray, scale: float) -> float:
        """Return how far the loss stays above `scale` times its tangent plane here, everywhere.

        `scale` is strictly between 0 and 1. Where the answer is not known, it is 0.
        """


class ScoreGradient(Operator):
    """A shard's gradient in its scores, which also knows the loss there."""

    @property
    @abstractmethod
    def value(self) -> float:
        """The loss."""


class ShardLoss(Protocol):
    """The loss of some of the queries, to be summed with others by an executor."""

    def values(
        self, queries: FloatArray, targets: FloatArray, smoothing: float
    ) -> tuple[float, float]:
        """Return the value and the floor."""

    def derivatives(
        self, queries: FloatArray, targets: FloatArray, smoothing: float, second: bool
    ) -> tuple[float, FloatArray, FloatArray]:
        """Return the value with both gradients, or if `second` with both curvatures."""

    def conjugate_gain(self, queries: FloatArray, targets: FloatArray, scale: float) -> float:
        """Return these queries' share of `SmoothedLoss.conjugate_gain`."""

    def score_gradient(
        self, queries: FloatArray, targets: FloatArray, smoothing: float
    ) -> ScoreGradient:
        """Return the gradient in the scores. It is built anew for each product, so be lazy."""


@dataclass(frozen=True, eq=False)
class RowStep:
    """``targets.T @ targets`` is ``diag(diagonal) + rest``, and `rest` counts only in the gradient.

    The move is stretched by `relaxation`, which is between 0 and 2.
    """

    diagonal: FloatArray
    rest: FloatArray | None = None
    relaxation: float = 1.0


class RowSteps(Protocol):
    """Descent on each query's vector, with the targets' held fixed."""

    def improve_queries(
        self, queries: FloatArray, targets: FloatArray, penalties: FloatArray, step: RowStep
    ) -> float:
        """Step down ``loss + sum_i penalties[i]/2 |queries[i]|^2`` in place.

        Return the decrease of all but ``sum_i queries[i] @ step.rest @ queries[i] / 2``.
        """


@runtime_checkable
class QuadraticLoss(Loss, RowSteps, Protocol):
    """A weighted sum of squared errors over every pair.

    That gives tighter bounds, and lets each row be solved on its own.
    """

    @property
    def least_weight(self) -> float:
        """The smallest weight of any pair, which is the loss's strong convexity in the scores."""

    @property
    def transposed(self) -> RowSteps:
        """The steps of the same loss, with queries and targets exchanged."""

    def curvature_along(self, queries: FloatArray, targets: FloatArray) -> FloatArray:
        """Return the curvature in the scores along each ``outer(queries[:, k], targets[:, k])``."""

    def solved_queries(
        self, targets: FloatArray, gram: FloatArray, penalties: FloatArray
    ) -> FloatArray:
        """Return nearly the queries that `improve_queries` tends to. `gram` is all diagonal."""
