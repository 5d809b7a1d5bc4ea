"""One label's logistic regression with a ridge, on the rows and columns that are listed for it.

The weights are those of the `dense` columns, and then those of the listed sparse ones.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.kernels.compile import helper, kernel

# Row starts, columns, values. Indices are unsigned, which spares a test of each for wrapping.
Entries: TypeAlias = tuple[Any, Any, FloatArray]

_MAX_INNER_STEPS = 50
_FORCING = 0.03  # Conjugate gradients end when the squared residual has fallen to this share.
_MAX_HALVINGS = 40


@kernel
def gather(matrix: Entries, rows: IntArray, places: Any, out: Entries) -> None:
    """Copy `rows` into `out`, with each column moved to its place, or left out where that is 0."""
    starts, columns, values = matrix
    new_starts, new_columns, new_values = out
    size = np.uint64(0)
    new_starts[0] = size
    for k in range(rows.size):
        for entry in range(starts[rows[k]], starts[rows[k] + 1]):
            place = places[columns[entry]]
            new_columns[size], new_values[size] = place, values[entry]
            size += np.uint64(place > 0)
        new_starts[k + 1] = size


@helper
def _score(own: Entries, dense: FloatArray, k: int, row: Any, weights: FloatArray) -> float:
    (starts, columns, values), total = own, 0.0
    for column in range(dense.shape[1]):
        total += dense[row, column] * weights[column]
    for entry in range(starts[k], starts[k + 1]):
        total += values[entry] * weights[columns[entry]]
    return total


@helper
def _add_row(
    own: Entries, dense: FloatArray, k: int, row: Any, share: float, out: FloatArray
) -> None:
    starts, columns, values = own
    for column in range(dense.shape[1]):
        out[column] += share * dense[row, column]
    for entry in range(starts[k], starts[k + 1]):
        out[columns[entry]] += share * values[entry]


@kernel
def improve(
    own: Entries,
    dense: FloatArray,
    rows: IntArray,
    counts: FloatArray,
    offset: float,
    ridges: FloatArray,
    weights: FloatArray,
    effort: tuple[int, float],
) -> tuple[float, float]:
    """Take Newton steps on `weights`, and return the objective and ``sum(gradient^2 / 2 ridges)``.

    Row k has the features ``dense[rows[k]]`` and ``own[k]``, counts ``|counts[k]|`` times, and is a
    positive if that is above 0. `offset` is added to every score. `effort` is the most steps, and
    the share of the objective that the second result is to fall below.
    """
    n_rows, size = rows.size, weights.size
    by_row, by_weight = np.zeros((5, n_rows)), np.zeros((4, size))
    scores, slopes, bends, moved, along = by_row[0], by_row[1], by_row[2], by_row[3], by_row[4]
    rest, step, direction, curved = by_weight[0], by_weight[1], by_weight[2], by_weight[3]
    for k in range(n_rows):
        scores[k] = _score(own, dense, k, np.uint64(rows[k]), weights)
    value = excess = math.inf
    promised = 0.0
    for n_steps in range(effort[0] + 1):
        # The first turn has no step yet, so it only evaluates the start.
        length, found = 2.0, math.inf
        for _ in range(_MAX_HALVINGS):
            length, found = length / 2, 0.0
            for k in range(size):
                found += ridges[k] * (weights[k] + length * step[k]) ** 2 / 2
            for k in range(n_rows):
                margin = math.copysign(1.0, counts[k]) * (scores[k] + length * moved[k] + offset)
                small = math.exp(-abs(margin))
                near = 1 / (1 + small)
                found += abs(counts[k]) * (max(-margin, 0.0) + math.log1p(small))
                slopes[k] = counts[k] * (small * near if margin > 0 else near)
                bends[k] = abs(counts[k]) * small * near * near
            if found <= value * (1 + 1e-14) - 1e-4 * length * promised:
                break
        else:
            break
        value, excess = found, 0.0
        for k in range(n_rows):
            scores[k] += length * moved[k]
            moved[k] = 0.0
        for k in range(size):
            weights[k] += length * step[k]
            rest[k], step[k], direction[k] = -ridges[k] * weights[k], 0.0, 0.0
        for k in range(n_rows):
            _add_row(own, dense, k, np.uint64(rows[k]), slopes[k], rest)
        for k in range(size):
            excess += rest[k] ** 2 / (2 * ridges[k])
        if excess <= effort[1] * value or n_steps == effort[0]:
            break

        # The ridges precondition: beyond them the Hessian has only a few large eigenvalues.
        square, keep, promised = 2 * excess, 0.0, 0.0
        for _ in range(_MAX_INNER_STEPS):
            for k in range(size):
                direction[k] = rest[k] / ridges[k] + keep * direction[k]
                curved[k] = ridges[k] * direction[k]
            for k in range(n_rows):  # In one loop, so that a row is fetched once.
                along[k] = _score(own, dense, k, np.uint64(rows[k]), direction)
                _add_row(own, dense, k, np.uint64(rows[k]), bends[k] * along[k], curved)
            bend = 0.0
            for k in range(size):
                bend += direction[k] * curved[k]
            share, before, square = square / bend, square, 0.0
            promised += share * before
            for k in range(n_rows):
                moved[k] += share * along[k]
            for k in range(size):
                step[k] += share * direction[k]
                rest[k] -= share * curved[k]
                square += rest[k] ** 2 / ridges[k]
            keep = square / before
            if square <= max(2 * _FORCING * excess, effort[1] * value):
                break
    return value, excess
