"""Reading a column as moments: dates, clock times and Unix time.

dateutil is not used: it drops a zone that it does not know, and reads GMT+0100 as west of London.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from coembed.core.arrays import FloatArray
from coembed.core.errors import InputError
from coembed.tables.dates import ORDERS, readings
from coembed.tables.numbers import are_missing, as_text, number_column
from coembed.tables.table import Table, distinct_cells

Blame = Callable[[int, str], InputError]  # From a row and its problem.

DAY = 86_400.0
_REMEDY = "Write it as 2024-01-31, 2024-01-31 14:30:00 or Unix time."
_OFFSET = "Write an offset such as -06:00, or a zone's name such as America/Chicago."
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_ZONE = rf"(?:{'|'.join(_ZONES)}|[a-z]{{1,2}}[sd]t|act|amt|ect)\b"
_NAMED_ZONE = r"[ \[(]+[A-Z][A-Za-z]+(?:/[A-Z][A-Za-z0-9_+-]*)+[\])]?$"
_CLOCK = (
    r"(?:^|[t_:\s])(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2}(?:[.,][0-9]+)?))?(?:\s*(?P<half>[ap])\.?m\b\.?)?"
    rf"(?:\s*(?P<zone>{_ZONE}))?(?:\s*(?P<sign>[-+])(?P<hours>[0-9]{{1,2}}):?"
    rf"(?P<minutes>[0-5][0-9])?(?:\s*{_ZONE}| \(.*\))?)?"
)
_PACKED_DAY = r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))"
_PACKED_HOUR, _SIXTIETHS = _PACKED_DAY + r"[t_ ]?([01]\d|2[0-4])", r"([0-5]\d)"
_PACKED_NUMBER = rf"{_PACKED_DAY}$|{_PACKED_HOUR}{_SIXTIETHS}{{0,2}}$"
_PLAIN = r"^(19|20)[0-9]{2}-[0-9]{2}-[0-9]{2} [0-2][0-9]:[0-5][0-9]:[0-5][0-9]$"
_LATEST_SECOND = 1e11  # The year 5138, or in milliseconds 1973.


def time_column(table: Table, index: int) -> FloatArray:
    """Return a column as seconds since 1970, or point at the first cell that is no time.

    A time without a zone counts as UTC. Numbers are Unix seconds, or where they are too large for
    that, milli-, micro- or nanoseconds. Small ones, such as counts of days, thus stay as they are.
    """
    column, blame = table.columns[index], partial(table.error, index)
    if not len(column):
        return np.zeros(0)
    if not isinstance(column, list) and column.dtype in (nw.Datetime, nw.Date):
        _require_all(column.is_null().to_numpy(), blame)
        moments = column.cast(nw.Datetime) if column.dtype == nw.Date else column
        return np.asarray(moments.dt.timestamp("us").to_numpy(), np.float64) / 1e6
    cells = table.column(index)
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration, pl.Boolean):
        raise table.error(index, None, f"it holds {cells.dtype}. Choose a column of times.")
    _require_all(cells.is_null().to_numpy(), blame)
    text = cells.cast(pl.String)
    if text.str.contains(_PLAIN).all():  # The commonest spelling needs no vote.
        moments = text.str.to_datetime("%F %T", time_unit="ms", strict=False, cache=False)
        if not moments.has_nulls():
            return np.asarray(moments.dt.epoch("s").to_numpy(), np.float64)
    text = text.str.strip_chars()
    if cells.dtype.is_numeric():
        text = text.str.strip_suffix(".0")
    # A few impossible ones among packed dates are errors, and do not make the rest numbers.
    if text.str.contains(_PACKED_NUMBER).sum() <= 0.75 * len(text):
        numeric = text.str.contains(r"^[-+]?[\d., ']+([eE][-+]?\d+)?$")
        dotted = text.str.contains(r"^\d+\. ?\d\d?\. ?\d+$")
        if cells.dtype.is_numeric() or (numeric & ~dotted).sum() > len(text) / 2:
            return _in_seconds(number_column(table, index), blame)
    distinct, places = distinct_cells(text)
    return spelled_times(distinct, lambda k, why: blame(int(np.argmax(places == k)), why))[places]


def _require_all(missing: NDArray[np.bool_], blame: Blame) -> None:
    if missing.any():
        raise blame(int(missing.argmax()), "the time is missing. Fill in or remove the row.")


def _in_seconds(numbers: FloatArray, blame: Blame) -> FloatArray:
    sizes = np.abs(numbers)
    units = 1000.0 ** np.searchsorted(_LATEST_SECOND * 1000.0 ** np.arange(3), sizes)
    unit = float(units.max())
    if sizes.max() / unit >= _LATEST_SECOND:
        raise blame(int(sizes.argmax()), f"{sizes.max():g} is too large to be a time. {_REMEDY}")
    # Zero is the same in every unit, and a log may begin shortly before 1973.
    small = (sizes > 0) & (units < unit) & (300 * sizes < sizes.max())
    if small.any():
        row = int(small.argmax() if small.mean() < 0.5 else sizes.argmax())
        problem = f"{numbers[row]:.0f} is in another unit than the other times. Use one unit."
        raise blame(row, problem)
    return numbers / unit


def could_be_times(text: pl.Series) -> bool:
    """Say whether each cell spells a date, a clock time or both, in whatever order."""
    days = _without_clock(_lowered(text)).unique()
    return all(not day or readings(day) for day in days)


def day_column(table: Table, index: int) -> FloatArray | None:
    """Return a column of dates as days since 1970, with NaN for gaps; or None for any other."""
    column = table.column(index)
    if column.dtype not in (pl.String, pl.Date, pl.Datetime):
        return None
    text = as_text(column)
    rows = are_missing(text).not_().arg_true()
    # Without a full year, 1.2.10 could as well be a version; 2024.5 and 20240131 are numbers.
    known = text.gather(rows)
    if not (len(rows) and known.str.contains(r"(^|\D)(1[5-9]|2[01])\d\d(\D|$)").all()):
        return None
    if known.str.contains(r"^[-+]?\d*[.,]?\d*$").any() or not could_be_times(known):
        return None
    days = np.full(len(text), np.nan)
    days[rows] = spelled_times(known, lambda row, problem: table.error(index, rows[row], problem))
    return np.asarray(days / DAY, np.float64)


def _lowered(text: pl.Series) -> pl.Series:
    """Return the text in lower case, without a zone's name, and with colons in a packed clock."""
    lower = text.str.replace(_NAMED_ZONE, "").str.to_lowercase()
    lower = lower.str.replace(_PACKED_HOUR + 2 * _SIXTIETHS, "$1 $2:$3:$4")
    lower = lower.str.replace(_PACKED_HOUR + _SIXTIETHS, "$1 $2:$3")
    return lower.str.replace(_PACKED_HOUR + "$", "$1 $2:00")


def _without_clock(lower: pl.Series) -> pl.Series:
    return lower.str.replace(_CLOCK, " ").str.strip_chars()


def spelled_times(text: pl.Series, blame: Blame) -> FloatArray:
    """Return the seconds that dates, clock times or both spell. The whole column votes on order."""

    def refuse(wrong: Any, problem: str) -> None:
        for row in np.flatnonzero(wrong)[:1].tolist():
            raise blame(row, f"{text[row]!r} {problem}")

    lower = _lowered(text)
    clocks, days = lower.str.extract_all(_CLOCK).list.first().fill_null(""), _without_clock(lower)
    # However many rows there are, few days and clock times are distinct.
    spelled = clocks.unique()
    seconds, ahead, zoned = _of_clocks(spelled)[:, clocks.cast(pl.Enum(spelled)).to_physical()]
    refuse(np.isnan(seconds), f"has no valid time of day. {_REMEDY}")
    refuse(np.isnan(ahead), f"has an abbreviation that may stand for several zones. {_OFFSET}")
    seconds -= 3600 * ahead
    if (days != "").any() or (clocks == "").any():
        distinct = days.unique(maintain_order=True)
        numbers = _day_numbers(distinct, lambda day, problem: refuse(days == day, problem))
        seconds += DAY * days.replace_strict(distinct, numbers).to_numpy()
    zones = text.str.extract_all(_NAMED_ZONE).list.first().str.strip_chars(" []()").fill_null("")
    for zone in filter(None, zones.unique(maintain_order=True)):
        own = (zones == zone).to_numpy() & (zoned == 0)
        local = pl.Series(seconds[own] // 1 * 1000).cast(pl.Int64).cast(pl.Datetime("ms")).dt
        try:
            moments = local.replace_time_zone(zone, ambiguous="null", non_existent="null")
            seconds[own] = moments.dt.epoch("s").to_numpy() + seconds[own] % 1
        except pl.exceptions.PolarsError:
            refuse(own, f"has an unknown zone. {_OFFSET}")
    refuse(np.isnan(seconds), "is skipped or repeated when the clocks change. Write its offset.")
    return np.asarray(seconds, np.float64)


def _of_clocks(clocks: pl.Series) -> FloatArray:
    """Return seconds from midnight, hours ahead of UTC, and whether given. NaN marks a fault."""
    clock = clocks.str.extract_groups(_CLOCK).struct.unnest()
    hour, minute, second, hours, minutes = (
        clock[name].str.replace(",", ".").cast(pl.Float64).fill_null(0).to_numpy()
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    half, zone, sign = (clock[name].fill_null("").to_numpy() for name in ("half", "zone", "sign"))
    valid = (hour <= np.where(half == "", 24, 12)) & (minute < 60) & (second < 61) & (hours < 15)
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    named = clock["zone"].fill_null("z").replace_strict(_ZONES, default=None).to_numpy()
    ahead = np.where(sign == "", named, np.where(sign == "-", -1, 1) * (hours + minutes / 60))
    seconds = np.where(valid, hour * 3600 + minute * 60 + second, np.nan)
    return np.array([seconds, ahead, zone + sign != ""], np.float64)


def _day_numbers(days: pl.Series, refuse: Callable[[str, str], None]) -> list[int]:
    """Return days since 1970 under the one order of day, month and year that fits them all."""
    by_order: dict[str, list[int]] = {order: [] for order in ORDERS}
    for day in days:
        if not (own := readings(day)):
            refuse(day, f"is not a date. {_REMEDY}")
        if not own.keys() & by_order.keys():
            earlier = ORDERS[next(iter(by_order))]
            refuse(day, f"does not have the {earlier}, as the dates above do. {_REMEDY}")
        by_order = {order: by_order[order] for order in by_order if order in own}
        for order, numbers in by_order.items():
            numbers.append(own[order])
    (order, numbers), *rivals = by_order.items()
    for rival, others in rivals:
        if numbers != others:
            refuse(
                days[int(np.not_equal(numbers, others).argmax())],
                f"could have the {ORDERS[order]} or the {ORDERS[rival]}, and no other date "
                "settles which. Write the dates as 2024-01-31, or with the month's name.",
            )
    return numbers
