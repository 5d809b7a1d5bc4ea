"""How a mode's indices lie on a line of time, and how further points of it are spelled."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.codec import saved_as
from coembed.core.errors import InputError
from coembed.tables.times import could_be_times, spelled_times

DAY = 86_400

_ZONE = r"(\d:\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?)\s*(?:[-+]\d|Z|[A-Z]{3}|\[?[A-Z][a-z]+/).*$"
_PACKED = r"^(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])$"
_DATES = "%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%d-%m-%Y"
_TIMES = "", " %H:%M:%S", "T%H:%M:%S", " %H:%M", "T%H:%M", " %-H:%M", "T%H:%M:%S%.3f"
_SPELLINGS = [date + time for date in _DATES for time in (*_TIMES, "T%H:%M:%S%.6f")]
_SPELLINGS += ["%Y-%m", "%Y%m%d"]
_UNIX = {"unix": 1, "unix_ms": 1000}  # Ticks in a second.
_UNIX_FROM, _UNIX_TO = 3e8, 5e9  # The years 1979 and 2128.


@saved_as("unit spelling day changes suffix dtype zone")
@dataclass(frozen=True)
class Clock:
    """Points are in `unit`: "seconds" on the local clock, "months", "numbers" or "levels"."""

    unit: str
    spelling: str = ""
    day: int = 1  # Of the month, where 31 stands for the last.
    changes: list[list[float]] = field(default_factory=list)  # Moments, and offsets from then on.
    suffix: str = ""  # "Z", where that stands for the offset.
    dtype: str = "text"  # Or "date" or "datetime", if the column was of that type.
    zone: str | None = None

    def _offsets(self, moments: FloatArray) -> FloatArray:
        if self.zone is not None:
            local = _datetimes(moments).dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
            ahead = local.dt.base_utc_offset() + local.dt.dst_offset()
            return np.asarray(ahead.dt.total_seconds().to_numpy() * 1.0)
        starts, offsets = np.transpose(self.changes or [[0.0, 0.0]])
        return np.asarray(offsets[(starts.searchsorted(moments, "right") - 1).clip(min=0)])

    def points(self, ids: pl.Series) -> FloatArray:
        """Return where `ids` lie, or NaN for all if they are of another kind."""
        if self.unit == "numbers" or self.spelling in _UNIX:
            numbers = ids.cast(pl.Float64, strict=False).to_numpy()
            return np.asarray(numbers / _UNIX.get(self.spelling, 1))
        text = ids.cast(pl.String)
        if self.unit == "levels" or not len(ids) or not could_be_times(text):
            return np.full(len(ids), np.nan)
        if self.spelling[:2] in ("%d", "%m", "%-"):  # A few dates may not show their own order.
            read = text.str.strptime(pl.Datetime("ms"), self.spelling, strict=False)
            text = text if read.has_nulls() else read.cast(pl.String)
        seconds = _seconds(text, "the times")
        seconds = seconds + self._offsets(seconds) * text.str.contains(_ZONE).to_numpy()
        return _months(seconds) if self.unit == "months" else seconds

    def labels(self, points: FloatArray) -> tuple[pl.Series, IntArray]:
        """Spell points in order of time, and say which point each label is of.

        A time that the clocks skip has no label, and one that they repeat has two.
        """
        which: IntArray = np.arange(points.size)
        if self.unit in ("numbers", "levels") or self.spelling in _UNIX:
            numbers = (points * _UNIX.get(self.spelling, 1)).round(9)
            whole = self.spelling != "fractions"
            return pl.Series(numbers).cast(pl.Int64 if whole else pl.String), which
        if self.unit == "months":
            starts = points.round().astype(np.int64).astype("datetime64[M]")
            last = (starts + 1).astype("datetime64[D]") - 1
            points = np.minimum(starts.astype(last.dtype) + self.day - 1, last).astype(float) * DAY
        if not self.changes:
            text = _datetimes(points).dt.strftime(self.spelling)
            return text.cast(pl.Int64) if self.spelling == "%Y%m%d" else text, which
        offsets = np.unique(self._offsets(np.concatenate([points - DAY, points + DAY])))
        which, offsets = np.tile(which, offsets.size), offsets.repeat(points.size)
        moments = points[which] - offsets
        real = np.flatnonzero(self._offsets(moments) == offsets)
        real = real[np.argsort(moments[real], kind="stable")]
        endings = [self.suffix or _spelled_offset(each) for each in offsets[real].tolist()]
        text = _datetimes(points[which[real]]).dt.strftime(self.spelling)
        return text + pl.Series(endings, dtype=pl.String), which[real]

    def typed(self, labels: pl.Series) -> pl.Series:
        """Return labels in the type that the column had."""
        if self.dtype == "text" or self.unit not in ("seconds", "months"):
            return labels
        moments = _datetimes(_seconds(labels, "the times")).dt.cast_time_unit("us")
        if self.zone is not None:
            moments = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
        return (moments.dt.date() if self.dtype == "date" else moments).alias(labels.name)


def are_dates(ids: pl.Series) -> bool:
    """Say whether these spell days, with or without a time of day."""
    if ids.dtype != pl.String or not ids.head(1).str.contains(r"\d{4}\D|\D\d{4}|\d/\d+/\d").all():
        return False
    return ids.cast(pl.Float64, strict=False).has_nulls() and could_be_times(ids)


def are_numbered_dates(ids: pl.Series) -> bool:
    """Say whether these numbers could be Unix times, or days such as 20240131."""
    return ids.dtype.is_integer() and bool(_unix(ids) or ids.cast(str).str.contains(_PACKED).all())


def _unix(ids: pl.Series) -> str | None:
    low, high = np.quantile(ids.to_numpy(), [0, 1])
    return next((n for n, k in _UNIX.items() if k * _UNIX_FROM < low <= high < k * _UNIX_TO), None)


def clock_of(ids: pl.Series, place: str, dtype: str, zone: str | None) -> Clock:
    """Return the clock of a mode's indices. `place` names them in messages."""
    if ids.dtype.is_integer() and (spelling := _unix(ids)):
        return Clock("seconds", spelling)
    if not (are_dates(ids) or are_numbered_dates(ids)):
        if ids.cast(pl.Float64, strict=False).has_nulls():
            return Clock("levels")
        return Clock("numbers", "" if ids.dtype.is_integer() else "fractions")
    text = ids.cast(pl.String)
    bare = text.str.replace(_ZONE, "$1")
    local = _seconds(bare, place)
    times, sample = _datetimes(local), slice(None, None, len(ids) // 400 + 1)
    fitting = (s for s in _SPELLINGS if times[sample].dt.strftime(s).equals(bare[sample]))
    spelling = next(fitting, "%Y-%m-%d" + " %H:%M:%S" * bool(np.any(local % DAY)))
    clock = Clock("seconds", spelling, dtype=dtype, zone=zone)
    if not bare.equals(text):
        order = np.argsort(moments := _seconds(text, place))
        offsets = (local - moments)[order].round()
        firsts = np.flatnonzero(np.diff(offsets, prepend=np.nan))
        changes = np.column_stack([moments[order][firsts], offsets[firsts]]).tolist()
        return replace(clock, changes=changes, suffix="Z" * text.str.ends_with("Z").all())
    days = times.dt.day()
    day = 31 if times.equals(times.dt.month_end()) else int(days[0])
    if len(ids) > 1 and not np.any(local % DAY) and (day == 31 or (days == day).all()):
        return replace(clock, unit="months", day=day)
    return clock


def _seconds(text: pl.Series, place: str) -> FloatArray:
    return spelled_times(text, lambda _, problem: InputError(f"{place}: {problem}"))


def _datetimes(seconds: FloatArray) -> pl.Series:
    return pl.Series((seconds * 1000).round().astype(np.int64)).cast(pl.Datetime("ms"))


def _months(seconds: FloatArray) -> FloatArray:
    return (seconds // DAY).astype("datetime64[D]").astype("datetime64[M]").astype(np.float64)


def _spelled_offset(seconds: float) -> str:
    hours, minutes = divmod(round(abs(seconds)) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"
