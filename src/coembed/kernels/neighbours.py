"""Loops of the item-to-item term: choosing its pairs, fitting their weights, and scoring.

X is the matrix of likes, with entries 0 and 1, and W holds the weights, from a liked item to a
scored one. A kernel with `first` and `last` writes nothing outside those rows.
"""

from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.kernels.compile import helper, kernel
from coembed.kernels.sparse import Cells, Entries


@kernel
def pick_neighbours(
    likes: Cells,
    likers: Cells,
    scales: tuple[FloatArray, FloatArray],
    out: IntArray,
    first: int,
    last: int,
) -> None:
    """Begin each item's row of `out` with the items most often liked together with it.

    A shared user counts ``scales[0][user] * scales[1][other item]``. Ties go to those met first.
    """
    totals, met = np.zeros(len(out)), np.empty(len(out), np.int32)
    room = out.shape[1]
    for item in range(first, last):
        count = 0
        for user in likers[1][likers[0][item] : likers[0][item + 1]]:
            for other in likes[1][likes[0][user] : likes[0][user + 1]]:
                if other != item:
                    met[count] = other
                    count += totals[other] == 0
                    totals[other] += scales[0][user]
        closeness = np.empty(count)
        for k in range(count):
            closeness[k] = totals[met[k]] * scales[1][met[k]]
            totals[met[k]] = 0
        least = _nth_largest(closeness.copy(), room) if count > room else 0.0
        ties, taken = room, 0
        for k in range(count):
            ties -= closeness[k] > least
        for k in range(count):
            if closeness[k] > least or (closeness[k] == least and ties > 0):
                ties -= closeness[k] == least
                out[item, taken] = met[k]
                taken += 1


@helper
def _nth_largest(values: FloatArray, n: int) -> float:
    """Select in place, after Wirth. NumPy's `partition` takes seconds to compile."""
    low, high, wanted = 0, values.size - 1, n - 1
    while low < high:
        pivot, left, right = values[wanted], low, high
        while left <= right:
            while values[left] > pivot:
                left += 1
            while values[right] < pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low = left if right < wanted else low
        high = right if wanted < left else high
    return float(values[wanted])


@helper
def _overlaps(
    likers: Cells, sources: IntArray, item: int, marks: IntArray
) -> tuple[Cells, int, FloatArray]:
    """Return each source's users who like another source too, renumbered, and how many they are.

    All other users add only to the diagonal of X'X. Also count each source's users who like
    `item`. `marks` has a zero for every user, before and after.
    """
    starts, users = likers
    shared, size = np.zeros(sources.size), 0
    for user in users[starts[item] : starts[item + 1]]:
        marks[user] = 1
    for k in range(sources.size):
        size += starts[sources[k] + 1] - starts[sources[k]]
        for user in users[starts[sources[k]] : starts[sources[k] + 1]]:
            shared[k] += marks[user] & 1
            marks[user] += 2
    own_starts = np.zeros(sources.size + 1, np.int64)
    own_users: Any = np.empty(size, np.uint32)
    numbered, n_users, size = np.empty(size, np.int32), 0, 0
    for k in range(sources.size):
        for user in users[starts[sources[k]] : starts[sources[k] + 1]]:
            if marks[user] >= 4:  # Met for the first of several times.
                numbered[n_users] = user
                n_users += 1
                marks[user] = -n_users
            own_users[size] = -marks[user] - 1
            size += marks[user] < 0
            marks[user] = min(marks[user], 0)
        own_starts[k + 1] = size
    for user in numbered[:n_users]:
        marks[user] = 0
    for user in users[starts[item] : starts[item + 1]]:
        marks[user] = 0
    return (own_starts, own_users), n_users, shared


@helper
def _curve(
    overlaps: Cells, diagonal: FloatArray, vector: FloatArray, by_user: FloatArray, out: FloatArray
) -> None:
    """Set `out` to the Hessian times `vector`, given the Hessian's `diagonal`."""
    starts, users = overlaps
    by_user[:] = 0
    for k in range(vector.size):
        for user in users[starts[k] : starts[k + 1]]:
            by_user[user] += vector[k]
    for k in range(vector.size):
        total = (diagonal[k] - (starts[k + 1] - starts[k])) * vector[k]
        for user in users[starts[k] : starts[k + 1]]:
            total += by_user[user]
        out[k] = total


@kernel
def improve_weights(
    weights: Entries,
    ridges: tuple[FloatArray, FloatArray],
    likers: Cells,
    effort: tuple[int, int, float],
    first: int,
    last: int,
) -> tuple[float, float]:
    """Run conjugate gradients on rows of W transposed; return their objective and its excess.

    Row k minimises ``|x_k - X w|^2 / 2 + sum_j e_j w_j^2 / 2``, with ``e_j = ridges[0][j] *
    ridges[1][k]``. With g its gradient, the excess ``sum_j g_j^2 / (2 e_j)`` bounds what is left to
    gain. `effort` is (users, steps, share): a row is done at that share of its objective.
    """
    starts, columns, values = weights
    n_users, n_steps, share = effort
    marks, objective, total_excess = np.zeros(n_users, np.int32), 0.0, 0.0
    for item in range(first, last):
        sources = columns[starts[item] : starts[item + 1]]
        own, size = values[starts[item] : starts[item + 1]], sources.size
        overlaps, n_shared, residual = _overlaps(likers, sources, item, marks)
        ridge, diagonal, curved = np.empty(size), np.empty(size), np.empty(size)
        by_user, direction = np.empty(n_shared), np.zeros(size)
        for k in range(size):
            ridge[k] = ridges[0][sources[k]] * ridges[1][item]
            diagonal[k] = ridge[k] + likers[0][sources[k] + 1] - likers[0][sources[k]]
        _curve(overlaps, diagonal, own, by_user, curved)
        value = (likers[0][item + 1] - likers[0][item]) / 2
        for k in range(size):
            value += own[k] * (curved[k] / 2 - residual[k])
            residual[k] -= curved[k]
        previous = excess = 1.0
        for step in range(n_steps + 1):
            slope = excess = bend = 0.0
            for k in range(size):
                slope += residual[k] ** 2 / diagonal[k]
                excess += residual[k] ** 2 / (2 * ridge[k])
            if step == n_steps or excess <= share * value:
                break
            for k in range(size):
                direction[k] = residual[k] / diagonal[k] + slope / previous * direction[k]
            _curve(overlaps, diagonal, direction, by_user, curved)
            for k in range(size):
                bend += direction[k] * curved[k]
            for k in range(size):
                own[k] += slope / bend * direction[k]
                residual[k] -= slope / bend * curved[k]
            value, previous = value - slope**2 / (2 * bend), slope
        objective, total_excess = objective + value, total_excess + excess
    return objective, total_excess


@kernel
def add_to_tile(
    tile: FloatArray,
    likes: Cells,
    weights: Entries,
    cursors: IntArray,
    places: IntArray,
    window: tuple[int, int],
) -> None:
    """Add X W to a tile, whose rows are those of `likes`.

    `cursors` has, for each of those likes, its first entry of `weights` that no earlier tile took.
    `places` numbers the candidates, with -1 for other targets. `window` is the place of the tile's
    first column and the target of its last.
    """
    starts, columns, values = weights
    offset, last_target = window
    for row in range(len(tile)):
        for like in range(likes[0][row], likes[0][row + 1]):
            entry, end = cursors[like - likes[0][0]], starts[likes[1][like] + 1]
            while entry < end and columns[entry] <= last_target:
                place = places[columns[entry]]
                if place >= 0:
                    tile[row, place - offset] += values[entry]
                entry += 1
            cursors[like - likes[0][0]] = entry


@kernel
def add_to_listed(out: Entries, likes: Cells, weights: Entries, first: int, last: int) -> None:
    """Add X W to each stored entry of `out`."""
    starts, columns, values = weights
    for row in range(first, last):
        for cell in range(out[0][row], out[0][row + 1]):
            for source in likes[1][likes[0][row] : likes[0][row + 1]]:
                low, high = starts[source], starts[source + 1]
                while high - low > 1:
                    middle = (low + high) // 2
                    low, high = (middle, high) if columns[middle] <= out[1][cell] else (low, middle)
                if low < high and columns[low] == out[1][cell]:
                    out[2][cell] += values[low]
