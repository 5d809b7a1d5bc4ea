"""The steps of the kernel `improve_rows`, taken for all rows at once.

Each pass over a row's pairs becomes one over all pairs, which can be cut by the other side's rows:
into shares for workers, or into bands that fit in the cache.
"""

from collections.abc import Callable

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.parallel import even_chunks, run_chunks
from coembed.linalg.dense import multiply
from coembed.losses.base import RowStep

_CACHED_CELLS = 1 << 15  # Of each array, in a run of elementwise operations.


def improve_in_passes(
    moving: FloatArray,
    penalties: FloatArray,
    step: RowStep,
    n_steps: int,
    pulls: Callable[[FloatArray, float], FloatArray],
    bends: Callable[[FloatArray], FloatArray],
) -> float:
    """Do as `RowSteps.improve_queries` states, given those two sums of `SquaredLoss`."""
    steps = _Steps(moving, penalties, step, pulls(moving, 1.0))
    for _ in range(n_steps - 1):
        steps.take(pulls(steps.direction, 0.0))
    return steps.finish(bends(steps.direction))


def _row_dots(left: FloatArray, right: FloatArray) -> FloatArray:
    dots: FloatArray = np.einsum("ij,ij->i", left, right)
    return dots


class _Steps:
    """Conjugate gradients on every row of `moving`, in place. The pairs' sums come from outside."""

    def __init__(
        self, moving: FloatArray, own: FloatArray, step: RowStep, pulls: FloatArray
    ) -> None:
        self._moving, self._own, self._step, self._residual = moving, own, step, pulls
        self.direction, self._slopes = np.empty_like(moving), np.empty(len(moving), moving.dtype)
        self._pushes = None if step.rest is None else multiply(moving, step.rest)
        self._gains = np.zeros(len(moving))
        self._for_all(self._start)

    def _for_all(self, function: Callable[[slice, FloatArray], None]) -> None:
        n_rows, width = self._moving.shape
        height = max(_CACHED_CELLS // max(width, 1), 1)

        def run(chunk: slice) -> None:
            for first in range(chunk.start, chunk.stop, height):
                rows = slice(first, min(first + height, chunk.stop))
                function(rows, self._step.diagonal + self._own[rows, None])

        run_chunks(run, even_chunks(n_rows, 64 * width))

    def _start(self, rows: slice, diagonal: FloatArray) -> None:
        residual = self._residual[rows]
        residual -= diagonal * self._moving[rows]
        if self._pushes is not None:
            residual -= self._pushes[rows]
        np.divide(residual, diagonal, out=self.direction[rows])
        self._slopes[rows] = _row_dots(residual, self.direction[rows])

    def _move(self, rows: slice, bends: FloatArray) -> FloatArray:
        """Go along the direction, and return how far the least point lies."""
        slopes = self._slopes[rows]
        unsolved = (bends > 1e-30) & (slopes > 1e-30)
        lengths = np.divide(slopes, bends, out=np.zeros_like(slopes), where=unsolved)
        stretched, direction = self._step.relaxation * lengths, self.direction[rows]
        self._gains[rows] += stretched * slopes * (1 - self._step.relaxation / 2)
        if self._pushes is not None:
            self._gains[rows] += stretched * _row_dots(self._pushes[rows], direction)
        self._moving[rows] += stretched[:, None] * direction
        return lengths

    def take(self, pulls: FloatArray) -> None:
        """Step and turn, given the pairs' pulls on the direction."""

        def take_some(rows: slice, diagonal: FloatArray) -> None:
            direction, residual = self.direction[rows], self._residual[rows]
            curved = diagonal * direction - pulls[rows]
            lengths = self._move(rows, _row_dots(curved, direction))
            residual -= lengths[:, None] * curved
            fresh = residual / diagonal
            slopes, before = _row_dots(residual, fresh), self._slopes[rows]
            keep = np.divide(slopes, before, out=np.zeros_like(slopes), where=lengths > 0)
            direction *= keep[:, None]
            direction += fresh
            self._slopes[rows] = slopes

        self._for_all(take_some)

    def finish(self, bends: FloatArray) -> float:
        """Take the last step, given the pairs' curvature along it. Return the whole decrease."""

        def finish_some(rows: slice, diagonal: FloatArray) -> None:
            direction = self.direction[rows]
            self._move(rows, _row_dots(diagonal * direction, direction) + bends[rows])

        self._for_all(finish_some)
        return float(self._gains.sum())
