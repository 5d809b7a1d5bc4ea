"""Selecting and ranking within tiles of scores."""

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.kernels.compile import helper, kernel

_RUN = 64  # Scores that one vectorised comparison rules out together.


@helper
def _sift_down(scores: FloatArray, targets: IntArray, score: float, target: int) -> None:
    """Replace the root of a heap whose root is its worst entry. Later targets lose ties."""
    place = 0
    while 2 * place + 1 < scores.size:
        child = 2 * place + 1
        other = child + 1
        if other < scores.size and (
            scores[other] < scores[child]
            or (scores[other] == scores[child] and targets[other] > targets[child])
        ):
            child = other
        if scores[child] > score or (scores[child] == score and targets[child] < target):
            break
        scores[place], targets[place] = scores[child], targets[child]
        place = child
    scores[place], targets[place] = score, target


@kernel
def absorb_tile(
    tile: FloatArray,
    tile_targets: IntArray,
    excluded: tuple[IntArray, IntArray],
    heap_scores: FloatArray,
    heap_targets: IntArray,
) -> None:
    """Merge each row of `tile` into that row's heap of best scores, which starts as -inf.

    `tile_targets` names the tile's columns and must ascend from tile to tile. `excluded` is the
    CSR starts and sorted columns of the targets that each row must skip.
    """
    starts, columns = excluded
    width = tile.shape[1]
    for row in range(len(tile)):
        scores, targets = heap_scores[row], heap_targets[row]
        skip, end = starts[row], starts[row + 1]
        for first in range(0, width, _RUN):
            if first + _RUN <= width:
                worst, promising = scores[0], False
                for offset in range(_RUN):
                    promising |= tile[row, np.uint64(first + offset)] > worst
                if not promising:
                    continue
            for column in range(first, min(first + _RUN, width)):
                if tile[row, column] > scores[0]:
                    target = tile_targets[column]
                    while skip < end and columns[skip] < target:
                        skip += 1
                    if skip == end or columns[skip] != target:
                        _sift_down(scores, targets, tile[row, column], target)


@kernel
def count_beaten(
    tile: FloatArray,
    positives: tuple[IntArray, IntArray],
    excluded: tuple[IntArray, IntArray],
    out: FloatArray,
) -> None:
    """Count each row's (positive, other) pairs in which the positive scores higher, ties as half.

    Others are neither positive nor excluded. `tile` holds whole rows, and is overwritten.
    """
    starts, columns = positives
    for row in range(len(tile)):
        scores = tile[row]
        own = np.empty(starts[row + 1] - starts[row], tile.dtype)
        for k in range(own.size):
            own[k] = scores[columns[starts[row] + k]]
        for k in range(starts[row], starts[row + 1]):
            scores[columns[k]] = np.inf
        for k in range(excluded[0][row], excluded[0][row + 1]):
            scores[excluded[1][k]] = np.inf
        halves = 0
        for score in own:
            count = np.int32(0)
            for column in range(scores.size):
                count = np.int32(count + (scores[column] < score) + (scores[column] <= score))
            halves += int(count)
        out[row] = halves / 2
