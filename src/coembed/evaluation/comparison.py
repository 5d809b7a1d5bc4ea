"""Several recommenders' lists for the same users, measured side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.evaluation.intervals import differ, lift, lift_interval, mean_interval
from coembed.evaluation.ranking import HeldOut, at_k
from coembed.evaluation.verdict import MODEL
from coembed.ranking.topk import Ranking

ACTIVITY = ("new", "light", "medium", "heavy")
POPULARITY = ("head", "middle", "tail", "new")
_EXAMPLES = {"good": 0.8, "typical": 0.5, "poor": 0.2}


@dataclass(frozen=True, eq=False)
class Comparison:
    """The `rankings` of `MODEL` and of the baselines, by name, for the queries of `held_out`."""

    rankings: Mapping[str, Ranking]
    held_out: HeldOut
    k: int
    activity: IntArray  # How many items each query's user had.
    popularity: IntArray  # How many users each item had in training,
    n_users: int  # of so many.

    @cached_property
    def values(self) -> dict[str, dict[str, FloatArray]]:
        """Each query's value, by method and metric."""
        return {name: at_k(each, self.held_out, self.k) for name, each in self.rankings.items()}

    def metrics(self, name: str) -> dict[str, float]:
        """Return the metrics that have a cut-off. Novelty is in bits."""
        listed = self.rankings[name].targets
        bits = np.log2((self.n_users + 1) / (self.popularity[listed] + 1))
        return {metric: float(each.mean()) for metric, each in self.values[name].items()} | {
            "coverage": np.unique(listed).size / self.popularity.size,
            "novelty": float(bits.sum() / max(bits.size, 1)),
        }

    def intervals(self, name: str) -> dict[str, list[float]]:
        return {metric: mean_interval(each) for metric, each in self.values[name].items()}

    def against(self, name: str) -> dict[str, Any]:
        """Compare the model's NDCG with a baseline's."""
        pair = self.values[MODEL]["ndcg"], self.values[name]["ndcg"]
        return {"lift": lift(*pair), "lift_interval": lift_interval(*pair), "clear": differ(*pair)}

    def by_activity(self) -> dict[str, dict[str, Any]]:
        """Return NDCG for users without items, and for thirds of the others by their number."""
        counts, found = self.activity, {}
        limits = np.quantile(counts[counts > 0], [1 / 3, 2 / 3]) if counts.any() else counts[:0]
        groups = np.searchsorted([0, *limits], counts)
        for number in np.unique(groups):
            among = groups == number
            own = {name: each["ndcg"][among] for name, each in self.values.items()}
            rival = max((name for name in own if name != MODEL), key=lambda n: own[n].mean())
            found[ACTIVITY[number]] = {
                "n_users": int(among.sum()),
                "range": [int(counts[among].min()), int(counts[among].max())],
                "ndcg": {name: float(each.mean()) for name, each in own.items()},
                "intervals": {name: mean_interval(each) for name, each in own.items()},
                "clear": differ(own[MODEL], own[rival]),
            }
        return found

    def by_popularity(self) -> dict[str, dict[str, Any]]:
        """Return the share of test pairs that were found, and of the lists, for groups of items.

        The head, the middle and the tail each had about a third of the likes in training.
        """
        counts, relevant = self.popularity, self.held_out.relevant
        ordered = np.sort(counts)
        thirds = np.searchsorted(np.cumsum(ordered), ordered.sum() * np.array([1 / 3, 2 / 3]))
        groups = np.where(counts > 0, 2 - np.searchsorted(ordered[thirds], counts, "right"), 3)
        wanted = np.bincount(groups[relevant.columns], minlength=4)
        wanted[3] += self.held_out.n_relevant.sum() - relevant.size
        listed, hits = {}, {}
        for name, ranking in self.rankings.items():
            own, hit = groups[ranking.targets], relevant.contains(ranking.queries, ranking.targets)
            listed[name] = np.bincount(own, minlength=4) / max(own.size, 1)
            hits[name] = np.bincount(own[hit], minlength=4) / np.maximum(wanted, 1)
        return {
            group: {
                "n_pairs": int(wanted[number]),
                "range": [int(own.min()), int(own.max())] if own.size else [0, 0],
                "recall": {name: float(each[number]) for name, each in hits.items()},
                "share": {name: float(each[number]) for name, each in listed.items()},
            }
            for number, group in enumerate(POPULARITY)
            if wanted[number]
            for own in [counts[groups == number]]
        }

    def examples(self) -> dict[str, int]:
        """Return queries whose NDCG is at fixed percentiles, so that none is picked to flatter."""
        known = np.flatnonzero(self.activity > 0)
        ordered = known[np.argsort(self.values[MODEL]["ndcg"][known], kind="stable")]
        places = {int(share * ordered.size): name for name, share in _EXAMPLES.items()}
        if len(places) < len(_EXAMPLES):
            return {"typical": int(ordered[ordered.size // 2])} if ordered.size else {}
        return {name: int(ordered[place]) for place, name in places.items()}
