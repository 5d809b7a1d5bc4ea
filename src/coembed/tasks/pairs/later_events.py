"""Holding out what came last, so that a trial knows nothing of what it is judged by."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from coembed.core.arrays import BoolArray, IntArray
from coembed.data.event_log import GUEST, EventLog
from coembed.evaluation.ranking import HeldOut
from coembed.linalg.sparse import Pattern
from coembed.tasks.pairs.dataset import Dataset
from coembed.tasks.pairs.validation import MAX_QUERIES, Validation, share_to_hold_out


@dataclass(frozen=True, eq=False, kw_only=True)
class LaterEvents(Validation):
    """What some users took after `earlier`, whose pairs are `rest`.

    Where items are taken again, `held_out` asks about each user twice: among all items, and among
    the unseen ones. Otherwise the far more frequent repeats would choose all settings alone.
    """

    earlier: Dataset
    by_time: bool  # As `Past` has it.
    taken: HeldOut  # All that the users took, with nothing excluded.
    unseen: HeldOut

    @classmethod
    def of(
        cls, earlier: Dataset, cells: tuple[IntArray, IntArray], by_time: bool, seed: int
    ) -> Self:
        """Judge by those of the later (user, item) `cells` whose user and item were known."""
        pairs, repeats = earlier.pairs, earlier.source.rules.repeats
        users, items = (
            (count > 0) | (described is not None and described.present)
            for count, described in zip(pairs.counts, pairs.described, strict=True)
        )
        known = users[cells[0]] & items[cells[1]]
        later = Pattern.of_cells(cells[0][known], cells[1][known], pairs.marks.shape)
        drawn = np.random.default_rng(seed).permutation(np.flatnonzero(later.counts))
        who = np.sort(drawn[: MAX_QUERIES // (1 + repeats)])
        relevant, nothing = later.take(who), pairs.seen.take(np.full_like(who, -1))
        taken = HeldOut(who, relevant, nothing, relevant.counts)
        new = relevant.without(pairs.seen.take(who))
        new = new.take(rows := np.flatnonzero(new.counts))
        unseen = HeldOut(who[rows], new, pairs.seen.take(who[rows]), new.counts)
        held_out = _stacked(taken, unseen) if repeats else unseen
        return cls(pairs, held_out, earlier=earlier, by_time=by_time, taken=taken, unseen=unseen)


def _stacked(first: HeldOut, second: HeldOut) -> HeldOut:
    def below(top: Pattern, bottom: Pattern) -> Pattern:
        starts = np.append(top.starts, bottom.starts[1:] + top.size)
        return Pattern(starts, np.append(top.columns, bottom.columns), top.n_columns)

    relevant = below(first.relevant, second.relevant)
    who, excluded = np.append(first.who, second.who), below(first.excluded, second.excluded)
    return HeldOut(who, relevant, excluded, relevant.counts)


def window_start(data: Dataset) -> float | None:
    """Return the time from which events are held out. Those of one time stay together."""
    times = _log(data).times[: _log(data).starts[-1]]
    if not (later := times > times.min()).any():
        return None
    start = np.quantile(times, 1 - share_to_hold_out(data.pairs), method="higher")
    return float(max(start, times[later].min()))


def latest_events(data: Dataset, start: float, seed: int) -> LaterEvents:
    """Hide every row from the time `start` on."""
    log = _log(data)
    later = (log.times >= start) & (log.users != GUEST)
    return LaterEvents.of(data.before(start), (log.users[later], log.items[later]), True, seed)


def last_events(data: Dataset, seed: int) -> LaterEvents:
    """Hide the last event of some users, or unless the job is the next item, their last basket."""
    log = _log(data)
    last = log.last(1) if data.source.rules.sequential else _last_baskets(log)
    chosen = np.zeros(log.n_users + 1, np.bool_)
    drawn = np.random.default_rng(seed).permutation(np.unique(log.users[last]))
    chosen[drawn[:MAX_QUERIES]] = True
    last &= chosen[log.users]
    return LaterEvents.of(data.without(last), (log.users[last], log.items[last]), False, seed)


def _last_baskets(log: EventLog) -> BoolArray:
    """Mark each user's events from the start of the last basket on, unless that is all of them."""
    last = log.last(1)
    if log.baskets is None:
        return last
    firsts = np.full(int(log.baskets.max()) + 1, len(log))
    np.minimum.at(firsts, log.baskets, places := np.arange(len(log)))
    begins = np.full(log.n_users + 1, len(log))
    begins[log.users[last]] = firsts[log.baskets[last]]
    begins[:-1][begins[:-1] == log.starts[:-1]] = len(log)
    return np.asarray(places >= begins[log.users])


def _log(data: Dataset) -> EventLog:
    if data.log is None:
        raise ValueError("The data has no log.")
    return data.log
