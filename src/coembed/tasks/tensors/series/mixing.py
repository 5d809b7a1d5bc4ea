"""Mixing several methods' predictions by the weights that do best on held-out values."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.codec import saved_as

METHODS = "time_term", "low_rank", "same_slot_mean", "interpolation"


@saved_as("weights scores score n_values")
@dataclass(frozen=True)
class Mix:
    """A weight and a held-out error for each of `METHODS`, and the error of their mix."""

    weights: list[float]
    scores: list[float]
    score: float
    n_values: int

    def of(self, predictions: list[FloatArray]) -> FloatArray:
        pairs = zip(self.weights, predictions, strict=True)
        return np.asarray(sum(weight * each for weight, each in pairs if weight))


def score_of(errors: FloatArray, metric: str) -> float:
    """Return the "rmse" or the "mae"."""
    return float(np.sqrt(np.mean(errors**2)) if metric == "rmse" else np.abs(errors).mean())


def best_mix(errors: FloatArray, spreads: FloatArray, metric: str, usable: list[int]) -> Mix:
    """Weigh the `usable` rows of `errors`, by weights that are 0 or more and add up to 1.

    The weights are fitted to the errors over their `spreads`, or a few large ones would decide
    them. A method alone is taken if it scores better, so the mix is never behind any.
    """
    even = errors / spreads
    sizes = np.abs(even[usable]).min(axis=0)
    even /= (sizes / (np.quantile(sizes, 0.99) or np.inf)).clip(min=1)
    gram, found = even @ even.T, []
    for own in (list(c) for k in range(len(usable)) for c in combinations(usable, k + 1)):
        weights, block = np.zeros(len(errors)), gram[np.ix_(own, own)]
        ridge = (1e-9 * np.trace(block) or 1.0) * np.eye(len(own))
        weights[own] = np.linalg.solve(block + ridge, np.ones(len(own)))
        if weights.min() >= 0:
            found.append(weights / weights.sum())
    rivals = [*found[: len(usable)], min(found, key=lambda each: float(each @ gram @ each))]
    best = min(rivals, key=lambda weights: score_of(weights @ errors, metric))
    scores = [score_of(own, metric) for own in errors]
    return Mix(best.tolist(), scores, score_of(best @ errors, metric), errors.shape[1])
