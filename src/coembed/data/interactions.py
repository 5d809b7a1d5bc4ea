"""From a table or a sparse matrix to indexed pairs of users and items."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray, IntArray, SparseRows, sparse_rows
from coembed.core.codec import saved_as
from coembed.core.errors import InputError
from coembed.core.text import columns_sentence, data_log
from coembed.data.ages import decay, half_life_in, time_position, with_order
from coembed.data.event_log import EventLog
from coembed.data.header import Expectation
from coembed.data.matrices import Cells, read_pairs_source
from coembed.linalg.sparse import Pattern
from coembed.tables.columns import (
    Column,
    Layout,
    choose_columns,
    feedback_column,
    flag_spare_answers,
)
from coembed.tables.contents import weight_column
from coembed.tables.ids import IdMap, ids_like
from coembed.tables.names import USER_SIDES
from coembed.tables.numbers import number_column
from coembed.tables.table import Table
from coembed.tables.times import time_column

# Beyond these, squares of weights leave the range of float32.
_LEAST_WEIGHT, _GREATEST_WEIGHT = 1e-12, 1e12


@saved_as(
    "use_weights positive_threshold duplicates use_labels same_entities symmetric "
    "use_times half_life"
)
@dataclass(frozen=True, slots=True)
class ReadOptions:
    """How rows become pairs."""

    use_weights: bool
    positive_threshold: float | None
    duplicates: str
    use_labels: bool = False  # For a recommender: a column of yes and no may be the weight.
    same_entities: bool = False
    symmetric: bool = False
    use_times: bool = False
    half_life: float | None = None  # On the scale of the times.

    def log(self, layout: Layout | None, what: str, n_merged: int) -> None:
        """Say which column became what, and how much was read by these options."""
        if layout is not None:
            data_log.info(columns_sentence(layout.chosen, layout.unused))
        merged = f" Merged {n_merged:,} repeated rows by {self.duplicates}." if n_merged else ""
        data_log.info(f"Read {what}.{merged}")

    @property
    def needed(self) -> tuple[str, ...]:
        """The roles that new rows must have if training did. Mere order can do without times."""
        only_order = self.duplicates == "last" and not self.half_life
        return ("value",) if only_order else ("time", "value")


@dataclass(frozen=True, eq=False)
class Interactions:
    """Distinct pairs. One of weight 0 was seen but not liked, or is known to be no link.

    The `ledger` has what else of each pair is needed to merge it with later rows: its "time", its
    "value", the "count" of rows in a mean, and its "weight" before any threshold or decay.
    """

    users: IdMap
    items: IdMap
    seen: Pattern
    weights: FloatArray  # One for each entry of `seen`.
    source: str = ""
    layout: Layout | None = None
    backend: str = "polars"
    n_merged: int = 0
    unknown: Pattern | None = None  # Pairs to ignore. They are not among `seen`.
    ledger: dict[str, FloatArray] = field(default_factory=dict)
    half_life: float | None = None
    log: EventLog | None = None

    @property
    def lacks_values(self) -> bool:
        """Whether this is a table in which no column of ratings was read."""
        return self.layout is not None and "value" not in self.layout.positions

    def marks_in(self, users: IdMap, items: IdMap) -> SparseRows:
        """Return weights, with -1 for 0 and 0 for unknown, under maps that have all the ids."""
        seen, values = self.seen, np.where(self.weights > 0, self.weights, -1.0)
        rows, columns = seen.rows, seen.columns
        if self.unknown is not None:
            rows = np.append(rows, self.unknown.rows)
            columns = np.append(columns, self.unknown.columns)
            values = np.append(values, np.zeros(self.unknown.columns.size))
        if users is not self.users or items is not self.items:
            rows, columns = users.find(self.users.ids)[rows], items.find(self.items.ids)[columns]
        return sparse_rows(rows, columns, values, (len(users), len(items)))

    def ledger_in(self, users: IdMap, items: IdMap) -> dict[str, FloatArray]:
        """Return the ledger in the order of the pairs under maps that have all the ids."""
        ledger, seen = self.ledger, self.seen
        if not ledger:
            return {}
        if len(next(iter(ledger.values()))) < seen.columns.size:  # Links were mirrored since.
            upper = seen.rows < seen.columns
            places = np.cumsum(upper) - 1
            places = np.where(upper, places, places[seen.transposed[1]])
            ledger = {name: each[places] for name, each in ledger.items()}
        if users is self.users and items is self.items:
            return ledger
        order = np.lexsort(self.cells_in(users, items)[::-1])
        return {name: each[order] for name, each in ledger.items()}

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
    rules: ReadOptions,
    columns: Mapping[str, Column] | Layout,
    expected: Expectation,
    half_life: Any = None,
    known: Sequence[IdMap] = (),
) -> Interactions:
    """Read pairs. `columns` is what the user asked for, or the layout of an earlier table.

    `half_life` is as the user gave it, and takes the place of that in `rules`. `known` are a
    fitted model's users and items.
    """
    source = read_pairs_source(data, what, expected)
    if isinstance(source, Cells):
        return _of_cells(source, rules)
    asked = columns.carried_to(source) if isinstance(columns, Layout) else columns
    optional = [
        *["weight"] * rules.use_weights,
        *["value"] * (rules.positive_threshold is not None),
    ]
    if rules.use_times and "time" not in asked and (place := time_position(source)) is not None:
        asked = {**asked, "time": place}
    optional += ["time"] * (rules.use_times and "time" in asked)
    layout = choose_columns(source, asked, USER_SIDES, optional, known)
    if rules.use_labels and "weight" not in asked and "value" not in layout.positions:
        taken = [place for role, place in layout.positions.items() if role != "weight"]
        layout = layout.with_role("weight", feedback_column(source, taken))
        flag_spare_answers(source, layout, bool(known) or set(USER_SIDES) <= set(asked))
    if rules.duplicates == "last" and (rules.use_times or not known):
        layout = with_order(source, layout)
    return _of_table(source, layout, rules, half_life, known)


def _of_table(
    table: Table, layout: Layout, rules: ReadOptions, half_life: Any, known: Sequence[IdMap]
) -> Interactions:
    positions = layout.positions
    user_ids, item_ids = (
        ids_like(table, positions[role], known[side] if known else None)
        for side, role in enumerate(USER_SIDES)
    )
    users, items = IdMap.of(user_ids), IdMap.of(item_ids)
    numbers: dict[str, FloatArray] = {
        role: read(table, positions[role])
        for role, read in (("weight", weight_column), ("value", number_column))
        if role in positions
    }
    if "time" in positions:
        numbers["time"] = times = time_column(table, positions["time"])
        if half_life is not None:
            own = half_life_in(half_life, table, positions["time"], times)
            rules = replace(rules, half_life=own)

    def error(role: str, row: int, problem: str) -> InputError:
        return table.error(positions[role], row, problem)

    cells = users.find(user_ids), items.find(item_ids)
    pairs = distinct_pairs(users, items, cells, numbers, rules, error)
    return replace(pairs, source=table.source, layout=layout, backend=table.backend)


def _of_cells(matrix: Cells, rules: ReadOptions) -> Interactions:
    values = matrix.values
    if not (finite := np.isfinite(values)).all():
        raise matrix.error(int(np.argmin(finite)), "it is not finite. Remove it, or write 0.")
    if rules.positive_threshold is not None:
        numbers = {"value": values}
    else:  # Without weights, a negative value is still no like.
        numbers = {"weight": values if rules.use_weights else np.where(values > 0, 1.0, values)}
    ids, cells = (matrix.row_ids, matrix.column_ids), (matrix.rows, matrix.columns)
    pairs = distinct_pairs(*ids, cells, numbers, rules, lambda _, *rest: matrix.error(*rest))
    return replace(pairs, source=matrix.source, backend=matrix.backend)


def distinct_pairs(
    users: IdMap,
    items: IdMap,
    cells: tuple[IntArray, IntArray],
    numbers: Mapping[str, FloatArray],
    rules: ReadOptions,
    error: Callable[[str, int, str], InputError],
) -> Interactions:
    """Merge repeats and apply the threshold. `numbers` has any columns of a ledger, by row."""
    flat = cells[0] * np.int64(len(items)) + cells[1]
    times = numbers.get("time")
    order = np.argsort(flat, kind="stable") if times is None else np.lexsort((times, flat))
    firsts = np.flatnonzero(np.diff(flat[order], prepend=-1))
    n_merged = order.size - firsts.size
    if n_merged and rules.duplicates == "error":
        row = int(np.delete(order, firsts).min())
        pair = f"({users.ids[int(cells[0][row])]!r}, {items.ids[int(cells[1][row])]!r})"
        problem = f"the pair {pair} is a repeat. Remove it, or choose another rule for duplicates."
        raise error("item", row, problem)
    weights = numbers.get("weight", np.ones(order.size))
    usable = (weights == 0) | ((weights >= _LEAST_WEIGHT) & (weights <= _GREATEST_WEIGHT))
    if not usable.all():
        row = int(np.argmin(usable))
        problem = (
            f"{weights[row]:g} cannot be a weight, which is 0 (seen but not liked) or between "
            f"{_LEAST_WEIGHT:g} and {_GREATEST_WEIGHT:g}. For ratings, set positive_threshold."
        )
        raise error("weight", row, problem)
    ordered = {name: each[order] for name, each in {**numbers, "weight": weights}.items()}
    ledger = _merged(ordered, firsts, rules)
    weights = ledger["weight"]
    if "value" in ledger and rules.positive_threshold is not None:
        weights = np.where(ledger["value"] >= rules.positive_threshold, weights, 0.0)
    if "time" in ledger and rules.half_life:
        weights = faded(weights, ledger["time"].max() - ledger["time"], rules.half_life)
    if weights is ledger["weight"]:
        del ledger["weight"]
    kept = order[firsts]
    seen = Pattern.of_cells(cells[0][kept], cells[1][kept], (len(users), len(items)))
    details: dict[str, Any] = {"ledger": ledger, "half_life": rules.half_life}
    return Interactions(users, items, seen, weights, n_merged=n_merged, **details)


def faded(weights: FloatArray, ages: FloatArray, half_life: float) -> FloatArray:
    """Weigh by age. However old, a like stays one."""
    return np.where(weights > 0, np.maximum(weights * decay(ages, half_life), _LEAST_WEIGHT), 0.0)


def _merged(
    rows: Mapping[str, FloatArray], firsts: IntArray, rules: ReadOptions
) -> dict[str, FloatArray]:
    """Merge runs of rows, so that merging the result with further rows is as merging them all."""
    ledger, weights, rule = {}, rows["weight"], rules.duplicates
    counts = rows.get("count", np.ones(weights.size))
    if "time" in rows:
        ledger["time"] = latest = _merge(rows["time"], firsts, "last", counts)
        if rules.half_life:
            ages = latest.repeat(np.diff(firsts, append=weights.size)) - rows["time"]
            weights = faded(weights, ages, rules.half_life)
    ledger["weight"] = _merge(weights, firsts, rule, counts)
    if "value" in rows:  # Two ratings of 2 are not a rating of 4.
        ledger["value"] = _merge(rows["value"], firsts, "max" if rule == "sum" else rule, counts)
    if rule == "mean" and counts.sum() > firsts.size:
        ledger["count"] = _merge(counts, firsts, "sum", counts)
    return ledger


def _merge(values: FloatArray, firsts: IntArray, rule: str, counts: FloatArray) -> FloatArray:
    """Combine each run of `values` that begins at one of `firsts`."""
    ends: IntArray = np.append(firsts, values.size)[1:]
    if rule == "last":
        return values.take(ends - 1)
    if rule == "mean":
        return np.divide(*(np.add.reduceat(each, firsts) for each in (values * counts, counts)))
    merged: FloatArray = (np.maximum if rule == "max" else np.add).reduceat(values, firsts)
    return merged
