"""Testing on each user's last rows, as studies of the next item do."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from coembed.core.errors import InputError
from coembed.data.event_log import EventLog
from coembed.data.time_columns import flag_spare_times, recognised_time
from coembed.splitting.parts import SplitInput
from coembed.tables.columns import Column, Layout, by_name, choose_columns, locate
from coembed.tables.ids import IdMap, id_column
from coembed.tables.names import USER_SIDES
from coembed.tables.table import Table
from coembed.tables.times import time_column
from coembed.training.parameters import check_arguments


def split_last(
    data: Any,
    n: int = 1,
    *,
    user: Column | None = None,
    time: Column | Literal[False] | None = None,
) -> tuple[Any, Any]:
    """Test on each user's last `n` rows.

    Every user keeps the first row to train on, and rows without a user all stay there. Of rows at
    one time, the lower in the table is the later.

    Parameters
    ----------
    data : table or path
        A file, a data frame or tuples, with a row for each event.
    n : int, default=1
        How many rows of each user to test on.
    user : str or int, optional
        The column of users or sessions, by name or by position from 0. Usual names are recognised.
    time : str, int or False, optional
        The column of dates or numbers. Usual names are recognised. Without one, or with False, the
        order is that of the rows.

    Returns
    -------
    train, test : DataFrame
        Two frames of the kind given, with all columns and in the order of the rows. Files and
        tuples give Polars frames.

    Raises
    ------
    InputError
        If the data is a matrix, or no user has two rows.

    Examples
    --------
    >>> from coembed import split_last
    >>> plays = [("ann", "intro"), ("bob", "intro"), ("ann", "verse"), ("ann", "coda")]
    >>> train, test = split_last(plays)
    >>> test.rows()
    [('ann', 'coda')]
    """
    return split_ordered(*ordered_rows(data, user, None, time), n)


def ordered_rows(
    data: Any, user: Column | None, item: Column | None, time: Column | Literal[False] | None
) -> tuple[SplitInput, Layout]:
    """Read a table, and find its users, any times, and its items if they are plain."""
    rows = SplitInput.of(data, user, item, time)
    if not isinstance(table := rows.source, Table):
        raise InputError("A matrix has no order. Give a table with a row for each event.")
    given = {"user": user, "item": item, "time": None if time is False else time}
    asked = {role: locate(table, role, own) for role, own in given.items() if own is not None}
    try:
        layout = choose_columns(table, asked, USER_SIDES, ["time"] * ("time" in asked))
    except InputError:  # Items need not be known.
        place = asked["user"] if "user" in asked else by_name(table, "user", {*asked.values()})
        if place is None:
            raise
        layout = Layout(table.names, {"user": place, **asked})
    if time is None:
        layout = layout.with_role("time", recognised_time(table, layout))
        if "time" not in layout.positions:
            flag_spare_times(table, layout)
    return rows, layout


def split_ordered(rows: SplitInput, layout: Layout, n: Any) -> tuple[Any, Any]:
    """Split what `ordered_rows` returned."""
    check_arguments(n=n)
    table, positions = rows.source, layout.positions
    assert isinstance(table, Table)
    ids = id_column(table, positions["user"], allow_missing=True)
    users = IdMap.of(ids.drop_nulls())
    numbers = users.find(ids)
    places = np.flatnonzero(numbers >= 0)
    times = time_column(table, positions["time"])[places] if "time" in positions else places * 1.0
    # Each row is an item of its own, so that the sorted log tells which row an event was.
    log = EventLog.of(numbers[places], places, times, None, (len(users), len(table)))
    hidden = np.zeros(len(table), np.bool_)
    hidden[log.items[log.last(min(int(n), len(table)))]] = True
    if not hidden.any():
        raise InputError(
            f"{table.source}: no user has two rows, so there is none to test on. Check which "
            "column is the user."
        )
    ids_alone = {role: place for role, place in positions.items() if role != "time"}
    return replace(rows, layout=Layout(table.names, ids_alone)).split(hidden)
