"""A recommender's answers and fitted attributes."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import FloatArray
from coembed.core.certificate import Verification
from coembed.core.errors import InputError
from coembed.tasks.pairs.answers import PairAnswers
from coembed.tasks.pairs.attributes import PairAttributes
from coembed.tasks.pairs.batches import Batches
from coembed.tasks.pairs.explanation import explain
from coembed.tasks.pairs.history import Request
from coembed.tasks.pairs.lists import RecommenderLists
from coembed.tasks.pairs.recommender_state import FittedRecommender
from coembed.tasks.pairs.rules import RuleArguments
from coembed.tasks.pairs.single.answers import SingleAnswers
from coembed.tasks.pairs.summary import PairSummary
from coembed.tasks.pairs.terms.item_to_item import ItemToItem
from coembed.tasks.pairs.verification import verify
from coembed.tasks.predictor import read_only
from coembed.training.parameters import check_arguments
from coembed.training.record import unless_altered
from coembed.training.table import Kind


class RecommenderPredictor(PairAttributes[FittedRecommender], RecommenderLists):
    """A `Recommender` but for fitting and saving, as the command opens one to answer with."""

    _kind = Kind.Recommender
    _state_type = FittedRecommender
    repeats: bool

    def _summary(self) -> PairSummary:
        return PairSummary(self, self._fitted)

    @property
    def _single(self) -> SingleAnswers:
        check_arguments(unknown=self.unknown)
        return self._fitted.single(self.unknown)

    @property
    def _whole(self) -> Self:
        return self

    def _batches(self, catalog: Any = None) -> Batches:
        return Batches(self._fitted, self.unknown, catalog)

    def _answers_to(
        self, request: Request, discount: float = 0.0, catalog: Any = None
    ) -> PairAnswers:
        return self._batches(catalog).answers_to(request, discount)

    def explain(
        self,
        user: Any,
        item: Any,
        *,
        reasons: int | None = 5,
        history: Any = None,
        user_features: Any = None,
        item_features: Any = None,
    ) -> Any:
        """Split the score of one user and one item into parts that add up to it.

        Parameters
        ----------
        user : id
            One user.
        item : id
            One item.
        reasons : int or None, default=5
            How many parts to name: those that weigh most, for or against. If two or more are left,
            a last row has their sum. None gives every part its row.
        history : table, path or list, optional
            A table like the training data, or one user's list of items. Its users are embedded from
            it with the items held fixed. A known user's history adds to what training had.
        user_features : table, path or matrix, optional
            Features of new users, in the form that `fit` had. Known users keep their embeddings.
        item_features : table, path or matrix, optional
            Features of new items, in the form that `fit` had. Known items keep their embeddings.

        Returns
        -------
        DataFrame
            The columns `kind`, `name` and `contribution`, the largest first. The kinds are `"item"`
            for one of the user's past items, `"user_feature"`, `"item_feature"` and `"other"`. The
            names of the last are `"average user"` and `"average item"` (the centring of features),
            `"unseen items"`, `"lengths"` (of a squared distance), `"popularity"` (the fallback),
            `"remainder"` (the fit's distance from the optimum), `"trending"`, `"taken before"` and
            `"everything else"`. If the catalog has names, `name` has those, and `item` the ids.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> model.explain("bob", "jam").select("kind", "name").row(0)
        ('item', 'tea')
        """
        if np.ndim(user) or np.ndim(item):
            raise InputError("explain takes one user and one item. Give their ids.")
        with self._threads():
            request = Request.of(self._fitted, user_features, item_features)
            request = request.with_history(history, [user], narrow=True)
            pair = self._answers_to(request).score_pairs([(user, item)])
            return self._table(explain(request, pair, reasons))

    def score_pairs(
        self,
        pairs: Any,
        *,
        history: Any = None,
        user_features: Any = None,
        item_features: Any = None,
    ) -> FloatArray:
        """Return the score of each given pair of a user and an item.

        Parameters
        ----------
        pairs : table or path
            Rows of (user, item).
        history : table, path or list, optional
            A table like the training data, or one user's list of items. Its users are embedded from
            it with the items held fixed. A known user's history adds to what training had.
        user_features : table, path or matrix, optional
            Features of new users, in the form that `fit` had. Known users keep their embeddings.
        item_features : table, path or matrix, optional
            Features of new items, in the form that `fit` had. Known items keep their embeddings.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The scores, in row order. Higher means more liked.

        Warns
        -----
        DataWarning
            If an id has no embedding, and gets a fallback. With `unknown="error"` this is an
            `InputError` instead.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> jam, ale = model.score_pairs([("bob", "jam"), ("bob", "ale")])
        >>> print(jam > ale)
        True
        """
        with self._threads():
            table = self._scored(pairs, history, user_features, item_features)
        return table["score"].to_numpy(writable=True)

    def _scored(
        self, pairs: Any, history: Any = None, user_features: Any = None, item_features: Any = None
    ) -> pl.DataFrame:
        request = Request.of(self._fitted, user_features, item_features)
        return self._answers_to(request.with_history(history)).score_pairs(pairs)

    def evaluate(
        self,
        test: Any,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        history: Any = None,
        popularity_discount: float = 0.0,
        user_features: Any = None,
        item_features: Any = None,
        allow: Any = None,
        block: Any = None,
        where: Mapping[str, Any] | None = None,
        per_group: Mapping[str, int] | None = None,
        boost: Mapping[Any, float] | str | None = None,
        diversity: float = 0.0,
        reserve: Any = None,
        catalog: Any = None,
    ) -> dict[str, Any]:
        """Measure how the liked pairs of `test` are ranked, beside simple baselines.

        The baselines are popularity, trending, buy-again and item co-occurrence. They are set up
        within the training data, and get the same users, histories and rules as the model.

        Parameters
        ----------
        test : table, path or sparse matrix
            Held-out pairs, in the form of the training data.
        k : int, default=10
            The cut-off of the metrics.
        exclude_seen : bool, default=True
            Leave out the items that a user already has.
        history : table, path or list, optional
            A table like the training data, or one user's list of items. Its users are embedded from
            it with the items held fixed. A known user's history adds to what training had.
        popularity_discount : float, default=0.0
            Favours rarer items. Useful values run from 0 to about 0.5.
        user_features : table, path or matrix, optional
            Features of new users, in the form that `fit` had. Known users keep their embeddings.
        item_features : table, path or matrix, optional
            Features of new items, in the form that `fit` had. Known items keep their embeddings.
        allow : list, table or path, optional
            The only items or (user, item) pairs to offer.
        block : list, table or path, optional
            Items or (user, item) pairs never to offer.
        where : dict, optional
            Offer only items whose cells in the catalog have these values, or lie in these ranges.
        per_group : dict, optional
            For columns of the catalog, the most items in a list that may share a value.
        boost : dict or str, optional
            What is added to items' scores: a number for each of some items, or a column's name.
        diversity : float, default=0.0
            From 0 to 1: how much score to trade for being unlike the items above.
        reserve : dict or list of dict, optional
            Keeps at least `"slots"` places for the items that meet its `"where"`.
        catalog : table or path, optional
            A row for each item. For this call, its columns replace the saved ones of their names.

        Returns
        -------
        dict
            The `verdict` in words; `precision`, `recall`, `ndcg`, `map`, `coverage` and `novelty`
            at `k`, and `auc`; their 95% `intervals`; each of the `baselines` by name, and why any
            is `left_out`; `by_activity` and `by_popularity`; and three users' `examples`. The
            manual's page "Evaluation" describes those. Also `baseline`, with the metrics of
            popularity; `k`; `exclude_seen`; the counts `n_users` and `n_pairs`; and counts of the
            pairs that the model could not place: `n_unknown_user_pairs`, `n_unknown_item_pairs`
            and `n_seen_pairs`.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> metrics = model.evaluate([("bob", "jam")], k=1)
        >>> metrics["recall"], metrics["n_pairs"]
        (1.0, 1)
        """
        from coembed.tasks.pairs.comparison import compare  # Answering needs no baselines.

        check_arguments(k=k, exclude_seen=exclude_seen)
        rules = RuleArguments(allow, block, where, per_group, boost, diversity, reserve, catalog)
        with self._threads():
            request = Request.of(self._fitted, user_features, item_features).with_history(history)
            answers = self._answers_to(request, popularity_discount, catalog)
            return compare(request, answers, test, int(k), exclude_seen, rules)

    def score(self, test: Any, y: None = None) -> float:
        """Return the estimator's `metric` on held-out pairs.

        Parameters
        ----------
        test : table, path or sparse matrix
            Held-out pairs, in the form of the training data.
        y : None, optional
            Not used. It is there for scikit-learn.

        Returns
        -------
        float
            The metric. Higher is better.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> model.score([("bob", "jam")])
        1.0
        """
        with self._threads():
            answers = PairAnswers.of(self._fitted, self.unknown)
            return answers.score(test, None, self.metric, exclude_seen=not self.repeats)

    def verify(self, data: Any) -> Verification:
        """Recompute the certificate from the training pairs.

        Parameters
        ----------
        data : table, path or sparse matrix
            All the pairs that the model was fitted and updated with.

        Returns
        -------
        Verification
            True if the certificate holds. It has both certificates, and the reason in words.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> model.verify(likes).holds
        True
        """
        with self._threads():
            result = verify(self._fitted, data)
            sound = not result or self._fitted.index_agrees
            return unless_altered(result, None if sound else "arrays for single answers")

    @property
    def row_counts_(self) -> dict[str, int]:
        """How many rows were dropped, kept as guests', netted as returns, or merged in an order."""
        return dict(self._fitted.data.source.counts or {})

    @property
    def item_to_item_(self) -> float:
        """The `item_to_item` of the final fit."""
        return self._fitted.record.settings.term_weights.get("item_to_item", 0.0)

    @property
    def item_weights_(self) -> Any:
        """A sparse (items, items) matrix of what liking a row's item adds to a column's score."""
        if not isinstance(term := self._fitted.terms.get("item_to_item"), ItemToItem):
            return sparse.csr_array((len(self._fitted.data.targets),) * 2, dtype=np.float32)
        return term.effective_weights.to_scipy() * self.item_to_item_

    @property
    def user_ids_(self) -> Any:
        """An array of the user of each row of `user_embeddings_`."""
        return self._fitted.data.queries.ids.to_numpy()

    @property
    def item_ids_(self) -> Any:
        """An array of the item of each row of `item_embeddings_`."""
        return self._fitted.data.targets.ids.to_numpy()

    @property
    def user_embeddings_(self) -> FloatArray:
        """(users, rank), read-only. Its inner product with an item's is the low-rank score."""
        with self._threads():
            return read_only(self._fitted.points(0))

    @property
    def item_embeddings_(self) -> FloatArray:
        """(items, rank), read-only."""
        with self._threads():
            return read_only(self._fitted.points(1))
