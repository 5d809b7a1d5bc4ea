"""Cutting a log into its latest periods, each with the rows that came before it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl

from coembed.core.arrays import BoolArray, FloatArray
from coembed.core.errors import InputError
from coembed.data.ages import seconds_of
from coembed.data.orders import RowIds
from coembed.tables.columns import Layout
from coembed.tables.table import Table
from coembed.tables.times import DAY, time_column


@dataclass(frozen=True, eq=False)
class Period:
    """The rows from `start` until `end`, as a `test` and any `history`, and all earlier ones."""

    start: float | datetime
    end: float | datetime
    train: Table
    test: Table
    history: Table | None


@dataclass(frozen=True, eq=False)
class TimedRows:
    """A table's rows with their ids and times. `dated` times are Unix seconds."""

    ids: RowIds
    times: FloatArray
    dated: bool

    @classmethod
    def of(cls, table: Table, layout: Layout, skip_incomplete: bool, dated: bool) -> Self:
        ids = RowIds.read(table, layout, skip_incomplete, ())
        return cls(ids, time_column(ids.table, layout.positions["time"]), dated)

    def edges(self, count: int, length: Any) -> list[float]:
        """Return where each period begins, and where the last one ends. Refuse an empty one."""
        step, times, source = self._step(length), self.times, self.ids.table.source
        first, last = float(times.min()), float(times.max())
        # Periods of whole days begin at midnight, and others on a whole unit of time if they can.
        unit = DAY if self.dated and not step % DAY else min(step, 1.0)
        end = (math.floor(last / unit) + 1) * unit
        if end - count * step <= first:
            raise InputError(
                f"{source}: its times run from {self._moment(first)} to {self._moment(last)}, so "
                f"{count} periods of {length} leave nothing to fit on. Lower periods or length."
            )
        edges = [end - n * step for n in range(count, -1, -1)]
        sizes = np.histogram(times[self.ids.users.is_not_null().to_numpy()], edges)[0]
        for empty in np.flatnonzero(sizes == 0)[:1]:
            start, stop = map(self._moment, edges[empty : empty + 2])
            raise InputError(
                f"{source}: no user has a row from {start} until {stop}, so that period tests "
                "nothing. Change periods or length."
            )
        return edges

    def periods(self, edges: list[float], sequential: bool) -> Iterator[Period]:
        """For the next item, test on each user's last order, and make the rest a history.

        So too for sessions, of which the earlier rows would know nothing.
        """
        table, of_users = self.ids.table, self.ids.users.is_not_null().to_numpy()
        for start, end in pairwise(edges):
            within = of_users & (self.times >= start) & (self.times < end)
            tested = self._last_orders(within) if sequential or self._anonymous else within
            history = table.where(within & ~tested) if np.any(within & ~tested) else None
            parts = table.where(self.times < start), table.where(tested), history
            yield Period(self._moment(start), self._moment(end), *parts)

    @cached_property
    def _anonymous(self) -> bool:
        return self.ids.baskets is not None and self.ids.baskets.equals(self.ids.users)

    def _last_orders(self, within: BoolArray) -> BoolArray:
        """Mark each user's rows from the first of their last basket on, or else their last row."""
        ids, places = self.ids, np.flatnonzero(within)
        places = places[np.argsort(self.times[places], kind="stable")]
        rows, last = pl.DataFrame({"user": ids.users[places]}), pl.col("user").is_last_distinct()
        if ids.baskets is not None and not self._anonymous:
            rows, basket = rows.with_columns(basket=ids.baskets[places]), pl.col("basket")
            last |= (basket == basket.last()).fill_null(False).cum_max().over("user")
        tested = np.zeros_like(within)
        tested[places] = rows.select(last).to_series().to_numpy()
        return tested

    def _step(self, length: Any) -> float:
        source, seconds = self.ids.table.source, seconds_of(length)
        if self.dated and seconds is None:
            raise InputError(f"{source} has dates, so length needs a unit. Write '{length:g}d'.")
        if seconds is not None and not self.dated:
            raise InputError(
                f"{source}: its times are counts of an unknown unit. Give length as a number in "
                "that unit."
            )
        return float(seconds or length)

    def _moment(self, time: float) -> float | datetime:
        return datetime(1970, 1, 1) + timedelta(seconds=time) if self.dated else time
