"""Losses of one query's scores, each giving value, gradient and curvature in one visit.

`cells` is (starts, scores, labels): flat arrays in which query i owns ``starts[i]:starts[i + 1]``.
A label is above 0 for a positive, below 0 for a negative, and 0 for a pair to ignore. `out` is
(gradient, curvature), laid out alike; the curvature is the Hessian's diagonal or a stand-in.

Kernels return (value, floor). Where `smoothing` rounds a corner, the floor is the value of the
unsmoothed loss's minorant that has the same gradient; with `smoothing` 0 both are that loss.

Plain loops stand in for NumPy's `diff`, `argsort`, `searchsorted` and array expressions, each of
which adds seconds of compiling to a first fit.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.kernels.compile import helper, kernel
from coembed.kernels.elementary import decay, log1p_small

Cells: TypeAlias = tuple[IntArray, FloatArray, FloatArray]
Out: TypeAlias = tuple[FloatArray, FloatArray]

LOGISTIC, HINGE, SMOOTHED_HINGE = range(3)  # The surrogate L of a margin.
SUM, LOG_SUM_EXP, ORDERED = range(3)  # How one side's surrogates are combined.

_FEW_POSITIVES = 64  # Up to here, vectorised visits to all pairs beat searching prefix sums.


@kernel
def softmax_rows(cells: Cells, weights: FloatArray, out: Out) -> tuple[float, float]:
    """Sum ``label * (logsumexp(scores) - score)`` over positives.

    A negative counts in the logsumexp as often as the size of its label, which is at least 1.
    """
    starts, all_scores, all_labels = cells
    real: Any = all_scores.dtype.type
    value = 0.0
    for query in range(starts.size - 1):
        own = slice(starts[query], starts[query + 1])
        scores, labels = all_scores[own], all_labels[own]
        gradient, curvature = out[0][own], out[1][own]
        peak = _peak(scores, labels)
        total, mass, behind = real(0), real(0), real(0)
        for j in range(scores.size):
            below = peak - scores[j] if labels[j] != 0 else real(0)
            gradient[j] = decay(below) * (real(1) if labels[j] > 0 else -labels[j])
            total += gradient[j]
            mass += max(labels[j], real(0))
            behind += max(labels[j], real(0)) * below
        total, weight = max(total, real(1)), real(weights[query])
        value += weights[query] * (mass * math.log(float(total)) + behind)
        share = real(1) / total
        for j in range(scores.size):
            chance = gradient[j] * share
            gradient[j] = weight * (mass * chance - max(labels[j], real(0)))
            curvature[j] = weight * mass * chance * (real(1) - chance)
    return value, value


@helper
def _peak(values: FloatArray, labels: FloatArray) -> Any:
    """Return the largest value whose label is not 0."""
    peak = values.dtype.type(-np.inf)
    for j in range(values.size):
        if values[j] > peak and labels[j] != 0:
            peak = values[j]
    return peak


@helper
def _logistic(margin: Any, real: Any) -> tuple[Any, Any, Any]:
    """Return L, -L' and L''."""
    small = decay(abs(margin))
    large = real(1) / (real(1) + small)
    pull = small * large if margin > 0 else large
    return max(-margin, real(0)) + log1p_small(small), pull, small * large * large


@helper
def _rounded_ramp(excess: Any, width: Any, real: Any) -> tuple[Any, Any, Any]:
    """Return pos(excess) with its corner rounded over `width`, and its two derivatives."""
    steepness = real(1) / max(width, real(1e-30))
    pull = min(max(excess * steepness, real(0)), real(1))
    # On the straight part, the curvature of the parabola that touches it from above.
    bend = real(1) / max(excess, width, real(1e-30)) if excess > 0 else real(0)
    return pull * (excess - real(0.5) * width * pull), pull, bend


@helper
def _longest(starts: IntArray) -> int:
    longest = 0
    for query in range(starts.size - 1):
        longest = max(longest, starts[query + 1] - starts[query])
    return longest


@helper
def _sort(keys: FloatArray, places: IntArray, size: int) -> None:
    """Merge sort the first `size` of `keys`, and `places` with them. Both need room for twice that.

    Merging has no branch that depends on the keys, since a processor could not predict it, and
    works inwards from both ends at once, since each step waits for the one before it.
    """
    one, source, run = np.uint64(1), 0, 1  # Unsigned indices need no test for wrapping around.
    while run < size or source:
        target = size - source
        for first in range(0, size, 2 * run):
            middle, end = min(first + run, size), min(first + 2 * run, size)
            left, right = np.uint64(source + first), np.uint64(source + middle)
            last_left, last_right = right - one, np.uint64(source + end - 1)
            front, back = np.uint64(target + first), np.uint64(target + end - 1)
            for _ in range(end - middle):  # Neither run can be used up sooner.
                later = np.uint64(keys[right] < keys[left])
                taken = right if later else left
                keys[front], places[front] = keys[taken], places[taken]
                left, right, front = left + one - later, right + later, front + one
                earlier = np.uint64(keys[last_right] < keys[last_left])
                taken = last_left if earlier else last_right
                keys[back], places[back] = keys[taken], places[taken]
                last_left, last_right = last_left - earlier, last_right + earlier - one
                back -= one
            while front <= back:  # The last pair of runs may be uneven.
                later = np.uint64(
                    right <= last_right and (left > last_left or keys[right] < keys[left])
                )
                taken = right if later else left
                keys[front], places[front] = keys[taken], places[taken]
                left, right, front = left + one - later, right + later, front + one
        source, run = target, 2 * run


@helper
def _ordered_weights(
    losses: FloatArray,
    members: IntArray,
    size: int,
    alpha: FloatArray,
    smoothing: float,
    out: FloatArray,
) -> float:
    """Set `out` at `members` to the w in alpha's permutahedron that maximises a smoothed <w, l>.

    Return the smoothing term, ``smoothing/2 (|alpha|^2 - |w|^2)``. w is the projection of
    ``l / smoothing``, found by pooling adjacent violators. The first `size` members count, and are
    sorted in place; see `_sort`.
    """
    order, keys = members, np.empty(2 * size, np.float64)
    for k in range(size):
        keys[k] = -losses[order[k]]
    _sort(keys, order, size)
    ends = np.empty(size + 1, np.int64)
    loss_sums, alpha_sums = np.empty(size, np.float64), np.empty(size, np.float64)
    ends[0], n_pools = 0, 0
    for k in range(size):
        loss_sum, alpha_sum = float(losses[order[k]]), alpha[k]
        while n_pools and smoothing > 0:
            last = n_pools - 1
            level = (loss_sums[last] - smoothing * alpha_sums[last]) / (ends[n_pools] - ends[last])
            if level >= (loss_sum - smoothing * alpha_sum) / (k + 1 - ends[n_pools]):
                break
            loss_sum, alpha_sum = loss_sum + loss_sums[last], alpha_sum + alpha_sums[last]
            n_pools = last
        loss_sums[n_pools], alpha_sums[n_pools] = loss_sum, alpha_sum
        n_pools += 1
        ends[n_pools] = k + 1
    term = 0.0
    for pool in range(n_pools):
        count = ends[pool + 1] - ends[pool]
        for k in range(ends[pool], ends[pool + 1]):
            weight = alpha_sums[pool] / count
            if count > 1:
                weight += (losses[order[k]] - loss_sums[pool] / count) / smoothing
            out[order[k]] = max(weight, 0.0)
            term += alpha[k] ** 2 - weight**2
    return smoothing / 2 * term


@helper
def _soft_weights(losses: FloatArray, labels: FloatArray, side: int, out: FloatArray) -> float:
    """Set `out` on one side to the softmax of its losses; return logsumexp less <out, losses>."""
    peak, total, mean = -np.inf, 0.0, 0.0
    for j in range(losses.size):
        if labels[j] * side > 0:
            peak = max(peak, losses[j])
    for j in range(losses.size):
        if labels[j] * side > 0:
            out[j] = decay(losses.dtype.type(peak - losses[j]))
            total += out[j]
    if total == 0:
        return 0.0
    for j in range(losses.size):
        if labels[j] * side > 0:
            out[j] /= total
            mean += out[j] * (peak - losses[j])
    return math.log(total) + mean


@kernel
def threshold_rows(
    cells: Cells,
    weights: FloatArray,
    out: Out,
    form: tuple[int, int],
    alpha: FloatArray | None,
    smoothing: float,
) -> tuple[float, float]:
    """Combine L(s - t) over positives, and L(t - s) over negatives. t is a query's last score.

    `form` is (surrogate, combination). `alpha` weighs an ordered side, from its largest loss, and
    the size of a label weighs a term of a plain sum.
    """
    starts, all_scores, all_labels = cells
    surrogate, combination = form
    real: Any = all_scores.dtype.type
    reach, width = (real(1), real(smoothing)) if surrogate == HINGE else (real(2), real(2))
    lift = real(smoothing / 2 if surrogate == HINGE else 0)
    work = np.empty((2, _longest(starts)), all_scores.dtype)
    for j in range(work.shape[1]):
        work[1, j] = 1
    value = floor = 0.0
    for query in range(starts.size - 1):
        last = starts[query + 1] - 1
        own, size, threshold = slice(starts[query], last), last - starts[query], all_scores[last]
        scores, labels = all_scores[own], all_labels[own]
        pulls, bends, losses, shares = out[0][own], out[1][own], work[0, :size], work[1, :size]
        if surrogate == LOGISTIC:
            for j in range(size):
                margin = scores[j] - threshold if labels[j] > 0 else threshold - scores[j]
                losses[j], pulls[j], bends[j] = _logistic(margin, real)
        else:
            for j in range(size):
                margin = scores[j] - threshold if labels[j] > 0 else threshold - scores[j]
                losses[j], pulls[j], bends[j] = _rounded_ramp(reach - margin, width, real)
        extra = 0.0
        for side in (1, -1):
            if combination == LOG_SUM_EXP:
                extra += _soft_weights(losses, labels, side, shares)
            if alpha is not None:  # Tested by type, so that other losses compile no sort.
                members, count = np.empty(2 * size, np.int64), 0
                for j in range(size):
                    members[count] = j
                    count += labels[j] * side > 0
                extra += _ordered_weights(losses, members, count, alpha, smoothing, shares)
        # Moving one score also moves the weights, by about this much.
        coupling = real(0 if combination == SUM else 1)
        weight = real(weights[query])
        total, lifted, pull_sum, bend_sum = real(0), real(0), real(0), real(0)
        for j in range(size):
            share = abs(labels[j]) if combination == SUM else shares[j] * real(labels[j] != 0)
            pull = pulls[j]
            total += share * losses[j]
            lifted += share * lift * pull * pull
            spread = coupling * max(real(1) - share, real(0)) * pull * pull
            bends[j] = weight * share * (bends[j] + spread)
            pulls[j] = -weight * share * pull if labels[j] > 0 else weight * share * pull
            pull_sum += pulls[j]
            bend_sum += bends[j]
        out[0][last], out[1][last] = -pull_sum, bend_sum
        value += weights[query] * (total + extra)
        floor += weights[query] * (total + (extra if combination == LOG_SUM_EXP else lifted))
    return value, floor


@helper
def _smoothed_hinge(margin: Any, real: Any) -> tuple[Any, Any, Any]:
    """Return L, -L' and L''."""
    excess = real(2) - margin
    pull = min(max(real(0.5) * excess, real(0)), real(1))
    return pull * (excess - pull), pull, real(0.5) if abs(excess - real(1)) < 1 else real(0)


@helper
def _every_pair(
    above: FloatArray, below: FloatArray, shares: FloatArray, sums: Any, logistic: bool
) -> None:
    """Add to `sums` by visiting every pair; see `_hinge_pairs`."""
    real: Any = below.dtype.type
    of_below, of_above = sums
    losses, pulls, bends = of_below[0], of_below[1], of_below[2]
    for i in range(above.size):
        score, pull_sum, bend_sum = above[i], real(0), real(0)
        for j in range(below.size):
            margin = score - below[j]
            loss, pull, bend = (
                _logistic(margin, real) if logistic else _smoothed_hinge(margin, real)
            )
            losses[j] += loss
            pulls[j] += pull
            bends[j] += bend
            pull_sum += shares[j] * pull
            bend_sum += shares[j] * bend
        of_above[0, i], of_above[1, i] = pull_sum, bend_sum


@helper
def _count_below(ascending: FloatArray, limit: float) -> int:
    low, high = 0, ascending.size
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < limit else (low, middle)
    return low


@helper
def _hinge_pairs(above: FloatArray, below: FloatArray, shares: FloatArray, sums: Any) -> None:
    """Sum the smoothed hinge over pairs of sorted positives `above` and negatives `below`.

    `sums` gets each negative's L, -L' and L'' over the positives, and each positive's -L' and L''
    over the negatives, weighted by `shares`. L is linear, quadratic and zero on three runs of
    positives, so prefix sums replace the pairs.
    """
    of_below, of_above = sums
    work = np.zeros((4, above.size + 1))
    firsts, seconds = work[0], work[1]
    for i in range(above.size):
        firsts[i + 1], seconds[i + 1] = firsts[i] + above[i], seconds[i] + float(above[i]) ** 2
    changes = work[2:]  # Of the pull's constant part, and of the bend.
    for j in range(below.size):
        score = float(below[j])
        a, b = _count_below(above, score), _count_below(above, score + 2)
        top, count, first = score + 2, b - a, firsts[b] - firsts[a]
        curved = count * top * top - 2 * top * first + seconds[b] - seconds[a]
        of_below[0, j] = a * (1 + score) - firsts[a] + max(curved, 0.0) / 4
        of_below[1, j], of_below[2, j] = a + (count * top - first) / 2, count / 2
        changes[0, 0] += shares[j]
        changes[0, a] += shares[j] * (top / 2 - 1)
        changes[0, b] -= shares[j] * top / 2
        changes[1, a] += shares[j] / 2
        changes[1, b] -= shares[j] / 2
    constant = bend = 0.0
    for i in range(above.size):
        constant, bend = constant + changes[0, i], bend + changes[1, i]
        of_above[0, i], of_above[1, i] = constant - bend * above[i], max(bend, 0.0)


@kernel
def ranking_rows(
    cells: Cells,
    weights: FloatArray,
    out: Out,
    form: tuple[int, int],
    alpha: FloatArray | None,
    smoothing: float,
) -> tuple[float, float]:
    """Average, over negatives, the sum of L(positive - negative) over positives.

    The average is plain, or ORDERED by as much of `alpha` as there are negatives, scaled to 1.
    """
    starts, all_scores, all_labels = cells
    surrogate, combination = form
    longest = _longest(starts)
    places, work = np.empty((2, longest), np.uint32), np.empty((3, longest), all_scores.dtype)
    keys, order = np.empty(2 * longest, np.float64), np.empty(2 * longest, np.int64)
    sums = np.empty((3, longest), all_scores.dtype), np.empty((2, longest), all_scores.dtype)
    value = floor = 0.0
    for query in range(starts.size - 1):
        own = slice(starts[query], starts[query + 1])
        scores, labels = all_scores[own], all_labels[own]
        gradient, curvature = out[0][own], out[1][own]
        for j in range(scores.size):
            gradient[j] = curvature[j] = 0
        count = size = 0
        for j in range(scores.size):
            if labels[j] < 0:
                places[1, size], work[1, size] = j, scores[j]
                size += 1
            elif labels[j] > 0:
                places[0, count], work[0, count] = j, scores[j]
                count += 1
        if not (count and size):
            continue
        positives, negatives = places[0, :count], places[1, :size]
        above, below, shares = work[0, :count], work[1, :size], work[2, :size]
        by_prefixes = surrogate != LOGISTIC and count > _FEW_POSITIVES
        if by_prefixes:
            for i in range(count):
                keys[i], order[i] = above[i], positives[i]
            _sort(keys, order, count)
            for i in range(count):
                above[i], positives[i] = keys[i], order[i]
        for j in range(size):
            shares[j] = 1 / size
        extra = 0.0
        for visit in range(2 if combination == ORDERED else 1):
            if alpha is not None:  # noqa: SIM102  (a test by type must stand alone)
                if visit:  # The first visit found the losses that the shares depend on.
                    mass = 0.0
                    for j in range(size):
                        mass += alpha[j]
                    for j in range(size):
                        keys[j], order[j] = alpha[j] / mass, j
                    extra = _ordered_weights(sums[0][0], order, size, keys, smoothing, shares)
            for j in range(size):
                sums[0][0, j] = sums[0][1, j] = sums[0][2, j] = 0
            if by_prefixes:
                _hinge_pairs(above, below, shares, sums)
            else:
                _every_pair(above, below, shares, sums, surrogate == LOGISTIC)
        total, weight = 0.0, weights[query]
        for j in range(size):
            total += shares[j] * sums[0][0, j]
            gradient[negatives[j]] = weight * shares[j] * sums[0][1, j]
            curvature[negatives[j]] = weight * shares[j] * sums[0][2, j]
        for i in range(above.size):
            gradient[positives[i]] = -weight * sums[1][0, i]
            curvature[positives[i]] = weight * sums[1][1, i]
        value, floor = value + weight * (total + extra), floor + weight * total
    return value, floor
