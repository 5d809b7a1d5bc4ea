"""From the X, y and tasks of a regression, in any form, to its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.data.example_reader import read_features
from coembed.data.header import Expectation
from coembed.data.reader import as_table, read_file
from coembed.io.array_files import read_variables
from coembed.io.sources import TableFile, as_file
from coembed.tables.columns import Column, locate
from coembed.tables.examples import Examples, checked_matrix
from coembed.tables.numbers import number_column
from coembed.tables.table import NoRows, Table
from coembed.tasks.tensors.dataset.observations import value_position


@dataclass(frozen=True, slots=True)
class TaskColumns:
    """Where a table keeps its tasks and its values."""

    tasks: Sequence[Column] = ()
    value: Column | None = None


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows as they were given: features of one or more modes and tasks, or else an operator."""

    features: list[Examples]
    tasks: Table | None
    operator: Any
    values: FloatArray  # Empty if none were asked for.
    columns: TaskColumns
    cell_shape: tuple[int, ...] | None = None  # If each row is itself a tensor.

    def __len__(self) -> int:
        return len(self.features[0]) if self.features else int(self.operator.shape[0])

    @property
    def n_modes(self) -> tuple[int, int]:
        """Of features, and of tasks."""
        return len(self.features), 0 if self.tasks is None else len(self.tasks.names)

    @property
    def backend(self) -> str:
        given = self.features[0].features if self.features else None
        return given.backend if isinstance(given, Table) else "polars"


def _of_variables(variables: Mapping[str, Any], name: str) -> tuple[Any, Any, Any]:
    """Take X, y and tasks from a file of arrays; or X and Y with one cell for each task."""
    found = {key.lower(): value for key, value in variables.items()}
    rows, values = found.get("x"), found.get("y")
    if rows is None:
        raise InputError(f"{name}: it needs arrays named X, y and tasks, or cells named X and Y.")
    if not isinstance(rows, list):
        return rows, values, found.get("tasks")
    parts = [np.atleast_2d(each).astype(np.float64) for each in rows]
    tasks = np.repeat(np.arange(len(parts)), [len(each) for each in parts])
    return np.vstack(parts), np.hstack(values) if isinstance(values, list) else values, tasks


def _is_list_of_modes(data: Any) -> bool:
    return isinstance(data, list | tuple) and bool(data) and len(getattr(data[0], "shape", ())) == 2


def read_sample(X: Any, y: Any, tasks: Any, columns: TaskColumns, labelled: bool) -> Sample:
    """Read rows. `y` is values or a column's name; if `labelled`, values must be found."""
    if isinstance(y, str):
        y, columns = None, TaskColumns(columns.tasks, y)
    expected = Expectation.of_columns(*columns.tasks, columns.value)
    if isinstance(X := as_file(X), TableFile):
        name, X = X.name, read_file(X, expected, unpack=read_variables)
        if not isinstance(X, Table):
            X, own_values, own_tasks = _of_variables(X, name)
            y, tasks = own_values if y is None else y, own_tasks if tasks is None else tasks
    if (isinstance(X, Table | list | tuple) and not len(X)) or getattr(X, "shape", ())[:1] == (0,):
        raise NoRows(
            f"{X.source if isinstance(X, Table) else 'X'}: it has no rows. Give at least one."
        )
    features, operator, cell_shape = [], None, None
    if isinstance(X, np.ndarray) and X.ndim > 2:
        cell_shape, X = X.shape[1:], aslinearoperator(checked_matrix(X.reshape(len(X), -1), "X"))
    if isinstance(X, LinearOperator):
        operator = X
    else:
        modes = X if _is_list_of_modes(X) else [X]
        features = [read_features(mode, "X", expected, []) for mode in modes]
        if any(each.weights is not None for each in features):
            raise InputError("X has weights for its rows, and a regressor takes none. Remove them.")
    table = None if tasks is None else as_table(tasks, "tasks", Expectation(one_column=True))
    if len(features) == 1 and isinstance(given := features[0].features, Table):
        if not len(given):
            raise NoRows(f"{given.source}: it has no rows. Give at least one.")
        places = [locate(given, "task_columns", c) for c in columns.tasks if tasks is None]
        table = given.keeping(places) if places else table
        names, value = [given.names[k] for k in places], columns.value
        if y is None and labelled:
            places.append(value_position(given, value, places, of_cells=False))
            y, value = number_column(given, places[-1]), given.names[places[-1]]
        columns = TaskColumns(names or columns.tasks, value)
        features = [
            Examples(given.keeping([k for k in range(len(given.names)) if k not in places]))
        ]
    elif columns.tasks and tasks is None:
        table, features = _task_positions(features, columns.tasks)
    values = np.zeros(0)
    if labelled:
        if y is None:
            raise InputError("This regressor requires y to be passed, but the target y is None.")
        y = np.asarray(y, object if isinstance(y, list | tuple) else None)  # A list may be ragged.
        if not y.ndim or y.size != len(y):
            raise InputError("y must have one column. Stack several, with their name as a task.")
        values = checked_matrix(np.ravel(y), "y", ensure_2d=False)
    sample = Sample(features, table, operator, values, columns, cell_shape)
    parts = sample, *features, table, values if labelled else None
    lengths = {len(part) for part in parts if part is not None}
    if len(lengths) > 1 or not len(sample):
        raise InputError(
            f"X, y and tasks have {' and '.join(map(str, sorted(lengths)))} rows. Give each the "
            "same number, above 0, and X some features."
        )
    return sample


def _task_positions(
    features: list[Examples], asked: Sequence[Column]
) -> tuple[Table, list[Examples]]:
    matrix = features[0].features if len(features) == 1 else None
    places = [int(c) for c in asked if str(c).isdecimal()]
    if (
        not isinstance(matrix, np.ndarray)
        or len(places) < len(asked)
        or max(places) >= matrix.shape[1]
    ):
        raise InputError("task_columns names columns that X does not have. Give tasks= instead.")
    return Table.of_rows(matrix[:, places].tolist(), "X"), [Examples(np.delete(matrix, places, 1))]
