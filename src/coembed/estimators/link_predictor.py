"""The public link predictor."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from coembed.core.certificate import ProgressCallback
from coembed.estimators.base import Estimator, by_keyword
from coembed.tasks.links.predictor import LinksPredictor
from coembed.tasks.links.reading import read_dataset
from coembed.tasks.links.variants import FittedLinks, task_of
from coembed.training import driver
from coembed.training.batches import Batch
from coembed.training.parameters import Auto


class LinkPredictor(LinksPredictor, Estimator[FittedLinks]):
    """Predicts links between two sets, or within one.

    It ranks a source's targets, lists all that are linked, and says whether one pair is. Over the
    matrix M that maps features and indicators to scores, it minimises

        sum over sources of loss(scores) + lam * trace_norm(M) + ridge / 2 * |M|^2 + |biases|^2 / 2.

    The manual's page "Objectives" defines each loss.

    With a `relation` column the links are a knowledge graph: sources and targets are one set, a
    query is a source and a relation, and every relation also has an inverse. `penalty` then chooses
    the score model, and `mode_weights`, `negatives` and `certified` apply. The middle one of three
    unnamed columns of text is taken for the relation.

    In a knowledge graph, or with `same_entities`, the `paths` that lead from a source to a target
    are evidence too. Their weights solve a convex problem of their own, and `explain` shows them.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    source_ids_ : ndarray of shape (n_sources,)
        The source of each row of `source_embeddings_`.
    target_ids_ : ndarray of shape (n_targets,)
        The target of each row of `target_embeddings_`.
    source_embeddings_ : ndarray of shape (n_sources, width)
        Read-only, without biases or thresholds. With relations they are the targets'.
    target_embeddings_ : ndarray of shape (n_targets, width)
        Read-only. Without relations the width is `rank_`.
    certificate_ : Certificate
        The objective, a lower bound on the optimum, their gap, and why the fit ended.
    lam_ : float
        The `lam` of the final fit.
    columns_ : dict
        The name of the column that played each role; empty for a matrix or an array.
    unused_columns_ : list of str
        The columns of the training data that the fit left out.
    rank_ : int
        The width of the embeddings; with relations, the largest of `ranks_`.
    path_ : DataFrame
        The trials that `"auto"` ran, in order: their settings, `rank` and validation `score`.
    ranks_ : tuple of int
        With relations, the rank of each block or unfolding; otherwise `rank_` alone.
    paths_ : int
        The longest path of relations that the final fit uses.
    loss_ : str
        The loss of the final fit.
    geometry_ : str
        The `geometry` of the final fit.
    penalty_ : str or None
        The score model of a fit with relations; `"translation"` for the distance geometry.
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
    n_duplicates_ : int
        How many rows repeated an earlier one and were merged with it.

    Examples
    --------
    >>> from coembed import LinkPredictor
    >>> links = [("ann", "chess"), ("ann", "golf"), ("bob", "chess"), ("cy", "polo")]
    >>> model = LinkPredictor(lam=0.1).fit(links)
    >>> model.rank("bob", k=1)["target"].to_list()
    ['golf']
    >>> model.query([("ann", "golf"), ("ann", "polo")]).tolist()
    [True, False]
    """

    def __init__(
        self,
        *,
        loss: str = "auto",
        lam: float | Auto = "auto",
        ridge: float = 0.0,
        penalty: str = "auto",
        paths: int | Auto = "auto",
        mode_weights: Sequence[float] | Auto = "auto",
        negatives: int | str = "auto",
        certified: bool = False,
        geometry: str = "auto",
        threshold: str = "null",
        surrogate: str | None = None,
        owa_weights: str | Sequence[float] | None = None,
        confidence: float | Auto = "auto",
        frequency_exponent: float | Auto = "auto",
        weight_exponent: float | Auto = "auto",
        feature_weight: float | Auto | Sequence[float | Auto] = "auto",
        kernel: str | Sequence[str] = "auto",
        gamma: float = 1.0,
        standardize: bool = True,
        feature_types: Mapping[str, str] | None = None,
        label_separator: str | None = None,
        source: str | int | None = None,
        relation: str | int | Literal[False] | None = None,
        target: str | int | None = None,
        label: str | int | Literal[False] | None = None,
        weight: str | int | Literal[False] | None = None,
        unlisted: str = "auto",
        same_entities: bool = False,
        symmetric: bool = False,
        duplicates: str = "max",
        unknown: str = "fallback",
        validation: Any = "random",
        metric: str = "auto",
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
        links: Any,
        y: Any = None,
        *,
        source_features: Any = None,
        target_features: Any = None,
        relation_features: Any = None,
        closer: Any = None,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Learn from linked pairs, or from the triples of a knowledge graph.

        If the fit fails or is interrupted, an earlier fit stays in place.

        Parameters
        ----------
        links : table, path or matrix
            A file, a data frame or tuples, with rows of (source, target) or of (source, relation,
            target); or a sparse or labelled matrix of shape (n_sources, n_targets).
        y : array-like of shape (n_rows,), optional
            Each row's yes or no, in place of a `label` column.
        source_features : table, path or matrix, optional
            Describes sources. A table with a column of ids, or a matrix whose row k describes the
            id k. If sources and targets are one set, give their features only once.
        target_features : table, path or matrix, optional
            Describes targets. A table with a column of ids, or a matrix whose row k describes the
            id k.
        relation_features : table, path or matrix, optional
            Describes relations. A table with a column of ids, or a matrix whose row k describes the
            id k.
        closer : table or path, optional
            Rows of ids (a, b, c): a must be embedded closer to b than to c.
        progress : callable, optional
            Called with a `Progress` after each step.

        Returns
        -------
        LinkPredictor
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
        >>> from coembed import LinkPredictor
        >>> facts = [("ann", "likes", "bob"), ("bob", "likes", "cy"), ("ann", "knows", "cy")]
        >>> model = LinkPredictor(penalty="pairwise", lam=0.1).fit(facts)
        >>> model.rank([("ann", "likes")], k=1, exclude_seen=False)["target"].to_list()
        ['bob']
        """
        features = source_features, target_features, relation_features
        with self._training(progress) as (arguments, report):
            data = read_dataset(links, y, features, closer, arguments)
            self._state = driver.fit(task_of(data, arguments, self._start), report)
        return self

    def update(
        self,
        new_rows: Any = None,
        y: Any = None,
        *,
        replace: bool = False,
        allow_repeat: bool = False,
        progress: ProgressCallback | None = None,
        **features: Any,
    ) -> Self:
        """Add links or features, and refit from the present model.

        Nothing is searched: the settings stay those of the present model. If the update fails, the
        model stays as it was.

        Parameters
        ----------
        new_rows : table, path or matrix, optional
            More links, in any form that `fit` takes. They may have new ids. A batch without rows
            changes nothing.
        y : array-like of shape (n_rows,), optional
            Each row's yes or no, in place of a `label` column.
        replace : bool, default=False
            Take `new_rows` as all the data, in place of what the model has.
        allow_repeat : bool, default=False
            Accept a batch that the model already has, because the same rows occurred again.
        progress : callable, optional
            Called with a `Progress` after each step.
        **features : table, path or matrix
            `source_features`, `target_features` and `relation_features`, which describe new objects
            or known ones anew. A table with a column of ids, or a matrix whose row k describes the
            id k.

        Returns
        -------
        LinkPredictor
            This estimator, refitted.

        Raises
        ------
        InputError
            If the rows cannot be used, or the model already has this batch and `allow_repeat` is
            false.

        Examples
        --------
        >>> from coembed import LinkPredictor
        >>> links = [("ann", "chess"), ("ann", "golf"), ("bob", "chess"), ("cy", "polo")]
        >>> model = LinkPredictor(lam=0.1).fit(links)
        >>> model.update([("dee", "polo")]).query([("dee", "polo")]).tolist()
        [True]
        """
        given = by_keyword(features, "source_features", "target_features", "relation_features")
        batch = Batch(new_rows, y, given, replace, allow_repeat)
        with self._training(progress) as (arguments, report):
            self._state = self._links.update(batch, arguments, report)
        return self
