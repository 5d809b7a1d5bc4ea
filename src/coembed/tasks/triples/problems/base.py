"""What every score model for events offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coembed.core.arrays import DOUBLE, SINGLE, Arrays, FloatArray, with_numbers
from coembed.core.certificate import Certificate, ProgressCallback, Status
from coembed.solvers.options import Options, affordable_rank
from coembed.solvers.problem import Problem, Solution, Stage
from coembed.tasks.triples.objective.assembly import QueryBatch, TripleObjective

# A model's parameters. Arrays for fewer objects are valid too: the others' entries are zero.
Fit: TypeAlias = list[NDArray[Any]]

_WORK_PER_PASS = 1 << 30  # Cells times rank.


@dataclass(frozen=True, eq=False)
class TripleProblem(ABC):
    """One score model on some events: a solver's problem, with its points as fits.

    The objective is built when it is first needed.
    """

    assembly: TripleObjective

    @abstractmethod
    def _problem(self, tol: float = 1.0) -> Problem[Any]:
        """Return the solver's own problem, in a precision that suits `tol`."""

    @abstractmethod
    def parameters(self, fit: Fit) -> Any:
        """Return a fit as a point of the solver."""

    @abstractmethod
    def fit_of(self, parameters: Any) -> Fit:
        """Undo `parameters`."""

    def lam_max(self, seed: int, deadline: float = math.inf) -> float:
        return self._problem().lam_max(seed, deadline)

    def approach(
        self, lam: float, start: Fit | None, options: Options, report: ProgressCallback | None
    ) -> Fit:
        warm = None if start is None else self.parameters(start)
        return self.fit_of(self._problem().approach(lam, warm, options, report))

    def solve(
        self, lam: float, start: Fit | None, options: Options, report: ProgressCallback | None
    ) -> Solution[Fit]:
        if (keep := options.keep) is not None:  # A checkpoint holds fits too.
            options = replace(options, keep=lambda at: keep(_Iterate(self.fit_of(at))))
        warm = None if start is None else self.parameters(start)
        found = self._problem(options.tol).solve(lam, warm, options, report)
        return replace(found, point=self.fit_of(found.point))

    def certify(
        self, lam: float, fit: Fit, options: Options, stop: Status, stage: Stage = None
    ) -> Certificate:
        return self._problem(options.tol).certify(lam, self.parameters(fit), options, stop, stage)

    def check(self, fit: Fit) -> Fit:
        """Return a fit from a file, or raise ValueError unless it has this model's shapes."""
        floats = {each.dtype for each in fit if each.dtype.kind != "i"}
        if floats not in ({SINGLE}, {DOUBLE}) or not self._fits([each.shape for each in fit]):
            raise ValueError("The arrays do not fit the model.")
        return fit

    @abstractmethod
    def _fits(self, shapes: list[tuple[int, ...]]) -> bool: ...

    def ranks(self, fit: Fit) -> tuple[int, ...]:
        """Return the rank of each block or unfolding. By default all factors have one width."""
        return (fit[0].shape[1],)

    @abstractmethod
    def vectors(self, fit: Fit, asked: QueryBatch) -> tuple[FloatArray, FloatArray]:
        """Return query and target vectors, whose inner products are the scores but for `rest`."""

    def rest(self, fit: Fit, asked: QueryBatch, scores: FloatArray) -> None:
        """Add to the (queries, targets) `scores` what `vectors` cannot hold."""
        return

    def points(self, fit: Fit, asked: QueryBatch) -> FloatArray:
        """Return an embedding of the targets."""
        return self.vectors(fit, asked)[1]

    def bytes_needed(self) -> float:
        """Estimate the memory of a fit, as far as it does not follow the number of events."""
        return 0.0

    @abstractmethod
    def default_rank(self) -> int:
        """Return the rank cap."""

    def trial_rank(self) -> int:
        """Return the rank cap of a search's trials."""
        return self.default_rank()

    def _affordable_rank(self, n_vectors: int) -> int:
        """Return the rank that both the memory of `n_vectors` and the work of a pass allow."""
        by_cells = max(int(_WORK_PER_PASS / self.assembly.n_cells) // 32 * 32, 32)
        return min(affordable_rank(n_vectors, 0), by_cells)


def padded(array: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    """Add zeros at the end of the leading axes. Raise ValueError if the array is too large."""
    lack = [(0, size - own) for size, own in zip(shape, array.shape[: len(shape)], strict=True)]
    if not any(after for _, after in lack):
        return array
    return np.pad(array, lack + [(0, 0)] * (array.ndim - len(shape)))


@dataclass(frozen=True, eq=False)
class _Iterate:
    fit: Fit

    def to_arrays(self) -> Arrays:
        return with_numbers("array", self.fit)
