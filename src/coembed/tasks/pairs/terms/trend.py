"""The trend: a forecast of each item's share of the next events."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from coembed.core.arrays import SINGLE, Arrays, FloatArray
from coembed.core.certificate import Certificate
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.ranking.term_scores import SparseProduct
from coembed.tasks.pairs.terms.base import Past, ScoreTerm, TermSettings, checked_array
from coembed.tasks.pairs.terms.clock import clock_settings, faded_counts, moments

if TYPE_CHECKING:
    from coembed.solvers.options import Options
    from coembed.solvers.small_regression import SmallRegression
    from coembed.tasks.pairs.dataset import Dataset

_HALF_LIVES = (1 / 16, 1 / 4, 1.0, 4.0, np.inf)  # In windows.
_N_WINDOWS = 3
_FLOOR = 0.05  # Of the mean count. Below it, items are not told apart.
_PRIOR_EVENTS = 3.0  # With far fewer, an item's factor stays near 1.
_EXPONENT_STEP = 0.5


@dataclass(frozen=True, eq=False)
class Trend(ScoreTerm):
    """A Poisson regression of each item's events in a window on its faded counts before it.

    The forecast is added to every user's scores. The rest of the model has learnt an item's share
    of all past events, so it is multiplied by ``(forecast / past share) ** exponent``.
    """

    coefficients: FloatArray
    forecast: FloatArray  # Each item's share of the next window's events.
    growth: FloatArray  # That over its share of the past, drawn towards 1 for rare items.
    settings: TermSettings

    reason = "trending"
    of_events = True
    axes = ("exponent",)

    @classmethod
    def suits(cls, data: "Dataset", loss: str, wanted: bool) -> bool:
        return loss == "squared" and data.log is not None

    @classmethod
    def first_settings(cls, past: Past, weight_exponent: float) -> dict[str, float]:
        return clock_settings(past.events, past.by_time) | {"exponent": 1.0}

    @classmethod
    def stepped(
        cls, past: Past, settings: TermSettings, axis: str, steps: int
    ) -> dict[str, float] | None:
        exponent = settings[axis] + steps * _EXPONENT_STEP
        return {**settings, axis: exponent} if 0 <= exponent <= 1.5 else None

    @classmethod
    def fit(cls, past: Past, settings: TermSettings, options: "Options") -> Self:
        problem, counts = _problem(past, settings)
        return cls._of(problem.solve(), counts, settings)

    def refitted(self, past: Past, settings: TermSettings, options: "Options") -> Self:
        if {**settings, "exponent": 0} == {**self.settings, "exponent": 0}:
            return replace(self, settings=settings)
        return self.fit(past, settings, options)

    @classmethod
    def _of(cls, coefficients: FloatArray, counts: FloatArray, settings: TermSettings) -> Self:
        ever = counts[:, -1]
        known, forecast, growth = ever > 0, np.zeros(ever.size), np.ones(ever.size)
        scores = _features(counts[known]) @ coefficients
        forecast[known] = np.exp(scores - scores.max())
        forecast /= forecast.sum()
        prior = _PRIOR_EVENTS + 2 * _FLOOR * ever[known].mean()
        growth = (forecast * ever.sum() + prior) / (ever + prior)
        return cls(coefficients, forecast, growth, settings)

    def certify(self, past: Past, tol: float) -> Certificate:
        return _problem(past, self.settings)[0].certify(self.coefficients).judged(tol, "budget")

    def derived(self, past: Past) -> Arrays:
        counts = _problem(past, self.settings)[1]
        return self._of(self.coefficients, counts, self.settings).to_arrays()

    @cached_property
    def factors(self) -> FloatArray | None:
        return self.growth**exponent if (exponent := self.settings["exponent"]) else None

    @cached_property
    def _weights(self) -> SparseMatrix:
        size = self.forecast.size
        row = Pattern(np.array([0, size], np.int64), np.arange(size, dtype=np.int32), size)
        return SparseMatrix(row, self.forecast.astype(SINGLE))

    def product(self, past: Past) -> SparseProduct:
        n_users = past.likes.shape[0]
        everyone = Pattern(np.arange(n_users + 1, dtype=np.int64), np.zeros(n_users, np.int32), 1)
        return SparseProduct(SparseMatrix(everyone, np.ones(n_users)), self._weights)

    @classmethod
    def inputs_from(
        cls, arrays: Arrays, settings: TermSettings, nobody: Past
    ) -> Callable[[Past], SparseMatrix]:
        term = cls.from_arrays(arrays, settings, nobody)
        return lambda past: term.product(past).inputs

    def to_arrays(self) -> Arrays:
        return {f"trend_{n}": getattr(self, n) for n in ("coefficients", "forecast", "growth")}

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: TermSettings, past: Past) -> Self:
        coefficients = checked_array(arrays, "trend_coefficients", (len(_HALF_LIVES) + 1,))
        forecast, growth = (
            checked_array(arrays, f"trend_{name}", past.likes.shape[1:])
            for name in ("forecast", "growth")
        )
        if not (settings["window"] > 0 and settings["exponent"] >= 0 and growth.min() > 0):
            raise ValueError("The trend is not of the kind that is fitted.")
        return cls(coefficients, forecast, growth, settings)


def _features(counts: FloatArray) -> FloatArray:
    """Return 1, and the logarithm of each count over its mean."""
    padded = counts + 1 + _FLOOR * counts.mean(axis=0)
    return np.column_stack([np.ones(len(counts)), np.log(padded / padded.mean(axis=0))])


def _problem(past: Past, settings: TermSettings) -> tuple["SmallRegression", FloatArray]:
    """Return the regression over the last windows, and the faded counts at their end.

    It has a row for each window, and each item that occurred before it. Its output is the item's
    events in the window, over their mean.
    """
    from coembed.solvers.small_regression import SmallRegression

    when, n_items = moments(past.events, settings), past.likes.shape[1]
    ages, items = (when.max() - when) / settings["window"], past.events.items[: when.size]
    windows = np.minimum(ages, _N_WINDOWS).astype(np.int8)  # The last holds all older events.
    counts = np.zeros((n_items, len(_HALF_LIVES)))
    inputs: list[FloatArray] = [np.zeros((0, len(_HALF_LIVES) + 1))]
    outputs: list[FloatArray] = [np.zeros(0)]
    for window in range(_N_WINDOWS, -1, -1):
        own = items[windows == window], ages[windows == window] - window
        added = np.column_stack([faded_counts(*own, each, n_items) for each in _HALF_LIVES])
        if added[known := counts[:, -1] > 0, -1].any():
            inputs.append(_features(counts[known]))
            outputs.append(added[known, -1] / added[known, -1].mean())
        counts = counts * np.exp2(-1 / np.array(_HALF_LIVES)) + added
    return SmallRegression(np.vstack(inputs), np.concatenate(outputs), "poisson"), counts
