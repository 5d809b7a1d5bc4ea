"""One ridge regression for each column of a sparse matrix, on the few inputs that go with it."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from coembed.core.arrays import DOUBLE, SINGLE, BoolArray, FloatArray, IntArray
from coembed.core.parallel import run_chunks, sparse_chunks
from coembed.kernels.neighbours import pick_closest, regress_targets
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.objective.executor import current_workers, equal_shares
from coembed.solvers.certify import Bounds

Result = TypeVar("Result")

# Limits on work are counts, not times, so that results repeat.
_MAX_WEIGHTS = 1 << 25
_MAX_PAIRINGS = 5e9  # Of an input and an output of one row, when sources are chosen.
_MAX_VISITS = 1e9  # Of inputs, in one pass over the sources of all targets.
_MAX_STEPS = 200

_WORK_PER_VISIT = 10  # In multiply-adds of a dense product.
_ROUNDING = 5e-13  # As a share of the sums that are rounded.
_MILD_CURVATURE = 100.0  # Times the ridge. Beyond it, the bound magnifies rounding in proportion.


@dataclass(frozen=True, kw_only=True)
class RegressionSettings:
    """Everything but the data and the pattern that defines the objective.

    Attributes
    ----------
    ridge, source_exponent, target_exponent
        The weight from source j to target k has the ridge
        ``ridge * (n_j + 1) ** source_exponent * (n_k + 1) ** target_exponent``.
    row_exponent
        A row with d inputs counts in proportion to ``d ** -row_exponent``.
    """

    ridge: float
    source_exponent: float = 0.0
    target_exponent: float = 0.0
    row_exponent: float = 0.0

    def __post_init__(self) -> None:
        if not (self.ridge > 0 and all(map(math.isfinite, astuple(self)))):
            raise ValueError("The bound needs finite settings, and a ridge above 0.")


@dataclass(frozen=True, eq=False)
class SparseRegression:
    """``sum_u a_u |y_u - x_u W|^2 / 2 + sum_jk e_jk W_jk^2 / 2``, over W on a given pattern.

    The rows x_u are those of the (rows, sources) `inputs`, and y_u of the (rows, targets)
    `outputs`. Neither has a negative entry. A column's size n is its sum of squares. The settings
    give the ridges e, and the rows' weights a, which have a mean of 1 over the inputs.

    Patterns and weights have a row for each target, and a column for each source: they are W
    transposed. One problem and one pattern serve any number of settings.
    """

    inputs: SparseMatrix
    outputs: SparseMatrix

    @cached_property
    def sizes(self) -> tuple[FloatArray, FloatArray]:
        """The size of each source and of each target."""
        return _column_squares(self.inputs), _column_squares(self.outputs)

    def nearest_sources(self, count: int, from_itself: bool = False) -> Pattern:
        """Return the pattern in which each target has its `count` closest sources, within limits.

        On large data the longest rows have no say in it, and the pairs are left out whose target
        is least likely given the source: they take most work for what they can gain.
        """
        room = max(min(count, _MAX_WEIGHTS // self.outputs.shape[1]), 1)
        pairings = self.inputs.pattern.counts * 1.0 * self.outputs.pattern.counts
        found = self._closest(room, _affordable(pairings, pairings, _MAX_PAIRINGS), from_itself)
        visits = self.inputs.pattern.column_counts[found.pattern.columns]
        return found.pattern.where(_affordable(visits, -found.values / visits, _MAX_VISITS))

    def nearest_targets(self, count: int) -> Pattern:
        """Return the pattern in which each source has its `count` closest targets, at any work."""
        everyone, flipped = np.ones(self.inputs.shape[0], np.bool_), (self.outputs, self.inputs)
        return SparseRegression(*flipped)._closest(count, everyone, False).pattern.transposed[0]

    def _closest(self, room: int, heard: BoolArray, from_itself: bool) -> SparseMatrix:
        """Return how often each target goes with its closest sources.

        Closeness is a cosine over the rows that are `heard`. A long one counts for less.
        """
        by_row, by_source = (
            np.maximum(sizes, 1) ** -0.5 for sizes in (self.inputs.pattern.counts, self.sizes[0])
        )
        data = self.inputs.entries(DOUBLE), self.outputs.transposed.entries(DOUBLE)
        n_targets, scales = self.outputs.shape[1], (by_row * heard, by_source)
        pick = partial(_picked, data, scales, (n_targets, room), from_itself)
        found = _by_target(pick, self.outputs.transposed.pattern.chunks(room))
        picks, together = map(_joined, zip(*found, strict=True))
        starts = np.arange(n_targets + 1, dtype=np.int64) * room
        full = SparseMatrix(Pattern(starts, picks.ravel(), by_source.size), together.ravel())
        return full.where(picks.ravel() < by_source.size)

    def solve(
        self, settings: RegressionSettings, pattern: Pattern, tol: float, deadline: float = math.inf
    ) -> SparseMatrix:
        """Return weights in float32, within the relative gap `tol` unless time or steps run out.

        Targets that are not reached by the monotonic time `deadline` keep weights of zero. They
        keep their pattern too, since that defines the problem. Only `certify` proves the gap.
        """
        found = SparseMatrix(pattern, np.zeros(pattern.size))
        self._improve(settings, found, _MAX_STEPS, tol, deadline)
        return found.with_values(found.values.astype(SINGLE))

    def certify(self, settings: RegressionSettings, weights: SparseMatrix) -> Bounds:
        """Bracket the optimum over the pattern of `weights`, from any values on it."""
        objective, excess = self._improve(settings, weights, 0, 0.0, math.inf)
        if not math.isfinite(objective + excess):
            raise FloatingPointError("The objective or its bound is not a finite number.")
        by_source, by_target = self._ridges(settings)
        inputs, outputs = (_row_squares(each) for each in self._weighted(settings))
        curvature = float(np.max(inputs / by_source) / by_target.min())
        share = _ROUNDING * max(curvature / _MILD_CURVATURE, 1.0)
        rounding = share * (float(outputs.sum()) + objective + excess)
        return Bounds(objective, max(objective - excess - rounding, 0.0), "exact", 0.0)

    def _ridges(self, settings: RegressionSettings) -> tuple[FloatArray, FloatArray]:
        sources, targets = (sizes + 1 for sizes in self.sizes)
        return settings.ridge * sources**settings.source_exponent, targets**settings.target_exponent

    def _weighted(self, settings: RegressionSettings) -> tuple[SparseMatrix, SparseMatrix]:
        """Return X and Y transposed, times the roots of the rows' weights."""
        counts = self.inputs.pattern.counts
        by_row = np.maximum(counts, 1.0) ** -settings.row_exponent
        if counts.any():
            by_row *= counts.sum() / np.sum(by_row * counts)

        def weighted(own: SparseMatrix) -> SparseMatrix:
            return own.with_values(own.values * np.sqrt(by_row)[own.pattern.columns])

        inputs = weighted(self.inputs.transposed)
        return inputs, inputs if self.outputs is self.inputs else weighted(self.outputs.transposed)

    def _improve(
        self,
        settings: RegressionSettings,
        weights: SparseMatrix,
        n_steps: int,
        share: float,
        deadline: float,
    ) -> tuple[float, float]:
        """Improve the rows in place. Return the objective and excess of those that were reached."""
        if weights.shape != (self.outputs.shape[1], self.inputs.shape[1]):
            raise ValueError(f"Weights of shape {weights.shape} do not suit the data.")
        (inputs, outputs), ridges = self._weighted(settings), self._ridges(settings)
        data = (inputs.entries(DOUBLE), outputs.entries(DOUBLE)), _row_squares(inputs)
        entries = *weights.pattern.cells, weights.values.astype(DOUBLE, copy=False)
        effort = self.inputs.shape[0], n_steps, float(share)
        visits = np.append(0, np.cumsum(inputs.pattern.counts[entries[1]]))[entries[0]]
        improve = partial(_improved, (entries, ridges, *data, effort), deadline - time.monotonic())
        parts, values = zip(
            *_by_target(improve, sparse_chunks(visits, _WORK_PER_VISIT)), strict=True
        )
        if n_steps and len(values) > 1:  # Workers have improved copies.
            np.concatenate(values, out=entries[2])
        objective, excess = map(math.fsum, zip(*chain(*parts), strict=True))
        return objective, excess


def _by_target(job: Callable[[list[slice]], Result], chunks: list[slice]) -> list[Result]:
    """Run `job` on the chunks of targets: on a run of them for each worker, or else on all here."""
    workers = current_workers()
    if workers is None or min(workers.count, len(chunks)) < 2:
        return [job(chunks)]
    runs = equal_shares(np.ones(len(chunks)), workers.count)
    return workers.run([partial(job, chunks[run]) for run in runs])


def _joined(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _picked(
    data: tuple[Any, Any],
    scales: tuple[FloatArray, FloatArray],
    shape: tuple[int, int],
    from_itself: bool,
    chunks: list[slice],
) -> tuple[IntArray, FloatArray]:
    """Return the closest sources of the targets in `chunks`, and how often each goes with its."""
    picks, together = np.empty(shape, np.int32), np.zeros(shape, SINGLE)

    def pick(rows: slice) -> None:
        picks[rows] = scales[1].size
        pick_closest(*data, scales, (picks, together), from_itself, rows.start, rows.stop)
        order = np.argsort(picks[rows], axis=1)
        for found in (picks, together):
            found[rows] = np.take_along_axis(found[rows], order, axis=1)

    run_chunks(pick, chunks)
    own = slice(chunks[0].start, chunks[-1].stop)
    return picks[own], together[own]


def _improved(
    arguments: tuple[Any, Any, Any, Any, Any], seconds: float, chunks: list[slice]
) -> tuple[list[tuple[float, float]], FloatArray]:
    """Improve the targets in `chunks`. Return each chunk's objective and excess, and weights."""
    deadline, (starts, _, values) = time.monotonic() + seconds, arguments[0]

    def improve(rows: slice) -> tuple[float, float]:
        if time.monotonic() >= deadline:
            return 0.0, 0.0
        return regress_targets(*arguments, rows.start, rows.stop)

    return run_chunks(improve, chunks), values[starts[chunks[0].start] : starts[chunks[-1].stop]]


def _row_squares(matrix: SparseMatrix) -> FloatArray:
    return matrix.with_values(matrix.values**2).to_scipy() @ np.ones(matrix.shape[1])


def _column_squares(matrix: SparseMatrix) -> FloatArray:
    return np.bincount(matrix.pattern.columns, matrix.values**2, matrix.shape[1]).astype(DOUBLE)


def _affordable(costs: FloatArray | IntArray, turns: FloatArray, budget: float) -> BoolArray:
    """Mark what `budget` pays for, when it is spent from the lowest of `turns` up."""
    kept = np.ones(costs.size, np.bool_)
    if costs.sum() > budget:
        order = np.argsort(turns, kind="stable")
        kept[order] = np.cumsum(costs[order]) <= budget
    return kept
