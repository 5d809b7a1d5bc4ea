"""The public multilinear regressor."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.base import RegressorMixin

from coembed.core.certificate import ProgressCallback
from coembed.estimators.base import Estimator
from coembed.tasks.tensors.regression import fitting
from coembed.tasks.tensors.regression.fitted import FittedRegressor
from coembed.tasks.tensors.regression.predictor import RegressorPredictor
from coembed.training.batches import Batch
from coembed.training.parameters import Auto, Columns


class TensorRegressor(RegressorPredictor, RegressorMixin, Estimator[FittedRegressor]):  # type: ignore[misc]
    """Learns many related regression tasks at once, as one low-rank tensor of coefficients.

    After taking off a model that all tasks share, it minimises over the tensor W

        1/2 * sum over rows of (y - <W[:, the row's task indices], x>)^2 + lam * R(W).

    R is the `penalty`. The manual's page "Which tensor penalty to pick" defines each. A row may
    instead have features for every mode, or be any linear measurement of W.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    coef_ : ndarray
        W in y's units, by encoded feature and then by `task_levels_`, without the shared model.
    task_levels_ : list of ndarray
        For each task mode, its indices.
    feature_types_ : dict
        The kind that each column of a table was taken for; empty for a matrix.
    certificate_ : Certificate
        The objective, a lower bound on the optimum, their gap, and why the fit ended.
    lam_ : float
        The `lam` of the final fit.
    columns_ : dict
        The name of the column that played each role; empty for a matrix or an array.
    unused_columns_ : list of str
        The columns of the training data that the fit left out.
    guarantee_ : str
        What the certificate covers, in words.
    penalty_ : str
        The `penalty` of the final fit.
    ranks_ : tuple of int
        The rank of each penalised unfolding; or the number of terms, the core's sizes or the bonds.
    rank_ : int
        The largest of `ranks_`.
    alpha_ : float
        The `alpha` of the final fit; 0 unless its penalty is the envelope.
    smoothness_ : float
        The `smoothness` of the final fit.
    biases_ : bool
        Whether the final fit has biases.
    scale_ : str or None
        The name of the mode whose slices have units of their own.
    rescale_ : float
        The factor by which the low-rank part's shrinkage is undone; 1 if it is not.
    path_ : DataFrame
        The trials that `"auto"` ran, in order. `score` is the validation error.
    race_ : DataFrame
        Each penalty's best trial, the least error first. `convex` says whether it can be certified.

    Examples
    --------
    >>> from coembed import TensorRegressor
    >>> X, y, tasks = [[1], [2], [1], [2]], [1, 2, 2, 4], ["a", "a", "b", "b"]
    >>> model = TensorRegressor(lam=0.001).fit(X, y, tasks=tasks)
    >>> model.predict([[3], [3]], tasks=["a", "b"]).round(1).tolist()
    [3.0, 6.0]
    """

    def __init__(
        self,
        *,
        loss: str = "squared",
        delta: float | Auto = "auto",
        penalty: str = "auto",
        lam: float | Auto = "auto",
        certified: bool = False,
        mode_weights: Sequence[float] | None = None,
        alpha: float | Auto = "auto",
        support_k: int = 3,
        support_p: float | None = 2.0,
        smooth_modes: Columns = None,
        smoothness: float | Auto = "auto",
        standardize: bool = True,
        scale: str | int | None = "auto",
        biases: bool | Auto = "auto",
        rescale: bool = True,
        clip: bool = False,
        task_columns: Columns = None,
        value: str | int | None = None,
        shape: Sequence[int] | None = None,
        kernel: str | Sequence[str] = "linear",
        gamma: float = 1.0,
        feature_types: Mapping[Any, str] | None = None,
        label_separator: str | None = None,
        validation: Columns = "auto",
        metric: str = "rmse",
        max_rank: int | Sequence[int] | Auto | None = "auto",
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
        self, X: Any, y: Any = None, *, tasks: Any = None, progress: ProgressCallback | None = None
    ) -> Self:
        """Learn from rows of features, their values and their tasks.

        If the fit fails or is interrupted, an earlier fit stays in place.

        Parameters
        ----------
        X : matrix, table, path, list of matrices, array or LinearOperator
            Features of shape (n_rows, n_features), as a matrix, a table or a file; a list of
            matrices, one for each mode; an array of shape `(n_rows, *shape)`; or a `LinearOperator`
            on the coefficients.
        y : array-like of shape (n_rows,) or str, optional
            Each row's value, or the name of a column of `X`. By default the column `value`.
        tasks : array-like or table of shape (n_rows, n_task_modes), optional
            Each row's task, with a column for each task index. By default the `task_columns` of
            `X`.
        progress : callable, optional
            Called with a `Progress` after each step.

        Returns
        -------
        TensorRegressor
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
        >>> from coembed import TensorRegressor
        >>> X, y, tasks = [[1], [2], [1], [2]], [1, 2, 2, 4], ["a", "a", "b", "b"]
        >>> model = TensorRegressor(lam=0.001).fit(X, y, tasks=tasks)
        >>> model.task_levels_[0].tolist()
        ['a', 'b']
        """
        with self._training(progress) as (arguments, report):
            sample = fitting.read_rows(X, y, tasks, arguments)
            self._state = fitting.fit(sample, arguments, self._start, report)
        return self

    def update(
        self,
        new_rows: Any,
        y: Any = None,
        *,
        tasks: Any = None,
        replace: bool = False,
        allow_repeat: bool = False,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Add rows, and refit from the present model.

        Nothing is searched: the settings stay those of the present model. If the update fails, the
        model stays as it was.

        Parameters
        ----------
        new_rows : matrix, table, path, list of matrices or array
            More rows, in the form that `fit` had as `X`. They may be of new tasks.
        y : array-like of shape (n_rows,) or str, optional
            Each new row's value, or the name of a column of `new_rows`.
        tasks : array-like or table of shape (n_rows, n_task_modes), optional
            Each new row's task. By default the `task_columns` of `new_rows`.
        replace : bool, default=False
            Take `new_rows` as all the data, in place of what the model has.
        allow_repeat : bool, default=False
            Accept a batch that the model already has, because the same rows occurred again.
        progress : callable, optional
            Called with a `Progress` after each step.

        Returns
        -------
        TensorRegressor
            This estimator, refitted.

        Raises
        ------
        InputError
            If the rows cannot be used, or the model already has this batch and `allow_repeat` is
            false.

        Examples
        --------
        >>> from coembed import TensorRegressor
        >>> X, y, tasks = [[1], [2], [1], [2]], [1, 2, 2, 4], ["a", "a", "b", "b"]
        >>> model = TensorRegressor(lam=0.001).fit(X, y, tasks=tasks)
        >>> model.update([[1], [2]], [3, 6], tasks=["c", "c"]).task_levels_[0].tolist()
        ['a', 'b', 'c']
        """
        batch = Batch(new_rows, y, None, replace, allow_repeat)
        with self._training(progress) as (arguments, report):
            self._state = fitting.update(self._fitted, batch, tasks, arguments, report)
        return self
