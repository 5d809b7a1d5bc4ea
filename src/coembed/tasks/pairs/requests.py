"""Reading what a fitted model is asked about: lists of ids, pairs and filters."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from coembed.core.arrays import IntArray
from coembed.core.errors import DataWarning, InputError, warn
from coembed.data.reader import as_table
from coembed.linalg.sparse import Pattern
from coembed.tables.columns import by_name, choose_columns, locate
from coembed.tables.ids import IdMap, ids_like, some_of
from coembed.tables.names import role_of
from coembed.tables.table import Table
from coembed.tasks.pairs.scores import PairScores


def finder(known: IdMap) -> Callable[[Sequence[Any]], IntArray]:
    """Return a function that gives the row of each of a list of ids, or -1."""

    def find(ids: Sequence[Any]) -> IntArray:
        texts = [str(each).encode(errors="replace").decode() for each in ids]
        return known.find(pl.Series(texts, dtype=pl.String))

    return find


def request_table(view: PairScores, data: Any, what: str, *, one_column: bool) -> Table:
    """Read a table of this view's ids. With `one_column` it may be a list, or a lone id."""
    expected = replace(view.expectation, one_column=one_column)
    if one_column and isinstance(data, str | Number):
        # A lone value is an id, unless it is no id of this model and does name a file.
        is_file = isinstance(data, str) and expected.is_id and not expected.is_id(data)
        data = data if is_file and _exists(str(data)) else [data]
    table, source = as_table(data, what, expected), view.data.source
    if source.of_links and table.named:
        trained = [] if source.layout is None else source.layout.names
        if odd := [n for n in table.names if role_of(n) == "relation" and n not in trained]:
            warn(f"This model has no relations, so {odd[0]!r} is not used.", DataWarning)
    return table


def _exists(path: str) -> bool:
    try:
        return Path(path).is_file()
    except OSError:
        return False


def _carried(view: PairScores, table: Table) -> dict[str, str | int]:
    layout = view.data.source.layout
    carried = (
        {} if layout is None or (table.of_tuples and not table.named) else layout.carried_to(table)
    )
    return {role: carried[role] for role in view.roles if role in carried}


def _named_column(view: PairScores, table: Table, role: str) -> int | None:
    carried = _carried(view, table)
    return locate(table, role, carried[role]) if role in carried else by_name(table, role, set())


def _pair_columns(view: PairScores, table: Table) -> tuple[pl.Series, pl.Series]:
    roles = view.data.source.roles
    known = [_ids_of(view, role) for role in roles]
    positions = choose_columns(table, _carried(view, table), roles, known=known).positions
    first, second = (ids_like(table, positions[role], _ids_of(view, role)) for role in view.roles)
    return first, second


def _ids_of(view: PairScores, role: str) -> IdMap:
    return view.queries if role == view.roles[0] else view.targets


def read_ids(view: PairScores, data: Any, role: str) -> pl.Series:
    """Return the users or items that `data` lists. From a wider table, each comes once."""
    table = request_table(view, data, f"{role}s", one_column=True)
    if len(table.names) == 1:
        return ids_like(table, 0, _ids_of(view, role))
    position = _named_column(view, table, role)
    if position is None and table.named:
        raise InputError(
            f"{table.source}: none of the columns {', '.join(map(repr, table.names))} is plainly "
            f"the {role}. Name one {role!r}, or give that column alone."
        )
    position = view.data.source.roles.index(role) if position is None else position
    return ids_like(table, position, _ids_of(view, role)).unique(maintain_order=True)


def read_pairs(view: PairScores, data: Any) -> tuple[pl.Series, pl.Series]:
    """Return the user and the item of each row."""
    table = request_table(view, data, "pairs", one_column=False)
    if not len(table):
        return view.queries.ids.clear(), view.targets.ids.clear()
    return _pair_columns(view, table)


@dataclass(frozen=True, eq=False)
class Filter:
    """Item rows for everyone, or a pattern with a row for each user asked about."""

    items: IntArray | None = None
    pairs: Pattern | None = None


def _column_of_items_alone(view: PairScores, table: Table) -> int | None:
    """Find the items in a list, or in a catalogue that has further columns but no users."""
    if len(table.names) <= 1:
        return 0
    if table.named and _named_column(view, table, view.roles[0]) is None:
        return _named_column(view, table, view.roles[1])
    return None


def read_filter(view: PairScores, data: Any, what: str, users: pl.Series | None) -> Filter:
    """Read `allow` or `block`: items, (user, item) pairs, or a dict from user to items.

    A question without `users` takes items alone.
    """
    if data is None:
        return Filter()
    if isinstance(data, Mapping) and {role_of(str(key)) for key in data} != set(view.roles):
        lists = {
            k: v if isinstance(v, Iterable) and not isinstance(v, str) else [v]
            for k, v in data.items()
        }
        data = [(user, item) for user, items in lists.items() for item in items]
    table = request_table(view, data, what, one_column=True)
    owners, lone = None, _column_of_items_alone(view, table)
    if lone is None:
        owners, items = _pair_columns(view, table)
    else:
        items = ids_like(table, lone, view.targets)
    columns = view.targets.find(items)
    known = columns >= 0
    if not known.all():
        warn(
            f"{what} names unknown {view.roles[1]}s: {some_of(items.filter(~known))}.", DataWarning
        )
    if owners is None:
        return Filter(items=np.unique(columns[known]))
    if users is None:
        raise InputError(
            f"{table.source}: it has pairs, and this question is about no user. Give {what} as a "
            "list of items."
        )
    asked = IdMap.of(users)
    rows = asked.find(owners)
    if len(strangers := owners.filter((rows < 0) & (view.queries.find(owners) < 0))):
        warn(f"{what} names unknown {view.roles[0]}s: {some_of(strangers)}.", DataWarning)
    known &= rows >= 0
    pairs = Pattern.of_cells(rows[known], columns[known], (len(asked), len(view.targets)))
    return Filter(pairs=pairs.take(asked.find(users)))
