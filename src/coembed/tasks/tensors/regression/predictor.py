"""A regressor's answers and fitted attributes."""

from typing import Any

import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.certificate import Verification
from coembed.core.errors import InputError
from coembed.evaluation.values import measure_values
from coembed.models.measurements import Measurement
from coembed.tables.examples import checked_matrix
from coembed.tasks.tensors.dataset.sample import read_sample
from coembed.tasks.tensors.predictor import TensorPredictor
from coembed.tasks.tensors.regression.fitted import FittedRegressor
from coembed.tasks.tensors.summary import TensorSummary
from coembed.tasks.tensors.verification import verified
from coembed.training.record import unless_altered
from coembed.training.table import Kind


class RegressorPredictor(TensorPredictor[FittedRegressor]):
    """A `TensorRegressor` but for fitting and saving."""

    _kind = Kind.TensorRegressor
    _state_type = FittedRegressor

    def _summary(self) -> TensorSummary[FittedRegressor]:
        return TensorSummary(self, self._fitted)

    def _alike(self, X: Any, y: Any, tasks: Any, labelled: bool) -> tuple[Measurement, FloatArray]:
        design = self._fitted.design
        sample = read_sample(X, y, tasks, design.columns, labelled)
        with self._threads():
            return design.measurement(sample), sample.values

    def predict(self, X: Any, *, tasks: Any = None) -> FloatArray:
        """Predict each row's value.

        A new task is predicted if each of its indices is known.

        Parameters
        ----------
        X : matrix, table, path, list of matrices, array or LinearOperator
            The rows, in the form that `fit` had.
        tasks : array-like or table of shape (n_rows, n_task_modes), optional
            Each row's task, with a column for each task index. By default the `task_columns` of
            `X`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The values, in row order.

        Warns
        -----
        DataWarning
            If a task has an index that the model lacks, and so gets a fallback.

        Examples
        --------
        >>> from coembed import TensorRegressor
        >>> X, y, tasks = [[1], [2], [1], [2]], [1, 2, 2, 4], ["a", "a", "b", "b"]
        >>> model = TensorRegressor(lam=0.001).fit(X, y, tasks=tasks)
        >>> model.predict([[3]], tasks=["b"]).round(1).tolist()
        [6.0]
        """
        measurement = self._alike(X, None, tasks, labelled=False)[0]
        with self._threads():
            return self._fitted.fit.predict(measurement)

    def _scored(self, rows: Any) -> pl.DataFrame:
        return pl.DataFrame({"value": self.predict(rows)}).with_row_index("row")

    def evaluate(self, X: Any, y: Any = None, *, tasks: Any = None) -> dict[str, Any]:
        """Measure the errors of prediction on held-out rows.

        Parameters
        ----------
        X : matrix, table, path, list of matrices, array or LinearOperator
            The rows, in the form that `fit` had.
        y : array-like of shape (n_rows,) or str, optional
            Each row's value, or the name of a column of `X`. By default the column `value`.
        tasks : array-like or table of shape (n_rows, n_task_modes), optional
            Each row's task, with a column for each task index. By default the `task_columns` of
            `X`.

        Returns
        -------
        dict
            `rmse`, `mae` and `r2`; under `baseline`, a dict of the same for the training mean; and
            the counts `n_values` and `n_unknown_cells`, those with an index that the model lacks.

        Examples
        --------
        >>> from coembed import TensorRegressor
        >>> X, y, tasks = [[1], [2], [1], [2]], [1, 2, 2, 4], ["a", "a", "b", "b"]
        >>> model = TensorRegressor(lam=0.001).fit(X, y, tasks=tasks)
        >>> round(model.evaluate([[3], [3]], [3, 7], tasks=["a", "b"])["mae"], 1)
        0.5
        """
        rows, values = self._alike(X, y, tasks, labelled=True)
        with self._threads():
            return self._measured(rows, values, self._fitted.fit.predict(rows), rows.known())

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, tasks: Any = None
    ) -> float:
        """Return r2, the coefficient of determination, on held-out rows.

        Parameters
        ----------
        X : matrix, table, path, list of matrices, array or LinearOperator
            The rows, in the form that `fit` had.
        y : array-like of shape (n_rows,) or str, optional
            Each row's value, or the name of a column of `X`. By default the column `value`.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row: from 0, and not all 0.
        tasks : array-like or table of shape (n_rows, n_task_modes), optional
            Each row's task, with a column for each task index. By default the `task_columns` of
            `X`.

        Returns
        -------
        float
            At most 1. Higher is better.

        Examples
        --------
        >>> from coembed import TensorRegressor
        >>> X, y, tasks = [[1], [2], [1], [2]], [1, 2, 2, 4], ["a", "a", "b", "b"]
        >>> model = TensorRegressor(lam=0.001).fit(X, y, tasks=tasks)
        >>> round(model.score([[3], [3]], [3, 6], tasks=["a", "b"]), 2)
        1.0
        """
        measurement, values = self._alike(X, y, tasks, labelled=True)
        weights = None
        if sample_weight is not None:
            weights = checked_matrix(sample_weight, "sample_weight", ensure_2d=False)
            if weights.shape != values.shape or weights.min() < 0 or not weights.any():
                raise InputError("sample_weight must be a number from 0 for each row, not all 0.")
        with self._threads():
            return measure_values(values, self._fitted.fit.predict(measurement), weights)["r2"]

    def verify(self, X: Any, y: Any = None, *, tasks: Any = None) -> Verification:
        """Recompute the certificate from the training rows.

        Parameters
        ----------
        X : matrix, table, path, list of matrices, array or LinearOperator
            All the rows that the model was fitted and updated with.
        y : array-like of shape (n_rows,) or str, optional
            Each row's value, or the name of a column of `X`. By default the column `value`.
        tasks : array-like or table of shape (n_rows, n_task_modes), optional
            Each row's task, with a column for each task index. By default the `task_columns` of
            `X`.

        Returns
        -------
        Verification
            True if the certificate holds. It has both certificates, and the reason in words.

        Examples
        --------
        >>> from coembed import TensorRegressor
        >>> X, y, tasks = [[1], [2], [1], [2]], [1, 2, 2, 4], ["a", "a", "b", "b"]
        >>> model = TensorRegressor(lam=0.001).fit(X, y, tasks=tasks)
        >>> model.verify(X, y, tasks=tasks).holds
        True
        """
        given, state = self._alike(X, y, tasks, labelled=True), self._fitted
        with self._threads():
            if state.raw is None:
                return verified(state.fit, given, None, self.clip)
            own = state.raw.sample(state.design, state.backend)
            raw = state.design.measurement(own), own.values
            result = verified(state.fit, given, raw, self.clip)
        sound = state.design.follows_from(own)
        return unless_altered(result, None if sound else "terms or statistics of features")

    @property
    def coef_(self) -> FloatArray:
        """W in y's units, by encoded feature and `task_levels_`, without the shared model."""
        self._check_dense("The tensor of coefficients")
        fit = self._fitted.fit
        return fit.in_units(fit.estimate.dense())

    @property
    def task_levels_(self) -> list[Any]:
        """For each task mode, an array of its indices."""
        return [levels.ids.to_numpy() for levels in self._fitted.levels.values()]

    @property
    def feature_types_(self) -> dict[str, str]:
        """The kind that each column of a table was taken for; empty for a matrix."""
        feature_maps = self._fitted.design.feature_maps
        return {name: kind for each in feature_maps for name, kind in each.encoder.kinds.items()}
