"""What the terms share whose weights lead from item to item, and solve a `SparseRegression`."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from coembed.core.arrays import SINGLE, Arrays, FloatArray, rounded
from coembed.core.certificate import Certificate
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.ranking.term_scores import SparseProduct
from coembed.storage.packing import packed, unpacked
from coembed.tasks.pairs.terms.base import Past, ScoreTerm, TermSettings

if TYPE_CHECKING:
    from coembed.solvers.options import Options
    from coembed.solvers.sparse_regression import RegressionSettings, SparseRegression

# Down and up. A heavy ridge only scales the weights, so a short step down would show no gain.
_RIDGE_STEPS = (10.0, 3.0)
# A term explains a few hundredths of its outputs, so a gap that looks small may be all of its gain.
_LOOSEST_GAP = 2e-5
SHARE_OF_TOL = 0.5  # The rest is for rounding the weights to float32.


@dataclass(frozen=True, eq=False)
class RegressionTerm(ScoreTerm):
    """`weights` are what is certified. `effective_weights` follow from them, and give the scores.

    Its settings have ``neighbours``, ``popularity_exponent``, and those of `RegressionSettings`.
    """

    weights: SparseMatrix  # (items, items), from a source to a scored item
    effective_weights: SparseMatrix
    settings: TermSettings

    saved_as: ClassVar[str]
    ranges: ClassVar[Mapping[str, tuple[float, float, float]]]  # An axis's step, least and most.
    of_data: ClassVar[frozenset[str]]  # The settings that change the rows or the pattern.
    of_scores: ClassVar[frozenset[str]] = frozenset({"popularity_exponent"})

    @classmethod
    @abstractmethod
    def problem(cls, past: Past, settings: TermSettings) -> "SparseRegression":
        """Return its rows."""

    @classmethod
    @abstractmethod
    def inputs(cls, past: Past, settings: TermSettings) -> SparseMatrix:
        """Return a row of sources for each user."""

    @classmethod
    def effective(cls, weights: SparseMatrix, past: Past, settings: TermSettings) -> SparseMatrix:
        """Multiply each item's scores by a power of its count."""
        counts = np.bincount(past.events.items, minlength=weights.shape[1]) + 5.0
        scales: FloatArray = (counts / counts.mean()) ** settings["popularity_exponent"]
        return weights.with_values(weights.values * scales.astype(SINGLE)[weights.pattern.columns])

    @classmethod
    def stepped(
        cls, past: Past, settings: TermSettings, axis: str, steps: int
    ) -> dict[str, float] | None:
        if axis == "ridge":
            return {**settings, axis: rounded(settings[axis] * _RIDGE_STEPS[steps > 0] ** steps)}
        step, least, most = cls.ranges[axis]
        value = round(settings[axis] + steps * step, 3)
        return {**settings, axis: value} if least <= value <= most else None

    @classmethod
    def fit(cls, past: Past, settings: TermSettings, options: "Options") -> Self:
        return cls._solved(past, settings, options, None)

    def refitted(self, past: Past, settings: TermSettings, options: "Options") -> Self:
        changed = {key for key in settings if settings[key] != self.settings[key]}
        if changed <= self.of_scores:
            return type(self)(self.weights, self.effective(self.weights, past, settings), settings)
        pattern = None if changed & self.of_data else self.weights.flipped().pattern
        return self._solved(past, settings, options, pattern)

    @classmethod
    def _solved(
        cls, past: Past, settings: TermSettings, options: "Options", pattern: Pattern | None
    ) -> Self:
        problem, tol = cls.problem(past, settings), min(SHARE_OF_TOL * options.tol, _LOOSEST_GAP)
        pattern = pattern or problem.nearest_sources(int(settings["neighbours"]))
        weights = problem.solve(_objective(settings), pattern, tol, options.deadline).flipped()
        return cls(weights, cls.effective(weights, past, settings), settings)

    def certify(self, past: Past, tol: float) -> Certificate:
        problem, weights = self.problem(past, self.settings), self.weights.flipped()
        return problem.certify(_objective(self.settings), weights).judged(tol, "budget")

    def derived(self, past: Past) -> Arrays:
        effective = self.effective(self.weights, past, self.settings)
        return type(self)(self.weights, effective, self.settings).to_arrays()

    def product(self, past: Past) -> SparseProduct:
        return square_product(self.inputs(past, self.settings), self.effective_weights)

    @classmethod
    def inputs_from(
        cls, arrays: Arrays, settings: TermSettings, nobody: Past
    ) -> Callable[[Past], SparseMatrix]:
        return lambda past: cls.inputs(past, settings)

    def to_arrays(self) -> Arrays:
        return packed(f"{self.saved_as}_weights", self.weights.to_scipy()) | packed(
            f"{self.saved_as}_scores", self.effective_weights.to_scipy()
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: TermSettings, past: Past) -> Self:
        if not all(np.isfinite(settings[key]) for key in cls.of_data | cls.of_scores):
            raise ValueError(f"The settings of the {cls.saved_as} term are not finite.")
        names, size = (f"{cls.saved_as}_{n}" for n in ("weights", "scores")), past.likes.shape[1]
        weights, effective = (square_weights(arrays, name, size) for name in names)
        return cls(weights, effective, settings)


def square_product(inputs: SparseMatrix, weights: SparseMatrix) -> SparseProduct:
    """Return the scores by weights from item to item. Items that came later have no weights."""
    size = inputs.shape[1]
    grown = size > weights.shape[0]
    return SparseProduct(inputs, weights.padded((size, size)) if grown else weights)


def square_weights(arrays: Arrays, name: str, size: int) -> SparseMatrix:
    """Return weights from item to item of the model file, or raise ValueError."""
    matrix = unpacked(name, arrays)
    if getattr(matrix, "format", None) != "csr" or matrix.shape != (size, size):
        raise ValueError(f"{name} are missing, or do not fit the model.")
    sound = matrix.has_canonical_format and np.isfinite(matrix.data).all()
    if not sound or matrix.dtype != SINGLE or np.any(matrix.diagonal()):
        raise ValueError(f"{name} are not of the kind that is fitted.")
    return SparseMatrix(Pattern.of(matrix), matrix.data)


def _objective(settings: TermSettings) -> "RegressionSettings":
    from coembed.solvers.sparse_regression import RegressionSettings

    return RegressionSettings(
        ridge=settings["ridge"],
        source_exponent=settings["source_exponent"],
        row_exponent=settings.get("size_exponent", 0.0),
    )
