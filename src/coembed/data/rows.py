"""All the rows of a log, from which its pairs can be made again as they stood at any time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from coembed.core.arrays import Arrays, BoolArray, FloatArray, IntArray
from coembed.core.errors import InputError
from coembed.data.baskets import numbered_baskets
from coembed.data.event_log import GUEST, EventLog
from coembed.tables.ids import IdMap

NUMBERS = ("weight", "value", "quantity")


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows as they were read: with returns, low ratings and every line of an order.

    Attributes
    ----------
    events : EventLog
        One entry for each row.
    numbers : dict of arrays
        Those of `NUMBERS` that were read, for each row.
    timed : bool
        Whether the times come from a column, and are not the positions of the rows.
    liked : bool array
        Which rows are the liked events. `pairs_of_rows` settles it.
    basket_ids : Series or None
        Each basket's id as text, or "" if it has none, so that it can go on in a later batch.
    """

    events: EventLog
    numbers: dict[str, FloatArray]
    timed: bool
    liked: BoolArray
    basket_ids: pl.Series | None = None

    @cached_property
    def log(self) -> EventLog:
        """The liked events."""
        return self.events if self.liked.all() else self.events.where(self.liked)

    @cached_property
    def latest(self) -> float:
        return float(self.events.times.max(initial=-np.inf))

    def taken(self, places: IntArray | BoolArray | slice) -> Self:
        """Return some of the rows, or all in another order."""
        numbers = {name: each[places] for name, each in self.numbers.items()}
        events, liked = self.events.taken(places), self.liked[places]
        return replace(self, events=events, numbers=numbers, liked=liked)

    def in_order(self) -> Self:
        """Sort the rows as a log's events are."""
        return self.taken(self.events.order())

    def renumbered(self, users: IntArray, items: IntArray, shape: tuple[int, int]) -> Self:
        """Give user `u` the number `users[u]`, and likewise items. All must have one."""
        own = self.events
        numbers = np.append(users, GUEST).astype(np.int32)[own.users], items[own.items]
        events = EventLog(*numbers, own.times, own.baskets, *shape, own.dated)
        return replace(self, events=events).in_order()

    def after(self, earlier: "Rows") -> Self:
        """Put rows that have no times after the `earlier` ones, on their scale."""
        if self.timed:
            return self
        steps = np.zeros(len(self.events)) if earlier.timed else self.events.times + 1
        events = replace(self.events, times=earlier.latest + steps, dated=earlier.events.dated)
        return replace(self, events=events)

    def joined(self, later: "Rows", error: Callable[[str, int, int], InputError]) -> Self:
        """Add rows on the same scales. Where they lack weights or quantities, each has 1.

        Baskets with one id become one. `error` is given an id that has two users, and those.
        """
        numbers = {
            name: np.concatenate(
                [each.numbers.get(name, np.ones(len(each.events))) for each in (self, later)]
            )
            for name in NUMBERS
            if name in self.numbers or name in later.numbers
        }
        events, liked = self.events.appended(later.events), np.append(self.liked, later.liked)
        both = replace(self, events=events, numbers=numbers, liked=liked)
        if events.baskets is None or (self.basket_ids is None and later.basket_ids is None):
            return both.in_order()
        ids = pl.concat([self._used_ids, later._used_ids]).replace("", None)
        owners = np.full(len(ids), GUEST, np.int32)
        owners[events.baskets] = events.users
        baskets, names = numbered_baskets(
            ids, owners, lambda one, other: error(ids[one], int(owners[one]), int(owners[other]))
        )
        events = replace(events, baskets=baskets[events.baskets])
        return replace(both, events=events, basket_ids=names).in_order()

    @property
    def _used_ids(self) -> pl.Series:
        """An id for each number that `EventLog.appended` gives to these rows' baskets."""
        baskets = self.events.baskets
        size = len(self.events) if baskets is None else int(baskets.max(initial=-1)) + 1
        if self.basket_ids is None:
            return pl.repeat("", size, eager=True)
        return self.basket_ids.head(size)

    def by_pair(self) -> tuple[IntArray, IntArray]:
        """Return the order of the rows by pair and then by time, and where each pair begins in it.

        A guest's basket stands for its user.
        """
        keys = self.events.owners() * np.int64(self.events.n_items) + self.events.items
        order = np.argsort(keys, kind="stable")
        return order, np.flatnonzero(np.diff(keys[order], prepend=-1))

    def further_lines(self, places: IntArray, sequential: bool) -> BoolArray:
        """Say which of these rows, in the order of `by_pair`, name an item of their order again.

        An order is a basket, or else a user's rows at one time. A `sequential` basket is a session,
        in which an item may come again later.
        """
        own = self.events
        if own.baskets is not None and not sequential:
            keys = own.baskets[places] * np.int64(own.n_items) + own.items[places]
            return ~pl.Series(keys).is_first_distinct().to_numpy()
        further = np.arange(places.size) > 0
        for column in (own.users, own.items, own.times, own.baskets):
            if column is not None:
                further[1:] &= np.diff(column[places]) == 0
        return further

    def to_arrays(self) -> Arrays:
        """Return the rows' part of a model file."""
        flags: Arrays = {"timed": np.array([self.timed]), "liked": self.liked}
        if self.basket_ids is not None:
            flags |= IdMap(self.basket_ids).to_arrays("basket_ids")
        return self.events.to_arrays() | self.numbers | flags

    @classmethod
    def from_arrays(cls, arrays: Arrays, shape: tuple[int, int]) -> Self:
        """Undo `to_arrays`, or raise KeyError or ValueError."""
        events, liked = EventLog.from_arrays(arrays, shape), arrays["liked"]
        numbers = {name: arrays[name] for name in NUMBERS if name in arrays}
        fit = all(each.shape == events.times.shape for each in (liked, *numbers.values()))
        finite = all(each.dtype == float and np.isfinite(each).all() for each in numbers.values())
        if not (fit and finite and liked.dtype == np.bool_):
            raise ValueError("The numbers do not fit the rows.")
        ids = IdMap.from_arrays(arrays, "basket_ids").ids if "basket_ids" in arrays else None
        if ids is not None and (
            ids.dtype != pl.String or events.baskets is None or np.any(events.baskets >= len(ids))
        ):
            raise ValueError("The ids do not fit the baskets.")
        return cls(events, numbers, bool(arrays["timed"].item()), liked, ids)
