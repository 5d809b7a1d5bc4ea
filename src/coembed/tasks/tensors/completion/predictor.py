"""A completer's answers and fitted attributes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.certificate import Verification
from coembed.core.errors import DataWarning, InputError, warn
from coembed.models.measurements import Probes
from coembed.tables.table import is_frame
from coembed.tasks.tensors.completion import fold_in, tables
from coembed.tasks.tensors.completion.fitted import FittedCompleter
from coembed.tasks.tensors.components import Components
from coembed.tasks.tensors.dataset.observations import Observations, Reading, read_observations
from coembed.tasks.tensors.intervals import check_level
from coembed.tasks.tensors.predictor import TensorPredictor
from coembed.tasks.tensors.summary import CompleterSummary
from coembed.tasks.tensors.verification import verified
from coembed.training.checks import as_list, number
from coembed.training.parameters import Columns
from coembed.training.table import Kind


class CompleterPredictor(TensorPredictor[FittedCompleter]):
    """A `TensorCompleter` but for fitting and saving."""

    _kind = Kind.TensorCompleter
    _state_type = FittedCompleter
    index: Columns
    missing_values: float | Sequence[float] | None

    def _summary(self) -> CompleterSummary:
        return CompleterSummary(self, self._fitted)

    def complete(self) -> FloatArray:
        """Return the whole tensor, with its gaps filled.

        Returns
        -------
        ndarray
            The tensor, with each mode in the order of `index_levels_`. Observed cells are kept.

        Raises
        ------
        InputError
            If the tensor does not fit in memory. Ask `predict` for the cells that you need.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.array([[1, 2, 3], [2, np.nan, 4], [3, 4, 5]])
        >>> model = TensorCompleter(lam=0.01).fit(data)
        >>> model.complete()[1].round().tolist()
        [2.0, 3.0, 4.0]
        """
        self._check_dense("The whole tensor")
        with self._threads():
            return self._fitted.answers.whole().band[0]

    def complete_interval(self, level: float = 0.9) -> tuple[FloatArray, FloatArray]:
        """Return the ends of an interval for every cell.

        The widths come from the errors on held-out cells. Unlike the certificate they are
        empirical: they hold on average, as far as the gaps resemble the cells that were held out.

        Parameters
        ----------
        level : float, default=0.9
            The share of the missing values that should lie within their intervals.

        Returns
        -------
        lower, upper : ndarray
            Each like `complete()`. In an observed cell both are its value.

        Raises
        ------
        InputError
            If too few values can be held out for such a `level`.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.add.outer(np.arange(9.0), np.arange(9.0))
        >>> data[4, 4] = np.nan
        >>> lower, upper = TensorCompleter(lam=0.1).fit(data).complete_interval()
        >>> bool(lower[4, 4] < 8 < upper[4, 4]), float(upper[0, 1])
        (True, 1.0)
        """
        check_level(level)
        self._check_dense("The whole tensor")
        with self._threads():
            _, lower, upper = self._fitted.answers.whole(level).band
        return lower, upper

    def forecast(self, steps: int = 1, *, level: float | None = None) -> Any:
        """Return the next slices of the coarsest time mode, such as tomorrow.

        Parameters
        ----------
        steps : int, default=1
            How many slices. Where times of day were folded, or a `period` was given, that is how
            many cycles.
        level : float, optional
            Add intervals that should cover this share of the values. They are empirical, from the
            errors of forecasts of the latest past.

        Returns
        -------
        ndarray, tuple of ndarray, or DataFrame
            An array or a table like the training data, with the new times alone. With `level`,
            the arrays `(values, lower, upper)`, or a long table with the columns `lower` and
            `upper`.

        Raises
        ------
        InputError
            If the model has no time mode.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.tile([[[1.0, 5, 3]], [[2, 9, 4]]], (1, 10, 1))  # Sensor, day, slot.
        >>> model = TensorCompleter(time_modes=[1, 2], lam=1).fit(data)
        >>> model.forecast(1).round().tolist()
        [[[1.0, 5.0, 3.0]], [[2.0, 9.0, 4.0]]]
        """
        state = self._fitted
        with self._threads():
            block = state.answers.ahead(steps, level)
        if state.series is None or not (state.observed.is_wide or state.observed.value_name):
            return block.band[0] if level is None else tuple(block.band)
        table = tables.like_input(state, state.series, block)
        return tables.with_zones(self._table(table), table)

    def outliers(self, threshold: float = 5.0) -> Any:
        """List the observed cells that lie far from the model's estimate.

        Fit with ``loss="huber"`` for this, or the outliers pull the estimates towards themselves.

        Parameters
        ----------
        threshold : float, default=5.0
            The least distance, in standard deviations of the usual error.

        Returns
        -------
        DataFrame
            A column for each mode, the value, its `estimate`, and the signed `deviations` between
            the two. The furthest is first.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.add.outer(np.arange(9.0), np.arange(9.0))
        >>> data[2, 3] = 50
        >>> TensorCompleter(loss="huber", lam=1).fit(data).outliers().row(0)[:3]
        (2, 3, 50.0)
        """
        if not number(0).allows(threshold):
            raise InputError(f"threshold={threshold!r} cannot be used. Give a number from 0.")
        with self._threads():
            return self._table(tables.outlier_table(self._fitted, threshold))

    def components(self, n: int | str = "auto") -> Components:
        """Describe the completed tensor by a few rank-one parts (a CP decomposition).

        The starts are fixed, so the result repeats. It is a description, and has no certificate.

        Parameters
        ----------
        n : int or str, default='auto'
            How many parts, up to 50. "auto" takes up to 8, as long as each explains 1% of the sum
            of squares, or a tenth of what is left and at least 0.1%.

        Returns
        -------
        Components
            `weights`, of shape (n,). `factors`, a dict from each mode's name to a table of its
            indices and a unit column for each part. `shares`, of the tensor's sum of squares, that
            each part explains beyond those before it; and `explained`, their sum.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> parts = TensorCompleter(lam=0.01).fit(np.outer([3, 4], [1, 2, 2])).components()
        >>> parts.weights.round().tolist(), round(parts.explained, 3)
        ([15.0], 1.0)
        >>> parts.factors["mode_0"]["component_1"].round(2).to_list()
        [0.6, 0.8]
        """
        state = self._fitted
        with self._threads():
            found = self._summary().components(n)
        factors = {name: self._table(found.factors[name]) for name in state.names}
        return replace(found, factors=factors)

    def predict(self, indices: Any = None, *, level: float | None = None) -> Any:
        """Return the model's values at given cells, or at every missing cell.

        Parameters
        ----------
        indices : table, array or path, optional
            A row for each cell, with its index in each mode: the shape (n_cells, n_modes). In
            a time mode it may be any step, such as one that lies ahead.
        level : float, optional
            Add intervals, as `complete_interval` does.

        Returns
        -------
        ndarray of shape (n_cells,), tuple of ndarray, or DataFrame
            The values, in row order; with `level`, `(values, lower, upper)`. Without `indices`, a
            table of every missing cell, with a column for each mode, one for the value, and with
            `level` the columns `lower` and `upper`.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.array([[1, 2, 3], [2, np.nan, 4], [3, 4, 5]])
        >>> model = TensorCompleter(lam=0.01).fit(data)
        >>> model.predict([(1, 1)]).round().tolist()
        [3.0]
        >>> model.predict().columns
        ['mode_0', 'mode_1', 'value']
        """
        state = self._fitted
        with self._threads():
            if indices is not None:
                band = state.answers.at(state.read_indices(indices), level)[0]
                return band[0] if level is None else tuple(band)
            self._check_dense("The whole tensor")
            return self._table(tables.missing_table(state, level))

    def _scored(self, rows: Any, level: float | None = None) -> pl.DataFrame:
        state = self._fitted
        indices = state.read_indices(rows)
        return state.frame(indices, *state.answers.at(indices, level)[0])

    def transform(self, new_slices: Any) -> FloatArray:
        """Fill the gaps of new slices of the first mode, such as new rows, without a refit.

        Parameters
        ----------
        new_slices : array or table
            Slices with NaN in their gaps. All modes but the first are those of the training data.

        Returns
        -------
        ndarray of shape (n_slices, ...)
            The slices with their gaps filled. Observed cells are kept.

        Warns
        -----
        DataWarning
            If the model has a time term, which new slices do not get. Use `update` for that.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.array([[1, 2, 3], [2, np.nan, 4], [3, 4, 5]])
        >>> model = TensorCompleter(lam=0.01).fit(data)
        >>> model.transform([[3, np.nan, 5]]).round().tolist()
        [[3.0, 4.0, 5.0]]
        """
        state = self._fitted
        label = as_list(self.index) if state.observed.is_wide and is_frame(new_slices) else []
        reading = Reading(label, None, as_list(self.missing_values), True, state.known_columns)
        given = read_observations(new_slices, "X", reading)
        with self._threads():
            return fold_in.filled(state, given)

    def _alike(self, data: Any, what: str, mask: Any) -> Observations:
        return self._fitted.read_alike(data, what, as_list(self.missing_values), mask)

    def evaluate(self, test: Any, *, mask: Any = None) -> dict[str, Any]:
        """Measure the errors of prediction on the observed cells of `test`.

        Parameters
        ----------
        test : array, table, sparse matrix or path
            Held-out cells, in the form of the training data.
        mask : array-like of bool, optional
            True where a cell of an array is observed. It has the array's shape.

        Returns
        -------
        dict
            `rmse`, `mae` and `r2`; under `baseline`, a dict of the same for the training mean; and
            the counts `n_values` and `n_unknown_cells`, those with an index that the model lacks.

        Raises
        ------
        InputError
            If `test` has no observed cell, or the model knows none of its indices in some mode.

        Warns
        -----
        DataWarning
            If some of the cells were observed in training.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.array([[1, 2, 3], [2, np.nan, 4], [3, 4, 5]])
        >>> model = TensorCompleter(lam=0.01).fit(data)
        >>> metrics = model.evaluate(np.where(np.isnan(data), 3.5, np.nan))
        >>> round(metrics["mae"], 1), metrics["n_values"]
        (0.5, 1)
        """
        read = self._alike(test, "test", mask)
        if not (values := read.values).size:
            raise InputError(
                "The test data has no observed cell. Check any mask and missing_values."
            )
        with self._threads():
            (predicted,), cells = self._fitted.answers.at(read.indices())
        modes = zip(self._fitted.names, cells.modes, strict=True)
        if strange := [name for name, places in modes if places.max() < 0]:
            raise InputError(
                f"The model knows no index of {strange[0]!r} in the test data. Spell them alike."
            )
        if n_seen := self._fitted.count_observed(read.indices()):
            warn(
                f"{n_seen:,} of the {values.size:,} test cells were observed in training. To "
                "measure how gaps are filled, make those missing.",
                DataWarning,
            )
        return self._measured(cells, values, predicted, cells.known())

    def score(self, test: Any, y: None = None) -> float:
        """Return r2, the coefficient of determination, on the observed cells of `test`.

        Parameters
        ----------
        test : array, table, sparse matrix or path
            Held-out cells, in the form of the training data.
        y : None, optional
            Not used. It is there for scikit-learn.

        Returns
        -------
        float
            At most 1. Higher is better.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> full, hidden = np.add.outer(np.arange(6.0), np.arange(6.0)), np.eye(6, dtype=bool)
        >>> model = TensorCompleter(lam=0.01).fit(full, mask=~hidden)
        >>> model.score(np.where(hidden, full, np.nan)) > 0.9
        True
        """
        return float(self.evaluate(test)["r2"])

    def verify(self, data: Any, *, mask: Any = None) -> Verification:
        """Recompute the certificate from the training data.

        Parameters
        ----------
        data : array, table, sparse matrix or path
            All the cells that the model was fitted and updated with.
        mask : array-like of bool, optional
            True where a cell of an array is observed. It has the array's shape.

        Returns
        -------
        Verification
            True if the certificate holds. It has both certificates, and the reason in words.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.array([[1, 2, 3], [2, np.nan, 4], [3, 4, 5]])
        >>> model = TensorCompleter(lam=0.01).fit(data)
        >>> model.verify(data).holds
        True
        """
        state, read = self._fitted, self._alike(data, "data", mask)
        own, given = state.observed, (state.cells(read.indices()), read.values)
        kept = Probes(own.places, own.shape), own.values
        with self._threads():
            return verified(state.fit, given, kept, self.clip, state.answers.other_parts(*given))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the columns of a completed matrix, as scikit-learn's pipelines need.

        Parameters
        ----------
        input_features : array-like of str, optional
            Names to return in place of the model's own.

        Returns
        -------
        ndarray of shape (n_columns,)
            The indices of the second mode as text, or `input_features`.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.array([[1, 2, 3], [2, np.nan, 4], [3, 4, 5]])
        >>> model = TensorCompleter(lam=0.01).fit(data)
        >>> model.get_feature_names_out().tolist()
        ['0', '1', '2']
        """
        own = self._fitted.levels[1].ids.cast(pl.String).to_list()
        return np.array(own if input_features is None else input_features, object)

    @property
    def index_levels_(self) -> list[Any]:
        """For each mode, an array of its indices in the order of `complete`."""
        return [levels.ids.to_numpy() for levels in self._fitted.levels.values()]

    @property
    def index_names_(self) -> list[str]:
        """The name of each mode."""
        return list(self._fitted.names)

    def _race(self) -> pl.DataFrame:
        return tables.with_methods(super()._race(), self._fitted, self.metric)

    @property
    def time_modes_(self) -> list[str]:
        """The names of the modes that were taken as time, from coarse to fine."""
        return list(self._fitted.sizes().get("time_modes", []))

    @property
    def period_(self) -> int | None:
        """The steps in a cycle, if a time mode was folded."""
        series = self._fitted.series
        return series.timeline.period if series and series.timeline.period > 1 else None

    @property
    def validation_(self) -> Any:
        """With time modes, each method's weight and held-out error in each kind of gap."""
        return self._table(tables.validation_table(self._fitted.series))
