"""The sequence term: each event's item, regressed on the items around it."""

from typing import TYPE_CHECKING

import numpy as np

from coembed.core.arrays import SINGLE, FloatArray, IntArray
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.tasks.pairs.terms.base import Past, TermSettings
from coembed.tasks.pairs.terms.clock import steps_back
from coembed.tasks.pairs.terms.regression import RegressionTerm

if TYPE_CHECKING:
    from coembed.solvers.sparse_regression import SparseRegression
    from coembed.tasks.pairs.dataset import Dataset

_FIRST = {
    "neighbours": 100.0,
    "context": 20.0,
    "recency_exponent": 1.0,
    "reverse": 0.25,
    "ridge": 60.0,
    "source_exponent": 0.6,
    "popularity_exponent": 0.0,
    "second_hop": 0.5,
}
_MAX_INPUTS = 1 << 24  # Of all rows. Beyond it, only each user's latest events have a row.
_STRONGEST, _REACHED = 25, 100  # For each item: the weights that a hop follows, and where two end.
_MAX_HOP_WEIGHTS = 1 << 24
_ITEMS_AT_ONCE = 1 << 13


class Sequence(RegressionTerm):
    """A row for each event, whose output is its item.

    The item k steps before it is an input of ``k ** -recency_exponent``, up to `context` steps. The
    one k steps after it is an input of `reverse` times that, since what follows an item is often
    what precedes it too. A user is scored as a row for the event to come.

    Two hops along the strongest weights reach items that were never seen near each other. They are
    added to the scores with `second_hop` times the norm of the weights.
    """

    saved_as = "sequence"
    of_events = needs_log = True
    unsearched_weight = 30.0
    axes = ("popularity_exponent", "second_hop", "ridge", "recency_exponent", "reverse")
    ranges = {  # noqa: RUF012
        "popularity_exponent": (0.15, -0.9, 0.45),
        "second_hop": (0.5, 0.0, 2.0),
        "recency_exponent": (0.5, 0.0, 3.0),
        "reverse": (0.25, 0.0, 1.0),
    }
    of_data = frozenset({"neighbours", "context", "recency_exponent", "reverse"})
    of_scores = frozenset({"popularity_exponent", "second_hop"})

    @classmethod
    def suits(cls, data: "Dataset", loss: str, wanted: bool) -> bool:
        return bool(data.source.rules.sequential)

    @classmethod
    def first_settings(cls, past: Past, weight_exponent: float) -> dict[str, float]:
        return dict(_FIRST)

    @classmethod
    def problem(cls, past: Past, settings: TermSettings) -> "SparseRegression":
        from coembed.solvers.sparse_regression import SparseRegression

        log, n_items, context = past.events, past.likes.shape[1], int(settings["context"])
        back = steps_back(log)
        earlier, later = np.diff(log.starts)[log.users[: back.size]] - back, back - 1
        later *= settings["reverse"] > 0
        sizes = np.minimum(earlier, context) + np.minimum(later, context)
        events = np.flatnonzero(sizes)
        if sizes.sum() > _MAX_INPUTS:
            events = events[np.argsort(back[events], kind="stable")]
            events = np.sort(events[np.cumsum(sizes[events]) <= _MAX_INPUTS])
        rows, sources, values = [], [], []
        for room, sign, share in (
            (earlier[events], -1, 1),
            (later[events], 1, settings["reverse"]),
        ):
            for steps in range(1, min(context, int(room.max(initial=1))) + 1):
                rows.append(own := np.flatnonzero(room >= steps).astype(np.int32))
                sources.append(log.items[events[own] + sign * steps])
                values.append(np.full(own.size, share * steps ** -settings["recency_exponent"]))
        cells = np.concatenate(rows), np.concatenate(sources), np.concatenate(values)
        inputs = _summed(*cells, (events.size, n_items))
        outputs = Pattern(np.arange(events.size + 1, dtype=np.int64), log.items[events], n_items)
        return SparseRegression(inputs, SparseMatrix(outputs, np.ones(events.size)))

    @classmethod
    def inputs(cls, past: Past, settings: TermSettings) -> SparseMatrix:
        log, back = past.events, steps_back(past.events)
        own = np.flatnonzero(back <= settings["context"])
        values = back[own] ** -float(settings["recency_exponent"])
        return _summed(log.users[own], log.items[own], values, past.likes.shape)

    @classmethod
    def effective(cls, weights: SparseMatrix, past: Past, settings: TermSettings) -> SparseMatrix:
        if settings["second_hop"] and (hops := _two_hops(weights)).values.size:
            share = SINGLE.type(settings["second_hop"] * weights.frobenius / hops.frobenius)
            both = weights.to_scipy() + share * hops.to_scipy()
            weights = SparseMatrix(Pattern.of(both), both.data)
        return super().effective(weights, past, settings)


def _summed(
    rows: IntArray, columns: IntArray, values: FloatArray, shape: tuple[int, int]
) -> SparseMatrix:
    """Return the matrix of some rows, columns and values, with those of one cell added up."""
    keys = rows.astype(np.int64) << 32 | columns
    keys = keys[order := np.argsort(keys, kind="stable")]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    starts = np.searchsorted(keys[firsts], np.arange(shape[0] + 1, dtype=np.int64) << 32)
    pattern = Pattern(starts.astype(np.int64), columns[order[firsts]].astype(np.int32), shape[1])
    return SparseMatrix(pattern, np.add.reduceat(values[order], firsts))


def _largest(matrix: SparseMatrix, count: int) -> SparseMatrix:
    """Keep at most `count` entries of each row: the largest, of those above 0."""
    own = matrix.where(matrix.values > 0)
    # Positive floats are in the order of their bits.
    keys = own.pattern.rows.astype(np.int64) << 32 | ~own.values.view(np.uint32)
    order = np.argsort(keys, kind="stable")
    kept = np.zeros(order.size, np.bool_)
    kept[order] = np.arange(order.size) - own.pattern.starts[own.pattern.rows] < count
    return own.where(kept)


def _two_hops(weights: SparseMatrix) -> SparseMatrix:
    from scipy import sparse

    size, hop = weights.shape[0], _largest(weights, _STRONGEST).to_scipy()
    count, parts = max(min(_REACHED, _MAX_HOP_WEIGHTS // size), 1), []
    for first in range(0, size, _ITEMS_AT_ONCE):
        reached = hop[first : first + _ITEMS_AT_ONCE] @ hop
        own = SparseMatrix(Pattern.of(reached), reached.data)
        parts.append(_largest(own.where(own.pattern.rows + first != reached.indices), count))
    whole = sparse.vstack([part.to_scipy() for part in parts], format="csr").sorted_indices()
    return SparseMatrix(Pattern.of(whole), whole.data)
