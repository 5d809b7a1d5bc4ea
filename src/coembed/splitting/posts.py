"""Preparing tag data as its literature does. A post is one user's tags for one item."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coembed.core.arrays import IntArray
from coembed.core.errors import InputError
from coembed.data.events import context_layout, read_events
from coembed.data.header import Expectation
from coembed.data.reader import as_table
from coembed.linalg.keys import distinct_rows
from coembed.splitting.parts import SplitInput
from coembed.splitting.row_roles import as_columns
from coembed.tables.columns import Column
from coembed.tables.ids import IdMap
from coembed.training.parameters import check_arguments


def _numbered(
    events: Any, context: Sequence[Column] | None, target: Column | None
) -> tuple[SplitInput, IntArray]:
    context = as_columns(context)
    table = as_table(events, "events", Expectation.of_columns(*context, target))
    layout = context_layout(table, context, {} if target is None else {"target": target}, [])
    ids = read_events(table, layout, [[]] * len(layout.positions)).ids
    numbers = np.column_stack([IdMap.of(own.drop_nulls()).find(own) for own in ids])
    return SplitInput(events, table, layout), numbers


def core_at_level(
    events: Any, p: int, *, context: Sequence[Column] | None = None, target: Column | None = None
) -> Any:
    """Keep the largest part of tag data in which every value of every column is in `p` posts.

    This is the p-core of the literature on tag recommendation. A post is one combination of
    `context` values, such as one user's tags for one item.

    Parameters
    ----------
    events : table or path
        A file, a data frame or tuples, with one row for each event.
    p : int
        The least number of posts, from 1.
    context : list of str or int, optional
        The columns of a post, such as user and item, by name or by position from 0. Of exactly
        three columns, by default the first two.
    target : str or int, optional
        The column of tags. Of exactly three columns, by default the last.

    Returns
    -------
    DataFrame
        A frame of the kind given, with all columns and in the order of the rows. Files and tuples
        give a Polars frame.

    Raises
    ------
    InputError
        If the core is empty.

    Examples
    --------
    >>> from coembed import core_at_level
    >>> events = [(user, item, "jazz") for user in ("ann", "bob") for item in ("x", "y")]
    >>> core = core_at_level([*events, ("cy", "x", "rock")], 2)
    >>> core.rows() == events
    True
    """
    check_arguments(p=p)
    rows, numbers = _numbered(events, context, target)
    cells, origins = distinct_rows(numbers)
    posts = distinct_rows(cells[:, :-1])[1]
    kept, n_kept = np.arange(len(cells)), -1
    while n_kept != (n_kept := kept.size):
        firsts = kept[np.unique(posts[kept], return_index=True)[1]]
        enough = np.ones(kept.size, np.bool_)
        for column, values in enumerate(cells.T + 1):
            counted = kept if column == cells.shape[1] - 1 else firsts
            counts = np.bincount(values[counted], minlength=values.max() + 1)
            enough &= (counts[values[kept]] >= p) | (values[kept] == 0)
        kept = kept[enough]
    if not kept.size:
        raise InputError(f"{rows.source.source}: its core at level {p} is empty. Use a lower p.")
    return rows.take(np.flatnonzero(np.isin(origins, kept)))[0]


def leave_one_post_out(
    events: Any,
    *,
    context: Sequence[Column] | None = None,
    target: Column | None = None,
    random_state: int = 0,
) -> tuple[Any, Any]:
    """Test on one random post of each user who has several.

    A post is one combination of `context` values, such as one user's tags for one item. The user is
    the first `context` column.

    Parameters
    ----------
    events : table or path
        A file, a data frame or tuples, with one row for each event.
    context : list of str or int, optional
        The columns of a post, such as user and item, by name or by position from 0. Of exactly
        three columns, by default the first two.
    target : str or int, optional
        The column of tags. Of exactly three columns, by default the last.
    random_state : int, default=0
        The seed.

    Returns
    -------
    train, test : DataFrame
        Two frames of the kind given, with all columns and in the order of the rows. Files and
        tuples give Polars frames.

    Raises
    ------
    InputError
        If no user has several posts.

    Examples
    --------
    >>> from coembed import leave_one_post_out
    >>> events = [("ann", "x", "jazz"), ("ann", "y", "jazz"), ("bob", "x", "jazz")]
    >>> train, test = leave_one_post_out(events)
    >>> len(train), test[:, 0].to_list()
    (2, ['ann'])
    """
    rows, numbers = _numbered(events, context, target)
    keys, posts = distinct_rows(numbers[:, :-1])
    _, firsts, counts = np.unique(keys[:, 0], return_index=True, return_counts=True)
    drawn = firsts + (np.random.default_rng(random_state).random(counts.size) * counts).astype(int)
    return rows.split(np.isin(posts, drawn[counts > 1]))
