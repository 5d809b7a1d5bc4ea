"""From a table or a sparse matrix to indexed pairs of users and items."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from coembed.core.arrays import FloatArray, IntArray, SparseRows
from coembed.core.errors import InputError
from coembed.data.columns import Column, Layout, choose_columns
from coembed.data.header import Expectation
from coembed.data.ids import IdMap, id_column
from coembed.data.numbers import number_column
from coembed.data.reader import as_table
from coembed.data.table import Table
from coembed.linalg.sparse import Pattern

DUPLICATE_RULES = ("max", "mean", "sum", "last", "error")
# Beyond these, squares of weights leave the range of float32.
_LEAST_WEIGHT, _GREATEST_WEIGHT = 1e-12, 1e12


@dataclass(frozen=True, slots=True)
class Rules:
    """How rows become pairs."""

    use_weights: bool
    positive_threshold: float | None
    duplicates: str


@dataclass(frozen=True, eq=False)
class Interactions:
    """Distinct pairs. One of weight 0 was seen but not liked."""

    users: IdMap
    items: IdMap
    seen: Pattern
    weights: FloatArray  # One for each entry of `seen`.
    source: str
    layout: Layout | None = None
    backend: str = "polars"
    n_merged: int = 0
    notes: tuple[str, ...] = ()

    @property
    def lacks_values(self) -> bool:
        """Whether this is a table in which no column of ratings was read."""
        return self.layout is not None and "value" not in self.layout.positions

    def liked(self) -> SparseRows:
        """Return the (users, items) matrix of positive weights."""
        liked = self.seen.where(self.weights > 0)
        values = self.weights[self.weights > 0]
        return sparse.csr_array((values, liked.columns, liked.starts), shape=liked.shape)

    def cells_in(self, users: IdMap, items: IdMap) -> tuple[IntArray, IntArray]:
        """Return each pair's row and column under other id maps, -1 where they lack the id."""
        rows, columns = users.find(self.users.ids), items.find(self.items.ids)
        return rows[self.seen.rows], columns[self.seen.columns]


def expectation_from(layout: Layout | None, users: IdMap, items: IdMap) -> Expectation:
    """Return what one table's columns and ids tell the reader about another of the same kind."""
    names = () if layout is None else tuple(layout.chosen.values())
    return Expectation(names, lambda text: text in users or text in items)


def read_interactions(
    data: Any,
    what: str,
    rules: Rules,
    columns: Mapping[str, Column] | Layout,
    expected: Expectation,
) -> Interactions:
    """Read pairs. `columns` is what the user asked for, or the layout of an earlier table."""
    if sparse.issparse(data):
        return _of_matrix(data, what, rules)
    if isinstance(data, np.ndarray):
        raise InputError(
            f"{what}: a dense array could be a users-by-items matrix or a list of pairs. Wrap a "
            "matrix in scipy.sparse.csr_array, or put pairs in a data frame."
        )
    table = as_table(data, what, expected)
    if not len(table):
        raise InputError(f"{table.source}: it has no rows. It needs one row for each pair.")
    asked = columns.carried_to(table) if isinstance(columns, Layout) else columns
    thresholded = rules.positive_threshold is not None
    layout = choose_columns(table, asked, weight=rules.use_weights, value=thresholded)
    return _of_table(table, layout, rules)


def _of_table(table: Table, layout: Layout, rules: Rules) -> Interactions:
    positions = layout.positions
    user_ids, item_ids = id_column(table, positions["user"]), id_column(table, positions["item"])
    users, items = IdMap.of(user_ids), IdMap.of(item_ids)
    cells = users.find(user_ids) * np.int64(len(items)) + items.find(item_ids)
    order = np.argsort(cells, kind="stable")
    firsts = np.flatnonzero(np.diff(cells[order], prepend=-1))
    n_merged = order.size - firsts.size
    if n_merged and rules.duplicates == "error":
        row = int(np.delete(order, firsts).min())
        pair = f"({user_ids[row]!r}, {item_ids[row]!r})"
        problem = f"the pair {pair} is a repeat. Remove it, or choose another rule for duplicates."
        raise table.error(positions["item"], row, problem)

    weights: FloatArray = np.ones(order.size)
    if "weight" in positions:
        weights = number_column(table, positions["weight"])
        if (row_and_problem := _unusable_weight(weights)) is not None:
            raise table.error(positions["weight"], *row_and_problem)
    weights = _merge(weights[order], firsts, rules.duplicates)
    if "value" in positions and rules.positive_threshold is not None:
        # Two ratings of 2 are not a rating of 4.
        rule = "max" if rules.duplicates == "sum" else rules.duplicates
        values = _merge(number_column(table, positions["value"])[order], firsts, rule)
        weights = np.where(values >= rules.positive_threshold, weights, 0.0)
    rows, columns = np.divmod(cells[order[firsts]], len(items))
    seen = Pattern.of_cells(rows, columns, (len(users), len(items)))
    return Interactions(
        users, items, seen, weights, table.source, layout, table.backend, n_merged, (*table.notes,)
    )


def _merge(values: FloatArray, firsts: IntArray, rule: str) -> FloatArray:
    """Combine each run of `values` that begins at one of `firsts`."""
    ends: IntArray = np.append(firsts[1:], values.size)
    if rule == "last":
        return values.take(ends - 1)
    merged: FloatArray = (np.maximum if rule == "max" else np.add).reduceat(values, firsts)
    return merged / (ends - firsts) if rule == "mean" else merged


def _unusable_weight(weights: FloatArray) -> tuple[int, str] | None:
    usable = (weights == 0) | ((weights >= _LEAST_WEIGHT) & (weights <= _GREATEST_WEIGHT))
    if usable.all():
        return None
    place = int(np.argmin(usable))
    return place, (
        f"{weights[place]:g} cannot be a weight, which is 0 (seen but not liked) or between "
        f"{_LEAST_WEIGHT:g} and {_GREATEST_WEIGHT:g}. For ratings, set positive_threshold instead."
    )


def _of_matrix(data: Any, what: str, rules: Rules) -> Interactions:
    if data.ndim != 2 or data.dtype.kind not in "biuf":
        raise InputError(f"{what}: a sparse matrix must be users by items, with real values.")
    matrix = sparse.csr_array(data.astype(np.float64, copy=True))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()  # To SciPy a stored zero is no entry.
    seen, weights = Pattern.of(matrix), matrix.data
    finite = np.isfinite(weights)
    problem = None if finite.all() else (int(np.argmin(finite)), "it is not finite. Remove it.")
    if rules.positive_threshold is not None:
        weights = (weights >= rules.positive_threshold).astype(np.float64)
    elif not rules.use_weights:
        weights = np.where(weights > 0, 1.0, weights)
    if (problem := problem or _unusable_weight(weights)) is not None:
        place, cause = problem
        raise InputError(f"{what}, cell ({seen.rows[place]}, {seen.columns[place]}): {cause}")
    users, items = map(IdMap.of_range, seen.shape)
    return Interactions(users, items, seen, weights, what)
