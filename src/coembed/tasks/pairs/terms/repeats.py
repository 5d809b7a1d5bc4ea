"""The repeat term: the chance that a user who comes back takes an item again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from coembed.core.arrays import SINGLE, Arrays, BoolArray, FloatArray, IntArray
from coembed.core.certificate import Certificate
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.ranking.term_scores import SparseProduct
from coembed.tasks.pairs.terms.base import Past, ScoreTerm, TermSettings, checked_array
from coembed.tasks.pairs.terms.clock import clock_settings, faded_counts, moments

if TYPE_CHECKING:
    from coembed.solvers.options import Options
    from coembed.solvers.small_regression import SmallRegression
    from coembed.tasks.pairs.dataset import Dataset

_HALF_LIVES = (1.0, 4.0, np.inf)  # In windows, like all ages here.
_MOMENT = 1 / 30  # Ages far below it are not told apart.
_TREND_HALF_LIFE = 1 / 4
_PRIOR_INTERVALS, _PRIOR_EVENTS = 3.0, 10.0  # An item with far fewer is like the average one.
_N_WINDOWS = 3
_N_FEATURES, _N_HABITS = 14, 4
_MAX_EVENTS = 400_000  # Of the users whose pairs are regressed, in each window.
_EVENTS_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class _Events:
    """Some users' events, sorted by user and then by time."""

    users: IntArray
    items: IntArray
    ages: FloatArray

    def taken(self, places: BoolArray | slice, later: float = 0.0) -> "_Events":
        """Return some events, with their ages as they were `later` windows ago."""
        return _Events(self.users[places], self.items[places], self.ages[places] - later)

    @cached_property
    def by_pair(self) -> tuple[IntArray, BoolArray]:
        """The order by user, item and time, and which events in it are the first of their pair."""
        keys = self.users.astype(np.int64) << 32 | self.items
        order = np.argsort(keys, kind="stable")
        return order, np.diff(keys[order], prepend=-1) != 0

    def habits(self, n_items: int) -> FloatArray:
        """Return the logarithms of each item's interval, rate of repeats, and past and late share.

        The interval is the geometric mean of the times between one user's events of the item.
        """
        order, opens = self.by_pair
        gaps = -np.diff(self.ages[order], prepend=0.0)
        again = ~opens & (gaps > 0)
        items, logs = self.items[order[again]], np.log(gaps[again] + _MOMENT)
        repeated = np.bincount(items, minlength=n_items)
        usual = _PRIOR_INTERVALS * logs.sum() / max(logs.size, 1)
        intervals = (np.bincount(items, logs, n_items) + usual) / (repeated + _PRIOR_INTERVALS)
        ever, lately = (
            faded_counts(self.items, self.ages, each, n_items)
            for each in (np.inf, _TREND_HALF_LIFE)
        )
        rates = (repeated + _PRIOR_EVENTS * (logs.size + 1) / ever.sum()) / (ever + _PRIOR_EVENTS)
        # The mean is over events, so that items which come later change nothing.
        shares = [(each + 1) / ((each + 1) @ ever / ever.sum()) + 0.01 for each in (ever, lately)]
        return np.column_stack([intervals, *map(np.log, (rates, *shares))])

    def features(self, habits: FloatArray) -> tuple[IntArray, IntArray, FloatArray]:
        """Return the user, the item and the features of each pair, in the order of a matrix."""
        order, opens = self.by_pair
        pairs, ages = np.cumsum(opens) - 1, self.ages[order]
        users, items = self.users[order[opens]], self.items[order[opens]]
        out = np.ones((_N_FEATURES, users.size))
        out[1:4] = np.log1p([faded_counts(pairs, ages, each, users.size) for each in _HALF_LIVES])
        out[4] = np.log(ages[np.roll(opens, -1)] + _MOMENT)
        own = habits[items]
        overdue = out[4] - own[:, 0]
        out[5], out[6], out[7:10] = np.exp(-(overdue**2) / 2), np.maximum(-overdue, 0), own[:, 1:].T
        # The user's events, items and visits say how much of the next order one item can be.
        visits = (np.diff(self.ages, prepend=np.inf) != 0) | (np.diff(self.users, prepend=-1) != 0)
        counts = np.bincount(self.users), np.bincount(users), np.bincount(self.users, visits)
        out[10:13] = np.log([each[users] for each in counts])
        last = np.searchsorted(self.users, users, "right") - 1
        out[13] = out[4] == np.log(self.ages[last] + _MOMENT)
        return users, items, out.T


@dataclass(frozen=True, eq=False)
class Repeats(ScoreTerm):
    """A logistic regression over the pairs that were seen before a window, of users active in it.

    The features say how often and how lately the user took the item, whether its usual interval has
    passed, how the item sells, and how the user shops. The score is the fitted chance.
    """

    coefficients: FloatArray
    habits: FloatArray  # (items, 4), as `_Events.habits` gives them.
    end: float  # The last moment of training.
    settings: TermSettings

    reason = "taken before"
    of_events = needs_log = True
    unsearched_weight = 10.0

    @classmethod
    def suits(cls, data: "Dataset", loss: str, wanted: bool) -> bool:
        return bool(data.source.rules.repeats)

    @classmethod
    def first_settings(cls, past: Past, weight_exponent: float) -> dict[str, float]:
        return clock_settings(past.events, past.by_time)

    @classmethod
    def fit(cls, past: Past, settings: TermSettings, options: "Options") -> Self:
        return cls._of(_problem(past, settings).solve(), past, settings)

    @classmethod
    def _of(cls, coefficients: FloatArray, past: Past, settings: TermSettings) -> Self:
        events, end = _training_events(past, settings)
        return cls(coefficients, events.habits(past.likes.shape[1]), end, settings)

    def certify(self, past: Past, tol: float) -> Certificate:
        return _problem(past, self.settings).certify(self.coefficients).judged(tol, "budget")

    def derived(self, past: Past) -> Arrays:
        return self._of(self.coefficients, past, self.settings).to_arrays()

    @cached_property
    def _identity(self) -> SparseMatrix:
        size = len(self.habits)
        return SparseMatrix(Pattern.of_diagonal(size), np.ones(size, SINGLE))

    def product(self, past: Past) -> SparseProduct:
        log, n_items = past.events, len(self.habits)
        when, starts = moments(log, self.settings), log.starts
        cuts = np.searchsorted(starts, np.arange(_EVENTS_AT_ONCE, starts[-1], _EVENTS_AT_ONCE))
        edges, parts = [0, *starts[cuts], starts[-1]], []
        for own in map(slice, edges, edges[1:]):
            users, items = log.users[own], log.items[own]
            now = np.maximum(when[starts[1:][users] - 1], self.end)
            events = _Events(users, items, (now - when[own]) / self.settings["window"])
            users, items, features = events.taken(items < n_items).features(self.habits)
            parts.append((users, items, np.exp(-np.logaddexp(0, -features @ self.coefficients))))
        users, items, chances = map(np.concatenate, zip(*parts, strict=True))
        rows = np.searchsorted(users, np.arange(log.n_users + 1)).astype(np.int64)
        return SparseProduct(SparseMatrix(Pattern(rows, items, n_items), chances), self._identity)

    @classmethod
    def inputs_from(
        cls, arrays: Arrays, settings: TermSettings, nobody: Past
    ) -> Callable[[Past], SparseMatrix]:
        term = cls.from_arrays(arrays, settings, nobody)
        return lambda past: term.product(past).inputs

    def to_arrays(self) -> Arrays:
        return {
            "repeat_coefficients": self.coefficients,
            "repeat_habits": self.habits,
            "repeat_end": np.array([self.end]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: TermSettings, past: Past) -> Self:
        if not (settings["window"] > 0 and settings["by_steps"] in (0, 1)):
            raise ValueError("The repeat term is not of the kind that is fitted.")
        return cls(
            checked_array(arrays, "repeat_coefficients", (_N_FEATURES,)),
            checked_array(arrays, "repeat_habits", (past.likes.shape[1], _N_HABITS)),
            float(checked_array(arrays, "repeat_end", (1,))[0]),
            settings,
        )


def _training_events(past: Past, settings: TermSettings) -> tuple[_Events, float]:
    """Return all but guests' events, and the last moment."""
    log, own = past.events, slice(past.events.starts[-1])
    when = moments(log, settings)
    ages = (when.max() - when[own]) / settings["window"]
    return _Events(log.users[own], log.items[own], ages), float(when.max())


def _problem(past: Past, settings: TermSettings) -> "SmallRegression":
    from coembed.solvers.small_regression import SmallRegression

    (events, _), (n_users, n_items) = _training_events(past, settings), past.likes.shape
    inputs: list[FloatArray] = [np.zeros((0, _N_FEATURES))]
    outputs: list[FloatArray] = [np.zeros(0)]
    for window in range(1, _N_WINDOWS + 1):
        before = events.taken(events.ages >= window, window)
        inside = events.taken((events.ages < window) & (events.ages >= window - 1))
        sizes = np.bincount(before.users, minlength=n_users)
        active = np.flatnonzero(sizes * np.bincount(inside.users, minlength=n_users))
        if not active.size:
            continue
        chosen = np.zeros(n_users, np.bool_)
        chosen[active[:: 1 + sizes[active].sum() // _MAX_EVENTS]] = True
        users, items, features = before.taken(chosen[before.users]).features(before.habits(n_items))
        inside = inside.taken(chosen[inside.users])
        taken = Pattern.of_cells(inside.users, inside.items, (n_users, n_items))
        inputs.append(features)
        outputs.append(taken.contains(users, items) * 1.0)
    return SmallRegression(np.vstack(inputs), np.concatenate(outputs), "logistic")
