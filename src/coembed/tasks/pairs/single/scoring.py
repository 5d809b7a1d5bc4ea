"""One row of scores: for a user, a history or a cart."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.data.event_log import EventLog
from coembed.tasks.pairs.least_squares import History
from coembed.tasks.pairs.single.index import Index

if TYPE_CHECKING:
    from coembed.tasks.pairs.fitted import FittedPairs

BASKET = "basket"
_USER_SHARE = 0.3  # Of a user's own scores in those of a cart, each scaled to a largest of 1.


def times_after(latest: float, timed: bool, n_events: int) -> FloatArray:
    """Return the times of a list of events: the `latest` of training, or the next positions."""
    return latest + np.arange(1.0, n_events + 1) * (not timed)


@dataclass(frozen=True, eq=False)
class Query:
    """A vector, and for each term some sources with their inputs."""

    vector: FloatArray | None
    inputs: dict[str, tuple[IntArray, FloatArray]]


@dataclass(frozen=True, eq=False)
class Scoring:
    """`whole` returns the whole model, for what the index cannot do. A user of -1 is a new one."""

    index: Index
    whole: Callable[[], "FittedPairs"]

    def of_user(self, user: int) -> Query | None:
        """Return a user's query as it was trained, or None if popularity must stand in."""
        index = self.index
        if user < 0 or not index.arrays["embedded"][user]:
            return None
        return Query(index.vector(user), {n: each.row(user) for n, each in index.inputs.items()})

    def of_history(self, user: int, items: IntArray) -> tuple[Query | None, IntArray]:
        """Add `items` to what the user has. Return the query, and all that the user has now."""
        columns = np.array(sorted(set(items.tolist())), np.int32)
        marks: FloatArray = np.ones(columns.size)
        if user >= 0:
            old, earlier = self.index.marks.row(user)
            columns, first = np.unique(np.append(columns, old), return_index=True)
            marks = np.append(marks, earlier)[first]
        liked = marks > 0
        if not (liked.any() and (self.index.inputs or self.index.similarity.points.shape[1])):
            return self.of_user(user), columns
        inputs = self._inputs(
            self.index.inputs, columns[liked], marks[liked], self._log(user, items)
        )
        return Query(self._embedded(user, columns, marks), inputs), columns

    def of_cart(self, items: IntArray) -> Query:
        """Return the query for what goes with some distinct items, in ascending order."""
        index, marks = self.index, np.ones(items.size)
        # The inputs of both terms are the marks, or a power of them.
        if BASKET in index.weights:
            return Query(None, {BASKET: (items, marks)})
        weight = index.about["term_weights"].get("item_to_item")
        inputs = {"item_to_item": (items, marks * weight)} if weight else {}
        return Query(self._embedded(-1, items, marks), inputs)

    def _log(self, user: int, items: IntArray) -> EventLog | None:
        """Return the user's events of training and then those of `items`, if a term reads them."""
        if (clock := self.index.about["clock"]) is None:
            return None
        items, times = (
            items.astype(np.int32),
            times_after(clock["latest"], clock["timed"], items.size),
        )
        if user >= 0:
            old, earlier = self.index.events.row(user)
            items, times = np.concatenate([old, items]), np.concatenate([earlier, times])
        shape = 1, len(self.index.targets)
        return EventLog(np.zeros(items.size, np.int32), items, times, None, *shape, clock["dated"])

    def _embedded(self, user: int, columns: IntArray, marks: FloatArray) -> FloatArray:
        index, precision = self.index, self.index.targets.dtype
        if not index.similarity.points.shape[1]:
            return np.zeros(index.targets.shape[1], precision)
        if index.fold_in is None or (user >= 0 and index.about["has_priors"]):
            from coembed.tasks.pairs.history import vector_of

            return vector_of(self.whole(), user, columns, marks).astype(precision)
        vectors = index.arrays["plain_vectors"][columns]
        history = History(columns, marks, vectors, np.zeros(vectors.shape[1]))
        return index.fold_in.point(history).astype(precision)

    def _inputs(
        self,
        names: Iterable[str],
        columns: IntArray,
        marks: FloatArray,
        log: EventLog | None = None,
    ) -> dict[str, tuple[IntArray, FloatArray]]:
        if not names:
            return {}
        from coembed.linalg.sparse import Pattern, SparseMatrix
        from coembed.tasks.pairs.terms.base import Past

        pattern = Pattern(np.array([0, columns.size]), columns, len(self.index.targets))
        scores = self.whole().term_scores(Past(SparseMatrix(pattern, marks), log))
        parts = scores.parts if scores else {}
        return {n: (parts[n].inputs.pattern.columns, parts[n].inputs.values) for n in names}

    def row(self, query: Query | None) -> FloatArray:
        """Return a new array of every item's score."""
        index = self.index
        if query is None:
            return index.arrays["popularity"].astype(index.targets.dtype)
        if query.vector is None:
            return self._with_terms(np.zeros(len(index.targets), index.targets.dtype), query)
        return self._with_terms(index.targets @ query.vector, query)

    def rows(self, queries: Sequence[Query]) -> list[FloatArray]:
        """Return each query's `row`, for one pass over the items' vectors."""
        if len(queries) < 2 or queries[0].vector is None:
            return [self.row(query) for query in queries]
        tile = np.array([query.vector for query in queries]) @ self.index.targets.T
        return list(map(self._with_terms, tile, queries))

    def _with_terms(self, scores: FloatArray, query: Query) -> FloatArray:
        for name, (sources, inputs) in query.inputs.items():
            self.index.weights[name].add_product(sources, inputs, scores)
        return scores

    def personal(self, scores: FloatArray, cart: IntArray, user: Query) -> FloatArray:
        """Add a share of a user's own scores to those of a `cart`, which have another unit."""
        own, others = self.row(user), np.ones(scores.size, np.bool_)
        others[cart] = False
        if not others.any():
            return scores
        high, own_high = (float(each[others].max() - each.mean()) for each in (scores, own))
        scores += own * (_USER_SHARE * max(high, 0) / own_high if own_high > 0 else 0.0)
        return scores
