"""Finding a tensor's time modes, and folding a single one into cycles."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from scipy import fft

from coembed.core.arrays import FloatArray, IntArray
from coembed.core.errors import InputError
from coembed.core.text import data_log
from coembed.data.ages import seconds_of
from coembed.evaluation.folds import group_numbers
from coembed.models.measurements import Probes
from coembed.tables.ids import some_of
from coembed.tables.names import plain
from coembed.tasks.tensors.dataset.observations import Observations
from coembed.tasks.tensors.model import modes_named
from coembed.tasks.tensors.series.clock import DAY, Clock, are_dates, are_numbered_dates, clock_of
from coembed.tasks.tensors.series.timeline import OFF_STEP, Timeline
from coembed.training.checks import as_list, is_word
from coembed.training.memory import check_memory
from coembed.training.parameters import Arguments

BYTES_PER_CELL = 400.0

_TIME_NAMES = ("time", "timestamp", "ts", "datetime", "date", "day")
_FINER_NAMES = ("hour", "minute", "slot", "time", "timeofday", "interval", "halfhour")
_LEAST_STEPS, _LEAST_RECOGNISED = 4, 16
_MOST_CELLS_PER_VALUE, _MOST_IF_RECOGNISED = 100, 10
_SLOTS_SETTLED = 4  # After so many cycles, a slot that never occurred is taken not to exist.
_MONTH = 365.25 * DAY / 12
_CLEAR_PEAK = 0.2  # Of an autocorrelation over the trough before it.


def with_time(read: Observations, arguments: Arguments) -> tuple[Observations, Timeline | None]:
    """Return the cells with their time modes in order, and their timeline if they have one."""
    asked = arguments.time_modes
    period = None if is_word(arguments.period, "none") else arguments.period
    folds = not is_word(period, "auto", None)
    if named := asked is not False and as_list(asked) not in ([], ["none"]):
        modes = [modes_named(each, read.names, "time_modes")[0] for each in as_list(asked)]
        if len(set(modes)) < len(modes):
            raise InputError(f"time_modes={asked!r} names a mode twice. Name each once.")
    else:
        searched = arguments.lam == "auto" and arguments.standardize
        searched = searched and not as_list(arguments.smooth_modes)
        modes = _recognised(read) if asked is None and (folds or searched) else []
    if not modes:
        if folds:
            raise InputError(f"period={period!r} folds a time mode. Name that in time_modes.")
        return read, None
    if named or folds:
        return folded(read, modes, period)
    try:
        return folded(read, modes, period, recognised=True)
    except InputError as error:
        data_log.info(f"The dates are taken as mere labels. {error}")
        return read, None


def _recognised(read: Observations) -> list[int]:
    """Return the only mode of dates, and after it any that is plainly the time of day."""
    found = [
        mode
        for mode, (name, levels) in enumerate(zip(read.names, read.levels, strict=True))
        if are_dates(levels.ids) or (plain(name) in _TIME_NAMES and are_numbered_dates(levels.ids))
    ]
    if len(found) != 1:
        return []
    if read.levels[found[0]].ids.cast(str).str.contains(":").any():
        return found
    finer = [m for m, name in enumerate(read.names) if plain(name) in _FINER_NAMES]
    return found + [mode for mode in finer if mode not in found][:1]


def folded(
    read: Observations,
    modes: list[int],
    period: Any,
    recognised: bool = False,
    earlier: Timeline | None = None,
) -> tuple[Observations, Timeline]:
    """Lay out the time `modes`. An update keeps the step and the cycle of the `earlier` one."""
    main, place = modes[0], repr(read.names[modes[0]])
    dtype, zone = read.time_types.get(main, ("text", None))
    if earlier is not None:
        dtype, zone = earlier.clock.dtype, earlier.clock.zone
    clock = clock_of(read.levels[main].ids, place, dtype, zone)
    for mode in modes[clock.unit != "levels" :]:
        # An update adds its levels at the end, where a model's own order has no rule.
        read = read.in_order(mode) if earlier is None or read.value_name else read
    ids = read.levels[main].ids
    points = np.arange(len(ids)) * 1.0 if clock.unit == "levels" else clock.points(ids)
    step = _usual_step(points) if earlier is None else earlier.step
    steps = (points - points.min()) / step
    if (off := np.abs(steps - steps.round()) > OFF_STEP).any():
        raise InputError(
            f"{place}: its usual step is {step:g} ({clock.unit}), and {some_of(ids.filter(off))} "
            "lie between steps. Round the times to one step."
        )
    n_steps = round(steps.max()) + 1
    _check_size(read, modes, n_steps, recognised)
    ticks = steps.round().astype(np.int64)
    if earlier is not None:
        length, by_cycle = earlier.period, earlier.by_cycle
    else:
        length, by_cycle = _cycle(read, modes, period, clock, step, ticks)
    daily = clock.unit == "seconds" and length * step == DAY
    lead = int(points.min() % DAY // step) % length if clock.unit == "seconds" else 0
    ticks += lead
    slots, cycles = np.unique(ticks % length), np.unique(ticks // length)
    slots = slots if n_steps >= _SLOTS_SETTLED * length else np.arange(length)
    closed = np.setdiff1d(range(7), cycles % 7).tolist() if daily and cycles[-1] >= 20 else []
    origin, ends = float(points.min() - lead * step), (lead, int(ticks.max()))
    return read, Timeline(
        modes, clock, origin, step, length, slots.tolist(), closed, by_cycle, *ends
    )


def _usual_step(points: FloatArray) -> float:
    """Return the most common difference, or else the least of which all are multiples."""
    steps, counts = np.unique(np.diff(np.unique(points)).round(6), return_counts=True)
    if not steps.size or steps[0] <= 0:
        return 1.0
    usual = steps[counts.argmax()]
    multiples = steps / steps[0]
    on_least = np.allclose(multiples, multiples.round()) and 4 * steps[0] >= usual
    return float(steps[0] if on_least else usual)


def _check_size(read: Observations, modes: list[int], n_steps: int, recognised: bool) -> None:
    place, shape = repr(read.names[modes[0]]), read.shape
    least = _LEAST_RECOGNISED if recognised else _LEAST_STEPS
    if shape[modes[0]] < 2 or math.prod(shape[mode] for mode in modes) < least:
        raise InputError(f"{place} has too few times to learn from. Give at least {least}.")
    cells = math.prod(shape) / shape[modes[0]] * n_steps
    if cells > (_MOST_IF_RECOGNISED if recognised else _MOST_CELLS_PER_VALUE) * read.values.size:
        raise InputError(
            f"{place} spans {n_steps:,} steps, of which only {read.values.size / cells:.2%} have a "
            "value. Look for a stray date, or round the times to a longer step."
        )
    check_memory(BYTES_PER_CELL * cells, "The time term", "Fit fewer series at once.")


def _cycle(
    read: Observations, modes: list[int], period: Any, clock: Clock, step: float, ticks: IntArray
) -> tuple[int, bool]:
    """Return the steps in a cycle, and whether a forecast is counted in cycles."""
    place, n_steps = repr(read.names[modes[0]]), int(ticks.max()) + 1
    if len(modes) > 1 and not is_word(period, "auto", None):
        raise InputError("period folds a single time mode, and time_modes has more. Leave it out.")
    if len(modes) > 1 or period is None:
        return 1, False
    if is_word(period, "auto"):
        lengths = {"seconds": DAY if step < DAY else 7 * DAY, "months": 12}
        natural = lengths.get(clock.unit, 0) / step
        if 1 < natural <= n_steps / 2 and natural % 1 == 0:
            return int(natural), clock.unit == "seconds" and step < DAY
        return _repeating(read, modes[0], ticks), False
    if isinstance(period, Integral) and not isinstance(period, bool):
        length = float(period)
    elif (seconds := seconds_of(period)) is None:
        raise InputError(
            f"period={period!r} cannot be used. Give 'auto', None, a number of steps, or a "
            "duration such as '1d'."
        )
    elif clock.unit == "months" and (length := round(seconds / _MONTH, 1) / step) % 1 == 0:
        pass
    elif clock.unit != "seconds":
        raise InputError(
            f"period={period!r} does not fit {place}, which counts {clock.unit}. Give steps."
        )
    elif not math.isclose(length := seconds / step, round(length)):
        raise InputError(
            f"period={period!r} is no whole number of the steps of {place}, which are {step:g} "
            "seconds. Give a multiple of that."
        )
    if not 1 <= length <= n_steps / 2:
        raise InputError(
            f"period={period!r} does not fit twice into the {n_steps:,} steps of {place}. Give a "
            "shorter one, of at least 1 step."
        )
    return round(length), True


def _repeating(read: Observations, mode: int, ticks: IntArray) -> int:
    """Return the first lag with a clear peak of autocorrelation near the highest, or 1."""
    rest = tuple(other for other in range(len(read.shape)) if other != mode)
    series = group_numbers(Probes(read.places, read.shape), rest)
    counts, n_steps = np.bincount(series), int(ticks.max()) + 1
    values = read.values - (np.bincount(series, read.values) / counts)[series]
    values /= np.sqrt(np.bincount(series, values**2) / counts)[series].clip(min=1e-300)
    both = np.zeros((2, counts.size, n_steps))
    both[:, series, ticks[read.places[mode]]] = values, np.ones(values.size)
    sums, pairs = fft.irfft((np.abs(fft.rfft(both, 2 * n_steps)) ** 2).sum(axis=1))
    alike = (sums / pairs.clip(min=1))[: n_steps // 3 + 2]
    rises = alike - np.minimum.accumulate(alike)
    lags = np.arange(2, alike.size - 1)
    clear = max(_CLEAR_PEAK, 6 / math.sqrt(values.size))
    lags = lags[(alike[lags] >= alike[lags - 1]) & (alike[lags] >= alike[lags + 1])]
    if not (lags := lags[(rises[lags] > clear) & (alike[lags] > clear)]).size:
        return 1
    best = int(lags[alike[lags].argmax()])
    # The highest peak may be a multiple, such as a week of days.
    parts = [round(best / k) for k in range(best // 2, 0, -1) if best % k == 0]
    return next(
        lag for lag in parts if min(alike[lag], rises[lag]) >= 0.7 * min(alike[best], rises[best])
    )
