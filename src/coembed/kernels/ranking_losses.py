"""The losses that compare a query's positives with its negatives, as `query_losses` describes.

Each positive is compared with all of the query's cells, since to gather the negatives would cost
more. The other cells have a share of 0.
"""

from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.kernels.compile import helper, kernel
from coembed.kernels.elementary import decay, log1p
from coembed.kernels.ordering import merge_sort, ordered_weights
from coembed.kernels.query_losses import LOGISTIC, ORDERED, Cells, Out, logistic, longest_row

_FEW_POSITIVES = 128  # Up to here, vectorised visits to all pairs beat searching prefix sums.
_NEAR = 30.0  # In float32, the ratio of two exponentials of at most this is in range,
_FACTORS = 64  # and so is a product of this many numbers up to 2.


@helper
def _smoothed_hinge(margin: Any, real: Any) -> tuple[Any, Any, Any]:
    """Return L, -L' and L''."""
    excess = real(2) - margin
    pull = min(max(real(0.5) * excess, real(0)), real(1))
    return pull * (excess - pull), pull, real(0.5) if abs(excess - real(1)) < 1 else real(0)


@helper
def _every_pair(
    above: FloatArray, below: FloatArray, shares: FloatArray, sums: Any, surrogate: int
) -> None:
    """Add to `sums` by visiting every pair of a positive `above` and a cell `below`.

    `sums` has each cell's L, -L' and L'' over the positives, and then each positive's -L' and L''
    over the cells, weighted by `shares`.
    """
    real: Any = below.dtype.type
    losses, pulls, bends, of_above = sums
    for i in range(above.size):
        score, pull_sum, bend_sum = above[i], real(0), real(0)
        for j in range(below.size):
            margin = score - below[j]
            loss, pull, bend = (
                logistic(margin, real) if surrogate == LOGISTIC else _smoothed_hinge(margin, real)
            )
            losses[j] += loss
            pulls[j] += pull
            bends[j] += bend
            pull_sum += shares[j] * pull
            bend_sum += shares[j] * bend
        of_above[0, i], of_above[1, i] = pull_sum, bend_sum


@helper
def _all_near(scores: FloatArray, centre: Any) -> bool:
    n_near = np.int32(0)
    for j in range(scores.size):
        n_near = np.int32(n_near + (abs(scores[j] - centre) < scores.dtype.type(_NEAR)))
    return bool(n_near == scores.size)


@helper
def _both_ways(offset: Any, real: Any) -> tuple[Any, Any]:
    """Return exp(offset) and exp(-offset)."""
    small = decay(abs(offset))
    large = real(1) / small
    return (large if offset > 0 else small), (small if offset > 0 else large)


@helper
def _logistic_pairs(
    above: FloatArray, below: FloatArray, shares: FloatArray, sums: Any, work: FloatArray
) -> None:
    """Do as `_every_pair` for scores near each other, with no exp or log for a pair.

    A pair's exponential is the ratio of two cells', and a sum of logarithms is that of a product.
    """
    real: Any = below.dtype.type
    losses, pulls, bends, of_above = sums
    ups, downs, excess, centre = work[0], work[1], work[2], above[0]
    for j in range(below.size):
        ups[j], downs[j] = _both_ways(below[j] - centre, real)
        excess[j] = 0  # Of the product over 1, so that small losses keep their digits.
    for i in range(above.size):
        score, pull_sum, bend_sum = above[i], real(0), real(0)
        up, down = _both_ways(score - centre, real)
        for j in range(below.size):
            small = min(ups[j] * down, downs[j] * up)
            excess[j] += small + small * excess[j]
            losses[j] += max(below[j] - score, real(0))
        for j in range(below.size):
            odds = ups[j] * down
            rest = real(1) / (real(1) + odds)
            pull = odds * rest
            pulls[j] += pull
            bends[j] += pull * rest
            pull_sum += shares[j] * pull
            bend_sum += shares[j] * pull * rest
        of_above[0, i], of_above[1, i] = pull_sum, bend_sum
        if (i + 1) % _FACTORS == 0 or i + 1 == above.size:
            for j in range(below.size):
                losses[j] += log1p(excess[j])
                excess[j] = 0


@helper
def _count_below(ascending: FloatArray, limit: float) -> int:
    low, high = 0, ascending.size
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < limit else (low, middle)
    return low


@helper
def _hinge_pairs(above: FloatArray, below: FloatArray, shares: FloatArray, sums: Any) -> None:
    """Do as `_every_pair` for the smoothed hinge, with `above` sorted.

    L is linear, quadratic and zero on three runs of positives, so prefix sums replace the pairs.
    """
    losses, pulls, bends, of_above = sums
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
        losses[j] = a * (1 + score) - firsts[a] + max(curved, 0.0) / 4
        pulls[j], bends[j] = a + (count * top - first) / 2, count / 2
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
    real: Any = all_scores.dtype.type
    longest = longest_row(starts)
    work, of_above = np.empty((6, longest), real), np.empty((2, longest), real)
    keys, places = np.empty(2 * longest, np.float64), np.empty((2, 2 * longest), np.int64)
    losses, shares, positives, for_pairs = work[0], work[1], places[0], work[3:]
    value = floor = 0.0
    for query in range(starts.size - 1):
        own = slice(starts[query], starts[query + 1])
        scores, labels = all_scores[own], all_labels[own]
        gradient, curvature, count, n_negatives = out[0][own], out[1][own], 0, 0
        for j in range(scores.size):
            n_negatives += labels[j] < 0
        for j in range(scores.size):
            if labels[j] > 0:
                keys[count], positives[count] = scores[j], j
                count += 1
        count *= n_negatives > 0
        by_prefixes = surrogate != LOGISTIC and count > _FEW_POSITIVES
        if by_prefixes:
            merge_sort(keys, positives, count)
        above, share = work[2, :count], real(1 / max(n_negatives, 1))
        for i in range(count):
            above[i] = keys[i]
        for j in range(scores.size):
            shares[j] = share if labels[j] < 0 else real(0)
        by_ratios = surrogate == LOGISTIC and count > 0 and _all_near(scores, above[0])
        sums, extra = (losses, gradient, curvature, of_above), 0.0
        for visit in range(2 if combination == ORDERED and count else 1):
            if alpha is not None:  # noqa: SIM102  (a test by type must stand alone)
                if visit:  # The first visit found the losses that the shares depend on.
                    negatives, size, mass = places[1], 0, 0.0
                    for j in range(scores.size):
                        negatives[size] = j
                        size += labels[j] < 0
                    for j in range(size):
                        mass += alpha[j]
                    for j in range(size):
                        keys[j] = alpha[j] / mass
                    extra = ordered_weights(losses, negatives, size, keys, smoothing, shares)
            for j in range(scores.size):
                losses[j] = gradient[j] = curvature[j] = 0
            if by_prefixes:
                _hinge_pairs(above, scores, shares, sums)
            elif by_ratios:
                _logistic_pairs(above, scores, shares, sums, for_pairs)
            else:
                _every_pair(above, scores, shares, sums, surrogate)
        total, weight = real(0), real(weights[query])
        for j in range(scores.size):
            total += shares[j] * losses[j]
            gradient[j] *= weight * shares[j]
            curvature[j] *= weight * shares[j]
        for i in range(count):
            gradient[positives[i]] = -weight * of_above[0, i]
            curvature[positives[i]] = weight * of_above[1, i]
        value, floor = value + weights[query] * (total + extra), floor + weights[query] * total
    return value, floor
