"""Ages of events: the half-life by which older ones weigh less, and times that would upset it."""

import re
from datetime import UTC, datetime, timedelta
from numbers import Real
from typing import Any

import numpy as np

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.tables import contents
from coembed.tables.columns import object_to
from coembed.tables.numbers import number_column
from coembed.tables.table import Table
from coembed.tables.times import DAY

_UNITS = {"s": 1.0, "sec": 1.0, "second": 1.0, "min": 60.0, "minute": 60.0, "h": 3600.0}
_UNITS |= {"hour": 3600.0, "d": DAY, "day": DAY, "w": 7 * DAY, "week": 7 * DAY}
_UNITS |= {"mo": 30.44 * DAY, "month": 30.44 * DAY, "y": 365.25 * DAY, "year": 365.25 * DAY}
_EARLIEST_UNIX_TIME = 1e7  # Smaller numbers count something else, such as days.
_LONG_BREAK, _GENERATION = 300 * DAY, 25 * _UNITS["year"]
_ERASING = 10  # After this many half-lives, a thousandth of a weight is left.


def are_dated(times: FloatArray) -> bool:
    """Say whether these are seconds since 1970, and not counts or positions."""
    return bool(max(times.max(initial=0), -times.min(initial=0)) >= _EARLIEST_UNIX_TIME)


def refuse_stray_times(times: FloatArray, half_life: float | None, source: str) -> None:
    """Raise `InputError` for times so far from the rest that they must be slips or placeholders.

    With a `half_life`, that includes a few late ones beside which all the rest would weigh nothing.
    """
    moments, counts = np.unique(times, return_counts=True)
    if moments.size < 2:
        return
    gaps, n_before = np.diff(moments), np.cumsum(counts)[:-1]
    spans, n_after = moments[:-1] - moments[0], times.size - n_before
    dated = are_dated(moments)
    late = early = erasing = np.zeros(gaps.size, np.bool_)
    if dated:
        now = datetime.now(UTC).timestamp() + DAY
        apart = gaps > np.clip(spans, _LONG_BREAK, _GENERATION / 5)
        late = apart & (moments[:-1] < now) & (moments[1:] > now)
        late |= (gaps > _GENERATION) & (moments[1:] > now)
        early = (gaps > _GENERATION) & (spans <= DAY) & (moments[:-1] <= DAY)
    if half_life and times.size >= contents.FEWEST_TELLING_ROWS:
        few = n_after <= max(times.size // 10, 1)
        erasing = few & (gaps > np.maximum(_ERASING * half_life, _LONG_BREAK if dated else spans))
    if not (stray := np.flatnonzero(late | early | erasing)).size:
        return
    place = int(stray[0])
    before, after = (_in_words(moment, dated) for moment in moments[place : place + 2])
    if early[place]:
        problem = f"the time {before} looks like a placeholder, as the next is {after}"
    elif late[place]:
        problem = f"the time {after} is in the future, and far from {before}, the one before it"
    else:
        problem = (
            f"the time {after} is so far from {before}, the one before it, that under this "
            "half-life nearly all events would weigh nothing"
        )
    count = int(n_before[place] if early[place] else n_after[place])
    otherwise = "" if early[place] or late[place] else ", or fit with a longer half_life"
    raise InputError(
        f"{source}: {problem}. Correct or remove such rows ({count:,} here){otherwise}."
    )


def _in_words(moment: float, dated: bool) -> str:
    return str(np.datetime64(int(moment // DAY), "D")) if dated else f"{moment:g}"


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
    written = _as_written(table, index, row)
    unit = next(
        (u for u in 1e-3 ** np.arange(4) if np.isclose(written * u, times[row], 1e-9)), None
    )
    if (seconds := seconds_of(half_life)) is None:
        seconds = float(half_life) * float(unit or DAY)
        if unit and abs(times[row]) >= _EARLIEST_UNIX_TIME and np.ptp(times) > 1000 * seconds:
            problem = (
                f"it holds Unix time, so half_life={half_life} is {seconds:g} seconds. For days, "
                f"write '{half_life}d'."
            )
            object_to(table.error(index, None, problem))
        return seconds
    if unit and abs(times[row]) < _EARLIEST_UNIX_TIME:
        problem = "it holds counts of an unknown unit. Give half_life as a number in that unit."
        raise table.error(index, None, problem)
    return seconds


def _as_written(table: Table, index: int, row: int) -> float:
    """Return the number in a cell, however its digits are grouped, or NaN for a date."""
    if contents.text_in(table, index, 1).str.contains(r"\d[-/:]").any():
        return np.nan
    try:
        return float(number_column(table, index)[row])
    except InputError:
        return np.nan


def half_life_in_words(half_life: float, times: FloatArray | None) -> str | float:
    """Return what `half_life_in` gave as days, if the `times` are plainly seconds."""
    if times is None or not are_dated(times):
        return half_life
    return f"{half_life / DAY:g} days"


def decay(ages: FloatArray, half_life: float) -> FloatArray:
    """Return the share of its weight that an event of each age has left."""
    shares: FloatArray = np.exp2(-ages / half_life)
    return shares
