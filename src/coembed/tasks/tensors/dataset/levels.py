"""The indices of a mode, which unlike ids may be fractions or dates."""

from contextlib import suppress
from datetime import timedelta

import narwhals as nw
import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import InputError
from coembed.tables.ids import IdMap, id_column
from coembed.tables.table import Table
from coembed.tables.times import could_be_times, spelled_times

TimeType = tuple[str, str | None]  # "date" or "datetime", and any zone.

_MIDNIGHT = " 00:00:00"
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?$"
_ZONED = r"\d:\d\d(\.\d+)? ?[-+A-Z][^.]*$"
_FRACTION = r"(:\d\d)\.(\d*?)0*(\D|$)"


def index_column(table: Table, position: int) -> pl.Series:
    """Return a column as ids. Fractions, such as doses, are labels too, and dates lose midnight."""
    column = table.column(position)
    if column.dtype.is_float() and (column != column.floor()).any() and not column.has_nulls():
        return column.cast(pl.String)
    if column.dtype == pl.Duration and not column.has_nulls():
        return column.replace_strict(own := column.unique(), [_as_in_pandas(each) for each in own])
    ids = id_column(table, position)
    if table.lines is None and ids.dtype == pl.String:
        ids = ids.str.replace(r"^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)\.0+([-+]\d\d:\d\d)?$", "$1$2")
        if ids.str.contains(rf"^\d{{4}}-\d\d-\d\d{_MIDNIGHT}$").all():
            return ids.str.strip_suffix(_MIDNIGHT)
    if _are_iso(ids) and (moments := _moments(own := ids.unique().sort())) is not None:
        # One moment is one level, under the first of its spellings.
        spellings = pl.DataFrame({"id": own, "moment": moments})
        first = spellings.select(pl.col("id").first().over("moment")).to_series()
        return ids.replace_strict(own, first)
    return ids


def _as_in_pandas(duration: timedelta) -> str:
    clock = str(duration - timedelta(duration.days))
    return f"{duration.days} days {clock if clock[2] == ':' else '0' + clock}"


def _are_iso(ids: pl.Series) -> bool:
    texts = ids.dtype == pl.String and len(ids) > 0
    return texts and all(part.str.contains(_ISO).all() for part in (ids.head(1), ids))


def _moments(ids: pl.Series) -> pl.Series | None:
    """Return text that is equal for equal ISO times. One without a zone equals none with one."""
    if not _are_iso(ids):
        return None
    try:  # Floats cannot tell nanoseconds apart, so fractions stay text.
        seconds = spelled_times(ids.str.replace(_FRACTION, "$1$3"), lambda *_: InputError())
    except InputError:
        return None
    fractions = ids.str.extract(_FRACTION, 2).fill_null("")
    zoned = ids.str.contains(_ZONED).cast(pl.String)
    return pl.Series(seconds).cast(pl.String) + "/" + fractions + zoned


def check_zones(own: pl.Series, new: pl.Series) -> None:
    """Refuse to add times without a zone to those with one, or the reverse."""
    if _are_iso(own) and _are_iso(new):
        kinds = [set(each.str.contains(_ZONED)) for each in (own, new)]
        if kinds[0].isdisjoint(kinds[1]):
            raise InputError(
                f"The model has times such as {own[0]!r}, and these are like {new[0]!r}. Only one "
                "has a time zone, so they cannot be matched. Write them alike."
            )


def declared_order(table: Table, position: int) -> pl.Series | None:
    """Return the categories of a column, if its type gives them an order."""
    column = table.columns[position]
    if isinstance(column, list):
        return None
    if column.implementation.is_pandas_like():
        if not getattr(dtype := column.to_native().dtype, "ordered", False):
            return None
        return index_column(Table.of_rows(list(dtype.categories), table.source), 0)
    return column.to_native().dtype.categories if column.dtype == nw.Enum else None


def time_types(table: Table, positions: list[int]) -> dict[int, TimeType]:
    """Return the types of those columns that are dates, by their place among `positions`."""
    found: dict[int, TimeType] = {}
    for mode, column in enumerate(table.columns[k] for k in positions):
        if isinstance(dtype := getattr(column, "dtype", None), nw.Datetime):
            # A fixed offset has no name, and the text of the times shows it.
            named = dtype.time_zone == "UTC" or "/" in (dtype.time_zone or "/")
            found |= {mode: ("datetime", dtype.time_zone)} if named else {}
        elif dtype == nw.Date:
            found[mode] = "date", None
    return found


def numbers_or_times(ids: pl.Series, place: str) -> FloatArray | None:
    """Return numbers, or times in seconds, and None for other ids. Refuse doubtful dates."""
    numbers = ids.cast(pl.Float64, strict=False)
    if not numbers.has_nulls():
        return numbers.to_numpy()
    if not could_be_times(ids):
        return None
    return spelled_times(ids, lambda _, problem: InputError(f"{place}: {problem}"))


def levels_of(column: pl.Series) -> IdMap:
    """Return a column's distinct indices. Dates and clock times are in order of time."""
    levels = IdMap.of(column)
    if levels.ids.dtype == pl.String and could_be_times(levels.ids):
        with suppress(InputError):  # Only smoothing depends on the order, and it refuses these.
            if (times := numbers_or_times(levels.ids, "")) is not None:
                return IdMap(levels.ids.gather(np.argsort(times, kind="stable")))
    return levels


def find_levels(levels: IdMap, ids: pl.Series) -> IntArray:
    """Return each one's place or -1. Where lacking, 1 finds 1.0, and a time any ISO spelling."""
    places, text = levels.find(ids), ids.cast(pl.String)
    for ending in (".0", _MIDNIGHT):
        for other in (text + ending, text.str.strip_suffix(ending)):
            if places.min(initial=0) < 0:
                places = np.where(places < 0, levels.find(other), places)
    if places.min(initial=0) < 0 and (own := _moments(levels.ids)) is not None:
        lacking = IdMap(text.filter(places < 0).unique())
        if (moments := _moments(lacking.ids)) is not None:
            firsts = own.arg_unique()
            found = np.append(firsts.to_numpy().astype(np.int32), np.int32(-1))
            found = found[IdMap(own.gather(firsts)).find(moments)]
            places = np.where(places < 0, found[lacking.find(text)], places)
    return places
