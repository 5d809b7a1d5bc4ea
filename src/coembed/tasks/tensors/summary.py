"""The summaries of a regressor and a completer."""

import math
from typing import Any, TypeVar

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import InputError
from coembed.data.header import Expectation
from coembed.data.reader import as_table
from coembed.linalg.unfolding import balanced_factors, spectrum, unfold
from coembed.models.measurements import Probes
from coembed.models.network import Network
from coembed.models.splits import SplitTensor
from coembed.tables.columns import locate
from coembed.tables.ids import some_of
from coembed.tasks.summary import EmbeddingSpace, Objects, Summary, refuse_queries, spectrum_of
from coembed.tasks.tensors.completion import tables
from coembed.tasks.tensors.completion.fitted import FittedCompleter
from coembed.tasks.tensors.components import MOST_COMPONENTS, Components, decomposed
from coembed.tasks.tensors.dataset.levels import find_levels, index_column
from coembed.tasks.tensors.fitted import TensorState
from coembed.training.checks import also, whole
from coembed.training.memory import check_memory

State = TypeVar("State", bound=TensorState)

_MOST_DENSE_CELLS = 20_000_000
_CHUNK_CELLS = 1 << 20


class TensorSummary(Summary[State]):
    """Each mode of indices has a space of its own."""

    def spectra(self) -> dict[str, FloatArray]:
        fit, names = self.state.fit, self.state.names
        estimate, scale = fit.estimate, fit.unit
        if not fit.rank:
            return {}
        if isinstance(estimate, SplitTensor) and (
            len(names) == 2 or estimate.are_pairs or self._too_large
        ):
            return {
                f"part by {', '.join(names[mode] for mode in split.modes + split.across)}": (
                    spectrum_of(block) * scale / split.weight
                )
                for split, block in zip(estimate.splits, estimate.parameters.blocks, strict=True)
            }
        if isinstance(estimate, Network):
            estimate = _compressed(estimate)
            if math.prod(estimate.shape) > _MOST_DENSE_CELLS:
                raise InputError("The tensor's unfoldings are too large to decompose for a plot.")
        dense = estimate.dense().astype(np.float64)
        modes = enumerate(names if len(names) > 2 else ["model"])
        return {name: scale * spectrum(unfold(dense, (m,)), exact=False) for m, name in modes}

    @property
    def _too_large(self) -> bool:
        return math.prod(self.state.fit.shape) > _MOST_DENSE_CELLS

    def _points(self, mode: int) -> FloatArray:
        estimate = self.state.fit.estimate
        unfolded = isinstance(estimate, SplitTensor) and not estimate.are_pairs
        if unfolded and len(self.state.names) > 2 and self._too_large:
            raise InputError(
                "A sum of unfoldings has embeddings only by way of the whole tensor, and this one "
                "is too large. Ask `predict` for the cells that you need."
            )
        return estimate.points(mode)

    def _counts(self, mode: int) -> FloatArray | None:
        return None

    def spaces(self) -> list[EmbeddingSpace]:
        return [
            EmbeddingSpace(
                [Objects(self.state.names[m], levels.ids, self._points(m), self._counts(m))]
            )
            for m, levels in self.state.levels.items()
        ]

    def trials(self) -> pl.DataFrame:
        trials: pl.DataFrame = self.model._trials()
        return trials

    def remarks(self) -> list[str]:
        fit, remarks = self.state.fit, []
        if not self.record.settings.is_convex(len(fit.shape)):
            remarks.append(
                f"The penalty {self.record.settings.penalty!r} cannot always be certified; "
                "certified=True keeps the search to those that can."
            )
        if (name := self.state.scaled_mode) is not None:
            remarks.append(
                f"Each slice of {name!r} has a unit of its own, so the objective, the validation "
                "errors and the singular values are in each slice's standard deviations."
            )
        if fit.gain != 1:
            remarks.append(
                f"Predictions are then rescaled by {fit.gain:g}, which validation chose. That step "
                "is outside the certificate."
            )
        return remarks

    def vectors(self, queries: Any, side: str | None) -> list[Objects]:
        raise InputError(
            "A regressor ranks nothing, so it has no vectors for an index. Read its coef_, or "
            "export the tasks' embeddings with --embeddings (embeddings=True in Python)."
        )


class CompleterSummary(TensorSummary[FittedCompleter]):
    """The targets are one mode's levels, and a query fixes all the other modes."""

    def _counts(self, mode: int) -> FloatArray:
        observed = self.state.observed
        return np.bincount(observed.places[mode], minlength=observed.shape[mode]) * 1.0

    def filled(self, level: float | None, steps: int | None) -> pl.DataFrame:
        """Return a row for every cell, and for any forecast."""
        self.model._check_dense("The whole tensor")
        with self.threads():
            return tables.filled_table(self.state, level, steps)

    def forecast(self, steps: int, level: float | None) -> pl.DataFrame:
        """Return a forecast as a table, whatever the training data was."""
        state = self.state
        with self.threads():
            block = state.answers.ahead(steps, level)
        if state.series is not None and state.observed.is_wide:
            return tables.like_input(state, state.series, block)
        return tables.long_table(state, block)

    def forecast_array(self, steps: int) -> FloatArray:
        """Return a forecast as an array, whatever the training data was."""
        with self.threads():
            return self.state.answers.ahead(steps).band[0]

    def components(self, n: int | str) -> Components:
        """Return rank-one parts, whose factors are Polars frames."""
        if not also(whole(1, MOST_COMPONENTS), "auto").allows(n):
            raise InputError(f"n={n!r} cannot be used. Give 'auto', or 1 to {MOST_COMPONENTS}.")
        weights, factors, shares = decomposed(
            self.model.complete(), None if n == "auto" else int(n)
        )
        names, state = [f"component_{k + 1}" for k in range(weights.size)], self.state
        frames = {
            name: pl.DataFrame([state.levels[mode].ids.alias(name), *map(pl.Series, names, own.T)])
            for mode, (name, own) in enumerate(zip(state.names, factors, strict=True))
        }
        return Components(weights, frames, shares)

    def remarks(self) -> list[str]:
        if (series := self.state.series) is None:
            rows = self.state.row_model
            return [*super().remarks(), *([] if rows is None else [rows.remark])]
        return [
            *super().remarks(),
            "The certificate is for the low-rank part and for the time term. The time term's "
            "variances, the mix of methods, forecasts and intervals are estimated, not proven.",
            series.verdict(self.model.metric),
        ]

    def beyond_vectors(self) -> str | None:
        if other := self.state.mixed_with:
            return f"Inner products are the low-rank part alone, without {other}."
        if self.state.fit.loss.linked:
            return "Inner products are the logarithms, or the log-odds, of the predictions."
        if self.state.fit.limits is None:
            return None
        return "Inner products are the predictions before clip=True holds them within limits."

    def vectors(self, queries: Any, side: str | None) -> list[Objects]:
        state, fit = self.state, self.state.fit
        names, effects = state.names, fit.offsets.effects
        if len(names) == 2:
            refuse_queries(queries, "row and column")
            mode, estimate = 1, fit.estimate
            if isinstance(estimate, Network):  # Its points leave out a core, or turn its bonds.
                rows, basis = _matrix_factors(estimate)
            else:
                rows, basis = estimate.points(0), estimate.first_mode_basis()
            vectors = self._query_vectors(rows, {0: np.arange(len(rows))})
            asked = [Objects(names[0], state.levels[0].ids, vectors)]
        else:
            mode = names.index(side) if side in names else self._left_out(queries)
            points = self._points(mode).astype(np.float64)
            if fit.record.settings.penalty == "pairwise":  # Other pairs are constant along it.
                points = np.column_stack([points, np.ones(len(points))])
            basis = np.linalg.qr(points)[0]
            asked = [] if queries is None else [self._fibres(queries, mode, basis)]
        targets = np.column_stack([basis, np.ones(len(basis)), effects[mode]])
        if (units := fit.units) is not None and units.mode == mode:
            targets *= units.spreads[:-1, None]
            targets[:, -1] += units.centres[:-1]
        return [*asked, Objects(names[mode], state.levels[mode].ids, targets)]

    def _query_vectors(self, points: FloatArray, places: dict[int, IntArray]) -> FloatArray:
        """Return the vectors of queries, which have these `places` in the modes that they fix."""
        fit = self.state.fit
        biases = np.sum([fit.offsets.effects[m][at] for m, at in places.items()], axis=0)
        scaled = fit.unit * points.astype(np.float64)
        vectors = np.column_stack([scaled, fit.offsets.mean + biases, np.ones(len(points))])
        if (units := fit.units) is not None and units.mode in places:
            vectors *= units.spreads[places[units.mode], None]
            vectors[:, -2] += units.centres[places[units.mode]]
        return vectors

    def _left_out(self, queries: Any) -> int:
        """Return the mode that named queries leave open, or else the last."""
        names = self.state.names
        given = [] if queries is None else self._table(queries).names
        absent = [mode for mode, name in enumerate(names) if name not in given]
        return absent[0] if len(absent) == 1 else len(names) - 1

    def _table(self, queries: Any) -> Any:
        return as_table(queries, "queries", Expectation(tuple(self.state.names)))

    def _fibres(self, queries: Any, mode: int, basis: FloatArray) -> Objects:
        """Return each query's values along `mode` in `basis`, which spans all such fibres."""
        state, fit, size = self.state, self.state.fit, len(basis)
        places = self._places(queries, mode)
        n_rows = len(next(iter(places.values())))
        check_memory(24.0 * n_rows * basis.shape[1], "The queries' vectors", "Give fewer.")
        points, height = np.zeros((n_rows, basis.shape[1])), max(_CHUNK_CELLS // size, 1)
        for first in range(0, n_rows, height):
            chunk = points[first : first + height]
            cells = {m: np.repeat(at[first : first + height], size) for m, at in places.items()}
            cells[mode] = np.tile(np.arange(size), len(chunk))
            probes = Probes(tuple(cells[m] for m in state.levels), fit.shape)
            chunk[:] = fit.estimate.measure(probes).reshape(-1, size) @ basis
        return Objects.of_rows(self._query_vectors(points, places))

    def _places(self, queries: Any, open_mode: int) -> dict[int, IntArray]:
        table, places = self._table(queries), {}
        fixed = {m: name for m, name in enumerate(self.state.names) if m != open_mode}
        by_name = bool(set(fixed.values()) & set(table.names))
        if not by_name and len(table.names) != len(fixed):
            raise InputError(
                f"{table.source}: each query needs {len(fixed)} indices: "
                f"{', '.join(fixed.values())}."
            )
        for position, (mode, name) in enumerate(fixed.items()):
            ids = index_column(table, locate(table, "index", name) if by_name else position)
            places[mode] = find_levels(self.state.levels[mode], ids)
            if len(unknown := ids.filter(places[mode] < 0)):
                raise InputError(
                    f"{table.source}: {name!r} has no level {some_of(unknown)}. Leave those out."
                )
        return places


def _compressed(network: Network) -> Network:
    """Return a small network whose unfoldings have the same singular values."""
    factors = [
        np.linalg.qr(network.points(mode).astype(np.float64)).R.reshape(-1, *factor.shape[1:])
        for mode, factor in enumerate(network.factors[: network.order])
    ]
    return network.with_factors(factors + network.factors[network.order :])


def _matrix_factors(network: Network) -> tuple[FloatArray, FloatArray]:
    """Return two factors whose product is a network of order two."""
    bases = [np.linalg.qr(network.points(mode).astype(np.float64))[0] for mode in (0, 1)]
    if not network.factors[0].size:
        return bases[0], bases[1]
    left, right = balanced_factors(_compressed(network).dense())
    return bases[0] @ left, bases[1] @ right
