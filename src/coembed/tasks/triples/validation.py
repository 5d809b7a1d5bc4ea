"""Holding out events, and measuring how they are ranked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from coembed.core.arrays import BoolArray, FloatArray, IntArray
from coembed.evaluation.ranking import (
    HeldOut,
    at_k,
    beaten_shares,
    best_threshold,
    measure_links,
    measure_listed,
    parse_metric,
)
from coembed.linalg.keys import distinct_rows, find_rows
from coembed.linalg.sparse import Pattern
from coembed.ranking.tiles import Tiles
from coembed.tasks.triples.objective.events import Events

ScoresOf = Callable[[IntArray, FloatArray | None], FloatArray]

LIST_METRICS = ("f1", "precision", "recall", "ndcg", "map")
RANK_METRICS = ("mrr", "hits", "auc")
_MOST_QUERIES = 5000  # Enough to tell settings apart; more would only slow each trial.
_DEEPEST_CUT = 200


def never_proposed(events: Events, keys: IntArray, n_targets: int) -> Pattern:
    """Return each query's own source, if self-links are ruled out."""
    sources = np.full(len(keys), -1) if events.self_links else keys[:, 0]
    return Pattern.of_diagonal(n_targets).take(sources)


@dataclass(frozen=True, eq=False)
class HeldOutEvents:
    """Distinct queries with their positives, and any cells that are marked as negatives.

    An id that the model lacks is below 0, with one number for each such id. As a target it is a
    miss, and in a graph anywhere.
    """

    keys: IntArray
    times: FloatArray | None
    ranked: HeldOut
    negatives: Pattern

    @classmethod
    def of(
        cls,
        events: Events,
        rows: IntArray,
        linked: BoolArray,
        times: FloatArray | None,
        filtered: IntArray,
        n_targets: int,
    ) -> Self:
        """Group `rows` as `events` does. Those of `filtered` are never rivals."""

        def both_ways(own: IntArray) -> IntArray:
            ways = (False, True) if events.graph else (False,)
            return np.vstack([events.directed(own, backwards) for backwards in ways])

        cells, copies = both_ways(rows), 1 + events.graph
        linked, lowest = np.tile(linked, copies), cells.min(initial=0)
        # A tile's work grows with the number of relations in it, so they come first in the order.
        order = slice(None, None, -1 if events.graph else 1)
        keys, places = distinct_rows(cells[:, :-1][:, order] - lowest)
        keys = keys[:, order] + lowest

        def pattern(own: IntArray) -> Pattern:
            """Return the targets that each of the keys has among these cells."""
            own = own[(own[:, :-1].min(1) >= lowest) & (own[:, -1] >= 0)]
            found = find_rows(keys - lowest, own[:, :-1] - lowest)
            return Pattern.of_cells(found[found >= 0], own[found >= 0, -1], (len(keys), n_targets))

        answerable = (cells.min(axis=1) >= 0) | (not events.graph)
        relevant, negatives = pattern(cells[linked & answerable]), pattern(cells[~linked])
        never = pattern(both_ways(filtered)).union(never_proposed(events, keys.clip(-1), n_targets))
        distinct = distinct_rows(np.column_stack([places, cells[:, -1] - lowest])[linked])[0]
        n_relevant = np.bincount(distinct[:, 0], minlength=len(keys))
        ranked = HeldOut(np.arange(len(keys)), relevant, never.without(relevant), n_relevant)
        firsts = None
        if times is not None:
            firsts = np.full(len(keys), np.inf)
            np.minimum.at(firsts, places, np.tile(times, copies))
        return cls(keys.clip(-1), firsts, ranked, negatives)

    def tiles(self, scores: ScoresOf) -> Tiles:
        def of_rows(rows: IntArray) -> FloatArray:
            return scores(self.keys[rows], None if self.times is None else self.times[rows])

        return Tiles(of_rows, self.ranked.relevant.shape)

    def of_lists(self, scores: ScoresOf, k: int) -> tuple[dict[str, FloatArray], float]:
        """Return `LIST_METRICS` for each query with a positive, and the coverage of its top `k`."""
        ranked, ranking = self.ranked, self.tiles(scores).top_k(k, self.ranked.excluded)
        judged, at_least_one = ranked.n_relevant > 0, np.maximum(ranked.n_relevant, 1)
        found = at_k(ranking, replace(ranked, n_relevant=at_least_one), k)
        found["f1"] = 2 * k * found["precision"] / (k + at_least_one)
        coverage = np.unique(ranking.targets).size / ranked.relevant.n_columns
        return {name: found[name][judged] for name in LIST_METRICS}, coverage

    def of_ranks(self, scores: ScoresOf, *depths: int) -> dict[str, FloatArray]:
        """Return mrr, auc and hits@k for each positive, ranked among the targets that are none."""
        relevant, excluded = self.ranked.relevant, self.ranked.excluded
        ranks = self.tiles(scores).ranks(relevant, excluded)
        n_rivals = (relevant.n_columns - relevant.counts - excluded.counts)[relevant.rows]
        found = by_rank(ranks, *depths) | {"auc": 1 - (ranks - 1) / np.maximum(n_rivals, 1)}
        n_missed = int(self.ranked.n_relevant.sum()) - ranks.size
        return {name: np.pad(values, (0, n_missed)) for name, values in found.items()}

    def _listed(self, scores: ScoresOf) -> tuple[FloatArray, BoolArray]:
        relevant, cells = self.ranked.relevant, self.ranked.relevant.union(self.negatives)
        return self.tiles(scores).at(cells), relevant.contains(cells.rows, cells.columns)

    def decisions(self, scores: ScoresOf) -> dict[str, float]:
        """Measure yes and no: on the marked cells if some are negatives, else on all unseen."""
        if self.negatives.columns.size:
            return measure_listed(*self._listed(scores))
        return measure_links(self.tiles(scores).above_zero(self.ranked.excluded), self.ranked)

    def judged(self, scores: ScoresOf, name: str, k: int, listed: bool) -> FloatArray:
        """Return values whose mean is the metric, or if `listed` the AUC of the marked cells."""
        if listed and self.negatives.columns.size:
            values, linked = self._listed(scores)
            return beaten_shares(values[linked], values[~linked])
        if name in LIST_METRICS:
            return self.of_lists(scores, k)[0][name]
        return self.of_ranks(scores, k)[f"hits@{k}" if name == "hits" else name]

    def best_cut(self, scores: ScoresOf, listed: bool) -> float:
        """Return the threshold at which the positives get the highest F1."""
        if listed and self.negatives.columns.size:
            values, hit = self._listed(scores)
        else:
            depth = max(_DEEPEST_CUT, 2 * int(self.ranked.n_relevant.mean()))
            ranking = self.tiles(scores).top_k(depth, self.ranked.excluded)
            values = ranking.scores
            hit = self.ranked.relevant.contains(ranking.queries, ranking.targets)
        return best_threshold(values, hit, int(self.ranked.n_relevant.sum()))


def by_rank(ranks: FloatArray, *depths: int) -> dict[str, FloatArray]:
    """Return mrr and hits@k for each of some `ranks`."""
    return {"mrr": 1 / ranks, **{f"hits@{k}": (ranks <= k) * 1.0 for k in depths}}


def held_out(events: Events, judged: BoolArray, filtered: BoolArray, seed: int) -> HeldOutEvents:
    """Return the `judged` events, or those of some of their queries if there are very many."""
    judged = judged & (events.marks != 0)
    places = distinct_rows(events.rows[:, :-1])[1]
    chosen = np.random.default_rng(seed).permutation(np.unique(places[judged]))[:_MOST_QUERIES]
    judged &= np.isin(places, chosen)
    times = None if events.times is None else events.times[judged]
    rows, linked = events.rows[judged], events.marks[judged] > 0
    return HeldOutEvents.of(events, rows, linked, times, events.rows[filtered], events.sizes[-1])


def hidden_events(events: Events, scheme: str | int, seed: int) -> BoolArray:
    """Choose the events to validate on: "random", the latest by "time", or by a column's values.

    A random choice hides a graph's links one by one, and otherwise whole queries.
    """
    share = min(max(40 / np.count_nonzero(events.marks > 0), 0.1 if events.graph else 0.15), 1 / 3)
    if scheme == "time" and events.times is not None:
        times = events.times
        if not events.graph and events.queries.times is not None:
            times = events.queries.times[events.queries.rows_of(events.rows[:, :-1])]
        late: BoolArray = times > np.quantile(times, 1 - share)
        return late
    random = np.random.default_rng([seed, 1])
    if isinstance(scheme, int):
        new = np.append(random.random(events.sizes[scheme]) < share, False)
        ends = [0, 2] if events.graph and scheme != 1 else [scheme]
        return np.asarray(new[events.rows[:, ends]].any(axis=1))
    if events.graph or events.n_columns == 1:
        return random.random(len(events.rows)) < share
    places = distinct_rows(events.rows[:, :-1])[1]
    return (random.random(int(places.max()) + 1) < share).take(places)


def metric_of(metric: Any, graph: bool) -> tuple[str, int]:
    """Return the name and the cut-off."""
    metric = "mrr" if graph and metric == "auto" else metric
    return parse_metric(metric, (*LIST_METRICS, *RANK_METRICS), 10 if graph else 5)
