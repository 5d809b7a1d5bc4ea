"""Setting up each baseline on a validation split of the training events."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self, TypeVar

import numpy as np

from coembed.core.arrays import BoolArray, FloatArray
from coembed.data.event_log import GUEST
from coembed.evaluation.baselines import (
    BuyAgain,
    CoOccurrence,
    Counting,
    Counts,
    Events,
    Trending,
    scorer_of,
)
from coembed.evaluation.ranking import HeldOut, by_query
from coembed.linalg.sparse import Pattern
from coembed.ranking.scorer import Scorer

Setting = TypeVar("Setting", Trending, BuyAgain, CoOccurrence)

_HIDDEN_SHARE = 0.15
_MAX_EVENTS = 1_000_000  # Of a larger log, a sample of the users chooses the settings.
_MAX_USERS = 2000
_MAX_SCORES = 1e8  # In one trial.
_FEWEST_USERS = 10  # Fewer would choose by chance.
_EXPONENTS = ((0.5, 0.5), (0.5, 0.25), (0.5, 0.0), (1.0, 0.5), (1.0, 0.25), (1.0, 0.0), (0.0, 0.0))


@dataclass(frozen=True, eq=False)
class Baselines:
    """Each baseline's settings, with what it counted in all the training events."""

    trending: Trending
    buy_again: BuyAgain
    co_occurrence: CoOccurrence
    best_sellers: FloatArray
    counts: Counts

    @classmethod
    def fit(cls, events: Events, k: int, exclude_seen: bool) -> Self:
        """Choose the settings by NDCG at `k`."""
        trending, buy_again, co_occurrence = _search(_sample(events), k, exclude_seen)
        counted = trending.scores(events), co_occurrence.counting.of(events)
        return cls(trending, buy_again, co_occurrence, *counted)

    def scorers(self, asked: Events, exclude_seen: bool) -> dict[str, tuple[Scorer, str]]:
        """Return a scorer of the `asked` users, and its set-up in words, for each that applies."""
        base = np.pad(self.best_sellers, (0, asked.log.n_items - self.best_sellers.size))
        found = {}
        if asked.timed:
            found["trending"] = scorer_of(base, asked.log.n_users), self.trending.in_words(asked)
        if not exclude_seen:
            found["buy_again"] = self.buy_again.scorer(asked, base), self.buy_again.in_words(asked)
        scorer = self.co_occurrence.scorer(self.counts, asked, base)
        return found | {"co_occurrence": (scorer, self.co_occurrence.in_words(asked))}


def _sample(events: Events) -> Events:
    log = events.log
    if len(log) <= _MAX_EVENTS:
        return events
    random, share = np.random.default_rng(0), _MAX_EVENTS / len(log)
    keep = (random.random(log.n_users + 1) < share)[log.users]
    if log.baskets is not None:
        guests = log.users == GUEST
        keep[guests] = (random.random(log.baskets.max() + 1) < share)[log.baskets[guests]]
    return events.where(keep)


def _hidden(events: Events, random: np.random.Generator) -> BoolArray:
    """Hide what the job asks for: some users' last events, the latest ones, or any."""
    log = events.log
    if events.sequential:
        hidden = np.zeros(len(log), np.bool_)
        users = random.permutation(np.flatnonzero(np.diff(log.starts) > 1))[:_MAX_USERS]
        hidden[log.starts[users + 1] - 1] = True
        if log.baskets is not None:  # The rest of an order would give its last item away.
            whole = np.isin(log.baskets, log.baskets[hidden])
            return whole if whole.mean() < 0.9 else hidden
        return hidden
    if events.timed and len(log):
        cut = np.quantile(log.times, 1 - _HIDDEN_SHARE, method="higher")
        return np.asarray(log.times >= cut if cut > log.times.min() else log.times > cut)
    return random.random(len(log)) < _HIDDEN_SHARE


def _split(events: Events, exclude_seen: bool) -> tuple[Events, Events, HeldOut]:
    """Return the events to count in, those of the users to judge by, and what these took next."""
    random, log = np.random.default_rng(0), events.log
    hidden = _hidden(events, random)
    rest, later = events.where(~hidden), hidden & (log.users != GUEST)
    taken = Pattern.of_cells(log.users[later], log.items[later], events.shape)
    seen = rest.by_user(math.inf).pattern
    taken = taken.without(seen) if exclude_seen else taken
    most = int(np.clip(_MAX_SCORES // log.n_items, _MAX_USERS // 10, _MAX_USERS))
    users = random.permutation(np.flatnonzero((taken.counts > 0) & (seen.counts > 0)))[:most]
    relevant, excluded = taken.take(users), seen.take(users if exclude_seen else 0 * users - 1)
    held_out = HeldOut(np.arange(users.size), relevant, excluded, relevant.counts)
    return rest, rest.of_users(users), held_out


def _search(events: Events, k: int, exclude_seen: bool) -> tuple[Trending, BuyAgain, CoOccurrence]:
    rest, asked, held_out = _split(events, exclude_seen)
    windows = events.durations(0.002, 0.5)
    if (n_users := held_out.who.size) < _FEWEST_USERS:
        usual = Trending(windows[len(windows) // 2]) if windows else Trending()
        return usual, BuyAgain(), CoOccurrence()

    counts, base = cache(lambda counting: counting.of(rest)), np.zeros(rest.log.n_items)

    @cache
    def score(each: Trending | BuyAgain | CoOccurrence) -> float:
        if isinstance(each, Trending):
            scorer = scorer_of(each.scores(rest), n_users)
        elif isinstance(each, BuyAgain):
            scorer = each.scorer(asked, base)
        else:
            scorer = each.scorer(counts(each.counting), asked, base)
        return float(by_query(scorer, held_out, k, "ndcg").mean())

    def best(settings: Iterable[Setting]) -> Setting:
        return max(own, key=score) if (own := list(settings))[1:] else own[0]

    trending = best(map(Trending, windows or [math.inf]))
    trending = best([trending, replace(trending, users=True)])
    base[:], half_lives = trending.scores(rest), events.half_lives()[::-1]
    buy_again = BuyAgain() if exclude_seen else best(map(BuyAgain, half_lives))
    groups = ["user", *["basket"] * (rest.log.baskets is not None), *["steps"] * rest.sequential]
    own = best(CoOccurrence(exponents=each) for each in _EXPONENTS)
    own = best(replace(own, half_life=each) for each in half_lives)
    own = best(replace(own, counting=Counting(each)) for each in groups)
    recent = [math.inf, *events.durations(0.03, 0.5)[::-2]]
    own = best(replace(own, counting=replace(own.counting, window=each)) for each in recent)
    return trending, buy_again, best([own, *(replace(own, exponents=e) for e in _EXPONENTS)])
