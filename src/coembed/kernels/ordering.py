"""Sorting, and the weights of an ordered average, for use inside kernels."""

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.kernels.compile import helper


@helper
def merge_sort(keys: FloatArray, places: IntArray, size: int) -> None:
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
def ordered_weights(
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
    sorted in place; see `merge_sort`.
    """
    order, keys = members, np.empty(2 * size, np.float64)
    for k in range(size):
        keys[k] = -losses[order[k]]
    merge_sort(keys, order, size)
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
