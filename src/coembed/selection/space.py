"""The settings that `"auto"` may choose, and how the best `lam` shifts when one of them does."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from coembed.core.arrays import SparseRows
from coembed.objective.catalogue import LOSSES, PairSettings

# What "auto" means when nothing is searched.
FIXED = {"confidence": 4.0, "frequency_exponent": 0.0, "weight_exponent": 1.0}

_CONFIDENCE_STEP = 2.5
_EXPONENT_STEP = 0.25
_LAM_PER_FREQUENCY_STEP = 0.8
_LAM_POWER_OF_CONFIDENCE = 0.75


def fixed_settings(loss: str, ridge: float, given: Mapping[str, float]) -> PairSettings:
    """Fill in what the user left to "auto" without looking at any data."""
    defaults = FIXED if LOSSES[loss].uses_confidence else FIXED | {"confidence": 1.0}
    return PairSettings(loss=loss, ridge=ridge, **(defaults | dict(given)))


@dataclass(frozen=True, slots=True)
class Candidate:
    """One convex problem."""

    settings: PairSettings
    lam: float


@dataclass(frozen=True, eq=False)
class Space:
    """Candidates for the (queries, targets) `weights` that keep the `given` settings."""

    weights: SparseRows
    loss: str
    ridge: float
    given: Mapping[str, float]

    @property
    def axes(self) -> list[str]:
        """The settings that are open and would make a difference."""
        matters = {
            "weight_exponent": bool(np.ptp(self.weights.data) > 0),
            "confidence": LOSSES[self.loss].uses_confidence,
            "frequency_exponent": True,
        }
        return [name for name, it in matters.items() if it and name not in self.given]

    def first_settings(self) -> PairSettings:
        """Return a likely start: the sparser the pairs, the more each must weigh to be heard."""
        settings, axes = fixed_settings(self.loss, self.ridge, self.given), self.axes
        if "frequency_exponent" in axes:
            settings = replace(settings, frequency_exponent=_EXPONENT_STEP)
        if "weight_exponent" in axes:
            # Temper heavy tails until a typical pair is within a factor of 2 of the others.
            steps = int(math.log(2) / max(np.log(self.weights.data).std(), 1e-9) / _EXPONENT_STEP)
            settings = replace(settings, weight_exponent=min(steps * _EXPONENT_STEP, 1.0))
        if "confidence" in axes:
            density = self.weights.nnz / math.prod(self.weights.shape)
            settings = self._with_mean_weight(settings, max(0.6 / math.sqrt(density), 1.0))
        return settings

    def walk(self, start: Candidate, axis: str, sign: int) -> Iterator[Candidate]:
        """Yield the candidates one, two, ... steps along `axis`, each with `lam` moved to suit."""
        for steps in range(sign, 5 * sign, sign):
            settings, lam = start.settings, start.lam
            if axis == "confidence":
                factor = _CONFIDENCE_STEP**steps
                settings = replace(settings, confidence=rounded(settings.confidence * factor))
            else:
                exponent = getattr(settings, axis) + _EXPONENT_STEP * steps
                if not 0 <= exponent <= 1:
                    return
                settings = replace(settings, **{axis: exponent})
            if axis == "frequency_exponent":
                lam *= _LAM_PER_FREQUENCY_STEP**steps
            if axis == "weight_exponent" and "confidence" in self.axes:
                settings = self._with_mean_weight(settings, self._mean_weight(start.settings))
            power = _LAM_POWER_OF_CONFIDENCE if LOSSES[self.loss].uses_confidence else 1.0
            lam *= (self._mean_weight(settings) / self._mean_weight(start.settings)) ** power
            yield Candidate(settings, lam)

    def _mean_weight(self, settings: PairSettings) -> float:
        return settings.confidence * float(np.mean(self.weights.data**settings.weight_exponent))

    def _with_mean_weight(self, settings: PairSettings, wanted: float) -> PairSettings:
        confidence = settings.confidence * wanted / self._mean_weight(settings)
        return replace(settings, confidence=rounded(confidence))


def rounded(value: float) -> float:
    """Keep three digits, so that a printed setting can be typed back exactly."""
    return float(f"{value:.3g}")
