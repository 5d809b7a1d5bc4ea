"""The public tensor completer."""

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import TransformerMixin

from coembed.core.arrays import FloatArray
from coembed.core.certificate import ProgressCallback
from coembed.core.errors import InputError
from coembed.estimators.base import Estimator
from coembed.tasks.tensors.completion import fitting
from coembed.tasks.tensors.completion.fitted import FittedCompleter
from coembed.tasks.tensors.completion.predictor import CompleterPredictor
from coembed.training.batches import Batch
from coembed.training.parameters import Auto, Columns


class TensorCompleter(CompleterPredictor, TransformerMixin, Estimator[FittedCompleter]):  # type: ignore[misc]
    """Fills in the missing cells of a matrix or a tensor.

    After taking off a mean and biases and dividing by the values' spread, it minimises over the
    tensor W

        1/2 * sum over observed cells of (value - W[cell])^2 + lam * R(W).

    R is the `penalty`. The manual's page "Which tensor penalty to pick" defines each. With
    `time_modes`, a time term is fitted too, as a convex problem of its own, and the two are mixed.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    index_names_ : list of str
        The name of each mode.
    index_levels_ : list of ndarray
        For each mode, its indices in the order of `complete`.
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
        It also has any methods that are mixed with the best, such as the time term, and their mix.
    time_modes_ : list of str
        The names of the modes that were taken as time, from coarse to fine.
    period_ : int or None
        The steps in a cycle, if a time mode was folded.
    validation_ : DataFrame
        With time modes, each method's weight and held-out error in each kind of gap.

    Examples
    --------
    >>> import numpy as np
    >>> from coembed import TensorCompleter
    >>> data = np.array([[1, 2, 3], [2, np.nan, 4], [3, 4, 5]])
    >>> model = TensorCompleter(lam=0.01).fit(data)
    >>> model.complete().round().tolist()
    [[1.0, 2.0, 3.0], [2.0, 3.0, 4.0], [3.0, 4.0, 5.0]]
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
        time_modes: Columns | Literal[False] = None,
        period: int | str | timedelta | None = "auto",
        nonnegative: bool = False,
        smooth_modes: Columns = None,
        smoothness: float | Auto = "auto",
        standardize: bool = True,
        scale: str | int | None = "auto",
        biases: bool | Auto = "auto",
        rescale: bool = True,
        clip: bool = False,
        index: Columns = None,
        value: str | int | None = None,
        missing_values: float | Sequence[float] | None = None,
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
        self,
        data: Any,
        y: Any = None,
        *,
        mask: Any = None,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Learn from the observed cells of a matrix or a tensor.

        If the fit fails or is interrupted, an earlier fit stays in place.

        Parameters
        ----------
        data : array, table, sparse matrix or path
            An array of two or more modes with NaN in its gaps, a wide table, a long table with a
            row for each cell, a sparse matrix, or a file of one of these.
        y : object, optional
            Ignored, as pipelines need. One that looks like a mask is refused.
        mask : array-like of bool, optional
            True where a cell of an array is observed. It has the array's shape.
        progress : callable, optional
            Called with a `Progress` after each step.

        Returns
        -------
        TensorCompleter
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
        >>> from coembed import TensorCompleter
        >>> cells = {"shop": ["a", "a", "b"], "day": ["mon", "tue", "mon"], "sales": [1, 2, 3]}
        >>> model = TensorCompleter(value="sales", lam=0.01).fit(cells)
        >>> model.index_names_
        ['shop', 'day']
        """
        is_alike = np.ndim(y) > 1 and np.shape(y) == getattr(data, "shape", None)
        if is_alike and np.asarray(y).dtype == bool:
            raise InputError("y is not used, and this one looks like a mask. Give it as mask=.")
        with self._training(progress) as (arguments, report):
            read = fitting.read_cells(data, mask, arguments)
            self._state = fitting.fit(read, arguments, self._start, report)
        return self

    def update(
        self,
        new_rows: Any,
        *,
        mask: Any = None,
        replace: bool = False,
        allow_repeat: bool = False,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Add observed cells, and refit from the present model.

        Nothing is searched: the settings stay those of the present model. If the update fails, the
        model stays as it was.

        Parameters
        ----------
        new_rows : array, table, sparse matrix or path
            More cells. A table may have new indices. An array that is shorter than the model's
            first mode, or its coarsest time mode if it has one, holds further slices; any other is
            the whole tensor, perhaps grown, whose new cells are added.
        mask : array-like of bool, optional
            True where a cell of an array is observed. It has the array's shape.
        replace : bool, default=False
            Take `new_rows` as all the data, in place of what the model has.
        allow_repeat : bool, default=False
            Accept a batch that the model already has, because the same rows occurred again.
        progress : callable, optional
            Called with a `Progress` after each step.

        Returns
        -------
        TensorCompleter
            This estimator, refitted.

        Raises
        ------
        InputError
            If the rows cannot be used, or the model already has this batch and `allow_repeat` is
            false.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.array([[1, 2, 3], [2, np.nan, 4], [3, 4, 5]])
        >>> model = TensorCompleter(lam=0.01).fit(data)
        >>> model.update(np.array([[4, 5, np.nan]])).complete().shape
        (4, 3)
        """
        batch = Batch(new_rows, None, None, replace, allow_repeat)
        with self._training(progress) as (arguments, report):
            self._state = fitting.update(self._fitted, batch, mask, arguments, report)
        return self

    def fit_transform(self, data: Any, y: None = None, *, mask: Any = None) -> FloatArray:
        """Fit, and return the whole tensor with its gaps filled.

        Parameters
        ----------
        data : array, table, sparse matrix or path
            An array with NaN in its gaps, a table, a sparse matrix, or a file of one of these. A
            table is read as a matrix unless it is plainly a long one.
        y : None, optional
            Not used. It is there for scikit-learn.
        mask : array-like of bool, optional
            True where a cell of an array is observed. It has the array's shape.

        Returns
        -------
        ndarray
            The tensor, with each mode in the order of `index_levels_`. Observed cells are kept.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.array([[1, 2, 3], [2, np.nan, 4], [3, 4, 5]])
        >>> TensorCompleter(lam=0.01).fit_transform(data)[1].round().tolist()
        [2.0, 3.0, 4.0]
        """
        with self._training(None) as (arguments, report):
            read = fitting.read_cells(data, mask, arguments, wide=True)
            self._state = fitting.fit(read, arguments, self._start, report)
        return self.complete()

    transform = CompleterPredictor.transform  # `set_output` wraps only a class's own.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags
