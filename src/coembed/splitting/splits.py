"""Splitting pairs, edges, facts or events into a part to fit and a part to test on.

Each function returns (train, test): two frames of the kind given, with all columns and in the
order of the rows, or two sparse matrices of the same shape. Files and tuples give Polars frames.
"""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from coembed.core.arrays import BoolArray, FloatArray, IntArray, places_within, sparse_rows
from coembed.core.errors import InputError
from coembed.core.fork import require_polars
from coembed.data.ages import no_times, time_position
from coembed.data.header import Expectation
from coembed.data.matrices import Cells, read_pairs_source
from coembed.linalg.keys import distinct_rows
from coembed.splitting.row_roles import Columns, Keys, as_columns, split_layout
from coembed.splitting.spellings import respelled
from coembed.tables.columns import Column, Layout, locate
from coembed.tables.table import Table
from coembed.tables.times import time_column


def split_by_time(
    data: Any,
    test_size: float = 0.2,
    *,
    time: Column | None = None,
    at: Any = None,
    user: Column | None = None,
    item: Column | None = None,
    context: Columns = None,
) -> tuple[Any, Any]:
    """Split rows into earlier ones to train on and later ones to test on.

    Rows of the same moment stay together. So do the two directions of an edge, at the earlier time,
    if all edges are listed both ways. `user`, `item` and `context` serve only to find those.

    Parameters
    ----------
    data : table or path
        A file, a data frame or tuples, with a row for each event.
    test_size : float, default=0.2
        The share of the rows to test on, between 0 and 1.
    time : str or int, optional
        The column of dates or numbers, by name or by position from 0. Usual names are recognised.
    at : str, number or datetime, optional
        Test on all rows from this moment on, in place of a share.
    user : str or int, optional
        The column of users, by name or by position from 0; of edges and facts, the source. Usual
        names are recognised.
    item : str or int, optional
        The column of items; of edges and facts, the target.
    context : str, int or list, optional
        Further columns that belong to an edge. By default the relation, if the rows are facts.

    Returns
    -------
    train, test : DataFrame
        Two frames of the kind given, with all columns and in the order of the rows. Files and
        tuples give Polars frames.

    Raises
    ------
    InputError
        If the data has no times, or one of the parts would be empty.

    Examples
    --------
    >>> from coembed import split_by_time
    >>> days = ["2024-01-05", "2024-02-05", "2024-03-05"]
    >>> events = {"user": ["ann", "bob", "ann"], "item": ["tea", "tea", "jam"], "time": days}
    >>> train, test = split_by_time(events, at="2024-03-01")
    >>> test.rows()
    [('ann', 'jam', '2024-03-05')]
    """
    rows = Rows.of(data, test_size, time, user, item, *as_columns(context))
    if not isinstance(table := rows.source, Table):
        raise InputError("A matrix has no times. Give a table with a row for each event.")
    if (place := time_position(table) if time is None else locate(table, "time", time)) is None:
        raise no_times(table.source)
    times = time_column(table, place)
    try:
        rows = rows.with_roles(user, item, context)
        times = _shared_by_reverses(times, rows.keys)
    except InputError:  # Any table with times can be split, whatever else it holds.
        if (user, item, context) != (None, None, None):
            raise
    if at is not None:
        return rows.split(times >= time_column(Table.of_rows([str(at)], "at"), 0)[0])
    cut = np.sort(times)[-rows.count(times.size)]
    return rows.split(times >= cut if cut > times.min() else times > cut)


def _shared_by_reverses(times: FloatArray, keys: Keys) -> FloatArray:
    """Give the first row of each direction of an undirected edge the earlier of their times."""
    if not keys.undirected:  # An answer to a directed edge is an event of its own.
        return times
    firsts, cells = np.full(len(keys.cells), np.inf), keys.cell_of_row
    np.minimum.at(firsts, cells, times)
    return np.where(times == firsts[cells], np.minimum(firsts, firsts[keys.reverses])[cells], times)


def split_by_user(
    data: Any,
    test_size: float = 0.2,
    *,
    user: Column | None = None,
    item: Column | None = None,
    context: Columns = None,
    random_state: int = 0,
) -> tuple[Any, Any]:
    """Test on all rows of a random share of the users, who are then new to the model.

    Where the rows are edges, their reverses go with them.

    Parameters
    ----------
    data : table, path or sparse matrix
        Pairs, edges, facts or events: a file, a data frame, tuples, or a sparse matrix of shape
        (n_users, n_items).
    test_size : float, default=0.2
        The share of the users to test on, between 0 and 1.
    user : str or int, optional
        The column of users, by name or by position from 0; of edges and facts, the source. Usual
        names are recognised.
    item : str or int, optional
        The column of items; of edges and facts, the target.
    context : str, int or list, optional
        Further columns that belong to a row. By default the relation, if the rows are facts.
    random_state : int, default=0
        The seed.

    Returns
    -------
    train, test : DataFrame or sparse matrix
        Two frames of the kind given, with all columns and in the order of the rows; or two sparse
        matrices of the shape given. Files and tuples give Polars frames.

    Raises
    ------
    InputError
        If one of the parts would be empty.

    Examples
    --------
    >>> from coembed import split_by_user
    >>> likes = [(user, item) for user in ("ann", "bob", "cy", "dee") for item in range(4)]
    >>> train, test = split_by_user(likes, test_size=0.25)
    >>> len(train), len(test), test[:, 0].n_unique()
    (12, 4, 1)
    """
    rows = Rows.of(data, test_size, user, item, *as_columns(context))
    keys = (rows := rows.with_roles(user, item, context)).keys
    return rows.split(keys.with_reverses(rows.drawn(keys.users, random_state)))


def split_by_item(
    data: Any,
    test_size: float = 0.2,
    *,
    user: Column | None = None,
    item: Column | None = None,
    context: Columns = None,
    random_state: int = 0,
) -> tuple[Any, Any]:
    """Test on all rows of a random share of the items, which are then new to the model.

    Where the rows are edges, their reverses go with them.

    Parameters
    ----------
    data : table, path or sparse matrix
        Pairs, edges, facts or events: a file, a data frame, tuples, or a sparse matrix of shape
        (n_users, n_items).
    test_size : float, default=0.2
        The share of the items to test on, between 0 and 1.
    user : str or int, optional
        The column of users, by name or by position from 0; of edges and facts, the source. Usual
        names are recognised.
    item : str or int, optional
        The column of items; of edges and facts, the target.
    context : str, int or list, optional
        Further columns that belong to a row. By default the relation, if the rows are facts.
    random_state : int, default=0
        The seed.

    Returns
    -------
    train, test : DataFrame or sparse matrix
        Two frames of the kind given, with all columns and in the order of the rows; or two sparse
        matrices of the shape given. Files and tuples give Polars frames.

    Raises
    ------
    InputError
        If one of the parts would be empty.

    Examples
    --------
    >>> from coembed import split_by_item
    >>> likes = [(user, item) for user in ("ann", "bob", "cy", "dee") for item in range(4)]
    >>> train, test = split_by_item(likes, test_size=0.25)
    >>> len(train), len(test), test[:, 1].n_unique()
    (12, 4, 1)
    """
    rows = Rows.of(data, test_size, user, item, *as_columns(context))
    keys = (rows := rows.with_roles(user, item, context)).keys
    return rows.split(keys.with_reverses(rows.drawn(keys.items, random_state)))


def split_by_pair(
    data: Any,
    test_size: float = 0.2,
    *,
    user: Column | None = None,
    item: Column | None = None,
    context: Columns = None,
    random_state: int = 0,
) -> tuple[Any, Any]:
    """Test on a random share of each user's items.

    Every user keeps one to train on. Repeats stay together, and so do an edge and its reverse.

    Parameters
    ----------
    data : table, path or sparse matrix
        Pairs, edges, facts or events: a file, a data frame, tuples, or a sparse matrix of shape
        (n_users, n_items).
    test_size : float, default=0.2
        The share of each user's items to test on, between 0 and 1.
    user : str or int, optional
        The column of users, by name or by position from 0; of edges and facts, the source. Usual
        names are recognised.
    item : str or int, optional
        The column of items; of edges and facts, the target.
    context : str, int or list, optional
        Further columns that belong to a row, so that one user and item can be in both parts under
        different values of them. By default the relation, if the rows are facts.
    random_state : int, default=0
        The seed.

    Returns
    -------
    train, test : DataFrame or sparse matrix
        Two frames of the kind given, with all columns and in the order of the rows; or two sparse
        matrices of the shape given. Files and tuples give Polars frames.

    Raises
    ------
    InputError
        If one of the parts would be empty.

    Examples
    --------
    >>> from coembed import split_by_pair
    >>> likes = [(user, item) for user in ("ann", "bob", "cy", "dee") for item in range(4)]
    >>> train, test = split_by_pair(likes, test_size=0.25)
    >>> len(train), len(test), test[:, 0].n_unique()
    (12, 4, 4)
    """
    rows = Rows.of(data, test_size, user, item, *as_columns(context))
    keys = (rows := rows.with_roles(user, item, context)).keys
    hidden = _hidden_cells(keys, rows.share, np.random.default_rng(random_state))
    return rows.split(hidden[keys.cell_of_row])


def _hidden_cells(keys: Keys, share: float, random: np.random.Generator) -> BoolArray:
    """Draw a share of each user's cells, spread evenly over their contexts."""
    users, reverses = keys.cells[:, 0], keys.reverses
    own = np.arange(users.size)
    offsets, luck = random.random(users.max() + 1), random.random(users.size)
    # One direction of an edge, chosen at random, is drawn for both.
    leads = np.where(random.random(users.size)[np.minimum(own, reverses)] < 0.5, 0, 1)
    leads = np.where(leads == (own < reverses), own, reverses)
    drawn = np.flatnonzero(leads == own)
    groups = distinct_rows(keys.cells[drawn, :2])[1]
    sizes = np.bincount(groups)
    order = (_turns(groups, luck[drawn]) + random.random(sizes.size)[groups]) / sizes[groups]
    owners, turns = users[drawn], np.zeros(users.size, np.int64)
    turns[drawn] = _turns(owners, order)
    wanted = np.floor(np.bincount(owners, minlength=offsets.size) * share + offsets)
    hidden: BoolArray = (turns < wanted[users])[leads]
    kept = np.bincount(users[~hidden], minlength=offsets.size)
    back = (kept[users] == 0) & (_turns(users, -turns[leads]) == 0)
    hidden[back | back[reverses]] = False
    return hidden


def _turns(groups: IntArray, order: NDArray[Any]) -> IntArray:
    """Return each element's place within its group, by rising `order`. `groups` is sorted."""
    turns = np.empty(groups.size, np.int64)
    turns[np.lexsort((order, groups))] = places_within(groups)
    return turns


@dataclass(frozen=True, eq=False)
class Rows:
    """Data as it was `given` and as it was read, the share to test on, and a table's id columns."""

    given: Any
    source: Table | Cells
    share: float
    layout: Layout | None = None

    @classmethod
    def of(cls, data: Any, share: Any, *columns: Column | None) -> Self:
        if not (isinstance(share, Real) and 0 < float(share) < 1):
            raise InputError(f"test_size={share!r} cannot be used. It must be between 0 and 1.")
        require_polars()
        if isinstance(data, Rows):  # The command has read it already.
            return cls(data.given, data.source, float(share))
        source = read_pairs_source(data, "data", Expectation.of_columns(*columns))
        return cls(data, source, float(share))

    def with_roles(self, user: Column | None, item: Column | None, context: Columns) -> Self:
        if isinstance(self.source, Cells):
            return self
        return replace(self, layout=split_layout(self.source, user, item, context))

    @property
    def keys(self) -> Keys:
        if isinstance(self.source, Cells):
            return Keys.of_cells(self.source)
        assert self.layout is not None
        return Keys.of_table(self.source, self.layout)

    def count(self, size: int) -> int:
        return max(min(round(size * self.share), size - 1), 1)

    def drawn(self, numbers: IntArray, seed: int) -> BoolArray:
        present = np.random.default_rng(seed).permutation(np.unique(numbers))
        return np.isin(numbers, present[: self.count(present.size)])

    def split(self, hidden: BoolArray) -> tuple[Any, Any]:
        if hidden.all() or not hidden.any():
            raise InputError(
                f"{self.source.source}: this split leaves one part empty. Give more varied rows, "
                "or change any test_size or moment."
            )
        train, test = self.take(np.flatnonzero(~hidden), np.flatnonzero(hidden))
        return train, test

    def take(self, *parts: IntArray) -> list[Any]:
        """Return the rows of each part, in the kind that was given."""
        if isinstance(source := self.source, Cells):
            return [self._of_cells(source, part) for part in parts]
        if nw.dependencies.is_into_dataframe(self.given):
            frame = nw.from_native(self.given, eager_only=True)
        elif len(set(source.names)) < len(source.names):
            raise InputError(f"{source.source}: two columns have the same name. Rename one.")
        else:
            columns = {name: source.column(k) for k, name in enumerate(source.names)}
            frame = nw.from_native(pl.DataFrame(columns), eager_only=True)
        ids = () if self.layout is None else self.layout.positions.values()
        labels = {str(label): label for label in frame.columns}  # In pandas they need not be text.
        for place, cells in respelled(source, parts, ids):
            if (label := labels.get(source.names[place])) is not None:
                new = nw.new_series("", cells.to_list(), backend=frame.implementation)
                frame = frame.with_columns(new.alias(label))
        return [frame[part].to_native() for part in parts]

    def _of_cells(self, source: Cells, places: IntArray) -> Any:
        rows, columns, values = source.rows[places], source.columns[places], source.values[places]
        if sparse.issparse(self.given):
            return sparse_rows(rows, columns, values, (len(source.row_ids), len(source.column_ids)))
        ids = source.row_ids.ids.gather(rows), source.column_ids.ids.gather(columns)
        return pl.DataFrame({"user": ids[0], "item": ids[1], "weight": values})
