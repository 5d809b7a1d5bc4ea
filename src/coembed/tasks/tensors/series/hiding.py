"""Choosing the readings that validation hides, so that they look like the real gaps."""

import numpy as np
from scipy import ndimage

from coembed.core.arrays import BoolArray
from coembed.tasks.tensors.series.gaps import by_series, empty_cycles

_SHARE = 0.12  # Of the readings, in one fold.
_MOST_COPIES = 24
_BLACKOUT = 0.9  # A time that this share of the series lack is a gap of all.
_ALONG_TIME = [[0, 0, 0], [1, 1, 1], [0, 0, 0]]


def hidden_like_gaps(seen: BoolArray, random: np.random.Generator) -> BoolArray:
    """Choose readings to hide, by copying some of the real gaps to other cycles and series.

    A gap keeps its length and its slots, and one that all series share stays shared. Where there
    are too few gaps to copy, single cells are hidden too.
    """
    rows = by_series(seen).astype(np.bool_)
    active, (n_cycles, n_slots) = rows.any(axis=1), seen.shape[-2:]
    readings = rows[active]
    missing = ~readings & ~empty_cycles(seen).repeat(n_slots)
    together = (missing.mean(axis=0) >= _BLACKOUT) & (len(readings) > 1)
    hidden, wanted = np.zeros_like(readings), _SHARE * readings.sum()
    for _ in range(_MOST_COPIES * bool(missing.any())):
        if (lacking := wanted - hidden.sum()) < wanted / 4:
            break
        share = lacking / (missing.sum() * readings.mean())
        copy = _thinned(missing & ~together, share, random)
        copy |= _thinned(together[None], share, random)
        moves = random.integers(len(copy)), n_slots * random.integers(1, max(n_cycles, 2))
        hidden |= readings & np.roll(copy, moves, (0, 1))
    hidden[hidden.sum(axis=1) > 0.75 * readings.sum(axis=1)] = False
    if n_slots > 1:  # A slot that one series always lacks, such as a night, is no gap to copy.
        lost, had = (each.reshape(-1, n_cycles, n_slots).sum(axis=1) for each in (hidden, readings))
        hidden &= np.tile((lost < 3) | (lost <= 0.6 * had), n_cycles)
    if hidden.sum() < wanted / 8:
        draws = np.where(readings & ~hidden, random.random(readings.shape), np.inf)
        hidden |= draws <= np.sort(draws, axis=None)[int(wanted - hidden.sum())]
    out = np.zeros_like(rows)
    out[active] = hidden & readings
    return out.reshape(seen.shape)


def are_blackouts(hidden: BoolArray, seen: BoolArray) -> bool:
    """Say whether most `hidden` readings go with all others at their time, so count as few."""
    lost, had = (by_series(each).sum(axis=0) for each in (hidden, seen))
    return bool(2 * lost[lost >= _BLACKOUT * had].sum() > lost.sum())


def _thinned(missing: BoolArray, share: float, random: np.random.Generator) -> BoolArray:
    """Keep this share of the runs, taken evenly from the longest to the shortest."""
    runs, _ = ndimage.label(missing, _ALONG_TIME)
    lengths = np.bincount(runs.ravel())[1:]
    order = np.lexsort((random.random(lengths.size), -lengths))
    kept = np.zeros(lengths.size + 1, np.bool_)
    kept[1 + order] = np.arange(lengths.size) * share % 1 < share
    return np.asarray(kept[runs])
