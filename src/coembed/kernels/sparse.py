"""Loops over the stored entries of a CSR matrix, each paired with a row of a dense matrix.

Every kernel handles the rows `first` to `last` and writes nothing outside them. Entries are taken
four at a time, which reuses each loaded value and keeps four fetches from memory in flight.
The kernels share this file with their helpers so that an edit to either renews the cache.
"""

from typing import Any, TypeAlias

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.kernels.compile import helper, kernel
from coembed.kernels.lanes import WIDTH, load, multiply_add, spread, store, total
from coembed.kernels.prefetch import LINE_BYTES, prefetch

Four: TypeAlias = tuple[Any, Any, Any, Any]
Cells: TypeAlias = tuple[IntArray, IntArray]  # Row starts, columns.
Entries: TypeAlias = tuple[IntArray, IntArray, FloatArray]  # Row starts, columns, values.
# Where each row's entries within a band of columns begin and end, and whether to fetch ahead.
Band: TypeAlias = tuple[IntArray, IntArray, bool]

_AHEAD = 12  # Entries.
_CACHED_BYTES = 1 << 24  # A smaller matrix stays in the cache, and asking for it only takes time.


@helper
def _ask_ahead(dense: FloatArray, columns: IntArray, entry: int, end: int) -> None:
    """Start to fetch the rows of `dense` that the entries a little after these four will need."""
    if dense.size * dense.itemsize > _CACHED_BYTES:
        for later in range(entry + _AHEAD, min(min(entry + 4, end) + _AHEAD, columns.size)):
            for k in range(0, dense.shape[1], LINE_BYTES // dense.itemsize):
                prefetch(dense, columns[later], k)


@helper
def _next_columns(columns: IntArray, entry: int, end: int) -> Four:
    """Return four columns, repeating the row's last past its end."""
    last = end - 1
    return (
        columns[entry],
        columns[min(entry + 1, last)],
        columns[min(entry + 2, last)],
        columns[min(entry + 3, last)],
    )


@helper
def _next_values(values: FloatArray, entry: int, end: int, shift: float) -> Four:
    """Return four values plus `shift`, and zeros past the row's end."""
    zero, offset = values.dtype.type(0), values.dtype.type(shift)
    return (
        values[entry] + offset,
        values[entry + 1] + offset if entry + 1 < end else zero,
        values[entry + 2] + offset if entry + 2 < end else zero,
        values[entry + 3] + offset if entry + 3 < end else zero,
    )


@helper
def _dot_four(vectors: FloatArray, row: int, dense: FloatArray, picks: Four) -> Four:
    """Return ``dense[picks] @ vectors[row]``."""
    width = dense.shape[1]
    whole = width - width % WIDTH
    a = b = c = d = spread(0.0, dense)
    for k in range(0, whole, WIDTH):
        lanes = load(vectors, row, k)
        a = multiply_add(lanes, load(dense, picks[0], k), a)
        b = multiply_add(lanes, load(dense, picks[1], k), b)
        c = multiply_add(lanes, load(dense, picks[2], k), c)
        d = multiply_add(lanes, load(dense, picks[3], k), d)
    first, second, third, fourth = total(a), total(b), total(c), total(d)
    while whole < width:
        value = vectors[row, whole]
        first += value * dense[picks[0], whole]
        second += value * dense[picks[1], whole]
        third += value * dense[picks[2], whole]
        fourth += value * dense[picks[3], whole]
        whole += 1
    return first, second, third, fourth


@helper
def _add_four(out: FloatArray, row: int, dense: FloatArray, picks: Four, weights: Four) -> None:
    """Do ``out[row] += weights @ dense[picks]``."""
    width = dense.shape[1]
    whole = width - width % WIDTH
    a, b = spread(weights[0], dense), spread(weights[1], dense)
    c, d = spread(weights[2], dense), spread(weights[3], dense)
    for k in range(0, whole, WIDTH):
        lanes = multiply_add(a, load(dense, picks[0], k), load(out, row, k))
        lanes = multiply_add(b, load(dense, picks[1], k), lanes)
        lanes = multiply_add(c, load(dense, picks[2], k), lanes)
        store(out, row, k, multiply_add(d, load(dense, picks[3], k), lanes))
    while whole < width:
        out[row, whole] += (
            weights[0] * dense[picks[0], whole]
            + weights[1] * dense[picks[1], whole]
            + weights[2] * dense[picks[2], whole]
            + weights[3] * dense[picks[3], whole]
        )
        whole += 1


@kernel
def fill_cuts(cells: Cells, height: int, out: IntArray, first: int, last: int) -> None:
    """Set ``out[b, row]`` to the row's first entry whose column is ``b * height`` or more."""
    starts, columns = cells
    for row in range(first, last):
        entry = starts[row]
        for band in range(len(out)):
            while entry < starts[row + 1] and columns[entry] < band * height:
                entry += 1
            out[band, row] = entry


@kernel
def add_product(
    matrix: Entries, band: Band, dense: FloatArray, out: FloatArray, first: int, last: int
) -> None:
    """Do ``out += matrix @ dense``, with the entries in `band`."""
    _, columns, values = matrix
    begins, ends, ahead = band
    if dense.shape[1] == 1:
        for row in range(first, last):
            running = out[row, 0]
            for entry in range(begins[row], ends[row]):
                running += values[entry] * dense[columns[entry], 0]
            out[row, 0] = running
        return
    for row in range(first, last):
        end = ends[row]
        for entry in range(begins[row], end, 4):
            if ahead:
                _ask_ahead(dense, columns, entry, end)
            picks = _next_columns(columns, entry, end)
            _add_four(out, row, dense, picks, _next_values(values, entry, end, 0.0))


@kernel
def add_transposed_product(matrix: Entries, dense: FloatArray, out: FloatArray) -> None:
    """Do ``out += matrix.T @ dense``. Unlike the others, this writes to any row of `out`."""
    starts, columns, values = matrix
    for row in range(len(dense)):
        source = dense[row]
        for entry in range(starts[row], starts[row + 1]):
            target, value = out[columns[entry]], values[entry]
            for k in range(source.size):
                target[k] += value * source[k]


@kernel
def fill_scores(out: Entries, left: FloatArray, right: FloatArray, first: int, last: int) -> None:
    """Set each stored entry (i, j) of `out` to ``left[i] @ right[j]``."""
    starts, columns, values = out
    for row in range(first, last):
        end = starts[row + 1]
        for entry in range(starts[row], end, 4):
            _ask_ahead(right, columns, entry, end)
            scores = _dot_four(left, row, right, _next_columns(columns, entry, end))
            for k in range(min(4, end - entry)):
                values[entry + k] = scores[k]


@kernel
def add_gram(matrix: Entries, transpose: Entries, out: FloatArray, first: int, last: int) -> None:
    """Add the lower triangle of ``matrix @ matrix.T`` to `out`. Columns must be sorted."""
    starts, columns, values = matrix
    other_starts, other_rows, other_values = transpose
    for row in range(first, last):
        for entry in range(starts[row], starts[row + 1]):
            column, value = columns[entry], values[entry]
            for other in range(other_starts[column], other_starts[column + 1]):
                if other_rows[other] > row:
                    break
                out[row, other_rows[other]] += value * other_values[other]


_RESIDUAL, _DIRECTION, _CURVED, _STEP, _DIAGONAL, _INVERSE = range(6)


@kernel
def improve_rows(
    confidence: Entries,
    sides: tuple[FloatArray, FloatArray, FloatArray],
    diagonal: tuple[FloatArray, FloatArray],
    effort: tuple[int, float],
    first: int,
    last: int,
) -> float:
    """Take conjugate-gradient steps on each row x of `moving`, and return the total decrease.

    `sides` is (moving, fixed, pushes). With t_j the rows of `fixed`, c_j the row's entries of
    `confidence`, and p its row of `pushes`, which start at `first` or are absent, the row minimises

        1/2 sum_k (shared_k + own_row) x_k^2 + sum_j ((c_j - 1)/2 (t_j.x)^2 - c_j t_j.x) + p.x.

    The decrease is that of all but the last term.
    `diagonal` is (shared, own). It preconditions well, as the rest of the Hessian has low rank.
    `effort` is (steps, relaxation): the whole move is stretched by a factor between 0 and 2.
    """
    starts, columns, values = confidence
    moving, fixed, pushes = sides
    shared, own = diagonal
    n_steps, relaxation = effort
    real: Any = moving.dtype.type
    width = moving.shape[1]
    work = np.empty((6, width), moving.dtype)
    decrease = pushed = 0.0
    for row in range(first, last):
        begin, end = starts[row], starts[row + 1]
        for k in range(width):
            work[_DIAGONAL, k] = shared[k] + own[row]
            work[_RESIDUAL, k] = -work[_DIAGONAL, k] * moving[row, k]
        for k in range(width if len(pushes) else 0):
            work[_RESIDUAL, k] -= pushes[row - first, k]
        for entry in range(begin, end, 4):
            _ask_ahead(fixed, columns, entry, end)
            picks = _next_columns(columns, entry, end)
            c, e = _next_values(values, entry, end, 0.0), _next_values(values, entry, end, -1.0)
            s = _dot_four(moving, row, fixed, picks)
            pulls = (c[0] - e[0] * s[0], c[1] - e[1] * s[1], c[2] - e[2] * s[2], c[3] - e[3] * s[3])
            _add_four(work, _RESIDUAL, fixed, picks, pulls)
        slope = real(0)
        for k in range(width):
            work[_INVERSE, k] = real(1) / work[_DIAGONAL, k]
            work[_DIRECTION, k] = work[_RESIDUAL, k] * work[_INVERSE, k]
            work[_STEP, k] = 0
            slope += work[_RESIDUAL, k] * work[_DIRECTION, k]
        for step in range(n_steps):
            more = step + 1 < n_steps  # The last step needs no new residual.
            bend = real(0)
            for k in range(width):
                work[_CURVED, k] = work[_DIAGONAL, k] * work[_DIRECTION, k]
                bend += work[_CURVED, k] * work[_DIRECTION, k]
            for entry in range(begin, end, 4):
                picks = _next_columns(columns, entry, end)
                e = _next_values(values, entry, end, -1.0)
                s = _dot_four(work, _DIRECTION, fixed, picks)
                pulls = (e[0] * s[0], e[1] * s[1], e[2] * s[2], e[3] * s[3])
                bend += pulls[0] * s[0] + pulls[1] * s[1] + pulls[2] * s[2] + pulls[3] * s[3]
                if more:
                    _add_four(work, _CURVED, fixed, picks, pulls)
            if not (bend > 1e-30 and slope > 1e-30):  # Solved already, to underflow.
                break
            length = slope / bend
            decrease += 0.5 * length * slope
            previous, slope = slope, real(0)
            for k in range(width):
                work[_STEP, k] += length * work[_DIRECTION, k]
                work[_RESIDUAL, k] -= length * work[_CURVED, k]
                slope += work[_RESIDUAL, k] * work[_RESIDUAL, k] * work[_INVERSE, k]
            if more:
                keep = slope / previous
                for k in range(width):
                    fresh = work[_RESIDUAL, k] * work[_INVERSE, k]
                    work[_DIRECTION, k] = fresh + keep * work[_DIRECTION, k]
        for k in range(width):
            moving[row, k] += real(relaxation) * work[_STEP, k]
        along = real(0)
        for k in range(width if len(pushes) else 0):
            along += pushes[row - first, k] * work[_STEP, k]
        pushed += along
    return relaxation * (decrease * (2 - relaxation) + pushed)


@kernel
def add_row_sums(
    confidence: Entries,
    band: Band,
    sides: tuple[FloatArray, FloatArray],
    goal: float,
    out: tuple[FloatArray, FloatArray],
    first: int,
    last: int,
) -> None:
    """Make one pass of `improve_rows` over each row's entries in `band`, and add its sums.

    They are ``sum_j (goal c_j - (c_j - 1) t_j.x) t_j``, unless the first of `out` has no columns,
    and ``sum_j (c_j - 1) (t_j.x)^2``.
    """
    _, columns, values = confidence
    (begins, ends, ahead), (moving, fixed), (pulls, bends) = band, sides, out
    g: Any = moving.dtype.type(goal)
    for row in range(first, last):
        end, bend = ends[row], 0.0
        for entry in range(begins[row], end, 4):
            if ahead:
                _ask_ahead(fixed, columns, entry, end)
            picks = _next_columns(columns, entry, end)
            c, e = _next_values(values, entry, end, 0.0), _next_values(values, entry, end, -1.0)
            s = _dot_four(moving, row, fixed, picks)
            p = (e[0] * s[0], e[1] * s[1], e[2] * s[2], e[3] * s[3])
            bend += p[0] * s[0] + p[1] * s[1] + p[2] * s[2] + p[3] * s[3]
            if pulls.shape[1]:
                weights = (g * c[0] - p[0], g * c[1] - p[1], g * c[2] - p[2], g * c[3] - p[3])
                _add_four(pulls, row, fixed, picks, weights)
        bends[row] += bend
