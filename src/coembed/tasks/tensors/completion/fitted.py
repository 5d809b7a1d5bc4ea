"""All that a fitted completer knows, its answers by cell, and its members of the model file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from coembed.core.arrays import Arrays, BoolArray, FloatArray, IntArray
from coembed.core.certificate import LOW_RANK
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.header import Expectation
from coembed.data.reader import as_table
from coembed.evaluation.folds import group_numbers
from coembed.io.frostt import is_frostt
from coembed.models.measurements import Probes
from coembed.storage.packing import inside, nested
from coembed.tables.columns import locate
from coembed.tables.ids import IdMap, some_of
from coembed.tables.names import is_unnamed
from coembed.tables.table import Table
from coembed.tasks.tensors.completion.row_model import RowModel
from coembed.tasks.tensors.dataset.levels import find_levels, index_column
from coembed.tasks.tensors.dataset.observations import (
    Observations,
    Reading,
    load_tensor,
    read_observations,
)
from coembed.tasks.tensors.fitted import FittedTensor, TensorState
from coembed.tasks.tensors.series.fitted import Series

if TYPE_CHECKING:
    from coembed.tasks.tensors.completion.answers import Answers


@dataclass(frozen=True, eq=False)
class FittedCompleter(TensorState):
    """A fit, and the cells that it was fitted to."""

    observed: Observations
    batches: tuple[str, ...] = ()
    series: Series | None = None
    row_model: RowModel | None = None

    @classmethod
    def of(
        cls,
        fit: FittedTensor,
        cells: Observations,
        backend: str,
        batches: Sequence[str],
        series: Series | None,
    ) -> Self:
        return cls(
            fit, cells.names, dict(enumerate(cells.levels)), backend, cells, tuple(batches), series
        )

    def sizes(self) -> dict[str, Any]:
        own = self.observed
        sizes = {**super().sizes(), "columns": dict(own.roles), "unused_columns": [*own.unused]}
        sizes["guarantee"] = self.guarantee
        if (series := self.series) is None:
            return sizes
        times = {"time_modes": [self.names[mode] for mode in series.timeline.modes]}
        return sizes | times | {"cycles_by_slots": list(series.term.core.shape[-2:])}

    @property
    def guarantee(self) -> str:
        if self.row_model is None:
            return self.fit.guarantee
        own = self.record.certificate.parts[LOW_RANK].status
        return f"Not certified: {self.row_model.remark} The low-rank part alone is {own!r}."

    @property
    def mixed_with(self) -> str | None:
        """What shares in the predictions, besides the low-rank part."""
        if self.series is not None:
            return "the time term"
        return None if self.row_model is None else "the Gaussian mixture"

    @cached_property
    def answers(self) -> "Answers":
        from coembed.tasks.tensors.completion.answers import Answers  # It imports this module.

        return Answers(self)

    @property
    def known_columns(self) -> list[str]:
        """The header, if the training data was a matrix with one."""
        ids = self.levels[1].ids
        return ids.to_list() if self.observed.is_wide and ids.dtype == pl.String else []

    def _positions(self, table: Table) -> list[int]:
        """Find the index columns of a later table: by name, or else as the first ones."""
        order = len(self.names)
        if len(table.names) < order:
            raise InputError(
                f"{table.source}: each row needs {order} indices: {', '.join(self.names)}."
            )
        own_names = self.observed.value_name is not None and not is_unnamed(self.names[0])
        if (table.named and own_names) or set(self.names) <= set(table.names):
            return [locate(table, "index", name) for name in self.names]
        return list(range(order))

    def read_indices(self, indices: Any) -> list[pl.Series]:
        """Read rows of indices, or a tuple of index arrays such as `numpy.nonzero` returns."""
        if is_frostt(indices) and self.observed.value_name is None:  # It counts positions from 1.
            return self.read_alike(indices, "indices", (), None).indices()
        if isinstance(indices, tuple) and all(isinstance(each, np.ndarray) for each in indices):
            indices = np.column_stack(indices)
        elif isinstance(indices, tuple) and all(map(np.isscalar, indices)):
            indices = [indices]
        known = Expectation(
            tuple(self.names), lambda text: any(text in ids for ids in self.levels.values())
        )
        table = as_table(indices, "indices", known)
        if not len(table):
            return [ids.ids.clear() for ids in self.levels.values()]
        return [index_column(table, position) for position in self._positions(table)]

    def cells(
        self, indices: Sequence[pl.Series], timed: dict[int, BoolArray] | None = None
    ) -> Probes:
        """Find cells by their indices. One that training did not have becomes -1.

        That is flagged, except where it is `timed`: a step of that mode's timeline.
        """
        places: list[IntArray] = []
        for name, levels, ids in zip(self.names, self.levels.values(), indices, strict=True):
            places.append(find_levels(levels, ids))
            strange = (places[-1] < 0) & ~np.asarray((timed or {}).get(len(places) - 1, False))
            if len(new := ids.filter(strange)):
                fallback = "They get the mean and the other modes' biases."
                warn(f"Unknown indices of {name!r}: {some_of(new)}. {fallback}", DataWarning)
        return Probes(tuple(places), self.fit.shape)

    def frame(self, indices: Sequence[pl.Series], *band: FloatArray) -> pl.DataFrame:
        """Return a table of cells with their values, and perhaps an interval's two ends."""
        columns = [ids.alias(name) for name, ids in zip(self.names, indices, strict=True)]
        name = self.observed.value_name or "0"
        name = self.free_name("value") if is_unnamed(name) else name
        names = name, *map(self.free_name, ("lower", "upper"))
        return pl.DataFrame([*columns, *map(pl.Series, names, band)])

    def free_name(self, name: str) -> str:
        """Return a name for a further column, which none of the data's own has."""
        while name in (*self.names, self.observed.value_name):
            name += "_"
        return name

    def read_alike(
        self, data: Any, what: str, missing_values: Sequence[float], mask: Any, grown: bool = False
    ) -> Observations:
        """Read more cells of the same tensor, in any form. A `grown` one may have another shape."""
        own, order = self.observed, len(self.names)
        earlier = self.known_columns, grown, bool(own.row_names)
        reading = Reading((), None, missing_values, order == 2, *earlier)
        given, what = load_tensor(
            data, what, Reading(self.names, own.value_name) if own.value_name else reading
        )
        if isinstance(given, Table) and len(given):
            alike = own.is_wide or len(given.names) - given.n_index == own.shape[-1] * (order == 2)
            listed = own.value_name or (len(given.names) == order + 1 and not alike)
            if listed or set(own.names) < set(given.names):
                value = own.value_name if own.value_name in given.names else None
                reading = Reading(self._positions(given), value, missing_values)
            elif (label := own.row_names.get("row names", "")) in given.names and given.named:
                reading = replace(reading, index=[] if given.n_index else [label])
        read = read_observations(given, what, reading, mask)
        by_name = read.value_name or (read.is_wide and own.is_wide)
        if len(read.shape) == order and (grown or by_name):
            return read
        # Other cells go by position. A FROSTT file does not show indices that go unused at the end.
        within = len(read.shape) == order and all(map(int.__le__, read.shape, own.shape))
        if not (within if is_frostt(data) else read.shape == own.shape):
            raise InputError(f"{what}: its shape is {read.shape}, and the model's is {own.shape}.")
        return Observations(own.names, own.levels, read.places, read.values, what)

    def count_observed(self, indices: Sequence[pl.Series]) -> int:
        """Count the cells with these `indices` that training observed."""
        own, places = self.observed, map(find_levels, self.levels.values(), indices)
        both = tuple(np.append(a, b) + 1 for a, b in zip(own.places, places, strict=True))
        numbers = group_numbers(Probes(both, tuple(n + 1 for n in own.shape)), tuple(self.levels))
        return int(np.isin(numbers[own.values.size :], numbers[: own.values.size]).sum())

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        (fit, arrays), observed = self.fit.to_file(), self.observed
        arrays |= {"places": np.array(observed.places, np.int32), "values": observed.values}
        for mode, levels in self.levels.items():
            arrays |= levels.to_arrays(f"levels_{mode}")
        more = {}
        if self.series is not None:
            more["series"], own = self.series.to_file()
            arrays |= nested("series", own)
        if self.row_model is not None:
            more["row_model"], own = self.row_model.to_file()
            arrays |= nested("row_model", own)
        return more | {
            "fit": fit,
            "names": self.names,
            "value_name": observed.value_name,
            "backend": self.backend,
            "row_names": observed.row_names,
            "unused_columns": observed.unused,
            "batches": self.batches,
        }, arrays

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        fit = FittedTensor.from_file(header["fit"], arrays)
        names, backend = header["names"], header["backend"]
        levels = [IdMap.from_arrays(arrays, f"levels_{mode}") for mode in range(len(names))]
        places, values = arrays["places"], arrays["values"]
        row_names, unused = header.get("row_names", {}), header.get("unused_columns", [])
        columns = header["value_name"], row_names, unused
        observed = Observations(names, levels, tuple(places), values, "", backend, *columns)
        within = places.min() >= 0 and np.all(places.max(axis=1) < fit.shape)
        if not (within and observed.shape == fit.shape and places.shape[1] == values.size):
            raise ValueError("The cells do not fit the shape.")
        series = header.get("series")
        series = series and Series.from_file(series, inside("series", arrays), fit.shape)
        state = cls.of(fit, observed, backend, header.get("batches", ()), series)
        if "row_model" not in header:
            return state
        if LOW_RANK not in fit.record.certificate.parts:
            raise ValueError("The certificate has no part for the mixture.")
        _, width = fit.shape
        rows = RowModel.from_file(header["row_model"], inside("row_model", arrays), width)
        return replace(state, row_model=rows)
