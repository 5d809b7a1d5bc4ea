"""Numbers and dates that only a whole column settles, spelled so that any part of it does too."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import InputError
from coembed.tables.numbers import number_column
from coembed.tables.table import Table
from coembed.tables.times import DAY, time_column

Reader = Callable[[Table, int], FloatArray]

_LONGEST = 80  # Characters in a number or a date.


def respelled(
    table: Table, parts: Sequence[IntArray], ids: Container[int]
) -> Iterator[tuple[int, pl.Series]]:
    """Yield the place and plain spelling of each column that one of the `parts` would misread.

    In a part, ``1,250`` may have lost the ``1,5`` that showed its comma to be decimal, and
    ``03/04/2024`` the ``25/04/2024`` that put the day first. The columns `ids` are left alone.
    """
    for place in (place for place in range(len(table.names)) if place not in ids):
        try:
            cells = table.column(place)
        except InputError:  # It mixes types, so it is neither.
            continue
        if cells.dtype != pl.String or (cells.str.len_bytes() > _LONGEST).any():
            continue
        if not cells.str.contains(r"\d[-.,/]\d").any():
            continue
        for read, spell in _KINDS:
            if (whole := _reading(read, table, place)) is None:
                continue
            owns = (_reading(read, Table.of_frame(cells[p].to_frame(), ""), 0) for p in parts)
            if any(
                own is None or not np.array_equal(own, whole[part], equal_nan=True)
                for own, part in zip(owns, parts, strict=True)
            ):
                yield place, spell(whole)
            break


def _reading(read: Reader, table: Table, place: int) -> FloatArray | None:
    try:
        return read(table, place)
    except InputError:
        return None


def _plain_numbers(numbers: FloatArray) -> pl.Series:
    return pl.Series(numbers).fill_nan(None).cast(pl.String).str.strip_suffix(".0")


def _plain_times(seconds: FloatArray) -> pl.Series:
    moments = pl.Series(np.round(seconds * 1e6).astype(np.int64)).cast(pl.Datetime("us"))
    return moments.dt.to_string("%F %T%.f" if np.any(seconds % DAY) else "%F")


_KINDS: list[tuple[Reader, Callable[[FloatArray], pl.Series]]] = [
    (partial(number_column, allow_missing=True), _plain_numbers),
    (time_column, _plain_times),
]
