"""What the completer and the regressor have in common when they answer."""

import math
from typing import Any, TypeVar

import numpy as np
import polars as pl

from coembed.core.arrays import BoolArray, FloatArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.evaluation.values import measure_values
from coembed.linalg.unfolding import balanced_factors, unfold
from coembed.models.measurements import Measurement
from coembed.models.network import Network
from coembed.ranking.scorer import nearest
from coembed.tables.ids import some_of
from coembed.tables.table import Table
from coembed.tasks.predictor import Predictor, ranking_frame
from coembed.tasks.tensors.dataset.levels import find_levels, index_column
from coembed.tasks.tensors.fitted import TensorState
from coembed.tasks.tensors.model import TensorSettings, modes_named
from coembed.training.checks import as_list
from coembed.training.memory import check_memory
from coembed.training.parameters import check_arguments

State = TypeVar("State", bound=TensorState)


class TensorPredictor(Predictor[State]):
    """A model of values that are measured from one tensor."""

    clip: bool

    def _measured(
        self, measurement: Measurement, values: FloatArray, predicted: FloatArray, known: BoolArray
    ) -> dict[str, Any]:
        baseline = measure_values(values, self._fitted.fit.baseline(measurement))
        counts = {"n_values": values.size, "n_unknown_cells": int(np.sum(~known))}
        return {**measure_values(values, predicted), "baseline": baseline, **counts}

    def _check_dense(self, what: str) -> None:
        shape = self._fitted.fit.shape
        remedy = "Ask `predict` for the cells that you need."
        check_memory(32.0 * math.prod(shape), f"{what} of the shape {shape}", remedy)

    def similar_levels(
        self, levels: Any = None, k: int = 10, *, mode: str | int | None = None
    ) -> Any:
        """Return the nearest `k` indices to each index of one mode, by cosine.

        Parameters
        ----------
        levels : index or list, optional
            The indices to find neighbours of. By default all of the mode's.
        k : int, default=10
            The length of each list.
        mode : str or int, optional
            The mode, by name or by position from 0. By default the first that is an index, and not
            features.

        Returns
        -------
        DataFrame
            The columns `level`, `similar_level`, `rank` (from 1) and `score`, the cosine.

        Raises
        ------
        InputError
            If the mode is one of features, or lacks one of `levels`.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.outer([1, 2, -1], [1, 2, 3, 4])
        >>> model = TensorCompleter(penalty="overlapped", lam=0.1, standardize=False).fit(data)
        >>> model.similar_levels(0, k=1)["similar_level"].to_list()
        [1]
        """
        check_arguments(k=k)
        state = self._fitted
        place = next(iter(modes_named(mode, state.names, "mode") or state.levels), None)
        if place not in state.levels:
            raise InputError("Only a mode of indices or tasks has levels to compare. Choose one.")
        asked = (own := state.levels[place]).ids
        if levels is not None:
            asked = index_column(Table.of_rows(as_list(levels), "levels"), 0)
        if len(odd := asked.filter((rows := find_levels(own, asked)) < 0)):
            raise InputError(f"{state.names[place]!r} has no level {some_of(odd)}.")
        if len(state.names) > 2 and not isinstance(state.fit.estimate, Network):
            self._check_dense("Comparing slices")
        with self._threads():
            points = state.fit.estimate.points(place)
            ranking = nearest(points, rows, min(k, len(own)), "alignment")[0]
        table = ranking_frame(("level", "similar_level"), own.ids.gather(rows), own.ids, ranking)
        return self._table(table)

    def to_tensorly(self) -> Any:
        """Return the low-rank part as a decomposition in TensorLy's form.

        It is in the values' units, but without offsets such as the mean and biases. Under a
        Poisson or logistic loss it adds to the logarithm or the log-odds.

        Returns
        -------
        tuple or list of ndarray
            `(weights, factors)` for the penalty `"nuclear"`, a list of cores for `"train"` and
            `"ring"`, and otherwise Tucker's `(core, factors)`. `factors` has a matrix of shape
            (mode's size, rank) for each mode.

        Warns
        -----
        DataWarning
            If predictions also come from a time term or a Gaussian mixture, which this leaves out.

        Examples
        --------
        >>> import numpy as np
        >>> from coembed import TensorCompleter
        >>> data = np.outer([1, 2, -1], [1, 2, 3, 4])
        >>> model = TensorCompleter(penalty="overlapped", lam=0.1, standardize=False).fit(data)
        >>> core, factors = model.to_tensorly()
        >>> [factor.shape for factor in factors]
        [(3, 1), (4, 1)]
        """
        fit = self._fitted.fit
        if other := self._fitted.mixed_with:
            warn(
                f"This is the low-rank part alone, without {other}. For factors of the whole "
                "completed tensor, use `components`.",
                DataWarning,
            )
        estimate, scale = fit.estimate, fit.unit
        if not isinstance(estimate, Network):
            self._check_dense("A Tucker form")
            core, factors = scale * estimate.dense(), []
            for _ in fit.shape:  # Each contraction brings the next mode to the front.
                left = (
                    balanced_factors(unfold(core, (0,)))[0] if core.any() else np.eye(len(core), 1)
                )
                factors.append(left / np.linalg.norm(left, axis=0))
                core = np.tensordot(core, factors[-1], (0, 0))
            return core, fit.factors_in_units(factors)
        factors = fit.factors_in_units([factor.astype(np.float64) for factor in estimate.factors])
        if estimate.kind == "tucker":
            return scale * factors[-1], factors[:-1]
        if estimate.kind != "nuclear":
            return [f.swapaxes(0, 1) * (1 if n else scale) for n, f in enumerate(factors)]
        lengths = [np.linalg.norm(factor, axis=0) for factor in factors]
        return scale * np.prod(lengths, axis=0), list(map(np.divide, factors, lengths))

    def _trials(self) -> pl.DataFrame:
        names = self._fitted.path_columns
        path, errors = self._fitted.record.path(names), -pl.col("score")
        unused = [name for name in names[2:] if not path[name].to_numpy().any()]
        path = path.with_columns(score=errors.sqrt() if self.metric == "rmse" else errors)
        weights = [trial.settings.mode_weights or [] for trial in self._fitted.record.trials]
        if any(own != weights[0] for own in weights):
            spelled = [",".join(f"{each:g}" for each in own) for own in weights]
            path = path.insert_column(-2, pl.Series("mode_weights", spelled))
        kept = [name for name in path.columns if name not in ("penalty", *unused)]
        # `select` would hang in a forked child, which must be able to unpickle a model.
        return pl.DataFrame([path[name] for name in ("penalty", *kept)])

    @property
    def path_(self) -> Any:
        """A table of the trials that ``"auto"`` ran. `score` is the validation error."""
        return self._table(self._trials())

    @property
    def race_(self) -> Any:
        """Each penalty's best trial, the least error first, and whether it can be certified."""
        return self._table(self._race())

    def _race(self) -> pl.DataFrame:
        order = len(self._fitted.names)
        best = (
            self._trials()
            .sort("score", maintain_order=True)
            .unique("penalty", keep="first", maintain_order=True)
        )
        convex = [TensorSettings(penalty=name).is_convex(order) for name in best["penalty"]]
        return best.with_columns(convex=pl.Series(convex, dtype=pl.Boolean))

    @property
    def penalty_(self) -> str:
        """The `penalty` of the final fit."""
        return self._fitted.record.settings.penalty

    @property
    def ranks_(self) -> tuple[int, ...]:
        """The rank of each penalised unfolding; or the terms, core sizes or bonds."""
        return self._fitted.fit.estimate.ranks

    @property
    def alpha_(self) -> float:
        """The `alpha` of the final fit; 0 unless its penalty is the envelope."""
        return self._fitted.record.settings.alpha

    @property
    def smoothness_(self) -> float:
        """The `smoothness` of the final fit."""
        return self._fitted.record.settings.smoothness

    @property
    def biases_(self) -> bool:
        """Whether the final fit has biases."""
        return self._fitted.record.settings.biases

    @property
    def scale_(self) -> str | None:
        """The name of the mode whose slices have units of their own, or None."""
        return self._fitted.scaled_mode

    @property
    def rescale_(self) -> float:
        """The factor by which the low-rank part's shrinkage is undone; 1 if it is not."""
        return self._fitted.fit.gain

    @property
    def guarantee_(self) -> str:
        """What the certificate covers, in words."""
        return self._fitted.guarantee
