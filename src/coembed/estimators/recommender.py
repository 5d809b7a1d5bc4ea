"""The public recommender."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Self

from coembed.core.arrays import Arrays
from coembed.core.certificate import ProgressCallback
from coembed.core.errors import InputError
from coembed.core.parallel import use_threads
from coembed.estimators.base import Estimator, by_keyword
from coembed.storage.shards import save_model
from coembed.tasks.pairs.catalog_reading import read_catalog
from coembed.tasks.pairs.predictor import RecommenderPredictor
from coembed.tasks.pairs.reading import read_dataset
from coembed.tasks.pairs.recommender_state import FittedRecommender
from coembed.tasks.pairs.task import PairTask
from coembed.tasks.pairs.update import update
from coembed.training import driver
from coembed.training.batches import Batch
from coembed.training.parameters import Auto


class Recommender(RecommenderPredictor, Estimator[FittedRecommender]):
    """Recommends items to users from a record of who liked what.

    Over the matrix M it minimises the convex function

        loss(scores) + lam * trace_norm(M) + ridge / 2 * |M|^2,    score = x' M y,

    where x and y are a user's and an item's indicator, scaled by `frequency_exponent`, beside any
    features. The solver finds the rank of M, and `certificate_` bounds how far the result is from
    the global optimum.

    The squared loss is half of `c * (score - 1)^2` on liked pairs, with
    `c = confidence * weight ** weight_exponent`, and half of `score^2` on all others. The manual's
    page "Objectives" defines each loss.

    The workers of a `client` read a Parquet folder themselves, and the model then holds no pairs:
    see the manual's page "Scale".

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    user_ids_ : ndarray of shape (n_users,)
        The user of each row of `user_embeddings_`.
    item_ids_ : ndarray of shape (n_items,)
        The item of each row of `item_embeddings_`.
    user_embeddings_ : ndarray of shape (n_users, rank_)
        Read-only. A row's inner product with an item's is the low-rank score.
    item_embeddings_ : ndarray of shape (n_items, rank_)
        Read-only.
    certificate_ : Certificate
        The objective, a lower bound on the optimum, their gap, and why the fit ended.
    lam_ : float
        The `lam` of the final fit.
    columns_ : dict
        The name of the column that played each role; empty for a matrix or an array.
    unused_columns_ : list of str
        The columns of the training data that the fit left out.
    rank_ : int
        The width of the embeddings.
    path_ : DataFrame
        The trials that `"auto"` ran, in order: their settings, `rank` and validation `score`.
    item_to_item_ : float
        The `item_to_item` of the final fit.
    item_weights_ : sparse array of shape (n_items, n_items)
        What liking a row's item adds to the score of a column's.
    confidence_ : float
        The `confidence` of the final fit.
    frequency_exponent_ : float
        The `frequency_exponent` of the final fit.
    weight_exponent_ : float
        The `weight_exponent` of the final fit.
    feature_weight_ : tuple of float
        The `feature_weight` of each column of ids in the final fit; 0 without features.
    feature_types_ : dict
        The kind that each column of the feature tables was taken for.
    row_counts_ : dict
        How many rows were dropped, kept as guests', netted as returns, or merged in an order.
    n_duplicates_ : int
        How many rows repeated an earlier one and were merged with it.

    Examples
    --------
    >>> from coembed import Recommender
    >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
    >>> model = Recommender(lam=0.5).fit(likes)
    >>> model.recommend("bob", k=1)["item"].to_list()
    ['jam']
    >>> model.certificate_.status
    'optimal'
    """

    def __init__(
        self,
        *,
        loss: str = "auto",
        lam: float | Auto = "auto",
        ridge: float = 0.0,
        geometry: str = "alignment",
        threshold: str = "null",
        surrogate: str | None = None,
        owa_weights: str | Sequence[float] | None = None,
        confidence: float | Auto = "auto",
        frequency_exponent: float | Auto = "auto",
        weight_exponent: float | Auto = "auto",
        item_to_item: float | Auto = "auto",
        feature_weight: float | Auto | Sequence[float | Auto] = "auto",
        kernel: str | Sequence[str] = "auto",
        gamma: float = 1.0,
        standardize: bool = True,
        feature_types: Mapping[str, str] | None = None,
        label_separator: str | None = None,
        user: str | int | None = None,
        item: str | int | None = None,
        weight: str | int | Literal[False] | None = None,
        value: str | int | None = None,
        positive_threshold: float | None = None,
        time: str | int | Literal[False] | None = None,
        basket: str | int | None = None,
        quantity: str | int | None = None,
        sequential: bool = False,
        repeats: bool = False,
        skip_incomplete: bool = False,
        half_life: float | str | timedelta | None = None,
        duplicates: str = "max",
        unknown: str = "fallback",
        validation: Any = "auto",
        metric: str = "ndcg@50",
        certified: bool = True,
        solver: str = "auto",
        init: str = "random",
        max_rank: int | Auto | None = "auto",
        tol: float = 1e-3,
        max_time: float | None = None,
        bound: str = "auto",
        n_jobs: int | None = None,
        random_state: int | None = 0,
        warm_start: bool = False,
        verbose: bool | int = False,
        client: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        interactions: Any,
        y: None = None,
        *,
        user_features: Any = None,
        item_features: Any = None,
        catalog: Any = None,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Learn from a record of who liked what.

        If the fit fails or is interrupted, an earlier fit stays in place.

        Parameters
        ----------
        interactions : table, path or sparse matrix
            A file, a data frame or (user, item) tuples, with a row for each event; or a sparse
            matrix of shape (n_users, n_items).
        y : None, optional
            Must be None. Weights and ratings go in a column of `interactions`.
        user_features : table, path or matrix, optional
            Describes users. A table with a column of ids, or a matrix whose row k describes the id
            k.
        item_features : table, path or matrix, optional
            Describes items. A table with a column of ids, or a matrix whose row k describes the id
            k.
        catalog : table or path, optional
            A row for each item, with columns for rules such as `where` to read. It is saved with
            the model, and is no feature. Its column `name` labels results.
        progress : callable, optional
            Called with a `Progress` after each step.

        Returns
        -------
        Recommender
            This estimator, fitted.

        Raises
        ------
        InputError
            If the data or an argument of the constructor cannot be used.

        Warns
        -----
        NotOptimalWarning
            If the fit stops before its gap reaches `tol`.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> model.item_ids_.tolist()
        ['ale', 'jam', 'tea']
        """
        if y is not None:
            raise InputError("y is not used. Put weights or ratings in a column of the table.")
        with self._training(progress) as (arguments, report):
            data = read_dataset(interactions, (user_features, item_features), arguments)
            read = None if catalog is None else read_catalog(catalog, data.source, data.targets)
            fitted = driver.fit(PairTask(data, arguments, self._start), report)
            self._state = FittedRecommender.of(fitted, read)
        return self

    def update(
        self,
        new_rows: Any = None,
        y: Any = None,
        *,
        replace: bool = False,
        allow_repeat: bool = False,
        catalog: Any = None,
        progress: ProgressCallback | None = None,
        **features: Any,
    ) -> Self:
        """Add pairs, features or a catalog, and refit from the present model.

        Nothing is searched: the settings stay those of the present model. If the update fails, the
        model stays as it was.

        Parameters
        ----------
        new_rows : table, path or sparse matrix, optional
            More pairs, in any form that `fit` takes. They may have new ids. A batch without rows
            changes nothing.
        y : None, optional
            Must be None. Weights and ratings go in a column of `new_rows`.
        replace : bool, default=False
            Take `new_rows` as all the data, in place of what the model has.
        allow_repeat : bool, default=False
            Accept a batch that the model already has, because the same rows occurred again.
        catalog : table or path, optional
            Its cells replace those of the saved catalog, whose other rows and columns stay unless
            `replace` is true. Given alone, it changes no score and nothing is refitted.
        progress : callable, optional
            Called with a `Progress` after each step.
        **features : table, path or matrix
            `user_features` and `item_features`, which describe new objects or known ones anew. A
            table with a column of ids, or a matrix whose row k describes the id k.

        Returns
        -------
        Recommender
            This estimator, refitted.

        Raises
        ------
        InputError
            If the rows cannot be used, or the model already has this batch and `allow_repeat` is
            false.

        Examples
        --------
        >>> from coembed import Recommender
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> model = Recommender(lam=0.5).fit(likes)
        >>> model.update([("dee", "jam")]).recommend("dee", k=1)["item"].to_list()
        ['tea']
        """
        given = by_keyword(features, "user_features", "item_features")
        batch = Batch(new_rows, y, given, replace, allow_repeat)
        with self._training(progress) as (arguments, report):
            fitted, kept = self._fitted, self._fitted.catalog
            if catalog is not None:
                read = read_catalog(catalog, fitted.data.source, fitted.data.targets)
                kept = read if kept is None or replace else kept.renewed(read)
            alone = catalog is not None and all(each is None for each in (new_rows, y, *given))
            refitted = fitted if alone else update(fitted, batch, arguments, report)
            if refitted is not fitted or catalog is not None:
                self._state = FittedRecommender.of(refitted, kept)
        return self

    def save(self, path: str | os.PathLike[str], *, shards: int | None = None) -> None:
        """Write the fitted model, which `coembed.load` and the command open.

        It is written whole or not at all, after any other writer has finished. It leaves out
        `n_jobs`, `verbose`, `validation`, `checkpoint` and `client`, which belong to one machine
        or one fit.

        Parameters
        ----------
        path : str or path-like
            The file, or with `shards` the folder. A model that is there is replaced.
        shards : int, optional
            Write a folder, with the users' factors in this many files, up to 200. By default the
            model is one file, unless `path` is already such a folder.

        Examples
        --------
        >>> from coembed import Recommender, load
        >>> likes = [("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ale")]
        >>> Recommender(lam=0.5).fit(likes).save("shop-model", shards=2)
        >>> load("shop-model").lam_
        0.5
        """
        save_model(Path(path).expanduser(), *self._to_file(), shards)

    def _derived(self, members: Arrays) -> tuple[dict[str, Any], Arrays]:
        if not self._fitted.holds_pairs:
            return {}, {}
        with use_threads(self.n_jobs):
            return self._fitted.index.to_file(members)
