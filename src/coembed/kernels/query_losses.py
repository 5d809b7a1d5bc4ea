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
from coembed.kernels.ordering import ordered_weights

Cells: TypeAlias = tuple[IntArray, FloatArray, FloatArray]
Out: TypeAlias = tuple[FloatArray, FloatArray]

LOGISTIC, HINGE, SMOOTHED_HINGE = range(3)  # The surrogate L of a margin.
SUM, LOG_SUM_EXP, ORDERED = range(3)  # How one side's surrogates are combined.

_RUN = 512  # Short rows are taken together, up to this many cells, to fill vector registers.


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
        peak = peak_of(scores, labels)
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
def peak_of(values: FloatArray, labels: FloatArray) -> Any:
    """Return the largest value whose label is not 0."""
    peak = values.dtype.type(-np.inf)
    for j in range(values.size):
        if values[j] > peak and labels[j] != 0:
            peak = values[j]
    return peak


@helper
def logistic(margin: Any, real: Any) -> tuple[Any, Any, Any]:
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
def longest_row(starts: IntArray) -> int:
    """Return the most cells that any query has."""
    longest = 0
    for query in range(starts.size - 1):
        longest = max(longest, starts[query + 1] - starts[query])
    return longest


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


@helper
def _margins(cells: Cells, query: int, out: FloatArray) -> int:
    """Write the margins of a run of queries, from this one on, and return the end of its cells."""
    starts, scores, labels = cells
    origin = end = starts[query]
    while query < starts.size - 1 and (end == origin or starts[query + 1] - origin <= _RUN):
        first, end = np.uint64(end), starts[query + 1]  # Unsigned, for no test of wrapping around.
        threshold, place = scores[end - 1], first - np.uint64(origin)
        for j in range(np.uint64(end) - first):
            above = scores[first + j] - threshold
            out[place + j] = above if labels[first + j] > 0 else -above
        query += 1
    return int(end)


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
    work = np.empty((2, max(longest_row(starts), _RUN)), all_scores.dtype)
    of_run, shares = work[0], work[1]
    for j in range(shares.size):
        shares[j] = 1
    value = floor = 0.0
    origin = end = starts[0]
    for query in range(starts.size - 1):
        if starts[query] == end:
            origin, end = end, _margins(cells, query, of_run)
            pulls, bends = out[0][origin:end], out[1][origin:end]
            if surrogate == LOGISTIC:
                for j in range(pulls.size):
                    of_run[j], pulls[j], bends[j] = logistic(of_run[j], real)
            else:
                for j in range(pulls.size):
                    of_run[j], pulls[j], bends[j] = _rounded_ramp(reach - of_run[j], width, real)
        first, last = starts[query], starts[query + 1] - 1
        own, size = slice(first, last), last - first
        labels, losses = all_labels[own], of_run[first - origin : last - origin]
        pulls, bends = out[0][own], out[1][own]
        extra = 0.0
        for side in (1, -1):
            if combination == LOG_SUM_EXP:
                extra += _soft_weights(losses, labels, side, shares)
            if alpha is not None:  # Tested by type, so that other losses compile no sort.
                members, count = np.empty(2 * size, np.int64), 0
                for j in range(size):
                    members[count] = j
                    count += labels[j] * side > 0
                extra += ordered_weights(losses, members, count, alpha, smoothing, shares)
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
