"""From a table or a sparse matrix to indexed pairs of users and items."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.core.text import data_log
from coembed.data.ages import are_dated, half_life_in
from coembed.data.event_log import EventLog
from coembed.data.header import Expectation
from coembed.data.interactions import (
    Interactions,
    ReadOptions,
    check_weights,
    distinct_pairs,
    pairs_of_rows,
)
from coembed.data.matrices import Cells, read_pairs_source
from coembed.data.orders import RowIds, with_sessions
from coembed.data.rows import Rows
from coembed.data.time_columns import flag_spare_times, found_times, time_position, with_order
from coembed.tables.columns import (
    Column,
    Layout,
    choose_columns,
    feedback_column,
    flag_spare_answers,
)
from coembed.tables.contents import weight_column
from coembed.tables.ids import IdMap
from coembed.tables.names import USER_SIDES
from coembed.tables.numbers import number_column
from coembed.tables.table import Table
from coembed.tables.times import time_column

_READERS: dict[str, Callable[[Table, int], FloatArray]] = {
    "weight": weight_column,
    "value": number_column,
    "quantity": number_column,
    "time": time_column,
}


def read_interactions(
    data: Any,
    what: str,
    rules: ReadOptions,
    columns: Mapping[str, Column] | Layout,
    expected: Expectation,
    half_life: Any = None,
    known: Sequence[IdMap] = (),
    latest: float | None = None,
) -> Interactions:
    """Read pairs. `columns` is what the user asked for, or the layout of an earlier table.

    `half_life` is as the user gave it, and takes the place of that in `rules`. `known` are a
    fitted model's users and items, and `latest` is its last time.
    """
    source = read_pairs_source(data, what, expected)
    if isinstance(source, Cells):
        return _of_cells(source, rules if known else replace(rules, keep_rows=False))
    asked = columns.carried_to(source) if isinstance(columns, Layout) else dict(columns)
    fitted_with = asked.pop("time", None) if rules.time_found else None
    layout = _layout(source, asked, rules, known)
    ids = RowIds.read(source, layout, rules.skip_incomplete, known)
    table, numbers = ids.table, dict[str, FloatArray]()
    optional = rules.time_found and rules.use_times
    if optional and (found := _optional_times(table, layout, rules, fitted_with, latest)):
        layout, numbers["time"] = layout.with_role("time", found[0]), found[1]
    if rules.duplicates == "last" and (rules.use_times or not (known or rules.ignore_times)):
        layout = with_order(table, layout)
    for role, read in _READERS.items():
        if role in layout.positions and role not in numbers:
            numbers[role] = read(table, layout.positions[role])
    if half_life is not None and "time" in numbers:
        own = half_life_in(half_life, table, layout.positions["time"], numbers["time"])
        rules = replace(rules, half_life=own)
    if not (known or "time" in numbers or rules.needs_rows(layout)):
        rules = replace(rules, keep_rows=False)
    pairs = _of_table(ids, layout, numbers, rules, known)
    counts = pairs.counts | ({"n_incomplete": ids.n_dropped} if rules.skip_incomplete else {})
    return replace(pairs, source=table.source, layout=layout, backend=table.backend, counts=counts)


def _layout(
    table: Table, given: Mapping[str, Column], rules: ReadOptions, known: Sequence[IdMap]
) -> Layout:
    asked = with_sessions(table, given)
    optional = [
        *["weight"] * rules.use_weights,
        *["value"] * (rules.positive_threshold is not None),
    ]
    timed = rules.use_times and not rules.time_found
    if timed and "time" not in asked and (place := time_position(table)) is not None:
        asked["time"] = place
    optional += [role for role in (*["time"] * timed, "basket", "quantity") if role in asked]
    layout = choose_columns(table, asked, USER_SIDES, optional, known)
    if "basket" in given and "basket" not in asked:
        layout = layout.with_role("basket", layout.positions["user"])
    if rules.use_labels and "weight" not in asked and "value" not in layout.positions:
        taken = [place for role, place in layout.positions.items() if role != "weight"]
        layout = layout.with_role("weight", feedback_column(table, taken))
        flag_spare_answers(table, layout, bool(known) or set(USER_SIDES) <= set(asked))
    return layout


def _optional_times(
    table: Table, layout: Layout, rules: ReadOptions, column: Column | None, latest: float | None
) -> tuple[int, FloatArray] | None:
    """Return usable times, if there are any. Where order is the job, faulty ones are an error."""
    try:
        found = found_times(table, layout, column, latest)
    except InputError as error:
        if (rules.sequential or rules.repeats) and column is not None:
            raise
        if rules.sequential or rules.repeats:
            remedy = "To go by the order of the rows, fit with --no-time (time=False in Python)."
            raise InputError(f"{error} {remedy}") from None
        if column is None:
            data_log.info(f"Times are not used. {error}")
        else:
            warn(f"{error} Its times are not used, so all its rows count as new.", DataWarning)
        return None
    if found is None and latest is None and (rules.sequential or rules.repeats):
        flag_spare_times(table, layout)
    return None if found is None or (latest is None and not np.ptp(found[1])) else found


def _of_table(
    ids: RowIds,
    layout: Layout,
    numbers: dict[str, FloatArray],
    rules: ReadOptions,
    known: Sequence[IdMap],
) -> Interactions:
    def error(role: str, row: int, problem: str) -> InputError:
        return ids.table.error(layout.positions[role], row, problem)

    bought = numbers["quantity"] > 0 if "quantity" in numbers else np.ones(len(ids.items), np.bool_)
    # A return that is nobody's, such as stock that was written off, makes no item known.
    users = IdMap.of(ids.users.drop_nulls())
    counted = ids.users.is_not_null().to_numpy() | bought
    if known and not counted.all():
        counted[~counted] = known[1].find(ids.items.filter(~counted)) >= 0
    items = IdMap.of(ids.items.filter(counted))
    cells = users.find(ids.users), items.find(ids.items)
    if not rules.keep_rows:
        return distinct_pairs(users, items, cells, numbers, rules, error)
    if "weight" in numbers:
        numbers["weight"] = np.where(bought, numbers["weight"], 0.0)
        check_weights(numbers["weight"], error)
    timed = "time" in numbers
    times = numbers.pop("time") if timed else np.arange(bought.size, dtype=np.float64)
    baskets, names = ids.basket_numbers(cells[0], layout.positions.get("basket", 0)) or (None, None)
    if layout.positions.get("basket") == layout.positions["user"]:
        names = None  # They are the users' ids.
    events = EventLog(*cells, times, baskets, len(users), len(items), timed and are_dated(times))
    places = np.arange(bought.size)[events.order()]
    places = places[cells[1][places] >= 0]
    rows = Rows(events, numbers, timed, bought, names).taken(places)
    return pairs_of_rows(
        users, items, rows, rules, lambda role, row, problem: error(role, int(places[row]), problem)
    )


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
    if rules.keep_rows:  # For a model of a log, they are events at one time.
        shape = len(matrix.row_ids), len(matrix.column_ids)
        events = EventLog.of(*cells, np.zeros(values.size), None, shape)
        order = np.argsort(matrix.rows, kind="stable")
        own: dict[str, FloatArray] = {
            name: np.asarray(each, np.float64)[order] for name, each in numbers.items()
        }
        rows = Rows(events, own, False, np.ones(values.size, np.bool_))
        pairs = pairs_of_rows(
            *ids, rows, rules, lambda _, row, text: matrix.error(order[row], text)
        )
    return replace(pairs, source=matrix.source, backend=matrix.backend)
