"""The indices of a mode, which unlike ids may be fractions or dates."""

from contextlib import suppress

import numpy as np
import polars as pl

from coembed.core.arrays import IntArray
from coembed.core.errors import InputError
from coembed.data.ids import IdMap, id_column
from coembed.data.table import Table
from coembed.data.times import could_be_times, spelled_times

_MIDNIGHT = " 00:00:00"


def index_column(table: Table, position: int) -> pl.Series:
    """Return a column as ids. Fractions, such as doses, are labels too, and dates lose midnight."""
    column = table.column(position)
    if column.dtype.is_float() and (column != column.floor()).any() and not column.has_nulls():
        return column.cast(pl.String)
    ids = id_column(table, position)
    if table.lines is None and ids.dtype == pl.String:
        timed = ids.str.replace(r"^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)\.0+$", "$1")
        dated = timed.str.contains(rf"^\d{{4}}-\d\d-\d\d{_MIDNIGHT}$").all()
        return timed.str.strip_suffix(_MIDNIGHT) if dated else timed
    return ids


def order_of(ids: pl.Series, place: str) -> IntArray | None:
    """Return what sorts numbers or times, and None for other ids. Refuse doubtful dates."""
    numbers = ids.cast(pl.Float64, strict=False)
    if not numbers.has_nulls():
        return np.argsort(numbers.to_numpy(), kind="stable")
    if not could_be_times(ids):
        return None
    times = spelled_times(ids, lambda _, problem: InputError(f"{place}: {problem}"))
    return np.argsort(times, kind="stable")


def levels_of(column: pl.Series) -> IdMap:
    """Return a column's distinct indices. Dates and clock times are in order of time."""
    levels = IdMap.of(column)
    if levels.ids.dtype == pl.String and could_be_times(levels.ids):
        with suppress(InputError):  # Only smoothing depends on the order, and it refuses these.
            order = order_of(levels.ids, "")
            return levels if order is None else IdMap(levels.ids.gather(order))
    return levels


def find_levels(levels: IdMap, ids: pl.Series) -> IntArray:
    """Return each one's place or -1. Where it is lacking, 1 finds 1.0 and a date its midnight."""
    places, text = levels.find(ids), ids.cast(pl.String)
    for ending in (".0", _MIDNIGHT):
        for other in (text + ending, text.str.strip_suffix(ending)):
            if places.min(initial=0) < 0:
                places = np.where(places < 0, levels.find(other), places)
    return places
