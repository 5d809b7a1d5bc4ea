"""A recommender's answers and fitted attributes."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from coembed.core.arrays import FloatArray
from coembed.core.certificate import Verification
from coembed.core.errors import InputError
from coembed.evaluation.ranking import METRICS
from coembed.tasks.pairs.answers import PairAnswers
from coembed.tasks.pairs.attributes import PairAttributes
from coembed.tasks.pairs.explanation import explain
from coembed.tasks.pairs.fitted import FittedPairs
from coembed.tasks.pairs.history import Request
from coembed.tasks.pairs.summary import PairSummary
from coembed.tasks.pairs.terms.item_to_item import ItemToItem
from coembed.tasks.pairs.verification import verify
from coembed.tasks.predictor import read_only
from coembed.training.parameters import check_arguments
from coembed.training.table import Kind


class RecommenderPredictor(PairAttributes[FittedPairs]):
    """A `Recommender` but for fitting and saving, as the command opens one to answer with."""

    _kind = Kind.Recommender
    _state_type = FittedPairs

    def _summary(self) -> PairSummary:
        return PairSummary(self, self._fitted)

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        allow: Any = None,
        block: Any = None,
        history: Any = None,
        popularity_discount: float = 0.0,
        user_features: Any = None,
        item_features: Any = None,
    ) -> Any:
        """Return each user's best `k` items.

        Parameters
        ----------
        users : id, list or table, optional
            Whom to recommend to; their order is kept. By default the users of `history`, or those
            of `user_features`, or else everyone.
        k : int, default=10
            The length of each list. A user with fewer items left gets fewer rows.
        exclude_seen : bool, default=True
            Leave out the items that a user already has.
        allow : list, table or path, optional
            The only items to offer: a list of items, or (user, item) pairs that apply to each user
            alone.
        block : list, table or path, optional
            Items never to offer: a list of items, or (user, item) pairs that apply to each user
            alone.
        history : table, path or list, optional
            A table like the training data, or one user's list of items. Its users are embedded from
            it with the items held fixed. A known user's history adds to what training had.
        popularity_discount : float, default=0.0
            Favours rarer items. Useful values run from 0 to about 0.5.
        user_features : table, path or matrix, optional
            Features of new users, in the form that `fit` had. Known users keep their embeddings.
        item_features : table, path or matrix, optional
            Features of new items, in the form that `fit` had. Known items keep their embeddings.

        Returns
        -------
        DataFrame
            The columns `user`, `item`, `rank` (from 1) and `score`. It is the kind of data frame
            that `fit` was given, or else a Polars one.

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
        >>> model.recommend("bob", k=2).select("user", "item", "rank").rows()
        [('bob', 'jam', 1), ('bob', 'ale', 2)]
        >>> model.recommend(history=["jam"], k=1)["item"].to_list()
        ['tea']
        """
        check_arguments(k=k, exclude_seen=exclude_seen)
        with self._threads():
            request = Request.of(self._fitted, user_features, item_features)
            answers = self._answers_to(
                request.with_history(history, users, narrow=True), popularity_discount
            )
            return self._table(answers.top_k(users, int(k), exclude_seen, allow, block))

    def _answers_to(self, request: Request, discount: float = 0.0) -> PairAnswers:
        check_arguments(unknown=self.unknown, popularity_discount=discount)
        linear = self._fitted.record.settings.loss == "squared"
        return PairAnswers(request.view.discounted(discount, linear), self.unknown, request.named)

    def explain(
        self,
        user: Any,
        item: Any,
        *,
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
            `"unseen items"`, `"lengths"` (of a squared distance), `"popularity"` (the fallback) and
            `"remainder"` (the fit's distance from the optimum).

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
            return self._table(explain(request, pair))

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

    def similar_items(self, items: Any = None, k: int = 10, *, item_features: Any = None) -> Any:
        """Return each item's nearest `k` items in the embedding.

        Parameters
        ----------
        items : id, list or table, optional
            The items to find neighbours of. By default those of `item_features`, or else all.
        k : int, default=10
            The length of each list.
        item_features : table, path or matrix, optional
            Features of new items, in the form that `fit` had. Known items keep their embeddings.

        Returns
        -------
        DataFrame
            The columns `item`, `similar_item`, `rank` (from 1) and `score`. The score is a cosine,
            or for the distance geometry minus the squared distance.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> model.similar_items("tea", k=1)["similar_item"].to_list()
        ['jam']
        """
        check_arguments(k=k)
        with self._threads():
            geometry = self._fitted.record.settings.geometry
            answers = PairAnswers.of(self._fitted, self.unknown, None, item_features)
            return self._table(answers.similar(items, int(k), geometry))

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
    ) -> dict[str, Any]:
        """Measure how the liked pairs of `test` are ranked among all unseen items.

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

        Returns
        -------
        dict
            `precision`, `recall`, `ndcg`, `map` and `coverage` at `k`, and `auc`; under `baseline`,
            a dict of the same for ranking by popularity; `k`; the counts `n_users` and `n_pairs`;
            and counts of the pairs that the model could not place: `n_unknown_user_pairs`,
            `n_unknown_item_pairs` and `n_seen_pairs`.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> metrics = model.evaluate([("bob", "jam")], k=1)
        >>> metrics["recall"], metrics["n_pairs"]
        (1.0, 1)
        """
        check_arguments(k=k, exclude_seen=exclude_seen)
        with self._threads():
            request = Request.of(self._fitted, user_features, item_features)
            answers = self._answers_to(request.with_history(history), popularity_discount)
            return answers.evaluate(test, None, int(k), exclude_seen, METRICS)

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
            return PairAnswers.of(self._fitted, self.unknown).score(test, None, self.metric)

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
            return verify(self._fitted, data)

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
