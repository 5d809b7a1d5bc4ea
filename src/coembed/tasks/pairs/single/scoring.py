"""One row of scores: for a user, a history or a cart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from coembed.core.arrays import Arrays, FloatArray, IntArray
from coembed.data.event_log import EventLog
from coembed.tasks.pairs.least_squares import History
from coembed.tasks.pairs.single.index import Index

if TYPE_CHECKING:
    from coembed.linalg.sparse import SparseMatrix
    from coembed.tasks.pairs.fitted import FittedPairs
    from coembed.tasks.pairs.terms.base import Past

BASKET = "basket"
_USER_SHARE = 0.6  # Of a user's own scores in those of a cart, each scaled to a largest of 1.
_TIE_BREAK = 1e-5  # Of popularity, likewise.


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
    """`whole` returns the whole model, for what the index cannot do. A user of -1 is a new one.

    `members` are the arrays of the model's file, if it is mapped.
    """

    index: Index
    whole: Callable[[], "FittedPairs"]
    members: Arrays | None = None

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
        inputs = self._inputs(user, items, columns[liked], marks[liked])
        return Query(self._embedded(user, columns, marks), inputs), columns

    def of_cart(self, items: IntArray) -> Query:
        """Return the query for what goes with some distinct items, in ascending order."""
        index, marks = self.index, np.ones(items.size)
        # The inputs of both terms are the marks, or a power of them.
        orders = index.weights.get(BASKET)
        if orders is not None and (orders.starts[items + 1] > orders.starts[items]).any():
            return Query(None, {BASKET: (items, marks)})
        weight = index.about["term_weights"].get("item_to_item")
        inputs = {"item_to_item": (items, marks * weight)} if weight else {}
        return Query(self._embedded(-1, items, marks), inputs)

    def _log(self, user: int, items: IntArray) -> EventLog | None:
        """Return the user's events of training and then those of `items`, if a term reads them."""
        if (clock := self.index.about["clock"]) is None:
            return None
        items = items.astype(np.int32)
        times = times_after(clock["latest"], clock["timed"], items.size)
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
        self, user: int, items: IntArray, columns: IntArray, marks: FloatArray
    ) -> dict[str, tuple[IntArray, FloatArray]]:
        """Return the terms' inputs for a user who has added `items`, and now likes `columns`."""
        if not (weights := self.index.about["term_weights"]):
            return {}
        from coembed.linalg.sparse import Pattern, SparseMatrix
        from coembed.tasks.pairs.terms.base import Past

        pattern = Pattern(np.array([0, columns.size]), columns, len(self.index.targets))
        past = Past(SparseMatrix(pattern, marks), self._log(user, items))
        if (readers := self._readers) is None:
            found, weights = self.whole().mix.inputs(past), dict.fromkeys(weights, 1.0)
        else:
            found = {name: read(past) for name, read in readers.items()}
        return {n: (each.pattern.columns, each.values * weights[n]) for n, each in found.items()}

    @cached_property
    def _readers(self) -> "dict[str, Callable[[Past], SparseMatrix]] | None":
        """What gives each term's inputs without the whole model, if all terms have that."""
        if self.members is None:
            return None
        from coembed.linalg.sparse import Pattern, SparseMatrix
        from coembed.tasks.pairs.terms import TERMS
        from coembed.tasks.pairs.terms.base import Past

        about, none = self.index.about, np.zeros(0, np.int32)
        pattern = Pattern(np.zeros(1, np.int64), none, len(self.index.targets))
        nobody, readers = Past(SparseMatrix(pattern, np.zeros(0))), {}
        for name, settings in about["term_settings"].items():
            read = (
                TERMS[name].inputs_from(self.members, settings, nobody) if name in TERMS else None
            )
            if read is None:
                return None
            readers[name] = read
        return readers

    def row(self, query: Query | None) -> FloatArray:
        """Return a new array of every item's score."""
        index = self.index
        if query is None:
            return index.arrays["popularity"].astype(index.targets.dtype)
        if query.vector is None:
            scores = self._with_terms(np.zeros(len(index.targets), index.targets.dtype), query)
            # Most items were never seen with the cart, and rules can reach down to those.
            scores += index.popular * (_TIE_BREAK * max(scores.max(), 0))
            return scores
        return self._with_terms(index.targets @ query.vector, query)

    def rows(self, queries: Sequence[Query]) -> list[FloatArray]:
        """Return each query's `row`, for one pass over the items' vectors."""
        if len(vectors := [each.vector for each in queries if each.vector is not None]) < 2:
            return [self.row(query) for query in queries]
        products = iter(np.array(vectors) @ self.index.targets.T)
        return [
            self.row(each) if each.vector is None else self._with_terms(next(products), each)
            for each in queries
        ]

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
