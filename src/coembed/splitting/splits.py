"""Splitting pairs, edges, facts or events into a part to fit and a part to test on.

Each function returns (train, test): two frames of the kind given, with all columns and in the
order of the rows, or two sparse matrices of the same shape. Files and tuples give Polars frames.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coembed.core.arrays import BoolArray, FloatArray, IntArray, places_within
from coembed.core.errors import InputError
from coembed.data.time_columns import no_times, time_position
from coembed.linalg.keys import distinct_rows
from coembed.splitting.parts import SplitInput
from coembed.splitting.row_roles import Columns, Keys, as_columns
from coembed.tables.columns import Column, locate
from coembed.tables.table import Table
from coembed.tables.times import time_column
from coembed.training.parameters import check_arguments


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
    check_arguments(test_size=test_size)
    rows = SplitInput.of(data, time, user, item, *as_columns(context))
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
    cut = np.sort(times)[-_count(times.size, test_size)]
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
    rows, keys = _keyed(data, test_size, user, item, context)
    return rows.split(keys.with_reverses(_drawn(keys.users, test_size, random_state)))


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
    rows, keys = _keyed(data, test_size, user, item, context)
    return rows.split(keys.with_reverses(_drawn(keys.items, test_size, random_state)))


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
    rows, keys = _keyed(data, test_size, user, item, context)
    hidden = _hidden_cells(keys, float(test_size), np.random.default_rng(random_state))
    return rows.split(hidden[keys.cell_of_row])


def _keyed(
    data: Any, share: float, user: Column | None, item: Column | None, context: Columns
) -> tuple[SplitInput, Keys]:
    check_arguments(test_size=share)
    rows = SplitInput.of(data, user, item, *as_columns(context)).with_roles(user, item, context)
    return rows, rows.keys


def _count(size: int, share: float) -> int:
    return max(min(round(size * float(share)), size - 1), 1)


def _drawn(numbers: IntArray, share: float, seed: int) -> BoolArray:
    """Mark all rows of a random `share` of the distinct `numbers`."""
    present = np.random.default_rng(seed).permutation(np.unique(numbers))
    return np.isin(numbers, present[: _count(present.size, share)])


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
