"""The longest list under limits on several kinds of group, such as brands and aisles.

With two kinds, each target is an edge between its groups, so a list is a bipartite b-matching. It
is as long as can be when it has no augmenting path. Three are NP-hard, and get a bounded search.
"""

from collections.abc import Sequence

import numpy as np

from coembed.core.arrays import BoolArray, IntArray

_MOST_WORK, _WORK_PER_STEP = 2_000_000, 2000  # In candidates looked at.


def lengthened(
    pool: IntArray,
    chosen: list[int],
    kept: list[int],
    groups: Sequence[tuple[IntArray, int]],
    k: int,
) -> list[int]:
    """Exchange `chosen` targets, but not the `kept` ones, for more of `pool`, up to `k`.

    `pool` runs from the best. `groups` hold each target's group or -1, and the most of one.
    """
    taken, free = np.isin(pool, chosen), ~np.isin(pool, kept)
    own = [(each[pool], most) for each, most in groups]
    if len(own) > 2:
        return list(pool[_branch_and_bound(taken, free, own, k)].tolist())
    while taken.sum() < k and (path := _augmenting_path(taken, free, own)):
        taken[path] = ~taken[path]
    return list(pool[taken].tolist())


def _branch_and_bound(
    taken: BoolArray, free: BoolArray, groups: Sequence[tuple[IntArray, int]], k: int
) -> IntArray:
    """Search depth first for a list that is longer than `taken`."""
    table = np.array([each for each, _ in groups]) + 1  # No group is 0, and has no limit.
    size, longest, work = int(table.max()) + 1, taken.nonzero()[0], 0
    limits = np.array([[k] + [min(most, k)] * (size - 1) for _, most in groups]).ravel()
    table += size * np.arange(len(groups))[:, None]
    stack = [((~free).nonzero()[0], free.nonzero()[0])]
    while stack and longest.size < k and work < _MOST_WORK:
        listed, others = stack.pop()
        longest = max(longest, listed, key=len)
        work += _WORK_PER_STEP + others.size + size
        room = limits - np.bincount(table[:, listed].ravel(), minlength=limits.size)
        own = table[:, others := others[room[table[:, others]].all(axis=0)]]
        counts = np.bincount(own.ravel(), minlength=limits.size)
        gains = np.minimum(room, counts).reshape(-1, size).sum(axis=1)
        if listed.size + gains.min() > longest.size:
            # The scarcest group of the tightest kind goes first, with its best target. If that is
            # left out, a worse one of the same groups is of no use either.
            first = counts[own[gains.argmin()]].argmin()
            stack.append((listed, others[(own != own[:, [first]]).any(axis=0)]))
            stack.append((np.append(listed, others[first]), np.delete(others, first)))
    return longest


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
        # The best enters, the worst leaves.
        layers += [(entering, second, 0), (leaving, first, -1)]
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
