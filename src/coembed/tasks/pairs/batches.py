"""A recommender's lists for questions that come as tables, or are about many users or items."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from coembed.core.errors import DataWarning, warn
from coembed.ranking.topk import Ranking
from coembed.tables.ids import some_of
from coembed.tasks.pairs.answers import PairAnswers
from coembed.tasks.pairs.catalog import Column, names_in
from coembed.tasks.pairs.catalog_reading import read_catalog
from coembed.tasks.pairs.history import Request
from coembed.tasks.pairs.recommender_state import FittedRecommender
from coembed.tasks.pairs.requests import finder, read_ids
from coembed.tasks.pairs.rules import RuleArguments
from coembed.tasks.pairs.scores import PairScores
from coembed.tasks.pairs.single.answers import Answer, Limits, SingleAnswers
from coembed.training.parameters import check_arguments


@dataclass(frozen=True, eq=False)
class Batches:
    """`unknown` is the estimator's argument, and `catalog` that of the call."""

    fitted: FittedRecommender
    unknown: str
    catalog: Any = None

    def answers_to(self, request: Request, discount: float = 0.0) -> PairAnswers:
        check_arguments(unknown=self.unknown, popularity_discount=discount)
        settings = self.fitted.record.settings
        view = request.view.discounted(discount, settings.loss == "squared")
        return PairAnswers(view, self.unknown, request.named, self._columns(view))

    def _columns(self, view: PairScores) -> dict[str, Column]:
        """Return the saved columns, in place of which the call's catalog puts its own."""
        fitted, items = self.fitted, view.targets
        columns = fitted.catalog_columns
        if fitted.catalog is not None and items is not fitted.data.targets:
            columns = fitted.catalog.columns_for(finder(items))
        if self.catalog is None:
            return columns
        given = read_catalog(self.catalog, fitted.data.source, items)
        return columns | given.columns_for(finder(items))

    def recommend(
        self,
        users: Any,
        k: int,
        exclude_seen: bool,
        history: Any,
        discount: float,
        features: tuple[Any, Any],
        rules: RuleArguments,
    ) -> pl.DataFrame:
        check_arguments(k=k, exclude_seen=exclude_seen)
        request = Request.of(self.fitted, *features).with_history(history, users, narrow=True)
        return self.answers_to(request, discount).top_k(users, int(k), exclude_seen, rules=rules)

    def similar(self, items: Any, k: int, item_features: Any, rules: RuleArguments) -> pl.DataFrame:
        check_arguments(k=k)
        answers = self.answers_to(Request.of(self.fitted, None, item_features))
        return answers.similar(items, int(k), self.fitted.record.settings.geometry, rules)

    def _for_carts(self, k: int, rules: RuleArguments) -> tuple[PairAnswers, SingleAnswers, Limits]:
        check_arguments(k=k)
        answers, fitted = self.answers_to(Request.of(self.fitted, None, None)), self.fitted
        ranker = answers.ranker(rules, None)
        limits = Limits(None if ranker.offered is None else ~ranker.offered, ranker.rules)
        names = names_in(answers.columns, len(fitted.data.targets))
        return answers, replace(fitted.single(self.unknown), names=names), limits

    def basket(self, items: Any, k: int, user: Any, rules: RuleArguments) -> Answer:
        _, single, limits = self._for_carts(k, rules)
        cart = read_ids(self.fitted.view, [] if items is None else items, "item")
        return single.completed(cart.to_list(), k, user, limits)

    def together(self, items: Any, k: int, rules: RuleArguments) -> pl.DataFrame:
        answers, single, limits = self._for_carts(k, rules)
        ids, rows = answers.known_targets(items, "Nothing is listed for them.")
        lists = list(single.together(rows, k, limits))
        sizes = np.array([found.size for found, _ in lists], np.intp)
        if not sizes.all() and limits.barred is None:
            warn(f"Nothing is known to go with {some_of(ids.filter(sizes == 0))}.", DataWarning)
        queries, precision = np.arange(sizes.size).repeat(sizes), single.scoring.index.targets.dtype
        targets = np.concatenate([rows[:0], *(found for found, _ in lists)])
        scores = np.concatenate([np.zeros(0, precision), *(own for _, own in lists)])
        ranking = Ranking.of_lists(queries, targets, scores)
        return answers.frame(("item", "other"), self.fitted.view.targets.like_own(ids), ranking)
