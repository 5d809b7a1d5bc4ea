"""The public multi-label classifier."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.base import ClassifierMixin, TransformerMixin

from coembed.core.certificate import ProgressCallback
from coembed.estimators.base import Estimator
from coembed.tasks.multilabel.dataset import read_training
from coembed.tasks.multilabel.fitted import FittedLabels
from coembed.tasks.multilabel.predictor import LabelPredictor
from coembed.tasks.multilabel.task import LabelTask
from coembed.tasks.multilabel.update import update
from coembed.training import driver
from coembed.training.batches import Batch
from coembed.training.parameters import Auto


class MultiLabelClassifier(
    LabelPredictor, ClassifierMixin, TransformerMixin, Estimator[FittedLabels]  # type: ignore[misc]
):  # fmt: skip
    """Tags texts or rows of features with labels, by embedding both in one space.

    With x a row's features and y a label's (by default its indicator), it minimises

        sum of loss(scores) + lam * trace_norm(M) + ridge / 2 * |M|^2 + |R|^2 / (2 residual),

    where a score is `x' M y` or minus a squared distance, plus `x' R` and a bias for the label. The
    manual's page "Objectives" defines each loss. For text, and for very many features or labels,
    each label is fitted apart instead, as the page "Tagging text" states.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The labels, in the order of the columns of every result.
    label_embeddings_ : ndarray of shape (n_labels, rank_)
        The labels' embeddings. Biases and the residual are not part of them.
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
    kernel_ : str
        The `kernel` of the final fit.
    gamma_ : float
        The `gamma` of the final fit; 1 if it was not given or searched.
    ridge_ : float
        The `ridge` of the final fit.
    residual_ : float
        The `residual` of the final fit.
    per_label_ : bool
        Whether each label was fitted apart.
    decision_ : str
        What the thresholds of `predict` were tuned for.
    thresholds_ : ndarray of shape (n_labels,)
        The probability above which each label is predicted.
    n_features_in_ : int
        The number of columns of `X`, without its labels and weights.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It exists only if `X` was a table.
    feature_types_ : dict
        The kind that each column of a table was taken for; empty for a matrix.

    Examples
    --------
    >>> from coembed import MultiLabelClassifier
    >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
    >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
    >>> model.predict_labels([[0, 1]])["label"].to_list()
    ['law']
    """

    def __init__(
        self,
        *,
        loss: str = "auto",
        lam: float | Auto = "auto",
        ridge: float | Auto = "auto",
        residual: float | Auto = "auto",
        per_label: bool | Auto = "auto",
        negatives: int | str = "auto",
        decision: str = "auto",
        kernel: str = "auto",
        gamma: float | Auto = "auto",
        geometry: str = "auto",
        threshold: str = "null",
        surrogate: str | None = None,
        owa_weights: str | Sequence[float] | None = None,
        standardize: bool = True,
        feature_types: Mapping[Any, str] | None = None,
        label_separator: str | None = None,
        metric: str = "log_loss",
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
        X: Any,
        Y: Any = None,
        *,
        sample_weight: Any = None,
        label_features: Any = None,
        closer: Any = None,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Learn from rows of features and their labels.

        If the fit fails or is interrupted, an earlier fit stays in place.

        Parameters
        ----------
        X : matrix, texts, table or path
            Features of shape (n_rows, n_features): a dense or sparse matrix, a table, or a table,
            ARFF or LIBSVM file. Or a list or series of strings.
        Y : matrix, list or str, optional
            An indicator matrix of shape (n_rows, n_labels), with NaN for unknown; a label or a set
            of labels for each row; or the name or names of columns of `X`. It may be left out
            if `X` makes plain where the labels are, as a LIBSVM file does.
        sample_weight : array-like of shape (n_rows,) or str, optional
            A weight for each row, or the name of a column of `X` that has them.
        label_features : table, path or matrix, optional
            Describes the labels, so that new ones can be scored.
        closer : table or path, optional
            Rows of labels (a, b, c): a must be embedded closer to b than to c.
        progress : callable, optional
            Called with a `Progress` after each step.

        Returns
        -------
        MultiLabelClassifier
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
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> model.classes_.tolist()
        ['art', 'law']
        """
        with self._training(progress) as (arguments, report):
            data = read_training(X, Y, sample_weight, label_features, closer, arguments)
            self._state = driver.fit(LabelTask(data, arguments, self._start), report)
        return self

    def update(
        self,
        new_rows: Any,
        Y: Any = None,
        *,
        sample_weight: Any = None,
        label_features: Any = None,
        replace: bool = False,
        allow_repeat: bool = False,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Add labelled rows, and refit from the present model.

        The rows may have new labels, which the earlier rows count as not having.

        Nothing is searched: the settings stay those of the present model. If the update fails, the
        model stays as it was.

        Parameters
        ----------
        new_rows : matrix, texts, table or path
            More rows of features, in any form that `fit` takes as `X`. A batch without rows changes
            nothing.
        Y : matrix, list or str, optional
            An indicator matrix of shape (n_rows, n_labels), with NaN for unknown; a label or a set
            of labels for each row; or the name or names of columns of `new_rows`.
        sample_weight : array-like of shape (n_rows,) or str, optional
            A weight for each new row, or the name of a column that has them.
        label_features : table, path or matrix, optional
            Describes the labels, for a model that was fitted with `label_features`.
        replace : bool, default=False
            Take `new_rows` as all the data, in place of what the model has.
        allow_repeat : bool, default=False
            Accept a batch that the model already has, because the same rows occurred again.
        progress : callable, optional
            Called with a `Progress` after each step.

        Returns
        -------
        MultiLabelClassifier
            This estimator, refitted.

        Raises
        ------
        InputError
            If the rows cannot be used, or the model already has this batch and `allow_repeat` is
            false.

        Examples
        --------
        >>> from coembed import MultiLabelClassifier
        >>> X, Y = [[1, 0], [0, 1], [1, 1]], [["art"], ["law"], ["art", "law"]]
        >>> model = MultiLabelClassifier(lam=0.1).fit(X, Y)
        >>> model.update([[0, 0]], [["war"]]).classes_.tolist()
        ['art', 'law', 'war']
        """
        batch = Batch(new_rows, Y, label_features, replace, allow_repeat)
        with self._training(progress) as (arguments, report):
            self._state = update(self._fitted, batch, sample_weight, arguments, report)
        return self

    transform = LabelPredictor.transform  # `set_output` wraps only a class's own.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.classifier_tags.multi_label = True
        return tags
