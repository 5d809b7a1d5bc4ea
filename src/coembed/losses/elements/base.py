"""What the tensor solvers ask of the loss of one value."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np

from coembed.core.arrays import FloatArray


class ElementLoss(ABC):
    """``f(score, value)``: convex and differentiable in the score, and never negative.

    Certificates rest on those three properties. Methods work cell by cell on float64 vectors,
    which they leave unchanged. The values are those that standardizing and the offsets leave.

    Attributes
    ----------
    curvature : float
        A bound on the second derivative. It sizes steps, and no certificate depends on it.
    linked : bool
        Whether a score is a function of the prediction, such as its logarithm. Values are then
        taken as given, with one offset for all and no biases.
    robust : bool
        Whether it expects outliers, which must then sway neither the offsets nor validation.
    allowed : pair of float
        The least and the greatest value.
    """

    curvature: float
    linked: ClassVar[bool] = False
    robust: ClassVar[bool] = False
    allowed: ClassVar[tuple[float, float]] = -np.inf, np.inf

    def suited(self, values: FloatArray, offset: float, delta: float) -> Self:
        """Return the loss for these values, with `offset` if `linked`, and `delta` if `robust`."""
        return self

    def link(self, means: FloatArray) -> FloatArray:
        """Return the scores that predict `means`."""
        return means

    def mean(self, scores: FloatArray) -> FloatArray:
        """Return what scores predict."""
        return scores

    def weights(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        """Return the curvature with which reweighted least squares stands in for f."""
        return np.full_like(scores, self.curvature)

    @abstractmethod
    def value(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        """Return f."""

    @abstractmethod
    def derivative(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        """Return f's derivative in the score."""

    @abstractmethod
    def prox(self, scores: FloatArray, values: FloatArray, step: float) -> FloatArray:
        """Return the x that minimises ``step * f(x, value) + (x - score)^2 / 2``."""

    @abstractmethod
    def conjugate(self, slopes: FloatArray, values: FloatArray) -> FloatArray:
        """Return the supremum over x of ``slope * x - f(x, value)``, which may be infinite."""

    def total(self, terms: Iterable[FloatArray], values: FloatArray) -> tuple[float, FloatArray]:
        """Return the summed loss and each derivative, at scores that are the sum of `terms`."""
        scores: FloatArray = sum(terms, np.zeros(values.size))
        return float(self.value(scores, values).sum()), self.derivative(scores, values)
