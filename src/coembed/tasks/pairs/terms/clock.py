"""When events took place: by their times, or by the steps to their user's last event."""

import numpy as np

from coembed.core.arrays import FloatArray, IntArray, rounded
from coembed.data.event_log import EventLog
from coembed.tasks.pairs.terms.base import TermSettings

LATEST_SHARE = 0.15  # Of the events, in one window.


def steps_back(log: EventLog) -> IntArray:
    """Return 1 for each user's last event, 2 for the one before, and so on. Guests have none."""
    starts = log.starts
    return np.repeat(starts[1:], np.diff(starts)) - np.arange(starts[-1])


def moments(log: EventLog, settings: TermSettings) -> FloatArray:
    """Return the times of the events. By steps, each user ends at -1, and guests are left out."""
    return -1.0 * steps_back(log) if settings["by_steps"] else log.times


def clock_settings(log: EventLog, by_time: bool) -> dict[str, float]:
    """Return the clock, and the length of a window that holds the latest share of the events."""
    if by_time and (earlier := log.times[log.times < log.times.max()]).size:
        start = min(np.quantile(log.times, 1 - LATEST_SHARE, method="lower"), earlier.max())
        return {"by_steps": 0.0, "window": rounded(log.times.max() - start)}
    n_baskets = len(log) if log.baskets is None else np.count_nonzero(np.bincount(log.baskets))
    one_each = log.baskets is None or n_baskets <= log.n_users
    return {"by_steps": 1.0, "window": 1.0 if one_each else float(round(len(log) / n_baskets))}


def faded_counts(items: IntArray, ages: FloatArray, half_life: float, size: int) -> FloatArray:
    """Count each of `size` items, with an event's weight halved for each `half_life` of its age."""
    return np.bincount(items, np.exp2(ages / -half_life), size).astype(np.float64)
