"""Which rows a search holds out, and for a tensor, in which pattern."""

import math
from itertools import combinations

import numpy as np

from coembed.core.arrays import IntArray
from coembed.linalg.unfolding import Modes
from coembed.models.measurements import Probes

_LEAST_GROUP = 4.0  # With fewer values in a typical group, an empty one could be chance.


def folds_of(n_rows: int, seed: int, one_from: int, most: int) -> list[IntArray]:
    """Return four folds; or from `one_from` rows on, one fifth of up to `most` rows."""
    order = np.random.default_rng(seed).permutation(n_rows)
    if n_rows >= one_from:
        return [np.sort(order[: min(n_rows // 5, most)])]
    return [np.sort(part) for part in np.array_split(order, 4)]


def group_numbers(probes: Probes, modes: Modes) -> IntArray:
    """Return a number from 0 for each row, by its indices in `modes`."""
    numbers = np.zeros(probes.size, np.int64)
    for mode in modes:
        combined = numbers * probes.shape[mode] + probes.modes[mode]
        numbers = np.unique(combined, return_inverse=True)[1]
    return numbers


def missing_pattern(probes: Probes, smooth_modes: Modes) -> Modes:
    """Return the modes whose index combinations are missing whole, or none if single cells are.

    A whole index of one mode counts only where smoothness could fill it in.
    """
    indexed, shape = probes.indexed, probes.shape
    most = len(indexed) - probes.are_cells
    n_missing = math.prod(shape) - probes.size
    sets = (m for size in range(2, min(most, 3) + 1) for m in combinations(indexed, size))
    for modes in [*((mode,) for mode in smooth_modes if mode in indexed), *sets]:
        n_groups = math.prod(shape[mode] for mode in modes)
        n_present = int(group_numbers(probes, modes).max()) + 1
        absent, typical = 1 - n_present / n_groups, probes.size / n_present
        if probes.are_cells:
            # Where most of a present group is missing too, the data is just sparse.
            cells = math.prod(shape)
            whole = absent * cells > max(n_missing / 2, 0) and typical > cells / n_groups / 2
        else:
            whole = absent > 0.1 and modes == indexed
        if whole and typical >= _LEAST_GROUP:
            return modes
    return ()
