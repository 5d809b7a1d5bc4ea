"""A fitted recommender's answers, from users' ids to tables."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.ids import some_of
from coembed.data.interactions import read_interactions
from coembed.estimators.fitted import Fitted
from coembed.estimators.requests import Filter, read_filter, read_ids, read_pairs
from coembed.evaluation.ranking import measure
from coembed.evaluation.splits import AlignedTest, align_test
from coembed.linalg.sparse import Pattern
from coembed.serving.scorer import nearest
from coembed.serving.topk import Ranking


class Answers:
    """`unknown` says whether an id without an embedding is an error or gets a fallback."""

    def __init__(self, fitted: Fitted, unknown: str) -> None:
        self._fitted, self._unknown = fitted, unknown

    def _flag(self, ids: pl.Series, problem: str, fallback: str) -> None:
        if not len(ids):
            return
        if self._unknown == "error":
            raise InputError(f"{problem}: {some_of(ids)}. Remove them, or set unknown='fallback'.")
        warn(f"{problem}: {some_of(ids)}. {fallback}", DataWarning)

    def _embedded(self, users: pl.Series, rows: IntArray) -> IntArray:
        """Return the rows for the scorer, and flag the users who get popularity instead."""
        who, fallback = self._fitted.embedded(rows), "They get popularity as the score."
        self._flag(users.filter(rows < 0), "Unknown users", fallback)
        cause = "Users who liked nothing" if self._fitted.factors.rank else "Rank 0 serves no user"
        self._flag(users.filter((rows >= 0) & (who < 0)), cause, fallback)
        return who

    def recommend(
        self, users: Any, k: int, exclude_seen: bool, allow: Any, block: Any
    ) -> pl.DataFrame:
        fitted = self._fitted
        ids = fitted.users.ids if users is None else read_ids(fitted, users, "user")
        rows = fitted.users.find(ids)
        who = self._embedded(ids, rows)
        excluded = fitted.seen.take(rows if exclude_seen else np.full_like(rows, -1))
        allowed = read_filter(fitted, allow, "allow", ids)
        blocked = read_filter(fitted, block, "block", ids)
        ranking = self._filtered_top_k(who, min(k, len(fitted.items)), excluded, allowed, blocked)
        return self._frame(("user", "item"), fitted.users.like_own(ids), ranking)

    def _filtered_top_k(
        self, who: IntArray, k: int, excluded: Pattern, allowed: Filter, blocked: Filter
    ) -> Ranking:
        if blocked.pairs is not None:
            excluded = excluded.union(blocked.pairs)
        if allowed.pairs is not None:
            listed = allowed.pairs.without(excluded)
            if blocked.items is not None:
                listed = listed.where(~np.isin(listed.columns, blocked.items))
            return self._fitted.scorer.top_k_listed(who, k, listed)
        candidates = allowed.items
        if blocked.items is not None:
            everything = np.arange(excluded.n_columns) if candidates is None else candidates
            candidates = np.setdiff1d(everything, blocked.items)
        return self._fitted.scorer.top_k(who, k, excluded, candidates)

    def _frame(self, names: tuple[str, str], asked: pl.Series, ranking: Ranking) -> pl.DataFrame:
        return pl.DataFrame(
            {
                names[0]: asked.gather(ranking.queries),
                names[1]: self._fitted.items.ids.gather(ranking.targets),
                "rank": ranking.ranks.astype(np.int64) + 1,
                "score": ranking.scores,
            }
        )

    def score_pairs(self, pairs: Any) -> FloatArray:
        users, items = read_pairs(self._fitted, pairs)
        who = self._embedded(users, self._fitted.users.find(users))
        columns = self._fitted.items.find(items)
        self._flag(items.filter(columns < 0), "Unknown items", "They score 0.")
        return self._fitted.scorer.pairs(who, columns)

    def similar_items(self, items: Any, k: int) -> pl.DataFrame:
        fitted = self._fitted
        ids = fitted.items.ids if items is None else read_ids(fitted, items, "item")
        rows = fitted.items.find(ids)
        self._flag(ids.filter(rows < 0), "Unknown items", "They have no neighbours.")
        ids, rows = ids.filter(rows >= 0), rows[rows >= 0]
        # Under softmax an item that nobody liked has a direction, but it means nothing.
        vectors = fitted.scorer.targets * (fitted.scorer.popularity > 0)[:, None]
        ranking, directed = nearest(vectors, rows, min(k, len(fitted.items)))
        if not directed.all():
            names = some_of(ids.filter(~directed))
            warn(f"Items without an embedding: {names}. They have no neighbours.", DataWarning)
        return self._frame(("item", "similar_item"), fitted.items.like_own(ids), ranking)

    def evaluate(
        self, test: Any, k: int, exclude_seen: bool, metrics: tuple[str, ...]
    ) -> dict[str, Any]:
        fitted = self._fitted
        layout, rules = fitted.source.layout, replace(fitted.source.rules, duplicates="max")
        pairs = read_interactions(test, "test", rules, layout or {}, fitted.expectation)
        if rules.positive_threshold is not None and pairs.lacks_values:
            warn(f"{pairs.source} has no ratings, so all its pairs count as liked.", DataWarning)
        aligned = align_test(pairs, fitted.users, fitted.items, fitted.seen, exclude_seen)
        check_test(aligned, pairs.source, exclude_seen)
        who = self._embedded(pairs.users.ids.gather(aligned.places), aligned.held_out.who)
        model, baseline = (
            measure(fitted.scorer, replace(aligned.held_out, who=rows), k, metrics)
            for rows in (who, np.full_like(who, -1))
        )
        return {
            **model,
            "baseline": baseline,
            "k": k,
            "n_users": who.size,
            "n_pairs": aligned.n_pairs,
            "n_unknown_user_pairs": aligned.n_unknown_users,
            "n_unknown_item_pairs": aligned.n_unknown_items,
            "n_seen_pairs": aligned.n_seen,
        }


def check_test(aligned: AlignedTest, source: str, exclude_seen: bool) -> None:
    """Refuse a test table that can measure nothing, and flag pairs that are not held out."""
    if not aligned.n_pairs:
        raise InputError(f"{source}: it has no liked pair. Check its ratings or weights.")
    if aligned.n_unknown_items == aligned.n_pairs:
        raise InputError(
            f"{source}: the model knows none of its items. Check that the user and item columns "
            "are not swapped, and that ids are spelled as in the training data."
        )
    if exclude_seen and aligned.n_seen == aligned.n_pairs:
        warn(
            f"Every pair of {source} is in the training data, so the metrics show how well that "
            "data is fitted, not how well new pairs are predicted.",
            DataWarning,
        )
    elif exclude_seen and aligned.n_seen:
        warn(
            f"Left out {aligned.n_seen:,} of the {aligned.n_pairs:,} pairs of {source}, which are "
            "in the training data and so are never recommended.",
            DataWarning,
        )
