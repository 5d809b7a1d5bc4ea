"""The column of times, and the half-life by which older events weigh less."""

import re
from dataclasses import replace
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.data.names import plain
from coembed.data.table import Table

_USUAL = ("time", "timestamp", "date", "datetime", "ts", "day")
_USUAL_ENDINGS = ("time", "timestamp", "date", "edat")
_DAY = 86_400.0
_UNITS = {"s": 1.0, "sec": 1.0, "second": 1.0, "min": 60.0, "minute": 60.0, "h": 3600.0}
_UNITS |= {"hour": 3600.0, "d": _DAY, "day": _DAY, "w": 7 * _DAY, "week": 7 * _DAY}
_UNITS |= {"mo": 30.44 * _DAY, "month": 30.44 * _DAY, "y": 365.25 * _DAY, "year": 365.25 * _DAY}
_EARLIEST_UNIX_TIME = 1e7  # Smaller numbers count something else, such as days.


def time_position(table: Table) -> int | None:
    """Return the column with a usual name for times, if there is one."""
    names = list(map(plain, table.names))
    found = [k for k, name in enumerate(names) if name in _USUAL]
    found = found or [k for k, name in enumerate(names) if name.endswith(_USUAL_ENDINGS)]
    if len(found) > 1:
        listed = " or ".join(repr(table.names[k]) for k in found)
        raise InputError(
            f"{table.source}: the time column could be {listed}. Choose with --time (time= in "
            "Python)."
        )
    return found[0] if found else None


def no_times(source: str) -> InputError:
    """Return the error for data whose times are needed and cannot be found."""
    return InputError(
        f"{source}: it needs a column of times, and none has a usual name. Choose one with --time "
        "(time= in Python)."
    )


def seconds_of(duration: Any) -> float | None:
    """Return the length of a time difference or of text such as "30d"; otherwise None."""
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if isinstance(duration, np.timedelta64):
        return float(duration / np.timedelta64(1, "s"))
    if isinstance(duration, str):
        match = re.fullmatch(r"(\d+\.?\d*) ?([a-z]+?)s?", duration.strip().lower())
        if match and match[2] in _UNITS:
            return float(match[1]) * _UNITS[match[2]]
    return None


def is_half_life(value: Any) -> bool:
    """Say whether this is a positive number or duration."""
    length = seconds_of(value) or value
    return isinstance(length, Real) and not isinstance(length, bool) and 0 < float(length) < np.inf


def half_life_in(half_life: Any, table: Table, index: int, times: FloatArray) -> float:
    """Return `half_life` on the scale of `times`, which `time_column` read from this column.

    A bare number is in the column's own unit, which for dates is the day.
    """
    row = int(np.abs(times).argmax())
    cell = replace(table, columns=[table.columns[index][row : row + 1]]).column(0)
    written = cell.cast(pl.String).cast(pl.Float64, strict=False).fill_null(np.nan)[0]
    unit = next(
        (u for u in 1e-3 ** np.arange(4) if np.isclose(written * u, times[row], 1e-9)), None
    )
    if (seconds := seconds_of(half_life)) is None:
        return float(half_life) * float(unit or _DAY)
    if unit and abs(times[row]) < _EARLIEST_UNIX_TIME:
        problem = "it holds counts of an unknown unit. Give half_life as a number in that unit."
        raise table.error(index, None, problem)
    return seconds


def half_life_in_words(half_life: float, times: FloatArray | None) -> str | float:
    """Return what `half_life_in` gave as days, if the `times` are plainly seconds."""
    if times is None or np.abs(times).max(initial=0) < _EARLIEST_UNIX_TIME:
        return half_life
    return f"{half_life / _DAY:g} days"


def decay(ages: FloatArray, half_life: float) -> FloatArray:
    """Return the share of its weight that an event of each age has left."""
    shares: FloatArray = np.exp2(-ages / half_life)
    return shares
