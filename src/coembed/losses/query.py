"""The losses that are a function of each query's own scores."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.kernels import conjugates
from coembed.kernels import query_losses as kernels
from coembed.kernels.ranking_losses import ranking_rows

Family = Literal["softmax", "threshold", "ranking"]
Surrogate = Literal["logistic", "hinge", "smoothed_hinge"]
Combination = Literal["sum", "log_sum_exp", "ordered"]

_SURROGATES = {
    "logistic": kernels.LOGISTIC,
    "hinge": kernels.HINGE,
    "smoothed_hinge": kernels.SMOOTHED_HINGE,
}
_COMBINATIONS = {"sum": kernels.SUM, "log_sum_exp": kernels.LOG_SUM_EXP, "ordered": kernels.ORDERED}


@dataclass(frozen=True, eq=False)
class QueryLoss:
    """One query's loss.

    A "threshold" loss compares each score with the query's last one, and a "ranking" loss compares
    positives with negatives, both through the `surrogate` L of the margin. An "ordered"
    combination weighs losses, from the largest, by the non-increasing, non-negative `alpha`.
    """

    family: Family
    surrogate: Surrogate = "logistic"
    combination: Combination = "sum"
    alpha: FloatArray = field(default_factory=lambda: np.zeros(0))

    @property
    def has_corners(self) -> bool:
        return self.surrogate == "hinge" or self.combination == "ordered"

    @property
    def has_conjugate(self) -> bool:
        """Whether `conjugate_gain` is known."""
        form = self.family, self.surrogate, self.combination
        return self.family == "softmax" or form == ("threshold", "logistic", "sum")

    def conjugate_gain(self, cells: kernels.Cells, weights: FloatArray, scale: float) -> float:
        """Return what `kernels.conjugates` describes, for a loss that `has_conjugate`."""
        rows = conjugates.softmax_gain if self.family == "softmax" else conjugates.logistic_gain
        return rows(cells, _writeable(weights), float(scale))

    def apply(
        self, cells: kernels.Cells, weights: FloatArray, out: kernels.Out, smoothing: float
    ) -> tuple[float, float]:
        """Fill `out` and return (value, floor), as `kernels.query_losses` describes."""
        weights = _writeable(weights)
        if self.family == "softmax":
            return kernels.softmax_rows(cells, weights, out)
        rows = kernels.threshold_rows if self.family == "threshold" else ranking_rows
        form = _SURROGATES[self.surrogate], _COMBINATIONS[self.combination]
        alpha = self.alpha if self.combination == "ordered" else None
        return rows(cells, weights, out, form, alpha, float(smoothing))


def _writeable(weights: FloatArray) -> FloatArray:
    """For a read-only array, a kernel would compile anew."""
    return weights if weights.flags.writeable else weights.copy()
