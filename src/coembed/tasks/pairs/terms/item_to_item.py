"""The item-to-item term: each item's likes, regressed on those of the items it is liked with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from coembed.core.arrays import DOUBLE, SINGLE, Arrays, FloatArray, rounded
from coembed.core.certificate import Certificate
from coembed.core.errors import InputError
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.ranking.term_scores import SparseProduct
from coembed.storage.packing import packed
from coembed.tasks.pairs.terms.base import Past, ScoreTerm, TermSettings
from coembed.tasks.pairs.terms.regression import SHARE_OF_TOL, square_product, square_weights

if TYPE_CHECKING:  # A mapped model's single questions import this module, and no solver.
    from coembed.solvers.options import Options
    from coembed.solvers.sparse_regression import RegressionSettings, SparseRegression
    from coembed.tasks.pairs.dataset import Dataset

# What holds where nothing is searched. Stored certificates depend on these. Without a number of
# neighbours for each target, each source has `_TARGETS_OF_A_SOURCE`.
UNSEARCHED = {
    "neighbours": 0.0,
    "ridge": 6.0,
    "source_exponent": 0.5,
    "target_exponent": 0.25,
    "user_exponent": 0.0,
    "weight_exponent": 0.0,
    "popularity_exponent": 0.0,
}
_TARGETS_OF_A_SOURCE = 100
_FIRST = {
    "neighbours": 300.0,
    "ridge": 8.0,
    "source_exponent": 1.0,
    "target_exponent": 0.0,
    "user_exponent": 0.7,
    "popularity_exponent": 0.1,
}
# A second start, too far from the first for single steps. It suits items with few likes.
_BY_SOURCE = {key: UNSEARCHED[key] for key in _FIRST} | {"popularity_exponent": -0.3}
_MAX_PAIRINGS = 1e9  # Of two likes of one user, all of which choosing by source visits.
# The search's step and range for each exponent.
_EXPONENTS = {
    "popularity_exponent": (0.15, -1.0, 0.5),
    "source_exponent": (0.25, 0.0, 1.0),
    "user_exponent": (0.35, 0.0, 1.05),
    "weight_exponent": (0.5, 0.0, 1.0),
}
_RIDGE_STEP = 3.0


@dataclass(frozen=True, eq=False)
class ItemToItem(ScoreTerm):
    """The solution of a `SparseRegression` whose inputs and outputs are both the likes.

    A like of weight w stands as ``w ** weight_exponent / unit``. In the scores, each target's
    weights are multiplied by its `scales`.
    """

    weights: SparseMatrix  # (items, items), from a liked item to a scored one
    settings: TermSettings
    unit: float
    scales: FloatArray

    axes = (
        "popularity_exponent",
        "ridge",
        *list(_EXPONENTS)[1:],
        "neighbours",
        "popularity_exponent",
    )

    @classmethod
    def first_settings(cls, past: Past, weight_exponent: float) -> dict[str, float]:
        return _FIRST | {"weight_exponent": weight_exponent}

    @classmethod
    def stepped(
        cls, past: Past, settings: TermSettings, axis: str, steps: int
    ) -> dict[str, float] | None:
        if axis == "neighbours":
            affordable = np.sum(past.likes.pattern.counts**2.0) <= _MAX_PAIRINGS
            return {**settings, **_BY_SOURCE} if steps == 1 and affordable else None
        if axis == "ridge":
            return {**settings, axis: rounded(settings[axis] * _RIDGE_STEP**steps)}
        step, least, most = _EXPONENTS[axis]
        value, ridge = round(settings[axis] + steps * step, 3), settings["ridge"]
        if not least <= value <= most or (
            axis == "weight_exponent" and not np.ptp(past.likes.values)
        ):
            return None
        if axis == "source_exponent":  # The ridge of a typical like's item stays as it is.
            counts = past.likes.pattern.column_counts
            ridge *= float(np.exp(-steps * step * np.average(np.log1p(counts), weights=counts)))
        return {**settings, axis: value, "ridge": rounded(ridge)}

    @classmethod
    def suits(cls, data: "Dataset", loss: str, wanted: bool) -> bool:
        if wanted and loss != "squared":
            raise InputError(
                f"item_to_item needs loss='squared', not {loss!r}. Change one, or leave it out."
            )
        if not (local := super().suits(data, loss, wanted)) and wanted:
            raise InputError(
                "item_to_item needs all pairs on one machine. Leave it out, or give one file "
                "instead of a folder."
            )
        return local and loss == "squared"

    @classmethod
    def fit(cls, past: Past, settings: TermSettings, options: "Options") -> Self:
        return cls._solved(past, {**UNSEARCHED, **settings}, options, None)

    def refitted(self, past: Past, settings: TermSettings, options: "Options") -> Self:
        own = {**UNSEARCHED, **settings}
        changed = {key for key in own if own[key] != self.settings[key]}
        if changed <= {"popularity_exponent"}:
            return self._of(self.weights, own, past)
        if changed & {"neighbours", "weight_exponent"}:
            return self.fit(past, own, options)
        return self._solved(past, own, options, self.weights.flipped().pattern)

    @classmethod
    def _solved(
        cls, past: Past, own: TermSettings, options: "Options", pattern: Pattern | None
    ) -> Self:
        problem = _problem(past, own)
        if pattern is None and own["neighbours"]:
            pattern = problem.nearest_sources(int(own["neighbours"]))
        elif pattern is None:
            pattern = problem.nearest_targets(_TARGETS_OF_A_SOURCE)
        tol = SHARE_OF_TOL * options.tol
        found = problem.solve(_objective(own), pattern, tol, options.deadline)
        return cls._of(found.flipped(), own, past)

    @classmethod
    def _of(cls, weights: SparseMatrix, settings: TermSettings, past: Past) -> Self:
        likes = past.likes.values ** settings["weight_exponent"]
        unit = _root_mean_square(likes)
        sizes = np.bincount(past.likes.pattern.columns, (likes / unit) ** 2, weights.shape[1]) + 1
        scales = (sizes / sizes.mean()) ** settings["popularity_exponent"]
        return cls(weights, settings, unit, scales.astype(SINGLE))

    def certify(self, past: Past, tol: float) -> Certificate:
        problem, weights = _problem(past, self.settings), self.weights.flipped()
        return problem.certify(_objective(self.settings), weights).judged(tol, "budget")

    @cached_property
    def effective_weights(self) -> SparseMatrix:
        """What a like of weight 1 adds to each score."""
        if self.unit == 1 and not self.settings["popularity_exponent"]:
            return self.weights
        factors = (self.scales / SINGLE.type(self.unit))[self.weights.pattern.columns]
        return self.weights.with_values(self.weights.values * factors)

    def product(self, past: Past) -> SparseProduct:
        return square_product(_inputs(past, self.settings), self.effective_weights)

    @classmethod
    def inputs_from(
        cls, arrays: Arrays, settings: TermSettings, nobody: Past
    ) -> Callable[[Past], SparseMatrix]:
        return lambda past: _inputs(past, {**UNSEARCHED, **settings})

    def to_arrays(self) -> Arrays:
        return packed("item_weights", self.weights.to_scipy())

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: TermSettings, past: Past) -> Self:
        weights = square_weights(arrays, "item_weights", past.likes.shape[1])
        _objective(own := {**UNSEARCHED, **settings})
        return cls._of(weights, own, past)


def _inputs(past: Past, settings: TermSettings) -> SparseMatrix:
    return past.likes.with_values(past.likes.values ** settings["weight_exponent"])


def _root_mean_square(values: FloatArray) -> float:
    if not (largest := float(values.max(initial=0))):
        return 1.0
    return largest * float(np.sqrt(np.mean((values / largest) ** 2)))  # Squares could overflow.


def _problem(past: Past, settings: TermSettings) -> "SparseRegression":
    from coembed.solvers.sparse_regression import SparseRegression

    values = past.likes.values.astype(DOUBLE) ** settings["weight_exponent"]
    likes = past.likes.with_values(values / _root_mean_square(values))
    return SparseRegression(likes, likes)


def _objective(settings: TermSettings) -> "RegressionSettings":
    from coembed.solvers.sparse_regression import RegressionSettings

    return RegressionSettings(
        ridge=settings["ridge"],
        source_exponent=settings["source_exponent"],
        target_exponent=settings["target_exponent"],
        row_exponent=settings["user_exponent"],
    )
