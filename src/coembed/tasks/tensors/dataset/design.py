"""From the rows of a regression to measurements of a tensor of coefficients."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from coembed.core.arrays import Arrays, to_dense
from coembed.core.errors import DataWarning, InputError, warn
from coembed.features.encoder import Encoder
from coembed.features.feature_map import FeatureMap
from coembed.features.kernel_map import KernelMap
from coembed.models.measurements import Linear, Measurement, Probe, Probes
from coembed.storage.packing import inside, nested
from coembed.tables.ids import IdMap, some_of
from coembed.tables.table import Table
from coembed.tasks.tensors.dataset.levels import (
    declared_order,
    find_levels,
    index_column,
    levels_of,
)
from coembed.tasks.tensors.dataset.ordering import in_order
from coembed.tasks.tensors.dataset.sample import Sample, TaskColumns
from coembed.tasks.tensors.dataset.wide import numbered_roles, numbers_or_none
from coembed.training.parameters import Arguments


def _refuse_leak(sample: Sample) -> None:
    for table in (each.features for each in sample.features if isinstance(each.features, Table)):
        for position, name in enumerate(table.names):
            numbers = numbers_or_none(table, position)
            if numbers is not None and np.array_equal(numbers, sample.values):
                raise InputError(f"The column {name!r} of X is y itself. Give y={name!r} instead.")


def _checked_operator(operator: Any, shape: tuple[int, ...]) -> Linear:
    if operator.shape[1] != math.prod(shape):
        raise InputError(
            f"X takes {operator.shape[1]:,} cells, and the shape {shape} has {math.prod(shape):,}. "
            "Make them agree."
        )
    return Linear(operator, shape)


def _check_adjoint(measurement: Linear) -> None:
    """Refuse a wrong adjoint, which would make the lower bound false."""
    random = np.random.default_rng(0)
    tensor, values = random.normal(size=measurement.shape), random.normal(size=measurement.size)
    try:
        there, back = measurement.apply(tensor), measurement.adjoint(values)
    except (NotImplementedError, TypeError):
        raise InputError("X needs an adjoint. Give the LinearOperator an rmatvec.") from None
    mismatch = abs(there @ values - np.vdot(tensor, back))
    if not mismatch <= 1e-9 * np.linalg.norm(there) * math.sqrt(values.size):
        raise InputError(
            "X's rmatvec is not the adjoint of its matvec, to float64 accuracy. Correct it."
        )


@dataclass(frozen=True, eq=False)
class Design:
    """The tensor's modes: described ones, each perhaps with a last feature of 1, and then tasks."""

    feature_maps: list[FeatureMap]
    intercept: bool
    task_names: list[str]
    levels: list[IdMap]
    shape: tuple[int, ...]
    columns: TaskColumns

    @classmethod
    def of(
        cls, sample: Sample, arguments: Arguments, settled: Sequence[Mapping[str, str]] = ()
    ) -> Self:
        """Fit the encoders. `settled` has the kinds of each mode's columns, from an earlier fit."""
        if sample.operator is not None:
            shape = tuple(map(int, sample.cell_shape or arguments.shape or ()))
            if len(shape) < 2 or sample.tasks is not None:
                raise InputError("An operator needs shape=, with two or more modes, and no tasks.")
            _check_adjoint(_checked_operator(sample.operator, shape))
            return cls([], False, [], [], shape, sample.columns)
        if arguments.shape is not None:
            raise InputError(
                "shape goes with a LinearOperator. Reshape an array to (rows, *shape)."
            )
        _refuse_leak(sample)
        kernel, scaled = arguments.kernel, bool(arguments.standardize)
        kernels = [kernel] * len(sample.features) if isinstance(kernel, str) else kernel
        if len(kernels) != len(sample.features):
            raise InputError(
                f"kernel names {len(kernels)} kernels for {len(sample.features)} modes of features."
            )
        feature_maps, sizes = list[FeatureMap](), list[int]()
        for examples, kind in zip(sample.features, kernels, strict=True):
            kinds = settled[len(feature_maps)] if settled else arguments.feature_types or {}
            encoder = Encoder.of(examples, scaled, kinds, arguments.label_separator)
            kernel_map, width = KernelMap("linear"), encoder.spread.size
            if kind != "linear":
                rows = np.unique(to_dense(encoder.encode(examples, "TensorRegressor")), axis=0)
                kernel_map = KernelMap.of(rows, kind, float(arguments.gamma), arguments.seed)
                width = kernel_map.apply(rows[:1]).shape[1]
            feature_maps.append(FeatureMap(encoder, kernel_map))
            sizes.append(width + scaled)
        tasks = sample.tasks
        names = [] if tasks is None else tasks.names
        levels = [levels_of(index_column(tasks, k)) for k in range(len(names)) if tasks is not None]
        if len(sizes) + len(levels) < 2:
            raise InputError(
                "One matrix of features makes no tensor. Say which task each row belongs to, with "
                "--task-columns (task_columns= or tasks= in Python)."
            )
        return cls(feature_maps, scaled, names, levels, (*sizes, *map(len, levels)), sample.columns)

    @property
    def n_modes(self) -> tuple[int, int]:
        """Of features, and of tasks."""
        return len(self.feature_maps), len(self.levels)

    def with_order(self, sample: Sample, modes: Sequence[int], earlier: "Design | None") -> Self:
        """Sort the tasks of these smoothed `modes` by their meaning."""
        levels, first = [*self.levels], len(self.shape) - len(self.levels)
        for k in (mode - first for mode in modes if mode >= first):
            declared = None if sample.tasks is None else declared_order(sample.tasks, k)
            before = None if earlier is None else earlier.levels[k]
            levels[k] = in_order(levels[k], repr(self.task_names[k]), declared, before)
        return replace(self, levels=levels, shape=(*self.shape[:first], *map(len, levels)))

    def roles(self) -> tuple[dict[str, str], list[str]]:
        """Return the column of a table that plays each role, and those that are left out."""
        if not any(each.encoder.columns for each in self.feature_maps):
            return {}, []
        roles = numbered_roles("task", [str(name) for name in self.columns.tasks])
        roles |= {"value": self.columns.value} if isinstance(self.columns.value, str) else {}
        return roles, [name for each in self.feature_maps for name in each.encoder.unused]

    def follows_from(self, sample: Sample) -> bool:
        """Say whether the encoders are those of these rows. A kernel shows in the objective."""
        modes = zip(self.feature_maps, sample.features, strict=True)
        return all(each.encoder.follows_from(rows, self.intercept) for each, rows in modes)

    def task_ids(self, sample: Sample) -> list[pl.Series]:
        """Return the rows' index in each task mode: by the columns' names, or else their order."""
        if (table := sample.tasks) is None:
            return []
        by_name = set(table.names) == set(self.task_names)
        places = (table.places[name] if by_name else k for k, name in enumerate(self.task_names))
        return [index_column(table, place) for place in places]

    def measurement(self, sample: Sample) -> Measurement:
        """Encode rows. A task index that training did not have becomes -1."""
        if (given := sample.n_modes) != (own := self.n_modes):
            raise InputError(
                f"The model has {own[0]} modes of features and {own[1]} of tasks, and these rows "
                f"have {given[0]} and {given[1]}. Give X and tasks as in training."
            )
        if sample.operator is not None:
            return _checked_operator(sample.operator, self.shape)
        probes: list[Probe] = []
        for feature_map, examples in zip(self.feature_maps, sample.features, strict=True):
            rows = feature_map.encoder.encode(examples, "TensorRegressor")
            ones = np.ones((len(examples), int(self.intercept)))
            probes.append(np.hstack([to_dense(feature_map.kernel_map.apply(rows)), ones]))
        tasks = zip(self.task_names, self.levels, self.task_ids(sample), strict=True)
        for name, levels, ids in tasks:
            probes.append(find_levels(levels, ids))
            if len(new := ids.filter(probes[-1] < 0)):
                message = f"Unknown tasks in {name!r}: {some_of(new)}. They get the shared model."
                warn(message, DataWarning)
        return Probes(tuple(probes), self.shape)

    def to_file(self) -> tuple[dict[str, Any], Arrays]:
        headers, arrays = [], Arrays()
        for k, feature_map in enumerate(self.feature_maps):
            header, own = feature_map.to_file()
            headers.append(header)
            arrays |= nested(f"features_{k}", own)
        for k, levels in enumerate(self.levels):
            arrays |= levels.to_arrays(f"levels_{k}")
        about = {"describers": headers, "intercept": self.intercept, "task_names": self.task_names}
        columns = [list(self.columns.tasks), self.columns.value]
        return about | {"shape": self.shape, "columns": columns}, arrays

    @classmethod
    def from_file(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        feature_maps = [
            FeatureMap.from_file(own, inside(f"features_{k}", arrays))
            for k, own in enumerate(header["describers"])
        ]
        names, shape = header["task_names"], tuple(header["shape"])
        levels = [IdMap.from_arrays(arrays, f"levels_{k}") for k in range(len(names))]
        widths = tuple(feature_map.width + header["intercept"] for feature_map in feature_maps)
        if widths != shape[: len(widths)]:
            raise ValueError("The features do not fit the tensor.")
        return cls(
            feature_maps, header["intercept"], names, levels, shape, TaskColumns(*header["columns"])
        )
