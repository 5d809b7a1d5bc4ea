"""The longest list under limits on two kinds of group, such as brands and aisles.

Each target is an edge between its two groups, so a list is a bipartite b-matching. It is as long as
can be when it has no augmenting path.
"""

from collections.abc import Sequence

import numpy as np

from coembed.core.arrays import BoolArray, IntArray


def lengthened(
    pool: IntArray,
    chosen: list[int],
    kept: list[int],
    groups: Sequence[tuple[IntArray, int]],
    k: int,
) -> list[int]:
    """Exchange `chosen` targets, but not the `kept` ones, for more of `pool`, up to `k`.

    `pool` runs from the best. Both `groups` hold each target's group or -1, and the most of one.
    """
    taken, free = np.isin(pool, chosen), ~np.isin(pool, kept)
    own = [(each[pool], most) for each, most in groups]
    while taken.sum() < k and (path := _augmenting_path(taken, free, own)):
        taken[path] = ~taken[path]
    return list(pool[taken].tolist())


def _augmenting_path(
    taken: BoolArray, free: BoolArray, groups: Sequence[tuple[IntArray, int]]
) -> list[int]:
    """Return the fewest places that enter and leave in turn so that the list gains one, if any."""
    (first, _), (second, _) = groups
    starts, ends = (~taken & _has_room(taken, *each) for each in groups)
    entering, unseen, layers = starts, free & ~starts, []
    while not (entering & ends).any():
        if not (entering.any() and ends.any()):
            return []
        leaving = unseen & taken & np.isin(second, second[entering])
        layers += [
            (entering, second, 0),
            (leaving, first, -1),
        ]  # The best enters, the worst leaves.
        entering = unseen & ~taken & np.isin(first, first[leaving])
        unseen &= ~(leaving | entering)
    path = [int((entering & ends).argmax())]
    for layer, shared, which in reversed(layers):
        path.append(int(np.flatnonzero(layer & (shared == shared[path[-1]]))[which]))
    return path


def _has_room(taken: BoolArray, groups: IntArray, most: int) -> BoolArray:
    counts = np.bincount(groups[taken] + 1, minlength=groups.max(initial=0) + 2)
    room: BoolArray = (groups < 0) | (counts[groups + 1] < most)
    return room
