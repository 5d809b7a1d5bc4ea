"""How well held-out targets are ranked. Each metric but coverage is a mean over queries."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coembed.core.arrays import BoolArray, FloatArray, IntArray, places_within
from coembed.core.errors import InputError
from coembed.linalg.sparse import Pattern
from coembed.ranking.scorer import Scorer
from coembed.ranking.topk import Ranking

ACCURACY_METRICS = ("precision", "recall", "ndcg", "map", "auc")
METRICS = (*ACCURACY_METRICS, "coverage")


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Queries with at least one relevant target each. The two patterns share no cell."""

    who: IntArray  # As `Scorer` takes it.
    relevant: Pattern
    excluded: Pattern
    n_relevant: IntArray  # This also counts targets that the model lacks, which are misses.


def measure(scorer: Scorer, held_out: HeldOut, k: int, names: Sequence[str]) -> dict[str, float]:
    """Return the named metrics, at `k` but for AUC."""
    results = {}
    if set(names) - {"auc"}:
        ranking = scorer.top_k(held_out.who, k, held_out.excluded)
        results = {name: each.mean() for name, each in at_k(ranking, held_out, k).items()}
        results["coverage"] = np.unique(ranking.targets).size / np.float64(len(scorer.targets))
    if "auc" in names:
        results["auc"] = _auc(scorer, held_out).mean()
    return {name: float(results[name]) for name in names}


def decisions(n_right: int, n_said: int, n_links: int) -> dict[str, float]:
    """Measure answers of yes and no from their counts."""
    return {
        "link_precision": n_right / max(n_said, 1),
        "link_recall": n_right / n_links,
        "link_f1": 2 * n_right / (n_said + n_links),
    }


def measure_predicted(scorer: Scorer, held_out: HeldOut) -> dict[str, float]:
    """Measure the targets above 0."""
    return measure_links(scorer.above_zero(held_out.who, held_out.excluded), held_out)


def measure_links(said: Ranking, held_out: HeldOut) -> dict[str, float]:
    """Measure the targets that were `said` to be links. All that are not relevant are wrong."""
    right = held_out.relevant.contains(said.queries, said.targets)
    return decisions(int(right.sum()), right.size, int(held_out.n_relevant.sum()))


def measure_listed(scores: FloatArray, linked: BoolArray) -> dict[str, float]:
    """Measure the scores of pairs of which some are `linked` and some are not."""
    said = scores > 0
    return {
        **decisions(int(np.sum(said & linked)), int(said.sum()), int(linked.sum())),
        "link_accuracy": float(np.mean(said == linked)),
        "link_auc": float(beaten_shares(scores[linked], scores[~linked]).mean()),
    }


def by_query(scorer: Scorer, held_out: HeldOut, k: int, name: str) -> FloatArray:
    """Return the values whose mean is the accuracy metric `name`."""
    if name == "auc":
        return _auc(scorer, held_out)
    return at_k(scorer.top_k(held_out.who, k, held_out.excluded), held_out, k)[name]


def at_k(ranking: Ranking, held_out: HeldOut, k: int) -> dict[str, FloatArray]:
    """Return each query's value of every metric that has a cut-off."""
    hit = held_out.relevant.contains(ranking.queries, ranking.targets)
    queries, ranks = ranking.queries[hit], ranking.ranks[hit]
    possible = np.minimum(held_out.n_relevant, min(k, np.iinfo(np.int32).max))

    def total(values: FloatArray) -> FloatArray:
        return np.bincount(queries, values, minlength=held_out.who.size).astype(np.float64)

    hits = total(np.ones(queries.size))
    hits_so_far = places_within(queries) + 1
    ideal_gain = np.cumsum(1 / np.log2(np.arange(possible.max()) + 2))
    return {
        "precision": hits / k,
        "recall": hits / held_out.n_relevant,
        "ndcg": total(1 / np.log2(ranks + 2)) / ideal_gain[possible - 1],
        "map": total(hits_so_far / (ranks + 1)) / possible,
    }


def beaten_shares(positives: FloatArray, negatives: FloatArray) -> FloatArray:
    """Return the share of `negatives` below each of `positives`, ties counting half."""
    ordered = np.sort(negatives)
    below, not_above = (np.searchsorted(ordered, positives, side) for side in ("left", "right"))
    return (below + not_above) / (2.0 * ordered.size)


def _auc(scorer: Scorer, held_out: HeldOut) -> FloatArray:
    """Return the chance that a relevant target outscores an irrelevant one, ties counting half."""
    relevant, excluded = held_out.relevant, held_out.excluded
    n_pairs = held_out.n_relevant * (relevant.n_columns - relevant.counts - excluded.counts)
    beaten = scorer.beaten_pairs(held_out.who, relevant, excluded)
    # A query with nothing irrelevant has no pairs to order.
    return beaten[n_pairs > 0] / n_pairs[n_pairs > 0] if n_pairs.any() else np.array([0.5])


def best_threshold(scores: FloatArray, hit: BoolArray, n_relevant: int) -> float:
    """Return the threshold on `scores` with the highest F1, where `hit` marks the right ones."""
    levels, places = np.unique(-scores.astype(np.float64), return_inverse=True)
    hits, listed = (np.cumsum(np.bincount(places, each)) for each in (hit, None))
    best = int(np.argmax(hits / (listed + n_relevant)))
    return -float(np.append(levels, levels[-1] + 1)[best : best + 2].mean())


def parse_metric(
    metric: Any, names: Collection[str] = ACCURACY_METRICS, default_k: int = 10
) -> tuple[str, int]:
    """Split ``"ndcg@20"`` into its name and k."""
    name, at, k = metric.lower().partition("@") if isinstance(metric, str) else ("", "", "")
    name = "auc" if name == "auto" else name
    if name not in names or (at and not (k.isdecimal() and int(k) > 0)):
        raise InputError(
            f"metric={metric!r} cannot be used. It must be one of {', '.join(names)}, "
            "with a cut-off if wanted, as in 'precision@5'."
        )
    return name, int(k or default_k)
