"""Loops of the sparse score terms: choosing their pairs, fitting their weights, and scoring.

X has the inputs and Y the outputs, such as likes. W has the weights, from a column of X (a source)
to one of Y (a target). A kernel with `first` and `last` writes nothing outside those rows. Indices
are cast to unsigned in the inner loops, which spares a test for negative ones at each.
"""

from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.kernels.compile import helper, kernel
from coembed.kernels.sparse import Entries

_FILL_SPEED = 6  # Consecutive zeros that are written in the time of one scattered zero.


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


@kernel
def pick_closest(
    likes: Entries,
    likers: Entries,
    scales: tuple[FloatArray, FloatArray],
    out: tuple[IntArray, FloatArray],
    from_itself: bool,
    first: int,
    last: int,
) -> None:
    """Begin each target's row of ``out[0]`` with the sources that go with it most.

    `likes` is X, and `likers` is Y transposed. A shared row counts ``scales[0][row]`` times the
    product of its two values, and ``out[1]`` gets those totals. Sources are compared by the total
    times ``scales[1][source]``, and ties go to those met first. No value may be negative.
    """
    picks, together = out
    n_items, room = max(scales[1].size, len(picks)), picks.shape[1]
    totals, met = np.zeros(n_items), np.empty(n_items + 1, np.uint32)
    closeness, leaders = np.empty(n_items), np.empty(3 * room)
    for item in range(first, last):
        count, totals[item] = 0, 1.0 - from_itself  # With a total, it is never met.
        for like in range(likers[0][item], likers[0][item + 1]):
            user = likers[1][like]
            factor = scales[0][user] * likers[2][like]
            if factor == 0:
                continue
            for entry in _span(likes[0], user):
                other, before = np.uint32(likes[1][entry]), totals[np.uint32(likes[1][entry])]
                totals[other] = after = before + factor * likes[2][entry]
                met[np.uint64(count)] = other
                count += (before == 0) & (after > 0)
        least, kept = 0.0, 0
        for k in range(count):  # Few are closer than the last of those that lead so far.
            closeness[k] = leaders[kept] = totals[met[k]] * scales[1][met[k]]
            kept += closeness[k] > least
            if kept == leaders.size:
                least, kept = _nth_largest(leaders, room), room
        if kept > room:
            least = _nth_largest(leaders[:kept], room)
        ties, taken = room, 0
        for k in range(kept):
            ties -= leaders[k] > least
        for k in range(count):
            if closeness[k] > least or (closeness[k] == least and ties > 0):
                ties -= closeness[k] == least
                picks[item, taken], together[item, taken] = met[k], totals[met[k]]
                taken += 1
            totals[met[k]] = 0
        totals[item] = 0


@helper
def _span(starts: IntArray, row: Any) -> range:
    return range(np.uint64(starts[row]), np.uint64(starts[row + 1]))


@helper
def _spread(likers: Entries, item: Any, factor: float, by_user: FloatArray) -> None:
    """Add a multiple of the item's column of X."""
    for like in _span(likers[0], item):
        by_user[np.uint32(likers[1][like])] += factor * likers[2][like]


@helper
def _collect(likers: Entries, item: Any, by_user: FloatArray) -> float:
    """Return the inner product with the item's column of X."""
    total = 0.0
    for like in _span(likers[0], item):
        total += by_user[np.uint32(likers[1][like])] * likers[2][like]
    return total


@helper
def _wipe(likers: Entries, items: IntArray, by_user: FloatArray) -> None:
    """Set to zero the entries of all who like one of `items`."""
    visits = 0
    for item in items:
        visits += likers[0][item + 1] - likers[0][item]
    if _FILL_SPEED * visits > by_user.size:
        by_user[:] = 0
    else:
        for item in items:
            for like in _span(likers[0], item):
                by_user[np.uint32(likers[1][like])] = 0


@kernel
def regress_targets(
    weights: Entries,
    ridges: tuple[FloatArray, FloatArray],
    columns_of: tuple[Entries, Entries],
    squares: FloatArray,
    effort: tuple[int, int, float],
    first: int,
    last: int,
) -> tuple[float, float]:
    """Run conjugate gradients on rows of W transposed; return their objective and its excess.

    Row k minimises ``|y_k - X w|^2 / 2 + sum_j e_j w_j^2 / 2``, with ``e_j = ridges[0][j] *
    ridges[1][k]``. With g its gradient, the excess ``sum_j g_j^2 / (2 e_j)`` bounds what is left to
    gain. `columns_of` is X and Y transposed, and `squares` has each ``|x_j|^2``. `effort` is (rows
    of X, steps, share): a target is done at that share of its objective.
    """
    likers, outputs = columns_of
    starts, columns, values = weights
    n_users, n_steps, share = effort
    by_user, objective, total_excess = np.zeros(n_users), 0.0, 0.0
    for item in range(first, last):
        sources = columns[starts[item] : starts[item + 1]]
        own, size = values[starts[item] : starts[item + 1]], sources.size
        ridge, diagonal, residual = np.empty(size), np.empty(size), np.empty(size)
        curved, direction = np.empty(size), np.zeros(size)
        _spread(outputs, item, 1.0, by_user)
        for k in range(size):
            if own[k] != 0:
                _spread(likers, sources[k], -own[k], by_user)
        value = _collect(outputs, item, by_user) / 2
        for k in range(size):
            ridge[k] = ridges[0][sources[k]] * ridges[1][item]
            diagonal[k] = ridge[k] + squares[sources[k]]
            residual[k] = _collect(likers, sources[k], by_user) - ridge[k] * own[k]
            value -= own[k] * residual[k] / 2
        for like in _span(outputs[0], item):
            by_user[outputs[1][like]] = 0
        _wipe(likers, sources, by_user)
        previous = excess = 1.0
        for step in range(n_steps + 1):
            slope = excess = bend = 0.0
            for k in range(size):
                slope += residual[k] ** 2 / diagonal[k]
                excess += residual[k] ** 2 / (2 * ridge[k])
            if step == n_steps or excess <= share * value or slope == 0:
                break
            for k in range(size):
                direction[k] = residual[k] / diagonal[k] + slope / previous * direction[k]
                _spread(likers, sources[k], direction[k], by_user)
            for k in range(size):
                curved[k] = _collect(likers, sources[k], by_user) + ridge[k] * direction[k]
                bend += direction[k] * curved[k]
            _wipe(likers, sources, by_user)
            for k in range(size):
                own[k] += slope / bend * direction[k]
                residual[k] -= slope / bend * curved[k]
            value, previous = value - slope**2 / (2 * bend), slope
        objective, total_excess = objective + value, total_excess + excess
    return objective, total_excess


@kernel
def add_to_tile(
    tile: FloatArray,
    likes: Entries,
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
                place = places[np.uint32(columns[entry])]
                if place >= 0:
                    tile[row, np.uint64(place - offset)] += values[entry] * likes[2][like]
                entry += 1
            cursors[like - likes[0][0]] = entry


@kernel
def add_to_listed(out: Entries, likes: Entries, weights: Entries, first: int, last: int) -> None:
    """Add X W to each stored entry of `out`."""
    starts, columns, values = weights
    for row in range(first, last):
        for like in _span(likes[0], row):  # Outermost, so that its weights stay in the cache.
            begin, end = starts[likes[1][like]], starts[likes[1][like] + 1]
            if begin == end:
                continue
            for cell in _span(out[0], row):
                low, size = np.uint64(begin), end - begin
                while size > 1:
                    middle = low + np.uint64(size >> 1)
                    low = middle if columns[middle] <= out[1][cell] else low
                    size -= size >> 1
                if columns[low] == out[1][cell]:
                    out[2][cell] += values[low] * likes[2][like]
