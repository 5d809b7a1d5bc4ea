"""Huber's loss, which limits the pull of an outlier."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.losses.elements.base import ElementLoss


@dataclass(frozen=True)
class Huber(ElementLoss):
    """Half the squared error up to `delta`, and a straight line beyond."""

    delta: float = 1.0
    curvature = 1.0
    robust = True

    def suited(self, values: FloatArray, offset: float, delta: float) -> Self:
        return replace(self, delta=delta)

    def value(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        slopes = self.derivative(scores, values)
        return slopes * (scores - values - slopes / 2)

    def derivative(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        return (scores - values).clip(-self.delta, self.delta)

    def weights(self, scores: FloatArray, values: FloatArray) -> FloatArray:
        return self.delta / np.maximum(np.abs(scores - values), self.delta)

    def prox(self, scores: FloatArray, values: FloatArray, step: float) -> FloatArray:
        return np.asarray(
            scores - step * ((scores - values) / (1 + step)).clip(-self.delta, self.delta)
        )

    def conjugate(self, slopes: FloatArray, values: FloatArray) -> FloatArray:
        return np.where(np.abs(slopes) <= self.delta, slopes * (values + slopes / 2), np.inf)
