"""Liked events in order: who took what, when, and in which basket."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from coembed.core.arrays import Arrays, BoolArray, FloatArray, IntArray

GUEST = -1


@dataclass(frozen=True, eq=False)
class EventLog:
    """One entry for each liked event, after netting and after merging an order's rows of an item.

    Events are sorted by user and then by time, and those at one time keep the order of their rows.
    Guests' events come last, sorted by basket and then likewise. Build one with `of`, which sorts.

    Attributes
    ----------
    users : int32 array
        Each event's user, or `GUEST`.
    items : int32 array
        Each event's item.
    times : float64 array
        Times on the scale of the ledger's, or without any, the positions of the rows.
    baskets : int32 array or None
        Numbers from 0, which may have gaps. A basket has one user, or only guests' events.
    n_users, n_items : int
        The sizes of the id maps that `users` and `items` refer to.
    dated : bool
        Whether `times` are seconds since 1970, and not counts or positions.
    """

    users: IntArray
    items: IntArray
    times: FloatArray
    baskets: IntArray | None
    n_users: int
    n_items: int
    dated: bool = False

    @classmethod
    def of(
        cls,
        users: IntArray,
        items: IntArray,
        times: FloatArray,
        baskets: IntArray | None,
        shape: tuple[int, int],
        dated: bool = False,
    ) -> Self:
        """Sort events that are in the order of their rows. `shape` counts users and items."""
        numbers = None if baskets is None else np.asarray(baskets, np.int32)
        columns = np.asarray(users, np.int32), np.asarray(items, np.int32), np.asarray(times, float)
        log = cls(*columns, numbers, *shape, dated)
        return log.taken(log.order())

    def __len__(self) -> int:
        return self.users.size

    @cached_property
    def starts(self) -> IntArray:
        """User `u` has the events `starts[u]:starts[u + 1]`. Guests' begin at `starts[-1]`."""
        counts = np.bincount(self.users[self.users != GUEST], minlength=self.n_users)
        return np.append(0, np.cumsum(counts, dtype=np.int64))

    def where(self, keep: BoolArray) -> Self:
        """Return some of the events, with the same numbers for users, items and baskets."""
        return self.taken(keep)

    def last(self, n: int = 1) -> BoolArray:
        """Say which events are among their user's last `n`. A user's first never is."""
        starts, places = self.starts, np.arange(len(self))
        firsts = np.maximum(starts[1:] - n, starts[:-1] + 1)
        return np.asarray(places >= np.append(firsts, len(self))[self.users])

    def renumbered(self, users: IntArray, items: IntArray, shape: tuple[int, int]) -> Self:
        """Give user `u` the number `users[u]`, and likewise items. Leave out those that get -1."""
        own = np.append(users, GUEST).astype(np.int32)[self.users], items[self.items]
        keep = ((own[0] >= 0) | (self.users == GUEST)) & (own[1] >= 0)
        baskets = None if self.baskets is None else self.baskets[keep]
        return self.of(own[0][keep], own[1][keep], self.times[keep], baskets, shape, self.dated)

    def appended(self, later: "EventLog") -> Self:
        """Add, unsorted, later events whose users, items and times are on the same scales.

        Their baskets count as new ones. If only one log has baskets, each event of the other is a
        basket of its own.
        """
        baskets = None
        if self.baskets is not None or later.baskets is not None:
            first, second = (
                np.arange(len(log)) if log.baskets is None else log.baskets for log in (self, later)
            )
            baskets = np.append(first, second + (first.max(initial=-1) + 1)).astype(np.int32)
        users, items = np.append(self.users, later.users), np.append(self.items, later.items)
        shape = max(self.n_users, later.n_users), max(self.n_items, later.n_items)
        times = np.append(self.times, later.times)
        return type(self)(users, items, times, baskets, *shape, self.dated)

    def to_arrays(self) -> Arrays:
        """Return the log's part of a model file."""
        arrays: Arrays = {"users": self.users, "items": self.items, "times": self.times}
        arrays["dated"] = np.array([self.dated])
        return arrays if self.baskets is None else arrays | {"baskets": self.baskets}

    @classmethod
    def from_arrays(cls, arrays: Arrays, shape: tuple[int, int]) -> Self:
        """Undo `to_arrays`, or raise KeyError or ValueError. Kernels do not check indices."""
        users, items, times = arrays["users"], arrays["items"], arrays["times"]
        baskets = arrays.get("baskets")
        ranges = [(users, 0 if baskets is None else GUEST, shape[0]), (items, 0, shape[1])]
        ranges += [] if baskets is None else [(baskets, 0, np.iinfo(np.int32).max)]
        if times.ndim != 1 or times.dtype != np.float64 or not np.isfinite(times).all():
            raise ValueError("The times of the events are not finite numbers.")
        for numbers, least, beyond in ranges:
            fits = numbers.dtype == np.int32 and numbers.shape == times.shape
            if not (fits and np.all((numbers >= least) & (numbers < beyond))):
                raise ValueError("An event's user, item or basket is out of range.")
        log = cls(users, items, times, baskets, *shape, bool(arrays["dated"].item()))
        if not log._is_sorted():
            raise ValueError("The events are out of order.")
        return log

    def owners(self) -> IntArray:
        """Return what the events are sorted by first: the user, or after all users, the basket."""
        if self.baskets is None:
            return self.users
        return np.where(self.users == GUEST, self.n_users + self.baskets.astype(int), self.users)

    def order(self) -> IntArray | slice:
        """Return the places that sort the events."""
        if self._is_sorted():
            return slice(None)
        by_time = np.argsort(self.times, kind="stable")
        # Sorting one key of owner and rank is several times quicker than `lexsort`.
        keys = self.owners()[by_time].astype(np.int64) << 32 | np.arange(len(self))
        keys.sort()
        order: IntArray = by_time[keys & 0xFFFFFFFF]
        return order

    def _is_sorted(self) -> bool:
        owners, times = self.owners(), self.times
        tied = owners[1:] == owners[:-1]
        return bool(np.all((owners[1:] > owners[:-1]) | (tied & (times[1:] >= times[:-1]))))

    def taken(self, places: IntArray | BoolArray | slice) -> Self:
        """Return the events at these places."""
        return replace(
            self,
            users=self.users[places],
            items=self.items[places],
            times=self.times[places],
            baskets=None if self.baskets is None else self.baskets[places],
        )
