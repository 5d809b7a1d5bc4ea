"""A recommender's methods that return lists of items.

A question about one user, item or cart is answered with NumPy alone, and all others as a batch.
This module imports only what the former need.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from coembed.tasks.pairs.rules import RuleArguments
from coembed.tasks.pairs.single.answers import ANONYMOUS, Answer, SingleAnswers
from coembed.tasks.pairs.single.tables import (
    are_plain,
    is_single,
    like_own,
    lone_id,
    plain_rules,
    table_of,
)

if TYPE_CHECKING:
    from coembed.tasks.pairs.predictor import RecommenderPredictor


class RecommenderLists:
    """What an estimator and a mapped model have in common."""

    _backend: str | None

    @property
    def _single(self) -> SingleAnswers:
        raise NotImplementedError

    @property
    def _whole(self) -> "RecommenderPredictor":
        raise NotImplementedError

    def _threads(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    @property
    def _holds_pairs(self) -> bool:
        return self._whole._fitted.holds_pairs

    def _answer_table(self, answer: Answer, name: str, asked: Any = None) -> Any:
        index = self._single.scoring.index
        return table_of(answer, index, self._backend or index.about["backend"], name, asked)

    def _in_batch(self, method: str, rules: RuleArguments, *arguments: Any) -> Any:
        whole = self._whole
        with whole._threads():
            found = getattr(whole._batches(rules.catalog), method)(*arguments, rules)
        return found if isinstance(found, Answer) else whole._table(found)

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
        where: Mapping[str, Any] | None = None,
        per_group: Mapping[str, int] | None = None,
        boost: Mapping[Any, float] | str | None = None,
        diversity: float = 0.0,
        reserve: Any = None,
        catalog: Any = None,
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
        DataFrame
            The columns `user`, `item`, `rank` (from 1) and `score`, and `name` if the catalog has
            that. It is the kind of data frame that `fit` was given, or else a Polars one.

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
        rules = RuleArguments(allow, block, where, per_group, boost, diversity, reserve, catalog)
        user, plain = lone_id(users), plain_rules(rules)
        bare = user_features is None and item_features is None and are_plain(history)
        named = history is not None if users is None else user is not None
        if bare and named and plain is not None and self._holds_pairs:
            with self._threads():
                known = (single := self._single).scoring.index.users
                if users is None or is_single(users, known):
                    answer = single.recommend(
                        user, history, k, exclude_seen, popularity_discount, **plain
                    )
                    asked = "user", *like_own(ANONYMOUS if user is None else user, known)
                    return self._answer_table(answer, "item", asked)
        how = exclude_seen, history, popularity_discount, (user_features, item_features)
        return self._in_batch("recommend", rules, users, k, *how)

    def similar_items(
        self,
        items: Any = None,
        k: int = 10,
        *,
        item_features: Any = None,
        allow: Any = None,
        block: Any = None,
        where: Mapping[str, Any] | None = None,
        per_group: Mapping[str, int] | None = None,
        boost: Mapping[Any, float] | str | None = None,
        diversity: float = 0.0,
        reserve: Any = None,
        catalog: Any = None,
    ) -> Any:
        """Return each item's `k` most similar items.

        Parameters
        ----------
        items : id, list or table, optional
            The items to find neighbours of. By default those of `item_features`, or else all.
        k : int, default=10
            The length of each list.
        item_features : table, path or matrix, optional
            Features of new items, in the form that `fit` had. Known items keep their embeddings.
        allow : list, table or path, optional
            The only items to offer.
        block : list, table or path, optional
            Items never to offer.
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
        DataFrame
            The columns `item`, `similar_item`, `rank` (from 1) and `score`, and any `name`. The
            score is the embeddings' cosine, or for the distance geometry minus their squared
            distance. With an item-to-item term it is the mean of the cosine and the pair's weight,
            scaled to at most 1.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> model.similar_items("tea", k=1)["similar_item"].to_list()
        ['jam']
        """
        rules = RuleArguments(allow, block, where, per_group, boost, diversity, reserve, catalog)
        item, plain = lone_id(items), plain_rules(rules)
        if item is not None and plain is not None and item_features is None and self._holds_pairs:
            with self._threads():
                if is_single(items, known := (single := self._single).scoring.index.items):
                    asked = "item", *like_own(item, known)
                    return self._answer_table(
                        single.similar(item, k, **plain), "similar_item", asked
                    )
        return self._in_batch("similar", rules, items, k, item_features)

    def bought_together(
        self,
        items: Any = None,
        k: int = 10,
        *,
        allow: Any = None,
        block: Any = None,
        where: Mapping[str, Any] | None = None,
        per_group: Mapping[str, int] | None = None,
        boost: Mapping[Any, float] | str | None = None,
        diversity: float = 0.0,
        reserve: Any = None,
        catalog: Any = None,
    ) -> Any:
        """Return, for each item, the `k` items that are most often taken along with it.

        Each list is that of `complete_basket` for a cart of the one item.

        Parameters
        ----------
        items : id, list or table, optional
            The items to find companions of. By default all.
        k : int, default=10
            The length of each list.
        allow : list, table or path, optional
            The only items to offer.
        block : list, table or path, optional
            Items never to offer.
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
        DataFrame
            The columns `item`, `other`, `rank` (from 1) and `score`, and any `name` of the other.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> model.bought_together("jam", k=1).select("item", "other").rows()
        [('jam', 'tea')]
        """
        rules = RuleArguments(allow, block, where, per_group, boost, diversity, reserve, catalog)
        item, plain = lone_id(items), plain_rules(rules)
        if item is not None and plain is not None:
            with self._threads():
                if is_single(items, known := (single := self._single).scoring.index.items):
                    asked = "item", *like_own(item, known)
                    return self._answer_table(single.companions(item, k, **plain), "other", asked)
        return self._in_batch("together", rules, items, k)

    def complete_basket(
        self,
        items: Any,
        k: int = 10,
        *,
        user: Any = None,
        allow: Any = None,
        block: Any = None,
        where: Mapping[str, Any] | None = None,
        per_group: Mapping[str, int] | None = None,
        boost: Mapping[Any, float] | str | None = None,
        diversity: float = 0.0,
        reserve: Any = None,
        catalog: Any = None,
    ) -> Any:
        """Return the `k` items that one cart most likely lacks.

        A model that was fitted with `basket` answers from what its orders held. Any other answers
        from its embeddings and its item-to-item term, which know users' likes but no orders.

        Parameters
        ----------
        items : id, list or table
            What is in the cart. These are never offered, but what `user` bought before may be.
        k : int, default=10
            The length of the list.
        user : id, optional
            Whose cart it is. A share of that user's own scores is then added.
        allow : list, table or path, optional
            The only items to offer.
        block : list, table or path, optional
            Items never to offer.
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
        DataFrame
            The columns `item`, `rank` (from 1) and `score`, and any `name`. A cart without a known
            item gets the user's own scores, or else popularity.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> model.complete_basket(["tea"], k=1)["item"].to_list()
        ['jam']
        """
        rules = RuleArguments(allow, block, where, per_group, boost, diversity, reserve, catalog)
        if (
            isinstance(items, list)
            and are_plain(items)
            and (plain := plain_rules(rules)) is not None
        ):
            with self._threads():
                return self._answer_table(self._single.basket(items, k, user, **plain), "item")
        return self._answer_table(self._in_batch("basket", rules, items, k, user), "item")
