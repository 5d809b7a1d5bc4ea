"""The baselines of a fitted recommender, which know what it knew and no more."""

from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.data.ages import are_dated
from coembed.data.event_log import EventLog
from coembed.evaluation.baseline_search import Baselines
from coembed.evaluation.baselines import Events
from coembed.linalg.sparse import SparseMatrix
from coembed.tasks.pairs.dataset import Dataset
from coembed.tasks.pairs.history import Request


@dataclass(frozen=True, eq=False)
class Training:
    """The events that the baselines count in, and their set-ups so far."""

    events: Events
    _fitted: dict[tuple[int, bool], Baselines] = field(default_factory=dict)

    def baselines(self, k: int, exclude_seen: bool) -> Baselines:
        if (k, exclude_seen) not in self._fitted:
            self._fitted[k, exclude_seen] = Baselines.fit(self.events, k, exclude_seen)
        return self._fitted[k, exclude_seen]

    def of_users(self, request: Request, rows: IntArray) -> Events:
        """Return what the users at these `rows` of the request's view did, with any history."""
        events, past = self.events, request.past
        if past is not None and past.log is not None:
            events = replace(events, log=past.log, weights=np.ones(len(past.log)))
        elif past is not None:
            events = replace(_of_pairs(past.likes, None), timed=events.timed)
        own = events.of_users(np.where(rows < events.log.n_users, rows, -1))
        log = replace(own.log, n_items=len(request.view.targets), dated=self.events.log.dated)
        return replace(own, log=log)


# A model is often evaluated many times, as when rules are tried.
_trainings: WeakKeyDictionary[Dataset, Training] = WeakKeyDictionary()


def training_of(data: Dataset) -> Training:
    """Return the events of a model that has this `data`."""
    if data not in _trainings:
        _trainings[data] = Training(_events(data))
    return _trainings[data]


def inform_baselines(data: Dataset, timed: Dataset) -> None:
    """Give the baselines the times that a model ignored. `timed` has the rows of `data`."""
    assert timed.log is not None
    numbers = data.queries.find(timed.queries.ids), data.targets.find(timed.targets.ids)
    log = timed.log.renumbered(*numbers, (len(data.queries), len(data.targets)))
    _trainings[data] = Training(Events(log, np.ones(len(log)), True, data.source.rules.sequential))


def _events(data: Dataset) -> Events:
    times, log = (data.ledger or {}).get("time"), data.log
    if log is not None:
        return Events(log, np.ones(len(log)), times is not None, data.source.rules.sequential)
    marks = data.pairs.marks.data
    return _of_pairs(data.pairs.likes, None if times is None else times[marks[marks != 0] > 0])


def _of_pairs(likes: SparseMatrix, times: FloatArray | None) -> Events:
    """Take each pair for one event, of the pair's weight."""
    users, items, weights = likes.pattern.rows, likes.pattern.columns, likes.values
    if times is None:
        return Events(
            EventLog(users, items, np.zeros(users.size), None, *likes.shape), weights, False
        )
    order = np.lexsort((times, users))
    log = EventLog(users, items[order], times[order], None, *likes.shape, are_dated(times))
    return Events(log, weights[order], True)
