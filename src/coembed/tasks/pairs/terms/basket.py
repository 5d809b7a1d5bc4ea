"""The basket term: each item of an order, regressed on the order's other items."""

from typing import TYPE_CHECKING

import numpy as np

from coembed.core.arrays import SINGLE, FloatArray
from coembed.data.event_log import EventLog
from coembed.linalg.sparse import Pattern, SparseMatrix
from coembed.tasks.pairs.terms.base import Past, TermSettings
from coembed.tasks.pairs.terms.clock import faded_counts
from coembed.tasks.pairs.terms.regression import RegressionTerm

if TYPE_CHECKING:
    from coembed.solvers.sparse_regression import SparseRegression
    from coembed.tasks.pairs.dataset import Dataset

_FIRST = {
    "neighbours": 300.0,
    "ridge": 20.0,
    "source_exponent": 1.0,
    "size_exponent": 0.5,
    "popularity_exponent": -0.1,
    "trend_exponent": 0.0,
    "halvings": 0.0,
}
_LATE_HALVINGS = 30.0


class Basket(RegressionTerm):
    """A row for each order of two items or more, whoever placed it. It scores carts, not users.

    An order of d items counts ``d ** -size_exponent`` times, and its weight is halved `halvings`
    times between the latest order and the earliest. An item's scores are multiplied by its late
    share of the events over its share under that fading, to the power `trend_exponent`.
    """

    saved_as = "basket"
    of_events = of_carts = True
    unsearched_weight = 1.0
    axes = ("halvings", "ridge", "size_exponent", "trend_exponent", "popularity_exponent")
    ranges = {  # noqa: RUF012
        "halvings": (2.5, 0.0, 15.0),
        "size_exponent": (0.25, 0.0, 1.0),
        "trend_exponent": (0.2, 0.0, 1.0),
        "popularity_exponent": (0.1, -0.8, 0.5),
    }
    of_data = frozenset({"neighbours", "halvings"})
    of_scores = frozenset({"popularity_exponent", "trend_exponent"})

    @classmethod
    def suits(cls, data: "Dataset", loss: str, wanted: bool) -> bool:
        log = data.log
        return log is not None and log.baskets is not None and baskets_of(log)[0].size > 0

    @classmethod
    def first_settings(cls, past: Past, weight_exponent: float) -> dict[str, float]:
        return dict(_FIRST)

    @classmethod
    def problem(cls, past: Past, settings: TermSettings) -> "SparseRegression":
        from coembed.solvers.sparse_regression import SparseRegression

        baskets, times = baskets_of(past.events)
        weights = np.exp2(settings["halvings"] * (times - times.max()) / (np.ptp(times) or 1.0))
        rows = SparseMatrix(baskets, np.sqrt(weights / weights.mean())[baskets.rows])
        return SparseRegression(rows, rows)

    @classmethod
    def effective(cls, weights: SparseMatrix, past: Past, settings: TermSettings) -> SparseMatrix:
        log, size = past.events, weights.shape[1]
        ages = (log.times.max() - log.times) / (np.ptp(log.times) or 1.0)
        late, usual = (
            (counts := faded_counts(log.items, ages * halvings, 1.0, size)) / counts.mean() + 0.1
            for halvings in (_LATE_HALVINGS, settings["halvings"])
        )
        growth = ((late / usual) ** settings["trend_exponent"]).astype(SINGLE)
        grown = weights.with_values(weights.values * growth[weights.pattern.columns])
        return super().effective(grown, past, settings)

    @classmethod
    def inputs(cls, past: Past, settings: TermSettings) -> SparseMatrix:
        return past.likes


def baskets_of(log: EventLog) -> tuple[Pattern, FloatArray]:
    """Return the items of each basket that has two or more, and the time of its last event."""
    if log.baskets is None:
        raise ValueError("The events have no baskets.")
    n_baskets = int(log.baskets.max(initial=-1)) + 1
    baskets = Pattern.of_cells(log.baskets, log.items, (n_baskets, log.n_items))
    times = np.full(n_baskets, -np.inf)
    np.maximum.at(times, log.baskets, log.times)
    kept = np.flatnonzero(baskets.counts > 1)
    return baskets.take(kept), times[kept]
