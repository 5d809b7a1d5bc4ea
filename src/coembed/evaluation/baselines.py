"""The simple recommenders that a model must beat: trending, buy-again and item co-occurrence.

Each counts in one set of events, and scores the users of another, which may hold later histories.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from coembed.core.arrays import SINGLE, BoolArray, FloatArray, IntArray, sparse_rows
from coembed.data.ages import decay
from coembed.data.event_log import GUEST, EventLog
from coembed.linalg.sparse import SparseMatrix
from coembed.ranking.scorer import Scorer
from coembed.ranking.term_scores import SparseProduct, TermScores
from coembed.solvers.sparse_regression import SparseRegression
from coembed.tables.times import DAY

_HOUR = 3600.0
_DURATIONS = [_HOUR * n for n in (1, 3, 6, 12)]
_DURATIONS += [DAY * n for n in (1, 3, 7, 14, 28, 56, 112, 365, 730, 1825)]
_NEIGHBOURS = 200
_NEAR_STEPS = 5
_MAX_WEIGHTS = 1 << 24
_MAX_PAIRINGS = 1e9  # Of two items of one user. The longest histories are left out to keep to it.
_LAST_RESORT = 1e-20  # Below any co-occurrence score.


@dataclass(frozen=True, eq=False)
class Events:
    """A log with a weight for each event.

    If it is not `timed`, its times give at most each user's own order. If it is `sequential`, the
    job is the next item, and ages are counted in steps.
    """

    log: EventLog
    weights: FloatArray
    timed: bool
    sequential: bool = False

    def where(self, keep: BoolArray) -> Self:
        return replace(self, log=self.log.where(keep), weights=self.weights[keep])

    def of_users(self, rows: IntArray) -> Self:
        """Return the events of these users, numbered in this order; -1 has none."""
        log = self.log
        counts = np.where(rows >= 0, log.starts[rows + 1] - log.starts[rows], 0)
        users = np.repeat(np.arange(rows.size, dtype=np.int32), counts)
        places = np.arange(users.size) + (log.starts[rows] - np.cumsum(counts) + counts)[users]
        columns = users, log.items[places], log.times[places]
        taken = EventLog(*columns, None, rows.size, log.n_items, log.dated)
        return replace(self, log=taken, weights=self.weights[places])

    def by_user(self, half_life: float) -> SparseMatrix:
        """Return each user's total for each item. Ages count from the user's latest event."""
        log, n = self.log, int(self.log.starts[-1])
        users, values = log.users[:n], self.weights[:n]
        if half_life < math.inf:
            clock = np.arange(n, dtype=np.float64) if self.sequential else log.times[:n]
            ages = clock[log.starts[users + 1] - 1] - clock
            values = values * decay(np.minimum(ages, 40 * half_life), half_life)
        return SparseMatrix.of(sparse_rows(users, log.items[:n], values, self.shape))

    @property
    def shape(self) -> tuple[int, int]:
        return self.log.n_users, self.log.n_items

    @cached_property
    def sales(self) -> IntArray:
        """The number of events of each item."""
        return np.bincount(self.log.items, minlength=self.log.n_items)

    def durations(self, least: float, most: float) -> list[float]:
        """Return round lengths of time between these shares of the log's span."""
        span = float(np.ptp(self.log.times)) if self.timed and len(self.log) else 0.0
        every = _DURATIONS if self.log.dated else [float(f"{span / 2**n:.2g}") for n in range(9)]
        return sorted(each for each in every if span and least * span <= each <= most * span)

    def half_lives(self) -> list[float]:
        """Return those worth trying for a user's own events."""
        return [*([1.0, 3.0, 10.0] if self.sequential else self.durations(0.03, 1.2)), math.inf]

    def in_words(self, length: float, steps: bool = False) -> str:
        if not (steps or self.log.dated):
            return f"{length:g} units of time"
        unit, name = (1.0, "step") if steps else (DAY, "day") if length >= DAY else (_HOUR, "hour")
        return f"{length / unit:,g} {name}{'s' * (length != unit)}"

    def fading(self, half_life: float) -> str:
        """Say how a user's own events are weighed."""
        if half_life == math.inf:
            return ""
        return f", with a half-life of {self.in_words(half_life, self.sequential)}"


def scorer_of(base: FloatArray, n_users: int, own: SparseProduct | None = None) -> Scorer:
    """Return a scorer that gives every user the items' `base` scores, plus any of their `own`."""
    terms = None if own is None else TermScores({"own": own})
    return Scorer(np.ones((n_users, 1), SINGLE), base.astype(SINGLE)[:, None], base, terms)


@dataclass(frozen=True)
class Trending:
    """The best sellers of the latest `window`, by their events or by their distinct `users`."""

    window: float = math.inf
    users: bool = False

    def scores(self, events: Events) -> FloatArray:
        """Return a score below 1 for each item. Ties go to what sold most in all."""
        log, sales = events.log, events.sales
        recent = log.times > log.times.max(initial=-np.inf) - self.window
        items = log.items[recent]
        if self.users:
            owners = log.users[recent].astype(np.int64)
            items = np.unique((owners * log.n_items + items)[owners != GUEST]) % log.n_items
        counts = np.bincount(items, minlength=log.n_items) + sales / (sales.max(initial=0) + 1)
        scores: FloatArray = counts / (counts.max(initial=0) + 1)
        return scores

    def in_words(self, events: Events) -> str:
        when = "all" if self.window == math.inf else f"the last {events.in_words(self.window)}"
        return f"the items with most {'users' if self.users else 'events'} in {when}"


@dataclass(frozen=True)
class BuyAgain:
    """Each user's own items, the most often taken first."""

    half_life: float = math.inf

    def scorer(self, asked: Events, fallback: FloatArray) -> Scorer:
        """`fallback` breaks ties, and fills short lists."""
        own = asked.by_user(self.half_life)
        pattern, n_items = own.pattern, asked.log.n_items
        # Places in a user's order stand for the totals, which may be too close for float32.
        order = np.lexsort((fallback[pattern.columns], own.values, pattern.rows))
        places = np.empty(order.size)
        places[order] = np.arange(1, order.size + 1) - pattern.starts[pattern.rows]
        identity = SparseMatrix(pattern.of_diagonal(n_items), np.ones(n_items))
        return scorer_of(fallback, own.shape[0], SparseProduct(own.with_values(places), identity))

    def in_words(self, events: Events) -> str:
        return f"each user's own items, by how often they were taken{events.fading(self.half_life)}"


@dataclass(frozen=True)
class Counting:
    """Which items go together: those of one user, of one basket, or a few steps apart.

    Only the events of the latest `window` count.
    """

    within: str = "user"
    window: float = math.inf

    def of(self, events: Events) -> "Counts":
        log = events.log
        if self.window < math.inf:
            log = log.where(log.times > log.times.max() - self.window)
        if self.within == "steps":
            given, offered = _steps(log)
        else:
            groups = log.baskets if self.within == "basket" else log.users
            assert groups is not None
            known, shape = groups != GUEST, (int(groups.max(initial=0)) + 1, log.n_items)
            marks = sparse_rows(groups[known], log.items[known], np.ones(known.sum(), bool), shape)
            given = offered = SparseMatrix.of(marks)
        room = max(min(_NEIGHBOURS, _MAX_WEIGHTS // log.n_items), 1)
        lengths = offered.pattern.counts
        shortest = np.sort(lengths)
        affordable = shortest[np.cumsum(shortest**2.0) <= _MAX_PAIRINGS].max(initial=1)
        together = SparseRegression(offered, given)._closest(room, lengths <= affordable, False)
        return Counts(together, given.pattern.column_counts, offered.pattern.column_counts)


def _steps(log: EventLog) -> tuple[SparseMatrix, SparseMatrix]:
    """Return a row for each event: the items just before it, the nearest weighing most; its own."""
    shape, owners = (len(log), log.n_items), log.users.astype(np.int64)
    if log.baskets is not None:
        owners = np.where(owners == GUEST, -1 - log.baskets, owners)
    later = [np.flatnonzero(owners[n:] == owners[:-n]) + n for n in range(1, _NEAR_STEPS + 1)]
    rows, back = np.concatenate(later), np.repeat(np.arange(len(later)) + 1, [*map(len, later)])
    before = sparse_rows(rows, log.items[rows - back], 1 / back, shape)
    own = sparse_rows(np.arange(len(log)), log.items, np.ones(len(log)), shape)
    return SparseMatrix.of(before), SparseMatrix.of(own)


@dataclass(frozen=True, eq=False)
class Counts:
    """How often each item (a row) goes with its nearest others, and how often each occurs."""

    together: SparseMatrix
    of_rows: IntArray
    of_columns: IntArray


@dataclass(frozen=True)
class CoOccurrence:
    """The sum over a user's items i of ``together[i, j] / (n_i ** a * n_j ** b)``.

    The `exponents` (a, b) give plain counts at (0, 0), conditional probabilities at (1, 0), and
    cosines at (0.5, 0.5).
    """

    counting: Counting = Counting()
    exponents: tuple[float, float] = (0.5, 0.5)
    half_life: float = math.inf

    def scorer(self, counts: Counts, asked: Events, fallback: FloatArray) -> Scorer:
        """`fallback` fills short lists."""
        n_items, (a, b) = asked.log.n_items, self.exponents
        own, together = asked.by_user(self.half_life), counts.together
        by_row = np.pad(np.maximum(counts.of_rows, 1) ** -a, (0, n_items - counts.of_rows.size))
        by_column = (np.maximum(counts.of_columns, 1) ** -b).astype(SINGLE)
        # The root keeps an item that was taken often from drowning the user's others.
        values = own.values ** (1.0 if asked.sequential else 0.5) * by_row[own.pattern.columns]
        weights = together.with_values(together.values * by_column[together.pattern.columns])
        product = SparseProduct(own.with_values(values), weights.padded((n_items, n_items)))
        return scorer_of(fallback * _LAST_RESORT, own.shape[0], product)

    def in_words(self, events: Events) -> str:
        counting, (a, b) = self.counting, self.exponents
        where = {"user": "by the same users", "basket": "in the same baskets", "steps": "next"}
        when = f" in the last {events.in_words(w)}" if (w := counting.window) < math.inf else ""
        return (
            f"what was taken {where[counting.within]}{when}, given each user's items"
            f"{events.fading(self.half_life)}; exponents {a:g} and {b:g}"
        )
